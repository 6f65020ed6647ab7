//! Vector expressions such as `2.0 * &y - z.sin()`. They are zips and maps, and fuse as those do.

use std::ops::{Add, Div, Mul, Neg, Rem, Sub};

use super::operand::array_operators;
use super::{Array, Operand};
use crate::{Float, Number, Scalar, Signed, Val};

/// Implements operators with a host number on the left.
macro_rules! host_operators {
    ($($Op:ident $method:ident),*) => {$(
        host_operators!(@each $Op $method [] i8 i16 i32 i64 u8 u16 u32 u64 usize f32 f64);
        host_operators!(@each $Op $method [&] i8 i16 i32 i64 u8 u16 u32 u64 usize f32 f64);
    )*};
    (@each $Op:ident $method:ident $by:tt $($Host:ty)*) => {
        $(host_operators!(@host $Op $method $by $Host);)*
    };
    (@host $Op:ident $method:ident [$($by:tt)?] $Host:ty) => {
        impl<const R: usize> $Op<$($by)? Array<$Host, R>> for $Host {
            type Output = Array<$Host, R>;

            #[track_caller]
            fn $method(self, array: $($by)? Array<$Host, R>) -> Array<$Host, R> {
                self.combine(array.as_ref(), |x, host| $Op::$method(host, x))
            }
        }
    };
}

array_operators!(Number: Add add, Sub sub, Mul mul, Div div, Rem rem);
host_operators!(Add add, Sub sub, Mul mul, Div div, Rem rem);

impl<T: Signed, const R: usize> Neg for &Array<T, R> {
    type Output = Array<T, R>;

    #[track_caller]
    fn neg(self) -> Array<T, R> {
        self.map(Val::neg)
    }
}

impl<T: Signed, const R: usize> Neg for Array<T, R> {
    type Output = Self;

    #[track_caller]
    fn neg(self) -> Self {
        -&self
    }
}

macro_rules! functions {
    ($($name:ident)*) => {$(
        #[doc = concat!("[`Val::", stringify!($name), "`] of each element.")]
        #[track_caller]
        pub fn $name(&self) -> Self {
            self.map(Val::$name)
        }
    )*};
}

macro_rules! comparisons {
    ($($name:ident)*) => {$(
        #[doc = concat!("[`Val::", stringify!($name), "`] of each element.")]
        #[track_caller]
        pub fn $name(&self, other: impl Operand<T, R>) -> Array<bool, R> {
            other.combine(self, Val::$name)
        }
    )*};
}

impl<T: Scalar, const R: usize> Array<T, R> {
    /// [`Val::cast`] of each element.
    #[track_caller]
    pub fn cast<U: Scalar>(&self) -> Array<U, R> {
        self.map(Val::cast::<U>)
    }
}

impl<T: Number, const R: usize> Array<T, R> {
    comparisons!(lt le gt ge eq ne);
}

impl<T: Signed, const R: usize> Array<T, R> {
    functions!(abs);
}

impl<T: Float, const R: usize> Array<T, R> {
    functions!(sqrt cbrt recip floor ceil trunc round round_ties_even fract exp exp2 exp_m1 ln ln_1p log2 log10 erf);
    functions!(sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh logistic softplus);

    /// [`Val::powi`] of each element.
    #[track_caller]
    pub fn powi(&self, exponent: i32) -> Self {
        self.map(|x| x.powi(exponent))
    }

    /// [`Val::atan2`] of each element.
    #[track_caller]
    pub fn atan2(&self, x: impl Operand<T, R>) -> Self {
        x.combine(self, Val::atan2)
    }

    /// [`Val::hypot`] of each element.
    #[track_caller]
    pub fn hypot(&self, other: impl Operand<T, R>) -> Self {
        other.combine(self, Val::hypot)
    }

    /// [`Val::log_add_exp`] of each element.
    ///
    /// ```
    /// let logs = foldwork::device::cpu().array(&[1.0f64, 5.0])?.ln();
    /// let sums = logs.log_add_exp(3f64.ln()).exp().to_vec()?;
    /// assert!((sums[0] - 4.0).abs() + (sums[1] - 8.0).abs() < 1e-13);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn log_add_exp(&self, other: impl Operand<T, R>) -> Self {
        other.combine(self, Val::log_add_exp)
    }

    /// [`Val::powf`] of each element.
    #[track_caller]
    pub fn powf(&self, exponent: impl Operand<T, R>) -> Self {
        exponent.combine(self, Val::powf)
    }
}
