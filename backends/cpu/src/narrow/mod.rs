//! Blocks of few lanes with loops, where the dispatch of vector instructions would cost far more than their work.
//!
//! They run on a [narrow tape](tape), or with the feature `jit` as [machine code](crate::jit). Each way is made when it is
//! first needed, and all have the same bits.

pub mod step;
mod tape;

use std::sync::OnceLock;

use foldwork_core::internal::ir::{Function, Ty};
use tape::{Narrow, Registers};

#[cfg(feature = "jit")]
use crate::jit;
use crate::lanes::{CHUNK, InstructionSet};
use crate::machine::{Bindings, Fault};
use crate::memory::{Column, Table};
use crate::tasks::stretches;

pub const EIGHT: usize = 8;
/// A chunk of the vector tape costs a little more than two runs of eight lanes.
const MOST_LANES: usize = 2 * EIGHT;

/// The arguments of a block, of which some may be unused, and its results.
#[derive(Clone, Copy)]
pub struct Cells<'a> {
    pub args: &'a [Option<Column>],
    pub results: &'a [Column],
}

/// The columns that one thread reads and writes by index: the inputs, the outputs, and its scratch buffers.
pub struct Bound {
    pub columns: Vec<Column>,
    _scratch: Vec<Table>,
}

impl Bound {
    /// The number of the first output, and that of the first scratch buffer.
    pub fn first_columns(bindings: &Bindings) -> [usize; 2] {
        [bindings.inputs.len(), bindings.inputs.len() + bindings.outputs.len()]
    }

    pub fn new(bindings: &Bindings, scratch: &[(Ty, u32)], lanes: usize) -> Self {
        let scratch = Vec::from_iter(scratch.iter().map(|&(ty, len)| Table::local(&[ty], len as usize * lanes)));
        let columns = bindings.inputs.iter().chain(&bindings.outputs).chain(scratch.iter().map(|table| &table[0]));
        Self { columns: columns.copied().collect(), _scratch: scratch }
    }
}

/// The ways to run a function on few lanes.
pub struct Few {
    function: Function,
    set: InstructionSet,
    one: OnceLock<Narrow<1>>,
    /// Very large scratch arrays leave no room for it.
    eight: Option<OnceLock<Narrow<EIGHT>>>,
    #[cfg(feature = "jit")]
    tier: jit::Tier,
}

impl Few {
    /// The function's vector tape has room for this many `lanes`.
    pub fn new(function: &Function, lanes: usize, set: InstructionSet) -> Self {
        Self {
            function: function.clone(),
            set,
            one: OnceLock::new(),
            eight: (lanes >= CHUNK).then(OnceLock::new),
            #[cfg(feature = "jit")]
            tier: jit::Tier::new(function, set),
        }
    }

    /// Whether it is quicker than the vector tape for this many `lanes`.
    pub fn suits(&self, lanes: usize) -> bool {
        #[cfg(feature = "jit")]
        if self.tier.serves(lanes) {
            return true;
        }
        lanes <= MOST_LANES
    }
}

/// One thread's registers for each of them.
pub struct FewMachine<'a> {
    few: &'a Few,
    bindings: &'a Bindings<'a>,
    one: Option<Registers<'a, 1>>,
    eight: Option<Registers<'a, EIGHT>>,
    #[cfg(feature = "jit")]
    native: Option<jit::Frame<'a>>,
}

impl<'a> FewMachine<'a> {
    pub fn new(few: &'a Few, bindings: &'a Bindings<'a>) -> Self {
        Self {
            few,
            bindings,
            one: None,
            eight: None,
            #[cfg(feature = "jit")]
            native: None,
        }
    }

    /// Applies the function to `count` of the `cells`. A result may be in the place of an argument of its size.
    pub fn run(&mut self, cells: Cells, count: usize) -> Result<(), Fault> {
        stretches(0..count, if self.few.eight.is_some() { EIGHT } else { 1 }).try_for_each(|lanes| {
            #[cfg(feature = "jit")]
            let (Few { function, tier, .. }, bindings) = (self.few, self.bindings);
            #[cfg(feature = "jit")]
            if tier.serves(lanes.len()) {
                if let Some(outcome) = tier.while_cold(|end| self.on_tape(cells, lanes.start, lanes.len(), Some(end))) {
                    return outcome;
                } else if let Some(code) = tier.code(function, bindings) {
                    let frame = self.native.get_or_insert_with(|| code.start(bindings));
                    return { lanes }.try_for_each(|lane| frame.run(cells, lane));
                }
            }
            self.on_tape(cells, lanes.start, lanes.len(), None).expect("it has no deadline")
        })
    }

    fn on_tape(
        &mut self,
        cells: Cells,
        first: usize,
        count: usize,
        deadline: Option<std::time::Instant>,
    ) -> Option<Result<(), Fault>> {
        let (Few { function, set, one, eight, .. }, bindings) = (self.few, self.bindings);
        match eight {
            Some(eight) if count > 1 => {
                let start = || eight.get_or_init(|| Narrow::new(function, bindings, *set)).start(bindings);
                self.eight.get_or_insert_with(start).run(cells, first, count, deadline)
            }
            _ => {
                let start = || one.get_or_init(|| Narrow::new(function, bindings, *set)).start(bindings);
                self.one.get_or_insert_with(start).run(cells, first, count, deadline)
            }
        }
    }
}
