//! The map skeleton.

use foldwork_core::internal::{Form, Kernel};

use super::Skeleton;
use super::source::{Source, Tile};
use super::tiling::Tiling;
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
        source.each(group, &Tile::of(group, tiling, len), drop);
    });
    Skeleton::new(vec![entry], move |host| host.start(0, tiling.cover(host.len()), &[host.len()], &[]))
}
