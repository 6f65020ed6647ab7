//! Complex numbers as elements.

use std::ops::{Add, Mul, Neg, Sub};

use num_complex::Complex;

use crate::ir::Ty;
use crate::trace::Handle;
use crate::{Components, Element, Float, IntoVal, Traced, Val};

/// The traced twin of [`Complex`].
#[derive(Clone, Copy, Debug)]
pub struct ComplexVal<T: Float> {
    /// The real part.
    pub re: Val<T>,
    /// The imaginary part.
    pub im: Val<T>,
}

impl<T: Float> ComplexVal<T> {
    /// `re + i im`
    #[track_caller]
    pub fn new(re: impl IntoVal<Val<T>>, im: impl IntoVal<Val<T>>) -> Self {
        Self { re: re.into_val(), im: im.into_val() }
    }

    /// The conjugate.
    #[track_caller]
    pub fn conj(self) -> Self {
        Self::new(self.re, -self.im)
    }

    /// The square of the modulus.
    #[track_caller]
    pub fn norm_sqr(self) -> Val<T> {
        self.re * self.re + self.im * self.im
    }
}

macro_rules! operators {
    ($($Op:ident $method:ident |$a:ident, $b:ident| $re:expr, $im:expr;)*) => {$(
        impl<T: Float, R: IntoVal<Self>> $Op<R> for ComplexVal<T> {
            type Output = Self;

            #[track_caller]
            fn $method(self, other: R) -> Self {
                let ($a, $b) = (self, other.into_val());
                Self::new($re, $im)
            }
        }
    )*};
}

operators! {
    Add add |a, b| a.re + b.re, a.im + b.im;
    Sub sub |a, b| a.re - b.re, a.im - b.im;
    Mul mul |a, b| a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re;
}

impl<T: Float> Neg for ComplexVal<T> {
    type Output = Self;

    #[track_caller]
    fn neg(self) -> Self {
        Self::new(-self.re, -self.im)
    }
}

impl<T: Float> Element for Complex<T> {
    type Val = ComplexVal<T>;

    fn each_type(f: &mut impl FnMut(Ty)) {
        <[T; 2]>::each_type(f);
    }

    fn each_word(&self, f: &mut impl FnMut(u64)) {
        [self.re, self.im].each_word(f);
    }

    fn from_words(next: &mut impl FnMut() -> u64) -> Self {
        let [re, im] = Element::from_words(next);
        Self { re, im }
    }
}

impl<T: Float> Traced for ComplexVal<T> {
    type Host = Complex<T>;

    fn each_handle(self, f: &mut impl FnMut(Handle)) {
        [self.re, self.im].each_handle(f);
    }

    fn from_handles(next: &mut impl FnMut() -> Handle) -> Self {
        let [re, im] = Traced::from_handles(next);
        Self { re, im }
    }
}

impl<T: Float> IntoVal<ComplexVal<T>> for Complex<T> {
    fn into_val(self) -> ComplexVal<T> {
        ComplexVal::new(self.re, self.im)
    }
}

impl<T: Float> IntoVal<Self> for ComplexVal<T> {
    fn into_val(self) -> Self {
        self
    }
}

impl<T: Float> Components<T> for ComplexVal<T> {}
