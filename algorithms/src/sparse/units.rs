//! Takes the units out of a linear system, so that a Krylov method's inner products neither overflow nor underflow.
//!
//! Every factor is a power of two, which rounds nothing. So the iterates are those that an unlimited exponent would give.

use foldwork::{Array, Float};

use super::LinearMap;
use crate::floats::{epsilon, tiny, to_f64};

/// The unit in which to compute residuals, if `b` has this `length`. It is 1 but at the ends of the float type's range.
pub fn residual_unit<T: Float>(length: f64) -> f64 {
    let step = epsilon::<T>() * epsilon::<T>();
    if length == f64::INFINITY {
        step.recip()
    } else if length > 0.0 && length < tiny::<T>() / epsilon::<T>() {
        // A residual could round to zero while it is still beyond the tolerance.
        step
    } else {
        1.0
    }
}

/// The power of two that brings the length of `v` to about 1.
fn normaliser<T: Float>(v: &Array<T>) -> T {
    match v.norm().get().map(to_f64) {
        Ok(length) if length > 0.0 && length.is_finite() => {
            let exponent = length.clamp(tiny::<T>(), tiny::<T>().recip()).log2().round();
            T::of(2f64.powi(-exponent as i32))
        }
        // The first iteration meets the same error or breakdown, and reports it.
        _ => T::of(1.0),
    }
}

/// A matrix and a preconditioner, each scaled so that it about keeps the length of a vector.
#[derive(Clone, Copy)]
pub struct Normalised<'a, T: Float> {
    a: (T, &'a dyn LinearMap<T>),
    preconditioner: Option<(T, &'a dyn LinearMap<T>)>,
}

impl<'a, T: Float> Normalised<'a, T> {
    /// Measures both on the way that an iteration takes from `residual`, whose length is 1.
    pub fn new(a: &'a dyn LinearMap<T>, preconditioner: Option<&'a dyn LinearMap<T>>, residual: &Array<T>) -> Self {
        let Some(preconditioner) = preconditioner else {
            return Self { a: (normaliser(&a.apply(residual)), a), preconditioner: None };
        };
        let z = preconditioner.apply(residual);
        // Stored, it is computed once for its two uses.
        let z = z.store().unwrap_or(z);
        let factor = normaliser(&z);
        Self { a: (normaliser(&a.apply(&(z * factor))), a), preconditioner: Some((factor, preconditioner)) }
    }

    /// For maps that keep lengths already.
    pub fn as_they_are(a: &'a dyn LinearMap<T>, preconditioner: Option<&'a dyn LinearMap<T>>) -> Self {
        Self { a: (T::of(1.0), a), preconditioner: preconditioner.map(|map| (T::of(1.0), map)) }
    }

    /// The factor on the matrix, which turns this system's solution into that of the given one.
    pub fn factor(&self) -> f64 {
        to_f64(self.a.0)
    }

    pub fn times(&self, x: &Array<T>) -> Array<T> {
        let (factor, a) = self.a;
        a.apply(x) * factor
    }

    pub fn has_preconditioner(&self) -> bool {
        self.preconditioner.is_some()
    }

    pub fn preconditioned(&self, x: &Array<T>) -> Array<T> {
        self.preconditioner.map_or_else(|| x.clone(), |(factor, preconditioner)| preconditioner.apply(x) * factor)
    }
}
