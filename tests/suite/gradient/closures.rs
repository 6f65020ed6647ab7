//! Reverse mode inside a closure.

use foldwork::list::{self, Scratch};

use super::*;

type Three = [Val<f64>; 3];

/// Holds `gradient` to forward mode on some `devices`, and the gradient of a map to both.
#[track_caller]
fn check_on(devices: Vec<Device>, f: impl Fn(Three) -> Val<f64>) {
    let points = |dev: &Device| dev.array(&numbers(1, 12)).unwrap().chunks::<3>();
    let want = points(&device::cpu()).map(|p| jacobian(|p| [f(p)], p)[0]).flatten().to_vec().unwrap();
    let got =
        Vec::from_iter(devices.iter().map(|dev| points(dev).map(|p| gradient(&f, p)).flatten().to_vec().unwrap()));
    assert_close(&got[0], &want, 1e-11);
    got.iter().for_each(|own| assert_same(own, &got[0]));
    check_within([1e-5, 1e-11], 12, &|x| x.chunks().map(&f));
}

#[track_caller]
fn check_closure(f: impl Fn(Three) -> Val<f64>) {
    check_on([device::cpu()].into_iter().chain(devices().into_iter().filter(Device::is_gpu)).collect(), f);
}

fn rounds(count: impl foldwork::IntoVal<Val<usize>>) -> Seq<Val<usize>> {
    Seq::range(0, count)
}

#[test]
fn every_function_and_branch() {
    check_closure(|[x, y, z]| {
        let parts =
            [x.sin() * y.exp(), (x / z).ln(), y.powf(z), x.hypot(y).atan2(z), (z * 0.5).asin(), x.tanh().powi(3)];
        parts.into_iter().sum::<Val<f64>>() + x.max(y).min(z) + (y - 0.8).abs().sqrt() + x.mul_add(y, z).clamp(0.9, 1.5)
    });
    check_closure(|[x, y, z]| cond(x.lt(y), || cond(z.lt(0.8), || x * z, || y.exp()), || select(z.lt(x), x / y, z)));
    check_closure(|[x, y, z]| (ComplexVal::new(x, y).sqrt() / ComplexVal::new(z, x)).exp().im);
    check_closure(|[x, y, z]| (x.cast::<f32>().cast::<f64>() * 0.0 + y) * [x, y, z].at((z * 2.0).cast::<usize>()));
}

#[test]
fn loops_that_only_sum_keep_nothing() {
    let series = |[x, y, z]: Three| {
        let kept = rounds((z * 20.0).cast::<usize>()).filter(|k| (k % 3).ne(0));
        kept.fold(y, |sum: Val<f64>, k| {
            rounds(k).fold(sum, |sum: Val<f64>, j| x.mul_add((j.cast::<f64>() * z).sin(), sum))
        })
        .powi(2)
    };
    check_closure(series);
    let sources = cuda_sources(|dev| dev.array(&[[1.0; 3]])?.map(|p| gradient(series, p)).eval());
    assert!(!sources.contains("shared0") && !sources.contains("scratch0"));
}

#[test]
fn a_loop_of_any_length_is_reversed() {
    let orbit = |count: Val<usize>, [x, y, z]: Three| {
        let (a, b) = rounds(count).fold((x, y), |(a, b): (Val<f64>, Val<f64>), _| {
            let b = b - 0.01 * z * a.sin();
            (a + 0.01 * b, b)
        });
        a * b
    };
    for count in [0, 1, 2, 63, 64, 65, 66, 129] {
        check_closure(|p| orbit(val(count), p));
    }
    check_on(devices(), |p| orbit(val(3000) + p[0].lt(0.5).cast::<usize>() * 777, p));
    let long = device::cpu().array(&[[0.5, 0.1, 0.7]]).unwrap().map(|p| {
        let f = |p| orbit(val(100_000), p);
        [gradient(f, p), jacobian(|p| [f(p)], p)[0]]
    });
    let [got, want] = long.to_vec().unwrap()[0];
    assert_close(&got, &want, 1e-9);
}

#[test]
fn a_loop_that_is_steered_by_floats_with_no_slope() {
    let steered = |count: usize, [x, y, z]: Three| {
        let round = |(a, phase): (Val<f64>, Val<f64>), _| {
            let (a, phase) = (select::<Val<f64>>(phase.lt(0.4), a + 0.01 * y, a * 0.99), (phase * 3.7 + 0.1) % 1.0);
            (cond(phase.gt(0.7), || a + 0.01 * (a * z).sin(), || a), phase)
        };
        rounds(val(count)).fold((x, val(0.3)), round).0
    };
    [0, 1, 64, 65, 700].into_iter().for_each(|count| check_closure(|p| steered(count, p)));
}

#[test]
fn loops_within_loops_and_unfolds() {
    check_closure(|[x, y, z]| {
        let grown = unfold(x, |a: Val<f64>| maybe(a.lt(40.0), || (a, a * (1.03 + 0.01 * y))));
        grown
            .take_while(|a| a.lt(30.0))
            .fold(z, |s: Val<f64>, a| rounds(3).fold(s, |s: Val<f64>, _| (s + 0.1 * a).sin()))
    });
    check_closure(|[x, y, z]| rounds(9).map(|k| (k.cast::<f64>() * x).sin() * y).max() * z);
    check_closure(|[x, y, z]| {
        hylo(x, |a: Val<f64>| maybe(a.lt(9.0), || (a * z, a + y)), 1.0, |p: Val<f64>, a: Val<f64>| p * a.cos())
    });
}

#[test]
fn scratch_arrays() {
    let solved = |[x, y, z]: Three| {
        let start = ((x, y), Scratch::<[Val<f64>; 2]>::filled(6, [z, x]));
        let (_, swept) = list::fold(&rounds(5), &start, |((c, d), swept), i| {
            let pivot = 3.0 + z - x * c;
            ((y / pivot, (z - x * d) / pivot), swept.with(i, [y / pivot, (z - x * d) / pivot]))
        });
        rounds(6).fold(lit(0.0), |u: Val<f64>, i| swept.at(5 - i)[1] - swept.at(5 - i)[0] * u)
    };
    check_on(devices(), solved);
    check_closure(|[x, y, z]| {
        let smoothed =
            list::fold(&rounds((z * 90.0).cast::<usize>()), &Scratch::<Val<f64>>::filled(4, x).with(1, y), |a, k| {
                let (i, j) = (k % 4, (k + 1) % 4);
                list::cond(
                    a.at(i).lt(a.at(j)),
                    || a.with(i, a.at(j)).with(j, a.at(i) * z * 0.7),
                    || a.with(j, (a.at(i) + a.at(j)).sin() * 0.4 + y),
                )
            });
        let other = list::select(x.lt(y), &smoothed, &smoothed.with(0, x * y));
        smoothed.seq().sum() * other.at(0)
    });
}

#[test]
fn lists_integers_and_higher_orders() {
    let dev = device::cpu();
    let found = dev.array(&[(2.0, 5, 3.0f32)]).unwrap().map(|p| {
        let f = |(x, n, y): (Val<f64>, Val<i32>, Val<f32>)| x * x * n.cast::<f64>() * y.cast::<f64>();
        let product = |xs: Vec<Val<f64>>| xs.into_iter().product::<Val<f64>>();
        let cube = |x: Val<f64>| rounds(3).fold(lit(1.0), |power: Val<f64>, _| power * x);
        let twice = [
            derivative(|x| gradient(cube, x), p.0),
            gradient(|x| gradient(cube, x), p.0),
            gradient(|x| derivative(cube, x), p.0),
        ];
        (gradient(f, p), list::gradient(product, &vec![p.0, val(0.0), val(7.0)])[1], twice)
    });
    assert_eq!(found.to_vec().unwrap(), [((60.0, 0, 20.0), 14.0, [12.0; 3])]);
}
