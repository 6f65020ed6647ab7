//! The map skeleton, and its variant for elements that give several cells.

use super::{BATCH, Pass, Skeleton, Stop};
use crate::memory::{Table, from_row, with_width};
use crate::tasks::{for_each, stretches};

pub struct Map;

impl Skeleton for Map {
    fn run(&self, pass: &Pass) -> Result<(), Stop> {
        Ok(for_each(
            pass.len,
            pass.task_len(),
            || pass.feed.start(pass),
            |feeder, range| feeder.run(range.start, range.len(), []),
        )?)
    }
}

/// Each element gives this many parts, which are computed as columns and then interleaved.
pub struct Spread(pub usize);

impl Skeleton for Spread {
    fn run(&self, pass: &Pass) -> Result<(), Stop> {
        let (count, outputs) = (self.0, pass.results());
        let batch = (4 * BATCH / count).clamp(64, BATCH).next_power_of_two();
        let state = || (pass.feed.start(pass), Table::local(&pass.feed.item, batch));
        Ok(for_each(pass.len, pass.task_len(), state, |(feeder, parts), range| {
            stretches(range, batch).try_for_each(|elements| {
                feeder.run(elements.start, elements.len(), from_row(parts, 0))?;
                for (k, part) in parts.chunks(outputs.len()).enumerate() {
                    for (to, from) in from_row(outputs, elements.start * count + k).zip(part) {
                        with_width!(to.size, T => for (row, cell) in from.iter::<T>(elements.len()).enumerate() {
                            to.set(row * count, cell);
                        });
                    }
                }
                Ok(())
            })
        })?)
    }
}
