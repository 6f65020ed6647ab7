//! Small problems on one thread of the CPU, against plain Rust. `peers/WORKLOADS.md` defines them.
//!
//! `small_work [--small] [--profile] [--list] [WORKLOAD...]`, with `RAYON_NUM_THREADS=1` and `FOLDWORK_DEVICE=cpu`.
//!
//! Prints `workload,peer,median_ms,cold_ms,checksum`. Built with the feature `jit`, it adds the rows that use it.

mod by_hand;
mod harness;

use std::cell::RefCell;
use std::hint::black_box;

use foldwork::Result;
use foldwork::prelude::*;
use harness::{Bench, Program};

fn predation<R: Real>([x, y]: [R; 2]) -> [R; 2] {
    [R::of(1.5) * x - x * y, x * y - R::of(3.0) * y]
}

fn orbits(b: &Bench, count: usize) -> Result<()> {
    let (end, first_step, tolerance) = (b.size([10, 1000, 1000]) as f64, 1e-3, 1e-9);
    let solver = Solver::new(Method::Dopri5).rtol(tolerance).atol(tolerance).first_step(first_step);
    let solve = |dev: &Device| {
        dev.full(count, [1.0, 1.0]).map(|start| solver.solve(start, 0.0, end, |_t, y| predation(y)).y).to_vec()
    };
    let sum = |ends: &Vec<[f64; 2]>| Ok(ends.iter().map(|[x, y]| x + 2.0 * y).sum::<f64>());
    #[cfg(feature = "jit")]
    {
        let tape = foldwork_cpu::Cpu::default().with_jit(foldwork_cpu::Jit::Never);
        let tape = Device::new(std::sync::Arc::new(tape));
        b.time("", &|| solve(&tape), &sum)?;
    }
    b.time(if cfg!(feature = "jit") { "/jit" } else { "" }, &|| solve(&b.dev), &sum)?;
    let by_hand = |_| by_hand::dormand_prince(black_box([1.0, 1.0]), [end, first_step, tolerance], predation).0;
    b.time_peer("plain", &|| Ok((0..count).map(by_hand).collect()), &sum)
}

fn bumps(len: usize) -> Vec<f64> {
    (0..len).map(|k| (k * k % 1009) as f64 / 1009.0).collect()
}

fn checksum(cells: &[f64]) -> Result<f64> {
    Ok(cells.iter().zip(0..).map(|(cell, k)| cell * f64::from(k % 101)).sum())
}

fn small_heat(b: &Bench) -> Result<()> {
    fn cell<R: Real>([l, c, r]: [R; 3]) -> R {
        c + R::of(0.1) * (l - R::of(2.0) * c + r)
    }
    let (n, steps) = (1000, b.size([100, 100_000, 100_000]));
    let (start, sum) = (b.dev.array(&bumps(n))?, |u: &Array<f64>| checksum(&u.to_vec()?));
    let step = |u: Array<f64>| u.sliding_map(Boundary::Periodic, cell);
    b.time("", &|| (0..steps).try_fold(start.clone(), |u, _| step(u).store())?.eval(), &sum)?;
    b.time("/evolve", &|| evolve(steps, start.clone(), |_, u| step(u)).eval(), &sum)?;
    let by_hand = || {
        let (mut u, mut next) = (black_box(bumps(n)), vec![0.0; n]);
        for _ in 0..steps {
            next[1..].iter_mut().zip(u.array_windows()).for_each(|(next, &window)| *next = cell(window));
            [next[0], next[n - 1]] = [[u[n - 1], u[0], u[1]], [u[n - 2], u[n - 1], u[0]]].map(cell);
            std::mem::swap(&mut u, &mut next);
        }
        Ok(u)
    };
    b.time_peer("plain", &by_hand, &|u| checksum(u))
}

/// The same step is taken many times, since one is too short to time.
fn narrow_grid(b: &Bench) -> Result<()> {
    const REPEATS: usize = 200;
    fn cell<R: Real>(n: R, [w, c, e]: [R; 3], s: R) -> R {
        c + R::of(0.1) * (n + w + e + s - R::of(4.0) * c)
    }
    let (rows, width) = (1024, 64);
    let cells = bumps(rows * width);
    let u = b.dev.array(&cells)?.reshape([rows, width]);
    let step = || u.sliding_map(Boundary::Periodic, |[[_, n, _], row, [_, s, _]]| cell(n, row, s)).eval();
    b.time("", &|| (1..REPEATS).try_fold(step()?, |_, _| step()), &|u| checksum(&u.to_vec()?))?;
    let next = RefCell::new(vec![0.0; rows * width]);
    let by_hand = || {
        for (y, next) in next.borrow_mut().chunks_mut(width).enumerate() {
            let [up, row, down] = [y + rows - 1, y, y + 1].map(|y| &black_box(&cells)[y % rows * width..][..width]);
            let windows = up[1..].iter().zip(row.array_windows()).zip(&down[1..]);
            next[1..].iter_mut().zip(windows).for_each(|(next, ((&n, &row), &s))| *next = cell(n, row, s));
            for x in [0, width - 1] {
                next[x] = cell(up[x], [x + width - 1, x, x + 1].map(|x| row[x % width]), down[x]);
            }
        }
        Ok(())
    };
    b.time_peer("plain", &|| (0..REPEATS).try_for_each(|_| by_hand()), &|()| checksum(&next.borrow()))
}

const PROGRAMS: &[(&str, Program)] = &[
    ("one_orbit", |b| orbits(b, 1)),
    ("eight_orbits", |b| orbits(b, 8)),
    ("small_heat", small_heat),
    ("narrow_grid", narrow_grid),
];

fn main() -> Result<()> {
    harness::main(PROGRAMS)
}
