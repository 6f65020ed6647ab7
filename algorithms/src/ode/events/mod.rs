//! Events: where a function of the state crosses zero.

mod handle;
mod rebound;

use std::ops::BitOr;

use foldwork::{Components, Float, IntoVal, Val};
pub(super) use handle::{Outcome, across_jump, handle};
pub(super) use rebound::at_resume;

use super::{Field, Trajectory};
use crate::floats::constant;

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
pub(super) struct Event<T> {
    crossing: Crossing,
    /// It has one component.
    condition: Field<T>,
    stops: bool,
    reset: Option<Field<T>>,
}

/// An *event* happens where `condition(t, y)` crosses zero. It is located on the dense output, and ends the step. A
/// trajectory may have 32, numbered from 0 as they are added. A condition that is zero at the start does not fire there.
///
/// Each step is split until the condition's values and slopes show a smooth curve, so every crossing of one that changes
/// faster than the state is found. Only a pulse that leaves no trace in those can pass between two samples; give such a
/// condition a [`max_step`](super::Solver::max_step). A condition or a reset that gives NaN ends the trajectory as
/// [`NotFinite`](super::Status::NotFinite).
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
        self.with_event(Event::new(crossing, Field::new::<Y, Val<T>, C>(condition)).stopping())
    }

    /// Adds an event after which the solve goes on from `reset(t, y)`. Events that fire together reset in their order.
    #[track_caller]
    pub fn reset_when<C: IntoVal<Val<T>>, R: IntoVal<Y>>(
        self,
        crossing: Crossing,
        condition: impl Fn(Val<T>, Y) -> C,
        reset: impl Fn(Val<T>, Y) -> R,
    ) -> Self {
        self.with_event(
            Event::new(crossing, Field::new::<Y, Val<T>, C>(condition)).resetting(Field::new::<Y, Y, R>(reset)),
        )
    }

    /// Adds an event that only shows in [`Step::fired`](super::Step::fired) and [`record_events`](super::record_events).
    #[track_caller]
    pub fn mark_when<C: IntoVal<Val<T>>>(self, crossing: Crossing, condition: impl Fn(Val<T>, Y) -> C) -> Self {
        self.with_event(Event::new(crossing, Field::new::<Y, Val<T>, C>(condition)))
    }

    fn with_event(self, event: Event<T>) -> Self {
        Self { problem: self.problem.with_event(event), ..self }
    }
}

impl Crossing {
    /// Whether a condition crosses so, if it `rises` to zero or `falls` to it.
    pub(super) fn is_met<B: BitOr<Output = B>>(self, rises: B, falls: B) -> B {
        match self {
            Self::Rising => rises,
            Self::Falling => falls,
            Self::Either => rises | falls,
        }
    }
}

impl<T: Float> Event<T> {
    /// One that only shows.
    pub fn new(crossing: Crossing, condition: Field<T>) -> Self {
        Self { crossing, condition, stops: false, reset: None }
    }

    pub fn stopping(self) -> Self {
        Self { stops: true, ..self }
    }

    pub fn resetting(self, reset: Field<T>) -> Self {
        Self { reset: Some(reset), ..self }
    }

    pub fn resets(&self) -> bool {
        self.reset.is_some()
    }

    /// Whether a condition that goes from `a` to `b` crosses. It may have done so on its way to NaN.
    fn crosses(&self, a: Val<T>, b: Val<T>) -> Val<bool> {
        let zero = constant::<T>(0.0);
        self.crossing.is_met(a.lt(zero) & !b.lt(zero), a.gt(zero) & !b.gt(zero))
    }
}
