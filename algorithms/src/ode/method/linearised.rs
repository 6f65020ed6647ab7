//! The equation of a stiff step, linearised at its start.
//!
//! A Rosenbrock method divides its error estimate by the stiffness that the Jacobian claims. That claim may hold only
//! over a distance far below the tolerance, as for a square root just above zero. The state then stands still and seems
//! to have no error. So where a step shows signs of that, the claim is tried over the distance of the tolerance.

use foldwork::{Float, Val, list, lit, select};

use super::rosenbrock::{Linear, Rosenbrock, Stepped};
use super::{Trial, Vector, combine, unless_stuck};
use crate::floats::{constant, detached, finite_or_zero, is_known_zero};
use crate::lu::Lu;
use crate::ode::Field;
use crate::ode::interval::Interval;
use crate::ode::norm::{Tolerance, rough_quotient};

struct Linearised<'a, T> {
    f: &'a Field<T>,
    over: Interval<T>,
    /// `1 / (γ h)`
    diagonal: Val<T>,
    matrix: Lu<T>,
    by_time: Vector<T>,
}

/// The state and the slope at one end of a step.
struct End<'a, T> {
    y: &'a [Val<T>],
    slope: Vector<T>,
}

/// `x`, negated if `direction` is negative.
pub(in crate::ode) fn towards<T: Float>(direction: Val<T>, x: Val<T>) -> Val<T> {
    select(direction.lt(constant::<T>(0.0)), -x, x)
}

pub(super) fn step<T: Float>(
    method: Rosenbrock,
    f: &Field<T>,
    over: Interval<T>,
    [y, slope]: [&[Val<T>]; 2],
    tolerance: Option<&Tolerance<T>>,
    is_dense: bool,
) -> Trial<T> {
    let linear = Linearised::new(f, over, y, method.gamma());
    let Stepped { y: next, slope: next_slope, error, stages } = method.step(&linear, &y.to_vec(), &slope.to_vec());
    let [earlier, last] = stages.last_chunk().expect("there are several");
    let doubts = (0..y.len()).map(|c| method.doubts(earlier[c], last[c]) & lit(f.has_slope(c))).collect();
    let ends = [End { y, slope: f.unweighed(slope) }, End { y: &next, slope: f.unweighed(&next_slope) }];
    let error = if method == Rosenbrock::Rodas5P { unless_stuck(error, &next_slope) } else { error };
    let terms = if is_dense { method.dense_weights() } else { Vec::new() };
    Trial {
        error: linear.unless_stalled(ends, error, doubts, tolerance),
        dense: terms.iter().map(|weights| linear.sum(None, 1.0, weights, &stages)).collect(),
        matrix: Some(linear.matrix),
        coarse_error: None,
        y: next,
        slope: next_slope,
    }
}

impl<T: Float> Linear for Linearised<'_, T> {
    type State = Vector<T>;

    fn slope(&self, node: f64, y: &Vector<T>) -> Vector<T> {
        self.f.at(self.over.time(node), y)
    }

    fn sum(&self, base: Option<&Vector<T>>, factor: f64, weights: &[f64], terms: &[Vector<T>]) -> Vector<T> {
        combine(base.map(Vec::as_slice), constant(factor), weights, terms)
    }

    fn stage(&self, slope: &Vector<T>, weights: &[f64], stages: &[Vector<T>], time_weight: f64) -> Vector<T> {
        let rate = self.over.length.recip();
        let mut sum = match self.f.mass.as_ref().filter(|_| !weights.is_empty()) {
            Some(mass) => combine(Some(slope), rate, &[1.0], &[mass.times(&self.sum(None, 1.0, weights, stages))]),
            None => combine(Some(slope), rate, weights, stages),
        };
        for (sum, &rate) in
            sum.iter_mut().zip(&self.by_time).filter(|&(_, &rate)| time_weight != 0.0 && !is_known_zero(rate))
        {
            *sum = (self.over.length * constant::<T>(time_weight)).mul_add(rate, *sum);
        }
        self.matrix.solve(sum)
    }
}

impl<'a, T: Float> Linearised<'a, T> {
    fn new(f: &'a Field<T>, over: Interval<T>, y: &[Val<T>], gamma: f64) -> Self {
        let (t, diagonal) = (over.time(0.0), over.length.recip() * constant::<T>(gamma.recip()));
        // An infinite derivative, as of a square root at zero, would make the state stand still with no error. Without it the
        // step has a lower order, and the controller keeps it short.
        let mut matrix = f.jacobian(t, y, &|entry| -finite_or_zero(entry));
        match &f.mass {
            Some(mass) => mass.entries().for_each(|(place, entry)| matrix.add(place, entry * diagonal)),
            None => (0..y.len()).for_each(|i| matrix.add([i, i], diagonal)),
        }
        let by_time = f.change((t, y), (constant(1.0), &vec![constant(0.0); y.len()]));
        Self {
            f,
            over,
            diagonal,
            matrix: matrix.factored(),
            by_time: by_time.into_iter().map(finite_or_zero).collect(),
        }
    }

    /// The `error` of a step between these `ends`, raised in each component that is far less stiff than the matrix says.
    /// Only those that the method `doubts`, or that cross zero, are looked at.
    fn unless_stalled(
        &self,
        [old, new]: [End<T>; 2],
        error: Vector<T>,
        doubts: Vec<Val<bool>>,
        tolerance: Option<&Tolerance<T>>,
    ) -> Vector<T> {
        let Some(tolerance) = tolerance else { return error };
        let (c, h) = (constant::<T>, self.over.length);
        let any = |flags: &[Val<bool>]| flags.iter().fold(lit(false), |any, &flag| any | flag);
        let crosses = |k: usize| (old.y[k].lt(c(0.0)) ^ new.y[k].lt(c(0.0))) & lit(self.f.has_slope(k));
        let crosses = Vec::from_iter((0..error.len()).map(crosses));
        let examined = || {
            let allowed: Vector<T> = (0..error.len()).map(|k| tolerance.at(k, new.y[k])).collect();
            // By its slopes, a component that stalls should have gone much further.
            let lag = |k: usize| h * (old.slope[k] + new.slope[k]) * c(0.5) - (new.y[k] - old.y[k]);
            let lags: Vec<_> = (0..error.len()).map(|k| doubts[k] & lag(k).abs().gt(allowed[k])).collect();
            // A step may leap over a pole at zero with no error to show for it. Both slopes then lead away from zero. If
            // the first is nothing beside the second, a component has merely woken from its rounding errors.
            let may_leap = |k: usize| {
                let [before, after] = [old.slope[k], -new.slope[k]].map(|slope| towards(old.y[k], slope));
                crosses[k] & after.gt(c(0.0)) & after.lt(before * c(1e6))
            };
            let may_leap = Vec::from_iter((0..error.len()).map(may_leap));
            let raised = || {
                // Others may also drive a trace to and fro, far within the tolerance. That has a finite slope at zero.
                let shift = |k: usize| {
                    select::<Val<T>>(
                        may_leap[k],
                        -new.y[k],
                        select::<Val<T>>(lags[k], towards(lag(k), allowed[k]), c(0.0)),
                    )
                };
                let shift: Vector<T> = (0..error.len()).map(shift).collect();
                let (near_slope, excess) = self.excess_of_stiffness(new.y, &shift);
                let raise = |k: usize| {
                    let is_trace = old.y[k].abs().max(new.y[k].abs()).le(allowed[k]) & near_slope[k].is_finite();
                    let stalled: Val<T> = select(lags[k] & excess[k].gt(c(2.0)), error[k] * excess[k], error[k]);
                    select(may_leap[k] & !is_trace, c(f64::INFINITY), stalled)
                };
                (0..error.len()).map(raise).collect()
            };
            list::cond(any(&lags) | any(&may_leap), raised, || error.clone())
        };
        list::cond(any(&doubts) | any(&crosses), examined, || error.clone())
    }

    /// The slope at one `shift` beyond `y`. And for each component, how stiff the matrix says that the equation is, over how stiff it is
    /// from there to two. It is 1 for a linear equation, and 0 where the slope has turned back by the first.
    fn excess_of_stiffness(&self, y: &[Val<T>], shift: &[Val<T>]) -> (Vector<T>, Vector<T>) {
        let (c, slope_at) = (constant::<T>, |y: &[Val<T>]| self.f.at(self.over.time(1.0), y));
        let near: Vector<T> = y.iter().zip(shift).map(|(&y, &by)| y + by).collect();
        let near_slope = slope_at(&near);
        let rates = self.f.unweighed(&near_slope);
        let drives_on = |k: usize| towards(shift[k] * self.diagonal, rates[k]).gt(c(0.0));
        let onward: Vector<T> = (0..y.len()).map(|k| select(drives_on(k), shift[k], c(0.0))).collect();
        // As it waits for the first evaluation, the second also shares its registers on a GPU.
        let far_slope = slope_at(&near.iter().zip(&onward).map(|(&y, &by)| y + by).collect::<Vector<T>>());
        let weighed = self.f.weighed(onward.clone());
        let resistance = |k: usize| weighed[k].mul_add(self.diagonal, near_slope[k] - far_slope[k]);
        let foretold = self.matrix.solve((0..y.len()).map(resistance).collect());
        let excess = |k: usize| detached(rough_quotient(onward[k].abs(), foretold[k].abs()));
        (rates, (0..y.len()).map(excess).collect())
    }
}
