//! The map skeleton. Full tiles use wide, unguarded accesses; the last tile goes an element at a time.

use foldwork_core::internal::trace::{either, when};
use foldwork_core::internal::{Form, Kernel};
use foldwork_core::lit;

use super::source::{Source, Tile};
use super::tiling::Tiling;
use super::{Skeleton, for_each};
use crate::Target;
use crate::kernel::Entry;

/// The bytes that each thread loads and stores.
const THREAD_BYTES: u64 = 64;

pub fn skeleton(kernel: &Kernel, target: &Target) -> Skeleton {
    let source = Source::of(kernel);
    let mut tiling = Tiling::new(&source, 0, THREAD_BYTES, target);
    // Neighbouring threads should write near each other.
    if let Form::Write(_) = kernel.form {
        (tiling.run, tiling.rounds) = (1, 1);
    }
    let entry = Entry::trace("map_elements", tiling.threads, |group| {
        let [len] = group.words();
        let tile = Tile::of(group, tiling, len);
        let one = |position| drop(source.one(group, tile.at(position)));
        if tiling.tile() == tiling.threads {
            return when(tile.thread.lt(tile.filled), || one(tile.thread));
        }
        let full = || {
            let loaded: Vec<_> = tile.runs().map(|start| source.load(group, tile.at(start), tiling.run)).collect();
            tile.runs().zip(loaded).for_each(|(start, rows)| drop(source.apply(group, tile.at(start), rows)));
        };
        either(tile.is_full(), full, || for_each(tile.thread, tile.filled, lit(tiling.threads), one));
    });
    Skeleton::new(vec![entry], move |host| host.start(0, tiling.cover(host.len()), &[host.len()], &[]))
}
