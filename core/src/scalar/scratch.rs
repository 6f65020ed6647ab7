//! An array that one element owns, whose length comes from the host's data.

use std::marker::PhantomData;
use std::rc::Rc;

use super::{assemble, checked_index, flatten, types_of};
use crate::ir::Expr;
use crate::trace::{self, Handle};
use crate::{Error, IntoVal, Seq, Traced, Val, lit};

/// Inside a closure, an array of the element's own, which is read and updated at traced indices.
///
/// It is a value: [`with`](Self::with) gives a new array, and the old one keeps its items. It passes through loops and
/// branches as a [`List`](crate::list::List). Its length is a host number, and each new length compiles a new kernel.
///
/// **Cost.** An update is one store, unless the old array is read again after the new one has been, or after a loop or a
/// branch that changes it. Then it is copied first. [`select`](crate::list::select) computes both sides, so choose between
/// items with it, and between arrays with [`cond`](crate::list::cond). An index that ends in a `min` with a [`lit`] below the
/// length is not checked.
///
/// On a GPU, a small array lies in shared memory and a large one in global memory, where neighbouring threads'
/// items lie together. Elements run in batches if their arrays do not all fit. If not even one batch does, the read fails
/// with [`OutOfMemory`](crate::ErrorKind::OutOfMemory).
///
/// ```
/// # use foldwork::prelude::*;
/// use foldwork::list::{self, Scratch};
///
/// // The ways to pay an amount in coins, by dynamic programming.
/// let (coins, most) = ([1, 2, 5], 10);
/// let ways = foldwork::device::cpu().array(&[4, 10])?.map(|amount| {
///     let ways = Scratch::<Val<u32>>::filled(most + 1, 0).with(0, 1);
///     let with_coin = |ways, coin: usize| {
///         let add = |ways: Scratch<Val<u32>>, sum| ways.with(sum, ways.at(sum) + ways.at(sum - coin));
///         list::fold(&Seq::<Val<usize>>::range(coin, most + 1), &ways, add)
///     };
///     coins.into_iter().fold(ways, with_coin).at(amount)
/// });
/// assert_eq!(ways.to_vec()?, [3, 10]);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[derive(Clone)]
pub struct Scratch<V> {
    /// An array for each scalar of an item.
    columns: Rc<[Handle]>,
    len: usize,
    marker: PhantomData<V>,
}

/// The length of the arrays that stand for `len` items. An index that is out of bounds falls on their first cell.
fn cells(len: usize) -> u32 {
    u32::try_from(len).unwrap_or(1).max(1)
}

#[track_caller]
fn fill(len: usize, item: &[Handle]) -> Rc<[Handle]> {
    if u32::try_from(len).is_err() {
        trace::refuse(Error::invalid_argument(format!("a `Scratch` cannot have {len} items; the most is 2^32 - 1")));
    }
    let mut columns = Vec::new();
    for &value in item {
        columns.push(trace::emit([value], |[value]| Expr::Fill { len: cells(len), value }));
    }
    columns.into()
}

/// `index`, with a fault at the caller's line unless it is below `len`.
#[track_caller]
fn checked(index: Val<usize>, len: usize) -> Handle {
    checked_index(index, lit(len), len).handle()
}

#[track_caller]
fn get(columns: &[Handle], index: Handle) -> Vec<Handle> {
    let mut item = Vec::new();
    for &array in columns {
        item.push(trace::emit([array, index], |[array, index]| Expr::Get { array, index }));
    }
    item
}

#[track_caller]
fn set(columns: &[Handle], len: usize, index: Handle, item: &[Handle]) -> Rc<[Handle]> {
    let mut updated = Vec::new();
    for (&array, &value) in columns.iter().zip(item) {
        updated.push(trace::emit([array, index, value], |[array, index, value]| Expr::Set {
            len: cells(len),
            array,
            index,
            value,
        }));
    }
    updated.into()
}

impl<V: Traced> Scratch<V> {
    pub(crate) fn of_columns(len: usize, next: &mut dyn FnMut() -> Handle) -> Self {
        Self { columns: types_of::<V::Host>().iter().map(|_| next()).collect(), len, marker: PhantomData }
    }

    pub(crate) fn columns(&self) -> &[Handle] {
        &self.columns
    }

    /// `len` copies of `item`.
    #[track_caller]
    pub fn filled(len: usize, item: impl IntoVal<V>) -> Self {
        Self { columns: fill(len, &flatten(item.into_val())), len, marker: PhantomData }
    }

    /// The number of items.
    ///
    /// ```
    /// # use foldwork::{list::Scratch, prelude::*};
    /// let lasts = foldwork::device::cpu().range(3).map(|i| {
    ///     let marks = Scratch::<Val<i32>>::filled(3, 0).with(i, 7);
    ///     marks.at(marks.len() - 1)
    /// });
    /// assert_eq!(lasts.to_vec()?, [0, 0, 7]);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[allow(clippy::len_without_is_empty, reason = "an empty one has no use")]
    pub fn len(&self) -> usize {
        self.len
    }

    /// The item at `index`. An index out of bounds is an error at the read.
    #[track_caller]
    pub fn at(&self, index: impl IntoVal<Val<usize>>) -> V {
        assemble(&get(&self.columns, checked(index.into_val(), self.len)))
    }

    /// The array with the item at `index` replaced. An index out of bounds is an error at the read.
    #[track_caller]
    #[must_use = "it gives a new array, and leaves this one as it is"]
    pub fn with(&self, index: impl IntoVal<Val<usize>>, item: impl IntoVal<V>) -> Self {
        let columns = set(&self.columns, self.len, checked(index.into_val(), self.len), &flatten(item.into_val()));
        Self { columns, ..*self }
    }

    /// The stream of the items.
    ///
    /// ```
    /// # use foldwork::{list::Scratch, prelude::*};
    /// let sums = foldwork::device::cpu().range(2).map(|i| Scratch::<Val<f64>>::filled(3, 1.0).with(0, 5.0).with(i, 0.0).seq().sum());
    /// assert_eq!(sums.to_vec()?, [2.0, 6.0]);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn seq(&self) -> Seq<V> {
        Seq::<Val<usize>>::range(lit(0), lit(self.len))
            .map::<V, V>(|index| assemble(&get(&self.columns, index.handle())))
    }
}

impl<V: Traced> std::fmt::Debug for Scratch<V> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Scratch<{}> of length {}", std::any::type_name::<V::Host>(), self.len)
    }
}
