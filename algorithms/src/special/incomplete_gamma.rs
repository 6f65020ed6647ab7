//! The regularised incomplete gamma functions (DLMF 8.2.4). The smaller is computed, and the other is what it leaves of
//! 1.

use std::f64::consts::LN_2;

use foldwork::{Float, Val, cond, select};

use super::saddle::{Mean, NORMAL_PEAK, exp_excess, poisson_exponent, unless_negligible};
use super::slopes::Distribution;
use super::tail::{RIM, across_rim, integral, lift, nested, raises, times_power};
use super::wide::Wide;
use crate::floats::{constant, detached};

pub fn gamma_p<T: Float>(a: Val<T>, x: Val<T>) -> Val<T> {
    Distribution { is_defined, probability: |at| both(at)[0], density }.at([a, x])
}

pub fn gamma_q<T: Float>(a: Val<T>, x: Val<T>) -> Val<T> {
    Distribution { is_defined, probability: |at| both(at)[1], density: |at| -density(at) }.at([a, x])
}

fn is_defined<T: Float>([a, x]: [Val<T>; 2]) -> Val<bool> {
    let zero = constant::<T>(0.0);
    a.ge(zero) & x.ge(zero) & (a.gt(zero) | x.gt(zero)) & (a.is_finite() | x.is_finite())
}

/// P and Q.
fn both<T: Float>([a, x]: [Val<T>; 2]) -> [Val<T>; 2] {
    let c = constant::<T>;
    // A small shape has its median far below its mean.
    let is_upper = x.ge(a) | (a.lt(c(RIM)) & (a * x.ln()).gt(c(-LN_2)));
    let is_inside = x.gt(c(0.0)) & x.is_finite() & a.is_finite();
    let smaller: Val<T> = cond(is_inside, || tail(a + c(0.0), x, is_upper), || c(0.0));
    select(is_upper, [c(1.0) - smaller, smaller], [smaller, c(1.0) - smaller])
}

fn tail<T: Float>(a: Val<T>, x: Val<T>, is_upper: Val<bool>) -> Val<T> {
    let c = constant::<T>;
    let is_in_rim = is_upper & x.lt(c(RIM));
    let start: Val<T> = select(is_in_rim, c(RIM), x);
    let exponent = exponent(a, start);
    unless_negligible(exponent, || {
        let count: Val<T> = select(is_upper, c(0.0), raises(a));
        let direction: Val<T> = select(is_upper, c(1.0), c(-1.0));
        let rate = (start - a) * direction + count;
        // The variable of the integral is `start e^(direction t)`.
        let decay = |[rate, start]: [Val<T>; 2], t: Val<T>| rate.mul_add(t, exp_excess(start, direction * t));
        let root = (a + c(1.0)).sqrt();
        let factor = (a + count) / root;
        let far = integral(factor, decay, [rate, start], [rate, start]);
        let with_rim = || factor.mul_add(across_rim(a, x, c(RIM), |k| c(-RIM) / k) * c(RIM.exp()), far);
        // DLMF 8.8.5 lowers the shape again.
        let sum = nested(root.recip(), |k| x / (a + k), count, cond(is_in_rim, with_rim, || far));
        exponent.exp_times(sum * c(NORMAL_PEAK))
    })
}

fn density<T: Float>([a, x]: [Val<T>; 2]) -> Val<T> {
    let c = constant::<T>;
    let is_in_rim = x.lt(c(RIM));
    let start: Val<T> = select(is_in_rim, c(RIM), x);
    let exponent = exponent(a, start);
    unless_negligible(exponent, || {
        let lift = lift(a);
        let outside = exponent.exp_times(a * lift / start * c(NORMAL_PEAK) / (a + c(1.0)).sqrt());
        let inside = || times_power(outside * (c(RIM) - x).exp(), x / c(RIM), a);
        cond::<Val<T>, _, _>(is_in_rim, inside, || outside) / lift
    })
}

/// [`poisson_exponent`] for the mean `x`.
fn exponent<T: Float>(a: Val<T>, x: Val<T>) -> Wide<T> {
    let one = constant::<T>(1.0);
    let ln_ratio = x.ln() - a.ln_1p();
    let mean = |[a, x]: [Val<T>; 2]| {
        let factors = [Wide::of(x), Wide::of(one) / Wide::sum(a, one)];
        Mean { factors, gap: Wide::sum(x, -a) - one, ln_ratio }
    };
    poisson_exponent(a, mean([a, x].map(detached)))
}
