//! The elementary functions as IR: their definitions, run on the tracer.

use super::with_slope_of;
use crate::ir::{Binary, Compare, Function, Math, Primitive, Ty, Unary};
use crate::math::{self, Format, Machine, Num};
use crate::trace::{self, Handle};
use crate::{Float, Val};

/// The running trace.
#[derive(Clone, Copy)]
struct Tracer;

// All the definitions are inlined into one function, which these would make very slow to compile.
impl Machine for Tracer {
    type Raw<T: Primitive> = Handle;

    #[inline(never)]
    fn constant<T: Primitive>(value: T) -> Handle {
        trace::constant(T::TY, value.to_word())
    }

    #[inline(never)]
    fn unary<T: Primitive>(op: Unary, a: Handle) -> Handle {
        a.unary(op)
    }

    #[inline(never)]
    fn binary<T: Primitive>(op: Binary, a: Handle, b: Handle) -> Handle {
        a.binary(op, b)
    }

    #[inline(never)]
    fn compare<T: Primitive>(op: Compare, a: Handle, b: Handle) -> Handle {
        a.compare(op, b)
    }

    #[inline(never)]
    fn mul_add<F: Format>(a: Handle, b: Handle, c: Handle) -> Handle {
        a.mul_add(b, c)
    }

    #[inline(never)]
    fn select<T: Primitive>(c: Handle, a: Handle, b: Handle) -> Handle {
        c.select_one(a, b)
    }

    #[inline(never)]
    fn cast<T: Primitive, U: Primitive>(a: Handle) -> Handle {
        a.cast(U::TY)
    }

    #[inline(never)]
    fn bitcast<T: Primitive, U: Primitive>(a: Handle) -> Handle {
        a.bitcast(U::TY)
    }

    #[inline(never)]
    fn math<F: Format>(op: Math, x: Handle, y: Handle) -> Handle {
        x.math(op, y)
    }

    #[inline(never)]
    fn unless_rare<F: Format>(is_usual: Handle, usual: Handle, rare: Math, x: Handle) -> Handle {
        trace::branch(is_usual, || vec![usual], || vec![x.math(rare, x)])[0]
    }
}

impl Math {
    /// The function as IR, for the float type `ty`.
    pub fn definition(self, ty: Ty) -> Function {
        fn define<F: Format>(op: Math) -> Function {
            trace::function(&vec![F::TY; op.arity()], |args| {
                let [x, y] = [args[0], args[args.len() - 1]].map(Num::<Tracer, F>);
                vec![op.apply(x, y).0]
            })
        }
        if ty == Ty::F32 { define::<f32>(self) } else { define::<f64>(self) }
    }
}

/// `x` to the power `n`, in the running trace.
pub(super) fn powi<F: Float>(x: Val<F>, n: i32) -> Val<F> {
    let power = Val::from_handle(math::powi_on::<Tracer, F>(Num(x.handle()), n).0);
    if !math::is_in_two_words(n) {
        return power;
    }
    // The low words have no slope of their own, but would turn one that overflows into NaN.
    let base = if n < 0 { x.recip() } else { x };
    with_slope_of(power, by_squaring(base, n.unsigned_abs()))
}

/// The product of `count` factors `base`, of which there is at least one.
pub(super) fn by_squaring<X: Copy + std::ops::Mul<Output = X>>(base: X, count: u32) -> X {
    let square = |power: X, bit: u32| if count >> bit & 1 == 1 { power * power * base } else { power * power };
    (0..count.ilog2()).rev().fold(base, square)
}
