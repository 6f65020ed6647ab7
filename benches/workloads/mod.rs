//! The workloads of `peers/WORKLOADS.md`, each as a Foldwork user would write it and as a rayon user would.

mod costs;
mod fft;
mod lorenz;
mod nbody;
mod prefix;
mod products;
mod robertson;
mod sampling;
mod spmv;
mod streams;
mod transfers;

use std::hint::black_box;
use std::time::{Duration, Instant};

use foldwork::{Device, Float, Result};
use rayon::prelude::*;

/// A workload whose inputs are in place and whose result has been checked.
pub struct Run {
    /// How long its first call took, with any compiles.
    pub first: Duration,
    /// What is timed.
    pub call: Box<dyn FnMut()>,
}

type OnDevice = fn(&Device, usize) -> Result<Run>;
type OnHost = fn(usize) -> Run;

pub struct Workload {
    pub name: &'static str,
    /// The least size at which a GPU is compared with the CPU, or else 0; the size on a CPU; and the size on a GPU.
    pub sizes: [usize; 3],
    pub cost: fn(f64) -> costs::Cost,
    foldwork: OnDevice,
    /// The peers in Rust, by their names in [`PEERS`].
    peers: &'static [(&'static str, OnHost)],
}

const PEERS: [&str; 4] = ["rayon", "gemm", "ode_solvers", "rustfft"];

const fn workload(
    name: &'static str,
    sizes: [usize; 3],
    cost: fn(f64) -> costs::Cost,
    foldwork: OnDevice,
    peers: &'static [(&str, OnHost)],
) -> Workload {
    Workload { name, sizes, cost, foldwork, peers }
}

impl Workload {
    pub fn on(&self, dev: &Device, size: usize) -> Run {
        (self.foldwork)(dev, size).unwrap_or_else(|error| panic!("{} failed on {dev}: {error}", self.name))
    }

    /// It must have a peer of this `name`.
    pub fn by_peer(&self, name: &str, size: usize) -> Run {
        self.peers.iter().find(|peer| peer.0 == name).expect("it has this peer").1(size)
    }
}

pub const WORKLOADS: &[Workload] = &[
    workload("upload", [0, 1 << 26, 1 << 28], costs::stream::<4, 0>, transfers::upload, &[]),
    workload("download", [0, 1 << 26, 1 << 28], costs::stream::<0, 4>, transfers::download, &[]),
    workload("round_trip", [0, 1 << 26, 1 << 28], costs::stream::<4, 4>, transfers::round_trip, &[]),
    workload("round_trip_chunked", [0, 1 << 26, 1 << 28], costs::stream::<4, 4>, transfers::round_trip_chunked, &[]),
    workload("dot", [16, 1 << 26, 1 << 28], costs::stream::<8, 0>, streams::dot, &[("rayon", streams::dot_rayon)]),
    workload("dot_small", [0, 1024, 1024], costs::stream::<8, 0>, streams::dot, &[("rayon", streams::dot_rayon)]),
    workload("map", [16, 1 << 24, 1 << 27], costs::stream::<16, 8>, streams::map, &[("rayon", streams::map_rayon)]),
    workload(
        "lorenz_f64",
        [2, 1 << 16, 1 << 22],
        costs::lorenz_f64,
        lorenz::sweep::<f64>,
        &[("rayon", lorenz::sweep_rayon::<f64>), ("ode_solvers", lorenz::sweep_ode_solvers)],
    ),
    workload(
        "lorenz_f32",
        [2, 1 << 16, 1 << 22],
        costs::lorenz_f32,
        lorenz::sweep::<f32>,
        &[("rayon", lorenz::sweep_rayon::<f32>)],
    ),
    workload("lorenz_shuffled", [2, 1 << 16, 1 << 22], costs::lorenz_f64, lorenz::shuffled, &[]),
    workload("robertson", [2, 1 << 14, 1 << 18], costs::robertson, robertson::sweep, &[]),
    workload("scan", [16, 1 << 26, 1 << 28], costs::stream::<4, 4>, prefix::scan, &[("rayon", prefix::scan_rayon)]),
    workload(
        "scan_affine",
        [16, 1 << 25, 1 << 27],
        costs::stream::<8, 8>,
        prefix::scan_affine,
        &[("rayon", prefix::scan_affine_rayon)],
    ),
    workload(
        "row_sums",
        [1, 100_000, 100_000],
        costs::stream::<4000, 4>,
        streams::row_sums,
        &[("rayon", streams::row_sums_rayon)],
    ),
    workload(
        "laplace",
        [4, 8192, 16384],
        costs::square::<4, 4>,
        streams::laplace,
        &[("rayon", streams::laplace_rayon)],
    ),
    workload(
        "filter",
        [16, 1 << 26, 1 << 28],
        costs::stream::<4, 2>,
        prefix::filter,
        &[("rayon", prefix::filter_rayon)],
    ),
    workload(
        "histogram",
        [16, 1 << 26, 1 << 28],
        costs::stream::<4, 0>,
        streams::histogram,
        &[("rayon", streams::histogram_rayon)],
    ),
    workload("sort", [16, 1 << 24, 1 << 28], costs::stream::<4, 4>, prefix::sort, &[("rayon", prefix::sort_rayon)]),
    workload("matvec", [4, 8192, 16384], costs::square::<4, 0>, streams::matvec, &[("rayon", streams::matvec_rayon)]),
    workload(
        "matmul_f32",
        [4, 1024, 4096],
        costs::matmul_f32,
        products::matmul::<f32>,
        &const { products::peers::<f32>() },
    ),
    workload(
        "matmul_f64",
        [4, 1024, 4096],
        costs::matmul_f64,
        products::fast_matmul,
        &const { products::peers::<f64>() },
    ),
    workload(
        "matmul_f64_exact",
        [4, 1024, 4096],
        costs::matmul_f64,
        products::matmul::<f64>,
        &const { products::peers::<f64>() },
    ),
    workload("min_plus", [4, 1024, 4096], costs::min_plus, products::min_plus, &[("rayon", products::min_plus_rayon)]),
    workload(
        "monte_carlo",
        [256, 1 << 27, 1 << 35],
        costs::monte_carlo,
        sampling::darts,
        &[("rayon", sampling::darts_rayon)],
    ),
    workload(
        "nbody",
        [4, 1 << 14, 1 << 18],
        costs::nbody,
        nbody::accelerations,
        &[("rayon", nbody::accelerations_rayon)],
    ),
    workload("ising", [64, 2048, 8192], costs::ising, sampling::ising, &[("rayon", sampling::ising_rayon)]),
    workload(
        "fft_batch",
        [1, 1 << 13, 1 << 16],
        costs::stream::<8192, 8192>,
        fft::batch::<f32, 1024>,
        &[("rustfft", fft::batch_rustfft::<1024>)],
    ),
    workload("fft_long", [16, 1 << 22, 1 << 24], costs::stream::<8, 8>, fft::long, &[("rustfft", fft::long_rustfft)]),
    workload(
        "fft_4096",
        [1, 1 << 11, 1 << 14],
        costs::stream::<32768, 32768>,
        fft::batch::<f32, 4096>,
        &[("rustfft", fft::batch_rustfft::<4096>)],
    ),
    workload(
        "fft_1000",
        [1, 1 << 13, 1 << 16],
        costs::stream::<8000, 8000>,
        fft::batch::<f32, 1000>,
        &[("rustfft", fft::batch_rustfft::<1000>)],
    ),
    workload("fft_f64", [1, 1 << 12, 1 << 15], costs::stream::<16384, 16384>, fft::batch::<f64, 1024>, &[]),
    workload("spmv", [4, 4096, 4096], costs::square::<68, 8>, spmv::poisson, &[("rayon", spmv::poisson_rayon)]),
];

/// Who runs a workload.
pub enum Runner {
    Foldwork(Device),
    Peer(&'static str),
}

impl Runner {
    /// The peers in Rust, and the first device of each kind.
    pub fn all() -> Vec<Self> {
        let firsts =
            foldwork::device::all().into_iter().filter(|dev| dev.name() == "cpu" || dev.name().ends_with(":0"));
        PEERS.map(Self::Peer).into_iter().chain(firsts.map(Self::Foldwork)).collect()
    }

    /// Its name in the yardstick's rows. An OpenCL device that is no GPU runs the CPU's sizes, so it is named apart.
    pub fn name(&self) -> String {
        match self {
            Self::Peer(name) => (*name).into(),
            Self::Foldwork(dev) if dev.name().starts_with("opencl") && !dev.is_gpu() => "foldwork-opencl-cpu".into(),
            Self::Foldwork(dev) => format!("foldwork-{}", dev.name().trim_end_matches(":0")),
        }
    }

    pub fn runs(&self, workload: &Workload) -> bool {
        matches!(self, Self::Foldwork(_)) || workload.peers.iter().any(|peer| peer.0 == self.name())
    }

    /// It must be a workload that this one [`runs`](Self::runs).
    pub fn prepare(&self, workload: &Workload) -> Run {
        let [_, on_cpu, on_gpu] = workload.sizes;
        match self {
            Self::Peer(name) => workload.by_peer(name, on_cpu),
            // A device of its own has no kernels or buffers from earlier workloads.
            Self::Foldwork(dev) => {
                workload.on(&Device::new(dev.backend().clone()), if dev.is_gpu() { on_gpu } else { on_cpu })
            }
        }
    }
}

/// Times `pipeline`, after one run whose result `check` approves.
fn checked<R>(mut pipeline: impl FnMut() -> Result<R> + 'static, check: impl FnOnce(R) -> Result<()>) -> Result<Run> {
    let start = Instant::now();
    let (result, first) = (pipeline()?, start.elapsed());
    check(result)?;
    Ok(Run { first, call: Box::new(move || drop(black_box(pipeline().expect("it ran before")))) })
}

/// The same for a peer that returns its result.
fn returning<R>(mut work: impl FnMut() -> R + 'static, check: impl FnOnce(R)) -> Run {
    let check = |result| {
        check(result);
        Ok(())
    };
    checked(move || Ok(work()), check).expect("a peer returns no error")
}

/// The same for a peer that, like NVIDIA's libraries, writes into an output that exists already.
fn checked_on_host<I: 'static, O: 'static>(
    input: I,
    mut output: O,
    work: impl Fn(&I, &mut O) + 'static,
    check: impl FnOnce(&I, &O),
) -> Run {
    let start = Instant::now();
    work(&input, &mut output);
    let first = start.elapsed();
    check(&input, &output);
    Run { first, call: Box::new(move || work(black_box(&input), black_box(&mut output))) }
}

fn mix(x: u64) -> u64 {
    (0..2).fold(x, |x, _| (x ^ x >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

/// Numbers spread evenly over 0 to 1, in no order.
fn uniform<T: Float>(n: usize, seed: u64) -> Vec<T> {
    (0..n).into_par_iter().map(|i| T::of((mix(i as u64 ^ seed << 40) >> 11) as f64 / (1u64 << 53) as f64)).collect()
}
