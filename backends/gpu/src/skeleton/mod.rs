//! Skeletons: how the threads of a GPU share out a kernel's work.
//!
//! Every number in a skeleton is a [`lit`]; what changes between launches arrives as a [`Word`].

mod fold;
mod map;
mod tiling;

use foldwork_core::internal::Kernel;
use foldwork_core::internal::ir::{Function, Ty, keep};
use foldwork_core::internal::trace::{self, Handle};
use foldwork_core::{Result, Val, lit};
use tiling::Tiling;

use crate::Target;
use crate::kernel::{Column, Entry, Global, Group, Space, Word, globals};

/// The columns of one element.
type Item = Vec<Handle>;

/// The functions that run `kernel`: one for a map, and for a fold a second that combines partial results.
pub fn entries(kernel: &Kernel, target: &Target) -> Result<Vec<Entry>> {
    let stream =
        |&input: &u32| Column { space: Space::Global(Global::Input(input)), ty: kernel.inputs[input as usize] };
    let elements = Elements {
        streams: kernel.streams.iter().map(stream).collect(),
        function: Some(&kernel.element),
        stores: globals(Global::Output, &kernel.outputs()[..kernel.stores]),
    };
    let Some(fold) = &kernel.fold else { return Ok(vec![map::entry(kernel, &elements, target)]) };
    let totals =
        Elements { streams: globals(Global::Items, &fold.combine.result_types()), function: None, stores: Vec::new() };
    [("fold_elements", elements), ("fold_totals", totals)]
        .into_iter()
        .map(|(name, elements)| fold::entry(name, kernel, fold, &elements, target))
        .collect()
}

/// Where a skeleton's items come from: it loads the streams, applies the function and stores its first results.
struct Elements<'a> {
    streams: Vec<Column>,
    function: Option<&'a Function>,
    stores: Vec<Column>,
}

impl Elements<'_> {
    /// For each of `starts`, the `count` items from that index on. All the loads are issued before any is used.
    fn at(&self, group: &Group, starts: &[Val<u64>], count: u32) -> Vec<Vec<Item>> {
        let loaded: Vec<_> = starts.iter().map(|&start| group.load(&self.streams, start, count)).collect();
        let Some(function) = self.function else { return loaded };
        let compute = |(&start, rows): (&Val<u64>, Vec<Item>)| {
            let element =
                |(offset, row): (u64, Item)| call(function, &[&[(start + lit(offset)).handle()], &row[..]].concat());
            let results: Vec<Item> = (0..).zip(rows).map(element).collect();
            group.store(&self.stores, start, &results);
            results.into_iter().map(|mut result| result.split_off(self.stores.len())).collect()
        };
        starts.iter().zip(loaded).map(compute).collect()
    }

    fn one(&self, group: &Group, index: Val<u64>) -> Item {
        self.at(group, &[index], 1).remove(0).remove(0)
    }
}

/// A group's part of the index range.
struct Tile {
    start: Val<u64>,
    /// How many of its items exist.
    filled: Val<u32>,
    is_full: Val<bool>,
}

impl Tile {
    fn of(group: &Group, tiling: Tiling) -> Self {
        let size = lit(u64::from(tiling.tile()));
        let start = group.id() * size;
        let rest = group.word(Word::Count) - start;
        Self { start, filled: rest.min(size).cast(), is_full: rest.ge(size) }
    }

    fn index(&self, position: Val<u32>) -> Val<u64> {
        self.start + position.cast::<u64>()
    }

    /// Where each of this thread's runs of consecutive items starts. In each round the group covers one stretch.
    fn runs(&self, thread: Val<u32>, tiling: Tiling) -> Vec<Val<u64>> {
        let first = self.index(thread * lit(tiling.run));
        (0..tiling.rounds).map(|round| first + lit(u64::from(round * tiling.threads * tiling.run))).collect()
    }
}

fn call(function: &Function, args: &[Handle]) -> Item {
    trace::inline(function, args, &mut keep)
}

fn zeros(types: &[Ty]) -> Item {
    types.iter().map(|&ty| trace::constant(ty, 0)).collect()
}

fn either(condition: Val<bool>, then: impl FnOnce(), otherwise: impl FnOnce()) {
    fn arm(body: impl FnOnce()) -> impl FnOnce() -> Item {
        || {
            body();
            Item::new()
        }
    }
    trace::branch(condition.handle(), arm(then), arm(otherwise));
}

fn when(condition: Val<bool>, then: impl FnOnce()) {
    either(condition, then, || ());
}

/// Runs `body` on `start`, `start + step`, ... while they are below `end`.
fn for_each(start: Val<u32>, end: Val<u32>, step: u32, body: impl FnOnce(Val<u32>)) {
    trace::repeat(&[start.handle()], |state| {
        let position = Val::<u32>::from_handle(state[0]);
        trace::proceed_while(position.lt(end).handle());
        body(position);
        vec![(position + lit(step)).handle()]
    });
}
