//! Reads and writes at each lane's own index. Lanes whose indices are consecutive are one copy.
//!
//! The loops here are plain `for`s, since an adapter that is not inlined would lose the instruction set.

use std::marker::PhantomData;

use bytemuck::Pod;

use crate::lanes::{CHUNK, Chunk, InstructionSet, Loop, Place};
use crate::memory::{Column, with_width};

/// The address of a register, and the distance between its chunks.
pub type Register = (*mut u8, u32);

/// The slot that points at the column. The registers come before it.
const COLUMN: usize = 4;

/// A chunk that is not one copy is looked at in runs of this many lanes.
const RUN: usize = 8;
/// Consecutive cells of a column that is larger than the cache are probably part of a stream, which is fetched this far ahead.
const CACHED_BYTES: usize = 2 << 20;
const PREFETCH_BYTES: usize = 2048;

/// Whether each of `indices` is `step` more than the one before it.
#[inline(always)]
pub fn rises_by<const N: usize>(indices: &[usize; N], step: isize) -> bool {
    let expected = |k: usize| indices[0].wrapping_add_signed(step * k as isize);
    if indices[N - 1] != expected(N - 1) {
        return false;
    }
    let mut gaps = 0;
    for (k, index) in indices.iter().enumerate() {
        gaps |= index ^ expected(k);
    }
    gaps == 0
}

/// Whether it is worth looking for runs, as it is if the lanes at either end are neighbours.
#[inline(always)]
fn may_have_runs(indices: &Chunk<usize>) -> bool {
    indices[0].abs_diff(indices[1]) == 1 || indices[CHUNK - 2].abs_diff(indices[CHUNK - 1]) == 1
}

#[inline(always)]
fn look_ahead<T>(column: Column, index: usize, count: usize) {
    if column.len() > CACHED_BYTES / size_of::<T>() {
        column.prefetch_lines::<T>(index + PREFETCH_BYTES / size_of::<T>(), count);
    }
}

/// The cells at `indices`. One outside gives any value.
#[inline(always)]
pub fn cells_at<T: Pod, const N: usize>(column: Column, indices: &[usize; N]) -> [T; N] {
    let mut values = [T::zeroed(); N];
    if N > 1
        && rises_by(indices, 1)
        && let Some(cells) = column.stretch::<T, N>(indices[0])
    {
        look_ahead::<T>(column, indices[0], N);
        // SAFETY: the cells are in bounds.
        values = unsafe { cells.read() };
    } else if N > 1
        && rises_by(indices, -1)
        && let Some(cells) = column.stretch::<T, N>(indices[N - 1])
    {
        // SAFETY: the cells are in bounds.
        let cells = unsafe { cells.read() };
        for k in 0..N {
            values[k] = cells[N - 1 - k];
        }
    } else {
        for k in 0..N {
            values[k] = column.padded(indices[k]);
        }
    }
    values
}

/// Writes those `values` that are in the `mask` to the cells at `indices`.
#[inline(always)]
pub fn put<T: Pod, const N: usize>(column: Column, values: &[T; N], indices: &[usize; N], mask: &[u8; N]) {
    if N > 1
        && *mask == [1; N]
        && rises_by(indices, 1)
        && let Some(cells) = column.stretch::<T, N>(indices[0])
    {
        look_ahead::<T>(column, indices[0], N);
        // SAFETY: the cells are in bounds.
        return unsafe { cells.write(*values) };
    }
    for k in 0..N {
        if mask[k] != 0 {
            column.set(indices[k], values[k]);
        }
    }
}

/// # Safety
/// `place` must be in `slots`.
#[inline(always)]
unsafe fn chunk_of<T>(slots: *const *mut u8, place: Place, chunk: usize) -> *mut Chunk<T> {
    // SAFETY: the contract is the same.
    unsafe { slots.add(place.slot as usize).read().wrapping_add(chunk * place.stride as usize).cast() }
}

struct Gather<T, const GUARDED: bool>(PhantomData<T>);

impl<T: Pod, const GUARDED: bool> Loop for Gather<T, GUARDED> {
    #[inline(always)]
    unsafe fn run(slots: *const *mut u8, &[to, index, mask, default]: &[Place; 4], chunks: usize) {
        // SAFETY: the caller vouches for the slots. The indices are no longer borrowed when the values are written.
        unsafe {
            let column = slots.add(COLUMN).read().cast::<Column>().read();
            for chunk in 0..chunks {
                let indices = &*chunk_of::<usize>(slots, index, chunk);
                let to = chunk_of::<T>(slots, to, chunk);
                let guard = GUARDED.then(|| &*chunk_of::<u8>(slots, mask, chunk)).filter(|mask| **mask != [1; CHUNK]);
                match column.stretch::<T, CHUNK>(indices[0]) {
                    _ if guard == Some(&[0; CHUNK]) => to.write(*chunk_of(slots, default, chunk)),
                    _ if guard.is_none() && (index.stride == 0 || rises_by(indices, 0)) => {
                        to.write([column.padded(indices[0]); CHUNK])
                    }
                    Some(cells) if guard.is_none() && rises_by(indices, 1) => {
                        look_ahead::<T>(column, indices[0], CHUNK);
                        to.write(cells.read());
                    }
                    _ => {
                        let mut values = [T::zeroed(); CHUNK];
                        if indices[0].abs_diff(indices[CHUNK - 1]) == CHUNK - 1 {
                            values = cells_at(column, indices);
                        } else if may_have_runs(indices) {
                            for (values, indices) in
                                values.as_chunks_mut::<RUN>().0.iter_mut().zip(indices.as_chunks().0)
                            {
                                *values = cells_at(column, indices);
                            }
                        } else {
                            for k in 0..CHUNK {
                                values[k] = column.padded(indices[k]);
                            }
                        }
                        if let Some(mask) = guard {
                            let default = &*chunk_of::<T>(slots, default, chunk);
                            for k in 0..CHUNK {
                                values[k] = if mask[k] != 0 { values[k] } else { default[k] };
                            }
                        }
                        to.write(values);
                    }
                }
            }
        }
    }
}

/// If the column `IS_OWN`, no other thread writes between the cells of these lanes.
struct Scatter<T, const IS_OWN: bool>(PhantomData<T>);

impl<T: Pod, const IS_OWN: bool> Loop for Scatter<T, IS_OWN> {
    #[inline(always)]
    unsafe fn run(slots: *const *mut u8, &[value, index, mask, _]: &[Place; 4], chunks: usize) {
        // SAFETY: the caller vouches for the slots.
        unsafe {
            let column = slots.add(COLUMN).read().cast::<Column>().read();
            for chunk in 0..chunks {
                let (values, indices) =
                    (&*chunk_of::<T>(slots, value, chunk), &*chunk_of::<usize>(slots, index, chunk));
                let mask = &*chunk_of::<u8>(slots, mask, chunk);
                match column.stretch::<T, CHUNK>(indices[0]) {
                    Some(cells) if *mask == [1; CHUNK] && rises_by(indices, 1) => {
                        look_ahead::<T>(column, indices[0], CHUNK);
                        cells.write(*values);
                    }
                    Some(cells) if IS_OWN && rises_by(indices, 1) => {
                        let mut blended = cells.read();
                        for k in 0..CHUNK {
                            blended[k] = if mask[k] != 0 { values[k] } else { blended[k] };
                        }
                        cells.write(blended);
                    }
                    _ if *mask == [0; CHUNK] => {}
                    _ if !may_have_runs(indices) => put(column, values, indices, mask),
                    _ => {
                        let (values, indices, mask) = (values.as_chunks().0, indices.as_chunks().0, mask.as_chunks().0);
                        for run in 0..CHUNK / RUN {
                            put::<T, RUN>(column, &values[run], &indices[run], &mask[run]);
                        }
                    }
                }
            }
        }
    }
}

impl InstructionSet {
    /// Reads `column` into the first register, at the indices in the second. An index outside gives any value. A `guard`
    /// is a mask, and the value of the lanes outside it.
    ///
    /// # Safety
    /// As for a vector loop. The values have the column's type.
    pub unsafe fn gather(
        self,
        column: Column,
        [to, index]: [Register; 2],
        guard: Option<[Register; 2]>,
        chunks: usize,
    ) {
        // SAFETY: the contract is the same.
        with_width!(column.size, T => unsafe {
            match guard {
                Some([mask, default]) => self.on_column::<Gather<T, true>>(column, [to, index, mask, default], chunks),
                None => self.on_column::<Gather<T, false>>(column, [to, index, index, index], chunks),
            }
        })
    }

    /// Writes the first register to `column` at the indices in the second, in the lanes of the third.
    ///
    /// # Safety
    /// As for [`gather`](Self::gather). No register may lie in the column. If it `IS_OWN`, no other thread may use it.
    pub unsafe fn scatter<const IS_OWN: bool>(
        self,
        column: Column,
        [value, index, mask]: [Register; 3],
        chunks: usize,
    ) {
        // SAFETY: the contract is the same.
        with_width!(column.size, T => unsafe { self.on_column::<Scatter<T, IS_OWN>>(column, [value, index, mask, mask], chunks) })
    }

    unsafe fn on_column<L: Loop>(self, mut column: Column, [a, b, c, d]: [Register; COLUMN], chunks: usize) {
        let places = [(0, a.1), (1, b.1), (2, c.1), (3, d.1)].map(|(slot, stride)| Place { slot, stride });
        // SAFETY: the caller vouches for the registers, and the column outlives the call.
        unsafe { self.vector_loop::<L>()([a.0, b.0, c.0, d.0, (&raw mut column).cast()].as_ptr(), &places, chunks) }
    }
}
