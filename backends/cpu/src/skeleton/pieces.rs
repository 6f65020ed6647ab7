//! Runs a feed without views on short stretches of elements. Their streams are copied together, so that they fill the lanes.

use std::ops::Range;

use foldwork_core::internal::Index;

use super::feed::Feeder;
use super::{BATCH, Feed, Pass};
use crate::machine::Fault;
use crate::memory::{Table, with_width};

/// A stretch of this many elements is worth a run of its own.
const LONG: usize = 128;

/// For the first element of a stretch, `indices` gives the value of each of the feed's indices.
pub struct Pieces<'a, F> {
    feed: &'a Feed,
    pass: &'a Pass<'a>,
    indices: F,
    feeder: Option<Feeder<'a>>,
    /// The stretches that wait, and their elements in all.
    waiting: Vec<Range<usize>>,
    count: usize,
    /// A column for each argument, and then for each stored result.
    table: Option<Table>,
}

impl<'a, F: Fn(usize) -> G, G: Fn(Index) -> usize> Pieces<'a, F> {
    pub fn new(feed: &'a Feed, pass: &'a Pass, indices: F) -> Self {
        Self { feed, pass, indices, feeder: None, waiting: Vec::new(), count: 0, table: None }
    }

    /// Computes and stores these `elements` now.
    pub fn run(&mut self, elements: Range<usize>) -> Result<(), Fault> {
        let feeder = self.feeder.get_or_insert_with(|| self.feed.start(self.pass));
        feeder.run_from((self.indices)(elements.start), elements.len(), [])
    }

    /// The same, by the next [`flush`](Self::flush).
    #[inline]
    pub fn push(&mut self, elements: Range<usize>) -> Result<(), Fault> {
        if elements.len() >= LONG {
            return self.run(elements);
        } else if self.count + elements.len() > BATCH {
            self.flush()?;
        }
        self.count += elements.len();
        if !elements.is_empty() {
            self.waiting.push(elements);
        }
        Ok(())
    }

    pub fn flush(&mut self) -> Result<(), Fault> {
        let (Self { feed, pass, .. }, count) = (&*self, self.count);
        if count == 0 {
            return Ok(());
        }
        let (feed, pass) = (*feed, *pass);
        let table = self.table.take().filter(|table| table[0].has(count));
        let table = self
            .table
            .insert(table.unwrap_or_else(|| Table::local(&feed.column_types(), count.next_multiple_of(LONG))));
        let (args, results) = table.split_at(table.len() - feed.stores);
        let firsts = Vec::from_iter(self.waiting.iter().map(|elements| (self.indices)(elements.start)));
        for ((index, input), &room) in feed.sources(pass).zip(args).filter_map(|(source, room)| source.zip(Some(room)))
        {
            let mut done = 0;
            with_width!(room.size, T => for (elements, first) in self.waiting.iter().zip(&firsts) {
                match input {
                    Some(input) => room.from(done).copy_short::<T>(input.from(first(index)), elements.len()),
                    None => (0..elements.len()).for_each(|k| room.set(done + k, first(index) + k)),
                }
                done += elements.len();
            });
        }
        self.feeder.get_or_insert_with(|| feed.start(pass)).run_on(count, args, results)?;
        for (output, from) in pass.bindings.outputs.iter().zip(results) {
            let mut done = 0;
            with_width!(from.size, T => for elements in &self.waiting {
                output.from(elements.start).copy_short::<T>(from.from(done), elements.len());
                done += elements.len();
            });
        }
        self.waiting.clear();
        self.count = 0;
        Ok(())
    }
}
