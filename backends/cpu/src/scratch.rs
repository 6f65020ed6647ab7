//! The scratch arrays of a tape's closure.
//!
//! A machine has a buffer for each, in which the lanes' cells of one index lie side by side. A lane finds its own by its
//! number, which is an argument like any other, and so stays with it when a loop's lanes are compacted.

use foldwork_core::internal::ir::{Binary, Builder, Expr, Function, Id, Ty, keep};
use foldwork_core::{Error, ErrorKind, Result};

use crate::lanes::{CHUNK, MAX_LANES};

/// A block has fewer lanes if their arrays would outgrow the second-level cache, but a whole chunk of them up to the
/// second size.
const CACHE_BYTES: usize = 512 << 10;
const MAX_BYTES: usize = 64 << 20;

pub struct Scratch {
    /// The type and the length of each array.
    pub arrays: Vec<(Ty, u32)>,
    /// The most lanes in a block.
    pub lanes: usize,
}

fn bytes_of(arrays: &[(Ty, u32)]) -> usize {
    arrays.iter().map(|&(ty, len)| ty.size() * len as usize).sum()
}

impl Scratch {
    /// If `function` has scratch arrays, those, and the function that loads and stores them and takes the lane last.
    /// Without a number of `lanes`, it has as many as suit the arrays.
    pub fn of(function: &Function, lanes: Option<usize>) -> Option<(Self, Function)> {
        let (function, arrays) = function.in_place()?;
        let fitting = |bytes: usize| 1 << (bytes / bytes_of(&arrays).max(1)).max(1).ilog2();
        let suitable = MAX_LANES.min(fitting(CACHE_BYTES)).max(CHUNK.min(fitting(MAX_BYTES)));
        let (is_alone, lanes) = (lanes == Some(1), lanes.unwrap_or(suitable));

        let mut builder = Builder::default();
        let args: Vec<Id> = function.arg_types().into_iter().map(|ty| builder.function_arg(ty)).collect();
        let lane = builder.function_arg(Ty::U64);
        let address = |builder: &mut Builder, index: Id| {
            if is_alone {
                return index;
            }
            let shift = builder.emit(Expr::Const(Ty::U64, lanes.ilog2().into()));
            let first = builder.emit(Expr::Binary(Binary::Shl, index, shift));
            builder.emit(Expr::Binary(Binary::Add, first, lane))
        };
        let results = builder.inline(&function.body, &args, &mut |builder, expr, fast| {
            let placed = match expr {
                Expr::Load { ty, buffer, index } => Expr::Load { ty, buffer, index: address(builder, index) },
                Expr::Store { buffer, index, value } => Expr::Store { buffer, index: address(builder, index), value },
                _ => expr,
            };
            keep(builder, placed, fast)
        });
        Some((Self { arrays, lanes }, builder.finish(results)))
    }

    /// Refuses `functions` if their arrays would take over half of `memory`, with every thread at work.
    pub fn admit<'a>(functions: impl Iterator<Item = &'a Function>, memory: usize) -> Result<()> {
        let bytes: usize = functions.filter_map(Function::in_place).map(|(_, arrays)| bytes_of(&arrays)).sum();
        let threads = rayon::current_num_threads();
        if bytes.saturating_mul(threads) <= memory / 2 {
            return Ok(());
        }
        let cause = format!(
            "a closure's scratch arrays take {bytes} bytes in each of {threads} threads, and the host has {memory} bytes of memory"
        );
        Err(Error::new(ErrorKind::OutOfMemory, cause))
    }
}
