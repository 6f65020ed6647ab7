//! The filter skeleton. A group ranks the items that it keeps, packs them in shared memory, and writes them out in
//! order after those of the tiles before it. It learns their number as a [`scan`](super::scan) would.

use foldwork_core::internal::ir::{Binary, Expr, Function, Ty};
use foldwork_core::internal::trace::{self, branch, when};
use foldwork_core::internal::{Kernel, Operator};
use foldwork_core::{Val, lit};

use super::look_back::{self, LookBack};
use super::scan::Totals;
use super::source::{Source, Tile};
use super::sweep::{Sweep, tree_bytes};
use super::tiling::Tiling;
use super::{Item, Skeleton, bytes_of, for_each, results, share};
use crate::Target;
use crate::kernel::{Column, Entry, VECTOR_BYTES, WARP, Workgroup, temporary};

/// The bytes that each thread holds.
const THREAD_BYTES: u64 = 128;
/// The position of the table that tells a tile how many items come before its own.
const UPPER: u32 = 0;

fn addition(ty: Ty) -> Function {
    trace::function(&[ty; 2], |args| vec![trace::emit([args[0], args[1]], |[a, b]| Expr::Binary(Binary::Add, a, b))])
}

/// A bit for each of a thread's items, which says whether it is kept, and the values of each of its runs. A GPU has
/// few registers for `bool`s, so they become bits at once.
fn fetch(source: &Source, group: &Workgroup, tile: &Tile) -> (Val<u32>, Vec<Item>) {
    let digest = |items: Vec<Item>| {
        let bits = (0u32..).zip(&items).map(|(k, item)| Val::<bool>::from_handle(item[0]).cast::<u32>() << lit(k));
        let flags = bits.fold(lit(0), |flags, bit| flags | bit);
        items.iter().flat_map(|item| &item[1..]).copied().chain([flags.handle()]).collect()
    };
    let mut runs = source.fetch_as(group, tile, digest);
    let flags = runs.iter_mut().rev().filter_map(Vec::pop).map(Val::<u32>::from_handle);
    (flags.fold(lit(0), |later, flags| later << lit(tile.tiling.run) | flags), runs)
}

/// How many items each run keeps.
fn counts(flags: Val<u32>, Tiling { run, rounds, .. }: Tiling) -> Vec<Vec<Item>> {
    (0..rounds)
        .map(|round| vec![vec![(flags & lit(((1 << run) - 1) << (round * run))).count_ones().handle()]])
        .collect()
}

/// The entry that writes how many items each tile keeps.
fn count_entry(kernel: &Kernel, tiling: Tiling) -> Entry {
    let (feed, add) = (kernel.feed.truncated(1), addition(Ty::U32));
    Entry::trace("count_kept", tiling.threads, |group| {
        let tile = Tile::of(group, tiling, group.words::<1>()[0]);
        let sweep =
            Sweep::up(group, &add, &tile, &counts(fetch(&Source::with_feed(kernel, &feed), group, &tile).0, tiling));
        let total = || vec![sweep.tile_total(&sweep.tops())[0].cast(Ty::U64)];
        when(tile.thread.eq(lit(0)), || group.store_row(&temporary(UPPER, &[Ty::U64]), group.id(), &total()));
    })
}

/// Packs the items that the tile keeps in shared memory.
fn pack(group: &Workgroup, tile: &Tile, sweep: &Sweep, flags: Val<u32>, runs: &[Item], packed: &[Column]) {
    for ((start, values), first) in tile.runs().zip(runs).zip((0..).step_by(tile.tiling.run as usize)) {
        let mut rank = Val::<u32>::from_handle(sweep.before(start)[0]);
        for (bit, item) in (first..).zip(values.chunks(packed.len().max(1))) {
            let is_kept = (flags & lit(1u32 << bit)).ne(lit(0));
            when(is_kept, || group.store_row(packed, rank, item));
            rank += is_kept.cast::<u32>();
        }
    }
}

pub fn skeleton(kernel: &Kernel, target: &Target) -> Skeleton {
    let (source, add) = (Source::of(kernel), addition(Ty::U32));
    let types = &source.item[1..];
    let shared_bytes = |tiling: Tiling| {
        bytes_of(types) * tiling.tile() as usize
            + VECTOR_BYTES * (types.len() + 1)
            + look_back::shared_bytes(&[Ty::U64], target)
            + tree_bytes(&[Ty::U32], tiling.runs()) * 2 / 3
    };
    let tiling = Tiling::new(&source, 4, THREAD_BYTES, target).shrunk(target, shared_bytes);
    let looks_back = look_back::is_possible(kernel, &add, tiling.threads, target);
    let mut entries = vec![Entry::trace("filter_elements", tiling.threads, |group| {
        let [len, capacity, room] = group.words();
        let tile = Tile::of(group, tiling, len);
        let (flags, runs) = fetch(&source, group, &tile);
        let (sweep, packed) =
            (Sweep::up(group, &add, &tile, &counts(flags, tiling)), group.shared(types, tiling.tile()));
        let (before, wide_add) = (group.shared(&[Ty::U64], 1), addition(Ty::U64));
        let warp = LookBack { group, op: &wide_add, lane: tile.thread, table: UPPER, room };
        share(tile.thread, tiling.threads, 1, |_| {
            let tops = sweep.tops();
            let total = sweep.tile_total(&tops);
            if looks_back {
                warp.announce(&vec![total[0].cast(Ty::U64)]);
            }
            sweep.begin(&tops, vec![lit(0u32).handle()]);
            sweep.end(&total);
        });
        sweep.down();
        pack(group, &tile, &sweep, flags, &runs, &packed);

        // By now the tiles before have had time to announce their counts, and the items need no registers.
        let (kept, zero) = (Val::<u32>::from_handle(sweep.before(lit(tiling.tile()))[0]), || vec![lit(0u64).handle()]);
        share(tile.thread, tiling.threads, if looks_back { WARP } else { 1 }, |lane| {
            let scanned = || group.load_row(&temporary(UPPER, &[Ty::U64]), group.id() - lit(1));
            let prefix = match looks_back {
                true => warp.prefix(zero(), vec![kept.cast::<u64>().handle()]),
                false => branch(group.id().eq(lit(0)).handle(), zero, scanned),
            };
            when(lane.eq(lit(0)), || group.store_row(&before, lit(0u32), &prefix));
        });
        group.barrier();

        let (outputs, before) = (results(kernel), group.get::<u64>(before[0], lit(0u32)));
        let (count, values) = outputs.split_last().expect("the count is last");
        // After a fault, the flags may differ from those that were counted.
        let fitting = kept.cast::<u64>().min(capacity - before.min(capacity)).cast();
        for_each(tile.thread, fitting, lit(tiling.threads), |rank| {
            group.store_row(values, before + rank.cast::<u64>(), &group.load_row(&packed, rank));
        });
        let is_last = tile.at(tile.filled).eq(len) & tile.thread.eq(lit(0));
        when(is_last, || group.set(*count, lit(0u32), before + kept.cast::<u64>()));
    })];
    entries[0].resident = tiling.resident(types, 64);
    let totals = (!looks_back).then(|| {
        entries.push(count_entry(kernel, tiling));
        Totals::new(&Operator { init: Vec::new(), function: addition(Ty::U64) }, &mut entries, target)
    });
    Skeleton::new(entries, move |host| {
        let tiles = tiling.cover(host.len());
        let (upper, room) = match &totals {
            None => look_back::table(host, &[Ty::U64], tiles)?,
            Some(totals) => {
                let counts = host.table(&[Ty::U64], tiles - 1)?;
                host.start(1, tiles - 1, &[host.len()], &[&counts])?;
                (totals.scan(host, &counts, tiles - 1)?, 0)
            }
        };
        host.start(0, tiles, &[host.len(), host.extent().room() as u64, room], &[&upper])
    })
}
