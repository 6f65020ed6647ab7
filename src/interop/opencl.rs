//! Raw handles of OpenCL.
//!
//! Buffers can be shared only within a context. So either make a [`device`] of your queue, or make your queues in
//! Foldwork's [`context`].

use std::ffi::c_void;
use std::panic::Location;

use foldwork_core::internal::{Buffer, adopted, columns, columns_mut};
use foldwork_gpu::native;
use foldwork_opencl::OpenCl;

use crate::{Array, Device, Result, Scalar};

/// A `cl_command_queue`.
pub type Queue = *mut c_void;
/// A `cl_mem`.
pub type Mem = *mut c_void;

#[track_caller]
pub(crate) fn driver<'a>(device: &'a Device, what: &str) -> Result<&'a OpenCl> {
    super::driver(device, "an OpenCL", what)
}

/// A new device that works in the context of `queue`, and runs its kernels on that queue, which must be in order. It
/// retains both. Its name is `opencl`.
///
/// # Safety
/// `queue` must be a queue.
#[track_caller]
pub unsafe fn device(queue: Queue) -> Result<Device> {
    let caller = Location::caller();
    // SAFETY: the contract is the same.
    unsafe { foldwork_opencl::on_queue(queue) }.map(crate::device::configured).map_err(|error| error.at(caller))
}

/// The device's `cl_context`. It lives as long as the device, and is not retained for the caller.
#[track_caller]
pub fn context(device: &Device) -> Result<*mut c_void> {
    Ok(driver(device, "an OpenCL context")?.handles()?[0])
}

/// The queue on which Foldwork runs the device's kernels. It lives as long as the device, and is not retained for the
/// caller.
#[track_caller]
pub fn queue(device: &Device) -> Result<Queue> {
    Ok(driver(device, "an OpenCL queue")?.handles()?[1])
}

/// The array of the first `len` elements of `buffer`, as they are after the work that is now on `queue`.
///
/// Foldwork never writes them. It retains the buffer until no array needs it any more and its work on it has finished.
/// The length and the context are checked.
///
/// # Safety
/// The handles must be a buffer and a queue. No later work may write the buffer while Foldwork has it. A `bool` must be
/// 0 or 1.
#[track_caller]
pub unsafe fn adopt<T: Scalar>(device: &Device, buffer: Mem, len: usize, queue: Queue) -> Result<Array<T>> {
    let opencl = driver(device, "adopting an OpenCL buffer")?;
    // SAFETY: the caller vouches for the handles.
    adopted(device, len, |bytes| unsafe {
        let memory = opencl.adopt(buffer, bytes)?;
        opencl.order(queue, opencl.handles()?[1])?;
        Ok(Box::new(memory))
    })
}

/// # Safety
/// As for [`lend`].
unsafe fn lend_buffer<R>(opencl: &OpenCl, buffer: &Buffer, queue: Queue, work: impl FnOnce(Mem) -> R) -> Result<R> {
    let (own, handle) = (opencl.handles()?[1], native::<OpenCl>(buffer.memory()).handle());
    // SAFETY: the caller vouches for the queue.
    unsafe { opencl.order(own, queue).and_then(|()| super::lent(|| work(handle), || opencl.order(queue, own))) }
}

/// Computes `array`, and gives `work` a buffer that starts with its elements, in row-major order.
///
/// What `work` puts on `queue` runs after the array is finished, and before any later work of Foldwork's.
///
/// # Safety
/// `queue` must be a queue. The buffer may only be read, and only by what `work` puts on `queue` or waits for.
#[track_caller]
pub unsafe fn lend<T: Scalar, const N: usize, R>(
    array: &Array<T, N>,
    queue: Queue,
    work: impl FnOnce(Mem) -> R,
) -> Result<R> {
    let opencl = driver(array.device(), "lending an array to OpenCL")?;
    // SAFETY: the contract is the same.
    unsafe { lend_buffer(opencl, &columns(array)?[0], queue, work) }
}

/// [`lend`], for work that writes the array. No other array sees the change: if one shares the memory, this one is
/// copied first.
///
/// # Safety
/// As for [`lend`], but that the elements may be written. A `bool` must stay 0 or 1.
#[track_caller]
pub unsafe fn lend_mut<T: Scalar, const N: usize, R>(
    array: &mut Array<T, N>,
    queue: Queue,
    work: impl FnOnce(Mem) -> R,
) -> Result<R> {
    let device = array.device().clone();
    let opencl = driver(&device, "lending an array to OpenCL")?;
    // SAFETY: the contract is the same, and no other array has the buffer.
    unsafe { lend_buffer(opencl, &columns_mut(array, Location::caller())?[0], queue, work) }
}
