//! The derivatives of an integral: those of one weighted sum over the intervals that the search has chosen.
//!
//! Reverse mode goes through a loop that only sums at little cost, and nothing here runs unless a derivative is taken.
//!
//! Only the interval at an end moves with it, since another may hold a jump, which would seem to move too. A bridge of
//! no length joins it to its neighbour, and gives the term of Leibniz's rule.

use foldwork::{Float, LocalArray, Seq, Val, lit, select};

use super::Integrand;
use super::kronrod::{self, POINTS};
use super::pieces::{PieceVal, Range};
use super::search::Partition;
use crate::floats::{constant, detached};

/// A piece, the start and the width of an interval of it, and the weight of the rule's value there.
type Term<T> = (PieceVal<T>, [Val<T>; 2], Val<T>);

/// A number with the integral's derivatives, which are NaN unless it `is_ok`.
pub(super) fn model<T: Float>(
    range: &Range<T>,
    partition: &Partition<T>,
    is_ok: Val<bool>,
    f: &Integrand<T>,
) -> Val<T> {
    let c = constant::<T>;
    let upto = |count: Val<usize>| Seq::<Val<usize>>::range(lit(0), count);
    // A search that took no step has derivatives too, which the first interval gives: it is still the whole range.
    let is_empty = partition.count.eq(lit(0));
    let count: Val<usize> = partition.count.max((range.low.is_finite() | !is_ok).cast::<usize>());

    let add_interval = |sum: Val<T>, k: Val<usize>| {
        let interval = partition.intervals.at(k);
        let end = partition.ends.at(interval.end.cast::<usize>());
        let [near, far] = interval.span.map(detached);
        let fixed = PieceVal { from: detached(end.piece.from), to: detached(end.piece.to) };
        let moving = PieceVal { from: range.attached(fixed.from), to: range.attached(fixed.to) };
        let moving: PieceVal<T> = select(is_empty, PieceVal { from: range.low, to: range.high }, moving);

        let own: Term<T> = (select(interval.is_at_end(), moving, fixed), [near, far - near], c(1.0));
        let [from, to] = [moving, fixed].map(|piece| piece.map(far, c(0.0))[0]);
        let bridge: Term<T> = (PieceVal { from, to }, [c(0.0), c(1.0)], c(1.0));
        // Each halving that the tail draws on added two halves, and took away their whole.
        let of_tail = |number: Val<usize>| -> Term<T> {
            let (age, part) = (number / lit(3), number % lit(3));
            let (width, weight) = (far * (lit(1usize) << age).cast::<T>(), detached(end.tail.weights.at(age)));
            let halves = (moving, [width * part.cast::<T>(), width], weight);
            select(part.lt(lit(2)), halves, (moving, [c(0.0), width + width], -weight))
        };
        let terms = lit(2) + end.tail.order.cast::<usize>() * lit(3);
        let terms: Val<usize> = select(interval.is_at_end() & !interval.is_whole(), terms, lit(1));
        let sign: Val<T> = select((interval.end & lit(1)).eq(lit(0)), c(1.0), c(-1.0));

        upto(terms).fold(sum, |sum: Val<T>, number| {
            let term: Term<T> = select(number.eq(lit(1)), bridge, of_tail(number.max(lit(2)) - lit(2)));
            let (piece, [start, width], factor): Term<T> = select(number.eq(lit(0)), own, term);
            upto(lit(POINTS)).fold(sum, |sum: Val<T>, k| {
                let (node, weight) = kronrod::node::<T>(k);
                piece.sample(f, start, width * node).mul_add(sign * factor * width * weight, sum)
            })
        })
    };
    let sum: Val<T> = upto(count).fold(c(0.0), add_interval);
    // A derivative has no status to say that it failed.
    sum * select::<Val<T>>(is_ok, range.sign, c(f64::NAN))
}
