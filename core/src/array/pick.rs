//! Picking lines along an axis: by a position, by many, or by a mask.

use super::shape::{OneMoreAxis, around, check_axis, without_axis};
use super::{Array, Slice, zip};
use crate::scalar::{checked_index, unravel};
use crate::{Element, Error, ErrorKind, Val, val};

impl<T: Element, const R: usize> Array<T, R> {
    /// The view of the positions `range` along `axis`, which must exist.
    #[track_caller]
    pub(super) fn slice_axis(&self, axis: usize, range: std::ops::Range<usize>) -> Self {
        self.slice(std::array::from_fn::<Slice, R, _>(|k| if k == axis { range.clone().into() } else { (..).into() }))
    }

    /// The elements at one `position` along `axis`, as a view without that axis.
    ///
    /// ```
    /// let x = foldwork::device::cpu().range(6).reshape([2, 3]);
    /// assert_eq!(x.index_axis(1, 2).to_vec()?, [2, 5]);
    /// assert_eq!((x.row(1).to_vec()?, x.column(0).to_vec()?), (vec![3, 4, 5], vec![0, 3]));
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn index_axis<const N: usize>(&self, axis: usize, position: usize) -> Array<T, N>
    where
        [usize; R]: OneMoreAxis<N>,
    {
        let (own, shape) = (self.shape(), without_axis(&self.shape(), axis));
        if let Err(error) = check_axis(axis, &own) {
            return self.refused(shape, error);
        } else if position >= own[axis] {
            let cause = format!("the position {position} is out of bounds for axis {axis} of the shape {own:?}");
            return self.refused(shape, Error::new(ErrorKind::IndexOutOfBounds, cause));
        }
        self.slice_axis(axis, position..position + 1).reshape(shape)
    }

    /// The elements at each of `positions` along `axis`, in that order. One out of bounds is an error at the read.
    ///
    /// ```
    /// let dev = foldwork::device::cpu();
    /// let x = dev.range(6).reshape([3, 2]);
    /// assert_eq!(x.take(0, dev.array(&[2, 0, 2])?).to_vec()?, [4, 5, 0, 1, 4, 5]);
    /// assert_eq!(x.compress(0, x.column(0).gt(0)).to_vec()?, [2, 3, 4, 5]);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn take(&self, axis: usize, positions: impl AsRef<Array<usize>>) -> Self {
        let (own, positions) = (self.shape(), positions.as_ref());
        let shape = std::array::from_fn(|k| if k == axis { positions.len() } else { own[k] });
        if let Err(error) = check_axis(axis, &own) {
            return self.refused(shape, error);
        }
        let [_, len, inner] = around(&own, axis);
        Array::<(), R>::generate(self.device(), shape, |_| ()).map_for_caller(|flat, ()| {
            let [row, number, column] = unravel(flat, [0, positions.len(), inner]);
            let position = checked_index(positions.read(number), val(len), len);
            self.read(if len == 0 { position } else { (row * len + position) * inner + column })
        })
    }

    /// The elements at the positions along `axis` where `mask` holds. Their number depends on the data, so this call waits for the mask.
    ///
    /// See [`take`](Self::take) for an example.
    #[track_caller]
    pub fn compress(&self, axis: usize, mask: impl AsRef<Array<bool>>) -> Self {
        let (own, mask) = (self.shape(), mask.as_ref());
        if axis < R && mask.len() != own[axis] {
            let cause = format!("a mask of length {} does not fit axis {axis} of the shape {own:?}", mask.len());
            return self.refused(own, mask.first_mistake(Error::new(ErrorKind::ShapeMismatch, cause)));
        }
        let kept = zip(self.device().range(mask.len()), mask).filter(|(_, is_kept)| is_kept);
        self.take(axis, kept.map(|(position, _): (Val<usize>, Val<bool>)| position))
    }
}

impl<T: Element> Array<T, 2> {
    /// One row, as a view. See [`index_axis`](Self::index_axis).
    #[track_caller]
    pub fn row(&self, row: usize) -> Array<T> {
        self.index_axis(0, row)
    }

    /// One column, as a view. See [`index_axis`](Self::index_axis).
    #[track_caller]
    pub fn column(&self, column: usize) -> Array<T> {
        self.index_axis(1, column)
    }
}
