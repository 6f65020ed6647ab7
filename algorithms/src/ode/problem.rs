//! An initial value problem on the components of its state, and what can be added to it.

use std::panic::Location;
use std::rc::Rc;

use foldwork::extend::{Subroutine, invalid_argument};
use foldwork::{Float, Val, ensure, lit, val};

use super::events::Event;
use super::mass::Mass;
use super::times::Ahead;
use super::{Field, Method, SolutionVal, Solver, Times};
use crate::compiled::compiled_once;
use crate::floats::{Vector, constant, to_f64};
use crate::lu;

/// Each has a bit of a `u32`.
pub(super) const MAX_EVENTS: usize = 32;

/// The state after a jump, from the position of its time, that time, and the state before.
pub(super) type Jump<T> = Subroutine<((Val<usize>, Val<T>), Vector<T>), Vector<T>>;
type Leap<'a, T> = dyn Fn(Val<usize>, Val<T>, &[Val<T>]) -> Vector<T> + 'a;

/// An initial value problem, with how to solve it.
#[derive(Clone)]
pub(super) struct Problem<T: Float> {
    pub solver: Solver<T>,
    pub f: Field<T>,
    pub y0: Vector<T>,
    pub t0: Val<T>,
    pub t1: Val<T>,
    pub rtol: Vector<T>,
    pub atol: Vector<T>,
    /// Its own row of any times that are ragged.
    pub row: Option<Val<usize>>,
    /// The times at which a step must end, each list with any jump that follows.
    pub stops: Vec<(Ahead<T>, Option<Jump<T>>)>,
    pub events: Vec<Event<T>>,
    /// The run that this one resumes.
    pub earlier: Option<SolutionVal<T, ()>>,
}

/// `tolerances`, which must be sound. Those that the host knows are checked later, in pairs.
#[track_caller]
pub(super) fn checked<T: Float>(mut tolerances: Vector<T>) -> Vector<T> {
    for tolerance in tolerances.iter_mut().filter(|tolerance| tolerance.as_host().is_none()) {
        let is_sound = tolerance.is_finite() & tolerance.ge(constant::<T>(0.0));
        *tolerance = ensure(is_sound, *tolerance, "a tolerance must be finite and not negative");
    }
    tolerances
}

impl<T: Float> Problem<T> {
    pub fn new(solver: Solver<T>, y0: Vector<T>, span: [Val<T>; 2], f: Field<T>) -> Self {
        compiled_once!(|solver: Solver<T>, y0: Vector<T>, span: [Val<T>; 2], f: Field<T>| -> Problem<T> {
            solver.mistake(span.map(|t| t.as_host().unwrap_or(T::of(0.0)))).into_iter().for_each(invalid_argument);
            // A solve that is refused should not take long to trace.
            let is_refused = solver.method.rosenbrock().is_some()
                && !lu::admits(y0.len(), "solve a larger stiff one with `solve_array`");
            let solver = if is_refused { Solver::new(Method::Euler).fixed_step(T::of(1.0)) } else { solver };
            let [rtol, atol] = [solver.rtol, solver.atol].map(|tolerance| vec![val(tolerance); y0.len()]);
            let ([t0, t1], stops, events) = (span, Vec::new(), Vec::new());
            Problem { solver, f, y0, t0, t1, rtol, atol, row: None, stops, events, earlier: None }
        })
    }

    pub fn ahead(&self, times: &Times<T>, caller: &'static Location<'static>) -> Ahead<T> {
        let problem = self;
        compiled_once!(|problem: &Problem<T>, times: &Times<T>, caller: &'static Location<'static>| -> Ahead<T> {
            times.ahead([problem.t0, problem.t1], problem.row, caller)
        })
    }

    #[track_caller]
    pub fn with_stops(mut self, times: &Times<T>, jump: Option<&Leap<T>>) -> Self {
        let like = ((lit(0), self.t0), self.y0.clone());
        let jump = jump.map(|jump| Subroutine::new(&like, |((k, t), y)| jump(k, t, &y)));
        self.stops.push((self.ahead(times, Location::caller()), jump));
        self
    }

    pub fn with_event(mut self, event: Event<T>) -> Self {
        if self.events.len() == MAX_EVENTS {
            invalid_argument(format!("a trajectory may have at most {MAX_EVENTS} events"));
        } else {
            self.events.push(event);
        }
        self
    }

    pub fn with_mass(self, rows: &[impl AsRef<[T]>]) -> Self {
        let (problem, rows) =
            (self, Vec::from_iter(rows.iter().map(|row| row.as_ref().iter().copied().map(to_f64).collect())));
        compiled_once!(|problem: Problem<T>, rows: Vec<Vec<f64>>| -> Problem<T> {
            let mass = match problem.solver.method {
                Method::Rodas5P => Mass::new(&rows, problem.y0.len()),
                other => Err(format!("a mass matrix needs the method Rodas5P, not {other:?}")),
            };
            Problem { f: problem.f.with_mass(mass.map_err(invalid_argument).ok().map(Rc::new)), ..problem }
        })
    }
}
