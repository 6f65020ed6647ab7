//! Special functions, for use inside closures.
//!
//! They have the same bits on every device, and derivatives of every order by every argument. Each is within 16 ULP of
//! the true value over its whole domain, or absolutely so near a zero where it says that. Outside the domain it is NaN.
//! Those of `f32` use no `f64`.
//!
//! ```
//! # use foldwork::prelude::*;
//! use foldwork::special::{digamma, gamma_q, ln_gamma};
//!
//! // The p-values of a chi-squared test with two degrees of freedom.
//! let statistics = foldwork::device::cpu().array(&[1.0f64, 6.0])?;
//! let p_values = statistics.map(|chi_squared| gamma_q(1.0, chi_squared / 2.0)).to_vec()?;
//! assert!((p_values[1] - f64::exp(-3.0)).abs() < 1e-15);
//!
//! let slopes = statistics.map(|x| derivative(ln_gamma, x));
//! assert_eq!(slopes.to_vec()?, statistics.map(digamma).to_vec()?);
//! # Ok::<(), foldwork::Error>(())
//! ```

mod bessel;
mod constants;
mod digamma;
mod erf;
mod gamma;
mod incomplete_beta;
mod incomplete_gamma;
mod polynomial;
mod saddle;
mod slopes;
mod tail;
mod wide;

pub(crate) use self::gamma::binet;
pub(crate) use self::saddle::exp_excess;
use bessel::Kind;
use foldwork::{Float, IntoVal, Val};

use crate::compiled::compiled_once;

/// `ln |Γ(x)|`. It is +∞ at the poles 0, -1, -2 and so on, and at either infinity.
///
/// Near its zeros below -2, its error is absolute.
#[track_caller]
pub fn ln_gamma<T: Float>(x: impl IntoVal<Val<T>>) -> Val<T> {
    let x = x.into_val();
    compiled_once!(|x: Val<T>| -> Val<T> { gamma::ln_gamma(x) })
}

/// `Γ(x)`, which is `(x - 1)!`. It is ±∞ at ±0, and NaN at the negative integers and at -∞.
#[track_caller]
pub fn gamma<T: Float>(x: impl IntoVal<Val<T>>) -> Val<T> {
    let x = x.into_val();
    compiled_once!(|x: Val<T>| -> Val<T> { gamma::gamma(x) })
}

/// `ψ(x)`, the derivative of [`ln_gamma`]. It is ∓∞ at ±0, and NaN at the negative integers and at -∞.
///
/// Near its zeros, its error is absolute.
#[track_caller]
pub fn digamma<T: Float>(x: impl IntoVal<Val<T>>) -> Val<T> {
    let x = x.into_val();
    compiled_once!(|x: Val<T>| -> Val<T> { digamma::digamma(x) })
}

/// `1 - erf x`, which is accurate however small it is.
#[track_caller]
pub fn erfc<T: Float>(x: impl IntoVal<Val<T>>) -> Val<T> {
    let x = x.into_val();
    compiled_once!(|x: Val<T>| -> Val<T> { erf::erfc(x) })
}

/// The inverse of [`Val::erf`], for `x` from -1 to 1. It is ±∞ at ±1.
#[track_caller]
pub fn erf_inv<T: Float>(x: impl IntoVal<Val<T>>) -> Val<T> {
    let x = x.into_val();
    compiled_once!(|x: Val<T>| -> Val<T> { erf::erf_inv(x) })
}

/// The regularised lower incomplete gamma function: the chance that a gamma variable of shape `a` is below `x`.
///
/// Neither may be negative. Where one is 0 or ∞ it is the limit, and NaN if both are the same one.
#[track_caller]
pub fn gamma_p<T: Float>(a: impl IntoVal<Val<T>>, x: impl IntoVal<Val<T>>) -> Val<T> {
    let (a, x) = (a.into_val(), x.into_val());
    compiled_once!(|a: Val<T>, x: Val<T>| -> Val<T> { incomplete_gamma::gamma_p(a, x) })
}

/// `1 - gamma_p(a, x)`, which is accurate however small it is. It has the domain of [`gamma_p`].
#[track_caller]
pub fn gamma_q<T: Float>(a: impl IntoVal<Val<T>>, x: impl IntoVal<Val<T>>) -> Val<T> {
    let (a, x) = (a.into_val(), x.into_val());
    compiled_once!(|a: Val<T>, x: Val<T>| -> Val<T> { incomplete_gamma::gamma_q(a, x) })
}

/// The regularised incomplete beta function: the chance that a beta variable of shapes `a` and `b` is below `x`.
///
/// It is 0 at `x = 0` and 1 at `x = 1`, which bound its domain. Neither shape may be negative. Where one is 0 or ∞ it
/// is the limit, and NaN if both are the same one. The upper tail is `beta_inc(b, a, 1 - x)`.
#[track_caller]
pub fn beta_inc<T: Float>(a: impl IntoVal<Val<T>>, b: impl IntoVal<Val<T>>, x: impl IntoVal<Val<T>>) -> Val<T> {
    let (a, b, x) = (a.into_val(), b.into_val(), x.into_val());
    compiled_once!(|a: Val<T>, b: Val<T>, x: Val<T>| -> Val<T> { incomplete_beta::beta_inc(a, b, x) })
}

/// The Bessel function of the first kind and order 0. It is 0 at either infinity.
///
/// Near its zeros, its error is relative to the height of its waves.
#[track_caller]
pub fn bessel_j0<T: Float>(x: impl IntoVal<Val<T>>) -> Val<T> {
    let x = x.into_val();
    compiled_once!(|x: Val<T>| -> Val<T> { bessel::bessel(Kind::J, 0, x) })
}

/// The Bessel function of the first kind and order 1. It is odd, and 0 at either infinity.
///
/// Near its zeros other than 0, its error is relative to the height of its waves.
#[track_caller]
pub fn bessel_j1<T: Float>(x: impl IntoVal<Val<T>>) -> Val<T> {
    let x = x.into_val();
    compiled_once!(|x: Val<T>| -> Val<T> { bessel::bessel(Kind::J, 1, x) })
}

/// The modified Bessel function of the first kind and order 0. It overflows beyond about ±714, or ±92 in `f32`.
#[track_caller]
pub fn bessel_i0<T: Float>(x: impl IntoVal<Val<T>>) -> Val<T> {
    let x = x.into_val();
    compiled_once!(|x: Val<T>| -> Val<T> { bessel::bessel(Kind::I, 0, x) })
}

/// The modified Bessel function of the first kind and order 1. It is odd, and overflows where [`bessel_i0`] does.
#[track_caller]
pub fn bessel_i1<T: Float>(x: impl IntoVal<Val<T>>) -> Val<T> {
    let x = x.into_val();
    compiled_once!(|x: Val<T>| -> Val<T> { bessel::bessel(Kind::I, 1, x) })
}
