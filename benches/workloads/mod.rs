//! The workloads of `peers/WORKLOADS.md`, each as a Foldwork user would write it and as a rayon user would.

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

use foldwork::{Device, Float, Result};
use rayon::prelude::*;

/// A workload whose inputs are in place and whose result has been checked. Calling it is what is timed.
pub type Run = Box<dyn FnMut()>;

type OnDevice = fn(&Device, usize) -> Result<Run>;
type OnHost = fn(usize) -> Run;

pub struct Workload {
    pub name: &'static str,
    /// The size on a GPU, and the size on a CPU.
    sizes: [usize; 2],
    foldwork: OnDevice,
    /// The peers in Rust, by their names in [`PEERS`].
    peers: &'static [(&'static str, OnHost)],
}

const PEERS: [&str; 4] = ["rayon", "gemm", "ode_solvers", "rustfft"];

const fn workload(
    name: &'static str,
    sizes: [usize; 2],
    foldwork: OnDevice,
    peers: &'static [(&str, OnHost)],
) -> Workload {
    Workload { name, sizes, foldwork, peers }
}

pub const WORKLOADS: &[Workload] = &[
    workload("upload", [1 << 28, 1 << 26], transfers::upload, &[]),
    workload("download", [1 << 28, 1 << 26], transfers::download, &[]),
    workload("round_trip", [1 << 28, 1 << 26], transfers::round_trip, &[]),
    workload("round_trip_chunked", [1 << 28, 1 << 26], transfers::round_trip_chunked, &[]),
    workload("dot", [1 << 28, 1 << 26], streams::dot, &[("rayon", streams::dot_rayon)]),
    workload("dot_small", [1024, 1024], streams::dot, &[("rayon", streams::dot_rayon)]),
    workload("map", [1 << 27, 1 << 24], streams::map, &[("rayon", streams::map_rayon)]),
    workload(
        "lorenz_f64",
        [1 << 22, 1 << 16],
        lorenz::sweep::<f64>,
        &[("rayon", lorenz::sweep_rayon::<f64>), ("ode_solvers", lorenz::sweep_ode_solvers)],
    ),
    workload("lorenz_f32", [1 << 22, 1 << 16], lorenz::sweep::<f32>, &[("rayon", lorenz::sweep_rayon::<f32>)]),
    workload("lorenz_shuffled", [1 << 22, 1 << 16], lorenz::shuffled, &[]),
    workload("robertson", [1 << 18, 1 << 14], robertson::sweep, &[]),
    workload("scan", [1 << 28, 1 << 26], prefix::scan, &[("rayon", prefix::scan_rayon)]),
    workload("scan_affine", [1 << 27, 1 << 25], prefix::scan_affine, &[("rayon", prefix::scan_affine_rayon)]),
    workload("row_sums", [100_000, 100_000], streams::row_sums, &[("rayon", streams::row_sums_rayon)]),
    workload("laplace", [16384, 8192], streams::laplace, &[("rayon", streams::laplace_rayon)]),
    workload("filter", [1 << 28, 1 << 26], prefix::filter, &[("rayon", prefix::filter_rayon)]),
    workload("histogram", [1 << 28, 1 << 26], streams::histogram, &[("rayon", streams::histogram_rayon)]),
    workload("sort", [1 << 28, 1 << 24], prefix::sort, &[("rayon", prefix::sort_rayon)]),
    workload("matvec", [16384, 8192], streams::matvec, &[("rayon", streams::matvec_rayon)]),
    workload("matmul_f32", [4096, 1024], products::matmul::<f32>, &const { products::peers::<f32>() }),
    workload("matmul_f64", [4096, 1024], products::fast_matmul, &const { products::peers::<f64>() }),
    workload("matmul_f64_exact", [4096, 1024], products::matmul::<f64>, &const { products::peers::<f64>() }),
    workload("min_plus", [4096, 1024], products::min_plus, &[("rayon", products::min_plus_rayon)]),
    workload("monte_carlo", [1 << 35, 1 << 27], sampling::darts, &[("rayon", sampling::darts_rayon)]),
    workload("nbody", [1 << 18, 1 << 14], nbody::accelerations, &[("rayon", nbody::accelerations_rayon)]),
    workload("ising", [8192, 2048], sampling::ising, &[("rayon", sampling::ising_rayon)]),
    workload("fft_batch", [1 << 16, 1 << 13], fft::batch, &[("rustfft", fft::batch_rustfft)]),
    workload("fft_long", [1 << 24, 1 << 22], fft::long, &[("rustfft", fft::long_rustfft)]),
    workload("spmv", [4096, 4096], spmv::poisson, &[("rayon", spmv::poisson_rayon)]),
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
        let [on_gpu, on_cpu] = workload.sizes;
        match self {
            Self::Peer(name) => workload.peers.iter().find(|peer| peer.0 == *name).expect("it runs this").1(on_cpu),
            Self::Foldwork(dev) => (workload.foldwork)(dev, if dev.is_gpu() { on_gpu } else { on_cpu })
                .unwrap_or_else(|error| panic!("{} failed on {dev}: {error}", workload.name)),
        }
    }
}

/// Times `pipeline`, after one run whose result `check` approves.
fn checked<R>(pipeline: impl Fn() -> Result<R> + 'static, check: impl FnOnce(R) -> Result<()>) -> Result<Run> {
    check(pipeline()?)?;
    Ok(Box::new(move || drop(black_box(pipeline().expect("it ran before")))))
}

/// The same for a peer. Like NVIDIA's libraries, it writes into an output that exists already.
fn checked_on_host<I: 'static, O: 'static>(
    input: I,
    mut output: O,
    work: impl Fn(&I, &mut O) + 'static,
    check: impl FnOnce(&I, &O),
) -> Run {
    work(&input, &mut output);
    check(&input, &output);
    Box::new(move || work(black_box(&input), black_box(&mut output)))
}

fn mix(x: u64) -> u64 {
    (0..2).fold(x, |x, _| (x ^ x >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

/// Numbers spread evenly over 0 to 1, in no order.
fn uniform<T: Float>(n: usize, seed: u64) -> Vec<T> {
    (0..n).into_par_iter().map(|i| T::of((mix(i as u64 ^ seed << 40) >> 11) as f64 / (1u64 << 53) as f64)).collect()
}
