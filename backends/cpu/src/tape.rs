//! A function as a flat list of vector instructions.

use std::sync::Mutex;

use foldwork_core::internal::ir::Function;

use crate::lanes::{InstructionSet, Operation, Place};
use crate::machine::Room;
use crate::narrow::Few;
use crate::scratch::Scratch;
use crate::{allocate, lower, signs};

/// An instruction on registers named by `R`.
#[derive(Clone, Copy)]
pub enum Inst<R> {
    /// The first register is the destination. A sum with its difference has the last for another.
    Vector(&'static Operation, [R; 4]),
    /// Sets every lane to a baked word.
    Const(R, u64),
    /// Sets every lane to a parameter.
    Param(R, u32),
    /// Reads `input` at each lane's index. An idle lane's index may lie outside, and gives any value.
    Gather {
        to: R,
        input: u32,
        index: R,
        /// A mask, and the value of the lanes outside it.
        guard: Option<[R; 2]>,
    },
    /// Writes each lane of `mask` to `output` at its index.
    Scatter {
        output: u32,
        index: R,
        value: R,
        mask: R,
    },
    /// A gather from one of the machine's scratch buffers.
    Load {
        to: R,
        buffer: u32,
        index: R,
    },
    /// A scatter to one.
    Store {
        buffer: u32,
        index: R,
        value: R,
        mask: R,
    },
    Jump(usize),
    JumpIfNone {
        mask: R,
        target: usize,
    },
    FaultIfAny {
        mask: R,
        site: u32,
    },
    /// Starts a loop that is [compacted](crate::compaction) after this many rounds.
    Enter(u32),
    /// Plans to compact the loop. Unless that is worthwhile, skips the `Trade`s that follow.
    Compact {
        mask: R,
        trades: usize,
    },
    Trade(R),
    Restore(R),
    Leave,
}

impl<R> Inst<R> {
    pub fn map<S>(self, mut f: impl FnMut(R) -> S) -> Inst<S> {
        match self {
            Self::Vector(run, registers) => Inst::Vector(run, registers.map(f)),
            Self::Const(to, word) => Inst::Const(f(to), word),
            Self::Param(to, position) => Inst::Param(f(to), position),
            Self::Gather { to, input, index, guard } => {
                Inst::Gather { to: f(to), input, index: f(index), guard: guard.map(|guard| guard.map(&mut f)) }
            }
            Self::Scatter { output, index, value, mask } => {
                Inst::Scatter { output, index: f(index), value: f(value), mask: f(mask) }
            }
            Self::Load { to, buffer, index } => Inst::Load { to: f(to), buffer, index: f(index) },
            Self::Store { buffer, index, value, mask } => {
                Inst::Store { buffer, index: f(index), value: f(value), mask: f(mask) }
            }
            Self::Jump(target) => Inst::Jump(target),
            Self::JumpIfNone { mask, target } => Inst::JumpIfNone { mask: f(mask), target },
            Self::FaultIfAny { mask, site } => Inst::FaultIfAny { mask: f(mask), site },
            Self::Enter(rounds_to_wait) => Inst::Enter(rounds_to_wait),
            Self::Compact { mask, trades } => Inst::Compact { mask: f(mask), trades },
            Self::Trade(lanes) => Inst::Trade(f(lanes)),
            Self::Restore(lanes) => Inst::Restore(f(lanes)),
            Self::Leave => Inst::Leave,
        }
    }
}

/// A lowered function. Only [`allocate`] makes one, and it gives every register a home within `bytes`, with room
/// for `lanes` lanes of the type that its instructions use.
pub struct Tape {
    pub set: InstructionSet,
    /// What depends on constants and parameters alone, and so runs once for each machine.
    pub setup: Vec<Inst<Place>>,
    pub body: Vec<Inst<Place>>,
    /// For each slot, the offset of its home and the size of a lane. Every argument and result has a slot of its
    /// own, which a machine may point at the caller's data instead.
    pub homes: Vec<(usize, usize)>,
    /// `None` stands for an argument that is not used.
    pub args: Vec<Option<Place>>,
    pub results: Vec<Place>,
    /// Which lanes hold an element, if the body asks.
    pub mask: Option<Place>,
    /// The most lanes in a block: a power of two. The registers have room for a chunk at least.
    pub lanes: usize,
    pub bytes: usize,
    /// The scratch arrays, if there are any, and where the lanes find their numbers.
    pub scratch: Option<(Scratch, Option<Place>)>,
    /// If it has loops, the ways for a block of few lanes.
    pub few: Option<Few>,
    pub spare: Mutex<Option<Room>>,
}

impl Tape {
    /// The arguments at the positions `uniform` have one value in all the lanes.
    pub fn new(function: &Function, uniform: &[usize], set: InstructionSet) -> Self {
        let function = &signs::without_negated_terms(function);
        let mut tape = Self::lowered(function, uniform, None, set);
        let has_loops = tape.body.iter().any(|inst| matches!(inst, Inst::Jump(_)));
        tape.few = (has_loops && uniform.is_empty()).then(|| Few::new(function, tape.lanes, set));
        tape
    }

    /// The instructions for exactly this many `lanes`.
    pub fn with_lanes(function: &Function, lanes: usize, set: InstructionSet) -> Self {
        // One lane never diverges.
        let uniform = Vec::from_iter((0..function.body.args.len()).filter(|_| lanes == 1));
        Self::lowered(function, &uniform, Some(lanes), set)
    }

    fn lowered(function: &Function, uniform: &[usize], lanes: Option<usize>, set: InstructionSet) -> Self {
        let lowered = |function| allocate::allocate(&lower::lower(function, uniform, lanes.is_some(), set), set);
        let Some((scratch, function)) = Scratch::of(function, lanes) else { return lowered(function) };
        let mut tape = lowered(&function);
        let lane = tape.args.pop().expect("the lane is the last argument");
        Self { lanes: tape.lanes.min(scratch.lanes), scratch: Some((scratch, lane)), ..tape }
    }
}
