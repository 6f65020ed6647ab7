//! The order of each method and of its dense output, and systems of some size.

use foldwork::ode::Tableau;

use super::*;

static RALSTON: Tableau = Tableau::new(2, &[(2.0 / 3.0, &[2.0 / 3.0])], &[0.25, 0.75]).with_error(&[-0.75, 0.75]);

/// Each method with its order, and that of its dense output.
static METHODS: [(Method, f64, f64); 11] = [
    (Method::Euler, 1.0, 1.0),
    (Method::Rk4, 4.0, 3.0),
    (Method::BogackiShampine, 3.0, 3.0),
    (Method::CashKarp, 5.0, 4.0),
    (Method::Dopri5, 5.0, 4.0),
    (Method::Tsit5, 5.0, 4.0),
    (Method::Dop853, 8.0, 7.0),
    (Method::Rosenbrock23, 2.0, 2.0),
    (Method::Rodas5P, 5.0, 4.0),
    (Method::Verlet, 2.0, 2.0),
    (Method::Explicit(&RALSTON), 2.0, 2.0),
];

/// A forced, non-linear oscillator whose position is `sin t + e^(t/2)`.
fn exact<R: Real>(t: R) -> [R; 2] {
    [t.sin() + (R::of(0.5) * t).exp(), t.cos() + R::of(0.5) * (R::of(0.5) * t).exp()]
}

fn forced(t: V, [x, v]: [V; 2]) -> [V; 2] {
    [v, 0.25 * (0.5 * t).exp() - t.sin() + (exact(t)[0] * exact(t)[0] - x * x) * 0.5]
}

fn distance([x, v]: [V; 2], [y, w]: [V; 2]) -> V {
    (x - y).hypot(v - w)
}

#[test]
fn each_method_and_its_dense_output_have_their_order() {
    for (method, order, dense_order) in METHODS {
        // The error at the end, and that within the first step.
        let errors = |dev: &Device, h: f64| {
            let errors = dev.full(1, 0.5).map(|t0| {
                let trajectory = Solver::new(method).fixed_step(h).trajectory(exact(t0), t0, t0 + 2.0, forced);
                let (inside, end) = trajectory.fold(val(0.0), |first: V, step| {
                    select::<V>(step.t0.eq(t0), distance(step.at(t0 + 0.3 * h), exact(t0 + 0.3 * h)), first)
                });
                [distance(end.y, exact(end.t)), inside]
            });
            errors.to_vec().map(|errors| errors[0])
        };
        let h = if order > 5.0 { 0.25 } else { 1.0 / 32.0 };
        let [coarse, fine] = [h, h / 2.0].map(|h| errors(&device::cpu(), h).unwrap());
        let [found, found_dense] = [0, 1].map(|k| (coarse[k] / fine[k]).log2() - k as f64);
        println!("{method:?}: order {found:.2}, dense {found_dense:.2}");
        assert!((order - 0.3..order + 0.7).contains(&found) && found_dense > dense_order - 0.3);
        each_device(|dev| errors(dev, h).map(|errors| assert_same(&errors, &coarse)));
    }
}

#[test]
fn each_node_is_right() {
    each_device(|dev| {
        for (method, order, _) in METHODS {
            let error = |h: f64| {
                let ends = dev.full(1, [0.0; 2]).map(|y0| {
                    Solver::new(method).fixed_step(h).solve(y0, 0.0, 2.0, |t, _: [V; 2]| [val(0.0), 6.0 * t.powi(5)]).y
                        [1]
                });
                ends.get_at(0).map(|end| (end - 64.0).abs())
            };
            let (coarse, fine) = (error(1.0 / 16.0)?, error(1.0 / 32.0)?);
            assert!(fine < 1e-12 || (coarse / fine).log2() > order - 0.1, "{method:?}");
        }
        Ok(())
    });
}

#[test]
fn each_adaptive_method_meets_its_tolerance_both_ways() {
    for (method, ..) in
        METHODS.into_iter().filter(|(method, ..)| ![Method::Euler, Method::Rk4, Method::Verlet].contains(method))
    {
        let errors = device::cpu().array(&[(0.5, 3.0), (3.0, 0.5)]).unwrap().map(|(t0, t1)| {
            let end = Solver::new(method).rtol(1e-7).atol(1e-7).solve(exact(t0), t0, t1, forced);
            (end.status, distance(end.y, exact(t1)), end.rejected.cast::<f64>() / end.steps.cast::<f64>())
        });
        for (status, error, waste) in errors.to_vec().unwrap() {
            let allowed = if method == Method::Rosenbrock23 { 1e-4 } else { 5e-6 };
            assert!(status.is_ok() && error < allowed && waste < 0.35, "{method:?}: {error:e}, {waste}");
        }
    }
}

#[test]
fn a_fixed_step_need_not_divide_the_span() {
    each_device(|dev| {
        let run = |h, span| scalar(dev, Solver::new(Method::Rk4).fixed_step(h), [1.0, 0.0, 0.0, 0.0, 0.0], span);
        for (h, [t0, t1], steps) in
            [(0.3, [5.0, 6.0], 4), (0.1, [0.0, 0.7], 7), (0.3, [0.0, 0.9], 3), (0.01, [1.0, 0.0], 100)]
        {
            let end = run(h, [t0, 2.0, t1])?;
            assert_reaches(end, t1, 2.0 + t1 - t0);
            assert_eq!(end.steps, steps);
        }
        let times = Times::new(dev, &[5.0, 5.3, 5.95, 6.0])?;
        let line = |y0: V| Solver::new(Method::Euler).fixed_step(0.3).trajectory::<V, _>(y0, 5.0, 6.0, |_t, _| 1.0);
        let saved = foldwork::ode::save_at(&dev.full(1, 2.0), &times, line).rows.items;
        assert!(
            (saved.reshape(4) - dev.array(&[2.0, 2.3, 2.95, 3.0])?).to_vec()?.iter().all(|miss| miss.abs() < 1e-14)
        );
        let blown = scalar(dev, Solver::new(Method::Rk4).fixed_step(0.1), [0.0, 0.0, 1.0, 0.0, 0.0], [0.0, 1.0, 2.0])?;
        assert!(blown.status == Status::NotFinite && blown.y.is_finite() && blown.t < 1.5, "{blown:?}");
        Ok(())
    });
}

#[test]
fn verlet_keeps_the_energy() {
    let energy = |[x, y, u, v]: [V; 4]| 0.5 * (u * u + v * v) - x.hypot(y).recip();
    let drifts = device::cpu().full(1, [1.0, 0.0, 0.0, 1.2]).map(|y0| {
        let kepler = |_t, [x, y, u, v]: [V; 4]| [u, v, -x / x.hypot(y).powi(3), -y / x.hypot(y).powi(3)];
        let orbit = Solver::new(Method::Verlet).fixed_step(0.05).trajectory(y0, 0.0, 2000.0, kepler);
        orbit.fold(val(0.0), |worst: V, step| worst.max((energy(step.y) - energy(y0)).abs()))
    });
    let (drift, end) = drifts.to_vec().unwrap()[0];
    assert!(end.status.is_ok() && drift < 5e-4, "{drift}");
}

#[test]
fn a_wrong_tableau_is_an_error() {
    static WRONG: [(Tableau, &str); 4] = [
        (Tableau::new(2, &[(0.6, &[0.5])], &[0.0, 1.0]), "add up to its node 0.6"),
        (Tableau::new(2, &[(0.5, &[0.5])], &[1.0]), "must have 2 weights"),
        (Tableau::new(3, &[(0.5, &[0.5])], &[0.0, 1.0]), "condition of order 3"),
        (Tableau::new(2, &[(0.5, &[0.5])], &[0.0, 1.0]).with_error(&[1.0, 0.0]), "error weights"),
    ];
    for (tableau, words) in &WRONG {
        let (solver, one) = (Solver::new(Method::Explicit(tableau)).fixed_step(0.1), device::cpu().full(1, 1.0));
        assert_fails_here(one.map(|y0| solver.solve(y0, 0.0, 1.0, |_t, y: V| y)).to_vec(), InvalidArgument, words);
    }
}

/// The heat equation on 30 points, whose sine mode decays at a known rate.
#[test]
fn thirty_stiff_states_work_in_both_precisions() {
    fn check<T: foldwork::Float + Into<f64>>(dev: &Device, tolerance: f64) -> Result<()> {
        let angle = std::f64::consts::PI / 31.0;
        let mode: [T; 30] = std::array::from_fn(|k| T::of((angle * (k + 1) as f64).sin()));
        let solver = Solver::new(Method::Rodas5P).rtol(T::of(tolerance)).atol(T::of(tolerance));
        let ends = dev.full(1, mode).map(|y0| {
            solver.solve(y0, T::of(0.0), T::of(200.0), |_t, u: [Val<T>; 30]| {
                let at = |k: usize| u.get(k).copied().unwrap_or(lit(T::of(0.0)));
                std::array::from_fn::<_, 30, _>(|k| at(k.wrapping_sub(1)) + at(k + 1) - u[k] - u[k])
            })
        });
        let (end, decay) = (ends.to_vec()?[0], (400.0 * (angle.cos() - 1.0)).exp());
        assert!(end.status.is_ok() && end.steps < 60, "{end:?}");
        assert!(end.y.into_iter().zip(mode).all(|(y, y0)| (y.into() - decay * y0.into()).abs() < 10.0 * tolerance));
        Ok(())
    }
    check::<f64>(&device::cpu(), 1e-8).unwrap();
    each_device(|dev| {
        check::<f32>(dev, 1e-4).and_then(|()| if dev.is_gpu() { check::<f64>(dev, 1e-8) } else { Ok(()) })
    });
}

/// Each of `N` tanks exchanges with all the others, so all tend to the mean, and the Jacobian is dense.
fn check_mixing<const N: usize>(method: Method, devices: &[Device]) {
    let mix = |dev: &Device| {
        let ends = dev.full(1, std::array::from_fn::<f64, N, _>(|k| k as f64)).map(|y0| {
            Solver::new(method).solve(y0, 0.0, 1e3, |_t, y: [V; N]| {
                let total = y.into_iter().reduce(add).unwrap();
                y.map(|level| 1e3 * (total - N as f64 * level))
            })
        });
        ends.to_vec()
    };
    let (ends, mean) = (mix(&device::cpu()).unwrap(), (N - 1) as f64 / 2.0);
    assert!(ends[0].status.is_ok() && ends[0].y.iter().all(|level| (level - mean).abs() < 1e-6), "{ends:?}");
    devices.iter().for_each(|dev| on(dev, |dev| mix(dev).map(|found| assert_same(&found, &ends))));
}

#[test]
fn a_dense_stiff_system_keeps_its_total() {
    check_mixing::<16>(Method::Rosenbrock23, &devices());
}

#[test]
#[ignore = "slow to compile"]
fn thirty_dense_stiff_states_work_on_a_gpu() {
    check_mixing::<30>(Method::Rodas5P, &devices().into_iter().filter(Device::is_gpu).collect::<Vec<_>>());
}

#[test]
fn an_array_evolves_on_the_device_as_it_does_from_the_host() {
    let read = |end: Solution<f64, Array<f64>>| (end.status, end.t, end.steps, end.y.to_vec().unwrap());
    let slope = |t: Array<f64, 0>, y: &Array<f64>| y * y.reverse(0) * t.broadcast(y.shape());
    let adaptive = Solver::new(Method::BogackiShampine).rtol(1e-5);
    // The second blows up, and the third runs out of steps.
    let fixed = Solver::new(Method::Rk4).fixed_step(0.03);
    for (solver, end) in [(adaptive, 1.0), (adaptive, 3.0), (adaptive.max_steps(3), 1.0), (fixed, -1.0)] {
        let (cpu, start) = (device::cpu(), [1.0, 0.25, 0.5]);
        let want =
            read(solver.solve_array(&cpu.array(&start).unwrap(), 0.0, end, |t, y| slope(cpu.full([], t), y)).unwrap());
        each_device(|dev| {
            assert_eq!(read(solver.evolve_array(&dev.array(&start)?, 0.0, end, |t, y| slope(t.clone(), y))?), want);
            Ok(())
        });
    }
}

#[test]
fn an_array_is_one_large_system() {
    let (n, angle) = (500, 20.0 * std::f64::consts::TAU / 500.0);
    let solve = |dev: &Device, solver: Solver<f64>| {
        let wave = dev.range(n).map(|k| (k.cast::<f64>() * angle).sin());
        let heat = |t: f64, u: &Array<f64>| u.sliding_map(Boundary::Periodic, |[l, c, r]| (l + r - 2.0 * c) * t);
        let end = solver.solve_array(&wave, 0.0, 3.0, heat)?;
        let error = (&end.y - wave * (9.0 * (angle.cos() - 1.0)).exp()).abs().max().get()?;
        Ok::<_, foldwork::Error>((end.status, end.t, end.steps, error))
    };
    for solver in [tight(Method::Tsit5), tight(Method::Dop853), Solver::new(Method::Rk4).fixed_step(0.07)] {
        let (status, t, steps, error) = solve(&device::cpu(), solver).unwrap();
        assert!(status.is_ok() && t == 3.0 && steps < 50 && error < 1e-7, "{status:?} {steps} {error:e}");
    }
    let solver = tight(Method::BogackiShampine).rtol(1e-4);
    each_device(|dev| solve(dev, solver).map(|end| assert_same(&[end], &[solve(&device::cpu(), solver).unwrap()])));

    let (pair, square) = (device::cpu().array(&[1.0, 0.5]).unwrap(), |_t, y: &Array<f64>| y * y);
    let blown = tight(Method::Tsit5).solve_array(&pair, 0.0, 2.0, square).unwrap();
    assert!(!blown.status.is_ok() && (blown.t - 1.0).abs() < 1e-6);
    assert_eq!(
        tight(Method::Tsit5).max_steps(2).solve_array(&pair, 0.0, 0.9, square).unwrap().status,
        Status::StepLimit
    );
    let solver_of_motion = Solver::new(Method::Verlet).fixed_step(0.1);
    assert_fails_here(solver_of_motion.solve_array(&pair, 0.0, 1.0, square), InvalidArgument, "explicit");
    assert_fails_here(solver.solve_array(&pair, 0.0, 1.0, |_t, y| y.slice(..1)), InvalidArgument, "shape [1]");
}

#[test]
fn stiff_methods_leave_a_point_where_the_jacobian_is_infinite() {
    let solve = |method| {
        let model = |t: V, [a, b]: [V; 2]| [1.0 - a.sqrt(), t.sqrt() - b];
        device::cpu().full(1, [0.0; 2]).map(|y0| tight(method).solve(y0, 0.0, 1.0, model)).to_vec().unwrap()[0]
    };
    let want = solve(Method::Dop853).y;
    for end in [Method::Rosenbrock23, Method::Rodas5P].map(solve) {
        assert!(
            end.status.is_ok() && (end.y[0] - want[0]).abs() + (end.y[1] - want[1]).abs() < 1e-5,
            "{end:?} {want:?}"
        );
    }
}

#[test]
fn a_fixed_step_out_of_the_domain_is_a_failure() {
    let end =
        scalar(&device::cpu(), Solver::new(Method::Euler).fixed_step(0.5), [0.0, 0.0, 0.0, -1.0, 0.0], [0.0, 0.3, 1.0])
            .unwrap();
    assert!(end.status == Status::NotFinite && end.t == 0.5 && end.y > 0.0, "{end:?}");
}
