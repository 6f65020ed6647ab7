//! Fitting: [`Adam`] and [`Lbfgs`] minimise a loss over arrays, and [`LeastSquares`] fits a few numbers inside a closure.

mod adam;
mod lbfgs;
mod least_squares;
mod options;
mod parameters;
mod triangle;

pub use adam::Adam;
use foldwork::{Element, Val, lit};
pub use lbfgs::Lbfgs;
pub use least_squares::{Fit, FitVal, LeastSquares};
pub use parameters::Parameters;

/// How a fit ended.
///
/// ```
/// # use foldwork::{fit::{FitStatus, FitStatusVal, LeastSquares}, prelude::*};
/// let dev = foldwork::device::best()?;
/// let found = dev.array(&[[1.0, 3.0], [1.0, f64::NAN]])?.map(|[a, b]| {
///     let residual = |mean: Val<f64>, k: Val<u32>| mean - select::<Val<f64>>(k.eq(0), a, b);
///     let status: FitStatusVal = LeastSquares::<f64>::new().fit(0.0, &Seq::range(0, 2), residual).status;
///     (status, status.is_ok(), status.is(FitStatus::NotFinite))
/// });
/// let found = found.to_vec()?;
/// assert_eq!(found, [(FitStatus::Converged, true, false), (FitStatus::NotFinite, false, true)]);
/// assert!(found[0].0.is_ok());
/// # Ok::<(), foldwork::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Element)]
#[non_exhaustive]
pub enum FitStatus {
    /// The slopes are within the tolerance. That may be at a local minimum, or at a saddle.
    Converged,
    /// It used up its iterations.
    IterationLimit,
    /// No step lowers the loss, though its slopes are not within the tolerance. That is too fine for the float type, or the loss has
    /// a kink or a jump there.
    Stalled,
    /// The loss or one of its slopes is NaN or infinite.
    NotFinite,
    /// A sum of squares has come to rest where the data do not tell the parameters apart.
    Singular,
}

impl FitStatus {
    /// Whether it converged.
    pub fn is_ok(self) -> bool {
        self == Self::Converged
    }
}

impl FitStatusVal {
    /// Whether it converged. See [`FitStatus`].
    #[track_caller]
    pub fn is_ok(self) -> Val<bool> {
        self.is(lit(FitStatus::Converged))
    }
}

impl std::fmt::Display for FitStatus {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Converged => "converged",
            Self::IterationLimit => "used up its iterations",
            Self::Stalled => "stalled",
            Self::NotFinite => "met a number that is not finite",
            Self::Singular => "cannot tell its parameters apart",
        })
    }
}

/// Where [`Adam`] or [`Lbfgs`] ended.
///
/// ```
/// # use foldwork::{fit::{Lbfgs, Minimum}, prelude::*};
/// let start = foldwork::device::best()?.full([], 0.0);
/// let Minimum { x, loss, status, .. } = Lbfgs::new().minimise(|x: &Array<f64, 0>| (x - 3.0).powi(2) + 1.0, &start)?;
/// assert!(status.is_ok() && (x.get()? - 3.0).abs() < 1e-7 && (loss - 1.0).abs() < 1e-12);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Minimum<T, X> {
    /// The last point at which the loss and its slopes were finite, or else the start.
    pub x: X,
    /// The loss there.
    pub loss: T,
    /// How it ended.
    pub status: FitStatus,
    /// How many iterations it took.
    pub iterations: usize,
}
