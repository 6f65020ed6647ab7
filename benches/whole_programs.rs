//! Whole programs from public suites' problem definitions, written as the manual suggests.
//!
//! `whole_programs [--small | --mid] [--profile] [--first] [--list] [WORKLOAD...]`
//!
//! Prints `workload,peer,median_ms,cold_ms,checksum`. The peer `foldwork` is the first, natural version;
//! `foldwork/x` is a rewrite that tests a cause (`--first` skips those).

mod harness;

use foldwork::fft::fft;
use foldwork::list::{self, Scratch};
use foldwork::prelude::*;
use foldwork::sparse::{Csr, Krylov};
use foldwork::stencil::convolve;
use foldwork::{Result, Scalar};
use harness::{Bench, Program};
use std::time::Instant;

impl Bench {
    /// Times a program whose result is one array of numbers.
    fn run<T: Scalar, const R: usize>(&self, variant: &str, f: impl Fn() -> Result<Array<T, R>>) -> Result<()> {
        self.time(variant, &|| f()?.eval(), &checksum)
    }

    fn uniform<const R: usize>(&self, shape: [usize; R], seed: u32) -> Result<Array<f32, R>> {
        self.dev.range(shape.iter().product()).map(|i| unit(i, seed)).reshape(shape).eval()
    }

    fn integers<const R: usize>(&self, shape: [usize; R], seed: u32, below: u32) -> Result<Array<i32, R>> {
        self.dev.range(shape.iter().product()).map(|i| (hash(i, seed) % below).cast::<i32>()).reshape(shape).eval()
    }
}

fn hash(i: Val<usize>, seed: u32) -> Val<u32> {
    let x = i.cast::<u32>() + seed.wrapping_mul(0x9E37_79B9);
    let x = (x ^ (x >> 16u32)) * 0x7feb_352du32;
    let x = (x ^ (x >> 15u32)) * 0x846c_a68bu32;
    x ^ (x >> 16u32)
}

fn unit(i: Val<usize>, seed: u32) -> Val<f32> {
    (hash(i, seed) >> 8u32).cast::<f32>() * (1.0f32 / 16_777_216.0)
}

/// The weights have mean zero, so a misplaced or wrong element shows.
fn checksum<T: Scalar, const R: usize>(a: &Array<T, R>) -> Result<f64> {
    weighted(&a.cast::<f64>().reshape(a.len()))
}

fn weighted(a: &Array<f64>) -> Result<f64> {
    a.enumerate().map(|(i, x)| x * (unit(i, 99).cast::<f64>() - 0.5)).sum().get()
}

fn per_row(a: &Array<f32>, shape: [usize; 2]) -> Array<f32, 2> {
    a.reshape([shape[0], 1]).broadcast(shape)
}

fn softmax(b: &Bench) -> Result<()> {
    let shape = [b.size([64, 16384, 65536]), 1024];
    let x = (b.uniform(shape, 1)? * 8.0).eval()?;
    let program = || {
        let top = x.fold_axis(1, f32::NEG_INFINITY, max);
        let e = (&x - per_row(&top, shape)).exp();
        let total = e.fold_axis(1, 0.0, add);
        e / per_row(&total, shape)
    };
    if b.profile {
        eprintln!("{}", program().explain()?);
    }
    b.run("", || Ok(program()))
}

fn layer_norm(b: &Bench) -> Result<()> {
    let shape = [b.size([64, 16384, 65536]), 1024];
    let (x, gain, bias) = (b.uniform(shape, 1)?, b.uniform([1024], 2)?, b.uniform([1024], 3)?);
    let program = || {
        let mean = x.fold_axis(1, 0.0, add) / 1024.0;
        let centred = &x - per_row(&mean, shape);
        let variance = (&centred * &centred).fold_axis(1, 0.0, add) / 1024.0;
        let scale = variance.map(|v| (v + 1e-5).sqrt().recip());
        centred * per_row(&scale, shape) * gain.broadcast(shape) + bias.broadcast(shape)
    };
    if b.profile {
        eprintln!("{}", program().explain()?);
    }
    b.run("", || Ok(program()))
}

fn col_means(b: &Bench) -> Result<()> {
    let n = b.size([1 << 10, 1 << 19, 1 << 22]);
    let x = b.uniform([n, 64], 1)?;
    b.run("", || -> Result<Array<f32>> { Ok(x.fold_axis(0, 0.0, add) / n as f32) })
}

fn covariance(b: &Bench) -> Result<()> {
    let (n, m) = (b.size([1 << 11, 1 << 17, 1 << 20]), 64);
    let x = b.uniform([n, m], 1)?;
    let centred = || {
        let mean: Array<f32> = x.fold_axis(0, 0.0, add) / n as f32;
        &x - mean.broadcast([n, m])
    };
    let scale = 1.0 / (n - 1) as f32;
    b.run("", || {
        let c = centred();
        Ok(c.transpose().matmul(&c) * scale)
    })
}

fn transpose(b: &Bench) -> Result<()> {
    let n = b.size([128, 4096, 16384]);
    let x = b.uniform([n, n], 1)?;
    b.run("", || Ok(x.transpose()))
}

fn jacobi_step(a: &Array<f32, 2>) -> Array<f32, 2> {
    a.sliding_map_else(Boundary::Valid, |[[_, n, _], [w, c, e], [_, s, _]]| 0.2 * (c + w + e + s + n), |_, c| c)
}

fn jacobi(b: &Bench, n: usize, steps: usize) -> Result<()> {
    let start = b.uniform([n, n], 1)?;
    b.run("", || (0..steps).try_fold(start.clone(), |a, _| jacobi_step(&a).store()))?;
    b.run("/evolve", || Ok(evolve(steps, start.clone(), |_, a| jacobi_step(&a))))
}

fn jacobi_small(b: &Bench) -> Result<()> {
    jacobi(b, b.size([32, 256, 256]), b.size([20, 2000, 5000]))
}

fn jacobi_large(b: &Bench) -> Result<()> {
    jacobi(b, b.size([96, 4096, 4096]), b.size([10, 20, 200]))
}

fn heat_3d(b: &Bench) -> Result<()> {
    let (n, steps) = (b.size([16, 256, 256]), b.size([5, 10, 100]));
    let start = b.uniform([n, n, n], 1)?;
    let step = |a: Array<f32, 3>| {
        let inside = |w: [[[Val<f32>; 3]; 3]; 3]| {
            let c = w[1][1][1];
            0.125 * (w[2][1][1] - 2.0 * c + w[0][1][1])
                + 0.125 * (w[1][2][1] - 2.0 * c + w[1][0][1])
                + 0.125 * (w[1][1][2] - 2.0 * c + w[1][1][0])
                + c
        };
        a.sliding_map_else(Boundary::Valid, inside, |_, c| c)
    };
    b.run("", || (0..steps).try_fold(start.clone(), |a, _| step(a).store()))?;
    b.run("/evolve", || Ok(evolve(steps, start.clone(), |_, a| step(a))))
}

fn fdtd_2d(b: &Bench) -> Result<()> {
    let (n, steps) = (b.size([48, 2048, 4096]), b.size([5, 20, 100]));
    let start = (b.uniform([n, n], 1)?, b.uniform([n, n], 2)?, b.uniform([n, n], 3)?);
    type Field = Array<f32, 2>;
    let step = |source: &dyn Fn() -> Val<f32>, (ex, ey, hz): (Field, Field, Field)| {
        let (ex, ey) = zip3(&ex, &ey, &hz)
            .sliding_map_indexed(Boundary::Clamp, |[i, _], [[_, up, _], [left, (ex, ey, hz), _], [_, _, _]]| {
                let ey: Val<f32> = select(i.eq(0), source(), ey - 0.5 * (hz - up.2));
                (ex - 0.5 * (hz - left.2), ey)
            })
            .unzip();
        let hz = zip3(&ex, &ey, &hz).sliding_map_indexed(
            Boundary::Clamp,
            |[i, j], [[_, _, _], [_, (ex, ey, hz), right], [_, down, _]]| -> Val<f32> {
                select(i.lt(n - 1) & j.lt(n - 1), hz - 0.7 * (right.0 - ex + down.1 - ey), hz)
            },
        );
        (ex, ey, hz)
    };
    b.run("", || {
        Ok((0..steps).try_fold(start.clone(), |fields, t| store(step(&|| val(t as f32 * 0.001), fields)))?.2)
    })?;
    b.run("/evolve", || {
        Ok(evolve(steps, start.clone(), |t, fields| step(&|| t.val().cast::<f32>() * 0.001, fields)).2)
    })?;
    // With slices, as a NumPy user would write it.
    b.run("/slices", || {
        let (mut ex, mut ey, mut hz) = start.clone();
        let m = n - 1;
        for t in 0..steps {
            let new = (ey.slice([1..n, 0..n]) - 0.5 * (hz.slice([1..n, 0..n]) - hz.slice([0..m, 0..n]))).store()?;
            ey = ey.with_slice([1..n, 0..n], new).with_slice([0..1, 0..n], b.dev.full([1, n], t as f32 * 0.001));
            let new = (ex.slice([0..n, 1..n]) - 0.5 * (hz.slice([0..n, 1..n]) - hz.slice([0..n, 0..m]))).store()?;
            ex = ex.with_slice([0..n, 1..n], new);
            let curl =
                ex.slice([0..m, 1..n]) - ex.slice([0..m, 0..m]) + ey.slice([1..n, 0..m]) - ey.slice([0..m, 0..m]);
            let new = (hz.slice([0..m, 0..m]) - 0.7 * curl).store()?;
            hz = hz.with_slice([0..m, 0..m], new);
            (ex, ey, hz) = store((&ex, &ey, &hz))?;
        }
        Ok(hz)
    })
}

const CX: [i32; 9] = [0, 1, 0, -1, 0, 1, -1, -1, 1];
const CY: [i32; 9] = [0, 0, 1, 0, -1, 1, 1, -1, -1];
const BACK: [usize; 9] = [0, 3, 4, 1, 2, 7, 8, 5, 6];
const W: [f32; 9] = [4. / 9., 1. / 9., 1. / 9., 1. / 9., 1. / 9., 1. / 36., 1. / 36., 1. / 36., 1. / 36.];

fn lbm(b: &Bench) -> Result<()> {
    let (n, steps) = (b.size([32, 1024, 2048]), b.size([5, 20, 100]));
    let start = b
        .dev
        .range(n * n)
        .map(|i| -> [Val<f32>; 9] { std::array::from_fn(|q| W[q] * (1.0 + 0.1 * unit(i, q as u32))) });
    let (start, solid) = eval((start.reshape([n, n]), b.uniform([n, n], 20)?.lt(0.02)))?;
    let step = |cells: Array<[f32; 9], 2>| {
        let streamed = cells.sliding_map(Boundary::Periodic, |w: [[[Val<f32>; 9]; 3]; 3]| -> [Val<f32>; 9] {
            std::array::from_fn(|q| w[(1 - CY[q]) as usize][(1 - CX[q]) as usize][q])
        });
        zip(streamed, &solid).map(|(f, solid)| -> [Val<f32>; 9] {
            let rho: Val<f32> = f.into_iter().sum();
            let ux = (f[1] - f[3] + f[5] - f[6] - f[7] + f[8]) / rho;
            let uy = (f[2] - f[4] + f[5] + f[6] - f[7] - f[8]) / rho;
            std::array::from_fn(|q| {
                let cu = 3.0 * (CX[q] as f32 * ux + CY[q] as f32 * uy);
                let equilibrium = W[q] * rho * (1.0 + cu + 0.5 * cu * cu - 1.5 * (ux * ux + uy * uy));
                select(solid, f[BACK[q]], f[q] + 1.2 * (equilibrium - f[q]))
            })
        })
    };
    let sum = |cells: &Array<[f32; 9], 2>| checksum(&cells.map(|f| f[1] - f[3]));
    b.time("", &|| (0..steps).try_fold(start.clone(), |cells, _| step(cells).store())?.eval(), &sum)?;
    b.time("/evolve", &|| evolve(steps, start.clone(), |_, cells| step(cells)).eval(), &sum)
}

fn black_scholes(b: &Bench) -> Result<()> {
    let n = b.size([1 << 10, 1 << 23, 1 << 26]);
    let (s, k, t) =
        eval((b.uniform([n], 1)? * 25.0 + 5.0, b.uniform([n], 2)? * 99.0 + 1.0, b.uniform([n], 3)? * 9.75 + 0.25))?;
    let (r, v) = (0.02f32, 0.3f32);
    let prices = || {
        zip3(&s, &k, &t).map(|(s, k, t)| {
            let normal = |x: Val<f32>| 0.5 + 0.5 * (x * std::f32::consts::FRAC_1_SQRT_2).erf();
            let spread = v * t.sqrt();
            let d1 = ((s / k).ln() + (r + 0.5 * v * v) * t) / spread;
            let discounted = k * (-r * t).exp();
            let call = s * normal(d1) - discounted * normal(d1 - spread);
            (call, call - s + discounted)
        })
    };
    let sum = |p: &Array<(f32, f32)>| checksum(&p.map(|(call, put)| call + put));
    b.time("", &|| prices().eval(), &sum)?;
    b.time("/fast_math", &|| fast_math(prices).eval(), &sum)
}

fn mandelbrot(b: &Bench) -> Result<()> {
    let (n, limit) = (b.size([64, 1024, 4096]), b.size([64, 256, 1000]));
    let counts = || {
        b.dev.indices([n, n]).map(|[i, j]| {
            let c = ComplexVal::new(j.cast::<f32>() * (3.0 / n as f32) - 2.0, i.cast::<f32>() * (3.0 / n as f32) - 1.5);
            let orbit = unfold(c, |z: ComplexVal<f32>| maybe(z.norm_sqr().le(4.0), || (z, z * z + c)));
            orbit.take(limit).count().cast::<i32>()
        })
    };
    let sum = |counts: &Array<i32, 2>| counts.cast::<f64>().sum().get();
    b.time("", &|| counts().eval(), &sum)?;
    b.time("/fast_math", &|| fast_math(counts).eval(), &sum)?;
    let narrow = || {
        b.dev.indices([n, n]).map(|[i, j]| {
            let (a, b) = (j.cast::<f32>() * (3.0 / n as f32) - 2.0, i.cast::<f32>() * (3.0 / n as f32) - 1.5);
            let step = |(x, y, k): (Val<f32>, Val<f32>, Val<i32>)| {
                let is_inside = (x * x + y * y).le(4.0) & k.lt(limit as i32);
                maybe(is_inside, || (k + 1, (x * x - y * y + a, 2.0 * x * y + b, k + 1)))
            };
            unfold((a, b, lit(0i32)), step).limit(usize::MAX).fold(0i32, |_: Val<i32>, k: Val<i32>| k)
        })
    };
    b.time("/i32_counter", &|| narrow().eval(), &sum)?;
    b.time("/i32_counter_fast_math", &|| fast_math(narrow).eval(), &sum)
}

fn kmeans(b: &Bench) -> Result<()> {
    let (n, k, rounds) = (b.size([1 << 10, 1 << 19, 1 << 22]), 64, b.size([3, 5, 10]));
    let points = b.dev.range(n * 8).map(|i| unit(i % (k * 8), 1) + 0.25 * unit(i, 2)).chunks::<8>().eval()?;
    let label = |centres: &Array<[f32; 8]>| {
        points.map(|p| centres.seq().map(|c| (0..8).map(|d| (p[d] - c[d]) * (p[d] - c[d])).sum::<Val<f32>>()).argmin())
    };
    b.run("", || {
        let mut centres = points.slice(..k);
        for _ in 0..rounds {
            let (sums, counts) = points.fold_by_key(label(&centres), k, [0.0; 8], add);
            centres = zip(sums, counts).map(|(sum, count)| sum.map(|x| x / count.max(1).cast::<f32>())).store()?;
        }
        Ok(centres.flatten())
    })?;
    b.run("/fixed_point", || {
        let mut centres = points.slice(..k);
        for _ in 0..rounds {
            let fixed = points.map(|p| p.map(|x| (x * 4096.0).round().cast::<i32>()));
            let (sums, counts) = fixed.fold_by_key(label(&centres).store()?, k, [0; 8], add);
            let mean = |x: Val<i32>, count: Val<usize>| x.cast::<f32>() / 4096.0 / count.max(1).cast::<f32>();
            centres = zip(sums, counts).map(|(sum, count)| sum.map(|x| mean(x, count))).store()?;
        }
        Ok(centres.flatten())
    })
}

/// Eight edges for each node. One end of each is uniform, and the other heavily skewed.
fn graph(b: &Bench) -> Result<(usize, Array<usize>, Array<usize>)> {
    let n = b.size([1 << 10, 1 << 18, 1 << 21]);
    let even = b.dev.range(8 * n).map(|e| (hash(e, 1) % n as u32).cast::<usize>());
    let skewed = b.dev.range(8 * n).map(|e| ((hash(e, 2) % n as u32) >> (hash(e, 3) % 16u32)).cast::<usize>());
    Ok((n, even.eval()?, skewed.eval()?))
}

fn pagerank(b: &Bench) -> Result<()> {
    let (n, from, to) = graph(b)?;
    let degrees = from.bincount(n).to_vec()?;
    let edges = to.to_vec()?.into_iter().zip(from.to_vec()?).map(|(to, from)| (to, from, 1.0 / degrees[from] as f64));
    let start = Instant::now();
    let links = Csr::from_triplets([n, n], edges)?.upload::<f32>(&b.dev)?;
    eprintln!("pagerank: the matrix took {:?} to build (not timed)", start.elapsed());
    b.run("", || (0..20).try_fold(b.dev.full(n, 1.0f32), |rank, _| (0.85 * (&links * &rank) + 0.15).store()))
}

fn bfs(b: &Bench) -> Result<()> {
    const FAR: i32 = 1000;
    let (n, to, from) = graph(b)?;
    b.run("", || {
        let start = b.dev.range(n).map(|i| -> Val<i32> { select(i.eq(0), 0, FAR) });
        let (levels, _found): (_, Array<usize>) = iterate_until(FAR as usize, start, |depth, levels| {
            let depth = depth as i32;
            let offers = levels.gather(&from).map(|level| -> Val<i32> { select(level.eq(depth), depth + 1, FAR) });
            let next = levels.scatter(&to, offers, min);
            let found = next.map(|level| level.eq(depth + 1)).count();
            (next, found.clone(), found.map(|found| found.eq(0)))
        })?;
        Ok(levels)
    })
}

fn floyd_warshall(b: &Bench) -> Result<()> {
    let n = b.size([48, 1024, 2048]);
    let start = (b.integers([n, n], 1, 1000)? + 1).eval()?;
    b.run("", || {
        let mut d = start.clone();
        for k in 0..n {
            let through = d.slice([0..n, k..k + 1]).broadcast([n, n]) + d.slice([k..k + 1, 0..n]).broadcast([n, n]);
            d = zip(&d, through).map(|(direct, through)| direct.min(through)).store()?;
        }
        Ok(d)
    })?;
    b.run("/evolve", || {
        Ok(evolve(n, start.clone(), |k, d| {
            let through = d.slice_at(1, k, 1).broadcast([n, n]) + d.slice_at(0, k, 1).broadcast([n, n]);
            zip(&d, through).map(|(direct, through)| direct.min(through))
        }))
    })?;
    b.run("/at", || {
        let through = |d: &Array<i32, 2>, [i, j]: [Val<usize>; 2], k| d.at([i, k]) + d.at([k, j]);
        Ok(evolve(n, start.clone(), |k, d| {
            zip(b.dev.indices([n, n]), &d).map(|(at, x)| x.min(through(&d, at, k.val())))
        }))
    })
}

fn pathfinder(b: &Bench) -> Result<()> {
    let (rows, cols) = (b.size([20, 500, 1000]), b.size([300, 100_000, 100_000]));
    let wall = b.integers([rows, cols], 1, 10)?;
    let row = |r: usize| wall.slice([r..r + 1, 0..cols]).reshape(cols);
    let least = |cost: Array<i32>| cost.sliding_map(Boundary::Clamp, |[l, c, r]| l.min(c).min(r));
    b.run("", || (1..rows).try_fold(row(0), |cost, r| (least(cost) + row(r)).store()))?;
    b.run("/evolve", || Ok(evolve(rows - 1, row(0), |r, cost| least(cost) + wall.slice_at(0, r + 1, 1).reshape(cols))))
}

/// The score of a global alignment, by anti-diagonals.
fn needleman(b: &Bench) -> Result<()> {
    let n = b.size([40, 2048, 4096]);
    let (p, q) = (b.integers([n], 1, 4)?, b.integers([n], 2, 4)?);
    let step = |d: &dyn Fn() -> Val<i32>, (older, old): (Array<i32>, Array<i32>)| {
        let new = old.enumerate().map(|(i, left)| -> Val<i32> {
            let (i, d) = (i.cast::<i32>(), d());
            let j = d - i;
            let pair: Val<i32> = select(p.at_or(i - 1, 0).eq(q.at_or(j - 1, 0)), 2, -1);
            let best = (older.at_or(i - 1, 0) + pair).max(old.at_or(i - 1, 0).max(left) - 1);
            let best: Val<i32> = select(i.eq(0) | j.eq(0), -d, best);
            select(j.ge(0) & j.le(n as i32), best, 0)
        });
        (old, new)
    };
    let start = || (b.dev.full(n + 1, 0), b.dev.full(n + 1, 0));
    b.run("", || {
        let mut rows = start();
        for d in 1..=2 * n as i32 {
            let (old, new) = step(&|| val(d), rows);
            rows = (old, new.store()?);
        }
        Ok(rows.1)
    })?;
    b.run("/evolve", || Ok(evolve(2 * n, start(), |d, rows| step(&|| d.val().cast::<i32>() + 1, rows)).1))
}

fn pic_deposit(b: &Bench) -> Result<()> {
    let (n, bins) = (b.size([1 << 12, 1 << 23, 1 << 26]), b.size([1 << 6, 1 << 17, 1 << 20]));
    let (x, charge) = (b.uniform([n], 1)?, b.uniform([n], 2)?);
    let cells = || x.map(|x| (x * bins as f32).cast::<usize>());
    b.run("", || Ok(b.dev.full(bins, 0.0f32).scatter(cells(), &charge, add)))?;
    b.run("/exact", || Ok(b.dev.full(bins, 0.0f32).scatter_add(cells(), &charge)))
}

fn top_k(b: &Bench) -> Result<()> {
    let n = b.size([1 << 12, 1 << 22, 1 << 26]);
    let x = (b.uniform([n], 1)? / (b.uniform([n], 2)? + 0.001)).eval()?;
    b.run("", || Ok(x.top_k(100)))?;
    b.run("/sliced_sort", || Ok(x.sort().reverse(0).slice(..100)))
}

fn row_sort(b: &Bench) -> Result<()> {
    let (rows, cols) = (b.size([8, 4096, 65536]), 1024);
    let x = b.uniform([rows, cols], 1)?;
    b.run("", || Ok(x.sort_axis(1)))
}

/// Thomas's algorithm, with a system in each row.
fn tridiagonal(b: &Bench) -> Result<()> {
    let (count, n) = (b.size([32, 1 << 14, 1 << 16]), b.size([16, 256, 256]));
    let u = |seed| b.uniform([count, n], seed);
    let system = zip4(-u(1)?, u(2)? + 2.5, -u(3)?, u(4)?).eval()?;
    type Pair = (Val<f32>, Val<f32>);
    let rounds = || Seq::<Val<usize>>::range(0, n);
    let eliminate = |(c0, d0): Pair, s: Val<usize>, i: Val<usize>| {
        let (a, b, c, d) = system.at([s, i]);
        let pivot = b - a * c0;
        (c / pivot, (d - a * d0) / pivot)
    };
    let substitute = |swept: &dyn Fn(Val<usize>) -> Pair| -> Seq<Val<f32>> {
        rounds().scan(0f32, |x: Val<f32>, i| {
            let (c, d) = swept(n - 1 - i);
            d - c * x
        })
    };
    b.run("", || {
        let backward = b.dev.range(count).collect_streams(n, |s| {
            let start = (lit((0f32, 0f32)), Scratch::<Pair>::filled(n, (0f32, 0f32)));
            let (_, swept) = list::fold(&rounds(), &start, |(above, swept), i| {
                let own = eliminate(above, s, i);
                (own, swept.with(i, own))
            });
            substitute(&|i| swept.at(i))
        });
        Ok(backward.items.reverse(1))
    })?;
    b.run("/two_passes", || {
        let systems = b.dev.range(count);
        let forward = systems.collect_streams(n, |s| rounds().scan((0f32, 0f32), |above, i| eliminate(above, s, i)));
        Ok(systems.collect_streams(n, |s| substitute(&|i| forward.items.at([s, i]))).items.reverse(1))
    })
}

fn batched_matmul(b: &Bench) -> Result<()> {
    let n = b.size([64, 1 << 16, 1 << 18]);
    let (x, y) = (b.uniform([n, 8, 8], 1)?, b.uniform([n, 8, 8], 2)?);
    b.run("", || Ok(x.matmul(&y)))
}

fn conv(b: &Bench, k: usize) -> Result<()> {
    let n = b.size([48, 1024, 4096]);
    let (image, kernel) = (b.uniform([n, n], 1)?, (b.uniform([k, k], 2)? - 0.5).eval()?);
    let weights = kernel.to_vec()?;
    b.run("", || Ok(convolve(&image, Boundary::Constant(0.0), &weights, [k, k])))
}

fn cg_small(b: &Bench) -> Result<()> {
    let n = b.size([16, 128, 128]);
    let rhs = b.uniform([n * n], 1)?.cast::<f64>().eval()?;
    let poisson = |x: &Array<f64>| {
        let image = x
            .reshape([n, n])
            .sliding_map(Boundary::Constant(0.0), |[[_, n, _], [w, c, e], [_, s, _]]| 4.0 * c - n - s - w - e);
        image.reshape(n * n)
    };
    let solve = || Krylov::new(&poisson).tolerance(1e-8).cg(&rhs);
    b.run("", || Ok(solve()?.x))?;
    eprintln!("cg_small: {} iterations", solve()?.iterations);
    b.run("/evolve", || Ok(Krylov::new(&rhs.prepare(poisson)).tolerance(1e-8).cg(&rhs)?.x))
}

fn fourier<const R: usize>(b: &Bench, shape: [usize; R]) -> Result<()> {
    let x =
        zip(b.uniform(shape, 1)?, b.uniform(shape, 2)?).map(|(re, im)| ComplexVal::new(re - 0.5, im - 0.5)).eval()?;
    let sum = |z: &Array<Complex<f32>, R>| checksum(&z.map(|z| z.re + 2.0 * z.im));
    let plan = x.prepare(|x| fft(x, ..));
    b.time("", &|| plan.apply(&x).eval(), &sum)?;
    b.time("/unprepared", &|| fft(&x, ..).eval(), &sum)
}

fn standardise(b: &Bench) -> Result<()> {
    let x = b.uniform([b.size([1 << 10, 1 << 19, 1 << 22]), 50], 1)?;
    b.run("", || Ok((&x - x.mean_axis(0)) / x.variance_axis(0).sqrt()))
}

fn medians(b: &Bench) -> Result<()> {
    let x = b.uniform([b.size([8, 1 << 12, 1 << 16]), 1001], 1)?;
    b.run("", || Ok(x.median_axis(1)))
}

const PROGRAMS: &[(&str, Program)] = &[
    ("softmax", softmax),
    ("layer_norm", layer_norm),
    ("col_means", col_means),
    ("covariance", covariance),
    ("transpose", transpose),
    ("jacobi_small", jacobi_small),
    ("jacobi_large", jacobi_large),
    ("heat_3d", heat_3d),
    ("fdtd_2d", fdtd_2d),
    ("lbm", lbm),
    ("black_scholes", black_scholes),
    ("mandelbrot", mandelbrot),
    ("kmeans", kmeans),
    ("pagerank", pagerank),
    ("bfs", bfs),
    ("floyd_warshall", floyd_warshall),
    ("pathfinder", pathfinder),
    ("needleman", needleman),
    ("pic_deposit", pic_deposit),
    ("top_k", top_k),
    ("row_sort", row_sort),
    ("tridiagonal", tridiagonal),
    ("batched_matmul", batched_matmul),
    ("conv7", |b| conv(b, 7)),
    ("conv31", |b| conv(b, 31)),
    ("cg_small", cg_small),
    ("fft_2d", |b| fourier(b, [b.size([64, 2048, 4096]); 2])),
    ("fft_3d", |b| fourier(b, [b.size([16, 128, 256]); 3])),
    ("standardise", standardise),
    ("medians", medians),
];

fn main() -> Result<()> {
    harness::main(PROGRAMS)
}
