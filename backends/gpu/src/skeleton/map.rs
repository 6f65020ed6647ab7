//! The map skeleton. Full tiles use wide, unguarded accesses; the last tile goes an element at a time.

use foldwork_core::internal::Kernel;
use foldwork_core::internal::ir::Cost;

use super::{Elements, Tile, Tiling, either, for_each, when};
use crate::Target;
use crate::kernel::Entry;

/// The bytes that each thread loads and stores.
const THREAD_BYTES: u64 = 96;
const MAX_ROUNDS: u32 = 4;

pub fn entry(kernel: &Kernel, elements: &Elements, target: &Target) -> Entry {
    let tiling = Tiling::new(elements, Cost::default(), super::tiling::tune("FW_MB", THREAD_BYTES), MAX_ROUNDS, target);
    Entry::trace("map_elements", tiling.threads, tiling.tile(), kernel.guarded, |group| {
        let (thread, tile) = (group.thread_id(), Tile::of(group, tiling));
        let one = |position| drop(elements.one(group, tile.index(position)));
        if tiling.tile() == tiling.threads {
            return when(thread.lt(tile.filled), || one(thread));
        }
        either(
            tile.is_full,
            || drop(elements.at(group, &tile.runs(thread, tiling), tiling.run)),
            || for_each(thread, tile.filled, tiling.threads, one),
        );
    })
}
