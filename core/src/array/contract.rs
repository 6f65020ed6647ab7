//! The generalised matrix product, and the products built on it.

use super::shape::{element_count, unravel};
use super::{Array, Kind, Layout, Recipe};
use crate::element::{assemble, flatten, types_of, words_of};
use crate::ir::Expr;
use crate::trace::{self, Closure};
use crate::{Element, Error, ErrorKind, IntoVal, Number, Seq, Val, lit, val};

/// With fewer rows or columns than this, most of a tile would be idle, and each result is a loop of its own.
const MIN_TILED: usize = 16;

impl<T: Element, const R: usize> Array<T, R> {
    /// The matrix product with any step: `result[i, j]` folds `step(sum, self[i, k], other[k, j])` onto `init`, for
    /// `k` in rising order. It needs no law.
    ///
    /// The last two axes are the matrices. Any before them are a batch, and must agree.
    ///
    /// **Cost.** `m n k` steps, in tiles that reuse each element from shared memory and registers. Cheap maps before
    /// it and any maps after it are fused. Only `i` and `j` run in parallel, so a few long sums are better served by
    /// [`fold_axis`](Self::fold_axis).
    ///
    /// ```
    /// # use foldwork::prelude::*;
    /// let far = f32::INFINITY;
    /// let roads = foldwork::device::cpu().array(&[0.0, 1.0, far, far, 0.0, 2.0, far, far, 0.0])?.reshape([3, 3]);
    /// let two_roads = roads.contract(&roads, far, |best, a, b| best.min(a + b));
    /// assert_eq!(two_roads.to_vec()?[..3], [0.0, 1.0, 3.0]);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn contract<U: Element, A: Element, O: IntoVal<A::Val>>(
        &self,
        other: impl AsRef<Array<U, R>>,
        init: A,
        step: impl Fn(A::Val, T::Val, U::Val) -> O,
    ) -> Array<A, R> {
        let step = Closure::trace(&types_of::<(A, T, U)>(), &mut |args| {
            let (sum, a, b) = assemble(args);
            flatten(step(sum, a, b).into_val())
        });
        self.contracted(other.as_ref(), init, step, false)
    }

    #[track_caller]
    fn contracted<U: Element, A: Element>(
        &self,
        other: &Array<U, R>,
        init: A,
        mut step: Closure,
        library: bool,
    ) -> Array<A, R> {
        let (left, right, mut shape) = (self.shape(), other.shape(), self.shape());
        let (batch, m, k, n) = match (&left[..], &right[..]) {
            (&[ref batch @ .., m, k], &[ref others @ .., shared, n]) if batch == others && k == shared => {
                (element_count(batch).unwrap_or(0), m, k, n)
            }
            _ => {
                let cause =
                    format!("arrays of shapes {left:?} and {right:?} cannot be multiplied as [.., m, k] by [.., k, n]");
                return self.refused(shape, other.first_mistake(Error::new(ErrorKind::ShapeMismatch, cause)));
            }
        };
        shape[R - 1] = n;
        let recipe = if m.min(n) < MIN_TILED || batch == 0 || k == 0 || types_of::<A>().is_empty() {
            Recipe::map(Layout::Flat, &[], &mut |index, _| {
                let ([matrix, i, j], step) = (unravel(index, [0, m, n]), step.import());
                let (row, column) = ((matrix * m + i) * k, matrix * k.wrapping_mul(n) + j);
                flatten(Seq::<Val<usize>>::range(lit(0), k).fold::<A::Val, _>(val(init), |sum, along| {
                    assemble::<A::Val>(&step(&flatten((sum, self.read(row + along), other.read(column + along * n)))))
                }))
            })
        } else {
            step.captures.params.extend(words_of(init));
            Recipe::new(Kind::Contract { shape: [batch, m, k, n], library }, &[self.node(), other.node()], step)
        };
        Array::from_recipe(self.device(), shape, recipe, Ok(()))
    }
}

impl<T: Number, const R: usize> Array<T, R> {
    /// The matrix product, or one for each matrix of a batch: [`contract`](Self::contract) with `mul_add`. Integers
    /// wrap.
    ///
    /// Inside [`fast_math`](crate::fast_math), a CUDA device hands floats to cuBLAS if that is installed.
    ///
    /// ```
    /// # use foldwork::prelude::*;
    /// let a = foldwork::device::cpu().array(&[1.0, 2.0, 3.0, 4.0])?.reshape([2, 2]);
    /// assert_eq!(a.matmul(&a).to_vec()?, [7.0, 10.0, 15.0, 22.0]);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn matmul(&self, other: impl AsRef<Self>) -> Self {
        let step = Closure::trace(&[T::TY; 3], &mut |args| {
            let [sum, a, b]: [Val<T>; 3] = assemble(args);
            let fused = || trace::emit([args[0], args[1], args[2]], |[sum, a, b]| Expr::MulAdd(a, b, sum));
            vec![if T::TY.is_float() { fused() } else { (sum + a * b).handle() }]
        });
        self.contracted(other.as_ref(), T::default(), step, T::TY.is_float() && trace::is_fast())
    }

    /// The sums of products over the pairs of axes `axes[p]` of this array and `other_axes[p]` of `other`. The result
    /// has this array's other axes and then those of `other`, so `N` must be their number.
    ///
    /// ```
    /// # use foldwork::prelude::*;
    /// let a = foldwork::device::cpu().range(8).reshape([2, 2, 2]);
    /// let gram: Array<usize, 2> = a.tensordot([1, 2], &a, [1, 2]);
    /// assert_eq!(gram.to_vec()?, [14, 38, 38, 126]);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn tensordot<const S: usize, const K: usize, const N: usize>(
        &self,
        axes: [usize; K],
        other: impl AsRef<Array<T, S>>,
        other_axes: [usize; K],
    ) -> Array<T, N> {
        let (other, left, right) = (other.as_ref(), self.shape(), other.as_ref().shape());
        let free =
            |rank: usize, summed: [usize; K]| (0..rank).filter(|axis| !summed.contains(axis)).collect::<Vec<_>>();
        let lengths = |shape: &[usize], axes: &[usize]| {
            axes.iter().filter_map(|&axis| shape.get(axis).copied()).collect::<Vec<_>>()
        };
        let (rows, columns, shared) = (free(R, axes), free(S, other_axes), lengths(&left, &axes));
        let (row_shape, column_shape) = (lengths(&left, &rows), lengths(&right, &columns));
        let fits = rows.len() + K == R && columns.len() + K == S && shared == lengths(&right, &other_axes);
        let Some(shape) = <[usize; N]>::try_from([&row_shape[..], &column_shape].concat()).ok().filter(|_| fits) else {
            let cause = format!(
                "the axes {axes:?} of the shape {left:?} and {other_axes:?} of {right:?} cannot be summed to leave {N} axes"
            );
            return self.refused([0; N], other.first_mistake(Error::new(ErrorKind::ShapeMismatch, cause)));
        };
        let [m, k, n] = [row_shape, shared, column_shape].map(|shape| element_count(&shape).unwrap_or(0));
        let (a, b) =
            (self.in_order(&[&rows[..], &axes].concat()), other.in_order(&[&other_axes[..], &columns].concat()));
        a.reshape([m, k]).matmul(b.reshape([k, n])).reshape(shape)
    }

    #[track_caller]
    fn in_order(&self, order: &[usize]) -> Self {
        if order.is_sorted() { self.clone() } else { self.permute(std::array::from_fn(|k| order[k])) }
    }
}

impl<T: Number> Array<T> {
    /// The matrix of the products of each element with each of `other`.
    #[track_caller]
    pub fn outer(&self, other: impl AsRef<Self>) -> Array<T, 2> {
        let shape = [self.len(), other.as_ref().len()];
        self.reshape([self.len(), 1]).broadcast(shape) * other.as_ref().broadcast(shape)
    }
}
