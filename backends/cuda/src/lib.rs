//! Foldwork's CUDA driver. It loads `libcuda` and NVRTC at run time, and works in each device's primary context.

mod api;
mod blas;
mod context;
mod driver;
mod foreign;
mod graph;
mod link;
mod memory;
mod module;
mod nvrtc;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use api::driver::attribute;
use api::output;
use blas::Blas;
use context::Context;
pub use driver::count;
use driver::{check, cuda, text};
use foldwork_core::internal::ir::Ty;
use foldwork_core::internal::{Blocks, Description, Purpose, Span};
use foldwork_core::{DeviceKind, Error, ErrorKind, Result};
use foldwork_gpu::{Action, Dialect, Driver, Gpu, Linked, Target, USUAL_WATCHDOG};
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
    is_gpu: true,
    has_tensor_cores: true,
    units: 1,
    watchdog: None,
};

const MAILBOX_BYTES: usize = 4096;

fn unavailable(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::DeviceUnavailable, cause)
}

/// One CUDA device.
pub struct Cuda {
    description: Description,
    target: Target,
    context: Arc<Context>,
    compiler: Compiler,
    /// Such as 12040 for CUDA 12.4.
    driver_version: i32,
    /// It is loaded when it is first wanted, if there is one that starts.
    blas: OnceLock<Option<Blas>>,
    /// Small reads pass through it. The driver waits for a copy to ordinary memory itself, so that takes two waits.
    mailbox: Mutex<Option<Stage>>,
}

/// Opens the device `ordinal`, which must be below [`count`]. It takes no context yet.
pub fn open(ordinal: usize) -> Result<Gpu<Cuda>> {
    const QUERY: &str = "query the device";
    let mut name = [0; 256];
    // SAFETY: the pointers are to locals, and the name has the room that is given.
    let (device, memory, driver_version) = unsafe {
        let device = check("find the device", output(|device| cuda().cuDeviceGet(device, ordinal as i32)))?;
        check("name the device", cuda().cuDeviceGetName(name.as_mut_ptr(), name.len() as i32, device))?;
        let memory = check(QUERY, output(|bytes| cuda().cuDeviceTotalMem_v2(bytes, device)))?;
        (device, memory, check("query its version", output(|version| cuda().cuDriverGetVersion(version)))?)
    };
    // SAFETY: the pointer is to a local.
    let query =
        |attribute| check(QUERY, output(|value| unsafe { cuda().cuDeviceGetAttribute(value, attribute, device) }));
    let ([major, minor], hardware) = (attribute::COMPUTE_CAPABILITY.map(query), text(&name));
    let compiler = Compiler::for_driver(10 * major? + minor?, driver_version / 1000)
        .map_err(|cause| unavailable(format!("cuda:{ordinal} ({hardware}) cannot be used: {cause}")))?;
    let target = Target {
        has_tensor_cores: compiler.architecture() >= 90,
        units: query(attribute::MULTIPROCESSOR_COUNT)? as u32,
        watchdog: (query(attribute::KERNEL_EXEC_TIMEOUT)? != 0).then_some(USUAL_WATCHDOG),
        ..TARGET
    };
    let description = Description {
        name: format!("cuda:{ordinal}"),
        hardware,
        kind: DeviceKind::Cuda,
        is_gpu: true,
        has_f64: true,
        memory,
        largest_buffer: memory,
    };
    let (context, (blas, mailbox)) = (Arc::new(Context::new(device)), Default::default());
    Ok(Gpu::new(Cuda { description, target, context, compiler, driver_version, blas, mailbox }))
}

impl Cuda {
    /// A lack of memory is not kept, since some may be freed before the next try.
    fn blas(&self) -> Result<Option<&Blas>> {
        let load = || Blas::new(&self.context, self.compiler.version()).map(|new| self.blas.get_or_init(|| new));
        self.blas.get().map_or_else(load, Ok).map(Option::as_ref)
    }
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
        self.target
    }

    fn readiness(&self, purpose: Purpose) -> Result<()> {
        self.context.readiness(purpose)
    }

    fn allocate(&self, bytes: usize) -> Result<Memory> {
        Memory::new(&self.context, bytes)
    }

    fn upload(&self, to: &Memory, bytes: &[u8]) -> Result<()> {
        let (stream, to) = (self.context.enter()?, to.range(0, bytes.len()));
        // SAFETY: the range is checked, and `bytes` outlives the copy because of the wait.
        check("copy to the device", unsafe { cuda().cuMemcpyHtoDAsync_v2(to, bytes.as_ptr(), bytes.len(), stream) })?;
        self.wait()
    }

    fn fill(&self, memory: &Memory, words: Range<usize>, value: u32) -> Result<()> {
        let (stream, first) = (self.context.enter()?, memory.range(4 * words.start, 4 * words.len()));
        // SAFETY: the range is checked.
        check("clear memory", unsafe { cuda().cuMemsetD32Async(first, value, words.len(), stream) })
    }

    fn download(&self, from: &Memory, offset: usize, bytes: &mut [u8]) -> Result<()> {
        if bytes.len() <= MAILBOX_BYTES
            && let Some(mut mailbox) = self.mailbox.try_lock()
        {
            let stage = mailbox.take().map_or_else(|| self.stage(MAILBOX_BYTES), Ok)?;
            return mailbox
                .insert(stage)
                .fetch(Span { memory: from, offset, bytes: bytes.len() })
                .map(|got| bytes.copy_from_slice(got));
        }
        let (stream, from) = (self.context.enter()?, from.range(offset, bytes.len()));
        // SAFETY: the range is checked, and `bytes` outlives the copy because of the wait.
        check("copy from the device", unsafe {
            cuda().cuMemcpyDtoHAsync_v2(bytes.as_mut_ptr(), from, bytes.len(), stream)
        })?;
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
        check("copy on the device", unsafe { cuda().cuMemcpyDtoDAsync_v2(to, from, bytes, stream) })
    }

    fn toolchain(&self) -> String {
        format!("CUDA {}.{}\n{}", self.driver_version / 1000, self.driver_version % 1000 / 10, self.compiler)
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
        let mut function = module.function(name)?;
        function.starts_early =
            self.compiler.architecture() >= foldwork_gpu::FIRST_TO_WAIT && cuda().has_early_starts();
        // Launch bounds make the compiler fit the registers to the group.
        Ok((function, TARGET.max_threads))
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
        !matches!(self.blas(), Ok(None))
    }

    fn multiply(&self, ty: Ty, extent: ([usize; 4], Blocks), buffers: [&Memory; 3]) -> Result<()> {
        let blas = self.blas()?.ok_or_else(|| Error::new(ErrorKind::Driver, "cuBLAS does not start"))?;
        blas.multiply(ty, extent, buffers)
    }
}
