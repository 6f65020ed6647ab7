//! Mass matrices. The problems and their solutions are those of the University of Bari's Test Set for IVP Solvers (Mazzia and Magherini).

use std::f64::consts::PI;

use super::*;
use crate::support::assert_fails;

fn diagonal<const N: usize>(entries: [f64; N]) -> [[f64; N]; N] {
    std::array::from_fn(|i| std::array::from_fn(|j| if i == j { entries[i] } else { 0.0 }))
}

/// Asserts that each of the `starts` ends at `want`, with the same bits on each device.
fn assert_ends<const N: usize>(
    (solver, until): (Solver<f64>, f64),
    mass: [[f64; N]; N],
    starts: &[[f64; N]],
    f: impl Fn(V, [V; N]) -> [V; N],
    (want, error): ([f64; N], f64),
) {
    let solve =
        |dev: &Device| dev.array(starts)?.map(|y0| solver.trajectory(y0, 0.0, until, &f).mass(&mass).end()).to_vec();
    let found = solve(&device::cpu()).unwrap();
    for end in &found {
        let is_near = end.y.iter().zip(want).all(|(own, want)| (own / want - 1.0).abs() < error);
        assert!(end.status.is_ok() && is_near, "{end:?}");
    }
    each_device(|dev| solve(dev).map(|own| assert_same(&own, &found)));
}

#[test]
fn robertson_keeps_its_conservation_law() {
    let f = |_t, [a, b, c]: [V; 3]| [1e4 * b * c - 0.04 * a, 0.04 * a - 1e4 * b * c - 3e7 * b * b, a + b + c - 1.0];
    let want = [2.083_340_149_701_255e-8, 8.333_360_770_334_713e-14, 0.999_999_979_166_505];
    let solver = tight(Method::Rodas5P).atol(1e-14);
    assert_ends((solver, 1e11), diagonal([1.0, 1.0, 0.0]), &[[1.0, 0.0, 0.0], [1.0, 0.0, 0.3]], f, (want, 1e-5));
}

#[test]
fn akzo_nobels_chemistry_matches_from_a_wrong_start_too() {
    let f = |_t, [y1, y2, y3, y4, y5, y6]: [V; 6]| {
        let [r1, r2, r3] = [18.7 * y1.powi(4) * y2.sqrt(), 0.58 * y3 * y4, 0.58 / 34.4 * y1 * y5];
        let [r4, r5, inflow] = [0.09 * y1 * y4 * y4, 0.42 * y6 * y6 * y2.sqrt(), 3.3 * (0.9 / 737.0 - y2)];
        let gas = inflow - 0.5 * r1 - r4 - 0.5 * r5;
        [r2 - 2.0 * r1 - r3 - r4, gas, r1 - r2 + r3, r3 - r2 - 2.0 * r4, r2 - r3 + r5, 115.83 * y1 * y4 - y6]
    };
    let want = [0.115079492066, 1.20383147157e-3, 0.161156288741, 3.65615642125e-4, 1.70801088526e-2, 4.87353131031e-3];
    let starts = [115.83 * 0.444 * 0.007, 0.0].map(|last| [0.444, 0.00123, 0.0, 0.007, 0.0, last]);
    let mass = diagonal([1.0, 1.0, 1.0, 1.0, 1.0, 0.0]);
    assert_ends((tight(Method::Rodas5P).atol(1e-11), 180.0), mass, &starts, f, (want, 1e-7));
}

#[test]
fn the_transistor_amplifier_matches() {
    let f = |t: V, y: [V; 8]| {
        let [first, second] = [y[1] - y[2], y[4] - y[5]].map(|drop| 1e-6 * (drop / 0.026).exp_m1());
        let stage = |k: usize, current: V| {
            [
                (6.0 - 2.0 * y[k]) / 9e3 - 0.01 * current,
                current - y[k + 1] / 9e3,
                (6.0 - y[k + 2]) / 9e3 - 0.99 * current,
            ]
        };
        let ([a, b, c], [d, e, f]) = (stage(1, first), stage(4, second));
        [(0.1 * (200.0 * PI * t).sin() - y[0]) / 1e3, a, b, c, d, e, f, -y[7] / 9e3]
    };
    let mut mass = diagonal([1.0, 1.0, 2.0, 3.0, 3.0, 4.0, 5.0, 5.0].map(|capacity| 1e-6 * capacity));
    for k in [0, 3, 6] {
        (mass[k][k + 1], mass[k + 1][k]) = (-mass[k][k], -mass[k][k]);
    }
    let want = [
        -5.56214501226e-3,
        3.00652247190,
        2.84995878861,
        2.92642253621,
        2.70461786501,
        2.76183777839,
        4.77092763162,
        1.23699586809,
    ];
    // The second has the same charges.
    let starts = [[0.0, 3.0, 3.0, 6.0, 3.0, 3.0, 6.0, 0.0], [0.05, 3.05, 3.0, 5.9, 2.9, 3.0, 7.0, 1.0]];
    assert_ends((tight(Method::Rodas5P), 0.2), mass, &starts, f, (want, 1e-6));
}

#[test]
fn constraints_hold_in_saves_after_jumps_and_in_derivatives() -> Result<()> {
    // x = root², so the root falls by half each unit of time. At 1, x gains 2.
    let (dev, solver) = (device::cpu(), tight(Method::Rodas5P));
    let (saves, jumps) = (Times::new(&dev, &[0.0, 0.4, 1.0, 1.7])?, Times::new(&dev, &[1.0])?);
    let decay = |x: V| {
        let own = solver.trajectory([x, val(7.0)], 0.0, 2.0, |_t, [x, root]: [V; 2]| [-root, root * root - x]);
        own.mass(&diagonal([1.0, 0.0])).jumps(&jumps, |_, _t, [x, root]| [x + 2.0, root])
    };
    let saved = foldwork::ode::save_at(&dev.array(&[1.0])?, &saves, decay).rows.items.to_vec()?;
    for ([x, root], want) in saved.into_iter().zip([1.0, 0.8, 0.5, 1.15]) {
        assert!((root - want).abs() + (x - want * want).abs() < 1e-6, "{x} {root} {want}");
    }
    let last = |x| decay(x).end().y[1];
    let slopes = dev.full([], 1.0).map(|x| [jvp(last, x, val(1.0)).1, foldwork::gradient(last, x)]).get()?;
    assert!(slopes.iter().all(|slope| (slope - 1.0 / 6.0).abs() < 1e-6), "{slopes:?}");
    Ok(())
}

#[test]
fn constraints_that_cannot_be_met_are_reported() -> Result<()> {
    let solve = |method, mass: &[[f64; 2]], f: fn([V; 2]) -> V| {
        let own = |y0| tight(method).trajectory(y0, 0.0, 1.0, |_t, y: [V; 2]| [y[1], f(y)]).mass(mass).end().status;
        device::cpu().full([], [1.0, 1.0]).map(own).get()
    };
    let singular = diagonal([1.0, 0.0]);
    assert_eq!(solve(Method::Rodas5P, &singular, |[x, z]| z * z + x)?, Status::Inconsistent);
    // This one has index 2.
    assert_eq!(solve(Method::Rodas5P, &singular, |[x, _]| x - 1.0)?, Status::Inconsistent);
    assert_fails(solve(Method::Tsit5, &singular, |[x, z]| x - z), InvalidArgument, "Rodas5P");
    assert_fails(solve(Method::Rodas5P, &singular[..1], |[x, z]| x - z), InvalidArgument, "mass");
    assert_fails(solve(Method::Rodas5P, &diagonal([1.0, f64::NAN]), |[x, z]| x - z), InvalidArgument, "mass");
    Ok(())
}
