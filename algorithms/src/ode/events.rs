//! Events: where a function of the state crosses zero.
//!
//! An event is located on the far side of its crossing, so the next step does not meet it again. A reset that turns the
//! function back leaves it on that side, by a rounding error. It is then *rebounding*: its way back across zero is no
//! event, and if it turns once more before it gets there, the resets have come too close together to resolve.

use foldwork::{Components, Float, IntoVal, Val, cond, invalid_argument, jvp, lit, select, trace_once};

use super::field::OfState;
use super::step::Piece;
use super::{StepVal, Trajectory};
use crate::floats::constant;
use crate::roots::bracket::{Sample, implicit};

/// Each has a bit of a `u32`.
const MAX_EVENTS: usize = 32;

/// Which way an event's condition must reach zero, as the solve goes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Crossing {
    /// From below.
    Rising,
    /// From above.
    Falling,
    /// From either side.
    Either,
}

#[derive(Clone)]
pub(super) struct Event<T, Y> {
    crossing: Crossing,
    condition: OfState<T, Y, Val<T>>,
    stops: bool,
    reset: Option<OfState<T, Y, Y>>,
}

/// An *event* happens where `condition(t, y)` crosses zero. It is located on the dense output, and ends the step. A
/// trajectory may have 32, numbered from 0 as they are added. A condition that is zero at the start does not fire there.
///
/// Each quarter of a step is searched for one turning point of the condition, so two crossings in one step are both
/// found. More than that within a quarter may be missed; set a [`max_step`](super::Solver::max_step) for a condition
/// that changes much faster than the state.
impl<T: Float, Y: Components<T>> Trajectory<T, Y> {
    /// Adds an event that ends the solve, with [`Status::Stopped`](super::Status::Stopped).
    ///
    /// ```
    /// # use foldwork::prelude::*;
    /// let solver = Solver::<f64>::new(Method::Tsit5);
    /// let landings = foldwork::device::cpu().array(&[3.0])?.map(|speed| {
    ///     let thrown = solver.trajectory([val(0.0), speed], 0.0, 10.0, |_t, [_, v]| [v, val(-2.0)]);
    ///     thrown.stop_when(Crossing::Falling, |_t, [height, _]| height).end().t
    /// });
    /// assert!((landings.to_vec()?[0] - 3.0).abs() < 1e-12);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn stop_when<C: IntoVal<Val<T>>>(self, crossing: Crossing, condition: impl Fn(Val<T>, Y) -> C) -> Self {
        self.with_event(Event { stops: true, ..Event::new(crossing, condition) })
    }

    /// Adds an event after which the solve goes on from `reset(t, y)`. Events that fire together reset in their order.
    #[track_caller]
    pub fn reset_when<C: IntoVal<Val<T>>, R: IntoVal<Y>>(
        self,
        crossing: Crossing,
        condition: impl Fn(Val<T>, Y) -> C,
        reset: impl Fn(Val<T>, Y) -> R,
    ) -> Self {
        self.with_event(Event { reset: Some(trace_once(|(t, y)| reset(t, y))), ..Event::new(crossing, condition) })
    }

    /// Adds an event that only shows in [`Step::fired`](super::Step::fired) and [`record_events`](super::record_events).
    #[track_caller]
    pub fn mark_when<C: IntoVal<Val<T>>>(self, crossing: Crossing, condition: impl Fn(Val<T>, Y) -> C) -> Self {
        self.with_event(Event::new(crossing, condition))
    }

    fn with_event(mut self, event: Event<T, Y>) -> Self {
        if self.events.len() == MAX_EVENTS {
            invalid_argument(format!("a trajectory may have at most {MAX_EVENTS} events"));
        } else {
            self.events.push(event);
        }
        self
    }
}

impl<T: Float, Y: Components<T>> Event<T, Y> {
    #[track_caller]
    fn new<C: IntoVal<Val<T>>>(crossing: Crossing, condition: impl Fn(Val<T>, Y) -> C) -> Self {
        Self { crossing, condition: trace_once(|(t, y)| condition(t, y)), stops: false, reset: None }
    }

    /// The condition and its rate of change at a state that has this `slope`.
    fn trend(&self, t: Val<T>, y: Y, slope: Y) -> Sample<T> {
        jvp::<(Val<T>, Y), Val<T>, _>(&*self.condition, (t, y), (constant::<T>(1.0), slope))
    }

    /// The first crossing in `step`. `rebound` is the side from which the condition is rebounding, or zero.
    fn search(&self, step: &StepVal<T, Y::Host>, rebound: Val<T>) -> Finding<T> {
        let (zero, g) = (constant::<T>(0.0), |t| {
            jvp::<Val<T>, Val<T>, _>(|t| (self.condition)((t, step.at(t))), t, constant::<T>(1.0))
        });
        let classify = |(rebound, ..): (Val<T>, Val<bool>, Val<bool>, Piece<T>),
                        piece @ ([(_, a), (_, b)], slope): Piece<T>| {
            let [rises, falls] = [a.lt(zero) & b.ge(zero), a.gt(zero) & b.le(zero)];
            let crosses = match self.crossing {
                Crossing::Rising => rises,
                Crossing::Falling => falls,
                Crossing::Either => rises | falls,
            };
            let still: Val<T> = select((b * rebound).lt(zero), zero, rebound);
            (still, crosses & rebound.eq(zero), (slope * still).gt(zero), piece)
        };
        let nothing = (rebound, lit(false), lit(false), ([(step.t, zero); 2], zero));
        let first = step.pieces(&g).scan(nothing, classify).find(|(_, crosses, is_stuck, _)| crosses | is_stuck);
        let (_, crosses, is_stuck, (bracket @ [(start, before), _], _)) = first.unwrap_or(nothing);
        let t = cond(crosses, || implicit(&g, step.locate(&g, bracket).0), || start);
        Finding { crosses, is_stuck, t, start, side: -before.signum() }
    }
}

/// What one event does in a step. If it does nothing, the times are the step's end.
struct Finding<T> {
    crosses: Val<bool>,
    is_stuck: Val<bool>,
    t: Val<T>,
    /// The start of the piece that holds the crossing.
    start: Val<T>,
    /// The sign of the condition beyond the crossing.
    side: Val<T>,
}

/// The bits of the events that are rebounding from above zero, and from below.
pub(super) type Rebounds = [Val<u32>; 2];

/// What the events make of a step.
pub(super) struct Outcome<T, Y> {
    pub t: Val<T>,
    /// The state before the resets, and after them.
    pub y: [Y; 2],
    pub fired: Val<u32>,
    pub rebounds: Rebounds,
    pub stops: Val<bool>,
    pub chatters: Val<bool>,
}

/// Cuts `step` at its first event. `f` is the right-hand side.
pub(super) fn handle<T: Float, Y: Components<T>>(
    events: &[Event<T, Y>],
    f: impl Fn(Val<T>, Y) -> Y,
    step: &StepVal<T, Y::Host>,
    rebounds: Rebounds,
) -> Outcome<T, Y> {
    let (zero, sign) = (constant::<T>(0.0), (step.t - step.t0).signum());
    let is_before = |a: Val<T>, b: Val<T>| (a * sign).lt(b * sign);
    let rebound = |k: usize| {
        let [above, below] = rebounds.map(|bits| (bits >> lit(k as u32) & lit(1)).cast::<T>());
        if events.iter().any(|event| event.reset.is_some()) { above - below } else { zero }
    };
    let findings: Vec<Finding<T>> =
        events.iter().enumerate().map(|(k, event)| event.search(step, rebound(k))).collect();
    let t = findings.iter().fold(step.t, |t, finding| select(is_before(finding.t, t), finding.t, t));
    let before = step.at(t);

    let mut outcome =
        Outcome { t, y: [before; 2], fired: lit(0), rebounds: lit([0; 2]), stops: lit(false), chatters: lit(false) };
    let mut fires = Vec::new();
    for (k, (event, finding)) in (0u32..).zip(events.iter().zip(&findings)) {
        // One that was located a rounding error later may be across already.
        let is_across = is_before(finding.start, t) & ((event.condition)((t, before)) * finding.side).ge(zero);
        let does_fire = finding.crosses & (finding.t.eq(t) | is_across);
        outcome.fired |= does_fire.cast::<u32>() << lit(k);
        outcome.stops |= does_fire & lit(event.stops);
        outcome.chatters |= finding.is_stuck & finding.t.eq(t);
        if let Some(reset) = &event.reset {
            outcome.y[1] = cond(does_fire, || reset((t, outcome.y[1])), || outcome.y[1]);
        }
        fires.push(does_fire);
    }
    if events.iter().all(|event| event.reset.is_none()) {
        return outcome;
    }
    for (k, event) in events.iter().enumerate() {
        let (side, after) = (findings[k].side, outcome.y[1]);
        let turns_back = || {
            let (is, rate) = event.trend(t, after, f(t, after));
            let (was, old_rate) = event.trend(t, before, jvp::<Val<T>, Y, _>(|t| step.at(t), t, constant::<T>(1.0)).1);
            (is * side).ge(zero)
                & is.abs().le(was.abs())
                & (old_rate * side * sign).gt(zero)
                & (rate * side * sign).le(zero)
        };
        let anew: Val<T> = select(cond::<Val<bool>, _, _>(fires[k], turns_back, || lit(false)), side, zero);
        let still: Val<T> = select(((event.condition)((t, after)) * rebound(k)).lt(zero), zero, rebound(k));
        let now: Val<T> = select(fires[k], anew, still);
        for (bits, is_set) in outcome.rebounds.iter_mut().zip([now.gt(zero), now.lt(zero)]) {
            *bits |= is_set.cast::<u32>() << lit(k as u32);
        }
    }
    outcome
}
