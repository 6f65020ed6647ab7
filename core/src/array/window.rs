//! `sliding_map`: each cell's result is a function of a window around it.

use super::boundary::{Boundaries, Boundary};
use smallvec::SmallVec;

use super::{Array, Content};
use crate::graph::{Edge, Grid, Op, Window};
use crate::ir::Ty;
use crate::runtime::Recipe;
use crate::scalar::{EachType, Item, Types, assemble, flatten, pushing_to, taking_from};
use crate::trace::{Closure, Handle};
use crate::{Element, Error, ErrorKind, IntoVal, Result, Traced, Val};

/// The closure is traced with every cell of its window as a value of its own.
const MAX_WINDOW_CELLS: usize = 4096;

type Index<const R: usize> = [Val<usize>; R];

/// Gives the result of a cell from its index and its own value, where `Valid` would give it none.
type Otherwise<'a, T, V, const R: usize> = &'a dyn Fn(Index<R>, <T as Element>::Val) -> V;

fn flatten_all<V: Traced>(cells: &[V]) -> Vec<Handle> {
    let mut handles = Vec::with_capacity(size_of_val(cells) / size_of::<Handle>());
    for cell in cells {
        cell.each_handle(&mut pushing_to(&mut handles));
    }
    handles
}

/// The last `R` of three axes.
pub(crate) fn own<X: Copy, const R: usize>(axes: [X; 3]) -> [X; R] {
    std::array::from_fn(|axis| axes[3 - R + axis])
}

pub(crate) fn grid(shape: &[usize], window: &[usize], shrinks: &[bool]) -> Result<Grid> {
    let rank = shape.len();
    let cells = window.iter().try_fold(1usize, |cells, &len| cells.checked_mul(len));
    let flaw = if rank > 3 {
        "only arrays of up to three axes have windows"
    } else if window.iter().any(|len| len % 2 == 0) {
        "its lengths must be odd, so that it has a centre"
    } else if cells.is_none_or(|cells| cells > MAX_WINDOW_CELLS) {
        "it may have at most 4096 cells"
    } else if (0..rank).any(|axis| shrinks[axis] && window[axis] > shape[axis]) {
        "with `Boundary::Valid` it must fit in the array"
    } else {
        let mut grid = Grid { shape: [1; 3], radius: [0; 3], trim: [0; 3] };
        for (axis, k) in (3 - rank..3).enumerate() {
            grid.radius[k] = window[axis] as u32 / 2;
            grid.trim[k] = if shrinks[axis] { grid.radius[k] } else { 0 };
            grid.shape[k] = shape[axis] - 2 * grid.trim[k] as usize;
        }
        return Ok(grid);
    };
    Err(Error::new(
        ErrorKind::InvalidArgument,
        format!("a window of {window:?} cannot slide over the shape {shape:?}: {flaw}"),
    ))
}

/// Gives a cell's result from its index, and the columns and the number of its window's cells.
type OfWindow<'a> = dyn Fn(&[Val<usize>], &[Handle], usize) -> Item + 'a;
/// An [`Otherwise`] without its types.
type OfCell<'a> = dyn Fn(&[Val<usize>], &[Handle]) -> Item + 'a;

/// A `sliding_map` without its types.
struct Slide<'a> {
    edges: Vec<(Edge, Option<Closure>)>,
    window: &'a [usize],
    f: &'a OfWindow<'a>,
    edge: Option<&'a OfCell<'a>>,
}

impl Slide<'_> {
    /// It turns `shape` into that of the result, whose type is `element`.
    #[track_caller]
    fn over(self, array: &Content, shape: &mut [usize], element: EachType) -> Content {
        let (Self { edges, window, f, edge }, node, rank) = (self, array.node(), shape.len());
        let shrinks: Vec<bool> = edges.iter().map(|&(own, _)| own == Edge::Valid && edge.is_none()).collect();
        let grid = match grid(shape, window, &shrinks) {
            Ok(grid) => grid,
            Err(error) => return array.refused(shape, element, error),
        };
        let arg_types = |cells: usize| {
            let mut types = Types::from_elem(Ty::U64, rank);
            (0..cells).for_each(|_| node.types.iter().for_each(|&ty| types.push(ty)));
            types
        };
        let centre = |args: &[Handle]| {
            SmallVec::<[Val<usize>; 3]>::from_iter(args[..rank].iter().copied().map(Val::from_handle))
        };

        let window = Window { grid, edges: edges.iter().map(|&(own, _)| own).collect(), has_else: edge.is_some() };
        let of_window =
            Closure::trace(&arg_types(grid.cells()), &mut |args| f(&centre(args), &args[rank..], grid.cells()));
        let mut recipe = Recipe::new(Op::Window(window), &[node]).with(of_window);
        if let Some(edge) = edge {
            recipe = recipe.with(Closure::trace(&arg_types(1), &mut |args| edge(&centre(args), &args[rank..])));
        }
        let recipe = edges.into_iter().filter_map(|(_, closure)| closure).fold(recipe, Recipe::with);
        shape.copy_from_slice(&grid.shape[3 - rank..]);
        Content::lazy(array.device(), shape, element, recipe, Ok(()))
    }
}

impl<T: Element, const R: usize> Array<T, R> {
    #[track_caller]
    fn slide<V: Traced>(
        &self,
        boundaries: [Boundary<T, R>; R],
        window: [usize; R],
        f: &dyn Fn(Index<R>, &[T::Val]) -> V,
        edge: Option<Otherwise<T, V, R>>,
    ) -> Array<V::Host, R> {
        const AXES: &str = "a position for each axis";
        let mut shape = self.shape();
        let f = |centre: &[Val<usize>], columns: &[Handle], count: usize| {
            let (mut next, mut cells) = (taking_from(columns), Vec::with_capacity(count));
            for _ in 0..count {
                cells.push(T::Val::from_handles(&mut next));
            }
            flatten(f(centre.try_into().expect(AXES), &cells))
        };
        let edge = edge.map(|edge| {
            move |centre: &[Val<usize>], cell: &[Handle]| flatten(edge(centre.try_into().expect(AXES), assemble(cell)))
        });
        let mut edges = Vec::new();
        for &boundary in &boundaries {
            edges.push(boundary.traced());
        }
        let slide = Slide { edges, window: &window, f: &f, edge: edge.as_ref().map(|edge| edge as _) };
        Array::with(slide.over(&self.content, &mut shape, V::Host::each_type), shape)
    }

    /// `sliding_map` for a window whose lengths are known only at run time. `f` gets the index of the centre, and the
    /// window's cells in row-major order. Each new shape of window costs a compile.
    ///
    /// ```
    /// # use foldwork::prelude::*;
    /// let (a, width) = (foldwork::device::cpu().array(&[1, 2, 3, 4])?, 3);
    /// let sums = a.sliding_map_slice(Boundary::Clamp, width, |_, cells| cells.iter().copied().sum::<Val<i32>>());
    /// assert_eq!(sums.to_vec()?, [4, 6, 9, 11]);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn sliding_map_slice<'a, V: Traced, O: IntoVal<V>>(
        &self,
        boundaries: impl Boundaries<'a, T, R>,
        window: impl super::Shape<R>,
        f: impl Fn([Val<usize>; R], &[T::Val]) -> O,
    ) -> Array<V::Host, R> {
        self.slide(boundaries.each(), window.axes(), &|index, cells| f(index, cells).into_val(), None)
    }
}

/// The nested arrays of a window, from its cells in row-major order.
pub(crate) fn nested<W: Traced, V: Traced>(cells: &[V]) -> W {
    assemble(&flatten_all(cells))
}

macro_rules! sliding_maps {
    ($($(#[$doc:meta])* $R:literal [$($N:ident),*] $Window:ty;)*) => {$(
        impl<T: Element> Array<T, $R> {
            $(#[$doc])*
            #[track_caller]
            pub fn sliding_map<'a, $(const $N: usize,)* V: Traced, O: IntoVal<V>>(
                &self,
                boundaries: impl Boundaries<'a, T, $R>,
                f: impl Fn($Window) -> O,
            ) -> Array<V::Host, $R> {
                self.sliding_map_indexed(boundaries, |_, window| f(window))
            }

            /// [`sliding_map`](Self::sliding_map), also passing the index of the window's centre.
            #[track_caller]
            pub fn sliding_map_indexed<'a, $(const $N: usize,)* V: Traced, O: IntoVal<V>>(
                &self,
                boundaries: impl Boundaries<'a, T, $R>,
                f: impl Fn([Val<usize>; $R], $Window) -> O,
            ) -> Array<V::Host, $R> {
                self.sliding_map_slice(boundaries, [$($N),*], |index, cells| f(index, nested(cells)))
            }

            /// [`sliding_map`](Self::sliding_map) with a separate closure for edge cells. No axis shrinks: the cells
            /// that [`Boundary::Valid`] would drop get `edge` of their index and their own value.
            #[track_caller]
            pub fn sliding_map_else<'a, $(const $N: usize,)* V: Traced, O: IntoVal<V>, E: IntoVal<V>>(
                &self,
                boundaries: impl Boundaries<'a, T, $R>,
                f: impl Fn($Window) -> O,
                edge: impl Fn([Val<usize>; $R], T::Val) -> E,
            ) -> Array<V::Host, $R> {
                let edge: Otherwise<T, V, $R> = &|index, cell| edge(index, cell).into_val();
                self.slide(boundaries.each(), [$($N),*], &|_, cells| f(nested(cells)).into_val(), Some(edge))
            }
        }
    )*};
}

sliding_maps! {
    /// Applies `f` to the window around each element. The closure's pattern gives the window's length, which must be
    /// odd, and `boundaries` says what it sees beyond the edges.
    ///
    /// **Law.** Each result is `f` of its window in the array as it was: no cell sees another's result. `f` may be
    /// anything.
    ///
    /// **Cost.** `n` calls of `f`, all in parallel, in one pass. It is fused with the maps after it and with cheap
    /// ones before it. A costly array, a view or another window is stored first, so that each of its elements is
    /// computed once.
    ///
    /// ```
    /// # use foldwork::prelude::*;
    /// let a = foldwork::device::cpu().array(&[1, 2, 3, 4])?;
    /// assert_eq!(a.sliding_map(Boundary::Periodic, |[l, c, r]| l + c + r).to_vec()?, [7, 6, 9, 8]);
    /// assert_eq!(a.sliding_map(Boundary::Valid, |[l, c, r]| l + c + r).to_vec()?, [6, 9]);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    1 [W] [T::Val; W];
    /// Applies `f` to the window around each cell, as for one axis. The window is an array of rows.
    ///
    /// ```
    /// # use foldwork::prelude::*;
    /// let grid = foldwork::device::cpu().full([2, 2], 1.0);
    /// let edges = [Boundary::Periodic, Boundary::Constant(0.0)];
    /// let laplacian = grid.sliding_map(edges, |[[_, n, _], [w, c, e], [_, s, _]]| n + s + w + e - 4.0 * c);
    /// assert_eq!(laplacian.to_vec()?, [-1.0; 4]);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    2 [H, W] [[T::Val; W]; H];
    /// Applies `f` to the window around each cell, as for one axis. The window is an array of planes.
    3 [D, H, W] [[[T::Val; W]; H]; D];
}
