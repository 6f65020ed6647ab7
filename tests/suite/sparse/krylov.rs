//! Conjugate gradients and BiCGStab.

use foldwork::prelude::*;
use foldwork::sparse::*;
use foldwork::{Float, Result, device};

use super::{relative_residual, transport};
use crate::support::*;

#[test]
fn the_solvers_converge_with_the_same_bits_everywhere() {
    let (symmetric, windy, b) = (transport(24, 0.0), transport(24, 3.0), ordinary::<f64>(1, 576));
    let solve = |dev: &Device| -> Result<_> {
        let (multigrid, jacobi, b) = (Multigrid::new(dev, &symmetric)?, Jacobi::new(dev, &windy)?, dev.array(&b)?);
        let cg = Krylov::new(&symmetric.upload(dev)?).preconditioner(&multigrid).tolerance(1e-12).cg(&b)?;
        let bicgstab = Krylov::new(&windy.upload(dev)?).preconditioner(&jacobi).tolerance(1e-12).bicgstab(&b)?;
        assert!(cg.status.is_ok() && bicgstab.status.is_ok() && cg.iterations < 20, "{cg:?} {bicgstab:?}");
        zip(cg.x, bicgstab.x).to_vec()
    };
    let want = solve(&device::cpu()).unwrap();
    let (x, y): (Vec<f64>, Vec<f64>) = want.iter().copied().unzip();
    assert!(relative_residual(&symmetric, &x, &b) < 1.1e-12 && relative_residual(&windy, &y, &b) < 1.1e-12);
    each_device(|dev| solve(dev).map(|found| assert_same(&found, &want)));
}

#[test]
fn a_closure_runs_at_each_iteration_and_gives_the_bits_of_a_matrix() {
    each_device(|dev| {
        let (a, b, calls) =
            (transport(16, 0.0).upload(dev)?, dev.array(&ordinary::<f64>(1, 256))?, std::cell::Cell::new(0));
        let counted = |x: &Array<f64>| {
            calls.set(calls.get() + 1);
            a.apply(x)
        };
        for method in [Krylov::cg, Krylov::bicgstab] {
            let (traced, hosted) = (method(&Krylov::new(&a), &b)?, method(&Krylov::new(&counted), &b)?);
            assert!(traced.status.is_ok() && traced.iterations > 20 && calls.take() >= hosted.iterations);
            assert_eq!((traced.iterations, traced.residual), (hosted.iterations, hosted.residual));
            assert_same(&traced.x.to_vec()?, &hosted.x.to_vec()?);
        }
        Ok(())
    });
}

#[test]
fn a_solver_that_fails_says_so_and_keeps_its_best_iterate() -> Result<()> {
    let (dev, host, b) = (device::cpu(), transport(20, 0.0), ordinary::<f64>(1, 400));
    let (a, on_device) = (host.upload(&dev)?, dev.array(&b)?);
    for method in [Krylov::cg, Krylov::bicgstab] {
        let mut least = 1.0;
        for limit in 0..30 {
            let found = method(&Krylov::new(&a).max_iterations(limit), &on_device)?;
            assert_eq!((found.status, found.iterations), (KrylovStatus::IterationLimit, limit));
            assert!(
                found.residual <= least
                    && (found.residual - relative_residual(&host, &found.x.to_vec()?, &b)).abs() < 1e-14
            );
            least = found.residual;
        }
        let stalled = method(&Krylov::new(&a).tolerance(1e-30), &on_device)?;
        assert!(least < 0.02 && stalled.status == KrylovStatus::Stalled && stalled.residual < 1e-14, "{stalled:?}");
    }
    let singular = |x: &Array<f64>| x * dev.array(&[1.0, 0.0]).unwrap();
    for b in [[1.0, 1.0], [0.0, 1.0], [1.0, f64::NAN]] {
        for method in [Krylov::cg, Krylov::bicgstab] {
            let found = method(&Krylov::new(&singular), &dev.array(&b)?)?;
            assert!(!found.status.is_ok() && found.x.map(Val::is_finite).all().get()?, "{found:?}");
        }
    }
    Ok(())
}

#[test]
fn a_solver_takes_closures_guesses_and_extreme_scales() -> Result<()> {
    let (dev, double) = (device::cpu(), |x: &Array<f32>| 2.0 * x);
    for method in [Krylov::cg, Krylov::bicgstab] {
        for (len, size) in [(0, 1.0), (4, 0.0), (4, 1e-30), (4, 1e30)] {
            let found = method(&Krylov::new(&double), &dev.full(len, size))?;
            assert!(
                found.status.is_ok() && found.iterations <= 1 && found.x.to_vec()? == vec![size / 2.0; len],
                "{found:?}"
            );
        }
        assert_eq!(method(&Krylov::new(&double).guess(&dev.full(4, 0.5)), &dev.full(4, 1.0))?.iterations, 0);
    }
    Ok(())
}

#[test]
fn conjugate_gradients_go_on_from_their_last_iterate() -> Result<()> {
    let (a, b) = (transport(40, 0.0).upload::<f64>(&device::cpu())?, device::cpu().full(1600, 1.0));
    let mut found = Krylov::new(&a).max_iterations(10).cg(&b)?;
    assert_eq!(found.residual, 1.0);
    for _ in 0..10 {
        found = Krylov::new(&a).max_iterations(10).guess(&found.last).cg(&b)?;
    }
    assert!(found.residual < 0.1, "{found:?}");
    Ok(())
}

#[test]
fn bicgstab_survives_what_breaks_its_textbook_form() -> Result<()> {
    let upwind = Csr::from_triplets([50, 50], (0..50).map(|i| (i, i, 1)).chain((1..50).map(|i| (i, i - 1, -1))))?;
    let (dev, swap) = (device::cpu(), Csr::from_triplets([2, 2], [(0, 1, 1), (1, 0, 1)])?);
    assert!(Krylov::new(&upwind.upload(&dev)?).bicgstab(&dev.full(50, 1.0))?.status.is_ok());
    assert!(Krylov::new(&swap.upload(&dev)?).bicgstab(&dev.array(&[1.0, 0.0])?)?.status.is_ok());
    for (side, wind, scale) in [(64, 1.0, 1.0), (64, 100.0, 1.0), (16, 0.0, 1e20), (16, 0.0, 1e-24f32)] {
        let a = transport(side, wind).upload(&dev)?;
        let found = Krylov::new(&|x: &Array<f32>| scale * (&a * x)).bicgstab(&dev.full(side * side, 1.0))?;
        assert!(found.status.is_ok(), "{wind} and {scale}: {found:?}");
    }
    Ok(())
}

/// Solves with `A` and `b` times each pair of `units`, and asserts that this goes as it does with the units 1.
fn assert_free_of_units<T: Float + Into<f64>>(tolerance: f64, units: &[[f64; 2]]) -> Result<()> {
    let dev = device::cpu();
    let b = ordinary::<f64>(1, 196);
    for (wind, is_preconditioned) in [(0.0, false), (0.0, true), (3.0, false), (3.0, true)] {
        let plain = transport(14, wind);
        let iterations = |[a_unit, b_unit]: [f64; 2]| -> Result<usize> {
            let matrix = Csr::from_triplets(plain.shape(), plain.triplets().map(|(i, j, a)| (i, j, a * a_unit)))?;
            let a = matrix.upload::<T>(&dev)?;
            let multigrid = Multigrid::new(&dev, &matrix)?;
            let krylov = Krylov::new(&a).tolerance(tolerance);
            let krylov = if is_preconditioned { krylov.preconditioner(&multigrid) } else { krylov };
            let scaled = dev.array_from_vec(b.iter().map(|b| T::of(b * b_unit)).collect())?;
            let found = if wind == 0.0 { krylov.cg(&scaled)? } else { krylov.bicgstab(&scaled)? };
            let x: Vec<f64> = found.x.to_vec()?.into_iter().map(|x| x.into() * (a_unit / b_unit)).collect();
            assert!(found.status.is_ok(), "{a_unit:e}, {b_unit:e}, wind {wind}: {found:?}");
            assert!(relative_residual(&plain, &x, &b) < 2.0 * tolerance, "{a_unit:e}, {b_unit:e}, wind {wind}");
            Ok(found.iterations)
        };
        let want = iterations([1.0, 1.0])?;
        for &units in units {
            // Other units round the entries differently, and BiCGStab's path is sensitive to that.
            let got = iterations(units)?;
            assert!(got.abs_diff(want) <= 1 + want / 8, "{units:?}, wind {wind}: {got} iterations, not {want}");
        }
    }
    Ok(())
}

#[test]
fn convergence_does_not_depend_on_units() -> Result<()> {
    let around = |k: f64| [[k, k], [1.0 / k, 1.0 / k], [k, 1.0], [1.0 / k, 1.0], [1.0, k], [1.0, 1.0 / k]];
    assert_free_of_units::<f64>(1e-12, &[around(1e200), around(1e300)].concat())?;
    assert_free_of_units::<f32>(1e-5, &[around(1e20), around(1e33)].concat())
}

#[test]
fn a_preconditioner_may_have_other_units_than_the_matrix() -> Result<()> {
    let dev = device::cpu();
    let a = transport(14, 0.0).upload::<f32>(&dev)?;
    let b = dev.full(196, 1.0);
    let solve = |krylov: Krylov<f32>| zip(krylov.cg(&b)?.x, krylov.bicgstab(&b)?.x).to_vec();
    let want = solve(Krylov::new(&a))?;
    for unit in [2f32.powi(-90), 2f32.powi(90)] {
        assert_same(&solve(Krylov::new(&a).preconditioner(&|x: &Array<f32>| x * unit))?, &want);
    }
    Ok(())
}

#[test]
fn the_ends_of_the_range_get_an_honest_status() -> Result<()> {
    let dev = device::cpu();
    for is_cg in [true, false] {
        let solve = |a: f32, b: f32| {
            let map = |x: &Array<f32>| x * a;
            let krylov = Krylov::new(&map);
            if is_cg { krylov.cg(&dev.full(100, b)) } else { krylov.bicgstab(&dev.full(100, b)) }
        };
        // The length of the first b overflows, and the second is the least positive number.
        for (a, b) in [(4.0, 3e38), (3e-20, 1e-45), (1e30, 0.0)] {
            let found = solve(a, b)?;
            assert!(found.status.is_ok() && (found.x.get_at(7)? - b / a).abs() <= 1e-6 * (b / a), "{found:?}");
        }
        // The nearest x is an eighth off, though its product rounds to b.
        let coarse = solve(0.75, 3e-45)?;
        assert!(!coarse.status.is_ok() && coarse.residual > 0.01, "{coarse:?}");
        assert!(!solve(1e30, 1e-30)?.status.is_ok());
        let huge = solve(1e-30, 1e30)?;
        assert_eq!(huge.status, KrylovStatus::Breakdown);
        assert!(huge.x.map(Val::is_finite).all().get()? && huge.last.map(Val::is_finite).all().get()?);
    }
    Ok(())
}
