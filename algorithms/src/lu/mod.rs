//! Gaussian elimination with partial pivoting inside a closure. That of a small or sparse matrix is written out, and any other runs in
//! loops over scratch memory.

mod blocked;
mod jacobian;
mod sparse;
mod strips;

use blocked::Blocked;
use foldwork::extend::invalid_argument;
use foldwork::{Float, Val};
use sparse::Sparse;
use strips::{Cells, Layout};

use crate::floats::{Vector, all_finite, is_known_zero};

/// Unrolling is several times quicker to run, but too slow to compile beyond three operations for each cell, within these bounds.
const UNROLLED_SIZE: [usize; 2] = [3000, 8000];
/// Beyond this, one thread's code and matrix are too large.
const MAX_UNKNOWNS: usize = 512;

/// Whether a thread can have a system of this size. If not, the read fails and names the `remedy`.
pub fn admits(unknowns: usize, remedy: &str) -> bool {
    if unknowns > MAX_UNKNOWNS {
        invalid_argument(format!(
            "a system in a closure may have {MAX_UNKNOWNS} unknowns, but this has {unknowns}; {remedy}"
        ));
    }
    unknowns <= MAX_UNKNOWNS
}

/// A square matrix.
pub enum Matrix<T> {
    Rows(Vec<Vector<T>>),
    Strips(Layout, Cells<T>),
}

impl<T: Float> Matrix<T> {
    /// With `entry` of each of those that may not be zero.
    fn of_rows(mut rows: Vec<Vector<T>>, entry: &dyn Fn(Val<T>) -> Val<T>) -> Self {
        rows.iter_mut().flatten().filter(|cell| !is_known_zero(**cell)).for_each(|cell| *cell = entry(*cell));
        Self::Rows(rows)
    }

    pub fn add(&mut self, [i, j]: [usize; 2], term: Val<T>) {
        match self {
            Self::Rows(rows) => rows[i][j] = if is_known_zero(rows[i][j]) { term } else { rows[i][j] + term },
            Self::Strips(layout, cells) => *cells = layout.changed(cells, [i, j], |cell| cell + term),
        }
    }

    pub fn is_finite(&self) -> Val<bool> {
        match self {
            Self::Rows(rows) => all_finite(&rows.concat()),
            Self::Strips(_, cells) => cells.seq().all(|strip| all_finite(&strip)),
        }
    }

    /// If it is singular, solutions are not finite, or are huge.
    pub fn factored(self) -> Lu<T> {
        let (layout, cells) = match self {
            Self::Rows(rows)
                if sparse::is_within(&rows, (3 * rows.len().pow(2)).clamp(UNROLLED_SIZE[0], UNROLLED_SIZE[1])) =>
            {
                return Lu::Sparse(Sparse::new(&rows));
            }
            Self::Rows(rows) => Layout::of_rows(&rows),
            Self::Strips(layout, cells) => (layout, cells),
        };
        Lu::Blocked(blocked::solver(layout, cells))
    }
}

pub enum Lu<T> {
    Sparse(Sparse<T>),
    Blocked(Blocked<T>),
}

impl<T: Float> Lu<T> {
    /// The `x` for which the matrix times `x` is `b`.
    pub fn solve(&self, b: Vector<T>) -> Vector<T> {
        match self {
            Self::Sparse(factors) => factors.solve(b),
            Self::Blocked(solver) => solver.call(&b),
        }
    }
}

/// `sum - a b`
pub fn less<T: Float>(sum: Val<T>, a: Val<T>, b: Val<T>) -> Val<T> {
    if is_known_zero(a) || is_known_zero(b) { sum } else { (-a).mul_add(b, sum) }
}
