//! Machine code for one lane at a time, through Cranelift.
//!
//! A function starts on a narrow tape. Once it has run there for as long as a compile would take, it is compiled, and the
//! elements in hand start again. So no run takes much over twice as long as the better choice would have.

mod code;
mod operations;
mod translate;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use code::Code;
pub use code::{Frame, refusal};
use foldwork_core::internal::ir::{Expr, Function};

use crate::lanes::InstructionSet;
use crate::machine::Bindings;
use crate::narrow::EIGHT;

/// The nanoseconds of a compile, and those that each statement adds.
const COMPILE: [u64; 2] = [300_000, 8_000];
/// Compiles of longer functions take more than that.
const MAX_STATEMENTS: u64 = 1 << 17;
/// More lanes than this are quicker side by side on the tape, unless they have scratch arrays, which cost it more.
const MOST_LANES: usize = 3;

/// When functions with loops are compiled.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Jit {
    /// They stay on the tape.
    Never,
    /// When their time on the tape has reached that of a compile.
    WhenItPays,
    /// At once, and for any number of lanes. That is for tests.
    Always,
}

impl InstructionSet {
    pub fn with_jit(mut self, jit: Jit) -> Self {
        self.jit = jit;
        self
    }
}

/// Whether one function is compiled yet.
pub struct Tier {
    set: InstructionSet,
    /// The most lanes that machine code serves.
    lanes: usize,
    /// The nanoseconds that it may still spend on the tape.
    allowance: AtomicU64,
    code: OnceLock<Option<Code>>,
}

impl Tier {
    pub fn new(function: &Function, set: InstructionSet) -> Self {
        let size = function.cost().size;
        let allowance = if set.jit == Jit::Always { 0 } else { COMPILE[0] + size * COMPILE[1] };
        let mut has_scratch = false;
        function.body.each_expr(|_, expr| has_scratch |= matches!(expr, Expr::Set { .. }));
        let lanes = match set.jit {
            Jit::Always => usize::MAX,
            Jit::WhenItPays if size <= MAX_STATEMENTS => {
                if has_scratch {
                    EIGHT
                } else {
                    MOST_LANES
                }
            }
            _ => 0,
        };
        Self { set, lanes, allowance: allowance.into(), code: OnceLock::new() }
    }

    pub fn serves(&self, lanes: usize) -> bool {
        lanes <= self.lanes
    }

    /// Gives `on_tape` the rest of the allowance as a deadline, if any is left.
    pub fn while_cold<T>(&self, on_tape: impl FnOnce(Instant) -> Option<T>) -> Option<T> {
        let left = Some(self.allowance.load(Relaxed)).filter(|&left| left > 0)?;
        let start = Instant::now();
        let outcome = on_tape(start + Duration::from_nanos(left));
        let spent = start.elapsed().as_nanos() as u64;
        self.allowance.update(Relaxed, Relaxed, |left| left.saturating_sub(spent));
        outcome
    }

    /// The machine code of `function`. If the system refuses it, a warning says so, and the tape goes on.
    pub fn code(&self, function: &Function, bindings: &Bindings) -> Option<&Code> {
        let compile = || {
            let (start, code) = (Instant::now(), Code::new(function, bindings, self.set));
            let (statements, seconds) = (function.cost().size, start.elapsed().as_secs_f64());
            match &code {
                Ok(_) => tracing::debug!(target: "foldwork", statements, seconds, "machine code"),
                Err(cause) if self.set.jit == Jit::Always => panic!("there is no machine code: {cause}"),
                Err(cause) => tracing::warn!(target: "foldwork", cause, "a kernel stays on the CPU's tape"),
            }
            code
        };
        self.code.get_or_init(|| compile().ok()).as_ref()
    }
}
