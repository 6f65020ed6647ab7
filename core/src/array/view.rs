//! Views: arrays that only rearrange another's elements. They copy nothing, and fuse into whatever reads them.

use super::shape::{Slice, Slices, check_axis};
use super::{Array, Content, Shape};
use crate::graph::{Axis, Op, View};
use crate::runtime::Recipe;
use crate::scalar::{EachType, types_of};
use crate::{Element, Error, ErrorKind, Result};

/// The part of an array of this `shape` that lies in `ranges`.
pub(super) fn sliced(shape: &[usize], ranges: &[Slice]) -> Result<View> {
    let mut view = View::of(shape);
    for (axis, range) in ranges.iter().enumerate() {
        let (first, count, step) = range.within(axis, shape[axis])?;
        view.slice(axis, first, count, step as isize);
    }
    Ok(view)
}

fn permuted(shape: &[usize], order: &[usize]) -> Result<View> {
    let (whole, rank) = (View::of(shape), shape.len());
    if !(0..rank).all(|axis| order.contains(&axis)) {
        let cause = format!("{order:?} does not name each of the {rank} axes once");
        return Err(Error::new(ErrorKind::InvalidArgument, cause));
    }
    Ok(View { axes: order.iter().map(|&axis| whole.axes[axis]).collect(), ..whole })
}

fn reversed(shape: &[usize], axis: usize) -> Result<View> {
    check_axis(axis, shape)?;
    let mut view = View::of(shape);
    view.slice(axis, shape[axis].saturating_sub(1), shape[axis], -1);
    Ok(view)
}

/// An array of the shape `own`, repeated to fill `shape`.
fn repeated(own: &[usize], shape: &[usize]) -> Result<View> {
    let fits = |&added: &usize| own.iter().zip(&shape[added..]).all(|(&from, &to)| from == to || from == 1);
    let Some(added) = shape.len().checked_sub(own.len()).filter(fits) else {
        let cause = format!("an array of shape {own:?} cannot be broadcast to {shape:?}");
        return Err(Error::new(ErrorKind::ShapeMismatch, cause));
    };
    let strides = View::of(own).axes.into_iter().map(|axis| if axis.len == 1 { 0 } else { axis.stride });
    let strides = std::iter::repeat_n(0, added).chain(strides);
    Ok(View::new(0, shape.iter().zip(strides).map(|(&len, stride)| Axis { len, stride })))
}

impl Content {
    /// It turns `shape` into that of the view, if there is one.
    #[track_caller]
    fn viewed(&self, view: Result<View>, shape: &mut [usize], element: EachType) -> Self {
        match view {
            Ok(view) => {
                shape.iter_mut().zip(&view.axes).for_each(|(len, axis)| *len = axis.len);
                Self::lazy(self.device(), shape, element, Recipe::new(Op::View(view), &[self.node()]), Ok(()))
            }
            Err(error) => self.refused(shape, element, error),
        }
    }

    /// It turns `shape` into that of the result. `second` is the shape of `other`.
    #[track_caller]
    fn concatenate(
        &self,
        shape: &mut [usize],
        axis: usize,
        (other, second): (&Self, &[usize]),
        element: EachType,
    ) -> Self {
        let first = &shape.to_vec()[..];
        if let Err(error) = check_axis(axis, first) {
            return self.refused(shape, element, error);
        }
        shape[axis] = first[axis].saturating_add(second[axis]);
        let check = if (0..shape.len()).all(|k| k == axis || first[k] == second[k]) {
            Ok(())
        } else {
            let cause = format!("arrays of shapes {first:?} and {second:?} cannot be joined along axis {axis}");
            Err(Error::new(ErrorKind::ShapeMismatch, cause))
        };
        let recipe = Recipe::new(Op::Concatenate { axis, split: first[axis] }, &[self.node(), other.node()]);
        Self::lazy(self.device(), shape, element, recipe, check)
    }
}

impl<T: Element, const R: usize> Array<T, R> {
    /// A mistake leaves the result with this `shape`.
    #[track_caller]
    fn viewed<const N: usize>(&self, view: Result<View>, mut shape: [usize; N]) -> Array<T, N> {
        Array::with(self.content.viewed(view, &mut shape, T::each_type), shape)
    }

    /// The elements that lie in a range of each axis. [`every`](crate::every) gives a range a step.
    ///
    /// ```
    /// # use foldwork::prelude::*;
    /// let grid = foldwork::device::cpu().range(12).reshape([3, 4]);
    /// assert_eq!(grid.slice((1.., every(2, ..))).to_vec()?, [4, 6, 8, 10]);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn slice(&self, ranges: impl Slices<R>) -> Self {
        self.viewed(sliced(&self.shape(), &ranges.slices()), [0; R])
    }

    /// The array whose axis `k` is this one's axis `order[k]`.
    ///
    /// ```
    /// let grid = foldwork::device::cpu().range(6).reshape([2, 3]);
    /// assert_eq!(grid.permute([1, 0]).to_vec()?, [0, 3, 1, 4, 2, 5]);
    /// assert_eq!(grid.transpose().shape(), [3, 2]);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn permute(&self, order: [usize; R]) -> Self {
        self.viewed(permuted(&self.shape(), &order), [0; R])
    }

    /// [`permute`](Self::permute), which makes no node if the axes are in order already.
    #[track_caller]
    pub(super) fn in_order(&self, order: &[usize]) -> Self {
        if order.is_sorted() { self.clone() } else { self.permute(std::array::from_fn(|k| order[k])) }
    }

    /// The array with its axes in reverse order.
    #[track_caller]
    pub fn transpose(&self) -> Self {
        let mut order = [0; R];
        for (axis, source) in order.iter_mut().rev().enumerate() {
            *source = axis;
        }
        self.permute(order)
    }

    /// The array with the elements along `axis` in reverse order.
    ///
    /// ```
    /// assert_eq!(foldwork::device::cpu().range(4).reshape([2, 2]).reverse(0).to_vec()?, [2, 3, 0, 1]);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn reverse(&self, axis: usize) -> Self {
        self.viewed(reversed(&self.shape(), axis), [0; R])
    }

    /// Repeats the array to fill `shape`. Its axes are matched with the last ones of `shape`, and each must have
    /// that length or 1.
    ///
    /// ```
    /// # use foldwork::prelude::*;
    /// let a = foldwork::device::cpu().array(&[1, 2])?;
    /// assert_eq!(a.broadcast([2, 2]).to_vec()?, [1, 2, 1, 2]);
    /// assert_eq!(a.reshape([2, 1]).broadcast([2, 2]).to_vec()?, [1, 1, 2, 2]);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn broadcast<const N: usize>(&self, shape: impl Shape<N>) -> Array<T, N> {
        let shape = shape.axes();
        self.viewed(repeated(&self.shape(), &shape), shape)
    }

    /// This array followed by `other` along `axis`. The other axes must agree.
    ///
    /// ```
    /// let dev = foldwork::device::cpu();
    /// assert_eq!(dev.range(2).concatenate(0, dev.full(2, 7)).to_vec()?, [0, 1, 7, 7]);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn concatenate(&self, axis: usize, other: impl AsRef<Self>) -> Self {
        let (mut shape, other) = (self.shape(), other.as_ref());
        Self::with(self.content.concatenate(&mut shape, axis, (&other.content, &other.shape()), T::each_type), shape)
    }

    /// Each element with its row-major position.
    #[track_caller]
    pub fn enumerate(&self) -> Array<(usize, T), R> {
        self.map_for_caller(|index, x| (index, x))
    }
}

impl<T: Element> Array<T> {
    /// The elements at `indices`. An index out of bounds is an error at the read.
    ///
    /// ```
    /// let dev = foldwork::device::cpu();
    /// assert_eq!(dev.array(&[0.5, 1.5, 2.5])?.gather(dev.array(&[2, 0, 2])?).to_vec()?, [2.5, 0.5, 2.5]);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn gather<const N: usize>(&self, indices: impl AsRef<Array<usize, N>>) -> Array<T, N> {
        let indices = indices.as_ref();
        indices.derived(indices.shape(), Recipe::new(Op::Gather, &[self.node(), indices.node()]))
    }
}

impl<A: Element, B: Element, const R: usize> Array<(A, B), R> {
    /// The inverse of [`zip`](crate::zip).
    #[track_caller]
    pub fn unzip(&self) -> (Array<A, R>, Array<B, R>) {
        let (split, shape) = (types_of::<A>().len(), self.shape());
        let columns = |range| Recipe::new(Op::Columns(range), &[self.node()]);
        (self.derived(shape, columns(0..split)), self.derived(shape, columns(split..self.node().types.len())))
    }
}
