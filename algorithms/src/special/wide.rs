//! Numbers in two floats (Dekker, 1971). An exponent needs them, since its absolute error is the result's relative one.
//!
//! An overflow gives NaN.

use std::ops::{Add, Div, Mul, Neg, Sub};

use foldwork::{Float, Val, select};

use super::constants::{ATANH, LN_2, TWO_FIFTHS, TWO_THIRDS};
use crate::floats::{constant, to_f64};

/// The sum of a float and what its rounding lost.
#[derive(Clone, Copy)]
pub struct Wide<T> {
    pub high: Val<T>,
    pub low: Val<T>,
}

impl<T: Float> Wide<T> {
    pub fn of(x: Val<T>) -> Self {
        Self { high: x, low: constant(0.0) }
    }

    pub fn constant([high, low]: [f64; 2]) -> Self {
        Self { high: constant(high), low: constant(high - to_f64(T::of(high)) + low) }
    }

    /// The exact sum.
    pub fn sum(a: Val<T>, b: Val<T>) -> Self {
        let high = a + b;
        let from_b = high - a;
        Self { high, low: (a - (high - from_b)) + (b - from_b) }
    }

    /// The same, if `small` is the smaller.
    fn ordered_sum(large: Val<T>, small: Val<T>) -> Self {
        let high = large + small;
        Self { high, low: small - (high - large) }
    }

    /// The exact product.
    pub fn product(a: Val<T>, b: Val<T>) -> Self {
        let high = a * b;
        Self { high, low: a.mul_add(b, -high) }
    }

    pub fn select(condition: Val<bool>, a: Self, b: Self) -> Self {
        Self { high: select(condition, a.high, b.high), low: select(condition, a.low, b.low) }
    }

    /// The product with a power of two.
    pub fn scaled(self, power: Val<T>) -> Self {
        Self { high: self.high * power, low: self.low * power }
    }

    /// `e` and `s` such that the logarithm is `e ln 2 + 2 atanh s`, for a normal number.
    pub fn reduced(self) -> (Val<T>, Self) {
        let (e, one) = (self.high.log2().round_ties_even(), constant::<T>(1.0));
        let m = self.scaled((-e).exp2());
        (e, (m - one) / (m + one))
    }

    /// `2 atanh s - 2s`, for a reduced `s`.
    pub fn atanh_excess(self) -> Self {
        let square = self * self;
        let fifth = Self::constant(TWO_FIFTHS) + square.high * ATANH.at(square.high);
        (fifth * square + Self::constant(TWO_THIRDS)) * square * self
    }

    /// The logarithm, from the results of the last two.
    pub fn ln_from(e: Val<T>, s: Self, excess: Self) -> Self {
        Self::constant(LN_2) * e + (s.scaled(constant(2.0)) + excess)
    }

    pub fn ln(self) -> Self {
        let (e, s) = self.reduced();
        Self::ln_from(e, s, s.atanh_excess())
    }

    /// `factor e^self`, where the exponential is not beyond the range.
    pub fn exp_times(self, factor: Val<T>) -> Val<T> {
        self.high.exp() * factor.mul_add(self.low, factor)
    }
}

impl<T: Float> Neg for Wide<T> {
    type Output = Self;

    fn neg(self) -> Self {
        Self { high: -self.high, low: -self.low }
    }
}

/// Its error is relative to the terms.
impl<T: Float> Add for Wide<T> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let sum = Self::sum(self.high, other.high);
        Self::ordered_sum(sum.high, sum.low + (self.low + other.low))
    }
}

/// Its error is relative to the sum.
impl<T: Float> Add<Val<T>> for Wide<T> {
    type Output = Self;

    fn add(self, other: Val<T>) -> Self {
        let sum = Self::sum(self.high, other);
        Self::ordered_sum(sum.high, sum.low + self.low)
    }
}

impl<T: Float> Sub for Wide<T> {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

impl<T: Float> Sub<Val<T>> for Wide<T> {
    type Output = Self;

    fn sub(self, other: Val<T>) -> Self {
        self + -other
    }
}

impl<T: Float> Mul for Wide<T> {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let product = Self::product(self.high, other.high);
        Self::ordered_sum(product.high, self.high.mul_add(other.low, self.low.mul_add(other.high, product.low)))
    }
}

impl<T: Float> Mul<Val<T>> for Wide<T> {
    type Output = Self;

    fn mul(self, other: Val<T>) -> Self {
        let product = Self::product(self.high, other);
        Self::ordered_sum(product.high, self.low.mul_add(other, product.low))
    }
}

impl<T: Float> Div for Wide<T> {
    type Output = Self;

    fn div(self, other: Self) -> Self {
        let quotient = self.high / other.high;
        let remainder = (-quotient).mul_add(other.low, (-quotient).mul_add(other.high, self.high) + self.low);
        Self::ordered_sum(quotient, remainder / other.high)
    }
}
