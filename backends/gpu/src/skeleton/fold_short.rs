//! The fold skeleton for short rows, where a team's tree would cost far more than its few items.
//!
//! A group fetches many rows as a map would, and leaves their *cells* in shared memory: the items, or the totals of their runs if
//! rows are aligned. Then a thread folds each row.

use foldwork_core::internal::ir::Function;
use foldwork_core::internal::trace::{branch, when};
use foldwork_core::internal::{Kernel, Operator, Rows};
use foldwork_core::{Val, lit, select};

use super::source::{Source, Tile};
use super::tiling::Tiling;
use super::tree::{combine, perfect_tree};
use super::{Item, Skeleton, bytes_of, finished, for_each, init, results};
use crate::Target;
use crate::kernel::{Entry, WARP};

/// The bytes that each thread loads and stores, and that a group's cells take.
const THREAD_BYTES: u64 = 256;
const SHARED_BYTES: usize = 17 << 10;
/// The operator is inlined twice for each cell of a row.
const MAX_CELLS: u32 = 32;
const MAX_SIZE: u64 = 512;

/// Where a cell lies, so that rows of any length start in different banks.
fn padded(cell: Val<u32>) -> Val<u32> {
    cell + cell / lit(WARP)
}

pub fn skeleton(
    kernel: &Kernel,
    operator: &Operator,
    finish: &Function,
    rows: Rows,
    target: &Target,
) -> Option<Skeleton> {
    let (source, op) = (Source::of(kernel), &operator.function);
    let mut tiling = Tiling::new(&source, op.cost().work, THREAD_BYTES, target);
    let unit = if rows.aligned { tiling.run } else { 1 };
    let room = |tiling: Tiling| tiling.tile() / unit + tiling.tile() / unit / WARP;
    let fits = |tiling| room(tiling) as usize * bytes_of(&source.item) <= SHARED_BYTES.min(target.shared_bytes / 2);
    while tiling.rounds > 1 && !fits(tiling) {
        tiling.rounds /= 2;
    }
    let (most, run) = (rows.span / unit, tiling.run);
    let is_short =
        most <= MAX_CELLS && u64::from(most) * op.cost().size <= MAX_SIZE && rows.span * run <= tiling.tile();
    if !is_short || !fits(tiling) || source.cost().has_loops {
        return None;
    }
    let entry = Entry::trace("fold_short_rows", tiling.threads, |group| {
        let ([count, width, each], cells) = (group.words(), group.shared(&source.item, room(tiling)));
        let first = group.id() * each;
        let (own, start) = ((count - first).min(each).cast::<u32>(), first * width);
        let tile = Tile { tiling, thread: group.thread_id(), start, filled: own * width.cast::<u32>() };
        let put = |position: Val<u32>, cell: &Item| group.store_row(&cells, padded(position / lit(unit)), cell);
        let whole = tile.filled & lit(!(run - 1));
        when(whole.ne(lit(0)), || {
            let places = Vec::from_iter(tile.runs().map(|start| tile.at(select(start.lt(whole), start, lit(0)))));
            let loaded = source.load_runs(group, &places, run);
            for ((start, at), streams) in tile.runs().zip(places).zip(loaded.chunks(run as usize)) {
                when(start.lt(whole), || {
                    let items = source.apply(group, at, streams.to_vec());
                    let parts = (0..).zip(items.chunks(unit as usize));
                    parts.for_each(|(k, items)| put(start + lit(k), &perfect_tree(op, items)));
                });
            }
        });
        let last = whole + tile.thread;
        when(last.lt(tile.filled) & lit(unit < run), || put(last, &source.one(group, tile.at(last))));
        group.barrier();
        let len = width.cast::<u32>() / lit(unit);
        for_each(tile.thread, own, lit(tiling.threads), |row| {
            let with_block = |sum: Item, size: u32| {
                let from = row * len + (len & lit(!(2 * size - 1)));
                let block = || Vec::from_iter((0..size).map(|k| group.load_row(&cells, padded(from + lit(k)))));
                let longer = || combine(op, &sum, &perfect_tree(op, &block()));
                branch((len & lit(size)).ne(lit(0)).handle(), longer, || sum.clone())
            };
            let total = (0..=most.ilog2()).rev().map(|bit| 1 << bit).fold(init(operator), with_block);
            let row = first + row.cast::<u64>();
            group.store_row(&results(kernel), row, &finished(finish, row, &total));
        });
    });
    Some(Skeleton::new(vec![entry], move |host| {
        let [count, width, _] = host.extent().rows().map(|len| len as u64);
        // A group starts where a vector can be loaded.
        let (tile, run) = (u64::from(tiling.tile()), u64::from(run));
        let each = tile / width.max(1) / run * run;
        host.start(0, count.div_ceil(each), &[count, width, each], &[])
    }))
}
