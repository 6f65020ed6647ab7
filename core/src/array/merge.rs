//! The stable sort for any comparator: a merge sort.
//!
//! Each pass merges neighbouring sorted runs. A turn makes a few consecutive results, and finds by bisection how
//! many elements of each run come before its first and its last (the merge path).

use std::sync::Arc;

use super::ragged::partition_point;
use super::recipe::Origin;
use super::{Array, Item, Node};
use crate::element::{assemble, flatten, types_of};
use crate::trace::{self, Closure, Fault, Site, branch};
use crate::{Element, Val, lit, select, val};

/// The results that one turn makes.
const TURN: usize = 16;

type Usize = Val<usize>;

/// Merges the sorted runs of `run` elements in pairs.
fn merged(origin: Origin, items: &Arc<Node>, run: usize, is_less: &Closure) -> Arc<Node> {
    let (len, per_turn) = (items.len, TURN.min(2 * run));
    let recipe = origin.writer(&origin.turns(len.div_ceil(per_turn)), vec![len; items.types.len()], |turn, _| {
        let (is_less, read) = (is_less.import(), |index: Usize| trace::read(items, index.handle()));
        let overtakes =
            |right: Usize, left: Usize| Val::<bool>::from_handle(is_less(&[read(right), read(left)].concat())[0]);
        let (first, total) = (turn * per_turn, val(len));
        let (last, start) = ((first + per_turn).min(total), first & !(2 * run - 1));
        let (middle, end) = ((start + run).min(total), (start + 2 * run).min(total));
        // Where both runs stand when the merge has reached `position`.
        let split = |position: Usize| {
            let right = |left: Usize| middle + (position - left);
            let low = position - (position - start).min(end - middle);
            let left = partition_point(low, position.min(middle), |left| !overtakes(right(left) - lit(1), left));
            [left, right(left)]
        };
        let ([left, right], [left_end, right_end]) = (split(first), split(last));

        // If every turn passes this check, the turns take each element exactly once, whatever the comparator does.
        let ok = left.le(left_end) & right.le(right_end);
        let fault = Fault::Invalid("the comparator of this sort is not a consistent order; a NaN may be the cause");
        let ok =
            Val::<bool>::from_handle(trace::check_at(ok.handle(), ok.handle(), Site { fault, caller: origin.caller }));
        trace::repeat(&flatten([first, left, right]), |state| {
            let [position, left, right]: [Usize; 3] = assemble(&state);
            trace::proceed_while((ok & position.lt(last)).handle());
            let (has_left, has_right) = (left.lt(left_end), right.lt(right_end));
            let contest = || flatten(overtakes(right, left));
            let from_right: Val<bool> =
                assemble(&branch((has_left & has_right).handle(), contest, || flatten(has_right)));
            trace::write(0, position.handle(), &read(select(from_right, right, left)));
            flatten([position + lit(1), left + (!from_right).cast::<usize>(), right + from_right.cast::<usize>()])
        });
    });
    origin.node(len, &items.types, recipe)
}

impl<T: Element> Array<T> {
    /// The elements in the order of `is_less`, which says whether its first argument must come before its second.
    /// Elements of which neither comes first keep their order.
    ///
    /// **Law.** `is_less` must be a strict weak order, which `<` among NaNs is not. If it is not, the result is some
    /// permutation or an error, the same on every device.
    ///
    /// **Cost.** A merge sort: log₂ n passes, and room for one more copy. [`sort_by_key`](Self::sort_by_key) is
    /// several times faster where it applies.
    ///
    /// ```
    /// # use foldwork::prelude::*;
    /// let fractions = foldwork::device::cpu().array(&[(1, 2), (1, 3), (2, 5)])?;
    /// let sorted = fractions.sort_by(|(a, b), (c, d)| (a * d).lt(c * b));
    /// assert_eq!(sorted.to_vec()?, [(1, 3), (2, 5), (1, 2)]);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn sort_by(&self, is_less: impl Fn(T::Val, T::Val) -> Val<bool>) -> Self {
        let is_less = Closure::trace(&types_of::<(T, T)>(), &mut |args| -> Item {
            let (a, b) = assemble(args);
            flatten(is_less(a, b))
        });
        let (origin, passes) = (self.origin(), self.len().max(2).next_power_of_two().ilog2());
        Self::new(
            (0..passes).fold(self.node().clone(), |items, pass| merged(origin, &items, 1 << pass, &is_less)),
            self.shape(),
        )
    }
}
