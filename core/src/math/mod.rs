//! Foldwork's elementary functions.
//!
//! Vendors' functions differ in their last bits, so each is written once here, over exact operations alone and
//! generic over the [`Machine`] that runs it. The host compiles it as plain Rust, and a GPU gets it as IR. The `f32`
//! functions use no `f64`. Apart from the reduction of huge angles they have no branches, so they vectorise.

mod constants;
mod exp;
mod format;
mod log;
mod machine;
mod trig;

pub use format::Format;
use machine::{Host, Machine, Num, Tracer};

use crate::ir::{Function, Ty};
use crate::{Float, Val, trace};

/// An elementary function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Math {
    Exp,
    Exp2,
    Ln,
    Log2,
    Pow,
    Sin,
    Cos,
    /// `Sin` of a huge angle. It is a function of its own so that its code stays out of the way.
    FarSin,
    /// `Cos` of a huge angle.
    FarCos,
}

impl Math {
    pub const fn arity(self) -> usize {
        if matches!(self, Self::Pow) { 2 } else { 1 }
    }

    /// Whether calls are so rare that the function should not be inlined.
    pub const fn is_rare(self) -> bool {
        matches!(self, Self::FarSin | Self::FarCos)
    }

    #[inline(always)]
    fn apply<M: Machine, F: Float>(self, x: Num<M, F>, y: Num<M, F>) -> Num<M, F> {
        match self {
            Self::Exp => exp::exp(x),
            Self::Exp2 => exp::exp2(x),
            Self::Ln => log::ln(x),
            Self::Log2 => log::log2(x),
            Self::Pow => exp::pow(x, y),
            Self::Sin => x.usually(trig::is_near(x), trig::near_sin(x), Self::FarSin),
            Self::Cos => x.usually(trig::is_near(x), trig::near_cos(x), Self::FarCos),
            Self::FarSin => trig::far_sin(x),
            Self::FarCos => trig::far_cos(x),
        }
    }

    /// The value on the host. A function of one argument ignores `y`.
    #[inline(always)]
    pub fn eval<F: Float>(self, x: F, y: F) -> F {
        self.apply::<Host<true>, F>(Num(x), Num(y)).0
    }

    /// Whether [`Self::eval_usual`] is right at `x`.
    #[inline(always)]
    pub fn is_usual<F: Float>(self, x: F) -> bool {
        !matches!(self, Self::Sin | Self::Cos) || trig::is_near::<Host<true>, F>(Num(x)).0
    }

    /// [`Self::eval`] without its branches, for vector loops.
    #[inline(always)]
    pub fn eval_usual<F: Float>(self, x: F, y: F) -> F {
        self.apply::<Host<false>, F>(Num(x), Num(y)).0
    }

    /// The function as IR, for the float type `ty`.
    pub fn definition(self, ty: Ty) -> Function {
        fn define<F: Float>(op: Math) -> Function {
            trace::function(&vec![F::TY; op.arity()], |args| {
                let [x, y] = [args[0], args[args.len() - 1]].map(|arg| Num::<Tracer, F>(Val::from_handle(arg)));
                vec![op.apply(x, y).0.handle()]
            })
        }
        if ty == Ty::F32 { define::<f32>(self) } else { define::<f64>(self) }
    }
}
