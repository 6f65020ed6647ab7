//! The inner loop of a contraction whose step is one or two plain operations, with a few rows of sums in registers.

use std::marker::PhantomData;

use foldwork_core::internal::ir::{Binary, Expr, Function, Primitive, Stmt, Ty};
use foldwork_core::with_type;

use crate::lanes::{InstructionSet, Loop, Place, VectorLoop};
use crate::loops::{Known, with_known};
use crate::memory::Column;

/// With two vectors in each, this many rows of sums and the operands fill sixteen registers.
pub const ROWS: usize = 6;

trait Step {
    fn apply<T: Primitive>(sum: T, left: T, right: T) -> T;
}

struct Fused;

impl Step for Fused {
    #[inline(always)]
    fn apply<T: Primitive>(sum: T, left: T, right: T) -> T {
        T::apply_mul_add(left, right, sum)
    }
}

/// A semiring's sum and product.
impl<Sum: Known<Binary>, Times: Known<Binary>> Step for (Sum, Times) {
    #[inline(always)]
    fn apply<T: Primitive>(sum: T, left: T, right: T) -> T {
        T::apply_binary(Sum::VALUE, sum, T::apply_binary(Times::VALUE, left, right))
    }
}

/// Adds the product of `ROWS` left rows and a strip of `WIDTH` right columns to the sums. The places are the sums, the
/// left and the right, each with the distance between its rows, and the count is that of the shared axis.
struct Strip<T, S, const WIDTH: usize>(PhantomData<(T, S)>);

impl<T: Primitive, S: Step, const WIDTH: usize> Loop for Strip<T, S, WIDTH> {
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
                        sums[j] = S::apply(sums[j], left, right[j]);
                    }
                }
            }
            for (i, sums) in sums.into_iter().enumerate() {
                row(0, i).cast::<[T; WIDTH]>().write(sums);
            }
        }
    }
}

/// The rows and the columns of the sums that a small product keeps in registers.
const PATCH: [usize; 2] = [4, 8];
/// It reads its right operand, and writes its results, up to this many cells beyond their ends.
pub const OVERRUN: usize = PATCH[1];

/// Some consecutive rows of results, in a batch of products with the shape `[m, k, n]`.
#[derive(Clone, Copy)]
pub struct Stretch {
    pub shape: [usize; 3],
    /// The number of the first row within its matrix, and the count of the rows.
    pub first: usize,
    pub rows: usize,
    pub init: u64,
}

/// Works out a [`Stretch`]. The slots are the results, the left rows, the right matrices and the stretch, and all are dense.
struct Small<T, S>(PhantomData<(T, S)>);

impl<T: Primitive, S: Step> Loop for Small<T, S> {
    #[inline(always)]
    unsafe fn run(slots: *const *mut u8, _: &[Place; 4], _: usize) {
        // SAFETY: the caller vouches for the slots, with their overrun.
        unsafe {
            let [results, left, mut right] = [0, 1, 2].map(|slot| slots.add(slot).read().cast::<T>());
            let Stretch { shape: [m, k, n], first, rows, init } = slots.add(3).read().cast::<Stretch>().read();
            let (mut top, mut end) = (0, m - first);
            while top < rows {
                // A patch that would overhang repeats rows, or moves to the left. What one narrow row spills, the next replaces.
                let last = end.min(rows) - 1;
                let own: [usize; PATCH[0]] = std::array::from_fn(|i| last.min(top + i));
                for j in (0..n).step_by(PATCH[1]) {
                    let (j, mut sums) = (j.min(n.saturating_sub(PATCH[1])), [[T::from_word(init); PATCH[1]]; PATCH[0]]);
                    for along in 0..k {
                        let right = right.add(along * n + j).cast::<[T; PATCH[1]]>().read();
                        for (sums, row) in sums.iter_mut().zip(own) {
                            let left = left.add(row * k + along).read();
                            for column in 0..PATCH[1] {
                                sums[column] = S::apply(sums[column], left, right[column]);
                            }
                        }
                    }
                    for (sums, row) in sums.into_iter().zip(own) {
                        results.add(row * n + j).cast::<[T; PATCH[1]]>().write(sums);
                    }
                }
                top = own[PATCH[0] - 1] + 1;
                if top == end {
                    (end, right) = (end + m, right.wrapping_add(k * n));
                }
            }
        }
    }
}

#[derive(Clone, Copy)]
pub struct Product {
    small: VectorLoop,
    strip: VectorLoop,
    width: usize,
    size: usize,
}

impl Product {
    /// The loop for `step`, if there is one. Each of its three arguments must be a whole item.
    pub fn find(step: &Function, set: InstructionSet) -> Option<Self> {
        let (&[sum, a, b], &[result]) = (&step.body.args[..], &step.body.results[..]) else { return None };
        let are = |found: [_; 2], x, y| found == [x, y] || found == [y, x];
        match step.body.stmts[..] {
            [Stmt::Let { id, expr: Expr::MulAdd(x, y, z), .. }] if id == result && z == sum && are([x, y], a, b) => {
                Self::new::<Fused>(step.ty(sum), set)
            }
            [
                Stmt::Let { id: term, expr: Expr::Binary(times, x, y), .. },
                Stmt::Let { id, expr: Expr::Binary(plus, z, w), .. },
            ] if id == result && are([x, y], a, b) && are([z, w], sum, term) => {
                with_known!(plus, Binary [Add Min Max], Sum => {
                    with_known!(times, Binary [Add Mul], Times => Self::new::<(Sum, Times)>(step.ty(sum), set); _ => None)
                }; _ => None)
            }
            _ => None,
        }
    }

    fn new<S: Step>(ty: Ty, set: InstructionSet) -> Option<Self> {
        let (strip, bytes) = with_type!(ty, T => match set.vector_bytes() == 64 {
            true => (set.vector_loop::<Strip<T, S, { 128 / size_of::<T>() }>>(), 128),
            false => (set.vector_loop::<Strip<T, S, { 64 / size_of::<T>() }>>(), 64),
        }; F32 f32, F64 f64, I32 i32; _ => return None);
        let small = with_type!(ty, T => set.vector_loop::<Small<T, S>>(); F32 f32, F64 f64, I32 i32; _ => return None);
        Some(Self { small, strip, width: bytes / ty.size(), size: ty.size() })
    }

    /// Writes the `results` of a `stretch`, given its `left` rows and the `right` matrices from its first on.
    pub fn small(self, [results, left, right]: [Column; 3], mut stretch: Stretch) {
        let Stretch { shape: [m, k, n], first, rows, .. } = stretch;
        assert!([results, left, right].iter().all(|column| column.size == self.size) && first < m);
        let slots = [
            results.cells(rows * n + OVERRUN),
            left.cells(rows * k),
            right.cells((first + rows).div_ceil(m) * k * n + OVERRUN),
            (&raw mut stretch).cast(),
        ];
        // SAFETY: the instruction set was detected, and the types and lengths were just checked.
        unsafe { (self.small)(slots.as_ptr(), &[Place::default(); 4], 0) }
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
