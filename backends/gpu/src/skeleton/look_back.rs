//! How a tile of a one-pass scan learns its prefix from the tiles before it. It is for CUDA, whose groups start in
//! order, so that those waited for are running.
//!
//! This is the decoupled look-back of Merrill and Garland, but for one thing: theirs takes whichever earlier prefix is
//! ready, which would make the grouping depend on timing.
//!
//! Each tile publishes its total. The last of each 32 also publishes theirs, the last of each 32 of those does
//! likewise, and so on. A warp rebuilds its tile's prefix from those levels in the fixed tree, so timing cannot
//! change the grouping. A total goes in 32-bit words, each beside a flag that says it has arrived.

use foldwork_core::internal::ir::{Function, Ty};
use foldwork_core::internal::trace::{self, Handle, branch, when};
use foldwork_core::internal::{Buffer, Kernel};
use foldwork_core::{Result, Val, lit};

use super::{Host, Item, bytes_of, call, choose, wide};
use crate::kernel::{Column, WARP, Workgroup, temporary};
use crate::watchdog::is_sampled;
use crate::{Dialect, Target};

/// Enough for 2^30 tiles.
const LEVELS: u32 = 6;
const LEVEL_BITS: u32 = WARP.ilog2();
/// The flag beside a word.
const ARRIVED: u64 = 1 << 32;
/// The operator is inlined six times, and a tile waits for it.
const MAX_SIZE: u64 = 128;
const MAX_WORDS: usize = 8;

fn words_in(types: &[Ty]) -> usize {
    types.iter().map(|ty| ty.size().div_ceil(4)).sum()
}

/// Whether a group of `threads` of `kernel` can look back with `op`. Lanes apply it to padding, so it must be total.
pub fn is_possible(kernel: &Kernel, op: &Function, threads: u32, target: &Target) -> bool {
    let is_small = op.cost().size <= MAX_SIZE && (1..=MAX_WORDS).contains(&words_in(&op.result_types()));
    target.dialect == Dialect::Cuda
        && threads >= WARP
        && op.cost().is_total()
        && is_small
        && !is_sampled(kernel, target)
}

/// At least the shared memory that a look back takes, if there is one.
pub fn shared_bytes(types: &[Ty], target: &Target) -> usize {
    let may_look_back = target.dialect == Dialect::Cuda && words_in(types) <= MAX_WORDS;
    if may_look_back { (LEVELS * WARP) as usize * bytes_of(types) } else { 0 }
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
    host.launch().clear(&table[0], table[0].bytes() / 4).map(|()| (table, room))
}

fn to_words(item: &Item) -> Vec<Val<u32>> {
    let column = |&value: &Handle| {
        let ty = value.ty();
        let bits =
            Val::<u64>::from_handle(if ty.is_float() { value.bitcast(ty.unsigned()) } else { value }.cast(Ty::U64));
        (0..ty.size().div_ceil(4) as u32).map(move |k| (bits >> lit(32 * k)).cast())
    };
    item.iter().flat_map(column).collect()
}

fn from_words(types: &[Ty], mut words: impl Iterator<Item = Val<u32>>) -> Item {
    let column = |&ty: &Ty| {
        let parts = (0..).zip(words.by_ref().take(ty.size().div_ceil(4)));
        let bits = parts.fold(lit(0u64), |bits, (k, word): (u32, _)| bits | word.cast::<u64>() << lit(32 * k)).handle();
        if ty.is_float() { bits.cast(ty.unsigned()).bitcast(ty) } else { bits.cast(ty) }
    };
    types.iter().map(column).collect()
}

/// The first warp of a group.
pub struct LookBack<'a> {
    pub group: &'a Workgroup,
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
    fn cell(&self, level: Val<u32>, number: Val<u32>, word: usize) -> Val<u64> {
        self.room * wide(word as u32 + 1) - (self.room >> level) + number.cast::<u64>()
    }

    fn publish(&self, level: Val<u32>, number: Val<u32>, total: &Item) {
        for (k, word) in to_words(total).into_iter().enumerate() {
            self.group.publish(
                temporary(self.table, &[Ty::U64])[0],
                self.cell(level, number, k),
                word.cast::<u64>() | lit(ARRIVED),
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

    /// One thread tells the tiles that follow this one's `total`.
    pub fn announce(&self, total: &Item) {
        self.publish(lit(0), self.number(lit(0)), total);
    }

    /// The number of the total on `level` that holds this tile.
    fn number(&self, level: Val<u32>) -> Val<u32> {
        self.group.id().cast::<u32>() >> (level * lit(LEVEL_BITS))
    }

    /// The cells of this lane's total among the 32 on `level`. Only the lanes before the tile's wait for one.
    fn poll(&self, level: Val<u32>) -> Item {
        let (number, words) = (self.number(level), 0..words_in(&self.op.result_types()));
        let cell = |word| self.cell(level, (number & lit(!(WARP - 1))) + self.lane, word);
        let poll = |word| self.group.poll(temporary(self.table, &[Ty::U64])[0], cell(word)).handle();
        let arrived = || vec![lit(ARRIVED).handle(); words.len()];
        branch(self.lane.lt(number % lit(WARP)).handle(), || words.clone().map(poll).collect(), arrived)
    }

    /// Polls again until all of `cells` have arrived.
    fn awaited(&self, level: Val<u32>, cells: &[Handle]) -> Item {
        let cells = trace::repeat(cells, |cells| {
            let flags = cells.into_iter().map(Val::<u64>::from_handle).fold(lit(ARRIVED), |all, cell| all & cell);
            trace::proceed_while(flags.eq(lit(0)).handle());
            self.poll(level)
        });
        from_words(&self.op.result_types(), cells.into_iter().map(|cell| Val::<u64>::from_handle(cell).cast()))
    }

    /// Fills `blocks` with the [totals](Self::totals) of each level, and publishes what this tile completes.
    fn climb(&self, total: Item, blocks: &[Column]) {
        let (width, after) = (total.len(), self.number(lit(0)) + lit(1));
        trace::repeat(&[vec![lit(0u32).handle()], total, self.poll(lit(0))].concat(), |state| {
            let (level, (own, cells)) = (Val::<u32>::from_handle(state[0]), state[1..].split_at(width));
            trace::proceed_while((after >> (level * lit(LEVEL_BITS))).ne(lit(0)).handle());
            let above = level + lit(1);
            let next = self.poll(above);
            let is_own = self.lane.eq(self.number(level) % lit(WARP));
            let totals = self.totals(choose(is_own, own, &self.awaited(level, cells)));
            self.group.store_row(blocks, level * lit(WARP) + self.lane, &totals);
            let is_last = after.trailing_zeros().ge(above * lit(LEVEL_BITS));
            when(is_last & self.lane.eq(lit(WARP - 1)), || self.publish(above, self.number(above), &totals));
            [vec![above.handle()], self.of_lane(&totals, lit(WARP - 1)), next].concat()
        });
    }

    /// Takes the `total` that was announced. Even lanes get the prefix before the tile, and odd ones that after it.
    pub fn prefix(&self, init: Item, total: Item) -> Item {
        let blocks = self.group.shared(&self.op.result_types(), LEVELS * WARP);
        self.climb(total, &blocks);
        self.group.warp_barrier();
        // Each bit of the count of tiles is an aligned block of them.
        let tiles = self.number(lit(0)) + (self.lane & lit(1));
        let mut last = trace::repeat(&[vec![lit(0u32).handle()], init].concat(), |state| {
            let done = Val::<u32>::from_handle(state[0]);
            trace::proceed_while(done.ne(tiles).handle());
            let bit = lit(31) - (tiles - done).leading_zeros();
            let (level, done) = (bit / lit(LEVEL_BITS), done + (lit(1u32) << bit));
            let lane = (done >> (level * lit(LEVEL_BITS))) % lit(WARP) - lit(1);
            let block = self.group.load_row(&blocks, level * lit(WARP) + lane);
            [vec![done.handle()], self.combine(&state[1..].to_vec(), &block)].concat()
        });
        last.split_off(1)
    }
}
