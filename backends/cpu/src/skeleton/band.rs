//! Reads a view whose neighbours in its source lie along an outer axis, such as a transpose.
//!
//! One element at a time, it would use one cell of each line of the cache. So the same columns of several rows, which are a
//! *band*, are copied together.

use bytemuck::Pod;
use foldwork_core::internal::HostView;

use crate::memory::{Column, with_width};

/// The most rows and columns in a band.
pub const ROWS: usize = 32;
pub const COLUMNS: usize = 256;
/// Its rows lie this far apart, which keeps them from falling in the same sets of the cache.
const PITCH: usize = COLUMNS + 32;
pub const CELLS: usize = ROWS * PITCH;
/// How many columns ahead of its use the source is fetched.
const AHEAD: usize = 16;

/// Which elements of a view a band holds.
#[derive(Clone, Copy, Default)]
pub struct Band {
    start: usize,
    rows: usize,
    columns: usize,
}

impl Band {
    /// The `count` elements of `view` from `start` on, among its `len`. They are in `room`, which is filled if it lacks
    /// them. A step along the outer axis is the period of this `level`.
    pub fn row(
        &mut self,
        view: &HostView,
        level: usize,
        input: Column,
        [start, count, len]: [usize; 3],
        room: Column,
    ) -> Column {
        let (period, outer) = (view.period(level), view.period(level + 1).min(len));
        let ahead = start.wrapping_sub(self.start);
        if ahead.is_multiple_of(period) && ahead / period < self.rows && count <= self.columns {
            return room.from(ahead / period * PITCH);
        }
        // Where the elements run on into the next step of the axis, the next row would not be a step further for all.
        let rows = if start % period + count > period { 1 } else { ROWS.min((outer - start % outer).div_ceil(period)) };
        *self = Self { start, rows, columns: count };
        copy(view, period, input, [start, count, rows], room, PITCH);
        room
    }
}

/// Copies `rows` stretches of `count` elements of `view`, which lie `period` apart from `start` on, to rows `pitch` apart.
pub fn copy(view: &HostView, period: usize, input: Column, [start, count, rows]: [usize; 3], to: Column, pitch: usize) {
    let near = view.position(start + period).wrapping_sub(view.position(start));
    with_width!(to.size, T => view.each_row(start, count, |done, first, len| {
        transpose::<T>(to.from(done), pitch, input, [first, view.step, near], [len, rows]);
    }));
}

/// Each of `len` stretches of the source, which lie `step` apart, becomes a column. Its `rows` cells lie `near` apart.
fn transpose<T: Pod>(to: Column, pitch: usize, from: Column, [first, step, near]: [usize; 3], [len, rows]: [usize; 2]) {
    const SIDE: usize = 4;
    let position =
        |column: usize, row: usize| first.wrapping_add(column.wrapping_mul(step)).wrapping_add(row.wrapping_mul(near));
    let [squared_len, squared_rows] = [len, rows].map(|count| if near == 1 { count / SIDE * SIDE } else { 0 });
    for column in (0..squared_len).step_by(SIDE) {
        (0..SIDE).for_each(|k| from.prefetch_lines::<T>(position(column + k + AHEAD, 0), ROWS));
        for row in (0..squared_rows).step_by(SIDE) {
            let square: [[T; SIDE]; SIDE] = std::array::from_fn(|k| from.get_many(position(column + k, row)));
            (0..SIDE).for_each(|k| to.set_many((row + k) * pitch + column, square.map(|cells| cells[k])));
        }
    }
    for column in 0..len {
        for row in if column < squared_len { squared_rows } else { 0 }..rows {
            to.set(row * pitch + column, from.get::<T>(position(column, row)).expect("in bounds"));
        }
    }
}
