//! Allocations on an OpenCL device, and pinned ones on the host.

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use cl3::command_queue as commands;
use cl3::error_codes::CL_MEM_OBJECT_ALLOCATION_FAILURE;
use cl3::memory::{CL_MAP_READ, CL_MAP_WRITE, CL_MEM_ALLOC_HOST_PTR};
use cl3::types::{CL_BLOCKING, CL_NON_BLOCKING};
use foldwork_core::internal::Span;
use foldwork_core::{Error, ErrorKind, Result};
use foldwork_gpu::await_copy;

use crate::check;
use crate::connection::Connection;
use crate::owned::Owned;
use crate::queue::{Command, Queue};

/// An allocation on an OpenCL device. The driver keeps it until queued work is done with it.
pub struct Memory {
    pub(crate) buffer: Owned,
    pub(crate) maker: Maker,
}

pub(crate) enum Maker {
    /// Its bytes, and the count that includes them.
    Foldwork(usize, Arc<AtomicUsize>),
    /// Other code may write it once this queue has finished.
    Other(Arc<Queue>),
}

impl Memory {
    /// Its bytes count among those `allocated`, which may not pass the device's `total`.
    pub(crate) fn new(
        connection: &Connection,
        bytes: usize,
        allocated: &Arc<AtomicUsize>,
        total: usize,
    ) -> Result<Self> {
        const ACTION: &str = "allocate";
        let buffer = connection.buffer(ACTION, 0, bytes)?;
        let before = allocated.fetch_add(bytes, Relaxed);
        let memory = Self { buffer, maker: Maker::Foldwork(bytes, allocated.clone()) };
        if before + bytes > total {
            return Err(Error::new(ErrorKind::OutOfMemory, format!("it has {total} in all")));
        }
        // A driver may allocate at the first use, and find that others have the memory. The pool can give way only now.
        let (queue, zero) = (connection.copies[0].get(), [0u8]);
        // SAFETY: the call blocks until the byte has been read, and the driver checks the range.
        let touched = unsafe {
            commands::enqueue_write_buffer(
                queue,
                memory.handle(),
                CL_BLOCKING,
                0,
                1,
                zero.as_ptr().cast(),
                0,
                ptr::null(),
            )
        };
        let touch = Command::new(ACTION, touched)?;
        match touch.end() {
            refusal @ Err(CL_MEM_OBJECT_ALLOCATION_FAILURE) => check(ACTION, refusal),
            _ => connection.queue.settle(&touch),
        }
        .map(|()| memory)
    }

    /// The `cl_mem`.
    pub fn handle(&self) -> *mut c_void {
        self.buffer.get()
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        match &self.maker {
            Maker::Foldwork(bytes, allocated) => _ = allocated.fetch_sub(*bytes, Relaxed),
            Maker::Other(queue) => _ = queue.wait(),
        }
    }
}

/// Host memory that the driver allocated, which a GPU's driver pins. No copy is under way between calls.
pub struct Stage {
    start: *mut c_void,
    bytes: usize,
    buffer: Owned,
    queue: Arc<Owned>,
}

// SAFETY: the memory is the stage's alone, and the driver's handles may be used from any thread.
unsafe impl Send for Stage {}

impl Stage {
    pub(crate) fn new(connection: &Connection, bytes: usize) -> Result<Self> {
        const ACTION: &str = "pin host memory";
        let (buffer, queue) = (connection.buffer(ACTION, CL_MEM_ALLOC_HOST_PTR, bytes)?, &connection.copies[0]);
        let access = CL_MAP_READ | CL_MAP_WRITE;
        let mut start = ptr::null_mut();
        // SAFETY: the map blocks, and gives that many bytes unless it fails.
        unsafe {
            let mapped = commands::enqueue_map_buffer(
                queue.get(),
                buffer.get(),
                CL_BLOCKING,
                access,
                0,
                bytes,
                &mut start,
                0,
                ptr::null(),
            );
            connection.queue.settle(&Command::new(ACTION, mapped)?)?;
            start.cast::<u8>().write_bytes(0, bytes);
            Ok(Self { start, bytes, buffer, queue: queue.clone() })
        }
    }

    /// Copies between each span and the next stretch of the stage, and waits.
    pub(crate) fn copy(&mut self, connection: &Connection, spans: &[Span<Memory>], to_device: bool) -> Result<()> {
        let (queue, kernels) = (&connection.copies[usize::from(!to_device)], &connection.queue);
        kernels.health()?;
        let action = if to_device { "copy to the device" } else { "copy from the device" };
        let mut rest = self.as_mut();
        let mut copies = Vec::with_capacity(spans.len());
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
            Command::new(action, event).map(|copy| copies.push(copy))
        });
        let Some(last) = copies.last() else { return started };
        let is_flushed = commands::flush(queue.get()).is_ok();
        // Each must end before the stage is used again, also after one has failed.
        let wait = || {
            copies.iter().rev().for_each(|copy| _ = kernels.settle(copy));
            kernels.health()
        };
        await_copy(spans, || is_flushed && last.is_under_way(), wait).and(started)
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
        let unmapped = unsafe { commands::enqueue_unmap_mem_object(queue, buffer, self.start, 0, ptr::null()) };
        let _ = Command::new("unpin host memory", unmapped).map(|_| commands::finish(queue));
    }
}
