//! Streams that are stored in rows, and time loops over whole arrays.

use foldwork::ErrorKind::{IndexOutOfBounds, ShapeMismatch};
use foldwork::prelude::*;

use crate::support::*;

#[test]
fn each_stream_fills_a_bounded_row() {
    let next = |k: usize| if k.is_multiple_of(2) { k / 2 } else { 3 * k + 1 };
    let orbit =
        |start| std::iter::successors(Some(start), |&k| Some(next(k))).take_while(|&k| k > 1).map(|k| (k, k % 2 == 0));
    property(15, (lengths(10), 0..30usize), |dev, (n, capacity)| {
        let streams = dev
            .range(n)
            .unfold(capacity, |k| maybe(k.gt(1), || ((k, (k % 2).eq(0)), select((k % 2).eq(0), k / 2, 3 * k + 1))));
        let rows = (0..n).flat_map(|start| orbit(start).chain(std::iter::repeat((0, false))).take(capacity));
        assert_eq!(passes(dev, || streams.lengths.eval())?, u64::from(n > 0));
        assert_eq!(passes(dev, || eval((&streams.items, &streams.overflowed)))?, 0);
        assert_same(&streams.items.to_vec()?, &rows.collect::<Vec<_>>());
        let want: Vec<_> =
            (0..n).map(|start| orbit(start).count()).map(|len| (len.min(capacity), len > capacity)).collect();
        assert_same(&zip(streams.lengths, streams.overflowed).to_vec()?, &want);
        Ok(())
    });
}

#[test]
fn a_wave_with_receivers_runs_in_flat_memory() {
    const N: usize = 500;
    const STEPS: usize = 300;
    let source = |step: usize| (step as f32 * 0.2).sin();
    let (mut before, mut now, mut want) = (vec![0f32; N], vec![0f32; N], Vec::new());
    for step in 0..STEPS {
        let at = |i: usize| now.get(i).copied().unwrap_or(0.0);
        let cell = |i: usize| at(i.wrapping_sub(1)) + at(i + 1) - before[i] + if i == 250 { source(step) } else { 0.0 };
        let next = (0..N).map(cell).collect();
        before = std::mem::replace(&mut now, next);
        want.extend([now[100], now[260]]);
    }
    each_device(|dev| {
        let (receivers, rest) = (dev.array(&[100, 260])?, dev.array(&[0f32; N])?);
        let ((_, last), traces) = iterate(STEPS, (rest.clone(), rest), |step, (before, now)| {
            let pulled = now.sliding_map(Boundary::Constant(0.0), |[l, _, r]| l + r) - before;
            let next = pulled.enumerate().map(|(i, u)| u + select(i.eq(250), source(step), 0.0));
            ((now, next.clone()), next.gather(&receivers))
        })?;
        assert_eq!(traces.shape(), [STEPS, 2]);
        assert_same(&traces.to_vec()?, &want);
        assert_same(&last.to_vec()?, &now);
        let stats = dev.stats();
        assert!(
            stats.peak_bytes_in_use < 4 * (4 * N + 2 * STEPS) as u64 && stats.launches <= 3 * STEPS as u64 + 1,
            "{stats:?}"
        );
        Ok(())
    });
}

#[test]
fn a_loop_stops_at_its_condition_or_its_limit() {
    each_device(|dev| {
        let count_up = |limit| {
            iterate_until(limit, dev.array(&[0usize, 1])?, |step, a| {
                (&a + step, a.max(), a.sum().map(|sum| sum.gt(300_000)))
            })
        };
        for (limit, steps) in [(usize::MAX, 550), (5, 5), (0, 0)] {
            let (last, records) = count_up(limit)?;
            assert_eq!(last.to_vec()?[0], (0..steps).sum::<usize>());
            assert_eq!(records.to_vec()?, (0..steps).map(|step| 1 + (0..step).sum::<usize>()).collect::<Vec<_>>());
        }
        Ok(())
    });
}

#[test]
fn a_mistake_in_any_step_is_an_error() {
    each_device(|dev| {
        let a = dev.array(&[1, 2, 3])?;
        assert_fails(
            iterate(200, a.clone(), |step, a| (a.clone(), a.gather(dev.full(1, step % 5)))),
            IndexOutOfBounds,
            "length of 3",
        );
        assert_fails(iterate(3, a, |step, a| (a.clone(), a.slice(..step))), ShapeMismatch, "cannot take values");
        Ok(())
    });
}
