//! The complementary error function, and the inverse error function in the variable of Giles, "Approximating the erfinv
//! function" (2011).

use std::f64::consts::FRAC_2_SQRT_PI;

use foldwork::{Float, Val, cond, select};

use super::constants::{ERF_INV_FAR, ERF_INV_NEAR, ERFC};
use super::slopes::{times, with_slope};
use super::wide::Wide;
use crate::floats::constant;

/// From here on, `e^(-x²)` is zero.
const LIMIT: f64 = 28.0;

pub fn erfc<T: Float>(x: Val<T>) -> Val<T> {
    let value = |x: Val<T>| {
        let c = constant::<T>;
        let far = || {
            let shifted = x.abs().min(c(LIMIT)) + c(2.0);
            let tail = gaussian(x) * (ERFC.at(shifted.recip()) / shifted);
            select::<Val<T>>(x.lt(c(0.0)), c(2.0) - tail, tail)
        };
        cond(x.abs().ge(c(0.5)), far, || c(1.0) - x.erf())
    };
    with_slope(x, value, |x, _| gaussian(x) * constant::<T>(-FRAC_2_SQRT_PI))
}

/// `e^(-x²)`
fn gaussian<T: Float>(x: Val<T>) -> Val<T> {
    let value = |x: Val<T>| {
        let size = x.abs().minimum(constant::<T>(LIMIT));
        Wide::product(size, -size).exp_times(constant(1.0))
    };
    with_slope(x, value, |x, y| times(y, x) * constant::<T>(-2.0))
}

pub fn erf_inv<T: Float>(x: Val<T>) -> Val<T> {
    let value = |x: Val<T>| {
        let c = constant::<T>;
        let w = -(-x).mul_add(x, c(1.0)).ln();
        let far = || {
            let root = w.sqrt();
            select::<Val<T>>(w.is_finite(), root * ERF_INV_FAR.at(root.recip()), w).copysign(x)
        };
        cond(w.lt(c(4.0)), || x * ERF_INV_NEAR.at(w), far)
    };
    with_slope(x, value, |_, y| (y * y).exp() * constant::<T>(1.0 / FRAC_2_SQRT_PI))
}
