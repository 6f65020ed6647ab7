//! The partial derivatives of each operation on floats.
//!
//! A partial is stated as what it does to a [`Change`]. That is a product with one number, so it is its own transpose
//! and serves either mode. Unlike the number, it keeps the order in which to multiply and divide, so that nothing
//! overflows before the result does. Higher derivatives differentiate these forms, which must therefore be as smooth
//! as the operation: none may choose by an equality that holds at an ordinary point.

use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, LOG2_E, LOG10_E};

use smallvec::SmallVec;

use super::change::Change;
use crate::ir::{Binary, Expr, Id, Math, Unary};
use crate::scalar::custom_jvp;
use crate::trace::Handle;
use crate::{Float, Val, lit, select};

fn c<T: Float>(number: f64) -> Val<T> {
    lit(T::of(number))
}

/// The greatest power of two, to the power `fraction`.
fn of_range<T: Float>(fraction: f64) -> Val<T> {
    c((f64::from(T::BIAS) * fraction).floor().exp2())
}

fn is_normal<T: Float>(x: Val<T>) -> Val<bool> {
    x.abs().gt(of_range::<T>(-1.0)) & x.is_finite()
}

/// Whether a finite argument can make the result of `expr` infinite without any overflow.
pub(super) fn has_pole(expr: Expr) -> bool {
    matches!(
        expr,
        Expr::Binary(Binary::Div | Binary::DivUnlessZero, ..)
            | Expr::Math(Math::Ln | Math::Ln1p | Math::Log2 | Math::Log10 | Math::Pow | Math::Atanh, ..)
    )
}

/// The operand at whose finite values the slope of `expr` can be infinite without any overflow, if it has one.
pub(crate) fn steep_operand(expr: Expr) -> Option<Id> {
    use Math::{Acos, Acosh, Asin, Atanh, Cbrt, Ln, Ln1p, Log2, Log10, Pow};
    match expr {
        Expr::Binary(Binary::Div | Binary::DivUnlessZero, _, steep)
        | Expr::Unary(Unary::Sqrt, steep)
        | Expr::Math(Ln | Ln1p | Log2 | Log10 | Pow | Cbrt | Asin | Acos | Acosh | Atanh, steep, _) => Some(steep),
        _ => None,
    }
}

/// An operation at one point: its first two operands, and its result.
#[derive(Clone, Copy)]
pub(super) struct Point<T> {
    pub expr: Expr,
    pub operands: [Val<T>; 2],
    pub result: Val<T>,
}

impl<T: Float> Point<T> {
    /// The operation that defines `id`, and the operands that it has partials by.
    pub fn of(id: Id, expr: Expr, value: impl Fn(Id) -> Handle) -> (Self, SmallVec<[Id; 3]>) {
        let mut operands = expr.operands();
        if let Expr::Math(op, ..) = expr {
            operands.truncate(op.arity());
        }
        let first_two = [operands[0], *operands.get(1).unwrap_or(&operands[0])];
        let value = |id: Id| Val::from_handle(value(id));
        (Self { expr, operands: first_two.map(value), result: value(id) }, operands)
    }

    /// `t` times the partial derivative by operand `k`, but for the [`common`](Self::common) factor.
    pub fn partial(self, k: usize, t: Change<T>) -> Change<T> {
        let (own, other) = (self.operands[k % 2], self.operands[1 - k % 2]);
        let y = self.result;
        match (self.expr, k) {
            (Expr::Unary(Unary::Neg, _), _) | (Expr::Binary(Binary::Sub, ..), 1) => -t,
            (Expr::Unary(Unary::Abs, _), _) => t.times(select(own.eq(c::<T>(0.0)), c::<T>(0.0), own.signum())),
            (Expr::Unary(Unary::Sqrt, _), _) if !t.1 => t.times(c(0.5)).over(y),
            // The sum turns -0 into +0.
            (Expr::Unary(Unary::Sqrt, _), _) => t.over(y.mul_add(c::<T>(2.0), c::<T>(0.0))),
            (Expr::Binary(Binary::Add, ..), _) | (Expr::MulAdd(..), 2) => t,
            (Expr::Binary(Binary::Sub | Binary::Div | Binary::DivUnlessZero | Binary::Rem, ..), 0) => t,
            (Expr::Binary(Binary::Mul, ..) | Expr::MulAdd(..), _) => t.times(other),
            (Expr::Binary(Binary::MulUnlessZero, ..), 0) => t.times(other),
            (Expr::Binary(Binary::MulUnlessZero, ..), _) => t.times(other).unless_flat(other.eq(c::<T>(0.0))),
            (Expr::Binary(Binary::Div, ..), _) => -t.times(y),
            (Expr::Binary(Binary::DivUnlessZero, ..), _) => -t.times(y).unless_flat(other.eq(c::<T>(0.0))),
            (Expr::Binary(Binary::Rem, ..), _) => -t.times(((other - y) / own).round_ties_even()),
            (Expr::Binary(Binary::Min | Binary::Max, ..), _) => {
                let share: Val<T> = select(y.eq(other), c::<T>(0.0), c::<T>(1.0));
                t.shared(select(own.eq(other), c::<T>(0.5), share))
            }
            (Expr::Math(op, ..), _) => self.of_function(op, k, t),
            _ => unreachable!("no tangent passes through operand {k} of {}", self.expr),
        }
    }

    /// `t` times the factor that all the partials have, which is applied to their sum so that it may cancel first.
    pub fn common(self, t: Change<T>) -> Change<T> {
        let [a, b] = self.operands;
        match self.expr {
            Expr::Binary(Binary::Div | Binary::DivUnlessZero, ..) => t.over(b),
            Expr::Math(Math::Atan2, ..) => t.over(a.hypot(b)),
            _ => t,
        }
    }

    fn of_function(self, op: Math, k: usize, t: Change<T>) -> Change<T> {
        let (x, other) = (self.operands[k], self.operands[1 - k]);
        let (y, one) = (self.result, c::<T>(1.0));
        let one_less_square = || (-x).mul_add(x, one);
        // Outside the domain there is no slope either. At its end, -0 becomes +0.
        let in_domain = |divisor: Val<T>| divisor + select::<Val<T>>(y.is_nan(), c::<T>(f64::NAN), c::<T>(0.0));
        let twice_by = |factor: Val<T>| t.times(factor).times(factor);
        match op {
            Math::Exp => t.times(y),
            Math::Exp2 => t.times(y * c::<T>(LN_2)),
            Math::ExpM1 => t.times(x.exp()),
            Math::Ln => t.over(in_domain(x)),
            Math::Ln1p => t.over(in_domain(one + x)),
            Math::Log2 => t.times(c(LOG2_E)).over(in_domain(x)),
            Math::Log10 => t.times(c(LOG10_E)).over(in_domain(x)),
            Math::Pow if k == 0 => {
                // Where the lower power leaves the range and the result does not, the base divides the tangent instead.
                // It divides the product if it is itself subnormal, or if only the lower power's own slope may overflow.
                let lower = x.powf(other - one);
                let is_high = lower.abs().gt(of_range::<T>(0.4)) & x.abs().lt(one);
                let divides = is_normal(y) & (!is_normal(lower) | is_high);
                let is_early = is_normal(x) & !is_normal(lower);
                let [before, after] = [is_early, !is_early].map(|when| select(divides & when, x, one));
                t.over(before).times(Change::new(other).times(select(divides, y, lower)).over(after).0)
            }
            Math::Pow => t.times(Change::new(y).times(other.ln()).0),
            Math::Cbrt => t.over(c::<T>(3.0) * y * y),
            Math::Hypot => t.times(select(y.eq(c::<T>(0.0)), c::<T>(0.0), unit_vector(self.operands)[k])),
            Math::Sin | Math::FarSin => t.times(x.cos()),
            Math::Cos | Math::FarCos => -t.times(x.sin()),
            Math::Tan | Math::FarTan => t.times(y.mul_add(y, one)),
            Math::Asin => t.over(one_less_square().sqrt()),
            Math::Acos => -t.over(one_less_square().sqrt()),
            Math::Atan => {
                let [first, second]: [Val<T>; 2] =
                    select(x.abs().gt(of_range::<T>(0.125)), [x, x], [x.mul_add(x, one), one]);
                t.over(first).over(second)
            }
            Math::Atan2 if k == 0 => t.times(unit_vector(self.operands)[1]),
            Math::Atan2 => -t.times(unit_vector(self.operands)[0]),
            Math::Sinh => t.times(x.cosh()),
            Math::Cosh => t.times(x.sinh()),
            Math::Tanh => twice_by(sech([x, y])),
            Math::Asinh => t.over(x.hypot(one)),
            Math::Acosh => t.over((x - one).sqrt()).over((x + one).sqrt()),
            Math::Atanh => t.over(in_domain(one_less_square())),
            Math::Erf => t.times(c::<T>(FRAC_2_SQRT_PI) * (-x * x).exp()),
            // The usual `y (1 - y)` cancels in one tail, and its derivative at zero.
            Math::Logistic => twice_by(root_of_logistic_slope([x, y])),
            Math::Softplus => t.times(x.logistic()),
            Math::LogAddExp => {
                t.times(select::<Val<T>>(x.eq(other) & x.is_infinite(), c::<T>(0.0), x - other).logistic())
            }
        }
    }

    /// Whether the operands are at a pole, for an operation that [`has_pole`].
    pub fn is_at_pole(self) -> Val<bool> {
        let [a, b] = self.operands;
        match self.expr {
            Expr::Math(Math::Ln1p | Math::Atanh, ..) => a.abs().eq(c::<T>(1.0)),
            Expr::Math(..) => a.eq(c::<T>(0.0)),
            _ => b.eq(c::<T>(0.0)),
        }
    }

    /// Whether the slope is infinite or has no meaning here, for an operation that has a [`steep_operand`].
    pub fn is_vertical(self) -> Val<bool> {
        let [a, b] = self.operands;
        let is_at_edge = match self.expr {
            Expr::Binary(..) => b.eq(c::<T>(0.0)),
            Expr::Math(Math::Ln1p, ..) => a.eq(c::<T>(-1.0)),
            Expr::Math(Math::Asin | Math::Acos | Math::Acosh | Math::Atanh, ..) => a.abs().eq(c::<T>(1.0)),
            Expr::Math(Math::Pow, ..) => a.eq(c::<T>(0.0)) & b.lt(c::<T>(1.0)) & b.ne(c::<T>(0.0)),
            _ => a.eq(c::<T>(0.0)),
        };
        is_at_edge | self.result.is_nan()
    }

    /// Whether operand `k` is the side that is taken, for an operation that chooses.
    pub fn takes(self, k: usize) -> Option<Val<bool>> {
        let (own, other) = (self.operands[k % 2], self.operands[1 - k % 2]);
        matches!(self.expr, Expr::Binary(Binary::Min | Binary::Max, ..)).then(|| own.eq(other) | self.result.ne(other))
    }

    /// Whether operand `k` is so far out that the result has levelled off, for an operation that does. If the operand
    /// or its tangent has overflowed there, the result still has no slope.
    pub fn has_levelled_off(self, k: usize) -> Option<Val<bool>> {
        let (own, other) = (self.operands[k % 2], self.operands[1 - k % 2]);
        let is_huge = || own.abs().gt(of_range::<T>(0.5));
        let is_far_below = || own.lt(-of_range::<T>(0.5));
        Some(match (self.expr, k) {
            (Expr::Binary(Binary::Div | Binary::DivUnlessZero, ..), 1) | (Expr::Math(Math::Pow, ..), _) => {
                is_huge() & self.result.abs().lt(of_range::<T>(-0.25))
            }
            (Expr::Binary(Binary::Rem, ..), 1) => is_huge() & self.result.eq(other),
            (Expr::Math(Math::Exp | Math::Exp2 | Math::ExpM1 | Math::Softplus, ..), _) => is_far_below(),
            (Expr::Math(Math::Atan | Math::Tanh | Math::Erf | Math::Logistic, ..), _) => is_huge(),
            (Expr::Math(Math::Atan2, ..), _) => is_huge() & other.abs().lt(of_range::<T>(0.25)),
            (Expr::Math(Math::LogAddExp, ..), _) => is_far_below() & own.lt(other),
            _ => return None,
        })
    }
}

/// `1 / cosh x` from `x` and `tanh x`, with no division. The form has a kink, which its rule has not.
fn sech<T: Float>(both: [Val<T>; 2]) -> Val<T> {
    let rule = |both @ [_, tanh]: [Val<T>; 2], [dx, _]: [Val<T>; 2]| {
        let own = sech(both);
        (own, Change::new(dx).times(-tanh * own).0)
    };
    custom_jvp(|[x, tanh]: [Val<T>; 2]| (-x.abs()).exp() * (c::<T>(1.0) + tanh.abs()), rule, both)
}

/// The same for half of `1 / cosh (x / 2)`, from `x` and its logistic function.
fn root_of_logistic_slope<T: Float>(both: [Val<T>; 2]) -> Val<T> {
    let rule = |both @ [x, _]: [Val<T>; 2], [dx, _]: [Val<T>; 2]| {
        let own = root_of_logistic_slope(both);
        (own, Change::new(dx).times((x * c::<T>(0.5)).tanh() * own * c::<T>(-0.5)).0)
    };
    custom_jvp(|[x, y]: [Val<T>; 2]| (x.abs() * c::<T>(-0.5)).exp() * y.max(c::<T>(1.0) - y), rule, both)
}

/// `vector` over its length. Differentiating that quotient would cancel near either axis, so the rule turns it instead.
fn unit_vector<T: Float>(vector: [Val<T>; 2]) -> [Val<T>; 2] {
    let longer = |[a, b]: [Val<T>; 2]| a.abs().max(b.abs());
    let lift = move |sides| select::<Val<T>>(longer(sides).lt(of_range::<T>(-0.5)), of_range::<T>(0.5), c::<T>(1.0));
    let normalise = |[a, b]: [Val<T>; 2]| {
        // The length must neither overflow nor lose digits, and an infinite side counts as the greatest number.
        let scale: Val<T> = select(longer([a, b]).gt(of_range::<T>(0.5)), c::<T>(0.25), lift([a, b]));
        let [a, b] =
            [a, b].map(|side| select::<Val<T>>(side.is_infinite(), of_range::<T>(1.0).copysign(side), side * scale));
        [a, b].map(|side| side / a.hypot(b))
    };
    let turn = move |[a, b]: [Val<T>; 2], [da, db]: [Val<T>; 2]| {
        let [cos, sin] = unit_vector([a, b]);
        let across = Change::new(Change::new(db).times(cos).0 - Change::new(da).times(sin).0);
        // A length below one divides last, since the angle alone may overflow, and any other first. A subnormal one
        // would have lost digits.
        let lift = lift([a, b]);
        let length = (a * lift).hypot(b * lift);
        let [before, after] = [length.max(c::<T>(1.0)), length.min(c::<T>(1.0))];
        ([cos, sin], [-sin, cos].map(|part| across.over(before).times(part).over(after).times(lift).0))
    };
    custom_jvp(normalise, turn, vector)
}
