//! The fold skeleton for lines that lie side by side, such as the columns of a matrix. The lanes run across the lines.
//!
//! An aligned block of rows is copied with the bits of each row's number reversed. Neighbours in the fixed tree then lie half a
//! table apart on every level, so a level is one run of the operator, however narrow the rows. A plain
//! operation on wide rows needs no copy.

use std::ops::Range;

use super::feed::Feeder;
use super::tree::{Combiner, Operator};
use super::{Pass, Stop};
use crate::lanes::{CHUNK, Operation};
use crate::loops::over_rows;
use crate::machine::{Arg, Fault};
use crate::memory::{Column, Table, copy_rows, from_row, with_width};
use crate::tape::Tape;
use crate::tasks::{for_each, stretches, task_len};

/// A tile has at least this many rows, and so its strip of lines is no wider than that allows.
const MIN_TILE: usize = 8;
/// A vector loop cannot step further between rows.
const MAX_PITCH: usize = 1 << 26;

/// Groups of `stride` interleaved lines, each with `width` items.
#[derive(Clone, Copy)]
pub struct Lines<'a> {
    pub pass: &'a Pass<'a>,
    pub operator: &'a Operator,
    /// The totals of the level below, or `None` for the pass's elements.
    pub items: Option<&'a [Column]>,
    pub groups: usize,
    pub width: usize,
    pub stride: usize,
}

impl<'a> Lines<'a> {
    /// Folds each line onto `init`. The results go to `sums`, or else through `finish` to the outputs.
    pub fn fold(self, finish: &Tape, sums: Option<&[Column]>) -> Result<(), Stop> {
        let Self { pass, operator, groups, width, stride, .. } = self;
        let strip = stride.min(operator.batch / MIN_TILE);
        let (tile, strips) = (1 << (operator.batch / strip).ilog2(), stride.div_ceil(strip));
        let lines = |number: usize| number % strips * strip..stride.min((number % strips + 1) * strip);
        let (tiles, tail) = (width / tile, width % tile);
        let per_task = |items: usize| task_len(groups * width * stride, pass.work).div_ceil(items.max(CHUNK));
        let mut heads = None;
        if tiles > 0 {
            let totals = Table::pooled(pass.device, &operator.types, groups * tiles * stride)?;
            for_each(
                groups * tiles * strips,
                per_task(tile * strip),
                || self.worker(),
                |worker, numbers| {
                    { numbers }.try_for_each(|number| {
                        let (row, lines) = (number / strips, lines(number));
                        worker.total(row / tiles * width + row % tiles * tile, tile, lines.clone())?;
                        copy_rows(
                            from_row(&totals, row * stride + lines.start),
                            from_row(&worker.room, 0),
                            lines.len(),
                        );
                        Ok(())
                    })
                },
            )?;
            let heads = heads.insert(Table::pooled(pass.device, &operator.types, groups * stride)?);
            Lines { items: Some(&totals), width: tiles, ..self }.fold(finish, Some(heads))?;
        }

        let state = || {
            let tables = [strip; 2].map(|len| Table::local(&operator.types, len));
            (self.worker(), sums.is_none().then(|| pass.machine(finish)), tables)
        };
        Ok(for_each(groups * strips, per_task(tail * strip), state, |(worker, finish, [sum, next]), numbers| {
            { numbers }.try_for_each(|number| {
                let (group, lines) = (number / strips, lines(number));
                let (first, count, mut row) = (group * stride + lines.start, lines.len(), (group + 1) * width - tail);
                match &heads {
                    Some(heads) => copy_rows(from_row(sum, 0), from_row(heads, first), count),
                    None => pass.fill(sum, count, &operator.init),
                }
                for rows in (0..tile.ilog2()).rev().map(|bit| 1 << bit).filter(|rows| tail & rows != 0) {
                    worker.total(row, rows, lines.clone())?;
                    let (left, right) = (from_row(sum, 0).map(Arg::Lanes), from_row(&worker.room, 0).map(Arg::Lanes));
                    worker.combiner.apply(count, left, right, from_row(next, 0))?;
                    std::mem::swap(sum, next);
                    row += rows;
                }
                let Some(finish) = finish else {
                    copy_rows(from_row(sums.unwrap_or_default(), first), from_row(sum, 0), count);
                    return Ok(());
                };
                pass.finish(finish, first, count, from_row(sum, 0))
            })
        })?)
    }

    fn worker(self) -> Worker<'a> {
        let [room, spare] = [(); 2].map(|()| Table::local(&self.operator.types, self.operator.batch + 2 * CHUNK));
        let stored = self.items.map(<[_]>::to_vec).or_else(|| self.pass.copied_inputs());
        let (elements, combiner) = (self.pass.feed.start(self.pass), self.operator.start(self.pass));
        Worker { stride: self.stride, plain: self.operator.plain.as_deref(), stored, elements, combiner, room, spare }
    }
}

struct Worker<'a> {
    stride: usize,
    plain: Option<&'a [&'static Operation]>,
    /// The items, if they need no computing.
    stored: Option<Vec<Column>>,
    elements: Feeder<'a>,
    combiner: Combiner<'a>,
    room: Table,
    spare: Table,
}

impl Worker<'_> {
    /// Leaves in `room` the totals of some `lines` over `rows` rows from the `first` on. That count is a power of two.
    fn total(&mut self, first: usize, rows: usize, lines: Range<usize>) -> Result<(), Fault> {
        let Self { stride, plain, stored, elements, combiner, room, spare } = self;
        let (start, len, levels) = (first * *stride + lines.start, lines.len(), rows.ilog2());
        if stored.is_none() {
            stretches(0..rows, if len == *stride { rows } else { 1 }).try_for_each(|run| {
                elements.run(start + run.start * *stride, run.len() * len, from_row(spare, run.start * len))
            })?;
        }
        let (source, start, pitch) = stored.as_ref().map_or((&spare[..], 0, len), |stored| (stored, start, *stride));
        // The next block is the rows that follow, or else the next strip of these.
        let ahead = if len == *stride { rows * len } else { len };
        let (padded, reach) = (len.next_multiple_of(CHUNK), start + rows * pitch + CHUNK);
        let is_direct =
            rows > 1 && padded <= 2 * len && pitch <= MAX_PITCH && source.iter().all(|column| column.has(reach));
        if let Some(operations) = plain.filter(|_| is_direct) {
            for ((operation, &to), from) in operations.iter().zip(room.iter()).zip(from_row(source, start)) {
                let rows_ahead = (0..rows).take_while(|_| stored.is_some());
                rows_ahead.for_each(|row| from.prefetch(row * pitch + ahead, len));
                for level in 0..levels {
                    let from = if level == 0 { (from, pitch) } else { (to, padded) };
                    // SAFETY: the operation is for this column's type, and the room is no source's.
                    unsafe { over_rows(operation, (to, padded), from, rows >> level >> 1, len) };
                }
            }
            return Ok(());
        }
        for (to, from) in room.iter().zip(from_row(source, start)) {
            with_width!(to.size, T => for row in 0..rows {
                let place = row.reverse_bits().checked_shr(usize::BITS - levels).unwrap_or(0);
                to.from(place * len).copy_short::<T>(from.from(row * pitch), len);
                from.prefetch(row * pitch + ahead, if stored.is_some() { len } else { 0 });
            });
        }
        for half in (0..levels).rev().map(|level| len << level) {
            let [left, right] = [0, half].map(|start| from_row(room, start).map(Arg::Lanes));
            combiner.apply(half, left, right, from_row(spare, 0))?;
            std::mem::swap(room, spare);
        }
        Ok(())
    }
}
