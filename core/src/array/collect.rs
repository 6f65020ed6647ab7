//! Storing each element's stream in a row of its own.

use super::Array;
use super::shape::element_count;
use crate::element::{assemble, flatten, types_of};
use crate::trace::{self, when};
use crate::{Element, Maybe, Seq, Traced, Val, lit, unfold};

/// A stream for each element of an array, in row-major order, cut to a common capacity.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Streams<T> {
    /// A row for each stream. Zeros follow its items.
    pub items: Array<T, 2>,
    /// How many items each row holds.
    pub lengths: Array<usize>,
    /// Whether each stream had more items than its row holds.
    pub overflowed: Array<bool>,
}

impl<T: Element, const R: usize> Array<T, R> {
    /// Stores the first `capacity` items of the [`unfold`] that grows from each element.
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
        let (origin, count, types) = (self.origin(), self.len(), types_of::<(V::Host, usize, bool)>());
        let (shape, width) = ([count, capacity], types.len() - 2);
        let cells = match element_count(&shape) {
            Ok(cells) => cells,
            Err(error) => {
                let (lengths, overflowed) = self.refused([count], error.clone()).unzip();
                return Streams { items: self.refused(shape, error), lengths, overflowed };
            }
        };
        let recipe = origin.writer(self.node(), [vec![cells; width], vec![count; 2]].concat(), |row, element| {
            let put =
                |position: Val<usize>, item: V| trace::write(0, (row * capacity + position).handle(), &flatten(item));
            let items = stream(assemble(element)).take(capacity.saturating_add(1));
            let seen = items.fold(lit(0usize), |position: Val<usize>, item| {
                when(position.lt(capacity), || put(position, item));
                position + lit(1)
            });
            Seq::<Val<usize>>::range(seen, capacity).fold((), |(), position| put(position, Maybe::none().value));
            trace::write(width, row.handle(), &flatten((seen.min(capacity), seen.gt(capacity))));
        });
        let all = origin.node(count, &types, recipe);
        Streams {
            items: Array::new(origin.columns(&all, cells, 0..width), shape),
            lengths: Array::new(origin.columns(&all, count, width..width + 1), [count]),
            overflowed: Array::new(origin.columns(&all, count, width + 1..width + 2), [count]),
        }
    }
}
