//! Extrapolation towards an end of a piece.
//!
//! Each halving of the interval at an end changes the sum. Where the integrand is like `x^p ln^k x`, those changes are
//! a few geometric series added up, and the rest of them can be foretold: de Doncker, "An adaptive extrapolation
//! algorithm for automatic integration" (1978). Here each end has a series of its own, which the work elsewhere does
//! not disturb.

use std::array::from_fn;

use foldwork::{Element, Float, Val, lit, select};

use super::kronrod::{Errors, EstimateVal, lag};
use super::pieces::{Piece, PieceVal};
use super::shanks::{ORDERS, TERMS, Transformation, transformations};
use super::tangents::{blend, each, greatest, in_units};
use crate::floats::{constant, detached};

/// What is added to the rule's value on the interval at an end.
#[derive(Clone, Copy, Element)]
pub(super) struct Tail<T> {
    pub value: T,
    /// It is the latest `order` terms times these.
    pub weights: [T; ORDERS],
    pub order: u32,
}

/// An end of a piece, and what the halvings towards it have shown. What they have not shown yet is NaN.
#[derive(Clone, Copy, Element)]
pub(super) struct End<T> {
    pub piece: Piece<T>,
    /// The change that each made to the sum, with the latest first.
    terms: [T; TERMS],
    /// What each order foretold last, and how far that moved its limit.
    forecasts: [[T; 2]; ORDERS],
    /// The noise and the magnitude of the last interval.
    last: [T; 2],
    pub tail: Tail<T>,
}

impl<T: Float> EndVal<T> {
    pub fn new(piece: PieceVal<T>) -> Self {
        let (zero, nan) = (constant::<T>(0.0), constant::<T>(f64::NAN));
        let tail = TailVal { value: zero, weights: [zero; ORDERS], order: lit(0) };
        Self { piece, terms: [nan; TERMS], forecasts: [[nan; 2]; ORDERS], last: [nan; 2], tail }
    }

    /// The end after a halving that changed the sum by `term`, and the errors of its `half` with the tail.
    pub fn halved(self, term: Val<T>, half: EstimateVal<T>, tolerance: Val<T>) -> (Self, Errors<T>) {
        let c = constant::<T>;
        let terms: [Val<T>; TERMS] = from_fn(|k| if k == 0 { term } else { self.terms[k - 1] });
        // One set of weights must serve the value and all its tangents, so it is fitted to a blend of them.
        let blended = |x: Val<T>| blend(in_units(x, tolerance));
        let size = |errors: Errors<T>| greatest(in_units(errors[0] + errors[1], tolerance));
        let (series, noise) = (terms.map(blended), blended(half.noise));
        // Terms that fall away fast are those of a smooth integrand, and say nothing of what lies nearer the end.
        let is_singular = series[0].abs().gt(noise.max(series[1].abs() * c(1.0 / 256.0)));
        // Towards 0 the noise keeps pace with the magnitude, and fades in the end. Elsewhere the nodes grow ever
        // coarser.
        let is_fading = (half.noise / self.last[0]).lt((c(1.25) * half.magnitude / self.last[1]).max(c(1.0)));

        let mut best = (Self::new(self.piece).tail, [half.truncation, half.noise]);
        let mut forecasts = self.forecasts;
        for (k, Transformation { weights, gain, converges }) in transformations(series).into_iter().enumerate() {
            let value = weights.iter().zip(terms).fold(c(0.0), |sum, (&weight, term)| term.mul_add(weight, sum));
            let [last_value, last_step] = self.forecasts[k];
            let step = term + value - last_value;
            forecasts[k] = [value, step];

            // Steps that grow show a singularity that is near the end, and not at it.
            let shrinking = (blended(step) / blended(last_step)).abs();
            let is_noise = blended(step).abs().le(noise * gain);
            // What the transformation misses may fall as slowly as the terms do.
            let ratio = (series[0] / series[1]).abs().max(select::<Val<T>>(is_noise, c(0.0), shrinking));
            let lag: Val<T> = select(is_noise & !is_fading, c(1.0), lag(ratio));
            let is_sound = is_singular & converges & last_step.is_finite() & (is_noise | shrinking.lt(c(1.0)));

            let errors = each(errors_of_limit, (lag, gain, is_fading), [step, last_step, half.noise]);
            let weights = from_fn(|j| weights.get(j).copied().unwrap_or(c(0.0)));
            let tail = TailVal { value, weights, order: lit(k as u32 + 1) };
            best = select(is_sound & size(errors).lt(size(best.1)), (tail, errors), best);
        }
        (Self { terms, forecasts, last: [half.noise, half.magnitude].map(detached), tail: best.0, ..self }, best.1)
    }

    /// Whether the terms have all but kept their size.
    pub fn diverges(self) -> Val<bool> {
        self.tail.order.eq(lit(0)) & self.terms[0].abs().gt(self.terms[TERMS - 1].abs() * constant::<T>(0.8))
    }
}

/// The errors of a limit that has taken these last two steps. Noise that is fading counts as truncation, since halving
/// lessens it.
fn errors_of_limit<T: Float>(
    (lag, gain, is_fading): (Val<T>, Val<T>, Val<bool>),
    [step, last_step, noise]: [Val<T>; 3],
) -> Errors<T> {
    let (c, steps) = (constant::<T>, (step.abs() + last_step.abs()) * lag);
    let magnified = noise * gain * c(0.25);
    select(is_fading, [steps + magnified, noise], [steps, magnified.max(noise)])
}
