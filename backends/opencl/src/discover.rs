//! Lists the OpenCL devices, and reads their limits.

use foldwork_core::internal::Description;
use foldwork_core::{Error, ErrorKind, Result};
use foldwork_gpu::{Dialect, Gpu, Target};
use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::device::{self, Device};
use opencl3::platform::get_platforms;

use crate::{OpenCl, check};

/// The vendor's PCI id.
const NVIDIA: u32 = 0x10de;

/// A device that has not been opened.
pub struct Found {
    device: Device,
    /// Whether it is a GPU.
    pub is_gpu: bool,
}

/// The devices of all platforms, GPUs first. A machine without a loader or a driver has none.
pub fn find() -> Vec<Found> {
    let platforms = get_platforms().unwrap_or_default();
    let devices =
        platforms.iter().flat_map(|platform| platform.get_devices(device::CL_DEVICE_TYPE_ALL).unwrap_or_default());
    let is_gpu = |device: &Device| device.dev_type().is_ok_and(|kind| kind & device::CL_DEVICE_TYPE_GPU != 0);
    let mut found: Vec<Found> =
        devices.map(Device::new).map(|device| Found { is_gpu: is_gpu(&device), device }).collect();
    found.sort_by_key(|found| !found.is_gpu);
    found
}

impl Found {
    /// Opens the device under the name `opencl:ordinal`.
    pub fn open(&self, ordinal: usize) -> Result<Gpu<OpenCl>> {
        let name = format!("opencl:{ordinal}");
        let hardware = self.device.name().unwrap_or_default().trim().to_owned();
        let unusable =
            |cause| Error::new(ErrorKind::DeviceUnavailable, format!("{name} ({hardware}) cannot be used: {cause}"));
        self.driver(name.clone(), hardware.clone()).map(Gpu::new).map_err(unusable)
    }

    fn driver(&self, name: String, mut hardware: String) -> Result<OpenCl> {
        const QUERY: &str = "query the device";
        let device = self.device;
        let version = check(QUERY, device.version())?;
        let lacks = if version.starts_with("OpenCL 1.0") || version.starts_with("OpenCL 1.1") {
            Some("OpenCL 1.2; install a newer driver")
        } else if !check(QUERY, device.compiler_available())? {
            Some("a compiler; install the vendor's full OpenCL runtime")
        } else if !check(QUERY, device.endian_little())? {
            Some("little-endian numbers")
        } else {
            None
        };
        if let Some(lacks) = lacks {
            return Err(Error::new(ErrorKind::DeviceUnavailable, format!("it lacks {lacks}")));
        }

        let single = check(QUERY, device.single_fp_config())?;
        let rounds_correctly = single & device::CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT != 0;
        for (holds, shortfall) in [
            (rounds_correctly, "f32 division and square root are approximate"),
            (single & device::CL_FP_DENORM != 0, "f32 subnormals are flushed"),
        ] {
            if !holds {
                hardware += &format!("; {shortfall}, so bits may differ");
            }
        }
        let max_threads =
            check(QUERY, device.max_work_group_size())?.min(check(QUERY, device.max_work_item_sizes())?[0]).min(1024);
        let target = Target {
            dialect: Dialect::OpenCl,
            max_threads: max_threads as u32,
            // Many drivers count a launch's threads in 32 bits.
            max_groups: (1 << 31) / max_threads.min(256) as u64,
            shared_bytes: check(QUERY, device.local_mem_size())? as usize,
            max_args: check(QUERY, device.max_parameter_size())? / 8,
            orders_zeros: check(QUERY, device.vendor_id())? == NVIDIA,
        };
        let has_f64 = device.double_fp_config().is_ok_and(|config| config != 0);
        let memory = check(QUERY, device.global_mem_size())? as usize;
        let context = check("open the device", Context::from_device(&device))?;
        Ok(OpenCl {
            description: Description { name, hardware, is_gpu: self.is_gpu, has_f64, memory },
            target,
            build_options: if rounds_correctly {
                "-cl-std=CL1.2 -w -cl-fp32-correctly-rounded-divide-sqrt"
            } else {
                "-cl-std=CL1.2 -w"
            },
            max_allocation: check(QUERY, device.max_mem_alloc_size())? as usize,
            allocated: Default::default(),
            queue: check("create a queue", CommandQueue::create_default(&context, 0))?,
            context,
        })
    }
}
