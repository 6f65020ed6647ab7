//! The size of a step's error against the tolerances.

use foldwork::{Float, Val, cond, lit, val};

use super::constant;

/// Scales between this and its reciprocal leave an `f32` room for any ratio that matters.
const LEAST_ORDINARY: f32 = 1e-30;

#[derive(Clone, Copy)]
pub(super) struct Tolerance<T> {
    relative: Val<T>,
    /// Never zero, so that no error over no scale counts as none.
    absolute: Val<T>,
}

/// The least positive normal number.
pub(super) fn tiny<T: Float>() -> f64 {
    if size_of::<T>() == 4 { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE }
}

impl<T: Float> Tolerance<T> {
    pub fn new(rtol: T, atol: T) -> Self {
        Self { relative: val(rtol), absolute: val(atol.max(T::of(tiny::<T>()))) }
    }

    /// The error that is allowed in a component of this magnitude.
    pub fn scale(self, magnitude: Val<T>) -> Val<T> {
        self.relative.mul_add(magnitude, self.absolute)
    }

    /// The mean square of `error / (atol + rtol max(|y|, |y_new|))`, or NaN if the new state is infinite.
    ///
    /// The controller needs few digits, so the division is done in `f32` where the scales fit it. Elsewhere the ratio
    /// is formed in the state's own type and narrowed afterwards.
    pub fn mean_square(self, error: &[Val<T>], y: &[Val<T>], y_new: &[Val<T>]) -> Val<f32> {
        let scales: Vec<Val<T>> = y.iter().zip(y_new).map(|(y, y_new)| self.scale(y.abs().max(y_new.abs()))).collect();
        let sum_of_squares = |ratio: &dyn Fn(Val<T>, Val<T>) -> Val<f32>| {
            let mut ratios = error.iter().zip(&scales).map(|(&error, &scale)| ratio(error, scale));
            let first = ratios.next().unwrap_or(lit(0.0));
            ratios.fold(first * first, |sum, ratio| ratio.mul_add(ratio, sum))
        };
        let narrow = || sum_of_squares(&|error, scale| error.cast::<f32>() / scale.cast::<f32>());
        let wide = || sum_of_squares(&|error, scale| scale.mul_add(constant::<T>(0.0), error / scale).cast());
        let sum = if size_of::<T>() == size_of::<f32>() {
            wide()
        } else {
            let fits = |scale: Val<f32>| scale.gt(lit(LEAST_ORDINARY)) & scale.lt(lit(LEAST_ORDINARY.recip()));
            cond(scales.iter().fold(lit(true), |all, scale| all & fits(scale.cast())), narrow, wide)
        };
        sum * lit(1.0 / error.len().max(1) as f32)
    }
}
