//! Events.

use foldwork::ode::Crossing::*;
use foldwork::ode::{record_events, save_at};

use super::*;

#[test]
fn an_event_that_is_zero_at_the_start_fires_only_later() {
    each_device(|dev| {
        let ends = dev.array(&[10.0, -10.0])?.map(|t1| {
            let thrown =
                tight(Method::Tsit5).trajectory([val(0.0), 3.0 * t1.signum()], 0.0, t1, |_t, [_, v]| [v, val(-2.0)]);
            thrown.stop_when(Rising, |_t, [h, _]| h - 9.0).stop_when(Either, |_t, [h, _]| h).end()
        });
        for (end, sign) in ends.to_vec()?.into_iter().zip([1.0, -1.0]) {
            assert_eq!((end.status, end.fired), (Status::Stopped, 0b10));
            assert!((end.t - 3.0 * sign).abs() + (end.y[1] + 3.0 * sign).abs() < 1e-12, "{end:?}");
        }
        Ok(())
    });
}

#[test]
fn two_crossings_in_one_step_are_both_found_with_their_directions() {
    let dip = |dev: &Device, solver: Solver<f64>| {
        let found = record_events(&dev.full(1, 24.99), 3, |y0| {
            let dip = solver.trajectory(y0, 0.0, 10.0, |t, _: V| 2.0 * (t - 5.0));
            [Either, Rising, Falling].into_iter().fold(dip, |dip, way| dip.mark_when(way, |_t, y| y))
        });
        let [(first, _, down), (second, _, up), (third, ..)] = found.rows.items.to_vec()?[..] else { unreachable!() };
        assert!((first - 4.9).abs() + (second - 5.1).abs() < 1e-9 && third.is_nan(), "{first} {second} {third}");
        assert_eq!((down, up, found.ends.to_vec()?[0].status), (0b101, 0b011, Status::Success));
        Ok(())
    };
    each_device(|dev| dip(dev, tight(Method::Dopri5)));
    for solver in [tight(Method::Dop853), tight(Method::Rodas5P), Solver::new(Method::Rk4).fixed_step(7.0)] {
        on(&device::cpu(), |dev| dip(dev, solver));
    }
}

#[test]
fn a_stop_before_the_first_save_leaves_none() {
    each_device(|dev| {
        let saved = save_at(&dev.array(&[1.5, 3.5])?, &Times::new(dev, &[2.0, 3.0, 4.0])?, |y0| {
            tight(Method::Tsit5).trajectory(y0, 0.0, 4.0, |_t, _: V| -1.0).stop_when(Falling, |_t, y| y)
        });
        assert_eq!(saved.rows.lengths.to_vec()?, [0, 2]);
        let (states, ends) = (saved.rows.items.to_vec()?, saved.ends.to_vec()?);
        assert_eq!(states.iter().map(|y| y.is_nan()).collect::<Vec<_>>(), [true, true, true, false, false, true]);
        assert!(ends[0].status == Status::Stopped && (ends[0].t - 1.5).abs() + (states[4] - 0.5).abs() < 1e-12);
        Ok(())
    });
}

#[test]
fn every_crossing_of_an_oscillator_is_counted_once() {
    property(4, (0.5..3.0f32, 1..100usize), |dev, (top, n)| {
        let count = |dev: &Device| {
            let counts = dev.linspace(0.4f32, top, n).map(|w| {
                let swing = Solver::<f32>::new(Method::Tsit5).trajectory(
                    [val(1.0), val(0.0)],
                    0.0,
                    20.5 * std::f32::consts::PI / w + 1.0 / w,
                    |_t, [x, v]| [v, -w * w * x],
                );
                swing.mark_when(Either, |_t, [x, _]| x).fold(lit(0u32), |count: Val<u32>, step| count + step.fired)
            });
            counts.to_vec()
        };
        let counts = count(dev)?;
        assert!(counts.iter().all(|(count, end)| *count == 21 && end.status.is_ok()), "{counts:?}");
        assert_same(&counts, &count(&device::cpu())?);
        Ok(())
    });
}

/// A neuron charges as `y' = current - y`, and falls back to zero at 1. So it fires with the period `-ln(1 - 1/current)`.
#[test]
fn resets_repeat_and_have_derivatives() {
    let results = device::cpu().full(1, 2.0).map(|current| {
        let last_spike = |current: V| {
            let neuron = tight(Method::Tsit5).trajectory(0.0, 0.0, 3.0, |_t, y: V| current - y);
            neuron
                .reset_when(Either, |_t, y| y - 1.0, |_t, _| 0.0)
                .fold(val(0.0), |last: V, step| select::<V>(step.fired.ne(0), step.t, last))
                .0
        };
        jvp(last_spike, current, 1.0)
    });
    let (time, rate): (f64, f64) = results.to_vec().unwrap()[0];
    assert!((time - 4.0 * 2f64.ln()).abs() < 1e-6 && (rate + 2.0).abs() < 1e-5, "{time} {rate}");
}

#[test]
fn too_many_events_are_an_error() {
    let crowded = |y0| {
        let flat = tight(Method::Tsit5).trajectory(y0, 0.0, 1.0, |_t, y: V| y);
        (0..33).fold(flat, |all, _| all.mark_when(Rising, |t, _| t)).end()
    };
    assert_fails_here(device::cpu().full(1, 1.0).map(crowded).to_vec(), InvalidArgument, "at most 32 events");
}
