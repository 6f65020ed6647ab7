//! Shifts and the methods of integer `Val`s.

use std::ops::{Shl, ShlAssign, Shr, ShrAssign};

use crate::ir::{Binary, Unary};
use crate::{Integer, IntoVal, Val, lit, select, val};

/// What may stand on the right of `<<` and `>>`: an integer of any type, on the host or traced.
pub trait ShiftCount {
    #[doc(hidden)]
    #[track_caller]
    fn count_for<T: Integer>(self) -> Val<T>;
}

impl<U: Integer> ShiftCount for U {
    fn count_for<T: Integer>(self) -> Val<T> {
        val(T::narrow(self.widen()))
    }
}

impl<U: Integer> ShiftCount for Val<U> {
    fn count_for<T: Integer>(self) -> Val<T> {
        self.cast()
    }
}

macro_rules! shifts {
    ($hosts:tt $($Op:ident $method:ident $Assign:ident $assign:ident;)*) => {$(
        impl<T: Integer, C: ShiftCount> $Op<C> for Val<T> {
            type Output = Self;

            #[track_caller]
            fn $method(self, count: C) -> Self {
                self.binary(Binary::$Op, count.count_for())
            }
        }

        impl<T: Integer, C: ShiftCount> $Assign<C> for Val<T> {
            #[track_caller]
            fn $assign(&mut self, count: C) {
                *self = $Op::$method(*self, count);
            }
        }

        shifts!(@host $Op $method $hosts);
    )*};
    (@host $Op:ident $method:ident [$($T:ty)*]) => {$(
        impl<U: Integer> $Op<Val<U>> for $T {
            type Output = Val<$T>;

            #[track_caller]
            fn $method(self, count: Val<U>) -> Val<$T> {
                $Op::$method(val(self), count)
            }
        }
    )*};
}

shifts! {
    [i8 i16 i32 i64 u8 u16 u32 u64 usize]
    Shl shl ShlAssign shl_assign;
    Shr shr ShrAssign shr_assign;
}

impl<T: Integer> Val<T> {
    /// The number of one bits.
    #[track_caller]
    pub fn count_ones(self) -> Val<u32> {
        self.unary(Unary::CountOnes).cast()
    }

    /// The number of zero bits above the highest one.
    #[track_caller]
    pub fn leading_zeros(self) -> Val<u32> {
        self.unary(Unary::LeadingZeros).cast()
    }

    /// The number of zero bits below the lowest one.
    #[track_caller]
    pub fn trailing_zeros(self) -> Val<u32> {
        (!self & (self - lit(T::from_word(1)))).count_ones()
    }

    /// The remainder that is never negative.
    #[track_caller]
    pub fn rem_euclid(self, divisor: impl IntoVal<Self>) -> Self {
        let divisor = divisor.into_val();
        let remainder = self % divisor;
        if !T::TY.is_signed() {
            return remainder;
        }
        select(remainder.lt(Self::zero()), remainder + divisor.unary(Unary::Abs), remainder)
    }
}
