//! The options of a solve, and its typed front.

use foldwork::{Components, Float, IntoVal, Val, invalid_argument, trace_once};

use super::driver::{self, Problem};
use super::norm::Tolerance;
use super::{Method, SolutionVal};

/// Solves `y' = f(t, y)` with adaptive steps, in the float type `T`.
///
/// ```
/// # use foldwork::prelude::*;
/// let solver = Solver::<f64>::new(Method::Tsit5).rtol(1e-8).atol(1e-8);
/// let rates = foldwork::device::best()?.linspace(1.0, 2.0, 1000);
/// let ends = rates.map(|k| solver.solve(1.0, 0.0, 1.0, |_t, y| -k * y)).to_vec()?;
/// assert!(ends.iter().all(|end| end.status.is_ok()));
/// assert!((ends[999].y - (-2f64).exp()).abs() < 1e-8);
/// # Ok::<(), foldwork::Error>(())
/// ```
///
/// A step is accepted if the root mean square of `error / (atol + rtol max(|y|, |y_new|))` is at most 1, and a PI
/// controller chooses the next. The options are kernel parameters, so changing a number compiles nothing. One that
/// has no meaning is an error at the read.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Solver<T> {
    method: Method,
    rtol: T,
    atol: T,
    first_step: Option<T>,
    max_steps: usize,
}

impl<T: Float> Solver<T> {
    /// A solver with `rtol` 1e-5, `atol` 1e-6, an automatic first step and a limit of 100,000 steps.
    pub fn new(method: Method) -> Self {
        Self { method, rtol: T::of(1e-5), atol: T::of(1e-6), first_step: None, max_steps: 100_000 }
    }

    /// The relative tolerance for each step. It may be zero if `atol` is not.
    pub fn rtol(self, rtol: T) -> Self {
        Self { rtol, ..self }
    }

    /// The absolute tolerance for each step. It may be zero if `rtol` is not.
    pub fn atol(self, atol: T) -> Self {
        Self { atol, ..self }
    }

    /// The length of the first attempt, whichever way time runs.
    pub fn first_step(self, length: T) -> Self {
        Self { first_step: Some(length), ..self }
    }

    /// The most steps, accepted or rejected, that a trajectory may try before it ends with
    /// [`Status::StepLimit`](super::Status::StepLimit). Limits beyond `u32::MAX` count as that.
    pub fn max_steps(self, max_steps: usize) -> Self {
        Self { max_steps, ..self }
    }

    /// Inside a closure, integrates from `y0` at `t0` to `t1`, which may lie before it.
    ///
    /// The state is a number, or any array, tuple or struct of `T`s. `f` is traced once, and is never evaluated
    /// outside the span.
    #[track_caller]
    pub fn solve<Y: Components<T>, D: IntoVal<Y>>(
        &self,
        y0: impl IntoVal<Y>,
        t0: impl IntoVal<Val<T>>,
        t1: impl IntoVal<Val<T>>,
        f: impl Fn(Val<T>, Y) -> D,
    ) -> SolutionVal<T, Y::Host> {
        if let Some(mistake) = self.mistake() {
            invalid_argument(mistake);
        }
        let (y0, t0, t1) = (y0.into_val().components(), t0.into_val(), t1.into_val());
        let f = trace_once::<(Val<T>, Y), Y, D>(|(t, y)| f(t, y));
        driver::integrate::<T, Y>(
            &Problem { y0, t0, t1, tolerance: Tolerance::new(self.rtol, self.atol) },
            &|t, y| f((t, Y::from_components(y))).components(),
            self.method.tableau(),
            self.first_step,
            self.max_steps.try_into().unwrap_or(u32::MAX),
        )
    }

    fn mistake(&self) -> Option<String> {
        let zero = T::of(0.0);
        for (name, tolerance) in [("rtol", self.rtol), ("atol", self.atol)] {
            if !tolerance.is_finite() || tolerance < zero {
                return Some(format!(
                    "the solver's {name} is {tolerance:?}, but a tolerance must be finite and not negative"
                ));
            }
        }
        if self.rtol == zero && self.atol == zero {
            return Some("the solver's rtol and atol are both zero, but one tolerance must be positive".into());
        }
        let bad_step = self.first_step.filter(|&length| !length.is_finite() || length <= zero);
        bad_step.map(|length| format!("the solver's first step is {length:?}, but it must be finite and positive"))
    }
}
