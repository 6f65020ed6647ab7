//! A tape whose registers have one lane, or eight.
//!
//! Its steps have no loops and no table of addresses, so each costs a fraction of a vector instruction.

use std::time::Instant;

use foldwork_core::internal::ir::{Function, Ty};

use super::step::{self, Run, STOPPED, Step};
use super::{Bound, Cells};
use crate::lanes::{InstructionSet, Place};
use crate::machine::{Bindings, Fault};
use crate::memory::{Column, Table, with_width};
use crate::tape::{Inst, Tape};

/// After this many steps one returns, which bounds the stack of a build that does not turn their calls into jumps.
const LONGEST_CHAIN: usize = 128;
/// After this many returns a run that has a deadline looks at the clock.
const RETURNS_TO_LOOK: usize = 512;
/// The number of the step that ends a tape. A site's is never negative.
const END: i32 = -1;

/// A word that a register holds from the start.
enum Preset {
    Const(u64),
    Param(u32),
}

/// The offset of a register, and the size of a lane.
type Register = (u32, usize);

pub struct Narrow<const W: usize> {
    presets: Vec<(Register, Preset)>,
    setup: Vec<Step>,
    body: Vec<Step>,
    args: Vec<Option<Register>>,
    results: Vec<Register>,
    mask: Option<Register>,
    /// Where the lanes find their numbers.
    lane: Option<Register>,
    scratch: Vec<(Ty, u32)>,
    registers: usize,
}

/// Gives the instructions of a tape their steps.
struct Translator<'a, const W: usize> {
    tape: &'a Tape,
    /// The offsets that the registers have in the tape's own file, in order.
    homes: Vec<usize>,
    /// The number of the first output among the columns, and that of the first scratch buffer.
    first_columns: [usize; 2],
}

impl<const W: usize> Translator<'_, W> {
    fn register(&self, place: Place) -> Register {
        let (home, size) = self.tape.homes[place.slot as usize];
        ((self.homes.partition_point(|&other| other < home) * W * size_of::<u64>()) as u32, size)
    }

    /// A jump's number is still that of its target among the instructions.
    fn step(&self, inst: Inst<Place>) -> Option<Step> {
        let ([outputs, buffers], inst) = (self.first_columns, inst.map(|place| self.register(place)));
        let step = |run: Run, registers: &[Register], number: usize| {
            let at = std::array::from_fn(|k| registers.get(k).map_or(0, |register| register.0));
            Some(Step { run, at, number: number as i32 })
        };
        let gather = |to: Register| with_width!(to.1, T => step::gather::<T, W> as Run);
        let scatter = |value: Register| with_width!(value.1, T => step::scatter::<T, W> as Run);
        match inst {
            Inst::Vector(operation, registers) => {
                step(if W == 1 { operation.one } else { operation.eight }, &registers, 0)
            }
            Inst::Gather { to, input, index, guard: None } => step(gather(to), &[to, index], input as usize),
            Inst::Gather { to, input, index, guard: Some([mask, default]) } => {
                let run = with_width!(to.1, T => step::guarded_gather::<T, W> as Run);
                step(run, &[to, index, mask, default], input as usize)
            }
            Inst::Load { to, buffer, index } => step(gather(to), &[to, index], buffers + buffer as usize),
            Inst::Scatter { output, index, value, mask } => {
                step(scatter(value), &[value, index, mask], outputs + output as usize)
            }
            Inst::Store { buffer, index, value, mask } => {
                step(scatter(value), &[value, index, mask], buffers + buffer as usize)
            }
            Inst::Jump(target) => step(step::jump, &[], target),
            Inst::JumpIfNone { mask, target } => step(step::jump_if_none::<W>, &[mask], target),
            Inst::FaultIfAny { mask, site } => step(step::fault_if_any::<W>, &[mask], site as usize),
            // So few lanes are never compacted.
            Inst::Enter(_) | Inst::Compact { .. } | Inst::Trade(_) | Inst::Restore(_) | Inst::Leave => None,
            Inst::Const(..) | Inst::Param(..) => None,
        }
    }

    fn steps(&self, code: &[Inst<Place>]) -> Vec<Step> {
        let (mut steps, mut positions, mut jumps) = (Vec::new(), Vec::new(), Vec::new());
        for &inst in code {
            if steps.len() % LONGEST_CHAIN == LONGEST_CHAIN - 1 {
                steps.push(Step { run: step::jump, at: [0; 4], number: 1 });
            }
            positions.push(steps.len());
            jumps.extend(matches!(inst, Inst::Jump(_) | Inst::JumpIfNone { .. }).then_some(steps.len()));
            steps.extend(self.step(inst));
        }
        positions.push(steps.len());
        steps.push(Step { run: step::end, at: [0; 4], number: END });
        jumps.into_iter().for_each(|at| steps[at].number = positions[steps[at].number as usize] as i32 - at as i32);
        steps
    }
}

impl<const W: usize> Narrow<W> {
    /// It serves launches that bind as many columns as `bindings` does.
    pub fn new(function: &Function, bindings: &Bindings, set: InstructionSet) -> Self {
        let mut tape = Tape::with_lanes(function, W, set);
        let (scratch, lane) = tape.scratch.take().unzip();
        let mut homes = Vec::from_iter(tape.homes.iter().map(|&(offset, _)| offset));
        homes.sort_unstable();
        homes.dedup();
        let translator = Translator::<W> { tape: &tape, homes, first_columns: Bound::first_columns(bindings) };
        let register = |place: Place| translator.register(place);
        let preset = |inst: &Inst<Place>| match *inst {
            Inst::Const(to, word) => Some((register(to), Preset::Const(word))),
            Inst::Param(to, position) => Some((register(to), Preset::Param(position))),
            _ => None,
        };
        Self {
            presets: tape.setup.iter().filter_map(preset).collect(),
            setup: translator.steps(&tape.setup),
            body: translator.steps(&tape.body),
            args: tape.args.iter().map(|arg| arg.map(register)).collect(),
            results: tape.results.iter().copied().map(register).collect(),
            mask: tape.mask.map(register),
            lane: lane.flatten().map(register),
            scratch: scratch.map_or(Vec::new(), |scratch| scratch.arrays),
            registers: translator.homes.len(),
        }
    }

    pub fn start(&self, bindings: &Bindings) -> Registers<'_, W> {
        let (file, bound) = (Table::local(&[Ty::U64], self.registers * W), Bound::new(bindings, &self.scratch, W));
        let registers = Registers { narrow: self, file, bound };
        for (register, preset) in &self.presets {
            let word = match *preset {
                Preset::Const(word) => word,
                Preset::Param(position) => bindings.params[position as usize],
            };
            registers.lanes(*register).fill(W, word);
        }
        let outcome = registers.execute(&self.setup, None);
        debug_assert!(matches!(outcome, Some(Ok(()))), "the setup has no checks");
        registers
    }
}

/// One thread's registers for a narrow tape.
pub struct Registers<'a, const W: usize> {
    narrow: &'a Narrow<W>,
    file: Table,
    bound: Bound,
}

impl<const W: usize> Registers<'_, W> {
    fn lanes(&self, (offset, size): Register) -> Column {
        let start = self.file[0].from(offset as usize / size_of::<u64>()).cells(W);
        // SAFETY: the register has room for its lanes in any type, and the file is this thread's.
        unsafe { Column::from_raw(start, size, W) }
    }

    /// Applies the function to `count` of the `cells`, from the one at `first` on. It gives up at the `deadline`, before it has
    /// written a result.
    pub fn run(
        &self,
        cells: Cells,
        first: usize,
        count: usize,
        deadline: Option<Instant>,
    ) -> Option<Result<(), Fault>> {
        let narrow = self.narrow;
        for (register, from) in narrow.args.iter().zip(cells.args).filter_map(|(&to, &from)| to.zip(from)) {
            // Idle lanes repeat the first, since stray bits may be slow to compute with.
            self.lanes(register).fill(W, from.word(first));
            self.lanes(register).copy_from(from.from(first), count);
        }
        narrow.lane.iter().for_each(|&lane| (0..W).for_each(|k| self.lanes(lane).set(k, k)));
        narrow.mask.iter().for_each(|&mask| (0..W).for_each(|k| self.lanes(mask).set(k, u8::from(k < count))));
        Some(self.execute(&narrow.body, deadline)?.map(|()| {
            let results = narrow.results.iter().zip(cells.results);
            results.for_each(|(&register, to)| to.from(first).copy_from(self.lanes(register), count));
        }))
    }

    fn execute(&self, steps: &[Step], deadline: Option<Instant>) -> Option<Result<(), Fault>> {
        let (file, columns, mut next) = (self.file[0].cells(0), self.bound.columns.as_ptr(), steps.as_ptr());
        loop {
            for _ in 0..RETURNS_TO_LOOK {
                // SAFETY: the steps came from an instruction set that was detected, and end in one that stops. The file and the
                // columns were made for them.
                next = unsafe { ((*next).run)(next, file, columns) };
                if next.addr() & STOPPED != 0 {
                    let Step { number, .. } = steps[(next.addr() - steps.as_ptr().addr()) / size_of::<Step>()];
                    return Some(if number == END { Ok(()) } else { Err(Fault(number as u32)) });
                }
            }
            if deadline.is_some_and(|deadline| Instant::now() > deadline) {
                return None;
            }
        }
    }
}
