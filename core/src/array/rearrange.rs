//! Arrays that are put together from slices of others.

use super::shape::{OneLessAxis, check_axis, same_shape};
use super::{Array, Boundaries, Boundary};
use crate::scalar::unravel;
use crate::{Element, Error, Number, Val, lit, val};

/// Arrays of one shape, side by side along a new `axis`.
///
/// ```
/// let a = foldwork::device::cpu().range(3);
/// assert_eq!(foldwork::stack(1, [&a, &(&a * 10)]).to_vec()?, [0, 0, 1, 10, 2, 20]);
/// # Ok::<(), foldwork::Error>(())
/// ```
///
/// # Panics
/// If there are no arrays, since the result would have no device.
#[track_caller]
pub fn stack<T: Element, const R: usize, const N: usize>(
    axis: usize,
    arrays: impl IntoIterator<Item = impl AsRef<Array<T, R>>>,
) -> Array<T, N>
where
    [usize; R]: OneLessAxis<N>,
{
    let arrays = Vec::from_iter(arrays.into_iter().map(|array| array.as_ref().clone()));
    let first = arrays.first().expect("there must be an array to stack");
    let (own, place) = (first.shape(), axis.min(R));
    let with = |len| std::array::from_fn::<_, N, _>(|k| if k == place { len } else { own[k - usize::from(k > place)] });
    let mut parts = Vec::new();
    for array in &arrays {
        if let Err(error) = check_axis(axis, &with(arrays.len())).and_then(|()| same_shape(&own, &array.shape())) {
            return first.refused(with(arrays.len()), array.first_mistake(error));
        }
        parts.push(array.reshape(with(1)));
    }
    joined(axis, &parts)
}

/// Some `parts` along `axis`, by halves, so that an element is found in few steps.
#[track_caller]
fn joined<T: Element, const R: usize>(axis: usize, parts: &[Array<T, R>]) -> Array<T, R> {
    match parts.split_at(parts.len() / 2) {
        ([], only) => only[0].clone(),
        (left, right) => joined(axis, left).concatenate(axis, joined(axis, right)),
    }
}

/// The position within an axis of `len` that stands for the one at `offset`, unless the boundary gives a value of its own.
fn resolved<T: Element, const R: usize>(boundary: Boundary<T, R>, offset: Val<i64>, len: usize) -> Option<Val<i64>> {
    let last = len as i64 - 1;
    match boundary {
        Boundary::Periodic => Some(offset.rem_euclid(val(last.max(0) + 1))),
        Boundary::Clamp => Some(offset.min(val(last)).max(lit(0))),
        Boundary::Mirror => {
            let around = offset.rem_euclid(val((2 * last).max(1)));
            Some(around.min(2 * last - around))
        }
        Boundary::Constant(_) | Boundary::Ends(..) | Boundary::Function(_) | Boundary::Valid => None,
    }
}

impl<T: Element, const R: usize> Array<T, R> {
    /// Moves each element `shift` places along `axis`. Those that leave at one end enter at the other.
    ///
    /// ```
    /// let a = foldwork::device::cpu().array(&[1, 2, 4, 8])?;
    /// assert_eq!(a.roll(0, -1).to_vec()?, [2, 4, 8, 1]);
    /// assert_eq!(a.diff(0).to_vec()?, [1, 2, 4]);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn roll(&self, axis: usize, shift: isize) -> Self {
        let shape = self.shape();
        if let Err(error) = check_axis(axis, &shape) {
            return self.refused(shape, error);
        }
        let len = shape[axis];
        let cut = len - (shift as i128).rem_euclid(len.max(1) as i128) as usize;
        self.slice_axis(axis, cut..len).concatenate(axis, self.slice_axis(axis, 0..cut))
    }

    /// Extends each axis by its `widths`, before and after, with what a window would see there. NumPy's modes `constant`, `edge`,
    /// `reflect` and `wrap` are [`Constant`](Boundary::Constant), [`Clamp`](Boundary::Clamp), [`Mirror`](Boundary::Mirror) and
    /// [`Periodic`](Boundary::Periodic). It is an error to extend an axis that has nothing to repeat, or whose boundary is `Valid`.
    ///
    /// ```
    /// # use foldwork::prelude::*;
    /// let a = foldwork::device::cpu().array(&[1, 2, 3])?;
    /// assert_eq!(a.pad(Boundary::Mirror, [[1, 2]]).to_vec()?, [2, 1, 2, 3, 2, 1]);
    /// assert_eq!(a.pad(Boundary::Constant(0), [[0, 1]]).to_vec()?, [1, 2, 3, 0]);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn pad<'a>(&self, boundaries: impl Boundaries<'a, T, R>, widths: [[usize; 2]; R]) -> Self {
        let (own, boundaries, mut padded) = (self.shape(), boundaries.each(), self.clone());
        for axis in (0..R).filter(|&axis| widths[axis] != [0; 2]) {
            let mut parts = vec![padded.clone()];
            for side in (0..2).filter(|&side| widths[axis][side] > 0) {
                let mut shape = padded.shape();
                shape[axis] = widths[axis][side];
                // The position in the array itself of the margin's first cell, on each axis.
                let start = |k: usize| match k.cmp(&axis) {
                    std::cmp::Ordering::Equal if side == 1 => own[k] as i64,
                    std::cmp::Ordering::Greater => 0,
                    _ => (widths[k][0] as i64).wrapping_neg(),
                };
                let margin = match boundaries[axis] {
                    Boundary::Constant(value) => self.device().full(shape, value),
                    Boundary::Ends(before, after) => self.device().full(shape, [before, after][side]),
                    Boundary::Function(f) => Array::generate(self.device(), shape, |flat| {
                        let index = unravel(flat, shape);
                        f(std::array::from_fn(|k| {
                            let offset = index[k].cast::<i64>() + start(k);
                            resolved(boundaries[k], offset, own[k]).unwrap_or(offset)
                        }))
                    }),
                    boundary if own[axis] == 0 || matches!(boundary, Boundary::Valid) => {
                        let cause = format!(
                            "axis {axis} of the shape {own:?} is empty or `Valid`, so there is nothing to pad it with"
                        );
                        padded.refused(shape, Error::invalid_argument(cause))
                    }
                    boundary => {
                        let source = |k: Val<usize>| resolved(boundary, k.cast::<i64>() + start(axis), own[axis]);
                        padded.take(
                            axis,
                            Array::generate(self.device(), [shape[axis]], |k| source(k).expect("it repeats").cast()),
                        )
                    }
                };
                parts.insert(side * parts.len(), margin);
            }
            padded = joined(axis, &parts);
        }
        padded
    }
}

impl<T: Number, const R: usize> Array<T, R> {
    /// Each element less the one before it along `axis`, which is then shorter by one, unless it is empty.
    ///
    /// ```
    /// let squares = foldwork::device::cpu().array(&[0, 1, 4, 9, 16])?;
    /// assert_eq!(squares.diff(0).to_vec()?, [1, 3, 5, 7]);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn diff(&self, axis: usize) -> Self {
        let shape = self.shape();
        if let Err(error) = check_axis(axis, &shape) {
            return self.refused(shape, error);
        }
        let count = shape[axis].saturating_sub(1);
        self.slice_axis(axis, shape[axis] - count..shape[axis]) - self.slice_axis(axis, 0..count)
    }
}
