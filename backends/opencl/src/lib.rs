//! Foldwork's OpenCL driver. It loads the OpenCL library at run time, and needs version 1.2.

mod discover;

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub use discover::{Found, find};
use foldwork_core::internal::Description;
use foldwork_core::{Error, ErrorKind, Result};
use foldwork_gpu::{Driver, Target};
use opencl3::command_queue::{self, CommandQueue};
use opencl3::context::Context;
use opencl3::error_codes::{self as codes, ClError};
use opencl3::kernel::Kernel;
use opencl3::memory::{Buffer, CL_MEM_READ_WRITE, ClMem};
use opencl3::program::Program;
use opencl3::types::CL_BLOCKING;
use parking_lot::Mutex;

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
    max_allocation: usize,
    /// The bytes allocated. Drivers allocate lazily, so they would report a full device too late for the pool to
    /// give way.
    allocated: Arc<AtomicUsize>,
    queue: CommandQueue,
    context: Context,
}

/// An allocation on an OpenCL device. The driver keeps it until queued work is done with it.
pub struct Memory {
    buffer: Buffer<u8>,
    bytes: usize,
    allocated: Arc<AtomicUsize>,
}

impl Drop for Memory {
    fn drop(&mut self) {
        self.allocated.fetch_sub(self.bytes, Relaxed);
    }
}

/// Releases the event of a command that nothing will wait for.
fn enqueued(action: &str, result: Result<opencl3::types::cl_event, i32>) -> Result<()> {
    check(action, result).map(|event| drop(opencl3::event::Event::new(event)))
}

impl Driver for OpenCl {
    type Memory = Memory;
    /// Setting arguments and launching must not be interleaved between threads.
    type Function = Mutex<Kernel>;

    fn description(&self) -> &Description {
        &self.description
    }

    fn target(&self) -> Target {
        self.target
    }

    fn allocate(&self, bytes: usize) -> Result<Memory> {
        if bytes > self.max_allocation {
            return Err(Error::new(
                ErrorKind::OutOfMemory,
                format!("its largest buffer is {} bytes", self.max_allocation),
            ));
        }
        // SAFETY: no host pointer is given.
        let buffer =
            check("allocate", unsafe { Buffer::create(&self.context, CL_MEM_READ_WRITE, bytes, ptr::null_mut()) })?;
        let before = self.allocated.fetch_add(bytes, Relaxed);
        let memory = Memory { buffer, bytes, allocated: self.allocated.clone() };
        if before + bytes > self.description.memory {
            return Err(Error::new(ErrorKind::OutOfMemory, format!("it has {} in all", self.description.memory)));
        }
        Ok(memory)
    }

    fn upload(&self, to: &Memory, bytes: &[u8]) -> Result<()> {
        let (queue, to) = (self.queue.get(), to.buffer.get());
        // SAFETY: the copy blocks, and the driver checks the range.
        enqueued("copy to the device", unsafe {
            command_queue::enqueue_write_buffer(
                queue,
                to,
                CL_BLOCKING,
                0,
                bytes.len(),
                bytes.as_ptr().cast(),
                0,
                ptr::null(),
            )
        })
    }

    fn clear(&self, memory: &Memory, words: usize) -> Result<()> {
        let (queue, memory, zero) = (self.queue.get(), memory.buffer.get(), [0u8; 4]);
        // SAFETY: the driver copies the pattern before it returns, and checks the range.
        enqueued("clear memory", unsafe {
            command_queue::enqueue_fill_buffer(queue, memory, zero.as_ptr().cast(), 4, 0, 4 * words, 0, ptr::null())
        })
    }

    fn download(&self, from: &Memory, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: the copy blocks, and the driver checks the range.
        check("copy from the device", unsafe {
            self.queue.enqueue_read_buffer(&from.buffer, CL_BLOCKING, 0, bytes, &[])
        })
        .map(drop)
    }

    fn copy(&self, from: (&Memory, usize), to: (&Memory, usize), bytes: usize) -> Result<()> {
        let (queue, source, target) = (self.queue.get(), from.0.buffer.get(), to.0.buffer.get());
        // SAFETY: the driver checks the ranges.
        enqueued("copy on the device", unsafe {
            command_queue::enqueue_copy_buffer(queue, source, target, from.1, to.1, bytes, 0, ptr::null())
        })
    }

    fn compile(&self, source: &str, names: &[&str]) -> Result<Vec<(Mutex<Kernel>, u32)>> {
        let program = Program::create_and_build_from_source(&self.context, source, self.build_options)
            .map_err(|log| Error::new(ErrorKind::Driver, format!("OpenCL could not compile a kernel: {log}")))?;
        let function = |name: &&str| {
            let kernel = check("find a kernel", Kernel::create(&program, name))?;
            let threads = check("query a kernel", kernel.get_work_group_size(self.context.default_device()))?;
            Ok((Mutex::new(kernel), threads.try_into().unwrap_or(u32::MAX)))
        };
        names.iter().map(function).collect()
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
            check(
                "launch a kernel",
                self.queue.enqueue_nd_range_kernel(kernel.get(), 1, ptr::null(), &global, &local, &[]),
            )?;
        }
        // Otherwise the work might not start before the next read.
        check("start its work", self.queue.flush())
    }

    fn wait(&self) -> Result<()> {
        check("finish its work", self.queue.finish())
    }
}
