//! Chooses the vector loop for each operation of the IR. A `bool` is read as a `u8`, since idle lanes hold any bits.

use std::marker::PhantomData;
use std::sync::LazyLock;

use bytemuck::Pod;
use foldwork_core::internal::ir::{Binary, Compare, Expr, Math, Primitive, Ty, Unary, Wide};
use foldwork_core::{Float, with_type};

use crate::lanes::{
    CHUNK, Chunk, InstructionSet, Loop, MAX_LANES, Op, Operation, Place, VectorLoop, addresses, in_a_chunk,
};
use crate::memory::{Column, with_width};

/// A type that stands for one value of the enum `E`.
pub trait Known<E> {
    const VALUE: E;
}

/// Evaluates `$body` with `$K` standing for the variant that `$value` has.
macro_rules! with_known {
    ($value:expr, $E:ident [$($variant:ident)*], $K:ident => $body:expr $(; $rest:pat => $other:expr)?) => {
        match $value {
            $($E::$variant => {
                struct $K;
                impl Known<$E> for $K {
                    const VALUE: $E = $E::$variant;
                }
                $body
            })*
            $($rest => $other)?
        }
    };
}
pub(crate) use with_known;

/// [`with_type`], reading a `bool` as a `u8`.
macro_rules! with_operand {
    ($ty:expr, $T:ident => $body:expr) => {
        with_type!($ty, $T => $body;
            Bool u8, I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64, F32 f32, F64 f64)
    };
}

pub trait Operand: Primitive + Pod {}
impl<T: Primitive + Pod> Operand for T {}

/// An integer type that floats are cast to. The compiler does not vectorise `as`.
trait Saturate: Primitive {
    fn saturate<F: Primitive>(float: F) -> Self;
}

macro_rules! saturate {
    ($($T:ident)*) => {$(
        impl Saturate for $T {
            #[inline(always)]
            fn saturate<F: Primitive>(float: F) -> Self {
                // Both bounds are powers of two or zero, so the float type holds them exactly.
                let [low, high] = [$T::MIN as f64, $T::MAX as f64 + 1.0].map(|bound| F::narrow(Wide::Float(bound)));
                let word = if (float > low) & (float < high) { float } else { F::default() }.to_word();
                // SAFETY: the number is finite and within the type's range.
                let within = unsafe {
                    if F::TY == Ty::F32 { f32::from_word(word).to_int_unchecked() } else { f64::from_word(word).to_int_unchecked() }
                };
                let raised = if float <= low { $T::MIN } else { within };
                if float >= high { $T::MAX } else { raised }
            }
        }
    )*};
}

saturate!(i8 i16 i32 i64 u8 u16 u32 u64);

macro_rules! ops {
    ($($Name:ident<$($P:ident: $bound:path),*>($a:tt: $A:ty, $b:tt: $B:ty, $c:tt: $C:ty) -> $Out:ty = $body:expr;)*) => {$(
        struct $Name<$($P),*>(PhantomData<($($P,)*)>);

        impl<$($P: $bound),*> Op for $Name<$($P),*> {
            type A = $A;
            type B = $B;
            type C = $C;
            type Out = $Out;

            #[inline(always)]
            fn lane($a: $A, $b: $B, $c: $C) -> $Out {
                $body
            }
        }
    )*};
}

ops! {
    UnaryOp<T: Operand, K: Known<Unary>>(a: T, _: (), _: ()) -> T = T::apply_unary(K::VALUE, a);
    BinaryOp<T: Operand, K: Known<Binary>>(a: T, b: T, _: ()) -> T = T::apply_binary(K::VALUE, a, b);
    CompareOp<T: Operand, K: Known<Compare>>(a: T, b: T, _: ()) -> bool = K::VALUE.apply(a, b);
    MulAddOp<T: Operand>(a: T, b: T, c: T) -> T = T::apply_mul_add(a, b, c);
    MulSubOp<T: Operand>(a: T, b: T, c: T) -> T = T::apply_mul_add(a, b, T::apply_unary(Unary::Neg, c));
    CastOp<T: Operand, U: Primitive>(a: T, _: (), _: ()) -> U = U::narrow(a.widen());
    SaturateOp<F: Operand, U: Saturate>(a: F, _: (), _: ()) -> U = U::saturate(a);
    CopyOp<T: Operand>(a: T, _: (), _: ()) -> T = a;
    FirstOp<T: Operand>(pair: [T; 2], _: (), _: ()) -> T = pair[0];
    SecondOp<T: Operand>(pair: [T; 2], _: (), _: ()) -> T = pair[1];
    PairOp<T: Operand, K: Known<Binary>>(pair: [T; 2], _: (), _: ()) -> T = T::apply_binary(K::VALUE, pair[0], pair[1]);
    InterleaveOp<T: Operand>(a: T, b: T, _: ()) -> [T; 2] = [a, b];
    ChooseOp<T: Operand>(mask: u8, a: T, b: T) -> T = if mask != 0 { a } else { b };
    NotOp<>(a: u8, _: (), _: ()) -> u8 = a ^ 1;
    AndNotOp<>(a: u8, b: u8, _: ()) -> u8 = a & !b;
}

struct SelectOp<T>(PhantomData<T>);

impl<T: Operand> Loop for SelectOp<T> {
    #[inline(always)]
    unsafe fn run(slots: *const *mut u8, places: &[Place; 4], chunks: usize) {
        // SAFETY: the caller vouches for each slot.
        let [out, mask, a, b] = unsafe { addresses(slots, places) };
        for chunk in 0..chunks {
            let at = |(start, stride): (*mut u8, usize)| start.wrapping_add(chunk * stride);
            // SAFETY: the caller vouches for each place. The sources are read before the destination is written.
            unsafe {
                let (mask, out) = (at(mask).cast::<Chunk<u8>>().read(), at(out).cast::<Chunk<T>>());
                let [a, b] = [a, b].map(|source| at(source).cast::<Chunk<T>>());
                // Neighbouring lanes mostly agree, and a copy is quicker than a blend.
                if mask == [0; CHUNK] {
                    out.write(b.read());
                } else if mask == [1; CHUNK] {
                    out.write(a.read());
                } else {
                    let (mut chosen, other) = (a.read(), b.read());
                    for k in 0..CHUNK {
                        chosen[k] = if mask[k] != 0 { chosen[k] } else { other[k] };
                    }
                    out.write(chosen);
                }
            }
        }
    }
}

struct MathOp<F, K>(PhantomData<(F, K)>);

impl<F: Float + Pod, K: Known<Math>> Op for MathOp<F, K> {
    type A = F;
    type B = F;
    type C = ();
    type Out = F;

    /// Rare arguments take this way, one lane at a time.
    #[inline(never)]
    fn lane(x: F, y: F, (): ()) -> F {
        K::VALUE.eval(x, y)
    }

    #[inline(always)]
    fn chunk(x: &Chunk<F>, y: &Chunk<F>, _: &Chunk<()>) -> Chunk<F> {
        let (mut out, mut all_usual) = ([F::default(); CHUNK], true);
        for i in 0..CHUNK {
            out[i] = K::VALUE.eval_usual(x[i], y[i]);
            all_usual &= K::VALUE.is_usual(x[i]);
        }
        if !all_usual {
            for i in (0..CHUNK).filter(|&i| !K::VALUE.is_usual(x[i])) {
                out[i] = Self::lane(x[i], y[i], ());
            }
        }
        out
    }

    #[inline(always)]
    unsafe fn few<const W: usize>(x: [F; W], y: [F; W], _: [(); W], wide: VectorLoop) -> [F; W] {
        if const { W > 1 } {
            // SAFETY: the contract is the same.
            return unsafe { in_a_chunk([x, y, y], wide) };
        }
        [if K::VALUE.is_usual(x[0]) { K::VALUE.eval_usual(x[0], y[0]) } else { Self::lane(x[0], y[0], ()) }; W]
    }
}

/// Combines consecutive cells in any order. The count is that of the cells.
struct Reduce<T, K>(PhantomData<(T, K)>);

impl<T: Operand, K: Known<Binary>> Loop for Reduce<T, K> {
    #[inline(always)]
    unsafe fn run(slots: *const *mut u8, _: &[Place; 4], count: usize) {
        let identity = T::from_word(K::VALUE.identity(T::TY).expect("the order never matters"));
        // SAFETY: the caller vouches for one cell in the first slot, and `count` in the second.
        unsafe {
            let cells = std::slice::from_raw_parts(slots.add(1).read().cast::<T>(), count);
            let mut total = identity;
            for &cell in cells {
                total = T::apply_binary(K::VALUE, total, cell);
            }
            slots.read().cast::<T>().write(total);
        }
    }
}

/// The type whose loop serves for `op` on `ty`. Signed and unsigned integers share most loops.
const fn shared_type(op: Binary, ty: Ty) -> Ty {
    match op {
        Binary::Div | Binary::Rem | Binary::Min | Binary::Max | Binary::Shr => ty,
        _ if ty.is_float() => ty,
        _ => ty.unsigned(),
    }
}

const fn has_loop(op: Binary, ty: Ty) -> bool {
    op.accepts(ty) && shared_type(op, ty) as u8 == ty as u8
}

impl InstructionSet {
    /// The operation of an expression that computes, given the `types` of all values.
    pub fn of_expression(self, expr: Expr, types: &[Ty]) -> &'static Operation {
        match expr {
            Expr::Unary(op, a) => self.unary(op, types[a.index()]),
            Expr::Binary(op, a, _) => self.binary(op, types[a.index()]),
            Expr::Compare(op, a, _) => self.compare(op, types[a.index()]),
            Expr::MulAdd(a, ..) => self.mul_add(types[a.index()]),
            Expr::Select(_, a, _) => self.select(types[a.index()]),
            Expr::Cast(to, a) => self.cast(types[a.index()], to),
            Expr::Math(op, a, _) => self.math(op, types[a.index()]),
            _ => unreachable!("{expr:?} computes nothing"),
        }
    }

    pub fn unary(self, op: Unary, ty: Ty) -> &'static Operation {
        fn typed<T: Operand, K: Known<Unary>>(set: InstructionSet) -> &'static Operation {
            if const { K::VALUE.accepts(T::TY) } { set.operation::<UnaryOp<T, K>>() } else { unreachable!() }
        }
        if ty == Ty::Bool {
            return self.operation::<NotOp>();
        }
        let ty = if ty.is_integer() && op != Unary::Abs { ty.unsigned() } else { ty };
        with_known!(op, Unary [Neg Abs Not CountOnes LeadingZeros Sqrt Floor Ceil Trunc RoundTiesEven], K => {
            with_operand!(ty, T => typed::<T, K>(self))
        })
    }

    pub fn binary(self, op: Binary, ty: Ty) -> &'static Operation {
        fn typed<T: Operand, K: Known<Binary>>(set: InstructionSet) -> &'static Operation {
            if const { has_loop(K::VALUE, T::TY) } { set.operation::<BinaryOp<T, K>>() } else { unreachable!() }
        }
        with_known!(op, Binary [Add Sub Mul Div Rem Min Max And Or Xor Shl Shr MulHigh MulUnlessZero DivUnlessZero], K => {
            with_operand!(shared_type(op, ty), T => typed::<T, K>(self))
        })
    }

    pub fn compare(self, op: Compare, ty: Ty) -> &'static Operation {
        with_known!(op, Compare [Lt Le Eq Ne], K => with_operand!(ty, T => self.operation::<CompareOp<T, K>>()))
    }

    pub fn mul_add(self, ty: Ty) -> &'static Operation {
        if ty == Ty::F32 { self.operation::<MulAddOp<f32>>() } else { self.operation::<MulAddOp<f64>>() }
    }

    pub fn mul_sub(self, ty: Ty) -> &'static Operation {
        if ty == Ty::F32 { self.operation::<MulSubOp<f32>>() } else { self.operation::<MulSubOp<f64>>() }
    }

    pub fn math(self, op: Math, ty: Ty) -> &'static Operation {
        with_known!(op, Math [
            Exp Exp2 ExpM1 Ln Ln1p Log2 Log10 Pow Cbrt Hypot Erf Softplus Logistic LogAddExp
            Sin Cos Tan Asin Acos Atan Atan2 Sinh Cosh Tanh Asinh Acosh Atanh
        ], K => {
            if ty == Ty::F32 { self.operation::<MathOp<f32, K>>() } else { self.operation::<MathOp<f64, K>>() }
        }; Math::FarSin | Math::FarCos | Math::FarTan => unreachable!("the far functions are parts of the others, which only a GPU expands"))
    }

    pub fn cast(self, from: Ty, to: Ty) -> &'static Operation {
        fn typed<T: Operand, U: Primitive>(set: InstructionSet) -> &'static Operation {
            if const { !(U::TY.is_signed() || T::TY.is_float() && U::TY.is_integer()) } {
                set.operation::<CastOp<T, U>>()
            } else {
                unreachable!()
            }
        }
        if from.is_float() && to.is_integer() {
            return with_type!(to, U => {
                if from == Ty::F32 { self.operation::<SaturateOp<f32, U>>() } else { self.operation::<SaturateOp<f64, U>>() }
            }; I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64; _ => unreachable!());
        }
        let to = if to.is_signed() { to.unsigned() } else { to };
        with_operand!(from, T => with_type!(to, U => typed::<T, U>(self)))
    }

    pub fn select(self, ty: Ty) -> &'static Operation {
        with_width!(ty.size(), T => self.operation_by::<SelectOp<T>, ChooseOp<T>>())
    }

    pub fn copy(self, ty: Ty) -> &'static Operation {
        with_width!(ty.size(), T => self.operation::<CopyOp<T>>())
    }

    /// `a & !b` on `bool`s.
    pub fn and_not(self) -> &'static Operation {
        self.operation::<AndNotOp>()
    }

    /// The loop that combines neighbouring cells, for the usual operators of folds.
    pub fn on_pairs(self, op: Binary, ty: Ty) -> Option<VectorLoop> {
        fn typed<T: Operand, K: Known<Binary>>(set: InstructionSet) -> VectorLoop {
            if const { has_loop(K::VALUE, T::TY) } { set.vector_loop::<PairOp<T, K>>() } else { unreachable!() }
        }
        Some(
            with_known!(op, Binary [Add Mul Min Max And Or], K => with_operand!(shared_type(op, ty), T => typed::<T, K>(self)); _ => return None),
        )
    }

    /// The loop for [`reduce`], if the order of `op` never matters.
    pub fn in_any_order(self, op: Binary, ty: Ty) -> Option<VectorLoop> {
        fn typed<T: Operand, K: Known<Binary>>(set: InstructionSet) -> Option<VectorLoop> {
            if const { has_loop(K::VALUE, T::TY) && !T::TY.is_float() } {
                Some(set.vector_loop::<Reduce<T, K>>())
            } else {
                None
            }
        }
        with_known!(op, Binary [Add Min Max And Or Xor], K => with_operand!(shared_type(op, ty), T => typed::<T, K>(self)); _ => None)
    }

    /// Copies one `side` of each of `count` pairs of cells. It writes on to the end of a chunk.
    pub fn take_alternate(self, to: Column, from: Column, side: usize, count: usize) {
        let run = with_width!(to.size, T => {
            if side == 0 { self.vector_loop::<FirstOp<T>>() } else { self.vector_loop::<SecondOp<T>>() }
        });
        // SAFETY: the loop is for the columns' width.
        unsafe { over_pairs(run, to, from, count) }
    }

    /// Writes `count` pairs, each a cell of either column. It writes on to the end of a chunk.
    pub fn interleave(self, to: Column, from: [Column; 2], count: usize) {
        let (chunks, stride) = (count.div_ceil(CHUNK), (to.size * CHUNK) as u32);
        assert!(from.iter().all(|column| column.size == to.size));
        let slots = [to.cells(2 * chunks * CHUNK), from[0].cells(count), from[1].cells(count)];
        let places = [(0, 2 * stride), (1, stride), (2, stride), (2, 0)].map(|(slot, stride)| Place { slot, stride });
        // SAFETY: the lengths and widths were just checked, and a column's padding covers the rest of a chunk.
        unsafe { with_width!(to.size, T => self.vector_loop::<InterleaveOp<T>>())(slots.as_ptr(), &places, chunks) }
    }

    /// Writes `count` consecutive numbers from `first` on. It writes on to the end of a chunk.
    pub fn count_from(self, to: Column, first: usize, count: usize) {
        static RAMP: LazyLock<Vec<usize>> = LazyLock::new(|| (0..MAX_LANES).collect());
        let (first, chunks, stride) = ([first; CHUNK], count.div_ceil(CHUNK), size_of::<Chunk<usize>>() as u32);
        assert!(to.size == size_of::<usize>() && count <= MAX_LANES);
        let slots = [to.cells(chunks * CHUNK), RAMP.as_ptr().cast_mut().cast(), first.as_ptr().cast_mut().cast()];
        let places = [(0, stride), (1, stride), (2, 0), (2, 0)].map(|(slot, stride)| Place { slot, stride });
        // SAFETY: the lengths and types were just checked, and only the first place is written.
        unsafe { (self.binary(Binary::Add, Ty::U64).wide)(slots.as_ptr(), &places, chunks) }
    }
}

/// Runs a loop from `count` pairs of cells to single cells. It writes on to the end of a chunk.
///
/// # Safety
/// `run` must be such a loop for the type of both columns.
pub unsafe fn over_pairs(run: VectorLoop, to: Column, from: Column, count: usize) {
    let (chunks, stride) = (count.div_ceil(CHUNK), (to.size * CHUNK) as u32);
    assert!(from.size == to.size);
    let cells = (2 * count).saturating_sub(1);
    let slots = [to.cells(chunks * CHUNK), from.cells(cells)];
    let places = [0, 1, 1, 1].map(|slot| Place { slot, stride: (1 + slot) * stride });
    if from.has(2 * chunks * CHUNK) {
        // SAFETY: the lengths were just checked.
        return unsafe { run(slots.as_ptr(), &places, chunks) };
    }
    // Nothing need follow an input, so the last chunk is read from a copy.
    let (done, mut last) = ((chunks - 1) * CHUNK, [0u64; 2 * CHUNK]);
    let rest = if from.has(2 * count) { 2 * count } else { cells } - 2 * done;
    // SAFETY: the earlier chunks are in bounds, and the copy has room for a chunk of pairs of any width.
    unsafe {
        run(slots.as_ptr(), &places, chunks - 1);
        let copy = Column::from_raw(last.as_mut_ptr().cast(), from.size, 2 * CHUNK);
        copy.copy_from(from.from(2 * done), rest);
        run([to.from(done).cells(CHUNK), copy.cells(2 * CHUNK)].as_ptr(), &places, 1);
    }
}

/// Writes the total of `count` cells of `from` to the first cell of `to`.
///
/// # Safety
/// `run` must come from [`InstructionSet::in_any_order`], for the type of both columns.
pub unsafe fn reduce(run: VectorLoop, to: Column, from: Column, count: usize) {
    // SAFETY: the lengths are checked here.
    unsafe { run([to.cells(1), from.cells(count)].as_ptr(), &[Place::default(); 4], count) }
}

/// Combines each two neighbouring rows of `from` into one of `to`, for this many `pairs`. Each column comes with the distance
/// between its rows. It reads and writes each row of `len` cells on to the end of a chunk.
///
/// # Safety
/// `operation` must be a binary one on the type of both columns, which must be apart or the same.
pub unsafe fn over_rows(operation: &Operation, to: (Column, usize), from: (Column, usize), pairs: usize, len: usize) {
    let ((to, to_pitch), (from, pitch)) = (to, from);
    let stride = |cells: usize| u32::try_from(cells * to.size).expect("the rows are near enough");
    let places = [(0, to_pitch), (1, 2 * pitch), (2, 2 * pitch), (2, 0)]
        .map(|(slot, cells)| Place { slot, stride: stride(cells) });
    assert!(from.size == to.size && pairs > 0);
    for first in (0..len).step_by(CHUNK) {
        let rows = |column: Column, pitch: usize| column.from(first).cells((pairs - 1) * pitch + CHUNK);
        let slots = [rows(to, to_pitch), rows(from, 2 * pitch), rows(from.from(pitch), 2 * pitch)];
        // SAFETY: the lengths were just checked.
        unsafe { (operation.wide)(slots.as_ptr(), &places, pairs) }
    }
}
