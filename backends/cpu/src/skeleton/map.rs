//! The map skeleton, and its variant for elements that give several cells.

use foldwork_core::internal::Extent;

use super::{BATCH, Pass, Skeleton, Stop, band};
use crate::memory::{Table, from_row, with_width};
use crate::tasks::{for_each, stretches};

pub struct Map;

impl Skeleton for Map {
    fn run(&self, pass: &Pass) -> Result<(), Stop> {
        if let Some(period) =
            pass.feed.crossing_period(pass).filter(|_| !pass.feed.has_loops && pass.extent == Extent::None)
        {
            return in_bands(pass, period);
        }
        Ok(for_each(
            pass.len,
            pass.task_len(),
            || pass.feed.start(pass),
            |feeder, range| feeder.run(range.start, range.len(), []),
        )?)
    }
}

/// Takes the elements as rows of this `width`, a band at a time.
fn in_bands(pass: &Pass, width: usize) -> Result<(), Stop> {
    let (rows, across) = (pass.len / width, width.div_ceil(band::COLUMNS));
    let step = pass.task_len().div_ceil(band::ROWS * band::COLUMNS.min(width));
    let state = || pass.feed.start_in_bands(pass, pass.len);
    Ok(for_each(rows.div_ceil(band::ROWS) * across, step, state, |feeder, bands| {
        { bands }.try_for_each(|number| {
            let (top, first) = (number / across * band::ROWS, number % across * band::COLUMNS);
            let count = band::COLUMNS.min(width - first);
            (top..rows.min(top + band::ROWS)).try_for_each(|row| feeder.run(row * width + first, count, []))
        })
    })?)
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
