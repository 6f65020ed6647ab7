//! An accepted step, as a fold sees it.

use foldwork::extend::trace_once;
use foldwork::{Components, Element, Float, IntoVal, Val};

use super::dense::Dense;
use super::integrator::Attempt;
use super::pieces::greatest;
use super::time_loop::state_at;
use crate::floats::constant;

const MAX_TERMS: usize = 6;

/// An accepted step, for the time type `T` and the state `Y`. What a fold does not use of it is never computed.
#[derive(Clone, Copy, Debug, PartialEq, Element)]
pub struct Step<T, Y> {
    /// The time at its start.
    pub t0: T,
    /// The state at its start.
    pub y0: Y,
    /// The time at its end. An event ends a step.
    pub t: T,
    /// The state at its end, before any event resets it.
    pub y: Y,
    /// Bit `k` is set if event `k` fired at its end.
    pub fired: u32,
    /// Whether it completes the trajectory. One that fails has no such step, nor has an empty span.
    pub is_last: bool,
    /// The length and the end state that it had before any event.
    length: T,
    y1: Y,
    terms: [Y; MAX_TERMS],
    term_count: usize,
}

impl<T: Float, Y: Element<Val: Components<T>>> StepVal<T, Y> {
    pub(super) fn new(attempt: &Attempt<T>) -> Self {
        let &Attempt { ref dense, ref state, ref y, fired, is_last, .. } = attempt;
        let &Dense { t0, length, term_count, .. } = dense;
        let (typed, zeros) = (Y::Val::from_components, vec![constant(0.0); y.len()]);
        let mut terms = [typed(&zeros); MAX_TERMS];
        terms.iter_mut().zip(&dense.terms).for_each(|(typed_term, term)| *typed_term = typed(term));
        let (t, y0, y, y1) = (state.progress.t, typed(&dense.y0), typed(y), typed(&dense.y1));
        Self { t0, y0, t, y, fired, is_last, length, y1, terms, term_count }
    }

    /// The state at a time within the step, by the method's dense output. It is exact at both ends.
    #[track_caller]
    pub fn at(&self, t: impl IntoVal<Val<T>>) -> Y::Val {
        let (&Self { t0, length, term_count, .. }, t) = (self, t.into_val());
        // A value that has escaped its closure is met here, where the panic can name the caller's line.
        t.lt(t0);
        let terms = self.terms.iter().map(|term| term.components()).collect();
        let dense = &Dense { t0, length, y0: self.y0.components(), y1: self.y1.components(), terms, term_count };
        Y::Val::from_components(&state_at(dense, t))
    }

    /// The time and the value of the greatest `g(t, y)` over the step, located on the dense output. It is searched as for
    /// an [event](super::Trajectory::stop_when).
    #[track_caller]
    pub fn max<R: IntoVal<Val<T>>>(&self, g: impl Fn(Val<T>, Y::Val) -> R) -> (Val<T>, Val<T>) {
        greatest(&*trace_once::<Val<T>, Val<T>, R>(|t| g(t, self.at(t))), [self.t0, self.t])
    }

    /// The same as [`max`](Self::max), for the least.
    #[track_caller]
    pub fn min<R: IntoVal<Val<T>>>(&self, g: impl Fn(Val<T>, Y::Val) -> R) -> (Val<T>, Val<T>) {
        let (t, greatest) = self.max(|t, y| -g(t, y).into_val());
        (t, -greatest)
    }
}
