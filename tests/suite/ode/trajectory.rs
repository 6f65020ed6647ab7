//! Folds over a trajectory, saves, stops and the other options.

use foldwork::ode::{record_steps, save_at};

use super::*;

#[test]
fn a_fold_locates_extremes_and_reports_a_run_cut_short() {
    each_device(|dev| {
        let swings = dev.array(&[5.0, 500.0])?.map(|t1| {
            let swing =
                tight(Method::Dop853).max_steps(40).trajectory([0.0, 2.0], 0.0, t1, |_t, [x, v]: [V; 2]| [v, -x]);
            swing.fold(val((0.0, 0.0)), |best: (V, V), step| {
                let lowest = step.min(|_t, [x, _]| x);
                select::<(V, V)>(lowest.1.lt(best.1), lowest, best)
            })
        });
        assert_eq!(passes(dev, || swings.map(|((_, x), _)| x).min().eval())?, 1);
        let [((t, x), whole), (_, cut)] = swings.to_vec()?[..] else { unreachable!() };
        assert!(whole.status.is_ok() && (t - 1.5 * std::f64::consts::PI).abs() + (x + 2.0).abs() < 1e-6, "{t} {x}");
        assert!(cut.status == Status::StepLimit && cut.t < 500.0);
        Ok(())
    });
}

#[test]
fn steps_are_a_stream_and_fill_a_bounded_buffer() {
    each_device(|dev| {
        let decay = |t1| tight(Method::Tsit5).trajectory(1.0, 0.0, t1, |_t, y: V| -y);
        let spans = dev.array(&[0.5, 30.0])?;
        let counts = spans.map(|t1| (decay(t1).steps().count(), decay(t1).steps().filter(|step| step.is_last).count()));
        let (record, counts) = (record_steps(&spans, 20, decay), counts.to_vec()?);
        let (ends, points) = (record.ends.to_vec()?, record.rows.items.to_vec()?);
        assert!(ends.iter().zip(&counts).all(|(end, &count)| end.status.is_ok() && count == (end.steps as usize, 1)));
        let len = counts[0].0 + 1;
        assert_eq!(
            (record.rows.lengths.to_vec()?, record.rows.overflowed.to_vec()?),
            (vec![len, 20], vec![false, true])
        );
        assert_eq!((points[0], points[len - 1]), ((0.0, 1.0), (0.5, ends[0].y)));
        assert!(
            points[..len].iter().chain(&points[20..]).all(|(t, y)| (y - (-t).exp()).abs() < 1e-8)
                && points[len].0.is_nan()
        );
        Ok(())
    });
}

#[test]
fn the_last_save_is_not_lost_to_rounding() {
    let times: Vec<f32> = std::iter::successors(Some(0.0), |t| Some(t + 0.05)).take(21).collect();
    assert!(times[20] > 1.0);
    each_device(|dev| {
        let decay = |y0| Solver::<f32>::new(Method::Tsit5).trajectory(y0, 0.0, 1.0, |_t, y: Val<f32>| -2.0 * y);
        let saved = save_at(&dev.full(1, 1.0f32), &Times::new(dev, &times)?, decay).rows;
        assert_eq!(saved.lengths.to_vec()?, [21]);
        assert!(saved.items.to_vec()?.iter().zip(&times).all(|(y, t)| (y - (-2.0 * t).exp()).abs() < 1e-5));
        Ok(())
    });
}

#[test]
fn each_trajectory_saves_within_its_own_span() {
    each_device(|dev| {
        let save = |times: &[f64], spans: &[(f64, f64)]| {
            let decay = |(t0, t1)| tight(Method::Dopri5).trajectory(3.0, t0, t1, |_t, y: V| -y);
            let states = save_at(&dev.array(spans)?, &Times::new(dev, times)?, decay).rows.items.to_vec()?;
            for (k, y) in states.into_iter().enumerate() {
                let ((t0, t1), t) = (spans[k / times.len()], times[k % times.len()]);
                let is_right =
                    if (t - t0) * (t - t1) <= 0.0 { (y / (t0 - t).exp() - 3.0).abs() < 1e-6 } else { y.is_nan() };
                assert!(is_right, "{y} at {t}, from {t0} to {t1}");
            }
            Ok::<_, foldwork::Error>(())
        };
        save(&[0.0, 1.0, 1.0, 2.0, 2.5], &[(0.0, 2.5), (2.0, 2.0), (0.5, 2.2), (3.0, 4.0)])?;
        save(&[2.0, 1.0, -1.0], &[(2.0, -1.0), (1.0, 1.0), (1.5, 0.0)])?;
        save(&[], &[(0.0, 1.0)])?;
        crate::support::assert_fails(save(&[0.0, 1.0], &[(1.0, 0.0)]), InvalidArgument, "run the other way");
        assert_fails_here(Times::new(dev, &[0.0, 2.0, 1.0]), InvalidArgument, "time 1 is 2.0 and the next is 1.0");
        assert_fails_here(Times::new(dev, &[0.0, f64::NAN]), InvalidArgument, "time 1 is NaN");
        Ok(())
    });
}

#[test]
fn a_loss_at_irregular_times_is_least_at_the_true_rate() {
    let times = [0.1, 0.15, 0.9, 2.0];
    on(&device::cpu(), |dev| {
        let (data, times) = (dev.array(&times.map(|t: f64| (-1.3 * t).exp()))?, Times::new(dev, &times)?);
        let losses = dev.linspace(1.0, 2.0, 101).map(|k| {
            let decay = tight(Method::Tsit5).trajectory(1.0, 0.0, 2.0, |_t, y: V| -k * y);
            decay.fold_at(&times, val(0.0), |loss: V, i, y| loss + (y - data.at(i)).powi(2)).0
        });
        assert!(losses.argmin().get()? == 30 && losses.min().get()? < 1e-15);
        Ok(())
    });
}

/// The forcing is constant on each unit of time, and its table ends with the span.
#[test]
fn forced_stops_make_a_jumping_table_exact() {
    let run = |dev: &Device, solver: Solver<f64>| {
        let (table, stops) = (dev.array(&[1.0, -2.0, 4.0])?, Times::new(dev, &[-1.0, 0.0, 1.0, 1.0, 2.0, 3.0, 7.0])?);
        let ends = dev
            .full(1, 0.0)
            .map(|y0| solver.trajectory(y0, 0.0, 3.0, |t, _: V| table.at(t.cast::<usize>())).stops(&stops).end());
        let end = ends.to_vec()?[0];
        assert!(end.status.is_ok() && end.rejected == 0 && (end.y - 3.0).abs() < 1e-13, "{end:?}");
        Ok(())
    };
    each_device(|dev| run(dev, tight(Method::Tsit5).first_step(0.3)));
    for solver in [tight(Method::Tsit5), tight(Method::Rodas5P), Solver::new(Method::Rk4).fixed_step(0.4)] {
        on(&device::cpu(), |dev| run(dev, solver));
    }
}

#[test]
fn steps_keep_within_their_bounds() {
    on(&device::cpu(), |dev| {
        let lengths = |solver: Solver<f64>| {
            let runs = dev.full(1, 1.0).map(|y0| {
                let length =
                    |step: foldwork::ode::StepVal<f64, f64>| select::<V>(step.is_last, f64::NAN, step.t - step.t0);
                solver
                    .trajectory(y0, 0.0, 2.0, |_t, y: V| y * y)
                    .fold(val((9.0, 0.0)), |(least, most): (V, V), step| {
                        (least.min(length(step)), most.max(length(step)))
                    })
            });
            runs.to_vec().map(|runs| runs[0])
        };
        let ((least, most), end) = lengths(tight(Method::Tsit5).min_step(1e-3).max_step(0.02))?;
        assert!(least > 0.999e-3 && (most - 0.02).abs() < 1e-12, "{least} {most}");
        assert!(end.status == Status::StepTooSmall && (0.9..0.999).contains(&end.t), "{end:?}");
        Ok(())
    });
}

#[test]
fn each_component_may_have_its_own_tolerance() {
    let errors = device::cpu().array(&[1e-6, 1e-18]).unwrap().map(|atol| {
        let both = tight(Method::Tsit5).trajectory([1.0, 1e-10], 0.0, 1.0, |_t, [a, b]: [V; 2]| [-0.1 * a, -5.0 * b]);
        (both.rtol([1e-3, 1e-8]).atol([val(1e-6), atol]).end().y[1] / (1e-10 * (-5f64).exp()) - 1.0).abs()
    });
    let errors = errors.to_vec().unwrap();
    assert!(errors[0] > 1e-2 && errors[1] < 1e-5, "{errors:?}");
}

#[test]
fn resuming_keeps_the_step_and_any_failure() {
    each_device(|dev| {
        let (solver, swing) = (tight(Method::Tsit5), |_t, [x, v]: [V; 2]| [v, -x]);
        let mut ends = dev.array(&[1.0, f64::NAN])?.map(|x| solver.solve([x, val(0.0)], 0.0, 0.0, swing));
        for t1 in 1..=10 {
            ends = ends.map(|end| solver.resume(end, f64::from(t1), swing).end()).eval()?;
        }
        let whole = dev.full(1, [1.0, 0.0]).map(|y0| solver.solve(y0, 0.0, 10.0, swing)).to_vec()?[0];
        let [good, bad] = ends.to_vec()?[..] else { unreachable!() };
        assert!(
            good.t == 10.0
                && (good.y[0] - 10f64.cos()).abs() < 1e-7
                && (whole.steps..whole.steps + 10).contains(&good.steps),
            "{good:?} {whole:?}"
        );
        assert_eq!((bad.status, bad.t), (Status::NotFinite, 0.0));
        Ok(())
    });
}

/// `y' = a - k y` from 0 has the solution `a (1 - e^(-k t)) / k`.
#[test]
fn sensitivities_match_the_closed_form() {
    each_device(|dev| {
        let model = |_t, y: V, [a, k]: [V; 2]| a - k * y;
        let results = dev.full(1, [3.0, 2.0]).map(|p| {
            let want = jacobian(|[a, k]: [V; 2]| [a * -(-k).exp_m1() / k], p)[0];
            let through =
                jacobian(|p: [V; 2]| [tight(Method::Tsit5).solve(0.0, 0.0, 1.0, |t, y| model(t, y, p)).y], p)[0];
            (want, [through, tight(Method::Rodas5P).sensitivities(0.0, 0.0, 1.0, p, model).end().y.1])
        });
        let (want, found) = results.to_vec()?[0];
        assert!(
            found.iter().all(|found| (found[0] - want[0]).abs() + (found[1] - want[1]).abs() < 1e-6),
            "{found:?} {want:?}"
        );
        Ok(())
    });
}

#[test]
fn stops_survive_rounding() {
    on(&device::cpu(), |dev| {
        // Some of these steps round onto a stop that they do not quite reach.
        let tenths = Times::new(dev, &(0..=100).map(|k| f64::from(k) * 0.1).collect::<Vec<_>>())?;
        let decay =
            |y0| tight(Method::Tsit5).max_step(0.1).trajectory(y0, 0.0, 10.0, |_t, y: V| -y).stops(&tenths).end();
        assert!(dev.array(&[0.0, 1.0])?.map(|y0| decay(y0).status.is_ok()).all().get()?);

        let eighths = Times::new(dev, &(-40..=40).map(|k| f64::from(k) / 8.0).collect::<Vec<_>>())?;
        let square_wave = |t: V, _: V| (((t + 5.0) * 8.0).cast::<usize>() % 2).cast::<f64>();
        let ends = dev
            .full(1, 0.0)
            .map(|y0| tight(Method::Tsit5).trajectory(y0, -5.0, 5.0, square_wave).stops(&eighths).end());
        let end = ends.to_vec()?[0];
        assert!(end.rejected == 0 && (end.y - 5.0).abs() < 1e-12, "{end:?}");
        Ok(())
    });
}
