//! Shanks's transformation, which sums a series whose terms are a few geometric ones added up.
//!
//! Shanks, "Non-linear transformations of divergent and slowly convergent sequences" (1955). Wynn's epsilon algorithm
//! gives the same limits. Here they come from the polynomials that are orthogonal for the terms as moments, as in
//! Brezinski, *Padé-type approximation and general orthogonal polynomials* (1980). That also gives weights, which serve
//! the tangents, and the series' ratios, which tell a limit from the antilimit of a series that diverges.

use foldwork::{Float, Val, lit};

use crate::floats::{Vector, constant};

/// The greatest number of geometric series.
pub(super) const ORDERS: usize = 5;
/// How many terms that takes.
pub(super) const TERMS: usize = 2 * ORDERS;
/// A series with a greater ratio counts as divergent, so that rounding does not decide for one that only oscillates.
const SLOWEST: f64 = 0.9995;

/// The transformation of one order.
pub(super) struct Transformation<T> {
    /// The sum of the terms to come is that of the latest ones times these.
    pub weights: Vector<T>,
    /// By how much it may magnify an error in a partial sum.
    pub gain: Val<T>,
    /// Whether all of the geometric series converge.
    pub converges: Val<bool>,
}

/// Those of each order from 1, for `terms` with the latest first. One that reaches a NaN does not converge.
pub(super) fn transformations<T: Float>(terms: [Val<T>; TERMS]) -> Vec<Transformation<T>> {
    let c = constant::<T>;
    let transformation = |p: Vector<T>| {
        let sum_from = |i: usize| p[i..].iter().fold(c(0.0), |sum, &p| sum + p);
        let spread = p.iter().fold(c(0.0), |sum, p| sum + p.abs()) / sum_from(0);
        let weights = (1..p.len()).map(|i| -sum_from(i) / sum_from(0)).collect();
        let shrunk = Vec::from_iter(p.iter().zip(0..).map(|(&p, power)| p * c(SLOWEST.powi(-power))));
        Transformation { weights, gain: spread * spread, converges: has_no_root_in_disc(&shrunk) }
    };
    orthogonal_polynomials(terms).into_iter().map(transformation).collect()
}

/// The monic ones of each degree from 1, with the constant first, by their three-term recurrence. Their roots are the
/// reciprocals of the ratios.
fn orthogonal_polynomials<T: Float>(moments: [Val<T>; TERMS]) -> Vec<Vector<T>> {
    let c = constant::<T>;
    let moment =
        |p: &[Val<T>], power: usize| p.iter().zip(&moments[power..]).fold(c(0.0), |sum, (p, &m)| p.mul_add(m, sum));
    let (mut last, mut p, mut last_norm, mut last_shift) = (Vec::new(), vec![c(1.0)], c(1.0), c(0.0));
    let next = |degree: usize| {
        let norm = moment(&p, degree);
        let shift = moment(&p, degree + 1) / norm;
        let (alpha, beta) = (shift - last_shift, norm / last_norm);
        let mut next = [&[c(0.0)], &p[..]].concat();
        for (factor, lower) in [(alpha, &p), (beta, &last)] {
            next.iter_mut().zip(lower).for_each(|(next, &lower)| *next = (-factor).mul_add(lower, *next));
        }
        (last, last_norm, last_shift) = (std::mem::replace(&mut p, next), norm, shift);
        p.clone()
    };
    (0..ORDERS).map(next).collect()
}

/// The test of Schur and Cohn, for the closed unit disc.
fn has_no_root_in_disc<T: Float>(p: &[Val<T>]) -> Val<bool> {
    let degree = p.len() - 1;
    if degree == 0 {
        return lit(true);
    }
    let reflection = p[degree] / p[0];
    let lower = Vec::from_iter((0..degree).map(|i| (-reflection).mul_add(p[degree - i], p[i])));
    reflection.abs().lt(constant::<T>(1.0)) & has_no_root_in_disc(&lower)
}
