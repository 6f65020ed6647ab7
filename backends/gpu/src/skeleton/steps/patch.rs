//! A tile in the registers of a group, a *patch* to a thread.
//!
//! Before a sweep, the threads show each other the cells that their neighbours want, in shared memory. The threads of a group form
//! a torus, so all do the same.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use foldwork_core::internal::ir::{Function, Ty};
use foldwork_core::internal::trace::{Handle, branch, when};
use foldwork_core::internal::{Steps, Sweep, TileShape};
use foldwork_core::{Val, lit, select};

use crate::kernel::{Column, Workgroup};
use crate::skeleton::source::Source;
use crate::skeleton::{Item, call, div_rem};

pub type U32 = Val<u32>;

/// Each index of this `shape`, in row-major order.
pub fn indices(shape: [u32; 3]) -> impl Iterator<Item = [u32; 3]> + Clone {
    (0..shape[0]).flat_map(move |z| (0..shape[1]).flat_map(move |y| (0..shape[2]).map(move |x| [z, y, x])))
}

/// A cell as a thread names it: how many threads further along each axis it lies, and where in that one's patch.
type Neighbour = ([u32; 3], usize);

fn neighbour(TileShape { threads, patch, .. }: TileShape, cell: [u32; 3], offset: [i32; 3]) -> Neighbour {
    let moved = [0, 1, 2].map(|k| (cell[k] as i32 + offset[k]).rem_euclid((threads[k] * patch[k]) as i32) as u32);
    let within = (0..3).fold(0, |flat, k| flat * patch[k] + moved[k] % patch[k]);
    ([0, 1, 2].map(|k| moved[k] / patch[k]), within as usize)
}

/// What the threads pass each other before a sweep.
pub struct Exchange {
    /// For each column and cell that a thread shows, its place among those of its type.
    pub shown: BTreeMap<(u32, usize), u32>,
    counts: BTreeMap<Ty, u32>,
    pub fetched: BTreeSet<(u32, Neighbour)>,
}

impl Exchange {
    /// One for each sweep.
    pub fn all(steps: &Steps, tile: TileShape) -> Vec<Self> {
        steps.sweeps.iter().map(|sweep| Self::new(steps, sweep, tile)).collect()
    }

    fn new(steps: &Steps, sweep: &Sweep, tile: TileShape) -> Self {
        let (mut shown, mut counts, mut fetched) = (BTreeMap::new(), BTreeMap::new(), BTreeSet::new());
        for &(column, offset) in sweep.cells.iter().filter(|&&(column, _)| !steps.columns[column as usize].1) {
            let neighbours = indices(tile.patch).map(|cell| neighbour(tile, cell, offset));
            for neighbour in neighbours.filter(|&(thread, _)| thread != [0; 3]) {
                fetched.insert((column, neighbour));
                shown.entry((column, neighbour.1)).or_insert_with(|| {
                    let count = counts.entry(steps.columns[column as usize].0).or_insert(0);
                    std::mem::replace(count, *count + 1)
                });
            }
        }
        Self { shown, counts, fetched }
    }

    /// For each type, the cells that a thread needs in shared memory, in which `exchanges` take turns.
    pub fn room(exchanges: &[Self]) -> BTreeMap<Ty, u32> {
        let mut room = BTreeMap::new();
        for (&ty, &count) in exchanges.iter().flat_map(|exchange| &exchange.counts) {
            room.insert(ty, count.max(room.get(&ty).copied().unwrap_or(0)));
        }
        room
    }
}

/// One thread's part of a tile.
#[derive(Clone)]
pub struct Patch<'a> {
    group: &'a Workgroup,
    steps: &'a Steps,
    exchanges: &'a [Exchange],
    shared: BTreeMap<Ty, Column>,
    thread: [U32; 3],
    shape: [U32; 3],
    /// For each axis and cell along it, its position in the grid, and whether the tile owns it.
    positions: [Vec<(U32, Val<bool>)>; 3],
    /// For each axis, whether the whole tile lies beyond its margins.
    is_inside: [Val<bool>; 3],
    /// The planes that the tile owns, counted from its first.
    pub owned_planes: Range<U32>,
}

fn unravel(flat: U32, [_, rows, width]: [U32; 3]) -> [U32; 3] {
    let (line, x) = div_rem(flat, width);
    let (z, y) = div_rem(line, rows);
    [z, y, x]
}

impl<'a> Patch<'a> {
    pub fn new(group: &'a Workgroup, steps: &'a Steps, exchanges: &'a [Exchange]) -> Self {
        let (words, TileShape { threads, patch, .. }) = (group.words::<15>().map(Val::cast::<u32>), steps.tile);
        let [shape, lead, wrapped_lead, owned, counts]: [[U32; 3]; 5] =
            std::array::from_fn(|k| std::array::from_fn(|axis| words[3 * k + axis]));
        let (thread, tile) = (unravel(group.thread_id(), threads.map(lit)), unravel(group.id().cast(), counts));
        let along = |axis: usize| {
            let (len, start, local) = (shape[axis], tile[axis] * owned[axis], thread[axis] * lit(patch[axis]));
            let first = div_rem(start + local + wrapped_lead[axis], len).1;
            // A row does not end within a run.
            let run = if axis == 2 { steps.tile.run } else { 1 };
            let following = |&position: &U32| Some(select((position + lit(run)).eq(len), lit(0), position + lit(run)));
            let starts = std::iter::successors(Some(first), following).take((patch[axis] / run) as usize);
            let is_owned = |k: u32| (local + lit(k) - lead[axis]).lt(owned[axis].min(len - start));
            starts.flat_map(|start| (0..run).map(move |k| start + lit(k))).zip((0..patch[axis]).map(is_owned)).collect()
        };
        let is_inside = [0, 1, 2].map(|axis| {
            let (start, margin, len) =
                (tile[axis] * owned[axis], lit(steps.margin[axis]), lit(threads[axis] * patch[axis]));
            let is_clear = start.ge(lead[axis] + margin) & (start + len + margin).le(shape[axis] + lead[axis]);
            lit(steps.margin[axis] == 0) | is_clear
        });
        let owned_planes = lead[0]..lead[0] + owned[0].min(shape[0] - tile[0] * owned[0]);
        let count: u32 = threads.iter().product();
        let shared =
            Exchange::room(exchanges).into_iter().map(|(ty, len)| (ty, group.shared(&[ty], len * count)[0])).collect();
        Self {
            group,
            steps,
            exchanges,
            shared,
            thread,
            shape,
            positions: [0, 1, 2].map(along),
            is_inside,
            owned_planes,
        }
    }

    pub fn is_inside(&self) -> Val<bool> {
        self.is_inside[0] & self.is_inside[1] & self.is_inside[2]
    }

    /// The tile's first plane, and the number of them in the grid.
    pub fn planes(&self) -> [U32; 2] {
        [self.positions[0][0].0, self.shape[0]]
    }

    /// A flat tile, moved to the plane `z`.
    pub fn in_plane(&self, z: U32, is_owned: Val<bool>) -> Self {
        let (mut moved, margin) = (self.clone(), lit(self.steps.margin[0]));
        moved.positions[0] = vec![(z, is_owned)];
        moved.is_inside[0] = lit(self.steps.margin[0] == 0) | (z.ge(margin) & (z + margin).lt(self.shape[0]));
        moved
    }

    /// Whether the tile owns `cell`, its flat index and its positions.
    fn place(&self, cell: [u32; 3]) -> (Val<bool>, Val<u64>, [U32; 3]) {
        let [(z, a), (y, b), (x, c)] = [0, 1, 2].map(|axis| self.positions[axis][cell[axis] as usize]);
        (a & b & c, ((z * self.shape[1] + y) * self.shape[2] + x).cast(), [z, y, x])
    }

    /// The first cell of each run.
    fn runs(&self) -> impl Iterator<Item = [u32; 3]> {
        indices(self.steps.tile.patch).step_by(self.steps.tile.run as usize)
    }

    /// Makes `columns`, each with one value if it is uniform, of the `rows` of all the cells.
    fn columns(&self, first: usize, rows: &[Item]) -> Vec<Item> {
        let column = |k: usize| {
            let count = if self.steps.columns[first + k].1 { 1 } else { rows.len() };
            rows[..count].iter().map(|row| row[k]).collect()
        };
        (0..rows[0].len()).map(column).collect()
    }

    pub fn load(&self, source: &Source) -> Vec<Item> {
        let (starts, run) = (Vec::from_iter(self.runs().map(|cell| self.place(cell).1)), self.steps.tile.run);
        let rows = source.load_runs(self.group, &starts, run);
        let runs = starts.iter().zip(rows.chunks(run as usize));
        self.columns(0, &Vec::from_iter(runs.flat_map(|(&at, rows)| source.apply(self.group, at, rows.to_vec()))))
    }

    /// The cells that this thread wants of others.
    fn exchange(&self, exchange: &Exchange, columns: &[Item]) -> BTreeMap<(u32, Neighbour), Handle> {
        let (group, threads) = (self.group, self.steps.tile.threads);
        if exchange.shown.is_empty() {
            return BTreeMap::new();
        }
        let place = |column: u32, (further, cell): Neighbour| {
            let along = |flat: U32, k: usize| {
                flat * lit(threads[k]) + ((self.thread[k] + lit(further[k])) & lit(threads[k] - 1))
            };
            let first = exchange.shown[&(column, cell)] * threads.iter().product::<u32>();
            ([self.shared[&self.steps.columns[column as usize].0]], (0..3).fold(lit(0), along) + lit(first))
        };
        group.barrier();
        for &(column, cell) in exchange.shown.keys() {
            let (array, index) = place(column, ([0; 3], cell));
            group.store_row(&array, index, &[columns[column as usize][cell]]);
        }
        group.barrier();
        let fetch = |&key @ (column, neighbour): &(u32, Neighbour)| {
            let (array, index) = place(column, neighbour);
            (key, group.load_row(&array, index)[0])
        };
        exchange.fetched.iter().map(fetch).collect()
    }

    /// Adds to `columns` those that the sweep of this `number` makes.
    pub fn sweep(&self, number: usize, columns: &mut Vec<Item>, is_inside: Val<bool>) {
        let (sweep, tile) = (&self.steps.sweeps[number], self.steps.tile);
        let fetched = self.exchange(&self.exchanges[number], columns);
        let made = |function: &Function, cell: [u32; 3]| {
            let (is_owned, flat, positions) = self.place(cell);
            let value = |&(column, offset): &(u32, [i32; 3])| match neighbour(tile, cell, offset) {
                _ if self.steps.columns[column as usize].1 => columns[column as usize][0],
                ([0, 0, 0], own) => columns[column as usize][own],
                other => fetched[&(column, other)],
            };
            let place =
                [is_owned.handle(), flat.handle()].into_iter().chain(positions.map(|k| k.cast::<u64>().handle()));
            let args: Item = place.chain(sweep.cells.iter().map(value)).collect();
            call(function, &args)
        };
        let all = |function: &Function| indices(tile.patch).flat_map(|cell| made(function, cell)).collect();
        let made = branch(is_inside.handle(), || all(&sweep.inside), || all(&sweep.anywhere));
        let rows = Vec::from_iter(made.chunks(sweep.inside.body.results.len()).map(<[_]>::to_vec));
        columns.extend(self.columns(columns.len(), &rows));
    }

    pub fn store(&self, outputs: &[Column], fields: &[Item]) {
        let (group, run) = (self.group, self.steps.tile.run as usize);
        let (uniform, own): (Vec<usize>, Vec<usize>) = (0..outputs.len()).partition(|&k| self.steps.columns[k].1);
        let store = |which: &[usize], at: Val<u64>, cells: Range<usize>| {
            let rows = Vec::from_iter(cells.map(|cell| which.iter().map(|&k| fields[k][cell]).collect()));
            group.store(&Vec::from_iter(which.iter().map(|&k| outputs[k])), at, &rows);
        };
        for (first, cell) in (0..).step_by(run).zip(self.runs()) {
            let (is_owned, at, _) = self.place(cell);
            when(is_owned, || store(&own, at, first..first + run));
        }
        when(group.id().eq(lit(0)) & group.thread_id().eq(lit(0)), || store(&uniform, lit(0), 0..1));
    }
}
