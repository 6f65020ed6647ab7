//! Sorts along an axis, and the selection of some ranks without a sort.

use super::Array;
use super::shape::check_axis;
use crate::graph::{Op, Ranks};
use crate::runtime::Recipe;
use crate::scalar::{assemble, flatten};
use crate::trace::Closure;
use crate::{Element, Error, IntoVal, Traced};

impl<T: Element, const R: usize> Array<T, R> {
    /// [`sort`](Array::sort)s each line along `axis`.
    ///
    /// **Cost.** One pass for lines of up to a few thousand elements, whose keys have up to 12 bytes. Any others take a
    /// radix sort.
    ///
    /// ```
    /// let a = foldwork::device::cpu().array(&[3, 1, 2, 0, 5, 4])?.reshape([2, 3]);
    /// assert_eq!(a.sort_axis(1).to_vec()?, [1, 2, 3, 0, 4, 5]);
    /// assert_eq!(a.sort_axis(0).to_vec()?, [0, 1, 2, 3, 5, 4]);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn sort_axis(&self, axis: usize) -> Self {
        self.sort_axis_by_key::<T::Val, _>(axis, |x| x)
    }

    /// [`sort_by_key`](Array::sort_by_key) for each line along `axis`.
    ///
    /// ```
    /// let a = foldwork::device::cpu().array(&[-3i32, 1, 2, 0, -5, 4])?.reshape([2, 3]);
    /// assert_eq!(a.sort_axis_by_key(1, |x| x.abs()).to_vec()?, [1, 2, -3, 0, 4, -5]);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn sort_axis_by_key<K: Traced, O: IntoVal<K>>(&self, axis: usize, key: impl Fn(T::Val) -> O) -> Self {
        self.ranked(axis, Ranks::All, self.key(key))
    }

    /// The `k` greatest elements of each line along the last axis, greatest first, in the order of [`sort`](Array::sort).
    /// So NaN counts as the greatest of all. It is an error if a line has fewer.
    ///
    /// **Cost.** One pass and a few short ones, if `k` is a small part of a line.
    ///
    /// ```
    /// let a = foldwork::device::cpu().array(&[3, 9, 4, 9])?;
    /// assert_eq!(a.top_k(3).to_vec()?, [9, 9, 4]);
    /// assert_eq!(a.enumerate().top_k_by_key(2, |(_, x)| x).to_vec()?, [(1, 9), (3, 9)]);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn top_k(&self, k: usize) -> Self {
        self.top_k_by_key::<T::Val, _>(k, |x| x)
    }

    /// [`top_k`](Self::top_k) by the elements' keys. Of equal ones the earlier comes first.
    #[track_caller]
    pub fn top_k_by_key<K: Traced, O: IntoVal<K>>(&self, k: usize, key: impl Fn(T::Val) -> O) -> Self {
        self.ranked(R.saturating_sub(1), Ranks::Greatest(k), self.key(key))
    }

    /// The elements that [`sort_axis`](Self::sort_axis) would put at each of `ranks` along `axis`, such as a median or
    /// some quantiles. It is an error if a rank is beyond the axis.
    ///
    /// **Cost.** Short lines are sorted in one pass. For up to eight ranks of long lines of numbers, it reads the array once
    /// for each byte of a number, and moves nothing.
    ///
    /// ```
    /// let a = foldwork::device::cpu().array(&[7.0, 1.0, 9.0, 3.0, 4.0])?;
    /// assert_eq!(a.select_nth(0, &[2, 4]).to_vec()?, [4.0, 9.0]);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn select_nth(&self, axis: usize, ranks: &[usize]) -> Self {
        self.ranked(axis, Ranks::At(ranks.into()), self.key::<T::Val, _>(|x| x))
    }

    #[track_caller]
    pub(super) fn key<K: Traced, O: IntoVal<K>>(&self, key: impl Fn(T::Val) -> O) -> Closure {
        Closure::trace(&self.node().types, &mut |element| flatten(key(assemble(element)).into_val()))
    }

    #[track_caller]
    fn ranked(&self, axis: usize, ranks: Ranks, key: Closure) -> Self {
        let mut shape = self.shape();
        if let Err(error) = check_axis(axis, &shape) {
            return self.refused(shape, error);
        }
        let width = shape[axis];
        let missing = match &ranks {
            &Ranks::Greatest(k) if k > width => Some(format!("{k} greatest elements")),
            Ranks::At(ranks) => ranks.iter().find(|&&rank| rank >= width).map(|rank| format!("rank {rank}")),
            _ => None,
        };
        shape[axis] = ranks.count(width);
        if let Some(missing) = missing {
            return self
                .refused(shape, Error::invalid_argument(format!("a line of {width} elements has no {missing}")));
        }
        let mut order: [usize; R] = std::array::from_fn(|k| k);
        order.swap(axis, R - 1);
        let rows = self.in_order(&order);
        let recipe = Recipe::new(Op::Rank { width, ranks }, &[rows.node()]).with(key);
        self.derived::<T, R>(order.map(|axis| shape[axis]), recipe).in_order(&order)
    }
}
