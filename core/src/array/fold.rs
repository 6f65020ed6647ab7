//! The parallel fold: of a whole array, along an axis, and over segments.

use super::shape::{OneMoreAxis, check_axis, without_axis};
use super::{Array, law, zip};
use crate::graph::{Lines, Op};
use crate::runtime::Recipe;
use crate::scalar::{EachType, assemble, equal, flatten, listed, to_index, untyped, words_of};
use crate::trace::{self, Body, Closure, Fault};
use crate::{Element, Error, ErrorKind, Integer, IntoVal, Number, Val, add, lit};

/// Traces the operator of a fold or a scan. One that breaks the law is a mistake of every array that uses it.
#[track_caller]
pub(crate) fn operator<T: Element, O: IntoVal<T::Val>>(op: impl Fn(T::Val, T::Val) -> O) -> Closure {
    #[track_caller]
    fn checked(operands: EachType, op: &mut Body) -> Closure {
        let mut closure = Closure::trace(&listed(operands), op);
        closure.captures.error = closure.captures.error.take().or_else(|| law::check_associative(&closure).err());
        closure
    }
    checked(<(T, T)>::each_type, &mut untyped(|(left, right)| op(left, right)))
}

/// An operator or a step with its `init`.
pub(crate) fn starting_from<T: Element>(init: T, mut op: Closure) -> Closure {
    op.captures.params.extend(words_of(init));
    op
}

impl<T: Element, const R: usize> Array<T, R> {
    /// Combines all the elements onto `init`, in parallel.
    ///
    /// **Law.** `op` must be associative, up to rounding. It need not commute, and `init` is used once and need not
    /// be an identity. Each new operator is tried on small numbers, and a counterexample is an error at the read. So
    /// is the form `s + g(x)`. [`assume_associative`](crate::assume_associative) skips that.
    ///
    /// **Grouping.** The elements split into aligned blocks whose lengths are powers of two, largest first. Each
    /// block is combined as a perfect binary tree, and the blocks are folded onto `init` from the left. Seven
    /// elements give `((init + ((x0+x1) + (x2+x3))) + (x4+x5)) + x6`. So the bits never depend on the device or the
    /// thread count, and rounding error grows as log n.
    ///
    /// **Cost.** `n` calls of `op`, in one pass that includes the maps before and after it, and other folds that
    /// are read along with it.
    ///
    /// ```
    /// # use foldwork::prelude::*;
    /// let a = foldwork::device::cpu().array(&[3, -9, 4])?;
    /// assert_eq!(a.map(|x| (x, x)).fold((0, 0), |l, r| (l.0 + r.0, l.1.max(r.1))).get()?, (-2, 4));
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn fold<O: IntoVal<T::Val>>(&self, init: T, op: impl Fn(T::Val, T::Val) -> O) -> Array<T, 0> {
        let op = starting_from(init, operator::<T, O>(op));
        self.derived([], Recipe::new(Op::Fold(Lines::whole(self.len())), &[self.node()]).with(op))
    }

    /// [`fold`](Self::fold)s each line along `axis` as an array of its own. The result lacks that axis.
    ///
    /// **Cost.** One pass. On the CPU, few and short lines along an axis before the last may take more, each a
    /// thirty-second of the one before. Folds of the last axis and the maps that use their results for the same row are
    /// one pass together, if a row fits on the chip.
    ///
    /// ```
    /// # use foldwork::prelude::*;
    /// let grid = foldwork::device::cpu().range(6).reshape([2, 3]);
    /// assert_eq!(grid.fold_axis(1, 0, add).to_vec()?, [3, 12]);
    /// assert_eq!(grid.fold_axis(0, 0, max).to_vec()?, [3, 4, 5]);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn fold_axis<const N: usize, O: IntoVal<T::Val>>(
        &self,
        axis: usize,
        init: T,
        op: impl Fn(T::Val, T::Val) -> O,
    ) -> Array<T, N>
    where
        [usize; R]: OneMoreAxis<N>,
    {
        self.folded_along(axis, starting_from(init, operator::<T, O>(op)))
    }

    /// The result must have one axis fewer.
    #[track_caller]
    pub(super) fn folded_along<const N: usize>(&self, axis: usize, op: Closure) -> Array<T, N> {
        let (own, shape) = (self.shape(), without_axis(&self.shape(), axis));
        if let Err(error) = check_axis(axis, &own) {
            return self.refused(shape, error);
        }
        self.derived(
            shape,
            Recipe::new(Op::Fold(Lines::Along { shape: own[..].into(), axis }), &[self.node()]).with(op),
        )
    }

    /// [`fold`](Self::fold)s over several `axes` at once, in row-major order. The result has the other axes, so `N` must be
    /// their number. It costs what [`fold_axis`](Self::fold_axis) does.
    ///
    /// ```
    /// # use foldwork::prelude::*;
    /// let images = foldwork::device::cpu().range(8).reshape([2, 2, 2]);
    /// let channels: Array<usize> = images.fold_axes([0, 2], 0, add);
    /// assert_eq!(channels.to_vec()?, [10, 18]);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn fold_axes<const K: usize, const N: usize, O: IntoVal<T::Val>>(
        &self,
        axes: [usize; K],
        init: T,
        op: impl Fn(T::Val, T::Val) -> O,
    ) -> Array<T, N> {
        let (own, op) = (self.shape(), starting_from(init, operator::<T, O>(op)));
        let (folded, kept): (Vec<usize>, Vec<usize>) = (0..R).partition(|axis| axes.contains(axis));
        if folded.len() != K || kept.len() != N {
            let cause = format!("the axes {axes:?} of the shape {own:?} cannot be folded to leave {N} axes");
            return self.refused([0; N], Error::new(ErrorKind::InvalidArgument, cause));
        }
        // The folded axes gather at the last of them, so neighbours in memory stay neighbours.
        let (outer, inner) = kept.split_at(kept.partition_point(|axis| Some(axis) < folded.last()));
        let length = |axes: &[usize]| axes.iter().fold(1usize, |len, &axis| len.saturating_mul(own[axis]));
        let lines = Lines::Along { shape: [outer, &folded, inner].map(length)[..].into(), axis: 1 };
        let gathered = self.in_order(&[outer, &folded, inner].concat());
        self.derived(std::array::from_fn(|k| own[kept[k]]), Recipe::new(Op::Fold(lines), &[gathered.node()]).with(op))
    }
}

impl<T: Element> Array<T> {
    /// [`fold`](Self::fold)s the elements from each of `offsets` up to the next, as an array of their own. So there is
    /// one result fewer than there are offsets. Offsets that fall or pass the end are an error at the read.
    ///
    /// **Cost.** The work is shared out by elements, so it stays even however uneven the segments are.
    ///
    /// ```
    /// # use foldwork::prelude::*;
    /// let dev = foldwork::device::cpu();
    /// let sums = dev.array(&[1, 2, 3, 4])?.fold_segments(dev.array(&[0, 3, 3, 4])?, 0, add);
    /// assert_eq!(sums.to_vec()?, [6, 0, 4]);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn fold_segments<I: Integer, O: IntoVal<T::Val>>(
        &self,
        offsets: impl AsRef<Array<I>>,
        init: T,
        op: impl Fn(T::Val, T::Val) -> O,
    ) -> Self {
        let (offsets, len) = (offsets.as_ref(), self.len());
        let Some(count) = offsets.len().checked_sub(1) else {
            let cause = "there are no offsets, but even an empty list of segments has one";
            return self.refused([0], offsets.first_mistake(Error::new(ErrorKind::InvalidArgument, cause)));
        };
        let offset = |position: Val<usize>| to_index(offsets.read(position).handle());
        let in_order =
            offsets.map_for_caller::<bool>(|k, _| offset(k).le(len) & offset(k).le(offset((k + lit(1)).min(count))));
        let valid = in_order.all();
        let recipe = Recipe::new(Op::Fold(Lines::Segments), &[self.node(), offsets.node()]);
        let sums: Self = self.derived([count], recipe.with(starting_from(init, operator::<T, O>(op))));
        sums.map_for_caller(|_, sum| {
            let fault = Fault::Invalid("the offsets of the segments must never fall, nor pass the end of the array");
            assemble(
                &flatten(sum)
                    .into_iter()
                    .map(|column| trace::check(valid.val().handle(), column, fault))
                    .collect::<Vec<_>>(),
            )
        })
    }

    /// [`fold`](Self::fold)s the elements of each run of equal neighbours in `keys`. Returns each run's key and total.
    ///
    /// Keys are equal if each of their numbers is, and here NaN equals NaN. The number of runs depends on the data,
    /// so this call waits for the keys.
    ///
    /// ```
    /// # use foldwork::prelude::*;
    /// let dev = foldwork::device::cpu();
    /// let (keys, sums) = dev.array(&[1, 2, 3, 4])?.fold_runs(dev.array(&[7, 7, 5, 7])?, 0, add);
    /// assert_eq!((keys.to_vec()?, sums.to_vec()?), (vec![7, 5, 7], vec![3, 3, 4]));
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn fold_runs<K: Element, O: IntoVal<T::Val>>(
        &self,
        keys: impl AsRef<Array<K>>,
        init: T,
        op: impl Fn(T::Val, T::Val) -> O,
    ) -> (Array<K>, Self) {
        let (keys, offsets) = (keys.as_ref(), self.run_offsets(keys.as_ref()));
        let count = offsets.len().saturating_sub(1);
        let recipe = Recipe::new(Op::Fold(Lines::Segments), &[self.node(), offsets.node()]);
        let sums = self.derived([count], recipe.with(starting_from(init, operator::<T, O>(op))));
        (Array::generate(self.device(), [count], |run| keys.read(offsets.read(run))), sums)
    }

    /// Where each run of equal `keys` starts, and then the length.
    #[track_caller]
    pub(super) fn run_offsets<K: Element>(&self, keys: &Array<K>) -> Array<usize> {
        let len = self.len();
        if keys.len() != len {
            return zip(self, keys).map(|_| lit(0usize));
        }
        self.device().range(len + 1).filter(|position| {
            let differs = || !equal(&flatten(keys.read(position - lit(1))), &flatten(keys.read(position)));
            crate::cond(position.eq(lit(0)) | position.eq(len), || lit(true), differs)
        })
    }
}

impl<T: Number> Array<T, 2> {
    /// The product of this matrix and `vector`: a [`fold_axis`](Self::fold_axis) of the products, in one pass.
    ///
    /// ```
    /// let dev = foldwork::device::cpu();
    /// assert_eq!(dev.range(4).reshape([2, 2]).matvec(dev.array(&[10, 1])?).to_vec()?, [1, 23]);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn matvec(&self, vector: impl AsRef<Array<T>>) -> Array<T> {
        let ([rows, width], vector) = (self.shape(), vector.as_ref());
        if vector.len() != width {
            let cause =
                format!("a matrix of shape {:?} cannot multiply a vector of length {}", [rows, width], vector.len());
            return self.refused([rows], vector.first_mistake(Error::new(ErrorKind::ShapeMismatch, cause)));
        }
        (self * vector.broadcast([rows, width])).fold_axis(1, T::default(), add)
    }
}
