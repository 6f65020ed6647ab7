//! Fitted polynomials, by Horner's rule.

use foldwork::{Float, Val};

use crate::floats::constant;

/// The coefficients for `f32` and for `f64`, from the highest power of the distance to `centre`.
pub struct Polynomial {
    pub centre: f64,
    pub single: &'static [f64],
    pub double: &'static [f64],
}

impl Polynomial {
    pub fn at<T: Float>(&self, v: Val<T>) -> Val<T> {
        let distance = if self.centre == 0.0 { v } else { v - constant::<T>(self.centre) };
        horner(by_type::<T, _>(self.single, self.double), distance)
    }
}

/// The coefficients start at the highest power.
pub fn horner<T: Float>(coefficients: &[f64], x: Val<T>) -> Val<T> {
    let terms = coefficients.iter().map(|&coefficient| constant::<T>(coefficient));
    terms.reduce(|sum, next| sum.mul_add(x, next)).expect("a polynomial has a term")
}

/// `single` for `f32`, and `double` for `f64`.
pub fn by_type<T: Float, V>(single: V, double: V) -> V {
    if size_of::<T>() == size_of::<f32>() { single } else { double }
}
