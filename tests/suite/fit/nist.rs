//! NIST's 27 nonlinear regression problems, each from both of its starts.

use std::f64::consts::{PI, TAU};

use serde_json::Value;

use super::*;

type V = Val<f64>;
/// The response, from the parameters and the first predictor.
type Model = fn(&[V], V) -> V;

fn polynomial(factors: &[V], x: V) -> V {
    factors.iter().rev().fold(lit(0.0), |sum: V, &factor| sum * x + factor)
}

fn model(name: &str) -> Model {
    match name.trim_end_matches(char::is_numeric) {
        "Bennett" => |b, x| b[0] * (b[1] + x).powf(-1.0 / b[2]),
        "BoxBOD" | "Misra1a" => |b, x| b[0] * (1.0 - (-b[1] * x).exp()),
        "Chwirut" => |b, x| (-b[0] * x).exp() / (b[1] + b[2] * x),
        "DanWood" => |b, x| b[0] * x.powf(b[1]),
        "ENSO" => |b, x| {
            let wave = |period: V, cos: V, sin: V| cos * (TAU * x / period).cos() + sin * (TAU * x / period).sin();
            b[0] + wave(lit(12.0), b[1], b[2]) + wave(b[3], b[4], b[5]) + wave(b[6], b[7], b[8])
        },
        "Eckerle" => |b, x| b[0] / b[1] * (-0.5 * ((x - b[2]) / b[1]).powi(2)).exp(),
        "Gauss" => |b, x| {
            let peak = |b: &[V]| b[0] * (-((x - b[1]) / b[2]).powi(2)).exp();
            b[0] * (-b[1] * x).exp() + peak(&b[2..]) + peak(&b[5..])
        },
        "Hahn" | "Kirby" | "Thurber" => |b, x| {
            let (above, below) = b.split_at(b.len().div_ceil(2));
            polynomial(above, x) / (1.0 + x * polynomial(below, x))
        },
        "Lanczos" => |b, x| b.chunks(2).map(|b| b[0] * (-b[1] * x).exp()).sum(),
        "MGH" if name == "MGH09" => |b, x| b[0] * (x * x + x * b[1]) / (x * x + x * b[2] + b[3]),
        "MGH" if name == "MGH10" => |b, x| b[0] * (b[1] / (x + b[2])).exp(),
        "MGH" => |b, x| b[0] + b[1] * (-x * b[3]).exp() + b[2] * (-x * b[4]).exp(),
        "Misra1b" => |b, x| b[0] * (1.0 - (1.0 + b[1] * x / 2.0).powi(-2)),
        "Misra1c" => |b, x| b[0] * (1.0 - 1.0 / (1.0 + 2.0 * b[1] * x).sqrt()),
        "Misra1d" => |b, x| b[0] * b[1] * x / (1.0 + b[1] * x),
        "Rat" => |b, x| b[0] / (1.0 + (b[1] - b[2] * x).exp()).powf(b.get(3).map_or(lit(1.0), |b| b.recip())),
        "Roszman" => |b, x| b[0] - b[1] * x - (b[2] / (x - b[3])).atan() / PI,
        _ => panic!("{name} has no model"),
    }
}

fn lists(value: &Value) -> Vec<Vec<f64>> {
    serde_json::from_value(value.clone()).unwrap()
}

fn check<const N: usize>(problem: &Value) {
    let (dev, name) = (device::cpu(), problem["name"].as_str().unwrap());
    let rows = Vec::from_iter(lists(&problem["rows"]).iter().map(|row| [row[0], row[1], row[row.len() - 1]]));
    let starts =
        Vec::from_iter(lists(&problem["starts"]).into_iter().map(|start| <[f64; N]>::try_from(start).unwrap()));
    let (rows, starts) = (dev.array(&rows).unwrap(), dev.array(&starts).unwrap());
    let residual = |b: [V; N], [y, x, other]: [V; 3]| match b[..] {
        [a, b, c] if name == "Nelson" => a - b * x * (-c * other).exp() - y.ln(),
        _ => model(name)(&b, x) - y,
    };
    let [certified, deviations] = ["certified", "deviations"]
        .map(|key| Vec::from_iter(problem[key].as_array().unwrap().iter().flat_map(Value::as_f64)));
    for fit in starts.map(|start| LeastSquares::new().fit(start, &rows.seq(), residual)).to_vec().unwrap() {
        assert!(fit.status.is_ok(), "{name}: {fit:?}");
        assert_near(&fit.x, &certified, 1e-6);
        // The residuals of Lanczos1 are 1e-13, so rounding leaves them few digits.
        assert_near(&fit.standard_errors, &deviations, if name == "Lanczos1" { 0.05 } else { 1e-5 });
    }
}

#[test]
fn all_reach_their_certified_values() {
    let all: Value = serde_json::from_str(include_str!("../../data/nist_regression.json")).unwrap();
    let problems = all["problems"].as_array().unwrap();
    assert_eq!(problems.len(), 27);
    for problem in problems {
        let checks = [check::<2>, check::<3>, check::<4>, check::<5>, check::<6>, check::<7>, check::<8>, check::<9>];
        checks[problem["certified"].as_array().unwrap().len() - 2](problem);
    }
}
