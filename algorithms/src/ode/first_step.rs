//! The automatic first step, by the rule of Hairer, Nørsett and Wanner. It tries one Euler step, and judges from that the
//! length of a step whose error is near the tolerance. Sizes are root mean squares, in units of the tolerance.

use foldwork::{Float, Val, select};

use super::Field;
use super::interval::{Interval, feasible};
use super::norm::Tolerance;
use crate::floats::constant;

/// The length of the Euler step, from the `size` of the state and the `speed` of its change.
pub(super) fn guess<T: Float>(size: Val<T>, speed: Val<T>) -> Val<T> {
    let c = constant::<T>;
    select(size.min(speed).lt(c(1e-5)), c(1e-6), c(0.01) * size / speed)
}

/// The length of the first step, once the Euler step of length `h` has changed the slope by `change`.
pub(super) fn judge<T: Float>(order: u32, h: Val<T>, speed: Val<T>, change: Val<T>) -> Val<T> {
    let (c, rate) = (constant::<T>, speed.max(change / h));
    let by_error = ((c(0.01) / rate).log2() * c(1.0 / f64::from(order))).exp2();
    select::<Val<T>>(rate.le(c(1e-15)), c(1e-6).max(c(1e-3) * h), by_error).min(c(100.0) * h)
}

/// The whole rule, for a state `y0` whose `slope` is known. `origin` is that of an [`Interval`].
pub(super) fn estimate<T: Float>(
    f: &Field<T>,
    order: u32,
    tolerance: &Tolerance<T>,
    [t0, t1]: [Val<T>; 2],
    [y0, slope]: [&[Val<T>]; 2],
    origin: Option<Val<T>>,
) -> Val<T> {
    let norm = |values: &[Val<T>]| tolerance.mean_square_at(values, y0).sqrt();
    let slope = &f.unweighed(slope)[..];
    let probe = Interval::toward(t1, t0, feasible(guess(norm(y0), norm(slope)), t0, t1));
    let euler: Vec<Val<T>> = y0.iter().zip(slope).map(|(&y, &k)| probe.length.mul_add(k, y)).collect();
    let change: Vec<Val<T>> = f
        .unweighed(&f.at(Interval { origin, ..probe }.time(1.0), &euler))
        .into_iter()
        .zip(slope)
        .map(|(after, &before)| after - before)
        .collect();
    judge(order, probe.length.abs(), norm(slope), norm(&change))
}
