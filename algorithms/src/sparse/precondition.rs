//! Preconditioners, which are set up on the host and applied on the device.

use std::borrow::Cow;

use foldwork::{Array, Device, Error, Float, Prepared, Result, zip3};

use super::coarsen::{STRENGTH, inverse, prolongation, spectral_radius};
use super::{Csr, LinearMap, Matrix, misfit};
use crate::floats::epsilon;

/// A level of at most this many unknowns is solved by its inverse.
const COARSEST: usize = 100;
/// The roots of the Chebyshev polynomial of degree 2 for the eigenvalues from a tenth of the greatest up to it.
const CHEBYSHEV_ROOTS: [f64; 2] = [0.868_198, 0.231_802];

/// Division by the diagonal. It fuses with its neighbours, and helps where the rows differ in scale.
#[derive(Clone, Debug)]
pub struct Jacobi<T> {
    inverse_diagonal: Array<T>,
}

#[track_caller]
fn upload<T: Float>(dev: &Device, values: &[f64]) -> Result<Array<T>> {
    if let Some(row) = values.iter().position(|&value| !T::of(value).is_finite()) {
        return Err(Error::invalid_argument(format!("the diagonal in row {row} is too small to divide by in f32")));
    }
    dev.array(&values.iter().map(|&value| T::of(value)).collect::<Vec<_>>())
}

impl<T: Float> Jacobi<T> {
    /// The preconditioner for a square matrix that has no zero on its diagonal.
    #[track_caller]
    pub fn new(dev: &Device, matrix: &Csr) -> Result<Self> {
        Ok(Self { inverse_diagonal: upload(dev, &matrix.inverse_diagonal("Jacobi's preconditioner")?)? })
    }
}

impl<T: Float> LinearMap<T> for Jacobi<T> {
    #[track_caller]
    fn apply(&self, x: &Array<T>) -> Array<T> {
        misfit("a preconditioner", [self.inverse_diagonal.len(); 2], x).unwrap_or_else(|| &self.inverse_diagonal * x)
    }
}

/// One V-cycle of smoothed-aggregation multigrid, for diffusion and other scalar elliptic problems.
///
/// It smooths by two steps of Jacobi with Chebyshev's weights, before and after the coarser level. So it is symmetric if the
/// matrix is, and suits conjugate gradients.
#[derive(Clone, Debug)]
pub struct Multigrid<T> {
    len: usize,
    cycle: Prepared<T, 1, T, 1>,
}

struct Level<T> {
    a: Matrix<T>,
    /// The inverse of the diagonal, over the greatest eigenvalue that it leaves.
    damping: Array<T>,
    restriction: Matrix<T>,
    prolongation: Matrix<T>,
}

impl<T: Float> Level<T> {
    fn smoothed(&self, x: Array<T>, b: &Array<T>, roots: &[f64]) -> Array<T> {
        roots.iter().fold(x, |x, root| {
            zip3(&x, &self.damping, b - &self.a * &x)
                .map(|(x, damping, r)| (damping * T::of(root.recip())).mul_add(r, x))
        })
    }
}

fn cycle<T: Float>(levels: &[Level<T>], coarsest: &Matrix<T>, b: &Array<T>) -> Array<T> {
    let Some((level, coarser)) = levels.split_first() else { return coarsest * b };
    let first = (&level.damping * b).map(|x| x * T::of(CHEBYSHEV_ROOTS[0].recip()));
    let x = level.smoothed(first, b, &CHEBYSHEV_ROOTS[1..]);
    let correction = cycle(coarser, coarsest, &(&level.restriction * (b - &level.a * &x)));
    level.smoothed(x + &level.prolongation * correction, b, &CHEBYSHEV_ROOTS)
}

impl<T: Float> Multigrid<T> {
    /// Builds the levels for a square matrix that has no zero on its diagonal, on one thread of the host.
    #[track_caller]
    pub fn new(dev: &Device, matrix: &Csr) -> Result<Self> {
        let (mut a, mut levels, mut strength) = (Cow::Borrowed(matrix), Vec::new(), STRENGTH);
        let mut inverse_diagonal = matrix.inverse_diagonal("multigrid")?;
        while a.shape()[0] > COARSEST {
            let (prolongation, radius) =
                (prolongation(&a, &inverse_diagonal, strength), spectral_radius(&a, &inverse_diagonal));
            let restriction = prolongation.transpose();
            levels.push(Level {
                a: a.upload(dev)?,
                damping: upload(dev, &inverse_diagonal.iter().map(|scale| scale / radius).collect::<Vec<_>>())?,
                restriction: restriction.upload(dev)?,
                prolongation: prolongation.upload(dev)?,
            });
            (a, strength) = (Cow::Owned(restriction.times(&a.times(&prolongation))), strength / 2.0);
            inverse_diagonal =
                a.reciprocals_of_diagonal().map(|scale| if scale.is_finite() { scale } else { 0.0 }).collect();
        }
        let coarsest = inverse(&a, &inverse_diagonal, epsilon::<T>().powf(0.6)).upload(dev)?;
        let len = matrix.shape()[0];
        Ok(Self { len, cycle: dev.full(len, T::of(0.0)).prepare(|b| cycle(&levels, &coarsest, b)) })
    }
}

impl<T: Float> LinearMap<T> for Multigrid<T> {
    #[track_caller]
    fn apply(&self, x: &Array<T>) -> Array<T> {
        match misfit("a preconditioner", [self.len; 2], x) {
            Some(refusal) => refusal,
            None => self.cycle.apply(x),
        }
    }
}
