//! Linear algebra on small matrices, inside closures. So a million small problems are one [`map`](foldwork::Array::map).
//!
//! A matrix is a slice of [rows](Row), which are arrays or, where the size comes from data, `Vec`s. Everything has derivatives. Sizes that
//! do not fit together are an error at the read.

mod cholesky;
mod householder;
mod jacobi;
mod status;
mod table;
mod tridiagonal;

pub use cholesky::Cholesky;
use foldwork::extend::invalid_argument;
use foldwork::{Float, Val, lit};
pub use status::{MatrixStatus, MatrixStatusVal};

use crate::compiled::compiled_once;
use crate::floats::{Vector, constant};
use crate::lu::{self, Matrix};

/// A row of a matrix, or a vector: `[Val<T>; N]` or `Vec<Val<T>>`.
///
/// ```
/// # use foldwork::linalg::{Lu, Row};
/// fn solved<V: Row<f64>>(rows: &[V], b: &V) -> V {
///     Lu::new(rows).solve(b)
/// }
/// let found = foldwork::device::cpu().full([], ([[2.0, 1.0], [0.0, 4.0]], [4.0, 8.0])).map(|(rows, b)| {
///     (solved(&rows, &b), solved(&rows.map(Vec::from), &b.to_vec())[1])
/// });
/// assert_eq!(found.get()?, ([1.0, 2.0], 2.0));
/// # Ok::<(), foldwork::Error>(())
/// ```
pub trait Row<T>: sealed::Sealed + AsRef<[Val<T>]> + TryFrom<Vec<Val<T>>> {}

mod sealed {
    pub trait Sealed {}
    impl<V, const N: usize> Sealed for [V; N] {}
    impl<V> Sealed for Vec<V> {}
}

impl<T, const N: usize> Row<T> for [Val<T>; N] {}
impl<T> Row<T> for Vec<Val<T>> {}

/// `values`, which should be `len` in number. The read fails if they are not.
fn side<T: Float>(values: &[Val<T>], len: usize) -> Vector<T> {
    if values.len() != len {
        invalid_argument(format!("a row or a vector has {} entries, where this matrix needs {len}", values.len()));
    }
    values.iter().copied().chain(std::iter::repeat(constant(0.0))).take(len).collect()
}

fn square<T: Float>(rows: &[impl Row<T>]) -> Vec<Vector<T>> {
    let len = if lu::admits(rows.len(), "use the module `sparse`") { rows.len() } else { 0 };
    rows[..len].iter().map(|row| side(row.as_ref(), len)).collect()
}

/// `values` in the form of `like`.
fn listed<T: Float, V: Row<T>>(like: &V, mut values: Vector<T>) -> V {
    values.resize(like.as_ref().len(), constant(0.0));
    V::try_from(values).unwrap_or_else(|_| unreachable!("it has the length"))
}

/// Inside a closure, the factors of a square matrix, by Gaussian elimination with partial pivoting. An entry that is a
/// [`lit`] zero costs nothing in a small matrix, and narrows the band of a large one.
///
/// ```
/// # use foldwork::{linalg::{Lu, MatrixStatus}, prelude::*};
/// let matrices = foldwork::device::cpu().array(&[[[0.0, 2.0], [4.0, 2.0]], [[1.0, 2.0], [2.0, 4.0]]])?;
/// let found = matrices.map(|matrix| {
///     let factors = Lu::new(&matrix);
///     (factors.solve(&val([2.0, 10.0])), factors.status())
/// });
/// let found = found.to_vec()?;
/// assert_eq!((found[0], found[1].1), (([2.0, 1.0], MatrixStatus::Success), MatrixStatus::Singular));
/// # Ok::<(), foldwork::Error>(())
/// ```
pub struct Lu<T> {
    rows: Vec<Vector<T>>,
    factors: lu::Lu<T>,
}

impl<T> std::fmt::Debug for Lu<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Lu of {} rows", self.rows.len())
    }
}

impl<T: Float> Lu<T> {
    /// Factors the matrix with these `rows`.
    #[track_caller]
    pub fn new(rows: &[impl Row<T>]) -> Self {
        let rows = square(rows);
        compiled_once!(|rows: Vec<Vector<T>>| -> Lu<T> { Lu { factors: Matrix::Rows(rows.clone()).factored(), rows } })
    }

    /// The `x` for which the matrix times `x` is `b`.
    #[track_caller]
    pub fn solve<V: Row<T>>(&self, b: &V) -> V {
        let (factors, side) = (&self.factors, side(b.as_ref(), self.rows.len()));
        listed(b, compiled_once!(|factors: &lu::Lu<T>, side: Vector<T>| -> Vector<T> { factors.solve(side) }))
    }

    /// Whether the matrix is finite and not singular. That takes a few solves.
    #[track_caller]
    pub fn status(&self) -> MatrixStatusVal {
        let lu = self;
        compiled_once!(|lu: &Lu<T>| -> MatrixStatusVal {
            status::regularity(lu.rows.len(), &status::entries(&lu.rows), &|b| lu.factors.solve(b))
        })
    }
}

/// Inside a closure, the `x` whose products with the `rows` come nearest to `b`, by the sum of squares.
///
/// If the columns depend on each other, the status is [`Singular`](MatrixStatus::Singular). `x` then still fits best, with zeros for some
/// that it can do without.
///
/// ```
/// # use foldwork::{linalg::least_squares, prelude::*};
/// let line = foldwork::device::cpu().full([], [1.0, 3.0, 5.0]).map(|ys| least_squares(&val([[1.0, 0.0], [1.0, 1.0], [1.0, 2.0]]), &ys));
/// let ([offset, slope], status): ([f64; 2], _) = line.get()?;
/// assert!(status.is_ok() && (offset - 1.0).abs() + (slope - 2.0).abs() < 1e-14);
/// # Ok::<(), foldwork::Error>(())
/// ```
///
/// # Panics
/// If there are no rows.
#[track_caller]
pub fn least_squares<T: Float, V: Row<T>>(rows: &[V], b: &[Val<T>]) -> (V, MatrixStatusVal) {
    let like = rows.first().expect("a least-squares problem needs a row");
    let (n, b) = (like.as_ref().len(), side(b, rows.len()));
    let rows = Vec::from_iter(rows.iter().map(|row| side(row.as_ref(), n)));
    let (x, status) = compiled_once!(|rows: Vec<Vector<T>>, b: Vector<T>, n: usize| -> (Vector<T>, MatrixStatusVal) {
        householder::solution(&rows, &b, n)
    });
    (listed(like, x), status)
}

/// Inside a closure, the solution for `b` of the matrix with this `diagonal`, and with one entry fewer `below` and `above` it. It
/// pivots, so the diagonal need not dominate.
///
/// ```
/// # use foldwork::{linalg::solve_tridiagonal, prelude::*};
/// let found = foldwork::device::cpu().full([], [3.0, 8.0, 7.0]).map(|b| {
///     solve_tridiagonal(&val([2.0, 2.0]), &val([1.0, 0.0, 1.0]), &val([1.0, 2.0]), &b).0
/// });
/// assert_eq!(found.get()?, [1.0, 2.0, 3.0]);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[track_caller]
pub fn solve_tridiagonal<T: Float, V: Row<T>>(
    below: &[Val<T>],
    diagonal: &[Val<T>],
    above: &[Val<T>],
    b: &V,
) -> (V, MatrixStatusVal) {
    let n = diagonal.len();
    let parts =
        [side(below, n.saturating_sub(1)), diagonal.to_vec(), side(above, n.saturating_sub(1)), side(b.as_ref(), n)];
    let (x, status) = compiled_once!(|parts: [Vector<T>; 4]| -> (Vector<T>, MatrixStatusVal) {
        let [below, diagonal, above, b] = parts;
        tridiagonal::solution([&below, &diagonal, &above], b)
    });
    (listed(b, x), status)
}

/// Inside a closure, the eigenvalues of a symmetric matrix in rising order, a vector of length 1 for each, and the status. It takes the
/// lower triangle. Vectors that are not used cost nothing, and those of equal eigenvalues have no derivative.
///
/// ```
/// # use foldwork::{linalg::symmetric_eigen, prelude::*};
/// let found = foldwork::device::cpu().full([], [[2.0, 1.0], [1.0, 2.0]]).map(|matrix| {
///     let (values, vectors, status) = symmetric_eigen(&matrix);
///     (values, vectors[1][0] / vectors[1][1], status.is_ok())
/// });
/// let (values, ratio, is_ok): ([f64; 2], f64, bool) = found.get()?;
/// assert!(is_ok && values == [1.0, 3.0] && (ratio - 1.0).abs() < 1e-15);
/// # Ok::<(), foldwork::Error>(())
/// ```
///
/// # Panics
/// If there are no rows.
#[track_caller]
pub fn symmetric_eigen<T: Float, V: Row<T>>(rows: &[V]) -> (V, Vec<V>, MatrixStatusVal) {
    let (like, count) = (rows.first().expect("an eigenvalue problem needs a row"), rows.len());
    let rows = square(rows);
    let ((values, mut vectors), status) =
        compiled_once!(|rows: Vec<Vector<T>>| -> ((Vector<T>, Vec<Vector<T>>), MatrixStatusVal) {
            let mirrored = (0..rows.len()).map(|i| (0..rows.len()).map(|j| rows[i.max(j)][i.min(j)]).collect());
            (jacobi::eigen(&mirrored.collect()), lit(MatrixStatus::Success).if_symmetric(&rows))
        });
    vectors.resize(count, Vec::new());
    (listed(like, values), vectors.into_iter().map(|vector| listed(like, vector)).collect(), status)
}
