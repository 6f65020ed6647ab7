//! Foldwork's CUDA driver. It loads `libcuda` and NVRTC at run time, and works in each device's primary context.

mod blas;
mod context;
mod nvrtc;

use std::ffi::{CString, c_void};
use std::sync::{Arc, OnceLock};

use blas::Blas;
use context::{Context, check};
use cudarc::driver::sys::CUdevice_attribute as Attribute;
use cudarc::driver::{result as cuda, sys};
use foldwork_core::internal::Description;
use foldwork_core::internal::ir::Ty;
use foldwork_core::{Error, ErrorKind, Result};
use foldwork_gpu::{Dialect, Driver, Gpu, Target};
pub use nvrtc::Compiler;

/// The limits of every GPU that CUDA 12 and 13 support.
pub const TARGET: Target = Target {
    dialect: Dialect::Cuda,
    max_threads: 1024,
    max_groups: i32::MAX as u64,
    shared_bytes: 48 << 10,
    max_args: 512,
    orders_zeros: true,
};

fn unavailable(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::DeviceUnavailable, cause)
}

/// The number of CUDA devices. A missing or stub driver has none; one that is there but broken is an error.
pub fn count() -> Result<usize> {
    // SAFETY: this only tries to load NVIDIA's library.
    if !unsafe { sys::is_culib_present() } {
        return Ok(0);
    }
    match cuda::init().and_then(|()| cuda::device::get_count()) {
        Ok(count) => Ok(count as usize),
        Err(error) => match error.0 {
            sys::CUresult::CUDA_ERROR_NO_DEVICE | sys::CUresult::CUDA_ERROR_STUB_LIBRARY => Ok(0),
            code => Err(unavailable(format!(
                "the NVIDIA driver does not start ({code:?}); reinstall it, or reboot after an update"
            ))),
        },
    }
}

/// One CUDA device.
pub struct Cuda {
    description: Description,
    context: Arc<Context>,
    compiler: Compiler,
    /// It is loaded when it is first wanted.
    blas: OnceLock<Result<Blas>>,
}

/// Opens the device `ordinal`, which must be below [`count`].
pub fn open(ordinal: usize) -> Result<Gpu<Cuda>> {
    let device = check("find the device", cuda::device::get(ordinal as i32))?;
    let hardware = check("name the device", cuda::device::get_name(device))?;
    let unusable = |cause: Error| unavailable(format!("cuda:{ordinal} ({hardware}) cannot be used: {cause}"));
    // SAFETY: `device` came from the driver.
    let attribute = |attribute| check("query the device", unsafe { cuda::device::get_attribute(device, attribute) });
    let architecture = 10 * attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
        + attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
    let mut version = 0;
    // SAFETY: the pointer is to a local.
    check("query its version", unsafe { sys::cuDriverGetVersion(&mut version) }.result())?;
    let compiler = Compiler::new(architecture).map_err(unusable)?;
    compiler.suits_driver(version / 1000).map_err(unusable)?;
    let context = Arc::new(Context::new(device).map_err(unusable)?);
    // SAFETY: `device` came from the driver.
    let memory = check("query the device", unsafe { cuda::device::total_mem(device) })?;
    let description = Description { name: format!("cuda:{ordinal}"), hardware, is_gpu: true, has_f64: true, memory };
    Ok(Gpu::new(Cuda { description, context, compiler, blas: OnceLock::new() }))
}

/// An allocation on a CUDA device.
pub struct Memory {
    pointer: sys::CUdeviceptr,
    bytes: usize,
    context: Arc<Context>,
}

impl Memory {
    fn range(&self, offset: usize, bytes: usize) -> sys::CUdeviceptr {
        assert!(offset + bytes <= self.bytes, "a copy leaves its buffer");
        self.pointer + offset as u64
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: the pointer is ours and the stream has finished with it. A failure leaves nothing to do.
        let _ = self.context.wait().map(|()| unsafe { cuda::free_sync(self.pointer) });
    }
}

struct Module {
    handle: sys::CUmodule,
    context: Arc<Context>,
}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: the module is ours and the stream has finished with it. A failure leaves nothing to do.
        let _ = self.context.wait().map(|()| unsafe { cuda::module::unload(self.handle) });
    }
}

// SAFETY: the driver's handles may be used from any thread that has made the context current.
unsafe impl Send for Module {}
// SAFETY: as above, and the driver does its own locking.
unsafe impl Sync for Module {}

/// A kernel that is loaded on a CUDA device.
pub struct Function {
    handle: sys::CUfunction,
    _module: Arc<Module>,
}

// SAFETY: as for `Module`.
unsafe impl Send for Function {}
// SAFETY: as for `Module`.
unsafe impl Sync for Function {}

impl Driver for Cuda {
    type Memory = Memory;
    type Function = Function;

    fn description(&self) -> &Description {
        &self.description
    }

    fn target(&self) -> Target {
        TARGET
    }

    fn allocate(&self, bytes: usize) -> Result<Memory> {
        self.context.enter()?;
        // SAFETY: the context is current.
        let pointer = check("allocate", unsafe { cuda::malloc_sync(bytes) })?;
        Ok(Memory { pointer, bytes, context: self.context.clone() })
    }

    fn upload(&self, to: &Memory, bytes: &[u8]) -> Result<()> {
        let stream = self.context.enter()?;
        // SAFETY: the range is checked, and `bytes` outlives the copy because of the wait.
        check("copy to the device", unsafe { cuda::memcpy_htod_async(to.range(0, bytes.len()), bytes, stream) })?;
        self.wait()
    }

    fn clear(&self, memory: &Memory, words: usize) -> Result<()> {
        let stream = self.context.enter()?;
        // SAFETY: the range is checked.
        check("clear memory", unsafe { cuda::memset_d8_async(memory.range(0, 4 * words), 0, 4 * words, stream) })
    }

    fn download(&self, from: &Memory, bytes: &mut [u8]) -> Result<()> {
        let (stream, from) = (self.context.enter()?, from.range(0, bytes.len()));
        // SAFETY: the range is checked, and `bytes` outlives the copy because of the wait.
        check("copy from the device", unsafe { cuda::memcpy_dtoh_async(bytes, from, stream) })?;
        self.wait()
    }

    fn copy(&self, from: (&Memory, usize), to: (&Memory, usize), bytes: usize) -> Result<()> {
        let (stream, from, to) = (self.context.enter()?, from.0.range(from.1, bytes), to.0.range(to.1, bytes));
        // SAFETY: both ranges are checked.
        check("copy on the device", unsafe { cuda::memcpy_dtod_async(to, from, bytes, stream) })
    }

    fn compile(&self, source: &str, names: &[&str]) -> Result<Vec<(Function, u32)>> {
        let image = self.compiler.compile(source)?;
        self.context.enter()?;
        // SAFETY: the image is NVRTC's whole output.
        let handle = check("load a kernel", unsafe { cuda::module::load_data(image.as_ptr().cast()) })?;
        let module = Arc::new(Module { handle, context: self.context.clone() });
        let function = |&name: &&str| {
            let name = CString::new(name).expect("a kernel's name has no zero byte");
            // SAFETY: the module is loaded.
            let handle = check("find a kernel", unsafe { cuda::module::get_function(module.handle, name) })?;
            // Launch bounds make the compiler fit the registers to the group.
            Ok((Function { handle, _module: module.clone() }, TARGET.max_threads))
        };
        names.iter().map(function).collect()
    }

    unsafe fn launch(
        &self,
        function: &Function,
        groups: u64,
        threads: u32,
        buffers: &[&Memory],
        words: &[u64],
    ) -> Result<()> {
        let stream = self.context.enter()?;
        let args = buffers.iter().map(|buffer| &buffer.pointer).chain(words);
        let mut args: Vec<*mut c_void> = args.map(|arg| std::ptr::from_ref(arg).cast_mut().cast()).collect();
        // SAFETY: the caller vouches for the arguments, which the driver copies before it returns.
        check("launch a kernel", unsafe {
            cuda::launch_kernel(function.handle, (groups as u32, 1, 1), (threads, 1, 1), 0, stream, &mut args)
        })
    }

    fn wait(&self) -> Result<()> {
        self.context.wait()
    }

    fn can_multiply(&self) -> bool {
        Blas::is_present()
    }

    fn multiply(&self, ty: Ty, shape: [usize; 4], buffers: [&Memory; 3]) -> Result<()> {
        self.blas
            .get_or_init(|| Blas::new(self.context.clone()))
            .as_ref()
            .map_err(Error::clone)?
            .multiply(ty, shape, buffers)
    }
}
