//! Trajectories whose number of components comes from data.

use std::panic::Location;

use foldwork::{Float, IntoVal, Traced, Val};

use super::dense::Dense;
use super::events::Event;
use super::integrator::{Attempt, Looks};
use super::problem::{Problem, checked};
use super::time_loop::{TimeLoop, listed, state_at};
use super::{Crossing, Field, SolutionVal, Solver, Times};
use crate::floats::of_length;

/// How a solve of a list went, and its last state.
///
/// ```
/// # use foldwork::{ode::ListSolution, prelude::*};
/// let found = foldwork::device::best()?.full([], 3.0).map(|start| {
///     let (end, y): ListSolution<f64> = Solver::default().solve_list(&[start], 0.0, 2.0, |t, _y| vec![t]);
///     (end.status, y[0])
/// });
/// let (status, y) = found.get()?;
/// assert!(status == Status::Success && (y - 5.0).abs() < 1e-12);
/// # Ok::<(), foldwork::Error>(())
/// ```
pub type ListSolution<T> = (SolutionVal<T, ()>, Vec<Val<T>>);

impl<T: Float> Solver<T> {
    /// [`solve`](Self::solve) for a state that is a [list](foldwork::list), whose length may come from data. A new length compiles a
    /// new kernel.
    ///
    /// ```
    /// # use foldwork::prelude::*;
    /// // A substance decays along a chain. Each row has the rates of its links.
    /// let dev = foldwork::device::best()?;
    /// let rates = dev.array(&[1.0, 1e4, 0.0, 2.0, 1e4, 0.0])?.reshape([2, 3]);
    /// let [members, links] = rates.shape();
    /// let (amounts, ends) = dev.range(members).map_lists(links, |member| {
    ///     let (k, start) = (rates.list_at(member), Vec::from_iter((0..links).map(|i| val(f64::from(i == 0)))));
    ///     let inflow = |y: &[Val<f64>], i: usize| if i == 0 { lit(0.0) } else { k[i - 1] * y[i - 1] };
    ///     let chain = |_t, y: &[Val<f64>]| (0..links).map(|i| inflow(y, i) - k[i] * y[i]).collect();
    ///     let (end, y) = Solver::new(Method::Rodas5P).solve_list(&start, 0.0, 1.0, chain);
    ///     (y, end.status.is_ok())
    /// });
    /// assert!(ends.all().get()? && (amounts.to_vec()?[3] - (-2f64).exp()).abs() < 1e-5);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn solve_list(
        &self,
        y0: &[Val<T>],
        t0: impl IntoVal<Val<T>>,
        t1: impl IntoVal<Val<T>>,
        f: impl Fn(Val<T>, &[Val<T>]) -> Vec<Val<T>>,
    ) -> ListSolution<T> {
        self.list_trajectory(y0, t0, t1, f).end()
    }

    /// [`trajectory`](Self::trajectory) for a list. See [`ListTrajectory`].
    #[track_caller]
    pub fn list_trajectory(
        &self,
        y0: &[Val<T>],
        t0: impl IntoVal<Val<T>>,
        t1: impl IntoVal<Val<T>>,
        f: impl Fn(Val<T>, &[Val<T>]) -> Vec<Val<T>>,
    ) -> ListTrajectory<T> {
        let f = Field::of_lists(y0.len(), &|t, y| of_length("the slope", f(t, y), y.len()));
        ListTrajectory(Problem::new(*self, y0.to_vec(), [t0.into_val(), t1.into_val()], f))
    }
}

/// A [`Trajectory`](super::Trajectory) whose state is a list. Each method does what its namesake there does. A list of the wrong
/// length is an error at the read.
///
/// ```
/// # use foldwork::{ode::ListTrajectory, prelude::*};
/// // A ball lands at the time 1, bounces at half its speed, and is caught at the top of that bounce.
/// let found = foldwork::device::best()?.full([], [1.0, 0.0]).map(|start| {
///     let ball: ListTrajectory<f64> = Solver::default().list_trajectory(&start, 0.0, 9.0, |_t, y| vec![y[1], val(-2.0)]);
///     let ball = ball.rtol(&val([1e-9, 1e-6])).atol(&val([1e-9, 1e-6]));
///     let ball = ball.reset_when(Crossing::Falling, |_t, y| y[0], |_t, y| vec![y[0], -0.5 * y[1]]);
///     let (end, y) = ball.stop_when(Crossing::Falling, |_t, y| y[1]).end();
///     (end.t, y[0])
/// });
/// let (t, height) = found.get()?;
/// assert!((t - 1.5).abs() + (height - 0.25).abs() < 1e-9);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[derive(Clone)]
#[must_use = "a trajectory does nothing until it is folded"]
pub struct ListTrajectory<T: Float>(pub(super) Problem<T>);

impl<T: Float> std::fmt::Debug for ListTrajectory<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ListTrajectory").field("solver", &self.0.solver).field("y0", &self.0.y0).finish_non_exhaustive()
    }
}

/// An accepted [`Step`](super::Step) of a list.
///
/// ```
/// # use foldwork::{ode::ListStep, prelude::*};
/// // Simpson's rule over each step gives the integral of y = t² from 0 to 3.
/// let area = foldwork::device::best()?.full([], 0.0).map(|start| {
///     let add_area = |sum: Val<f64>, step: ListStep<f64>| {
///         let heights = step.at(step.t0)[0] + 4.0 * step.at(0.5 * (step.t0 + step.t))[0] + step.y[0];
///         sum + (step.t - step.t0) * heights / 6.0
///     };
///     Solver::default().list_trajectory(&[start], 0.0, 3.0, |t, _y| vec![2.0 * t]).fold(0.0, add_area).0
/// });
/// assert!((area.get()? - 9.0).abs() < 1e-9);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[non_exhaustive]
pub struct ListStep<'a, T> {
    /// The time at its start.
    pub t0: Val<T>,
    /// The time at its end.
    pub t: Val<T>,
    /// The state at its end, before any event resets it.
    pub y: &'a [Val<T>],
    /// Bit `k` is set if event `k` fired at its end.
    pub fired: Val<u32>,
    dense: &'a Dense<T>,
}

impl<T: Float> ListStep<'_, T> {
    /// The state at a time within the step.
    #[track_caller]
    pub fn at(&self, t: impl IntoVal<Val<T>>) -> Vec<Val<T>> {
        state_at(self.dense, t.into_val())
    }
}

impl<T: Float> std::fmt::Debug for ListStep<'_, T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ListStep").field("t0", &self.t0).field("t", &self.t).finish_non_exhaustive()
    }
}

impl<T: Float> ListTrajectory<T> {
    /// A relative tolerance for each component.
    #[track_caller]
    pub fn rtol(self, rtol: &[Val<T>]) -> Self {
        Self(Problem { rtol: checked(of_length("`rtol`", rtol.to_vec(), self.0.y0.len())), ..self.0 })
    }

    /// An absolute tolerance for each component.
    #[track_caller]
    pub fn atol(self, atol: &[Val<T>]) -> Self {
        Self(Problem { atol: checked(of_length("`atol`", atol.to_vec(), self.0.y0.len())), ..self.0 })
    }

    /// Makes the equation `M y' = f(t, y)`.
    ///
    /// ```
    /// # use foldwork::prelude::*;
    /// // The second row is a constraint, which makes y[1] twice y[0].
    /// let last = foldwork::device::best()?.full([], [1.0, 2.0]).map(|start| {
    ///     let decay = Solver::<f64>::new(Method::Rodas5P).list_trajectory(&start, 0.0, 1.0, |_t, y| vec![-y[1], y[1] - 2.0 * y[0]]);
    ///     decay.mass(&[[1.0, 0.0], [0.0, 0.0]]).end().1[0]
    /// });
    /// assert!((last.get()? - (-2f64).exp()).abs() < 1e-5);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn mass(self, rows: &[impl AsRef<[T]>]) -> Self {
        Self(self.0.with_mass(rows))
    }

    /// Picks its own row of ragged times. See [`jumps`](Self::jumps).
    #[track_caller]
    pub fn row(self, row: impl IntoVal<Val<usize>>) -> Self {
        Self(Problem { row: Some(row.into_val()), ..self.0 })
    }

    /// Makes a step end at each of `times`.
    ///
    /// ```
    /// # use foldwork::prelude::*;
    /// let dev = foldwork::device::best()?;
    /// let closing = Times::new(&dev, &[2.0])?;
    /// let level = dev.full([], 0.0).map(|start| {
    ///     let tap = |t: Val<f64>, _: &[Val<f64>]| vec![select(t.lt(2.0), 3.0, 0.0)];
    ///     Solver::default().list_trajectory(&[start], 0.0, 5.0, tap).stops(&closing).end().1[0]
    /// });
    /// assert!((level.get()? - 6.0).abs() < 1e-12);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn stops(self, times: &Times<T>) -> Self {
        Self(self.0.with_stops(times, None))
    }

    /// Goes on from `jump(position, t, y)` at each of `times`.
    ///
    /// ```
    /// # use foldwork::prelude::*;
    /// let dev = foldwork::device::best()?;
    /// let doses = Times::ragged(&dev, &[vec![0.0, 8.0], vec![4.0]])?;
    /// let totals = dev.range(2).map(|patient| {
    ///     let body = Solver::<f64>::default().list_trajectory(&[val(0.0)], 0.0, 24.0, |_t, _y| vec![val(0.0)]);
    ///     body.row(patient).jumps(&doses, |_k, _t, y| vec![y[0] + 10.0]).end().1[0]
    /// });
    /// assert_eq!(totals.to_vec()?, [20.0, 10.0]);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn jumps(self, times: &Times<T>, jump: impl Fn(Val<usize>, Val<T>, &[Val<T>]) -> Vec<Val<T>>) -> Self {
        Self(self.0.with_stops(times, Some(&|k, t, y| of_length("a jump", jump(k, t, y), y.len()))))
    }

    /// Adds an event that ends the solve.
    #[track_caller]
    pub fn stop_when(self, crossing: Crossing, condition: impl Fn(Val<T>, &[Val<T>]) -> Val<T>) -> Self {
        let event = self.event(crossing, condition).stopping();
        Self(self.0.with_event(event))
    }

    /// Adds an event after which the solve goes on from `reset(t, y)`.
    #[track_caller]
    pub fn reset_when(
        self,
        crossing: Crossing,
        condition: impl Fn(Val<T>, &[Val<T>]) -> Val<T>,
        reset: impl Fn(Val<T>, &[Val<T>]) -> Vec<Val<T>>,
    ) -> Self {
        let reset = Field::of_lists(self.0.y0.len(), &|t, y| of_length("a reset", reset(t, y), y.len()));
        let event = self.event(crossing, condition).resetting(reset);
        Self(self.0.with_event(event))
    }

    /// Adds an event that only shows in [`ListStep::fired`]. See [`fold`](Self::fold).
    #[track_caller]
    pub fn mark_when(self, crossing: Crossing, condition: impl Fn(Val<T>, &[Val<T>]) -> Val<T>) -> Self {
        let event = self.event(crossing, condition);
        Self(self.0.with_event(event))
    }

    #[track_caller]
    fn event(&self, crossing: Crossing, condition: impl Fn(Val<T>, &[Val<T>]) -> Val<T>) -> Event<T> {
        Event::new(crossing, Field::of_lists(self.0.y0.len(), &|t, y| vec![condition(t, y)]))
    }

    /// Where it ends.
    #[track_caller]
    pub fn end(&self) -> ListSolution<T> {
        listed(self.0.end())
    }

    /// Folds the accepted steps onto `init`.
    ///
    /// ```
    /// # use foldwork::prelude::*;
    /// // The cosine has three zeros below 10.
    /// let zeros = foldwork::device::best()?.full([], [1.0, 0.0]).map(|start| {
    ///     let swing = Solver::<f64>::default().list_trajectory(&start, 0.0, 10.0, |_t, y| vec![y[1], -y[0]]);
    ///     swing.mark_when(Crossing::Either, |_t, y| y[0]).fold(val(0u32), |count: Val<u32>, step| count + step.fired).0
    /// });
    /// assert_eq!(zeros.get()?, 3);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn fold<A: Traced, R: IntoVal<A>>(
        &self,
        init: impl IntoVal<A>,
        op: impl Fn(A, ListStep<T>) -> R,
    ) -> (A, ListSolution<T>) {
        let visit = |sum, &Attempt { ref dense, ref state, ref y, fired, .. }: &Attempt<T>| {
            op(sum, ListStep { t0: dense.t0, t: state.progress.t, y, fired, dense }).into_val()
        };
        let (sum, end) = TimeLoop::new(&self.0, Looks::Anywhere).fold(init.into_val(), &visit);
        (sum, listed(end))
    }

    /// Folds the states at those of `times` that it reaches, each with its position.
    ///
    /// ```
    /// # use foldwork::prelude::*;
    /// let dev = foldwork::device::best()?;
    /// let times = Times::new(&dev, &[1.0, 2.0, 3.0])?;
    /// let sum = dev.full([], 0.0).map(|start| {
    ///     let square = Solver::<f64>::default().list_trajectory(&[start], 0.0, 3.0, |t, _y| vec![2.0 * t]);
    ///     square.fold_at(&times, 0.0, |sum: Val<f64>, _k, y| sum + y[0]).0
    /// });
    /// assert!((sum.get()? - (1.0 + 4.0 + 9.0)).abs() < 1e-9);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn fold_at<A: Traced, R: IntoVal<A>>(
        &self,
        times: &Times<T>,
        init: impl IntoVal<A>,
        op: impl Fn(A, Val<usize>, &[Val<T>]) -> R,
    ) -> (A, ListSolution<T>) {
        let times = self.0.ahead(times, Location::caller());
        let (sum, end) = self.0.fold_at(&times, init.into_val(), &|sum, k, y| op(sum, k, y).into_val());
        (sum, listed(end))
    }
}
