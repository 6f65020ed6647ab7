//! Arrays of the crate `ndarray` 0.17.
//!
//! ```
//! # use foldwork::interop::ndarray::{download, upload};
//! let host = ndarray::array![[1, 2, 3], [4, 5, 6]];
//! let columns = upload(&foldwork::device::best()?, &host.t())?;
//! assert_eq!(download(&(columns * 10))?, ndarray::array![[10, 40], [20, 50], [30, 60]]);
//! # Ok::<(), foldwork::Error>(())
//! ```

use ndarray::{ArrayRef, Dim, Dimension, IntoDimension};

use crate::{Array, Device, Element, Error, ErrorKind, Result};

/// Copies an array or a view to `device`. Its strides may be any, and each index keeps its element.
///
/// Elements in row-major or column-major order are copied as they lie. Any others are first gathered on the host.
#[track_caller]
pub fn upload<T: Element, const R: usize>(device: &Device, host: &ArrayRef<T, Dim<[usize; R]>>) -> Result<Array<T, R>>
where
    Dim<[usize; R]>: Dimension,
{
    let shape: [usize; R] = std::array::from_fn(|axis| host.shape()[axis]);
    if let Some(items) = host.as_slice() {
        return Ok(device.array(items)?.reshape(shape));
    }
    if let Some(items) = host.t().as_slice() {
        return device
            .array(items)?
            .reshape(std::array::from_fn::<_, R, _>(|axis| shape[R - 1 - axis]))
            .transpose()
            .store();
    }
    let mut items = Vec::new();
    if items.try_reserve_exact(host.len()).is_err() {
        let cause = format!("the host has no room to gather a view of shape {shape:?}");
        return Err(Error::new(ErrorKind::OutOfMemory, cause).at(std::panic::Location::caller()));
    }
    host.iter().for_each(|&item| items.push(item));
    Ok(device.array_from_vec(items)?.reshape(shape))
}

/// Computes `array`, and copies it to the host in row-major order.
#[track_caller]
pub fn download<T: Element, const R: usize>(array: &Array<T, R>) -> Result<ndarray::Array<T, Dim<[usize; R]>>>
where
    [usize; R]: IntoDimension<Dim = Dim<[usize; R]>>,
    Dim<[usize; R]>: Dimension,
{
    match ndarray::Array::from_shape_vec(array.shape(), array.to_vec()?) {
        Ok(host) => Ok(host),
        Err(error) => Err(Error::invalid_argument(format!("ndarray refuses the shape {:?}: {error}", array.shape()))),
    }
}
