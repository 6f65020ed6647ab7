//! Raw handles of CUDA's driver API. Foldwork works in each device's primary context, as the runtime API does.
//!
//! Any use of a device or its arrays, a drop included, may leave that context current on the thread. With several GPUs,
//! choose yours again before your own calls.

use std::any::Any;
use std::ffi::c_void;
use std::panic::Location;

use foldwork_core::internal::{Buffer, adopted, columns, columns_mut};
use foldwork_cuda::Cuda;
use foldwork_gpu::native;

use crate::{Array, Device, Result, Scalar};

/// A `CUstream` or `cudaStream_t`. Null is the default stream.
pub type Stream = *mut c_void;

#[track_caller]
pub(crate) fn driver<'a>(device: &'a Device, what: &str) -> Result<&'a Cuda> {
    super::driver(device, "a CUDA", what)
}

/// The device's `CUcontext`. It lives as long as the device.
#[track_caller]
pub fn context(device: &Device) -> Result<*mut c_void> {
    Ok(driver(device, "a CUDA context")?.handles()?[0])
}

/// The stream on which Foldwork runs the device's kernels. It lives as long as the device.
#[track_caller]
pub fn stream(device: &Device) -> Result<Stream> {
    Ok(driver(device, "a CUDA stream")?.handles()?[1])
}

/// The array of the `len` elements at `pointer`, as they are after the work that is now on `stream`.
///
/// Foldwork never writes them. It drops `owner` when no array needs them any more and its work on them has finished.
/// The pointer must be aligned to 16 bytes; that, the length and the device are checked.
///
/// # Safety
/// `stream` must be of the device's primary context. While `owner` lives, the memory must stay allocated, and no later
/// work may write it. A `bool` must be 0 or 1.
#[track_caller]
pub unsafe fn adopt<T: Scalar>(
    device: &Device,
    pointer: u64,
    len: usize,
    stream: Stream,
    owner: impl Any + Send + Sync,
) -> Result<Array<T>> {
    let cuda = driver(device, "adopting CUDA memory")?;
    adopted(device, len, |bytes| {
        // SAFETY: the caller vouches for the stream.
        unsafe { cuda.order(stream, cuda.handles()?[1]) }?;
        Ok(Box::new(cuda.adopt(pointer, bytes, Box::new(owner))?))
    })
}

/// # Safety
/// As for [`lend`].
unsafe fn lend_buffer<R>(cuda: &Cuda, buffer: &Buffer, stream: Stream, work: impl FnOnce(u64) -> R) -> Result<R> {
    let (own, pointer) = (cuda.handles()?[1], native::<Cuda>(buffer.memory()).pointer());
    // SAFETY: the caller vouches for the stream.
    unsafe { cuda.order(own, stream).and_then(|()| super::lent(|| work(pointer), || cuda.order(stream, own))) }
}

/// Computes `array`, and gives `work` the address of its elements, which are in row-major order.
///
/// What `work` puts on `stream` runs after the array is finished, and before any later work of Foldwork's.
///
/// # Safety
/// `stream` must be of the device's primary context. The memory may only be read, and only by what `work` puts on
/// `stream` or waits for.
#[track_caller]
pub unsafe fn lend<T: Scalar, const N: usize, R>(
    array: &Array<T, N>,
    stream: Stream,
    work: impl FnOnce(u64) -> R,
) -> Result<R> {
    let cuda = driver(array.device(), "lending an array to CUDA")?;
    // SAFETY: the contract is the same.
    unsafe { lend_buffer(cuda, &columns(array)?[0], stream, work) }
}

/// [`lend`], for work that writes the array. No other array sees the change: if one shares the memory, this one is
/// copied first.
///
/// # Safety
/// As for [`lend`], but that the elements may be written. A `bool` must stay 0 or 1.
#[track_caller]
pub unsafe fn lend_mut<T: Scalar, const N: usize, R>(
    array: &mut Array<T, N>,
    stream: Stream,
    work: impl FnOnce(u64) -> R,
) -> Result<R> {
    let device = array.device().clone();
    let cuda = driver(&device, "lending an array to CUDA")?;
    // SAFETY: the contract is the same, and no other array has the buffer.
    unsafe { lend_buffer(cuda, &columns_mut(array, Location::caller())?[0], stream, work) }
}
