//! The usual reductions. Each is a map, a fold and perhaps another map, so it fuses and shares passes as they do.

use super::Array;
use super::over::Over;
use crate::scalar::{first_greatest, first_least};
use crate::{Element, Float, Number, Val, max, min};

impl<T: Number, const R: usize> Array<T, R> {
    /// The sum. Integers are widened to 64 bits.
    #[track_caller]
    pub fn sum(&self) -> Array<T::Sum, 0> {
        Over::ALL.sum(self)
    }

    /// The sum of the products of two arrays' elements. Integers are widened to 64 bits.
    #[track_caller]
    pub fn dot(&self, other: impl AsRef<Self>) -> Array<T::Sum, 0> {
        Over::ALL.dot(self, other.as_ref())
    }

    /// The mean, which is NaN if there are no elements. Integers are summed as `f64`.
    #[track_caller]
    pub fn mean(&self) -> Array<T::Mean, 0> {
        Over::ALL.mean(self)
    }

    /// The population variance, which is NaN if there are no elements or one is not finite.
    ///
    /// It takes one pass, by merging counts, means and squared deviations. It stays accurate under any offset, and
    /// overflows only if the result does.
    #[track_caller]
    pub fn variance(&self) -> Array<T::Mean, 0> {
        Over::ALL.variance(self)
    }

    /// The least element, skipping NaN. An empty array is an error at the read.
    #[track_caller]
    pub fn min(&self) -> Array<T, 0> {
        Over::ALL.unless_empty("min", self, self.fold(T::NO_MIN, min))
    }

    /// The greatest element, skipping NaN. An empty array is an error at the read.
    #[track_caller]
    pub fn max(&self) -> Array<T, 0> {
        Over::ALL.unless_empty("max", self, self.fold(T::NO_MAX, max))
    }

    /// The row-major position of the first least element, skipping NaN. An empty array is an error at the read.
    #[track_caller]
    pub fn argmin(&self) -> Array<usize, 0> {
        Over::ALL.position("argmin", self, T::NO_MIN, first_least)
    }

    /// The row-major position of the first greatest element, skipping NaN. An empty array is an error at the read.
    #[track_caller]
    pub fn argmax(&self) -> Array<usize, 0> {
        Over::ALL.position("argmax", self, T::NO_MAX, first_greatest)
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
        Over::ALL.best_by_key("min_by_key", self, key, first_least)
    }

    /// The first element whose `key` is greatest, skipping NaN. An empty array is an error at the read.
    #[track_caller]
    pub fn max_by_key<K: Number>(&self, key: impl Fn(T::Val) -> Val<K>) -> Array<T, 0> {
        Over::ALL.best_by_key("max_by_key", self, key, first_greatest)
    }
}

impl<T: Float, const R: usize> Array<T, R> {
    /// The Euclidean norm.
    ///
    /// It neither overflows nor underflows unless the result does, because tiny, ordinary and huge elements are
    /// summed apart, each class at its own scale (Blue's method).
    #[track_caller]
    pub fn norm(&self) -> Array<T, 0> {
        Over::ALL.norm(self)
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
