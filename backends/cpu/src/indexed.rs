//! Reads and writes at each lane's own index. A chunk whose indices are consecutive is one copy.

use std::marker::PhantomData;

use bytemuck::Pod;

use crate::lanes::{CHUNK, Chunk, InstructionSet, Loop, Place};
use crate::memory::{Column, with_width};

/// The address of a register, and the distance between its chunks.
pub type Register = (*mut u8, u32);

/// The slot that points at the column. The registers come before it.
const COLUMN: usize = 3;

#[inline(always)]
fn is_consecutive(indices: &Chunk<usize>) -> bool {
    (0..CHUNK).fold(0, |gaps, k| gaps | (indices[k].wrapping_sub(k) ^ indices[0])) == 0
}

/// # Safety
/// `place` must be in `slots`.
#[inline(always)]
unsafe fn chunk_of<T>(slots: *const *mut u8, place: Place, chunk: usize) -> *mut Chunk<T> {
    // SAFETY: the contract is the same.
    unsafe { slots.add(place.slot as usize).read().wrapping_add(chunk * place.stride as usize).cast() }
}

struct Gather<T>(PhantomData<T>);

impl<T: Pod> Loop for Gather<T> {
    #[inline(always)]
    unsafe fn run(slots: *const *mut u8, &[to, index, ..]: &[Place; 4], chunks: usize) {
        // SAFETY: the caller vouches for the slots. The indices are no longer borrowed when the values are written.
        unsafe {
            let column = slots.add(COLUMN).read().cast::<Column>().read();
            let read = |index: usize| column.get(index).unwrap_or(T::zeroed());
            for chunk in 0..chunks {
                let indices = &*chunk_of::<usize>(slots, index, chunk);
                let values = if index.stride == 0 {
                    [read(indices[0]); CHUNK]
                } else if let Some(cells) = column.chunk::<T>(indices[0]).filter(|_| is_consecutive(indices)) {
                    cells.read()
                } else {
                    std::array::from_fn(|k| read(indices[k]))
                };
                chunk_of(slots, to, chunk).write(values);
            }
        }
    }
}

struct Scatter<T>(PhantomData<T>);

impl<T: Pod> Loop for Scatter<T> {
    #[inline(always)]
    unsafe fn run(slots: *const *mut u8, &[value, index, mask, _]: &[Place; 4], chunks: usize) {
        // SAFETY: the caller vouches for the slots.
        unsafe {
            let column = slots.add(COLUMN).read().cast::<Column>().read();
            for chunk in 0..chunks {
                let (values, indices) = (&*chunk_of::<T>(slots, value, chunk), &*chunk_of(slots, index, chunk));
                let mask = &*chunk_of::<u8>(slots, mask, chunk);
                let is_whole = mask.iter().fold(true, |all, &lane| all & (lane != 0)) && is_consecutive(indices);
                match column.chunk::<T>(indices[0]).filter(|_| is_whole) {
                    Some(cells) => cells.write(*values),
                    None => (0..CHUNK).filter(|&k| mask[k] != 0).for_each(|k| column.set(indices[k], values[k])),
                }
            }
        }
    }
}

impl InstructionSet {
    /// Reads `column` into the first register, at the indices in the second. An index outside gives zero.
    ///
    /// # Safety
    /// As for a vector loop. The values have the column's type.
    pub unsafe fn gather(self, column: Column, [to, index]: [Register; 2], chunks: usize) {
        // SAFETY: the contract is the same.
        with_width!(column.size, T => unsafe { self.on_column::<Gather<T>>(column, [to, index, index], chunks) })
    }

    /// Writes the first register to `column` at the indices in the second, in the lanes of the third.
    ///
    /// # Safety
    /// As for [`gather`](Self::gather). No register may lie in the column.
    pub unsafe fn scatter(self, column: Column, registers: [Register; 3], chunks: usize) {
        // SAFETY: the contract is the same.
        with_width!(column.size, T => unsafe { self.on_column::<Scatter<T>>(column, registers, chunks) })
    }

    unsafe fn on_column<L: Loop>(self, mut column: Column, [a, b, c]: [Register; COLUMN], chunks: usize) {
        let places = [(0, a.1), (1, b.1), (2, c.1), (2, 0)].map(|(slot, stride)| Place { slot, stride });
        // SAFETY: the caller vouches for the registers, and the column outlives the call.
        unsafe { self.vector_loop::<L>()([a.0, b.0, c.0, (&raw mut column).cast()].as_ptr(), &places, chunks) }
    }
}
