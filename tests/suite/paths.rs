//! Stochastic paths at given times.

use foldwork::prelude::*;
use foldwork::sde::{euler_maruyama, save_at};
use foldwork::{ErrorKind, Result};

use crate::support::{assert_fails_here, assert_same, each_device, own_cpu};

type Point = (Val<f64>, Val<f64>);

/// The path that starts at 0 in the state 0, and is in the state `k` from the `k`-th of `jumps` on.
fn counting(jumps: &Array<f64>) -> (Point, Seq<Point>) {
    (val((0.0, 0.0)), jumps.seq().enumerate().map(|(k, t)| (t, k.cast::<f64>() + 1.0)))
}

#[test]
fn a_state_holds_until_the_next() {
    each_device(|dev| {
        let jumps = dev.array(&[0.5, 1.0, 1.0, 1.25, 4.0, f64::INFINITY])?;
        let rows = [&[0.0, 0.4, 0.5, 1.0, 1.0, 3.0, 99.0][..], &[], &[1.1]];
        let found = save_at(&dev.range(3), &Times::ragged(dev, &rows)?, |_| counting(&jumps)).to_vec()?;
        assert_same(
            &found,
            &[&[0.0, 0.0, 1.0, 3.0, 3.0, 4.0, 5.0][..], &[f64::NAN; 7], &[3.0], &[f64::NAN; 6]].concat(),
        );
        Ok(())
    });
}

#[test]
fn a_time_within_rounding_of_a_step_is_that_step() -> Result<()> {
    let dev = own_cpu();
    let times = Times::new(&dev, &Vec::from_iter((0..=70).map(|k| k as f32 / 100.0)))?;
    let clocks = save_at(&dev.range(1), &times, |i| {
        (
            val((0.0, 0.0)),
            euler_maruyama(
                &mut Rng::new(1, i, 0),
                0.0,
                [0.0, 0.7],
                70,
                |_t, _: Val<f32>| 100.0,
                |_t, _, dw: Val<f32>| 0.0 * dw,
            ),
        )
    });
    assert_eq!(clocks.round().to_vec()?, Vec::from_iter((0..=70).map(|k| k as f32)));
    Ok(())
}

#[test]
fn an_endless_process_of_arrivals_has_poisson_counts() -> Result<()> {
    let (dev, times) = (own_cpu(), [0.0, 0.5, 3.0, 20.0]);
    let counts = save_at(&dev.range(40_000), &Times::new(&dev, &times)?, |i| {
        let (start, waits) = (val((0.0, 0u32)), Rng::new(3, i, 0).repeat(Rng::exponential::<f64>));
        (start, waits.scan(start, |(t, count): (Val<f64>, Val<u32>), wait| (t + wait, count + 1)))
    });
    for (moments, time) in zip(counts.mean_axis(0), counts.variance_axis(0)).to_vec()?.into_iter().zip(times) {
        assert!(
            <[f64; 2]>::from(moments).iter().all(|moment| (moment - time).abs() <= 0.03 * time),
            "{time}: {moments:?}"
        );
    }
    Ok(())
}

#[test]
#[rustfmt::skip]
fn a_path_must_cover_its_times_in_order() -> Result<()> {
    let dev = own_cpu();
    for (jumps, times, cause) in [
        ([1.0, 2.0], [1.0, 2.1], "ended before"),
        ([1.0, 2.0], [-0.1, 1.0], "before the start"),
        ([1.0, 0.5], [0.0, 1.0], "never fall"),
        ([1.0, f64::NAN], [0.0, 1.5], "never fall"),
        ([1.0, 2.0], [1.0, 0.5], "the other way"),
    ] {
        let (jumps, times) = (dev.array(&jumps)?, Times::new(&dev, &times)?);
        assert_fails_here(save_at(&dev.range(1), &times, |_| counting(&jumps)).to_vec(), ErrorKind::InvalidArgument, cause);
    }
    Ok(())
}

#[test]
#[rustfmt::skip]
fn a_noise_term_without_its_increment_is_refused() {
    type V = Val<f64>;
    let (one, drift) = (own_cpu().range(1), |_: V, y: V| -y);
    // The second is zero at the start.
    for noise in [|_: V, _: V, _: V| val(0.2), |t: V, y: V, _: V| t * y] {
        assert_fails_here(one.map(|i| euler_maruyama(&mut Rng::new(1, i, 0), 1.0, [0.0, 2.0], 100, drift, noise).last().unwrap().1).to_vec(), ErrorKind::InvalidArgument, "multiply it by the increment");
    }
}
