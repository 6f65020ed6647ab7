//! The parallel fold.

use std::panic::Location;

use smallvec::smallvec;

use super::{Array, Kind, Node, Recipe, law};
use crate::element::{Types, assemble, flatten, words_of};
use crate::trace::Closure;
use crate::{Element, IntoVal};

impl<T: Element, const R: usize> Array<T, R> {
    /// Combines all the elements onto `init`, in parallel.
    ///
    /// **Law.** `op` must be associative, up to rounding. It need not commute, and `init` is used once and need not
    /// be an identity. Each new operator is tried on small numbers, and a counterexample is an error at the read;
    /// [`assume_associative`](crate::assume_associative) skips that.
    ///
    /// **Grouping.** The elements split into aligned blocks whose lengths are powers of two, largest first. Each
    /// block is combined as a perfect binary tree, and the blocks are folded onto `init` from the left. Seven
    /// elements give `((init + ((x0+x1) + (x2+x3))) + (x4+x5)) + x6`. So the bits never depend on the device or the
    /// thread count, and rounding error grows as log n.
    ///
    /// **Cost.** `n` calls of `op`, in one pass that includes the maps before and after it, and other folds that
    /// are read along with it.
    ///
    /// ```
    /// # use foldwork::prelude::*;
    /// let a = foldwork::device::cpu().array(&[3, -9, 4])?;
    /// assert_eq!(a.map(|x| (x, x)).fold((0, 0), |l, r| (l.0 + r.0, l.1.max(r.1))).get()?, (-2, 4));
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn fold<O: IntoVal<T::Val>>(&self, init: T, op: impl Fn(T::Val, T::Val) -> O) -> Array<T, 0> {
        let types = self.node.types.clone();
        let args: Types = types.iter().chain(&types).copied().collect();
        let mut closure = Closure::trace(&args, &mut |args| {
            let (left, right) = args.split_at(types.len());
            flatten(op(assemble(left), assemble(right)).into_val())
        });
        let lawful = law::check_associative(&closure);
        closure.captures.params.extend(words_of(init));
        let recipe = Recipe { kind: Kind::Fold, inputs: smallvec![self.node.clone()], closure };
        Array::new(Node::lazy(self.device(), 1, types, Location::caller(), recipe, lawful), [])
    }
}
