//! Finds the devices.
//!
//! Drivers are loaded at run time, so one binary runs on a machine that has none and finds a GPU where there is one.
//! Each device is opened once, on first use, and the same name always gives the same device.

mod filter;

use std::fmt::Display;
use std::sync::{Arc, LazyLock, Once, OnceLock};
use std::time::Duration;

pub use filter::Filter;
use foldwork_core::internal::Purpose;
use foldwork_gpu::{DiskCache, Driver, Gpu};

use crate::{Device, DeviceKind, Error, ErrorKind, Result};

/// The device of `gpu`, with the disk cache and the watchdog that the environment asks for.
pub(crate) fn configured<D: Driver>(mut gpu: Gpu<D>) -> Device {
    static CACHE: LazyLock<Option<DiskCache>> = LazyLock::new(DiskCache::from_environment);
    static WATCHDOG: LazyLock<Option<u64>> = LazyLock::new(|| {
        let value = std::env::var_os("FOLDWORK_WATCHDOG_MS").filter(|value| !value.is_empty())?;
        let complain = |_: &_| {
            eprintln!("foldwork: FOLDWORK_WATCHDOG_MS is {value:?}, which is no whole number, so it is ignored")
        };
        value.to_string_lossy().trim().parse().inspect_err(complain).ok()
    });
    gpu.cache = CACHE.clone();
    if let Some(milliseconds) = *WATCHDOG {
        gpu.target.watchdog = (milliseconds > 0).then(|| Duration::from_millis(milliseconds));
    }
    Device::new(Arc::new(gpu))
}

/// A device that is present, and is opened when it is first wanted.
struct Candidate {
    is_gpu: bool,
    /// Why it is no default, if it lacks `f64` or exact arithmetic.
    shortfall: Option<String>,
    open: Box<dyn Fn() -> Result<Device> + Send + Sync>,
    opened: OnceLock<Result<Device>>,
    complaint: Once,
}

impl Candidate {
    fn new(is_gpu: bool, open: impl Fn() -> Result<Device> + Send + Sync + 'static) -> Self {
        Self { is_gpu, shortfall: None, open: Box::new(open), opened: OnceLock::new(), complaint: Once::new() }
    }

    /// The device, which has no context until it is ready for work.
    fn open(&self) -> Result<Device> {
        self.opened.get_or_init(&self.open).clone()
    }

    fn ready(&self, purpose: Purpose) -> Result<Device> {
        let device = self.open()?;
        let unusable = |cause| Error::new(ErrorKind::DeviceUnavailable, format!("{device} cannot be used: {cause}"));
        device.backend().readiness(purpose).map_err(unusable).map(|()| device)
    }

    /// Says why it is passed over, in one line on standard error, once.
    fn complain(&self, cause: impl Display) {
        self.complaint.call_once(|| eprintln!("foldwork: {cause}"));
    }

    /// The device, or else a complaint.
    fn usable(&self, purpose: Purpose) -> Option<Device> {
        self.ready(purpose).inspect_err(|error| self.complain(error)).ok()
    }

    /// The device if any program runs on it with the same bits, or else a complaint.
    fn sound(&self) -> Option<Device> {
        let Some(shortfall) = &self.shortfall else { return self.usable(Purpose::Work) };
        // It is tried first, since naming a device that cannot be used would be no remedy.
        self.usable(Purpose::List)?;
        self.complain(shortfall);
        None
    }
}

/// A kind of driver. It is loaded when its candidates are first wanted.
struct Interface {
    kind: DeviceKind,
    remedy: &'static str,
    candidates: LazyLock<Vec<Candidate>>,
}

impl Interface {
    fn absence(&self) -> Option<Error> {
        let cause = || format!("no `{}` device was found. {}", self.kind, self.remedy);
        self.candidates.is_empty().then(|| Error::new(ErrorKind::DeviceUnavailable, cause()))
    }
}

/// The best first.
static INTERFACES: [&Interface; 2] = [&CUDA, &OPENCL];

static CUDA: Interface = Interface {
    kind: DeviceKind::Cuda,
    remedy: "CUDA needs an NVIDIA GPU and its driver",
    candidates: LazyLock::new(|| match foldwork_cuda::count() {
        Ok(count) => (0..count).map(|k| Candidate::new(true, move || foldwork_cuda::open(k).map(configured))).collect(),
        Err(error) => vec![Candidate::new(true, move || Err(error.clone()))],
    }),
};

static OPENCL: Interface = Interface {
    kind: DeviceKind::OpenCl,
    remedy: "OpenCL needs a loader (libOpenCL) and a vendor's driver or PoCL",
    candidates: LazyLock::new(|| foldwork_opencl::find().into_iter().enumerate().map(opencl_candidate).collect()),
};

fn opencl_candidate((ordinal, found): (usize, foldwork_opencl::Found)) -> Candidate {
    let name = format!("opencl:{ordinal}");
    let shortfall = found.shortfall().map(|flaws| {
        format!(
            "{name} ({}) is passed over: {flaws}. To use it anyway, name it, as in FOLDWORK_DEVICE={name}",
            found.hardware()
        )
    });
    Candidate { shortfall, ..Candidate::new(found.is_gpu, move || found.open(ordinal).map(configured)) }
}

/// The CPU. It works on the current rayon pool.
pub fn cpu() -> Device {
    static CPU: LazyLock<Device> = LazyLock::new(|| Device::new(Arc::new(foldwork_cpu::Cpu::default())));
    CPU.clone()
}

/// The device that the environment variable `FOLDWORK_DEVICE` names, as for [`named`]. Without it: a CUDA GPU, else
/// an OpenCL GPU, else the CPU.
///
/// It passes over a GPU that is unusable, or that lacks `f64` or exact arithmetic. One line on standard error then says
/// why, and what to do.
pub fn best() -> Result<Device> {
    from_environment().unwrap_or_else(|| Ok(nth_gpu(0).unwrap_or_else(cpu)))
}

/// The device that `FOLDWORK_DEVICE` names, if it is set.
pub(crate) fn from_environment() -> Option<Result<Device>> {
    let name = std::env::var_os("FOLDWORK_DEVICE").filter(|name| !name.is_empty())?;
    Some(named(&name.to_string_lossy()).map_err(|error| Error::new(error.kind(), format!("FOLDWORK_DEVICE: {error}"))))
}

/// Counting round the GPUs of the best interface that has a sound one, the first sound one from `position` on.
pub(crate) fn nth_gpu(position: usize) -> Option<Device> {
    INTERFACES.into_iter().find_map(|interface| {
        let gpus: Vec<&Candidate> = interface.candidates.iter().filter(|found| found.is_gpu).collect();
        (position..position + gpus.len()).find_map(|k| gpus[k % gpus.len()].sound())
    })
}

/// Every usable device: the CPU, then the CUDA devices, then the OpenCL devices. Those that [`best`] passes over for
/// their arithmetic are among them. Each is tried, but holds nothing of its GPU until it is used.
pub fn all() -> Vec<Device> {
    let candidates = INTERFACES.into_iter().flat_map(|interface| interface.candidates.iter());
    [cpu()].into_iter().chain(candidates.filter_map(|candidate| candidate.usable(Purpose::List))).collect()
}

/// The device called `name`: `cpu`, `cuda`, `opencl`, or one of the last two with a number, as in `cuda:1`. Without
/// a number it is the first. OpenCL's GPUs are numbered before its other devices.
///
/// A device that is missing or unusable is an error. No other takes its place.
pub fn named(name: &str) -> Result<Device> {
    let unknown = || {
        let kinds: String = INTERFACES.iter().map(|interface| format!("`{}`, ", interface.kind)).collect();
        let cause = format!("`{name}` is not the name of a device; use `cpu`, {kinds}or a number as in `cuda:1`");
        Error::new(ErrorKind::DeviceUnavailable, cause)
    };
    let lowered = name.trim().to_ascii_lowercase();
    let (kind, ordinal) = lowered.split_once(':').unwrap_or((&lowered, "0"));
    let ordinal: usize = ordinal.parse().map_err(|_| unknown())?;
    if (kind, ordinal) == ("cpu", 0) {
        return Ok(cpu());
    }
    let Interface { candidates, remedy, .. } =
        INTERFACES.into_iter().find(|found| found.kind.to_string() == kind).ok_or_else(unknown)?;
    let Some(candidate) = candidates.get(ordinal) else {
        let found = match candidates.len() {
            0 => format!("none of that kind was found. {remedy}"),
            count => format!("the last of that kind is `{kind}:{}`", count - 1),
        };
        return Err(Error::new(ErrorKind::DeviceUnavailable, format!("there is no device `{name}`: {found}")));
    };
    candidate.ready(Purpose::Work)
}
