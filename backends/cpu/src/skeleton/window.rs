//! The map skeleton for windows. In the grid's interior each cell of the window is a stream, and the cells at the edges go the
//! general way.
//!
//! Where it can do no harm, the interior's feed runs straight across the ends of the rows, and the edges are then done again.

use std::ops::Range;

use foldwork_core::internal::{Index, Interior};

use super::map::Map;
use super::pieces::Pieces;
use super::{Feed, Pass, Skeleton, Stop};
use crate::lanes::InstructionSet;
use crate::tasks::{for_each, stretches, task_len};

/// Rows with fewer interior cells than this are not worth a feed of their own.
const MIN_INTERIOR: usize = 3;
/// The edges among this many cells are done while those are in the cache.
const STRETCH: usize = 1 << 14;

pub struct Windows {
    interior: Feed,
    margin: [usize; 3],
    trim: [usize; 3],
    /// Whether the interior's feed may be given the cells of a window that crosses an edge.
    is_harmless: bool,
    work: u64,
}

impl Windows {
    pub fn new(interior: &Interior, stores: usize, set: InstructionSet) -> Self {
        let [margin, trim] = [interior.margin, interior.trim].map(|axes| axes.map(|cells| cells as usize));
        let cost = interior.feed.function.cost();
        let is_harmless = !cost.has_checks && !cost.has_loops && trim[1..] == [0, 0];
        let work = cost.work.saturating_add((interior.feed.streams.len() + stores) as u64);
        Self { interior: Feed::new(&interior.feed, stores, set), margin, trim, is_harmless, work }
    }

    /// The interior's part of each row among the cells of `range`.
    fn rows(&self, [planes, rows, width]: [usize; 3], range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let (margin, lines) = (self.margin, range.start / width..range.end.div_ceil(width));
        let (mut z, mut y) = (lines.start / rows, lines.start % rows);
        lines.filter_map(move |line| {
            let is_inside = z >= margin[0] && z + margin[0] < planes && y >= margin[1] && y + margin[1] < rows;
            (z, y) = if y + 1 == rows { (z + 1, 0) } else { (z, y + 1) };
            let cells = range.start.max(line * width + margin[2])..range.end.min((line + 1) * width - margin[2]);
            (is_inside && !cells.is_empty()).then_some(cells)
        })
    }

    /// The value of each index of the interior's feed, at the cell `flat`.
    fn indices(&self, [_, rows, width]: [usize; 3], flat: usize) -> impl Fn(Index) -> usize + use<> {
        let (trim, line) = (self.trim, flat / width);
        let (source_rows, source_width) = (rows + 2 * trim[1], width + 2 * trim[2]);
        let centre =
            ((line / rows + trim[0]) * source_rows + line % rows + trim[1]) * source_width + flat % width + trim[2];
        move |index| match index {
            Index::Neighbour([z, y, x]) => centre.wrapping_add_signed(
                (z as isize * source_rows as isize + y as isize) * source_width as isize + x as isize,
            ),
            _ => flat,
        }
    }
}

impl Skeleton for Windows {
    fn run(&self, pass: &Pass) -> Result<(), Stop> {
        let grid = pass.extent.grid();
        if grid[2] < 2 * self.margin[2] + MIN_INTERIOR {
            return Map.run(pass);
        }
        let runs_across = self.is_harmless && !pass.bindings.outputs.iter().any(|column| column.is_streamed());
        // So many cells precede the interior's first, and follow its last.
        let before = (self.margin[0] * grid[1] + self.margin[1]) * grid[2] + self.margin[2];
        let indices = |flat: usize| self.indices(grid, flat);
        let state = || (Pieces::new(pass.feed, pass, |flat| move |_| flat), Pieces::new(&self.interior, pass, indices));
        Ok(for_each(pass.len, task_len(pass.len, self.work), state, |(general, interior), range| {
            stretches(range, STRETCH.max(grid[2])).try_for_each(|range| {
                let span = range.start.max(before)..range.end.min(pass.len.saturating_sub(before));
                if runs_across && !span.is_empty() {
                    interior.run(span)?;
                }
                let mut done = range.start;
                for row in self.rows(grid, range.clone()) {
                    general.push(std::mem::replace(&mut done, row.end)..row.start)?;
                    if !runs_across {
                        interior.push(row)?;
                    }
                }
                general.push(done..range.end)?;
                interior.flush().and_then(|()| general.flush())
            })
        })?)
    }
}
