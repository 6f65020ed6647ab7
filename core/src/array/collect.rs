//! Storing each element's stream in a row of its own.

use std::marker::PhantomData;

use super::Array;
use super::origin::indexed;
use super::shape::element_count;
use crate::graph::Op;
use crate::runtime::Recipe;
use crate::scalar::{Item, assemble, flatten, invalid_argument, types_of, when};
use crate::{Element, IntoVal, Maybe, Seq, Traced, Val, lit, trace, unfold, val};

/// A stream for each element of an array, in row-major order, cut to a common capacity.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Streams<T> {
    /// A row for each stream. Blanks follow its items: zeros, unless others were asked for.
    pub items: Array<T, 2>,
    /// How many items each row holds.
    pub lengths: Array<usize>,
    /// Whether each stream had more items than its row holds.
    pub overflowed: Array<bool>,
}

/// One element's row in [`Array::collect_rows`].
#[derive(Debug)]
pub struct Row<V> {
    first: Val<usize>,
    capacity: Val<usize>,
    marker: PhantomData<V>,
}

/// How far a [`Row`] is filled. Pass each end to one `push`, and go on with the end that it returns.
#[derive(Clone, Copy, Debug, Element)]
pub struct RowEnd(usize);

impl<V: Traced> Row<V> {
    /// The end of the empty row.
    #[track_caller]
    pub fn start(&self) -> RowEndVal {
        RowEndVal(lit(0))
    }

    /// Puts `item` at `end`, and returns the new end.
    #[track_caller]
    pub fn push(&self, end: RowEndVal, item: impl IntoVal<V>) -> RowEndVal {
        let (RowEndVal(position), item) = (end, flatten(item.into_val()));
        when(position.lt(self.capacity), || trace::write(0, (self.first + position).handle(), &item));
        RowEndVal(position + lit(1))
    }
}

impl<T: Element, const R: usize> Array<T, R> {
    /// Stores the first `capacity` items of the [`unfold`] that grows from each element.
    ///
    /// **Cost.** One pass, with a loop for each element. It stores `capacity` items for each, however few there are.
    ///
    /// ```
    /// # use foldwork::prelude::*;
    /// let digits = foldwork::device::cpu().array(&[42, 1234])?.unfold(3, |n| maybe(n.gt(0), || (n % 10, n / 10)));
    /// assert_eq!(digits.items.to_vec()?, [2, 4, 0, 4, 3, 2]);
    /// assert_eq!((digits.lengths.to_vec()?, digits.overflowed.to_vec()?), (vec![2, 3], vec![false, true]));
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn unfold<V: Traced>(&self, capacity: usize, step: impl Fn(T::Val) -> Maybe<(V, T::Val)>) -> Streams<V::Host> {
        self.collect_streams(capacity, |seed| unfold::<T::Val, V>(seed, &step).limit(usize::MAX))
    }

    /// Stores the first `capacity` items of the stream that `stream` makes of each element. One more is computed, to
    /// see whether there is one.
    #[track_caller]
    pub fn collect_streams<V: Traced>(&self, capacity: usize, stream: impl Fn(T::Val) -> Seq<V>) -> Streams<V::Host> {
        let fill = |element, row: &Row<V>| {
            let items = stream(element).take(capacity.saturating_add(1));
            (items.fold(row.start(), |end, item| row.push(end, item)), ())
        };
        self.collect_rows(capacity, V::Host::zeroed_element(), fill).0
    }

    /// A [`map`](Self::map) whose closure gives a [list](crate::list) of `len` items, and a result of its own. Each list becomes a row.
    ///
    /// ```
    /// # use foldwork::prelude::*;
    /// let dev = foldwork::device::cpu();
    /// let table = dev.array(&[1, 2, 3, 4, 5, 6])?.reshape([2, 3]);
    /// let (turned, firsts) = dev.range(2).map_lists(3, |row| {
    ///     let list = table.list_at(row);
    ///     (list.iter().rev().copied().collect(), list[0])
    /// });
    /// assert_eq!((turned.to_vec()?, firsts.to_vec()?), (vec![3, 2, 1, 6, 5, 4], vec![1, 4]));
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn map_lists<V: Traced, S: Traced>(
        &self,
        len: usize,
        f: impl Fn(T::Val) -> (Vec<V>, S),
    ) -> (Array<V::Host, 2>, Array<S::Host>) {
        let (rows, results) = self.collect_rows(len, V::Host::zeroed_element(), |element, row: &Row<V>| {
            let (list, result) = f(element);
            if list.len() != len {
                invalid_argument(format!("the closure gives a list of {} items, but its rows have {len}", list.len()));
            }
            (list.into_iter().fold(row.start(), |end, item| row.push(end, item)), result)
        });
        (rows.items, results)
    }

    /// Has `fill` push items to a row for each element, from any loops or branches. It returns the end of the row and a
    /// result of its own. `blank` follows the items, and those beyond `capacity` are only counted.
    ///
    /// ```
    /// # use foldwork::prelude::*;
    /// let (divisors, sums) = foldwork::device::cpu().array(&[6, 7])?.collect_rows(4, -1, |n, row| {
    ///     let divisors = Seq::range(1, n).filter(|d| (n % d).eq(0));
    ///     divisors.fold((row.start(), lit(0)), |(end, sum), d| (row.push(end, d), sum + d))
    /// });
    /// assert_eq!((divisors.items.to_vec()?, sums.to_vec()?), (vec![1, 2, 3, -1, 1, -1, -1, -1], vec![6, 1]));
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn collect_rows<U: Element, S: Traced>(
        &self,
        capacity: usize,
        blank: U,
        fill: impl Fn(T::Val, &Row<U::Val>) -> (RowEndVal, S),
    ) -> (Streams<U>, Array<S::Host>) {
        let (origin, count, types) = (self.origin(), self.len(), types_of::<(U, usize, bool, S::Host)>());
        let (shape, width) = ([count, capacity], types_of::<U>().len());
        if let Err(error) = element_count(&shape) {
            let (lengths, overflowed) = self.refused([count], error.clone()).unzip();
            let items = self.refused(shape, error.clone());
            return (Streams { items, lengths, overflowed }, self.refused([count], error));
        }
        let writer = indexed(&[self.node()], &mut |number, element| {
            let row = Row { first: number * capacity, capacity: val(capacity), marker: PhantomData };
            let (RowEndVal(pushed), result) = fill(assemble(element), &row);
            Seq::<Val<usize>>::range(pushed, capacity)
                .fold((), |(), position| _ = row.push(RowEndVal(position), blank));
            trace::write(width, number.handle(), &flatten((pushed.min(capacity), pushed.gt(capacity), result)));
            Item::new()
        });
        let all = &[&origin.node(
            &[count],
            &types,
            Recipe::new(Op::Collect { capacity, width }, &[self.node()]).with(writer),
        )];
        let streams = Streams {
            items: Array::new(origin.columns(&shape, all, 0..width), shape),
            lengths: Array::new(origin.columns(&[count], all, width..width + 1), [count]),
            overflowed: Array::new(origin.columns(&[count], all, width + 1..width + 2), [count]),
        };
        (streams, Array::new(origin.columns(&[count], all, width + 2..types.len()), [count]))
    }
}
