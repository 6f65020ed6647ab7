//! A device: a back end with its buffer pool, caches and counters.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::pool::Pool;
use super::run::Executable;
use super::{Backend, Buffer, Description, DeviceKind, Program, profile, time_loop};
use crate::cache::Cache;
use crate::graph::{Graph, Loop};
use crate::ir::Ty;
use crate::lower::Target;
use crate::plan::{Abilities, Kernel, Leg, Steps, Teams, TileShape, Unfused};
use crate::{Element, Error, ErrorKind, Result};

/// A place where arrays live and pipelines run: the CPU, a CUDA GPU or an OpenCL device.
///
/// It is cheap to clone and may be shared between threads. It displays as its name and its hardware.
#[derive(Clone)]
pub struct Device(pub(super) Arc<Shared>);

pub(super) struct Shared {
    backend: Arc<dyn Backend>,
    pub pool: Arc<Pool>,
    plans: Cache<Graph, Arc<Executable>>,
    loops: Cache<Arc<Loop>, Arc<time_loop::Executable>>,
    programs: Cache<Arc<Kernel>, Arc<dyn Program>>,
    pub recorders: profile::Recorders,
    compiles: AtomicU64,
    cache_loads: AtomicU64,
    passes: AtomicU64,
    launches: AtomicU64,
}

/// What a device has done since the process started, over all threads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Kernels compiled.
    pub compiles: u64,
    /// Kernels loaded ready-made instead, from the disk cache or from a library.
    pub cache_loads: u64,
    /// Fused passes over arrays.
    pub passes: u64,
    /// Kernels launched. On a GPU, a long fold, a scan or a step of a sort takes a few for its pass.
    pub launches: u64,
    /// Bytes handed out for arrays and scratch space, counting each reuse of a pooled buffer.
    pub bytes_allocated: u64,
    /// Bytes that arrays and scratch space hold now.
    pub bytes_in_use: u64,
    /// The most that `bytes_in_use` has been.
    pub peak_bytes_in_use: u64,
    /// Bytes that the pool keeps for reuse.
    pub bytes_idle: u64,
}

impl Device {
    #[doc(hidden)]
    pub fn new(backend: Arc<dyn Backend>) -> Self {
        Self(Arc::new(Shared {
            pool: Arc::new(Pool::new(backend.clone())),
            backend,
            plans: Cache::new(1024),
            loops: Cache::new(256),
            programs: Cache::new(1024),
            recorders: Default::default(),
            compiles: AtomicU64::new(0),
            cache_loads: AtomicU64::new(0),
            passes: AtomicU64::new(0),
            launches: AtomicU64::new(0),
        }))
    }

    #[doc(hidden)]
    pub fn backend(&self) -> &Arc<dyn Backend> {
        &self.0.backend
    }

    pub(crate) fn description(&self) -> &Description {
        self.0.backend.description()
    }

    /// The name that selects this device: `cpu`, `cuda:0`, `opencl:1`, ...
    pub fn name(&self) -> &str {
        &self.description().name
    }

    /// The interface through which it is driven.
    pub fn kind(&self) -> DeviceKind {
        self.description().kind
    }

    /// Its driver and compiler with their versions, and any watchdog, as a line for a bug report.
    ///
    /// ```
    /// assert_eq!(foldwork::device::cpu().driver(), "none");
    /// ```
    pub fn driver(&self) -> String {
        self.0.backend.driver()
    }

    /// Whether this is a GPU. An OpenCL device may be a CPU.
    pub fn is_gpu(&self) -> bool {
        self.description().is_gpu
    }

    /// Whether the device can compute with `f64`. On one that cannot, using `f64` is an error.
    pub fn has_f64(&self) -> bool {
        self.description().has_f64
    }

    /// How many bytes of memory it has in all.
    pub fn memory(&self) -> usize {
        self.description().memory
    }

    /// The device's counters.
    pub fn stats(&self) -> Stats {
        let Shared { compiles, cache_loads, passes, launches, pool, .. } = &*self.0;
        let [compiles, cache_loads, passes, launches] =
            [compiles, cache_loads, passes, launches].map(|n| n.load(Relaxed));
        Stats { compiles, cache_loads, passes, launches, ..pool.stats() }
    }

    /// Frees the buffers that the pool keeps for reuse, so that another library can have the memory. Foldwork does so
    /// itself before it reports that memory has run out.
    pub fn release_memory(&self) {
        self.0.pool.release();
    }

    /// `len` zeros on the host.
    pub(crate) fn blank<T: Element>(&self, len: usize) -> Result<Vec<T>> {
        T::zeroed_elements(len).or_else(|| self.0.pool.release().then(|| T::zeroed_elements(len))?).ok_or_else(|| {
            let bytes = len.saturating_mul(size_of::<T>());
            Error::new(ErrorKind::OutOfMemory, format!("the host is out of memory: it cannot allocate {bytes} bytes"))
        })
    }

    /// A buffer with arbitrary contents.
    #[doc(hidden)]
    pub fn allocate(&self, bytes: usize) -> Result<Buffer> {
        self.0.pool.take(bytes)
    }

    #[doc(hidden)]
    pub fn upload(&self, bytes: &[u8]) -> Result<Buffer> {
        let buffer = self.allocate(bytes.len())?;
        if !bytes.is_empty() {
            self.0.backend.upload(buffer.memory(), bytes)?;
        }
        Ok(buffer)
    }

    /// A buffer of this many `u32`s that are zero.
    pub(super) fn zeroed(&self, words: usize) -> Result<Buffer> {
        let buffer = self.allocate(words * size_of::<u32>())?;
        self.0.backend.clear(buffer.memory(), words).map(|()| buffer)
    }

    /// A copy of the first `bytes` of `buffer`.
    pub(crate) fn duplicate(&self, buffer: &Buffer, bytes: usize) -> Result<Buffer> {
        let copy = self.allocate(bytes)?;
        if bytes > 0 {
            self.0.backend.copy(buffer.memory(), copy.memory(), bytes)?;
        }
        Ok(copy)
    }

    #[doc(hidden)]
    pub fn count_launch(&self) {
        self.count_launches(1);
    }

    #[doc(hidden)]
    pub fn count_compile(&self) {
        self.0.compiles.fetch_add(1, Relaxed);
    }

    pub(super) fn count_passes(&self, count: u64) {
        self.0.passes.fetch_add(count, Relaxed);
    }

    pub(super) fn count_launches(&self, count: u64) {
        self.0.launches.fetch_add(count, Relaxed);
    }

    pub(crate) fn download(&self, buffer: &Buffer, offset: usize, bytes: &mut [u8]) -> Result<()> {
        if bytes.is_empty() { Ok(()) } else { self.0.backend.download(buffer.memory(), offset, bytes) }
    }

    pub(crate) fn wait(&self) -> Result<()> {
        self.0.backend.wait()
    }

    pub(super) fn plans(&self) -> &Cache<Graph, Arc<Executable>> {
        &self.0.plans
    }

    pub(super) fn loops(&self) -> &Cache<Arc<Loop>, Arc<time_loop::Executable>> {
        &self.0.loops
    }

    pub(super) fn compiled(&self) -> &Cache<Arc<Kernel>, Arc<dyn Program>> {
        &self.0.programs
    }

    pub(super) fn count_cache_load(&self) {
        self.0.cache_loads.fetch_add(1, Relaxed);
    }

    /// Refuses columns of a type that the device lacks.
    pub(crate) fn admit(&self, types: &[Ty]) -> Result<()> {
        if types.contains(&Ty::F64) { self.require_f64() } else { Ok(()) }
    }

    /// Refuses a pipeline that also uses an array on another device.
    pub(crate) fn require_same(&self, other: &Self) -> Result<()> {
        if self == other {
            return Ok(());
        }
        let cause = format!("one pipeline uses arrays on two devices, {self} and {other}; copy one with `to_device`");
        Err(Error::new(ErrorKind::MixedDevices, cause))
    }

    pub(crate) fn require_f64(&self) -> Result<()> {
        if self.has_f64() {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Unsupported, format!("{self} has no f64; use f32, or another device")))
    }
}

impl Abilities for Device {
    fn target(&self) -> Target {
        Target { memory: self.description().memory, group_memory: self.0.backend.group_memory() }
    }

    fn hands_over(&self, teams: Teams, types: &[Ty]) -> bool {
        self.0.backend.hands_over(teams, types)
    }

    fn relays(&self, legs: &[Leg], types: &[Ty]) -> bool {
        self.0.backend.relays(legs, types)
    }

    fn keeps_rows(&self, kernel: &Kernel) -> bool {
        self.0.backend.keeps_rows(kernel)
    }

    fn keeps_state(&self, kernel: &Kernel) -> bool {
        self.0.backend.keeps_state(kernel)
    }

    fn tiles(&self, steps: &Steps, shape: [usize; 3], unfused: Unfused) -> Option<(TileShape, usize)> {
        self.0.backend.tiles(steps, shape, unfused)
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Device {}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{} ({})", self.name(), self.description().hardware))
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
