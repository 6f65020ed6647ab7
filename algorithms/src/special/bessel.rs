//! Bessel functions of the first kind, plain and modified. Far from zero they have the forms of Hankel's expansions
//! (DLMF 10.17.3 and 10.40.1).
//!
//! A derivative is a sum of the neighbouring orders (DLMF 10.6.1 and 10.29.1), which has no quotient to spoil it at
//! zero.

use std::f64::consts::FRAC_2_SQRT_PI;

use foldwork::{Float, Val, cond, select};

use super::constants::{I0_FAR, I0_NEAR, I1_FAR, I1_NEAR, J0_NEAR, J0_P, J0_Q, J0_ZERO, J1_NEAR, J1_P, J1_Q, J1_ZERO};
use super::polynomial::by_type;
use super::slopes::with_slope;
use super::wide::Wide;
use crate::floats::{constant, epsilon};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    J,
    I,
}

impl Kind {
    /// The sign in which the series and the recurrences of the two differ.
    fn sign(self) -> f64 {
        if self == Self::J { -1.0 } else { 1.0 }
    }
}

pub fn bessel<T: Float>(kind: Kind, order: u32, x: Val<T>) -> Val<T> {
    let value = move |x: Val<T>| {
        let of_size = match (kind, order) {
            (Kind::J, 0 | 1) => plain(order, x.abs()),
            (Kind::I, 0 | 1) => modified(order, x.abs()),
            _ => higher(kind, order, x.abs()),
        };
        if order.is_multiple_of(2) { of_size } else { select(x.is_sign_negative(), -of_size, of_size) }
    };
    let slope = move |x: Val<T>, _| {
        let above = bessel(kind, order + 1, x) * constant::<T>(kind.sign());
        let half = constant::<T>(0.5);
        if order == 0 { above } else { bessel(kind, order - 1, x) * half + above * half }
    };
    with_slope(x, value, slope)
}

/// J0 or J1.
fn plain<T: Float>(order: u32, x: Val<T>) -> Val<T> {
    let c = constant::<T>;
    let (zero, rest, p, q) = if order == 0 { (J0_ZERO, J0_NEAR, J0_P, J0_Q) } else { (J1_ZERO, J1_NEAR, J1_P, J1_Q) };
    let near = || {
        let zero = Wide::<T>::constant(zero);
        let even = ((-x).mul_add(x, zero.high) + zero.low) * rest.at(x * x);
        let is_tiny = (x * x).lt(c(epsilon::<T>()));
        if order == 0 { select(is_tiny, c(1.0), even.min(c(1.0))) } else { x * select::<Val<T>>(is_tiny, c(0.5), even) }
    };
    let far = || {
        let v = c(16.0) / (x * x);
        let (p, q, (sin, cos)) = (p.at(v), q.at(v) / x, x.sin_cos());
        // The phase is never formed, since it would round.
        let wave = if order == 0 { (p + q).mul_add(cos, (p - q) * sin) } else { (p + q).mul_add(sin, (q - p) * cos) };
        select::<Val<T>>(x.is_infinite(), c(0.0), wave * c(FRAC_2_SQRT_PI / 2.0) / x.sqrt())
    };
    cond(x.lt(c(4.0)), near, far)
}

/// I0 or I1.
fn modified<T: Float>(order: u32, x: Val<T>) -> Val<T> {
    let c = constant::<T>;
    let (rest, scaled) = if order == 0 { (I0_NEAR, I0_FAR) } else { (I1_NEAR, I1_FAR) };
    let near = || {
        let even = (x * rest.at(x * x)).mul_add(x, c(1.0));
        if order == 0 { even } else { x * c(0.5) * even }
    };
    let far = || {
        // The whole exponential would overflow before the result does.
        let x = x.minimum(c(800.0));
        let half = (x * c(0.5)).exp();
        half * (scaled.at(c(8.0) / x) / x.sqrt()) * half
    };
    cond(x.lt(c(8.0)), near, far)
}

/// An order from 2 on: by the power series (DLMF 10.2.2 and 10.25.2) until the upward recurrence is stable.
fn higher<T: Float>(kind: Kind, order: u32, x: Val<T>) -> Val<T> {
    let (c, n) = (constant::<T>, f64::from(order));
    let reach = if kind == Kind::J { n } else { n * n };
    let series = || {
        let (half, terms) = (x * c(0.5), reach as u32 + by_type::<T, _>(5, 11));
        let nest = |sum: Val<T>, k: f64| (half * half * c(kind.sign() / (k * (k + n)))).mul_add(sum, c(1.0));
        let sum = (1..terms).rev().map(f64::from).fold(c(1.0), nest);
        (1..=order).fold(sum, |product, k| product * half / c(k.into()))
    };
    let recurrence = || {
        let first = [0, 1].map(|order| bessel(kind, order, x));
        let step = |[below, own]: [Val<T>; 2], k| [own, (below - c(2.0 * f64::from(k)) / x * own) * c(kind.sign())];
        select::<Val<T>>(first[0].is_infinite(), first[0], (1..order).fold(first, step)[1])
    };
    cond(x.lt(c(reach)), series, recurrence)
}
