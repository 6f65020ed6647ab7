//! The scan skeleton, in the grouping of the fold.
//!
//! A group [`Sweep`]s a tile, and needs the prefixes at its two ends. Where it can, it [looks back](look_back) for
//! them, and the scan is one pass. Elsewhere a first pass totals the tiles, and those totals are scanned in the same
//! way, so that no group waits for another.

use foldwork_core::internal::ir::{Function, Ty};
use foldwork_core::internal::trace::{self, branch, either, when};
use foldwork_core::internal::{Buffer, Kernel, Operator};
use foldwork_core::{Result, Val, lit};

use super::look_back::{self, LookBack};
use super::source::{Source, Tile};
use super::sweep::{Sweep, tree_bytes};
use super::tiling::Tiling;
use super::{Host, Item, Skeleton, bytes_of, finished, init, results, share};
use crate::Target;
use crate::kernel::{Column, Entry, WARP, Workgroup, temporary};

/// The bytes that each thread holds.
const THREAD_BYTES: u64 = 128;

/// The positions of the tables: what tells a tile its prefixes, the totals that are scanned, and where results go.
const UPPER: u32 = 0;
const ITEMS: u32 = 1;
const SUMS: u32 = 2;

/// The scan of one source.
struct Scan<'a> {
    source: Source<'a>,
    operator: &'a Operator,
    tiling: Tiling,
    inclusive: bool,
    finish: Option<&'a Function>,
    outputs: Vec<Column>,
}

fn tiling_for(source: &Source, op: &Function, finish: Option<&Function>, target: &Target) -> Tiling {
    let extra_work = op.cost().work.saturating_mul(2).saturating_add(finish.map_or(0, |finish| finish.cost().work));
    Tiling::new(source, extra_work, THREAD_BYTES, target).shrunk(target, |tiling| {
        tree_bytes(&source.item, tiling.runs()) + look_back::shared_bytes(&source.item, target)
    })
}

impl Scan<'_> {
    /// The entry that writes the total of each full tile.
    fn totals(&self, name: &'static str) -> Entry {
        Entry::trace(name, self.tiling.threads, |group| {
            let tile = Tile { filled: lit(self.tiling.tile()), ..Tile::of(group, self.tiling, lit(u64::MAX)) };
            let sweep = Sweep::up(group, &self.operator.function, &tile, &self.source.fetch(group, &tile));
            let sums = temporary(SUMS, &self.source.item);
            when(tile.thread.eq(lit(0)), || group.store_row(&sums, group.id(), &sweep.tile_total(&sweep.tops())));
        })
    }

    fn entry(&self, name: &'static str, looks_back: bool) -> Entry {
        let (op, Tiling { threads, run, .. }) = (&self.operator.function, self.tiling);
        let entry = Entry::trace(name, threads, |group| {
            let [count, room] = group.words();
            let tile = Tile::of(group, self.tiling, count);
            let runs = self.source.fetch(group, &tile);
            let sweep = Sweep::up(group, op, &tile, &runs);
            if looks_back {
                when(tile.thread.lt(lit(WARP)), || {
                    let (tops, warp) = (sweep.tops(), LookBack { group, op, lane: tile.thread, table: UPPER, room });
                    let total = sweep.tile_total(&tops);
                    when(tile.thread.eq(lit(0)), || warp.announce(&total));
                    let prefix = warp.prefix(init(self.operator), total);
                    group.warp_barrier();
                    when(tile.thread.eq(lit(0)), || sweep.begin(&tops, prefix.clone()));
                    when(tile.thread.eq(lit(1)), || sweep.end(&prefix));
                });
            } else {
                let after = |tile: Val<u64>| group.load_row(&temporary(UPPER, &self.source.item), tile);
                let before =
                    || branch(group.id().eq(lit(0)).handle(), || init(self.operator), || after(group.id() - lit(1)));
                share(tile.thread, threads, 1, |_| {
                    sweep.begin(&sweep.tops(), before());
                    when(tile.is_full(), || sweep.end(&after(group.id())));
                });
            }
            sweep.down();
            for (start, items) in tile.runs().zip(&runs) {
                let mut prefixes = sweep.prefixes(items, 1, start, sweep.before(start));
                if self.inclusive {
                    prefixes = [&prefixes[1..], &[sweep.before(start + lit(run))]].concat();
                }
                self.store(group, &tile, start, prefixes);
            }
        });
        // The more tiles are in flight, the less their wait for one another shows.
        let registers = if bytes_of(&self.source.item) <= 4 { 48 } else { 64 };
        Entry { resident: self.tiling.resident(&self.source.item, registers), ..entry }
    }

    /// Finishes and stores the results of one run.
    fn store(&self, group: &Workgroup, tile: &Tile, start: Val<u32>, sums: Vec<Item>) {
        let (exists, index) = (|k: u32| (start + lit(k)).lt(tile.filled), |k: u32| tile.at(start + lit(k)));
        let result = |(k, sum): (u32, Item)| match self.finish {
            None => sum,
            Some(finish) if finish.cost().is_total() => finished(finish, index(k), &sum),
            Some(finish) => {
                branch(exists(k).handle(), || finished(finish, index(k), &sum), || trace::zeros(&finish.result_types()))
            }
        };
        let (rows, last): (Vec<Item>, _) = ((0..).zip(sums).map(result).collect(), self.tiling.run - 1);
        let one_by_one = || {
            (0..last).zip(&rows).for_each(|(k, row)| when(exists(k), || group.store_row(&self.outputs, index(k), row)))
        };
        either(exists(last), || group.store(&self.outputs, index(0), &rows), one_by_one);
    }
}

/// The inclusive scan of a table of totals, in several passes.
#[derive(Clone)]
pub struct Totals {
    types: Vec<Ty>,
    tiling: Tiling,
    /// The position of the first of its two entries.
    first: usize,
}

impl Totals {
    pub fn new(operator: &Operator, entries: &mut Vec<Entry>, target: &Target) -> Self {
        let (types, first) = (operator.function.result_types(), entries.len());
        let source = Source::table(temporary(ITEMS, &types));
        // There are few of them, and a small tile compiles quickly.
        let tiling = tiling_for(&source, &operator.function, None, target);
        let tiling = Tiling { rounds: tiling.rounds.min(2), ..tiling };
        let scan = Scan { source, operator, tiling, inclusive: true, finish: None, outputs: temporary(SUMS, &types) };
        entries.extend([scan.totals("total_totals"), scan.entry("scan_totals", false)]);
        Self { types, tiling, first }
    }

    pub fn scan(&self, host: &dyn Host, items: &[Buffer], count: u64) -> Result<Vec<Buffer>> {
        let sums = host.table(&self.types, count)?;
        if count > 0 {
            let upper = self.above(host, self.first, items, count / u64::from(self.tiling.tile()))?;
            host.start(self.first + 1, self.tiling.cover(count), &[count, 0], &[&upper, items, &sums])?;
        }
        Ok(sums)
    }

    /// The prefix after each of the `tiles` that the entry at `position` totals.
    fn above(&self, host: &dyn Host, position: usize, items: &[Buffer], tiles: u64) -> Result<Vec<Buffer>> {
        let totals = host.table(&self.types, tiles)?;
        host.start(position, tiles, &[], &[&[], items, &totals])?;
        self.scan(host, &totals, tiles)
    }
}

pub fn skeleton(kernel: &Kernel, operator: &Operator, finish: &Function, inclusive: bool, target: &Target) -> Skeleton {
    let (source, types) = (Source::of(kernel), kernel.item());
    let tiling = tiling_for(&source, &operator.function, Some(finish), target);
    let scan = Scan { source, operator, tiling, inclusive, finish: Some(finish), outputs: results(kernel) };
    let looks_back = look_back::is_possible(kernel, &operator.function, tiling.threads, target);
    let mut entries = vec![scan.entry("scan_elements", looks_back)];
    let totals = (!looks_back).then(|| {
        entries.push(scan.totals("total_elements"));
        Totals::new(operator, &mut entries, target)
    });
    Skeleton::new(entries, move |host| {
        let (upper, room) = match &totals {
            None => look_back::table(host, &types, tiling.cover(host.len()))?,
            Some(totals) => (totals.above(host, 1, &[], host.len() / u64::from(tiling.tile()))?, 0),
        };
        host.start(0, tiling.cover(host.len()), &[host.len(), room], &[&upper])
    })
}
