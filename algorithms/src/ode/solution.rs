//! What a solve returns.

use foldwork::{Element, Val, lit};

/// How a trajectory ended. A failure is its own: it never disturbs the others, and never fails the read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Element)]
#[non_exhaustive]
pub enum Status {
    /// It reached the end of its span.
    Success,
    /// It used up [`max_steps`](super::Solver::max_steps). The problem may be stiff.
    StepLimit,
    /// The step shrank until it no longer changed the time. The solution blows up, or leaves the domain of the
    /// right-hand side, or the tolerance is too fine for the float type.
    StepTooSmall,
    /// The state, the right-hand side or the span is NaN or infinite.
    NotFinite,
}

impl Status {
    /// Whether the trajectory reached the end of its span.
    pub fn is_ok(self) -> bool {
        self == Self::Success
    }
}

impl StatusVal {
    /// Whether the trajectory reached the end of its span.
    #[track_caller]
    pub fn is_ok(self) -> Val<bool> {
        self.is(lit(Status::Success))
    }
}

/// Where a trajectory ended, for the time type `T` and the state `Y`.
#[derive(Clone, Copy, Debug, PartialEq, Element)]
#[non_exhaustive]
pub struct Solution<T, Y> {
    /// Exactly the end of the span on success, and otherwise the last good time.
    pub t: T,
    /// The state at `t`.
    pub y: Y,
    /// How it ended.
    pub status: Status,
    /// The number of accepted steps.
    pub steps: u32,
    /// The number of rejected steps.
    pub rejected: u32,
}
