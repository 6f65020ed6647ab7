//! The skeletons for several steps of a loop in one pass. A group holds its tile whole, or [marches](march) through it.

mod choose;
mod march;
mod patch;

pub use choose::choose;
use foldwork_core::internal::trace::{Handle, branch};
use foldwork_core::internal::{Kernel, Steps, TileShape};
use foldwork_core::{Val, lit};
use patch::{Exchange, Patch};

use super::source::Source;
use super::{Item, Skeleton, fold_through, results, split};
use crate::Target;
use crate::kernel::{Entry, Workgroup};

/// A multiprocessor has registers for this many of these threads.
const RESIDENT_THREADS: u32 = 512;

/// Takes a whole tile through the steps up to the `last`.
fn take_steps(group: &Workgroup, kernel: &Kernel, steps: &Steps, last: Val<u64>, target: &Target) {
    let exchanges = Exchange::all(steps, steps.tile);
    let patch = Patch::new(group, steps, &exchanges);
    let fields = patch.load(&Source::of(kernel));
    let advance = |is_inside: Val<bool>| {
        let goes_on =
            |all: &[Handle]| steps.stop.map_or(lit(true), |stop| !Val::from_handle(split(all, &fields)[stop][0]));
        let step = |_, all: Item| {
            let mut columns = split(&all, &fields);
            (0..steps.sweeps.len()).for_each(|sweep| patch.sweep(sweep, &mut columns, is_inside));
            steps.next.iter().flat_map(|&column| columns[column as usize].clone()).collect()
        };
        fold_through(last, fields.concat(), goes_on, step).1
    };
    // A branch within the loop costs moves. Only NVIDIA's compilers are trusted with one around its barriers.
    let last = match target.is_nvidia {
        true => branch(patch.is_inside().handle(), || advance(lit(true)), || advance(lit(false))),
        false => advance(patch.is_inside()),
    };
    patch.store(&results(kernel), &split(&last, &fields));
}

/// The same tile, in no more threads than `target` allows. Only the compiler knows that limit, after the tile is chosen.
fn recut(mut tile: TileShape, target: &Target) -> TileShape {
    for axis in 0..3 {
        while tile.threads[axis] > 1 && tile.threads.iter().product::<u32>() > target.max_threads {
            (tile.threads[axis], tile.patch[axis]) = (tile.threads[axis] / 2, tile.patch[axis] * 2);
        }
    }
    tile
}

pub fn skeleton(kernel: &Kernel, steps: &Steps, target: &Target) -> Skeleton {
    let steps = Steps { tile: recut(steps.tile, target), ..steps.clone() };
    let (tile, threads) = (steps.tile, steps.tile.threads.iter().product::<u32>());
    let entry = Entry::trace(if tile.stages > 0 { "march" } else { "take_steps" }, threads, |group| {
        let [.., last] = group.words::<16>();
        match tile.stages {
            0 => take_steps(group, kernel, &steps, last, target),
            _ => march::march(group, kernel, &steps, last),
        }
    });
    Skeleton::new(vec![Entry { resident: Some(RESIDENT_THREADS.div_ceil(threads)), ..entry }], move |host| {
        let (shape, depth) = (host.extent().grid(), host.depth());
        let covers = steps.cover(tile, shape, depth as usize).expect("a tile suits the depth that it was chosen for");
        let wrapped_lead = [0, 1, 2].map(|axis| shape[axis] - covers[axis].lead % shape[axis]);
        let counts = covers.map(|cover| cover.count);
        let words = [shape, covers.map(|cover| cover.lead), wrapped_lead, covers.map(|cover| cover.owned), counts];
        let words = Vec::from_iter(words.into_iter().flatten().map(|word| word as u64).chain([depth - 1]));
        host.start(0, counts.iter().product::<usize>() as u64, &words, &[])
    })
}
