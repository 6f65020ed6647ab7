//! Adaptive quadrature. `tools/quadrature_reference.py` makes the reference.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::f64::consts::{E, FRAC_PI_2, PI, TAU};

use foldwork::ErrorKind::InvalidArgument;
use foldwork::prelude::*;
use foldwork::quadrature::IntegralStatus::{Converged, Divergent, IntervalLimit, NotFinite, RoundOff};
use foldwork::quadrature::{Integral, Quadrature, integrate};
use foldwork::{Float, device};

use crate::support::*;

type V = Val<f64>;
const INF: f64 = f64::INFINITY;

fn with(options: Quadrature<f64>, [a, b]: [f64; 2], f: fn(V) -> V) -> Integral<f64> {
    device::cpu().full([], [a, b]).map(|[a, b]| options.integrate(a, b, f)).get().unwrap()
}

fn over(limits: [f64; 2], f: fn(V) -> V) -> Integral<f64> {
    with(Quadrature::new(), limits, f)
}

#[track_caller]
fn assert_finds(found: Integral<f64>, truth: f64) {
    assert!(found.status.is_ok() && (found.value - truth).abs() <= found.error, "{found:?} is not {truth}");
}

#[track_caller]
fn assert_near<const N: usize>(got: [f64; N], want: [f64; N]) {
    let is_near = |(got, want): (&f64, f64)| (got - want).abs() <= 1e-7 * want.abs() + 1e-12;
    assert!(got.iter().zip(want).all(is_near), "{got:?} is not {want:?}");
}

const FAMILIES: [&str; 11] =
    ["lorentz", "gauss", "bump", "power", "beta", "log", "circle", "gamma", "student", "jump", "wave"];

fn family<T: Float>(number: Val<usize>, x: Val<T>, p: Val<T>, q: Val<T>) -> Val<T> {
    let (one, z) = (lit(T::of(1.0)), (x - p) / q);
    let families: [&dyn Fn() -> Val<T>; FAMILIES.len()] = [
        &|| one / (one + z * z),
        &|| (-z * z).exp(),
        &|| x + (-z * z).exp(),
        &|| (x - q).abs().powf(p),
        &|| x.powf(p) * (one - x).powf(q),
        &|| x.powf(p) * (-x.ln()).powf(q),
        &|| (one - x * x).powf(p),
        &|| x.powf(p) * (-q * x).exp(),
        &|| (one + (x - q) * (x - q)).powf(p),
        &|| x.exp() + q * x.gt(p).cast::<T>(),
        &|| (-q * x).exp() * (p * x).cos(),
    ];
    families.into_iter().enumerate().fold(one, |other, (k, f)| cond(number.eq(lit(k)), f, || other))
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Outcome {
    Right,
    Failed,
    /// A good status, with an error beyond both the tolerance and the estimate.
    Wrong,
}

#[derive(Debug)]
struct Problem<'a> {
    kind: &'a str,
    family: usize,
    /// `p`, `q`, the limits and a break point.
    numbers: [f64; 5],
    rtol: f64,
    truth: f64,
    scipy: (Outcome, u32),
}

fn outcome(is_ok: bool, error: f64, allowed: f64) -> Outcome {
    match (is_ok, error <= allowed) {
        (false, _) => Outcome::Failed,
        (true, true) => Outcome::Right,
        (true, false) => Outcome::Wrong,
    }
}

fn problems(reference: &str) -> Vec<Problem<'_>> {
    let problem = |line| {
        let cells = Vec::from_iter(str::split(line, ','));
        let [p, q, a, b, point, rtol, truth, error, estimate, evaluations, success] =
            std::array::from_fn(|k| cells[k + 2].parse::<f64>().unwrap());
        let scipy = (outcome(success == 1.0, error, estimate.max(rtol * truth.abs())), evaluations as u32);
        let family = FAMILIES.iter().position(|&name| name == cells[1]).unwrap();
        let numbers = [p, q, a, b, if point.is_nan() { a } else { point }];
        Problem { kind: cells[0], family, numbers, rtol, truth, scipy }
    };
    reference.lines().skip(1).map(problem).collect()
}

const REFERENCE: &str = include_str!("../data/quadrature_reference.csv");

fn solve<T: Float>(dev: &Device, options: Quadrature<T>, problems: &[Problem]) -> foldwork::Result<Vec<Integral<T>>> {
    let inputs = Vec::from_iter(problems.iter().map(|problem| (problem.family, problem.numbers.map(T::of))));
    let integrals = dev.array(&inputs)?.map(|(number, [p, q, a, b, point])| {
        options.integrate_with_breaks(a, b, &[point], |x| family(number, x, p, q))
    });
    integrals.to_vec()
}

/// With `FOLDWORK_TEST_INTEGRALS` and `--nocapture`, it shows the counts for another reference, such as a random one.
#[test]
fn it_does_as_well_as_scipy() {
    let other = std::env::var("FOLDWORK_TEST_INTEGRALS").ok().map(|path| std::fs::read_to_string(path).unwrap());
    let problems = problems(other.as_deref().unwrap_or(REFERENCE));
    let found = solve(&device::cpu(), Quadrature::new().rtol(problems[0].rtol), &problems).unwrap();
    let (mut counts, mut work) = (BTreeMap::<_, [[u32; 3]; 2]>::new(), [0, 0]);
    for (problem @ &Problem { kind, rtol, truth, scipy, .. }, found) in problems.iter().zip(found) {
        let own = outcome(found.status.is_ok(), (found.value - truth).abs(), found.error.max(rtol * truth.abs()));
        let count = counts.entry(kind).or_default();
        count[0][own as usize] += 1;
        count[1][scipy.0 as usize] += 1;
        if [own, scipy.0] == [Outcome::Right; 2] {
            work = [work[0] + found.evaluations, work[1] + scipy.1];
        }
        // No node of the first rule has come near the peak.
        let is_unseen = kind == "peak" && scipy == (Outcome::Wrong, 21) && found.evaluations == 23;
        assert!(other.is_some() || own == Outcome::Right || is_unseen, "{found:?} for {problem:?}");
    }
    counts.iter().for_each(|(kind, [own, scipy])| println!("{kind}: right, failed, wrong {own:?}, SciPy {scipy:?}"));
    println!("evaluations where both are right: {}, SciPy {}", work[0], work[1]);
    assert!(f64::from(work[0]) < 1.15 * f64::from(work[1]));
}

#[test]
fn single_precision_is_right_or_says_that_it_is_not() {
    // These turn on more digits than there are.
    let mut problems = problems(REFERENCE);
    problems.retain(|problem| !problem.kind.contains("peak") && problem.kind != "nearly singular");
    let found = solve::<f32>(&device::cpu(), Quadrature::new(), &problems).unwrap();
    for (problem, found) in problems.iter().zip(&found) {
        let allowed = f64::from(found.error).max(1e-4 * problem.truth.abs());
        let is_right = (f64::from(found.value) - problem.truth).abs() <= allowed;
        assert!(is_right || !found.status.is_ok(), "{found:?} for {problem:?}");
        let [p, q, a, ..] = problem.numbers;
        let is_mild = p.min(q) >= -0.5 && a.abs() <= 1.0;
        assert!(found.status.is_ok() || !is_mild, "{found:?} for {problem:?}");
    }
    assert!(found.iter().filter(|found| found.status.is_ok()).count() >= found.len() * 3 / 4);

    // The square overflows far out, and the tail must not seem to stop there.
    let tail = |b| Quadrature::new().max_intervals(500).integrate(0.0, b, |x: Val<f32>| x / (1.0 + x * x));
    assert_eq!(device::cpu().full([], f32::INFINITY).map(tail).get().unwrap().status, Divergent);
}

#[test]
fn every_device_has_the_same_bits() {
    let run = |dev: &Device| {
        let cases = [[-0.5, 0.0, 1.0], [-0.9, INF, 0.0], [2.0, -INF, INF], [-1.5, 0.0, 1.0], [0.5, 2.0, 2.0]];
        let cases = dev.array(&cases)?;
        let wide = cases.map(|[p, a, b]| integrate(a, b, |x: V| x.abs().powf(p) / (1.0 + x.powi(4))));
        let slopes = cases.map(|case| {
            let [p, a, b] = case.map(Val::cast::<f32>);
            gradient(|p: Val<f32>| integrate(a, b, |x: Val<f32>| p / (x.abs().sqrt() + x * x)).value, p)
        });
        Ok::<_, foldwork::Error>((wide.to_vec()?, slopes.to_vec()?))
    };
    let want = run(&device::cpu()).unwrap();
    assert_finds(want.0[2], PI / 2f64.sqrt());
    assert!((want.1[1] + 4.0 * std::f32::consts::PI / 27f32.sqrt()).abs() < 1e-3, "{want:?}");
    each_device(|dev| {
        let got = run(dev)?;
        assert_same(&got.0, &want.0);
        assert_same(&got.1, &want.1);
        Ok(())
    });
}

#[test]
fn the_rule_is_exact_for_polynomials_up_to_degree_31() {
    let once = Quadrature::new().atol(1e9);
    let found = device::cpu().range(32).map(|n| once.integrate(0.0, 1.0, |x: V| x.powf(n.cast::<f64>())));
    for (n, found) in found.to_vec().unwrap().into_iter().enumerate() {
        assert!(found.evaluations == 23 && (found.value * (n + 1) as f64 - 1.0).abs() < 2e-15, "{n}: {found:?}");
        // Gauss's rule agrees up to degree 19, and the second null rule up to 18.
        assert!(n > 18 || found.error < 1e-14, "{n}: {found:?}");
    }
}

#[test]
fn limits_and_break_points_may_be_anything_and_are_never_sampled() {
    let next = f64::next_up;
    let cases = [
        ([-1.0, 2.0], [0.5, 0.5, 9.0]),
        ([2.0, -1.0], [1.0, -1.0, 0.5]),
        ([-INF, INF], [3.0, 0.5, -INF]),
        ([INF, -INF], [0.5, INF, next(0.5)]),
        ([-INF, 0.5], [0.5, 1.0, 2.0]),
        ([INF, 0.5], [0.0, 0.0, 0.0]),
        ([1.0, 1.0], [1.0, 0.5, 2.0]),
        ([INF, INF], [1.0, 0.5, 2.0]),
        ([1.0, 1.0 + 1e-14], [0.0, 0.0, 0.0]),
    ];
    let traces = Cell::new(0);
    let found = device::cpu().array(&cases).unwrap().map(|([a, b], breaks)| {
        Quadrature::new().integrate_with_breaks(a, b, &breaks, |x: V| {
            traces.set(traces.get() + 1);
            let is_clear = breaks.iter().fold(x.gt(a.min(b)) & x.lt(a.max(b)), |is, &point| is & x.ne(point));
            maybe::<V, _>(is_clear, || (-(x - 0.5).abs()).exp() * select::<V>(x.lt(0.5), 1.0, 2.0)).unwrap()
        })
    });
    let upto = |x: f64| if x < 0.5 { (x - 0.5).exp() } else { 3.0 - 2.0 * (0.5 - x).exp() };
    for (([a, b], _), found) in cases.into_iter().zip(found.to_vec().unwrap()) {
        assert!(found.status.is_ok() && (found.value - (upto(b) - upto(a))).abs() <= found.error + 1e-15, "{found:?}");
    }
    assert_eq!(traces.get(), 1);
}

#[test]
fn a_failure_has_its_own_status() {
    type Case = ([f64; 2], fn(V) -> V);
    let divergent: [Case; 7] = [
        ([0.0, 1.0], |x| x.recip()),
        ([0.0, 1.0], |x| x.powf(-1.5)),
        ([0.0, 1.0], |x| (1.0 - x).powf(-1.5)),
        ([0.0, 1.0], |x| x.powf(-0.5) - 1e-6 * x.powf(-1.2)),
        ([1.0, INF], |x| x.recip()),
        ([0.0, INF], |_| lit(1.0)),
        ([-INF, INF], |x| x / (1.0 + x * x)),
    ];
    for (k, (limits, f)) in divergent.into_iter().enumerate() {
        assert_eq!(over(limits, f).status, Divergent, "case {k}");
    }
    let hopeless: [Case; 5] = [
        ([2.0, INF], |x| (x * x.ln()).recip()),
        ([0.0, INF], |x| x.sin()),
        ([0.0, 1.0], |x| (x - 0.3).recip()),
        ([0.0, 1.0], |x| x.ln().sin() / x),
        // It converges, but its terms fall like `1 / n²`, which misleads extrapolation.
        ([0.0, 0.5], |x| (x * x.ln().powi(2)).recip()),
    ];
    for (k, (limits, f)) in hopeless.into_iter().enumerate() {
        for rtol in [1e-3, 1e-8] {
            assert!(!with(Quadrature::new().rtol(rtol), limits, f).status.is_ok(), "case {k} at {rtol}");
        }
    }
    for limits in [[-1.0, 1.0], [f64::NAN, 1.0], [1.0, f64::NAN]] {
        assert_eq!(over(limits, |x| x.sqrt()).status, NotFinite);
    }
    assert_eq!(over([0.0, 1e3], |x| x.exp()).status, NotFinite);
    let broken = |point| Quadrature::new().integrate_with_breaks(0.0, 1.0, &[point], |x: V| x).status;
    assert_eq!(device::cpu().full([], f64::NAN).map(broken).get().unwrap(), NotFinite);

    let rounded = with(Quadrature::new().rtol(1e-18), [0.0, 1.0], |x| x.exp());
    assert!(rounded.status == RoundOff && (rounded.value - (E - 1.0)).abs() <= rounded.error, "{rounded:?}");
    assert_eq!(over([1e12, 1e12 + 1.0], |x| x.sin()).status, RoundOff);
    for end in [1.0 + f64::EPSILON, 1.0 + 3.0 * f64::EPSILON, 1.0 + 1e-14] {
        assert_eq!(over([1.0, end], |x| (x - 1.0).sqrt().recip()).status, RoundOff);
    }
    let cut_short = with(Quadrature::new().max_intervals(5), [0.0, 1e3], |x| x.sin());
    assert_eq!((cut_short.status, cut_short.evaluations), (IntervalLimit, 23 + 4 * 42));
    assert_eq!(format!("{Converged}; {Divergent}"), "converged; seems to diverge");
}

#[test]
fn the_default_tolerance_follows_the_integrand() {
    let units = device::cpu().array(&[1.0, 1e-30, -1e-250, 1e250]).unwrap();
    let found = units.map(|unit| {
        let f = |x: V| unit * (1e-3 / (1e-6 + (x - 0.3).powi(2)) + x.powf(-0.9));
        (unit, integrate(0.0, 1.0, f))
    });
    for (unit, found) in found.to_vec().unwrap() {
        assert_finds(found, unit * (700f64.atan() + 300f64.atan() + 10.0));
        assert!(found.error <= 1e-8 * found.value.abs());
    }
    assert_finds(over([0.0, TAU], |x| x.sin()), 0.0);
    assert_finds(over([0.0, 1.0], |x| x.sqrt().recip() - 2.0), 0.0);
    assert_finds(over([-INF, INF], |x| x * (-x * x).exp()), 0.0);
    assert_finds(over([0.0, 1.0], |_| lit(0.0)), 0.0);
    assert_eq!(with(Quadrature::new().atol(0.0), [0.0, TAU], |x| x.sin()).status, RoundOff);
    // It has no digits left near 0, where it must not be chased.
    assert_eq!(over([0.0, 0.1], |x| (1.0 - x.cos()) / (x * x)).status, Converged);
}

#[test]
fn bad_options_are_errors() {
    let (one, new) = (device::cpu().full(1, 1.0), Quadrature::new());
    let fails = |options: Quadrature<f64>, words| {
        let found = one.map(|b| options.integrate_with_breaks(0.0, b, &[b, b], |x: V| x));
        assert_fails(found.to_vec(), InvalidArgument, words);
    };
    fails(new.atol(f64::NAN), "atol");
    fails(new.rtol(0.0), "both zero");
    fails(new.max_intervals(0), "max_intervals is 0");
    fails(new.max_intervals(2), "from 3");
    fails(new.max_intervals(usize::MAX), "max_intervals");
    assert_fails_here(one.map(|b| new.rtol(-1.0).integrate(0.0, b, |x: V| x)).to_vec(), InvalidArgument, "rtol");
}

#[test]
fn integrals_nest() {
    let area = |r: V| integrate(-r, r, |x: V| integrate(0.0, (r * r - x * x).sqrt(), |_: V| 2.0).value).value;
    let (value, slope) = device::cpu().full([], 2.0).map(|r| jvp(area, r, 1.0)).get().unwrap();
    assert_near([value, slope], [4.0 * PI, 4.0 * PI]);
}

/// The slopes of `f` at each point are these, in both modes.
#[track_caller]
fn assert_slopes<const N: usize>(f: fn([V; N]) -> V, cases: &[([f64; N], [f64; N])]) {
    let points = device::cpu().array(&Vec::from_iter(cases.iter().map(|case| case.0))).unwrap();
    let reverse = points.map(|x| gradient(f, x)).to_vec().unwrap();
    let along = |j| points.map(|x| jvp(f, x, val::<[f64; N]>(std::array::from_fn(|k| f64::from(k == j)))).1);
    let forward: [Vec<f64>; N] = std::array::from_fn(|j| along(j).to_vec().unwrap());
    for (k, &(_, want)) in cases.iter().enumerate() {
        assert_near(forward.each_ref().map(|slopes| slopes[k]), want);
        assert_near(reverse[k], want);
    }
}

#[test]
fn limits_and_break_points_have_derivatives() {
    let jumping = |[a, b, c]: [V; 3]| {
        Quadrature::new()
            .integrate_with_breaks(a, b, &[c, c], |x: V| select::<V>(x.lt(c), x, 5.0) * (-x * x).exp())
            .value
    };
    let [e1, e4] = [(-1f64).exp(), (-4f64).exp()];
    let cases = [
        ([-1.0, 2.0, 1.0], [e1, 5.0 * e4, -4.0 * e1]),
        ([2.0, -1.0, 1.0], [-5.0 * e4, -e1, 4.0 * e1]),
        ([-INF, INF, 1.0], [0.0, 0.0, -4.0 * e1]),
        ([1.0, INF, 0.0], [-5.0 * e1, 0.0, 0.0]),
        ([1.0, 1.0, 2.0], [-e1, e1, 0.0]),
    ];
    assert_slopes(jumping, &cases);
    // A jump that is no break point stays where it is when a limit moves.
    assert_slopes(|[b]| integrate(0.0, b, |x: V| x.floor()).value, &[([2.7], [2.0]), ([1.001], [1.0])]);
    // The singular end moves.
    let abel = |[a, b]: [V; 2]| integrate(a, b, |x: V| x / (b - x).sqrt()).value;
    assert_slopes(abel, &[([0.0, 4.0], [0.0, 4.0]), ([1.0, 2.0], [-1.0, 3.0])]);
}

#[test]
fn what_the_integrand_captures_has_derivatives_of_its_own_accuracy() {
    let power = |[p]: [V; 1]| integrate(0.0, 1.0, |x: V| x.powf(p)).value;
    assert_slopes(power, &[([-0.5], [-4.0]), ([-0.9], [-100.0]), ([0.0], [-1.0]), ([2.0], [-1.0 / 9.0])]);
    // At 0 these integrands vanish, and only their tangents need intervals, or extrapolation.
    let peaked = |[p]: [V; 1]| integrate(0.0, 1.0, |x: V| (p * 1e-3 / (1e-6 + (x - 0.3).powi(2))).sin()).value;
    assert_slopes(peaked, &[([0.0], [700f64.atan() + 300f64.atan()])]);
    let singular = |[p, q]: [V; 2]| integrate(0.0, 1.0, |x: V| p / (1.0 - x * x).sqrt() + q * x.powf(-0.8)).value;
    assert_slopes(singular, &[([0.0, 0.0], [FRAC_PI_2, 5.0]), ([1.0, 0.0], [FRAC_PI_2, 5.0])]);
    // This tangent is nothing but rounding.
    let level = |[p]: [V; 1]| integrate(0.0, 1.0, |x: V| (p * x).exp() * (1.0 + x) / (p * x).exp()).value;
    assert_slopes(level, &[([0.7], [0.0])]);
}

#[test]
fn a_derivative_that_fails_is_not_a_number() {
    // The value diverges, the tangent alone does, and a limit is NaN.
    let f = |[p, q, b]: [V; 3]| integrate(0.0, b, |x: V| x.powf(p) + q / x).value;
    let points = device::cpu().array(&[[-1.5, 0.0, 1.0], [1.0, 0.0, 1.0], [1.0, 0.0, f64::NAN]]).unwrap();
    let slopes = points.map(|x| [jvp(f, x, [1.0; 3]).1, gradient(f, x)[1]]).to_vec().unwrap();
    assert!(slopes.as_flattened().iter().all(|slope: &f64| slope.is_nan()), "{slopes:?}");
}

#[test]
fn second_derivatives_and_whole_programs() {
    // It is b^(p + 1) / (p + 1).
    let f = |[p, b]: [V; 2]| integrate(0.0, b, |x: V| x.powf(p)).value;
    let point = device::cpu().full([], [-0.5, 1.0]);
    let row = |unit: [f64; 2]| point.map(|x| jvp(|x| gradient(f, x), x, unit).1).get().unwrap();
    assert_near(row([1.0, 0.0]), [16.0, 0.0]);
    assert_near(row([0.0, 1.0]), [0.0, -0.5]);
    let twice = point.map(|[p, b]| derivative(|p| derivative::<_, V, _>(|p| f([p, b]), p), p));
    assert_near([twice.get().unwrap()], [16.0]);

    let limits = device::cpu().array(&[1.0, 2.0, INF]).unwrap();
    let loss = |rate: &Array<f64, 0>| limits.map(|b| integrate(0.0, b, |x: V| (-rate.val() * x).exp()).value).sum();
    let (_, slope) = value_and_grad(loss, &device::cpu().full([], 1.0));
    assert_near([slope.get().unwrap()], [2.0 / E + 3.0 / (E * E) - 3.0]);
}
