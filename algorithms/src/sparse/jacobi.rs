//! Jacobi's preconditioner.

use foldwork::{Array, Device, Error, Float, Result};

use super::{Csr, LinearMap, misfit};

/// Division by the diagonal. It fuses with its neighbours, and helps where the rows differ in scale.
#[derive(Clone, Debug)]
pub struct Jacobi<T> {
    inverse_diagonal: Array<T>,
}

/// Uploads a factor for each row, which is about the reciprocal of its diagonal.
#[track_caller]
pub(super) fn upload_reciprocals<T: Float>(dev: &Device, values: &[f64]) -> Result<Array<T>> {
    if let Some(row) = values.iter().position(|&value| !T::of(value).is_finite()) {
        return Err(Error::invalid_argument(format!("the diagonal in row {row} is too small to divide by in f32")));
    }
    dev.array(&values.iter().map(|&value| T::of(value)).collect::<Vec<_>>())
}

impl<T: Float> Jacobi<T> {
    /// The preconditioner for a square matrix that has no zero on its diagonal.
    #[track_caller]
    pub fn new(dev: &Device, matrix: &Csr) -> Result<Self> {
        Ok(Self { inverse_diagonal: upload_reciprocals(dev, &matrix.inverse_diagonal("Jacobi's preconditioner")?)? })
    }
}

impl<T: Float> LinearMap<T> for Jacobi<T> {
    #[track_caller]
    fn apply(&self, x: &Array<T>) -> Array<T> {
        match misfit("a preconditioner", [self.inverse_diagonal.len(); 2], x) {
            Some(refusal) => refusal,
            None => &self.inverse_diagonal * x,
        }
    }

    fn is_pure(&self) -> bool {
        true
    }
}
