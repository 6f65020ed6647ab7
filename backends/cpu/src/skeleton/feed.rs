//! Computes consecutive elements, reading their streams where they lie.
//!
//! Within a row, a view that steps by one is read in place too. Any other is copied to a table, a batch at a time.

use foldwork_core::internal::ir::Ty;
use foldwork_core::internal::{self as kernel, HostView, Index, Strides};

use super::{BATCH, Pass};
use crate::lanes::InstructionSet;
use crate::machine::{Arg, Fault, Machine};
use crate::memory::{Column, Table, from_row, with_width};
use crate::tape::Tape;

/// Shorter rows are copied together, which costs less than a run of the tape for each.
const LONG_ROW: usize = 256;
/// A smaller input is probably in the cache.
const CACHED_BYTES: usize = 512 << 10;

pub struct Feed {
    tape: Tape,
    /// What each argument is.
    args: Vec<Source>,
    arg_types: Vec<Ty>,
    strides: Strides,
    pub has_loops: bool,
    pub stores: usize,
    stored_types: Vec<Ty>,
    /// The types of the results that are not stored.
    pub item: Vec<Ty>,
    /// The inputs that are the item, if it is only copied from them.
    pub copied: Option<Vec<usize>>,
}

#[derive(Clone, Copy)]
struct Source {
    at: Index,
    /// The input that is read there. Without one, the argument is the index itself.
    input: Option<usize>,
    /// Whether it is the furthest ahead in its input.
    leads: bool,
}

impl Feed {
    pub fn new(feed: &kernel::Feed, stores: usize, set: InstructionSet) -> Self {
        let stream = |&(input, at): &(u32, Index)| {
            let is_ahead = |&(other, further): &(u32, Index)| other == input && further > at;
            Source {
                at,
                input: Some(input as usize),
                leads: matches!(at, Index::Strided(_)) || !feed.streams.iter().any(is_ahead),
            }
        };
        let indices = feed.indices.iter().map(|&at| Source { at, input: None, leads: false });
        let args: Vec<Source> = indices.chain(feed.streams.iter().map(stream)).collect();
        let body = &feed.function.body;
        let input =
            |id| body.args.iter().zip(&args).find(|&(arg, source)| arg == id && source.at == Index::Own)?.1.input;
        Self {
            copied: body
                .results
                .iter()
                .map(input)
                .collect::<Option<_>>()
                .filter(|_| stores == 0 && body.stmts.is_empty()),
            tape: Tape::new(&feed.function, &[], set),
            args,
            arg_types: feed.function.arg_types(),
            strides: feed.strides.clone(),
            has_loops: feed.function.cost().has_loops,
            stores,
            stored_types: feed.function.result_types()[..stores].to_vec(),
            item: feed.function.result_types().split_off(stores),
        }
    }

    /// The types of the arguments, and then those of the stored results.
    pub fn column_types(&self) -> Vec<Ty> {
        [&self.arg_types[..], &self.stored_types].concat()
    }

    /// For each argument that is used, its index and the input that is read there, if any.
    pub fn sources(&self, pass: &Pass) -> impl Iterator<Item = Option<(Index, Option<Column>)>> {
        let source = |source: &Source| (source.at, source.input.map(|input| pass.bindings.inputs[input]));
        self.args.iter().zip(&self.tape.args).map(move |(arg, place)| place.map(|_| source(arg)))
    }

    pub fn start<'a>(&'a self, pass: &'a Pass) -> Feeder<'a> {
        let views: Vec<_> =
            (0..self.strides.views.len()).map(|view| self.strides.on_host(view, pass.bindings.params)).collect();
        let table = (!views.is_empty()).then(|| Table::local(&self.arg_types, BATCH));
        Feeder { feed: self, pass, machine: pass.machine(&self.tape), views, table, args: Vec::new() }
    }
}

/// One thread's way to run a [`Feed`].
pub struct Feeder<'a> {
    feed: &'a Feed,
    pass: &'a Pass<'a>,
    machine: Machine<'a>,
    views: Vec<HostView>,
    /// If there are views, a column for each argument.
    table: Option<Table>,
    args: Vec<Arg>,
}

/// The argument whose index rises by one from `first`.
fn consecutive(pass: &Pass, source: Source, first: usize) -> Arg {
    match source.input.map(|input| pass.bindings.inputs[input]) {
        None => Arg::Counting(first),
        Some(column) if source.leads && column.len() * column.size > CACHED_BYTES => Arg::Stream(column.from(first)),
        Some(column) => Arg::Lanes(column.from(first)),
    }
}

/// Copies `count` elements of `view`, from `start` on, to `to`. Without an `input` they are its positions.
fn gather(view: &HostView, input: Option<Column>, start: usize, count: usize, to: Column) {
    let step = view.step;
    let Some(input) = input else {
        return view.each_row(start, count, |done, first, len| {
            (0..len).for_each(|k| to.set(done + k, first.wrapping_add(k.wrapping_mul(step))));
        });
    };
    with_width!(to.size, T => view.each_row(start, count, |done, first, len| {
        to.from(done).copy_stepping::<T>(input, first, step as isize, len);
    }));
}

impl Feeder<'_> {
    /// Computes `count` elements from `start` on: stores what is stored, and writes the rest to `items`.
    pub fn run(&mut self, start: usize, count: usize, items: impl IntoIterator<Item = Column>) -> Result<(), Fault> {
        if self.views.is_empty() {
            return self.run_from(|_| start, count, items);
        }
        let items: Vec<Column> = items.into_iter().collect();
        let mut done = 0;
        while done < count {
            done += self.run_some(start + done, count - done, from_row(&items, done))?;
        }
        Ok(())
    }

    /// [`Self::run`] for a feed without views, given the `first` value of each index.
    pub fn run_from(
        &mut self,
        first: impl Fn(Index) -> usize,
        count: usize,
        items: impl IntoIterator<Item = Column>,
    ) -> Result<(), Fault> {
        let (Feed { args, stores, .. }, pass) = (self.feed, self.pass);
        let results = from_row(&pass.bindings.outputs[..*stores], first(Index::Own)).chain(items);
        self.machine.run(count, args.iter().map(|&source| consecutive(pass, source, first(source.at))), results)
    }

    /// Applies the feed's function to `count` rows of `args`.
    pub fn run_on(&mut self, count: usize, args: &[Column], results: &[Column]) -> Result<(), Fault> {
        self.machine.run(count, from_row(args, 0).map(Arg::Lanes), from_row(results, 0))
    }

    /// Computes up to `most` elements from `start` on, and returns how many.
    fn run_some(&mut self, start: usize, most: usize, items: impl Iterator<Item = Column>) -> Result<usize, Fault> {
        let (Feed { args, stores, tape, .. }, pass) = (self.feed, self.pass);
        let rest_of_row = |view: &HostView| view.period(0) - start % view.period(0);
        let is_in_place = |view: &HostView| view.step <= 1 && view.period(0) >= LONG_ROW;
        let limit = |view: &HostView| if is_in_place(view) { rest_of_row(view) } else { BATCH };
        let count = self.views.iter().map(limit).fold(most, usize::min);

        self.args.clear();
        let table = self.table.as_deref().expect("there are views");
        for ((&source, place), &room) in args.iter().zip(&tape.args).zip(table) {
            let input = source.input.map(|input| pass.bindings.inputs[input]);
            self.args.push(match source.at {
                _ if place.is_none() => Arg::Same(0),
                Index::Strided(view) => match &self.views[view as usize] {
                    view if !is_in_place(view) => {
                        gather(view, input, start, count, room);
                        Arg::Lanes(room)
                    }
                    view if view.step == 1 => consecutive(pass, source, view.position(start)),
                    view => {
                        Arg::Same(input.map_or(view.position(start) as u64, |input| input.word(view.position(start))))
                    }
                },
                _ => consecutive(pass, source, start),
            });
        }
        let results = from_row(&pass.bindings.outputs[..*stores], start).chain(items);
        self.machine.run(count, self.args.iter().copied(), results).map(|()| count)
    }
}
