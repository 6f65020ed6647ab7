//! How a tile of a one-pass scan learns its prefix from the tiles before it. It is for CUDA, whose groups start in
//! order, so that those waited for are running.
//!
//! Each tile publishes its total. The last of each 32 also publishes theirs, the last of each 32 of those does
//! likewise, and so on. A warp rebuilds its tile's prefix from those levels in the fixed tree, so timing cannot
//! change the grouping. A total goes in 32-bit words, each beside a flag that says it has arrived.

use foldwork_core::internal::Buffer;
use foldwork_core::internal::ir::{Expr, Function, Ty};
use foldwork_core::internal::trace::{self, Handle, branch, when};
use foldwork_core::{Result, Val, lit};

use super::{Host, Item, call, cast, choose, wide};
use crate::kernel::{Group, WARP, scratch};
use crate::{Dialect, Target};

/// Enough for 2^30 tiles.
const LEVELS: u32 = 6;
/// These are polled all at once, which takes registers. Few scans reach the others.
const EARLY_LEVELS: u32 = 3;
const LEVEL_BITS: u32 = WARP.ilog2();
/// The operator is inlined ten times for each level.
const MAX_SIZE: u64 = 24;
const MAX_WORDS: usize = 8;

fn words_in(types: &[Ty]) -> usize {
    types.iter().map(|ty| ty.size().div_ceil(4)).sum()
}

/// Whether a group of `threads` can look back with `op`. Lanes apply it to padding, so it must be total.
pub fn is_possible(op: &Function, threads: u32, target: &Target) -> bool {
    let is_small = op.cost().size <= MAX_SIZE && (1..=MAX_WORDS).contains(&words_in(&op.result_types()));
    super::tiling::tune("FW_LB", 1) == 1 && // TUNE
    target.dialect == Dialect::Cuda && threads >= WARP && op.cost().is_total() && is_small
}

/// A cleared table for `tiles` tiles, and the word that an entry needs to find its way in it.
pub fn table(host: &dyn Host, types: &[Ty], tiles: u64) -> Result<(Vec<Buffer>, u64)> {
    if tiles >= 1 << (LEVELS * LEVEL_BITS) {
        return Err(foldwork_core::Error::new(
            foldwork_core::ErrorKind::Unsupported,
            "an array is too long for one scan; split it",
        ));
    }
    let room = 2 * tiles.next_multiple_of(WARP.into());
    let table = host.table(&[Ty::U64], room * words_in(types) as u64)?;
    host.launch().device.backend().clear(table[0].memory(), table[0].bytes() / 4).map(|()| (table, room))
}

fn bitcast(value: Handle, ty: Ty) -> Handle {
    trace::emit([value], |[value]| Expr::Bitcast(ty, value))
}

fn to_words(item: &Item) -> Vec<Val<u32>> {
    let column = |&value: &Handle| {
        let ty = value.ty();
        let bits =
            Val::<u64>::from_handle(cast(if ty.is_float() { bitcast(value, ty.unsigned()) } else { value }, Ty::U64));
        (0..ty.size().div_ceil(4) as u32).map(move |k| (bits >> lit(32 * k)).cast())
    };
    item.iter().flat_map(column).collect()
}

fn from_words(types: &[Ty], mut words: impl Iterator<Item = Val<u32>>) -> Item {
    let column = |&ty: &Ty| {
        let parts = (0..).zip(words.by_ref().take(ty.size().div_ceil(4)));
        let bits = parts.fold(lit(0u64), |bits, (k, word): (u32, _)| bits | word.cast::<u64>() << lit(32 * k)).handle();
        if ty.is_float() { bitcast(cast(bits, ty.unsigned()), ty) } else { cast(bits, ty) }
    };
    types.iter().map(column).collect()
}

/// The first warp of a group.
pub struct LookBack<'a> {
    pub group: &'a Group,
    pub op: &'a Function,
    pub lane: Val<u32>,
    /// The position of the table, and the word that came with it.
    pub table: u32,
    pub room: Val<u64>,
}

impl LookBack<'_> {
    fn combine(&self, left: &Item, right: &Item) -> Item {
        call(self.op, &[&left[..], right].concat())
    }

    fn of_lane(&self, item: &Item, lane: Val<u32>) -> Item {
        from_words(&self.op.result_types(), to_words(item).into_iter().map(|word| self.group.shuffle(word, lane)))
    }

    /// The cell of one word of the total that has this `number` on this `level`. Each level has half the room left.
    fn cell(&self, level: u32, number: Val<u32>, word: usize) -> Val<u64> {
        self.room * wide(word as u32 + 1) - (self.room >> lit(level)) + number.cast::<u64>()
    }

    fn publish(&self, level: u32, number: Val<u32>, total: &Item) {
        for (k, word) in to_words(total).into_iter().enumerate() {
            self.group.publish(
                scratch(self.table, &[Ty::U64])[0],
                self.cell(level, number, k),
                word.cast::<u64>() | lit(1 << 32),
            );
        }
    }

    /// Each lane gets the total of the largest aligned block of lanes that ends with it.
    fn totals(&self, item: Item) -> Item {
        (0..LEVEL_BITS).fold(item, |own, bit| {
            let (left, ones) = (self.of_lane(&own, self.lane - lit(1 << bit)), lit((2 << bit) - 1));
            choose((self.lane & ones).eq(ones), &self.combine(&left, &own), &own)
        })
    }

    /// Folds onto `sum` the aligned blocks that cover the first `count` lanes, largest first.
    fn walk(&self, sum: Item, totals: &Item, count: Val<u32>) -> Item {
        (0..LEVEL_BITS).rev().fold(sum, |sum, bit| {
            let block = self.of_lane(totals, (count & lit(!0 << bit)) - lit(1));
            choose((count & lit(1 << bit)).ne(lit(0)), &self.combine(&sum, &block), &sum)
        })
    }

    /// One thread tells the tiles that follow this one's `total`.
    pub fn announce(&self, total: &Item) {
        self.publish(0, self.group.id().cast(), total);
    }

    /// Takes the `total` that was announced. Even lanes get the prefix before the tile, and odd ones that after it.
    pub fn prefix(&self, init: Item, total: Item) -> Item {
        let (types, tile) = (self.op.result_types(), self.group.id().cast::<u32>());
        let number = |level: u32| tile >> lit(level * LEVEL_BITS);
        let digit = |level: u32| number(level) % lit(WARP);
        let is_needed = |level: u32| ((tile + lit(1)) >> lit(level * LEVEL_BITS)).ne(lit(0));
        let poll = |level: u32| -> Item {
            let cell = |word| self.cell(level, number(level) - digit(level) + self.lane, word);
            (0..words_in(&types))
                .map(|word| self.group.poll(scratch(self.table, &[Ty::U64])[0], cell(word)).handle())
                .collect()
        };
        let arrived = vec![lit(1u64 << 32).handle(); words_in(&types)];
        let first_poll = |level: u32| branch(self.lane.lt(digit(level)).handle(), || poll(level), || arrived.clone());
        let polled: Vec<Item> = (0..super::tiling::tune("FW_PF", EARLY_LEVELS.into()) as u32).map(first_poll).collect();

        let (mut own, mut is_last, mut levels) = (total, lit(true), Vec::new());
        for level in 0..LEVELS {
            is_last &= digit(level).eq(lit(WARP - 1));
            let await_totals = || {
                let polled = polled.get(level as usize).cloned().unwrap_or_else(|| first_poll(level));
                let cells = trace::repeat(&polled, |cells| {
                    let is_missing = |&cell: &Handle| Val::<u64>::from_handle(cell).lt(lit(1 << 32));
                    trace::proceed_while(
                        cells.iter().map(is_missing).fold(lit(false), |any, missing| any | missing).handle(),
                    );
                    poll(level)
                });
                let item = from_words(&types, cells.into_iter().map(|cell| Val::<u64>::from_handle(cell).cast()));
                let totals = self.totals(choose(self.lane.eq(digit(level)), &own, &item));
                let all = self.of_lane(&totals, lit(WARP - 1));
                when(is_last & self.lane.eq(lit(0)), || self.publish(level + 1, number(level) / lit(WARP), &all));
                [totals, all].concat()
            };
            let mut totals = branch(is_needed(level).handle(), await_totals, || own.repeat(2));
            own = totals.split_off(types.len());
            levels.push((level, totals));
        }
        let tiles = tile + (self.lane & lit(1));
        levels.into_iter().rev().fold(init, |sum, (level, totals)| {
            let count = (tiles >> lit(level * LEVEL_BITS)) % lit(WARP);
            branch(is_needed(level).handle(), || self.walk(sum.clone(), &totals, count), || sum.clone())
        })
    }
}
