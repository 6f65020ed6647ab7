//! The gamma function and its logarithm, by Stirling's formula (DLMF 5.11.1) and reflection (DLMF 5.5.3).

use foldwork::{Float, Val, cond, select};

use super::constants::{BINET, LN_GAMMA, SINE, STIRLING};
use super::digamma::digamma;
use super::polynomial::by_type;
use super::slopes::with_slope;
use super::wide::Wide;
use crate::floats::constant;

pub fn gamma<T: Float>(x: Val<T>) -> Val<T> {
    let value = |x: Val<T>| {
        let c = constant::<T>;
        let (is_negative, is_raised, is_whole) = (x.lt(c(0.0)), x.lt(c(1.0)), x.eq(x.floor()));
        // Beyond this, Γ is out of range however near a pole.
        let limit = c(by_type::<T, _>(50.0, 200.0));
        let near = x.clamp(-limit, limit);
        let ln = stirling(Wide::select(is_raised, Wide::sum(c(1.0), near.abs()), Wide::of(near)));
        let divisor: Val<T> = select(is_negative, sine(x), select::<Val<T>>(is_raised, x, c(1.0)));
        let exponent = Wide::select(is_negative, -ln, ln);
        // The exponential alone may be beyond the range.
        let half = (exponent.high * c(0.5)).exp();
        let result = half.mul_add(exponent.low, half) / divisor * half;
        // Rounding makes the small factorials exact.
        let at_whole: Val<T> = select(is_negative, c(f64::NAN), result.round_ties_even());
        select(is_whole, at_whole, result)
    };
    with_slope(x, value, |x, y| y * digamma(x))
}

pub fn ln_gamma<T: Float>(x: Val<T>) -> Val<T> {
    let value = |x: Val<T>| cond(x.gt(constant::<T>(-0.5)) & x.lt(constant::<T>(2.5)), || near_zeros(x), || far(x));
    with_slope(x, value, |x, _| digamma(x))
}

/// `ln |Γ(x)|` by recurrence from around 2, which keeps the relative accuracy at both zeros.
fn near_zeros<T: Float>(x: Val<T>) -> Val<T> {
    let c = constant::<T>;
    let whole = x.round_ties_even();
    let z = x - whole;
    let first: Val<T> = select(whole.lt(c(2.0)), z.ln_1p(), c(0.0));
    let second: Val<T> = cond(whole.lt(c(1.0)), || z.abs().ln(), || c(0.0));
    z.mul_add(LN_GAMMA.at(z), -first) - second + c(0.0)
}

fn far<T: Float>(x: Val<T>) -> Val<T> {
    let c = constant::<T>;
    let is_negative = x.lt(c(0.0));
    let ln = stirling(Wide::select(is_negative, Wide::sum(c(1.0), -x), Wide::of(x)));
    let result: Val<T> = cond(is_negative, || -(ln + Wide::of(sine(x).abs()).ln()).high, || ln.high);
    // Poles and overflows have left NaN.
    select(result.is_nan() & !x.is_nan(), c(f64::INFINITY), result)
}

/// `ln Γ(x)`, from 1 on.
fn stirling<T: Float>(x: Wide<T>) -> Wide<T> {
    (x - constant::<T>(0.5)) * (x.ln() - constant::<T>(1.0)) + (Wide::constant(STIRLING) + binet(x.high))
}

/// What Stirling's formula lacks of `ln Γ(x)`, from 1 on.
pub fn binet<T: Float>(x: Val<T>) -> Val<T> {
    BINET.at(x.recip()) / x
}

/// `sin(πx) / π`
fn sine<T: Float>(x: Val<T>) -> Val<T> {
    let whole = x.round_ties_even();
    let (r, half) = (x - whole, whole * constant::<T>(0.5));
    select::<Val<T>>(half.eq(half.floor()), r, -r) * SINE.at(r * r)
}
