//! Cholesky's factor, a column at a time.

use foldwork::{Float, Val, lit};

use super::status::{entries, regularity};
use super::table::Table;
use super::{MatrixStatus, MatrixStatusVal, Row, listed, side, square};
use crate::compiled::compiled_once;
use crate::floats::{Vector, constant};

/// Inside a closure, the factor `L` of a symmetric, positive definite matrix `L Lᵀ`.
///
/// ```
/// # use foldwork::{linalg::Cholesky, prelude::*};
/// let found = foldwork::device::cpu().full([], [[4.0, 2.0], [2.0, 10.0]]).map(|matrix| {
///     let factor = Cholesky::new(&matrix);
///     (factor.at(1, 1), factor.solve(&val([6.0, 12.0])), factor.status().is_ok())
/// });
/// assert_eq!(found.get()?, (3.0, [1.0, 1.0], true));
/// # Ok::<(), foldwork::Error>(())
/// ```
pub struct Cholesky<T> {
    rows: Vec<Vector<T>>,
    lower: Table<T>,
}

impl<T> std::fmt::Debug for Cholesky<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Cholesky of {} rows", self.rows.len())
    }
}

fn steps(n: usize) -> usize {
    n.pow(3) / 6
}

impl<T: Float> Cholesky<T> {
    /// Factors the matrix with these `rows`, from its lower triangle.
    #[track_caller]
    pub fn new(rows: &[impl Row<T>]) -> Self {
        let rows = square(rows);
        compiled_once!(|rows: Vec<Vector<T>>| -> Cholesky<T> {
            let n = lit(rows.len());
            let lower = Table::new(&rows, steps(rows.len())).each([lit(0), n], |a, j| {
                let rest = |a: &Table<T>, i| a.at(i, j) - a.sum([lit(0), j], |k| a.at(i, k) * a.at(j, k));
                let root = rest(&a, j).sqrt();
                a.with(j, j, root).each([j + lit(1), n], |a, i| {
                    let entry = rest(&a, i) / root;
                    a.with(i, j, entry)
                })
            });
            Cholesky { rows, lower }
        })
    }

    /// The entry of `L` in row `i` and column `j`.
    ///
    /// # Panics
    /// If there is no such row or column.
    #[track_caller]
    pub fn at(&self, i: usize, j: usize) -> Val<T> {
        assert!(i.max(j) < self.rows.len(), "a matrix of {} rows has no entry [{i}, {j}]", self.rows.len());
        if j > i { constant(0.0) } else { self.lower.at(lit(i), lit(j)) }
    }

    /// The `x` for which the matrix times `x` is `b`.
    #[track_caller]
    pub fn solve<V: Row<T>>(&self, b: &V) -> V {
        listed(b, self.solved(side(b.as_ref(), self.rows.len())))
    }

    fn solved(&self, b: Vector<T>) -> Vector<T> {
        let lower = &self.lower;
        compiled_once!(|lower: &Table<T>, b: Vector<T>| -> Vector<T> {
            let (zero, n, steps) = (lit(0), lit(b.len()), steps(b.len()));
            let y = Table::new(&[b], steps).each([zero, n], |y, i| {
                let own = (y.at(zero, i) - y.sum([zero, i], |k| lower.at(i, k) * y.at(zero, k))) / lower.at(i, i);
                y.with(zero, i, own)
            });
            let x = y.each([zero, n], |x, done| {
                let i = n - done - lit(1);
                let own = (x.at(zero, i) - x.sum([i + lit(1), n], |k| lower.at(k, i) * x.at(zero, k))) / lower.at(i, i);
                x.with(zero, i, own)
            });
            x.row(0)
        })
    }

    /// Whether the matrix is symmetric, positive definite and not singular. That takes a few solves.
    #[track_caller]
    pub fn status(&self) -> MatrixStatusVal {
        let factor = self;
        compiled_once!(|factor: &Cholesky<T>| -> MatrixStatusVal {
            let Cholesky { rows, .. } = factor;
            let is_definite = (0..rows.len()).fold(lit(true), |all, i| all & factor.at(i, i).gt(constant::<T>(0.0)));
            regularity(rows.len(), &entries(rows), &|b| factor.solved(b))
                .provided(is_definite, MatrixStatus::NotPositiveDefinite)
                .if_symmetric(rows)
        })
    }
}
