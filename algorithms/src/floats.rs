//! Small things about floats that the algorithms share.

use std::any::Any;
use std::ops::Range;

use foldwork::extend::invalid_argument;
use foldwork::{Element, Float, Traced, Val, lit, select};

/// The components of a state, or of anything else whose length is not in its type.
pub type Vector<T> = Vec<Val<T>>;

/// A function of as many numbers as it gives.
pub type System<'a, T> = dyn Fn(&[Val<T>]) -> Vector<T> + 'a;

/// A baked constant.
pub fn constant<T: Float>(number: f64) -> Val<T> {
    lit(T::of(number))
}

/// The distance from 1 to the next float.
pub fn epsilon<T: Float>() -> f64 {
    if size_of::<T>() == 4 { f32::EPSILON.into() } else { f64::EPSILON }
}

/// The least positive normal number.
pub fn tiny<T: Float>() -> f64 {
    if size_of::<T>() == 4 { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE }
}

/// Whether `x` is a baked zero, as the derivatives that cannot be anything else are.
pub fn is_known_zero<T: Float>(x: Val<T>) -> bool {
    x.as_lit() == Some(T::of(0.0))
}

pub fn all_finite<T: Float>(values: &[Val<T>]) -> Val<bool> {
    values.iter().fold(lit(true), |all, value| all & value.is_finite())
}

/// The greatest magnitude, or NaN if there is one.
pub fn max_norm<T: Float>(values: &[Val<T>]) -> Val<T> {
    values.iter().map(|value| value.abs()).reduce(Val::maximum).unwrap_or_else(|| constant(0.0))
}

/// The same number, with no derivative.
pub fn detached<T: Float>(x: Val<T>) -> Val<T> {
    Val::from_bits(x.to_bits())
}

pub fn finite_or_zero<T: Float>(x: Val<T>) -> Val<T> {
    select(x.is_finite(), x, constant::<T>(0.0))
}

/// `values`, which `what` should give `len` of. The read fails if it does not.
pub fn of_length<T: Float>(what: &str, mut values: Vector<T>, len: usize) -> Vector<T> {
    if values.len() != len {
        invalid_argument(format!("{what} must have a number for each of {len} unknowns, but has {}", values.len()));
    }
    values.resize(len, constant(0.0));
    values
}

/// What is wrong with a single `tolerance`, if anything.
pub fn bad_tolerance(tolerance: f64) -> Option<String> {
    let is_sound = tolerance.is_finite() && tolerance >= 0.0;
    (!is_sound).then(|| format!("the tolerance is {tolerance}, but it must be finite and not negative"))
}

/// What is wrong with a pair of tolerances, if anything.
pub fn tolerance_mistake<T: Float>(rtol: T, atol: T) -> Option<String> {
    let zero = T::of(0.0);
    let bad =
        [("rtol", rtol), ("atol", atol)].into_iter().find(|&(_, tolerance)| !tolerance.is_finite() || tolerance < zero);
    if let Some((name, tolerance)) = bad {
        return Some(format!("the solver's {name} is {tolerance:?}, but a tolerance must be finite and not negative"));
    }
    let both = "the solver's rtol and atol are both zero, but one tolerance must be positive";
    (rtol == zero && atol == zero).then(|| both.into())
}

pub fn to_f64<T: Float>(x: T) -> f64 {
    let x: &dyn Any = &x;
    x.downcast_ref().copied().or_else(|| x.downcast_ref::<f32>().map(|&x| x.into())).expect("it is one of the two")
}

/// The element whose floats are all NaN, and whose other numbers are zero.
pub fn not_numbers<E: Element>() -> E {
    filled(f64::NAN, 0)
}

/// The element whose floats are all `float`, and whose other numbers have the bits of `word`.
pub fn filled<E: Element>(float: f64, word: u64) -> E {
    let mut words = Vec::new();
    E::each_type(&mut |ty| {
        words.push(match ty.size() {
            _ if !ty.is_float() => word,
            4 => (float as f32).to_bits().into(),
            _ => float.to_bits(),
        })
    });
    let mut words = words.into_iter();
    E::from_words(&mut || words.next().unwrap_or_default())
}

/// The number of scalars in a value.
pub fn width<V: Traced>() -> usize {
    let mut width = 0;
    V::Host::each_type(&mut |_| width += 1);
    width
}

/// What is wrong with a box that has these `bounds` on each axis, if anything.
pub fn box_mistake<T: Float, const D: usize>(bounds: &[Range<T>; D]) -> Option<String> {
    const { assert!(D > 0, "a box needs an axis") };
    let axis = bounds.iter().position(|axis| !(axis.start < axis.end && (axis.end - axis.start).is_finite()))?;
    Some(format!("the box is empty or not finite: its axis {axis} is {:?}", bounds[axis]))
}
