//! Reads and writes at each lane's own index. A chunk whose indices are consecutive is one copy.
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

#[inline(always)]
fn is_consecutive(indices: &Chunk<usize>) -> bool {
    if indices[CHUNK - 1] != indices[0].wrapping_add(CHUNK - 1) {
        return false;
    }
    let mut gaps = 0;
    for (k, index) in indices.iter().enumerate() {
        gaps |= index.wrapping_sub(k) ^ indices[0];
    }
    gaps == 0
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
                match column.stretch::<T, CHUNK>(indices[0]) {
                    _ if GUARDED && *chunk_of::<u8>(slots, mask, chunk) != [1; CHUNK] => {
                        let (mask, mut values) =
                            (&*chunk_of::<u8>(slots, mask, chunk), *chunk_of(slots, default, chunk));
                        for k in 0..CHUNK {
                            values[k] = if mask[k] != 0 { column.padded(indices[k]) } else { values[k] };
                        }
                        to.write(values);
                    }
                    _ if index.stride == 0 => to.write([column.padded(indices[0]); CHUNK]),
                    Some(cells) if is_consecutive(indices) => to.write(cells.read()),
                    _ => {
                        let mut values = [T::zeroed(); CHUNK];
                        for k in 0..CHUNK {
                            values[k] = column.padded(indices[k]);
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
                let (values, indices) = (&*chunk_of::<T>(slots, value, chunk), &*chunk_of(slots, index, chunk));
                let mask = &*chunk_of::<u8>(slots, mask, chunk);
                match column.stretch::<T, CHUNK>(indices[0]) {
                    Some(cells) if *mask == [1; CHUNK] && is_consecutive(indices) => cells.write(*values),
                    Some(cells) if IS_OWN && is_consecutive(indices) => {
                        let mut blended = cells.read();
                        for k in 0..CHUNK {
                            blended[k] = if mask[k] != 0 { values[k] } else { blended[k] };
                        }
                        cells.write(blended);
                    }
                    _ => (0..CHUNK).filter(|&k| mask[k] != 0).for_each(|k| column.set(indices[k], values[k])),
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
