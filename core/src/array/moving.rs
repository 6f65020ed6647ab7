//! Slices whose start is on the device, as a loop's step number is.

use super::Array;
use super::origin::map_recipe_for_caller;
use super::shape::check_axis;
use crate::graph::{Collision, Op, product};
use crate::runtime::{Derivative, Recipe};
use crate::trace::{self, Fault};
use crate::{Element, Error, ErrorKind, Result, Val, lit, select, val};

/// The position, in an array of the shape `whole`, of the element `flat` of its slice of `len` from `start` along `axis`.
fn position(whole: &[usize], axis: usize, len: usize, start: Val<usize>, flat: Val<usize>) -> Val<usize> {
    let inner = product(&whole[axis + 1..]);
    let first = flat + start * inner;
    if product(&whole[..axis]) == 1 {
        return first;
    }
    let row = if len * inner == 1 { flat } else { flat / (len * inner).max(1) };
    first + row * (whole[axis].saturating_sub(len) * inner)
}

/// `start`, or else a fault and 0 if `len` positions from there on leave an axis of the length `whole`.
#[track_caller]
fn checked(start: Val<usize>, len: usize, whole: usize) -> Val<usize> {
    let fits = start.le(val(whole - len));
    let harmless: Val<usize> = select(fits, start, lit(0));
    Val::from_handle(trace::check(fits.handle(), harmless.handle(), Fault::Slice { len: whole }))
}

fn check_room(whole: &[usize], axis: usize, len: usize) -> Result<()> {
    check_axis(axis, whole)?;
    let cause = || format!("a slice of length {len} does not fit along axis {axis} of the shape {whole:?}");
    if len <= whole[axis] { Ok(()) } else { Err(Error::new(ErrorKind::IndexOutOfBounds, cause())) }
}

impl<T: Element, const R: usize> Array<T, R> {
    /// The `len` positions of `axis` from `start` on, which is on the device. So the step of an [`evolve`](crate::evolve) can
    /// slice by its number. A slice that leaves the array is an error at the read.
    ///
    /// ```
    /// # use foldwork::prelude::*;
    /// let dev = foldwork::device::best()?;
    /// let table = dev.range(6).reshape([3, 2]);
    /// let sums = evolve(3, dev.full([1, 2], 0), |step, sums| sums + table.slice_at(0, step, 1));
    /// assert_eq!(sums.to_vec()?, [6, 9]);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn slice_at(&self, axis: usize, start: impl AsRef<Array<usize, 0>>, len: usize) -> Self {
        let whole = self.shape();
        let shape = std::array::from_fn(|k| if k == axis { len } else { whole[k] });
        if let Err(error) = check_room(&whole, axis, len) {
            return self.refused(shape, error);
        }
        let mut recipe = map_recipe_for_caller(&[], &mut |flat, _| {
            self.node().at(position(&whole, axis, len, checked(start.as_ref().val(), len, whole[axis]), flat).handle())
        });
        recipe.derivative = Derivative::Injective;
        self.derived(shape, recipe)
    }

    /// The array with `values` in place of the elements that [`slice_at`](Self::slice_at) would show. It is written in
    /// place as by [`with_slice`](Self::with_slice).
    ///
    /// ```
    /// # use foldwork::prelude::*;
    /// let dev = foldwork::device::best()?;
    /// let squares = evolve(3, dev.full(4, 9), |step, a| a.with_slice_at(0, step, (step * step).reshape(1)));
    /// assert_eq!(squares.to_vec()?, [0, 1, 4, 9]);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn with_slice_at(self, axis: usize, start: impl AsRef<Array<usize, 0>>, values: impl AsRef<Self>) -> Self {
        let (whole, values) = (self.shape(), values.as_ref());
        let shape = values.shape();
        let check = check_axis(axis, &whole).and_then(|()| check_room(&whole, axis, shape[axis])).and_then(|()| {
            let cause =
                format!("a slice along axis {axis} of the shape {whole:?} cannot take values of shape {shape:?}");
            let fits = (0..R).all(|k| k == axis || shape[k] == whole[k]);
            if fits { Ok(()) } else { Err(Error::new(ErrorKind::ShapeMismatch, cause)) }
        });
        match check {
            Ok(()) => self.with_slice_from(axis, || checked(start.as_ref().val(), shape[axis], whole[axis]), values),
            Err(error) => self.refused(whole, values.first_mistake(error)),
        }
    }

    /// [`with_slice_at`](Self::with_slice_at), for `values` that fit where `start` says.
    #[track_caller]
    pub(super) fn with_slice_from(self, axis: usize, start: impl Fn() -> Val<usize>, values: &Self) -> Self {
        let (whole, shape) = (self.shape(), values.shape());
        let positions: Array<usize, R> = Array::<(), R>::generate(self.device(), shape, |_| ())
            .map_for_caller(|flat, ()| position(&whole, axis, shape[axis], start(), flat));
        let inputs =
            |base: &Self| Recipe::new(Op::Scatter(Collision::Never), &[base.node(), positions.node(), values.node()]);
        self.changed(inputs, Ok(()))
    }
}
