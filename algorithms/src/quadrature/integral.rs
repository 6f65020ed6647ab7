//! What a quadrature returns.

use foldwork::{Element, Val, lit};

/// How a quadrature ended. A failure is its own, and never fails the read.
///
/// ```
/// # use foldwork::{prelude::*, quadrature::{IntegralStatus, IntegralStatusVal, integrate}};
/// let found = foldwork::device::best()?.array(&[-0.5, -2.0])?.map(|power| {
///     let status: IntegralStatusVal = integrate(0.0, 1.0, |x: Val<f64>| x.powf(power)).status;
///     (status, status.is_ok(), status.is(IntegralStatus::Divergent))
/// });
/// let found = found.to_vec()?;
/// assert_eq!(found, [(IntegralStatus::Converged, true, false), (IntegralStatus::Divergent, false, true)]);
/// assert!(found[0].0.is_ok());
/// # Ok::<(), foldwork::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Element)]
#[non_exhaustive]
pub enum IntegralStatus {
    /// The estimate of the error is within the tolerance.
    Converged,
    /// It used up [`max_intervals`](super::Quadrature::max_intervals).
    IntervalLimit,
    /// Rounding keeps the error above the tolerance.
    RoundOff,
    /// The integral diverges at a limit or a break point, or converges too slowly to tell.
    Divergent,
    /// The integrand is NaN or infinite, or a limit or a break point is NaN.
    NotFinite,
}

impl IntegralStatus {
    /// Whether the tolerance was met.
    pub fn is_ok(self) -> bool {
        self == Self::Converged
    }
}

impl std::fmt::Display for IntegralStatus {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Converged => "converged",
            Self::IntervalLimit => "used up its intervals",
            Self::RoundOff => "was stopped by rounding",
            Self::Divergent => "seems to diverge",
            Self::NotFinite => "met a number that is not finite",
        })
    }
}

impl IntegralStatusVal {
    /// Whether the tolerance was met. See [`IntegralStatus`].
    #[track_caller]
    pub fn is_ok(self) -> Val<bool> {
        self.is(lit(IntegralStatus::Converged))
    }
}

/// Where a quadrature ended.
///
/// ```
/// # use foldwork::{prelude::*, quadrature::{Integral, IntegralVal, integrate}};
/// let area = |end: Val<f64>| -> IntegralVal<f64> { integrate(0.0, end, |x: Val<f64>| x * x) };
/// let Integral { value, error, status, .. } = foldwork::device::best()?.full([], 3.0).map(area).get()?;
/// assert!(status.is_ok() && (value - 9.0).abs() <= error && error < 1e-7);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Element)]
#[non_exhaustive]
pub struct Integral<T> {
    /// The integral on success, and otherwise the last sum.
    pub value: T,
    /// An estimate of the absolute error. After a failure it may be far too small.
    pub error: T,
    /// How it ended.
    pub status: IntegralStatus,
    /// How many times the integrand was evaluated.
    pub evaluations: u32,
}
