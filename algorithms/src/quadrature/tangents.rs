//! Rules by which a search that is differentiated looks after each tangent as it does after the value.
//!
//! The value and its tangents are the *components* of an integrand. With [`each`], the tangent of an error is the error
//! of the tangent. That is not linear, so it may lead only to decisions, which have no derivatives. Reverse mode takes
//! those from a run in forward mode.

use foldwork::extend::{custom_jvp, direction_size};
use foldwork::{Float, Traced, Val, select};

use crate::floats::{constant, detached};

/// `f` of each component of `x`. They all have the same `shared`.
pub(super) fn each<S: Traced, X: Traced, Y: Traced>(f: fn(S, X) -> Y, shared: S, x: X) -> Y {
    let rule = move |(shared, x): (S, X), (_, dx): (S, X)| (each(f, shared, x), each(f, shared, dx));
    custom_jvp(|(shared, x): (S, X)| f(shared, x), rule, (shared, x))
}

/// The components of `x`, joined by `op` into a number with no derivative.
fn joined<T: Float>(op: fn(Val<T>, Val<T>) -> Val<T>, x: Val<T>) -> Val<T> {
    let rule = move |x, dx| (op(joined(op, x), joined(op, dx)), constant(0.0));
    detached(custom_jvp(|x: Val<T>| x, rule, x))
}

/// The greatest component, skipping NaN.
pub(super) fn greatest<T: Float>(x: Val<T>) -> Val<T> {
    joined(|value, tangent| value.max(tangent), x)
}

/// A sum of the components in which they are unlikely to cancel.
pub(super) fn blend<T: Float>(x: Val<T>) -> Val<T> {
    joined(|value, tangent| select(tangent.is_finite(), tangent.mul_add(constant::<T>(0.618), value), value), x)
}

/// Each component of `x` in units of that of `unit`. Zero is zero in any units.
pub(super) fn in_units<T: Float>(x: Val<T>, unit: Val<T>) -> Val<T> {
    each(|(), [x, unit]: [Val<T>; 2]| select(x.eq(constant::<T>(0.0)), x, x / unit), (), [x, unit])
}

/// `x`, whose tangent is `x` times the size of the direction.
pub(super) fn along_direction<T: Float>(x: Val<T>) -> Val<T> {
    let rule = |x: Val<T>, _| (along_direction(x), along_direction(x * detached(direction_size::<T>())));
    custom_jvp(|x: Val<T>| x, rule, x)
}
