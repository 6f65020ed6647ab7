//! Allocations on an OpenCL device, and pinned ones on the host.

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use foldwork_core::Result;
use foldwork_core::internal::Span;
use foldwork_gpu::await_copy;
use opencl3::command_queue::{self as commands, CommandQueue};
use opencl3::context::Context;
use opencl3::event::{CL_COMPLETE, Event};
use opencl3::memory::{Buffer, CL_MAP_READ, CL_MAP_WRITE, CL_MEM_ALLOC_HOST_PTR, CL_MEM_READ_WRITE, ClMem};
use opencl3::types::{CL_BLOCKING, CL_NON_BLOCKING};

use crate::{check, without_event};

/// An allocation on an OpenCL device. The driver keeps it until queued work is done with it.
pub struct Memory {
    pub(crate) buffer: Buffer<u8>,
    pub(crate) maker: Maker,
}

pub(crate) enum Maker {
    /// Its bytes, and the count that includes them.
    Foldwork(usize, Arc<AtomicUsize>),
    /// Other code may write it once this queue has finished.
    Other(Arc<CommandQueue>),
}

impl Memory {
    /// The `cl_mem`.
    pub fn handle(&self) -> *mut c_void {
        self.buffer.get()
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        match &self.maker {
            Maker::Foldwork(bytes, allocated) => _ = allocated.fetch_sub(*bytes, Relaxed),
            Maker::Other(queue) => _ = queue.finish(),
        }
    }
}

/// Host memory that the driver allocated, which a GPU's driver pins. No copy is under way between calls.
pub struct Stage {
    start: *mut c_void,
    bytes: usize,
    buffer: Buffer<u8>,
    queue: Arc<CommandQueue>,
}

// SAFETY: the memory is the stage's alone, and the driver's handles may be used from any thread.
unsafe impl Send for Stage {}

impl Stage {
    pub(crate) fn new(context: &Context, queue: &Arc<CommandQueue>, bytes: usize) -> Result<Self> {
        let (flags, access, mut start) =
            (CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, CL_MAP_READ | CL_MAP_WRITE, ptr::null_mut());
        // SAFETY: no host pointer is given. The map blocks, and gives that many bytes.
        unsafe {
            let buffer = check("pin host memory", Buffer::create(context, flags, bytes, ptr::null_mut()))?;
            check(
                "pin host memory",
                queue.enqueue_map_buffer(&buffer, CL_BLOCKING, access, 0, bytes, &mut start, &[]),
            )?;
            start.cast::<u8>().write_bytes(0, bytes);
            Ok(Self { start, bytes, buffer, queue: queue.clone() })
        }
    }

    /// Copies between each span and the next stretch of the stage on `queue`, which is in order, and waits.
    pub(crate) fn copy(&mut self, queue: &CommandQueue, spans: &[Span<Memory>], to_device: bool) -> Result<()> {
        let (mut rest, mut last) = (self.as_mut(), None);
        let started = spans.iter().try_for_each(|&Span { memory, offset, bytes }| {
            let host = rest.split_off_mut(..bytes).expect("the stage has room for all").as_mut_ptr().cast();
            let (queue, buffer, none) = (queue.get(), memory.handle(), ptr::null());
            // SAFETY: the host's range is checked here and the device's by the driver, and the wait below ends the
            // copy.
            let event = unsafe {
                match to_device {
                    true => {
                        commands::enqueue_write_buffer(queue, buffer, CL_NON_BLOCKING, offset, bytes, host, 0, none)
                    }
                    false => {
                        commands::enqueue_read_buffer(queue, buffer, CL_NON_BLOCKING, offset, bytes, host, 0, none)
                    }
                }
            };
            check("start a copy", event).map(|event| last = Some(Event::new(event)))
        });
        let Some(last) = last else { return started };
        let is_under_way =
            || queue.flush().is_ok() && last.command_execution_status().is_ok_and(|status| status.0 > CL_COMPLETE);
        started.and(await_copy(spans, is_under_way, || check("finish a copy", last.wait())))
    }
}

impl AsMut<[u8]> for Stage {
    fn as_mut(&mut self) -> &mut [u8] {
        // SAFETY: the bytes are mapped, initialised and ours, and no copy is under way.
        unsafe { std::slice::from_raw_parts_mut(self.start.cast(), self.bytes) }
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        let (queue, buffer) = (self.queue.get(), self.buffer.get());
        // SAFETY: it was mapped in `new`, and nothing refers to it. A failure leaves nothing to do.
        let unmapped = unsafe {
            without_event("unpin host memory", |library| {
                library.clEnqueueUnmapMemObject(queue, buffer, self.start, 0, ptr::null(), ptr::null_mut())
            })
        };
        let _ = unmapped.map(|()| self.queue.finish());
    }
}
