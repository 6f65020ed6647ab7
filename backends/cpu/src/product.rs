//! The inner loop of a matrix product, with a few rows of sums in registers.

use std::marker::PhantomData;

use foldwork_core::internal::ir::{Primitive, Ty};

use crate::lanes::{InstructionSet, Loop, Place, VectorLoop};
use crate::memory::Column;

/// With two vectors in each, this many rows of sums and the operands fill sixteen registers.
pub const ROWS: usize = 6;

/// Adds the product of `ROWS` left rows and a strip of `WIDTH` right columns to the sums. The places are the sums, the
/// left and the right, each with the distance between its rows, and the count is that of the shared axis.
struct Strip<T, const WIDTH: usize>(PhantomData<T>);

impl<T: Primitive, const WIDTH: usize> Loop for Strip<T, WIDTH> {
    #[inline(always)]
    unsafe fn run(slots: *const *mut u8, places: &[Place; 4], depth: usize) {
        // SAFETY: the caller vouches for the rows of each place.
        unsafe {
            let starts = [0, 1, 2].map(|k| *slots.add(places[k].slot as usize));
            let row = |k: usize, row: usize| starts[k].add(row * places[k].stride as usize).cast::<T>();
            let mut sums = [[T::default(); WIDTH]; ROWS];
            for (i, sums) in sums.iter_mut().enumerate() {
                *sums = row(0, i).cast::<[T; WIDTH]>().read();
            }
            for k in 0..depth {
                let right = row(2, k).cast::<[T; WIDTH]>().read();
                for (i, sums) in sums.iter_mut().enumerate() {
                    let left = row(1, i).add(k).read();
                    for j in 0..WIDTH {
                        sums[j] = T::apply_mul_add(left, right[j], sums[j]);
                    }
                }
            }
            for (i, sums) in sums.into_iter().enumerate() {
                row(0, i).cast::<[T; WIDTH]>().write(sums);
            }
        }
    }
}

#[derive(Clone, Copy)]
pub struct Product {
    strip: VectorLoop,
    width: usize,
    size: usize,
}

impl Product {
    /// For the float type `ty`.
    pub fn new(ty: Ty, set: InstructionSet) -> Self {
        let (strip, width) = match (ty, set.has_wide_vectors()) {
            (Ty::F32, true) => (set.vector_loop::<Strip<f32, 32>>(), 32),
            (Ty::F32, false) => (set.vector_loop::<Strip<f32, 16>>(), 16),
            (_, true) => (set.vector_loop::<Strip<f64, 16>>(), 16),
            (_, false) => (set.vector_loop::<Strip<f64, 8>>(), 8),
        };
        Self { strip, width, size: ty.size() }
    }

    /// Adds the product of `left` and `right` to `sums`, all with rows `pitch` apart. The height and the width are
    /// rounded up to whole strips.
    pub fn add(self, [sums, left, right]: [Column; 3], pitch: usize, [height, depth, width]: [usize; 3]) {
        assert!([sums, left, right].iter().all(|column| column.size == self.size) && depth > 0);
        let places = [0, 1, 2, 2].map(|slot| Place { slot, stride: (pitch * self.size) as u32 });
        for j in (0..width).step_by(self.width) {
            for i in (0..height).step_by(ROWS) {
                let slots = [
                    sums.from(i * pitch + j).cells((ROWS - 1) * pitch + self.width),
                    left.from(i * pitch).cells((ROWS - 1) * pitch + depth),
                    right.from(j).cells((depth - 1) * pitch + self.width),
                ];
                // SAFETY: the instruction set was detected, and the types and lengths were just checked.
                unsafe { (self.strip)(slots.as_ptr(), &places, depth) }
            }
        }
    }
}
