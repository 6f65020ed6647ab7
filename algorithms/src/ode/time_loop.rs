//! The time loop: a fold of attempted steps. It is all of a solve that a user's crate compiles.

use foldwork::extend::Subroutine;
use foldwork::{Components, Float, Seq, Traced, Val, cond, list, lit, maybe, select, unfold};

use super::SolutionVal;
use super::dense::Dense;
use super::integrator::{Attempt, Integrator, Looks, Start, State};
use super::problem::Problem;
use super::stepping::{Aim, ProgressVal};
use super::tangents::spoilt_unless;
use super::times::Ahead;
use crate::compiled::compiled_once;
use crate::floats::{Vector, constant, epsilon};

/// What folds the state at the time of some position.
type Visit<'a, T, A> = dyn Fn(A, Val<usize>, &[Val<T>]) -> A + 'a;

/// How a run went, and the components of its last state.
pub(super) type End<T> = (SolutionVal<T, ()>, Vector<T>);

pub(super) struct TimeLoop<T: Float> {
    integrator: Integrator<T>,
    pub start: Start<T>,
}

impl<T: Float> TimeLoop<T> {
    pub fn new(problem: &Problem<T>, looks: Looks<T>) -> Self {
        compiled_once!(|problem: &Problem<T>, looks: Looks<T>| -> TimeLoop<T> {
            let integrator = Integrator::new(problem, looks);
            TimeLoop { start: integrator.start(), integrator }
        })
    }

    fn aim(&self, progress: ProgressVal<T>) -> Aim<T> {
        let run = self;
        compiled_once!(|run: &TimeLoop<T>, progress: ProgressVal<T>| -> Aim<T> {
            run.integrator.aim(progress, run.start.state.progress.h)
        })
    }

    fn attempt(&self, old: State<T>) -> Attempt<T> {
        let run = self;
        compiled_once!(|run: &TimeLoop<T>, old: State<T>| -> Attempt<T> {
            run.integrator.attempt(&old, run.aim(old.progress))
        })
    }

    /// Folds the accepted attempts onto `init`.
    pub fn fold<A: Traced>(&self, init: A, op: &dyn Fn(A, &Attempt<T>) -> A) -> (A, End<T>) {
        let listed = |sum: A, State { progress, y, slope }| (((sum, progress), y), slope);
        let step = |(((sum, progress), y), slope)| {
            let attempt = self.attempt(State { progress, y, slope });
            listed(cond::<A, _, _>(attempt.accept, || op(sum, &attempt), || sum), attempt.state)
        };
        // The run has its own limit, which gives a status where the loop's would give an error.
        let (((sum, progress), y), slope) = list::repeat_while(
            &listed(init, self.start.state.clone()),
            usize::MAX,
            |state| self.aim(state.0.0.1).goes_on,
            step,
        );
        let (integrator, last) = (&self.integrator, State { progress, y, slope });
        let end = compiled_once!(|integrator: &Integrator<T>, last: State<T>| -> End<T> { integrator.solution(last) });
        (spoilt_unless(end.0.status.is_ok(), sum), end)
    }

    /// What `view` makes of each attempt.
    pub fn attempts<Y: Components<T>, V: Traced>(&self, view: fn(&Attempt<T>) -> V) -> Seq<V> {
        let typed = |state: &State<T>| (Y::from_components(&state.y), Y::from_components(&state.slope), state.progress);
        let attempt = |(y, slope, progress): (Y, Y, ProgressVal<T>)| {
            maybe(self.aim(progress).goes_on, || {
                let attempt = self.attempt(State { progress, y: y.components(), slope: slope.components() });
                (view(&attempt), typed(&attempt.state))
            })
        };
        unfold(typed(&self.start.state), attempt).limit(usize::MAX)
    }
}

impl<T: Float> Problem<T> {
    /// Where it ends, if nothing looks at its steps.
    pub fn end(&self) -> End<T> {
        let problem = self;
        compiled_once!(|problem: &Problem<T>| -> End<T> {
            TimeLoop::new(problem, Looks::Nowhere).fold((), &|(), _| ()).1
        })
    }

    /// Folds the states at those of `times` that it reaches, each with its position.
    pub fn fold_at<A: Traced>(&self, times: &Ahead<T>, init: A, op: &Visit<T, A>) -> (A, End<T>) {
        let op = Subroutine::new(&((init, lit(0)), self.y0.clone()), |((sum, k), y)| op(sum, k, &y));
        let (sign, &Self { t0, t1, .. }) = (times.sign, self);
        let rounding = t0.abs().max(t1.abs()) * constant::<T>(4.0 * epsilon::<T>());
        // Folds the times from position `next` up to `t`.
        let advance = |(sum, next): (A, Val<usize>), t: Val<T>, state_at: &dyn Fn(Val<T>) -> Vector<T>| {
            let reach = t * sign + select::<Val<T>>(t.eq(t1), rounding, constant::<T>(0.0));
            let due = times.onward(next).take_while(|(_, time)| (time * sign).le(reach));
            due.fold((sum, next), |(sum, _): (A, Val<usize>), (k, time)| {
                (op.inlined(&((sum, k), state_at(select((time * sign).gt(t * sign), t, time)))), k + lit(1))
            })
        };
        let run = TimeLoop::new(self, Looks::At(times.clone()));
        let first = advance((init, times.from(t0)), t0, &|_| run.start.y.clone());
        let ((sum, _), end) =
            run.fold(first, &|so_far, step| advance(so_far, step.state.progress.t, &|t| state_at(&step.dense, t)));
        (sum, end)
    }
}

pub(super) fn state_at<T: Float>(dense: &Dense<T>, t: Val<T>) -> Vector<T> {
    compiled_once!(|dense: &Dense<T>, t: Val<T>| -> Vector<T> { dense.at(t) })
}

pub(super) fn typed<T: Float, Y: Components<T>>((end, y): End<T>) -> SolutionVal<T, Y::Host> {
    end.with(spoilt_unless(end.status.is_ok(), (end.t, Y::from_components(&y))))
}

pub(super) fn listed<T: Float>(end: End<T>) -> End<T> {
    compiled_once!(|end: End<T>| -> End<T> {
        let (end, y) = end;
        let spoilt = |value: Val<T>| spoilt_unless(end.status.is_ok(), value);
        (end.with((spoilt(end.t), ())), y.into_iter().map(spoilt).collect())
    })
}
