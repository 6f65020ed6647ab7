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
///
/// ```
/// # use foldwork::special::ln_gamma;
/// let found: f64 = foldwork::device::cpu().full([], 6.0).map(ln_gamma).get()?;
/// assert!((found - 120f64.ln()).abs() < 1e-13);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[track_caller]
pub fn ln_gamma<T: Float>(x: impl IntoVal<Val<T>>) -> Val<T> {
    let x = x.into_val();
    compiled_once!(|x: Val<T>| -> Val<T> { gamma::ln_gamma(x) })
}

/// `Γ(x)`, which is `(x - 1)!`. It is ±∞ at ±0, and NaN at the negative integers and at -∞.
///
/// ```
/// # use foldwork::special::gamma;
/// let found = foldwork::device::cpu().array(&[5.0f64, 0.5])?.map(gamma).to_vec()?;
/// assert!((found[0] - 24.0).abs() < 1e-13 && (found[1] - std::f64::consts::PI.sqrt()).abs() < 1e-14);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[track_caller]
pub fn gamma<T: Float>(x: impl IntoVal<Val<T>>) -> Val<T> {
    let x = x.into_val();
    compiled_once!(|x: Val<T>| -> Val<T> { gamma::gamma(x) })
}

/// `ψ(x)`, the derivative of [`ln_gamma`]. It is ∓∞ at ±0, and NaN at the negative integers and at -∞.
///
/// Near its zeros, its error is absolute.
///
/// ```
/// # use foldwork::special::digamma;
/// // ψ(x + 1) = ψ(x) + 1 / x
/// let rise = foldwork::device::cpu().full([], 4f64).map(|x| digamma(x + 1.0) - digamma(x));
/// assert!((rise.get()? - 0.25).abs() < 1e-14);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[track_caller]
pub fn digamma<T: Float>(x: impl IntoVal<Val<T>>) -> Val<T> {
    let x = x.into_val();
    compiled_once!(|x: Val<T>| -> Val<T> { digamma::digamma(x) })
}

/// `1 - erf x`, which is accurate however small it is.
///
/// ```
/// # use foldwork::special::erfc;
/// // Far out, it is e^(-x²) / (x √π) times 1 - 1 / (2x²) + 3 / (4x⁴) and so on.
/// let tail = foldwork::device::cpu().full([], 10f64).map(erfc).get()?;
/// let leading = f64::exp(-100.0) / (10.0 * std::f64::consts::PI.sqrt());
/// assert!((tail / leading - 0.995).abs() < 1e-4);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[track_caller]
pub fn erfc<T: Float>(x: impl IntoVal<Val<T>>) -> Val<T> {
    let x = x.into_val();
    compiled_once!(|x: Val<T>| -> Val<T> { erf::erfc(x) })
}

/// The inverse of [`Val::erf`], for `x` from -1 to 1. It is ±∞ at ±1.
///
/// ```
/// # use foldwork::special::erf_inv;
/// // 95% of normal numbers lie within 1.96 standard deviations of the mean.
/// let width = foldwork::device::cpu().full([], 0.95f64).map(|share| 2f64.sqrt() * erf_inv(share));
/// assert!((width.get()? - 1.96).abs() < 1e-4);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[track_caller]
pub fn erf_inv<T: Float>(x: impl IntoVal<Val<T>>) -> Val<T> {
    let x = x.into_val();
    compiled_once!(|x: Val<T>| -> Val<T> { erf::erf_inv(x) })
}

/// The regularised lower incomplete gamma function: the chance that a gamma variable of shape `a` is below `x`.
///
/// Neither may be negative. Where one is 0 or ∞ it is the limit, and NaN if both are the same one.
///
/// ```
/// # use foldwork::special::gamma_p;
/// // For the shape 2, it is 1 - (1 + x) e^-x.
/// let below = foldwork::device::cpu().full([], 3f64).map(|x| gamma_p(2.0, x));
/// assert!((below.get()? - (1.0 - 4.0 * f64::exp(-3.0))).abs() < 1e-14);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[track_caller]
pub fn gamma_p<T: Float>(a: impl IntoVal<Val<T>>, x: impl IntoVal<Val<T>>) -> Val<T> {
    let (a, x) = (a.into_val(), x.into_val());
    compiled_once!(|a: Val<T>, x: Val<T>| -> Val<T> { incomplete_gamma::gamma_p(a, x) })
}

/// `1 - gamma_p(a, x)`, which is accurate however small it is. It has the domain of [`gamma_p`].
///
/// ```
/// # use foldwork::special::gamma_q;
/// // For the shape 2, it is (1 + x) e^-x.
/// let above = foldwork::device::cpu().full([], 99f64).map(|x| gamma_q(2.0, x));
/// assert!((above.get()? / (100.0 * f64::exp(-99.0)) - 1.0).abs() < 1e-14);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[track_caller]
pub fn gamma_q<T: Float>(a: impl IntoVal<Val<T>>, x: impl IntoVal<Val<T>>) -> Val<T> {
    let (a, x) = (a.into_val(), x.into_val());
    compiled_once!(|a: Val<T>, x: Val<T>| -> Val<T> { incomplete_gamma::gamma_q(a, x) })
}

/// The regularised incomplete beta function: the chance that a beta variable of shapes `a` and `b` is below `x`.
///
/// It is 0 at `x = 0` and 1 at `x = 1`, which bound its domain. Neither shape may be negative. Where one is 0 or ∞ it
/// is the limit, and NaN if both are the same one. The upper tail is `beta_inc(b, a, 1 - x)`.
///
/// ```
/// # use foldwork::special::beta_inc;
/// // The chance of at least 2 heads in 4 tosses.
/// let chance = foldwork::device::cpu().full([], 0.5f64).map(|x| beta_inc(2.0, 3.0, x));
/// assert!((chance.get()? - 11.0 / 16.0).abs() < 1e-14);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[track_caller]
pub fn beta_inc<T: Float>(a: impl IntoVal<Val<T>>, b: impl IntoVal<Val<T>>, x: impl IntoVal<Val<T>>) -> Val<T> {
    let (a, b, x) = (a.into_val(), b.into_val(), x.into_val());
    compiled_once!(|a: Val<T>, b: Val<T>, x: Val<T>| -> Val<T> { incomplete_beta::beta_inc(a, b, x) })
}

/// The Bessel function of the first kind and order 0. It is 0 at either infinity.
///
/// Near its zeros, its error is relative to the height of its waves.
///
/// ```
/// # use foldwork::special::bessel_j0;
/// let series = 1.0 - 0.1f64.powi(2) / 4.0 + 0.1f64.powi(4) / 64.0;
/// assert!((foldwork::device::cpu().full([], 0.1f64).map(bessel_j0).get()? - series).abs() < 1e-9);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[track_caller]
pub fn bessel_j0<T: Float>(x: impl IntoVal<Val<T>>) -> Val<T> {
    let x = x.into_val();
    compiled_once!(|x: Val<T>| -> Val<T> { bessel::bessel(Kind::J, 0, x) })
}

/// The Bessel function of the first kind and order 1. It is odd, and 0 at either infinity.
///
/// Near its zeros other than 0, its error is relative to the height of its waves.
///
/// ```
/// # use foldwork::special::bessel_j1;
/// let series = 0.1 / 2.0 - 0.1f64.powi(3) / 16.0 + 0.1f64.powi(5) / 384.0;
/// assert!((foldwork::device::cpu().full([], 0.1f64).map(bessel_j1).get()? - series).abs() < 1e-11);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[track_caller]
pub fn bessel_j1<T: Float>(x: impl IntoVal<Val<T>>) -> Val<T> {
    let x = x.into_val();
    compiled_once!(|x: Val<T>| -> Val<T> { bessel::bessel(Kind::J, 1, x) })
}

/// The modified Bessel function of the first kind and order 0. It overflows beyond about ±714, or ±92 in `f32`.
///
/// ```
/// # use foldwork::special::bessel_i0;
/// let series = 1.0 + 0.1f64.powi(2) / 4.0 + 0.1f64.powi(4) / 64.0;
/// assert!((foldwork::device::cpu().full([], 0.1f64).map(bessel_i0).get()? - series).abs() < 1e-9);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[track_caller]
pub fn bessel_i0<T: Float>(x: impl IntoVal<Val<T>>) -> Val<T> {
    let x = x.into_val();
    compiled_once!(|x: Val<T>| -> Val<T> { bessel::bessel(Kind::I, 0, x) })
}

/// The modified Bessel function of the first kind and order 1. It is odd, and overflows where [`bessel_i0`] does.
///
/// ```
/// # use foldwork::special::bessel_i1;
/// let series = 0.1 / 2.0 + 0.1f64.powi(3) / 16.0 + 0.1f64.powi(5) / 384.0;
/// assert!((foldwork::device::cpu().full([], 0.1f64).map(bessel_i1).get()? - series).abs() < 1e-11);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[track_caller]
pub fn bessel_i1<T: Float>(x: impl IntoVal<Val<T>>) -> Val<T> {
    let x = x.into_val();
    compiled_once!(|x: Val<T>| -> Val<T> { bessel::bessel(Kind::I, 1, x) })
}
