//! The Poisson weight `m^a e^-m / Γ(a + 1)`, in the saddle-point form of Loader, "Fast and accurate computation of
//! binomial probabilities" (2000). It is expanded about `a + 1`, so that it is smooth down to `a = 0`.

use foldwork::extend::with_slope_of;
use foldwork::{Float, Val, cond, select};

use super::constants::EXP;
use super::gamma::binet;
use super::polynomial::by_type;
use super::wide::Wide;
use crate::floats::{constant, detached, tiny};

/// `1 / √(2π)`
pub const NORMAL_PEAK: f64 = std::f64::consts::FRAC_2_SQRT_PI * std::f64::consts::FRAC_1_SQRT_2 / 2.0;

/// A mean `m`, beside `a + 1`. Only `ln_ratio` has derivatives.
pub struct Mean<T> {
    /// `m / (a + 1)` is the product of these two. The first may be subnormal.
    pub factors: [Wide<T>; 2],
    /// `m - (a + 1)`
    pub gap: Wide<T>,
    /// `ln(m / (a + 1))`, whose value is not used.
    pub ln_ratio: Val<T>,
}

/// The logarithm of the weight times `√(2π (a + 1))`. It is at most 1, and may be NaN where it is far below the range.
pub fn poisson_exponent<T: Float>(a: Val<T>, Mean { factors: [x, factor], gap, ln_ratio }: Mean<T>) -> Wide<T> {
    let c = constant::<T>;
    let (fixed, next) = (detached(a), a + c(1.0));
    let wide_next = Wide::sum(fixed, c(1.0));
    let is_lifted = x.high.lt(c(0.5f64.powi(64)));
    let ratio = x.scaled(select(is_lifted, c(2f64.powi(64)), c(1.0))) * factor;
    let (e, s) = Wide { high: ratio.high.max(c(tiny::<T>())), ..ratio }.reduced();
    let e: Val<T> = select(is_lifted, e - c(64.0), e);

    // Near the peak the leading terms cancel, so there they are taken out by hand.
    let (is_near, relative_gap) = (e.eq(c(0.0)), gap / wide_next);
    let s = Wide::select(is_near, relative_gap / (relative_gap + c(2.0)), s);
    let excess = s.atanh_excess();
    let ln = Wide::ln_from(e, s, excess);
    let exponent = Wide::select(is_near, wide_next * excess - gap * s - ln, ln * fixed - gap) - binet(detached(next));

    let ln_ratio = with_slope_of(ln.high, ln_ratio);
    let model = -(exp_excess(next, ln_ratio) + ln_ratio + binet(next));
    Wide { high: with_slope_of(exponent.high, model), low: exponent.low }
}

/// `value()`, or zero if `exponent` is so low that no factor could bring it into range.
pub fn unless_negligible<T: Float>(exponent: Wide<T>, value: impl Fn() -> Val<T>) -> Val<T> {
    cond(exponent.high.gt(constant::<T>(by_type::<T, _>(-200.0, -1480.0))), value, || constant::<T>(0.0))
}

/// `scale (e^t - 1 - t)`. The square of `t` alone may underflow.
pub fn exp_excess<T: Float>(scale: Val<T>, t: Val<T>) -> Val<T> {
    let one = constant::<T>(1.0);
    cond(t.abs().lt(one), || scale * t * EXP.at(t) * t, || scale * (t.exp() - (one + t)))
}
