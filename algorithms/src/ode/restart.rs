//! What happens to a state where the solve starts afresh: at its start, at a forced stop and after an event. It takes any jumps, and is
//! made to meet any constraints.

use foldwork::{Float, Val, list, lit, select};

use super::interval::just_after;
use super::problem::Problem;
use super::{Status, StatusVal, events};
use crate::floats::{Vector, all_finite, constant};

/// `Success` unless the solve ends here, and the state.
pub(super) type Standing<T> = (StatusVal, Vector<T>);

pub(super) struct Jumped<T> {
    pub standing: Standing<T>,
    /// The bits of the events whose conditions have moved, and of those that have crossed zero.
    pub moved: Val<u32>,
    pub fired: Val<u32>,
}

/// What `change` makes of a state with which the solve goes on. If that is not finite, it ends with the state before.
fn changed<T: Float>(old: &Standing<T>, change: impl Fn(&[Val<T>]) -> Standing<T>) -> Standing<T> {
    let new = || {
        let (status, y) = change(&old.1);
        let status: StatusVal = select(status.is_ok() & !all_finite(&y), lit(Status::NotFinite), status);
        (status, list::select(status.is(lit(Status::Success)), &y, &old.1))
    };
    list::cond(old.0.is(lit(Status::Success)) & all_finite(&old.1), new, || old.clone())
}

impl<T: Float> Problem<T> {
    /// The [`origin`](super::interval::Interval::origin) of every step.
    pub fn origin(&self) -> Option<Val<T>> {
        (!self.stops.is_empty()).then_some(self.t0)
    }

    /// The time at which to sample the right-hand side as a step leaves `t`. At a forced stop that may have jumped.
    pub fn leaving(&self, t: Val<T>) -> Val<T> {
        self.origin().map_or(t, |t0| just_after(t, self.t1 - t, t0))
    }

    /// The first forced stop after `t`, or else the infinity that time runs to.
    pub fn stop_after(&self, t: Val<T>) -> Val<T> {
        let never = constant::<T>(f64::INFINITY).copysign(self.t1 - self.t0);
        self.stops.iter().fold(never, |first, (times, _)| times.next(times.after(t), first))
    }

    pub fn corrected(&self, t: Val<T>, old: Standing<T>) -> Standing<T> {
        let Some(mass) = &self.f.mass else { return old };
        changed(&old, |y| {
            let (is_met, y) = mass.consistent(&self.f, &self.solver, self.leaving(t), y);
            (select(is_met, lit(Status::Success), lit(Status::Inconsistent)), y)
        })
    }

    pub fn has_jumps(&self) -> bool {
        self.stops.iter().any(|(_, jump)| jump.is_some())
    }

    /// After the jumps at `t`, and the events that they cause but for those that are `muted`. It has yet to be [corrected](Self::corrected).
    pub fn jumped(&self, t: Val<T>, old: Standing<T>, muted: Val<u32>) -> Jumped<T> {
        let jumps = |y: &[Val<T>]| {
            let lists = self.stops.iter().filter_map(|(times, jump)| Some((times, jump.as_ref()?)));
            let y = lists.fold(y.to_vec(), |y, (times, jump)| {
                let due = times.onward(times.from(t)).take_while(|(_, time)| time.eq(t) & t.ne(self.t1));
                list::fold(&due, &y, |y, at| jump.call(&(at, y)))
            });
            (lit(Status::Success), y)
        };
        let new = changed(&old, jumps);
        if self.events.is_empty() {
            return Jumped { standing: new, moved: lit(0), fired: lit(0) };
        }
        // A constraint may move a condition at any forced stop.
        let new = self.corrected(t, new);
        let (moved, fired, reset) = events::across_jump(&self.events, t, [&old.1, &new.1], muted);
        let (status, y) = changed(&new, |_| reset.clone());
        Jumped { standing: (status, list::select(status.is(lit(Status::Success)), &y, &old.1)), moved, fired }
    }
}
