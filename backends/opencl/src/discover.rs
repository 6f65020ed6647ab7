//! Lists the OpenCL devices, and reads their limits.

use std::ffi::c_void;

use cl3::command_queue as commands;
use cl3::context::CL_CONTEXT_PLATFORM;
use foldwork_core::internal::{Description, Purpose};
use foldwork_core::{DeviceKind, Error, ErrorKind, Result};
use foldwork_gpu::{Dialect, Driver, Gpu, OnDemand, Target, USUAL_WATCHDOG};
use opencl3::device::{self, Device};
use opencl3::platform::{Platform, get_platforms};
use parking_lot::Mutex;

use crate::connection::{Connection, Origin, property, retained_queue};
use crate::{OpenCl, check};

/// A driver may add some local memory of its own to a kernel's.
const DRIVERS_LOCAL_BYTES: usize = 256;
/// `CL_GL_CONTEXT_KHR`.
pub(crate) const GL_CONTEXT: isize = 0x2008;

/// A device that has not been opened.
pub struct Found {
    device: Device,
    /// Whether it is a GPU.
    pub is_gpu: bool,
}

/// The devices of all platforms, GPUs first. A machine without a loader or a driver has none.
pub fn find() -> Vec<Found> {
    // PoCL tells a second thread that it has no devices while the first is still starting it.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    let platforms = get_platforms().unwrap_or_default();
    let devices =
        platforms.iter().flat_map(|platform| platform.get_devices(device::CL_DEVICE_TYPE_ALL).unwrap_or_default());
    let mut found: Vec<Found> = devices.map(Device::new).map(Found::new).collect();
    found.sort_by_key(|found| !found.is_gpu);
    found
}

/// Opens the device of a queue that other code made, to work on that queue.
///
/// # Safety
/// `queue` must be a `cl_command_queue`.
pub unsafe fn on_queue(queue: *mut c_void) -> Result<Gpu<OpenCl>> {
    // SAFETY: the contract is the same.
    let queue = unsafe { retained_queue(queue) }?;
    let properties =
        check("query a queue", commands::get_command_queue_info(queue.get(), commands::CL_QUEUE_PROPERTIES))?;
    if properties.to_ulong() & commands::CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE != 0 {
        return Err(Error::new(ErrorKind::InvalidArgument, "Foldwork needs a queue that runs its work in order"));
    }
    let found = Found::new(Device::new(property(&queue, commands::CL_QUEUE_DEVICE)?));
    found.open_with("opencl".into(), Origin::Queue(queue))
}

impl OpenCl {
    /// The same device in a new context, which shares with an OpenGL context. `display` is the name and the value of
    /// the property that says where that lives.
    ///
    /// # Safety
    /// The handles must be of their kinds.
    pub unsafe fn sharing(&self, context: *mut c_void, display: (isize, *mut c_void)) -> Result<Gpu<Self>> {
        const QUERY: &str = "query the device";
        let found = Found::new(self.device);
        if !check(QUERY, found.device.extensions())?.split(' ').any(|name| name == "cl_khr_gl_sharing") {
            return Err(Error::new(
                ErrorKind::Unsupported,
                format!("{} lacks cl_khr_gl_sharing", self.description.name),
            ));
        }
        let platform = check(QUERY, found.device.platform())?;
        let pairs = [(GL_CONTEXT, context), display, (CL_CONTEXT_PLATFORM, platform)];
        let properties: Vec<isize> =
            pairs.into_iter().flat_map(|(name, value)| [name, value as isize]).chain([0]).collect();
        found.open_with(self.description.name.clone(), Origin::New(properties))
    }
}

/// The ways in which `f32` arithmetic with these flags departs from IEEE 754.
fn inexactness(single: u64) -> impl Iterator<Item = &'static str> {
    let needs = [
        (device::CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT, "f32 division and square root are approximate"),
        (device::CL_FP_DENORM, "f32 subnormals are flushed"),
        // The embedded profile allows both of these.
        (device::CL_FP_ROUND_TO_NEAREST, "f32 results are truncated"),
        (device::CL_FP_INF_NAN, "f32 has no infinities"),
    ];
    needs.into_iter().filter(move |(flag, _)| single & flag == 0).map(|(_, flaw)| flaw)
}

impl Found {
    fn new(device: Device) -> Self {
        Self { is_gpu: device.dev_type().is_ok_and(|kind| kind & device::CL_DEVICE_TYPE_GPU != 0), device }
    }

    /// The name that its driver gives it.
    pub fn hardware(&self) -> String {
        self.device.name().unwrap_or_default().trim().to_owned()
    }

    fn has_f64(&self) -> bool {
        self.device.double_fp_config().is_ok_and(|config| config != 0)
    }

    /// Why it cannot run every program with the bits of the other devices, if it cannot. This does not open it.
    pub fn shortfall(&self) -> Option<String> {
        // A device that cannot be queried fails to open, with that cause.
        let inexact = self.device.single_fp_config().into_iter().flat_map(inexactness);
        let flaws: Vec<&str> = (!self.has_f64()).then_some("it has no f64").into_iter().chain(inexact).collect();
        (!flaws.is_empty()).then(|| flaws.join(", and "))
    }

    /// Opens the device under the name `opencl:ordinal`. It takes no context yet.
    pub fn open(&self, ordinal: usize) -> Result<Gpu<OpenCl>> {
        self.open_with(format!("opencl:{ordinal}"), Origin::New(Vec::new()))
    }

    fn open_with(&self, name: String, origin: Origin) -> Result<Gpu<OpenCl>> {
        let (hardware, is_plain) =
            (self.hardware(), matches!(&origin, Origin::New(properties) if properties.is_empty()));
        let unusable =
            |cause| Error::new(ErrorKind::DeviceUnavailable, format!("{name} ({hardware}) cannot be used: {cause}"));
        // What other code has made is joined now, while it is as the caller says.
        let joined =
            |driver: OpenCl| if is_plain { Ok(driver) } else { driver.readiness(Purpose::Work).map(|()| driver) };
        self.driver(name.clone(), hardware.clone(), origin).and_then(joined).map(Gpu::new).map_err(unusable)
    }

    /// Only NVIDIA's driver tells. Any other GPU is taken to have one, as Windows, macOS and Linux's drivers for AMD and Intel set.
    fn has_watchdog(&self) -> bool {
        self.device.compute_kernel_exec_timeout_nv().map_or(self.is_gpu, |flag| flag != 0)
    }

    fn driver(&self, name: String, mut hardware: String, origin: Origin) -> Result<OpenCl> {
        const QUERY: &str = "query the device";
        let device = self.device;
        let version = check(QUERY, device.version())?;
        let lacks = if version.starts_with("OpenCL 1.0") || version.starts_with("OpenCL 1.1") {
            Some("OpenCL 1.2; install a newer driver")
        } else if !check(QUERY, device.compiler_available())? {
            Some("a compiler; install the vendor's full OpenCL runtime")
        } else if !check(QUERY, device.available())? {
            Some("a working connection; it is reported as not available")
        } else if check(QUERY, device.profile())? != "FULL_PROFILE"
            && !check(QUERY, device.extensions())?.contains("cles_khr_int64")
        {
            Some("64-bit integers")
        } else if !check(QUERY, device.endian_little())? {
            Some("little-endian numbers")
        } else {
            None
        };
        if let Some(lacks) = lacks {
            return Err(Error::new(ErrorKind::DeviceUnavailable, format!("it lacks {lacks}")));
        }
        // The limit is Mesa's `LP_MAX_TGSI_LOOP_ITERATIONS`. A layer such as zink puts its own name in front.
        if hardware.contains("llvmpipe") {
            let cause = "llvmpipe stops a kernel's loops after 65,535 turns, which gives wrong results; for OpenCL on the \
                         CPU, install PoCL";
            return Err(Error::new(ErrorKind::DeviceUnavailable, cause));
        }

        let single = check(QUERY, device.single_fp_config())?;
        let rounds_correctly = single & device::CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT != 0;
        hardware.extend(inexactness(single).map(|flaw| format!("; {flaw}, so bits may differ")));
        let max_threads =
            check(QUERY, device.max_work_group_size())?.min(check(QUERY, device.max_work_item_sizes())?[0]).min(1024);
        let platform = Platform::new(check(QUERY, device.platform())?);
        let target = Target {
            dialect: Dialect::OpenCl,
            max_threads: max_threads as u32,
            // Many drivers count a launch's threads in 32 bits.
            max_groups: (1 << 31) / max_threads.min(256) as u64,
            shared_bytes: (check(QUERY, device.local_mem_size())? as usize).saturating_sub(DRIVERS_LOCAL_BYTES),
            longest_function: foldwork_gpu::LONGEST_FUNCTION,
            max_args: check(QUERY, device.max_parameter_size())? / 8,
            // The device's vendor is the card's, also under Mesa, PoCL or Microsoft's driver, whose compiler is Clang.
            is_nvidia: check(QUERY, platform.vendor())?.starts_with("NVIDIA"),
            is_gpu: self.is_gpu,
            has_tensor_cores: false,
            units: check(QUERY, device.max_compute_units())?,
            watchdog: self.has_watchdog().then_some(USUAL_WATCHDOG),
        };
        let memory = check(QUERY, device.global_mem_size())? as usize;
        let largest_buffer = memory.min(check(QUERY, device.max_mem_alloc_size())? as usize);
        let build_options = if rounds_correctly {
            "-cl-std=CL1.2 -w -cl-fp32-correctly-rounded-divide-sqrt"
        } else {
            "-cl-std=CL1.2 -w"
        };
        let platform_version = check(QUERY, platform.version())?;
        let toolchain =
            [&platform_version, &version, &check(QUERY, device.driver_version())?, &hardware, build_options].join("\n");
        Ok(OpenCl {
            description: Description {
                name,
                hardware,
                kind: DeviceKind::OpenCl,
                is_gpu: self.is_gpu,
                has_f64: self.has_f64(),
                memory,
                largest_buffer,
            },
            target,
            build_options,
            allocated: Default::default(),
            toolchain,
            device,
            connection: OnDemand::new(move || Connection::new(device, &origin, target.watchdog.is_some())),
        })
    }
}
