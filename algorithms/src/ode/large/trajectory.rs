//! The host's time loop for a system that is a whole array, with its saves, events and progress.

use std::ops::ControlFlow;
use std::panic::Location;

use foldwork::{Array, Components, Element, Error, Float, Result, val};

use super::events::{Event, Events, Place};
use super::system::{Preconditioner, Slope, System, check_shape};
use crate::blamed;
use crate::floats::epsilon;
use crate::ode::problem::MAX_EVENTS;
use crate::ode::stepping::Progress;
use crate::ode::{Crossing, Method, Solution, Solver, Status, times};

type Report<'a, T, E, const R: usize> = dyn FnMut(T, &Array<E, R>) -> ControlFlow<()> + 'a;
/// The states at the times that a solve has reached, and where it ended.
type Saved<T, E, const R: usize> = (Vec<Array<E, R>>, Solution<T, Array<E, R>>);

/// A [`solve_array`](Solver::solve_array) that has yet to run. It comes from [`Solver::array_trajectory`].
///
/// ```
/// # use foldwork::prelude::*;
/// let rod = foldwork::device::best()?.array(&[0.0, 3.0, 0.0])?;
/// let heat = |_t, u: &Array<f64>| u.sliding_map(Boundary::Periodic, |[l, c, r]| 1e4 * (l - 2.0 * c + r) - c);
/// let cooling = Solver::new(Method::Rodas5P).array_trajectory(&rod, 0.0, 10.0, heat);
/// let (saved, end) = cooling.stop_when(Crossing::Falling, |_t, u| u.max() - 0.5).save_at(&[0.0, 0.5, 1.0])?;
/// assert!(end.status == Status::Stopped && (end.t - 2f64.ln()).abs() < 1e-4);
/// assert!(saved.len() == 2 && (saved[1].min().get()? - (-0.5f64).exp()).abs() < 1e-4);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[must_use = "a trajectory does nothing until it is run"]
pub struct ArrayTrajectory<'a, T, E, const R: usize> {
    solver: Solver<T>,
    y0: Array<E, R>,
    span: [T; 2],
    f: Box<Slope<'a, T, E, R>>,
    preconditioner: Option<Box<Preconditioner<'a, T, E, R>>>,
    events: Events<'a, T, E, R>,
    report: Box<Report<'a, T, E, R>>,
}

impl<T: Float, E, const R: usize> std::fmt::Debug for ArrayTrajectory<'_, T, E, R> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ArrayTrajectory")
            .field("solver", &self.solver)
            .field("span", &self.span)
            .finish_non_exhaustive()
    }
}

impl<T: Float> Solver<T> {
    /// The problem that [`solve_array`](Self::solve_array) would solve, to which more can be added. See [`ArrayTrajectory`].
    pub fn array_trajectory<'a, E: Element<Val: Components<T>>, const R: usize>(
        &self,
        y0: &Array<E, R>,
        t0: T,
        t1: T,
        f: impl Fn(T, &Array<E, R>) -> Array<E, R> + 'a,
    ) -> ArrayTrajectory<'a, T, E, R> {
        let (f, events, report) =
            (Box::new(f), Events(Vec::new()), Box::new(|_, _: &Array<E, R>| ControlFlow::Continue(())));
        ArrayTrajectory { solver: *self, y0: y0.clone(), span: [t0, t1], f, preconditioner: None, events, report }
    }
}

impl<'a, T: Float, E: Element<Val: Components<T>>, const R: usize> ArrayTrajectory<'a, T, E, R> {
    /// Speeds up a stiff method. `undo(t, y, shift, b)` must be linear in `b`, and roughly solve `(I - shift J) x = b`, where `J` is the
    /// Jacobian at `t` and `y`. It is [prepared](Array::prepare) for each attempt.
    ///
    /// ```
    /// # use foldwork::prelude::*;
    /// let dev = foldwork::device::best()?;
    /// let (start, rates) = (dev.full(3, 1.0), dev.array(&[1.0, 1e3, 1e6])?);
    /// let decay = || Solver::new(Method::Rodas5P).fixed_step(0.1).array_trajectory(&start, 0.0, 1.0, |_t, y: &Array<f64>| -(y * &rates));
    /// let end = decay().preconditioner(|_t, _y, shift, b| b / (1.0 + shift * &rates)).end()?;
    /// assert!(end.status.is_ok() && (end.y.get_at(0)? - (-1f64).exp()).abs() < 1e-6);
    ///
    /// // One that loses `b` solves nothing.
    /// assert_eq!(decay().preconditioner(|_t, _y, _shift, b| 0.0 * b).end()?.status, Status::Unsolved);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    pub fn preconditioner(self, undo: impl Fn(T, &Array<E, R>, T, &Array<E, R>) -> Array<E, R> + 'a) -> Self {
        Self { preconditioner: Some(Box::new(undo)), ..self }
    }

    /// Adds an event that ends the solve, where a number made of the state crosses zero. It is sampled at each quarter of a step, so
    /// give one that crosses twice within that a [`max_step`](Solver::max_step).
    pub fn stop_when(mut self, crossing: Crossing, condition: impl Fn(T, &Array<E, R>) -> Array<T, 0> + 'a) -> Self {
        self.events.0.push(Event { crossing, condition: Box::new(condition), reset: None });
        self
    }

    /// Adds such an event, after which the solve goes on from `reset(t, y)`. That is called once each time, so it may also take notes.
    ///
    /// ```
    /// # use foldwork::prelude::*;
    /// // Two tanks drain, and both are topped up whenever one is empty: at the times 1 and 2.
    /// let levels = foldwork::device::best()?.array(&[1.0, 3.0])?;
    /// let draining = Solver::<f64>::default().array_trajectory(&levels, 0.0, 2.5, |_t, y| y.device().full(2, -1.0));
    /// let end = draining.reset_when(Crossing::Falling, |_t, y| y.min(), |_t, y| y + 1.0).end()?;
    /// assert!((end.y - (levels - 0.5)).norm().get()? < 1e-9);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    pub fn reset_when(
        mut self,
        crossing: Crossing,
        condition: impl Fn(T, &Array<E, R>) -> Array<T, 0> + 'a,
        reset: impl Fn(T, &Array<E, R>) -> Array<E, R> + 'a,
    ) -> Self {
        self.events.0.push(Event { crossing, condition: Box::new(condition), reset: Some(Box::new(reset)) });
        self
    }

    /// After each accepted step, calls `report` with the time and the state. `Break` ends the solve as [`Cancelled`](Status::Cancelled).
    ///
    /// ```
    /// # use foldwork::prelude::*;
    /// # use std::ops::ControlFlow;
    /// let start = foldwork::device::best()?.full(3, 1.0);
    /// let decay = Solver::<f64>::default().fixed_step(0.25).array_trajectory(&start, 0.0, 10.0, |_t, y| -y);
    /// let end = decay.progress(|t, _y| if t < 1.0 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }).end()?;
    /// assert_eq!((end.status, end.t, end.steps), (Status::Cancelled, 1.0, 4));
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    pub fn progress(self, report: impl FnMut(T, &Array<E, R>) -> ControlFlow<()> + 'a) -> Self {
        Self { report: Box::new(report), ..self }
    }

    /// Runs it to where it ends.
    ///
    /// ```
    /// # use foldwork::prelude::*;
    /// let start = foldwork::device::best()?.array(&[1.0, 2.0])?;
    /// let end = Solver::<f64>::default().array_trajectory(&start, 0.0, 1.0, |_t, y| -y).end()?;
    /// assert!(end.status.is_ok() && (end.y - start * (-1f64).exp()).norm().get()? < 1e-5);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn end(self) -> Result<Solution<T, Array<E, R>>> {
        self.save_at(&[]).map(|(_, end)| end)
    }

    /// Runs it, and gives the state at each of `times` that it reaches. They must be sorted and lie within the span. A step ends at each.
    #[track_caller]
    pub fn save_at(mut self, times: &[T]) -> Result<Saved<T, E, R>> {
        let caller = Location::caller();
        match self.checked(times) {
            Ok(times) => self.run(&times).map_err(|error| blamed(error, caller)),
            Err(cause) => Err(Error::invalid_argument(cause)),
        }
    }

    /// `times`, but with the end of the span for any that passes it only by rounding. Or else what is wrong.
    fn checked(&self, times: &[T]) -> Result<Vec<T>, String> {
        let ([t0, t1], method) = (self.span, self.solver.method);
        self.solver.mistake(self.span).map_or(Ok(()), Err)?;
        if method == Method::Verlet {
            return Err(format!("an array needs an explicit Runge-Kutta method or a stiff one, not {method:?}"));
        } else if self.events.0.len() > MAX_EVENTS {
            return Err(format!("a trajectory may have at most {MAX_EVENTS} events"));
        } else if times::direction(times)?.is_ne() && (times[0] < times[times.len() - 1]) != (t0 < t1) {
            return Err(
                "these times run the other way from the solve; list them in the order in which it meets them".into()
            );
        }
        let rounding = t0.abs().max(t1.abs()) * T::of(4.0 * epsilon::<T>());
        let within = |&time: &T| match (t0.min(t1)..=t0.max(t1)).contains(&time) {
            true => Ok(time),
            false if t1.is_finite() && (time - t1).abs() <= rounding => Ok(t1),
            false => Err(format!("the time {time:?} is to be saved, but lies outside the span {:?}", self.span)),
        };
        times.iter().map(within).collect()
    }

    fn run(&mut self, times: &[T]) -> Result<Saved<T, E, R>> {
        let Self { solver, y0, span, f, preconditioner, events, report } = self;
        let system = System { solver, dev: y0.device(), f, preconditioner: preconditioner.as_deref(), span: *span };
        let (point, mut now) = system.start(y0)?;
        let mut here = events.place(now.progress.t, point)?;
        let (mut saved, mut last_reset) = (Vec::new(), span[0]);
        // What the host has made of the progress, if it has changed that.
        let mut changed = here
            .values
            .iter()
            .any(|value| value.is_nan())
            .then_some(Progress { halt: Status::NotFinite, ..now.progress });
        loop {
            let due = times[saved.len()..].iter().take_while(|&&time| time == here.t || y0.is_empty()).count();
            saved.extend(vec![here.point[0].clone(); due]);
            let limit = times.get(saved.len()).copied().unwrap_or(span[1]);
            if limit != now.limit || changed.is_some() {
                let progress = changed.take().unwrap_or(now.progress);
                now = system.scalar(|| system.stand(val(progress), [now.first, limit].map(val)))?;
            }
            if !now.goes_on {
                return Ok((saved, now.so_far.with(here.point[0].clone())));
            }
            let (old, trial) = (now.progress, system.trial(&here.point, [here.t, now.end])?);
            now = system.judged(&here.point[0], &trial, || val(now)).get()?;
            if now.progress.steps == old.steps {
                continue;
            }
            let (reached, fired) = events.first(&system, &here, events.place(now.progress.t, trial.point)?)?;
            if fired != 0 || old.fired != 0 {
                // A step that an event has cut short passes no point of the grid.
                let points = if reached.t == now.progress.t { now.progress.points } else { old.points };
                changed = Some(Progress { t: reached.t, fired, points, ..now.progress });
            }
            here = match &mut changed {
                Some(progress) if fired != 0 => fire(&system, events, [here, reached], progress, &mut last_reset)?,
                _ => reached,
            };
            let progress = changed.unwrap_or(now.progress);
            if report(here.t, &here.point[0]).is_break() && progress.halt == Status::Success && here.t != span[1] {
                changed = Some(Progress { halt: Status::Cancelled, ..progress });
            }
        }
    }
}

/// The place from which a solve goes on or at which it ends, once a step from the first of two has met the events of its `progress` at the second.
fn fire<T: Float, E: Element<Val: Components<T>>, const R: usize>(
    system: &System<T, E, R>,
    events: &Events<T, E, R>,
    [before, at]: [Place<T, E, R>; 2],
    progress: &mut Progress<T>,
    last_reset: &mut T,
) -> Result<Place<T, E, R>> {
    if at.values.iter().any(|value| value.is_nan()) {
        *progress = Progress { t: before.t, fired: 0, halt: Status::NotFinite, ..*progress };
        return Ok(before);
    }
    let (fired, mut y) =
        (Vec::from_iter((0..events.0.len()).filter(|k| progress.fired >> k & 1 == 1)), at.point[0].clone());
    for &k in &fired {
        match &events.0[k].reset {
            Some(reset) => y = reset(at.t, &y),
            None => progress.halt = Status::Stopped,
        }
        check_shape("the reset", &y, &at.point[0])?;
    }
    let (point, is_finite) = system.point(at.t, &y)?;
    let (is_first, interval) = (*last_reset == system.span[0], (at.t - *last_reset).abs());
    *last_reset = at.t;
    if !is_finite {
        progress.halt = Status::NotFinite;
        return Ok(at);
    } else if !is_first && interval <= at.t.abs() * T::of(256.0 * epsilon::<T>()) && progress.halt == Status::Success {
        progress.halt = Status::Chatter;
    }
    // The next may come sooner than this one has, and must not fall between two samples.
    if system.solver.fixed_step.is_none() {
        progress.h = progress.h.abs().min(interval).copysign(progress.h);
    }
    let mut after = events.place(at.t, point)?;
    // A condition that is beyond zero only by the error of its location counts as zero, so its way back is no event.
    for k in fired {
        after.values[k] = if after.values[k].abs() <= at.values[k].abs() { T::of(0.0) } else { after.values[k] };
    }
    Ok(after)
}
