//! Finds the first event in a step, and applies it.

use foldwork::extend::with_slope_of;
use foldwork::{Float, Val, cond, jvp, list, lit, select};

use super::Event;
use super::rebound::{self, Rebounds};
use crate::floats::{Vector, all_finite, constant};
use crate::ode::dense::Dense;
use crate::ode::pieces::{Curve, Piece};
use crate::ode::restart::Standing;
use crate::ode::{Status, StatusVal};
use crate::roots::bracket::implicit;

/// What one event does in a step.
struct Finding<T> {
    crosses: Val<bool>,
    /// `Success`, unless the solve cannot go on.
    status: StatusVal,
    /// When it does so, or else the end of the step.
    t: Val<T>,
    /// The start of the piece that holds the crossing.
    start: Val<T>,
    /// The sign of the condition beyond the crossing.
    side: Val<T>,
    /// The side from which it is rebounding at the end of the step, if it does nothing.
    rebound: Val<T>,
}

/// After a piece: the side from which the condition is rebounding, whether it crosses, whether it is stuck, and the piece.
type Reading<T> = (Val<T>, Val<bool>, Val<bool>, Piece<T>);

impl<T: Float> Event<T> {
    /// The first crossing in a `step` that lasts until `end`.
    /// `rebound` is the side from which the condition is rebounding, or zero.
    fn search(&self, step: &Dense<T>, end: Val<T>, rebound: Val<T>) -> Finding<T> {
        let zero = constant::<T>(0.0);
        let g = |t| jvp::<Val<T>, Val<T>, _>(|t| self.condition.at(t, &step.at(t))[0], t, constant::<T>(1.0));
        let read = |(rebound, ..): Reading<T>, piece @ ([(_, a), (_, b)], slope): Piece<T>| {
            let crosses = self.crosses(a, b);
            let is_back = (b * rebound).lt(zero);
            let is_stuck = !is_back & (slope * rebound).gt(zero);
            (
                select::<Val<T>>(is_back | is_stuck, zero, rebound),
                crosses & rebound.eq(zero),
                is_stuck & lit(self.resets()),
                piece,
            )
        };
        let ends = |(_, crosses, is_stuck, ([_, (_, b)], _)): Reading<T>| crosses | is_stuck | b.is_nan();
        let first: Reading<T> = (rebound, lit(false), lit(false), ([(end, zero); 2], zero));
        let curve = Curve { g: &g, span: [step.t0, end] };
        let readings = curve
            .pieces(|a, b| a.abs().max(b.abs()))
            .scan((lit(false), first), |(_, so_far): (Val<bool>, Reading<T>), piece| {
                (ends(so_far), read(so_far, piece))
            });
        let last: Reading<T> = readings.take_while(|(had_ended, _)| !had_ended).fold(first, |_, (_, reading)| reading);
        let (rebound, crosses, is_stuck, (bracket @ [(start, before), (_, after)], _)) = last;
        let locate = || {
            // A condition that stays at zero has a slope only on its way there.
            let [(just_before, _), (t, value)] = curve.locate(bracket);
            (with_slope_of(t, implicit(&g, just_before)), value)
        };
        let (t, value): (Val<T>, Val<T>) = cond(crosses, locate, || (select::<Val<T>>(ends(last), start, end), after));
        let status: StatusVal = select(is_stuck, lit(Status::Chatter), lit(Status::Success));
        let status = select(value.is_nan(), lit(Status::NotFinite), status);
        Finding { crosses: crosses & !value.is_nan(), status, t, start, side: -before.signum(), rebound }
    }
}

/// What the events make of a step.
pub(in crate::ode) struct Outcome<T> {
    pub t: Val<T>,
    /// The state before the resets, and after them.
    pub y: [Vector<T>; 2],
    pub fired: Val<u32>,
    pub rebounds: Rebounds,
    /// `Success`, unless the solve ends here.
    pub status: StatusVal,
}

/// Cuts a `step` that lasts until `end` at its first event. `f` is the right-hand side.
/// There are no `rebounds` in a solve that can have none.
pub(in crate::ode) fn handle<T: Float>(
    events: &[Event<T>],
    f: impl Fn(Val<T>, &[Val<T>]) -> Vector<T>,
    step: &Dense<T>,
    end: Val<T>,
    rebounds: Option<Rebounds>,
) -> Outcome<T> {
    let (zero, sign) = (constant::<T>(0.0), (end - step.t0).signum());
    let is_before = |a: Val<T>, b: Val<T>| (a * sign).lt(b * sign);
    let rebound = |k: usize| rebounds.map_or(zero, |rebounds| rebound::side(rebounds, k));
    let findings: Vec<Finding<T>> =
        events.iter().enumerate().map(|(k, event)| event.search(step, end, rebound(k))).collect();
    // A crossing wins a tie, since its time has a derivative.
    let is_first = |finding: &Finding<T>, t: Val<T>| is_before(finding.t, t) | (finding.crosses & finding.t.eq(t));
    let t = findings.iter().fold(end, |t, finding| select(is_first(finding, t), finding.t, t));
    let is_cut = findings.iter().fold(t.ne(end), |is_cut, finding| is_cut | finding.crosses);
    let before = list::cond(is_cut, || step.at(t), || step.y1.clone());
    // A dense output that overflows makes the conditions NaN from the start of the step.
    let before = list::select(t.eq(step.t0) & !all_finite(&before), &step.y0, &before);

    let (mut after, mut fired, mut status, mut fires) = (before.clone(), lit(0u32), lit(Status::Success), Vec::new());
    for (k, (event, finding)) in (0u32..).zip(events.iter().zip(&findings)) {
        // One that was located a rounding error later may be across already.
        let is_across = is_before(finding.start, t) & (event.condition.at(t, &before)[0] * finding.side).ge(zero);
        let does_fire = finding.crosses & (finding.t.eq(t) | is_across);
        fired |= does_fire.cast::<u32>() << lit(k);
        status = select(does_fire & lit(event.stops) & status.is_ok(), lit(Status::Stopped), status);
        status = select(finding.t.eq(t) & !finding.status.is_ok(), finding.status, status);
        if let Some(reset) = &event.reset {
            after = list::cond(does_fire, || reset.at(t, &after), || after.clone());
        }
        fires.push(does_fire);
    }
    let (status, after) = list::select(all_finite(&after), &(status, after), &(lit(Status::NotFinite), before.clone()));

    let anew = || {
        let slopes = [step.sloped(t).1, f(t, &after)];
        let (mut status, mut sides) = (status, Vec::new());
        for (k, event) in events.iter().enumerate() {
            let (old, new) = (event.trend(t, &before, &slopes[0], sign), event.trend(t, &after, &slopes[1], sign));
            let still: Val<T> =
                select((old.value * rebound(k)).lt(zero) | (old.rate * rebound(k)).gt(zero), zero, rebound(k));
            sides.push(rebound::after_reset(old, new, select(fires[k], findings[k].side, still)));
            // At the top of a bounce too small to resolve, the model may say that the condition is leaving zero. A reset
            // that reverses it then sends it on through.
            let (side, modelled) = (findings[k].side, event.trend(t, &before, &f(t, &before), sign));
            let is_reversed = (modelled.rate * side).lt(zero) & (new.rate * side).gt(zero);
            let has_stayed = new.value.abs().le(old.value.abs() + new.noise);
            status = select(fires[k] & lit(event.resets()) & is_reversed & has_stayed, lit(Status::Chatter), status);
        }
        (status, rebound::from_sides(sides.into_iter()))
    };
    let as_found = || (status, rebound::from_sides(findings.iter().map(|finding| finding.rebound)));
    let (status, rebounds) =
        if rebounds.is_some() { cond(fired.ne(lit(0)), anew, as_found) } else { (status, lit([0; 2])) };
    Outcome { t, y: [before, after], fired, rebounds, status }
}

/// The bits of the events whose conditions move as the state jumps at `t`, and of those that fire, which none does that is `muted`. With
/// them comes what those make of the state.
pub(in crate::ode) fn across_jump<T: Float>(
    events: &[Event<T>],
    t: Val<T>,
    [before, after]: [&Vector<T>; 2],
    muted: Val<u32>,
) -> (Val<u32>, Val<u32>, Standing<T>) {
    let (mut moved, mut fired, mut status, mut y) = (lit(0u32), lit(0u32), lit(Status::Success), after.clone());
    for (k, event) in (0u32..).zip(events) {
        let [old, new] = [before, after].map(|y| event.condition.at(t, y)[0]);
        let fires = event.crosses(old, new) & !new.is_nan() & (muted & lit(1 << k)).eq(lit(0));
        moved |= old.ne(new).cast::<u32>() << lit(k);
        fired |= fires.cast::<u32>() << lit(k);
        status = select(fires & lit(event.stops), lit(Status::Stopped), status);
        if let Some(reset) = &event.reset {
            y = list::cond(fires, || reset.at(t, &y), || y.clone());
        }
    }
    (moved, fired, (status, y))
}
