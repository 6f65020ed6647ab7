//! The one window in which each cell gathers its slopes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Slide;
use super::cone::Cone;
use crate::autodiff::reverse::{Outside, untaken};
use crate::gradient::backward::Backward;
use crate::gradient::build::{Usize, all_untaken};
use crate::gradient::closure::Reversal;
use crate::gradient::terms::Slopes;
use crate::graph::{Edge, Grid, Op, View, Window};
use crate::ir::{Binary, Region, Ty, keep};
use crate::runtime::{Node, Recipe};
use crate::scalar::Item;
use crate::trace::{self, Closure, Handle, Lambda};
use crate::{Val, lit, select};

/// The backward window may have this many times the operations of the way back through one result, and this many more.
const GROWTH: usize = 4;
const FREE_SIZE: usize = 64;
const MAX_CELLS: usize = 4096;

type Offset = [i32; 3];

/// What the result at `from`, as seen from a cell, owes that cell. On each axis that has a `place`, only the cell there gets it.
struct Debt {
    cone: usize,
    from: Offset,
    places: [Option<usize>; 3],
}

/// The way back through one result. It takes the result's place, the cells of its window, and its slopes.
struct Back<'a> {
    slide: Slide<'a>,
    offsets: Vec<Offset>,
    closure: Closure,
    /// The column of each slope that it gives.
    columns: Vec<usize>,
    /// Each cell that gets some, and which those are.
    groups: Vec<(usize, Vec<usize>)>,
}

impl<'a> Back<'a> {
    fn new(slide: Slide<'a>, backward: &Backward, slopes: &Slopes) -> Self {
        let (Slide { step, input, window, .. }, rank, width) = (slide, slide.rank(), slide.input.types.len());
        let args = slide.arg_types(&input.types, window.grid.radius);
        let moves = |arg: usize| arg >= rank && backward.moving(input).contains(&((arg - rank) % width));
        let reversal = Reversal::new(backward, step, slide.whole(), (0..args.len()).map(moves).collect(), Some(slopes));
        let (mut columns, mut groups) = (Vec::new(), BTreeMap::<usize, Vec<usize>>::new());
        let closure = Closure::trace_unlimited(&[&args[..], &slopes.node.types].concat(), &mut |args| {
            reversal.pull(&reversal.imported(), args, Outside::default(), |reverse, pulled| {
                let mut results = Item::new();
                for (k, slope) in pulled.args[rank..].iter().enumerate().filter_map(|(k, slope)| Some((k, (*slope)?))) {
                    groups.entry(k / width).or_default().push(results.len());
                    columns.push(k % width);
                    results.push(slope.stored(reverse.tells_zeros_apart));
                }
                results
            })
        });
        let offsets = Grid::offsets(window.grid.radius).collect();
        Self { slide, offsets, closure, columns, groups: groups.into_iter().collect() }
    }

    /// The part of `region`, which is its closure's, that each group needs.
    fn cones(&self, region: &Region) -> Vec<Cone> {
        Cone::all(region, self.groups.iter().map(|(_, results)| &results[..]))
    }

    /// The offset and the column of an argument that is part of a cell.
    fn cell_of(&self, arg: usize) -> Option<(Offset, usize)> {
        let (part, width) = (arg.checked_sub(self.slide.rank())?, self.slide.input.types.len());
        Some((*self.offsets.get(part / width)?, part % width))
    }

    /// All that is owed to a cell, unless the window that gathers it would be too large.
    fn debts(&self) -> Option<Debts> {
        let (cones, size) =
            self.closure.inspect(|function| (self.cones(&function.body), function.cost().size as usize));
        let (mut all, mut radius, mut needs_cells) = (Vec::new(), [0; 3], false);
        for (number, ((cell, _), cone)) in self.groups.iter().zip(&cones).enumerate() {
            let seen = Vec::from_iter(cone.args.iter().filter_map(|&arg| Some(self.cell_of(arg)?.0)));
            let [planes, rows, columns] = [0, 1, 2].map(|axis| self.slide.viewpoints(axis, self.offsets[*cell][axis]));
            let lines = planes.iter().flat_map(|z| rows.iter().map(move |y| (z, y)));
            for (z, y, x) in lines.flat_map(|(z, y)| columns.iter().map(move |x| (z, y, x))) {
                let from = [z.0, y.0, x.0];
                for seen in seen.iter().chain([&[0; 3]]) {
                    radius = [0, 1, 2].map(|axis| (from[axis] + seen[axis]).unsigned_abs().max(radius[axis]));
                }
                all.push(Debt { cone: number, from, places: [z.1, y.1, x.1] });
            }
            needs_cells |= !seen.is_empty();
        }
        let cells: usize = radius.iter().map(|&radius| 2 * radius as usize + 1).product();
        let work: usize = all.iter().map(|debt| cones[debt.cone].size).sum();
        let is_small = work <= GROWTH * (size + self.columns.len()) + FREE_SIZE && cells <= MAX_CELLS;
        is_small.then_some(Debts { all, radius, needs_cells })
    }

    /// The closure that sums the `debts` in these `columns`. Each cell has these `types`: so many `slopes`, and perhaps the input's.
    fn gathering(&self, debts: &Debts, columns: &[usize], types: &[Ty], slopes: usize) -> Closure {
        let (slide, rank, radius) = (self.slide, self.slide.rank(), debts.radius.map(|radius| radius as i32));
        let first_slope = rank + self.offsets.len() * slide.input.types.len();
        Closure::trace_unlimited(&slide.arg_types(types, debts.radius), &mut |args| {
            let (call, (centre, cells)) = (self.closure.import(), args.split_at(rank));
            let back = Lambda::new(&self.closure.routine.function.arg_types(), &mut |args| call(args));
            let centre = [0, 1, 2]
                .map(|axis| (axis + rank).checked_sub(3).map_or(lit(0), |own| Usize::from_handle(centre[own])));
            let cell = |offset: Offset| {
                let flat = (0..3).fold(0, |flat, axis| flat * (2 * radius[axis] + 1) + offset[axis] + radius[axis]);
                cells[flat as usize * types.len()..][..types.len()].split_at(slopes)
            };
            let (cones, mut sums) = (self.cones(back.region()), vec![None::<Handle>; columns.len()]);
            for debt in &debts.all {
                let ((place, exists), cone, results) =
                    (slide.debtor(centre, debt), &cones[debt.cone], &self.groups[debt.cone].1);
                let arg = |&arg: &usize| match (self.cell_of(arg), arg.checked_sub(first_slope)) {
                    (Some((seen, column)), _) => cell([0, 1, 2].map(|axis| debt.from[axis] + seen[axis])).1[column],
                    (_, Some(slope)) => cell(debt.from).0[slope],
                    _ => place[3 - rank + arg].handle(),
                };
                let terms =
                    || trace::inline_region(&cone.region, &Item::from_iter(cone.args.iter().map(arg)), &mut keep);
                let none =
                    Item::from_iter(results.iter().map(|&result| untaken(slide.input.types[self.columns[result]])));
                let terms = match self.closure.routine.cost.is_total() {
                    true => exists.handle().select(terms(), &none),
                    false => trace::branch(exists.handle(), terms, || none),
                };
                for (&result, term) in results.iter().zip(terms) {
                    let sum = &mut sums[columns.binary_search(&self.columns[result]).expect("it is listed")];
                    *sum = Some(sum.map_or(term, |sum| sum.binary(Binary::Add, term)));
                }
            }
            sums.into_iter().flatten().collect()
        })
    }
}

struct Debts {
    all: Vec<Debt>,
    /// That of the window which gathers them, and whether it reads the input beside the slopes.
    radius: [u32; 3],
    needs_cells: bool,
}

impl Slide<'_> {
    /// The slopes of the input by one window, unless that would be too large.
    pub(super) fn transposed(self, backward: &Backward, slopes: &Slopes) -> Option<Slopes> {
        let (Self { input, shape, .. }, origin, grid) = (self, self.step.origin, self.window.grid);
        let back = Back::new(self, backward, slopes);
        let debts @ Debts { radius, needs_cells, .. } = &back.debts()?;
        let mut inner = View::of(&shape);
        (0..3).for_each(|axis| inner.slice(axis, grid.trim[axis] as usize, grid.shape[axis], 1));
        let spread = origin.unviewed(&slopes.node, &inner, input.len);
        let both = if *needs_cells { origin.zipped(&[&spread, input]) } else { spread };
        let columns = Vec::from_iter(BTreeSet::from_iter(back.columns.iter().copied()));
        let gather = back.gathering(debts, &columns, &both.types, slopes.columns.len());

        // What lies beyond an edge matters only for the input.
        let own_edge = |edge: Edge| if edge.has_closure() && !needs_cells { Edge::Clamp } else { edge };
        let edges = self.edges_for([0; 3]).into_iter().map(own_edge).collect();
        let window = Window { grid: Grid { shape, radius: *radius, trim: [0; 3] }, edges, has_else: false };
        let types = gather.routine.function.result_types();
        let recipe = Recipe::new(Op::Window(window), &[&both]).with(origin.pruned(gather));
        let beyond =
            self.beyond().filter(|_| *needs_cells).map(|(_, closure)| self.with_no_slopes(&closure, &slopes.node));
        let recipe = beyond.fold(recipe, Recipe::with);
        Some(Slopes { node: origin.node(&shape[3 - self.rank()..], &types, recipe), columns })
    }

    /// The `closure` of an edge, with room for `slopes` before each cell that it gives.
    fn with_no_slopes(self, closure: &Closure, slopes: &Arc<Node>) -> Closure {
        Closure::trace_unlimited(&closure.routine.function.arg_types(), &mut |args| {
            let cells = closure.import()(args);
            cells
                .chunks(self.input.types.len())
                .flat_map(|cell| [&all_untaken(&slopes.types)[..], cell].concat())
                .collect()
        })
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
