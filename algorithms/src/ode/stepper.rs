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
        let (factor, sums) = weighted(h, weights, &stages);
        next = sums.into_iter().zip(y).map(|(sum, &y)| factor.mul_add(sum, y)).collect();
        let t = if node == 1.0 { over.end } else { h.mul_add(constant::<T>(node), over.start) };
        stages.push(f(t, &next));
    }
    let (factor, sums) = weighted(h, tableau.error, &stages);
    let error = sums.into_iter().map(|sum| factor * sum).collect();
    Trial { y: next, slope: stages.pop().expect("there is a first stage"), error }
}

/// `h` times the weighted sum of the stages, as a factor and a sum for each component. The factor takes the greatest
/// weight, which saves each component a product.
fn weighted<T: Float>(h: Val<T>, weights: &[f64], stages: &[Vec<Val<T>>]) -> (Val<T>, Vec<Val<T>>) {
    let terms = || weights.iter().copied().zip(stages).enumerate().filter(|&(_, (weight, _))| weight != 0.0);
    let (chosen, (greatest, first)) =
        terms().max_by(|(_, a), (_, b)| a.0.abs().total_cmp(&b.0.abs())).expect("a row of a tableau is not all zero");
    let sum = |c: usize| {
        let others = terms().filter(|&(k, _)| k != chosen);
        others.fold(first[c], |sum, (_, (weight, stage))| constant::<T>(weight / greatest).mul_add(stage[c], sum))
    };
    (h * constant::<T>(greatest), (0..first.len()).map(sum).collect())
}
