//! Events.

use foldwork::ode::Crossing::*;
use foldwork::ode::{Trajectory, record_events, save_at};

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

fn drop_from<T: foldwork::Float>(height: Val<T>) -> Trajectory<T, [Val<T>; 2]> {
    let (zero, fall) = (T::of(0.0), |_t, [_, v]: [Val<T>; 2]| [v, val(T::of(-9.81))]);
    Solver::new(Method::Tsit5).trajectory([height, val(zero)], zero, T::of(30.0), fall)
}

#[test]
fn no_ball_falls_through_its_floor() {
    fn escapes<T: foldwork::Float>(floor: f64) -> usize {
        let ends = device::cpu().linspace(T::of(0.0), T::of(0.9), 3000).map(|e| {
            drop_from(val(T::of(floor + 1.0)))
                .reset_when(Falling, |_t, [h, _]| h - T::of(floor), |_t, [h, v]| [h, -e * v])
                .end()
        });
        ends.map(|end| !end.status.is(Status::Chatter) | (end.y[0] - T::of(floor)).abs().gt(T::of(1e-3)))
            .count()
            .get()
            .unwrap()
    }
    assert_eq!([0.0, 100.0].map(|floor| (escapes::<f64>(floor), escapes::<f32>(floor))), [(0, 0); 2]);
}

#[test]
fn a_bounce_is_one_event_for_every_condition_and_across_a_resume() {
    let ends = device::cpu().linspace(1.0, 2.0, 100).map(|height| {
        let bouncing = |ball: Trajectory<f64, [V; 2]>| ball.reset_when(Either, |_t, [h, _]| h, |_t, [h, v]| [h, -v]);
        let first = bouncing(drop_from(height)).stop_when(Falling, |_t, [h, _]| h).end();
        let rest = tight(Method::Tsit5).resume(first, 5.0, |_t, [_, v]| [v, val(-9.81)]);
        [bouncing(rest).end(), bouncing(drop_from(height)).stop_when(Rising, |_t, [h, _]| h).end()]
    });
    assert!(ends.to_vec().unwrap().as_flattened().iter().all(|end| end.status == Status::Success && end.y[0] > -1e-9));
}

#[test]
fn no_billiard_ball_leaves_its_table() {
    let ends = device::cpu().linspace(0.1, 3.0, 100).map(|angle: V| {
        let reflect = |_t, [x, y, u, v]: [V; 4]| {
            let (x, y) = (x / x.hypot(y), y / x.hypot(y));
            [x, y, u - 2.0 * (u * x + v * y) * x, v - 2.0 * (u * x + v * y) * y]
        };
        let start = [val(0.3), val(0.1), angle.cos(), angle.sin()];
        let ball = tight(Method::Tsit5).trajectory(start, 0.0, 50.0, |_t, [_, _, u, v]| [u, v, lit(0.0), lit(0.0)]);
        ball.reset_when(Either, |_t, [x, y, ..]| x * x + y * y - 1.0, reflect).end()
    });
    assert!(ends.to_vec().unwrap().iter().all(|end| end.status.is_ok() && end.y[0].hypot(end.y[1]) < 1.0 + 1e-9));
}

/// A tank fills to 1 and its valve shuts. At time 2 it gets more, and a new rate.
#[test]
fn one_reset_does_not_confuse_another_event() {
    let results = device::cpu().array(&[[0.0, 1.0], [0.5, -1.0]]).unwrap().map(|[more, rate]| {
        let tank = tight(Method::Tsit5).trajectory([0.0, 1.0], 0.0, 3.0, |_t, [_, rate]: [V; 2]| [rate, lit(0.0)]);
        let tank = tank.reset_when(Either, |_t, [level, _]| level - 1.0, |_t, [level, _]| [level, lit(0.0)]);
        tank.reset_when(Rising, |t, _| t - 2.0, |_t, [level, _]| [level + more, rate]).end()
    });
    for (end, level) in results.to_vec().unwrap().into_iter().zip([2.0, 1.0]) {
        assert!(end.status == Status::Success && (end.y[0] - level).abs() < 1e-9, "{end:?}");
    }
}

#[test]
fn nan_in_a_condition_or_a_reset_never_passes_for_success() {
    let ends = device::cpu().full(1, 1.0).map(|y0| {
        let falling = || tight(Method::Tsit5).trajectory(y0, 0.0, 20.0, |_t, _: V| -1.0);
        let spoilt = falling().reset_when(Falling, |_t, y| y, |_t, _| f64::NAN).stop_when(Falling, |_t, y| y);
        [
            falling().stop_when(Falling, |_t, y| y.sqrt() - 0.2),
            falling().stop_when(Falling, |_t, y| y.sqrt() + 0.2),
            spoilt,
        ]
        .map(|run| run.end())
    });
    let want = [(Status::Stopped, 0.96), (Status::NotFinite, 1.0), (Status::NotFinite, 1.0)];
    for (end, (status, t)) in ends.to_vec().unwrap()[0].into_iter().zip(want) {
        assert!(end.status == status && (end.t - t).abs() + (end.y + t - 1.0).abs() < 1e-9, "{end:?}");
    }
}

#[test]
fn an_endless_wait_for_an_event_fails_with_a_good_state() {
    let waiting = |y0| {
        tight(Method::Tsit5).trajectory(y0, 0.0, f64::INFINITY, |_t, _: V| 1.0).stop_when(Falling, |_t, y| y).end()
    };
    let end = device::cpu().full(1, 1.0).map(waiting).to_vec().unwrap()[0];
    assert!(!end.status.is_ok() && (end.y / end.t - 1.0).abs() < 1e-9, "{end:?}");
}

#[test]
fn the_time_of_an_event_has_two_derivatives_even_at_the_end_of_a_step() {
    let time = |p: V| {
        let clock = Solver::new(Method::Rk4).fixed_step(0.25).trajectory(0.0, 0.0, 3.0, |_t, _: V| 1.0);
        clock.stop_when(Rising, |_t, y| y * y - p).end().t
    };
    let found = device::cpu().full(1, 1.0).map(|p| jvp(|p| derivative::<_, V, _>(time, p), p, 1.0));
    let (first, second): (f64, f64) = found.to_vec().unwrap()[0];
    assert!((first - 0.5).abs() + (second + 0.25).abs() < 1e-12, "{first} {second}");
}
