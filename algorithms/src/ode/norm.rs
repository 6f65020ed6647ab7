//! The size of a step's error against the tolerances.

use foldwork::{Float, Val, cond, lit, val};

use super::constant;

/// Scales between this and its reciprocal leave an `f32` room for any ratio that matters.
const LEAST_ORDINARY: f32 = 1e-30;

#[derive(Clone, Copy)]
pub(super) struct Tolerance<T> {
    relative: Val<T>,
    /// Never zero, so that no error over no scale counts as none, and never so great that it has no reciprocal.
    absolute: Val<T>,
}

/// The least positive normal number.
pub(super) fn tiny<T: Float>() -> f64 {
    if size_of::<T>() == 4 { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE }
}

impl<T: Float> Tolerance<T> {
    pub fn new(rtol: T, atol: T) -> Self {
        Self { relative: val(rtol), absolute: val(atol.max(T::of(tiny::<T>())).min(T::of(0.1 / tiny::<T>()))) }
    }

    /// The error that is allowed in a component of this magnitude.
    pub fn scale(self, magnitude: Val<T>) -> Val<T> {
        self.relative.mul_add(magnitude, self.absolute)
    }

    /// The mean square of `error / (atol + rtol max(|y|, |y_new|))`. It is not finite if the new state is infinite.
    ///
    /// The controller needs few digits, so all is done in `f32` where the scales fit it. Elsewhere the ratio is formed
    /// in the state's own type and narrowed afterwards.
    pub fn mean_square(self, error: &[Val<T>], y: &[Val<T>], y_new: &[Val<T>]) -> Val<f32> {
        let narrowed = Tolerance::<f32> { relative: self.relative.cast(), absolute: self.absolute.cast() };
        let scales: Vec<Val<f32>> =
            y.iter().zip(y_new).map(|(y, new)| narrowed.over_step(y.cast(), new.cast())).collect();
        let sum_of_squares = |ratio: &dyn Fn(usize) -> Val<f32>| {
            let mut ratios = (0..error.len()).map(ratio);
            let first = ratios.next().unwrap_or(lit(0.0));
            ratios.fold(first * first, |sum, ratio| ratio.mul_add(ratio, sum))
        };
        let narrow = || sum_of_squares(&|c| rough_quotient(error[c].cast(), scales[c]));
        let wide = || {
            sum_of_squares(&|c| {
                let scale = self.over_step(y[c], y_new[c]);
                scale.mul_add(constant::<T>(0.0), error[c] / scale).cast()
            })
        };
        let sum = if size_of::<T>() == size_of::<f32>() {
            narrow()
        } else {
            let fits = |scale: Val<f32>| scale.gt(lit(LEAST_ORDINARY)) & scale.lt(lit(LEAST_ORDINARY.recip()));
            cond(scales.iter().fold(lit(true), |all, &scale| all & fits(scale)), narrow, wide)
        };
        sum * lit(1.0 / error.len().max(1) as f32)
    }

    fn over_step(self, y: Val<T>, y_new: Val<T>) -> Val<T> {
        self.scale(y.abs().max(y_new.abs()))
    }
}

/// Within 0.3% for a positive `divisor` below 8e37, and not finite for an infinite one. Subtracting a float's bits from
/// a constant gives its reciprocal within 5.1%, and a Newton step squares that error.
fn rough_quotient(dividend: Val<f32>, divisor: Val<f32>) -> Val<f32> {
    let guess = Val::<f32>::from_bits(lit(0x7ef3_11c7) - divisor.max(lit(f32::MIN_POSITIVE)).to_bits());
    dividend * guess * guess.mul_add(-divisor, lit(2.0))
}
