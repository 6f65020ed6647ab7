//! The options of a solve, and its typed front.

use foldwork::extend::trace_once;
use foldwork::{Components, Element, Float, IntoVal, Val, jvp};

use super::problem::Problem;
use super::{Field, Method, SolutionVal, Trajectory};
use crate::floats::{constant, tolerance_mistake};

/// Solves `y' = f(t, y)` in the float type `T`.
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
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Solver<T> {
    pub(super) method: Method,
    pub(super) rtol: T,
    pub(super) atol: T,
    pub(super) first_step: Option<T>,
    pub(super) fixed_step: Option<T>,
    pub(super) min_step: Option<T>,
    pub(super) max_step: Option<T>,
    pub(super) max_steps: usize,
}

/// A solver with [`Method::Tsit5`].
impl<T: Float> Default for Solver<T> {
    fn default() -> Self {
        Self::new(Method::default())
    }
}

impl<T: Float> Solver<T> {
    /// A solver with `rtol` 1e-5, `atol` 1e-6, an automatic first step and a limit of 100,000 steps.
    pub fn new(method: Method) -> Self {
        Self {
            method,
            rtol: T::of(1e-5),
            atol: T::of(1e-6),
            first_step: None,
            fixed_step: None,
            min_step: None,
            max_step: None,
            max_steps: 100_000,
        }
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

    /// Takes steps of this length, with no control of the error. A span that is no multiple of it ends with a shorter one.
    pub fn fixed_step(self, length: T) -> Self {
        Self { fixed_step: Some(length), ..self }
    }

    /// The length below which a step is not shortened. If one that short is rejected, the trajectory ends with
    /// [`Status::StepTooSmall`](super::Status::StepTooSmall). A stop, an event or the end may still cut a step shorter.
    pub fn min_step(self, length: T) -> Self {
        Self { min_step: Some(length), ..self }
    }

    /// The length that no step exceeds.
    pub fn max_step(self, length: T) -> Self {
        Self { max_step: Some(length), ..self }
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
        self.trajectory(y0, t0, t1, f).end()
    }

    /// The problem that [`solve`](Self::solve) would solve, to which events and stops can be added, and whose steps can be
    /// folded.
    #[track_caller]
    pub fn trajectory<Y: Components<T>, D: IntoVal<Y>>(
        &self,
        y0: impl IntoVal<Y>,
        t0: impl IntoVal<Val<T>>,
        t1: impl IntoVal<Val<T>>,
        f: impl Fn(Val<T>, Y) -> D,
    ) -> Trajectory<T, Y> {
        let (y0, t0, t1) = (y0.into_val(), t0.into_val(), t1.into_val());
        Trajectory { problem: Problem::new(*self, y0.components(), [t0, t1], Field::new::<Y, Y, D>(f)), y0 }
    }

    /// The trajectory that goes on from `end` to `t1`, with the step that `end` would have taken next. The counts of steps
    /// go on too. One that had failed stays as it is.
    #[track_caller]
    pub fn resume<Y: Element<Val: Components<T>>, D: IntoVal<Y::Val>>(
        &self,
        end: SolutionVal<T, Y>,
        t1: impl IntoVal<Val<T>>,
        f: impl Fn(Val<T>, Y::Val) -> D,
    ) -> Trajectory<T, Y::Val> {
        let mut trajectory = self.trajectory::<Y::Val, D>(end.y, end.t, t1, f);
        trajectory.problem.earlier = Some(end.with((end.t, ())));
        trajectory
    }

    /// The trajectory of `y' = f(t, y, p)` together with its forward sensitivities: its state is `y`, and `∂y/∂p[k]` for
    /// each `k`. The error of both is controlled. `y0` must not depend on `p`, and a reset must see to both.
    ///
    /// A solve can also stand inside [`jvp`], which follows the start, the span and the events too, one direction at a time.
    #[track_caller]
    pub fn sensitivities<Y: Components<T>, D: IntoVal<Y>, const P: usize>(
        &self,
        y0: impl IntoVal<Y>,
        t0: impl IntoVal<Val<T>>,
        t1: impl IntoVal<Val<T>>,
        p: impl IntoVal<[Val<T>; P]>,
        f: impl Fn(Val<T>, Y, [Val<T>; P]) -> D,
    ) -> Trajectory<T, (Y, [Y; P])> {
        let (y0, p, f) =
            (y0.into_val(), p.into_val(), trace_once::<(Val<T>, Y, [Val<T>; P]), Y, D>(|(t, y, p)| f(t, y, p)));
        let zeros = Y::from_components(&vec![constant(0.0); y0.components().len()]);
        self.trajectory((y0, [zeros; P]), t0, t1, |t, (y, by_p): (Y, [Y; P])| {
            let direction = |k: usize| {
                (constant::<T>(0.0), by_p[k], std::array::from_fn::<Val<T>, P, _>(|j| constant(f64::from(j == k))))
            };
            let rates: [Y; P] =
                std::array::from_fn(|k| jvp::<(Val<T>, Y, [Val<T>; P]), Y, Y>(&*f, (t, y, p), direction(k)).1);
            (f((t, y, p)), rates)
        })
    }

    /// What is wrong with the options or the `span`, if anything.
    pub(super) fn mistake(&self, span: [T; 2]) -> Option<String> {
        let lengths = [
            ("first", self.first_step),
            ("fixed", self.fixed_step),
            ("least", self.min_step),
            ("greatest", self.max_step),
        ];
        for (name, length) in lengths {
            if let Some(length) = length.filter(|&length| !length.is_finite() || length <= T::of(0.0)) {
                return Some(format!("the solver's {name} step is {length:?}, but it must be finite and positive"));
            }
        }
        if let (Some(least), Some(greatest)) = (self.min_step, self.max_step)
            && least > greatest
        {
            return Some(format!("the solver's least step, {least:?}, is above its greatest, {greatest:?}"));
        }
        if self.fixed_step.is_some() && self.first_step.or(self.min_step).or(self.max_step).is_some() {
            return Some("a solver with a fixed step has no use for a first, a least or a greatest one".into());
        }
        if self.fixed_step.is_none() && self.method.error_order().is_none() {
            return Some("this method has no estimate of its error, so the solver needs a `fixed_step`".into());
        }
        if !span[0].is_finite() || span[1].is_nan() {
            return Some(format!("the span is {span:?}, but it must start at a finite time and must not be NaN"));
        }
        let in_tableau = if let Method::Explicit(tableau) = self.method { tableau.mistake() } else { None };
        in_tableau.or_else(|| tolerance_mistake(self.rtol, self.atol))
    }
}
