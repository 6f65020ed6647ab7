//! The fold skeleton, in the one grouping that `Array::fold` defines.
//!
//! A group combines its tile as a perfect binary tree: first each thread's runs in registers, then their totals
//! through shared memory, eight at a step. A full tile's total is an item of the next stage, which is this skeleton
//! again. In the last tile, a subtree whose right neighbour is incomplete is one of the grouping's aligned blocks,
//! and is set aside by its size. The stage that has only one group folds those blocks onto `init`.
//!
//! Groups never wait for each other, and the operator never sees padding.

use foldwork_core::internal::ir::{Expr, Ty};
use foldwork_core::internal::trace;
use foldwork_core::internal::{Fold, Kernel};
use foldwork_core::{Error, ErrorKind, Result, Val, lit};

use super::{Elements, Item, Tile, Tiling, call, either, for_each, when, zeros};
use crate::Target;
use crate::kernel::{Column, Entry, Global, Group, Word, globals};

/// The bytes that each thread loads and stores.
const THREAD_BYTES: u64 = 256;
const MAX_ROUNDS: u32 = 8;
/// More shared memory than this would leave a multiprocessor too few groups.
const MODEST_SHARED_BYTES: usize = 24 << 10;
/// The totals that a thread combines between two barriers.
const RADIX: u32 = 8;

pub fn entry(name: &'static str, kernel: &Kernel, fold: &Fold, elements: &Elements, target: &Target) -> Result<Entry> {
    let types = fold.combine.result_types();
    let cost = fold.combine.cost();
    let tiling = fit(
        Tiling::new(
            elements,
            cost,
            super::tiling::tune("FW_FB", THREAD_BYTES),
            super::tiling::tune("FW_FR", MAX_ROUNDS.into()) as u32,
            target,
        ),
        &types,
        target,
    )?;
    // Each step inlines the operator once for every pair.
    let radix = if cost.size > 64 || types.len() > 8 { 2 } else { RADIX };
    Ok(Entry::trace(name, tiling.threads, tiling.tile(), kernel.guarded, |group| {
        let stage = Stage {
            group,
            fold,
            tiling,
            thread: group.thread_id(),
            tile: Tile::of(group, tiling),
            level: group.word(Word::Level),
            blocks: globals(Global::Blocks, &types),
            types: &types,
        };
        let (mut count, mut size) = (tiling.threads * tiling.rounds, tiling.run);
        let mut totals = group.shared(&types, count);
        stage.total_runs(elements, &totals);
        while count > radix {
            let fewer = group.shared(&types, count / radix);
            group.barrier();
            for_each(stage.thread, lit(count / radix), tiling.threads, |slot| {
                group.store(&fewer, slot, &[stage.subtree(&totals, slot, radix, size)]);
            });
            (totals, count, size) = (fewer, count / radix, size * radix);
        }
        group.barrier();
        when(stage.thread.eq(lit(0)), || stage.conclude(kernel, stage.subtree(&totals, lit(0), count, size)));
    }))
}

/// Shrinks `tiling` until its totals fit in shared memory.
fn fit(mut tiling: Tiling, types: &[Ty], target: &Target) -> Result<Tiling> {
    // The later steps take at most as much as the first, and each of up to ten arrays of a column may be padded.
    let bytes = |t: Tiling| types.iter().map(|ty| 2 * ty.size() * (t.threads * t.rounds) as usize + 64).sum::<usize>();
    while tiling.rounds > 1 && bytes(tiling) > (2 * MODEST_SHARED_BYTES).min(target.shared_bytes) {
        tiling.rounds /= 2;
    }
    while tiling.threads > 1 && bytes(tiling) > target.shared_bytes {
        tiling.threads /= 2;
    }
    if tiling.tile() == 1 {
        tiling.run = 2;
    }
    if bytes(tiling) > target.shared_bytes {
        let cause = format!(
            "an element of {} numbers is too wide to fold in this device's {} bytes of shared memory; fold its parts separately",
            types.len(),
            target.shared_bytes
        );
        return Err(Error::new(ErrorKind::Unsupported, cause));
    }
    Ok(tiling)
}

struct Stage<'a> {
    group: &'a Group,
    fold: &'a Fold,
    types: &'a [Ty],
    tiling: Tiling,
    thread: Val<u32>,
    tile: Tile,
    level: Val<u64>,
    blocks: Vec<Column>,
}

impl Stage<'_> {
    fn combine(&self, left: &Item, right: &Item) -> Item {
        call(&self.fold.combine, &[&left[..], right].concat())
    }

    /// Sets aside the total of an aligned block of `size` items.
    fn set_aside(&self, total: &Item, size: u32) {
        self.group.store(&self.blocks, self.level + lit(u64::from(size.ilog2())), std::slice::from_ref(total));
    }

    /// Combines neighbours that each stand for `size` items. With their `position` in the tile, it minds its end.
    fn tree(&self, mut totals: Vec<Item>, mut size: u32, position: Option<Val<u32>>) -> Item {
        while totals.len() > 1 {
            let pair = |(k, [left, right]): (u32, &[Item; 2])| {
                let Some(position) = position else { return self.combine(left, right) };
                let exist = |count: u32| (position + lit((2 * k + count) * size)).le(self.tile.filled);
                let incomplete = || {
                    when(exist(1), || self.set_aside(left, size));
                    left.clone()
                };
                trace::branch(exist(2).handle(), || self.combine(left, right), incomplete)
            };
            totals = (0..).zip(totals.as_chunks().0).map(pair).collect();
            size *= 2;
        }
        totals.remove(0)
    }

    /// Computes the tile's items, and writes the total of each run to `totals`.
    fn total_runs(&self, elements: &Elements, totals: &[Column]) {
        let (Self { group, thread, tile, .. }, Tiling { threads, run, .. }) = (self, self.tiling);
        let full = || {
            for (round, items) in (0..).zip(elements.at(group, &tile.runs(*thread, self.tiling), run)) {
                group.store(totals, *thread + lit(round * threads), &[self.tree(items, 1, None)]);
            }
        };
        let partial = || {
            for_each(*thread * lit(run), tile.filled, threads * run, |start| {
                let item = |offset: u32| {
                    let position = start + lit(offset);
                    let exists = position.lt(tile.filled).handle();
                    trace::branch(exists, || elements.one(group, tile.index(position)), || zeros(self.types))
                };
                group.store(totals, start / lit(run), &[self.tree((0..run).map(item).collect(), 1, Some(start))]);
            });
        };
        if self.tiling.tile() == threads { partial() } else { either(tile.is_full, full, partial) }
    }

    /// The total of the `slot`-th `count` of `totals`, which stand for `size` items each.
    fn subtree(&self, totals: &[Column], slot: Val<u32>, count: u32, size: u32) -> Item {
        self.tree(self.group.load(totals, slot * lit(count), count), size, Some(slot * lit(count * size)))
    }

    fn conclude(&self, kernel: &Kernel, total: Item) {
        let (group, size) = (self.group, self.tiling.tile());
        let pass_on = || group.store(&globals(Global::Totals, self.types), group.id(), std::slice::from_ref(&total));
        let finish = || {
            when(self.tile.is_full, || self.set_aside(&total, size));
            let outputs = globals(Global::Output, &kernel.outputs());
            group.store(&outputs[kernel.stores..], lit(0u32), &[call(&self.fold.finish, &self.fold_blocks())]);
        };
        either(group.word(Word::Count).le(lit(u64::from(size))), finish, || when(self.tile.is_full, pass_on));
    }

    /// Folds the aligned blocks onto `init`, largest first.
    fn fold_blocks(&self) -> Item {
        let init = self.fold.init.iter().zip(self.types).map(|(&k, &ty)| trace::emit([], |[]| Expr::Param(ty, k)));
        let state: Item = [self.group.word(Word::Len).handle()].into_iter().chain(init).collect();
        let mut last = trace::repeat(&state, |mut state| {
            let rest = Val::<u64>::from_handle(state.remove(0));
            trace::proceed_while(rest.ne(lit(0)).handle());
            let bit = lit(63) - rest.leading_zeros();
            let total = self.combine(&state, &self.group.load(&self.blocks, bit, 1)[0]);
            [vec![(rest ^ (lit(1u64) << bit)).handle()], total].concat()
        });
        last.split_off(1)
    }
}
