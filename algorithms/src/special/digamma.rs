//! The digamma function (DLMF 5.11.2, 5.5.2 and 5.5.4), and its derivatives, which are Hurwitz's zeta function
//! (DLMF 25.11.12).

use foldwork::{Float, Seq, Val, cond, lit, select};

use super::constants::{BERNOULLI, COTANGENT, DIGAMMA};
use super::polynomial::{by_type, horner};
use super::slopes::with_slope;
use super::wide::Wide;
use crate::floats::constant;

pub fn digamma<T: Float>(x: Val<T>) -> Val<T> {
    with_slope(x, value, |x, _| zeta(2, x))
}

/// The logarithm and the pole cancel at each zero, so both are in two words.
fn value<T: Float>(x: Val<T>) -> Val<T> {
    let c = constant::<T>;
    let (is_negative, is_raised) = (x.lt(c(0.0)), x.lt(c(1.0)));
    let far = Wide::select(is_raised, Wide::sum(c(1.0), x.abs()), Wide::of(x));
    let inverse = Wide::of(c(1.0)) / far;
    let v = inverse.high;
    let smooth = far.ln() - inverse.scaled(c(0.5)) - v * v * DIGAMMA.at(v);
    let with_pole = || {
        let r: Val<T> = select(is_negative, x - x.round_ties_even(), x);
        let rest_of_cotangent: Val<T> = select(is_negative, r * COTANGENT.at(r * r), c(0.0));
        let sum = (smooth - Wide::of(c(1.0)) / Wide::of(r) + rest_of_cotangent).high;
        select::<Val<T>>(r.recip().is_finite(), sum, -r.recip())
    };
    let result = cond(is_raised, with_pole, || select::<Val<T>>(x.is_finite(), smooth.high, x));
    undefined_at_poles(x, result)
}

/// The sign of a pole is known only at zero.
fn undefined_at_poles<T: Float>(x: Val<T>, value: Val<T>) -> Val<T> {
    select(x.lt(constant::<T>(0.0)) & x.eq(x.floor()), constant::<T>(f64::NAN), value)
}

/// The sum of `(x + k)^-s` over `k` from 0.
fn zeta<T: Float>(s: i32, x: Val<T>) -> Val<T> {
    let value = move |x: Val<T>| {
        let c = constant::<T>;
        let is_reflected = x.lt(c(-0.5));
        let r: Val<T> = select(is_reflected, x - x.round_ties_even(), x);
        // The terms to the left of the one nearest to the pole.
        let left = || (euler_maclaurin(s, c(1.0) - r) - euler_maclaurin(s, c(1.0) - x)) * c((-1f64).powi(s));
        undefined_at_poles(x, euler_maclaurin(s, r) + cond::<Val<T>, _, _>(is_reflected, left, || c(0.0)))
    };
    with_slope(x, value, move |x, _| zeta(s + 1, x) * constant::<T>(-f64::from(s)))
}

/// [`zeta`] from -1/2 on.
fn euler_maclaurin<T: Float>(s: i32, x: Val<T>) -> Val<T> {
    let c = constant::<T>;
    let (summed, corrections) = by_type::<T, _>((4 + s, 4), (8 + s, BERNOULLI.len()));
    let rising = |count: usize| (s..).take(count).map(f64::from).product::<f64>();
    let coefficients: Vec<f64> = (0..corrections).rev().map(|k| BERNOULLI[k] * rising(2 * k + 1)).collect();
    let v = (x + c(summed.into())).recip();
    let series = v.mul_add(horner(&coefficients, v * v), c(0.5)).mul_add(v, c(1.0 / f64::from(s - 1)));
    // Subtracting +0 keeps the sign of a zero.
    let add = |sum: Val<T>, k: Val<i32>| sum + (x - k.cast::<T>()).recip().powi(s);
    Seq::range(lit(1 - summed), lit(1)).fold(series * v.powi(s - 1), add)
}
