//! A sparse matrix on a device.

use std::ops::Mul;
use std::panic::Location;

use foldwork::{Array, Device, Error, Float, Prepared, Result};

use super::layout::Layout;
use super::{Csr, LinearMap, misfit};
use crate::blamed;
use crate::compiled::compiled_once;
use crate::floats::{tiny, to_f64};

pub(super) const NAME: &str = "a sparse matrix";

/// A sparse matrix on a device. `&matrix * &x` is lazy, and fuses with the maps and folds that follow it.
///
/// A row of up to 255 entries is summed in the order of its columns, with `mul_add`, and a longer one as a
/// [`fold`](Array::fold). So the work stays even however uneven the rows are.
#[derive(Clone, Debug)]
pub struct Matrix<T> {
    shape: [usize; 2],
    product: Prepared<T, 1, T, 1>,
}

/// Checks that rounding these entries to `T` keeps their meaning.
#[track_caller]
pub(super) fn check_range<T: Float, I: Iterator<Item = (usize, usize, f64)>>(triplets: impl Fn() -> I) -> Result<()> {
    if let Some((row, column, value)) = triplets().find(|entry| !T::of(entry.2).is_finite()) {
        let cause = format!("the entry at [{row}, {column}] of a sparse matrix is {value:e}, which is beyond f32");
        return Err(Error::invalid_argument(cause));
    }
    // A tiny entry may vanish beside ordinary ones, as in any rounding. If all are tiny, it would be another matrix.
    let greatest = triplets().map(|entry| entry.2.abs()).fold(0.0, f64::max);
    if greatest < tiny::<T>() && triplets().any(|entry| to_f64(T::of(entry.2)) != entry.2) {
        let cause = format!("the greatest entry of {NAME} is {greatest:e}, which is too small for f32; scale it up");
        return Err(Error::invalid_argument(cause));
    }
    Ok(())
}

impl Csr {
    /// The matrix on `dev`, with its values rounded to `T`. It is an error if one is too large for `T`, or all too small.
    #[track_caller]
    pub fn upload<T: Float>(&self, dev: &Device) -> Result<Matrix<T>> {
        check_range::<T, _>(|| self.triplets())?;
        self.upload_checked(dev)
    }

    /// One column on `dev`, as a dense vector with its values rounded to `T`. The right-hand side in a file is its column 0.
    ///
    /// ```
    /// let sides = foldwork::sparse::Csr::from_triplets([3, 2], [(0, 0, 4.0), (2, 0, 5.0), (1, 1, 6.0)])?;
    /// assert_eq!(sides.upload_column::<f32>(&foldwork::device::best()?, 0)?.to_vec()?, [4.0, 0.0, 5.0]);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn upload_column<T: Float>(&self, dev: &Device, column: usize) -> Result<Array<T>> {
        let shape @ [rows, columns] = self.shape();
        if column >= columns {
            return Err(Error::invalid_argument(format!("{NAME} of shape {shape:?} has no column {column}")));
        }
        check_range::<T, _>(|| self.triplets().filter(|entry| entry.1 == column))?;
        dev.array_from_vec((0..rows).map(|row| T::of(self.at(row, column))).collect())
    }

    /// [`upload`](Self::upload), of values that are known to fit in `T`.
    #[track_caller]
    pub(super) fn upload_checked<T: Float>(&self, dev: &Device) -> Result<Matrix<T>> {
        let matrix = self;
        compiled_once!(|matrix: &Csr, dev: &Device| -> Result<Matrix<T>> {
            let (caller, shape) = (Location::caller(), matrix.shape());
            let layout = Layout::new(matrix, dev, &|number| T::of(matrix.values()[number]), T::of(-0.0));
            Ok(Matrix::new(shape, &layout.map_err(|error| blamed(error, caller))?, dev))
        })
    }
}

impl<T: Float> Matrix<T> {
    pub(super) fn new(shape: [usize; 2], layout: &Layout<T>, dev: &Device) -> Self {
        Self { shape, product: dev.full(shape[1], T::of(0.0)).prepare(|x| layout.product(shape[0], x)) }
    }

    /// The numbers of rows and columns.
    pub fn shape(&self) -> [usize; 2] {
        self.shape
    }
}

impl<T: Float> LinearMap<T> for Matrix<T> {
    #[track_caller]
    fn apply(&self, x: &Array<T>) -> Array<T> {
        match misfit(NAME, self.shape, x) {
            Some(refusal) => refusal,
            None => self.product.apply_for(x, Some(Location::caller())),
        }
    }

    fn is_pure(&self) -> bool {
        true
    }
}

impl<T: Float, X: AsRef<Array<T>>> Mul<X> for &Matrix<T> {
    type Output = Array<T>;

    #[track_caller]
    fn mul(self, x: X) -> Array<T> {
        self.apply(x.as_ref())
    }
}
