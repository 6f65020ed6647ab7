//! What a solve returns.

use foldwork::{Element, Val, lit};

/// How a trajectory ended. A failure is its own: it never disturbs the others, and never fails the read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Element)]
#[non_exhaustive]
pub enum Status {
    /// It reached the end of its span.
    Success,
    /// An [event](super::Trajectory::stop_when) stopped it.
    Stopped,
    /// It used up [`max_steps`](super::Solver::max_steps). The problem may be stiff.
    StepLimit,
    /// The step shrank below [`min_step`](super::Solver::min_step), or until it no longer changed the time. The solution
    /// blows up, or leaves the domain of the right-hand side, or the tolerance is too fine for the float type.
    StepTooSmall,
    /// The state or the right-hand side is NaN or infinite, or the span or the condition of an event is NaN.
    NotFinite,
    /// An event kept resetting the state, until the next time could not be told from the last. A bouncing ball that comes
    /// to rest ends so.
    Chatter,
    /// No state near its start, or near that after a jump or a reset, meets the constraints of its
    /// [mass matrix](super::Trajectory::mass). Or they do not decide one, as where the index is above 1.
    Inconsistent,
    /// The linear systems of a stiff array's fixed step did not converge. Shorten it, or add a
    /// [preconditioner](super::ArrayTrajectory::preconditioner).
    Unsolved,
    /// Its [`progress`](super::ArrayTrajectory::progress) asked for that.
    Cancelled,
}

impl Status {
    /// Whether the trajectory reached the end of its span, or an event that stops it.
    pub fn is_ok(self) -> bool {
        matches!(self, Self::Success | Self::Stopped)
    }
}

impl std::fmt::Display for Status {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Success => "reached its end",
            Self::Stopped => "stopped at an event",
            Self::StepLimit => "used up its steps",
            Self::StepTooSmall => "needed too small a step",
            Self::NotFinite => "met a number that is not finite",
            Self::Chatter => "met events too close together",
            Self::Inconsistent => "could not meet its constraints",
            Self::Unsolved => "could not solve a linear system",
            Self::Cancelled => "was cancelled",
        })
    }
}

impl StatusVal {
    /// Whether the trajectory reached the end of its span, or an event that stops it.
    #[track_caller]
    pub fn is_ok(self) -> Val<bool> {
        self.is(lit(Status::Success)) | self.is(lit(Status::Stopped))
    }
}

/// Where a trajectory ended, for the time type `T` and the state `Y`.
#[derive(Clone, Copy, Debug, PartialEq, Element)]
#[non_exhaustive]
pub struct Solution<T, Y> {
    /// Exactly the end of the span on success, the time of the event that stopped it, or else the last good time.
    pub t: T,
    /// The state at `t`.
    pub y: Y,
    /// How it ended.
    pub status: Status,
    /// The number of accepted steps.
    pub steps: u32,
    /// The number of rejected steps.
    pub rejected: u32,
    /// The length of the step that would have come next.
    pub next_step: T,
    /// Bit `k` is set if event `k` fired at `t`. Events are numbered in the order in which they were added.
    pub fired: u32,
}

impl<T> Solution<T, ()> {
    /// The same, with a state.
    pub(super) fn with<Y>(self, y: Y) -> Solution<T, Y> {
        let Self { t, y: (), status, steps, rejected, next_step, fired } = self;
        Solution { t, y, status, steps, rejected, next_step, fired }
    }
}

impl<T: Element, Y: Element> SolutionVal<T, Y> {
    /// The same, with another time and state.
    pub(super) fn with<Z: Element>(self, (t, y): (T::Val, Z::Val)) -> SolutionVal<T, Z> {
        let Self { status, steps, rejected, next_step, fired, .. } = self;
        SolutionVal { t, y, status, steps, rejected, next_step, fired }
    }
}
