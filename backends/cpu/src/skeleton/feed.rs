//! Computes consecutive elements, reading their streams where they lie.

use foldwork_core::internal::ir::Ty;
use foldwork_core::internal::{self as kernel, Index};

use super::Pass;
use crate::lanes::InstructionSet;
use crate::machine::{Arg, Fault, Machine};
use crate::memory::{Column, from_row};
use crate::tape::Tape;

pub struct Feed {
    tape: Tape,
    indices: Vec<Index>,
    /// Each stream, and whether it is the furthest ahead in its input.
    streams: Vec<(usize, Index, bool)>,
    pub stores: usize,
    /// The types of the results that are not stored.
    pub item: Vec<Ty>,
    /// The inputs that are the item, if it is only copied from them.
    pub copied: Option<Vec<usize>>,
}

impl Feed {
    pub fn new(feed: &kernel::Feed, stores: usize, set: InstructionSet) -> Self {
        let row: Vec<usize> = feed.indices.iter().position(|&index| index == Index::Row).into_iter().collect();
        let stream = |&(input, at): &(u32, Index)| {
            let leads = !feed.streams.iter().any(|&(other, further)| other == input && further > at);
            (input as usize, at, leads && at != Index::Column)
        };
        let (body, streams) =
            (&feed.function.body, feed.function.body.args[feed.indices.len()..].iter().zip(&feed.streams));
        let input = |id| {
            streams
                .clone()
                .find(|&(arg, &(_, at))| arg == id && at == Index::Own)
                .map(|(_, &(input, _))| input as usize)
        };
        Self {
            copied: body
                .results
                .iter()
                .map(input)
                .collect::<Option<_>>()
                .filter(|_| stores == 0 && body.stmts.is_empty()),
            tape: Tape::new(&feed.function, &row, set),
            indices: feed.indices.clone(),
            streams: feed.streams.iter().map(stream).collect(),
            stores,
            item: feed.function.result_types().split_off(stores),
        }
    }

    /// Whether a run of elements may cross from one row to the next.
    pub fn is_flat(&self) -> bool {
        self.indices.len() == 1
    }

    pub fn start<'a>(&'a self, pass: &'a Pass) -> Feeder<'a> {
        Feeder { feed: self, pass, machine: pass.machine(&self.tape) }
    }
}

/// One thread's way to run a [`Feed`].
pub struct Feeder<'a> {
    feed: &'a Feed,
    pass: &'a Pass<'a>,
    machine: Machine<'a>,
}

impl Feeder<'_> {
    /// Computes `count` elements from `start` on: stores what is stored, and writes the rest to `items`.
    pub fn run(&mut self, start: usize, count: usize, items: impl IntoIterator<Item = Column>) -> Result<(), Fault> {
        let width = self.pass.shape[1].max(1);
        let first = |index| match index {
            Index::Row => start / width,
            Index::Column => start % width,
            _ => start,
        };
        self.run_from(first, count, items)
    }

    /// [`Self::run`], given the `first` value of each index.
    pub fn run_from(
        &mut self,
        first: impl Fn(Index) -> usize,
        count: usize,
        items: impl IntoIterator<Item = Column>,
    ) -> Result<(), Fault> {
        let (Feed { indices, streams, stores, .. }, bindings) = (self.feed, &self.pass.bindings);
        let index = |&index: &Index| {
            if index == Index::Row { Arg::Same(first(index) as u64) } else { Arg::Counting(first(index)) }
        };
        let stream = |&(input, at, leads): &(usize, Index, bool)| {
            let column = bindings.inputs[input].from(first(at));
            if leads { Arg::Stream(column) } else { Arg::Lanes(column) }
        };
        let results = from_row(&bindings.outputs[..*stores], first(Index::Own)).chain(items);
        self.machine.run(count, indices.iter().map(index).chain(streams.iter().map(stream)), results)
    }
}
