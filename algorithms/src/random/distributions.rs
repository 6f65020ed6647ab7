//! From random bits to random numbers.

use std::f64::consts::TAU;

use foldwork::{Float, Integer, IntoVal, Val, ensure, lit};

use super::Rng;
use crate::floats::constant;

impl Rng {
    /// A float from 1 up to 2 whose fraction is random, which takes no conversion.
    #[track_caller]
    pub(crate) fn one_to_two<T: Float>(&mut self) -> Val<T> {
        let fraction: Val<T::Bits> =
            if size_of::<T>() == 4 { self.bits(23).cast() } else { (self.long_word() >> lit(12u64)).cast() };
        Val::from_bits(constant::<T>(1.0).to_bits() + fraction)
    }

    #[track_caller]
    pub(super) fn long_word(&mut self) -> Val<u64> {
        self.word().cast::<u64>() << lit(32u64) | self.word().cast::<u64>()
    }

    /// A number from 0 up to, but not including, 1. It is a multiple of 2^-24 in `f32`, and of 2^-53 in `f64`.
    #[track_caller]
    pub fn uniform<T: Float>(&mut self) -> Val<T> {
        let (whole, digits): (Val<T>, i32) = match size_of::<T>() {
            4 => (self.bits(24).cast(), 24),
            _ => (self.bits(27).cast::<T>().mul_add(constant::<T>(f64::from(1 << 26)), self.bits(26).cast::<T>()), 53),
        };
        whole * constant::<T>(0.5f64.powi(digits))
    }

    /// An exponential number of mean 1. It is finite: at most 22.9 in `f32`, and 45.1 in `f64`.
    #[track_caller]
    pub fn exponential<T: Float>(&mut self) -> Val<T> {
        let whole: Val<T> = if size_of::<T>() == 4 { self.word().cast() } else { self.long_word().cast() };
        let unit = 0.5f64.powi(8 * size_of::<T>() as i32);
        constant::<T>(0.0) - whole.mul_add(constant::<T>(unit), constant::<T>(unit / 2.0)).ln()
    }

    /// A normal number of mean 0 and variance 1, by Box and Muller's method. It is finite: its magnitude is at most 6.8 in
    /// `f32`, and 9.5 in `f64`.
    #[track_caller]
    pub fn normal<T: Float>(&mut self) -> Val<T> {
        if let Some(Ok(spare)) = self.spare.take().map(|spare| spare.downcast::<Val<T>>()) {
            return *spare;
        }
        let radius = (self.exponential::<T>() * constant::<T>(2.0)).sqrt();
        let (sine, cosine) = (self.uniform::<T>() * constant::<T>(TAU)).sin_cos();
        self.spare = Some(Box::new(radius * sine));
        radius * cosine
    }

    /// An integer from `start` up to, but not including, `end`. An empty range is an error at the read.
    ///
    /// It takes no loop. The chances of two integers differ by less than one part in 2^32.
    #[track_caller]
    pub fn integer<T: Integer>(&mut self, start: impl IntoVal<Val<T>>, end: impl IntoVal<Val<T>>) -> Val<T> {
        let (start, end) = (start.into_val(), end.into_val());
        let count = end.cast::<u64>() - start.cast::<u64>();
        let (fraction, mut offset) = self.long_word().widening_mul(count);
        if size_of::<T>() == 8 {
            offset += (fraction + self.long_word().widening_mul(count).1).lt(fraction).cast::<u64>();
        }
        ensure(start.lt(end), start + offset.cast::<T>(), "the range of a random integer is empty")
    }
}
