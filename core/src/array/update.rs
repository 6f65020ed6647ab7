//! Replacing some of an array's elements.

use super::Array;
use super::shape::{Slices, same_shape};
use super::view::sliced;
use crate::graph::{Collision, Op};
use crate::runtime::{self, Faults, Recipe};
use crate::{Element, Error, ErrorKind, Result};

impl<T: Element, const R: usize> Array<T, R> {
    /// The array after the changes of `recipe`, whose first input it is, unless `check` has found a mistake.
    #[track_caller]
    pub(super) fn changed(self, recipe: impl FnOnce(&Self) -> Recipe, check: Result<()>) -> Self {
        // While the result is lazy, any thread may read it, so only now can a stored array be given up safely.
        let is_spare = self.is_only_handle() && self.node().is_stored();
        let updated: Self = self.derived_unless(check, self.shape(), recipe(&self));
        // A pipeline that is being prepared needs it again each time, and a derivative may.
        let is_spent = is_spare && !updated.node().lacks_data && !updated.node().is_differentiated();
        match is_spent.then(|| runtime::run_with(&[updated.node()], Faults::Defer, Some(self.node()), None)) {
            Some(Err(error)) => self.refused(self.shape(), error),
            _ => updated,
        }
    }

    /// The array with `values` in place of the elements that [`slice`](Self::slice) would show.
    ///
    /// **Cost.** If nothing else holds the array, only the slice is written, in place; for a stored array that work
    /// starts at once. Otherwise the array is copied first.
    ///
    /// ```
    /// # use foldwork::prelude::*;
    /// let dev = foldwork::device::cpu();
    /// assert_eq!(dev.array(&[1, 2, 3, 4])?.with_slice(every(2, 1..), dev.full(2, 0)).to_vec()?, [1, 0, 3, 0]);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn with_slice(self, ranges: impl Slices<R>, values: impl AsRef<Self>) -> Self {
        let values = values.as_ref();
        match sliced(&self.shape(), &ranges.slices()) {
            Err(error) => self.refused(self.shape(), error),
            Ok(slice) if slice.shape()[..] != values.shape() => {
                let cause =
                    format!("a slice of shape {:?} cannot take values of shape {:?}", slice.shape(), values.shape());
                self.refused(self.shape(), values.first_mistake(Error::new(ErrorKind::ShapeMismatch, cause)))
            }
            Ok(slice) => self.changed(|base| Recipe::new(Op::Update(slice), &[base.node(), values.node()]), Ok(())),
        }
    }
}

impl<T: Element> Array<T> {
    /// The array with each of `values` at the matching one of `indices`. Where an index repeats, the last value
    /// stays. An index out of bounds is an error at the read.
    ///
    /// **Cost.** A sort of the updates. The array is written in place as by [`with_slice`](Self::with_slice).
    ///
    /// ```
    /// let dev = foldwork::device::cpu();
    /// let (indices, values) = (dev.array(&[2, 0, 2])?, dev.array(&[7, 8, 9])?);
    /// assert_eq!(dev.full(3, 0).with_indices(indices, values).to_vec()?, [8, 0, 9]);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn with_indices(self, indices: impl AsRef<Array<usize>>, values: impl AsRef<Self>) -> Self {
        let (indices, values) = (indices.as_ref(), values.as_ref());
        let recipe =
            |base: &Self| Recipe::new(Op::Scatter(Collision::KeepLast), &[base.node(), indices.node(), values.node()]);
        self.changed(recipe, same_shape(&indices.shape(), &values.shape()))
    }
}
