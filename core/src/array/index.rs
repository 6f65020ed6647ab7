//! Reading an array from inside a closure.

use std::panic::Location;

use super::Array;
use crate::scalar::assemble;
use crate::trace::{self, Fault, Site};
use crate::{Element, Integer, IntoVal, Seq, Val, lit, select, val};

/// An index into `R` axes: `[i, j, ...]`, or a plain `i` for one axis. Each is a `Val<I>` or a host `I`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an index into an array with {R} axes",
    note = "`at` takes a `Val<usize>` or a `usize` for each axis; convert other numbers with `cast::<usize>()`",
    note = "`at_or` takes any one integer type; cast a float that may be negative to a signed one"
)]
pub trait Index<const R: usize, I: Integer = usize> {
    #[doc(hidden)]
    #[track_caller]
    fn positions(self) -> [Val<usize>; R];
}

impl<I: Integer, X: IntoVal<Val<I>>> Index<1, I> for X {
    fn positions(self) -> [Val<usize>; 1] {
        [self.into_val().cast()]
    }
}

impl<I: Integer, X: IntoVal<Val<I>>, const R: usize> Index<R, I> for [X; R] {
    fn positions(self) -> [Val<usize>; R] {
        IntoVal::<[Val<I>; R]>::into_val(self).map(Val::cast)
    }
}

/// A note that makes a position beyond its axis an error of the `caller`.
fn checked(caller: &'static Location<'static>) -> impl Fn(Val<bool>, usize) -> Val<bool> {
    move |within, len| {
        let site = Site { fault: Fault::Index { len }, caller };
        Val::from_handle(trace::check_at(within.handle(), within.handle(), site))
    }
}

/// Whether `positions` are within `shape`, and the flat position to read.
#[track_caller]
fn flat_within(
    positions: &[Val<usize>],
    shape: &[usize],
    note: &dyn Fn(Val<bool>, usize) -> Val<bool>,
) -> (Val<bool>, Val<usize>) {
    let (mut flat, mut all_within) = (None, lit(true));
    for (&position, &len) in positions.iter().zip(shape) {
        let length = val(len);
        all_within &= note(position.lt(length), len);
        flat = Some(flat.map_or(position, |outer: Val<usize>| outer * length + position));
    }
    // Even an empty array has a buffer in which the first place can be read.
    (all_within, select(all_within, flat.unwrap_or(lit(0)), lit(0)))
}

impl<T: Element, const R: usize> Array<T, R> {
    /// Inside a closure, the element at `index`. An index out of bounds is an error at the read.
    ///
    /// A cheap array, such as a source, is computed in place. Any other is stored first.
    ///
    /// ```
    /// # use foldwork::prelude::*;
    /// let dev = foldwork::device::cpu();
    /// let a = dev.array(&[10, 11, 12, 13, 14])?;
    /// assert_eq!(dev.range(3).map(|i| a.at(i * 2)).to_vec()?, [10, 12, 14]);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn at(&self, index: impl Index<R>) -> T::Val {
        self.read_within(index.positions(), &checked(Location::caller())).1
    }

    /// Inside a closure, the element at `index`, or `default` where that is out of bounds. The index may have any
    /// integer type, and a negative one is out of bounds. A fault in any element of a lazy array may still be reported.
    ///
    /// ```
    /// # use foldwork::prelude::*;
    /// let dev = foldwork::device::cpu();
    /// let a = dev.array(&[10, 11])?;
    /// assert_eq!(dev.range(4).map(|i| a.at_or(i - 1, 0)).to_vec()?, [0, 10, 11, 0]);
    /// assert_eq!(dev.array(&[-0.5, 0.5])?.map(|x| a.at_or(x.floor().cast::<i32>(), 0)).to_vec()?, [0, 10]);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn at_or<I: Integer>(&self, index: impl Index<R, I>, default: impl IntoVal<T::Val>) -> T::Val {
        let (within, element) = self.read_within(index.positions(), &|within, _| within);
        // An empty array that is computed in place could fault on an element that it does not have.
        select(if self.is_empty() { lit(false) } else { within }, element, default)
    }

    /// Whether `positions` are in bounds, and the element there or else the first. `note` sees each axis's verdict.
    #[track_caller]
    fn read_within(
        &self,
        positions: [Val<usize>; R],
        note: &dyn Fn(Val<bool>, usize) -> Val<bool>,
    ) -> (Val<bool>, T::Val) {
        let (is_within, flat) = flat_within(&positions, &self.shape(), note);
        (is_within, self.read(flat))
    }

    /// The element at a flat index that is known to be in bounds.
    #[track_caller]
    pub(crate) fn read(&self, index: Val<usize>) -> T::Val {
        assemble(&self.node().at(index.handle()))
    }
}

impl<T: Element> Array<T, 0> {
    /// Inside a closure, the array's one element. It stays on the device, so nothing waits for it.
    ///
    /// ```
    /// # use foldwork::prelude::*;
    /// let a = foldwork::device::cpu().array(&[1.0, 3.0])?;
    /// let total = a.sum();
    /// assert_eq!(a.map(|x| x / total.val()).to_vec()?, [0.25, 0.75]);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn val(&self) -> T::Val {
        self.read(lit(0))
    }
}

impl<T: Element, const R: usize> Array<T, R> {
    /// Inside a closure, the stream of all the elements, in row-major order.
    #[track_caller]
    pub fn seq(&self) -> Seq<T::Val> {
        Seq::range(lit(0), self.len()).map(|i| self.read(i))
    }
}

impl<T: Element> Array<T> {
    /// Inside a closure, the stream of the elements from `start` up to, but not including, `end`. A range that is
    /// reversed or leaves the array is an error at the read.
    #[track_caller]
    pub fn seq_range(&self, start: impl IntoVal<Val<usize>>, end: impl IntoVal<Val<usize>>) -> Seq<T::Val> {
        let (start, end) = (start.into_val(), end.into_val());
        let ok = start.le(end) & end.le(val(self.len()));
        let harmless: Val<usize> = select(ok, end, lit(0));
        let end = Val::from_handle(trace::check(ok.handle(), harmless.handle(), Fault::Slice { len: self.len() }));
        Seq::range(start, end).map(|i| self.read(i))
    }
}

impl<T: Element> Array<T, 2> {
    /// Inside a closure, the elements of a `row` as a [list](crate::list). See [`map_lists`](Array::map_lists).
    #[track_caller]
    pub fn list_at(&self, row: impl IntoVal<Val<usize>>) -> Vec<T::Val> {
        let ([_, len], mut list) = (self.shape(), Vec::new());
        if len > 0 {
            let (_, first) = flat_within(&[row.into_val(), lit(0)], &self.shape(), &checked(Location::caller()));
            for column in 0..len {
                list.push(self.read(if self.is_empty() { first } else { first + lit(column) }));
            }
        }
        list
    }
}
