//! The methods of float `Val`s.

use crate::ir::{Math, Unary};
use crate::{Float, IntoVal, Val, lit, select, trace};

macro_rules! methods {
    ($($(#[$doc:meta])* $name:ident: $how:ident($op:expr);)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(self) -> Self {
            self.$how($op)
        }
    )*};
}

/// The elementary functions are Foldwork's own, so that they give the same bits on every device. They cover the
/// full range and are within 2 ULP of the true value, or 4 for `tan`, `powf`, `powi`, `logistic` and the hyperbolic
/// functions and their inverses. [`Real`](crate::Real) runs them on the host.
impl<T: Float> Val<T> {
    #[track_caller]
    pub(crate) fn math2(self, op: Math, other: Self) -> Self {
        Self::from_handle(self.handle().math(op, other.handle()))
    }

    #[track_caller]
    pub(crate) fn math(self, op: Math) -> Self {
        self.math2(op, self)
    }

    methods! {
        /// The correctly rounded square root.
        sqrt: unary(Unary::Sqrt);
        /// The greatest integer that is not above `self`.
        floor: unary(Unary::Floor);
        /// The least integer that is not below `self`.
        ceil: unary(Unary::Ceil);
        /// The integer part.
        trunc: unary(Unary::Trunc);
        /// The nearest integer, and the even one of two.
        round_ties_even: unary(Unary::RoundTiesEven);
        /// `e` to the power `self`.
        exp: math(Math::Exp);
        /// 2 to the power `self`.
        exp2: math(Math::Exp2);
        /// The natural logarithm.
        ln: math(Math::Ln);
        /// The logarithm to base 2.
        log2: math(Math::Log2);
        /// The sine of an angle in radians.
        sin: math(Math::Sin);
        /// The cosine of an angle in radians.
        cos: math(Math::Cos);
        /// `e` to the power `self`, less 1. It is accurate near zero.
        exp_m1: math(Math::ExpM1);
        /// The natural logarithm of `1 + self`. It is accurate near zero.
        ln_1p: math(Math::Ln1p);
        /// The logarithm to base 10.
        log10: math(Math::Log10);
        /// The cube root.
        cbrt: math(Math::Cbrt);
        /// The tangent of an angle in radians.
        tan: math(Math::Tan);
        /// The angle from -π/2 to π/2 that has this sine.
        asin: math(Math::Asin);
        /// The angle from 0 to π that has this cosine.
        acos: math(Math::Acos);
        /// The angle from -π/2 to π/2 that has this tangent.
        atan: math(Math::Atan);
        /// The hyperbolic sine.
        sinh: math(Math::Sinh);
        /// The hyperbolic cosine.
        cosh: math(Math::Cosh);
        /// The hyperbolic tangent.
        tanh: math(Math::Tanh);
        /// The inverse of the hyperbolic sine.
        asinh: math(Math::Asinh);
        /// The inverse of the hyperbolic cosine.
        acosh: math(Math::Acosh);
        /// The inverse of the hyperbolic tangent.
        atanh: math(Math::Atanh);
        /// The error function.
        erf: math(Math::Erf);
        /// `1 / (1 + e^-self)`, the sigmoid.
        ///
        /// An [`Array`](crate::Array) and any [`Real`](crate::Real) have it too.
        ///
        /// ```
        /// # use foldwork::prelude::*;
        /// let log_odds = foldwork::device::cpu().full([], 3f64.ln());
        /// let chances = [log_odds.map(|x| x.logistic()).get()?, log_odds.logistic().get()?, Real::logistic(3f64.ln())];
        /// assert!(chances.iter().all(|chance| (chance - 0.75).abs() < 1e-15));
        /// # Ok::<(), foldwork::Error>(())
        /// ```
        logistic: math(Math::Logistic);
        /// `ln(1 + e^self)`. Unlike the usual forms with `max` and `abs`, it has every derivative at 0.
        ///
        /// An [`Array`](crate::Array) and any [`Real`](crate::Real) have it too.
        ///
        /// ```
        /// # use foldwork::prelude::*;
        /// let x = foldwork::device::cpu().array(&[0.0f64, 1000.0])?;
        /// assert_eq!(x.softplus().get_at(1)?, 1000.0);
        /// assert_eq!(x.map(|x| derivative(|x| x.softplus(), x)).to_vec()?, [0.5, 1.0]);
        /// assert!((Real::softplus(0f64) - 2f64.ln()).abs() < 1e-15);
        /// # Ok::<(), foldwork::Error>(())
        /// ```
        softplus: math(Math::Softplus);
    }

    /// The nearest integer, and of two the one further from zero.
    #[track_caller]
    pub fn round(self) -> Self {
        // With a whole half, the sum for the number just below a half would round up.
        let under_half = lit(T::from_word(T::of(0.5).to_word() - 1));
        (self + under_half.copysign(self)).trunc()
    }

    /// What is left without the integer part.
    #[track_caller]
    pub fn fract(self) -> Self {
        self - self.trunc()
    }

    /// The logarithm to `base`, as a quotient of natural ones. [`log2`](Self::log2) and [`log10`](Self::log10) are more
    /// accurate.
    #[track_caller]
    pub fn log(self, base: impl IntoVal<Self>) -> Self {
        self.ln() / base.into_val().ln()
    }

    /// Degrees in radians.
    #[track_caller]
    pub fn to_radians(self) -> Self {
        self * lit(T::of(1f64.to_radians()))
    }

    /// Radians in degrees.
    #[track_caller]
    pub fn to_degrees(self) -> Self {
        self * lit(T::of(1f64.to_degrees()))
    }

    /// The sine and the cosine.
    #[track_caller]
    pub fn sin_cos(self) -> (Self, Self) {
        (self.sin(), self.cos())
    }

    /// The angle from -π to π of the point (`x`, `self`).
    #[track_caller]
    pub fn atan2(self, x: impl IntoVal<Self>) -> Self {
        self.math2(Math::Atan2, x.into_val())
    }

    /// The length of the vector (`self`, `other`). Its squares cannot overflow or underflow.
    #[track_caller]
    pub fn hypot(self, other: impl IntoVal<Self>) -> Self {
        self.math2(Math::Hypot, other.into_val())
    }

    /// `ln(e^self + e^other)`, without overflow. Its error is within 2 ULP of the result, or of 1 if that is greater.
    ///
    /// ```
    /// # use foldwork::prelude::*;
    /// let doubled = foldwork::device::cpu().full([], 1000f64).map(|x| x.log_add_exp(x)).get()?;
    /// assert!((doubled - 1000.0 - 2f64.ln()).abs() < 1e-12);
    /// assert_eq!(Real::log_add_exp(1000f64, 1000.0), doubled);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn log_add_exp(self, other: impl IntoVal<Self>) -> Self {
        self.math2(Math::LogAddExp, other.into_val())
    }

    /// `self` to a whole power. The exponent decides the multiplications, so each new one costs a compile; for one that
    /// varies there is [`powf`](Self::powf).
    #[track_caller]
    pub fn powi(self, exponent: i32) -> Self {
        crate::scalar::elementary::powi(self, exponent)
    }

    /// `self` to the power `exponent`.
    #[track_caller]
    pub fn powf(self, exponent: impl IntoVal<Self>) -> Self {
        self.math2(Math::Pow, exponent.into_val())
    }

    /// `self * factor + addend` with one rounding. Nothing else is ever fused, outside
    /// [`fast_math`](crate::fast_math).
    #[track_caller]
    pub fn mul_add(self, factor: impl IntoVal<Self>, addend: impl IntoVal<Self>) -> Self {
        Self::from_handle(self.handle().mul_add(factor.into_val().handle(), addend.into_val().handle()))
    }

    /// `1 / self`
    #[track_caller]
    pub fn recip(self) -> Self {
        lit(T::of(1.0)) / self
    }

    /// The smaller of the two, or NaN if either is.
    #[track_caller]
    pub fn minimum(self, other: impl IntoVal<Self>) -> Self {
        let other = other.into_val();
        select(self.is_nan() | other.is_nan(), self + other, self.min(other))
    }

    /// The larger of the two, or NaN if either is.
    #[track_caller]
    pub fn maximum(self, other: impl IntoVal<Self>) -> Self {
        let other = other.into_val();
        select(self.is_nan() | other.is_nan(), self + other, self.max(other))
    }

    /// Whether this is NaN.
    #[track_caller]
    pub fn is_nan(self) -> Val<bool> {
        self.ne(self)
    }

    /// Whether this is neither infinite nor NaN.
    #[track_caller]
    pub fn is_finite(self) -> Val<bool> {
        self.abs().lt(lit(T::of(f64::INFINITY)))
    }

    /// Whether this is an infinity.
    #[track_caller]
    pub fn is_infinite(self) -> Val<bool> {
        self.abs().eq(lit(T::of(f64::INFINITY)))
    }

    /// Whether the sign bit is set, as it is for -0. Every NaN counts as positive.
    #[track_caller]
    pub fn is_sign_negative(self) -> Val<bool> {
        self.bitcast::<T::SameWidth>().lt(Val::zero()) & !self.is_nan()
    }

    /// Whether the sign bit is clear, as it is for +0. Every NaN counts as positive.
    #[track_caller]
    pub fn is_sign_positive(self) -> Val<bool> {
        !self.is_sign_negative()
    }

    /// The magnitude of `self` with the sign of `sign`. Every NaN counts as positive.
    #[track_caller]
    pub fn copysign(self, sign: impl IntoVal<Self>) -> Self {
        select(sign.into_val().is_sign_negative(), -self.abs(), self.abs())
    }

    /// 1 with the sign of `self`, or NaN.
    #[track_caller]
    pub fn signum(self) -> Self {
        select(self.is_nan(), self, lit(T::of(1.0)).copysign(self))
    }

    /// The bits. Every NaN gives those of the positive quiet NaN with no payload.
    #[track_caller]
    pub fn to_bits(self) -> Val<T::Bits> {
        let quiet_nan = ((2 * T::BIAS as u64 + 1) << T::FRACTION) | (1 << (T::FRACTION - 1));
        select(self.is_nan(), Val::from_handle(trace::constant(T::TY.unsigned(), quiet_nan)), self.bitcast::<T::Bits>())
    }

    /// The float with these bits.
    #[track_caller]
    pub fn from_bits(bits: impl IntoVal<Val<T::Bits>>) -> Self {
        bits.into_val().bitcast()
    }
}
