//! The time loop: an unfold of attempted steps, of which a fold keeps the last.

use foldwork::{Components, Float, Val, lit, maybe, select, unfold, val};

use super::norm::{Tolerance, tiny};
use super::solution::{SolutionVal, Status, StatusVal};
use super::stepper::{self, Interval};
use super::tableau::Tableau;
use super::{Field, constant, controller, first_step};

/// An initial value problem, without its right-hand side.
pub(super) struct Problem<T> {
    pub y0: Vec<Val<T>>,
    pub t0: Val<T>,
    pub t1: Val<T>,
    pub tolerance: Tolerance<T>,
}

impl<T: Float> Problem<T> {
    /// A step of about `length` from `t0` toward `t1`, lengthened if `t0` has too few digits to feel it.
    pub fn feasible(&self, length: Val<T>) -> Val<T> {
        let epsilon = if size_of::<T>() == 4 { f32::EPSILON.into() } else { f64::EPSILON };
        let least = self.t0.abs().mul_add(constant::<T>(16.0 * epsilon), constant::<T>(tiny::<T>()));
        length.max(least).copysign(self.t1 - self.t0)
    }
}

/// The last accepted time, state and slope.
type Point<T, Y> = (Val<T>, Y, Y);
/// The next step's signed length, the controller's memory, and the numbers of accepted and attempted steps.
type Pace<T> = (Val<T>, controller::Memory, Val<u32>, Val<u32>);

pub(super) fn integrate<T: Float, Y: Components<T>>(
    problem: &Problem<T>,
    f: &Field<T>,
    tableau: &Tableau,
    first_step: Option<T>,
    max_attempts: u32,
) -> SolutionVal<T, Y::Host> {
    let (&Problem { t0, t1, tolerance, .. }, max_attempts) = (problem, val(max_attempts));
    let slope = f(t0, &problem.y0);
    let length = first_step.map_or_else(|| first_step::estimate(problem, f, tableau.order, &slope), val);
    // A start that is not finite takes no step at all.
    let h = select(all_finite(&problem.y0) & all_finite(&slope), problem.feasible(length), constant::<T>(0.0));
    let start: (Point<T, Y>, Pace<T>) = (
        (t0, Y::from_components(&problem.y0), Y::from_components(&slope)),
        (h, controller::first_memory(), lit(0), lit(0)),
    );

    let attempt = |(point, (h, memory, steps, attempts)): (Point<T, Y>, Pace<T>)| {
        let (t, y, slope) = (point.0, point.1.components(), point.2.components());
        let over = Interval::toward(t1, t, h);
        // There is no length at the end, nor where `h` has shrunk to nothing or turned NaN.
        maybe(over.length.abs().gt(constant::<T>(0.0)) & attempts.lt(max_attempts), || {
            let trial = stepper::step(tableau, f, over, &y, &slope);
            let verdict = controller::judge(tableau.order, tolerance.mean_square(&trial.error, &y, &trial.y), memory);
            let reached = (over.end, Y::from_components(&trial.y), Y::from_components(&trial.slope));
            let point: Point<T, Y> = select(verdict.accept, reached, point);
            let h = select::<Val<T>>(over.is_last, over.length, h) * verdict.growth.cast::<T>();
            let state = (point, (h, verdict.memory, steps + verdict.accept.cast::<u32>(), attempts + lit(1)));
            (state, state)
        })
    };
    // The loop has its own limit, which gives a status where the unfold's would give an error.
    let ((t, y, slope), (_, _, steps, attempts)): (Point<T, Y>, Pace<T>) =
        unfold(start, attempt).limit(usize::MAX).fold(start, |_, state: (Point<T, Y>, Pace<T>)| state);

    let is_finite = all_finite(&y.components()) & !(t1 - t).is_nan();
    let cases = [
        (attempts.ge(max_attempts), Status::StepLimit),
        (!(is_finite & all_finite(&slope.components())), Status::NotFinite),
        (is_finite & t.eq(t1), Status::Success),
    ];
    let overrule = |status: StatusVal, (applies, case)| select(applies, lit(case), status);
    let status = cases.into_iter().fold(lit(Status::StepTooSmall), overrule);
    SolutionVal { t, y, status, steps, rejected: attempts - steps }
}

fn all_finite<T: Float>(values: &[Val<T>]) -> Val<bool> {
    values.iter().fold(lit(true), |all, value| all & value.is_finite())
}
