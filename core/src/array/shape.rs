//! Shapes, axes and ranges.

use std::ops::{Bound, RangeBounds};

use crate::{Error, ErrorKind, Result};

/// The lengths of `R` axes: `[usize; R]`, or a plain `usize` for one axis.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a shape",
    note = "write `[rows, columns]`, or a `usize` for one axis"
)]
pub trait Shape<const R: usize> {
    #[doc(hidden)]
    fn axes(self) -> [usize; R];
}

impl Shape<1> for usize {
    fn axes(self) -> [usize; 1] {
        [self]
    }
}

impl<const R: usize> Shape<R> for [usize; R] {
    fn axes(self) -> Self {
        self
    }
}

/// Holds for the shape `[usize; R]` if `R` is `N + 1`, up to 8. It lets the compiler infer the rank of a result.
#[diagnostic::on_unimplemented(message = "`{Self}` does not have one more axis than {N}")]
pub trait OneMoreAxis<const N: usize> {}

/// The converse of [`OneMoreAxis`].
#[diagnostic::on_unimplemented(message = "`{Self}` does not have one axis fewer than {N}")]
pub trait OneLessAxis<const N: usize> {}

/// Holds for the shape `[usize; 0]`.
#[diagnostic::on_unimplemented(
    message = "`get` needs an array without axes, and this one's shape is a `{Self}`",
    note = "use `to_vec()` for all the elements, `get_at(index)` for one, or a fold such as `sum()` first"
)]
pub trait NoAxes {}

impl NoAxes for [usize; 0] {}

macro_rules! ranks {
    ($($N:literal)*) => {$(
        impl OneMoreAxis<$N> for [usize; $N + 1] {}
        impl OneLessAxis<{ $N + 1 }> for [usize; $N] {}
    )*};
}

ranks!(0 1 2 3 4 5 6 7);

pub(crate) fn element_count(shape: &[usize]) -> Result<usize> {
    if shape.contains(&0) {
        return Ok(0);
    }
    let count = shape.iter().try_fold(1usize, |count, &axis| count.checked_mul(axis));
    count.filter(|&n| n <= isize::MAX as usize).ok_or_else(|| {
        Error::new(ErrorKind::InvalidArgument, format!("the shape {shape:?} has more elements than can be counted"))
    })
}

/// Refuses to pair the elements of arrays whose shapes differ.
pub(crate) fn same_shape(a: &[usize], b: &[usize]) -> Result<()> {
    if a == b {
        return Ok(());
    }
    let cause = format!("arrays of shapes {a:?} and {b:?} cannot be combined element by element");
    Err(Error::new(ErrorKind::ShapeMismatch, cause))
}

/// How many elements lie between two neighbours along `axis`.
pub(crate) fn stride(shape: &[usize], axis: usize) -> usize {
    crate::graph::product(&shape[axis + 1..])
}

/// All the axes of `shape` but one, which are `N`.
pub(super) fn without_axis<const N: usize>(shape: &[usize], axis: usize) -> [usize; N] {
    std::array::from_fn(|k| shape[k + usize::from(k >= axis)])
}

/// The number of positions before `axis`, along it and after it.
pub(super) fn around(shape: &[usize], axis: usize) -> [usize; 3] {
    [crate::graph::product(&shape[..axis]), shape[axis], stride(shape, axis)]
}

pub(super) fn check_axis(axis: usize, shape: &[usize]) -> Result<()> {
    if axis < shape.len() {
        return Ok(());
    }
    Err(Error::new(ErrorKind::InvalidArgument, format!("an array of shape {shape:?} has no axis {axis}")))
}

/// A range of one axis, with a step. It comes from any range of `usize`, or from [`every`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slice {
    bounds: (Bound<usize>, Bound<usize>),
    step: usize,
}

/// Every `step`-th position of `range`, from its start on.
pub fn every(step: usize, range: impl RangeBounds<usize>) -> Slice {
    Slice { bounds: (range.start_bound().cloned(), range.end_bound().cloned()), step }
}

impl Slice {
    /// The first position, the number of positions and the step, on an axis of length `len`.
    pub(crate) fn within(self, axis: usize, len: usize) -> Result<(usize, usize, usize)> {
        let start = match self.bounds.0 {
            Bound::Included(start) => start,
            Bound::Excluded(before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match self.bounds.1 {
            Bound::Included(last) => last.saturating_add(1),
            Bound::Excluded(end) => end,
            Bound::Unbounded => len,
        };
        if self.step == 0 {
            return Err(Error::new(ErrorKind::InvalidArgument, format!("the slice of axis {axis} has a step of 0")));
        }
        if start > end || end > len {
            let cause =
                format!("the slice {start}..{end} is reversed or out of bounds for axis {axis}, of length {len}");
            return Err(Error::new(ErrorKind::IndexOutOfBounds, cause));
        }
        Ok((start, (end - start).div_ceil(self.step), self.step))
    }
}

/// A [`Slice`] for each of `R` axes: a tuple or an array of ranges, or a plain range for one axis.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a range for each of {R} axes")]
pub trait Slices<const R: usize> {
    #[doc(hidden)]
    fn slices(self) -> [Slice; R];
}

impl Slices<1> for Slice {
    fn slices(self) -> [Slice; 1] {
        [self]
    }
}

macro_rules! single_ranges {
    ($($Range:ty),*) => {$(
        impl From<$Range> for Slice {
            fn from(range: $Range) -> Self {
                every(1, range)
            }
        }

        impl Slices<1> for $Range {
            fn slices(self) -> [Slice; 1] {
                [self.into()]
            }
        }
    )*};
}

single_ranges! {
    std::ops::RangeFull, std::ops::Range<usize>, std::ops::RangeFrom<usize>, std::ops::RangeTo<usize>,
    std::ops::RangeInclusive<usize>, std::ops::RangeToInclusive<usize>
}

impl<S: Into<Slice>, const R: usize> Slices<R> for [S; R] {
    fn slices(self) -> [Slice; R] {
        self.map(S::into)
    }
}

macro_rules! tuples {
    ($($R:literal ($($S:ident $k:tt),*))*) => {$(
        impl<$($S: Into<Slice>),*> Slices<$R> for ($($S),*) {
            fn slices(self) -> [Slice; $R] {
                [$(self.$k.into()),*]
            }
        }
    )*};
}

tuples!(2 (A 0, B 1) 3 (A 0, B 1, C 2) 4 (A 0, B 1, C 2, D 3));
