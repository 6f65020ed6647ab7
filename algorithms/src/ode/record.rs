//! Keeping part of each trajectory of an ensemble.

use std::panic::Location;

use foldwork::extend::RowEndVal;
use foldwork::{Array, Components, Element, Float, Seq, Streams, Val, cond, lit};

use super::integrator::Looks;
use super::problem::Problem;
use super::stepping::ProgressVal;
use super::time_loop::{End, TimeLoop, listed, typed};
use super::times::Ahead;
use super::{ListTrajectory, Solution, Times, Trajectory};
use crate::floats::{constant, not_numbers, of_length};

/// Items `I` from each trajectory of an ensemble, and where each ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Record<I, T, Y> {
    /// A row for each trajectory. NaN follows its items.
    pub rows: Streams<I>,
    /// Where each ended. A row that overflows does not end its trajectory.
    pub ends: Array<Solution<T, Y>>,
}

/// Solves the `trajectory` of each of `inputs`, and saves its state at each of `times`, from the dense output. A time that
/// it does not reach, or that lies before its start, gets NaN. So does the rest of a [ragged](Times::ragged) row that is not the longest.
///
/// ```
/// # use foldwork::{ode::save_at, prelude::*};
/// let (dev, solver) = (foldwork::device::best()?, Solver::<f64>::new(Method::Tsit5));
/// let times = Times::new(&dev, &[0.0, 0.5, 1.0])?;
/// let saved = save_at(&dev.array(&[1.0, 2.0])?, &times, |k| solver.trajectory(1.0, 0.0, 1.0, |_t, y| -k * y));
/// assert_eq!(saved.rows.items.shape(), [2, 3]);
/// assert!((saved.rows.items.to_vec()?[4] - (-1f64).exp()).abs() < 1e-5);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[track_caller]
pub fn save_at<P: Element, const R: usize, T: Float, Y: Components<T>>(
    inputs: &Array<P, R>,
    times: &Times<T>,
    trajectory: impl Fn(P::Val) -> Trajectory<T, Y>,
) -> Record<Y::Host, T, Y::Host> {
    let caller = Location::caller();
    let (rows, ends) = inputs.collect_rows(times.most, not_numbers::<Y::Host>(), |input, row| {
        let problem = trajectory(input).problem;
        let ((end, _), last) =
            saved(&problem, &problem.ahead(times, caller), row.start(), &|end, y| row.push(end, Y::from_components(y)));
        (end, typed::<T, Y>(last))
    });
    Record { rows, ends }
}

/// Has `push` add the state at each of `times` to a row, up to the last that the solve reaches. With the row's end comes how many those are.
fn saved<T: Float>(
    problem: &Problem<T>,
    times: &Ahead<T>,
    start: RowEndVal,
    push: &dyn Fn(RowEndVal, &[Val<T>]) -> RowEndVal,
) -> ((RowEndVal, Val<usize>), End<T>) {
    let (skipped, blank) = (times.from(problem.t0) - times.first, vec![constant(f64::NAN); problem.y0.len()]);
    let first: RowEndVal = Seq::<Val<usize>>::range(lit(0), skipped).fold(start, |end, _| push(end, &blank));
    problem.fold_at(times, (first, skipped), &|(end, count), _, y| (push(end, y), count + lit(1)))
}

/// The saved states of trajectories that are lists, and where each ended. It comes from [`save_lists_at`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ListRecord<T> {
    /// Its axes are the trajectory, the time and the component.
    pub states: Array<T, 3>,
    /// How each went.
    pub ends: Array<Solution<T, ()>>,
    /// A row with the last state of each.
    pub last: Array<T, 2>,
}

/// [`save_at`] for lists. `trajectory` is given the number and the list of each row of `starts`, and its state must be as long.
///
/// ```
/// # use foldwork::{ode::{ListRecord, save_lists_at}, prelude::*};
/// let (dev, solver) = (foldwork::device::best()?, Solver::<f64>::new(Method::Tsit5));
/// let starts = dev.array(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0])?.reshape([2, 3]);
/// let decay = |_row, start: &[Val<f64>]| solver.list_trajectory(start, 0.0, 1.0, |_t, y| y.iter().map(|&y| -y).collect());
/// let saved: ListRecord<f64> = save_lists_at(&starts, &Times::new(&dev, &[0.0, 1.0])?, decay);
/// assert_eq!(saved.states.shape(), [2, 2, 3]);
/// assert!((saved.states.to_vec()?[11] - 6.0 * (-1f64).exp()).abs() < 1e-5);
/// assert!(saved.ends.get_at(0)?.status.is_ok() && (saved.last.get_at([0, 1])? - 2.0 * (-1f64).exp()).abs() < 1e-5);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[track_caller]
pub fn save_lists_at<T: Float>(
    starts: &Array<T, 2>,
    times: &Times<T>,
    trajectory: impl Fn(Val<usize>, &[Val<T>]) -> ListTrajectory<T>,
) -> ListRecord<T> {
    let (caller, [count, len], saves) = (Location::caller(), starts.shape(), times.most);
    let (rows, ends) = starts.device().range(count).collect_rows((saves + 1) * len, T::of(f64::NAN), |number, row| {
        let ListTrajectory(problem) = trajectory(number, &starts.list_at(number));
        of_length("a trajectory's state", problem.y0.clone(), len);
        let push = |end, y: &[Val<T>]| y.iter().fold(end, |end, &component| row.push(end, component));
        let ((end, filled), last) = saved(&problem, &problem.ahead(times, caller), row.start(), &push);
        let blanks = Seq::<Val<usize>>::range(filled * len, saves * len);
        let (solution, last) = listed(last);
        (push(blanks.fold(end, |end, _| row.push(end, constant::<T>(f64::NAN))), &last), solution)
    });
    let all = rows.items.reshape([count, saves + 1, len]);
    ListRecord { states: all.slice((.., ..saves, ..)), ends, last: all.slice((.., saves.., ..)).reshape([count, len]) }
}

/// Solves the `trajectory` of each of `inputs`, and keeps the time and the state at its start and after each accepted
/// step, up to `capacity` of them.
#[track_caller]
pub fn record_steps<P: Element, const R: usize, T: Float, Y: Components<T>>(
    inputs: &Array<P, R>,
    capacity: usize,
    trajectory: impl Fn(P::Val) -> Trajectory<T, Y>,
) -> Record<(T, Y::Host), T, Y::Host> {
    let (rows, ends) = inputs.collect_rows(capacity, not_numbers::<(T, Y::Host)>(), |input, row| {
        let run = TimeLoop::new(&trajectory(input).problem, Looks::Anywhere);
        let push = |end, t, y: &[Val<T>]| row.push(end, (t, Y::from_components(y)));
        let first = push(row.start(), run.start.state.progress.t, &run.start.y);
        let (end, last) = run.fold(first, &|end, step| push(end, step.state.progress.t, &step.y));
        (end, typed::<T, Y>(last))
    });
    Record { rows, ends }
}

/// Solves the `trajectory` of each of `inputs`, and keeps the first `capacity` times at which events fire. Each comes with
/// the state before any reset, and with a bit for each event that fired.
#[track_caller]
pub fn record_events<P: Element, const R: usize, T: Float, Y: Components<T>>(
    inputs: &Array<P, R>,
    capacity: usize,
    trajectory: impl Fn(P::Val) -> Trajectory<T, Y>,
) -> Record<(T, Y::Host, u32), T, Y::Host> {
    let (rows, ends) = inputs.collect_rows(capacity, (T::of(f64::NAN), not_numbers::<Y::Host>(), 0), |input, row| {
        let run = TimeLoop::new(&trajectory(input).problem, Looks::Anywhere);
        let push = |end: RowEndVal, ProgressVal { t, fired, .. }: ProgressVal<T>, y: &[Val<T>]| -> RowEndVal {
            cond(fired.ne(lit(0)), || row.push(end, (t, Y::from_components(y), fired)), || end)
        };
        // A jump at the start may fire some.
        let first = push(row.start(), run.start.state.progress, &run.start.y);
        let (end, last) = run.fold(first, &|end, step| push(end, step.state.progress, &step.y));
        (end, typed::<T, Y>(last))
    });
    Record { rows, ends }
}
