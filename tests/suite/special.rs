//! The special functions: close to the true values, with their derivatives, and the same bits on every device.

use std::f64::consts::PI;
use std::sync::{Arc, LazyLock};

use foldwork::prelude::*;
use foldwork::special::*;
use foldwork::{Float, Result};

use crate::support::{assert_same_for, awkward, cuda_sources, devices, on};

const INF: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;

/// A function of fewer than three arguments ignores the last ones.
type Function<T> = fn([Val<T>; 3]) -> Val<T>;

fn functions<T: Float>() -> [(&'static str, Function<T>); 12] {
    [
        ("ln_gamma", |[x, ..]| ln_gamma(x)),
        ("gamma", |[x, ..]| gamma(x)),
        ("digamma", |[x, ..]| digamma(x)),
        ("erfc", |[x, ..]| erfc(x)),
        ("erf_inv", |[x, ..]| erf_inv(x)),
        ("bessel_j0", |[x, ..]| bessel_j0(x)),
        ("bessel_j1", |[x, ..]| bessel_j1(x)),
        ("bessel_i0", |[x, ..]| bessel_i0(x)),
        ("bessel_i1", |[x, ..]| bessel_i1(x)),
        ("gamma_p", |[a, x, _]| gamma_p(a, x)),
        ("gamma_q", |[a, x, _]| gamma_q(a, x)),
        ("beta_inc", |[a, b, x]| beta_inc(a, b, x)),
    ]
}

fn cpu() -> Device {
    Device::new(Arc::new(foldwork_cpu::Cpu::default()))
}

/// A line of the reference. `tools/special_reference.py` describes the columns.
#[derive(Debug)]
struct Row {
    function: String,
    bits: usize,
    by: Vec<usize>,
    arguments: Vec<f64>,
    high: f64,
    low: f64,
    size: f64,
    scipy: f64,
}

static REFERENCE: LazyLock<Vec<Row>> = LazyLock::new(|| {
    let dense = std::env::var("FOLDWORK_TEST_SPECIAL_REFERENCE").map(|path| std::fs::read_to_string(path).unwrap());
    let row = |line: &str| {
        let cells: Vec<&str> = line.split(',').collect();
        let [high, low, size, scipy] = [4, 5, 6, 7].map(|k| cells[k].parse().unwrap());
        let (function, bits) = (cells[0].into(), cells[1].parse().unwrap());
        let by = cells[2].bytes().map(|digit| usize::from(digit - b'0')).collect();
        let argument = |x: &str| if bits == 32 { x.parse::<f32>().unwrap().into() } else { x.parse().unwrap() };
        Row { function, bits, by, arguments: cells[3].split(' ').map(argument).collect(), high, low, size, scipy }
    };
    dense.as_deref().unwrap_or(include_str!("../data/special_reference.csv")).lines().skip(1).map(row).collect()
});

fn rows<T>(name: &str, by: &[usize]) -> Vec<&'static Row> {
    REFERENCE.iter().filter(|row| row.function == name && row.bits == 8 * size_of::<T>() && row.by == by).collect()
}

fn point<T: Float>(arguments: &[f64]) -> [T; 3] {
    [0, 1, 2].map(|k| T::of(arguments.get(k).copied().unwrap_or(0.0)))
}

fn at_rows<T: Float>(rows: &[&Row], f: impl Fn([Val<T>; 3]) -> Val<T>) -> Result<Vec<T>> {
    cpu().array(&rows.iter().map(|row| point::<T>(&row.arguments)).collect::<Vec<_>>())?.map(f).to_vec()
}

/// The error of `got`, in units of the last place of the row's value or size.
fn ulps<T: Float + Into<f64>>(got: T, row: &Row) -> f64 {
    let (got, nearest): (f64, f64) = (got.into(), T::of(row.high).into());
    if !got.is_finite() || !nearest.is_finite() {
        return if got == nearest { 0.0 } else { INF };
    }
    let (digits, least_exponent) = if size_of::<T>() == 4 { (24, -126) } else { (53, -1022) };
    let exponent = ((row.high.abs().max(row.size).to_bits() >> 52) as i32 - 1023).max(least_exponent);
    ((got - row.high) - row.low).abs() / f64::from(exponent).exp2() * f64::from(digits - 1).exp2()
}

fn worst<'a, T: Float + Into<f64>>(got: &[T], rows: &[&'a Row]) -> (f64, &'a Row) {
    got.iter().zip(rows).map(|(&got, &row)| (ulps(got, row), row)).max_by(|a, b| a.0.total_cmp(&b.0)).unwrap()
}

/// The requirement is 16 ULP or twice SciPy's error. The manual promises the first.
fn values_are_close<T: Float + Into<f64>>() -> Result<()> {
    let mut failed = Vec::new();
    for (name, f) in functions::<T>() {
        let rows = rows::<T>(name, &[]);
        assert!(rows.len() >= 40, "{name} has only {} values", rows.len());
        let got = at_rows(&rows, f)?;
        let (error, row) = worst(&got, &rows);
        let scipy = rows.iter().map(|row| row.scipy).fold(0.0, f64::max);
        println!("{name}: {error:.1} ULP at worst of {}, at {:?}; SciPy's {scipy:.1e}", rows.len(), row.arguments);
        let meets_requirement = got.iter().zip(&rows).all(|(&got, row)| ulps(got, row) <= (2.0 * row.scipy).max(16.0));
        failed.extend((!meets_requirement || error > 16.0).then_some(row));
    }
    assert!(failed.is_empty(), "{failed:?}");
    Ok(())
}

#[test]
fn values_are_within_16_ulp() -> Result<()> {
    values_are_close::<f32>()?;
    values_are_close::<f64>()
}

/// The derivative by each of the arguments `by`. The first of them, which are taken last, are in reverse mode.
fn partial<T: Float>(f: Function<T>, by: &[usize], reversed: usize, at: [Val<T>; 3]) -> Val<T> {
    let Some((&k, rest)) = by.split_first() else { return f(at) };
    let inner = |at: [Val<T>; 3]| partial(f, rest, reversed.saturating_sub(1), at);
    if reversed > 0 {
        return gradient::<[Val<T>; 3], T>(inner, at)[k];
    }
    derivative(|x| inner(std::array::from_fn(|j| if j == k { x } else { at[j] })), at[k])
}

fn derivatives_are_close<T: Float + Into<f64>>() -> Result<()> {
    let mut failed = Vec::new();
    for (name, f) in functions::<T>() {
        let of_function = REFERENCE.iter().filter(|row| row.function == name && !row.by.is_empty());
        let all: std::collections::BTreeSet<&[usize]> = of_function.map(|row| &row.by[..]).collect();
        assert!(all.len() >= 3);
        for by in all {
            let (rows, bound) = (rows::<T>(name, by), [512.0, 2048.0, 131_072.0][by.len() - 1]);
            // Reverse mode takes the arguments in the other order.
            let backwards: Vec<usize> = by.iter().rev().copied().collect();
            for (by, reversed) in [(by, 0), (&backwards, 2)].into_iter().take(if by.len() < 3 { 2 } else { 1 }) {
                let (error, row) = worst(&at_rows(&rows, |at| partial(f, by, reversed, at))?, &rows);
                println!("{name} by {by:?}, {reversed} reversed: {error:.0} ULP at worst, at {:?}", row.arguments);
                failed.extend((error > bound).then_some((error, row)));
            }
        }
    }
    assert!(failed.is_empty(), "{failed:?}");
    Ok(())
}

#[test]
fn f32_derivatives_are_close_up_to_the_third() -> Result<()> {
    derivatives_are_close::<f32>()
}

#[test]
fn f64_derivatives_are_close_up_to_the_third() -> Result<()> {
    derivatives_are_close::<f64>()
}

/// Arguments and results.
type Cases = &'static [(&'static [f64], f64)];

#[rustfmt::skip]
const SPECIAL_VALUES: [Cases; 12] = [
    &[(&[0.0], INF), (&[-0.0], INF), (&[-1.0], INF), (&[-1e30], INF), (&[INF], INF), (&[-INF], INF), (&[1.0], 0.0),
      (&[2.0], 0.0)],
    &[(&[0.0], INF), (&[-0.0], -INF), (&[-1.0], NAN), (&[-1e30], NAN), (&[INF], INF), (&[-INF], NAN), (&[172.0], INF),
      (&[1e30], INF), (&[-1000.5], -0.0), (&[-1001.5], 0.0), (&[1.0], 1.0), (&[2.0], 1.0), (&[5.0], 24.0),
      (&[10.0], 362_880.0)],
    &[(&[0.0], -INF), (&[-0.0], INF), (&[-1.0], NAN), (&[-1e30], NAN), (&[INF], INF), (&[-INF], NAN)],
    &[(&[0.0], 1.0), (&[INF], 0.0), (&[-INF], 2.0), (&[27.3], 0.0), (&[1e30], 0.0), (&[-7.0], 2.0)],
    &[(&[0.0], 0.0), (&[-0.0], -0.0), (&[1.0], INF), (&[-1.0], -INF), (&[1.000001], NAN), (&[-INF], NAN)],
    &[(&[0.0], 1.0), (&[INF], 0.0), (&[-INF], 0.0)],
    &[(&[0.0], 0.0), (&[-0.0], -0.0), (&[INF], 0.0), (&[-INF], -0.0)],
    &[(&[0.0], 1.0), (&[714.0], INF), (&[INF], INF), (&[-INF], INF)],
    &[(&[0.0], 0.0), (&[-0.0], -0.0), (&[-714.0], -INF), (&[INF], INF), (&[-INF], -INF)],
    &[(&[2.0, 0.0], 0.0), (&[2.0, INF], 1.0), (&[0.0, 0.1], 1.0), (&[0.0, 3.0], 1.0), (&[INF, 3.0], 0.0),
      (&[0.0, INF], 1.0), (&[0.0, 0.0], NAN), (&[INF, INF], NAN), (&[-1.0, 1.0], NAN), (&[1.0, -1.0], NAN),
      (&[1.0, NAN], NAN)],
    &[(&[2.0, 0.0], 1.0), (&[2.0, INF], 0.0), (&[0.0, 0.1], 0.0), (&[-0.0, 3.0], 0.0), (&[INF, 3.0], 1.0),
      (&[INF, 0.0], 1.0), (&[0.0, 0.0], NAN), (&[INF, INF], NAN), (&[-1.0, 1.0], NAN), (&[1.0, -1.0], NAN),
      (&[1.0, NAN], NAN)],
    &[(&[2.0, 3.0, 0.0], 0.0), (&[2.0, 3.0, 1.0], 1.0), (&[0.0, 3.0, 0.01], 1.0), (&[0.0, 3.0, 0.0], 0.0),
      (&[2.0, 0.0, 0.99], 0.0), (&[2.0, 0.0, 1.0], 1.0), (&[INF, 3.0, 0.5], 0.0), (&[2.0, INF, 0.5], 1.0),
      (&[0.0, INF, 0.5], 1.0), (&[0.0, 0.0, 0.5], NAN), (&[INF, INF, 0.5], NAN), (&[-1.0, 3.0, 0.5], NAN),
      (&[2.0, -1.0, 0.5], NAN), (&[2.0, 3.0, -0.1], NAN), (&[2.0, 3.0, 1.1], NAN), (&[2.0, NAN, 0.5], NAN),
      (&[2.0, 3.0, NAN], NAN)],
];

fn special_values_hold<T: Float>() -> Result<()> {
    for ((name, f), cases) in functions::<T>().into_iter().zip(SPECIAL_VALUES) {
        let cases = [cases, &[(&[NAN, 0.5, 0.5], NAN)]].concat();
        let (points, want): (Vec<_>, Vec<_>) = cases.iter().map(|&(at, want)| (point::<T>(at), T::of(want))).unzip();
        let points = cpu().array(&points)?;
        assert_same_for(&points.map(f).to_vec()?, &want, |k| (name, cases[k].0));
        for (slope, (at, want)) in points.map(|at| partial(f, &[0], 1, at)).to_vec()?.into_iter().zip(cases) {
            assert!(!want.is_nan() || slope.is_nan(), "{name}{at:?} is NaN, but has the slope {slope:?}");
        }
    }
    Ok(())
}

#[test]
fn poles_infinities_and_points_outside_the_domain() -> Result<()> {
    special_values_hold::<f32>()?;
    special_values_hold::<f64>()
}

#[test]
fn derivatives_hold_at_the_ends_of_the_domain() -> Result<()> {
    let found = cpu().full([], 0.0f64).map(|zero| {
        let twice = |f: &dyn Fn(Val<f64>) -> Val<f64>, x| jvp(|x| derivative(f, x), x, 1.0);
        let pairs: [(Val<f64>, Val<f64>); 5] = [
            twice(&|x| gamma_p(1.0, x), zero),
            twice(&|x| gamma_p(2.0, x), zero),
            twice(&|x| beta_inc(1.0, 3.0, x), zero),
            twice(&|x| beta_inc(3.0, 2.0, x), zero + 1.0),
            twice(&erfc, zero + INF),
        ];
        // The slope by the point is infinite here, and must not spoil that by the shape.
        let by_shape: Val<f64> = jvp(|[a, x]: [Val<f64>; 2]| gamma_p(a, x), [zero + 0.5, zero], [zero + 1.0, zero]).1;
        let by_point = gradient(|x: Val<f64>| gamma_p(0.5, x), zero);
        let at_no_shape: Val<f64> = derivative(|a| gamma_q(a, 1.0), zero);
        (pairs, [by_shape, by_point, at_no_shape, derivative(digamma, zero + 1.0)])
    });
    let (pairs, others) = found.get()?;
    let got = pairs.into_iter().flat_map(<[f64; 2]>::from).chain(others);
    // The last but one is the exponential integral E1(1).
    let want =
        [1.0, -1.0, 0.0, 1.0, 3.0, -6.0, 0.0, -12.0, 0.0, 0.0, 0.0, INF, 0.219_383_934_395_520_27, PI * PI / 6.0];
    for (k, (got, want)) in got.zip(want).enumerate() {
        assert!(got == want || (got - want).abs() < 1e-13, "number {k} is {got}, not {want}");
    }
    Ok(())
}

#[test]
fn a_gamma_distribution_is_fitted_by_its_gradient() -> Result<()> {
    let dev = cpu();
    let x = dev.linspace(0.1f64, 12.0, 50);
    let observed = x.map(|x| gamma_p(2.5, x / 1.5));
    let loss = |(shape, scale): &(Array<f64, 0>, Array<f64, 0>)| {
        (x.map(|x| gamma_p(shape.val(), x / scale.val())) - &observed).powi(2).sum()
    };
    let found = foldwork::fit::Lbfgs::new().minimise(loss, &(dev.full([], 2.0), dev.full([], 1.0)))?;
    assert!((found.x.0.get()? - 2.5).abs() < 1e-5 && (found.x.1.get()? - 1.5).abs() < 1e-5);
    Ok(())
}

#[test]
fn f32_functions_and_their_slopes_need_no_f64() {
    let sum = |at: [Val<f32>; 3]| functions::<f32>().iter().map(|(_, f)| f(at)).sum();
    let source = cuda_sources(|dev| dev.array(&[[0.5f32; 3]])?.map(|at| (sum(at), gradient(sum, at))).to_vec());
    assert!(source.contains("float") && !source.contains("double"));
}

/// Any bits at all, and the points of the reference.
fn all_points<T: Float>() -> Vec<[T; 3]> {
    let of_type = REFERENCE.iter().filter(|row| row.bits == 8 * size_of::<T>() && row.by.is_empty());
    awkward::<[T; 3]>(7, 500).into_iter().chain(of_type.map(|row| point(&row.arguments))).collect()
}

fn chances_are_in_range<T: Float + Into<f64>>() -> Result<()> {
    let points: Vec<[T; 3]> = awkward::<[T; 3]>(3, 20_000);
    let chances = cpu().array(&points)?.map(|at| {
        let [a, b, x] = at.map(Val::abs);
        [gamma_p(a, b), beta_inc(a, b, x.min(x.recip()))]
    });
    for (at, chances) in points.iter().zip(chances.to_vec()?) {
        let is_ordinary = at.iter().all(|&x| x.is_finite() && x != T::of(0.0));
        assert!(!is_ordinary || chances.iter().all(|&p| (0.0..=1.0).contains(&p.into())), "{at:?}: {chances:?}");
    }
    Ok(())
}

#[test]
fn any_shapes_give_a_chance_from_0_to_1() -> Result<()> {
    chances_are_in_range::<f32>()?;
    chances_are_in_range::<f64>()
}

/// One kernel has every function, and the slopes of a few.
fn devices_agree<T: Float>() -> Result<()> {
    let points = all_points::<T>();
    let all = |dev: &Device| {
        let slopes = |at| gradient::<[Val<T>; 3], T>(|[a, x, _]| gamma_q(a, x) + digamma(a) + bessel_j1(a), at);
        dev.array(&points)?.map(|at| (functions::<T>().map(|(_, f)| f(at)), slopes(at))).to_vec()
    };
    let want = all(&cpu())?;
    for dev in devices() {
        on(&dev, |dev| all(dev).map(|got| assert_same_for(&got, &want, |k| points[k])));
    }
    Ok(())
}

#[test]
fn f32_functions_have_the_same_bits_everywhere() -> Result<()> {
    devices_agree::<f32>()
}

#[test]
fn f64_functions_have_the_same_bits_everywhere() -> Result<()> {
    devices_agree::<f64>()
}
