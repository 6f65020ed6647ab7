//! Programs that lie near the whole programs, with another type, an odd size, another axis or a fold after them.
//!
//! `neighbours [--small] [--profile] [NAME...]` prints `name,median_ms,cold_ms,copies`. The last is the time over that of a plain copy of
//! the same input. It runs on the best device, or on that of `FOLDWORK_DEVICE`. Each program is also held to the CPU's bits,
//! at a small size.

use std::time::Instant;

use foldwork::prelude::*;
use foldwork::stencil::convolve;
use foldwork::{Float, Result};

struct Bench {
    dev: Device,
    names: Vec<String>,
    /// About how many elements an input has.
    cells: usize,
    profile: bool,
}

const CHECKED_CELLS: usize = 1 << 18;

/// The median time, and the first.
fn times<R>(run: impl Fn() -> Result<R>) -> Result<[f64; 2]> {
    let once = || {
        let start = Instant::now();
        run().map(|_| start.elapsed().as_secs_f64() * 1e3)
    };
    let (cold, mut times) = (once()?, Vec::new());
    while times.len() < 3 || (times.len() < 15 && times.iter().sum::<f64>() < 100.0) {
        times.push(once()?);
    }
    times.sort_by(f64::total_cmp);
    Ok([times[times.len() / 2], cold])
}

impl Bench {
    /// Times `program` on rows of this `width`, which hold numbers from 0 to 1.
    fn run<T: Float, const R: usize>(
        &self,
        name: &str,
        width: usize,
        program: impl Fn(&Array<T, 2>) -> Array<T, R>,
    ) -> Result<()> {
        if !self.names.is_empty() && !self.names.iter().any(|wanted| name.starts_with(wanted)) {
            return Ok(());
        }
        let input = |dev: &Device, cells: usize| {
            let unit = |i: Val<usize>| {
                let mixed = i.cast::<u32>() * 0x9e37_79b9u32;
                (((mixed ^ (mixed >> 15u32)) * 0x846c_a68bu32) >> 8u32).cast::<T>() * T::of(1.0 / 16_777_216.0)
            };
            let rows = cells.div_ceil(width);
            dev.range(rows * width).map(unit).reshape([rows, width]).eval()
        };
        let x = input(&self.dev, self.cells)?;
        let ([ms, cold], [copy, _]) = (times(|| program(&x).eval())?, times(|| (-&x).eval())?);
        println!("{name},{ms:.4},{cold:.1},{:.2}", ms / copy);
        if self.profile {
            eprintln!("{}", self.dev.profile(|| program(&x).eval()).1);
        }
        let [found, wanted] =
            [&self.dev, &foldwork::device::cpu()].map(|dev| program(&input(dev, CHECKED_CELLS)?).to_vec());
        assert!(found? == wanted?, "{name} differs from the CPU's");
        Ok(())
    }
}

fn sums<T: Float>(x: &Array<T, 2>, axis: usize) -> Array<T> {
    x.fold_axis(axis, T::of(0.0), add)
}

fn per_row<T: Float>(a: Array<T>, like: &Array<T, 2>) -> Array<T, 2> {
    a.reshape([like.shape()[0], 1]).broadcast(like.shape())
}

fn softmax<T: Float>(x: &Array<T, 2>) -> Array<T, 2> {
    let e = (x - per_row(x.fold_axis(1, T::of(f64::NEG_INFINITY), max), x)).exp();
    &e / per_row(sums(&e, 1), x)
}

fn rows(b: &Bench) -> Result<()> {
    for width in [3, 50, 777, 8192, 100_000] {
        b.run::<f32, 2>(&format!("rows/softmax_{width}"), width, softmax)?;
    }
    b.run::<f64, 2>("rows/unit_length_f64", 384, |x| x / per_row(sums(&(x * x), 1).sqrt(), x))?;
    b.run::<f32, 2>("rows/running_sums", 1000, |x| x.scan_axis(1, 0.0, add))?;
    b.run::<f32, 1>("rows/entropy", 1000, |x| sums(&softmax(x).map(|p| p * p.ln()), 1))
}

fn columns(b: &Bench) -> Result<()> {
    for width in [3, 50, 8191] {
        b.run::<f32, 1>(&format!("columns/sums_{width}"), width, |x| sums(x, 0))?;
    }
    b.run::<f64, 1>("columns/spread_f64", 256, |x| x.fold_axis::<1, _>(0, 0.0, max) - x.fold_axis(0, 1.0, min))?;
    b.run::<f32, 1>("columns/of_transpose", 2048, |x| sums(&x.transpose(), 1))?;
    let square = |x: &Array<f32, 2>| x.reshape([x.len().isqrt(); 2]);
    b.run::<f32, 1>("columns/and_rows", 512, |x| sums(&square(x).transpose(), 1) + sums(&square(x), 1))?;
    b.run::<f32, 1>("columns/times_rows", 512, |x| sums(&(square(x).transpose() * square(x)), 1))?;
    b.run::<f32, 1>("columns/running_of_transpose", 2048, |x| sums(&x.transpose().scan_axis(1, 0.0, add), 0))
}

fn transposes(b: &Bench) -> Result<()> {
    b.run::<f32, 2>("transposes/odd", 8191, Array::transpose)?;
    b.run::<f32, 2>("transposes/planar", 3, Array::transpose)?;
    b.run::<f64, 2>("transposes/sum_f64", 4096, |x| x.transpose() + x.reshape([4096, x.shape()[0]]))?;
    b.run::<f32, 3>("transposes/channels_last", 96 * 196, |x| x.reshape([x.shape()[0], 96, 196]).permute([0, 2, 1]))
}

fn products(b: &Bench) -> Result<()> {
    b.run::<f32, 2>("products/gram_3", 3, |x| x.transpose().matmul(x))?;
    b.run::<f64, 2>("products/gram_50_f64", 50, |x| x.transpose().matmul(x))?;
    b.run::<f32, 2>("products/thin", 1000, |x| x.matmul(x.slice((..4, ..)).transpose()))?;
    b.run::<f32, 3>("products/batch_of_13", 169, |x| {
        let x = x.reshape([x.shape()[0], 13, 13]);
        x.matmul(x.permute([0, 2, 1]))
    })
}

fn windows(b: &Bench) -> Result<()> {
    let weights = |count: u32| (0..count).map(|k| f64::from(k % 7) - 3.0).collect::<Vec<_>>();
    b.run::<f64, 2>("windows/convolve_15_f64", 4001, |x| convolve(x, Boundary::Mirror, &weights(225), [15, 15]))?;
    b.run::<f32, 2>("windows/dilate_201", 4096, |x| {
        x.sliding_map_slice(Boundary::Clamp, [1, 201], |_, cells| {
            cells.iter().fold(cells[0], |most, &cell| most.max(cell))
        })
    })
}

fn ranks(b: &Bench) -> Result<()> {
    b.run::<f32, 2>("ranks/sort_17", 17, |x| x.sort_axis(1))?;
    b.run::<f64, 2>("ranks/sort_1500_f64", 1500, |x| x.sort_axis(1))?;
    b.run::<f32, 2>("ranks/sort_20000", 20_000, |x| x.sort_axis(1))?;
    b.run::<f32, 2>("ranks/top_5", 1000, |x| x.top_k(5))?;
    b.run::<f32, 2>("ranks/medians", 1001, |x| x.select_nth(1, &[500]))?;
    b.run::<f32, 1>("ranks/median", 1, |x| x.reshape(x.len()).sort().slice(x.len() / 2..=x.len() / 2))
}

fn scatters(b: &Bench) -> Result<()> {
    const BINS: usize = 1 << 20;
    let even = |x: &Array<f32, 2>| x.map(|x| (x * BINS as f32).cast::<usize>());
    let skewed = |x: &Array<f32, 2>| even(x).map(|key| key >> (key % 20));
    b.run::<f32, 1>("scatters/count_even", 1, |x| even(x).bincount(BINS).cast())?;
    b.run::<f32, 1>("scatters/count_skewed", 1, |x| skewed(x).bincount(BINS).cast())?;
    b.run::<f32, 1>("scatters/fold_skewed", 1, |x| x.device().full(BINS, 0.0).scatter(skewed(x), x, add))?;
    b.run::<f32, 1>("scatters/exact_skewed", 1, |x| x.device().full(BINS, 0.0).scatter_add(skewed(x), x))?;
    b.run::<f32, 1>("scatters/greatest_of_some", 1, |x| {
        let key = |x: Val<f32>| (x * 1e7).cast::<u32>();
        let offers = x.map(|x| -> Val<u32> { select((key(x) % 7).eq(0), key(x), 0) });
        x.device().full(BINS, 0).scatter(even(x), offers, max).cast()
    })?;
    let keys = |x: &Array<f64, 2>, bins: usize| x.map(move |x| (x * 4e9).cast::<usize>() % bins);
    b.run::<f64, 1>("scatters/exact_f64", 1, |x| x.device().full(1000, 0.0).scatter_add(keys(x, 1000), x))?;
    b.run::<f64, 1>("scatters/exact_sparse_f64", 1, |x| x.device().full(x.len(), 0.0).scatter_add(keys(x, x.len()), x))
}

fn main() -> Result<()> {
    let (flags, names): (Vec<String>, _) = std::env::args().skip(1).partition(|arg| arg.starts_with("--"));
    let has = |wanted: &str| flags.iter().any(|flag| flag == wanted);
    let cells = if has("--small") { CHECKED_CELLS } else { 1 << 26 };
    let bench = Bench { dev: foldwork::device::best()?, names, cells, profile: has("--profile") };
    [rows, columns, transposes, products, windows, ranks, scatters].iter().try_for_each(|part| part(&bench))
}
