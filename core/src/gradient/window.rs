//! The rule of windows: a window over the slopes, in which each cell gathers what its neighbours' results owe it.
//!
//! That repeats a part of the closure for each neighbour. Where this would be too much, the window is first split into one that only
//! lists its cells and a map, or into a padded copy and a window that crosses no edge.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::backward::{Backward, Step};
use super::build::{Usize, all_untaken, uses};
use super::closure::Reversal;
use super::cone::Cone;
use super::terms::Slopes;
use crate::autodiff::reverse::{Outside, untaken};
use crate::graph::{Edge, Grid, Op, View, Window, product};
use crate::ir::{Binary, Function, Region, Ty, keep};
use crate::runtime::{Node, Recipe};
use crate::scalar::{Item, unravel_into};
use crate::trace::{self, Closure, Handle, Lambda};
use crate::{Result, Val, lit, select, val};

/// The backward window may have this many times the operations of the way back through one result, and this many more.
const GROWTH: usize = 4;
const FREE_SIZE: usize = 64;
const MAX_CELLS: usize = 4096;

type Offset = [i32; 3];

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

/// What the result at `from`, as seen from a cell, owes that cell. On each axis that has a `place`, only the cell there gets it.
struct Debt {
    cone: usize,
    from: Offset,
    places: [Option<usize>; 3],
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
        let list = Closure::trace_unlimited(&types, &mut |args| super::build::at(args, &used));
        let recipe = Recipe::new(Op::Window(window), &[self.input]).with(list);
        let recipe = self.beyond().fold(recipe, |recipe, (_, closure)| recipe.with(closure));
        let cells = origin.node(&node.shape, &super::build::at(&types, &used), recipe);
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

    /// The same work, by a copy with the cells beyond its edges, and a window that fits in that.
    fn padded(&self) -> Arc<Node> {
        let (Step { node, origin, .. }, grid, rank) = (self.step, self.window.grid, self.rank());
        let margin = [0, 1, 2].map(|axis| (grid.radius[axis] - grid.trim[axis]) as usize);
        let shape = [0, 1, 2].map(|axis| self.shape[axis] + 2 * margin[axis]);
        let padded = origin.mapped(product(&shape), &[], |index, _| {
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
        });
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

    /// From where on `axis` a result sees a cell at `offset`. If that is only so beyond an edge, the cell's place comes too.
    fn viewpoints(&self, axis: usize, offset: i32) -> Vec<(i32, Option<usize>)> {
        let (reach, side, last) =
            (offset.unsigned_abs() as usize, -offset.signum(), self.shape[axis].saturating_sub(1));
        let from_edge = |distance: usize| Some(if offset < 0 { distance } else { last - distance });
        // The result is `depth` from the edge, so the cell that it sees is `reach - depth` beyond.
        let beyond = (0..reach).filter(|_| self.repeats(axis)).map(|depth| {
            let distance = if self.edges[axis] == Edge::Mirror { reach - depth } else { 0 };
            (side * (depth as i32 - distance as i32), from_edge(distance))
        });
        [(-offset, None)].into_iter().chain(beyond).collect()
    }

    /// The slopes of the input by one window, unless that would be too large.
    fn transposed(&self, backward: &Backward, slopes: &Slopes) -> Option<Slopes> {
        let (Self { step: step @ Step { origin, .. }, input, shape, .. }, grid, rank) =
            (*self, self.window.grid, self.rank());
        let (width, offsets) = (input.types.len(), Vec::from_iter(Grid::offsets(grid.radius)));
        let moves = |arg: usize| arg >= rank && backward.moving(input).contains(&((arg - rank) % width));
        let reversal = Reversal::new(
            backward,
            step,
            self.whole(),
            (0..rank + offsets.len() * width).map(moves).collect(),
            Some(slopes),
        );
        let types = [self.arg_types(&input.types, grid.radius), slopes.node.types.to_vec()].concat();
        // The way back through one result, and the offset and the column of each slope that it gives.
        let mut owed = Vec::new();
        let back = Closure::trace_unlimited(&types, &mut |args| {
            reversal.pull(&reversal.imported(), args, Outside::default(), |reverse, pulled| {
                let found = pulled.args[rank..]
                    .iter()
                    .enumerate()
                    .filter_map(|(k, slope)| Some(((k / width, k % width), (*slope)?)));
                found.map(|(place, slope)| (owed.push(place), slope.stored(reverse.tells_zeros_apart)).1).collect()
            })
        });
        let mut groups = BTreeMap::<usize, Vec<usize>>::new();
        owed.iter().enumerate().for_each(|(result, &(cell, _))| groups.entry(cell).or_default().push(result));
        let cones_of = |region: &Region| Cone::all(region, groups.values().map(Vec::as_slice));
        let of = |function: &Function| (cones_of(&function.body), function.cost().size as usize);
        let (cones, size) =
            back.captures.kept.as_ref().and_then(|kept| kept.inspect(of)).unwrap_or_else(|| of(&back.routine.function));

        let (mut debts, mut radius, mut needs_cells) = (Vec::new(), [0; 3], false);
        let cell_of =
            |arg: usize| offsets.get(arg.checked_sub(rank)? / width.max(1)).filter(|_| arg < reversal.moving.len());
        for (number, (&cell, cone)) in groups.keys().zip(&cones).enumerate() {
            let [planes, rows, columns] = [0, 1, 2].map(|axis| self.viewpoints(axis, offsets[cell][axis]));
            for (z, y, x) in planes
                .iter()
                .flat_map(|z| rows.iter().map(move |y| (z, y)))
                .flat_map(|(z, y)| columns.iter().map(move |x| (z, y, x)))
            {
                let debt = Debt { cone: number, from: [z.0, y.0, x.0], places: [z.1, y.1, x.1] };
                for seen in
                    cone.args.iter().filter_map(|&arg| cell_of(arg)).inspect(|_| needs_cells = true).chain([&[0; 3]])
                {
                    (0..3).for_each(|axis| {
                        radius[axis] = (debt.from[axis] + seen[axis]).unsigned_abs().max(radius[axis])
                    });
                }
                debts.push(debt);
            }
        }
        let cells: usize = radius.iter().map(|&radius| 2 * radius as usize + 1).product();
        if debts.iter().map(|debt| cones[debt.cone].size).sum::<usize>() > GROWTH * (size + owed.len()) + FREE_SIZE
            || cells > MAX_CELLS
        {
            return None;
        }

        let mut inner = View::of(&shape);
        (0..3).for_each(|axis| inner.slice(axis, grid.trim[axis] as usize, grid.shape[axis], 1));
        let spread = origin.unviewed(&slopes.node, &inner, input.len);
        let both = if needs_cells { origin.zipped(&[&spread, input]) } else { spread };
        let columns = Vec::from_iter(std::collections::BTreeSet::from_iter(owed.iter().map(|&(_, column)| column)));
        let gather = Closure::trace_unlimited(&self.arg_types(&both.types, radius), &mut |args| {
            let call = back.import();
            let (back_here, (centre, cells)) = (Lambda::new(&types, &mut |args| call(args)), args.split_at(rank));
            let centre = [0, 1, 2]
                .map(|axis| (axis + rank).checked_sub(3).map_or(lit(0), |own| Usize::from_handle(centre[own])));
            let cell = |offset: Offset| {
                let flat = (0..3)
                    .fold(0, |flat, axis| flat * (2 * radius[axis] as i32 + 1) + offset[axis] + radius[axis] as i32);
                cells[flat as usize * both.types.len()..][..both.types.len()].split_at(slopes.columns.len())
            };
            let (cones, mut sums) = (cones_of(back_here.region()), vec![None; columns.len()]);
            for (debt, results) in
                debts.iter().map(|debt| (debt, groups.values().nth(debt.cone).expect("it has a cone")))
            {
                let (place, exists) = self.debtor(centre, debt);
                let arg = |&arg: &usize| match (cell_of(arg), arg.checked_sub(reversal.moving.len())) {
                    (Some(seen), _) => cell([0, 1, 2].map(|axis| debt.from[axis] + seen[axis])).1[(arg - rank) % width],
                    (_, Some(slope)) => cell(debt.from).0[slope],
                    _ => place[3 - rank + arg].handle(),
                };
                let cone = &cones[debt.cone];
                let terms =
                    || trace::inline_region(&cone.region, &Item::from_iter(cone.args.iter().map(arg)), &mut keep);
                let none = Item::from_iter(results.iter().map(|&result| untaken(input.types[owed[result].1])));
                let terms = match back.routine.cost.is_total() {
                    true => exists.handle().select(terms(), &none),
                    false => trace::branch(exists.handle(), terms, || none),
                };
                for (&result, term) in results.iter().zip(terms) {
                    let sum: &mut Option<Handle> =
                        &mut sums[columns.binary_search(&owed[result].1).expect("it is listed")];
                    *sum = Some(sum.map_or(term, |sum| sum.binary(Binary::Add, term)));
                }
            }
            sums.into_iter().flatten().collect()
        });

        // What lies beyond an edge matters only for the input.
        let own_edge = |edge: Edge| if edge.has_closure() && !needs_cells { Edge::Clamp } else { edge };
        let edges = self.edges_for([0; 3]).into_iter().map(own_edge).collect();
        let window = Window { grid: Grid { shape, radius, trim: [0; 3] }, edges, has_else: false };
        let result_types = gather.routine.function.result_types();
        let mut recipe = Recipe::new(Op::Window(window), &[&both]).with(origin.pruned(gather));
        for (_, closure) in self.beyond().filter(|_| needs_cells) {
            recipe = recipe.with(Closure::trace_unlimited(&closure.routine.function.arg_types(), &mut |args| {
                closure.import()(args)
                    .chunks(width)
                    .flat_map(|cell| [&all_untaken(&slopes.node.types)[..], cell].concat())
                    .collect()
            }));
        }
        Some(Slopes { node: origin.node(&shape[3 - rank..], &result_types, recipe), columns })
    }

    /// Inside a closure, the place of the result that has a `debt` to the cell at `centre`, and whether there is such a result.
    fn debtor(&self, centre: [Usize; 3], debt: &Debt) -> ([Usize; 3], Val<bool>) {
        let (mut place, mut exists) = (centre, lit(true));
        for axis in 0..3 {
            let (len, trim, from) = (self.shape[axis], self.window.grid.trim[axis] as usize, debt.from[axis]);
            if self.edges[axis] == Edge::Periodic {
                let moved = centre[axis] + i64::from(from).rem_euclid(len as i64) as usize;
                place[axis] = if from == 0 { centre[axis] } else { select(moved.ge(len), moved - len, moved) };
                continue;
            }
            place[axis] += lit(from as usize);
            exists &= match debt.places[axis] {
                Some(own) => centre[axis].eq(own),
                None if from == 0 && trim == 0 => lit(true),
                None => (place[axis] - lit(trim)).lt(len - 2 * trim),
            };
        }
        (place, exists)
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
