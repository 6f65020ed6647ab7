//! The boundary between the planner and a back end.
//!
//! A back end runs its work, but for `send` and `receive`, in the order given, whichever threads give it. That is what
//! lets a buffer be reused as soon as its last user has been launched.

use std::any::Any;

use super::{Buffer, Command, Device, Recording, Replay};
use crate::Result;
use crate::ir::Ty;
use crate::plan::{Extent, Kernel, Leg, Steps, Teams, TileShape, Unfused};
use crate::scalar::HostBytes;

/// A back end's own record of an allocation. Dropping it frees the memory once earlier work is done with it.
pub type Memory = dyn Any + Send + Sync;

/// Some bytes of an allocation.
pub struct Span<'a, M: ?Sized = Memory> {
    pub memory: &'a M,
    pub offset: usize,
    pub bytes: usize,
}

/// Makes memory that is only read out of bytes on the host, of which there are some.
type Adopter = fn(Box<dyn HostBytes>) -> Box<Memory>;

/// The interface through which a device is driven.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DeviceKind {
    /// The host's processor, on rayon.
    Cpu,
    /// NVIDIA's driver.
    Cuda,
    /// Any OpenCL driver. Its device may be a CPU.
    OpenCl,
}

/// `cpu`, `cuda` or `opencl`, as the names of devices start.
impl std::fmt::Display for DeviceKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Cpu => "cpu",
            Self::Cuda => "cuda",
            Self::OpenCl => "opencl",
        })
    }
}

/// What a device is and can do.
#[derive(Clone, Debug)]
pub struct Description {
    /// The name that selects it, such as `cuda:0`.
    pub name: String,
    /// The hardware, and any way in which its arithmetic falls short.
    pub hardware: String,
    pub kind: DeviceKind,
    pub is_gpu: bool,
    pub has_f64: bool,
    /// The size of its memory in bytes.
    pub memory: usize,
    /// The most bytes in one allocation.
    pub largest_buffer: usize,
}

/// Why a device is asked whether it is ready.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// It keeps nothing that it has to take for the answer.
    List,
    Work,
}

/// One kind of device.
pub trait Backend: Any + Send + Sync {
    fn description(&self) -> &Description;

    /// As [`Device::driver`].
    fn driver(&self) -> String {
        "none".into()
    }

    /// An error if it can take no work, as after a reset. It does not wait.
    fn readiness(&self, _purpose: Purpose) -> Result<()> {
        Ok(())
    }

    /// Memory with arbitrary contents, aligned to at least 16 bytes.
    fn allocate(&self, bytes: usize) -> Result<Box<Memory>>;

    /// Fills the start of a buffer that nothing else is using.
    fn upload(&self, to: &Memory, bytes: &[u8]) -> Result<()>;

    /// Zeroes the first `words` `u32`s of a buffer that nothing else is using, without waiting.
    fn clear(&self, memory: &Memory, words: usize) -> Result<()>;

    /// Copies the start of a buffer to one that nothing else is using, without waiting.
    fn copy(&self, from: &Memory, to: &Memory, bytes: usize) -> Result<()>;

    /// Waits for earlier work, and copies a buffer from the byte `offset` on.
    fn download(&self, from: &Memory, offset: usize, bytes: &mut [u8]) -> Result<()>;

    /// Has `fill` write the bytes of each span, which nothing else is using. It does not take its turn among the other
    /// work, and returns when the bytes have arrived.
    fn send(&self, to: &[Span], fill: &mut dyn FnMut(&mut [&mut [u8]])) -> Result<()>;

    /// Shows `drain` the bytes of each span, which nothing is writing. It does not wait for other work.
    fn receive(&self, from: &[Span], drain: &mut dyn FnMut(&[&[u8]])) -> Result<()>;

    /// How the device takes over host memory, if it can.
    fn adopter(&self) -> Option<Adopter> {
        None
    }

    /// Whether it runs a [handover](crate::plan::Form::Handover) among `teams`, of parts whose columns have these types.
    fn hands_over(&self, _teams: Teams, _types: &[Ty]) -> bool {
        false
    }

    /// The same for a [relay](crate::plan::Form::Relay). Without groups, one leg that it accepts becomes a handover.
    fn relays(&self, _legs: &[Leg], _types: &[Ty]) -> bool {
        false
    }

    /// If its threads work in groups, the bytes that each shares. It must then run scans of rows and
    /// [slides](crate::plan::Form::Slide) too.
    fn group_memory(&self) -> Option<usize> {
        None
    }

    /// Whether it runs `kernel`, which is a [chain](crate::plan::Form::Chain), with each row on the chip.
    fn keeps_rows(&self, _kernel: &Kernel) -> bool {
        false
    }

    /// Whether it runs `kernel`, which is [resident](crate::plan::Form::Resident), and that beats a launch for each phase.
    fn keeps_state(&self, _kernel: &Kernel) -> bool {
        false
    }

    /// The tile for `steps` over a grid of this `shape`, and how many it takes at once, if that beats `unfused` ones.
    fn tiles(&self, _steps: &Steps, _shape: [usize; 3], _unfused: Unfused) -> Option<(TileShape, usize)> {
        None
    }

    /// Whether its compiles are slow, and gain from running side by side.
    fn compiles_in_parallel(&self) -> bool {
        false
    }

    /// Whether its programs can be [recorded](Launch::recording), and [`replay`](Self::replay) works.
    fn replays(&self) -> bool {
        false
    }

    fn replay(&self, _commands: Vec<Command>) -> Result<Box<dyn Replay>> {
        unreachable!("this back end records nothing")
    }

    fn compile(&self, kernel: &Kernel) -> Result<Compiled>;

    /// Waits for all earlier work.
    fn wait(&self) -> Result<()>;
}

/// Prints a kernel's source on standard error, if `FOLDWORK_SHOW_KERNELS` asks for it.
pub fn show_kernel(device: &Description, source: impl FnOnce() -> String) {
    if std::env::var_os("FOLDWORK_SHOW_KERNELS").is_some_and(|value| !value.is_empty() && value != "0") {
        eprintln!("// Foldwork kernel for {}\n{}", device.name, source());
    }
}

pub struct Compiled {
    pub program: Box<dyn Program>,
    /// Whether no compiler ran, since it came from the disk cache or from a library.
    pub was_cached: bool,
}

/// A compiled [`Kernel`].
pub trait Program: Send + Sync {
    /// Starts the kernel. It need not wait.
    fn run(&self, launch: &Launch) -> Result<()>;
}

/// The bindings of one run of a [`Kernel`]. Only the planner makes one, and it guarantees that the buffers have the
/// kernel's types, that they are as long as the kernel's form says, and that nothing else uses the outputs.
#[non_exhaustive]
pub struct Launch<'a> {
    /// For counting launches.
    pub device: &'a Device,
    /// The number of indices. It is zero only for a fold or a tally.
    pub len: usize,
    pub extent: Extent,
    pub params: &'a [u64],
    pub inputs: &'a [Buffer],
    pub outputs: &'a [Buffer],
    /// For a guarded kernel, a `u32` cell and the code of site 0. A fault sets the cell to its site's code, unless
    /// it is set already.
    pub faults: Option<(&'a Buffer, u32)>,
    /// It takes all the work instead of the device.
    pub recording: Option<&'a Recording>,
}

impl Launch<'_> {
    /// Scratch memory with arbitrary contents.
    pub fn allocate(&self, bytes: usize) -> Result<Buffer> {
        self.recording.map_or_else(|| self.device.allocate(bytes), |recording| recording.allocate(bytes))
    }

    /// Zeroes the first `words` `u32`s of scratch memory.
    pub fn clear(&self, buffer: &Buffer, words: usize) -> Result<()> {
        let Some(recording) = self.recording else { return self.device.backend().clear(buffer.memory(), words) };
        recording.clear(buffer, words);
        Ok(())
    }
}
