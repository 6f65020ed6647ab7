//! One initial value problem, and the ways to consume its steps.

use std::panic::Location;

use foldwork::{Components, Float, IntoVal, Seq, Traced, Val};

use super::integrator::{Attempt, Looks};
use super::problem::{Problem, checked};
use super::time_loop::{TimeLoop, typed};
use super::{SolutionVal, StepVal, Times};

/// Inside a closure, a solve that has yet to run. It comes from [`Solver::trajectory`](super::Solver::trajectory),
/// and each method that consumes it is one loop that stores nothing.
///
/// ```
/// # use foldwork::prelude::*;
/// let solver = Solver::<f64>::new(Method::Tsit5).rtol(1e-9).atol(1e-9);
/// let peaks = foldwork::device::best()?.linspace(1.0, 2.0, 100).map(|speed| {
///     let swing = solver.trajectory([val(0.0), speed], 0.0, 3.0, |_t, [x, v]| [v, -x]);
///     let (peak, end) = swing.fold(val(0.0), |peak, step| max(peak, step.max(|_t, [x, _]| x).1));
///     select(end.status.is_ok(), peak, f64::NAN)
/// });
/// assert!((peaks.max().get()? - 2.0).abs() < 1e-7);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[must_use = "a trajectory does nothing until it is folded"]
pub struct Trajectory<T: Float, Y: Components<T>> {
    pub(super) problem: Problem<T>,
    pub(super) y0: Y,
}

// The bounds are the released ones, which a derive would not give.
impl<T: Clone + Float, Y: Clone + Components<T>> Clone for Trajectory<T, Y>
where
    Y::Host: Clone,
{
    fn clone(&self) -> Self {
        Self { problem: self.problem.clone(), y0: self.y0 }
    }
}

impl<T: Float, Y: Components<T>> std::fmt::Debug for Trajectory<T, Y> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Trajectory").field("solver", &self.problem.solver).field("y0", &self.y0).finish_non_exhaustive()
    }
}

/// Whether an attempt was accepted, and its step.
fn verdict<T: Float, Y: Components<T>>(attempt: &Attempt<T>) -> (Val<bool>, StepVal<T, Y::Host>) {
    (attempt.accept, StepVal::new(attempt))
}

impl<T: Float, Y: Components<T>> Trajectory<T, Y> {
    pub(super) fn of(problem: Problem<T>) -> Self {
        Self { y0: Y::from_components(&problem.y0), problem }
    }

    /// A relative tolerance for each component, in place of the solver's.
    #[track_caller]
    pub fn rtol(self, rtol: impl IntoVal<Y>) -> Self {
        Self { problem: Problem { rtol: checked(rtol.into_val().components()), ..self.problem }, ..self }
    }

    /// An absolute tolerance for each component, in place of the solver's.
    #[track_caller]
    pub fn atol(self, atol: impl IntoVal<Y>) -> Self {
        Self { problem: Problem { atol: checked(atol.into_val().components()), ..self.problem }, ..self }
    }

    /// Makes the equation `M y' = f(t, y)`, for the matrix with these `rows`. It needs [`Rodas5P`](super::Method::Rodas5P).
    ///
    /// If `M` is singular, some sums of the equations are constraints. They must decide the part of the state that `M` does not see, so the
    /// system's index is 1. At the start, and after each stop, jump and reset, Newton's method moves that part until it meets them.
    /// If it cannot, the status is [`Inconsistent`](super::Status::Inconsistent).
    ///
    /// ```
    /// # use foldwork::prelude::*;
    /// let solver = Solver::<f64>::new(Method::Rodas5P).rtol(1e-8).atol(1e-8);
    /// let ends = foldwork::device::best()?.full(1, [1.0, 5.0]).map(|start| {
    ///     let decay = solver.trajectory(start, 0.0, 1.0, |_t, [x, root]| [-root, root * root - x]);
    ///     decay.mass(&[[1.0, 0.0], [0.0, 0.0]]).end().y
    /// });
    /// let [x, root] = ends.to_vec()?[0];
    /// assert!((x - 0.25).abs() + (root - 0.5).abs() < 1e-7);
    ///
    /// // No number has the square -1.
    /// let impossible = foldwork::device::best()?.full([], 1.0).map(|start| {
    ///     solver.trajectory(start, 0.0, 1.0, |_t, x: Val<f64>| x * x + 1.0).mass(&[[0.0]]).end().status
    /// });
    /// assert_eq!(impossible.get()?, Status::Inconsistent);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn mass(self, rows: &[impl AsRef<[T]>]) -> Self {
        Self { problem: self.problem.with_mass(rows), ..self }
    }

    /// Picks its own row of all the [ragged](Times::ragged) times that it takes from here on.
    #[track_caller]
    pub fn row(self, row: impl IntoVal<Val<usize>>) -> Self {
        Self { problem: Problem { row: Some(row.into_val()), ..self.problem }, ..self }
    }

    /// Makes a step end at each of `times` that lies within the span. The right-hand side may jump there: each step samples
    /// it only on its own side.
    #[track_caller]
    pub fn stops(self, times: &Times<T>) -> Self {
        Self { problem: self.problem.with_stops(times, None), ..self }
    }

    /// [`stops`](Self::stops) at each of `times`, and goes on from `jump(position, t, y)`. The position is that of the time in its list.
    ///
    /// A time that repeats jumps again, in order. **The state at a time is the one before its jumps**, for a save and for the end alike. So
    /// those at the start fire, and those at the end are left to a solve that resumes there. A jump that takes an event's condition across zero
    /// fires it.
    ///
    /// ```
    /// # use foldwork::prelude::*;
    /// let dev = foldwork::device::best()?;
    /// let doses = Times::new(&dev, &[0.0, 1.0, 2.0])?;
    /// let left = dev.full([], 8.0).map(|dose| {
    ///     // The drug halves in each unit of time, and the dose at the end is not yet given.
    ///     let body = Solver::<f64>::default().trajectory(0.0, 0.0, 2.0, |_t, drug: Val<f64>| -2f64.ln() * drug);
    ///     body.jumps(&doses, |_k, _t, drug| drug + dose).end().y
    /// });
    /// assert!((left.get()? - (2.0 + 4.0)).abs() < 1e-4);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn jumps<R: IntoVal<Y>>(self, times: &Times<T>, jump: impl Fn(Val<usize>, Val<T>, Y) -> R) -> Self {
        let jump = |k, t, y: &[Val<T>]| jump(k, t, Y::from_components(y)).into_val().components();
        Self { problem: self.problem.with_stops(times, Some(&jump)), ..self }
    }

    /// Where it ends.
    #[track_caller]
    pub fn end(&self) -> SolutionVal<T, Y::Host> {
        typed::<T, Y>(self.problem.end())
    }

    /// Folds the accepted steps onto `init`. The result comes with the trajectory's end, whose status says whether it
    /// covers the whole span.
    #[track_caller]
    pub fn fold<A: Traced, R: IntoVal<A>>(
        &self,
        init: impl IntoVal<A>,
        op: impl Fn(A, StepVal<T, Y::Host>) -> R,
    ) -> (A, SolutionVal<T, Y::Host>) {
        let run = TimeLoop::new(&self.problem, Looks::Anywhere);
        let (sum, end) = run.fold(init.into_val(), &|sum, attempt| op(sum, StepVal::new(attempt)).into_val());
        (sum, typed::<T, Y>(end))
    }

    /// The stream of accepted steps. It simply ends if the trajectory fails, so look for [`is_last`](super::Step::is_last),
    /// or use [`fold`](Self::fold), which gives the status.
    #[track_caller]
    pub fn steps(&self) -> Seq<StepVal<T, Y::Host>> {
        let attempts = TimeLoop::new(&self.problem, Looks::Anywhere).attempts::<Y, _>(verdict::<T, Y>);
        attempts.filter(|(accept, _)| accept).map(|(_, step)| step)
    }

    /// [`fold`](Self::fold)s the states at those of `times` that the trajectory reaches, from the dense output. `op` gets
    /// the position of each in `times`. A time that passes the end of the span only by rounding counts as that end.
    ///
    /// A trajectory that fails folds fewer times, so its sum of errors is smaller. In a fit, check the status:
    ///
    /// ```
    /// # use foldwork::prelude::*;
    /// let dev = foldwork::device::best()?;
    /// let (times, seen) = (Times::new(&dev, &[0.5, 1.0])?, dev.array(&[4.0 / 3.0, 2.0])?);
    /// let loss = |k: Val<f64>| {
    ///     let growth = Solver::<f64>::default().trajectory(1.0, 0.0, 1.0, |_t, y| k * y * y);
    ///     let (sum, end) = growth.fold_at(&times, 0.0, |sum, i, y| sum + (y - seen.at(i)).powi(2));
    ///     select::<Val<f64>>(end.status.is_ok(), sum, f64::INFINITY)
    /// };
    /// assert_eq!(dev.array(&[0.25, 0.5, 9.0])?.min_by_key(loss).get()?, 0.5); // with 9, it blows up
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn fold_at<A: Traced, R: IntoVal<A>>(
        &self,
        times: &Times<T>,
        init: impl IntoVal<A>,
        op: impl Fn(A, Val<usize>, Y) -> R,
    ) -> (A, SolutionVal<T, Y::Host>) {
        let times = self.problem.ahead(times, Location::caller());
        let (sum, end) =
            self.problem.fold_at(&times, init.into_val(), &|sum, k, y| op(sum, k, Y::from_components(y)).into_val());
        (sum, typed::<T, Y>(end))
    }
}
