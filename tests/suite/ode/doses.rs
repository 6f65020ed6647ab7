//! Times of its own for each trajectory, held to the closed forms of a drug that decays.

use foldwork::ode::{record_events, save_at};

use super::*;
use crate::support::assert_fails;

const LOSS: f64 = 0.1;

/// What is left at `t` of a unit from each of the `doses` before it.
fn left(doses: &[f64], t: f64) -> f64 {
    doses.iter().filter(|&&dose| (0.0..t).contains(&dose)).map(|dose| (LOSS * (dose - t)).exp()).sum()
}

fn schedules() -> [Vec<f64>; 4] {
    [vec![0.0, 8.0, 8.0, 24.0, 32.0, 40.0], vec![], vec![-1.0, 0.0, 0.0, 0.0, 48.0, 50.0], vec![47.5, 47.5 + 1e-14]]
}

#[test]
fn each_dose_arrives_once_and_a_save_comes_before_it() -> Result<()> {
    let samples = [vec![0.0, 1.0, 8.0, 8.0, 8.001, 40.0, 48.0], vec![3.0], vec![0.0, 48.0], vec![47.5, 48.0]];
    let methods = [Method::Tsit5, Method::Dop853, Method::Rodas5P].map(tight);
    for (k, solver) in methods.into_iter().chain([Solver::new(Method::Rk4).fixed_step(0.07)]).enumerate() {
        let run = |dev: &Device| {
            let (doses, samples) = (Times::ragged(dev, &schedules())?, Times::ragged(dev, &samples)?);
            let body = |patient| solver.trajectory(0.0, 0.0, 48.0, |_t, drug: V| -LOSS * drug).row(patient);
            let saved =
                save_at(&dev.range(4), &samples, |patient| body(patient).jumps(&doses, |_, _t, drug| drug + 1.0));
            assert!(saved.ends.map(|end| end.status.is_ok()).all().get()?, "{solver:?}");
            saved.rows.items.to_vec()
        };
        let found = run(&device::cpu())?;
        for ((row, doses), samples) in found.chunks(7).zip(schedules()).zip(&samples) {
            assert!(
                row.iter().zip(samples).all(|(own, &t)| (own - left(&doses, t)).abs() < 1e-7),
                "{solver:?} {row:?}"
            );
            assert!(row[samples.len()..].iter().all(|rest| rest.is_nan()));
        }
        if k % 2 == 0 {
            each_device(|dev| run(dev).map(|own| assert_same(&own, &found)));
        }
    }
    Ok(())
}

#[test]
fn a_short_infusion_is_not_stepped_over() -> Result<()> {
    let (dev, solver) = (device::cpu(), tight(Method::Tsit5));
    let (ends, changes) = (Times::new(&dev, &[30.0, 30.5])?, dev.array(&[1.0, -1.0])?);
    let found = dev.full([], 1.0).map(|rate| {
        let slope = |t: V, drug: V| select::<V>(t.ge(30.0) & t.lt(30.5), rate, 0.0) - LOSS * drug;
        let by_jumps = |rate: V| {
            let body =
                solver.trajectory([0.0; 2], 0.0, 48.0, |_t, [drug, flow]: [V; 2]| [flow - LOSS * drug, lit(0.0)]);
            body.jumps(&ends, |k, _t, [drug, flow]| [drug, flow + rate * changes.at(k)]).end().y[0]
        };
        let by_stops = solver.trajectory(0.0, 0.0, 48.0, slope).stops(&ends).end().y;
        [by_stops, by_jumps(rate), jvp(by_jumps, rate, val(1.0)).1, foldwork::gradient(by_jumps, rate)]
    });
    let (found, want) = (found.get()?, ((-17.5 * LOSS).exp() - (-18.0 * LOSS).exp()) / LOSS);
    assert!(found.iter().all(|own| (own - want).abs() < 1e-7), "{found:?} {want}");
    Ok(())
}

#[test]
fn a_jump_across_a_condition_fires_its_event() -> Result<()> {
    let (dev, solver) = (device::cpu(), tight(Method::Tsit5));
    let doses = Times::new(&dev, &schedules()[0])?;
    let body =
        |_| solver.trajectory(0.0, 0.0, 20.0, |_t, drug: V| -LOSS * drug).jumps(&doses, |_, _t, drug| drug + 1.0);
    let marks = record_events(&dev.range(1), 3, |k| body(k).mark_when(Crossing::Either, |_t, drug| drug - 2.0));
    let times = Vec::from_iter(marks.rows.items.to_vec()?.into_iter().map(|mark| mark.0));
    let falls = 8.0 + (1.0 + (-8.0 * LOSS).exp() / 2.0).ln() / LOSS;
    assert!(times[0] == 8.0 && (times[1] - falls).abs() < 1e-6 && times[2].is_nan(), "{times:?}");
    Ok(())
}

#[test]
fn an_ensemble_takes_jumps_and_events_in_any_batches() -> Result<()> {
    let (dev, hours) = (device::cpu(), [0.0, 8.0, 30.0, 48.0]);
    let doses = Times::ragged(&dev, &schedules())?;
    for size in [1, 4] {
        let patients =
            Ensemble::new(tight(Method::Tsit5), &[0.0], &[1.0, 2.0, 3.0, 4.0], &hours, |_t, drug: V, _| -LOSS * drug);
        let patients = patients.with(|body, dose| body.jumps(&doses, |_, _t, drug| drug + dose));
        let patients = patients.with(|body, dose| body.stop_when(Crossing::Rising, |t, _| t - 14.0 * (6.0 - dose)));
        let run = patients.batch_size(size).run(&dev, &[1.0])?;
        let want = |member: usize, t: f64| (member + 1) as f64 * left(&schedules()[member], t);
        // The third stops at 42 h, and the last at 28 h.
        for (k, (t, going)) in hours.into_iter().zip([4, 4, 3, 2]).enumerate() {
            let wanted = Vec::from_iter((0..going).map(|member| want(member, t)));
            assert!((0..going).all(|member| (run.trajectory(member)[k] - wanted[member]).abs() < 1e-7));
            assert!((run.summary.mean[k] - wanted.iter().sum::<f64>() / going as f64).abs() < 1e-7);
            assert!((run.quantiles[0][k] - wanted.into_iter().fold(0.0, f64::max)).abs() < 1e-7);
        }
        assert_eq!((run.summary.successes, run.ends[3].status), (4, Status::Stopped));
    }
    Ok(())
}

#[test]
fn mistakes_in_ragged_times_are_errors() -> Result<()> {
    let dev = device::cpu();
    assert_fails(Times::ragged(&dev, &[vec![0.0, 1.0], vec![0.0, 2.0, 1.0]]), InvalidArgument, "row 1");
    let doses = Times::ragged(&dev, &schedules())?;
    let body = || tight(Method::Tsit5).trajectory(0.0, 0.0, 1.0, |_t, drug: V| -drug);
    assert_fails(dev.range(1).map(|_| body().stops(&doses).end().y).to_vec(), InvalidArgument, "row");
    assert!(dev.range(5).map(|k| body().row(k).stops(&doses).end().y).to_vec().is_err());
    let spoilt = dev.range(1).map(|k| body().row(k).jumps(&doses, |_, _t, drug| drug / drug).end().status);
    assert_eq!(spoilt.to_vec()?, [Status::NotFinite]);
    Ok(())
}
