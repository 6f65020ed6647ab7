//! Foldwork's elementary functions.
//!
//! Vendors' functions differ in their last bits, so each is written once here, over exact operations alone and
//! generic over the [`Machine`] that runs it. The host compiles it as plain Rust, and a GPU gets it as IR. The `f32`
//! functions use no `f64`. Apart from the reduction of huge angles they have no branches, so they vectorise.

mod arc;
mod constants;
mod erf;
mod exp;
mod format;
mod hyperbolic;
mod log;
mod logistic;
mod machine;
mod power;
mod trig;

pub use format::Format;
use machine::Host;
pub(crate) use machine::{Machine, Num};
pub(crate) use power::{is_in_two_words, powi as powi_on};

/// An elementary function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Math {
    Exp,
    Exp2,
    ExpM1,
    Ln,
    Ln1p,
    Log2,
    Log10,
    Pow,
    Cbrt,
    Hypot,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Atan2,
    Sinh,
    Cosh,
    Tanh,
    Asinh,
    Acosh,
    Atanh,
    Erf,
    Logistic,
    Softplus,
    LogAddExp,
    /// `Sin` of a huge angle. It is a function of its own so that its code stays out of the way.
    FarSin,
    /// `Cos` of a huge angle.
    FarCos,
    /// `Tan` of a huge angle.
    FarTan,
}

impl Math {
    pub const fn arity(self) -> usize {
        if matches!(self, Self::Pow | Self::Hypot | Self::Atan2 | Self::LogAddExp) { 2 } else { 1 }
    }

    /// Whether calls are so rare that the function should not be inlined.
    pub const fn is_rare(self) -> bool {
        matches!(self, Self::FarSin | Self::FarCos | Self::FarTan)
    }

    /// Whether all that it divides, divides by and gets is far from overflow and underflow, unless it is a NaN or the dividend +0.
    pub const fn divides_moderately(self) -> bool {
        matches!(self, Self::Ln | Self::Log2 | Self::Erf)
    }

    #[inline(always)]
    pub(crate) fn apply<M: Machine, F: Format>(self, x: Num<M, F>, y: Num<M, F>) -> Num<M, F> {
        match self {
            Self::Exp => exp::exp(x),
            Self::Exp2 => exp::exp2(x),
            Self::ExpM1 => exp::exp_m1(x),
            Self::Ln => log::ln(x),
            Self::Ln1p => log::ln_1p(x),
            Self::Log2 => log::log2(x),
            Self::Log10 => log::log10(x),
            Self::Pow => exp::pow(x, y),
            Self::Cbrt => power::cbrt(x),
            Self::Hypot => power::hypot(x, y),
            Self::Sin => x.usually(trig::is_near(x), trig::near_sin(x), Self::FarSin),
            Self::Cos => x.usually(trig::is_near(x), trig::near_cos(x), Self::FarCos),
            Self::Tan => x.usually(trig::is_near(x), trig::near_tan(x), Self::FarTan),
            Self::Asin => arc::asin(x),
            Self::Acos => arc::acos(x),
            Self::Atan => arc::atan2(x, Num::of(1.0)),
            Self::Atan2 => arc::atan2(x, y),
            Self::Sinh => hyperbolic::sinh(x),
            Self::Cosh => hyperbolic::cosh(x),
            Self::Tanh => hyperbolic::tanh(x),
            Self::Asinh => hyperbolic::asinh(x),
            Self::Acosh => hyperbolic::acosh(x),
            Self::Atanh => hyperbolic::atanh(x),
            Self::Erf => erf::erf(x),
            Self::Logistic => logistic::logistic(x),
            Self::Softplus => logistic::softplus(x),
            Self::LogAddExp => logistic::log_add_exp(x, y),
            Self::FarSin => trig::far_sin(x),
            Self::FarCos => trig::far_cos(x),
            Self::FarTan => trig::far_tan(x),
        }
    }

    /// The value on the host. A function of one argument ignores `y`.
    #[inline(always)]
    pub fn eval<F: Format>(self, x: F, y: F) -> F {
        self.apply::<Host<true>, F>(Num(x), Num(y)).0
    }

    /// Whether [`Self::eval_usual`] is right at `x`.
    #[inline(always)]
    pub fn is_usual<F: Format>(self, x: F) -> bool {
        !matches!(self, Self::Sin | Self::Cos | Self::Tan) || trig::is_near::<Host<true>, F>(Num(x)).0
    }

    /// [`Self::eval`] without its branches, for vector loops.
    #[inline(always)]
    pub fn eval_usual<F: Format>(self, x: F, y: F) -> F {
        self.apply::<Host<false>, F>(Num(x), Num(y)).0
    }
}

/// `x` to the power `n`, on the host.
#[inline]
pub(crate) fn powi<F: Format>(x: F, n: i32) -> F {
    power::powi::<Host<true>, F>(Num(x), n).0
}
