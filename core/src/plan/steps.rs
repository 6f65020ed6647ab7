//! The form of a kernel that takes several steps of a loop, on tiles that overlap.
//!
//! A tile starts with the *fields* of its cells. A step takes it through *sweeps*, each of which makes columns from the
//! neighbours in earlier ones. What lies near the tile's border goes stale, and only the cells that it *owns* are stored.

use crate::graph::Grid;
use crate::ir::{Binary, Builder, Compare, Expr, Function, Id, Ty, keep};
use crate::lower::{PLACE, Wiring};

/// The kernel's feed gives the fields, and its last parameter is the number of steps. The launch's extent is the grid.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Steps {
    /// The fields, and then the columns of each sweep. Each has a type, and may be the same in all cells.
    pub columns: Vec<(Ty, bool)>,
    pub sweeps: Vec<Sweep>,
    /// The column that each field becomes. The first `kept` fields are the outputs.
    pub next: Vec<u32>,
    pub kept: usize,
    /// A uniform field that ends the steps when it holds.
    pub stop: Option<usize>,
    /// How far a step sees along each axis, backwards and forwards.
    pub reach: [[u32; 2]; 3],
    /// On each axis, how far from an end it matters that it is one, and whether any window wraps around.
    pub margin: [u32; 3],
    pub wraps: [bool; 3],
    pub tile: TileShape,
}

/// Its functions take whether the cell's faults count, its flat index, its three positions, and then the `cells`. They have
/// no loops, and do no harm on stale cells.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Sweep {
    /// Each is a column, and an offset.
    pub cells: Vec<(u32, [i32; 3])>,
    /// It serves beyond the margins.
    pub inside: Function,
    pub anywhere: Function,
}

/// How a back end cuts a tile.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct TileShape {
    /// The threads along each axis, and the cells of each.
    pub threads: [u32; 3],
    pub patch: [u32; 3],
    /// What a tile owns of a row starts and ends at a multiple of this, and so does the row.
    pub run: u32,
    /// Whether its last cell along an axis is the neighbour of its first.
    pub is_torus: bool,
    /// If this is not zero, the tile is taken a plane at a time, through at most so many steps. The loop has no stop.
    pub stages: u32,
}

/// What single steps would take instead.
#[derive(Clone, Copy)]
pub struct Unfused {
    pub passes: usize,
    /// The bytes that a cell moves.
    pub bytes: usize,
}

/// How tiles cover one axis.
#[derive(Clone, Copy)]
pub struct Cover {
    /// The cells of a tile before those that it owns.
    pub lead: usize,
    pub owned: usize,
    pub count: usize,
}

impl TileShape {
    pub fn lengths(self) -> [usize; 3] {
        [0, 1, 2].map(|axis| (self.threads[axis] * self.patch[axis]) as usize)
    }
}

impl Steps {
    /// How tiles like this cover a grid for `depth` steps, if they then own anything.
    pub fn cover(&self, tile: TileShape, shape: [usize; 3], depth: usize) -> Option<[Cover; 3]> {
        let depth = depth.max(tile.stages as usize);
        let along = |axis: usize| {
            let (len, size, unit) = (shape[axis], tile.lengths()[axis], if axis == 2 { tile.run as usize } else { 1 });
            let is_closed = tile.is_torus && (axis > 0 || tile.stages == 0);
            if len <= size && (!self.wraps[axis] || (is_closed && size.is_multiple_of(len))) {
                return Some(Cover { lead: 0, owned: len, count: 1 });
            }
            let [lead, trail] = self.reach[axis].map(|reach| (reach as usize * depth).next_multiple_of(unit));
            let owned = size.checked_sub(lead + trail).filter(|&owned| owned > 0)?;
            Some(Cover { lead, owned, count: len.div_ceil(owned) })
        };
        Some([along(0)?, along(1)?, along(2)?])
    }

    /// The work of a cell in a step, beyond the margins and within them.
    pub fn work(&self) -> [u64; 2] {
        let costs =
            self.sweeps.iter().map(|sweep| [&sweep.inside, &sweep.anywhere].map(|function| function.cost().work));
        costs.fold([0; 2], |[a, b], [c, d]| [a.saturating_add(c), b.saturating_add(d)])
    }

    /// The bytes of a cell in the first `count` columns.
    pub fn bytes(&self, count: usize) -> usize {
        self.columns[..count].iter().filter(|(_, is_uniform)| !is_uniform).map(|(ty, _)| ty.size()).sum()
    }

    /// Cuts the closure of a step into sweeps: one before each window, and a last one.
    pub(super) fn new(step: &Function, wiring: &Wiring) -> Self {
        let (fields, args, results) = (wiring.is_uniform.len(), &step.body.args[PLACE.len()..], &step.body.results);
        let columns = args.iter().map(|&id| step.ty(id)).zip(wiring.is_uniform.iter().copied()).collect();
        let &Wiring { kept, stop, margin, wraps, .. } = wiring;
        let (sweeps, next, reach, tile) = Default::default();
        let mut cutter = Cutter {
            steps: Self { columns, sweeps, next, kept, stop, reach, margin, wraps, tile },
            step,
            cells: (0..fields as u32).map(|field| (field, [0; 3])).collect(),
            reaches: vec![[[0; 2]; 3]; fields],
        };
        let mut slid_over = &results[fields..];
        for &(width, radius) in &wiring.windows {
            let wanted = slid_over.split_off(..width).expect("the results are counted");
            let columns = cutter.sweep(wanted.iter().map(|&id| (id, false)));
            cutter
                .cells
                .extend(Grid::offsets(radius).flat_map(|offset| columns.iter().map(move |&column| (column, offset))));
        }
        let next = cutter.sweep(results.iter().copied().zip(wiring.is_uniform.iter().copied()));
        Self { next, reach: cutter.reaches.iter().copied().fold([[0; 2]; 3], furthest), ..cutter.steps }
    }
}

fn furthest(a: [[u32; 2]; 3], b: [[u32; 2]; 3]) -> [[u32; 2]; 3] {
    [0, 1, 2].map(|axis| [0, 1].map(|side| a[axis][side].max(b[axis][side])))
}

struct Cutter<'a> {
    steps: Steps,
    step: &'a Function,
    /// What each argument of the step is, from the fields on, as far as is known.
    cells: Vec<(u32, [i32; 3])>,
    /// How far each column sees.
    reaches: Vec<[[u32; 2]; 3]>,
}

impl Cutter<'_> {
    /// The column of each of some results of the step, which may be uniform. A new sweep makes those that are new.
    fn sweep(&mut self, wanted: impl Iterator<Item = (Id, bool)>) -> Vec<u32> {
        let (first, mut made) = (self.steps.columns.len(), Vec::new());
        let column = |wanted @ (id, is_uniform): (Id, bool)| {
            let given = self.step.body.args[PLACE.len()..].iter().zip(&self.cells).find(|(arg, _)| **arg == id);
            match given {
                Some((_, &(column, [0, 0, 0]))) if self.steps.columns[column as usize].1 == is_uniform => column,
                _ => {
                    made.extend((!made.contains(&wanted)).then_some(wanted));
                    (first + made.iter().position(|&known| known == wanted).expect("it is listed")) as u32
                }
            }
        };
        let columns = wanted.map(column).collect();
        if made.is_empty() {
            return columns;
        }
        let mut part = self.step.clone();
        part.body.results = made.iter().map(|&(id, _)| id).collect();
        let part = part.simplified();
        let [inside, anywhere] = [true, false].map(|is_inside| specialised(&part, is_inside));
        let used = [&inside, &anywhere].map(used_args);
        let is_used = |k: usize| used.iter().any(|used| used[PLACE.len() + k]);
        let cells = Vec::from_iter(self.cells.iter().enumerate().filter(|&(k, _)| is_used(k)).map(|(_, &cell)| cell));
        let [inside, anywhere] = [inside, anywhere].map(|mut function| {
            let mut positions = 0usize..;
            function
                .body
                .args
                .retain(|_| positions.next().and_then(|k| k.checked_sub(PLACE.len())).is_none_or(is_used));
            function.simplified()
        });

        let sees = |&(column, offset): &(u32, [i32; 3])| {
            let own = self.reaches[column as usize];
            [0, 1, 2].map(|axis| [0, 1].map(|side| own[axis][side] + (offset[axis] * [-1, 1][side]).max(0) as u32))
        };
        let reach = cells.iter().map(sees).fold([[0; 2]; 3], furthest);
        self.reaches.extend(made.iter().map(|_| reach));
        self.steps.columns.extend(made.iter().map(|&(id, is_uniform)| (self.step.ty(id), is_uniform)));
        self.steps.sweeps.push(Sweep { cells, inside, anywhere });
        columns
    }
}

/// `step` for cells that are inside or not. Its first argument now says whether the cell's faults count.
fn specialised(step: &Function, is_inside: bool) -> Function {
    let mut builder = Builder::default();
    let mut args: Vec<Id> = step.arg_types().into_iter().map(|ty| builder.function_arg(ty)).collect();
    let (counts, no) = (args[0], builder.emit(Expr::Const(Ty::Bool, 0)));
    let is_spare = builder.emit(Expr::Compare(Compare::Eq, counts, no));
    args[0] = builder.emit(Expr::Const(Ty::Bool, is_inside.into()));
    let results = builder.inline(&step.body, &args, &mut |builder, expr, fast| match expr {
        Expr::Check { ok, value, site } => {
            let ok = builder.emit(Expr::Binary(Binary::Or, ok, is_spare));
            builder.emit(Expr::Check { ok, value, site })
        }
        _ => keep(builder, expr, fast),
    });
    builder.finish(results).simplified()
}

/// For each argument of a simplified function, whether it is used.
fn used_args(function: &Function) -> Vec<bool> {
    let mut is_used = vec![false; function.types.len()];
    function.needs().iter().flatten().chain(&function.body.results).for_each(|id| is_used[id.index()] = true);
    function.body.args.iter().map(|id| is_used[id.index()]).collect()
}
