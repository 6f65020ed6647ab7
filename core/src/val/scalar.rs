//! The classes of scalar types. All are sealed.

use crate::Real;
use crate::ir::Primitive;
use crate::math::Format;

/// `bool`, `f32`, `f64`, `usize`, or an integer of 8 to 64 bits.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not one of Foldwork's scalar types",
    note = "the scalars are `bool`, `f32`, `f64`, `usize` and the integers of 8 to 64 bits"
)]
pub trait Scalar: Primitive {}

/// A scalar with arithmetic: an integer or a float.
pub trait Number: Scalar {
    /// The type of a sum: 64 bits for an integer, and the type itself for a float.
    type Sum: Number;
    /// The type of a mean: `f64` for an integer, and the type itself for a float.
    type Mean: Float;

    /// The value that `min` passes over.
    #[doc(hidden)]
    const NO_MIN: Self;
    /// The value that `max` passes over.
    #[doc(hidden)]
    const NO_MAX: Self;
}

/// A scalar with `&`, `|`, `^` and `!`: an integer or `bool`.
pub trait Bitwise: Scalar {}

/// A number that can be negated: a signed integer or a float.
pub trait Signed: Number {}

/// An integer type.
pub trait Integer: Number + Bitwise {}

/// `f32` or `f64`.
#[diagnostic::on_unimplemented(message = "`{Self}` is not `f32` or `f64`", note = "convert it with `cast`")]
pub trait Float: Signed + Number<Sum = Self, Mean = Self> + Format + Real<Mask = bool> {
    /// The unsigned integer of the same width.
    type Bits: Integer;
}

macro_rules! mark {
    ($Trait:ident for $($T:ty),*) => {$(impl $Trait for $T {})*};
}

mark!(Scalar for bool, i8, i16, i32, i64, u8, u16, u32, u64, usize, f32, f64);
mark!(Bitwise for bool, i8, i16, i32, i64, u8, u16, u32, u64, usize);
mark!(Integer for i8, i16, i32, i64, u8, u16, u32, u64, usize);
mark!(Signed for i8, i16, i32, i64, f32, f64);

macro_rules! integers {
    ($($($T:ident)* => $Sum:ty;)*) => {$($(
        impl Number for $T {
            type Sum = $Sum;
            type Mean = f64;
            const NO_MIN: Self = $T::MAX;
            const NO_MAX: Self = $T::MIN;
        }
    )*)*};
}

integers! {
    i8 i16 i32 i64 => i64;
    u8 u16 u32 u64 => u64;
    usize => usize;
}

/// One impl for both, so that the sum of an array of bare float literals has a known type.
impl<T: Float> Number for T {
    type Sum = T;
    type Mean = T;
    const NO_MIN: T = T::QUIET_NAN;
    const NO_MAX: T = T::QUIET_NAN;
}

impl Float for f32 {
    type Bits = u32;
}

impl Float for f64 {
    type Bits = u64;
}
