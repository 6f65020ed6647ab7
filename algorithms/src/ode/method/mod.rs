//! The methods, each of which makes one trial step.

mod dop853;
mod explicit;
mod linearised;
mod rosenbrock;
mod tableau;
mod tableaux;
mod verlet;

use foldwork::{Float, Val};
pub(super) use linearised::towards;
pub(super) use rosenbrock::{Linear, Rosenbrock, Stepped};
pub use tableau::Tableau;

use super::Field;
use super::interval::Interval;
use super::norm::Tolerance;
use crate::floats::{Vector, constant};
use crate::lu::Lu;

/// A way to take a step.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Method {
    /// Euler's method, of order 1. It needs a [fixed step](super::Solver::fixed_step).
    Euler,
    /// The classical Runge-Kutta method, of order 4. It needs a fixed step.
    Rk4,
    /// Bogacki and Shampine's pair of orders 3 and 2 (1989), with three evaluations a step. It suits loose tolerances.
    BogackiShampine,
    /// Cash and Karp's pair of orders 5 and 4 (1990), with six evaluations a step.
    CashKarp,
    /// Dormand and Prince's pair of orders 5 and 4 (1980), with six evaluations a step. It is scipy's `RK45`.
    Dopri5,
    /// Tsitouras's pair of orders 5 and 4 (2011), with six evaluations a step and a smaller error than `Dopri5`.
    #[default]
    Tsit5,
    /// Dormand and Prince's method of order 8, with twelve evaluations a step and three more if its dense output is used.
    /// It suits tight tolerances.
    Dop853,
    /// Shampine and Reichelt's L-stable Rosenbrock pair of orders 2 and 3 (1997), for stiff problems at loose tolerances.
    Rosenbrock23,
    /// Steinebach's L-stable Rosenbrock pair of orders 5 and 4 (2023), for stiff problems.
    Rodas5P,
    /// Velocity Verlet, of order 2 and symplectic. It needs a fixed step. The first half of the state is positions and the
    /// second their velocities or momenta, and the slope of each half must not depend on that half.
    Verlet,
    /// An explicit Runge-Kutta method of your own.
    Explicit(&'static Tableau),
}

pub(super) struct Trial<T> {
    pub y: Vector<T>,
    /// `f` at the new state.
    pub slope: Vector<T>,
    /// The estimate of the local error. A method without one has no use for it.
    pub error: Vector<T>,
    /// An estimate of lower order, which tempers the first.
    pub coarse_error: Option<Vector<T>>,
    /// The [terms](super::dense) of the dense output.
    pub dense: Vec<Vector<T>>,
    /// The matrix `M / (γ h) - J` of a stiff method.
    pub matrix: Option<Lu<T>>,
}

impl Method {
    pub(super) fn tableau(self) -> Option<&'static Tableau> {
        Some(match self {
            Self::Euler => &tableaux::EULER,
            Self::Rk4 => &tableaux::RK4,
            Self::BogackiShampine => &tableaux::BOGACKI_SHAMPINE,
            Self::CashKarp => &tableaux::CASH_KARP,
            Self::Dopri5 => &tableaux::DOPRI5,
            Self::Tsit5 => &tableaux::TSIT5,
            Self::Dop853 => &dop853::DOP853,
            Self::Explicit(tableau) => tableau,
            Self::Rosenbrock23 | Self::Rodas5P | Self::Verlet => return None,
        })
    }

    pub(super) fn rosenbrock(self) -> Option<Rosenbrock> {
        match self {
            Self::Rosenbrock23 => Some(Rosenbrock::Order2),
            Self::Rodas5P => Some(Rosenbrock::Rodas5P),
            _ => None,
        }
    }

    /// The power of the step's length with which its error estimate shrinks, if it has one.
    pub(super) fn error_order(self) -> Option<u32> {
        match self {
            Self::Rosenbrock23 => Some(3),
            Self::Rodas5P => Some(5),
            _ => self.tableau().filter(|tableau| !tableau.error.is_empty()).map(|tableau| tableau.order),
        }
    }

    /// Whether a step that meets the tolerance may still have a dense output that misses it by far. A stiff method is
    /// accurate at the ends of steps of any length, and a user's tableau has only a cubic between them.
    pub(super) fn has_loose_dense_output(self) -> bool {
        match self {
            Self::Rosenbrock23 | Self::Rodas5P => true,
            Self::Explicit(tableau) => tableau.order > 4,
            _ => false,
        }
    }

    /// Steps from `y`, where `f` is `slope`. `f` is never called outside the interval. Unless it `is_dense`, the dense
    /// output may be missing. Without a `tolerance`, so may the error.
    pub(super) fn step<T: Float>(
        self,
        f: &Field<T>,
        over: Interval<T>,
        y: &[Val<T>],
        slope: &[Val<T>],
        tolerance: Option<&Tolerance<T>>,
        is_dense: bool,
    ) -> Trial<T> {
        match (self.rosenbrock(), self.tableau()) {
            (Some(method), _) => linearised::step(method, f, over, [y, slope], tolerance, is_dense),
            (_, Some(tableau)) => explicit::step(tableau, f, over, y, slope, is_dense),
            _ => verlet::step(f, over, y, slope),
        }
    }
}

/// `base + factor Σ weights[k] stages[k]`. The factor takes the greatest weight, which saves each component a product.
fn combine<T: Float>(base: Option<&[Val<T>]>, factor: Val<T>, weights: &[f64], stages: &[Vector<T>]) -> Vector<T> {
    let terms = || weights.iter().copied().zip(stages).enumerate().filter(|&(_, (weight, _))| weight != 0.0);
    let Some((chosen, (greatest, first))) = terms().max_by(|(_, a), (_, b)| a.0.abs().total_cmp(&b.0.abs())) else {
        return base.map_or_else(|| vec![constant(0.0); stages[0].len()], <[_]>::to_vec);
    };
    let factor = if greatest == 1.0 { factor } else { factor * constant::<T>(greatest) };
    let others = terms().filter(|&(k, _)| k != chosen);
    let others: Vec<_> = others.map(|(_, (weight, stage))| (constant::<T>(weight / greatest), stage)).collect();
    let component = |c: usize| {
        let sum = others.iter().fold(first[c], |sum, (weight, stage)| weight.mul_add(stage[c], sum));
        base.map_or_else(|| factor * sum, |base| factor.mul_add(sum, base[c]))
    };
    (0..first.len()).map(component).collect()
}

/// The dense terms of the cubic that has the states and the slopes of both ends.
fn hermite<T: Float>(h: Val<T>, [y0, y1]: [&[Val<T>]; 2], [slope0, slope1]: [&[Val<T>]; 2]) -> Vec<Vector<T>> {
    let terms = |c: usize| {
        let change = y1[c] - y0[c];
        let first = h.mul_add(slope0[c], -change);
        (first, (-h).mul_add(slope1[c], change) - first)
    };
    let (first, second) = (0..y0.len()).map(terms).unzip();
    vec![first, second]
}

/// `error`, or NaN where `slope` is not finite, so that no step is accepted from which none can follow.
fn unless_stuck<T: Float>(error: Vector<T>, slope: &[Val<T>]) -> Vector<T> {
    error.into_iter().zip(slope).map(|(error, slope)| slope.mul_add(constant::<T>(0.0), error)).collect()
}
