//! What the way back through each kind of operation costs, beside the operation itself.
//!
//! `gradient_costs [--small | --mid] [--profile] [--first] [--list] [WORKLOAD...]`, with the rows of `gradients`.

mod harness;

use foldwork::Result;
use foldwork::prelude::*;
use foldwork::sparse::Csr;
use harness::{Bench, Program};

type Grid = Array<f32, 2>;

/// Times `loss` of a square whose side is 4096 over `shrink`.
fn time(b: &Bench, shrink: usize, loss: impl Fn(&Grid) -> Array<f32, 0>) -> Result<()> {
    let side = side(b) / shrink;
    let x = b.dev.range(side * side).map(|i| Rng::new(1, i, 0).uniform::<f32>()).reshape([side; 2]).eval()?;
    b.time("-value", &|| loss(&x).eval(), &Array::get)?;
    b.time("", &|| eval(value_and_grad(&loss, &x)), &|(_, slopes)| slopes.norm().get())
}

fn side(b: &Bench) -> usize {
    b.size([64, 1024, 4096])
}

fn flat(x: &Grid) -> Array<f32> {
    x.reshape([x.len()])
}

fn cross_entropy(x: &Grid) -> Array<f32, 0> {
    let [rows, classes] = x.shape();
    let each_row = |sums: Array<f32>| sums.reshape([rows, 1]).broadcast(x.shape());
    let shifted = x - each_row(x.fold_axis(1, f32::MIN, max).detach());
    let logs = &shifted - each_row(shifted.exp().fold_axis::<1, _>(1, 0.0, add).ln());
    x.device().range(rows).map(|row| logs.at([row, row * 7 % classes])).mean()
}

fn learnt_filter(b: &Bench) -> Result<()> {
    let picture = b.dev.range(side(b).pow(2)).map(|i| i.cast::<f32>().sin()).reshape([side(b); 2]).eval()?;
    time(b, side(b) / 5, |weights| {
        let term = |(k, &cell): (usize, &Val<f32>)| cell * weights.at([k / 5, k % 5]);
        let weighed = |_, cells: &[Val<f32>]| cells.iter().enumerate().map(term).sum::<Val<f32>>();
        picture.sliding_map_slice(Boundary::Periodic, [5, 5], weighed).powi(2).sum()
    })
}

fn sparse_product(b: &Bench) -> Result<()> {
    let n = (side(b) / 2).pow(2);
    let entries = (0..n).flat_map(|i| (0..[3, 9, 20, 6][i % 4]).map(move |k| (i, (i * 31 + k * 977) % n, 1.0)));
    let matrix = Csr::from_triplets([n, n], entries)?.upload::<f32>(&b.dev)?;
    time(b, 2, |x| (&matrix * &flat(x)).powi(2).sum())
}

fn along_rows(x: &Grid, step: fn(Val<f32>, Val<f32>) -> Val<f32>) -> Array<f32, 0> {
    let [rows, columns] = x.shape();
    x.device().range(rows).map(|i| Seq::<Val<usize>>::range(0, columns).fold(0.0, |s, k| step(s, x.at([i, k])))).sum()
}

fn reaction(x: &Grid) -> Array<f32, 0> {
    let cell = |[[_, n, _], [w, c, e], [_, s, _]]: [[Val<f32>; 3]; 3]| {
        c + 0.1 * (n + s + w + e - 4.0 * c) + 0.01 * c * (1.0 - c)
    };
    evolve(200, x.clone(), |_, u| u.sliding_map(Boundary::Clamp, cell)).powi(2).sum()
}

const PROGRAMS: &[(&str, Program)] = &[
    ("cross_entropy", |b| time(b, 1, cross_entropy)),
    ("convolution", |b| {
        time(b, 1, |x| foldwork::stencil::convolve(x, Boundary::Clamp, &[0.1; 49], [7, 7]).powi(2).sum())
    }),
    ("learnt_filter", learnt_filter),
    ("fft", |b| time(b, 1, |x| foldwork::fft::rfft(x, 1..).map(|z| z.re * z.re + z.im).sum())),
    ("sparse_product", sparse_product),
    ("running_sums", |b| time(b, 1, |x| flat(x).scan(0.0, add).powi(2).mean())),
    ("sort", |b| time(b, 1, |x| flat(x).sort().dot(flat(x)))),
    ("top_k", |b| time(b, 1, |x| x.top_k(8).powi(2).sum())),
    ("max", |b| time(b, 1, Grid::max)),
    ("norm", |b| time(b, 1, Grid::norm)),
    ("variance", |b| time(b, 1, Grid::variance)),
    ("product", |b| time(b, 1, |x| (x * 1e-7 + 1.0).fold(1.0, mul))),
    ("sum_along_rows", |b| time(b, 1, |x| along_rows(x, |sum, x| sum + x.sin()))),
    ("loop_along_rows", |b| time(b, 1, |x| along_rows(x, |state, x| (state + x).tanh()))),
    ("min_plus", |b| time(b, 4, |x| x.contract(x, 9.0, |best, p, q| best.min(p + q)).sum())),
    ("distances", |b| time(b, 4, |x| x.contract(x, 0.0, |sum: Val<f32>, p, q| sum + (p - q).abs()).sum())),
    ("matvec", |b| time(b, 1, |x| x.matvec(flat(x).slice(..side(b))).powi(2).sum())),
    ("gather", |b| time(b, 1, |x| flat(x).gather(b.dev.range(x.len()).map(|i| i * 7919 % x.len())).powi(2).sum())),
    ("embedding", |b| time(b, 16, |x| flat(x).gather(b.dev.range(256 * x.len()).map(|i| i * i % x.len())).norm())),
    ("filter", |b| time(b, 1, |x| flat(x).filter(|x| x.gt(0.5)).powi(2).sum())),
    ("reaction", |b| time(b, 2, reaction)),
];

fn main() -> Result<()> {
    harness::main(PROGRAMS)
}
