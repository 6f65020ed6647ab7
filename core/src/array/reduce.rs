//! The usual reductions. Each is a map, a fold and perhaps another map, so it fuses and shares passes as they do.

use super::moments::{self, Moments};
use super::{Array, zip};
use crate::scalar::{Keyed, first_greatest, first_least, with_slope_of};
use crate::{Element, Error, ErrorKind, Float, Number, Real, Val, add, assume_associative, lit, max, min, select};

impl<T: Number, const R: usize> Array<T, R> {
    /// The sum. Integers are widened to 64 bits.
    #[track_caller]
    pub fn sum(&self) -> Array<T::Sum, 0> {
        self.map(Val::cast::<T::Sum>).fold(T::Sum::default(), add)
    }

    /// The sum of the products of two arrays' elements. Integers are widened to 64 bits.
    #[track_caller]
    pub fn dot(&self, other: impl AsRef<Self>) -> Array<T::Sum, 0> {
        zip(self, other).map(|(x, y)| x.cast::<T::Sum>() * y.cast::<T::Sum>()).fold(T::Sum::default(), add)
    }

    /// The mean, which is NaN if there are no elements. Integers are summed as `f64`.
    #[track_caller]
    pub fn mean(&self) -> Array<T::Mean, 0> {
        let count = T::Mean::of(self.len() as f64);
        self.map(Val::cast::<T::Mean>).fold(T::Mean::default(), add).map(|sum| sum / count)
    }

    /// The population variance, which is NaN if there are no elements or one is not finite.
    ///
    /// It takes one pass, by merging counts, means and squared deviations. It stays accurate under any offset, and
    /// overflows only if the result does.
    #[track_caller]
    pub fn variance(&self) -> Array<T::Mean, 0> {
        let zero = T::Mean::of(0.0);
        let moments = self.map::<Moments<T>, _>(moments::of_one);
        let all = moments.fold((T::default(), [zero; 4]), assume_associative(moments::merge::<T>));
        if !self.node().is_differentiated() {
            return all.map(moments::variance::<T>);
        }
        // The way back through a sum is far shorter, and any fixed centre gives the same function.
        let (all, count) = (all.detach(), T::Mean::of(self.len() as f64));
        let deviations = self.map(|x| moments::deviation::<T>(all.val(), x));
        let sums = deviations.map(|x| [x, x * x]).fold([zero; 2], add);
        zip(all, sums).map(|(all, [sum, squares])| {
            with_slope_of(moments::variance::<T>(all), squares / count - (sum / count) * (sum / count))
        })
    }

    /// The least element, skipping NaN. An empty array is an error at the read.
    #[track_caller]
    pub fn min(&self) -> Array<T, 0> {
        self.unless_empty("min", self.fold(T::NO_MIN, min))
    }

    /// The greatest element, skipping NaN. An empty array is an error at the read.
    #[track_caller]
    pub fn max(&self) -> Array<T, 0> {
        self.unless_empty("max", self.fold(T::NO_MAX, max))
    }

    /// The row-major position of the first least element, skipping NaN. An empty array is an error at the read.
    #[track_caller]
    pub fn argmin(&self) -> Array<usize, 0> {
        self.unless_empty("argmin", self.enumerate().fold((0, T::NO_MIN), first_least).map(|(index, _)| index))
    }

    /// The row-major position of the first greatest element, skipping NaN. An empty array is an error at the read.
    #[track_caller]
    pub fn argmax(&self) -> Array<usize, 0> {
        self.unless_empty("argmax", self.enumerate().fold((0, T::NO_MAX), first_greatest).map(|(index, _)| index))
    }
}

impl<T: Element, const R: usize> Array<T, R> {
    /// The first element whose `key` is least, skipping NaN. An empty array is an error at the read.
    ///
    /// ```
    /// # use foldwork::prelude::*;
    /// let dev = foldwork::device::cpu();
    /// let errors = dev.array(&[4.0, 0.5, f64::NAN, 2.0])?.reshape([2, 2]);
    /// let best = zip(&errors, dev.indices([2, 2])).min_by_key(|(error, _)| error);
    /// assert_eq!(best.get()?, (0.5, [0, 1]));
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn min_by_key<K: Number>(&self, key: impl Fn(T::Val) -> Val<K>) -> Array<T, 0> {
        self.unless_empty("min_by_key", self.best_by_key(key, first_least))
    }

    /// The first element whose `key` is greatest, skipping NaN. An empty array is an error at the read.
    #[track_caller]
    pub fn max_by_key<K: Number>(&self, key: impl Fn(T::Val) -> Val<K>) -> Array<T, 0> {
        self.unless_empty("max_by_key", self.best_by_key(key, first_greatest))
    }

    #[track_caller]
    fn best_by_key<K: Number>(
        &self,
        key: impl Fn(T::Val) -> Val<K>,
        better: impl Fn(Keyed<T::Val, K>, Keyed<T::Val, K>) -> Keyed<T::Val, K>,
    ) -> Array<T, 0> {
        // No key loses to every other, so `init` has a flag that makes it give way.
        let flagged = self.map::<(Val<bool>, Keyed<T::Val, K>), _>(|x| (lit(false), (x, key(x))));
        let best = flagged.fold(
            (true, (T::zeroed_element(), K::default())),
            assume_associative(|(is_init, earlier), (_, later)| {
                (lit(false), select::<Keyed<T::Val, K>>(is_init, later, better(earlier, later)))
            }),
        );
        best.map_for_caller(|_, (_, (x, _))| x)
    }

    #[track_caller]
    fn unless_empty<U: Element>(&self, name: &str, result: Array<U, 0>) -> Array<U, 0> {
        if !self.is_empty() {
            return result;
        }
        let cause = format!("an empty array has no `{name}`; a `fold` gives its `init` instead");
        self.refused([], Error::new(ErrorKind::InvalidArgument, cause))
    }
}

impl<T: Float, const R: usize> Array<T, R> {
    /// The Euclidean norm.
    ///
    /// It neither overflows nor underflows unless the result does, because tiny, ordinary and huge elements are
    /// summed apart, each class at its own scale (Blue's method).
    #[track_caller]
    pub fn norm(&self) -> Array<T, 0> {
        let power = |exponent: i32| lit(T::of(2f64.powi(exponent)));
        // An ordinary square is a normal number, and 2^64 of them do not overflow.
        let (tiny, huge) = ((1 - T::BIAS) / 2, (T::BIAS - 65) / 2);
        let (up, down) = (T::FRACTION - tiny, huge - T::BIAS - 1);
        let sums = self.map(|x| {
            let (is_tiny, is_huge) = (x.abs().lt(power(tiny)), x.abs().gt(power(huge)));
            let factor: Val<T> = select(is_huge, power(down), power(0));
            let scaled = x * select::<Val<T>>(is_tiny, power(up), factor);
            [is_tiny, !(is_tiny | is_huge), is_huge].map(|class| select::<Val<T>>(class, scaled * scaled, Val::zero()))
        });
        sums.fold([T::of(0.0); 3], add).map(|[small, medium, large]| {
            let with_large = (large + medium * power(down) * power(down)).sqrt() * power(-down);
            let only_small = small.sqrt() * power(-up);
            let without_large: Val<T> =
                select(medium.eq(Val::zero()), only_small, (medium + only_small * only_small).sqrt());
            select::<Val<T>>(large.gt(Val::zero()), with_large, without_large)
        })
    }
}

impl<const R: usize> Array<bool, R> {
    /// Whether some element is true.
    #[track_caller]
    pub fn any(&self) -> Array<bool, 0> {
        self.fold(false, max)
    }

    /// Whether every element is true.
    #[track_caller]
    pub fn all(&self) -> Array<bool, 0> {
        self.fold(true, min)
    }

    /// The number of true elements.
    #[track_caller]
    pub fn count(&self) -> Array<usize, 0> {
        self.map(Val::cast::<usize>).sum()
    }
}
