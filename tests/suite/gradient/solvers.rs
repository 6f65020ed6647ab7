//! Gradients through solvers.

use foldwork::ode::save_at;

use super::*;

fn solver(method: Method) -> Solver<f64> {
    Solver::new(method).rtol(1e-10).atol(1e-10)
}

#[test]
fn solves_by_their_start_span_and_shared_parameters() {
    for method in [Method::Tsit5, Method::Rodas5P] {
        check_within([1e-3, 1e-7], 6, &|x| {
            let ends = x.map(|start| {
                solver(method)
                    .solve([start, x.at(0)], x.at(1) * 0.1, 2.0 * start, |t, [a, b]| {
                        [x.at(2) * b, -x.at(3) * a.sin() + t]
                    })
                    .y
            });
            ends.flatten()
        });
    }
    let times = Times::new(&device::cpu(), &[0.0, 0.5, 2.0]).unwrap();
    check_within([1e-3, 1e-7], 3, &|x| {
        flat(
            save_at(x, &times, |y0| solver(Method::Dopri5).trajectory(y0, 0.0, 2.0, |_, y| -x.at(0) * y * y))
                .rows
                .items,
        )
    });
}

#[test]
fn events_have_the_slopes_of_their_times() {
    let slopes = device::cpu().array(&[[5.0, 10.0]]).unwrap().map(|p| {
        let landing = |[height, g]: [Val<f64>; 2]| {
            let fall = solver(Method::Tsit5).trajectory([height, val(0.0)], 0.0, 9.0, |_, [_, v]| [v, -g]);
            fall.stop_when(Crossing::Falling, |_, [x, _]| x).end().t
        };
        gradient(landing, p)
    });
    assert_close(&slopes.to_vec().unwrap()[0], &[0.1, -0.05], 1e-8);
}

#[test]
fn a_solve_that_starts_at_rest_has_the_right_gradient() {
    let end = |y0: Val<f64>, push: Val<f64>| {
        solver(Method::Tsit5).solve([y0, val(0.0)], 0.0, 10.0, |_, [x, v]| [v, push - x]).y[0]
    };
    let want = [10f64.cos(), 1.0 - 10f64.cos()];
    each_quick_device(|dev| {
        let rest = dev.array(&[0.0, 0.0])?;
        assert_close(&rest.chunks().map(|p| gradient(|[y0, push]| end(y0, push), p)).to_vec()?[0], &want, 1e-7);
        assert_close(
            &value_and_grad(|p: &Array<f64>| p.slice(..1).map(|y0| end(y0, p.at(1))).sum(), &rest).1.to_vec()?,
            &want,
            1e-7,
        );
        Ok(())
    });
}

#[test]
fn the_gradient_of_a_fold_over_a_failed_solve_is_not_a_number() {
    let sum = |k: Val<f64>| {
        solver(Method::Tsit5)
            .max_steps(3)
            .trajectory(1.0, 0.0, 9.0, |_, y| -k * y)
            .fold(0.0, |sum: Val<f64>, step| sum + step.y)
            .0
    };
    assert!(device::cpu().full([], 2.0).map(|k| gradient(sum, k)).get().unwrap().is_nan());
}

#[test]
fn roots_follow_the_implicit_function_theorem() {
    check_within([1e-6, 1e-10], 4, &|x| x.map(|m| newton(m, |e| e - 0.5 * x.at(0) * e.sin() - m).x));
    check_within([1e-6, 1e-10], 4, &|x| {
        x.map(|m| Newton::new().bracketed(0.0, 9.0, |e| e * e * e + e - m * x.at(1)).x)
    });
    check_within([1e-6, 1e-10], 4, &|x| {
        x.map(|m| newton([m, m], |[a, b]| [a * a + b - 3.0 * m, a - b * x.at(2)]).x).flatten()
    });
}
