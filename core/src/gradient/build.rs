//! Untyped operations on flat arrays, of which the rules make their nodes.

use std::sync::Arc;

use crate::array::Origin;
use crate::autodiff::reverse::untaken;
use crate::graph::{Axis, Collision, Lines, Op, View};
use crate::ir::{Binary, Expr, Stmt, Ty};
use crate::runtime::{Derivative, Node, Recipe};
use crate::scalar::{Item, Types};
use crate::trace::{self, Captured, Closure, Handle};
use crate::{Val, lit};

pub(super) type Usize = Val<usize>;

pub(super) fn pointer(node: &Arc<Node>) -> *const Node {
    Arc::as_ptr(node)
}

/// The positions of the floats among `types`.
pub(super) fn floats(types: &[Ty]) -> Vec<usize> {
    (0..types.len()).filter(|&column| types[column].is_float()).collect()
}

pub(super) fn at<T: Copy>(items: &[T], positions: &[usize]) -> Vec<T> {
    positions.iter().map(|&position| items[position]).collect()
}

pub(super) fn all_untaken(types: &[Ty]) -> Item {
    types.iter().copied().map(untaken).collect()
}

/// The word that changes no sum.
pub(super) fn nothing(ty: Ty) -> u64 {
    if ty.is_float() { 1 << (ty.bits() - 1) } else { 0 }
}

/// An operator on elements of these `types`, with this `init`.
pub(super) fn operator(types: &[Ty], init: &[u64], mut op: impl FnMut(&[Handle], &[Handle]) -> Item) -> Closure {
    let mut closure =
        Closure::trace_unlimited(&types.repeat(2), &mut |args| op(&args[..types.len()], &args[types.len()..]));
    closure.captures.params.extend(init);
    closure
}

pub(super) fn addition(types: &[Ty]) -> Closure {
    let add = |a: &[Handle], b: &[Handle]| a.iter().zip(b).map(|(a, &b)| a.binary(Binary::Add, b)).collect();
    operator(types, &Vec::from_iter(types.iter().copied().map(nothing)), add)
}

/// The `init` of an operator or a step.
pub(super) fn init_of(op: &Closure) -> &[u64] {
    &op.captures.params[op.captures.params.len() - op.routine.function.body.results.len()..]
}

/// Whether `closure` or any of its derivatives depends on each of its arguments, and on each array that it has captured.
pub(super) fn uses(closure: &Closure) -> [Vec<bool>; 2] {
    closure.inspect(|function| {
        let (mut needs, mut unseen) = (function.needs(), function.body.results.clone());
        function.body.walk(&mut |stmt| {
            if let Stmt::Custom { args, results, .. } = stmt {
                results.iter().for_each(|result| needs[result.index()].extend_from_slice(args));
            }
        });
        let mut used = vec![false; needs.len()];
        while let Some(id) = unseen.pop() {
            if !std::mem::replace(&mut used[id.index()], true) {
                unseen.extend_from_slice(&needs[id.index()]);
            }
        }
        let mut arrays = vec![false; closure.captures.arrays.len()];
        function.body.each_expr(|id, expr| {
            if let Expr::Read { array, .. } = expr {
                arrays[array as usize] |= used[id.index()];
            }
        });
        [function.body.args.iter().map(|arg| used[arg.index()]).collect(), arrays]
    })
}

/// Traces the closure of a map over `inputs`.
pub(super) fn indexed(inputs: &[&Arc<Node>], mut body: impl FnMut(Usize, &[Handle]) -> Item) -> Closure {
    let types: Types =
        [Ty::U64].into_iter().chain(inputs.iter().flat_map(|input| input.types.iter().copied())).collect();
    Closure::trace_unlimited(&types, &mut |args| body(Val::from_handle(args[0]), &args[1..]))
}

impl Origin<'_> {
    pub(super) fn flat(self, len: usize, types: &[Ty], recipe: Recipe) -> Arc<Node> {
        self.node(&[len], types, recipe)
    }

    /// An array whose every element has these `words`, which are baked.
    pub(super) fn filled(self, len: usize, types: &[Ty], word: impl Fn(Ty) -> u64) -> Arc<Node> {
        let closure = indexed(&[], |_, _| types.iter().map(|&ty| trace::constant(ty, word(ty))).collect());
        self.flat(len, types, Recipe::new(Op::Map, &[]).with(closure))
    }

    /// A source in place of `array`, unless that `is_used` or has a mistake to pass on.
    fn unless_unused(self, array: &Arc<Node>, is_used: bool) -> Arc<Node> {
        if is_used || array.state.is_err() { array.clone() } else { self.filled(array.len, &array.types, |_| 0) }
    }

    /// `closure`, with no hold on the arrays that it does not read. A rule repeats much that it turns out not to need.
    pub(super) fn pruned(self, mut closure: Closure) -> Closure {
        if !closure.captures.arrays.is_empty() {
            let [_, are_read] = uses(&closure);
            for (array, is_read) in closure.captures.arrays.iter_mut().zip(are_read) {
                *array = self.unless_unused(&Node::of_captured(array.clone()), is_read) as Captured;
            }
        }
        closure
    }

    /// The map of `inputs` by `body`, which takes the index and their columns. It depends only on what `body` uses.
    pub(super) fn mapped(
        self,
        len: usize,
        inputs: &[&Arc<Node>],
        body: impl FnMut(Usize, &[Handle]) -> Item,
    ) -> Arc<Node> {
        self.map_of(len, inputs, indexed(inputs, body))
    }

    fn map_of(self, len: usize, inputs: &[&Arc<Node>], closure: Closure) -> Arc<Node> {
        let closure = self.pruned(closure);
        let mut are_used = uses(&closure).into_iter().flatten().skip(1);
        let input = |&input: &&Arc<Node>| {
            self.unless_unused(input, are_used.by_ref().take(input.types.len()).filter(|&is_used| is_used).count() > 0)
        };
        let inputs = Vec::from_iter(inputs.iter().map(input));
        let types = closure.routine.function.result_types();
        self.flat(len, &types, Recipe::new(Op::Map, &Vec::from_iter(&inputs)).with(closure))
    }

    /// The `columns` of `array`, in that order.
    pub(super) fn picked(self, array: &Arc<Node>, columns: &[usize]) -> Arc<Node> {
        let first = columns.first().copied().unwrap_or(0);
        match columns.iter().copied().eq(first..first + columns.len()) {
            true if columns.len() == array.types.len() => array.clone(),
            true => self.columns(&[array.len], &[array], first..first + columns.len()),
            false => self.mapped(array.len, &[array], |_, all| at(all, columns)),
        }
    }

    pub(super) fn zipped(self, arrays: &[&Arc<Node>]) -> Arc<Node> {
        match arrays {
            &[only] => only.clone(),
            _ => self.columns(&[arrays[0].len], arrays, 0..arrays.iter().map(|array| array.types.len()).sum()),
        }
    }

    /// `closure`, with the arrays that it reads held.
    pub(super) fn held_in(self, mut closure: Closure) -> Closure {
        closure.captures.arrays.iter_mut().for_each(|array| *array = self.held(&Node::of_captured(array.clone())));
        closure
    }

    /// The same elements as `array`, which has been made of `sources` and has this `rule` for them.
    pub(super) fn ruled(self, array: &Arc<Node>, sources: &[Arc<Node>], rule: Derivative) -> Arc<Node> {
        let mut closure = indexed(&[array], |_, columns| columns.to_vec());
        closure.captures.arrays.extend(sources.iter().map(|source| source.clone() as Captured));
        let mut recipe = Recipe::new(Op::Map, &[array]).with(closure);
        recipe.derivative = rule;
        self.node(&array.shape, &array.types, recipe)
    }

    pub(super) fn viewed(self, array: &Arc<Node>, view: View) -> Arc<Node> {
        self.flat(view.len(), &array.types, Recipe::new(Op::View(view), &[array]))
    }

    pub(super) fn pinned(self, array: &Arc<Node>) -> Arc<Node> {
        self.node(&array.shape, &array.types, Recipe::new(Op::Pin, &[array]))
    }

    /// The `len` elements from `start` on.
    pub(super) fn sliced(self, array: &Arc<Node>, start: usize, len: usize) -> Arc<Node> {
        self.viewed(array, View::new(start, [Axis { len, stride: 1 }]))
    }

    pub(super) fn reversed(self, array: &Arc<Node>) -> Arc<Node> {
        self.viewed(array, View::new(array.len.saturating_sub(1), [Axis { len: array.len, stride: -1 }]))
    }

    pub(super) fn joined(self, first: &Arc<Node>, second: &Arc<Node>) -> Arc<Node> {
        let recipe = Recipe::new(Op::Concatenate { axis: 0, split: first.len }, &[first, second]);
        self.flat(first.len + second.len, &first.types, recipe)
    }

    pub(super) fn gathered(self, array: &Arc<Node>, positions: &Arc<Node>) -> Arc<Node> {
        self.flat(positions.len, &array.types, Recipe::new(Op::Gather, &[array, positions]))
    }

    pub(super) fn scattered(self, collision: Collision, [base, positions, values]: [&Arc<Node>; 3]) -> Arc<Node> {
        self.flat(base.len, &base.types, Recipe::new(Op::Scatter(collision), &[base, positions, values]))
    }

    /// The sums along the middle axis of `array`, as it has this `shape`.
    pub(super) fn summed(self, array: &Arc<Node>, shape: [usize; 3]) -> Arc<Node> {
        let lines = Lines::Along { shape: shape[..].into(), axis: 1 };
        self.flat(
            shape[0] * shape[2],
            &array.types,
            Recipe::new(Op::Fold(lines), &[array]).with(addition(&array.types)),
        )
    }

    /// The running sums of all of `array`.
    pub(super) fn running_sums(self, array: &Arc<Node>) -> Arc<Node> {
        let scan = Op::Scan { lines: Lines::whole(array.len), inclusive: true };
        self.flat(array.len, &array.types, Recipe::new(scan, &[array]).with(addition(&array.types)))
    }

    pub(super) fn range(self, len: usize) -> Arc<Node> {
        self.mapped(len, &[], |index, _| vec![index.handle()])
    }

    /// An array of one element.
    pub(super) fn single(self, element: impl Fn() -> Handle) -> Arc<Node> {
        self.mapped(1, &[], |_, _| vec![element()])
    }
}

/// Inside a closure, the first integer of `array`.
pub(super) fn number(array: &Arc<Node>) -> Usize {
    Val::from_handle(array.at(lit(0usize).handle())[0])
}
