//! How the usual reductions are composed, over all of an array's elements or over each line along an axis.

use super::fold::{operator, starting_from};
use super::moments::{self, Moments};
use super::shape::without_axis;
use super::{Array, zip};
use crate::scalar::{Keyed, with_slope_of};
use crate::{Element, Error, Float, IntoVal, Number, Real, Val, add, assume_associative, lit, select};

/// What a reduction runs over, so as to leave `N` axes. It is an axis, or else all the elements.
#[derive(Clone, Copy)]
pub(super) struct Over<const N: usize>(Option<usize>);

impl Over<0> {
    pub const ALL: Self = Self(None);
}

impl<const N: usize> Over<N> {
    pub fn axis(axis: usize) -> Self {
        Self(Some(axis))
    }

    /// The number of elements in each line.
    fn count<T, const R: usize>(self, x: &Array<T, R>) -> usize {
        self.0.and_then(|axis| x.shape().get(axis).copied()).unwrap_or(x.len())
    }

    /// The shape of `x`, with a length of 1 on the axes for which `is_single`, given whether it is reduced.
    fn thinned<T, const R: usize>(self, x: &Array<T, R>, is_single: fn(bool) -> bool) -> [usize; R] {
        std::array::from_fn(|k| if is_single(self.0.is_none_or(|axis| axis == k)) { 1 } else { x.shape()[k] })
    }

    #[track_caller]
    pub fn fold<T: Element, O: IntoVal<T::Val>, const R: usize>(
        self,
        x: &Array<T, R>,
        init: T,
        op: impl Fn(T::Val, T::Val) -> O,
    ) -> Array<T, N> {
        match self.0 {
            Some(axis) => x.folded_along(axis, starting_from(init, operator::<T, O>(op))),
            None => x.fold(init, op).reshape([1; N]),
        }
    }

    #[track_caller]
    pub fn unless_empty<T: Element, U: Element, const R: usize>(
        self,
        name: &str,
        x: &Array<T, R>,
        result: Array<U, N>,
    ) -> Array<U, N> {
        match self.0 {
            _ if self.count(x) > 0 => result,
            Some(axis) if axis >= R => result,
            Some(axis) => {
                let cause = format!("the empty axis {axis} has no `{name}`; a `fold_axis` gives its `init` instead");
                x.refused(without_axis(&x.shape(), axis), Error::invalid_argument(cause))
            }
            None => x.refused(
                [1; N],
                Error::invalid_argument(format!("an empty array has no `{name}`; a `fold` gives its `init` instead")),
            ),
        }
    }

    #[track_caller]
    pub fn sum<T: Number, const R: usize>(self, x: &Array<T, R>) -> Array<T::Sum, N> {
        self.fold(&x.map(Val::cast::<T::Sum>), T::Sum::default(), add)
    }

    #[track_caller]
    pub fn dot<T: Number, const R: usize>(self, x: &Array<T, R>, y: &Array<T, R>) -> Array<T::Sum, N> {
        self.fold(&zip(x, y).map(|(x, y)| x.cast::<T::Sum>() * y.cast::<T::Sum>()), T::Sum::default(), add)
    }

    #[track_caller]
    pub fn mean<T: Number, const R: usize>(self, x: &Array<T, R>) -> Array<T::Mean, N> {
        let count = T::Mean::of(self.count(x) as f64);
        self.fold(&x.map(Val::cast::<T::Mean>), T::Mean::default(), add).map(|sum| sum / count)
    }

    #[track_caller]
    pub fn variance<T: Number, const R: usize>(self, x: &Array<T, R>) -> Array<T::Mean, N> {
        let zero = T::Mean::of(0.0);
        let moments = x.map::<Moments<T>, _>(moments::of_one);
        let all = self.fold(&moments, (T::default(), [zero; 4]), assume_associative(moments::merge::<T>));
        if !x.node().is_differentiated() {
            return all.map(moments::variance::<T>);
        }
        // The way back through a sum is far shorter, and any fixed centre gives the same function.
        let (all, count) = (all.detach(), T::Mean::of(self.count(x) as f64));
        let centres = all.reshape(self.thinned(x, |is_reduced| is_reduced)).broadcast(x.shape());
        let deviations = zip(centres, x).map(|(all, x)| moments::deviation::<T>(all, x));
        let sums = self.fold(&deviations.map(|x| [x, x * x]), [zero; 2], add);
        zip(all, sums).map(|(all, [sum, squares])| {
            with_slope_of(moments::variance::<T>(all), squares / count - (sum / count) * (sum / count))
        })
    }

    /// The position in its line of the element that is `better` than all others.
    #[track_caller]
    pub fn position<T: Number, const R: usize>(
        self,
        name: &str,
        x: &Array<T, R>,
        worst: T,
        better: impl Fn(Keyed<Val<usize>, T>, Keyed<Val<usize>, T>) -> Keyed<Val<usize>, T>,
    ) -> Array<usize, N> {
        let numbered = match self.0.filter(|&axis| axis < R) {
            Some(_) => zip(
                x.device().range(self.count(x)).reshape(self.thinned(x, |is_reduced| !is_reduced)).broadcast(x.shape()),
                x,
            ),
            None => x.enumerate(),
        };
        self.unless_empty(name, x, self.fold(&numbered, (0, worst), better).map(|(index, _)| index))
    }

    #[track_caller]
    pub fn best_by_key<T: Element, K: Number, const R: usize>(
        self,
        name: &str,
        x: &Array<T, R>,
        key: impl Fn(T::Val) -> Val<K>,
        better: impl Fn(Keyed<T::Val, K>, Keyed<T::Val, K>) -> Keyed<T::Val, K>,
    ) -> Array<T, N> {
        // No key loses to every other, so `init` has a flag that makes it give way.
        let flagged = x.map::<(Val<bool>, Keyed<T::Val, K>), _>(|x| (lit(false), (x, key(x))));
        let best = self.fold(
            &flagged,
            (true, (T::zeroed_element(), K::default())),
            assume_associative(|(is_init, earlier), (_, later)| {
                (lit(false), select::<Keyed<T::Val, K>>(is_init, later, better(earlier, later)))
            }),
        );
        self.unless_empty(name, x, best.map_for_caller(|_, (_, (x, _))| x))
    }

    #[track_caller]
    pub fn norm<T: Float, const R: usize>(self, x: &Array<T, R>) -> Array<T, N> {
        let power = |exponent: i32| lit(T::of(2f64.powi(exponent)));
        // An ordinary square is a normal number, and 2^64 of them do not overflow.
        let (tiny, huge) = ((1 - T::BIAS) / 2, (T::BIAS - 65) / 2);
        let (up, down) = (T::FRACTION - tiny, huge - T::BIAS - 1);
        let sums = x.map(|x| {
            let (is_tiny, is_huge) = (x.abs().lt(power(tiny)), x.abs().gt(power(huge)));
            let factor: Val<T> = select(is_huge, power(down), power(0));
            let scaled = x * select::<Val<T>>(is_tiny, power(up), factor);
            [is_tiny, !(is_tiny | is_huge), is_huge].map(|class| select::<Val<T>>(class, scaled * scaled, Val::zero()))
        });
        self.fold(&sums, [T::of(0.0); 3], add).map(|[small, medium, large]| {
            let with_large = (large + medium * power(down) * power(down)).sqrt() * power(-down);
            let only_small = small.sqrt() * power(-up);
            let without_large: Val<T> =
                select(medium.eq(Val::zero()), only_small, (medium + only_small * only_small).sqrt());
            select::<Val<T>>(large.gt(Val::zero()), with_large, without_large)
        })
    }
}
