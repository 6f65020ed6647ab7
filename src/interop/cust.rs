//! Buffers of the crate `cust` 0.3. Its `Context::new` takes the primary context, as Foldwork does.

use cust::memory::{DeviceBuffer, DeviceCopy, DevicePointer, DeviceSlice};
use cust::stream::Stream;

use super::cuda;
use crate::{Array, Device, Number, Result};

/// The array that `buffer` holds after the work that is now on `stream`. It frees the buffer when nothing needs that
/// any more, or at once if there is an error.
///
/// # Safety
/// `stream` must be of the device's primary context, and no work but what is on it now may still write the buffer.
#[track_caller]
pub unsafe fn adopt<T: Number + DeviceCopy>(
    device: &Device,
    buffer: DeviceBuffer<T>,
    stream: &Stream,
) -> Result<Array<T>> {
    // SAFETY: the caller vouches for the stream, and the array owns the buffer.
    unsafe { cuda::adopt(device, buffer.as_device_ptr().as_raw(), buffer.len(), stream.as_inner().cast(), buffer) }
}

/// [`cuda::lend`], as a slice.
///
/// # Safety
/// As for [`cuda::lend`].
#[track_caller]
pub unsafe fn lend<T: Number + DeviceCopy, const N: usize, R>(
    array: &Array<T, N>,
    stream: &Stream,
    work: impl FnOnce(&DeviceSlice<T>) -> R,
) -> Result<R> {
    // SAFETY: the contract is the same, and the array has that many elements at the pointer.
    unsafe {
        let work = |pointer| work(&DeviceSlice::from_raw_parts(DevicePointer::from_raw(pointer), array.len()));
        cuda::lend(array, stream.as_inner().cast(), work)
    }
}

/// [`cuda::lend_mut`], as a slice.
///
/// # Safety
/// As for [`cuda::lend_mut`].
#[track_caller]
pub unsafe fn lend_mut<T: Number + DeviceCopy, const N: usize, R>(
    array: &mut Array<T, N>,
    stream: &Stream,
    work: impl FnOnce(&mut DeviceSlice<T>) -> R,
) -> Result<R> {
    let len = array.len();
    // SAFETY: the contract is the same, and the array has that many elements at the pointer.
    unsafe {
        let work = |pointer| work(&mut DeviceSlice::from_raw_parts_mut(DevicePointer::from_raw(pointer), len));
        cuda::lend_mut(array, stream.as_inner().cast(), work)
    }
}
