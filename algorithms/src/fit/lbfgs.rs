//! L-BFGS, after Nocedal and Wright, *Numerical Optimization* (2006), section 7.2, with its steps projected onto the bounds.

use std::collections::VecDeque;

use foldwork::{Array, Float, Result, eval, value_and_grad, zip, zip4};

use super::options::{Descent, Options};
use super::parameters::{Bounds, Joined, split};
use super::{FitStatus, Minimum, Parameters};
use crate::compiled::compiled_once;
use crate::floats::{epsilon, to_f64};

/// The steps that it remembers.
const MEMORY: usize = 10;
/// Wolfe's conditions: a step must gain this share of what the slope foretells, and leave no more than this share of the slope.
const GAIN: f64 = 1e-4;
const CURVATURE: f64 = 0.9;
/// The most points that one search tries.
const TRIALS: usize = 40;
/// It has stalled after this many iterations that brought neither a lower loss nor a gentler slope.
const PATIENCE: usize = 20;

type Loss<'a, T> = dyn Fn(&Array<T>) -> Array<T, 0> + 'a;

/// Minimises a smooth loss by a quasi-Newton method. Its vectors stay on the device, and the host reads a few numbers at each point.
///
/// ```
/// # use foldwork::{fit::Lbfgs, prelude::*};
/// let dev = foldwork::device::best()?;
/// let goal = dev.array(&[1.0, -2.0])?;
/// let positive = Lbfgs::new().tolerance(1e-10).max_iterations(50).bounds(&dev.full(2, 0.0), &dev.full(2, f64::INFINITY));
/// let found = positive.minimise(|x: &Array<f64>| (x - &goal).powi(2).sum(), &dev.full(2, 5.0))?;
/// assert!(found.status.is_ok() && (found.loss - 4.0).abs() < 1e-12);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Lbfgs<T> {
    options: Options<T>,
}

impl<T: Float> Default for Lbfgs<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Float> Lbfgs<T> {
    /// With at most 1,000 iterations. The tolerance is the square root of the float type's epsilon.
    pub fn new() -> Self {
        Self { options: Options::new(epsilon::<T>().sqrt()) }
    }

    /// It stops once no slope is greater than this, nor than this share of the greatest at the start. Those that press against a
    /// bound do not count.
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { options: Options { tolerance, ..self.options } }
    }

    /// The most steps to take. Most try the loss at one point.
    pub fn max_iterations(self, max_iterations: usize) -> Self {
        Self { options: Options { max_iterations, ..self.options } }
    }

    /// The least and the greatest that each number may be, in the shapes of the start. They may be infinite.
    pub fn bounds<X: Parameters<T>>(self, lower: &X, upper: &X) -> Self {
        Self { options: Options { bounds: Some([lower, upper].map(Joined::new)), ..self.options } }
    }

    /// Minimises `loss` from `start`. It steps back from any other point where that is not finite.
    #[track_caller]
    pub fn minimise<X: Parameters<T>>(&self, loss: impl Fn(&X) -> Array<T, 0>, start: &X) -> Result<Minimum<T, X>> {
        self.options.minimise(start, |bounds, x| {
            let (lbfgs, search) = (self, Search { loss: &|x: &Array<T>| loss(&split(start, x)), bounds });
            compiled_once!(|lbfgs: &Lbfgs<T>, search: Search<T>, x: Array<T>| -> Descent<T> {
                lbfgs.descend(&search, &x)
            })
        })
    }

    fn descend(&self, search: &Search<T>, start: &Array<T>) -> Descent<T> {
        let (mut here, mut steps) = (search.at(start, None)?, VecDeque::new());
        let goal = self.options.tolerance * here.steepest.min(1.0);
        let (mut iterations, mut idle, mut records) = (0, 0, [here.loss, here.steepest]);
        let status = loop {
            match () {
                _ if !here.is_finite() => break FitStatus::NotFinite,
                _ if here.steepest <= goal => break FitStatus::Converged,
                _ if idle == PATIENCE => break FitStatus::Stalled,
                _ if iterations == self.options.max_iterations => break FitStatus::IterationLimit,
                _ => {}
            }
            let Some(next) = search.along(&here, &search.direction(&here, &steps).store()?)? else {
                if std::mem::take(&mut steps).is_empty() {
                    break FitStatus::Stalled;
                }
                continue;
            };
            if next.foretold[1] > next.foretold[0] {
                steps.truncate(MEMORY - 1);
                steps.push_front(search.step(&here, &next)?);
            }
            idle = if next.loss < records[0] || next.steepest < records[1] { 0 } else { idle + 1 };
            records = [records[0].min(next.loss), records[1].min(next.steepest)];
            (here, iterations) = (next, iterations + 1);
        };
        Ok(Minimum { x: here.x, loss: T::of(here.loss), status, iterations })
    }
}

struct Point<T> {
    x: Array<T>,
    slopes: Array<T>,
    loss: f64,
    steepest: f64,
    /// What the slopes before the step to it, and its own, say that step has changed the loss by.
    foretold: [f64; 2],
}

impl<T> Point<T> {
    fn is_finite(&self) -> bool {
        self.loss.is_finite() && self.steepest.is_finite()
    }
}

/// A change `s` of the point, that of the slopes `y`, and their inner product.
struct Step<T> {
    s: Array<T>,
    y: Array<T>,
    curvature: T,
}

struct Search<'a, T> {
    loss: &'a Loss<'a, T>,
    bounds: Bounds<T>,
}

impl<T: Float> Search<'_, T> {
    fn at(&self, x: &Array<T>, from: Option<&Point<T>>) -> Result<Point<T>> {
        // Stored apart, these make the loss's own kernels the same at each point.
        let x = x.store()?;
        let (loss, slopes) = foldwork::store(value_and_grad(self.loss, &x))?;
        let [start, old_slopes] = from.map_or([&x, &slopes], |from| [&from.x, &from.slopes]);
        let step = &x - start;
        let numbers = zip4(loss, self.bounds.steepest(&x, &slopes), step.dot(old_slopes), step.dot(&slopes));
        let (loss, steepest, before, after) = numbers.get()?;
        Ok(Point { x, slopes, loss: to_f64(loss), steepest: to_f64(steepest), foretold: [before, after].map(to_f64) })
    }

    /// A number that a bound has held still tells nothing of the curvature among the others.
    fn step(&self, from: &Point<T>, to: &Point<T>) -> Result<Step<T>> {
        let (s, y) = (&to.x - &from.x, self.bounds.where_free(&from.x, &from.slopes, &(&to.slopes - &from.slopes)));
        let (s, y) = eval((s, y))?;
        Ok(Step { s, y, curvature: T::of(to.foretold[1] - to.foretold[0]) })
    }

    /// The two loops, over the latest `steps` first. Without any, the step has the length 1.
    fn direction(&self, here: &Point<T>, steps: &VecDeque<Step<T>>) -> Array<T> {
        let free = |vector: &Array<T>| self.bounds.where_free(&here.x, &here.slopes, vector);
        let plus = |vector: Array<T>, factor: Array<T, 0>, other: &Array<T>| {
            zip(vector, other).map(|(own, other)| other.mul_add(factor.val(), own))
        };
        let (mut vector, mut weights) = (-free(&here.slopes), Vec::new());
        let Some(Step { y, curvature, .. }) = steps.front() else { return &vector / vector.norm() };
        for Step { s, y, curvature } in steps {
            let weight = s.dot(&vector) / *curvature;
            vector = plus(vector, -&weight, y);
            weights.push(weight);
        }
        vector = vector * y.norm().map(|length| foldwork::val(*curvature) / length / length);
        for (Step { s, y, curvature }, weight) in steps.iter().zip(weights).rev() {
            let factor = weight - y.dot(&vector) / *curvature;
            vector = plus(vector, factor, s);
        }
        free(&vector)
    }

    /// A point in this `direction` that meets Wolfe's conditions, or at least the first.
    fn along(&self, here: &Point<T>, direction: &Array<T>) -> Result<Option<Point<T>>> {
        let (mut length, mut bracket, mut best) = (1.0, [0.0, f64::INFINITY], None::<Point<T>>);
        for _ in 0..TRIALS {
            let trial = self.at(&self.bounds.projected(&here.x + direction * T::of(length)), Some(here))?;
            let ([before, after], rise) = (trial.foretold, trial.loss - here.loss);
            // Where rounding hides the gain, the slopes at both ends tell it (Hager and Zhang, 2005).
            let is_hidden = rise <= 64.0 * epsilon::<T>() * here.loss.abs() && after <= -CURVATURE * before;
            if trial.is_finite() && before < 0.0 && (rise <= GAIN * before || is_hidden) {
                let is_cornered = best.as_ref().is_some_and(|best| best.foretold == trial.foretold);
                if after >= CURVATURE * before || is_cornered {
                    return Ok(Some(trial));
                }
                (bracket[0], best) = (length, Some(trial));
                length = (4.0 * length).min((length + bracket[1]) / 2.0);
            } else if before == 0.0 && bracket[1].is_infinite() {
                // The step is too short to move the point.
                (bracket[0], length) = (length, 16.0 * length);
            } else {
                // The least of the parabola through what is known, if that is well inside the bracket.
                let least = if trial.is_finite() && before < rise { before / (2.0 * (before - rise)) } else { 0.0 };
                let share = if best.is_none() && !least.is_nan() { least.clamp(0.1, 0.5) } else { 0.5 };
                (bracket[1], length) = (length, bracket[0] + share * (length - bracket[0]));
            }
        }
        Ok(best)
    }
}
