//! The map skeleton.

use foldwork_core::internal::{Form, Kernel};

use super::Skeleton;
use super::source::{Source, Tile};
use super::tiling::{THREADS, Tiling, threads};
use crate::Target;
use crate::kernel::Entry;

/// The bytes that each thread loads and stores.
const THREAD_BYTES: u64 = 64;
/// A GPU starts groups more slowly than the smallest ones get through elements of this much work.
const MODERATE_WORK: u64 = 512;
const WRITE_ROUNDS: u32 = 4;

pub fn skeleton(kernel: &Kernel, target: &Target) -> Skeleton {
    let source = Source::of(kernel);
    let mut tiling = Tiling::new(&source, 0, THREAD_BYTES, target);
    let cost = source.cost();
    let is_moderate = !cost.has_loops && cost.work.max(cost.size) <= MODERATE_WORK;
    if is_moderate && tiling.threads < threads(THREADS, target) {
        tiling = Tiling { threads: threads(THREADS / 2, target), run: 2, rounds: 1 };
    }
    // Neighbouring threads should write near each other.
    if let Form::Write(_) = kernel.form {
        (tiling.run, tiling.rounds) = (1, if is_moderate { tiling.unaligned().rounds.min(WRITE_ROUNDS) } else { 1 });
    }
    let entry = Entry::trace("map_elements", tiling.threads, |group| {
        let [len] = group.words();
        source.each(group, &Tile::of(group, tiling, len), drop);
    });
    // Left to itself, the compiler saves registers by waiting for each read of a loop before it starts the next.
    let resident = (cost.has_loops && cost.has_reads).then_some(1);
    Skeleton::new(vec![Entry { resident, ..entry }], move |host| {
        host.start(0, tiling.cover(host.len()), &[host.len()], &[])
    })
}
