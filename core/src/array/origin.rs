//! The untyped way to make a lazy node.

use std::ops::Range;
use std::panic::Location;
use std::sync::Arc;

use super::{Array, Content};
use crate::error::Caller;
use crate::graph::Op;
use crate::ir::Ty;
use crate::runtime::{Derivative, Node, Recipe};
use crate::scalar::{Item, Types};
use crate::trace::{Closure, Handle};
use crate::{Device, Element, Result, Val};

/// Maps the flat index and the inputs' columns to the columns of an element.
pub(crate) type Body<'a> = dyn FnMut(Val<usize>, &[Handle]) -> Item + 'a;

/// Traces the closure of a map over `inputs`.
#[track_caller]
pub(super) fn indexed(inputs: &[&Arc<Node>], body: &mut Body) -> Closure {
    let mut args = Types::from_slice(&[Ty::U64]);
    inputs.iter().for_each(|input| args.extend_from_slice(&input.types));
    Closure::trace(&args, &mut |args| body(Val::from_handle(args[0]), &args[1..]))
}

#[track_caller]
pub(super) fn map_recipe(inputs: &[&Arc<Node>], body: &mut Body) -> Recipe {
    Recipe::new(Op::Map, inputs).with(indexed(inputs, body))
}

/// [`map_recipe`], whose faults blame the caller.
#[track_caller]
pub(super) fn map_recipe_for_caller(inputs: &[&Arc<Node>], body: &mut Body) -> Recipe {
    let (mut recipe, caller) = (map_recipe(inputs, body), Location::caller());
    recipe.bindings[0].sites.iter_mut().for_each(|site| site.caller = caller);
    recipe
}

/// The device and the line for which an operation makes its nodes.
#[derive(Clone, Copy)]
pub(crate) struct Origin<'a> {
    pub device: &'a Device,
    pub caller: Caller,
}

impl Origin<'_> {
    pub fn node(self, shape: &[usize], types: &[Ty], recipe: Recipe) -> Arc<Node> {
        Arc::new(Node::lazy(self.device, shape, types.into(), self.caller, recipe, Ok(())))
    }

    /// A map of `input` by a closure that is traced already.
    pub fn apply(self, input: &Arc<Node>, closure: Closure) -> Arc<Node> {
        let types = closure.routine.function.result_types();
        self.node(&input.shape, &types, Recipe::new(Op::Map, &[input]).with(closure))
    }

    #[track_caller]
    pub fn map(self, input: &Arc<Node>, body: &mut Body) -> Arc<Node> {
        self.apply(input, indexed(&[input], body))
    }

    /// The same elements, through which no derivative passes.
    pub fn stopped(self, array: &Arc<Node>) -> Arc<Node> {
        self.alias(array, Derivative::Stopped)
    }

    /// The same elements, [held](Derivative::Held).
    pub fn held(self, array: &Arc<Node>) -> Arc<Node> {
        self.alias(array, Derivative::Held)
    }

    fn alias(self, array: &Arc<Node>, derivative: Derivative) -> Arc<Node> {
        let mut recipe = Recipe::new(Op::Columns(0..array.types.len()), &[array]);
        recipe.derivative = derivative;
        self.node(&array.shape, &array.types, recipe)
    }

    /// Some of the columns of `inputs` side by side, which have this `shape`. It copies nothing.
    pub fn columns(self, shape: &[usize], inputs: &[&Arc<Node>], range: Range<usize>) -> Arc<Node> {
        let types: Types = inputs.iter().flat_map(|input| input.types.iter().copied()).collect();
        self.node(shape, &types[range.clone()], Recipe::new(Op::Columns(range), inputs))
    }
}

impl<T: Element, const R: usize> Array<T, R> {
    /// The same elements, through which no derivative passes. This is JAX's `stop_gradient`. It copies nothing.
    ///
    /// ```
    /// # use foldwork::prelude::*;
    /// let x = foldwork::device::best()?.array(&[3.0])?;
    /// assert_eq!(value_and_grad(|x: &Array<f64>| (x * x.detach()).sum(), &x).1.to_vec()?, [3.0]);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn detach(&self) -> Self {
        Self::new(self.origin().stopped(self.node()), self.shape())
    }

    #[track_caller]
    pub(super) fn origin(&self) -> Origin<'_> {
        Origin { device: self.device(), caller: Location::caller() }
    }

    /// The array that `recipe` computes on this one's device, for the caller's line.
    #[track_caller]
    pub(super) fn derived<U: Element, const N: usize>(&self, shape: [usize; N], recipe: Recipe) -> Array<U, N> {
        self.derived_unless(Ok(()), shape, recipe)
    }

    /// [`derived`](Self::derived), unless `check` has found a mistake.
    #[track_caller]
    pub(super) fn derived_unless<U: Element, const N: usize>(
        &self,
        check: Result<()>,
        shape: [usize; N],
        recipe: Recipe,
    ) -> Array<U, N> {
        Array::with(Content::lazy(self.device(), &shape, U::each_type, recipe, check), shape)
    }

    /// [`derived`](Self::derived) for the line `caller`, with this array's type of element.
    pub(crate) fn derived_for<const N: usize>(&self, caller: Caller, shape: [usize; N], recipe: Recipe) -> Array<T, N> {
        Array::new(Origin { device: self.device(), caller }.node(&shape, &self.node().types, recipe), shape)
    }
}
