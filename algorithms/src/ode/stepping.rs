//! Where each step goes, whether it is accepted and how the run ends. This sees no state, so it serves a trajectory in a
//! closure and a system that is a whole array alike.

use foldwork::{Element, Float, Val, lit, select, val};

use super::interval::Interval;
use super::{SolutionVal, Solver, Status, StatusVal, controller};
use crate::floats::constant;

/// How far a run has come.
#[derive(Clone, Copy, Element)]
pub struct Progress<T> {
    /// The last accepted time.
    pub t: T,
    /// The next step's signed length.
    pub h: T,
    pub memory: f32,
    pub steps: u32,
    pub attempts: u32,
    /// With a fixed step, how many points of its grid have been passed.
    pub points: u32,
    /// The next forced stop. It means nothing if there are none.
    pub stop: T,
    /// The position of the next time that is looked at.
    pub looks: usize,
    pub fired: u32,
    pub rebounds: [u32; 2],
    /// `Success`, unless the run must end for another reason than its time, its step or its count.
    pub halt: Status,
}

/// Where the next attempt goes.
#[derive(Clone, Copy)]
pub(super) struct Aim<T> {
    /// Whether there is to be one.
    pub goes_on: Val<bool>,
    pub over: Interval<T>,
    /// The next forced stop, or the end of the span.
    pub limit: Val<T>,
    /// Whether it ends at a point of a fixed step's grid.
    pub is_at_point: Val<bool>,
}

/// What a step is judged by.
pub(super) enum Evidence {
    /// The square of the error norm.
    Error(Val<f32>),
    /// For a fixed step, whether its state and slope are finite.
    IsFinite(Val<bool>),
}

pub(super) struct Stepping<T> {
    solver: Solver<T>,
    t0: Val<T>,
    t1: Val<T>,
    max_attempts: Val<u32>,
}

impl<T: Float> Stepping<T> {
    pub fn new(solver: Solver<T>, [t0, t1]: [Val<T>; 2]) -> Self {
        Self { solver, t0, t1, max_attempts: val(solver.max_steps.try_into().unwrap_or(u32::MAX)) }
    }

    pub fn order(&self) -> u32 {
        self.solver.method.error_order().unwrap_or(1)
    }

    /// Before a first step of about this `length`. A start that is not finite takes no step at all.
    pub fn start(&self, length: Val<T>, is_finite: Val<bool>) -> ProgressVal<T> {
        let &Self { solver, t0, t1, .. } = self;
        ProgressVal {
            t: t0,
            h: select(is_finite & !(t1 - t0).is_nan(), solver.opening_step(length, t0, t1), constant::<T>(0.0)),
            memory: controller::first_memory(),
            steps: lit(0),
            attempts: lit(0),
            points: lit(0),
            stop: constant(0.0),
            looks: lit(0),
            fired: lit(0),
            rebounds: lit([0; 2]),
            halt: lit(Status::Success),
        }
    }

    /// The next attempt, which must not pass `limit`. `first` is the signed length of the first step.
    pub fn aim(&self, progress: ProgressVal<T>, first: Val<T>, limit: Val<T>) -> Aim<T> {
        let (ProgressVal { t, h, points, attempts, halt, .. }, zero) = (progress, constant::<T>(0.0));
        let (over, is_at_point) = match self.solver.fixed_step {
            None => (Interval::toward(limit, t, h), lit(false)),
            Some(_) => {
                let (over, is_at_point) = Interval::on_grid(limit, t, [self.t0, first], points + lit(1));
                (Interval { length: select(first.eq(zero), zero, over.length), ..over }, is_at_point)
            }
        };
        // There is no length at the end, nor where `h` has shrunk to nothing or turned NaN.
        let goes_on = over.length.abs().gt(zero) & attempts.lt(self.max_attempts) & halt.is(lit(Status::Success));
        Aim { goes_on, over, limit, is_at_point }
    }

    /// Whether the attempt at `aim` is accepted, and the progress after it.
    pub fn judge(&self, mut progress: ProgressVal<T>, aim: Aim<T>, evidence: Evidence) -> (Val<bool>, ProgressVal<T>) {
        let accept = match evidence {
            Evidence::IsFinite(is_finite) => {
                progress.halt = select(is_finite, progress.halt, lit(Status::NotFinite));
                is_finite
            }
            Evidence::Error(error) => {
                let verdict = controller::judge(self.order(), error, progress.memory);
                let (h, is_hopeless) = self.solver.next_step(progress.h, aim.over, &verdict);
                progress.halt = select(is_hopeless, lit(Status::StepTooSmall), progress.halt);
                (progress.h, progress.memory) = (h, verdict.memory);
                verdict.accept
            }
        };
        progress.t = select(accept, aim.over.end, progress.t);
        progress.steps += accept.cast::<u32>();
        progress.attempts += lit(1);
        progress.points += (accept & aim.is_at_point).cast::<u32>();
        (accept, progress)
    }

    /// How a run went that has stopped at `progress`, given whether its state and its slope are finite there.
    pub fn outcome(&self, progress: ProgressVal<T>, [state, slope]: [Val<bool>; 2]) -> SolutionVal<T, ()> {
        let ProgressVal { t, h, steps, attempts, halt, fired, .. } = progress;
        let is_finite = state & !(self.t1 - t).is_nan();
        let cases = [
            (attempts.ge(self.max_attempts), lit(Status::StepLimit)),
            (!(is_finite & slope), lit(Status::NotFinite)),
            (is_finite & t.eq(self.t1), lit(Status::Success)),
            (!halt.is(lit(Status::Success)), halt),
        ];
        let status = cases
            .into_iter()
            .fold(lit(Status::StepTooSmall), |status: StatusVal, (applies, case)| select(applies, case, status));
        SolutionVal { t, y: (), status, steps, rejected: attempts - steps, next_step: h.abs(), fired }
    }
}
