//! The filter skeleton: each task counts what it keeps, and then writes it after what the tasks before it keep.

use bytemuck::Pod;
use foldwork_core::internal::Kernel;
use foldwork_core::internal::ir::Ty;

use super::{BATCH, Feed, Pass, Skeleton, Stop};
use crate::lanes::InstructionSet;
use crate::memory::{Column, Table, copy_rows, from_row, with_width};
use crate::tasks::{for_each, stretches, task_len};

pub struct Filter {
    flags: Feed,
}

impl Filter {
    pub fn new(kernel: &Kernel, set: InstructionSet) -> Self {
        Self { flags: Feed::new(&kernel.feed.truncated(1), 0, set) }
    }
}

/// Moves the flagged cells to the front, without a branch.
fn compact<T: Pod>(cells: Column, flags: Column, count: usize) {
    let mut kept = 0;
    for (cell, flag) in cells.iter::<T>(count).zip(flags.iter::<u8>(count)) {
        cells.set(kept, cell);
        kept += usize::from(flag != 0);
    }
}

fn count_flags(flags: Column, count: usize) -> usize {
    flags.iter::<u8>(count).map(|flag| u16::from(flag != 0)).sum::<u16>().into()
}

impl Skeleton for Filter {
    fn run(&self, pass: &Pass) -> Result<(), Stop> {
        let step = task_len(pass.len, pass.work);
        let tasks = pass.len.div_ceil(step);
        let counts = Table::local(&[Ty::U64], tasks);
        for_each(
            pass.len,
            step,
            || (self.flags.start(pass), Table::local(&[Ty::Bool], BATCH)),
            |(feeder, flags), range| {
                let mut kept = 0;
                for batch in stretches(range.clone(), BATCH) {
                    feeder.run(batch.start, batch.len(), from_row(flags, 0))?;
                    kept += count_flags(flags[0], batch.len());
                }
                counts[0].set(range.start / step, kept);
                Ok(())
            },
        )?;

        let (count, outputs) = pass.results().split_last().expect("the count is last");
        count.set(0, counts[0].accumulate(tasks));
        Ok(for_each(
            pass.len,
            step,
            || (pass.feed.start(pass), Table::local(&pass.feed.item, BATCH)),
            |(feeder, items), range| {
                let mut next: usize = counts[0].get(range.start / step).expect("each task has a count");
                stretches(range, BATCH).try_for_each(|batch| {
                    feeder.run(batch.start, batch.len(), from_row(items, 0))?;
                    let (flags, values) = (items[0], &items[1..]);
                    values
                        .iter()
                        .for_each(|&cells| with_width!(cells.size, T => compact::<T>(cells, flags, batch.len())));
                    let kept = count_flags(flags, batch.len());
                    copy_rows(from_row(outputs, next), from_row(values, 0), kept);
                    next += kept;
                    Ok(())
                })
            },
        )?)
    }
}
