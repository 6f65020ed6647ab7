//! Stiff systems that are whole arrays, and the saves, events and progress of any.

use std::f64::consts::TAU;
use std::ops::ControlFlow;

use super::*;
use crate::support::assert_fails;

const CELLS: usize = 48;

fn wave(dev: &Device) -> Array<f64> {
    dev.range(CELLS).map(|k| (k.cast::<f64>() * (TAU / CELLS as f64)).cos())
}

fn spread(u: &Array<f64>) -> Array<f64> {
    u.sliding_map(Boundary::Periodic, |[l, c, r]| l + r - 2.0 * c)
}

#[test]
fn a_stiff_array_takes_few_steps_with_or_without_a_preconditioner() -> Result<()> {
    // Its source makes the solution `2 + sin(t) wave`.
    let (diffusion, decay) = (1e5, 2.0 - 2.0 * (TAU / CELLS as f64).cos());
    let solve = |dev: &Device, method, is_helped: bool| {
        let (wave, start) = (wave(dev).eval()?, dev.full(CELLS, 2.0));
        let exact = |t: f64| &wave * t.sin() + 2.0;
        let slope = |t: f64, u: &Array<f64>| {
            let source = &wave * (t.cos() + diffusion * decay * t.sin());
            spread(u) * diffusion + source + zip(u, exact(t)).map(|(u, exact)| exact.powi(3) - u.powi(3))
        };
        let rates = dev.range(CELLS).map(|k| diffusion * (2.0 - 2.0 * (k.cast::<f64>() * (TAU / CELLS as f64)).cos()));
        let undo = |_t, _: &Array<f64>, shift: f64, b: &Array<f64>| {
            let spectrum = foldwork::fft::fft(&b.map(|b| ComplexVal::new(b, lit(0.0))), ..);
            foldwork::fft::ifft(&zip(spectrum, &rates).map(|(z, rate)| z * (1.0 + shift * rate).recip()), ..)
                .map(|z| z.re)
        };
        let plain = Solver::new(method).rtol(1e-6).atol(1e-6).array_trajectory(&start, 0.0, 2.0, slope);
        let (saved, end) = if is_helped { plain.preconditioner(undo) } else { plain }.save_at(&[0.0, 0.7, 2.0])?;
        assert!(end.status.is_ok() && end.steps < 2000, "{method:?} {:?} {}", end.status, end.steps);
        for (state, t) in saved.iter().zip([0.0, 0.7, 2.0]) {
            let error = (state - exact(t)).abs().max().get()?;
            assert!(error < 2e-5, "{method:?} at {t}: {error:e}");
        }
        end.y.to_vec()
    };
    solve(&device::cpu(), Method::Rosenbrock23, true)?;
    for is_helped in [false, true] {
        let found = solve(&device::cpu(), Method::Rodas5P, is_helped)?;
        let others =
            devices().into_iter().filter(|dev| dev.is_gpu() || (!is_helped && dev.name().starts_with("opencl")));
        others.for_each(|dev| {
            on(&dev, |dev| solve(dev, Method::Rodas5P, is_helped).map(|own| assert_same(&own, &found)))
        });
    }
    Ok(())
}

#[test]
fn an_array_has_saves_events_and_progress() -> Result<()> {
    let (dev, decay) = (device::cpu(), 100.0 * (2.0 - 2.0 * (TAU / CELLS as f64).cos()));
    for method in [Method::Tsit5, Method::Dop853, Method::Rodas5P] {
        let cooling = || tight(method).array_trajectory(&wave(&dev), 0.0, 1.0, |_t, u| spread(u) * 100.0);
        let (half, mut times) = (2f64.ln() / decay, Vec::new());
        let kept = cooling().reset_when(Crossing::Falling, |_t, u| u.max() - 0.5, |_t, u| u * 2.0).progress(|t, _| {
            times.push(t);
            ControlFlow::Continue(())
        });
        let (saved, end) = kept.save_at(&[0.0, 0.3, 0.3, 0.9])?;
        assert!(end.status == Status::Success && times.len() == end.steps as usize && times.is_sorted());
        for (state, t) in saved.iter().zip([0.0, 0.3, 0.3, 0.9]) {
            assert!((state.max().get()? - (-decay * (t % half)).exp()).abs() < 1e-6, "{method:?} {t}");
        }
        let (saved, end) = cooling().stop_when(Crossing::Falling, |_t, u| u.max() - 0.5).save_at(&[0.1, 0.9])?;
        assert!(saved.len() == 1 && end.status == Status::Stopped && (end.t - half).abs() < 1e-6);
        let end = cooling().progress(|_, _| ControlFlow::Break(())).end()?;
        assert_eq!((end.status, end.steps), (Status::Cancelled, 1));
        assert_fails(cooling().save_at(&[0.5, 1.5]), InvalidArgument, "outside the span");
    }
    Ok(())
}

#[test]
fn a_stiff_array_that_cannot_be_solved_says_so() -> Result<()> {
    let (pair, solver) = (device::cpu().array(&[1.0, 0.5])?, tight(Method::Rodas5P));
    let blown = solver.rtol(1e-5).max_steps(500).solve_array(&pair, 0.0, 2.0, |_t, y| y * y)?;
    assert!(!blown.status.is_ok() && (blown.t - 1.0).abs() < 1e-4, "{:?} {}", blown.status, blown.t);
    // A preconditioner changes the cost, and never the answer.
    for factor in [0.0, f64::NAN, 1e-30, -3.0] {
        let decay = solver.max_steps(300).array_trajectory(&pair, 0.0, 1.0, |_t, y| -y);
        let end = decay.preconditioner(|_t, _, _, b| b * factor).end()?;
        assert!(!end.status.is_ok() || (end.y.max().get()? - (-1f64).exp()).abs() < 1e-7, "{factor}");
    }
    Ok(())
}
