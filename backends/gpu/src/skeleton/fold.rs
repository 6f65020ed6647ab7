//! The fold skeleton, in the one grouping that `Array::fold` defines.
//!
//! A team of threads combines a tile of a row as a [`Tree`]. Short rows have small teams, many to a group. A full tile's
//! total is an item of the next stage, which is this skeleton again. The stage that has only one tile to a row folds the
//! blocks that were set aside onto `init`. Groups never wait for each other.
//!
//! Where rows are interleaved, as the columns of a matrix are, the first stage goes *across* them: neighbouring threads
//! belong to the teams of neighbouring rows. A team may then take a vector of rows as one, whose items are as many *lanes*.

use foldwork_core::internal::ir::{Function, Ty};
use foldwork_core::internal::trace::{self, branch, either, when};
use foldwork_core::internal::{Index, Kernel, Operator, Rows, Strides};
use foldwork_core::{Val, lit, select};

use super::source::{Source, Tile};
use super::sweep::tree_bytes;
use super::tiling::{THREADS, Tiling, floor_power, threads};
use super::tree::{Room, Tree, combine, perfect_tree};
use super::{Item, Skeleton, bytes_of, call, div_rem, finished, fold_short, for_each, init, parts, results, wide};
use crate::Target;
use crate::kernel::{Entry, WARP, Workgroup, temporary};

/// The bytes that each thread loads and stores.
const THREAD_BYTES: u64 = 128;
/// A team has this many threads, if its row is long enough, so that it reads whole lines of the cache.
const MIN_TEAM: u32 = 8;
/// The tile of the later stages, where there are many rows. Most have few totals, unless the first stage's tile is short.
const ROW_TOTALS: u32 = 64;
const LONG_ROW_TOTALS: u32 = 256;
/// A thread that goes across takes up to this much, since its tree costs as much as several items.
const ACROSS_WORK: u64 = 2048;
const ACROSS_BYTES: u64 = 256;
/// With an operator of this much work, such as a variance's, one thread's end of the tree holds up its group. So long rows take runs
/// of twice the length, which fit in the registers only on a path without guards.
const COSTLY_OPERATOR: u64 = 16;
/// An item of several lanes has at most this many bytes, and its `finish` this many operations for each.
const MAX_LANES_BYTES: u64 = 32;
const MAX_LANES_FINISH: u64 = 256;

/// The positions of the tables: the totals that a stage reads, those that it writes, and the blocks of each size that
/// earlier stages set aside.
const ITEMS: u32 = 0;
const TOTALS: u32 = 1;
const BLOCKS: u32 = 2;

/// How a group is divided.
#[derive(Clone, Copy)]
struct Partition {
    count: u32,
    tiling: Tiling,
    has_rows: bool,
    /// If it goes across the rows, the number of lanes.
    lanes: Option<u32>,
    /// Whether full tiles have a path of their own, without guards.
    favours_full_tiles: bool,
}

impl Partition {
    fn along(source: &Source, op: &Function, rows: Option<Rows>, target: &Target) -> Self {
        let whole = Tiling::new(source, op.cost().work, THREAD_BYTES, target);
        let whole = if rows.is_some_and(|rows| !rows.aligned) { whole.unaligned() } else { whole };
        // Each team also sets aside a block of each size, which is fewer than its runs hold items.
        let asides = if rows.is_some() { 2 } else { 1 };
        let whole = whole.shrunk(target, |tiling| asides * tree_bytes(&source.item, tiling.runs() + 16));
        let span = rows.map_or(u32::MAX, |rows| rows.span).min(whole.tile());
        let run = whole.run.min(span);
        let rounds = (span / run / MIN_TEAM).clamp((span / run / whole.threads).max(1), whole.rounds);
        let tiling = Tiling { threads: span / run / rounds, run, rounds };
        let favours_full_tiles = rows.is_some_and(|rows| rows.span > span) && run * rounds > 1;
        Self {
            count: whole.threads / tiling.threads,
            tiling,
            has_rows: rows.is_some(),
            lanes: None,
            favours_full_tiles,
        }
    }

    /// A thread takes one run, and the teams of a group at least a line of the cache between them.
    fn across(
        source: &Source,
        strides: &Strides,
        op: &Function,
        finish: &Function,
        rows: Rows,
        target: &Target,
    ) -> Self {
        let whole = Tiling::new(source, op.cost().work, THREAD_BYTES, target);
        let has_vectors = rows.is_strided && rows.aligned && finish.cost().size <= MAX_LANES_FINISH;
        let room = floor_power(MAX_LANES_BYTES / bytes_of(&source.item).max(1) as u64);
        let lanes = if has_vectors { whole.run.min(room) } else { 1 };
        // What stays is loaded once for all the items of a run.
        let stays = |index: Index| matches!(index, Index::Strided(view) if strides.views[view as usize].stays);
        let moving =
            source.only(|index| !stays(index)).streams.iter().map(|(column, _)| column.ty.size()).sum::<usize>();
        let work = source.cost().work.max(source.cost().size).saturating_add(op.cost().work).max(1);
        let run_of = |factor: u64| {
            let items =
                (factor * ACROSS_WORK / work).min(ACROSS_BYTES / (moving as u64).max(size_of::<u64>() as u64 / factor));
            ((whole.run * whole.rounds).max(floor_power(items)) / lanes).clamp(2, rows.span)
        };
        let favours_full_tiles = rows.span == Rows::LONG && op.cost().work >= COSTLY_OPERATOR && run_of(2) > run_of(1);
        let run = run_of(1 + u64::from(favours_full_tiles));
        let fitted = |group: u32| {
            let team = (group / if lanes > 1 { WARP / 2 } else { WARP }).clamp(1, rows.span / run);
            let tiling = Tiling { threads: team, run, rounds: 1 };
            Self { count: group / team, tiling, has_rows: true, lanes: Some(lanes), favours_full_tiles }
        };
        let fits = |teams: &Self| {
            let cells = teams.count * (teams.tiling.runs() + teams.tiling.tile().ilog2() / 2 + 1);
            tree_bytes(&source.item.repeat(lanes as usize), cells) <= target.shared_bytes
        };
        (0..=threads(THREADS, target).ilog2()).rev().map(|power| fitted(1 << power)).find(fits).unwrap_or(fitted(1))
    }
}

/// `op` on each of some `lanes`.
fn in_lanes(op: &Function, lanes: u32) -> Function {
    trace::function(&op.result_types().repeat(2 * lanes as usize), |args| {
        let (left, right) = args.split_at(args.len() / 2);
        parts(left, lanes).zip(parts(right, lanes)).flat_map(|(a, b)| call(op, &[a, b].concat())).collect()
    })
}

pub fn skeleton(
    kernel: &Kernel,
    operator: &Operator,
    finish: &Function,
    rows: Option<Rows>,
    target: &Target,
) -> Skeleton {
    let source = Source::of(kernel);
    let is_transposed = kernel.feed.strides.crossing.is_some()
        && kernel.stores == 0
        && kernel.feed.streams.iter().all(|&(_, index)| index != Index::Own);
    let along = rows.filter(|rows| !rows.is_strided && !is_transposed);
    if let Some(short) = along.and_then(|rows| fold_short::skeleton(kernel, operator, finish, rows, target)) {
        return short;
    }
    let first = match rows {
        Some(rows) if rows.is_strided || is_transposed => {
            Partition::across(&source, &kernel.feed.strides, &operator.function, finish, rows, target)
        }
        _ => Partition::along(&source, &operator.function, rows, target),
    };
    let lanes = first.lanes.unwrap_or(1);
    let (op, types) = (&in_lanes(&operator.function, lanes), kernel.item().repeat(lanes as usize));
    let entry = |name, source: &Source, teams: Partition| {
        let entry = Entry::trace(name, teams.count * teams.tiling.threads, |group| {
            let stage = Stage::new(group, op, &types, teams);
            stage.total_runs(source);
            let total = stage.tree.climb();
            when(stage.tree.tile.thread.eq(lit(0)) & stage.is_active, || {
                stage.conclude(total(), || {
                    let (sums, row) =
                        (stage.fold_blocks(init(operator).repeat(lanes as usize)), stage.row * wide(lanes));
                    let lane = |(k, sum)| finished(finish, row + wide(k), sum);
                    group.store(&results(kernel), row, &(0..).zip(parts(&sums, lanes)).map(lane).collect::<Vec<_>>());
                });
            });
        });
        // Only the path with guards needs more registers than that leaves.
        let resident = if teams.lanes.is_some() && teams.favours_full_tiles { Some(2) } else { entry.resident };
        (Entry { resident, ..entry }, teams)
    };
    let mut stages = vec![entry("fold_elements", &source, first)];
    if rows.is_none_or(|rows| rows.span == Rows::LONG || rows.span > first.tiling.tile()) {
        let totals = Source::table(temporary(ITEMS, &types));
        let span =
            |rows: Rows| if first.lanes.is_some() && rows.span == Rows::LONG { LONG_ROW_TOTALS } else { ROW_TOTALS };
        let rows = rows.map(|rows| Rows { span: span(rows), is_strided: false, aligned: false });
        stages.push(entry("fold_totals", &totals, Partition::along(&totals, op, rows, target)));
    }
    let (entries, teams): (_, Vec<Partition>) = stages.into_iter().unzip();
    Skeleton::new(entries, move |host| {
        let [rows, width, stride] = host.extent().rows().map(|len| len as u64);
        let rows = rows / u64::from(lanes);
        let sizes = if width > teams[0].tiling.tile().into() { width.ilog2() + 1 } else { 0 };
        let blocks = host.table(&types, rows * u64::from(sizes))?;
        let (mut stage, mut count, mut level, mut items) = (0, width, 0, blocks.clone());
        loop {
            let Partition { count: per_group, tiling, .. } = teams[stage];
            let (tiles, full_tiles) = (tiling.cover(count).max(1), count / u64::from(tiling.tile()));
            let totals = host.table(&types, if tiles > 1 { rows * full_tiles } else { 0 })?;
            host.start(
                stage,
                (rows * tiles).div_ceil(per_group.into()),
                &[count, level, width, rows, tiles, stride],
                &[&items, &totals, &blocks],
            )?;
            if tiles == 1 {
                return Ok(());
            }
            (stage, count, level, items) = (1, full_tiles, level + u64::from(tiling.tile().ilog2()), totals);
        }
    })
}

struct Stage<'a> {
    tree: Tree<'a>,
    types: &'a [Ty],
    teams: Partition,
    /// Where the tile starts.
    row: Val<u64>,
    column: Val<u64>,
    /// Whether the team has a tile at all.
    is_active: Val<bool>,
    /// The items in a row of this stage. Each stands for 2 to the power `level` of the `width` elements.
    count: Val<u64>,
    level: Val<u64>,
    width: Val<u64>,
    rows: Val<u64>,
    stride: Val<u64>,
}

impl<'a> Stage<'a> {
    fn new(group: &'a Workgroup, op: &'a Function, types: &'a [Ty], teams: Partition) -> Self {
        let ([count, level, width, rows, tiles, stride], tiling) = (group.words(), teams.tiling);
        let swapped = |(a, b)| (b, a);
        let (team, thread) = match teams.lanes {
            _ if teams.count == 1 => (lit(0), group.thread_id()),
            Some(_) => swapped(div_rem(group.thread_id(), lit(teams.count))),
            None => div_rem(group.thread_id(), lit(tiling.threads)),
        };
        let unit = group.id() * wide(teams.count) + team.cast::<u64>();
        let is_active = if teams.count == 1 { lit(true) } else { unit.lt(rows * tiles) };
        let unit: Val<u64> = select(is_active, unit, lit(0));
        let (row, number) = match teams.lanes {
            Some(_) => {
                let (number, row) = div_rem(unit, rows);
                (row, number)
            }
            None if teams.has_rows => div_rem(unit, tiles),
            None => (lit(0), unit),
        };
        let column = number * wide(tiling.tile());
        let filled = select(is_active, (count - column).min(wide(tiling.tile())).cast::<u32>(), lit(0));
        let start = teams.lanes.map_or(row * count + column, |lanes| {
            let (outer, within) = div_rem(row * wide(lanes), stride);
            (outer * count + column) * stride + within
        });
        let (tile, room) = (Tile { tiling, thread, start, filled }, Room::new(group, op, tiling, teams.count));
        let tree = Tree { group, op, room, team, tile, is_full: false, barrier: Workgroup::barrier };
        Self { tree, types, teams, row, column, is_active, count, level, width, rows, stride }
    }

    /// The items of the thread's one run, from `start` on. Those that do not exist repeat the last, or are zeros.
    fn fetch_across(&self, source: &Source, start: Val<u32>, lanes: u32, is_full: bool) -> Vec<Item> {
        let Tree { group, tile, .. } = &self.tree;
        let last = tile.filled.max(lit(1)) - lit(1);
        let position = |k: u32| if is_full { start + lit(k) } else { (start + lit(k)).min(last) };
        let place = |k: u32| tile.start + position(k).cast::<u64>() * self.stride;
        let places: Vec<_> = (0..tile.tiling.run).map(place).collect();
        let mut loaded = source.load_runs(group, &places, lanes).into_iter();
        let may_repeat = is_full || (source.stores.is_empty() && !source.cost().has_loops);
        let item = |(k, at): (u32, Val<u64>)| {
            let is_wanted = if may_repeat { lit(true) } else { (start + lit(k)).lt(tile.filled) };
            let rows = loaded.by_ref().take(lanes as usize).collect();
            branch(is_wanted.handle(), || source.apply(group, at, rows).concat(), || trace::zeros(self.types))
        };
        (0..).zip(places).map(item).collect()
    }

    /// Gives the tree the total of each of this thread's runs.
    fn total_runs(&self, source: &Source) {
        let tree @ Tree { group, tile, op, .. } = &self.tree;
        let across =
            |lanes, is_full| tile.runs().map(move |start| (start, self.fetch_across(source, start, lanes, is_full)));
        let any = || {
            let keep = |(start, items)| tree.keep(start, &tree.subtree(items, 1, start));
            match self.teams.lanes {
                Some(lanes) => across(lanes, false).for_each(keep),
                None => tile.runs().zip(source.fetch(group, tile)).for_each(keep),
            }
        };
        if !self.teams.favours_full_tiles {
            return any();
        }
        let full = || {
            let keep = |(start, items): (_, Vec<Item>)| tree.keep(start, &perfect_tree(op, &items));
            match self.teams.lanes {
                Some(lanes) => across(lanes, true).for_each(keep),
                None => tile.runs().zip(source.fetch_full(group, tile)).for_each(keep),
            }
        };
        either(tile.is_full(), full, any);
    }

    /// Passes the tile's total or its blocks on to the next stage, or else calls `finish`.
    fn conclude(&self, total: Item, finish: impl FnOnce()) {
        let tree @ Tree { group, tile, .. } = &self.tree;
        let size = tile.tiling.tile();
        let pass_on_total = || {
            let place = self.row * (self.count / wide(size)) + self.column / wide(size);
            group.store_row(&temporary(TOTALS, self.types), place, &total);
        };
        let pass_on_blocks = || {
            for_each(lit(0), lit(size.ilog2()), lit(1), |bit: Val<u32>| {
                let place = (self.level + bit.cast::<u64>()) * self.rows + self.row;
                let copy = || group.store_row(&temporary(BLOCKS, self.types), place, &tree.block(bit));
                when((tile.filled >> bit & lit(1)).ne(lit(0)), copy);
            });
        };
        let finish = || {
            when(tile.is_full(), || tree.set_aside(&total, size));
            finish();
        };
        either(self.count.le(wide(size)), finish, || either(tile.is_full(), pass_on_total, pass_on_blocks));
    }

    /// Folds the row's aligned blocks onto `init`, largest first.
    fn fold_blocks(&self, init: Item) -> Item {
        let mut last = trace::repeat(&[vec![self.width.handle()], init].concat(), |mut state| {
            let rest = Val::<u64>::from_handle(state.remove(0));
            trace::proceed_while(rest.ne(lit(0)).handle());
            let bit = (lit(63) - rest.leading_zeros()).cast::<u64>();
            let own = || self.tree.block((bit - self.level).cast());
            let earlier = || self.tree.group.load_row(&temporary(BLOCKS, self.types), bit * self.rows + self.row);
            let block = branch(bit.ge(self.level).handle(), own, earlier);
            [vec![(rest ^ (lit(1u64) << bit)).handle()], combine(self.tree.op, &state, &block)].concat()
        });
        last.split_off(1)
    }
}
