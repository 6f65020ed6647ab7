//! The few things that differ between GPU interfaces, and the back end made of them.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use foldwork_core::internal::ir::Ty;
use foldwork_core::internal::{
    Backend, Blocks, Command, Compiled, Description, Kernel, Leg, Memory, Purpose, Replay, Span, Steps, Teams,
    TileShape, Unfused,
};
use foldwork_core::{Error, ErrorKind, Result};

use crate::replay::{Action, Linked, Recorded};
use crate::staging::Staging;
use crate::{DiskCache, program, skeleton};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Cuda,
    /// OpenCL C 1.2.
    OpenCl,
}

/// The [`longest_function`](Target::longest_function) that suits the vendors' compilers, which take about twenty seconds for it.
pub const LONGEST_FUNCTION: usize = 24_000;

/// From this architecture on, each CUDA entry itself waits for the kernel before it, so its driver may start it early.
pub const FIRST_TO_WAIT: i32 = 90;

/// What to tell a user after a failure that a device does not recover from.
pub const DEVICE_IS_LOST: &str =
    "The device's arrays are lost, and it takes no more work; restart the process, or use another device";

/// A device's language and limits.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    pub dialect: Dialect,
    /// The most threads in a group.
    pub max_threads: u32,
    /// The most groups in a launch.
    pub max_groups: u64,
    /// The most shared memory in a group, in bytes.
    pub shared_bytes: usize,
    /// The most kernel arguments, at eight bytes each.
    pub max_args: usize,
    /// An entry of more statements than this is cut into functions, so that it compiles in time.
    pub longest_function: usize,
    /// Whether the compiler is NVIDIA's. Its `fmin` and `fmax` order -0 below +0, and its division needs care.
    pub is_nvidia: bool,
    /// On a processor, OpenCL's `native_` functions may have only 12 bits, so they are not used.
    pub is_gpu: bool,
    /// Whether a warp can multiply tiles of `f64`. A device is probed before that is relied on.
    pub has_tensor_cores: bool,
    /// Its multiprocessors.
    pub units: u32,
    /// How long a launch may take, if the system stops longer ones.
    pub watchdog: Option<Duration>,
}

/// Allocates, copies, compiles, launches and waits, on one queue that runs its work in order.
/// The methods that [`Backend`] also has mean the same here.
pub trait Driver: Sized + Send + Sync + 'static {
    type Memory: Send + Sync + 'static;
    /// Host memory that the device can copy to and from directly.
    type Stage: AsMut<[u8]> + Send + 'static;
    type Module;
    type Function: Send + Sync + 'static;

    fn description(&self) -> &Description;
    fn target(&self) -> Target;

    fn readiness(&self, _purpose: Purpose) -> Result<()> {
        Ok(())
    }

    fn allocate(&self, bytes: usize) -> Result<Self::Memory>;
    fn upload(&self, to: &Self::Memory, bytes: &[u8]) -> Result<()>;
    /// Sets some of the `u32`s of a buffer to `value`, without waiting.
    fn fill(&self, memory: &Self::Memory, words: Range<usize>, value: u32) -> Result<()>;
    fn download(&self, from: &Self::Memory, offset: usize, bytes: &mut [u8]) -> Result<()>;

    fn stage(&self, bytes: usize) -> Result<Self::Stage>;

    /// Copies consecutive stretches of `stage` to the spans, apart from the queue, and waits for that.
    fn send(&self, stage: &mut Self::Stage, to: &[Span<Self::Memory>]) -> Result<()>;

    /// The inverse of [`send`](Self::send).
    fn receive(&self, stage: &mut Self::Stage, from: &[Span<Self::Memory>]) -> Result<()>;

    /// Copies between two buffers, each given with an offset in bytes.
    fn copy(&self, from: (&Self::Memory, usize), to: (&Self::Memory, usize), bytes: usize) -> Result<()>;

    /// All that decides what a source compiles to: the driver, the compiler, its options and the device.
    fn toolchain(&self) -> String;

    /// Compiles `source`. If `wants_image`, it also gives what [`load`](Self::load) takes, where the driver has that.
    fn compile(&self, source: &str, wants_image: bool) -> Result<(Self::Module, Option<Vec<u8>>)>;

    /// # Safety
    /// `image` must have come from [`compile`](Self::compile), with the same toolchain.
    unsafe fn load(&self, image: &[u8]) -> Result<Self::Module>;

    /// The function of this name, and the most threads that a group of it may have.
    fn function(&self, module: &Self::Module, name: &str) -> Result<(Self::Function, u32)>;

    /// Starts `groups` groups of `threads` threads.
    ///
    /// # Safety
    /// The function's arguments must be `buffers` and then `words`, and it must stay within the buffers.
    unsafe fn launch(
        &self,
        function: &Self::Function,
        groups: u64,
        threads: u32,
        buffers: &[&Self::Memory],
        words: &[u64],
    ) -> Result<()>;

    /// Joins `actions`, so that one call starts them all in order, if the driver can.
    ///
    /// # Safety
    /// Each must be sound whenever the result is called.
    unsafe fn link(&self, _actions: &mut dyn Iterator<Item = Action<Self>>) -> Result<Option<Linked>> {
        Ok(None)
    }

    fn wait(&self) -> Result<()>;

    /// Whether there is a library for [`multiply`](Self::multiply).
    fn can_multiply(&self) -> bool {
        false
    }

    /// Starts the products of row-major float matrices. The shape is `[batch, m, k, n]`, and the buffers are the left,
    /// the right and the result, which has a batch for each of the blocks.
    fn multiply(&self, _ty: Ty, _extent: ([usize; 4], Blocks), _buffers: [&Self::Memory; 3]) -> Result<()> {
        Err(Error::new(ErrorKind::Unsupported, "this driver has no library for matrix products"))
    }
}

/// The back end of a [`Driver`].
pub struct Gpu<D: Driver> {
    staging: Staging<D>,
    pub driver: Arc<D>,
    pub cache: Option<DiskCache>,
    /// The driver's own, unless the environment or a test has changed its limits.
    pub target: Target,
    /// Whether the tensor cores keep the bits, once they have been probed.
    pub(crate) has_exact_tiles: OnceLock<bool>,
    /// Whether the groups of the last large launch did, unless the host has waited since.
    pub(crate) went_forwards: Arc<AtomicBool>,
}

impl<D: Driver> Gpu<D> {
    pub fn new(driver: D) -> Self {
        let (target, has_exact_tiles) = (driver.target(), OnceLock::new());
        let (driver, went_forwards) = (Arc::new(driver), Arc::default());
        Self { staging: Staging::new(), cache: None, target, has_exact_tiles, went_forwards, driver }
    }
}

pub fn native<D: Driver>(memory: &Memory) -> &D::Memory {
    memory.downcast_ref().expect("a pipeline has buffers of one device")
}

impl<D: Driver> Backend for Gpu<D> {
    fn description(&self) -> &Description {
        self.driver.description()
    }

    fn driver(&self) -> String {
        let watchdog = self.target.watchdog.map(|limit| format!("a watchdog of {limit:?}"));
        Vec::from_iter(self.driver.toolchain().lines().map(str::trim).chain(watchdog.as_deref())).join("; ")
    }

    fn readiness(&self, purpose: Purpose) -> Result<()> {
        self.driver.readiness(purpose)
    }

    fn allocate(&self, bytes: usize) -> Result<Box<Memory>> {
        Ok(Box::new(self.driver.allocate(bytes)?))
    }

    fn upload(&self, to: &Memory, bytes: &[u8]) -> Result<()> {
        self.driver.upload(native::<D>(to), bytes)
    }

    fn clear(&self, memory: &Memory, words: usize) -> Result<()> {
        self.driver.fill(native::<D>(memory), 0..words, 0)
    }

    fn copy(&self, from: &Memory, to: &Memory, bytes: usize) -> Result<()> {
        self.driver.copy((native::<D>(from), 0), (native::<D>(to), 0), bytes)
    }

    fn download(&self, from: &Memory, offset: usize, bytes: &mut [u8]) -> Result<()> {
        self.driver.download(native::<D>(from), offset, bytes)
    }

    fn send(&self, to: &[Span], fill: &mut dyn FnMut(&mut [&mut [u8]])) -> Result<()> {
        self.staging.send(&self.driver, to, fill)
    }

    fn receive(&self, from: &[Span], drain: &mut dyn FnMut(&[&[u8]])) -> Result<()> {
        self.staging.receive(&self.driver, from, drain)
    }

    fn hands_over(&self, teams: Teams, types: &[Ty]) -> bool {
        skeleton::handover::is_possible(teams, types, &self.target)
    }

    fn group_memory(&self) -> Option<usize> {
        Some(self.target.shared_bytes)
    }

    fn relays(&self, legs: &[Leg], types: &[Ty]) -> bool {
        skeleton::relay::is_possible(legs, types, &self.target)
    }

    fn keeps_rows(&self, kernel: &Kernel) -> bool {
        skeleton::chain::is_possible(kernel, &self.target)
    }

    fn keeps_state(&self, kernel: &Kernel) -> bool {
        skeleton::resident::pays(kernel, &self.target)
    }

    fn tiles(&self, steps: &Steps, shape: [usize; 3], unfused: Unfused) -> Option<(TileShape, usize)> {
        skeleton::steps::choose(steps, shape, unfused, &self.target)
    }

    /// Only NVIDIA's compilers are known to. Oclgrind crashes on two builds at once.
    fn compiles_in_parallel(&self) -> bool {
        self.target.is_nvidia
    }

    fn replays(&self) -> bool {
        true
    }

    fn replay(&self, commands: Vec<Command>) -> Result<Box<dyn Replay>> {
        Ok(Box::new(Recorded::new(&self.driver, commands)?))
    }

    fn compile(&self, kernel: &Kernel) -> Result<Compiled> {
        program::compile(self, kernel)
    }

    fn wait(&self) -> Result<()> {
        self.went_forwards.store(false, Ordering::Relaxed);
        self.driver.wait()
    }
}
