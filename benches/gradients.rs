//! Losses with their gradients, as `peers/gradient_peers.py` defines them, written as the manual suggests.
//!
//! `gradients [--small] [--profile] [--first] [--list] [WORKLOAD...]`
//!
//! Prints `workload,peer,median_ms,cold_ms,checksum`. The peer `foldwork` is the value with its gradient, whose norm follows. The
//! peer `foldwork-value` is the value alone (`--first` skips it).

mod harness;

use foldwork::args::Arrays;
use foldwork::fit::Parameters;
use foldwork::prelude::*;
use foldwork::{Float, Result};
use harness::{Bench, Numbers, Program};

/// Numbers in `[-0.5, 0.5)` that any language can repeat.
fn noise<T: Float, const R: usize>(b: &Bench, seed: u32, shape: [usize; R]) -> Array<T, R> {
    let number = |i: Val<usize>| {
        let x = i.cast::<u32>() + seed.wrapping_mul(0x9E37_79B9);
        let x = (x ^ (x >> 16u32)) * 0x85EB_CA6Bu32;
        let x = (x ^ (x >> 13u32)) * 0xC2B2_AE35u32;
        ((x ^ (x >> 16u32)) >> 8u32).cast::<T>() / T::of(16_777_216.0) - T::of(0.5)
    };
    b.dev.range(shape.iter().product()).map(number).reshape(shape)
}

fn size(b: &Bench, full: usize, small: usize) -> usize {
    b.size([small, full, full])
}

fn time_value<T: Float>(b: &Bench, value: &dyn Fn() -> Result<Array<T, 0>>) -> Result<()> {
    b.time("-value", &|| value()?.eval(), &|value| value.cast::<f64>().get())
}

fn time_gradient<T: Float, X: Arrays<Owned = X> + Parameters<T>>(
    b: &Bench,
    loss: impl Fn(&X) -> Array<T, 0>,
    x: &X,
) -> Result<()> {
    let weighed = |(_, slopes): &(Array<T, 0>, X)| {
        let (mut total, mut squares) = (b.dev.full([], 0.0), b.dev.full([], 0.0));
        slopes.each_array(&mut |slopes, _| {
            total = &total + slopes.cast::<f64>().dot(noise(b, 99, [slopes.len()]));
            squares = &squares + slopes.cast::<f64>().powi(2).sum();
        });
        Ok(Numbers(vec![total.get()?, squares.sqrt().get()?]))
    };
    b.time("", &|| eval(value_and_grad(&loss, x)), &weighed)
}

fn time<T: Float, X: Arrays<Owned = X> + Parameters<T>>(
    b: &Bench,
    loss: impl Fn(&X) -> Array<T, 0>,
    x: X,
) -> Result<()> {
    let x = eval(x)?;
    time_value(b, &|| Ok(loss(&x)))?;
    time_gradient(b, loss, &x)
}

/// As in any framework, the shift by the greatest is no part of the derivative.
fn lse(b: &Bench) -> Result<()> {
    let loss = |x: &Array<f32>| {
        let top = x.max().detach();
        (x - &top).exp().sum().ln() + top
    };
    time(b, loss, noise(b, 1, [size(b, 1 << 27, 1000)]))
}

fn mixture(b: &Bench) -> Result<()> {
    let (n, k, d) = (size(b, 1 << 20, 100), 32, 16);
    let points = noise::<f32, 2>(b, 3, [n, d]).eval()?;
    let loss = |(means, logs): &(Array<f32, 2>, Array<f32, 2>)| {
        let shape = [n, k, d];
        let z = (points.reshape([n, 1, d]).broadcast(shape) - means.broadcast(shape)) * (-logs).exp().broadcast(shape);
        let (squares, widths): (Array<f32, 2>, Array<f32>) =
            (z.powi(2).fold_axis(2, 0.0, add), logs.fold_axis(1, 0.0, add));
        let each = -0.5 * squares - widths.broadcast([n, k]);
        let top: Array<f32> = each.fold_axis(1, f32::NEG_INFINITY, max).detach();
        let total: Array<f32> = (each - top.reshape([n, 1]).broadcast([n, k])).exp().fold_axis(1, 0.0, add);
        (total.ln() + top).mean()
    };
    time(b, loss, (noise(b, 1, [k, d]), noise(b, 2, [k, d])))
}

fn layers(b: &Bench) -> Result<()> {
    let n = size(b, 1 << 16, 100);
    let (x, y) = eval((noise::<f32, 2>(b, 4, [n, 64]), noise::<f32, 2>(b, 5, [n, 8])))?;
    let loss = |[first, second, last]: &[Array<f32, 2>; 3]| {
        (x.matmul(first).tanh().matmul(second).tanh().matmul(last) - &y).powi(2).mean()
    };
    time(
        b,
        loss,
        [(0, [64, 256]), (1, [256, 256]), (2, [256, 8])].map(|(seed, shape)| noise::<f32, 2>(b, seed, shape) * 0.2),
    )
}

fn pairs(b: &Bench) -> Result<()> {
    let n = size(b, 1 << 15, 100);
    let loss = |places: &Array<f32>| {
        let points = places.chunks::<3>();
        let potential = |p: [Val<f32>; 3], q: [Val<f32>; 3]| {
            (0..3).fold(val(1e-3), |sum: Val<f32>, k| sum + (p[k] - q[k]).powi(2)).sqrt().recip()
        };
        fast_math(|| points.map(|p| points.seq().map(|q| potential(p, q)).sum())).mean() / n as f32
    };
    time(b, loss, noise(b, 1, [3 * n]))
}

fn recurrence(b: &Bench) -> Result<()> {
    let n = size(b, 1 << 25, 1000);
    let loss = |(a, b): &(Array<f32>, Array<f32>)| {
        zip(a, b).scan((1.0, 0.0), |p, q| (p.0 * q.0, p.1 * q.0 + q.1)).map(|(_, x)| x * x).mean()
    };
    time(b, loss, (noise(b, 1, [n]), noise(b, 2, [n])))
}

fn lookup(b: &Bench) -> Result<()> {
    let places = noise::<f32, 1>(b, 2, [size(b, 1 << 25, 1000)]).eval()?;
    let loss = |table: &Array<f32>| {
        let between = |place: Val<f32>| {
            let at = (place + 0.5) * (table.len() - 2) as f32;
            let (cell, part) = (at.cast::<usize>(), at - at.floor());
            table.at(cell) * (1.0 - part) + table.at(cell + 1) * part
        };
        places.map(between).powi(2).mean()
    };
    time(b, loss, noise(b, 1, [size(b, 1 << 18, 100)]))
}

fn wave(b: &Bench) -> Result<()> {
    type Field = Array<f32, 2>;
    let (side, steps) = (size(b, 2048, 32), size(b, 1024, 16));
    let (speeds, start) = eval((0.2 + 0.1 * noise::<f32, 2>(b, 1, [side; 2]), noise::<f32, 2>(b, 2, [side; 2])))?;
    let step = |speeds: &Field, (old, u): (Field, Field)| {
        let laplacian = u.sliding_map(Boundary::Periodic, |[[_, n, _], [w, c, e], [_, s, _]]| n + s + w + e - 4.0 * c);
        (u.clone(), 2.0 * u - old + speeds * laplacian)
    };
    let heard = |(_, u): &(Field, Field)| u.slice((8..9, ..)).powi(2).mean();
    time_value(b, &|| {
        let one = |(fields, total): ((Field, Field), Array<f32, 0>), _| {
            let fields = store(step(&speeds, fields))?;
            (total + heard(&fields)).store().map(|total| (fields, total))
        };
        Ok((0..steps).try_fold(((start.clone(), start.clone()), b.dev.full([], 0.0)), one)?.1 / steps as f32)
    })?;
    let loss = |speeds: &Field| {
        let (_, energies): (_, Array<f32>) =
            evolve_recording(steps, 1, (start.clone(), start.clone()), |_, fields| step(speeds, fields), heard);
        energies.mean()
    };
    time_gradient(b, loss, &speeds)
}

fn ode(b: &Bench) -> Result<()> {
    let starts = (2.0 * noise::<f64, 1>(b, 3, [4 * size(b, 1 << 18, 16)])).chunks::<4>().eval()?;
    let solver = Solver::new(Method::Tsit5).rtol(1e-6).atol(1e-6);
    let loss = |(inner, outer): &(Array<f64, 2>, Array<f64, 2>)| {
        let field = |_, y: [Val<f64>; 4]| -> [Val<f64>; 4] {
            let hidden: [Val<f64>; 8] =
                std::array::from_fn(|j| (0..4).map(|i| y[i] * inner.at([i, j])).sum::<Val<f64>>().tanh());
            std::array::from_fn(|i| (0..8).map(|j| hidden[j] * outer.at([j, i])).sum::<Val<f64>>() - 0.1 * y[i])
        };
        starts.map(|start| solver.solve(start, 0.0, 5.0, field).y).flatten().powi(2).mean()
    };
    time(b, loss, (2.0 * noise::<f64, 2>(b, 1, [4, 8]), 2.0 * noise::<f64, 2>(b, 2, [8, 4])))
}

const PROGRAMS: &[(&str, Program)] = &[
    ("grad_lse", lse),
    ("grad_mixture", mixture),
    ("grad_layers", layers),
    ("grad_pairs", pairs),
    ("grad_recurrence", recurrence),
    ("grad_lookup", lookup),
    ("grad_wave", wave),
    ("grad_ode", ode),
];

fn main() -> Result<()> {
    harness::main(PROGRAMS)
}
