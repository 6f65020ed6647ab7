//! Foldwork's CUDA driver. It loads `libcuda` and NVRTC at run time, and works in each device's primary context.

mod blas;
mod context;
mod foreign;
mod graph;
mod link;
mod memory;
mod module;
mod nvrtc;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use blas::Blas;
use context::{Context, check};
use cudarc::driver::sys::CUdevice_attribute as Attribute;
use cudarc::driver::{result as cuda, sys};
use foldwork_core::internal::ir::Ty;
use foldwork_core::internal::{Blocks, Description, Span};
use foldwork_core::{DeviceKind, Error, ErrorKind, Result};
use foldwork_gpu::{Action, Dialect, Driver, Gpu, Linked, Target};
use graph::Graph;
pub use memory::Memory;
use memory::Stage;
use module::{Function, Module};
pub use nvrtc::Compiler;
use parking_lot::Mutex;

/// The limits of every GPU that CUDA 12 and 13 support, with the tensor cores of `sm_90` and later.
pub const TARGET: Target = Target {
    dialect: Dialect::Cuda,
    max_threads: 1024,
    max_groups: i32::MAX as u64,
    shared_bytes: 48 << 10,
    max_args: 512,
    longest_function: foldwork_gpu::LONGEST_FUNCTION,
    is_nvidia: true,
    has_tensor_cores: true,
};

const MAILBOX_BYTES: usize = 4096;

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
    /// Such as 12040 for CUDA 12.4.
    driver_version: i32,
    /// It is loaded when it is first wanted.
    blas: OnceLock<Blas>,
    /// Small reads pass through it. The driver waits for a copy to ordinary memory itself, so that takes two waits.
    mailbox: Mutex<Stage>,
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
    let mailbox = Mutex::new(Stage::new(&context, MAILBOX_BYTES).map_err(unusable)?);
    // SAFETY: `device` came from the driver.
    let memory = check("query the device", unsafe { cuda::device::total_mem(device) })?;
    let description = Description {
        name: format!("cuda:{ordinal}"),
        hardware,
        kind: DeviceKind::Cuda,
        is_gpu: true,
        has_f64: true,
        memory,
        largest_buffer: memory,
    };
    Ok(Gpu::new(Cuda { description, context, compiler, driver_version: version, blas: OnceLock::new(), mailbox }))
}

impl Driver for Cuda {
    type Memory = Memory;
    type Stage = Stage;
    type Module = Arc<Module>;
    type Function = Function;

    fn description(&self) -> &Description {
        &self.description
    }

    fn target(&self) -> Target {
        Target { has_tensor_cores: self.compiler.architecture() >= 90, ..TARGET }
    }

    fn allocate(&self, bytes: usize) -> Result<Memory> {
        Memory::new(&self.context, bytes)
    }

    fn upload(&self, to: &Memory, bytes: &[u8]) -> Result<()> {
        let stream = self.context.enter()?;
        // SAFETY: the range is checked, and `bytes` outlives the copy because of the wait.
        check("copy to the device", unsafe { cuda::memcpy_htod_async(to.range(0, bytes.len()), bytes, stream) })?;
        self.wait()
    }

    fn fill(&self, memory: &Memory, words: Range<usize>, value: u32) -> Result<()> {
        let (stream, first) = (self.context.enter()?, memory.range(4 * words.start, 4 * words.len()));
        // SAFETY: the range is checked.
        check("clear memory", unsafe { sys::cuMemsetD32Async(first, value, words.len(), stream) }.result())
    }

    fn download(&self, from: &Memory, offset: usize, bytes: &mut [u8]) -> Result<()> {
        if bytes.len() <= MAILBOX_BYTES
            && let Some(mut mailbox) = self.mailbox.try_lock()
        {
            return mailbox
                .fetch(Span { memory: from, offset, bytes: bytes.len() })
                .map(|got| bytes.copy_from_slice(got));
        }
        let (stream, from) = (self.context.enter()?, from.range(offset, bytes.len()));
        // SAFETY: the range is checked, and `bytes` outlives the copy because of the wait.
        check("copy from the device", unsafe { cuda::memcpy_dtoh_async(bytes, from, stream) })?;
        self.wait()
    }

    fn stage(&self, bytes: usize) -> Result<Stage> {
        Stage::new(&self.context, bytes)
    }

    fn send(&self, stage: &mut Stage, to: &[Span<Memory>]) -> Result<()> {
        stage.copy(to, true)
    }

    fn receive(&self, stage: &mut Stage, from: &[Span<Memory>]) -> Result<()> {
        stage.copy(from, false)
    }

    fn copy(&self, from: (&Memory, usize), to: (&Memory, usize), bytes: usize) -> Result<()> {
        let (stream, from, to) = (self.context.enter()?, from.0.range(from.1, bytes), to.0.range(to.1, bytes));
        // SAFETY: both ranges are checked.
        check("copy on the device", unsafe { cuda::memcpy_dtod_async(to, from, bytes, stream) })
    }

    fn toolchain(&self) -> String {
        self.compiler.to_string()
    }

    fn compile(&self, source: &str, _: bool) -> Result<(Arc<Module>, Option<Vec<u8>>)> {
        let mut objects = self.compiler.compile_units(source)?;
        // A driver that is older than NVRTC may not link its objects. Then the whole is compiled, which takes longer.
        let warn = |error: &Error| tracing::warn!(target: "foldwork", %error, "a long kernel is compiled whole");
        let linked =
            (!objects.is_empty()).then(|| link::link(&self.context, &mut objects).inspect_err(warn).ok()).flatten();
        let image = linked.map_or_else(|| self.compiler.compile(source), Ok)?;
        // SAFETY: the image is the whole output of NVRTC or the linker.
        Ok((unsafe { self.load(&image) }?, Some(image)))
    }

    unsafe fn load(&self, image: &[u8]) -> Result<Arc<Module>> {
        // SAFETY: the caller vouches that it is NVRTC's whole output.
        unsafe { Module::load(&self.context, image) }
    }

    fn function(&self, module: &Arc<Module>, name: &str) -> Result<(Function, u32)> {
        // Launch bounds make the compiler fit the registers to the group.
        Ok((module.function(name)?, TARGET.max_threads))
    }

    unsafe fn launch(
        &self,
        function: &Function,
        groups: u64,
        threads: u32,
        buffers: &[&Memory],
        words: &[u64],
    ) -> Result<()> {
        let args = buffers.iter().map(|buffer| &buffer.pointer).chain(words).map(|arg| std::ptr::from_ref(arg).cast());
        // SAFETY: the caller vouches for the arguments.
        unsafe { function.launch([groups as u32, 1, 1], [threads, 1, 1], args) }
    }

    unsafe fn link(&self, actions: &mut dyn Iterator<Item = Action<Self>>) -> Result<Option<Linked>> {
        // SAFETY: the caller vouches for the actions.
        let graph = unsafe { Graph::new(&self.context, actions) }?;
        Ok(Some(Box::new(move || graph.launch())))
    }

    fn wait(&self) -> Result<()> {
        self.context.wait()
    }

    fn can_multiply(&self) -> bool {
        Blas::is_present()
    }

    fn multiply(&self, ty: Ty, extent: ([usize; 4], Blocks), buffers: [&Memory; 3]) -> Result<()> {
        // A failure is not kept, since memory may be freed before the next try.
        let blas = match self.blas.get() {
            Some(blas) => blas,
            None => Blas::new(self.context.clone()).map(|new| self.blas.get_or_init(|| new))?,
        };
        blas.multiply(ty, extent, buffers)
    }
}
