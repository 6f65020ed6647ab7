//! An ensemble whose states and parameters have lengths that come from data.

use std::ops::{ControlFlow, Range};
use std::panic::Location;

use foldwork::{Array, Device, Error, Float, Result, Val, eval, val};

use super::statistics::{Moments, counted_saves, quantiles_of};
use super::{Run, Summary, batch_len, check_levels, count_members};
use crate::blamed;
use crate::ode::{ListRecord, ListTrajectory, Solution, Solver, Times, save_lists_at};

type Model<'a, T> = dyn Fn(Val<T>, &[Val<T>], &[Val<T>]) -> Vec<Val<T>> + 'a;
type Additions<'a, T> = dyn Fn(ListTrajectory<T>, &[Val<T>]) -> ListTrajectory<T> + 'a;

/// An [`Ensemble`](super::Ensemble) whose states and parameters are [lists](foldwork::list). Each method does what its namesake there does.
///
/// ```
/// # use foldwork::{ode::ListEnsemble, prelude::*};
/// let (starts, rates) = ([vec![1.0, 2.0]], [vec![1.0, 0.0], vec![3.0, 0.0]]);
/// let decays = ListEnsemble::new(Solver::<f64>::default(), &starts, &rates, &[0.0, 1.0], |_t, y, k| {
///     y.iter().zip(k).map(|(&y, &k)| -k * y).collect()
/// });
/// let run = decays.run(&foldwork::device::best()?, &[])?;
/// assert!((run.trajectory(1)[1][0] - (-3f64).exp()).abs() < 1e-5 && run.summary.mean[1][1] == 2.0);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[must_use]
pub struct ListEnsemble<'a, T: Float> {
    solver: Solver<T>,
    initial_states: &'a [Vec<T>],
    parameters: &'a [Vec<T>],
    times: &'a [T],
    model: Box<Model<'a, T>>,
    additions: Vec<Box<Additions<'a, T>>>,
    batch_size: Option<usize>,
    progress: Box<dyn FnMut(usize, usize) -> ControlFlow<()> + 'a>,
}

impl<T: Float> std::fmt::Debug for ListEnsemble<'_, T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ListEnsemble").field("solver", &self.solver).field("times", &self.times).finish_non_exhaustive()
    }
}

/// The length that all of `lists` have.
#[track_caller]
fn common_len<T>(what: &str, lists: &[Vec<T>]) -> Result<usize> {
    let len = lists.first().map_or(0, Vec::len);
    match lists.iter().position(|list| list.len() != len) {
        Some(k) => {
            Err(Error::invalid_argument(format!("member {k} has {} {what}, but the first has {len}", lists[k].len())))
        }
        None => Ok(len),
    }
}

/// A row for each of the `members` of `lists`, or as many copies of the only one.
#[track_caller]
fn part<T: Float>(dev: &Device, lists: &[Vec<T>], members: &Range<usize>) -> Result<Array<T, 2>> {
    let own = if lists.len() == 1 { lists } else { &lists[members.clone()] };
    Ok(dev.array(&own.concat())?.reshape([own.len(), lists[0].len()]).broadcast([members.len(), lists[0].len()]))
}

/// `numbers` as `count` lists of one length.
fn cut<T: Copy>(numbers: &[T], count: usize) -> Vec<Vec<T>> {
    (0..count).map(|k| numbers[k * (numbers.len() / count)..][..numbers.len() / count].to_vec()).collect()
}

impl<'a, T: Float> ListEnsemble<'a, T> {
    /// There is a member for each of `initial_states` with the matching one of `parameters`, and a list of one serves all.
    pub fn new(
        solver: Solver<T>,
        initial_states: &'a [Vec<T>],
        parameters: &'a [Vec<T>],
        times: &'a [T],
        model: impl Fn(Val<T>, &[Val<T>], &[Val<T>]) -> Vec<Val<T>> + 'a,
    ) -> Self {
        let (model, progress) = (Box::new(model), Box::new(|_, _| ControlFlow::Continue(())));
        Self { solver, initial_states, parameters, times, model, additions: Vec::new(), batch_size: None, progress }
    }

    /// Has `add` give each member's trajectory its events, jumps and the like.
    ///
    /// ```
    /// # use foldwork::{ode::ListEnsemble, prelude::*};
    /// // Each body falls at its own speed, until it lands.
    /// let (heights, speeds) = ([vec![6.0]], [vec![2.0], vec![3.0]]);
    /// let falls = ListEnsemble::new(Solver::<f64>::default(), &heights, &speeds, &[0.0, 10.0], |_t, _y, speed| vec![-speed[0]]);
    /// let run = falls.with(|fall, _speed| fall.stop_when(Crossing::Falling, |_t, y| y[0])).run(&foldwork::device::best()?, &[])?;
    /// assert!((run.ends[0].t - 3.0).abs() + (run.ends[1].t - 2.0).abs() < 1e-9);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    pub fn with(mut self, add: impl Fn(ListTrajectory<T>, &[Val<T>]) -> ListTrajectory<T> + 'a) -> Self {
        self.additions.push(Box::new(add));
        self
    }

    /// The most members to solve at once, rounded down to a power of two. See [`progress`](Self::progress).
    pub fn batch_size(self, members: usize) -> Self {
        Self { batch_size: Some(members), ..self }
    }

    /// After each batch, calls `report` with how many members are done and how many there are. `Break` cancels the rest.
    ///
    /// ```
    /// # use foldwork::{ode::ListEnsemble, prelude::*};
    /// # use std::ops::ControlFlow;
    /// let (starts, rates) = ([vec![1.0]], vec![vec![2.0]; 10]);
    /// let decays = ListEnsemble::new(Solver::<f64>::default(), &starts, &rates, &[0.0, 1.0], |_t, y, k| vec![-k[0] * y[0]]);
    /// let until_half = |done, count| if 2 * done < count { ControlFlow::Continue(()) } else { ControlFlow::Break(()) };
    /// let run = decays.batch_size(2).progress(until_half).run(&foldwork::device::best()?, &[])?;
    /// assert!(run.summary.is_cancelled && run.ends.len() == 6);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    pub fn progress(self, report: impl FnMut(usize, usize) -> ControlFlow<()> + 'a) -> Self {
        Self { progress: Box::new(report), ..self }
    }

    /// Solves every member and brings all its states to the host. `levels`, from 0 to 1, are the quantiles wanted.
    #[track_caller]
    pub fn run(self, dev: &Device, levels: &[f64]) -> Result<Run<T, Vec<T>>> {
        let caller = Location::caller();
        self.solve_all(dev, levels).map_err(|error| blamed(error, caller))
    }

    fn solve_all(mut self, dev: &Device, levels: &[f64]) -> Result<Run<T, Vec<T>>> {
        check_levels(levels)?;
        let count = count_members(
            &self.solver,
            [self.initial_states.len(), self.parameters.len()],
            self.times,
            self.batch_size,
        )?;
        let (len, saves) = (common_len("components", self.initial_states)?, self.times.len());
        let each = size_of::<(T, T, usize)>() * (saves + 2) * len
            + size_of::<T>() * common_len("parameters", self.parameters)?;
        let (size, times) = (batch_len(dev, self.batch_size, each.max(1)), Times::new(dev, self.times)?);

        // Each component at each time is a column of its own.
        let (mut moments, mut numbers, mut ends, mut counts) =
            (Moments::new(dev, saves * len), Vec::new(), Vec::new(), Vec::new());
        for members in (0..count).step_by(size).map(|first| first..count.min(first.saturating_add(size))) {
            let record = self.solve(dev, &times, &members)?;
            let (states, last, own) =
                eval((record.states.reshape([members.len(), saves * len]), record.last, record.ends))?;
            let counted = counted_saves(self.times, &own)? * len;
            moments.add(&states, &counted)?;
            numbers.append(&mut states.to_vec()?);
            counts.append(&mut counted.to_vec()?);
            for (end, y) in own.to_vec()?.into_iter().zip(cut(&last.to_vec()?, members.len())) {
                ends.push(Solution::with(end, y));
            }
            if (self.progress)(members.end, count).is_break() {
                break;
            }
        }
        let (_, mean, variance) = moments.finish()?;
        let successes = ends.iter().filter(|end| end.status.is_ok()).count();
        let summary = Summary {
            mean: cut(&mean, saves),
            variance: cut(&variance, saves),
            successes,
            failures: ends.len() - successes,
            is_cancelled: ends.len() < count,
        };
        let quantiles = quantiles_of::<T, T>(dev, (&numbers, None), &counts, saves * len, levels)?;
        let quantiles = quantiles.iter().map(|level| cut(level, saves)).collect();
        Ok(Run { states: cut(&numbers, ends.len() * saves), ends, summary, quantiles })
    }

    fn solve(&self, dev: &Device, times: &Times<T>, members: &Range<usize>) -> Result<ListRecord<T>> {
        let (parameters, span) =
            (part(dev, self.parameters, members)?, [self.times[0], self.times[self.times.len() - 1]]);
        Ok(save_lists_at(&part(dev, self.initial_states, members)?, times, |member, y0| {
            let p = parameters.list_at(member);
            let own = self.solver.list_trajectory(y0, val(span[0]), val(span[1]), |t, y| (self.model)(t, y, &p));
            self.additions.iter().fold(own.row(member + members.start), |own, add| add(own, &p))
        }))
    }
}
