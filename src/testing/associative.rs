//! Trying an operator's law on the user's own values.

use std::fmt::Debug;
use std::panic::Location;

use super::{float, ordinary_vec, types, words};
use crate::{Array, Element, Error, ErrorKind, IntoVal, Result};

/// All the triples are tried if there are at most this many, and otherwise this many at random.
const TRIPLES: usize = 1 << 15;
/// After the first round, the operands also include results of the round before.
const ROUNDS: u64 = 3;

/// Checks that `op` is associative on `values` and on what it makes of them, as a fold will need.
///
/// Every fold tries its operator on a few small numbers. This tries up to about 100,000 triples of your own, on their
/// device. Two floats agree if they are within `tolerance` times the greatest finite number of that field in the triple
/// and its results. Where finite numbers overflow, the triple is skipped.
///
/// The error has a counterexample. It is also an error if `op` faults, or if no triple could be judged.
///
/// ```
/// # use foldwork::{prelude::*, testing::check_associative};
/// let values = foldwork::device::cpu().array(&[1.0, f32::NAN, 3.0])?;
/// check_associative(&values, 0.0, max)?;
/// assert!(check_associative(&values, 0.0, |a, b| select(a.gt(b), a, b)).is_err());
/// # Ok::<(), foldwork::Error>(())
/// ```
#[track_caller]
pub fn check_associative<T: Element + Debug, const R: usize, O: IntoVal<T::Val>>(
    values: &Array<T, R>,
    tolerance: f64,
    op: impl Fn(T::Val, T::Val) -> O,
) -> Result<()> {
    if !(tolerance >= 0.0 && tolerance.is_finite()) {
        return Err(Error::invalid_argument(format!(
            "the tolerance is {tolerance}, but must be finite and not negative"
        )));
    }
    let (own, op) = (values.to_vec()?, |a, b| op(a, b).into_val());
    let (mut operands, mut judged) = (own.clone(), 0);
    for round in 0..ROUNDS {
        let triples = triples(&operands, round);
        let results = values
            .device()
            .array(&triples)?
            .map::<[T::Val; 4], _>(|[a, b, c]| [op(a, b), op(b, c), op(op(a, b), c), op(a, op(b, c))]);
        operands.clone_from(&own);
        for ([a, b, c], [ab, bc, left, right]) in triples.into_iter().zip(results.to_vec()?) {
            let steps = [[a, b, ab], [b, c, bc], [ab, c, left], [a, bc, right]];
            if steps.iter().any(overflows) {
                continue;
            }
            if !agree([left, right], &[a, b, c, ab, bc], tolerance) {
                let cause = format!(
                    "the operator is not associative: for the counterexample a = {a:?}, b = {b:?}, c = {c:?}, \
                     op(op(a, b), c) = {left:?} but op(a, op(b, c)) = {right:?}"
                );
                return Err(Error::new(ErrorKind::NotAssociative, cause).at(Location::caller()));
            }
            judged += 1;
            operands.push(left);
        }
    }
    if judged == 0 {
        return Err(Error::invalid_argument("no triple could be judged: there are no values, or they all overflow"));
    }
    Ok(())
}

fn triples<T: Copy>(values: &[T], seed: u64) -> Vec<[T; 3]> {
    let len = values.len();
    match len.checked_pow(3).filter(|&count| count <= TRIPLES) {
        Some(count) => (0..count).map(|k| [k / len / len, k / len % len, k % len].map(|k| values[k])).collect(),
        None => {
            ordinary_vec::<[usize; 3]>(seed, TRIPLES).into_iter().map(|picks| picks.map(|k| values[k % len])).collect()
        }
    }
}

fn floats<T: Element>(item: &T) -> Vec<Option<f64>> {
    types::<T>().into_iter().zip(words(item)).map(|(ty, word)| float(ty, word)).collect()
}

/// Whether two finite operands have given a result that is not.
fn overflows<T: Element>(step: &[T; 3]) -> bool {
    let [a, b, result] = step.each_ref().map(|item| floats(item).into_iter().flatten().all(f64::is_finite));
    a && b && !result
}

fn agree<T: Element>(results: [T; 2], others: &[T], tolerance: f64) -> bool {
    let ([left, right], all) =
        (results.each_ref().map(words), results.iter().chain(others).map(floats).collect::<Vec<_>>());
    (0..left.len()).all(|k| match (all[0][k], all[1][k]) {
        (Some(left), Some(right)) => {
            let scale = all
                .iter()
                .filter_map(|item| item[k])
                .filter(|x| x.is_finite())
                .fold(0.0, |scale, x| x.abs().max(scale));
            left == right || left.is_nan() && right.is_nan() || (left - right).abs() <= tolerance * scale
        }
        _ => left[k] == right[k],
    })
}
