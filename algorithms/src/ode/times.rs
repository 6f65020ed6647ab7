//! Sorted lists of times on a device: one for all trajectories, or a row for each.

use std::cmp::Ordering;
use std::panic::Location;

use foldwork::extend::{ensure_for, invalid_argument};
use foldwork::{Array, Device, Error, Float, Result, Seq, Val, cond, list, lit, select, val};

use crate::floats::constant;

type Usize = Val<usize>;

/// Times at which to save a state, to stop a step or to jump, in the order in which a solve meets them.
#[derive(Clone, Debug)]
pub struct Times<T> {
    array: Array<T>,
    /// 1 if they rise, -1 if they fall, and 0 if they do neither.
    direction: T,
    /// If they are ragged, where each row starts and the last ends.
    offsets: Option<Array<usize>>,
    /// The length of the longest row.
    pub(crate) most: usize,
}

/// Which way `times` run, or what is wrong with them.
pub(super) fn direction<T: Float>(times: &[T]) -> Result<Ordering, String> {
    if let Some(position) = times.iter().position(|time| !time.is_finite()) {
        return Err(format!("time {position} is {:?}, but times must be finite", times[position]));
    }
    let mut ways = times.array_windows().map(|[a, b]| b.partial_cmp(a).expect("they are numbers"));
    let direction = ways.find(|way| way.is_ne()).unwrap_or(Ordering::Equal);
    match times.array_windows().position(|&[a, b]| if direction.is_lt() { b > a } else { b < a }) {
        Some(k) => {
            Err(format!("times must be sorted, but time {k} is {:?} and the next is {:?}", times[k], times[k + 1]))
        }
        None => Ok(direction),
    }
}

impl<T: Float> Times<T> {
    /// Copies `times` to the device. They must be finite, and rise, or fall if time runs backwards. One may repeat.
    #[track_caller]
    pub fn new(dev: &Device, times: &[T]) -> Result<Self> {
        match direction(times) {
            Ok(direction) => Self::of(dev, times, direction, None, times.len()),
            Err(mistake) => Err(Error::invalid_argument(mistake)),
        }
    }

    /// A row of times for each trajectory, which picks its own with [`row`](super::Trajectory::row). Rows may have any lengths, and must
    /// all run one way. A time's *position* counts through all of them, so it also indexes any list that is laid out as `rows.concat()` is.
    ///
    /// ```
    /// # use foldwork::prelude::*;
    /// let dev = foldwork::device::best()?;
    /// let (doses, amounts) = (Times::ragged(&dev, &[vec![0.0, 8.0, 8.0], vec![4.0]])?, dev.array(&[1.0, 2.0, 3.0, 4.0])?);
    /// let totals = dev.range(2).map(|patient| {
    ///     let body = Solver::<f64>::default().trajectory(0.0, 0.0, 24.0, |_t, _: Val<f64>| 0.0);
    ///     body.row(patient).jumps(&doses, |k, _t, drug| drug + amounts.at(k)).end().y
    /// });
    /// assert_eq!(totals.to_vec()?, [6.0, 4.0]);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn ragged(dev: &Device, rows: &[impl AsRef<[T]>]) -> Result<Self> {
        let (mut all, mut offsets, mut way) = (Vec::new(), vec![0], Ordering::Equal);
        for (number, row) in rows.iter().map(AsRef::as_ref).enumerate() {
            way = match direction(row) {
                Ok(own) if own.is_eq() || own != way.reverse() => way.then(own),
                Ok(_) => {
                    return Err(Error::invalid_argument(format!(
                        "the times of row {number} run the other way from those before"
                    )));
                }
                Err(mistake) => return Err(Error::invalid_argument(format!("in row {number}, {mistake}"))),
            };
            all.extend_from_slice(row);
            offsets.push(all.len());
        }
        let most = rows.iter().map(|row| row.as_ref().len()).max().unwrap_or(0);
        Self::of(dev, &all, way, Some(dev.array(&offsets)?), most)
    }

    #[track_caller]
    fn of(dev: &Device, times: &[T], direction: Ordering, offsets: Option<Array<usize>>, most: usize) -> Result<Self> {
        Ok(Self { array: dev.array(times)?, direction: T::of(f64::from(direction as i8)), offsets, most })
    }

    /// Inside a closure, the times as a solve from `t0` to `t1` meets them, if that has this `row`. Any mistake is an error of the line
    /// `caller`.
    pub(crate) fn ahead(
        &self,
        [t0, t1]: [Val<T>; 2],
        row: Option<Usize>,
        caller: &'static Location<'static>,
    ) -> Ahead<T> {
        // An empty span runs the way of the times.
        let span: Val<T> = select((t1 - t0).abs().gt(constant::<T>(0.0)), t1 - t0, self.direction);
        let sign = span.signum();
        let [first, end] = match (&self.offsets, row) {
            (None, _) => [lit(0), val(self.array.len())],
            (Some(offsets), Some(row)) => {
                let row = ensure_for(
                    caller,
                    row.lt(offsets.len() - 1),
                    row,
                    "these times have no row of this trajectory's number",
                );
                [row, row + lit(1)].map(|k| offsets.at_or(k, lit(0)))
            }
            (Some(_), None) => {
                invalid_argument(
                    "these times have a row for each trajectory, so call the trajectory's `row` before it takes them",
                );
                [lit(0); 2]
            }
        };
        let cause = "these times run the other way from the solve; list them in the order in which it meets them";
        let end = ensure_for(caller, (sign * self.direction).ge(constant::<T>(0.0)), end, cause);
        Ahead { array: self.array.clone(), first, end, sign }
    }
}

/// Inside a closure, some [`Times`] that are known to run the way of a solve.
#[derive(Clone)]
pub(crate) struct Ahead<T> {
    array: Array<T>,
    /// The positions of this trajectory's own.
    pub first: Usize,
    end: Usize,
    /// 1 or -1, as time runs.
    pub sign: Val<T>,
}

impl<T: Float> Ahead<T> {
    /// The times from position `first` on, with their positions.
    pub fn onward(&self, first: Usize) -> Seq<(Usize, Val<T>)> {
        Seq::range(first, self.end).map(|k| (k, self.array.at(k)))
    }

    /// The position of the first time that is not `is_behind`, by bisection.
    fn search(&self, is_behind: impl Fn(Val<T>) -> Val<bool>) -> Usize {
        let halve = |[low, high]: [Usize; 2]| {
            let middle = (low + high) >> lit(1u32);
            select(is_behind(self.array.at(middle) * self.sign), [middle + lit(1), high], [low, middle])
        };
        list::repeat_while(&[self.first, self.end], usize::MAX, |[low, high]| low.lt(*high), halve)[0]
    }

    /// The position of the first that is not before `t`.
    pub fn from(&self, t: Val<T>) -> Usize {
        self.search(|time| time.lt(t * self.sign))
    }

    /// The position of the first that is after `t`.
    pub fn after(&self, t: Val<T>) -> Usize {
        self.search(|time| time.le(t * self.sign))
    }

    /// The same, where it is known to be at `passed` or soon after.
    pub fn passed(&self, passed: Usize, t: Val<T>) -> Usize {
        passed + self.onward(passed).take_while(|(_, time)| (time * self.sign).le(t * self.sign)).count()
    }

    /// The last time, or 0 if there is none.
    pub fn last(&self) -> Val<T> {
        self.array
            .at_or(select::<Usize>(self.first.lt(self.end), self.end - lit(1), lit(usize::MAX)), constant::<T>(0.0))
    }

    /// The time at `position`, or `limit` if there is none or that comes sooner.
    pub fn next(&self, position: Usize, limit: Val<T>) -> Val<T> {
        let next: Val<T> = cond(position.lt(self.end), || self.array.at(position), || limit);
        select(((limit - next) * self.sign).gt(constant::<T>(0.0)), next, limit)
    }
}
