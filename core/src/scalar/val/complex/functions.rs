//! The complex exponential, logarithm and powers, in forms that leave the range only where their results do.

use super::ComplexVal;
use crate::scalar::custom_jvp;
use crate::{Float, IntoVal, Val, cond, lit, select};

fn power_of_two<T: Float>(exponent: i32) -> Val<T> {
    lit(T::of(f64::from(exponent).exp2()))
}

impl<T: Float> ComplexVal<T> {
    /// `usual` of the modulus. Where that has overflowed or is subnormal, `rare` gets the modulus times a scale instead,
    /// and the scale.
    fn of_norm(self, usual: impl Fn(Val<T>) -> Val<T>, rare: impl Fn(Val<T>, Val<T>) -> Val<T>) -> Val<T> {
        let norm = self.norm();
        let scaled = || {
            let scale: Val<T> = select(norm.is_finite(), power_of_two::<T>(T::FRACTION), power_of_two::<T>(-1));
            rare((self * scale).norm(), scale)
        };
        let is_subnormal = norm.lt(power_of_two::<T>(1 - T::BIAS)) & norm.ne(Val::zero());
        cond(norm.is_infinite() | is_subnormal, scaled, || usual(norm))
    }

    /// `e` to the power `self`.
    #[track_caller]
    pub fn exp(self) -> Self {
        let (modulus, turn) = (self.re.exp(), Self::cis(self.im));
        let in_halves = || {
            let root = (self.re * lit(T::of(0.5))).exp();
            turn * root * root
        };
        let power: Self = cond(modulus.is_infinite(), in_halves, || turn * modulus);
        Self::new(power.re, select::<Val<T>>(self.im.eq(Val::zero()) & power.im.is_nan(), self.im, power.im))
    }

    /// The logarithm whose imaginary part is from -π to π.
    #[track_caller]
    pub fn ln(self) -> Self {
        let angle = self.arg();
        Self::new(self.of_norm(Val::ln, |norm, scale| norm.ln() - scale.ln()), angle)
    }

    /// The square root whose real part is not negative.
    #[track_caller]
    pub fn sqrt(self) -> Self {
        let root = |z: Self| {
            let half = lit(T::of(0.5));
            // The scale is the square of a power of two, so it changes no bit of an ordinary root.
            let longer = z.re.abs().max(z.im.abs());
            let scaled = |exponent: i32| [2 * exponent, -exponent].map(power_of_two::<T>);
            let scales: [Val<T>; 2] = select(longer.lt(power_of_two::<T>(4 - T::BIAS)), scaled(T::FRACTION), scaled(0));
            let [scale, back]: [Val<T>; 2] = select(longer.gt(power_of_two::<T>(T::BIAS - 1)), scaled(-1), scales);
            let larger = ((z * scale).norm() * half + (z.re * scale).abs() * half).sqrt() * back;
            let is_level = larger.eq(Val::zero()) | z.im.is_infinite();
            let smaller: Val<T> = select(is_level, larger, z.im.abs() / larger * half);
            let [re, im]: [Val<T>; 2] = select(z.re.is_sign_negative(), [smaller, larger], [larger, smaller]);
            Self::new(re, im.copysign(z.im))
        };
        let rule = |z: Self, dz: Self| {
            let root = z.sqrt();
            let is_at_rest = [root.re, root.im, dz.re, dz.im].iter().fold(lit(true), |all, x| all & x.eq(Val::zero()));
            (root, select(is_at_rest, dz, dz / (root + root)))
        };
        custom_jvp(root, rule, self)
    }

    /// `self` to a whole power, by repeated squaring. The exponent is baked into the kernel.
    ///
    /// ```
    /// # use foldwork::prelude::*;
    /// let powers = foldwork::device::cpu().full([], Complex::new(1.0, 1.0)).map(|z| [0, 5, -2].map(|n| z.powi(n)));
    /// assert_eq!(powers.get()?, [Complex::new(1.0, 0.0), Complex::new(-4.0, -4.0), Complex::new(0.0, -0.5)]);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn powi(self, exponent: i32) -> Self {
        if exponent == 0 {
            return Self::new(lit(T::of(1.0)), Val::zero());
        }
        crate::scalar::elementary::by_squaring(if exponent < 0 { self.inv() } else { self }, exponent.unsigned_abs())
    }

    /// `self` to a real power.
    #[track_caller]
    pub fn powf(self, exponent: impl IntoVal<Val<T>>) -> Self {
        let exponent = exponent.into_val();
        let angle = self.arg() * exponent;
        let rescaled = |norm: Val<T>, scale: Val<T>| norm.powf(exponent) * scale.powf(-exponent);
        Self::from_polar(self.of_norm(|norm| norm.powf(exponent), rescaled), angle)
    }
}
