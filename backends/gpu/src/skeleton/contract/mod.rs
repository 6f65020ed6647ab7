//! The contraction skeleton.
//!
//! A team of threads takes a tile of results, and each thread a square of it in registers. They walk along the shared axis a
//! *slab* at a time: while one slab of both operands is used from shared memory, the next is on its way there. Rows and
//! columns beyond the edges repeat the last ones, so the step sees only real items, in their order.

mod tensor;

use foldwork_core::internal::trace::{self, when};
use foldwork_core::internal::{Blocks, Contraction, Kernel, Results, Sizes};
use foldwork_core::{Val, lit, select};

use super::blocking::Blocking;
use super::source::Source;
use super::{Item, Skeleton, call, div_rem, finished, fold_over, init, results, wide};
use crate::kernel::{Column, Entry, VECTOR_LANES, WARP, Workgroup};
use crate::{Dialect, Target};

struct Tile<'a> {
    group: &'a Workgroup,
    contraction: &'a Contraction,
    operands: [&'a Source<'a>; 2],
    blocking: Blocking,
    /// The team's position in the group, and the thread's in the team.
    team: Val<u32>,
    thread: Val<u32>,
    /// The thread's row and column in the rectangle of threads.
    position_in_team: [Val<u32>; 2],
    shape: [Val<u64>; 3],
    share: Share,
    /// The first row and column.
    corner: [Val<u64>; 2],
    /// For each operand and team, two slabs whose layers are its items at one position of the shared axis.
    slabs: [Vec<Column>; 2],
}

/// The part of a product that one team has a tile of.
struct Share {
    /// The number of the operands' matrices, and of the result's.
    matrix: Val<u64>,
    result: Val<u64>,
    /// A stretch of the shared axis. All the teams of a group have the same length, since they meet at barriers.
    start: Val<u64>,
    len: Val<u64>,
    /// A team beyond the last repeats that one's work, and stores nothing.
    is_active: Val<bool>,
}

/// A run of elements that the thread brings to a slab.
struct Run {
    is_mine: Val<bool>,
    /// Its place in the slab, and its index in the operand.
    place: Val<u32>,
    index: Val<u64>,
}

/// Those of each operand.
type Runs = [Vec<Run>; 2];

/// Which of the two places the slab of this `number` takes.
fn parity(number: Val<u64>) -> Val<u32> {
    number.cast::<u32>() & lit(1)
}

/// The tile whose turn it is, among so many `down` and `across`. They go down each column of a band of rows, so that those
/// which run together share more of both operands.
fn in_bands([row, column]: [Val<u64>; 2], [down, across]: [Val<u64>; 2]) -> (Val<u64>, Val<u64>) {
    const BAND: u64 = 8;
    let (first, within) = (row / lit(BAND) * lit(BAND), row % lit(BAND) * across + column);
    let (column, row) = div_rem(within, (down - first).min(lit(BAND)));
    (first + row, column)
}

impl Tile<'_> {
    /// This thread's part of the slab that starts at `along`. If the slab is known to be whole, its indices are
    /// those of the first slab plus one offset.
    fn locate(&self, along: Val<u64>, is_whole: bool) -> Runs {
        let ([m, k, n], blocking, Share { matrix, start, len, .. }) = (self.shape, self.blocking, &self.share);
        [0, 1].map(|axis| {
            let (run, lies_along) = (blocking.runs[axis], blocking.lies_along[axis]);
            let (runs, line_runs) = (blocking.depth * blocking.tile(axis) / run, blocking.line(axis) / run);
            let one = |round: u32| {
                let (line, within) = div_rem(self.thread % lit(runs), lit(line_runs));
                let done = round * blocking.team();
                let (line, within) = (line + lit(done / line_runs), within + lit(done % line_runs));
                let [layer, position] = if lies_along { [within * lit(run), line] } else { [line, within * lit(run)] };
                let (at, across) = (layer.cast::<u64>(), self.corner[axis] + position.cast::<u64>());
                let (first, stride, last) = match axis {
                    0 => ((*matrix * m + across.min(m - lit(1))) * k + *start, lit(1), *len - wide(run)),
                    _ => ((*matrix * k + *start) * n + across.min(n - wide(run)), n, *len - lit(1)),
                };
                let index = match is_whole {
                    true => first + at * stride + along * stride,
                    false => first + (along + at).min(last) * stride,
                };
                let is_mine = if runs < blocking.team() { self.thread.lt(lit(runs)) } else { lit(true) };
                let place = layer * lit(blocking.pitch(axis)) + position;
                Run { is_mine, place, index }
            };
            (0..runs.div_ceil(blocking.team())).map(one).collect()
        })
    }

    /// The streams of all the elements of `runs`.
    fn fetch(&self, runs: &Runs) -> Item {
        let load =
            |axis: usize, run: &Run| self.operands[axis].load(self.group, run.index, self.blocking.runs[axis]).concat();
        (0..2).flat_map(|axis| runs[axis].iter().flat_map(move |run| load(axis, run))).collect()
    }

    /// Where the slab of the given `parity` starts.
    fn slab(&self, axis: usize, parity: Val<u32>) -> Val<u32> {
        self.team * lit(self.blocking.room(axis)) + parity * lit(self.blocking.depth * self.blocking.pitch(axis))
    }

    /// Puts the items of `runs` in a slab, when their streams have been `fetched`.
    fn put(&self, runs: Runs, fetched: Item, parity: Val<u32>) {
        let mut fetched = fetched.into_iter();
        for (axis, runs) in runs.into_iter().enumerate() {
            let (group, slab, pitch) = (self.group, &self.slabs[axis], self.blocking.pitch(axis));
            for Run { is_mine, place, index } in runs {
                let row = |_| fetched.by_ref().take(self.operands[axis].streams.len()).collect();
                let streams = (0..self.blocking.runs[axis]).map(row).collect();
                when(is_mine, || {
                    let (place, items) =
                        (self.slab(axis, parity) + place, self.operands[axis].apply(group, index, streams));
                    match self.blocking.lies_along[axis] {
                        true => {
                            (0..).zip(&items).for_each(|(k, item)| group.store_row(slab, place + lit(k * pitch), item))
                        }
                        false => group.store(slab, place, &items),
                    }
                });
            }
        }
    }

    /// This thread's rows or columns in the tile, as the start and the length of each run. Its runs lie apart, so that
    /// those of a warp are consecutive.
    fn runs(&self, axis: usize) -> impl Iterator<Item = (Val<u32>, u32)> {
        let Blocking { square, sides, has_tiles, .. } = self.blocking;
        let len = if has_tiles { [2, 4][axis] } else { square[axis].min(VECTOR_LANES) };
        (0..square[axis] / len).map(move |k| (self.position_in_team[axis] * lit(len) + lit(k * len * sides[axis]), len))
    }

    /// Takes each of `sums` one step, with a `layer` of the slabs.
    fn step(&self, sums: Item, parity: Val<u32>, layer: Val<u32>) -> Item {
        let [left, right] = [0, 1].map(|axis| {
            let start = self.slab(axis, parity) + layer * lit(self.blocking.pitch(axis));
            self.runs(axis)
                .flat_map(|(first, len)| self.group.load(&self.slabs[axis], start + first, len))
                .collect::<Vec<_>>()
        });
        let (step, pairs) =
            (&self.contraction.step.function, left.iter().flat_map(|a| right.iter().map(move |b| (a, b))));
        sums.chunks(step.body.results.len())
            .zip(pairs)
            .flat_map(|(sum, (a, b))| call(step, &[sum, a, b].concat()))
            .collect()
    }

    /// Takes each of `sums` through `count` whole slabs, of which the first is in place. It leaves the next in place.
    fn step_slabs(&self, sums: Item, count: Val<u64>) -> Item {
        let depth = self.blocking.depth;
        fold_over(lit(0), count, lit(1), sums, |number, sums| {
            self.group.barrier();
            let next = self.locate((number + lit(1)) * wide(depth), true);
            let fetched = self.fetch(&next);
            let sums = (0..depth).fold(sums, |sums, layer| self.step(sums, parity(number), lit(layer)));
            self.put(next, fetched, parity(number) ^ lit(1));
            sums
        })
    }

    /// The thread's results, in row-major order.
    fn sums(&self) -> Item {
        let (Blocking { depth, square, has_tiles, .. }, k) = (self.blocking, self.share.len);
        let last = (k / wide(depth)).max(lit(1)) - lit(1);
        let fill = |along, parity| {
            let runs = self.locate(along, false);
            let fetched = self.fetch(&runs);
            self.put(runs, fetched, parity);
        };
        fill(lit(0), lit(0));
        let first = init(&self.contraction.step).repeat((square[0] * square[1]) as usize);
        let sums = if has_tiles { self.step_slabs_in_tiles(first, last) } else { self.step_slabs(first, last) };
        // What is left fits in the two slabs.
        self.group.barrier();
        let rest = (last + lit(1)) * wide(depth);
        let has_rest = if self.contraction.sizes.spans[1] < Sizes::LONG { rest.lt(k) } else { lit(true) };
        when(has_rest, || fill(rest, parity(last) ^ lit(1)));
        self.group.barrier();
        fold_over(lit(0), (k - last * wide(depth)).cast(), lit(1), sums, |layer: Val<u32>, sums| {
            self.step(sums, parity(last) ^ (layer / lit(depth)), layer % lit(depth))
        })
    }

    fn store(&self, outputs: &[Column], sums: &[trace::Handle]) {
        let ([m, _, n], finish) = (self.shape, &self.contraction.finish);
        let lines = |axis: usize| {
            self.runs(axis)
                .flat_map(move |(first, len)| (0..len).map(move |k| self.corner[axis] + (first + lit(k)).cast::<u64>()))
        };
        // Where rows are aligned, a run of columns exists as a whole or not at all.
        let run = if self.contraction.sizes.aligned[1] { VECTOR_LANES.min(self.blocking.square[1]) } else { 1 };
        let columns: Vec<_> = lines(1).collect();
        let mut sums = sums.chunks(self.contraction.step.init.len());
        for (row, &column) in
            lines(0).flat_map(|row| columns.iter().step_by(run as usize).map(move |column| (row, column)))
        {
            let (index, sums): (_, Vec<_>) =
                ((self.share.result * m + row) * n + column, sums.by_ref().take(run as usize).collect());
            when(self.share.is_active & row.lt(m) & column.lt(n), || {
                let rows: Vec<Item> = (0..).zip(sums).map(|(k, sum)| finished(finish, index + wide(k), sum)).collect();
                self.group.store(outputs, index, &rows);
            });
        }
    }
}

pub fn skeleton(kernel: &Kernel, contraction: &Contraction, target: &Target) -> Skeleton {
    let operands = [&Source::of(kernel), &Source::with_feed(kernel, &contraction.right)];
    let blocking @ Blocking { teams, sides, .. } = Blocking::new(kernel, contraction, operands, target);
    let has_blocks = contraction.sizes.has_blocks;
    let entry = Entry::trace("contract", teams * blocking.team(), |group| {
        let [m, k, n, down, across, batch, start, block, whole_tiles, whole_groups, last_len, tiles] = group.words();
        let (team, thread) =
            if teams == 1 { (lit(0), group.thread_id()) } else { div_rem(group.thread_id(), lit(blocking.team())) };
        // A block that is cut short has groups of its own.
        let is_short = if has_blocks { group.id().ge(whole_groups) } else { lit(false) };
        let (first, end): (Val<u64>, Val<u64>) =
            select(is_short, (whole_tiles - whole_groups * wide(teams), tiles), (lit(0), whole_tiles));
        let unit = first + group.id() * wide(teams) + team.cast::<u64>();
        let (unit, is_active) = if teams == 1 { (unit, lit(true)) } else { (unit.min(end - lit(1)), unit.lt(end)) };
        // A small matrix is one tile.
        let place = |number: Val<u64>, span: u32, axis: usize, count: Val<u64>| match span < Sizes::LONG
            && span <= blocking.tile(axis)
        {
            true => (number, lit(0)),
            false => div_rem(number, count),
        };
        let (line, column) = place(unit, contraction.sizes.spans[2], 1, across);
        let (result, row) = place(line, contraction.sizes.spans[0], 0, down);
        // On OpenCL, which cannot be told how few registers to use, bands cost more than they save.
        let (row, column) = match contraction.sizes.results {
            Results::Many if target.dialect == Dialect::Cuda => in_bands([row, column], [down, across]),
            _ => (row, column),
        };
        let mut share = Share { matrix: result, result, start: lit(0), len: k, is_active };
        if has_blocks {
            let (number, matrix) = div_rem(result, batch);
            share = Share { matrix, start: start + number * block, len: select(is_short, last_len, block), ..share };
        }
        // A warp sits in four rows of eight, so that it reads little of either slab. Tiles need eight rows of four.
        let (warp, lane) = div_rem(thread, lit(WARP));
        let position_in_team = match sides {
            _ if blocking.has_tiles => [warp / lit(4) * lit(8) + lane / lit(4), warp % lit(4) * lit(4) + lane % lit(4)],
            [16, 16] => [warp / lit(2) * lit(4) + lane / lit(8), warp % lit(2) * lit(8) + lane % lit(8)],
            [_, side] => div_rem(thread, lit(side)).into(),
        };
        let (shape, corner) = ([m, k, n], [row * wide(blocking.tile(0)), column * wide(blocking.tile(1))]);
        let slabs = [0, 1].map(|axis| group.shared(&operands[axis].item, teams * blocking.room(axis)));
        let tile = Tile {
            group,
            contraction,
            operands,
            blocking,
            team,
            thread,
            position_in_team,
            shape,
            share,
            corner,
            slabs,
        };
        tile.store(&results(kernel), &tile.sums());
    });
    let resident = blocking.resident(&contraction.step.function);
    Skeleton::new(vec![Entry { resident: Some(resident), ..entry }], move |host| {
        let (shape, Blocks { start, len, count }) = host.extent().product();
        let ([batch, m, k, n], [start, block, count]) =
            (shape.map(|len| len as u64), [start, len, count].map(|len| len as u64));
        let (down, across) = (m.div_ceil(blocking.tile(0).into()), n.div_ceil(blocking.tile(1).into()));
        let (whole, last_len) = (((k - start) / block).min(count), (k - start) % block);
        let [whole_tiles, tiles] = [whole, count].map(|blocks| blocks * batch * down * across);
        let [whole_groups, short_groups] = [whole_tiles, tiles - whole_tiles].map(|tiles| tiles.div_ceil(teams.into()));
        let words = [m, k, n, down, across, batch, start, block, whole_tiles, whole_groups, last_len, tiles];
        host.start(0, whole_groups + short_groups, &words, &[])
    })
}
