//! Foldwork's OpenCL driver. It loads the OpenCL library at run time, and needs version 1.2.

mod connection;
mod discover;
mod foreign;
mod memory;
mod owned;
mod queue;

use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use cl3::error_codes::{self as codes, ClError};
use cl3::types::CL_BLOCKING;
use cl3::{command_queue as commands, kernel, program};
use connection::Connection;
pub use discover::{Found, find, on_queue};
use foldwork_core::internal::{Description, Purpose, Span};
use foldwork_core::{Error, ErrorKind, Result};
use foldwork_gpu::{Driver, OnDemand, Target};
pub use memory::Memory;
use memory::Stage;
use opencl3::device::Device;
use owned::Owned;
use parking_lot::Mutex;
use queue::Queue;

/// Names the `action` that failed.
fn check<T>(action: &str, result: Result<T, impl Into<ClError>>) -> Result<T> {
    result.map_err(|error| {
        let error: ClError = error.into();
        let kind = match error.0 {
            codes::CL_MEM_OBJECT_ALLOCATION_FAILURE | codes::CL_OUT_OF_HOST_MEMORY | codes::CL_INVALID_BUFFER_SIZE => {
                ErrorKind::OutOfMemory
            }
            _ => ErrorKind::Driver,
        };
        Error::new(kind, format!("OpenCL could not {action}: {error}"))
    })
}

/// # Safety
/// `value` must suit the `kernel`'s parameter at this `position`.
unsafe fn set_argument<T: ?Sized>(kernel: &Owned, position: u32, value: &T) -> Result<(), i32> {
    // SAFETY: the contract is the same, and the driver copies the value.
    unsafe { kernel::set_kernel_arg(kernel.get(), position, size_of_val(value), ptr::from_ref(value).cast()) }
}

/// One OpenCL device.
pub struct OpenCl {
    description: Description,
    target: Target,
    build_options: &'static str,
    /// The bytes allocated. A driver for the CPU refuses none, so the pool would never give way.
    allocated: Arc<AtomicUsize>,
    toolchain: String,
    device: Device,
    connection: OnDemand<Connection>,
}

impl OpenCl {
    /// Those with which to build this source or image.
    fn options(&self, text: &[u8]) -> String {
        let is_delicate = self.target.is_nvidia && foldwork_gpu::has_long_calls(text);
        format!("{}{}", self.build_options, if is_delicate { " -cl-nv-opt-level=1" } else { "" })
    }

    fn queue(&self) -> Result<&Arc<Queue>> {
        self.connection.get().map(|connection| &connection.queue)
    }
}

impl Driver for OpenCl {
    type Memory = Memory;
    type Stage = Stage;
    type Module = Owned;
    /// Setting arguments and launching must not be interleaved between threads.
    type Function = Mutex<Owned>;

    fn description(&self) -> &Description {
        &self.description
    }

    fn target(&self) -> Target {
        self.target
    }

    fn readiness(&self, purpose: Purpose) -> Result<()> {
        self.connection.readiness(purpose, |connection| connection.queue.health())
    }

    fn allocate(&self, bytes: usize) -> Result<Memory> {
        Memory::new(self.connection.get()?, bytes, &self.allocated, self.description.memory)
    }

    fn upload(&self, to: &Memory, bytes: &[u8]) -> Result<()> {
        let from = bytes.as_ptr().cast();
        // SAFETY: the call blocks until the bytes have been read, and the driver checks the range.
        self.queue()?.submit("copy to the device", |queue| unsafe {
            commands::enqueue_write_buffer(queue, to.handle(), CL_BLOCKING, 0, bytes.len(), from, 0, ptr::null())
        })
    }

    fn fill(&self, memory: &Memory, words: Range<usize>, value: u32) -> Result<()> {
        let (pattern, offset, bytes) = ((&raw const value).cast(), 4 * words.start, 4 * words.len());
        // SAFETY: the driver copies the pattern before it returns, and checks the range.
        self.queue()?.submit("clear memory", |queue| unsafe {
            commands::enqueue_fill_buffer(queue, memory.handle(), pattern, 4, offset, bytes, 0, ptr::null())
        })
    }

    fn download(&self, from: &Memory, offset: usize, bytes: &mut [u8]) -> Result<()> {
        let to = bytes.as_mut_ptr().cast();
        // SAFETY: the copy blocks, and the driver checks the range.
        self.queue()?.complete("copy from the device", |queue| unsafe {
            commands::enqueue_read_buffer(queue, from.handle(), CL_BLOCKING, offset, bytes.len(), to, 0, ptr::null())
        })
    }

    fn stage(&self, bytes: usize) -> Result<Stage> {
        Stage::new(self.connection.get()?, bytes)
    }

    fn send(&self, stage: &mut Stage, to: &[Span<Memory>]) -> Result<()> {
        stage.copy(self.connection.get()?, to, true)
    }

    fn receive(&self, stage: &mut Stage, from: &[Span<Memory>]) -> Result<()> {
        stage.copy(self.connection.get()?, from, false)
    }

    fn copy(&self, from: (&Memory, usize), to: (&Memory, usize), bytes: usize) -> Result<()> {
        // SAFETY: the driver checks the ranges.
        self.queue()?.submit("copy on the device", |queue| unsafe {
            commands::enqueue_copy_buffer(queue, from.0.handle(), to.0.handle(), from.1, to.1, bytes, 0, ptr::null())
        })
    }

    fn toolchain(&self) -> String {
        self.toolchain.clone()
    }

    fn compile(&self, source: &str, wants_image: bool) -> Result<(Owned, Option<Vec<u8>>)> {
        let mut options = self.options(source.as_bytes());
        if wants_image && self.toolchain.to_lowercase().contains("pocl") {
            // PoCL's image is a copy of a folder in its own cache. If another process writes there meanwhile, the image
            // aborts whatever loads it. An option that no other build has gives this one a folder to itself.
            options += &format!(" -DFOLDWORK_BUILD={}", RandomState::new().hash_one(std::process::id()));
        }
        let built = self.connection.get()?.build(source, &options)?;
        // A foreign context may have other devices, whose images are empty.
        let images = wants_image.then(|| program::get_program_info(built.get(), program::CL_PROGRAM_BINARIES).ok());
        let image = images.flatten().into_iter().flat_map(Vec::<Vec<u8>>::from).find(|image| !image.is_empty());
        Ok((built, image))
    }

    unsafe fn load(&self, image: &[u8]) -> Result<Owned> {
        // SAFETY: the contract is the same.
        unsafe { self.connection.get()?.load(image, &self.options(image)) }
    }

    fn function(&self, program: &Owned, name: &str) -> Result<(Mutex<Owned>, u32)> {
        let (kernel, threads) = self.connection.get()?.kernel(program, name)?;
        Ok((Mutex::new(kernel), threads.try_into().unwrap_or(u32::MAX)))
    }

    unsafe fn launch(
        &self,
        function: &Mutex<Owned>,
        groups: u64,
        threads: u32,
        buffers: &[&Memory],
        words: &[u64],
    ) -> Result<()> {
        let kernel = function.lock();
        let (local, global) = (threads as usize, groups as usize * threads as usize);
        // SAFETY: the caller vouches for the arguments, which the driver copies before it returns.
        unsafe {
            for (k, buffer) in (0..).zip(buffers) {
                check("pass a buffer", set_argument(&kernel, k, &buffer.handle()))?;
            }
            for (k, word) in (buffers.len() as u32..).zip(words) {
                check("pass a number", set_argument(&kernel, k, word))?;
            }
            self.queue()?.submit("run a kernel", |queue| {
                commands::enqueue_nd_range_kernel(queue, kernel.get(), 1, ptr::null(), &global, &local, 0, ptr::null())
            })?;
        }
        // Otherwise the work might not start before the next read.
        self.queue()?.flush()
    }

    fn wait(&self) -> Result<()> {
        self.queue()?.wait()
    }
}
