//! The elementary functions: close to the true values, and the same bits on the host and on every device.

use std::fmt::Debug;

use foldwork::Float;
use foldwork::prelude::*;
use proptest::prelude::*;

use crate::support::{assert_same_for, awkward, ordinary, property};

/// Declares each function once: its bound in ULP, Foldwork's version and the standard library's.
macro_rules! functions {
    ($($name:ident($($arg:ident),*) within $bound:literal;)*) => {
        const FUNCTIONS: &[(&str, f64)] = &[$((stringify!($name), $bound)),*];

        fn ours<R: Real>(args: [R; 2]) -> [R; FUNCTIONS.len()] {
            [$({ let [$($arg,)* ..] = args; R::$name($($arg),*) }),*]
        }

        fn standard(args: [f64; 2]) -> [f64; FUNCTIONS.len()] {
            [$({ let [$($arg,)* ..] = args; f64::$name($($arg),*) }),*]
        }
    };
}

functions! {
    exp(x) within 2.0;
    exp2(x) within 2.0;
    ln(x) within 2.0;
    log2(x) within 2.0;
    sin(x) within 2.0;
    cos(x) within 2.0;
    powf(x, y) within 4.0;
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
    for (k, (x_scale, y_scale)) in (1..).zip([(1.0, 1.0), (4.0, 100.0), (100.0, 20.0), (1100.0, 90.0), (1e9, 3.0)]) {
        let scaled = |[x, y]: [T; 2]| [x * T::of(x_scale), y * T::of(y_scale)];
        arguments.extend(ordinary(seed ^ k, len).into_iter().map(scaled));
    }
    let near_one = |[x, y]: [T; 2]| [x * T::of(1e-3) + T::of(1.0), y * T::of(8e4)];
    arguments.extend(ordinary(!seed, len).into_iter().map(near_one));
    arguments
}

/// The standard library works in `f64`, and is itself allowed `slack`.
fn close_to_the_standard_library<T: Float + Into<f64>>(slack: f64) {
    for args in arguments::<T>(7, 30_000) {
        // IEEE 754 lets a signalling NaN spoil `1^y` and `x^0`, but here all NaNs are one value.
        let quiet = args.map(|x| if x.is_nan() { f64::NAN } else { x.into() });
        for ((&(name, bound), got), want) in FUNCTIONS.iter().zip(ours(args)).zip(standard(quiet)) {
            let error = ulps(got, want, 0.0);
            assert!(error <= bound + slack, "{name}{args:?} is {got:?}, {error} ULP from {want:?}");
        }
    }
}

#[test]
fn f32_functions_are_close_to_the_standard_library() {
    close_to_the_standard_library::<f32>(0.0);
}

#[test]
fn f64_functions_are_close_to_the_standard_library() {
    close_to_the_standard_library::<f64>(1.0);
}

#[test]
fn f64_functions_are_close_to_high_precision_values() {
    let mut checked = [0; FUNCTIONS.len()];
    for line in include_str!("../data/math_reference.csv").lines().skip(1) {
        let (name, numbers) = line.split_once(',').unwrap();
        let numbers: Vec<f64> = numbers.split(',').map(|number| number.parse().unwrap()).collect();
        let k = FUNCTIONS.iter().position(|&(known, _)| known == name).unwrap();
        let error = ulps(ours([numbers[0], numbers[1]])[k], numbers[2], numbers[3]);
        assert!(error <= FUNCTIONS[k].1, "{error} ULP at {line}");
        checked[k] += 1;
    }
    assert!(checked.iter().all(|&count| count >= 100), "{checked:?}");
}

fn devices_match_the_host<T: Float + Debug>() {
    property(3, any::<u64>(), |dev, seed| {
        let arguments = arguments::<T>(seed, 3000);
        let want: Vec<_> = arguments.iter().copied().map(ours).collect();
        assert_same_for(&dev.array(&arguments)?.map(ours).to_vec()?, &want, |index| arguments[index]);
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
