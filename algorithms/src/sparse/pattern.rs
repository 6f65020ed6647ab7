//! Sparse matrices whose values are an array, so that they can change on the device and have derivatives.

use foldwork::{Array, Device, Error, Float, Result};

use super::layout::Layout;
use super::{Csr, Matrix};

/// The places of a sparse matrix's entries, on a device.
///
/// ```
/// # use foldwork::{prelude::*, sparse::Csr};
/// let dev = foldwork::device::best()?;
/// let pattern = Csr::from_triplets([2, 2], [(0, 0, 1.0), (1, 0, 1.0), (1, 1, 1.0)])?.pattern(&dev)?;
/// let x = dev.array(&[2.0, 3.0])?;
/// let total = |values: &Array<f64>| (&pattern.with_values(values).unwrap() * &x).sum();
/// assert_eq!(value_and_grad(total, &dev.full(3, 5.0)).1.to_vec()?, [2.0, 2.0, 3.0]);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Pattern {
    shape: [usize; 2],
    count: usize,
    /// It has the number of each entry for its value.
    layout: Layout<usize>,
}

impl Csr {
    /// The places of the entries, without their values. See [`Pattern`].
    #[track_caller]
    pub fn pattern(&self, dev: &Device) -> Result<Pattern> {
        let caller = std::panic::Location::caller();
        let layout =
            Layout::new(self, dev, &|number| number, usize::MAX).map_err(|error| crate::blamed(error, caller))?;
        Ok(Pattern { shape: self.shape(), count: self.values().len(), layout })
    }
}

impl Pattern {
    /// The matrix that has these `values`, in the order of [`Csr::triplets`]. It is lazy, and its products have the bits of an
    /// uploaded matrix's.
    #[track_caller]
    pub fn with_values<T: Float>(&self, values: &Array<T>) -> Result<Matrix<T>> {
        if values.len() != self.count {
            let cause = format!("the pattern has {} entries, but there are {} values", self.count, values.len());
            return Err(Error::invalid_argument(cause));
        }
        Ok(Matrix::new(self.shape, &self.layout.looked_up(values), values.device()))
    }
}
