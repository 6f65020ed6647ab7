//! Gradients through solvers.

use foldwork::ErrorKind::InvalidArgument;
use foldwork::ode::save_at;
use foldwork::sparse::{Csr, Jacobi, Krylov};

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

/// Diffusion with a `rate` in each cell, and a drift of this `speed`.
fn transport(rate: &Array<f64>, speed: f64) -> impl Fn(&Array<f64>) -> Array<f64> {
    move |u| u * rate + u.sliding_map(Boundary::Constant(0.0), |[l, c, r]| 2.0 * c - l - r + speed * (c - l))
}

#[test]
fn linear_solves_follow_it_too() {
    let symmetric = |x: &Array<f64>| Krylov::new(&transport(x, 0.0)).tolerance(1e-13).lazy_cg(&x.sin());
    let drifting = |x: &Array<f64>| Krylov::new(&transport(x, 0.7)).tolerance(1e-13).guess(x).lazy_bicgstab(&x.sin());
    check(7, &symmetric);
    check(7, &drifting);
    check_twice(7, &symmetric);
    // Implicit steps, whose matrix depends on the state.
    check_within([1e-6, 1e-10], 7, &|x| evolve(3, x.clone(), |_, u| drifting(&(&u * &u + x))));

    let (dev, entries) = (device::cpu(), [(0, 0, 4.0), (0, 1, 1.0), (1, 0, 1.0), (1, 1, 3.0)]);
    let matrix = Csr::from_triplets([2, 2], entries).unwrap();
    let (pattern, jacobi) = (matrix.pattern(&dev).unwrap(), Jacobi::new(&dev, &matrix).unwrap());
    let solved = |values: &Array<f64>| {
        let a = pattern.with_values(values).unwrap();
        Krylov::new(&a).preconditioner(&jacobi).lazy_cg(&dev.array(&[6.0, 7.0]).unwrap()).sum()
    };
    let (total, slopes) = value_and_grad(solved, &dev.array(&entries.map(|entry| entry.2)).unwrap());
    assert_close(&[total.get().unwrap()], &[3.0], 1e-12);
    assert_close(&slopes.to_vec().unwrap(), &[-2.0, -4.0, -3.0, -6.0].map(|slope| slope / 11.0), 1e-12);
}

#[test]
fn a_lazy_solve_is_right_or_fails() {
    let dev = device::cpu();
    let (rate, b) = (dev.linspace(0.0, 0.1, 50), dev.linspace(1.0, 2.0, 50));
    let a = transport(&rate, 0.0);
    let want = Krylov::new(&a).cg(&b).unwrap().x.to_vec().unwrap();
    for unit in [1e-200, 1.0, 1e200] {
        assert_close(&Krylov::new(&|u: &Array<f64>| a(u) * unit).lazy_cg(&(&b * unit)).to_vec().unwrap(), &want, 1e-6);
    }
    assert_eq!(Krylov::new(&a).guess(&b).lazy_bicgstab(&(&b * 0.0)).to_vec().unwrap(), [0.0; 50]);
    assert_fails_here(Krylov::new(&a).max_iterations(3).lazy_cg(&b).to_vec(), InvalidArgument, "not reached");
    assert_fails_here(Krylov::new(&a).lazy_cg(&(&b / 0.0)).to_vec(), InvalidArgument, "not reached");
    assert_fails(Krylov::new(&a).tolerance(-1.0).lazy_cg(&b).to_vec(), InvalidArgument, "tolerance");
    // The guess is the solution, but the derivative's solve has none.
    let hasty = Krylov::new(&a).guess(&dev.array(&want).unwrap()).max_iterations(3);
    let (total, slopes) = value_and_grad(|b: &Array<f64>| hasty.lazy_cg(b).sum(), &b);
    assert!(total.get().is_ok());
    assert_fails(slopes.to_vec(), InvalidArgument, "of its derivative");
}
