//! The scan skeleton, in the grouping of the fold.
//!
//! The blocks of each tile are totalled, and the totals are scanned in the same way. Each tile is then halved level by
//! level, and its blocks' prefixes are doubled back down: an even one is inherited, and an odd one adds the item before it.

use foldwork_core::internal as kernel;
use foldwork_core::internal::ir::Function;

use super::fold::Level;
use super::tree::Operator;
use super::{Pass, Skeleton, Stop};
use crate::lanes::{CHUNK, InstructionSet};
use crate::machine::Arg;
use crate::memory::{Column, Table, copy_rows, from_row};
use crate::tape::Tape;
use crate::tasks::{for_each, stretches, task_len};

/// The size of a block in a long row. Higher levels of a tile's tree would be too short to repay their dispatch.
const BLOCK: usize = 128;
/// A row of fewer tiles than this has one block to a tile, which saves setting up a level.
const MANY_TILES: usize = 16;

pub struct Scan {
    operator: Operator,
    finish: Tape,
    /// Whether `finish` gives back the prefix as it is.
    is_plain: bool,
    inclusive: bool,
}

impl Scan {
    pub fn new(operator: &kernel::Operator, finish: &Function, inclusive: bool, set: InstructionSet) -> Self {
        let is_plain = finish.body.stmts.is_empty() && finish.body.results[..] == finish.body.args[1..];
        Self { operator: Operator::new(operator, set), finish: Tape::new(finish, &[], set), is_plain, inclusive }
    }

    /// Scans one row. The inclusive results go to `sums`, or else the kernel's are finished and stored.
    fn level(&self, level: Level, sums: Option<&[Column]>) -> Result<(), Stop> {
        let (Level { pass, operator, width, .. }, types) = (level, &self.operator.types);
        let task_len = task_len(width, pass.work);
        let tile = operator.batch.min(task_len);
        let block = if width < MANY_TILES * tile { tile } else { tile.min(BLOCK) };
        let upper = Table::pooled(pass.device, types, width / block)?;
        if width >= block {
            let totals = level.block_totals(1, [block, tile], task_len)?;
            self.level(Level { items: Some(&totals), width: width / block, ..level }, Some(&upper))?;
        }

        // Results that need no finishing are written where they belong.
        let unfinished = sums.or(self.is_plain.then(|| pass.results()));
        let is_inclusive = self.inclusive || sums.is_some();
        let room = tile.min(width + 1);
        let state = || {
            let table = |len: usize| Table::local(types, len.next_multiple_of(2 * CHUNK));
            let halves: Vec<Table> = (1..=room.ilog2()).map(|depth| table(room >> depth)).collect();
            (level.worker(room), pass.machine(&self.finish), halves, [room + 2, room + 2, room / 2 + 1].map(table))
        };
        Ok(for_each(width, task_len, state, |(worker, finish, halves, [prefixes, finer, odd]), range| {
            stretches(range, tile).try_for_each(|places| {
                let (number, len) = (places.start / block, places.len());
                worker.fetch(0..1, places.clone())?;
                let totals = |depth: u32| if depth == 0 { &worker.items[..] } else { &halves[depth as usize - 1][..] };
                let depths = 0..block.ilog2().min(len.ilog2() + 1);
                let steps = 2 * block.ilog2() - 1;
                for depth in depths.clone().skip(1) {
                    worker.look_ahead(tile, depth - 1, steps);
                    worker.combiner.halve(totals(depth - 1), len >> depth, totals(depth))?;
                }
                match number.checked_sub(1) {
                    Some(before) => copy_rows(from_row(prefixes, 0), from_row(&upper, before), 1),
                    None => pass.fill(prefixes, 1, &operator.init),
                }
                copy_rows(from_row(prefixes, 1), from_row(&upper, number), len / block);
                for depth in depths.rev() {
                    worker.look_ahead(tile, steps - 1 - depth, steps);
                    let (left, right) = (
                        from_row(prefixes, 0).map(Arg::Lanes),
                        from_row(totals(depth), 0).map(|pairs| Arg::Alternate(pairs, 0)),
                    );
                    // Whole chunks are quicker, and a total operator does not mind what fills them.
                    let count = (len >> depth).div_ceil(2);
                    let count = if operator.is_total && depth > 0 { count.next_multiple_of(CHUNK) } else { count };
                    worker.combiner.apply(count, left, right, from_row(odd, 0))?;
                    if let Some(results) = unfinished.filter(|_| depth == 0 && len % (2 * CHUNK) == 0) {
                        for (k, to) in from_row(results, places.start).enumerate() {
                            let sides =
                                if is_inclusive { [odd[k], prefixes[k].from(1)] } else { [prefixes[k], odd[k]] };
                            if to.is_streamed() {
                                self.finish.set.interleave(finer[k], sides, len / 2);
                                to.copy_from(finer[k], len);
                            } else {
                                self.finish.set.interleave(to, sides, len / 2);
                            }
                        }
                        return Ok(());
                    }
                    for (k, &to) in finer.iter().enumerate() {
                        self.finish.set.interleave(to, [prefixes[k], odd[k]], (len >> depth) / 2 + 1);
                    }
                    std::mem::swap(prefixes, finer);
                }
                let Some(sums) = sums else {
                    return pass.finish(finish, places.start, len, from_row(prefixes, self.inclusive.into()));
                };
                copy_rows(from_row(sums, places.start), from_row(prefixes, 1), len);
                Ok(())
            })
        })?)
    }
}

impl Skeleton for Scan {
    fn run(&self, pass: &Pass) -> Result<(), Stop> {
        self.level(Level { pass, operator: &self.operator, items: None, width: pass.len }, None)
    }
}
