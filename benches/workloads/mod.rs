//! The workloads of `peers/WORKLOADS.md`, each as a Foldwork user would write it and as a rayon user would.

mod lorenz;
mod streams;

use foldwork::{Device, Result};

/// A workload whose inputs are in place and whose result has been checked. Calling it is what is timed.
pub type Run = Box<dyn FnMut()>;

pub struct Workload {
    pub name: &'static str,
    /// The size on a GPU, and the size on a CPU.
    sizes: [usize; 2],
    foldwork: fn(&Device, usize) -> Result<Run>,
    rayon: fn(usize) -> Run,
}

pub const WORKLOADS: [Workload; 5] = [
    Workload { name: "dot", sizes: [1 << 28, 1 << 26], foldwork: streams::dot, rayon: streams::dot_rayon },
    Workload { name: "dot_small", sizes: [1024, 1024], foldwork: streams::dot, rayon: streams::dot_rayon },
    Workload { name: "map", sizes: [1 << 27, 1 << 24], foldwork: streams::map, rayon: streams::map_rayon },
    Workload {
        name: "lorenz_f64",
        sizes: [1 << 22, 1 << 16],
        foldwork: lorenz::sweep::<f64>,
        rayon: lorenz::sweep_rayon::<f64>,
    },
    Workload {
        name: "lorenz_f32",
        sizes: [1 << 22, 1 << 16],
        foldwork: lorenz::sweep::<f32>,
        rayon: lorenz::sweep_rayon::<f32>,
    },
];

/// Who runs a workload.
pub enum Runner {
    Foldwork(Device),
    Rayon,
}

impl Runner {
    /// Rayon, and the first device of each kind.
    pub fn all() -> Vec<Self> {
        let firsts =
            foldwork::device::all().into_iter().filter(|dev| dev.name() == "cpu" || dev.name().ends_with(":0"));
        [Self::Rayon].into_iter().chain(firsts.map(Self::Foldwork)).collect()
    }

    /// Its name in the yardstick's rows. An OpenCL device that is no GPU runs the CPU's sizes, so it is named apart.
    pub fn name(&self) -> String {
        match self {
            Self::Rayon => "rayon".into(),
            Self::Foldwork(dev) if dev.name().starts_with("opencl") && !dev.is_gpu() => "foldwork-opencl-cpu".into(),
            Self::Foldwork(dev) => format!("foldwork-{}", dev.name().trim_end_matches(":0")),
        }
    }

    pub fn prepare(&self, workload: &Workload) -> Run {
        let [on_gpu, on_cpu] = workload.sizes;
        match self {
            Self::Rayon => (workload.rayon)(on_cpu),
            Self::Foldwork(dev) => (workload.foldwork)(dev, if dev.is_gpu() { on_gpu } else { on_cpu })
                .unwrap_or_else(|error| panic!("{} failed on {dev}: {error}", workload.name)),
        }
    }
}

/// Times `pipeline`, after one run whose result `check` approves.
fn checked<R>(pipeline: impl Fn() -> Result<R> + 'static, check: impl FnOnce(R) -> Result<()>) -> Result<Run> {
    check(pipeline()?)?;
    Ok(Box::new(move || drop(std::hint::black_box(pipeline().expect("it ran before")))))
}
