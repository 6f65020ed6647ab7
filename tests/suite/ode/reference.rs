//! The problems of `ode_reference.json`.

use foldwork::ode::record_events;
use serde_json::Value;

use super::*;

fn problem(name: &str) -> Value {
    let problems: Vec<Value> = serde_json::from_str(include_str!("../../data/ode_reference.json")).unwrap();
    problems.into_iter().find(|problem| problem["name"] == name).unwrap()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

fn numbers<const N: usize>(list: &Value) -> [f64; N] {
    std::array::from_fn(|k| number(&list[k]))
}

/// Holds both methods to scipy's RK45 on the problem `name`. `f` also gets the parameters by name.
fn meets_reference<const N: usize>(name: &str, f: impl Fn(&dyn Fn(&str) -> f64, [V; N]) -> [V; N]) {
    let problem = problem(name);
    let state = |key: &str| numbers::<N>(&problem[key]);
    let (rk45, parameter) = (&problem["rk45"], |name: &str| number(&problem["parameters"][name]));
    for method in [Method::Dopri5, Method::Tsit5] {
        let solver = Solver::new(method).rtol(number(&rk45["rtol"])).atol(number(&rk45["atol"]));
        let solve = |dev: &Device| {
            let (t0, t1) = (number(&problem["t0"]), number(&problem["t1"]));
            dev.full(1, state("y0")).map(|y0| solver.solve(y0, t0, t1, |_t, y| f(&parameter, y))).to_vec()
        };
        let end = solve(&device::cpu()).unwrap()[0];
        let error = end.y.iter().zip(state("y_end")).map(|(y, exact)| (y - exact).abs()).fold(0.0, f64::max);
        // Six for each attempt, and two to choose the first step.
        let evaluations = f64::from(2 + 6 * (end.steps + end.rejected));
        let (error, evaluations) = (error / number(&rk45["end_error_abs"]), evaluations / number(&rk45["nfev"]));
        println!("{name} by {method:?}: {error:.2} of RK45's error in {evaluations:.3} of its evaluations");
        assert!(end.status.is_ok() && error <= 10.0 && evaluations <= 1.3);
        if method == Method::Tsit5 {
            each_device(|dev| solve(dev).map(|ends| assert_same(&ends, &[end])));
        }
    }
}

#[test]
fn lotka_volterra() {
    meets_reference("lotka_volterra", |p, [x, y]| [p("a") * x - p("b") * x * y, p("d") * x * y - p("c") * y]);
}

#[test]
fn van_der_pol() {
    meets_reference("van_der_pol_mu1", |p, [x, v]| [v, p("mu") * (1.0 - x * x) * v - x]);
}

#[test]
fn lorenz_at_rho_21() {
    for name in ["lorenz_rho21", "lorenz_rho21_beta_8_3"] {
        meets_reference(name, |p, y| lorenz(val(p("rho")), val(p("beta")), y));
    }
}

/// The inverse cube of the length of `(x, y)`.
fn pull(x: V, y: V) -> V {
    let square = x * x + y * y;
    (square * square.sqrt()).recip()
}

#[test]
fn arenstorf() {
    meets_reference("arenstorf", |p, [x, y, u, v]| {
        let mu = p("mu");
        let (earth, moon) = ((1.0 - mu) * pull(x + mu, y), mu * pull(x - 1.0 + mu, y));
        [u, v, x + 2.0 * v - earth * (x + mu) - moon * (x - 1.0 + mu), y - 2.0 * u - (earth + moon) * y]
    });
}

#[test]
fn pleiades() {
    meets_reference::<28>("pleiades", |p, s| {
        let acceleration = |axis: usize, i: usize| {
            let term = |j: usize| {
                let (a, b) = (i.min(j), i.max(j));
                p(&format!("m{}", j + 1)) * (s[axis + j] - s[axis + i]) * pull(s[a] - s[b], s[7 + a] - s[7 + b])
            };
            (0..7).filter(|&j| j != i).map(term).reduce(add).unwrap()
        };
        std::array::from_fn(|k| if k < 14 { s[k + 14] } else { acceleration((k - 14) / 7 * 7, k % 7) })
    });
}

/// Holds both stiff methods to 1e-5 on the problem `name`.
fn meets_stiff_reference<const N: usize>(name: &str, f: impl Fn(&dyn Fn(&str) -> f64, [V; N]) -> [V; N]) {
    let problem = problem(name);
    let parameter = |name: &str| number(&problem["parameters"][name]);
    for method in [Method::Rosenbrock23, Method::Rodas5P] {
        let solver = Solver::new(method).rtol(1e-8).atol(1e-14);
        let solve = |dev: &Device| {
            let starts = dev.full(1, numbers::<N>(&problem["y0"]));
            starts.map(|y0| solver.solve(y0, 0.0, number(&problem["t1"]), |_t, y| f(&parameter, y))).to_vec()
        };
        let end = solve(&device::cpu()).unwrap()[0];
        let error = end
            .y
            .iter()
            .zip(numbers::<N>(&problem["y_end"]))
            .map(|(y, exact)| (y / exact - 1.0).abs())
            .fold(0.0, f64::max);
        println!("{name} by {method:?}: {error:.1e} in {} + {} steps", end.steps, end.rejected);
        assert!(end.status.is_ok() && error < 1e-5, "{end:?}");
        each_device(|dev| solve(dev).map(|ends| assert_same(&ends, &[end])));
    }
}

#[test]
fn robertson() {
    meets_stiff_reference("robertson", |p, [a, b, c]| {
        let (slow, middling, fast) = (p("k1") * a, p("k3") * b * c, p("k2") * b * b);
        [middling - slow, slow - middling - fast, fast]
    });
}

#[test]
fn stiff_van_der_pol() {
    meets_stiff_reference("van_der_pol_mu1000", |p, [x, v]| [v, p("mu") * (1.0 - x * x) * v - x]);
}

#[test]
fn hires() {
    meets_stiff_reference::<8>("hires", |p, y| {
        let k = |number: u32| p(&format!("k{number}"));
        let bound = k(7) * y[5] * y[7];
        let net = bound - (k(2) + k(8) + k(9)) * y[6];
        [
            -k(1) * y[0] + k(2) * y[1] + k(6) * y[2] + p("oks"),
            k(1) * y[0] - (k(2) + k(3)) * y[1],
            -(k(6) + k(1)) * y[2] + k(2) * y[3] + k(5) * y[4],
            k(3) * y[1] + k(1) * y[2] - (k(4) + k(2)) * y[3],
            -(k(5) + k(1)) * y[4] + k(2) * (y[5] + y[6]),
            -bound + k(8) * y[3] + k(1) * y[4] - k(2) * y[5] + k(8) * y[6],
            net,
            -net,
        ]
    });
}

#[test]
fn bouncing_ball() {
    let problem = problem("bouncing_ball");
    let [g, e] = ["g", "e"].map(|name| number(&problem["parameters"][name]));
    each_device(|dev| {
        // The second floor is higher, where heights have fewer digits. The third ball does not bounce at all.
        let cases =
            dev.array(&[(0.0, e, number(&problem["t1"])), (0.0, e, 20.0), (100.0, e, 20.0), (0.0, 0.0, 20.0)])?;
        let bounces = record_events(&cases, 5, |(floor, e, t1)| {
            let ball = tight(Method::Tsit5).trajectory([floor + 10.0, val(0.0)], 0.0, t1, |_t, [_, v]| [v, val(-g)]);
            ball.reset_when(Crossing::Either, |_t, [height, _]| height - floor, |_t, [height, v]| [height, -e * v])
        });
        let (impacts, ends) = (bounces.rows.items.to_vec()?, bounces.ends.to_vec()?);
        let [times, speeds] = ["impact_times", "speed_after_impact"].map(|key| numbers::<5>(&problem[key]));
        for (k, &(t, [_, v], fired)) in impacts[..5].iter().enumerate() {
            assert!((t - times[k]).abs() + (e * v + speeds[k]).abs() < 1e-11 && fired == 1, "{:?}", impacts[k]);
        }
        let [height, v] = numbers(&problem["y_end"]);
        assert!(ends[0].status == Status::Success && (ends[0].y[0] - height).abs() + (ends[0].y[1] - v).abs() < 1e-10);
        assert_eq!(bounces.rows.overflowed.to_vec()?, [false, true, true, false]);
        let zeno = number(&problem["zeno_time"]);
        for (end, t) in ends[1..].iter().zip([zeno, zeno, times[0]]) {
            assert!(end.status == Status::Chatter && (end.t - t).abs() < 1e-5, "{end:?}");
        }
        Ok(())
    });
}
