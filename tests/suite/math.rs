//! The elementary functions: close to the true values, and the same bits on the host and on every device.

use std::fmt::Debug;

use foldwork::Float;
use foldwork::prelude::*;
use proptest::prelude::*;

use crate::support::{assert_same, assert_same_for, awkward, cuda_sources, devices, ordinary, property};

mod oracle {
    pub use libm::*;

    pub fn logistic(x: f64) -> f64 {
        if x < 0.0 { exp(x) / (1.0 + exp(x)) } else { 1.0 / (1.0 + exp(-x)) }
    }

    pub fn softplus(x: f64) -> f64 {
        if x < 0.0 { log1p(exp(x)) } else { x + log1p(exp(-x)) }
    }

    /// `libm` gives numbers for some arguments outside the domain.
    pub fn acosh(x: f64) -> f64 {
        if x < 1.0 { f64::NAN } else { libm::acosh(x) }
    }
}

/// Declares each function once: its bound in ULP, Foldwork's version and that of the `libm` crate.
macro_rules! functions {
    ($($name:ident($($arg:ident),*) is $other:ident within $bound:literal;)*) => {
        const FUNCTIONS: &[(&str, f64)] = &[$((stringify!($name), $bound)),*];

        fn ours<R: Real>(args: [R; 2]) -> [R; FUNCTIONS.len()] {
            [$({ let [$($arg,)* ..] = args; R::$name($($arg),*) }),*]
        }

        fn reference(args: [f64; 2]) -> [f64; FUNCTIONS.len()] {
            [$({ let [$($arg,)* ..] = args; oracle::$other($($arg),*) }),*]
        }
    };
}

functions! {
    exp(x) is exp within 2.0;
    exp2(x) is exp2 within 2.0;
    exp_m1(x) is expm1 within 2.0;
    ln(x) is log within 2.0;
    ln_1p(x) is log1p within 2.0;
    log2(x) is log2 within 2.0;
    log10(x) is log10 within 2.0;
    powf(x, y) is pow within 4.0;
    cbrt(x) is cbrt within 2.0;
    hypot(x, y) is hypot within 2.0;
    sin(x) is sin within 2.0;
    cos(x) is cos within 2.0;
    tan(x) is tan within 4.0;
    asin(x) is asin within 2.0;
    acos(x) is acos within 2.0;
    atan(x) is atan within 2.0;
    atan2(x, y) is atan2 within 2.0;
    sinh(x) is sinh within 4.0;
    cosh(x) is cosh within 4.0;
    tanh(x) is tanh within 4.0;
    asinh(x) is asinh within 4.0;
    acosh(x) is acosh within 4.0;
    atanh(x) is atanh within 4.0;
    erf(x) is erf within 2.0;
    logistic(x) is logistic within 4.0;
    softplus(x) is softplus within 2.0;
}

/// The distance from `got` to the true value `high + low`, in units of the last place of `T`. Special values and
/// the sign of zero must match.
fn ulps<T: Float + Into<f64>>(got: T, high: f64, low: f64) -> f64 {
    let (got, nearest): (f64, f64) = (got.into(), T::of(high).into());
    if !got.is_finite() || !nearest.is_finite() || (got == 0.0 && nearest == 0.0) {
        let matches = got.to_bits() == nearest.to_bits() || (got.is_nan() && nearest.is_nan());
        return if matches { 0.0 } else { f64::INFINITY };
    }
    let (digits, least_exponent) = if size_of::<T>() == 4 { (24, -126) } else { (53, -1022) };
    let exponent = (((high.to_bits() >> 52) & 0x7ff) as i32 - 1023).max(least_exponent);
    ((got - high) - low).abs() / f64::from(exponent).exp2() * f64::from(digits - 1).exp2()
}

/// Awkward arguments, and ordinary ones at each of the scales where some function has its range.
fn arguments<T: Float>(seed: u64, len: usize) -> Vec<[T; 2]> {
    let mut arguments = awkward::<[T; 2]>(seed, len);
    for (k, (x_scale, y_scale)) in
        (1..).zip([(1e-4, 1e-5), (1.0, 1.0), (4.0, 100.0), (100.0, 20.0), (1100.0, 90.0), (1e9, 3.0)])
    {
        let scaled = |[x, y]: [T; 2]| [x * T::of(x_scale), y * T::of(y_scale)];
        arguments.extend(ordinary(seed ^ k, len).into_iter().map(scaled));
    }
    let near_one = |[x, y]: [T; 2]| [x * T::of(1e-3) + T::of(1.0), y * T::of(8e4)];
    arguments.extend(ordinary(!seed, len).into_iter().map(near_one));
    arguments
}

/// `libm` works in `f64`, and is itself allowed `slack`.
fn close_to_libm<T: Float + Into<f64>>(slack: f64) {
    for args in arguments::<T>(7, 30_000) {
        // IEEE 754 lets a signalling NaN spoil `1^y` and `x^0`, but here all NaNs are one value.
        let quiet = args.map(|x| if x.is_nan() { f64::NAN } else { x.into() });
        for ((&(name, bound), got), want) in FUNCTIONS.iter().zip(ours(args)).zip(reference(quiet)) {
            let error = ulps(got, want, 0.0);
            assert!(error <= bound + slack, "{name}{args:?} is {got:?}, {error} ULP from {want:?}");
        }
    }
}

#[test]
fn f32_functions_are_close_to_libm() {
    close_to_libm::<f32>(0.0);
}

#[test]
fn f64_functions_are_close_to_libm() {
    close_to_libm::<f64>(1.0);
}

#[test]
fn f64_functions_are_close_to_high_precision_values() {
    let (mut checked, mut worst) = ([0; FUNCTIONS.len()], [0f64; FUNCTIONS.len()]);
    let dense = std::env::var("FOLDWORK_TEST_REFERENCE").ok().map(|path| std::fs::read_to_string(path).unwrap());
    for line in dense.as_deref().unwrap_or(include_str!("../data/math_reference.csv")).lines().skip(1) {
        let (name, numbers) = line.split_once(',').unwrap();
        let numbers: Vec<f64> = numbers.split(',').map(|number| number.parse().unwrap()).collect();
        let k = FUNCTIONS.iter().position(|&(known, _)| known == name).unwrap();
        let error = ulps(ours([numbers[0], numbers[1]])[k], numbers[2], numbers[3]);
        if error > FUNCTIONS[k].1 {
            println!("{error} ULP at {line}");
        }
        (checked[k], worst[k]) = (checked[k] + 1, worst[k].max(error));
    }
    (0..FUNCTIONS.len()).for_each(|k| println!("{}: {:.3} ULP at worst, of {}", FUNCTIONS[k].0, worst[k], checked[k]));
    assert!(FUNCTIONS.iter().zip(worst).all(|(&(_, bound), worst)| worst <= bound));
    assert!(checked.iter().all(|&count| count >= 100), "{checked:?}");
}

/// [`ulps`] for an `f32`, inside a closure.
fn traced_ulps(got: Val<f32>, want: Val<f64>) -> Val<f64> {
    let nearest = want.cast::<f32>();
    let is_special = !got.is_finite() | !nearest.is_finite() | (got.eq(0.0) & nearest.eq(0.0));
    let binade = Val::<f64>::from_bits(want.to_bits() & lit(0x7ff << 52)).max(f64::from(f32::MIN_POSITIVE));
    let special: Val<f64> = select(got.to_bits().eq(nearest.to_bits()), 0.0, f64::INFINITY);
    select(is_special, special, (got.cast::<f64>() - want).abs() / binade / f64::from(f32::EPSILON))
}

/// Each is held to its `f64` twin, whose own error is a billionth of an `f32`'s last place.
#[test]
#[ignore = "it takes seconds on a GPU, and on a CPU minutes"]
fn every_f32_is_within_the_bound_with_the_same_bits_everywhere() {
    let all = devices().into_iter().enumerate().filter(|(k, dev)| *k == 0 || dev.is_gpu());
    let (all, inputs) =
        (all.map(|(_, dev)| dev).collect::<Vec<_>>(), |dev: &Device| dev.range(1 << 32).map(Val::cast::<u32>));
    let unary = FUNCTIONS.iter().map(|&(name, _)| name).filter(|name| !["powf", "hypot", "atan2"].contains(name));
    let names = std::env::var("FOLDWORK_TEST_FUNCTIONS").unwrap_or(unary.collect::<Vec<_>>().join(","));
    for name in names.split(',') {
        let k = FUNCTIONS.iter().position(|&(known, _)| known == name).expect("the name of a function");
        let bound = FUNCTIONS[k].1;
        let result = |bits: Val<u32>| ours([Val::<f32>::from_bits(bits); 2])[k];
        let error = |bits: Val<u32>| traced_ulps(result(bits), ours([Val::<f32>::from_bits(bits).cast::<f64>(); 2])[k]);
        let x = f32::from_bits(inputs(&all[all.len() - 1]).map(error).argmax().get().unwrap() as u32);
        let worst = ulps(ours([x; 2])[k], reference([x.into(); 2])[k], 0.0);
        println!("{name}: {worst:.3} ULP at worst, at {x:e}");
        assert!(worst <= bound && (worst - ulps(ours([x; 2])[k], ours([x.into(); 2])[k], 0.0)).abs() < 1e-6);

        let digest = |dev| {
            inputs(dev)
                .map(|bits| (result(bits).to_bits() ^ bits).cast::<u64>() * (bits | 1).cast::<u64>())
                .sum()
                .get()
                .unwrap()
        };
        let digests: Vec<u64> = all.iter().map(digest).collect();
        assert!(digests.iter().all(|&digest| digest == digests[0]), "{name} differs among {all:?}: {digests:?}");
    }
}

#[test]
fn perfect_powers_give_whole_numbers() {
    assert!((-22..=22).all(|n| Real::log10(format!("1e{n}").parse::<f64>().unwrap()) == f64::from(n)));
    assert!((-10..=10).all(|n| Real::log10(format!("1e{n}").parse::<f32>().unwrap()) == n as f32));
    assert!((-200_000..200_000).map(f64::from).all(|n| Real::cbrt(n * n * n) == n));
    assert!(
        (-256i16..256)
            .map(f32::from)
            .all(|n| Real::cbrt(n * n * n) == n && Real::hypot(3.0 * n, 4.0 * n) == 5.0 * n.abs())
    );
}

#[test]
fn log_add_exp_is_close_and_never_overflows() {
    for [x, y] in arguments::<f32>(7, 30_000) {
        let (low, high) = (f64::from(x.min(y)), f64::from(x.max(y)));
        let want = if x.is_nan() || y.is_nan() {
            f64::NAN
        } else if low == high {
            high + 2f64.ln()
        } else {
            high + oracle::softplus(low - high)
        };
        let got = f64::from(Real::log_add_exp(x, y));
        let allowed = 2.0 * f64::from(f32::EPSILON) * want.abs().max(1.0);
        assert!((got - want).abs() <= allowed || got == want || (got.is_nan() && want.is_nan()), "{x}, {y}: {got}");
    }
}

const EXPONENTS: [i32; 16] = [0, 1, -1, 2, -2, 3, -3, 4, 6, -13, 255, -256, 257, (1 << 24) + 1, i32::MAX, i32::MIN];

fn whole_powers<R: Real>([x, _]: [R; 2]) -> [R; EXPONENTS.len()] {
    EXPONENTS.map(|n| x.powi(n))
}

fn whole_powers_are_close<T: Float + Into<f64>>() {
    let next_to_one = (-40..40).map(|k| [T::of(1.0 + f64::from(k) * 2f64.powi(-24)); 2]);
    for args in arguments::<T>(7, 10_000).into_iter().chain(next_to_one) {
        for (n, got) in EXPONENTS.into_iter().zip(whole_powers(args)) {
            let x = if args[0].is_nan() { f64::NAN } else { args[0].into() };
            let error = ulps(got, libm::pow(x, n.into()), 0.0);
            assert!(error <= 4.0, "{x:?} to the power {n} is {got:?}, which is {error} ULP out");
        }
    }
}

#[test]
fn whole_powers_are_close_whatever_the_exponent() {
    whole_powers_are_close::<f32>();
    whole_powers_are_close::<f64>();
}

fn devices_match_the_host<T: Float + Debug>() {
    property(3, any::<u64>(), |dev, seed| {
        let arguments = arguments::<T>(seed, 3000);
        let want: Vec<_> = arguments.iter().map(|&args| (ours(args), whole_powers(args))).collect();
        assert_same_for(
            &dev.array(&arguments)?.map(|args| (ours(args), whole_powers(args))).to_vec()?,
            &want,
            |index| arguments[index],
        );
        Ok(())
    });
}

#[test]
fn f32_functions_have_the_same_bits_everywhere() {
    devices_match_the_host::<f32>();
}

#[test]
fn f64_functions_have_the_same_bits_everywhere() {
    devices_match_the_host::<f64>();
}

/// Each line is an operation, and how far back it finds its operands. Some lines check an index that a call has given.
fn many_calls<T: Float>(dev: &Device, lines: &[(u8, usize, usize)]) -> foldwork::Result<Vec<T>> {
    let table = dev.array(&ordinary::<T>(1, 300))?;
    let model = |x: Val<T>| {
        let mut values = Vec::from_iter((1..=8).map(|k| x * T::of(1.0 / f64::from(k))));
        for &(op, a, b) in lines {
            let [a, b] = [a, b].map(|back| values[values.len() - back]);
            values.push(match op {
                0..6 => a.tanh(),
                6..12 => (b.max(a).min(T::of(1.0)) - T::of(0.5)).exp(),
                12 => a.atan2(b),
                13 => table.at(a.cast::<usize>() % 300),
                _ => a - b,
            });
        }
        values.into_iter().sum::<Val<T>>()
    };
    table.map(model).to_vec()
}

#[test]
fn calls_that_go_several_at_a_time_have_the_same_bits() {
    property(3, proptest::collection::vec((0..18u8, 1..=8usize, 1..=8usize), 150), |dev, lines| {
        let cpu = &foldwork::device::cpu();
        assert!(cuda_sources(|dev| many_calls::<f32>(dev, &lines)).contains("= exp_f32_batch("));
        assert_same(&many_calls::<f32>(dev, &lines)?, &many_calls(cpu, &lines)?);
        assert_same(&many_calls::<f64>(dev, &lines)?, &many_calls(cpu, &lines)?);
        Ok(())
    });
}
