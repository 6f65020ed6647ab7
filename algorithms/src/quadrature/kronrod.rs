//! Kronrod's extension to 21 points of Gauss's rule with 10, and the estimate of its error.
//!
//! Piessens, de Doncker-Kapenga, Überhuber and Kahaner, *QUADPACK* (1983). The second null rule follows Berntsen and
//! Espelid, "Error estimation in automatic quadrature routines" (1991). `tools/quadrature_reference.py` computes the
//! tables and checks their degrees.

use foldwork::{Element, Float, LocalArray, Val, lit, select};

use crate::floats::{constant, epsilon};

pub(super) const POINTS: usize = 21;
pub(super) const CENTRE: usize = POINTS / 2;

/// The nodes on the unit interval, up to its centre. Every second one is Gauss's.
pub(super) const NODES: [f64; CENTRE + 1] = [
    0.0021714184870959595,
    0.01304673574141414,
    0.034921254322145885,
    0.06746831665550775,
    0.10959113670679155,
    0.1602952158504878,
    0.21862143266569767,
    0.2833023029353764,
    0.3528035686492699,
    0.4255628305091844,
    0.5,
];
/// They are exact up to degree 31.
const KRONROD: [f64; CENTRE + 1] = [
    0.005847319433685937,
    0.016279081153982362,
    0.027377948287175997,
    0.03751983740545998,
    0.0465627272918488,
    0.05469357940114882,
    0.06174598813103292,
    0.06735460865573667,
    0.07138796928853004,
    0.07386955245066924,
    0.07472277700145845,
];
/// They are exact up to degree 19.
const GAUSS: [f64; CENTRE + 1] = [
    0.0,
    0.03333567215434407,
    0.0,
    0.0747256745752903,
    0.0,
    0.10954318125799102,
    0.0,
    0.13463335965499817,
    0.0,
    0.14776211235737644,
    0.0,
];

/// The node with this `number`, and its weight.
pub(super) fn node<T: Float>(number: Val<usize>) -> (Val<T>, Val<T>) {
    let mirrored = number.min(lit(POINTS - 1) - number);
    let [node, weight] = [NODES, KRONROD].map(|table| table.map(constant::<T>).at(mirrored));
    (select(number.gt(lit(CENTRE)), constant::<T>(1.0) - node, node), weight)
}

fn place(k: usize) -> f64 {
    if k > CENTRE { 1.0 - NODES[POINTS - 1 - k] } else { NODES[k] }
}

fn weight(table: [f64; CENTRE + 1], k: usize) -> f64 {
    table[k.min(POINTS - 1 - k)]
}

/// Lagrange's polynomial for node `k`, at `x`.
fn lagrange(k: usize, x: f64) -> f64 {
    (0..POINTS).filter(|&j| j != k).map(|j| (x - place(j)) / (place(k) - place(j))).product()
}

/// Where an interval lies. Each pair is for its two edges.
#[derive(Clone, Copy, Element)]
pub(super) struct Setting<T> {
    pub width: T,
    /// How far rounding may move a node.
    pub blur: [T; 2],
    /// How far the sample for the edge may be off, as a fraction of the mean of `|f|`.
    pub doubt: [T; 2],
    /// Whether the first edge is an end of its piece, where the integrand may be singular.
    pub is_at_end: bool,
}

/// What is known of the integrand on an interval.
#[derive(Clone, Copy, Element)]
pub(super) struct Samples<T> {
    pub nodes: [T; POINTS],
    pub edges: [T; 2],
    /// That of the interval which this is a half of, or NaN.
    pub parent_discord: T,
}

/// What the rule makes of an interval.
#[derive(Clone, Copy, Element)]
pub(super) struct Estimate<T> {
    pub value: T,
    /// The integral of `|f|`.
    pub magnitude: T,
    /// How far Kronrod's rule is from those of lower degree.
    pub discord: T,
    /// The error that halving would lessen.
    pub truncation: T,
    /// The error that it would not.
    pub noise: T,
}

/// The truncation error and the noise.
pub(super) type Errors<T> = [Val<T>; 2];

pub(super) fn estimate<T: Float>(setting: SettingVal<T>, samples: SamplesVal<T>) -> EstimateVal<T> {
    let (c, f, width) = (constant::<T>, samples.nodes, setting.width);
    let sum = |weight: &dyn Fn(usize) -> f64, terms: [Val<T>; POINTS]| {
        (0..POINTS).fold(c(0.0), |sum, k| terms[k].mul_add(c(weight(k)), sum))
    };
    let mean_of = |terms| sum(&|k| weight(KRONROD, k), terms);
    let (mean, size) = (mean_of(f), mean_of(f.map(Val::abs)));
    let magnitude = width * size;
    let deviation = mean_of(f.map(|f| (f - mean).abs()));

    // One null rule may vanish by chance.
    let null = |k| weight(KRONROD, k) - weight(GAUSS, k);
    let discord = width * sum(&null, f).abs().max(sum(&|k| null(k) * (2.0 * place(k) - 1.0), f).abs());
    // QUADPACK's power of 3/2 takes a rough integrand to be as wrong as it deviates from its mean.
    let roughness = (c(200.0) * discord / (width * deviation)).min(c(1.0));
    let rough = width * deviation * roughness * roughness.sqrt();

    // At a singular end the discords fall by a steady ratio, and the error is about the sum of all that are to come.
    let ratio: Val<T> = select(samples.parent_discord.is_nan(), c(0.9), discord / samples.parent_discord);
    let noise = magnitude.mul_add(c(4.0 * epsilon::<T>()), jitter(setting.blur, f));
    let lagging: Val<T> = select(setting.is_at_end & discord.gt(noise), discord * lag(ratio), discord);

    // A jump or a peak beyond the outermost node shows as an edge that the polynomial through the nodes misses.
    let missed = |side: usize| {
        let miss = (samples.edges[side] - sum(&|k| lagrange(k, side as f64), f)).abs();
        let counts = miss.is_finite() & miss.gt(size * setting.doubt[side]);
        select::<Val<T>>(counts, miss * width * c(NODES[0]), c(0.0))
    };
    let truncation = rough.max(lagging) + missed(0) + missed(1);
    EstimateVal { value: width * mean, magnitude, discord, truncation, noise }
}

/// A generous bound on the rest of a series whose terms fall by `ratio`, in units of its last term.
pub(super) fn lag<T: Float>(ratio: Val<T>) -> Val<T> {
    let (c, ratio) = (constant::<T>, ratio.min(constant::<T>(0.9999)));
    (c(2.0) * ratio / (c(1.0) - ratio)).max(c(1.0))
}

/// What the rounding of the nodes may add to the integral. The errors partly cancel, but for that of a steep outermost
/// node.
fn jitter<T: Float>([first, last]: [Val<T>; 2], f: [Val<T>; POINTS]) -> Val<T> {
    let c = constant::<T>;
    let term = |k: usize| {
        let share = if k == 0 || k == POINTS - 2 { 1.0 } else { 0.125 };
        (f[k + 1] - f[k]).abs() * first.mul_add(c(share * (1.0 - place(k))), last * c(share * place(k)))
    };
    (0..POINTS - 1).map(term).fold(c(0.0), foldwork::add)
}
