//! One step of an explicit Runge-Kutta method.

use foldwork::{Float, Val, select};

use super::tableau::Tableau;
use super::{Field, constant};

/// The stretch of time that a step covers.
#[derive(Clone, Copy)]
pub(super) struct Interval<T> {
    pub start: Val<T>,
    pub end: Val<T>,
    /// `end - start`, which is what the state must advance by even where `start` leaves few digits for it.
    pub length: Val<T>,
    /// Whether it was cut short to end at the limit.
    pub is_last: Val<bool>,
}

impl<T: Float> Interval<T> {
    /// A step of `h` from `start`, or exactly to `limit` if that comes first.
    pub fn toward(limit: Val<T>, start: Val<T>, h: Val<T>) -> Self {
        let is_last = h.abs().ge((limit - start).abs());
        let end: Val<T> = select(is_last, limit, start + h);
        Self { start, end, length: end - start, is_last }
    }
}

pub(super) struct Trial<T> {
    pub y: Vec<Val<T>>,
    /// `f` at the new state.
    pub slope: Vec<Val<T>>,
    /// The estimate of the local error.
    pub error: Vec<Val<T>>,
}

/// Steps from `y`, where `f` is `slope`. `f` is never called outside the interval.
pub(super) fn step<T: Float>(
    tableau: &Tableau,
    f: &Field<T>,
    over: Interval<T>,
    y: &[Val<T>],
    slope: &[Val<T>],
) -> Trial<T> {
    let h = over.length;
    let (mut stages, mut next) = (vec![slope.to_vec()], Vec::new());
    for &(node, weights) in tableau.stages {
        let advance = |(c, &y): (usize, &Val<T>)| match *weights {
            // All the components share this product.
            [only] => (h * constant::<T>(only)).mul_add(stages[0][c], y),
            _ => h.mul_add(weighted(weights, &stages, c), y),
        };
        next = y.iter().enumerate().map(advance).collect();
        let t = if node == 1.0 { over.end } else { h.mul_add(constant::<T>(node), over.start) };
        stages.push(f(t, &next));
    }
    let error = (0..y.len()).map(|c| h * weighted(tableau.error, &stages, c)).collect();
    Trial { y: next, slope: stages.pop().expect("there is a first stage"), error }
}

/// The weighted sum of the stages' component `c`.
fn weighted<T: Float>(weights: &[f64], stages: &[Vec<Val<T>>], c: usize) -> Val<T> {
    let mut terms =
        weights.iter().zip(stages).filter(|(w, _)| **w != 0.0).map(|(&w, stage)| (constant::<T>(w), stage[c]));
    let (weight, first) = terms.next().expect("a row of a tableau is not all zero");
    terms.fold(weight * first, |sum, (weight, stage)| weight.mul_add(stage, sum))
}
