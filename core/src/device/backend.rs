//! The boundary between the planner and a back end.
//!
//! A back end runs its work in the order given, whichever threads give it. That is what lets a buffer be reused as
//! soon as its last user has been launched.

use std::any::Any;

use super::{Buffer, Device};
use crate::Result;
use crate::ir::{Function, Ty};

/// A back end's own record of an allocation. Dropping it frees the memory once earlier work is done with it.
pub type Memory = dyn Any + Send + Sync;

/// What a device is and can do.
#[derive(Clone, Debug)]
pub struct Description {
    /// The name that selects it, such as `cuda:0`.
    pub name: String,
    /// The hardware, and any way in which its arithmetic falls short.
    pub hardware: String,
    pub is_gpu: bool,
    pub has_f64: bool,
    /// The size of its memory in bytes.
    pub memory: usize,
}

/// One kind of device.
pub trait Backend: Send + Sync {
    fn description(&self) -> &Description;

    /// Memory with arbitrary contents, aligned to at least 16 bytes.
    fn allocate(&self, bytes: usize) -> Result<Box<Memory>>;

    /// Fills the start of a buffer that nothing else is using.
    fn upload(&self, to: &Memory, bytes: &[u8]) -> Result<()>;

    /// Zeroes the first four bytes of a buffer that nothing else is using, without waiting.
    fn clear_word(&self, memory: &Memory) -> Result<()>;

    /// Waits for earlier work, and copies the start of a buffer.
    fn download(&self, from: &Memory, bytes: &mut [u8]) -> Result<()>;

    fn compile(&self, kernel: &Kernel) -> Result<Box<dyn Program>>;

    /// Waits for all earlier work.
    fn wait(&self) -> Result<()>;
}

/// Prints a kernel's source on standard error, if `FOLDWORK_SHOW_KERNELS` asks for it.
pub fn show_kernel(device: &Description, source: impl FnOnce() -> String) {
    if std::env::var_os("FOLDWORK_SHOW_KERNELS").is_some_and(|value| !value.is_empty() && value != "0") {
        eprintln!("// Foldwork kernel for {}\n{}", device.name, source());
    }
}

/// A compiled [`Kernel`].
pub trait Program: Send + Sync {
    /// Starts the kernel. It need not wait.
    fn run(&self, launch: &Launch) -> Result<()>;
}

/// One fused pass over an index range. It holds no lengths, host numbers or source lines, so it keys the cache.
///
/// In its functions, `Param` names a position in `params`, `Read` names one in `inputs` with column 0, and the sites
/// of `Check` count from 0.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Kernel {
    pub params: Vec<Ty>,
    /// The columns that are read.
    pub inputs: Vec<Ty>,
    /// The inputs that are read at the element's own index, and passed to `element` as arguments.
    pub streams: Vec<u32>,
    /// Maps the index and the streams to the `stores` columns that are stored, followed by the fold's item.
    pub element: Function,
    pub stores: usize,
    pub fold: Option<Fold>,
    /// Whether the launch has a fault cell. If the cell is set, the data may be garbage and no loop may run.
    pub guarded: bool,
}

/// The fold of a [`Kernel`], in the one grouping that `Array::fold` defines.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Fold {
    /// The parameters that hold `init`.
    pub init: Vec<u32>,
    /// Maps two items to one.
    pub combine: Function,
    /// Maps the total to the values of the last outputs, which have one element each.
    pub finish: Function,
}

impl Kernel {
    /// The types of the outputs: the stored columns, then the results of the fold.
    pub fn outputs(&self) -> Vec<Ty> {
        let mut types = self.element.result_types();
        types.truncate(self.stores);
        types.extend(self.fold.iter().flat_map(|fold| fold.finish.result_types()));
        types
    }

    pub fn functions(&self) -> impl Iterator<Item = &Function> {
        [&self.element].into_iter().chain(self.fold.iter().flat_map(|fold| [&fold.combine, &fold.finish]))
    }
}

/// The bindings of one run of a [`Kernel`]. Only the planner makes one, and it guarantees that the buffers have the
/// kernel's types, that streams and stored columns have `len` elements, and that nothing else uses the outputs.
#[non_exhaustive]
pub struct Launch<'a> {
    /// For scratch memory and for counting launches.
    pub device: &'a Device,
    /// The number of indices. It is zero only for a fold.
    pub len: usize,
    pub params: &'a [u64],
    pub inputs: &'a [Buffer],
    pub outputs: &'a [Buffer],
    /// For a guarded kernel, a `u32` cell and the code of site 0. A fault sets the cell to its site's code, unless
    /// it is set already.
    pub faults: Option<(&'a Buffer, u32)>,
}
