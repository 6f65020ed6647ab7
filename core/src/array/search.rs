//! Searches in a sorted array, and the distinct values of any.

use std::panic::Location;

use super::Array;
use crate::error::Caller;
use crate::scalar::{ensure_for, partition_point};
use crate::{Number, Scalar, Val, add, lit, val};

/// What [`Array::searchsorted`] looks for: each element of an array or, inside a closure, one number.
///
/// ```
/// # use foldwork::{args::Sought, prelude::*};
/// fn band<S: Sought<f64>>(edges: &Array<f64>, x: S) -> S::Positions {
///     edges.searchsorted_right(x)
/// }
/// let dev = foldwork::device::cpu();
/// let (edges, marks) = (dev.array(&[40.0, 70.0])?, dev.array(&[70.0, 12.0, 55.0])?);
/// assert_eq!(band(&edges, &marks).to_vec()?, [2, 0, 1]);
/// assert_eq!(marks.map(|mark| band(&edges, mark)).to_vec()?, [2, 0, 1]);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[diagnostic::on_unimplemented(message = "`{Self}` is neither an array of `{T}` nor a `Val<{T}>`")]
pub trait Sought<T: Number> {
    /// An array of positions of the same shape, or a `Val<usize>`.
    type Positions;

    #[doc(hidden)]
    #[track_caller]
    fn each(self, search: &dyn Fn(Val<T>) -> Val<usize>) -> Self::Positions;
}

impl<T: Number> Sought<T> for Val<T> {
    type Positions = Val<usize>;

    fn each(self, search: &dyn Fn(Val<T>) -> Val<usize>) -> Val<usize> {
        search(self)
    }
}

impl<T: Number, const R: usize> Sought<T> for &Array<T, R> {
    type Positions = Array<usize, R>;

    fn each(self, search: &dyn Fn(Val<T>) -> Val<usize>) -> Array<usize, R> {
        self.map_for_caller(|_, x| search(x))
    }
}

impl<T: Number, const R: usize> Sought<T> for Array<T, R> {
    type Positions = Array<usize, R>;

    fn each(self, search: &dyn Fn(Val<T>) -> Val<usize>) -> Array<usize, R> {
        (&self).each(search)
    }
}

/// `<`, with every NaN last.
fn precedes<T: Number>(a: Val<T>, b: Val<T>) -> Val<bool> {
    a.lt(b) | (a.eq(a) & b.ne(b))
}

impl<T: Number> Array<T> {
    /// For each number that is `sought`, how many of these elements are less. That is the first place at which it could be inserted.
    ///
    /// The elements must be in rising order, with any NaN last. If they are not, the read fails.
    ///
    /// **Cost.** A bisection for each number, and one pass that checks the order.
    ///
    /// ```
    /// let dev = foldwork::device::cpu();
    /// let (edges, x) = (dev.array(&[1.0, 2.0, 2.0, 5.0])?, dev.array(&[2.0, 9.0])?);
    /// assert_eq!(edges.searchsorted(&x).to_vec()?, [1, 4]);
    /// assert_eq!(x.map(|x| edges.searchsorted_right(x)).to_vec()?, [3, 4]);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn searchsorted<S: Sought<T>>(&self, sought: S) -> S::Positions {
        self.searched(sought, Location::caller(), precedes)
    }

    /// [`searchsorted`](Self::searchsorted), but it counts the elements that are equal too.
    #[track_caller]
    pub fn searchsorted_right<S: Sought<T>>(&self, sought: S) -> S::Positions {
        self.searched(sought, Location::caller(), |element, x| !precedes(x, element))
    }

    #[track_caller]
    fn searched<S: Sought<T>>(
        &self,
        sought: S,
        caller: Caller,
        is_before: fn(Val<T>, Val<T>) -> Val<bool>,
    ) -> S::Positions {
        let (len, pairs) = (self.len(), self.len().saturating_sub(1));
        let falls = self.slice(len - pairs..).zip(self.slice(..pairs)).map(|(next, own)| precedes(next, own)).any();
        sought.each(&|x| {
            let position = partition_point(lit(0), val(len), |k| is_before(self.read(k), x));
            ensure_for(caller, !falls.val(), position, "`searchsorted` needs an array in rising order; `sort` it first")
        })
    }
}

impl<T: Scalar, const R: usize> Array<T, R> {
    /// The distinct elements in rising order, and how often each occurs. All NaNs are one value, and so are the two zeros. The
    /// number of values depends on the data, so this call waits for a sort.
    ///
    /// ```
    /// let (values, counts) = foldwork::device::cpu().array(&[5, 2, 5, 5])?.unique_counts();
    /// assert_eq!((values.to_vec()?, counts.to_vec()?), (vec![2, 5], vec![1, 3]));
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn unique_counts(&self) -> (Array<T>, Array<usize>) {
        self.device().full(self.len(), 1usize).fold_runs(self.reshape(self.len()).sort(), 0, add)
    }

    /// The values of [`unique_counts`](Self::unique_counts).
    ///
    /// ```
    /// assert_eq!(foldwork::device::cpu().array(&[5, 2, 5, 5])?.unique().to_vec()?, [2, 5]);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn unique(&self) -> Array<T> {
        self.unique_counts().0
    }
}
