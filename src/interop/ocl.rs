//! Queues and buffers of the crate `ocl` 0.19.

use ocl::core::Mem;
use ocl::{Buffer, OclPrm, Queue};

use super::opencl;
use crate::{Array, Device, Number, Result};

/// A new device that works in the context of `queue`, and runs its kernels on that queue, which must be in order.
#[track_caller]
pub fn device(queue: &Queue) -> Result<Device> {
    // SAFETY: it is a queue.
    unsafe { opencl::device(queue.as_ptr()) }
}

/// The array that `buffer` holds after the work that is now on `queue`.
///
/// # Safety
/// No later work may write the buffer while an array needs it.
#[track_caller]
pub unsafe fn adopt<T: Number + OclPrm>(device: &Device, buffer: &Buffer<T>, queue: &Queue) -> Result<Array<T>> {
    // SAFETY: the handles are sound, and the caller vouches for later work.
    unsafe { opencl::adopt(device, buffer.as_ptr(), buffer.len(), queue.as_ptr()) }
}

/// [`opencl::lend`], as memory that `ocl`'s kernels take as an argument.
///
/// # Safety
/// As for [`opencl::lend`].
#[track_caller]
pub unsafe fn lend<T: Number + OclPrm, const N: usize, R>(
    array: &Array<T, N>,
    queue: &Queue,
    work: impl FnOnce(&Mem) -> R,
) -> Result<R> {
    // SAFETY: the contract is the same, and the wrapper retains the buffer.
    unsafe { opencl::lend(array, queue.as_ptr(), |buffer| work(&Mem::from_raw_copied_ptr(buffer))) }
}

/// [`opencl::lend_mut`], as memory that `ocl`'s kernels take as an argument.
///
/// # Safety
/// As for [`opencl::lend_mut`].
#[track_caller]
pub unsafe fn lend_mut<T: Number + OclPrm, const N: usize, R>(
    array: &mut Array<T, N>,
    queue: &Queue,
    work: impl FnOnce(&Mem) -> R,
) -> Result<R> {
    // SAFETY: the contract is the same, and the wrapper retains the buffer.
    unsafe { opencl::lend_mut(array, queue.as_ptr(), |buffer| work(&Mem::from_raw_copied_ptr(buffer))) }
}
