//! The usual reductions of each line along an axis. Each has the bits that its whole-array form gives for that line.

use super::Array;
use super::over::Over;
use super::shape::OneMoreAxis;
use crate::scalar::{first_greatest, first_least};
use crate::{Element, Float, Number, Val, max, min};

/// Declares reductions along an axis, whose bodies see the array and the `Over` for that axis.
macro_rules! along_an_axis {
    ($(fn $name:ident as $whole:ident($x:ident, $over:ident) -> $Out:ty { $body:expr })*) => {$(
        #[doc = concat!("The [`", stringify!($whole), "`](Self::", stringify!($whole), ") of each line along `axis`. The result lacks that axis.")]
        ///
        /// See [`dot_axis`](Self::dot_axis) for an example.
        #[track_caller]
        pub fn $name<const N: usize>(&self, axis: usize) -> Array<$Out, N>
        where
            [usize; R]: OneMoreAxis<N>,
        {
            let ($x, $over) = (self, Over::<N>::axis(axis));
            $body
        }
    )*};
}

impl<T: Number, const R: usize> Array<T, R> {
    along_an_axis! {
        fn sum_axis as sum(x, over) -> T::Sum { over.sum(x) }
        fn mean_axis as mean(x, over) -> T::Mean { over.mean(x) }
        fn variance_axis as variance(x, over) -> T::Mean { over.variance(x) }
        fn min_axis as min(x, over) -> T { over.unless_empty("min_axis", x, over.fold(x, T::NO_MIN, min)) }
        fn max_axis as max(x, over) -> T { over.unless_empty("max_axis", x, over.fold(x, T::NO_MAX, max)) }
        fn argmin_axis as argmin(x, over) -> usize { over.position("argmin_axis", x, T::NO_MIN, first_least) }
        fn argmax_axis as argmax(x, over) -> usize { over.position("argmax_axis", x, T::NO_MAX, first_greatest) }
    }

    /// The [`dot`](Self::dot) of each pair of lines along `axis`. The result lacks that axis.
    ///
    /// Here it is with the other reductions along an axis:
    ///
    /// ```
    /// let x = foldwork::device::cpu().array(&[3.0f64, 0.0, 6.0, 4.0, 2.0, -8.0])?.reshape([2, 3]);
    /// assert_eq!(x.dot_axis(1, &x).to_vec()?, [45.0, 84.0]);
    /// assert_eq!(x.sum_axis(1).to_vec()?, [9.0, -2.0]);
    /// assert_eq!(x.mean_axis(0).to_vec()?, [3.5, 1.0, -1.0]);
    /// assert_eq!(x.variance_axis(0).to_vec()?, [0.25, 1.0, 49.0]);
    /// assert_eq!(x.norm_axis(0).to_vec()?, [5.0, 2.0, 10.0]);
    /// assert_eq!((x.min_axis(1).to_vec()?, x.argmin_axis(1).to_vec()?), (vec![0.0, -8.0], vec![1, 2]));
    /// assert_eq!((x.max_axis(1).to_vec()?, x.argmax_axis(1).to_vec()?), (vec![6.0, 4.0], vec![2, 0]));
    ///
    /// let is_large = x.gt(2.5);
    /// assert_eq!(is_large.any_axis(0).to_vec()?, [true, false, true]);
    /// assert_eq!(is_large.all_axis(0).to_vec()?, [true, false, false]);
    /// assert_eq!(is_large.count_axis(0).to_vec()?, [2, 0, 1]);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn dot_axis<const N: usize>(&self, axis: usize, other: impl AsRef<Self>) -> Array<T::Sum, N>
    where
        [usize; R]: OneMoreAxis<N>,
    {
        Over::axis(axis).dot(self, other.as_ref())
    }
}

impl<T: Float, const R: usize> Array<T, R> {
    along_an_axis! {
        fn norm_axis as norm(x, over) -> T { over.norm(x) }
    }
}

impl<const R: usize> Array<bool, R> {
    along_an_axis! {
        fn any_axis as any(x, over) -> bool { over.fold(x, false, max) }
        fn all_axis as all(x, over) -> bool { over.fold(x, true, min) }
        fn count_axis as count(x, over) -> usize { over.sum(&x.cast::<usize>()) }
    }
}

impl<T: Element, const R: usize> Array<T, R> {
    /// The [`min_by_key`](Self::min_by_key) of each line along `axis`. The result lacks that axis.
    ///
    /// ```
    /// let x = foldwork::device::cpu().array(&[-3i32, 1, 2, 7, -5, -4])?.reshape([2, 3]);
    /// assert_eq!(x.min_axis_by_key(1, |x| x.abs()).to_vec()?, [1, -4]);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn min_axis_by_key<K: Number, const N: usize>(&self, axis: usize, key: impl Fn(T::Val) -> Val<K>) -> Array<T, N>
    where
        [usize; R]: OneMoreAxis<N>,
    {
        Over::axis(axis).best_by_key("min_axis_by_key", self, key, first_least)
    }

    /// The [`max_by_key`](Self::max_by_key) of each line along `axis`. The result lacks that axis.
    ///
    /// ```
    /// let x = foldwork::device::cpu().array(&[-3i32, 1, 2, 7, -5, -4])?.reshape([2, 3]);
    /// assert_eq!(x.max_axis_by_key(1, |x| x.abs()).to_vec()?, [-3, 7]);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn max_axis_by_key<K: Number, const N: usize>(&self, axis: usize, key: impl Fn(T::Val) -> Val<K>) -> Array<T, N>
    where
        [usize; R]: OneMoreAxis<N>,
    {
        Over::axis(axis).best_by_key("max_axis_by_key", self, key, first_greatest)
    }
}
