//! Many solves of one model, from host data to host data.

mod list;
mod split;
mod statistics;

use std::ops::{ControlFlow, Range};
use std::panic::Location;

use foldwork::{Array, Components, Device, Element, Error, Float, IntoVal, Result, Val, eval, val, zip};

use super::problem::Problem;
use super::{Solution, Solver, Times, Trajectory, save_at};
use crate::blamed;
pub use list::ListEnsemble;
use statistics::{Moments, counted_saves, quantiles_of};

/// A batch has at most this many members, so that progress shows, and takes at most this fraction of the device's
/// memory.
const MAX_BATCH: usize = 1 << 18;
const MEMORY_SHARE: usize = 16;

type Model<'a, T, Y, P> = dyn Fn(Val<T>, <Y as Element>::Val, <P as Element>::Val) -> <Y as Element>::Val + 'a;

/// What adds to the problem of a member, given its parameters.
type Additions<'a, T, P> = dyn AddsTo<T, <P as Element>::Val> + 'a;

/// The struct has no bound on `T`, which a closure's type would need.
trait AddsTo<T, P> {
    fn add(&self, problem: Problem<T>, p: P) -> Problem<T>
    where
        T: Float;
}

impl<T: Float, P, F: Fn(Problem<T>, P) -> Problem<T>> AddsTo<T, P> for F {
    fn add(&self, problem: Problem<T>, p: P) -> Problem<T> {
        self(problem, p)
    }
}

/// Some members' states at the save times, and their ends.
type Lazy<T, Y> = (Array<Y, 2>, Array<Solution<T, Y>>);

/// Solves `y' = model(t, y, p)` for many initial states or parameters, and saves each at the same times.
///
/// It works in batches, so the results need not fit on the device. The size of a batch changes no bit of them.
///
/// ```
/// # use foldwork::prelude::*;
/// let (solver, rates) = (Solver::<f64>::new(Method::Tsit5), [1.0, 2.0, 3.0]);
/// let decays = Ensemble::new(solver, &[1.0], &rates, &[0.0, 0.5, 1.0], |_t, y, k| -k * y);
/// let run = decays.run(&foldwork::device::best()?, &[0.5])?;
/// assert_eq!((run.summary.successes, run.trajectory(1).len()), (3, 3));
/// assert!((run.quantiles[0][2] - (-2f64).exp()).abs() < 1e-5);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[must_use]
pub struct Ensemble<'a, T, Y: Element, P: Element> {
    solver: Solver<T>,
    initial_states: &'a [Y],
    parameters: &'a [P],
    times: &'a [T],
    model: Box<Model<'a, T, Y, P>>,
    additions: Vec<Box<Additions<'a, T, P>>>,
    batch_size: Option<usize>,
    progress: Box<dyn FnMut(usize, usize) -> ControlFlow<()> + 'a>,
}

impl<T: Float, Y: Element, P: Element> std::fmt::Debug for Ensemble<'_, T, Y, P> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Ensemble").field("solver", &self.solver).field("times", &self.times).finish_non_exhaustive()
    }
}

/// The statistics of an [`Ensemble`] at each save time. A member that fails is left out at all of them, and one that an
/// event stops at those after that.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Summary<Y> {
    /// The mean of each component, or NaN if no member succeeded.
    pub mean: Vec<Y>,
    /// The mean squared distance of each component from its mean.
    pub variance: Vec<Y>,
    /// How many members reached the last time, or an event that stops them.
    pub successes: usize,
    /// How many did not.
    pub failures: usize,
    /// Whether it was cancelled with members left. The results then cover those before them.
    pub is_cancelled: bool,
}

impl<Y: Element> Summary<Y> {
    /// The summary of the first `done` of `count` members.
    #[track_caller]
    fn of<T: Float>(moments: Moments<Y>, done: usize, count: usize) -> Result<Self>
    where
        Y::Val: Components<T>,
    {
        let (successes, mean, variance) = moments.finish()?;
        Ok(Self { mean, variance, successes, failures: done - successes, is_cancelled: done < count })
    }
}

/// All the results of an [`Ensemble`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Run<T, Y> {
    /// Each member's states at the save times, one member after another. Times that it did not reach have NaN.
    pub states: Vec<Y>,
    /// Each member's status, counts of steps, and last good time and state.
    pub ends: Vec<Solution<T, Y>>,
    /// The mean and the variance.
    pub summary: Summary<Y>,
    /// For each level asked for, each component's quantile at each save time. It is linear between the sorted values.
    pub quantiles: Vec<Vec<Y>>,
}

impl<T, Y> Run<T, Y> {
    /// One member's states at the save times.
    pub fn trajectory(&self, member: usize) -> &[Y] {
        &self.states[member * self.summary.mean.len()..][..self.summary.mean.len()]
    }
}

/// Some consecutive members of an [`Ensemble`], still on the device.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Batch<T, Y> {
    /// Their numbers.
    pub members: Range<usize>,
    /// A row of saved states for each.
    pub states: Array<Y, 2>,
    /// Where each ended.
    pub ends: Array<Solution<T, Y>>,
}

/// Every combination of a value from each of `axes`, with the last changing fastest.
pub fn grid<T: Copy, const N: usize>(axes: [&[T]; N]) -> Vec<[T; N]> {
    let combinations = |axes: &[&[T]]| axes.iter().map(|axis| axis.len()).product::<usize>();
    let point = |number: usize| std::array::from_fn(|k| axes[k][number / combinations(&axes[k + 1..]) % axes[k].len()]);
    (0..combinations(&axes)).map(point).collect()
}

impl<'a, T: Float, Y: Element<Val: Components<T>>, P: Element> Ensemble<'a, T, Y, P> {
    /// There is a member for each of `initial_states` with the matching one of `parameters`, and a list of one serves
    /// all. Each runs from the first of `times` to the last.
    pub fn new<D: IntoVal<Y::Val>>(
        solver: Solver<T>,
        initial_states: &'a [Y],
        parameters: &'a [P],
        times: &'a [T],
        model: impl Fn(Val<T>, Y::Val, P::Val) -> D + 'a,
    ) -> Self {
        let (model, progress) =
            (Box::new(move |t, y, p| model(t, y, p).into_val()), Box::new(|_, _| ControlFlow::Continue(())));
        Self { solver, initial_states, parameters, times, model, additions: Vec::new(), batch_size: None, progress }
    }

    /// Has `add` give each member's trajectory its events, stops, jumps, tolerances or mass matrix, given its parameters. A member's
    /// [`row`](Trajectory::row) of ragged times is its number.
    ///
    /// ```
    /// # use foldwork::prelude::*;
    /// let dev = foldwork::device::best()?;
    /// let doses = Times::ragged(&dev, &[vec![0.0, 1.0], vec![0.5]])?;
    /// let patients = Ensemble::new(Solver::<f64>::default(), &[0.0], &[10.0, 30.0], &[0.0, 2.0], |_t, _drug, _dose| 0.0);
    /// let run = patients.with(|body, dose| body.jumps(&doses, |_, _t, drug| drug + dose)).run(&dev, &[])?;
    /// assert_eq!(run.states, [0.0, 20.0, 0.0, 30.0]);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    pub fn with(mut self, add: impl Fn(Trajectory<T, Y::Val>, P::Val) -> Trajectory<T, Y::Val> + 'a) -> Self {
        self.additions.push(Box::new(move |problem: Problem<T>, p| add(Trajectory::of(problem), p).problem));
        self
    }

    /// The most members to solve at once, rounded down to a power of two. By default it follows the device's memory.
    pub fn batch_size(self, members: usize) -> Self {
        Self { batch_size: Some(members), ..self }
    }

    /// After each batch, calls `report` with how many members are done and how many there are. `Break` cancels the
    /// rest.
    pub fn progress(self, report: impl FnMut(usize, usize) -> ControlFlow<()> + 'a) -> Self {
        Self { progress: Box::new(report), ..self }
    }

    /// Solves every member and brings all its states to the host. `levels`, from 0 to 1, are the quantiles wanted.
    #[track_caller]
    pub fn run(self, dev: &Device, levels: &[f64]) -> Result<Run<T, Y>> {
        check_levels(levels)?;
        let (mut states, mut ends, mut counts, times) = (Vec::new(), Vec::new(), Vec::new(), self.times);
        let mut only_batch = None;
        let caller = Location::caller();
        let summary = self.stream(dev, |batch| {
            states.append(&mut batch.states.to_vec()?);
            ends.append(&mut batch.ends.to_vec()?);
            counts.append(&mut counted_saves(times, &batch.ends)?.to_vec()?);
            only_batch = (batch.members.start == 0).then_some(batch.states);
            Ok(())
        });
        let summary = summary.map_err(|error| blamed(error, caller))?;
        let quantiles = quantiles_of(dev, (&states, only_batch), &counts, times.len(), levels)?;
        Ok(Run { states, ends, summary, quantiles })
    }

    /// Solves every member, and hands each batch to `take`, which may read what it wants of it. Nothing else is kept,
    /// so the results need not fit on the host either. An error from `take` ends the run.
    #[track_caller]
    pub fn stream<E: From<Error>>(
        mut self,
        dev: &Device,
        mut take: impl FnMut(Batch<T, Y>) -> Result<(), E>,
    ) -> Result<Summary<Y>, E> {
        let (count, times) = (self.count()?, Times::new(dev, self.times)?);
        let size = self.batch_len(dev);
        let (mut moments, mut done) = (Moments::new(dev, self.times.len()), 0);
        while done < count {
            let members = done..count.min(done.saturating_add(size));
            let (states, ends) = eval(self.solve(dev, &times, members.clone())?)?;
            moments.add(&states, &counted_saves(self.times, &ends)?)?;
            done = members.end;
            take(Batch { members, states, ends })?;
            if (self.progress)(done, count).is_break() {
                break;
            }
        }
        Ok(Summary::of(moments, done, count)?)
    }

    fn batch_len(&self, dev: &Device) -> usize {
        let member_bytes = size_of::<(Y, Y, usize)>() * self.times.len() + size_of::<(P, Solution<T, Y>)>();
        batch_len(dev, self.batch_size, member_bytes)
    }

    /// The lazy results of some `members`.
    #[track_caller]
    fn solve(&self, dev: &Device, times: &Times<T>, members: Range<usize>) -> Result<Lazy<T, Y>> {
        let inputs = zip(part(dev, self.initial_states, &members)?, part(dev, self.parameters, &members)?);
        let (t0, t1) = (self.times[0], self.times[self.times.len() - 1]);
        let saved = save_at(&inputs.enumerate(), times, |(member, (y0, p))| {
            let own = self.solver.trajectory::<Y::Val, _>(y0, val(t0), val(t1), |t, y| (self.model)(t, y, p));
            let own = own.row(member + members.start).problem;
            Trajectory::<T, Y::Val>::of(self.additions.iter().fold(own, |own, addition| addition.add(own, p)))
        });
        Ok((saved.rows.items, saved.ends))
    }

    /// The number of members, if all is well.
    #[track_caller]
    fn count(&self) -> Result<usize> {
        count_members(&self.solver, [self.initial_states.len(), self.parameters.len()], self.times, self.batch_size)
    }
}

/// The number of members in a batch, which is a power of two.
fn batch_len(dev: &Device, wanted: Option<usize>, member_bytes: usize) -> usize {
    1 << wanted.unwrap_or((dev.memory() / MEMORY_SHARE / member_bytes).clamp(1, MAX_BATCH)).ilog2()
}

/// The number of members for so many initial states and parameters, if all is well.
#[track_caller]
fn count_members<T: Float>(
    solver: &Solver<T>,
    [states, parameters]: [usize; 2],
    times: &[T],
    batch_size: Option<usize>,
) -> Result<usize> {
    let mistake = if states != parameters && states != 1 && parameters != 1 {
        Some(format!(
            "there are {states} initial states and {parameters} parameters; give as many of each, or one of either"
        ))
    } else if times.is_empty() {
        Some("an ensemble needs at least one time, at which it starts".into())
    } else if batch_size == Some(0) {
        Some("a batch must have at least one member".into())
    } else {
        solver.mistake([times[0], times[times.len() - 1]])
    };
    match mistake {
        Some(mistake) => Err(Error::invalid_argument(mistake)),
        None => Ok(if states == 1 { parameters } else { states }),
    }
}

#[track_caller]
fn check_levels(levels: &[f64]) -> Result<()> {
    match levels.iter().find(|level| !(0.0..=1.0).contains(*level)) {
        Some(level) => {
            Err(Error::invalid_argument(format!("the level of a quantile is {level}, but it must be from 0 to 1")))
        }
        None => Ok(()),
    }
}

/// The `members` of a list, or as many copies of its one item.
#[track_caller]
fn part<E: Element>(dev: &Device, list: &[E], members: &Range<usize>) -> Result<Array<E>> {
    if let &[only] = list { Ok(dev.full(members.len(), only)) } else { dev.array(&list[members.clone()]) }
}
