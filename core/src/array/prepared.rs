//! Pipelines that are traced once and applied to many arrays.

use std::panic::Location;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Array;
use crate::error::Caller;
use crate::graph::{Lines, Op};
use crate::runtime::{Node, Recipe};
use crate::scalar::types_of;
use crate::{Element, Error, ErrorKind};

/// A pipeline from an `Array<T, R>` to an `Array<U, N>` whose closures are traced already. See [`Array::prepare`].
#[derive(Clone, Debug)]
pub struct Prepared<T, const R: usize, U, const N: usize> {
    input: Array<T, R>,
    output: Array<U, N>,
    steps: Steps,
}

#[derive(Clone)]
struct Steps {
    /// The nodes that depend on the input, producers first. None can be read, so each keeps its recipe.
    nodes: Vec<(Arc<Node>, Arc<Recipe>)>,
    /// The other nodes that those read, directly or through maps. A node keeps its result only while it is held.
    _fixed: Vec<Arc<Node>>,
}

/// Whether the operation is surely stored by its first read, so that what it reads is not wanted again.
fn leaves_a_result(op: &Op) -> bool {
    matches!(op, Op::Fold(Lines::Along { shape, axis }) if axis + 1 == shape.len())
        || matches!(
            op,
            Op::Update(_)
                | Op::Scan { .. }
                | Op::Scatter(_)
                | Op::Count(_)
                | Op::Sort(_)
                | Op::Collect { .. }
                | Op::Loop(_)
        )
}

impl std::fmt::Debug for Steps {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.nodes.len())
    }
}

impl Steps {
    fn between(input: &Arc<Node>, output: &Arc<Node>) -> Self {
        let mut depends = FxHashSet::from_iter([Arc::as_ptr(input)]);
        let mut steps = Vec::new();
        for (node, recipe) in Node::producers_first(&[output]) {
            let reads_input =
                |recipe: &Arc<Recipe>| recipe.operands.iter().any(|own| depends.contains(&Arc::as_ptr(own)));
            if let Some(recipe) = recipe.filter(reads_input) {
                depends.insert(Arc::as_ptr(&node));
                steps.push((node, recipe));
            }
        }
        let mut unseen: Vec<Arc<Node>> = steps.iter().flat_map(|(_, recipe)| recipe.operands.iter().cloned()).collect();
        let mut fixed = Vec::new();
        while let Some(node) = unseen.pop() {
            if depends.insert(Arc::as_ptr(&node)) {
                let map = node.recipe().filter(|recipe| !leaves_a_result(&recipe.op));
                unseen.extend(map.iter().flat_map(|recipe| recipe.operands.iter().cloned()));
                fixed.push(node);
            }
        }
        Self { nodes: steps, _fixed: fixed }
    }

    /// What `output` becomes with the second of each pair that is `given` in place of the first. With a `caller`, all the work is that line's.
    fn repeat<'a>(
        &self,
        given: impl IntoIterator<Item = (&'a Arc<Node>, &'a Arc<Node>)>,
        output: &Arc<Node>,
        caller: Option<Caller>,
    ) -> Arc<Node> {
        let mut copies = FxHashMap::from_iter(given.into_iter().map(|(old, new)| (Arc::as_ptr(old), new.clone())));
        for (node, recipe) in &self.nodes {
            copies.insert(Arc::as_ptr(node), node.copied(recipe, &copies, caller.unwrap_or(node.caller)));
        }
        copies.get(&Arc::as_ptr(output)).unwrap_or(output).clone()
    }
}

impl<T: Element, const R: usize> Array<T, R> {
    /// Builds `pipeline` once, for any array with this one's shape and device. Applying it then traces nothing, which
    /// matters where long closures run on a GPU for less than a millisecond, as an FFT's do.
    ///
    /// `pipeline` gets a stand-in that has no data, so it cannot read, store or filter what depends on that. The host
    /// numbers and the other arrays that it uses are kept, and those arrays are computed at most once if they are costly.
    ///
    /// ```
    /// # use foldwork::prelude::*;
    /// let dev = foldwork::device::best()?;
    /// let (a, b) = (dev.array(&[1.0, 3.0])?, dev.array(&[4.0, 1.0])?);
    /// let shares = a.prepare(|x| x / x.sum().broadcast(2));
    /// assert_eq!((shares.apply(&a).to_vec()?, shares.apply(&b).to_vec()?), (vec![0.25, 0.75], vec![0.8, 0.2]));
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn prepare<U: Element, const N: usize>(
        &self,
        pipeline: impl FnOnce(&Self) -> Array<U, N>,
    ) -> Prepared<T, R, U, N> {
        let cause =
            "the input of a pipeline that is being prepared has no data, so nothing can read, store or filter it";
        let stand_in = Node::stand_in(self.device(), &self.shape(), types_of::<T>(), Location::caller(), cause);
        let input = Self::new(stand_in, self.shape());
        let output = crate::trace::keeping_rules(|| pipeline(&input));
        Prepared { steps: Steps::between(input.node(), output.node()), input, output }
    }
}

impl<T: Element, const R: usize, U: Element, const N: usize> Prepared<T, R, U, N> {
    /// The pipeline's result for `input`. It is lazy, and fuses as if the pipeline had been written out here.
    #[track_caller]
    pub fn apply(&self, input: impl AsRef<Array<T, R>>) -> Array<U, N> {
        self.apply_for(input.as_ref(), None)
    }

    /// The other arrays that it reads, each once.
    pub(crate) fn captured(&self) -> Vec<Arc<Node>> {
        let own = self.steps.nodes.iter().map(|(node, _)| node).chain([self.input.node()]);
        let mut seen = FxHashSet::from_iter(own.map(Arc::as_ptr));
        let operands = self.steps.nodes.iter().flat_map(|(_, recipe)| &recipe.operands);
        operands.filter(|operand| seen.insert(Arc::as_ptr(operand))).cloned().collect()
    }

    /// Its result for `input`, which must suit it, with `others` in place of those that it has [captured](Self::captured).
    pub(crate) fn apply_capturing(&self, input: &Array<T, R>, others: &[Arc<Node>]) -> Array<U, N> {
        let own = self.captured();
        let given = own.iter().zip(others).chain([(self.input.node(), input.node())]);
        Array::new(self.steps.repeat(given, self.output.node(), None), self.output.shape())
    }

    /// [`apply`](Self::apply) for an algorithm, whose own lines would tell its user nothing.
    #[doc(hidden)]
    #[track_caller]
    pub fn apply_for(&self, input: &Array<T, R>, caller: Option<Caller>) -> Array<U, N> {
        let shape = self.output.shape();
        if input.shape() != self.input.shape() {
            let (prepared, given) = (self.input.shape(), input.shape());
            let cause = format!("a pipeline prepared for the shape {prepared:?} cannot take one of {given:?}");
            return input.refused(shape, Error::new(ErrorKind::ShapeMismatch, cause));
        }
        match self.input.device().require_same(input.device()) {
            Ok(()) => {
                Array::new(self.steps.repeat([(self.input.node(), input.node())], self.output.node(), caller), shape)
            }
            Err(error) => input.refused(shape, error),
        }
    }
}
