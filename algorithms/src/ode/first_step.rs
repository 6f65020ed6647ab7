//! The automatic first step, by the rule of Hairer, Nørsett and Wanner.

use foldwork::{Float, Val, select};

use super::driver::Problem;
use super::norm::tiny;
use super::stepper::Interval;
use super::{Field, constant};

/// The length of a step whose error should be near the tolerance, judged from `slope` and one Euler step.
pub(super) fn estimate<T: Float>(problem: &Problem<T>, f: &Field<T>, order: u32, slope: &[Val<T>]) -> Val<T> {
    let (Problem { y0, t0, t1, tolerance }, c) = (problem, constant::<T>);
    let norm = |values: &[Val<T>]| {
        let ratio = |(&value, y): (&Val<T>, &Val<T>)| -> Val<T> {
            let scale = tolerance.scale(y.abs());
            // A component that starts at zero without an absolute tolerance says nothing about the step.
            select(scale.gt(c(tiny::<T>())), value / scale, c(0.0))
        };
        let sum = values.iter().zip(y0).map(ratio).fold(c(0.0), |sum, ratio| ratio.mul_add(ratio, sum));
        (sum / c(y0.len().max(1) as f64)).sqrt()
    };

    let (size, speed) = (norm(y0), norm(slope));
    let guess: Val<T> = select(size.min(speed).lt(c(1e-5)), c(1e-6), c(0.01) * size / speed);
    let probe = Interval::toward(*t1, *t0, problem.feasible(guess));
    let euler: Vec<Val<T>> = y0.iter().zip(slope).map(|(&y, &k)| probe.length.mul_add(k, y)).collect();
    let change: Vec<Val<T>> =
        f(probe.end, &euler).into_iter().zip(slope).map(|(after, &before)| after - before).collect();

    let h = probe.length.abs();
    let rate = speed.max(norm(&change) / h);
    let by_error = ((c(0.01) / rate).log2() * c(1.0 / f64::from(order))).exp2();
    select::<Val<T>>(rate.le(c(1e-15)), c(1e-6).max(c(1e-3) * h), by_error).min(c(100.0) * h)
}
