//! Gaussian elimination with partial pivoting, for a small matrix inside a closure. Rows are swapped by selects.

mod dense;
mod sparse;

use dense::Dense;
use foldwork::{Float, Val};
use sparse::Sparse;

use crate::floats::is_known_zero;

/// Unrolling is several times quicker to run, but beyond this many operations it is too slow to compile.
const UNROLLED_SIZE: usize = 3000;

pub enum Lu<T> {
    Sparse(Sparse<T>),
    Dense(Dense<T>),
}

impl<T: Float> Lu<T> {
    /// Factors the matrix with these `rows`. If it is singular, solutions are not finite.
    pub fn new(rows: &[Vec<Val<T>>]) -> Self {
        let is_small = sparse::size(rows) <= UNROLLED_SIZE.max(3 * rows.len().pow(2));
        if is_small { Self::Sparse(Sparse::new(rows)) } else { Self::Dense(Dense::new(rows)) }
    }

    /// The `x` for which the matrix times `x` is `b`.
    pub fn solve(&self, b: Vec<Val<T>>) -> Vec<Val<T>> {
        match self {
            Self::Sparse(factors) => factors.solve(b),
            Self::Dense(factors) => factors.solve(&b),
        }
    }
}

/// `sum - a b`
fn less<T: Float>(sum: Val<T>, a: Val<T>, b: Val<T>) -> Val<T> {
    if is_known_zero(a) || is_known_zero(b) { sum } else { (-a).mul_add(b, sum) }
}

/// Solves with the upper triangle of `columns`, whose diagonal holds reciprocals.
fn back_substitute<T: Float>(columns: &[Vec<Val<T>>], mut b: Vec<Val<T>>) -> Vec<Val<T>> {
    for (k, column) in columns.iter().enumerate().rev() {
        b[k] *= column[k];
        (0..k).for_each(|i| b[i] = less(b[i], column[i], b[k]));
    }
    b
}
