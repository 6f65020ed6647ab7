//! Algebraic multigrid, which is set up on the host and applied on the device. This file has the V-cycle.

mod aggregate;
mod balance;
mod coarsen;
mod coarsest;

use std::borrow::Cow;

use foldwork::{Array, Device, Error, Float, Prepared, Result, zip3};

use super::jacobi::upload_reciprocals;
use super::matrix::check_range;
use super::{Csr, LinearMap, Matrix, misfit};
use crate::floats::epsilon;
use balance::{Balanced, is_symmetric};
use coarsen::{Coarsening, upwinded};

/// A level of at most this many unknowns is solved by its inverse.
const COARSEST: usize = 100;

/// One V-cycle of smoothed-aggregation multigrid, for diffusion, convection and other scalar elliptic problems.
///
/// It smooths by two steps of Jacobi before and after the coarser level. It is symmetric if the matrix is, and then suits
/// conjugate gradients. Any other matrix needs BiCGStab, and its rows may have any signs and units.
#[derive(Clone, Debug)]
pub struct Multigrid<T> {
    len: usize,
    cycle: Prepared<T, 1, T, 1>,
}

struct Level<T> {
    a: Matrix<T>,
    damping: Array<T>,
    roots: [f64; 2],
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
    let first = (&level.damping * b).map(|x| x * T::of(level.roots[0].recip()));
    let x = level.smoothed(first, b, &level.roots[1..]);
    let correction = cycle(coarser, coarsest, &(&level.restriction * (b - &level.a * &x)));
    level.smoothed(x + &level.prolongation * correction, b, &level.roots)
}

/// Uploads a matrix that the set-up made, whose entries would mean nothing to the caller.
#[track_caller]
fn upload_derived<T: Float>(dev: &Device, matrix: &Csr) -> Result<Matrix<T>> {
    if matrix.triplets().any(|entry| !T::of(entry.2).is_finite()) {
        let float = std::any::type_name::<T>();
        let cause = format!("multigrid's levels overflow {float}; scale the matrix towards 1, or use `Jacobi`");
        return Err(Error::invalid_argument(cause));
    }
    matrix.upload_checked(dev)
}

impl<T: Float> Multigrid<T> {
    /// Builds the levels for a square matrix that has no zero on its diagonal, on one thread of the host.
    #[track_caller]
    pub fn new(dev: &Device, matrix: &Csr) -> Result<Self> {
        matrix.inverse_diagonal("multigrid")?;
        let len = matrix.shape()[0];
        let mut a = Cow::Borrowed(matrix);
        let mut symmetric = is_symmetric(matrix);
        let mut weights = None;
        if len > COARSEST {
            check_range::<T, _>(|| matrix.triplets())?;
            if !symmetric {
                let Balanced { row_weights, column_weights, matrix } = Balanced::new(matrix);
                weights =
                    Some([upload_reciprocals::<T>(dev, &row_weights)?, upload_reciprocals(dev, &column_weights)?]);
                symmetric = is_symmetric(&matrix);
                a = Cow::Owned(if symmetric { matrix } else { upwinded(&matrix) });
            }
        }

        let mut levels = Vec::new();
        while a.shape()[0] > COARSEST {
            let Coarsening { damping, roots, restriction, prolongation } =
                if symmetric { Coarsening::galerkin(&a, levels.len()) } else { Coarsening::petrov_galerkin(&a) };
            levels.push(Level {
                a: upload_derived(dev, &a)?,
                damping: upload_reciprocals(dev, &damping)?,
                roots,
                restriction: upload_derived(dev, &restriction)?,
                prolongation: upload_derived(dev, &prolongation)?,
            });
            let coarse = restriction.times(&a.times(&prolongation));
            a = Cow::Owned(if symmetric { coarse } else { upwinded(&coarse) });
        }
        let coarsest = upload_derived(dev, &coarsest::inverse(&a, symmetric, epsilon::<T>().powf(0.6)))?;
        let cycle = dev.full(len, T::of(0.0)).prepare(|b| match &weights {
            Some([rows, columns]) => columns * cycle(&levels, &coarsest, &(rows * b)),
            None => cycle(&levels, &coarsest, b),
        });
        Ok(Self { len, cycle })
    }
}

impl<T: Float> LinearMap<T> for Multigrid<T> {
    #[track_caller]
    fn apply(&self, x: &Array<T>) -> Array<T> {
        match misfit("a preconditioner", [self.len; 2], x) {
            Some(refusal) => refusal,
            None => self.cycle.apply_for(x, Some(std::panic::Location::caller())),
        }
    }

    fn is_pure(&self) -> bool {
        true
    }
}
