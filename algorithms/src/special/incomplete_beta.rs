//! The regularised incomplete beta function (DLMF 8.17.2). The smaller tail is computed, as a lower one by the symmetry
//! `I(a, b, x) = 1 - I(b, a, 1 - x)`.

use foldwork::extend::with_slope_of;
use foldwork::{Float, Val, cond, select};

use super::gamma::binet;
use super::saddle::{Mean, NORMAL_PEAK, exp_excess, poisson_exponent, unless_negligible};
use super::slopes::Distribution;
use super::tail::{LEAST_SHAPE, RIM, across_rim, integral, lift, nested, raises, times_power};
use super::wide::Wide;
use crate::floats::{constant, detached};

pub fn beta_inc<T: Float>(a: Val<T>, b: Val<T>, x: Val<T>) -> Val<T> {
    Distribution { is_defined, probability, density }.at([a, b, x])
}

fn is_defined<T: Float>([a, b, x]: [Val<T>; 3]) -> Val<bool> {
    let c = constant::<T>;
    let has_shapes = a.ge(c(0.0)) & b.ge(c(0.0)) & (a + b).gt(c(0.0)) & (a.is_finite() | b.is_finite());
    has_shapes & x.ge(c(0.0)) & x.le(c(1.0))
}

fn probability<T: Float>([a, b, x]: [Val<T>; 3]) -> Val<T> {
    let c = constant::<T>;
    let (a, b, y) = (a + c(0.0), b + c(0.0), c(1.0) - x);
    let inside = || {
        let is_above_mean = shortfall([a, b, x].map(detached)).high.lt(c(0.0));
        // A small shape may put most of the mass on the near side of a point that is short of the mean.
        let [p, q, v]: [Val<T>; 3] = select(is_above_mean, [b, a, y], [a, b, x]);
        let is_past_median = p.lt(c(RIM)) & (p * v.mul_add(q, v).ln()).exp().gt((c(1.0) + p / q) * c(0.5));
        let is_upper = is_above_mean ^ is_past_median;
        let smaller = tail([a, b, x], is_upper);
        select::<Val<T>>(is_upper, c(1.0) - smaller, smaller)
    };
    let limit = || (x.eq(c(1.0)) | (x.gt(c(0.0)) & b.is_infinite())).cast::<T>();
    cond(x.gt(c(0.0)) & x.lt(c(1.0)) & a.is_finite() & b.is_finite(), inside, limit)
}

fn tail<T: Float>([a, b, x]: [Val<T>; 3], is_upper: Val<bool>) -> Val<T> {
    let c = constant::<T>;
    // The tail is the lower one of the shapes `p` and `q`, and ends at `distance` from 1.
    let [p, q, distance]: [Val<T>; 3] = select(is_upper, [b, a, x], [a, b, c(1.0) - x]);
    let count = raises(p);
    let raised = p + count;
    let edge = detached(c(RIM) / raised);
    let is_in_rim = distance.lt(edge);

    // Of a point and its distance from 1, only one is exact. So the weight takes them in that order.
    let start @ [first, second, exact]: [Val<T>; 3] = select(is_in_rim, [q, p, edge], [a, b, x]);
    let (exponent, is_mirrored) = (exponent(start), is_in_rim | is_upper);
    unless_negligible(exponent, || {
        let short = with_slope_of(shortfall(start.map(detached)).high, first * (c(1.0) - exact) - second * exact);
        let [x, y, short]: [Val<T>; 3] =
            select(is_mirrored, [c(1.0) - exact, exact, -short], [exact, c(1.0) - exact, short]);
        let rate = count.mul_add(y, short);
        // The logit of the integral's variable is that of `x`, less `t`.
        let decay = |[rate, p, q]: [Val<T>; 3], t: Val<T>| {
            let bend = (exp_excess(y, x * t) + exp_excess(x, -y * t)).ln_1p();
            rate.mul_add(t, p.mul_add(bend, q * bend))
        };
        let is_raised = count.gt(c(0.0));
        let factor = peak(p, q) * select::<Val<T>>(is_raised, raised, reduced(p, q));
        let far = integral(factor, decay, [rate, raised, q], [rate, raised * x * y + q * x * y]);
        let rim = || across_rim(q, distance, edge, |k| (k - p) * edge / k) * (-p * (-edge).ln_1p()).exp();
        let rim: Val<T> = cond(is_in_rim, rim, || c(0.0));

        // DLMF 8.17.20 lowers the shape again.
        let lowered = || {
            let sum = nested(peak(p, q), |k| (p + (k - c(1.0)) + q) * x / (p + k), count, far);
            times_share((p * peak(p, q)).mul_add(rim, sum), q, p)
        };
        exponent.exp_times(cond::<Val<T>, _, _>(is_raised, lowered, || factor.mul_add(rim, far)) * c(NORMAL_PEAK))
    })
}

fn density<T: Float>([a, b, x]: [Val<T>; 3]) -> Val<T> {
    let c = constant::<T>;
    let [a, b, x]: [Val<T>; 3] = select(x.gt(c(0.5)), [b, a, c(1.0) - x], [a, b, x]);
    // It is a power of two, so that a subnormal `x` loses nothing over it.
    let edge = detached((c(RIM) / (b + c(LEAST_SHAPE))).log2().floor().exp2());
    let is_in_rim = x.lt(edge);
    let start: Val<T> = select(is_in_rim, edge, x);
    let exponent = exponent([a, b, start]);
    unless_negligible(exponent, || {
        // The weight alone may be below the range, and the slope of `1 / start` above it.
        let fixed = detached(start);
        let half = (exponent.high * c(0.5)).exp();
        let lift = lift(a.min(b));
        let factor = peak(a, b) * reduced(a * lift, b * lift) / fixed * c(NORMAL_PEAK) / (c(1.0) - start);
        let outside = factor.mul_add(exponent.low, factor) * half * half / (start / fixed);
        let inside = || {
            let from_b = ((b - c(1.0)) * ((-x).ln_1p() - (-edge).ln_1p())).exp();
            times_power(outside * from_b, x / edge, a)
        };
        cond::<Val<T>, _, _>(is_in_rim, inside, || outside) / lift
    })
}

/// `a - (a + b) x`. Near the mean the larger product leaves an exact difference, so nothing is lost however much
/// cancels.
fn shortfall<T: Float>([a, b, x]: [Val<T>; 3]) -> Wide<T> {
    let smaller = Wide::product(a.min(b), x);
    -Wide::product(a.max(b), x) + a - smaller.high - smaller.low
}

/// The binomial weight `x^a (1 - x)^b Γ(a + b + 1) / (Γ(a + 1) Γ(b + 1))` is `peak / √(2π)` times the
/// exponential of this. It is a product of two Poisson weights, whose means share `a + b + 1`, over a third.
fn exponent<T: Float>(at @ [a, b, x]: [Val<T>; 3]) -> Wide<T> {
    let one = constant::<T>(1.0);
    let fixed = at.map(detached);
    let (short, wide_x, wide_y) = (shortfall(fixed), Wide::of(fixed[2]), Wide::sum(one, -fixed[2]));
    let poisson = |own: Val<T>, other: Val<T>, share: Wide<T>, ln_share: Val<T>, gap: Wide<T>| {
        let factor = Wide::of(detached(other)) / Wide::sum(detached(own), one) + one;
        let ln_ratio = ln_share + (other / (own + one)).ln_1p();
        poisson_exponent(own, Mean { factors: [share, factor], gap, ln_ratio })
    };
    let [of_a, of_b] =
        [poisson(a, b, wide_x, x.ln(), -short - wide_y), poisson(b, a, wide_y, (-x).ln_1p(), short - wide_x)];
    let of_both = binet(a + b + one);
    let [fixed_a, fixed_b] = [of_a, of_b].map(|part| Wide { high: detached(part.high), ..part });
    let sum = fixed_a + fixed_b + detached(of_both);
    Wide { high: with_slope_of(sum.high, of_a.high + of_b.high + of_both), low: sum.low }
}

/// `√((a + b + 1) / ((a + 1) (b + 1)))`
fn peak<T: Float>(a: Val<T>, b: Val<T>) -> Val<T> {
    let one = constant::<T>(1.0);
    let [small, large]: [Val<T>; 2] = select(a.lt(b), [a, b], [b, a]);
    (one + small / (large + one)).sqrt() / (small + one).sqrt()
}

/// `factor own / (own + other)`, for a modest `other`.
fn times_share<T: Float>(factor: Val<T>, own: Val<T>, other: Val<T>) -> Val<T> {
    let (one, lift) = (constant::<T>(1.0), lift(own / other));
    let of_smaller = || factor / (one + own / other) * (own * lift / other) / lift;
    cond(own.lt(other), of_smaller, || factor / (one + other / own))
}

/// `a b / (a + b)`. Neither the sum nor the product need be in range.
fn reduced<T: Float>(a: Val<T>, b: Val<T>) -> Val<T> {
    let [small, large]: [Val<T>; 2] = select(a.lt(b), [a, b], [b, a]);
    small / (constant::<T>(1.0) + small / large)
}
