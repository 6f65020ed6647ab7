//! Gradients through time loops.

use super::*;

fn diffused(u: &Array<f64>, rate: &Array<f64>) -> Array<f64> {
    u + rate * 0.05 * u.sliding_map(Boundary::Periodic, |[l, c, r]| (l - c).sin() + (r - c))
}

#[test]
fn evolve_has_the_gradient_of_its_unrolled_loop() {
    for steps in [0, 1, 2, 7] {
        let evolved = |x: &Array<f64>| evolve(steps, x.exp(), |_, u| diffused(&u, x));
        let stored = |x: &Array<f64>| (0..steps).fold(x.exp(), |u, _| diffused(&u, x).store().unwrap());
        check(9, &evolved);
        assert_close(
            &pulled(&device::cpu(), 9, &evolved).unwrap(),
            &pulled(&device::cpu(), 9, &stored).unwrap(),
            1e-14,
        );
    }
    check_everywhere(9, &|x| evolve(5, x.exp(), |_, u| diffused(&u, x)));
}

#[test]
fn states_of_several_arrays_tables_records_and_stops() {
    check(12, &|x| {
        let (table, dev) = (x.reshape([4, 3]), x.device());
        let start = (dev.full(3, 1.0), dev.full(3, 0.5), dev.full([], 0u32));
        let (old, new, _) =
            evolve(4, start, |k, (old, u, n)| (u.clone(), (u * flat(table.slice_at(0, k, 1))).sin() + old, n + 1));
        old * new
    });
    check(9, &|x| evolve_recording(7, 3, x.clone(), |_, u| diffused(&u, x), |u| u.powi(2).sum()).1);
    check(9, &|x| evolve(3, x.clone(), |k, u| evolve(2, u, |j, u| u.map(|u| u.cos() * x.at(k.val() * 2 + j.val())))));
    check(9, &|x| iterate::<_, _, 0, 1>(4, x.clone(), |_, u| (diffused(&u, x), u.max())).unwrap().1);
    for most in [3, 50, usize::MAX] {
        check(4, &|x| {
            let grow = |_: &_, u: Array<f64>| (&u * 1.3 + (&u * x).sin() * 0.1, u.sum().gt(20.0));
            evolve_until(most, x.clone(), grow).0
        });
    }
    // The way back reads only one of these two, and large ones take two levels of checkpoints.
    let wave = |x: &Array<f64>, len: usize| {
        let speeds = flat(x.broadcast([len / 4, 4])) * 0.2;
        let bend = |u: &Array<f64>| u.sliding_map(Boundary::Periodic, |[l, c, r]| l + r - 2.0 * c);
        evolve(83, (speeds.sin(), speeds.cos()), |_, (old, u)| (u.clone(), 2.0 * &u - old + &speeds * bend(&u)))
            .1
            .slice(..4)
    };
    [8, 1 << 14].into_iter().for_each(|len| check(4, &|x| wave(x, len)));
    // A step that is linear needs none of its states.
    check(9, &|x| evolve(300, x.exp(), |_, u| u.sliding_map(Boundary::Clamp, |[l, c, r]| 0.01 * (l - r) + c)));
}

#[test]
fn the_last_level_of_a_long_loop_is_written_out() {
    let step = |x: &Array<f64>, k: &Array<usize, 0>, (old, u): (Array<f64>, Array<f64>)| {
        (u.clone(), diffused(&u, x) + old * (k.cast::<f64>() * 1e-7))
    };
    let (steps, many) = (2003, |x: &Array<f64>| flat(x.broadcast([256, 4])));
    let evolved = |x: &Array<f64>| evolve(steps, (many(x), many(x)), |k, state| step(&many(x), k, state)).1.slice(..4);
    let stored = |x: &Array<f64>| {
        let next = |state, k| store(step(x, &x.device().full([], k), state)).unwrap();
        (0..steps).fold((x.clone(), x.clone()), next).1
    };
    let slopes = pulled(&device::cpu(), 4, &evolved).unwrap();
    assert_close(&slopes, &pulled(&device::cpu(), 4, &stored).unwrap(), 1e-10);
    for dev in devices().into_iter().filter(Device::is_gpu) {
        assert_same(&pulled(&dev, 4, &evolved).unwrap(), &slopes);
    }
}

#[test]
fn slopes_pass_between_the_arrays_of_a_state_and_from_a_record_of_one_cell() {
    for (steps, probe) in [(3, 0), (3, 97), (200, 255)] {
        check(256, &|x| {
            let step = |_: &_, (older, old, u): (Array<f64>, Array<f64>, Array<f64>)| {
                (old.sin(), u.clone(), diffused(&u, x) * 0.5 - old * 0.25 + older * 0.125)
            };
            let heard = |(.., u): &(_, _, Array<f64>)| u.slice(probe..probe + 1).powi(2).sum();
            evolve_recording(steps, 1, (x.clone(), x.cos(), x.exp()), step, heard).1
        });
    }
}

#[test]
fn a_long_loop_keeps_few_of_its_states() {
    const LEN: usize = 1 << 16;
    let (steps, state_bytes) = (1100, 8 * LEN as u64);
    let dev = Device::new(std::sync::Arc::new(foldwork_cpu::Cpu::default()));
    let x = dev.linspace(0.1, 1.0, LEN).eval().unwrap();
    let f = |x: &Array<f64>| {
        evolve(steps, x.clone(), |k, u| zip(u, x).map(|(u, x)| u + 1e-6 * k.val().cast::<f64>() * (x - u * u)))
    };
    let slopes = value_and_grad(|x: &Array<f64>| f(x).sum(), &x).1;
    assert!(peak_bytes(&dev, || slopes.eval()).unwrap() < 90 * state_bytes);
    assert_close(&slopes.to_vec().unwrap(), &pushforward(f, &x, &dev.full(LEN, 1.0)).1.to_vec().unwrap(), 1e-12);
}

#[test]
fn a_descent_runs_within_a_loop() {
    each_device(|dev| {
        let goal = dev.array(&[1.0, -2.0])?;
        let loss = |x: &Array<f64>| (evolve(2, x.clone(), |_, u| u.sin() * 0.1 + u) - &goal).powi(2).sum();
        let descent = |x: Array<f64>| &x - value_and_grad(loss, &x).1 * 0.25;
        let by_host = (0..40).try_fold(dev.full(2, 0.0), |x, _| descent(x).store())?;
        assert_same(&evolve(40, dev.full(2, 0.0), |_, x| descent(x)).to_vec()?, &by_host.to_vec()?);
        assert!(loss(&by_host).get()? < 1e-15);
        Ok(())
    });
}

#[test]
#[ignore = "it takes a GPU some seconds, and a CPU many minutes"]
fn ten_thousand_steps_of_two_large_fields_fit_in_4_gib() {
    type Field = Array<f32, 2>;
    for dev in devices_of(foldwork::DeviceKind::Cuda) {
        let start = dev.indices([2048; 2]).map(|[i, j]| Rng::new(1, i, j).uniform::<f32>()).eval().unwrap();
        let total = |speed: &Array<f32, 0>| {
            let step = |_: &_, (u, v): (Field, Field)| {
                let bend =
                    u.sliding_map(Boundary::Periodic, |[[_, n, _], [w, c, e], [_, s, _]]| n + s + w + e - 4.0 * c);
                (&u + bend * 0.1 + (&u * &v).sin() * speed, &v - u * speed * &v)
            };
            evolve(10_000, (start.clone(), start.clone()), step).0.mean()
        };
        let speed = dev.full([], 1e-4);
        let slope = value_and_grad(total, &speed).1;
        let bytes = peak_bytes(&dev, || slope.eval()).unwrap();
        assert!(bytes < 4 << 30, "{bytes}");
        let [got, want] =
            [slope, pushforward(total, &speed, &dev.full([], 1.0)).1].map(|slope| [slope.get().unwrap().into()]);
        assert_close(&got, &want, 1e-2);
    }
}
