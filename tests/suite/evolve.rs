//! Loops whose step is traced once.

use std::ops::ControlFlow;

use foldwork::ErrorKind::{Cancelled, DivisionByZero, IndexOutOfBounds, InvalidArgument, MixedDevices, ShapeMismatch};
use foldwork::prelude::*;
use foldwork::{DeviceKind, Result, device, eval_with_progress};

use crate::support::*;

type Grid = Array<f32, 2>;

/// The CPU and the devices with drivers.
fn plain_devices() -> impl Iterator<Item = Device> {
    let cpu = Device::new(std::sync::Arc::new(foldwork_cpu::Cpu::default()));
    [cpu].into_iter().chain(devices().into_iter().filter(|dev| dev.kind() != DeviceKind::Cpu))
}

fn in_each_way(test: impl Fn(&Device) -> Result<()>) {
    plain_devices().flat_map(|dev| each_way(&dev)).for_each(|dev| on(&dev, &test));
}

fn noise(dev: &Device, seed: u64, shape: [usize; 2]) -> Result<Grid> {
    Ok(dev.array(&ordinary(seed, shape[0] * shape[1]))?.reshape(shape))
}

fn smoothed(u: &Grid) -> Grid {
    u.sliding_map_else(Boundary::Valid, |[[_, n, _], [w, c, e], [_, s, _]]| 0.2 * (n + w + c + e + s), |_, c| c)
}

/// Two windows in a row with each kind of edge, a fixed field, a table, the step's number and a time.
fn wave(
    number: &Array<usize, 0>,
    (u, v, t): (Grid, Grid, Array<f32, 0>),
    [speeds, table]: &[Grid; 2],
) -> (Grid, Grid, Array<f32, 0>) {
    let beyond = |[i, j]: [Val<i64>; 2]| ((i + 2 * j).cast::<f32>() * t.val(), lit(0.5f32));
    let pull = zip(&u, speeds).sliding_map_indexed(
        [Boundary::Function(&beyond), Boundary::Mirror],
        |[i, _], [[a, _, _, _, _], [_, w, c, _, e], [_, _, s, _, _]]| {
            c.1 * (a.0 * a.1 + w.0 + e.0 + s.0 - 4.0 * c.0) + table.at([number.val(), i])
        },
    );
    let v = smoothed(&(v + pull * 0.01));
    let drift = v.sliding_map([Boundary::Periodic, Boundary::Clamp], |[[_, n, _], [w, _, _], _]| n - w);
    (u + drift * t.broadcast(v.shape()), v, t + 0.001)
}

#[test]
fn it_has_the_bits_of_a_for_loop_in_every_way() {
    for (shape, steps) in [([45, 68], 71), ([13, 8], 7), ([3, 2], 20)] {
        let start = |dev: &Device| -> Result<_> {
            let state = (noise(dev, 1, shape)?, noise(dev, 2, shape)?, dev.full([], 0f32));
            Ok((state, [noise(dev, 3, shape)?, noise(dev, 4, [steps, shape[0]])?]))
        };
        let read = |(u, v, t): (Grid, Grid, Array<f32, 0>)| Ok([u.to_vec()?, v.to_vec()?, t.to_vec()?].concat());
        let (cpu, (state, fixed)) = (device::cpu(), start(&device::cpu()).unwrap());
        let want =
            (0..steps).try_fold(state, |state, k| store(wave(&cpu.full([], k), state, &fixed))).and_then(read).unwrap();
        let test = |dev: &Device| {
            let (state, fixed) = start(dev)?;
            assert_same(&read(evolve(steps, state, |number, state| wave(number, state, &fixed)))?, &want);
            Ok(())
        };
        in_each_way(test);
        // The longest loop would take an emulator most of a minute.
        if steps <= 20 {
            on(&emulated_and_built(1), test);
        }
    }
}

#[test]
fn a_volume_has_the_bits_of_a_for_loop_in_every_way() {
    type Volume = Array<f32, 3>;
    let step = |number: &Array<usize, 0>, (u, v, t): (Volume, Volume, Array<f32, 0>), ends: Boundary<f32, 3>| {
        let v = zip(&u, v)
            .sliding_map(Boundary::Periodic, |[_, [_, [_, c, _], _], [_, [_, up, _], _]]| c.1 + up.0 * t.val());
        let blurred = |[z, y, x]: [Val<usize>; 3], [below, level, _]: [[[Val<f32>; 3]; 3]; 3]| {
            0.1 * (below[1][2] + level[0][1] + level[1][0]) + ((z * 3 + y + x + number.val()) % 5).cast::<f32>()
        };
        let u = 0.5 * u + v.sliding_map_indexed([ends, Boundary::Clamp, Boundary::Periodic], blurred);
        (u, v, t * 0.9)
    };
    let flat = |_: &Array<usize, 0>, u: Volume, ends: Boundary<f32, 3>| {
        u.sliding_map(ends, |[[[a]], [[b]], [[c]]]| a - b + 0.5 * c)
    };
    for (shape, ends) in
        [([23, 9, 12], Boundary::Mirror), ([2, 3, 4], Boundary::Periodic), ([5, 3, 4], Boundary::Clamp)]
    {
        let volume = |dev: &Device, seed| noise(dev, seed, [shape[0], shape[1] * shape[2]]).map(|u| u.reshape(shape));
        let start = |dev: &Device| -> Result<_> { Ok((volume(dev, 1)?, volume(dev, 2)?, dev.full([], 0.1f32))) };
        let read = |(u, v, t): (Volume, Volume, Array<f32, 0>), w: Volume| -> Result<_> {
            Ok([u.to_vec()?, v.to_vec()?, t.to_vec()?, w.to_vec()?].concat())
        };
        let cpu = device::cpu();
        let want = (0..8).fold((start(&cpu).unwrap(), volume(&cpu, 3).unwrap()), |(state, w), k| {
            (store(step(&cpu.full([], k), state, ends)).unwrap(), flat(&cpu.full([], k), w, ends))
        });
        let want = read(want.0, want.1).unwrap();
        let test = |dev: &Device| {
            let state = evolve(8, start(dev)?, |number, state| step(number, state, ends));
            assert_same(&read(state, evolve(8, volume(dev, 3)?, |number, w| flat(number, w, ends)))?, &want);
            Ok(())
        };
        in_each_way(test);
        // Its tiles have more threads than it allows, and so are cut again.
        let narrow = foldwork_gpu::Emulator::new(foldwork_gpu::Target { max_threads: 32, ..foldwork_cuda::TARGET }, 1);
        each_way(&Device::new(std::sync::Arc::new(narrow))).iter().for_each(|dev| on(dev, test));
    }
}

#[test]
fn a_step_may_store_its_arrays() {
    let step = |u: Grid| smoothed(&(u * 0.5).store().unwrap()).eval().unwrap();
    let want = (0..9).fold(noise(&device::cpu(), 1, [7, 8]).unwrap(), |u, _| step(u)).to_vec().unwrap();
    in_each_way(|dev| evolve(9, noise(dev, 1, [7, 8])?, |_, u| step(u)).to_vec().map(|u| assert_same(&u, &want)));
}

#[test]
fn explain_says_how_it_runs() -> Result<()> {
    let dev = emulated();
    let how = |n: usize, step: fn(&Grid) -> Grid| evolve(50, dev.full([n, n], 1f32), |_, u| step(&u)).explain();
    assert!(how(4096, smoothed)?.contains("fused, up to"));
    assert!(how(16, smoothed)?.contains("on the chip"));
    assert!(how(16, |u| u.transpose() / u.sum().broadcast(u.shape()))?.contains("on the chip"));
    assert!(
        how(4096, Array::transpose)?.contains("loop of 50 steps") && how(4096, Array::transpose)?.contains("replayed")
    );
    Ok(())
}

#[test]
fn it_stops_at_the_very_step() {
    in_each_way(|dev| {
        for (last, most) in [(0, 300), (7, 300), (8, 300), (101, 300), (299, 300), (400, 300), (5, 0)] {
            // One more step would divide by zero.
            let step = |number: &Array<usize, 0>, (u, older): (Array<usize>, Array<usize>)| {
                let next = u.sliding_map(Boundary::Periodic, |[l, _, _]| l + 1 + 1 / (last + 1 - number.val()) / 2);
                (next, u + (&older - &older))
            };
            let start = || (dev.full(40, 0), dev.full(40, 0));
            let by_number = evolve_until(most, start(), |number, state| (step(number, state), number.eq(last)));
            let by_fold = evolve_until(most, start(), |number, state| {
                let next = step(number, state);
                (next.clone(), next.0.min().gt(last))
            });
            let taken = most.min(last + 1);
            for ((u, older), count) in [by_number, by_fold] {
                assert_eq!(
                    (u.to_vec()?, older.to_vec()?, count.get()?),
                    (vec![taken; 40], vec![taken.max(1) - 1; 40], taken)
                );
            }
        }
        Ok(())
    });
}

#[test]
fn no_closure_loops_after_the_stop() {
    in_each_way(|dev| {
        let (_, count) = evolve_until(500, dev.full(3, 40i32), |_, x| {
            let countdown = |x| unfold(x, |k: Val<i32>| maybe(k.ne(0), || (k, (k - 1).max(-1)))).limit(usize::MAX);
            let next = x.map(|x| countdown(x).count().cast::<i32>() - 1);
            (next.clone(), next.min().lt(0))
        });
        assert_eq!(count.get()?, 41);
        Ok(())
    });
}

#[test]
fn a_fault_names_its_line_and_its_step() {
    in_each_way(|dev| {
        let (u, table) = (dev.full([9, 9], 1f32), noise(dev, 1, [137, 81])?);
        let row = |number: &Array<usize, 0>| table.slice_at(0, number, 1).reshape([9, 9]);
        let line = line!() - 1;
        let step = |number: &Array<usize, 0>, u| smoothed(&u) + row(number);
        let recorded = |every| -> Array<f32> { evolve_recording(300, every, u.clone(), step, Array::sum).1 };
        let nested = evolve(5, u.clone(), |k, u| evolve(50, u, |number, u| step(&(k * 50 + number), u)));
        let cases = [
            (evolve(300, u.clone(), step).sum().get(), "in step 137 of the loop"),
            (evolve_until(300, u.clone(), |k, u| (step(k, u), k.eq(137))).0.sum().get(), "in step 137 of the loop"),
            (recorded(1).sum().get(), "in step 137 of the loop"),
            (recorded(20).sum().get(), "in step 137 of the loop"),
            (nested.sum().get(), "in step 37 of an inner loop, in step 2 of the loop"),
        ];
        for (result, words) in cases {
            assert_eq!(assert_fails(result, IndexOutOfBounds, words).location().map(|at| at.line()), Some(line));
        }
        let broken = dev.range(3).map(|k| 1 / k).store()?;
        assert_fails(evolve(99, broken, |_, x| x.map(|x| 5 / (x - x))).to_vec(), DivisionByZero, "both sides (at");
        evolve(137, u, step).eval().map(drop)
    });
}

#[test]
fn mistakes_are_clear_errors() -> Result<()> {
    let (dev, other) = (device::cpu(), emulated());
    let x = dev.array(&[1, 2, 3])?;
    assert_fails_here(evolve(2, x.clone(), |_, x| x.slice(1..)).to_vec(), ShapeMismatch, "turns [[3]] into [[2]]");
    assert_fails_here(evolve(2, x.clone(), |_, x| x.filter(|x| x.gt(0))).to_vec(), InvalidArgument, "traced once");
    assert_fails_here(evolve(2, x.clone(), |_, _| other.full(3, 0)).to_vec(), MixedDevices, "two devices");
    assert_fails_here(evolve(0, x.clone(), |_, x| x + dev.full(4, 0)).to_vec(), ShapeMismatch, "[3] and [4]");
    assert_fails_here(x.slice_at(0, dev.full([], 2), 2).to_vec(), IndexOutOfBounds, "length of 3");
    assert_fails_here(x.slice_at(0, dev.full([], 0), 4).to_vec(), IndexOutOfBounds, "does not fit");
    assert_fails_here(x.slice_at(1, dev.full([], 0), 1).to_vec(), InvalidArgument, "axis");
    assert_fails_here(x.clone().with_slice_at(0, dev.full([], 1), &x).to_vec(), IndexOutOfBounds, "length of 3");
    let never: (_, Array<i64>) = evolve_recording(2, 0, x.clone(), |_, x| x, Array::sum);
    assert_fails(never.1.to_vec(), InvalidArgument, "every 0 steps");
    let mut escaped = None;
    let doubled = evolve(2, x, |_, x| {
        assert_fails(x.sum().get(), InvalidArgument, "traced once");
        escaped.insert(x * 2).clone()
    });
    assert_fails(escaped.unwrap().to_vec(), InvalidArgument, "traced once");
    assert_eq!(doubled.to_vec()?, [4, 8, 12]);
    Ok(())
}

#[test]
fn it_records_nests_and_is_prepared() {
    in_each_way(|dev| {
        let step = |number: &Array<usize, 0>, x: Array<usize>| x.reverse(0).map(|x| x * 3 + number.val());
        let mut want = vec![vec![0usize, 1]];
        (0..203).for_each(|k| want.push(want[k].iter().rev().map(|x| x.wrapping_mul(3).wrapping_add(k)).collect()));
        for every in [1, 5, 300] {
            let (last, records) = evolve_recording(203, every, dev.range(2), step, Array::clone);
            let wanted = Vec::from_iter(want.iter().step_by(every).skip(1).flatten().copied());
            assert_eq!(
                (last.to_vec()?, records.shape(), records.to_vec()?),
                (want[203].clone(), [203 / every, 2], wanted)
            );
        }
        let nested = dev.range(2).prepare(|x| evolve(29, x.clone(), |k, x| evolve(7, x, |j, x| step(&(k * 7 + j), x))));
        assert_eq!(nested.apply(dev.range(2)).to_vec()?, want[203]);
        // These columns change places, and come back only after more steps than a recording has to spare.
        let turned = evolve(1000, Vec::from_iter((0..13).map(|k| dev.full(1, k))), |_, mut all| {
            all.rotate_left(1);
            all[0] = &all[0] + 13;
            all
        });
        let turned: Vec<i32> = turned.iter().map(|x| x.get_at(0)).collect::<Result<_>>()?;
        assert_eq!(turned, Vec::from_iter((0..13).map(|k| (k + 1000) % 13 + 13 * (77 - i32::from(k == 1)))));
        Ok(())
    });
}

#[test]
fn a_new_count_compiles_nothing_and_fixed_work_is_done_once() {
    in_each_way(|dev| {
        let (u, weights) = (noise(dev, 1, [20, 20])?, noise(dev, 2, [20, 20])?);
        let run = |steps| evolve(steps, u.clone(), |_, u| smoothed(&u) * weights.scan_axis(0, 0.0, max)).eval();
        let fixed = passes(dev, || run(1))?;
        let before = dev.stats().compiles;
        assert!(passes(dev, || run(500))? < fixed + 500);
        assert_eq!(dev.stats().compiles, before);
        Ok(())
    });
}

#[test]
fn slices_of_the_state_are_updated_in_place() {
    for dev in plain_devices() {
        on(&dev, |dev| {
            let (before, len) = (dev.stats().bytes_allocated, 1 << 20);
            let sums = evolve(40, dev.full(len, 1u8), |k, a| {
                let sum = a.slice_at(0, k, 1) + a.slice(len - 1..);
                a.with_slice_at(0, k + 1, sum)
            });
            assert_eq!(sums.get_at(40)?, 41);
            assert!(dev.stats().bytes_allocated - before < 3 * len as u64);
            Ok(())
        });
    }
}

#[test]
fn threads_evolve_at_once_and_a_million_steps_leak_nothing() {
    for dev in plain_devices() {
        let replayed = each_way(&dev).remove(0);
        let run = |dev: &Device, steps: usize, k: usize| {
            let sums = evolve(steps, dev.full(5, k), |number, x| {
                x.sliding_map(Boundary::Periodic, |[l, _, _]| l + number.val())
            });
            assert_eq!(sums.to_vec().unwrap(), [k + steps * (steps - 1) / 2; 5]);
        };
        std::thread::scope(|scope| {
            (0..4).for_each(|k| {
                drop(scope.spawn({
                    let dev = [&dev, &replayed][k % 2];
                    move || (0..3).for_each(|_| run(dev, 700, k))
                }))
            })
        });
        let peak = dev.stats().peak_bytes_in_use;
        run(&dev, 1_000_000, 1);
        assert_eq!([dev.stats().bytes_in_use, replayed.stats().bytes_in_use], [0; 2]);
        assert_eq!(dev.stats().peak_bytes_in_use, peak);
    }
}

#[test]
fn it_reports_progress_and_can_be_cancelled() {
    in_each_way(|dev| {
        let count = |_: &Array<usize, 0>, x: Array<u64>| x + 1;
        let (start, mut seen) = (dev.full(8, 0), Vec::new());
        let endless = evolve(usize::MAX, start.clone(), count);
        let cancelled = eval_with_progress(&endless, |done, steps| {
            seen.push((done, steps));
            if seen.len() < 3 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        assert_fails(cancelled, Cancelled, &format!("after {} of", seen[2].0));
        assert!(seen.is_sorted_by(|a, b| a.0 < b.0) && seen.iter().all(|&(_, steps)| steps == usize::MAX));
        let within = evolve(2, start.clone(), |_, x| evolve(usize::MAX, x, count));
        assert_fails(eval_with_progress(within, |_, _| ControlFlow::Break(())), Cancelled, "cancelled");
        let ended = eval_with_progress(evolve(9, start, count), |done, steps| {
            seen.push((done, steps));
            ControlFlow::Continue(())
        })?;
        assert_eq!((ended.to_vec()?, seen.last()), (vec![9; 8], Some(&(9, 9))));
        Ok(())
    });
}
