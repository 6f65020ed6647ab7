//! A trajectory's attempts, on the components of its state. An option that is not used is not traced.

use foldwork::extend::invalid_argument;
use foldwork::{Float, Val, cond, list, lit, select, val};

use super::dense::Dense;
use super::events::Event;
use super::interval::Interval;
use super::method::Trial;
use super::norm::Tolerance;
use super::problem::Problem;
use super::restart::Jumped;
use super::stepping::{Aim, Evidence, ProgressVal, Stepping};
use super::tangents::{Estimate, across_empty_span};
use super::times::Ahead;
use super::{SolutionVal, Status, controller, events, first_step};
use crate::floats::{Vector, all_finite, constant, detached, tolerance_mistake};

/// What the loop carries from one attempt to the next.
#[derive(Clone)]
pub(super) struct State<T: Float> {
    pub progress: ProgressVal<T>,
    /// The last accepted state, and its slope.
    pub y: Vector<T>,
    pub slope: Vector<T>,
}

pub(super) struct Start<T: Float> {
    /// The state at the first time, before any jump.
    pub y: Vector<T>,
    pub state: State<T>,
}

pub(super) struct Attempt<T: Float> {
    /// The state after it.
    pub state: State<T>,
    pub accept: Val<bool>,
    pub dense: Dense<T>,
    // The rest is as in a `Step`.
    pub y: Vector<T>,
    pub fired: Val<u32>,
    pub is_last: Val<bool>,
}

/// Where the dense output is used. Unused work is dropped anyway, but every warm call would trace it, and its error may
/// shorten the steps.
pub(super) enum Looks<T> {
    Nowhere,
    At(Ahead<T>),
    Anywhere,
}

pub(super) struct Integrator<T: Float> {
    problem: Problem<T>,
    tolerance: Tolerance<T>,
    stepping: Stepping<T>,
    looks: Looks<T>,
}

impl<T: Float> Integrator<T> {
    pub fn new(problem: &Problem<T>, looks: Looks<T>) -> Self {
        for (rtol, atol) in problem.rtol.iter().zip(&problem.atol) {
            let [rtol, atol] = [rtol, atol].map(|tolerance| tolerance.as_host().unwrap_or(T::of(1.0)));
            tolerance_mistake(rtol, atol).into_iter().for_each(invalid_argument);
        }
        let looks = if problem.events.is_empty() { looks } else { Looks::Anywhere };
        let stepping = Stepping::new(problem.solver, [problem.t0, problem.t1]);
        Self { problem: problem.clone(), tolerance: Tolerance::new(&problem.rtol, &problem.atol), stepping, looks }
    }

    /// The slope with which a step leaves `t`. At a forced stop it may differ from that with which one arrived.
    fn slope_after(&self, t: Val<T>, y: &[Val<T>]) -> Vector<T> {
        self.problem.f.at(self.problem.leaving(t), y)
    }

    /// The state with which a step leaves `progress` and `y` afresh. Jumps do not fire the events that are `muted`.
    fn restarted(&self, mut progress: ProgressVal<T>, y: Vector<T>, muted: Val<u32>) -> State<T> {
        let (problem, t) = (&self.problem, progress.t);
        let mut standing = (progress.halt, y);
        if problem.has_jumps() {
            let Jumped { standing: after, moved, fired } = problem.jumped(t, standing, muted);
            standing = after;
            progress.fired |= fired;
            progress.rebounds = progress.rebounds.map(|sides| sides & !moved);
        }
        let (halt, y) = problem.corrected(t, standing);
        let stop = if problem.stops.is_empty() { progress.stop } else { problem.stop_after(t) };
        State { progress: ProgressVal { halt, stop, ..progress }, slope: self.slope_after(t, &y), y }
    }

    pub fn start(&self) -> Start<T> {
        let Problem { solver, ref f, ref y0, t0, t1, ref events, earlier, .. } = self.problem;
        let halt =
            earlier.map_or(lit(Status::Success), |end| select(end.status.is_ok(), lit(Status::Success), end.status));
        // Jumps must see a consistent state. Without them, the restart makes it so.
        let (halt, first) =
            if self.problem.has_jumps() { self.problem.corrected(t0, (halt, y0.clone())) } else { (halt, y0.clone()) };
        let before = ProgressVal { halt, ..self.stepping.start(constant(0.0), lit(false)) };
        let State { progress: begun, y, slope } =
            self.restarted(before, first.clone(), earlier.map_or(lit(0), |end| end.fired));
        let afresh = || match solver.first_step {
            Some(length) => val(length),
            None => {
                let (order, origin) = (self.stepping.order(), self.problem.origin());
                detached(first_step::estimate(f, order, &self.tolerance, [t0, t1], [&y, &slope], origin))
            }
        };
        let length = match (solver.fixed_step, earlier) {
            (Some(length), _) => val(length),
            (None, Some(end)) => cond(end.steps.gt(lit(0)), || end.next_step, afresh),
            (None, None) => afresh(),
        };
        let mut progress =
            ProgressVal { h: self.stepping.start(length, all_finite(&y) & all_finite(&slope)).h, ..begun };
        if let Looks::At(times) = &self.looks {
            progress.looks = times.first;
        }
        if let Some(end) = earlier {
            let slope =
                if f.mass.is_some() { f.explicit(y.len()).at(self.problem.leaving(t0), &y) } else { slope.clone() };
            progress.memory = controller::settled_memory();
            progress.rebounds = events::at_resume(events, (t0, &y, &slope), (t1 - t0).signum(), end.fired.ne(lit(0)));
        }
        Start { y: if self.problem.has_jumps() { first } else { y.clone() }, state: State { progress, y, slope } }
    }

    /// `first` is the signed length of the first step.
    pub fn aim(&self, progress: ProgressVal<T>, first: Val<T>) -> Aim<T> {
        let (t1, origin) = (self.problem.t1, self.problem.origin());
        let limit = origin.map_or(t1, |t0| {
            select(((t1 - progress.stop) * (t1 - t0).signum()).gt(constant::<T>(0.0)), progress.stop, t1)
        });
        let aim = self.stepping.aim(progress, first, limit);
        Aim { over: Interval { origin, ..aim.over }, ..aim }
    }

    pub fn attempt(&self, old: &State<T>, aim @ Aim { over, limit, .. }: Aim<T>) -> Attempt<T> {
        let Problem { solver, ref f, t1, ref stops, ref events, earlier, .. } = self.problem;
        let tolerance = solver.fixed_step.is_none().then_some(&self.tolerance);
        let is_dense = !matches!(self.looks, Looks::Nowhere);
        let trial = solver.method.step(f, over, &old.y, &old.slope, tolerance, is_dense);
        let dense = Dense::new(over, &old.y, &trial);
        let (evidence, looks) = self.evidence(old.progress.looks, over, &trial, &dense);
        let (accept, mut new) = self.stepping.judge(ProgressVal { looks, ..old.progress }, aim, evidence);
        let mut y = list::select(accept, &trial.y, &old.y);
        let mut slope = list::select(accept, &trial.slope, &old.slope);

        let mut arrival = trial.y;
        if !events.is_empty() {
            let explicit = f.explicit(y.len());
            let handled = || {
                let can_rebound = earlier.is_some() || events.iter().any(Event::resets);
                let rebounds = can_rebound.then_some(new.rebounds);
                let events::Outcome { t, y: [before, after], fired, rebounds, status } =
                    events::handle(events, |t, y| explicit.at(self.problem.leaving(t), y), &dense, over.end, rebounds);
                (((t, fired, rebounds, status), before), after)
            };
            let unchanged = || (((new.t, new.fired, new.rebounds, new.halt), arrival.clone()), y.clone());
            (((new.t, new.fired, new.rebounds, new.halt), arrival), y) = list::cond(accept, handled, unchanged);
            // A step that an event has cut short passes no point of the grid.
            new.points = select(new.t.eq(over.end), new.points, old.progress.points);
        }
        if !stops.is_empty() || !events.is_empty() {
            let has_fired = new.fired.ne(lit(0));
            let restarts = (has_fired | (new.t.eq(limit) & lit(!stops.is_empty()))) & new.t.ne(t1);
            let anew = || {
                let State { progress, y, slope } = self.restarted(new, y.clone(), lit(0));
                ((progress, y), slope)
            };
            // A reset at the very end must still meet the constraints.
            let restarts = accept & (restarts | (has_fired & lit(f.mass.is_some())));
            ((new, y), slope) = list::cond(restarts, anew, || ((new, y.clone()), slope.clone()));
        }
        let is_last = (new.t.eq(t1) & new.halt.is_ok()) | new.halt.is(lit(Status::Stopped));
        Attempt { state: State { progress: new, y, slope }, accept, dense, y: arrival, fired: new.fired, is_last }
    }

    /// What the trial is judged by, and the position of the next time that is looked at, which is not before `passed`.
    fn evidence(
        &self,
        passed: Val<usize>,
        over: Interval<T>,
        trial: &Trial<T>,
        dense: &Dense<T>,
    ) -> (Evidence, Val<usize>) {
        let solver = &self.problem.solver;
        if solver.fixed_step.is_some() {
            return (Evidence::IsFinite(all_finite(&trial.y) & all_finite(&trial.slope)), passed);
        }
        let estimate = |errors: Vec<Vector<T>>| {
            let (ends, tolerances) = ([dense.y0.clone(), dense.y1.clone()], self.tolerance.parts());
            Estimate { errors, ends, tolerances, start: over.start, length: over.length }.mean_square()
        };
        let at_end = estimate([&trial.error].into_iter().chain(&trial.coarse_error).cloned().collect());
        let within = |fraction: f64| estimate(vec![dense.error(&self.problem.f, trial, over.time(fraction))]);
        let anywhere = || at_end.maximum(within(0.25)).maximum(within(0.75));
        match &self.looks {
            Looks::At(times) if solver.method.has_loose_dense_output() => {
                let passed = times.passed(passed, over.start);
                (Evidence::Error(cond(times.next(passed, over.end).ne(over.end), anywhere, || at_end)), passed)
            }
            Looks::Anywhere if solver.method.has_loose_dense_output() => (Evidence::Error(anywhere()), passed),
            _ => (Evidence::Error(at_end), passed),
        }
    }

    /// How the run that ended in this state went, and the components of its last state.
    pub fn solution(&self, State { progress, y, slope }: State<T>) -> (SolutionVal<T, ()>, Vector<T>) {
        let Problem { ref f, t0, t1, earlier, .. } = self.problem;
        let end = self.stepping.outcome(progress, [all_finite(&y), all_finite(&slope)]);
        let (steps, rejected) = earlier.map_or(lit((0, 0)), |end| (end.steps, end.rejected));
        let (t, y) = across_empty_span(f, [t0, t1], (end.t, y));
        (SolutionVal { t, steps: steps + end.steps, rejected: rejected + end.rejected, ..end }, y)
    }
}
