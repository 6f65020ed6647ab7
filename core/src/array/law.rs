//! Tries a fold's operator for associativity.
//!
//! `fold(0.0, |s, x| s + x * x)` is what an iterator user writes first, and every device would agree on garbage.
//! So the interpreter runs each new operator on a fixed set of triples of small numbers.

use crate::ir::{Bindings, Primitive, Ty, Wide, interpret};
use crate::trace::Closure;
use crate::{Error, ErrorKind, Result, with_type};

const TRIPLES: u64 = 48;
/// An operator whose loops run longer than this on a triple is not judged by it.
const ROUNDS: u64 = 1000;

pub(super) fn check_associative(op: &Closure) -> Result<()> {
    let (routine, params) = (&op.routine, &op.captures.params);
    if op.captures.assumed_associative || routine.lawful_with.lock().as_ref() == Some(params) {
        return Ok(());
    }
    let types = routine.function.result_types();
    // The data of captured arrays is not at hand, so a triple that reads one is skipped.
    let bindings = Bindings { params, read: &|_, _, _| None };
    let apply = |a: &[u64], b: &[u64]| {
        let result = interpret(&routine.function, &[a, b].concat(), &bindings, ROUNDS).ok()?;
        types.iter().zip(&result).all(|(&ty, &word)| magnitude(ty, word).is_finite()).then_some(result)
    };
    for triple in 0..TRIPLES {
        let [a, b, c] = [0, 1, 2].map(|place| sample(&types, 3 * triple + place));
        let (Some(ab), Some(bc)) = (apply(&a, &b), apply(&b, &c)) else { continue };
        let (Some(left), Some(right)) = (apply(&ab, &c), apply(&a, &bc)) else { continue };
        let largest = [&a, &b, &c, &ab, &bc, &left, &right].into_iter().flat_map(|words| types.iter().zip(words));
        let scale = largest.map(|(&ty, &word)| magnitude(ty, word)).fold(0.0, f64::max);
        if !(0..types.len()).all(|k| agree(types[k], left[k], right[k], scale)) {
            let [a, b, c, left, right] = [a, b, c, left, right].map(|words| show(&types, &words));
            let cause = format!(
                "the operator of this fold is not associative: for the counterexample a = {a}, b = {b}, c = {c}, \
                 op(op(a, b), c) = {left} but op(a, op(b, c)) = {right}. A parallel fold also applies it to two partial \
                 results. Do the work on each element in a `map`, then `fold`; or wrap the operator in \
                 `assume_associative` if such values cannot occur"
            );
            return Err(Error::new(ErrorKind::NotAssociative, cause));
        }
    }
    *routine.lawful_with.lock() = Some(params.clone());
    Ok(())
}

/// An element of small numbers, of both signs where the type has them.
fn sample(types: &[Ty], number: u64) -> Vec<u64> {
    let column = |(column, &ty): (u64, &Ty)| {
        let mut hash = (number << 20 | column).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        hash = (hash ^ hash >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        let wide = match ty {
            Ty::Bool => Wide::Unsigned(hash % 2),
            _ if ty.is_float() => Wide::Float((hash % 13) as f64 / 2.0 - 3.0),
            _ if ty.is_signed() => Wide::Signed((hash % 9) as i64 - 4),
            _ => Wide::Unsigned(hash % 6),
        };
        with_type!(ty, T => T::narrow(wide).to_word())
    };
    (0..).zip(types).map(column).collect()
}

fn float(ty: Ty, word: u64) -> f64 {
    with_type!(ty, T => f64::narrow(T::from_word(word).widen()))
}

/// The size of a float, by which rounding is judged. Other types do not round.
fn magnitude(ty: Ty, word: u64) -> f64 {
    if ty.is_float() { float(ty, word).abs() } else { 0.0 }
}

fn agree(ty: Ty, left: u64, right: u64, scale: f64) -> bool {
    let slack = if ty == Ty::F32 { 1e-4 } else { 1e-9 };
    if ty.is_float() { (float(ty, left) - float(ty, right)).abs() <= slack * scale } else { left == right }
}

fn show(types: &[Ty], words: &[u64]) -> String {
    let columns: Vec<String> = types.iter().zip(words).map(|(ty, &word)| ty.show(word)).collect();
    if let [only] = &columns[..] { only.clone() } else { format!("({})", columns.join(", ")) }
}
