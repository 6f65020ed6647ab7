//! Chooses how many items each thread takes.
//!
//! Cheap elements are bound by memory, and want wide loads with many in flight. Costly ones want a thread each, in
//! small groups, so that one slow element holds up few others.

use foldwork_core::internal::ir::Cost;

use super::Elements;
use crate::Target;
use crate::kernel::{VECTOR_BYTES, VECTOR_LANES};

/// Unrolling stops at about this much work for each thread, which also bounds the compile time.
const UNROLLED_WORK: u64 = 512;

/// A group takes `rounds` stretches, in each of which a thread takes `run` consecutive items. All are powers of two.
#[derive(Clone, Copy)]
pub struct Tiling {
    pub threads: u32,
    pub run: u32,
    pub rounds: u32,
}

/// The greatest power of two that is at most `n`, and at least one.
fn floor_power(n: u64) -> u32 {
    1 << n.clamp(1, 1 << 31).ilog2()
}

pub fn tune(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |v| v.parse().unwrap())
}

impl Tiling {
    /// A tiling in which each thread moves about `bytes` bytes, in no more than `max_rounds` rounds.
    pub fn new(elements: &Elements, per_item: Cost, bytes: u64, max_rounds: u32, target: &Target) -> Self {
        let cost = elements.function.map_or(Cost::default(), |function| function.cost());
        let work = cost.work.max(cost.size).saturating_add(per_item.work);
        let items = floor_power(UNROLLED_WORK / work.max(1));
        let sizes = elements.streams.iter().chain(&elements.stores).map(|column| column.ty.size());
        let run = ((VECTOR_BYTES / sizes.clone().max().unwrap_or(1)) as u32).min(VECTOR_LANES).min(items);
        let run_bytes = sizes.sum::<usize>() as u64 * u64::from(run);
        let rounds = floor_power(bytes / run_bytes.max(1)).min(items / run).min(max_rounds);
        let threads =
            floor_power(target.max_threads.into())
                .min(if items == 1 { tune("FW_HT", 128) } else { tune("FW_T", 256) } as u32);
        Self { threads, run, rounds }
    }

    /// The number of items that a group takes.
    pub fn tile(self) -> u32 {
        self.threads * self.run * self.rounds
    }
}
