//! An operator applied to neighbouring pairs, a vector of pairs at a time: the step of the fixed tree.

use foldwork_core::internal as kernel;
use foldwork_core::internal::ir::Ty;

use super::Pass;
use crate::lanes::{CHUNK, InstructionSet, Operation, VectorLoop};
use crate::machine::{Arg, Fault, Machine};
use crate::memory::Column;
use crate::tape::Tape;

/// The items of a batch stay in the first-level cache.
const BATCH_BYTES: usize = 16 << 10;
const MIN_BATCH: usize = 256;

/// The operator of a fold or a scan.
pub struct Operator {
    pub types: Vec<Ty>,
    pub init: Vec<u32>,
    pub is_total: bool,
    /// The most items to work on at once: a power of two.
    pub batch: usize,
    tape: Tape,
    /// For a simple operator, each column's loop over pairs.
    on_pairs: Option<Vec<VectorLoop>>,
    /// For such an operator, each column's operation.
    pub plain: Option<Vec<&'static Operation>>,
    /// If the order never matters, each column's loop over a whole row.
    in_any_order: Option<Vec<VectorLoop>>,
}

impl Operator {
    pub fn new(operator: &kernel::Operator, set: InstructionSet) -> Self {
        let (combine, init) = (&operator.function, operator.init.clone());
        let types = combine.result_types();
        let batch = 1 << (BATCH_BYTES / types.iter().map(|ty| ty.size()).sum::<usize>().max(1)).max(MIN_BATCH).ilog2();
        let [on_pairs, in_any_order] = [InstructionSet::on_pairs, InstructionSet::in_any_order]
            .map(|find| combine.componentwise()?.into_iter().zip(&types).map(|(op, &ty)| find(set, op, ty)).collect());
        Self {
            plain: combine
                .componentwise()
                .map(|ops| ops.into_iter().zip(&types).map(|(op, &ty)| set.binary(op, ty)).collect()),
            types,
            init,
            is_total: combine.cost().is_total(),
            batch,
            tape: Tape::new(combine, &[], set),
            on_pairs,
            in_any_order,
        }
    }

    pub fn start<'a>(&'a self, pass: &'a Pass) -> Combiner<'a> {
        Combiner { operator: self, machine: pass.machine(&self.tape) }
    }
}

/// One thread's way to apply an [`Operator`].
pub struct Combiner<'a> {
    operator: &'a Operator,
    machine: Machine<'a>,
}

impl Combiner<'_> {
    /// Writes the totals of the first `pairs` pairs of `items` to `totals`, which may be the same columns. It may
    /// write on to the end of a chunk.
    pub fn halve(&mut self, items: &[Column], pairs: usize, totals: &[Column]) -> Result<(), Fault> {
        if let Some(loops) = &self.operator.on_pairs {
            for ((&run, &from), &to) in loops.iter().zip(items).zip(totals) {
                // SAFETY: the loop is for this column's type.
                unsafe { crate::loops::over_pairs(run, to, from, pairs) };
            }
            return Ok(());
        }
        let side = |side: usize| items.iter().map(move |&column| Arg::Alternate(column, side));
        if pairs == 0 { Ok(()) } else { self.machine.run(pairs, side(0).chain(side(1)), totals.iter().copied()) }
    }

    /// Writes the total of each of `rows` rows of `len` items to `totals`, if the grouping cannot matter and the rows
    /// are long enough to gain by it. Returns whether it did.
    pub fn total_in_any_order(&self, items: &[Column], [rows, len]: [usize; 2], totals: &[Column]) -> bool {
        let Some(loops) = self.operator.in_any_order.as_ref().filter(|_| len >= CHUNK) else { return false };
        for ((&run, from), to) in loops.iter().zip(items).zip(totals) {
            // SAFETY: the loop is for this column's type.
            (0..rows).for_each(|row| unsafe { crate::loops::reduce(run, to.from(row), from.from(row * len), len) });
        }
        true
    }

    /// Combines `count` lanes of `left` and `right`.
    pub fn apply(
        &mut self,
        count: usize,
        left: impl Iterator<Item = Arg>,
        right: impl Iterator<Item = Arg>,
        results: impl Iterator<Item = Column>,
    ) -> Result<(), Fault> {
        self.machine.run(count, left.chain(right), results)
    }
}
