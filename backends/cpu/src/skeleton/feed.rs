//! Computes consecutive elements, reading their streams where they lie.
//!
//! Within a row, a view that steps by one is read in place too. Any other is copied to a table, a batch or a
//! [band](super::band) at a time.

use foldwork_core::internal::ir::Ty;
use foldwork_core::internal::{self as kernel, Crossing, HostView, Index, Step, Strided, Strides};

use super::band::{self, Band};
use super::{BATCH, Pass};
use crate::lanes::InstructionSet;
use crate::machine::{Arg, Fault, Machine};
use crate::memory::{Column, Table, from_row, with_width};
use crate::tape::Tape;

/// Shorter rows are copied together, which costs less than a run of the tape for each.
const LONG_ROW: usize = 256;

pub struct Feed {
    tape: Tape,
    /// If some views stay along their rows, the tape for long rows, in which those are uniform.
    along_rows: Option<Tape>,
    /// What each argument is.
    args: Vec<Source>,
    arg_types: Vec<Ty>,
    strides: Strides,
    pub has_loops: bool,
    /// What an element reads at its own index, and stores.
    pub bytes: usize,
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
        let (has_loops, staying) = (
            feed.function.cost().has_loops,
            Vec::from_iter((0..args.len()).filter(
                |&k| matches!(args[k].at, Index::Strided(view) if feed.strides.views[view as usize].step == Step::Stay),
            )),
        );
        let own = body.args.iter().zip(&args).filter(|(_, source)| source.input.is_some() && source.at == Index::Own);
        let bytes = own.map(|(id, _)| id).chain(&body.results[..stores]).map(|&id| feed.function.ty(id).size()).sum();
        Self {
            bytes,
            copied: body
                .results
                .iter()
                .map(input)
                .collect::<Option<_>>()
                .filter(|_| stores == 0 && body.stmts.is_empty()),
            tape: Tape::new(&feed.function, &[], set),
            along_rows: (!staying.is_empty() && !has_loops).then(|| Tape::new(&feed.function, &staying, set)),
            args,
            arg_types: feed.function.arg_types(),
            strides: feed.strides.clone(),
            has_loops,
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
        let period = self.strides.crossing.map(|at| views[at.view].period(at.level));
        let level = |(view, strided): (&HostView, &Strided)| {
            (0..)
                .map(|level| (level, view.period(level)))
                .find(|&(_, own)| Some(own) >= period)
                .filter(|_| strided.crosses)
        };
        let levels = views.iter().zip(&self.strides.views).map(|view| Some(level(view)?.0)).collect();
        let are_rows_long = views.iter().all(|view| view.step != 0 || is_in_place(view));
        let tape = self.along_rows.as_ref().filter(|_| are_rows_long).unwrap_or(&self.tape);
        let table = (!views.is_empty()).then(|| Table::local(&self.arg_types, BATCH));
        Feeder {
            feed: self,
            pass,
            machine: pass.machine(tape),
            views,
            levels,
            table,
            args: Vec::new(),
            items: Vec::new(),
            bands: None,
        }
    }

    /// The same for a skeleton that takes the same few columns of one row after another. The feed has `len` elements.
    pub fn start_in_bands<'a>(&'a self, pass: &'a Pass, len: usize) -> Feeder<'a> {
        let bands = |_| (Table::local(&self.arg_types, band::CELLS), vec![Band::default(); self.args.len()], len);
        Feeder { bands: self.crossing_period(pass).map(bands), ..self.start(pass) }
    }

    /// If a view crosses the rows, and a step across them has many elements, their number.
    pub fn crossing_period(&self, pass: &Pass) -> Option<usize> {
        let period = |at: Crossing| self.strides.on_host(at.view, pass.bindings.params).period(at.level);
        self.strides.crossing.map(period).filter(|&period| period >= LONG_ROW / 2)
    }
}

/// One thread's way to run a [`Feed`].
pub struct Feeder<'a> {
    feed: &'a Feed,
    pass: &'a Pass<'a>,
    machine: Machine<'a>,
    views: Vec<HostView>,
    /// For each view that crosses the rows, the level of the period that a step across them takes.
    levels: Vec<Option<usize>>,
    /// If there are views, a column for each argument.
    table: Option<Table>,
    args: Vec<Arg>,
    items: Vec<Column>,
    /// Room for a band of each argument, what each holds, and the length of the views.
    bands: Option<(Table, Vec<Band>, usize)>,
}

fn is_in_place(view: &HostView) -> bool {
    view.step <= 1 && view.period(0) >= LONG_ROW
}

/// The argument whose index rises by one from `first`.
fn consecutive(pass: &Pass, source: Source, first: usize) -> Arg {
    match source.input.map(|input| pass.bindings.inputs[input]) {
        None => Arg::Counting(first),
        Some(column) if source.leads && !column.fits_the_cache() => {
            Arg::Stream(column.from(first), pass.ahead.unwrap_or(column.prefetch_distance()))
        }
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

/// [`gather`] for a view that crosses its own short rows. The whole ones among the elements are copied together.
fn gather_across(view: &HostView, input: Column, start: usize, count: usize, to: Column) {
    let (width, mut done) = (view.period(0), 0);
    while done < count {
        let (flat, rest) = (start + done, count - done);
        let rows =
            if flat.is_multiple_of(width) { rest.min(view.period(1) - flat % view.period(1)) / width } else { 0 };
        let len = if rows > 1 { rows * width } else { rest.min(width - flat % width) };
        match rows > 1 {
            true => band::copy(view, width, input, [flat, width, rows], to.from(done), width),
            false => gather(view, Some(input), flat, len, to.from(done)),
        }
        done += len;
    }
}

impl Feeder<'_> {
    /// Computes `count` elements from `start` on: stores what is stored, and writes the rest to `items`.
    pub fn run(&mut self, start: usize, count: usize, items: impl IntoIterator<Item = Column>) -> Result<(), Fault> {
        let start = self.pass.origin[0] + start;
        if self.views.is_empty() {
            return self.run_from(|_| start, count, items);
        }
        let (mut columns, mut done) = (std::mem::take(&mut self.items), 0);
        columns.clear();
        columns.extend(items);
        while done < count {
            done += self.run_some(start + done, count - done, from_row(&columns, done))?;
        }
        self.items = columns;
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
        let most = if self.bands.is_some() { most.min(band::COLUMNS) } else { most };
        let rest_of_row = |view: &HostView| view.period(0) - start % view.period(0);
        let limit = |view: &HostView| if is_in_place(view) { rest_of_row(view) } else { BATCH };
        let count = self.views.iter().map(limit).fold(most, usize::min);

        self.args.clear();
        let table = self.table.as_deref().expect("there are views");
        for (k, ((&source, place), &room)) in args.iter().zip(&tape.args).zip(table).enumerate() {
            let input = source.input.map(|input| pass.bindings.inputs[input]);
            self.args.push(match source.at {
                _ if place.is_none() => Arg::Same(0),
                Index::Strided(number) => match &self.views[number as usize] {
                    view if let Some(input) = input
                        && let Some(level) = self.levels[number as usize] =>
                    {
                        match &mut self.bands {
                            Some((rooms, bands, len)) => {
                                Arg::Lanes(bands[k].row(view, level, input, [start, count, *len], rooms[k]))
                            }
                            None if level == 0 => {
                                gather_across(view, input, start, count, room);
                                Arg::Lanes(room)
                            }
                            None => {
                                gather(view, Some(input), start, count, room);
                                Arg::Lanes(room)
                            }
                        }
                    }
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
