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
    /// Whether it converged.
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
