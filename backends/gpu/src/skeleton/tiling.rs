//! Chooses how many items each thread takes.
//!
//! Cheap elements are bound by memory, and want wide loads with many in flight. Costly ones want a thread each, in
//! small groups, so that one slow element holds up few others.

use foldwork_core::internal::ir::Ty;

use super::bytes_of;
use super::source::Source;
use crate::Target;
use crate::kernel::{VECTOR_BYTES, VECTOR_LANES};

/// Unrolling stops at about this much work for each thread, which also bounds the compile time.
const UNROLLED_WORK: u64 = 512;
pub const THREADS: u32 = 256;
const COSTLY_THREADS: u32 = 64;
/// The registers of a multiprocessor.
const REGISTERS: u32 = 1 << 16;
const MAX_ROUNDS: u32 = 8;

/// A team takes `rounds` stretches, in each of which a thread takes `run` consecutive items. A tree needs all to be powers
/// of two.
#[derive(Clone, Copy)]
pub struct Tiling {
    pub threads: u32,
    pub run: u32,
    pub rounds: u32,
}

/// The greatest power of two that is at most `n`, and at least one.
pub fn floor_power(n: u64) -> u32 {
    1 << n.clamp(1, 1 << 31).ilog2()
}

/// As many threads as are `wanted` and allowed: a power of two.
pub fn threads(wanted: u32, target: &Target) -> u32 {
    floor_power(target.max_threads.min(wanted).into())
}

impl Tiling {
    /// A tiling in which each thread holds about `bytes` bytes. The skeleton adds `extra_work` to each item's.
    pub fn new(source: &Source, extra_work: u64, bytes: u64, target: &Target) -> Self {
        let cost = source.cost();
        let items = floor_power(UNROLLED_WORK / cost.work.max(cost.size).saturating_add(extra_work).max(1));
        let sizes =
            source.streams.iter().map(|(column, _)| column).chain(&source.stores).map(|column| column.ty.size());
        let run = ((VECTOR_BYTES / sizes.clone().max().unwrap_or(1)) as u32).min(VECTOR_LANES).min(items);
        let run_bytes = sizes.sum::<usize>().max(bytes_of(&source.item) / 2) as u64 * u64::from(run);
        let rounds = floor_power(bytes / run_bytes.max(1)).min(items / run).min(MAX_ROUNDS);
        Self { threads: threads(if items == 1 { COSTLY_THREADS } else { THREADS }, target), run, rounds }
    }

    /// The same, without vectors.
    pub fn unaligned(self) -> Self {
        Self { run: 1, rounds: (self.rounds * self.run).min(MAX_ROUNDS), ..self }
    }

    /// The largest tiling within this one whose shared memory, as `bytes` counts it, fits. A tile has two items at
    /// least.
    pub fn shrunk(mut self, target: &Target, bytes: impl Fn(Self) -> usize) -> Self {
        while self.rounds > 1 && bytes(self) > target.shared_bytes {
            self.rounds /= 2;
        }
        while self.threads > 1 && bytes(self) > target.shared_bytes {
            self.threads /= 2;
        }
        Self { rounds: if self.tile() == 1 { 2 } else { self.rounds }, ..self }
    }

    /// How many groups a multiprocessor should keep going, if each thread gets by with this many `registers` while
    /// it holds items of these `types`. Costly or wide items are left all that they want.
    pub fn resident(self, types: &[Ty], registers: u32) -> Option<u32> {
        let is_light = self.run > 1 && self.rounds >= 4 && bytes_of(types) * (self.run * self.rounds) as usize <= 128;
        is_light.then_some((REGISTERS / registers / self.threads).min(8))
    }

    /// The number of runs in a tile.
    pub fn runs(self) -> u32 {
        self.threads * self.rounds
    }

    /// The number of items in a tile.
    pub fn tile(self) -> u32 {
        self.runs() * self.run
    }

    /// The number of tiles that cover `count` items.
    pub fn cover(self, count: u64) -> u64 {
        count.div_ceil(self.tile().into())
    }
}
