//! Shifts and the methods of integer `Val`s.

use std::ops::{Shl, ShlAssign, Shr, ShrAssign};

use crate::ir::{Binary, Unary};
use crate::{Integer, IntoVal, Val, lit, select, val};

/// What may stand on the right of `<<` and `>>`: an integer of any type, on the host or traced.
#[diagnostic::on_unimplemented(message = "`{Self}` is not an integer, so it cannot be the count of a shift")]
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

macro_rules! widening_products {
    ($($T:ident)*) => {$(
        impl Val<$T> {
            /// The low and the high half of the whole product.
            #[track_caller]
            pub fn widening_mul(self, other: impl IntoVal<Self>) -> (Self, Self) {
                let other = other.into_val();
                (self * other, self.binary(Binary::MulHigh, other))
            }
        }
    )*};
}

widening_products!(u32 u64);

macro_rules! wrapping {
    ($($name:ident $op:tt)*) => {$(
        #[doc = concat!("`self ", stringify!($op), " other`, which always wraps.")]
        #[track_caller]
        pub fn $name(self, other: impl IntoVal<Self>) -> Self {
            self $op other
        }
    )*};
}

impl<T: Integer> Val<T> {
    wrapping!(wrapping_add + wrapping_sub - wrapping_mul *);

    /// `self + other`, or the end of the type's range that it would pass.
    #[track_caller]
    pub fn saturating_add(self, other: impl IntoVal<Self>) -> Self {
        let (other, [least, greatest]) = (other.into_val(), lit([T::NO_MAX, T::NO_MIN]));
        select::<Self>(other.lt(Self::zero()), self.max(least - other), self.min(greatest - other)) + other
    }

    /// `self - other`, or the end of the type's range that it would pass.
    #[track_caller]
    pub fn saturating_sub(self, other: impl IntoVal<Self>) -> Self {
        let (other, [least, greatest]) = (other.into_val(), lit([T::NO_MAX, T::NO_MIN]));
        select::<Self>(other.lt(Self::zero()), self.min(greatest + other), self.max(least + other)) - other
    }

    /// The distance between the two.
    #[track_caller]
    pub fn abs_diff(self, other: impl IntoVal<Self>) -> Val<T::Unsigned> {
        let other = other.into_val();
        (self.max(other) - self.min(other)).cast()
    }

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

    /// The number of zero bits.
    #[track_caller]
    pub fn count_zeros(self) -> Val<u32> {
        (!self).count_ones()
    }

    /// The number of one bits above the highest zero.
    #[track_caller]
    pub fn leading_ones(self) -> Val<u32> {
        (!self).leading_zeros()
    }

    /// The number of one bits below the lowest zero.
    #[track_caller]
    pub fn trailing_ones(self) -> Val<u32> {
        (!self).trailing_zeros()
    }

    /// A shift to the right that brings in zeros, whatever the sign.
    #[track_caller]
    fn shift_down(self, count: Self) -> Self {
        let unsigned = |x: Self| x.handle().cast(T::TY.unsigned());
        Self::from_handle(unsigned(self).binary(Binary::Shr, unsigned(count)).cast(T::TY))
    }

    /// Shifts to the left, and brings the bits that leave in at the right.
    #[track_caller]
    pub fn rotate_left(self, count: impl IntoVal<Val<u32>>) -> Self {
        let count = count.into_val().cast::<T>();
        self << count | self.shift_down(Self::zero() - count)
    }

    /// Shifts to the right, and brings the bits that leave in at the left.
    #[track_caller]
    pub fn rotate_right(self, count: impl IntoVal<Val<u32>>) -> Self {
        self.rotate_left(lit(0u32) - count.into_val())
    }

    /// Reverses the order of the groups of `bits` bits, by swapping ever larger neighbours.
    #[track_caller]
    fn reverse_groups(self, bits: u32) -> Self {
        (bits.ilog2()..T::TY.bits().ilog2()).map(|level| 1 << level).fold(self, |x, width: u64| {
            let [mask, width] = [u64::MAX / ((1 << width) + 1), width].map(|word| lit(T::from_word(word)));
            (x & mask) << width | x.shift_down(width) & mask
        })
    }

    /// The bytes in reverse order.
    #[track_caller]
    pub fn swap_bytes(self) -> Self {
        self.reverse_groups(8)
    }

    /// The bits in reverse order.
    #[track_caller]
    pub fn reverse_bits(self) -> Self {
        self.reverse_groups(1)
    }

    /// `self` to a power, wrapping. The exponent decides the multiplications, so each new one costs a compile.
    #[track_caller]
    pub fn pow(self, exponent: u32) -> Self {
        if exponent == 0 { lit(T::from_word(1)) } else { crate::scalar::elementary::by_squaring(self, exponent) }
    }
}
