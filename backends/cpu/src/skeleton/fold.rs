//! The fold skeleton, for one row or many, in the one grouping that `Array::fold` defines.
//!
//! Each row is full tiles and a tail. The tiles' totals are shorter rows, which are folded first, in the same way.
//! The tails of a batch of rows are then halved together. Where their length is odd each leaves its last total
//! behind, and those totals are exactly the grouping's aligned blocks.

use std::ops::Range;

use foldwork_core::internal as kernel;
use foldwork_core::internal::ir::Function;

use super::feed::Feeder;
use super::fold_across::Lines;
use super::tree::{Combiner, Operator};
use super::{Pass, Skeleton, Stop};
use crate::lanes::{CHUNK, InstructionSet};
use crate::machine::{Arg, Fault};
use crate::memory::{Column, Table, copy_rows, from_row};
use crate::tape::Tape;
use crate::tasks::{for_each, stretches, task_len};

pub struct Fold {
    operator: Operator,
    finish: Tape,
}

impl Fold {
    pub fn new(operator: &kernel::Operator, finish: &Function, set: InstructionSet) -> Self {
        Self { operator: Operator::new(operator, set), finish: Tape::new(finish, &[], set) }
    }

    /// Folds each of `rows` rows onto `init`. The results go to `sums`, or else are finished and stored.
    fn level(&self, level: Level, rows: usize, sums: Option<&[Column]>) -> Result<(), Stop> {
        let Level { pass, operator, width, .. } = level;
        let task_len = task_len(rows * width, pass.work);
        let tile = operator.batch.min(task_len);
        let (tiles, tail) = (width / tile, width % tile);
        let mut heads = None;
        if tiles > 0 {
            let totals = level.block_totals(rows, [tile; 2], task_len)?;
            let sums = heads.insert(Table::pooled(pass.device, &operator.types, rows)?);
            self.level(Level { items: Some(&totals), width: tiles, ..level }, rows, Some(sums))?;
        }

        let batch = (tile / tail.max(1)).min(rows).max(1);
        let state = || {
            let tables = [batch * tail, batch, batch].map(|len| Table::local(&operator.types, len));
            (level.worker(batch * tail), sums.is_none().then(|| pass.machine(&self.finish)), tables)
        };
        let task_rows = (task_len / tail.max(1)).next_multiple_of(batch).max(1);
        Ok(for_each(rows, task_rows, state, |(worker, finish, [blocks, sum, next]), range| {
            stretches(range, batch).try_for_each(|rows| {
                let count = rows.len();
                match &heads {
                    Some(heads) => copy_rows(from_row(sum, 0), from_row(heads, rows.start), count),
                    None => pass.fill(sum, count, &operator.init),
                }
                worker.fetch(rows.clone(), width - tail..width)?;
                for block in (0..worker.aligned_blocks(count, tail, blocks)?).rev() {
                    let (left, right) =
                        (from_row(sum, 0).map(Arg::Lanes), from_row(blocks, block * count).map(Arg::Lanes));
                    worker.combiner.apply(count, left, right, from_row(next, 0))?;
                    std::mem::swap(sum, next);
                }
                let Some(finish) = finish else {
                    copy_rows(from_row(sums.unwrap_or_default(), rows.start), from_row(sum, 0), count);
                    return Ok(());
                };
                pass.finish(finish, rows.start, count, from_row(sum, 0))
            })
        })?)
    }
}

impl Skeleton for Fold {
    fn run(&self, pass: &Pass) -> Result<(), Stop> {
        let [rows, width, stride] = pass.extent.rows();
        if stride > 1 {
            let lines = Lines { pass, operator: &self.operator, items: None, groups: rows / stride, width, stride };
            return lines.fold(&self.finish, None);
        }
        self.level(Level { pass, operator: &self.operator, items: None, width }, rows, None)
    }
}

/// Rows of `width` items.
#[derive(Clone, Copy)]
pub struct Level<'a> {
    pub pass: &'a Pass<'a>,
    pub operator: &'a Operator,
    /// The totals of the level below, or `None` for the pass's elements.
    pub items: Option<&'a [Column]>,
    pub width: usize,
}

impl<'a> Level<'a> {
    pub fn worker(self, capacity: usize) -> Worker<'a> {
        Worker {
            level: self,
            elements: self.pass.feed.start(self.pass),
            combiner: self.operator.start(self.pass),
            stored: self.items.map(<[_]>::to_vec).or_else(|| self.pass.copied_inputs()),
            items: Vec::new(),
            ahead: Vec::new(),
            room: Table::local(&self.operator.types, capacity.next_multiple_of(CHUNK)),
        }
    }

    /// The total of each full block of `size` items in each row. A worker takes a `tile` of items at a time, which with
    /// several rows must be one block.
    pub fn block_totals(self, rows: usize, [size, tile]: [usize; 2], task_len: usize) -> Result<Table, Stop> {
        let blocks = self.width / size;
        let totals = Table::pooled(self.pass.device, &self.operator.types, rows * blocks)?;
        for_each(
            rows * blocks,
            task_len.div_ceil(size),
            || self.worker(tile),
            |worker, range| {
                stretches(range, tile / size).try_for_each(|numbers| {
                    let (row, start, count) = (numbers.start / blocks, numbers.start % blocks * size, numbers.len());
                    worker.fetch(row..row + 1, start..start + count * size)?;
                    if !worker.combiner.total_in_any_order(&worker.items, [count, size], &worker.room) {
                        (0..size.ilog2()).rev().try_for_each(|power| {
                            worker.look_ahead(tile, size.ilog2() - 1 - power, size.ilog2());
                            worker.halve(count << power)
                        })?;
                    }
                    copy_rows(from_row(&totals, numbers.start), from_row(&worker.room, 0), count);
                    Ok(())
                })
            },
        )?;
        Ok(totals)
    }
}

pub struct Worker<'a> {
    level: Level<'a>,
    elements: Feeder<'a>,
    /// The level's items, if they need no computing.
    stored: Option<Vec<Column>>,
    pub combiner: Combiner<'a>,
    /// What was fetched, where it is stored or else in `room`.
    pub items: Vec<Column>,
    /// What follows them, if they are stored.
    ahead: Vec<Column>,
    room: Table,
}

impl Worker<'_> {
    /// Makes `items` these places of these rows, one row after another.
    pub fn fetch(&mut self, rows: Range<usize>, places: Range<usize>) -> Result<(), Fault> {
        let width = self.level.width;
        let together = if places.len() == width { rows.len() } else { 1 };
        self.items.clear();
        self.ahead.clear();
        if let Some(stored) = self.stored.as_ref().filter(|_| together == rows.len()) {
            self.items.extend(from_row(stored, rows.start * width + places.start));
            self.ahead.extend(from_row(&self.items, rows.len() * places.len()));
            return Ok(());
        }
        self.items.extend(self.room.iter());
        stretches(rows.clone(), together).try_for_each(|run| {
            let (start, count) = (run.start * width + places.start, run.len() * places.len());
            let to = from_row(&self.items, (run.start - rows.start) * places.len());
            let Some(stored) = &self.stored else { return self.elements.run(start, count, to) };
            copy_rows(to, from_row(stored, start), count);
            Ok(())
        })
    }

    /// Starts bringing one of `parts` parts of the next `len` stored items into the cache. All at once they would stall.
    pub fn look_ahead(&self, len: usize, part: u32, parts: u32) {
        let each = len.div_ceil(parts as usize);
        self.ahead.iter().for_each(|column| column.prefetch(part as usize * each, each));
    }

    /// Replaces `items` by the totals of their first pairs.
    fn halve(&mut self, pairs: usize) -> Result<(), Fault> {
        self.combiner.halve(&self.items, pairs, &self.room)?;
        self.items.copy_from_slice(&self.room);
        Ok(())
    }

    /// Totals the aligned blocks of `rows` rows of `len` items, and returns how many each has. `blocks` gets the
    /// smallest of every row, then the next, and so on.
    fn aligned_blocks(&mut self, rows: usize, mut len: usize, blocks: &[Column]) -> Result<usize, Fault> {
        if self.combiner.total_in_any_order(&self.items, [rows, len], blocks) {
            return Ok(1);
        }
        let mut found = 0;
        while len > 0 {
            if len % 2 == 1 {
                for ((items, &room), to) in
                    self.items.iter_mut().zip(self.room.iter()).zip(from_row(blocks, found * rows))
                {
                    to.copy_strided(items.from(len - 1), len, rows);
                    for row in (0..rows).take_while(|_| len > 1) {
                        room.from(row * (len - 1)).copy_from(items.from(row * len), len - 1);
                    }
                    *items = room;
                }
                found += 1;
            }
            len /= 2;
            self.halve(rows * len)?;
        }
        Ok(found)
    }
}
