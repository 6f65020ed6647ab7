//! Runs a kernel: splits the index range into tasks for rayon, and each task into blocks for the tape.

use std::ops::Range;

use foldwork_core::Result;
use foldwork_core::internal::ir::{Function, Ty};
use foldwork_core::internal::{Buffer, Kernel, Launch, Program};
use rayon::prelude::*;

use crate::allocate::allocate;
use crate::lanes::{CHUNK, InstructionSet};
use crate::lower::lower;
use crate::memory::HostMemory;
use crate::tape::{Bindings, Fault, Machine, Tape};
use crate::tree::{Item, Tree, apply};

/// The least work, in additions, that is worth handing to another thread.
const TASK_WORK: u64 = 1 << 17;
/// Enough tasks that uneven ones even out.
const TASKS_PER_THREAD: usize = 32;

pub struct Compiled {
    element: Tape,
    /// The work of one element.
    work: u64,
    streams: Vec<(usize, Ty)>,
    stores: Vec<Ty>,
    fold: Option<CompiledFold>,
}

struct CompiledFold {
    types: Vec<Ty>,
    init: Vec<u32>,
    combine: Tape,
    finish: Tape,
}

impl Compiled {
    pub fn new(kernel: &Kernel, set: InstructionSet) -> Self {
        let tape = |function: &Function| allocate(&lower(function, set));
        let columns = kernel.streams.len() + kernel.element.body.results.len();
        Self {
            element: tape(&kernel.element),
            work: kernel.functions().fold(columns.max(1) as u64, |work, f| work.saturating_add(f.cost().work)),
            streams: kernel.streams.iter().map(|&input| (input as usize, kernel.inputs[input as usize])).collect(),
            stores: kernel.outputs()[..kernel.stores].to_vec(),
            fold: kernel.fold.as_ref().map(|fold| CompiledFold {
                types: fold.combine.result_types(),
                init: fold.init.clone(),
                combine: tape(&fold.combine),
                finish: tape(&fold.finish),
            }),
        }
    }

    /// The length of a task. It is a power of two, so that a full task is a block of the fold's tree.
    fn task_len(&self, len: usize) -> usize {
        let threads = rayon::current_num_threads();
        let worthwhile = (TASK_WORK / self.work) as usize;
        let full_blocks = self.element.lanes.min(len / threads / 2);
        worthwhile.max(full_blocks).max(len / (threads * TASKS_PER_THREAD)).max(CHUNK).next_power_of_two()
    }

    fn execute(&self, launch: &Launch, bindings: &Bindings) -> Result<(), Fault> {
        let (len, task_len) = (launch.len, self.task_len(launch.len));
        let worker = || Worker {
            program: self,
            bindings,
            outputs: launch.outputs,
            element: Machine::new(&self.element, bindings),
            tree: self.fold.as_ref().map(|fold| fold.tree(bindings)),
        };
        let task = |worker: &mut Worker, task: usize| worker.run(task * task_len..len.min((task + 1) * task_len));
        let totals: Vec<Vec<Item>> = match len.div_ceil(task_len) {
            0 => Vec::new(),
            1 => vec![task(&mut worker(), 0)?],
            tasks => (0..tasks).into_par_iter().with_max_len(1).map_init(worker, task).collect::<Result<_, _>>()?,
        };
        let Some(fold) = &self.fold else { return Ok(()) };

        let mut tree = fold.tree(bindings);
        let (full, partial) = totals.split_at(len / task_len);
        full.iter().flatten().try_for_each(|total| tree.push(1, |k| &total[k]))?;
        let param =
            |(&position, ty): (&u32, &Ty)| bindings.params[position as usize].to_le_bytes()[..ty.size()].to_vec();
        let mut total: Item = fold.init.iter().zip(&fold.types).map(param).collect();
        for block in tree.finish()?.iter().chain(partial.iter().flatten()) {
            total = tree.combine(&total, block)?;
        }
        let outputs = &launch.outputs[self.stores.len()..];
        let results = apply(&mut Machine::new(&fold.finish, bindings), total.iter(), outputs.len())?;
        for (output, bytes) in outputs.iter().zip(results) {
            // SAFETY: a launch has its outputs to itself, and its tasks have ended.
            unsafe { HostMemory::of(output.memory()).write(0, &bytes) };
        }
        Ok(())
    }
}

impl CompiledFold {
    fn tree<'a>(&'a self, bindings: &'a Bindings) -> Tree<'a> {
        Tree::new(Machine::new(&self.combine, bindings), &self.types)
    }
}

impl Program for Compiled {
    fn run(&self, launch: &Launch) -> Result<()> {
        launch.device.count_launch();
        let cell = launch.faults.map(|(cell, first_code)| (HostMemory::of(cell.memory()), first_code));
        // SAFETY: the cell belongs to this run of the plan, whose launches follow one another.
        if cell.is_some_and(|(cell, _)| unsafe { cell.bytes() }[..4] != [0; 4]) {
            return Ok(());
        }
        // SAFETY: a buffer becomes an input only after the launch that wrote it has returned.
        let inputs = launch.inputs.iter().map(|input| unsafe { HostMemory::of(input.memory()).bytes() }).collect();
        if let Err(Fault(site)) = self.execute(launch, &Bindings { params: launch.params, inputs }) {
            let (cell, first_code) = cell.expect("a kernel with checks is guarded");
            // SAFETY: as above, and the tasks have ended.
            unsafe { cell.write(0, &(first_code + site).to_le_bytes()) };
        }
        Ok(())
    }
}

struct Worker<'a> {
    program: &'a Compiled,
    bindings: &'a Bindings<'a>,
    outputs: &'a [Buffer],
    element: Machine<'a>,
    tree: Option<Tree<'a>>,
}

impl Worker<'_> {
    /// Stores the elements of `range`, and returns the totals of its aligned blocks.
    fn run(&mut self, range: Range<usize>) -> Result<Vec<Item>, Fault> {
        let Compiled { streams, stores, .. } = self.program;
        let lanes = self.element.lanes();
        for start in range.clone().step_by(lanes) {
            let count = lanes.min(range.end - start);
            if let Some(indices) = self.element.arg(0, count) {
                let indices: &mut [usize] = bytemuck::cast_slice_mut(indices);
                indices.iter_mut().enumerate().for_each(|(lane, index)| *index = start + lane);
            }
            for (k, &(input, ty)) in streams.iter().enumerate() {
                if let Some(lanes) = self.element.arg(1 + k, count) {
                    lanes.copy_from_slice(&self.bindings.inputs[input][start * ty.size()..][..count * ty.size()]);
                }
            }
            self.element.run(count)?;
            for (k, (output, ty)) in self.outputs.iter().zip(stores).enumerate() {
                // SAFETY: a launch has its outputs to itself, and the ranges of its tasks do not overlap.
                unsafe { HostMemory::of(output.memory()).write(start * ty.size(), self.element.result(k, count)) };
            }
            if let Some(tree) = &mut self.tree {
                tree.push(count, |k| self.element.result(stores.len() + k, count))?;
            }
        }
        self.tree.as_mut().map_or(Ok(Vec::new()), Tree::finish)
    }
}
