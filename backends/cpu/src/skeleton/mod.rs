//! Skeletons: how the threads share out a kernel's work, and feed its tapes.
//!
//! They uphold the rule of [`HostMemory::column`]: the tasks of one phase write different cells, and read none that
//! another task of that phase writes.

mod fold;
mod map;
mod tree;

use foldwork_core::internal::ir::Ty;
use foldwork_core::internal::{Kernel, Launch, Program};
use foldwork_core::{Device, Error, Result};

use crate::lanes::InstructionSet;
use crate::machine::{Arg, Bindings, Fault, Machine};
use crate::memory::{Column, HostMemory, columns, from_row};
use crate::tape::Tape;

pub struct Compiled {
    inputs: Vec<Ty>,
    outputs: Vec<Ty>,
    elements: Elements,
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

/// The kernel's element function.
struct Elements {
    tape: Tape,
    streams: Vec<u32>,
    stores: usize,
    /// The work of one element, with its share of the skeleton's.
    work: u64,
}

/// One launch, as a skeleton sees it.
struct Pass<'a> {
    device: &'a Device,
    len: usize,
    bindings: Bindings<'a>,
    outputs: Vec<Column>,
    elements: &'a Elements,
}

impl Pass<'_> {
    fn machine<'a>(&'a self, tape: &'a Tape) -> Machine<'a> {
        Machine::new(tape, &self.bindings)
    }

    /// Computes `count` elements from `start` on: stores what is stored, and writes the rest to `items`.
    fn compute(
        &self,
        machine: &mut Machine,
        start: usize,
        count: usize,
        items: impl Iterator<Item = Column>,
    ) -> Result<(), Fault> {
        let Elements { streams, stores, .. } = self.elements;
        let streams = streams.iter().map(|&input| Arg::Stream(self.bindings.inputs[input as usize].from(start)));
        machine.run(
            count,
            [Arg::Counting(start)].into_iter().chain(streams),
            from_row(&self.outputs[..*stores], start).chain(items),
        )
    }
}

impl Compiled {
    pub fn new(kernel: &Kernel, set: InstructionSet) -> Self {
        let columns = (kernel.streams.len() + kernel.element.body.results.len()) as u64;
        let elements = Elements {
            tape: Tape::new(&kernel.element, &[], set),
            streams: kernel.streams.clone(),
            stores: kernel.stores,
            work: kernel.functions().fold(columns, |work, function| work.saturating_add(function.cost().work)),
        };
        let skeleton: Box<dyn Skeleton> = match &kernel.fold {
            None => Box::new(map::Map),
            Some(fold) => Box::new(fold::Fold::new(fold, set)),
        };
        Self { inputs: kernel.inputs.clone(), outputs: kernel.outputs(), elements, skeleton }
    }
}

impl Program for Compiled {
    fn run(&self, launch: &Launch) -> Result<()> {
        launch.device.count_launch();
        // SAFETY: the buffers outlive the launch. Nothing writes its inputs any more, it has its outputs to itself,
        // and the fault cell belongs to a run of a plan, whose launches follow one another.
        let (inputs, outputs, faults) = unsafe {
            let faults = launch.faults.map(|(cell, first_code)| (HostMemory::of(cell.memory()).column(4), first_code));
            (columns(launch.inputs, &self.inputs), columns(launch.outputs, &self.outputs), faults)
        };
        if faults.is_some_and(|(cell, _)| cell.get(0) != Some(0u32)) {
            return Ok(());
        }
        let bindings = Bindings { params: launch.params, inputs };
        let pass = Pass { device: launch.device, len: launch.len, bindings, outputs, elements: &self.elements };
        match self.skeleton.run(&pass) {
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
