//! Masks: their operators, the tests that make them, and choices by them.

use std::ops::{BitAnd, BitOr, BitXor, Not};

use super::operand::array_operators;
use super::{Array, Operand, zip3};
use crate::{Bitwise, Float, Number, Scalar, Val, select};

array_operators!(Bitwise: BitAnd bitand, BitOr bitor, BitXor bitxor);

impl<T: Bitwise, const R: usize> Not for &Array<T, R> {
    type Output = Array<T, R>;

    #[track_caller]
    fn not(self) -> Array<T, R> {
        self.map(Val::not)
    }
}

impl<T: Bitwise, const R: usize> Not for Array<T, R> {
    type Output = Self;

    #[track_caller]
    fn not(self) -> Self {
        !&self
    }
}

impl<const R: usize> Array<bool, R> {
    /// `a` where this mask holds and `b` elsewhere. Each is a number, or an array that stretches to the mask's shape. It is NumPy's `where`.
    ///
    /// ```
    /// let x = foldwork::device::cpu().array(&[-4.0, f64::NAN, 0.5, 7.0])?;
    /// assert_eq!((x.is_nan() | x.lt(0.0)).select(0.0, x.clamp(0.0, 1.0)).to_vec()?, [0.0, 0.0, 0.5, 1.0]);
    /// assert_eq!((x.gt(0.0) & !x.gt(1.0)).select(&x, -1.0).to_vec()?, [-1.0, -1.0, 0.5, -1.0]);
    /// assert_eq!((x.gt(0.0) ^ x.gt(1.0)).to_vec()?, [false, false, true, false]);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn select<T: Scalar>(&self, a: impl Operand<T, R>, b: impl Operand<T, R>) -> Array<T, R> {
        zip3(self, a.stretched(self), b.stretched(self)).map(|(holds, a, b)| select::<Val<T>>(holds, a, b))
    }
}

impl<T: Number, const R: usize> Array<T, R> {
    /// [`Val::clamp`] of each element.
    ///
    /// ```
    /// let dev = foldwork::device::cpu();
    /// let (x, ceilings) = (dev.array(&[-4, 2, 9])?, dev.array(&[1, 3, 5])?);
    /// assert_eq!(x.clamp(0, &ceilings).to_vec()?, [0, 2, 5]);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn clamp(&self, low: impl Operand<T, R>, high: impl Operand<T, R>) -> Self {
        zip3(self, low.stretched(self), high.stretched(self)).map(|(x, low, high)| x.clamp(low, high))
    }

    /// The lesser of each pair of elements, or NaN if either is.
    ///
    /// ```
    /// let least = foldwork::device::cpu().array(&[1.0, 5.0, f64::NAN])?.minimum(2.0).to_vec()?;
    /// assert!(least[..2] == [1.0, 2.0] && least[2].is_nan());
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn minimum(&self, other: impl Operand<T, R>) -> Self {
        other.combine(self, |a, b| select(a.ne(a) | b.ne(b), a + b, a.min(b)))
    }

    /// The greater of each pair of elements, or NaN if either is.
    ///
    /// ```
    /// let dev = foldwork::device::cpu();
    /// assert_eq!(dev.array(&[1, 5])?.maximum(dev.array(&[3, 4])?).to_vec()?, [3, 5]);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn maximum(&self, other: impl Operand<T, R>) -> Self {
        other.combine(self, |a, b| select(a.ne(a) | b.ne(b), a + b, a.max(b)))
    }
}

impl<T: Float, const R: usize> Array<T, R> {
    /// [`Val::is_nan`] of each element.
    ///
    /// ```
    /// let x = foldwork::device::cpu().array(&[1.0, f64::INFINITY, f64::NAN])?;
    /// assert_eq!(x.is_nan().to_vec()?, [false, false, true]);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn is_nan(&self) -> Array<bool, R> {
        self.map(Val::is_nan)
    }

    /// [`Val::is_finite`] of each element.
    ///
    /// ```
    /// let x = foldwork::device::cpu().array(&[1.0, f64::INFINITY, f64::NAN])?;
    /// assert_eq!(x.is_finite().to_vec()?, [true, false, false]);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn is_finite(&self) -> Array<bool, R> {
        self.map(Val::is_finite)
    }
}
