//! Sparse matrices, Krylov solvers and their preconditioners.
//!
//! ```
//! # use foldwork::sparse::{Csr, Krylov, Multigrid};
//! let (dev, n) = (foldwork::device::best()?, 1000);
//! let links = (1..n).flat_map(|i| [(i, i - 1, -1.0), (i - 1, i, -1.0)]);
//! let chain = Csr::from_triplets([n, n], links.chain((0..n).map(|i| (i, i, 2.0))))?;
//! let (a, multigrid) = (chain.upload(&dev)?, Multigrid::new(&dev, &chain)?);
//! let solution = Krylov::new(&a).preconditioner(&multigrid).tolerance(1e-8).cg(&dev.full(n, 1.0))?;
//! assert!(solution.status.is_ok() && solution.iterations < 20);
//! assert!((&a * &solution.x - 1.0).abs().max().get()? < 1e-6);
//! # Ok::<(), foldwork::Error>(())
//! ```

mod csr;
#[cfg(feature = "sprs")]
mod from_sprs;
mod jacobi;
mod krylov;
mod layout;
mod lazy;
mod long_rows;
#[cfg(feature = "sprs")]
mod market;
mod matrix;
mod multigrid;
mod pattern;
mod recurrences;
mod split;
mod units;

pub use csr::Csr;
use foldwork::{Array, Float, Prepared};
pub use jacobi::Jacobi;
pub use krylov::{Krylov, KrylovStatus, LinearSolution};
pub use matrix::Matrix;
pub use multigrid::Multigrid;
pub use pattern::Pattern;
pub use split::SplitMatrix;

/// A linear function of a vector: a [`Matrix`], a preconditioner, or a closure such as a stencil, which may be
/// [prepared](Array::prepare).
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a linear map of `{T}` vectors",
    note = "`upload` a `Csr` first; a closure needs the type of its argument written out, as in `|x: &Array<{T}>|`"
)]
pub trait LinearMap<T: Float> {
    /// The image of `x`, as a lazy array.
    #[track_caller]
    fn apply(&self, x: &Array<T>) -> Array<T>;

    /// Whether `apply` always builds the same pipeline, and reads nothing on the host. A solver may then trace it once, as the
    /// step of an [`evolve`](foldwork::evolve). Foldwork's own maps and prepared ones are pure, and a closure is not.
    ///
    /// ```
    /// # use foldwork::{prelude::*, sparse::{Krylov, LinearMap}};
    /// let b = foldwork::device::best()?.array(&[2.0, 6.0])?;
    /// let double = |x: &Array<f64>| 2.0 * x;
    /// let prepared = b.prepare(double);
    /// assert!(prepared.is_pure() && !double.is_pure());
    /// assert_eq!(Krylov::new(&prepared).cg(&b)?.x.to_vec()?, [1.0, 3.0]);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    fn is_pure(&self) -> bool {
        false
    }
}

impl<T: Float> LinearMap<T> for Prepared<T, 1, T, 1> {
    #[track_caller]
    fn apply(&self, x: &Array<T>) -> Array<T> {
        Prepared::apply(self, x)
    }

    fn is_pure(&self) -> bool {
        true
    }
}

impl<T: Float, F: Fn(&Array<T>) -> Array<T>> LinearMap<T> for F {
    fn apply(&self, x: &Array<T>) -> Array<T> {
        self(x)
    }
}

/// Why a vector of length `len` does not suit a map of this `shape`, if it does not.
fn mismatch(name: &str, shape: [usize; 2], len: usize) -> Option<String> {
    (len != shape[1]).then(|| format!("{name} of shape {shape:?} cannot multiply a vector of length {len}"))
}

/// An array whose reads fail, if `x` does not suit a map of this `shape`.
#[track_caller]
fn misfit<T: Float>(name: &str, shape: [usize; 2], x: &Array<T>) -> Option<Array<T>> {
    Some(crate::refused(x, &mismatch(name, shape, x.len())?))
}
