//! The rule of windows: a window over the slopes, in which each cell gathers what its neighbours' results owe it.
//!
//! That repeats a part of the closure for each neighbour. Where this would be too much, the window is first split into one that only
//! lists its cells and a map, or into a padded copy and a window that crosses no edge.

mod cone;
mod transpose;

use std::sync::Arc;

use super::backward::{Backward, Step};
use super::build::{Usize, at, uses};
use super::terms::Slopes;
use crate::graph::{Edge, Grid, Op, View, Window, product};
use crate::ir::Ty;
use crate::runtime::{Node, Recipe};
use crate::scalar::{Item, unravel_into};
use crate::trace::{self, Closure};
use crate::{Result, Val, lit, val};

/// A window, with three axes whatever its rank.
#[derive(Clone, Copy)]
struct Slide<'a> {
    step: Step<'a>,
    window: &'a Window,
    input: &'a Arc<Node>,
    /// Those of the input.
    shape: [usize; 3],
    edges: [Edge; 3],
}

impl<'a> Slide<'a> {
    fn new(step: Step<'a>, window: &'a Window) -> Self {
        let edge =
            |axis: usize| (axis + window.edges.len()).checked_sub(3).map_or(Edge::Periodic, |own| window.edges[own]);
        Self {
            step,
            window,
            input: &step.recipe.inputs()[0],
            shape: window.grid.input_shape(),
            edges: [0, 1, 2].map(edge),
        }
    }

    fn rank(&self) -> usize {
        self.window.edges.len()
    }

    fn arg_types(&self, cell: &[Ty], radius: [u32; 3]) -> Vec<Ty> {
        [vec![Ty::U64; self.rank()], cell.repeat(Grid::offsets(radius).count())].concat()
    }

    /// The closure of each edge that has one, by its axis.
    fn beyond(&self) -> impl Iterator<Item = (usize, Closure)> {
        let axes = (0..3).filter(|&axis| self.edges[axis].has_closure());
        axes.zip(1 + usize::from(self.window.has_else)..)
            .map(|(axis, position)| (axis, self.step.recipe.closure(position)))
    }

    /// Inside a closure, whether the window around `centre` crosses no `Valid` edge.
    fn fits(&self, centre: &[Usize]) -> Val<bool> {
        let axes = (3 - self.rank()..3).zip(centre).filter(|&(axis, _)| self.edges[axis] == Edge::Valid);
        axes.fold(lit(true), |fits, (axis, &position)| {
            let radius = self.window.grid.radius[axis] as usize;
            fits & (position - lit(radius)).lt(self.shape[axis].saturating_sub(2 * radius))
        })
    }

    /// One closure for a cell's result, wherever that is.
    fn whole(&self) -> Closure {
        let (recipe, width) = (self.step.recipe, self.input.types.len());
        if !self.window.has_else {
            return recipe.closure(0);
        }
        Closure::trace_unlimited(&self.arg_types(&self.input.types, self.window.grid.radius), &mut |args| {
            let ((centre, cells), [inside, at_edge]) =
                (args.split_at(self.rank()), [0, 1].map(|k| recipe.closure(k).import()));
            let fits = self.fits(&Vec::from_iter(centre.iter().copied().map(Val::from_handle))).handle();
            let at_edge = || at_edge(&[centre, &cells[self.window.grid.cells() / 2 * width..][..width]].concat());
            match recipe.closures[..2].iter().all(|code| code.routine.cost.is_total()) {
                true => fits.select(inside(args), &at_edge()),
                false => trace::branch(fits, || inside(args), at_edge),
            }
        })
    }

    /// The edges, where one that is `Valid` and does not shrink the grid repeats its last cell.
    fn edges_for(&self, trim: [u32; 3]) -> smallvec::SmallVec<[Edge; 3]> {
        let edge = |axis: usize| {
            if self.edges[axis] == Edge::Valid && trim[axis] == 0 { Edge::Clamp } else { self.edges[axis] }
        };
        (3 - self.rank()..3).map(edge).collect()
    }

    /// The same work, by a window that lists the cells that are used, and a map.
    fn split(&self) -> Arc<Node> {
        let (Step { node, origin, .. }, grid, whole) = (self.step, self.window.grid, self.whole());
        let [are_used, _] = uses(&whole);
        let types = self.arg_types(&self.input.types, grid.radius);
        let used = Vec::from_iter((self.rank()..types.len()).filter(|&arg| are_used[arg]));
        let window = Window { grid, edges: self.edges_for(grid.trim), has_else: false };
        let list = Closure::trace_unlimited(&types, &mut |args| at(args, &used));
        let recipe = Recipe::new(Op::Window(window), &[self.input]).with(list);
        let recipe = self.beyond().fold(recipe, |recipe, (_, closure)| recipe.with(closure));
        let cells = origin.node(&node.shape, &at(&types, &used), recipe);
        origin.mapped(node.len, &[&cells], |index, cells| {
            let (mut args, mut centre) = (trace::zeros(&types), [index; 3]);
            unravel_into(&mut centre, &grid.shape);
            (3 - self.rank()..3)
                .zip(&mut args)
                .for_each(|(axis, arg)| *arg = (centre[axis] + lit(grid.trim[axis] as usize)).handle());
            used.iter().zip(cells).for_each(|(&arg, &cell)| args[arg] = cell);
            whole.import()(&args)
        })
    }

    /// The input between views of it that fill each `margin`, if there are such. Their slopes go back without a scatter.
    fn between_views(&self, margin: [usize; 3]) -> Option<Arc<Node>> {
        let (origin, mut shape) = (self.step.origin, self.shape);
        (0..3).filter(|&axis| margin[axis] > 0).try_fold(self.input.clone(), |inner, axis| {
            let (len, count, whole) = (shape[axis], margin[axis], View::of(&shape));
            let (firsts, step) = match self.edges[axis] {
                Edge::Clamp | Edge::Valid => ([0, len - 1], 0),
                Edge::Mirror if count < len => ([count, len - 2], -1),
                Edge::Periodic if count <= len => ([len - count, 0], 1),
                _ => return None,
            };
            let [before, after] = firsts.map(|first| {
                let mut view = whole.clone();
                view.slice(axis, first, count, step);
                origin.viewed(&inner, view)
            });
            let mut joined = |parts: [&Arc<Node>; 2], split: usize| {
                shape[axis] += count;
                origin.node(&shape, &inner.types, Recipe::new(Op::Concatenate { axis, split }, &parts))
            };
            let start = joined([&before, &inner], count);
            Some(joined([&start, &after], count + len))
        })
    }

    /// The input with each `margin`, a cell at a time.
    fn with_margins(&self, margin: [usize; 3]) -> Arc<Node> {
        let (origin, rank) = (self.step.origin, self.rank());
        let shape = [0, 1, 2].map(|axis| self.shape[axis] + 2 * margin[axis]);
        origin.mapped(product(&shape), &[], |index, _| {
            let mut place = [index; 3];
            unravel_into(&mut place, &shape);
            let place = [0, 1, 2].map(|axis| place[axis].cast::<i64>() - margin[axis] as i64);
            let inside = [0, 1, 2].map(|axis| resolved(self.edges[axis], place[axis], self.shape[axis] as i64));
            let flat = (0..3).fold(lit(0), |flat: Usize, axis| flat * self.shape[axis] + inside[axis].cast::<usize>());
            let seen = (3 - rank..3)
                .map(|axis| if self.edges[axis].has_closure() { place[axis] } else { inside[axis] }.handle());
            let (seen, width) = (Item::from_iter(seen), self.input.types.len());
            // The last axis that gives a value decides.
            let mut cell: Box<dyn FnOnce() -> Item> = Box::new(move || self.input.at(flat.handle()));
            for (axis, closure) in self.beyond() {
                let (seen, otherwise) = (seen.clone(), cell);
                let given = move || match self.edges[axis] {
                    Edge::Function => closure.import()(&seen),
                    _ => {
                        let ends = closure.import()(&[]);
                        place[axis].lt(lit(0)).handle().select(ends[..width].to_vec(), &ends[width..])
                    }
                };
                cell = Box::new(move || trace::branch(place[axis].ne(inside[axis]).handle(), given, otherwise));
            }
            cell()
        })
    }

    /// The same work, by a copy with the cells beyond its edges, and a window that fits in that.
    fn padded(&self) -> Arc<Node> {
        let (Step { node, origin, .. }, grid, rank) = (self.step, self.window.grid, self.rank());
        let margin = [0, 1, 2].map(|axis| (grid.radius[axis] - grid.trim[axis]) as usize);
        let padded = self.between_views(margin).unwrap_or_else(|| self.with_margins(margin));
        let shifted = Closure::trace_unlimited(&self.arg_types(&self.input.types, grid.radius), &mut |args| {
            let centre = args
                .iter()
                .zip(&margin[3 - rank..])
                .map(|(&position, &margin)| (Usize::from_handle(position) - lit(margin)).handle());
            self.whole().import()(&Item::from_iter(centre.chain(args[rank..].iter().copied())))
        });
        let window = Window {
            grid: Grid { trim: grid.radius, ..grid },
            edges: smallvec::smallvec![Edge::Valid; rank],
            has_else: false,
        };
        origin.node(&node.shape, &node.types, Recipe::new(Op::Window(window), &[&padded]).with(shifted))
    }

    /// Whether cells beyond an edge of `axis` are elements from this side of it.
    fn repeats(&self, axis: usize) -> bool {
        matches!(self.edges[axis], Edge::Clamp | Edge::Mirror) && self.window.grid.radius[axis] > 0
    }
}

/// The position that stands for `position` on an axis of length `len`, which is not zero.
fn resolved(edge: Edge, position: Val<i64>, len: i64) -> Val<i64> {
    let wrapped = |period: i64| (position % period + period) % period;
    match edge {
        Edge::Periodic => wrapped(len),
        Edge::Mirror => wrapped((2 * len - 2).max(1)).min((2 * len - 2) - wrapped((2 * len - 2).max(1))),
        _ => position.max(lit(0)).min(val(len - 1)),
    }
}

impl Backward {
    pub(super) fn window(
        &mut self,
        step @ Step { node, recipe, .. }: Step,
        slopes: Slopes,
        window: &Window,
    ) -> Result<()> {
        if node.len == 0 {
            return Ok(());
        }
        let slide = Slide::new(step, window);
        let reads_moving =
            |position: usize| recipe.captured(position).iter().any(|array| !self.moving(array).is_empty());
        let own_closures = 1 + usize::from(window.has_else);
        let is_short = |axis: usize| slide.repeats(axis) && slide.shape[axis] <= window.grid.radius[axis] as usize;
        let other_way = if (0..own_closures).any(reads_moving) {
            slide.split()
        } else if (own_closures..recipe.closures.len()).any(reads_moving) || (0..3).any(is_short) {
            slide.padded()
        } else if let Some(found) = slide.transposed(self, &slopes) {
            self.give(slide.input, found);
            return Ok(());
        } else if (0..3).any(|axis| slide.repeats(axis)) {
            slide.padded()
        } else {
            slide.split()
        };
        self.through(step, &other_way, slopes)
    }
}
