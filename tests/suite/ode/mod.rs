//! The ODE solvers: what is shared, and the awkward problems.

mod arrays;
mod constraints;
mod doses;
mod ensemble;
mod events;
mod hard;
mod ignition;
mod lists;
mod methods;
mod reference;
mod trajectory;

use foldwork::ErrorKind::InvalidArgument;
use foldwork::ode::Solution;
use foldwork::prelude::*;
use foldwork::{Result, device};

use crate::support::{assert_fails_here, assert_same, devices, each_device, on, passes, property};

type V = Val<f64>;

fn tight(method: Method) -> Solver<f64> {
    Solver::new(method).rtol(1e-8).atol(1e-8)
}

fn lorenz<R: Real>(rho: R, beta: R, [x, y, z]: [R; 3]) -> [R; 3] {
    [R::of(10.0) * (y - x), rho * x - y - x * z, x * y - beta * z]
}

#[test]
fn a_chaotic_ensemble_has_the_same_bits_everywhere() {
    fn sweep<T: foldwork::Float>(dev: &Device, top: f64, n: usize) -> Result<Vec<Solution<T, [T; 3]>>> {
        let ([zero, one, end], solver) = ([0.0, 1.0, 30.0].map(T::of), Solver::new(Method::Dopri5));
        let solve = |rho| solver.solve([one, zero, zero], zero, end, |_t, y| lorenz(rho, Real::of(8.0 / 3.0), y));
        dev.linspace(T::of(20.0), T::of(top), n).map(solve).to_vec()
    }
    property(3, (28.0..60.0, 1..200usize), |dev, (top, n)| {
        assert_same(&sweep::<f64>(dev, top, n)?, &sweep(&device::cpu(), top, n)?);
        assert_same(&sweep::<f32>(dev, top, n)?, &sweep(&device::cpu(), top, n)?);
        Ok(())
    });
}

#[test]
fn an_ensemble_is_one_launch_that_allocates_only_its_outputs() {
    each_device(|dev| {
        let decay = |rtol| {
            dev.linspace(1.0, 2.0, 1000).map(|k| tight(Method::Tsit5).rtol(rtol).solve(1.0, 0.0, 1.0, |_t, y| -k * y))
        };
        let ends = decay(1e-8).eval()?;
        assert_eq!((dev.stats().launches, dev.stats().bytes_allocated), (1, 1000 * (8 + 8 + 1 + 4 + 4 + 8 + 4)));
        assert_eq!(passes(dev, || decay(1e-3).eval())?, 1);
        assert_eq!(dev.stats().compiles, 1);
        assert!(ends.map(|end| end.status.is_ok()).all().get()?);

        // Once it has been read, a fold only loads its results.
        let ends = decay(1e-8);
        let total = || ends.map(|end| end.y).sum().explain();
        assert!(total()?.contains(": 0 bytes read"));
        ends.to_vec()?;
        assert!(total()?.contains(": 8000 bytes read"));
        Ok(())
    });
}

/// Solves `y' = a + b y + c y² + d √|y| + e t⁵` from `(t0, y0)` to `t1`. `d √y` is NaN below zero.
/// One kernel serves all the edge cases.
fn scalar(dev: &Device, solver: Solver<f64>, terms: [f64; 5], span: [f64; 3]) -> Result<Solution<f64, f64>> {
    let ends = dev.full(1, (terms, span)).map(|([a, b, c, d, e], [t0, y0, t1])| {
        let root = |y: V| select::<V>(d.eq(0.0), 0.0, d * y.sqrt());
        solver.solve(y0, t0, t1, |t, y: V| a + b * y + c * y * y + root(y) + e * t * t * t * t * t)
    });
    Ok(ends.to_vec()?[0])
}

const DECAY: [f64; 5] = [0.0, -1.0, 0.0, 0.0, 0.0];

fn each_solver(test: impl Fn(&Device, Solver<f64>) -> Result<()>) {
    let methods = [Method::CashKarp, Method::Dopri5, Method::Tsit5, Method::Dop853, Method::Rodas5P];
    each_device(|dev| methods.into_iter().try_for_each(|method| test(dev, tight(method))));
}

#[track_caller]
fn assert_reaches(end: Solution<f64, f64>, t: f64, y: f64) {
    assert!(end.status.is_ok() && end.t == t && (end.y / y - 1.0).abs() < 1e-6, "{end:?} is not at ({t}, {y})");
}

#[test]
fn awkward_spans_and_slopes() {
    each_solver(|dev, solver| {
        let empty = scalar(dev, solver, DECAY, [2.0, 3.0, 2.0])?;
        assert_eq!((empty.y, empty.status, empty.steps, empty.rejected), (3.0, Status::Success, 0, 0));
        assert_reaches(scalar(dev, solver, [0.25, 0.0, 0.0, 0.0, 0.0], [0.0, 0.0, -17.3])?, -17.3, -4.325);
        let flat = scalar(dev, solver, [0.0; 5], [0.0, 4.0, 5.0])?;
        assert!(flat.y == 4.0 && flat.status.is_ok() && flat.steps < 12, "{flat:?}");
        assert_reaches(scalar(dev, solver, [0.0, 0.0, 0.0, 0.0, 6.0], [0.0, 0.0, 2.0])?, 2.0, 64.0);
        assert_reaches(scalar(dev, solver, DECAY, [1e9, 1.0, 1e9 + 1.0])?, 1e9 + 1.0, 0.367_879_44);

        let steps = scalar(dev, solver.atol(0.0), DECAY, [0.0, 1.0, 1.0])?.steps;
        for scale in [1e100, 1e-100] {
            let end = scalar(dev, solver.atol(0.0), DECAY, [0.0, scale, 1.0])?;
            assert_reaches(end, 1.0, scale * 0.367_879_44);
            assert!(end.steps.abs_diff(steps) <= 2, "{end:?} against {steps} steps");
        }
        Ok(())
    });
}

#[test]
fn failures_have_a_status() {
    each_solver(|dev, solver| {
        let blown = scalar(dev, solver, [0.0, 0.0, 1.0, 0.0, 0.0], [0.0, 1.0, 2.0])?;
        assert!(!blown.status.is_ok() && (blown.t - 1.0).abs() < 1e-6, "{blown:?}");
        let cut = scalar(dev, solver.max_steps(3), DECAY, [0.0, 1.0, 50.0])?;
        assert!(cut.status == Status::StepLimit && cut.steps + cut.rejected == 3 && cut.t < 50.0, "{cut:?}");
        for span in [[0.0, f64::NAN, 1.0], [0.0, 1.0, f64::NAN], [0.0, f64::INFINITY, 1.0]] {
            assert_eq!(scalar(dev, solver, DECAY, span)?.status, Status::NotFinite);
        }
        Ok(())
    });
}

#[test]
fn a_trial_step_may_leave_the_domain() {
    each_device(|dev| {
        let solver = tight(Method::Dopri5).atol(1e-12).first_step(1.9);
        let end = scalar(dev, solver, [0.0, 0.0, 0.0, -1.0, 0.0], [0.0, 1.0, 1.9])?;
        assert!(end.status.is_ok() && end.rejected > 0 && (end.y - 0.0025).abs() < 1e-8, "{end:?}");
        Ok(())
    });
}

#[test]
fn one_bad_member_disturbs_no_other() {
    each_device(|dev| {
        let rates = dev.array(&[1.0, f64::NAN, 2.0])?;
        let ends = rates.map(|k| tight(Method::Tsit5).solve(1.0, 0.0, 1.0, |_t, y| -k * y)).to_vec()?;
        assert_reaches(ends[0], 1.0, 0.367_879_44);
        assert_eq!(ends[1].status, Status::NotFinite);
        assert_reaches(ends[2], 1.0, 0.135_335_28);
        Ok(())
    });
}

#[test]
fn the_state_may_be_a_struct_and_one_tolerance_zero() {
    #[derive(Clone, Copy, Debug, Element)]
    struct Decay {
        parent: f64,
        daughter: f64,
    }
    each_device(|dev| {
        let slope = |_t, y: DecayVal| DecayVal { parent: -y.parent, daughter: y.parent };
        let start = dev.full(1, Decay { parent: 1.0, daughter: 0.0 });
        let end = start.map(|y0| tight(Method::Dopri5).atol(0.0).solve(y0, 0.0, 1.0, slope)).to_vec()?[0];
        assert!(
            end.status.is_ok() && (end.y.parent - 0.367_879_44).abs() + (end.y.daughter - 0.632_120_56).abs() < 1e-7
        );
        Ok(())
    });
}

#[test]
fn the_right_hand_side_is_never_called_outside_the_span() {
    each_device(|dev| {
        let only = dev.array(&[1.0])?;
        let ends = dev.linspace(1e-9, 3.0, 500).map(|t1| {
            // Any time outside the span reads past the table.
            let f = |t: V, y: V| -y * only.at((t.lt(0.0) | t.gt(t1)).cast::<usize>());
            tight(Method::Tsit5).solve(1.0, 0.0, t1, f).status.is_ok()
        });
        assert!(ends.all().get()?);
        Ok(())
    });
}

#[test]
fn options_without_meaning_are_errors() {
    on(&device::cpu(), |dev| {
        let (good, one) = (tight(Method::Tsit5), dev.full(1, 1.0));
        for (bad, words) in [
            (good.rtol(0.0).atol(0.0), "both zero"),
            (good.rtol(-1.0), "rtol is -1"),
            (good.atol(f64::NAN), "atol is NaN"),
            (good.first_step(0.0), "first step is 0"),
            (good.fixed_step(f64::NAN), "fixed step is NaN"),
            (good.min_step(2.0).max_step(1.0), "above its greatest"),
            (good.fixed_step(0.1).max_step(1.0), "has no use for"),
            (tight(Method::Rk4), "needs a `fixed_step`"),
            (tight(Method::Verlet).fixed_step(0.1), "Verlet needs"),
        ] {
            assert_fails_here(one.map(|y0| bad.solve(y0, 0.0, 1.0, |_t, y: V| y)).to_vec(), InvalidArgument, words);
        }
        assert_fails_here(one.map(|y0| good.solve(y0, 0.0, f64::NAN, |_t, y: V| y)).to_vec(), InvalidArgument, "NaN");
        let negative = |y0| good.trajectory(y0, 0.0, 1.0, |_t, y: V| y).atol(-2.0).end();
        assert_fails_here(one.map(negative).to_vec(), InvalidArgument, "atol is -2");
        let varying = one.map(|y| good.trajectory(y, 0.0, 1.0, |_t, y: V| y).rtol(-y).end());
        crate::support::assert_fails(varying.to_vec(), InvalidArgument, "not negative");
        Ok(())
    });
}
