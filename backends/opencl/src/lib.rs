//! Foldwork's OpenCL driver. It loads the OpenCL library at run time, and needs version 1.2.

mod discover;
mod foreign;
mod memory;
mod queue;

use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub use discover::{Found, find, on_queue};
use foldwork_core::internal::{Description, Span};
use foldwork_core::{Error, ErrorKind, Result};
use foldwork_gpu::{Driver, Target};
pub use memory::Memory;
use memory::{Maker, Stage};
use opencl3::command_queue::{self as commands, CommandQueue};
use opencl3::context::Context;
use opencl3::error_codes::{self as codes, ClError};
use opencl3::kernel::Kernel;
use opencl3::memory::{Buffer, CL_MEM_READ_WRITE, ClMem};
use opencl3::program::Program;
use opencl3::types::CL_BLOCKING;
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

/// One OpenCL device.
pub struct OpenCl {
    description: Description,
    target: Target,
    build_options: &'static str,
    /// The bytes allocated. Drivers allocate lazily, so they would report a full device too late for the pool to
    /// give way.
    allocated: Arc<AtomicUsize>,
    toolchain: String,
    queue: Arc<Queue>,
    /// Staged copies to the device and from it. Two queues must never write one buffer at once.
    copies: [Arc<CommandQueue>; 2],
    context: Context,
}

impl OpenCl {
    /// Those with which to build this source or image.
    fn options(&self, text: &[u8]) -> String {
        let is_delicate = self.target.is_nvidia && foldwork_gpu::has_long_calls(text);
        format!("{}{}", self.build_options, if is_delicate { " -cl-nv-opt-level=1" } else { "" })
    }

    fn build(&self, source: &str, options: &str) -> Result<Program> {
        Program::create_and_build_from_source(&self.context, source, options)
            .map_err(|log| Error::new(ErrorKind::Driver, format!("OpenCL could not compile a kernel: {log}")))
    }
}

impl Driver for OpenCl {
    type Memory = Memory;
    type Stage = Stage;
    type Module = Program;
    /// Setting arguments and launching must not be interleaved between threads.
    type Function = Mutex<Kernel>;

    fn description(&self) -> &Description {
        &self.description
    }

    fn target(&self) -> Target {
        self.target
    }

    fn allocate(&self, bytes: usize) -> Result<Memory> {
        // SAFETY: no host pointer is given.
        let buffer =
            check("allocate", unsafe { Buffer::create(&self.context, CL_MEM_READ_WRITE, bytes, ptr::null_mut()) })?;
        let before = self.allocated.fetch_add(bytes, Relaxed);
        let memory = Memory { buffer, maker: Maker::Foldwork(bytes, self.allocated.clone()) };
        if before + bytes > self.description.memory {
            return Err(Error::new(ErrorKind::OutOfMemory, format!("it has {} in all", self.description.memory)));
        }
        Ok(memory)
    }

    fn upload(&self, to: &Memory, bytes: &[u8]) -> Result<()> {
        let from = bytes.as_ptr().cast();
        // SAFETY: the call blocks until the bytes have been read, and the driver checks the range.
        self.queue.submit("copy to the device", |queue| unsafe {
            commands::enqueue_write_buffer(queue, to.handle(), CL_BLOCKING, 0, bytes.len(), from, 0, ptr::null())
        })
    }

    fn fill(&self, memory: &Memory, words: Range<usize>, value: u32) -> Result<()> {
        let (pattern, offset, bytes) = ((&raw const value).cast(), 4 * words.start, 4 * words.len());
        // SAFETY: the driver copies the pattern before it returns, and checks the range.
        self.queue.submit("clear memory", |queue| unsafe {
            commands::enqueue_fill_buffer(queue, memory.handle(), pattern, 4, offset, bytes, 0, ptr::null())
        })
    }

    fn download(&self, from: &Memory, offset: usize, bytes: &mut [u8]) -> Result<()> {
        let to = bytes.as_mut_ptr().cast();
        // SAFETY: the copy blocks, and the driver checks the range.
        self.queue.complete("copy from the device", |queue| unsafe {
            commands::enqueue_read_buffer(queue, from.handle(), CL_BLOCKING, offset, bytes.len(), to, 0, ptr::null())
        })
    }

    fn stage(&self, bytes: usize) -> Result<Stage> {
        Stage::new(&self.context, &self.copies[0], &self.queue, bytes)
    }

    fn send(&self, stage: &mut Stage, to: &[Span<Memory>]) -> Result<()> {
        stage.copy(&self.copies[0], &self.queue, to, true)
    }

    fn receive(&self, stage: &mut Stage, from: &[Span<Memory>]) -> Result<()> {
        stage.copy(&self.copies[1], &self.queue, from, false)
    }

    fn copy(&self, from: (&Memory, usize), to: (&Memory, usize), bytes: usize) -> Result<()> {
        // SAFETY: the driver checks the ranges.
        self.queue.submit("copy on the device", |queue| unsafe {
            commands::enqueue_copy_buffer(queue, from.0.handle(), to.0.handle(), from.1, to.1, bytes, 0, ptr::null())
        })
    }

    fn toolchain(&self) -> String {
        self.toolchain.clone()
    }

    fn compile(&self, source: &str, wants_image: bool) -> Result<(Program, Option<Vec<u8>>)> {
        let mut options = self.options(source.as_bytes());
        if wants_image && self.toolchain.to_lowercase().contains("pocl") {
            // PoCL's image is a copy of a folder in its own cache. If another process writes there meanwhile, the image
            // aborts whatever loads it. An option that no other build has gives this one a folder to itself.
            options += &format!(" -DFOLDWORK_BUILD={}", RandomState::new().hash_one(std::process::id()));
        }
        let program = self.build(source, &options)?;
        // A foreign context may have other devices, whose images are empty.
        let images = wants_image.then(|| program.get_binaries().ok()).flatten();
        let image = images.and_then(|images| images.into_iter().find(|image| !image.is_empty()));
        Ok((program, image))
    }

    unsafe fn load(&self, image: &[u8]) -> Result<Program> {
        check("load a kernel", Program::create_and_build_from_binary(&self.context, &[image], &self.options(image)))
    }

    fn function(&self, program: &Program, name: &str) -> Result<(Mutex<Kernel>, u32)> {
        let kernel = check("find a kernel", Kernel::create(program, name))?;
        let threads = check("query a kernel", kernel.get_work_group_size(self.context.default_device()))?;
        Ok((Mutex::new(kernel), threads.try_into().unwrap_or(u32::MAX)))
    }

    unsafe fn launch(
        &self,
        function: &Mutex<Kernel>,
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
                check("pass a buffer", kernel.set_arg(k, &buffer.buffer.get()))?;
            }
            for (k, word) in (buffers.len() as u32..).zip(words) {
                check("pass a number", kernel.set_arg(k, word))?;
            }
            self.queue.submit("run a kernel", |queue| {
                commands::enqueue_nd_range_kernel(queue, kernel.get(), 1, ptr::null(), &global, &local, 0, ptr::null())
            })?;
        }
        // Otherwise the work might not start before the next read.
        self.queue.flush()
    }

    fn wait(&self) -> Result<()> {
        self.queue.wait()
    }
}
