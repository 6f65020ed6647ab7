//! The contraction skeleton for plain products whose right matrices are small, however many or tall the left ones are.
//!
//! Consecutive rows of results have consecutive operands, so each feed and the finish run over many matrices at once.

use super::feed::Feeder;
use super::{Feed, Pass, Stop};
use crate::machine::Fault;
use crate::memory::{Column, Table, from_row};
use crate::product::{OVERRUN, Product, Stretch};
use crate::tape::Tape;
use crate::tasks::{for_each, stretches, task_len};

/// About this many cells of each operand are in hand at once.
const CELLS: usize = 2048;

/// One thread's way to the cells of an operand.
struct Operand<'a> {
    stored: Option<Column>,
    feeder: Feeder<'a>,
    room: Table,
    /// The start and the count of the cells in the room.
    held: [usize; 2],
}

impl<'a> Operand<'a> {
    fn new(feed: &'a Feed, pass: &'a Pass, most: usize) -> Self {
        let stored = feed.copied.as_ref().map(|inputs| pass.bindings.inputs[inputs[0]]);
        Self { stored, feeder: feed.start(pass), room: Table::local(&feed.item, most + OVERRUN), held: [0; 2] }
    }

    fn cells(&mut self, start: usize, count: usize) -> Result<Column, Fault> {
        if let Some(stored) = self.stored.filter(|stored| stored.has(start + count + OVERRUN)) {
            return Ok(stored.from(start));
        } else if std::mem::replace(&mut self.held, [start, count]) != [start, count] {
            self.feeder.run(start, count, from_row(&self.room, 0))?;
        }
        Ok(self.room[0])
    }
}

pub fn run(pass: &Pass, right: &Feed, product: Product, init: u32, finish: &Tape) -> Result<(), Stop> {
    let (([batch, m, k, n], _), init) = (pass.extent.product(), pass.bindings.params[init as usize]);
    // The rows in hand are some whole matrices, or a part of a tall one.
    let rows = (CELLS / k.max(n)).max(8);
    let rows = if m <= rows { (rows / m).min(CELLS / (k * n)).max(1) * m } else { rows };
    let state = || {
        let operands = [Operand::new(pass.feed, pass, rows * k), Operand::new(right, pass, (rows / m + 2) * k * n)];
        (operands, pass.machine(finish), Table::local(&right.item, rows * n + OVERRUN))
    };
    let work = pass.work * (k + n) as u64 + 2 * (k * n) as u64;
    let step = task_len(batch * m, work).next_multiple_of(rows);
    Ok(for_each(batch * m, step, state, |([left, right], finish, results), range| {
        stretches(range, rows).try_for_each(|rows| {
            let (matrices, count) = (rows.start / m..rows.end.div_ceil(m), rows.len());
            let left = left.cells(rows.start * k, count * k)?;
            let right = right.cells(matrices.start * k * n, matrices.len() * k * n)?;
            product.small(
                [results[0], left, right],
                Stretch { shape: [m, k, n], first: rows.start % m, rows: count, init },
            );
            pass.finish(finish, rows.start * n, count * n, from_row(results, 0))
        })
    })?)
}
