//! Skeletons: how the threads share out a kernel's work, and feed its tapes.
//!
//! They uphold the rule of [`HostMemory::column`]: the tasks of one phase write different cells, and read none that
//! another task of that phase writes.

mod band;
mod chain;
mod contract;
mod distribute;
mod feed;
mod filter;
mod fold;
mod fold_across;
mod map;
mod pieces;
pub mod relay;
mod scan;
mod small_products;
mod sort_rows;
pub mod steps;
mod tally;
mod tree;
mod window;

use std::ops::Range;

use feed::Feed;
use foldwork_core::internal::ir::Ty;
use foldwork_core::internal::{Extent, Form, Kernel, Launch, Program};
use foldwork_core::{Device, Error, Result};

use crate::lanes::InstructionSet;
use crate::machine::{Arg, Bindings, Fault, Machine};
use crate::memory::{Column, HostMemory, columns};
use crate::streaming;
use crate::tape::Tape;
use crate::tasks::{even_task_len, few_task_len};

/// The items that a task holds at once, where the skeleton has no reason for another number.
const BATCH: usize = 1024;

pub struct Lowered {
    inputs: Vec<Ty>,
    outputs: Vec<Ty>,
    /// The outputs that are as long as the pass, and are written in order and never read.
    sequential: Range<usize>,
    feed: Feed,
    work: u64,
    skeleton: Box<dyn Skeleton>,
}

trait Skeleton: Send + Sync {
    fn run(&self, pass: &Pass) -> Result<(), Stop>;
}

/// Why a pass did not finish.
enum Stop {
    Fault(Fault),
    Error(Error),
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

/// One launch, as a skeleton sees it.
struct Pass<'a> {
    device: &'a Device,
    len: usize,
    extent: Extent,
    /// In a chain it is a part of a launch. These are the numbers of its first element and its first row there.
    origin: [usize; 2],
    /// If its streams are in the cache already, how far on the next part is, which it can fetch meanwhile.
    ahead: Option<usize>,
    bindings: &'a Bindings<'a>,
    feed: &'a Feed,
    /// The inputs whose cell for each row a `finish` takes last.
    earlier: &'a [usize],
    /// The work of one element, with its share of the skeleton's.
    work: u64,
}

impl Pass<'_> {
    fn machine<'a>(&'a self, tape: &'a Tape) -> Machine<'a> {
        Machine::new(tape, self.bindings)
    }

    /// The outputs of the kernel's form.
    fn results(&self) -> &[Column] {
        &self.bindings.outputs[self.feed.stores..]
    }

    /// How many elements make a task, where any number will do.
    fn task_len(&self) -> usize {
        if self.feed.has_loops { few_task_len(self.len, self.work) } else { even_task_len(self.len, self.work) }
    }

    /// The inputs that are the items, if those are only copied.
    fn copied_inputs(&self) -> Option<Vec<Column>> {
        Some(self.feed.copied.as_ref()?.iter().map(|&input| self.bindings.inputs[input].from(self.origin[0])).collect())
    }

    /// Sets the first `count` rows of `columns` to the parameters at `init`.
    fn fill(&self, columns: &[Column], count: usize, init: &[u32]) {
        columns.iter().zip(init).for_each(|(to, &position)| to.fill(count, self.bindings.params[position as usize]));
    }

    /// Runs `finish` on `count` rows of `values`, and stores its results from `start` on.
    fn finish(
        &self,
        finish: &mut Machine,
        start: usize,
        count: usize,
        values: impl Iterator<Item = Column>,
    ) -> Result<(), Fault> {
        let start = self.origin[1] + start;
        let earlier = self.earlier.iter().map(|&input| self.bindings.inputs[input].from(start));
        finish.run(
            count,
            [Arg::Counting(start)].into_iter().chain(values.chain(earlier).map(Arg::Lanes)),
            crate::memory::from_row(self.results(), start),
        )
    }
}

impl Lowered {
    pub fn new(kernel: &Kernel, set: InstructionSet) -> Self {
        let skeleton: Box<dyn Skeleton> = match &kernel.form {
            Form::Map(Some(interior)) => Box::new(window::Windows::new(interior, kernel.stores, set)),
            Form::Map(None) | Form::Write(_) => Box::new(map::Map),
            Form::Spread(count) => Box::new(map::Spread(*count)),
            Form::Fold { operator, finish, .. } => Box::new(fold::Fold::new(operator, finish, set)),
            Form::Scan { operator, finish, inclusive, .. } => {
                Box::new(scan::Scan::new(operator, finish, *inclusive, set))
            }
            Form::Handover { teams, then, .. } => {
                Box::new(relay::Relay::new(relay::Route::Handover(*teams), std::slice::from_ref(then), set))
            }
            Form::Relay { legs, then, .. } => Box::new(relay::Relay::new(relay::Route::Legs(legs.clone()), then, set)),
            Form::Chain(chain) => Box::new(chain::Chain::new(chain, set)),
            Form::List { .. } | Form::Slide(_) | Form::Resident(_) | Form::Loop => {
                unreachable!("the CPU does not offer this form")
            }
            Form::Steps(steps) => Box::new(steps::Tiles::new(steps, set)),
            Form::Filter => Box::new(filter::Filter::new(kernel, set)),
            Form::Tally(ops) => Box::new(tally::Tally(ops.clone())),
            Form::Distribute { digit, finish, .. } => Box::new(distribute::Distribute::new(digit, finish, set)),
            Form::SortRows { finish } => Box::new(sort_rows::SortRows(Tape::new(finish, &[], set))),
            Form::Contract(contraction) => Box::new(contract::Contract::new(contraction, set)),
        };
        let columns = (kernel.feed.streams.len() + kernel.feed.function.body.results.len()) as u64;
        let work = kernel.functions().fold(columns, |work, function| work.saturating_add(function.cost().work));
        let feed = Feed::new(&kernel.feed, kernel.stores, set);
        let outputs = kernel.outputs();
        let sequential = match &kernel.form {
            Form::Scan { .. } => 0..outputs.len(),
            Form::Chain(chain) if let Some(last) = chain.stages.last() => {
                let first = outputs.len() - last.outputs.iter().flatten().count();
                first..first + last.outputs[..last.stores].iter().flatten().count()
            }
            _ => 0..kernel.stores,
        };
        Self { inputs: kernel.inputs.clone(), outputs, sequential, feed, work, skeleton }
    }
}

impl Program for Lowered {
    fn run(&self, launch: &Launch) -> Result<()> {
        let &Launch { device, len, extent, params, .. } = launch;
        device.count_launch();
        // SAFETY: the buffers outlive the launch. Nothing writes its inputs any more, it has its outputs to itself,
        // and the fault cell belongs to a run of a plan, whose launches follow one another.
        let (inputs, mut outputs, faults) = unsafe {
            let faults = launch.faults.map(|(cell, first_code)| (HostMemory::of(cell.memory()).column(4), first_code));
            (columns(launch.inputs, &self.inputs), columns(launch.outputs, &self.outputs), faults)
        };
        if faults.is_some_and(|(cell, _)| cell.get(0) != Some(0u32)) {
            return Ok(());
        }
        let sequential = &mut outputs[self.sequential.clone()];
        if sequential.iter().map(|column| column.size * len).sum::<usize>() >= streaming::MIN_BYTES {
            // SAFETY: the skeletons write such outputs only in tasks, from their own tables and registers.
            sequential.iter_mut().for_each(|column| *column = unsafe { column.streamed() });
        }
        let (bindings, feed, work) = (&Bindings { params, inputs, outputs }, &self.feed, self.work);
        match self.skeleton.run(&Pass {
            device,
            len,
            extent,
            origin: [0; 2],
            ahead: None,
            bindings,
            feed,
            earlier: &[],
            work,
        }) {
            Ok(()) => {}
            Err(Stop::Error(error)) => return Err(error),
            Err(Stop::Fault(Fault(site))) => {
                let (cell, first_code) = faults.expect("a kernel with checks is guarded");
                cell.set(0, first_code + site);
            }
        }
        Ok(())
    }
}
