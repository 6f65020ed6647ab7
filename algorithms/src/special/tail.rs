//! The tail of a gamma or a beta distribution, over the density at its start.
//!
//! In the logarithm or the logit of the variable, both densities are smooth and log-concave. So one Gauss-Legendre rule
//! covers a tail, however narrow the peak. No loop depends on convergence, no term is negative, and the sum is as
//! smooth in the shapes as the integral. A continued fraction would end early at a whole shape, and lose its
//! derivative.

use foldwork::{Float, Seq, Val, cond, jvp, lit, select};

use super::constants::{EXP, GAUSS_DOUBLE, GAUSS_SINGLE};
use super::polynomial::by_type;
use crate::floats::{constant, detached, tiny};

/// A tail that decays more slowly than this is too long for the rule, so a recurrence first raises its shape.
pub const LEAST_SHAPE: f64 = 8.0;

/// The rule serves from here on, on the scale of a gamma variable. Nearer to zero lies the rim, where a series does.
pub const RIM: f64 = 0.5;

/// The integral of `factor e^-decay(parameters, t)` over `t` from 0 on. Without the factor, the derivatives of a narrow
/// one would underflow.
///
/// `decay` is convex, and starts as `rate t + curvature t² / 2`.
pub fn integral<T: Float, const N: usize>(
    factor: Val<T>,
    decay: impl Fn([Val<T>; N], Val<T>) -> Val<T>,
    parameters: [Val<T>; N],
    [rate, curvature]: [Val<T>; 2],
) -> Val<T> {
    let c = constant::<T>;
    let fixed = parameters.map(detached);
    let length = reach(|t| decay(fixed, t), detached(rate), detached(curvature));
    let rule = by_type::<T, _>(GAUSS_SINGLE, GAUSS_DOUBLE);
    let add_pair = |sum: Val<T>, k: Val<u32>| {
        let rows = (0u32..).zip(rule.iter().rev().map(|row| row.map(c)));
        let [node, weight] = rows.fold([c(0.0); 2], |found, (j, row)| select(k.eq(lit(j)), row, found));
        let add = |sum: Val<T>, side: Val<u32>| {
            let node: Val<T> = select(side.eq(lit(0)), c(1.0) - node, node);
            (-decay(parameters, node * length)).exp() + sum
        };
        weight.mul_add(Seq::range(lit(0), lit(2)).fold::<Val<T>, _>(c(0.0), add), sum)
    };
    factor * length * Seq::range(lit(0), lit(rule.len() as u32)).fold::<Val<T>, _>(c(0.0), add_pair)
}

/// Where the integrand has become negligible, by Newton's method on logarithmic axes. It is NaN if that does not
/// settle.
fn reach<T: Float>(decay: impl Fn(Val<T>) -> Val<T>, rate: Val<T>, curvature: Val<T>) -> Val<T> {
    let (c, depth) = (constant::<T>, by_type::<T, _>(20.0, 41.0));
    let guess = (c(depth) / curvature.sqrt().mul_add(c((depth / 2.0f64).sqrt()), rate.abs())).min(c(5.0));
    let improve = |[t, _]: [Val<T>; 2], _: Val<u32>| {
        let (level, rise) = jvp::<Val<T>, Val<T>, _>(&decay, t, t);
        let step = (c(depth) / level).ln() * level / rise;
        [t * step.exp(), step]
    };
    let [t, last_step]: [Val<T>; 2] = Seq::range(lit(0), lit(3)).fold([guess, c(0.0)], improve);
    select(last_step.abs().lt(c(0.05)), t, c(f64::NAN))
}

/// How often to add 1 to `shape`.
pub fn raises<T: Float>(shape: Val<T>) -> Val<T> {
    detached((constant::<T>(LEAST_SHAPE) - shape).ceil().max(constant::<T>(0.0)))
}

/// `first + ratio(1) (first + ratio(2) (... ratio(count) rest))`
pub fn nested<T: Float>(first: Val<T>, ratio: impl Fn(Val<T>) -> Val<T>, count: Val<T>, rest: Val<T>) -> Val<T> {
    let nest = |sum: Val<T>, k: Val<u32>| ratio(count - k.cast::<T>()).mul_add(sum, first);
    Seq::range(lit(0), count.cast::<u32>()).fold(rest, nest)
}

/// The integral of `u^(shape - 1) f(u)` from `x / edge` to 1, term by term. The power series of `f` starts at 1, and
/// its coefficient `k` is `ratio(k)` times the one before.
pub fn across_rim<T: Float>(shape: Val<T>, x: Val<T>, edge: Val<T>, ratio: impl Fn(Val<T>) -> Val<T>) -> Val<T> {
    let c = constant::<T>;
    let start = x / edge;
    let ln_start: Val<T> = cond(start.lt(c(tiny::<T>())), || x.ln() - edge.ln(), || start.ln());
    let exponent = shape * ln_start;
    let power = exponent.exp();
    // The quotient has a removable singularity at a shape of zero.
    let smooth = -ln_start * exponent.mul_add(EXP.at(exponent), c(1.0));
    let first: Val<T> = select(exponent.gt(c(-1.0)), smooth, (c(1.0) - power) / shape);
    let add = |[sum, coefficient, power]: [Val<T>; 3], k: Val<u32>| {
        let (coefficient, power) = (coefficient * ratio(k.cast()), power * start);
        [coefficient.mul_add((c(1.0) - power) / (shape + k.cast::<T>()), sum), coefficient, power]
    };
    let terms = Seq::range(lit(1), lit(by_type::<T, _>(9, 17)));
    first + terms.fold::<[Val<T>; 3], _>([c(0.0), c(1.0), power], add)[0]
}

/// `factor x^(shape - 1)`, which carries a density from the rim's edge to a point within.
pub fn times_power<T: Float>(factor: Val<T>, x: Val<T>, shape: Val<T>) -> Val<T> {
    let c = constant::<T>;
    let power = x.powf(shape - c(1.0));
    // The power or its slope may leave the range where the product does not. Only the plain form has derivatives at
    // zero.
    let (is_steep, is_faint) = (shape.lt(c(0.5)), power.lt(c(tiny::<T>())));
    let in_parts = || {
        let part = x.powf(select::<Val<T>>(is_steep, shape, (shape - c(1.0)) * c(0.5)));
        select::<Val<T>>(is_steep, factor / x, factor * part) * part
    };
    cond(x.gt(c(0.0)) & (is_steep | is_faint), in_parts, || factor * power)
}

/// A power of two that makes `x` normal, so that its products keep their digits.
pub fn lift<T: Float>(x: Val<T>) -> Val<T> {
    let c = constant::<T>;
    select(x.lt(c(tiny::<T>())), c(2f64.powi(by_type::<T, _>(32, 64))), c(1.0))
}
