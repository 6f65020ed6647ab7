//! How a problem went, and the test that finds a matrix singular even where rounding has left it a pivot.

use foldwork::{Element, Float, Seq, Val, lit, select};

use crate::floats::{Vector, all_finite, constant, epsilon, is_known_zero, max_norm};
use crate::random::Rng;

/// A random vector may all but miss the direction in which a matrix is singular. This many do not.
const PROBES: u32 = 4;

/// What was found of a matrix. A failure is its element's own, and never fails the read.
///
/// ```
/// # use foldwork::linalg::{Cholesky, MatrixStatus, MatrixStatusVal};
/// let matrices = foldwork::device::cpu().array(&[[[2.0, 1.0], [1.0, 2.0]], [[1.0, 2.0], [2.0, 1.0]]])?;
/// let found = matrices.map(|matrix| {
///     let status: MatrixStatusVal = Cholesky::new(&matrix).status();
///     (status, status.is_ok(), status.is(MatrixStatus::NotPositiveDefinite))
/// });
/// let found = found.to_vec()?;
/// assert_eq!(found, [(MatrixStatus::Success, true, false), (MatrixStatus::NotPositiveDefinite, false, true)]);
/// assert!(found[0].0.is_ok());
/// # Ok::<(), foldwork::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Element)]
#[non_exhaustive]
pub enum MatrixStatus {
    /// The results can be used.
    Success,
    /// It is singular, or so nearly that a solution has no right digit. The units of its rows and columns make no difference.
    Singular,
    /// It should be positive definite, but is not.
    NotPositiveDefinite,
    /// It should be symmetric, but is not, by more than rounding.
    NotSymmetric,
    /// One of its entries is NaN or infinite.
    NotFinite,
}

impl MatrixStatus {
    /// Whether the results can be used.
    pub fn is_ok(self) -> bool {
        self == Self::Success
    }
}

impl std::fmt::Display for MatrixStatus {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Success => "suits its method",
            Self::Singular => "is singular",
            Self::NotPositiveDefinite => "is not positive definite",
            Self::NotSymmetric => "is not symmetric",
            Self::NotFinite => "has a number that is not finite",
        })
    }
}

impl MatrixStatusVal {
    /// Whether the results can be used. See [`MatrixStatus`].
    #[track_caller]
    pub fn is_ok(self) -> Val<bool> {
        self.is(lit(MatrixStatus::Success))
    }

    /// This status where `holds`, and else the `failure`.
    pub(super) fn provided(self, holds: Val<bool>, failure: MatrixStatus) -> Self {
        select(holds, self, lit(failure))
    }

    /// This status, if `rows` are finite and symmetric.
    pub(super) fn if_symmetric<T: Float>(self, rows: &[Vector<T>]) -> Self {
        let slack = max_norm(&rows.concat()) * constant::<T>(epsilon::<T>().sqrt());
        let pairs = (0..rows.len()).flat_map(|i| (0..i).map(move |j| (rows[i][j] - rows[j][i]).abs().le(slack)));
        self.provided(pairs.fold(lit(true), |all, is_near| all & is_near), MatrixStatus::NotSymmetric)
            .provided(all_finite(&rows.concat()), MatrixStatus::NotFinite)
    }
}

/// The entries of `rows` that may not be zero, with their places.
pub(super) fn entries<T: Float>(rows: &[Vector<T>]) -> Vec<([usize; 2], Val<T>)> {
    let all =
        rows.iter().enumerate().flat_map(|(i, row)| row.iter().enumerate().map(move |(j, &entry)| ([i, j], entry)));
    all.filter(|&(_, entry)| !is_known_zero(entry)).collect()
}

/// The status of the matrix of `n` rows that has these `entries`. Its rows and columns are scaled alike, and its condition is then
/// estimated by how much `solve` magnifies random vectors (Dixon, *Estimating extremal eigenvalues and condition numbers of matrices*, 1983).
pub(super) fn regularity<T: Float>(
    n: usize,
    entries: &[([usize; 2], Val<T>)],
    solve: &dyn Fn(Vector<T>) -> Vector<T>,
) -> MatrixStatusVal {
    let [mut rows, mut columns, mut sums] = [(); 3].map(|()| vec![constant::<T>(0.0); n]);
    entries.iter().for_each(|&([i, _], entry)| rows[i] = rows[i].max(entry.abs()));
    entries.iter().for_each(|&([i, j], entry)| columns[j] = columns[j].max(entry.abs() / rows[i]));
    entries.iter().for_each(|&([i, j], entry)| sums[i] += entry.abs() / columns[j]);
    let is_moderate = |probe: Val<u32>| {
        let mut rng = Rng::new(0, probe.cast::<usize>(), 0);
        let side = sums.iter().map(|&sum| sum * (rng.uniform::<T>() - constant::<T>(0.5))).collect();
        let scaled = Vec::from_iter(solve(side).into_iter().zip(&columns).map(|(x, &scale)| x * scale));
        max_norm(&scaled).lt(constant::<T>(1.0 / (32.0 * epsilon::<T>())))
    };
    lit(MatrixStatus::Success)
        .provided(Seq::<Val<u32>>::range(lit(0), lit(PROBES)).all(is_moderate), MatrixStatus::Singular)
        .provided(all_finite(&Vec::from_iter(entries.iter().map(|&(_, entry)| entry))), MatrixStatus::NotFinite)
}
