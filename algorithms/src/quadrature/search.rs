//! Globally adaptive bisection: the interval with the greatest error is halved, until the errors add up to little
//! enough.
//!
//! Piessens, de Doncker-Kapenga, Überhuber and Kahaner, *QUADPACK* (1983).

use foldwork::list::{self, Scratch};
use foldwork::{Element, Float, Seq, Traced, Val, add, cond, lit, select};

use super::ends::EndVal;
use super::integral::{IntegralStatus, IntegralStatusVal, IntegralVal};
use super::interval::IntervalVal;
use super::kronrod::{EstimateVal, POINTS};
use super::pieces::{PieceVal, Range};
use super::tangents::{each, greatest, in_units};
use super::{Integrand, Quadrature};
use crate::floats::{constant, detached};

/// The intervals that a search has ended with.
pub(super) struct Partition<T: Float> {
    pub count: Val<usize>,
    pub intervals: Scratch<IntervalVal<T>>,
    pub ends: Scratch<EndVal<T>>,
}

/// How far a search has come.
#[derive(Clone, Copy, Element)]
struct Progress<T> {
    value: T,
    error: T,
    tolerance: T,
    /// It is `IntervalLimit` for as long as the search goes on.
    status: IntegralStatus,
    /// The number of intervals.
    count: usize,
    /// The one to halve next.
    worst: usize,
}

type Search<T> = ((ProgressVal<T>, Scratch<IntervalVal<T>>), Scratch<EndVal<T>>);

/// The sum over the halves so far, the estimate for the one nearer the end, and all the intervals.
type Measured<T> = ((Val<T>, EstimateVal<T>), Scratch<IntervalVal<T>>);

/// The integral, with no derivatives, and the intervals on which it was found.
pub(super) fn adapt<T: Float>(
    options: &Quadrature<T>,
    range: &Range<T>,
    f: &Integrand<T>,
) -> (IntegralVal<T>, Partition<T>) {
    let (zero, nan) = (constant::<T>(0.0), constant::<T>(f64::NAN));
    let (pieces, ends) = ends_of(range);

    let goes_on = |((progress, _), _): &Search<T>| {
        progress.status.is(lit(IntegralStatus::IntervalLimit)) & progress.count.lt(lit(options.max_intervals))
    };
    // The first round measures the pieces, and each other two halves. So the integrand stands in one place.
    let round = |((ProgressVal { count, worst, tolerance, .. }, intervals), ends): Search<T>| {
        let (is_first, parent) = (count.eq(lit(0)), intervals.at(worst));
        let measure = |((sum, nearer), intervals): Measured<T>, k: Val<usize>| {
            let is_second = k.eq(lit(1));
            let interval: IntervalVal<T> = select(is_first, IntervalVal::whole(k), parent.half(is_second));
            let (interval, estimate) = interval.measured(range, ends.at(interval.end.cast::<usize>()).piece, f);
            let place: Val<usize> = select(is_first, k, select::<Val<usize>>(is_second, count, worst));
            ((sum + estimate.value, select(is_second, nearer, estimate)), intervals.with(place, interval))
        };
        let numbers = Seq::<Val<usize>>::range(lit(0), select::<Val<usize>>(is_first, pieces, lit(2)));
        let blank = EstimateVal { value: zero, magnitude: zero, discord: zero, truncation: zero, noise: zero };
        let ((sum, estimate), intervals) = list::fold(&numbers, &((zero, blank), intervals), measure);

        let place = parent.end.cast::<usize>();
        let (end, half) = (ends.at(place), intervals.at(worst));
        let extrapolate = || {
            let (end, errors) = end.halved(sum - parent.value, estimate, tolerance);
            (end, half.with_errors(end.piece, errors))
        };
        let (end, half): (EndVal<T>, IntervalVal<T>) =
            cond(parent.is_at_end() & !parent.is_whole(), extrapolate, || (end, half));
        let (intervals, ends) = (intervals.with(worst, half), ends.with(place, end));

        let tails = first(&ends, pieces * lit(2)).fold(zero, |sum: Val<T>, end| sum + end.tail.value);
        let count = select(is_first, pieces, count + lit(1));
        ((review(options, &intervals, count, tails), intervals), ends)
    };

    let is_empty = range.low.eq(range.high);
    let cases = [
        (is_empty, IntegralStatus::Converged),
        (range.has_room(), IntegralStatus::IntervalLimit),
        (range.has_nan, IntegralStatus::NotFinite),
    ];
    let status = last_case(IntegralStatus::RoundOff, cases);
    let value = select(is_empty & !range.has_nan, zero, nan);
    let start = ProgressVal { value, error: value, tolerance: zero, status, count: lit(0), worst: lit(0) };
    let intervals = Scratch::filled(options.max_intervals, IntervalVal::whole(lit(0)));
    let ((ProgressVal { value, error, status, count, .. }, intervals), ends) =
        list::repeat_while(&((start, intervals), ends), usize::MAX, goes_on, round);

    let is_stuck = !status.is_ok() & value.is_finite();
    let diverges = is_stuck & first(&ends, pieces * lit(2)).any(EndVal::diverges);
    let integral = IntegralVal {
        value: detached(value * range.sign),
        error: detached(error),
        status: select(diverges, lit(IntegralStatus::Divergent), status),
        evaluations: (pieces * lit(POINTS + 2) + (count - pieces) * lit(2 * POINTS)).cast(),
    };
    (integral, Partition { count, intervals, ends })
}

/// The number of pieces, and their ends.
fn ends_of<T: Float>(range: &Range<T>) -> (Val<usize>, Scratch<EndVal<T>>) {
    type Walk<T> = ((Val<usize>, Val<T>), Scratch<EndVal<T>>);
    let ends = Scratch::filled(2 * range.most_pieces(), EndVal::new(PieceVal { from: range.low, to: range.high }));
    let goes_on = |&((_, from), _): &Walk<T>| range.has_room() & from.lt(range.high);
    let step = |((count, from), ends): Walk<T>| {
        let piece = PieceVal { from, to: range.after(from) };
        let ends = ends.with(count * lit(2), EndVal::new(piece));
        ((count + lit(1), piece.to), ends.with(count * lit(2) + lit(1), EndVal::new(piece.flipped())))
    };
    let ((count, _), ends) = list::repeat_while(&((lit(0), range.low), ends), usize::MAX, goes_on, step);
    (count, ends)
}

// What a component needs. The greatest need decides.
const NOTHING: f64 = 0.0;
const MORE_DIGITS: f64 = 1.0;
const FINITE_VALUES: f64 = 2.0;
const HALVING: f64 = 3.0;

/// Adds up the first `count` of the `intervals` and the `tails`, and decides how to go on.
fn review<T: Float>(
    options: &Quadrature<T>,
    intervals: &Scratch<IntervalVal<T>>,
    count: Val<usize>,
    tails: Val<T>,
) -> ProgressVal<T> {
    let (c, intervals) = (constant::<T>, first(intervals, count));
    let parts = intervals.map::<[Val<T>; 4], _>(|part| [part.value, part.magnitude, part.open, part.settled]);
    let [value, magnitude, open, settled]: [Val<T>; 4] = parts.fold([tails, c(0.0), c(0.0), c(0.0)], add);
    let tolerance = options.tolerance(value, magnitude);

    // It also gives the unit in which a component's errors compete: its whole, or infinity if it needs no halving.
    let judge = |(), [value, open, settled, tolerance]: [Val<T>; 4]| {
        let c = constant::<T>;
        let need: Val<T> = select(settled.gt(tolerance) & open.le(settled), c(MORE_DIGITS), c(HALVING));
        let need: Val<T> = select((open + settled).le(tolerance), c(NOTHING), need);
        let need: Val<T> = select((value + open + settled).is_finite(), need, c(FINITE_VALUES));
        [need, select(need.eq(c(HALVING)), open, c(f64::INFINITY))]
    };
    let [need, unit] = each(judge, (), [value, open, settled, tolerance]);
    let shares = intervals.map::<Val<T>, _>(|part| greatest(in_units(part.open, unit)).max(c(0.0)));
    let worst = shares.argmax();

    let cases = [
        (greatest(need).eq(c(MORE_DIGITS)), IntegralStatus::RoundOff),
        (greatest(need).eq(c(HALVING)), IntegralStatus::IntervalLimit),
        (greatest(need).eq(c(FINITE_VALUES)) | need.eq(c(FINITE_VALUES)), IntegralStatus::NotFinite),
    ];
    let status = last_case(IntegralStatus::Converged, cases);
    ProgressVal { value, error: open + settled, tolerance, status, count, worst }
}

/// The last of the `cases` that applies, or else the `default`.
fn last_case(default: IntegralStatus, cases: [(Val<bool>, IntegralStatus); 3]) -> IntegralStatusVal {
    cases.into_iter().fold(lit(default), |status, (applies, case)| select(applies, lit(case), status))
}

fn first<V: Traced>(items: &Scratch<V>, count: Val<usize>) -> Seq<V> {
    Seq::<Val<usize>>::range(lit(0), count).map::<V, V>(|k| items.at(k))
}
