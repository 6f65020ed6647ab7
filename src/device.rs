//! Finds the devices.
//!
//! Drivers are loaded at run time, so one binary runs on a machine that has none and finds a GPU where there is one.
//! Each device is opened once, on first use, and the same name always gives the same device.

use std::sync::{Arc, LazyLock, Once, OnceLock};

use foldwork_core::internal::Backend;

use crate::{Device, Error, ErrorKind, Result};

/// A device that is present, and is opened when it is first wanted.
struct Candidate {
    is_gpu: bool,
    open: Box<dyn Fn() -> Result<Device> + Send + Sync>,
    opened: OnceLock<Result<Device>>,
    complaint: Once,
}

impl Candidate {
    fn new<B: Backend + 'static>(is_gpu: bool, open: impl Fn() -> Result<B> + Send + Sync + 'static) -> Self {
        let open = Box::new(move || open().map(|backend| Device::new(Arc::new(backend))));
        Self { is_gpu, open, opened: OnceLock::new(), complaint: Once::new() }
    }

    fn open(&self) -> Result<Device> {
        self.opened.get_or_init(&self.open).clone()
    }

    /// The device, or else one line on standard error, once, that says why it is passed over.
    fn usable(&self) -> Option<Device> {
        self.open().inspect_err(|error| self.complaint.call_once(|| eprintln!("foldwork: {error}"))).ok()
    }
}

static CUDA: LazyLock<Vec<Candidate>> = LazyLock::new(|| match foldwork_cuda::count() {
    Ok(count) => (0..count).map(|ordinal| Candidate::new(true, move || foldwork_cuda::open(ordinal))).collect(),
    Err(error) => vec![Candidate::new::<foldwork_cpu::Cpu>(true, move || Err(error.clone()))],
});

static OPENCL: LazyLock<Vec<Candidate>> = LazyLock::new(|| {
    let found = foldwork_opencl::find().into_iter().enumerate();
    found.map(|(ordinal, found)| Candidate::new(found.is_gpu, move || found.open(ordinal))).collect()
});

/// The CPU. It works on the current rayon pool.
pub fn cpu() -> Device {
    static CPU: LazyLock<Device> = LazyLock::new(|| Device::new(Arc::new(foldwork_cpu::Cpu::default())));
    CPU.clone()
}

/// The device that the environment variable `FOLDWORK_DEVICE` names, as for [`named`]. Without it: a CUDA GPU, else
/// an OpenCL GPU, else the CPU.
///
/// A GPU that is present but unusable gets one line on standard error, which says why and what to install.
pub fn best() -> Result<Device> {
    if let Some(name) = std::env::var_os("FOLDWORK_DEVICE").filter(|name| !name.is_empty()) {
        return named(&name.to_string_lossy())
            .map_err(|error| Error::new(error.kind(), format!("FOLDWORK_DEVICE: {error}")));
    }
    let first_gpu =
        |candidates: &[Candidate]| candidates.iter().filter(|found| found.is_gpu).find_map(Candidate::usable);
    Ok(first_gpu(&CUDA).or_else(|| first_gpu(&OPENCL)).unwrap_or_else(cpu))
}

/// Every usable device: the CPU, then the CUDA devices, then the OpenCL devices.
pub fn all() -> Vec<Device> {
    [cpu()].into_iter().chain(CUDA.iter().chain(OPENCL.iter()).filter_map(Candidate::usable)).collect()
}

/// The device called `name`: `cpu`, `cuda`, `opencl`, or one of the last two with a number, as in `cuda:1`. Without
/// a number it is the first. OpenCL's GPUs are numbered before its other devices.
///
/// A device that is missing or unusable is an error. No other takes its place.
pub fn named(name: &str) -> Result<Device> {
    let unknown = || {
        let cause =
            format!("`{name}` is not the name of a device; use `cpu`, `cuda`, `opencl`, or a number as in `cuda:1`");
        Error::new(ErrorKind::DeviceUnavailable, cause)
    };
    let lowered = name.trim().to_ascii_lowercase();
    let (kind, ordinal) = lowered.split_once(':').unwrap_or((&lowered, "0"));
    let ordinal: usize = ordinal.parse().map_err(|_| unknown())?;
    let (candidates, remedy) = match kind {
        "cpu" if ordinal == 0 => return Ok(cpu()),
        "cuda" => (&*CUDA, "CUDA needs an NVIDIA GPU and its driver"),
        "opencl" => (&*OPENCL, "OpenCL needs a loader (libOpenCL) and a vendor's driver or PoCL"),
        _ => return Err(unknown()),
    };
    let Some(candidate) = candidates.get(ordinal) else {
        let found = match candidates.len() {
            0 => format!("none of that kind was found. {remedy}"),
            count => format!("the last of that kind is `{kind}:{}`", count - 1),
        };
        return Err(Error::new(ErrorKind::DeviceUnavailable, format!("there is no device `{name}`: {found}")));
    };
    candidate.open()
}
