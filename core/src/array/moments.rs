//! The parts of a variance, merged by the formula of Chan, Golub and LeVeque.
//!
//! Under a large offset, a mean has too few digits left for the deviations from it. So each part keeps one of its
//! elements as a *pivot*, and its mean as a distance from that.

use crate::{Float, Number, Val, lit, select};

/// The pivot; and the count, the mean, the sum of squared deviations, and that sum times [`SHRINK`].
pub(super) type Moments<T> = (Val<T>, [Val<<T as Number>::Mean>; 4]);

/// 2^-64, which keeps the sum in range for any count.
const SHRINK: f64 = 1.0 / 18_446_744_073_709_551_616.0;

fn constant<F: Float>(number: f64) -> Val<F> {
    lit(F::of(number))
}

/// `to - from`. Integers are subtracted first, since they may have more digits than a float.
fn distance<T: Number>(from: Val<T>, to: Val<T>) -> Val<T::Mean> {
    if T::TY.is_float() {
        return (to - from).cast();
    }
    let size = (to.max(from).cast::<u64>() - to.min(from).cast::<u64>()).cast::<T::Mean>();
    select(to.lt(from), -size, size)
}

pub(super) fn of_one<T: Number>(x: Val<T>) -> Moments<T> {
    // An element that is not finite has NaN here, which no merge loses.
    let nothing = distance(x, x);
    (x, [constant(1.0), constant(0.0), nothing, nothing])
}

/// Only the first part may be empty.
pub(super) fn merge<T: Number>(first: Moments<T>, second: Moments<T>) -> Moments<T> {
    let (pivot, [n, mean, squares, shrunk]) = first;
    let (other_pivot, [m, other_mean, other_squares, other_shrunk]) = second;
    let pivot: Val<T> = select(n.eq(Val::zero()), other_pivot, pivot);
    let shift = distance(pivot, other_pivot) + (other_mean - mean);
    let share = m / (n + m);
    // A shift is NaN only after a sum has overflowed, and that should stay infinite.
    let between = |scale: f64| {
        let square = shift * (n * share * constant::<T::Mean>(scale)) * shift;
        select::<Val<T::Mean>>(square.is_nan(), Val::zero(), square)
    };
    let sums = [squares + other_squares + between(1.0), shrunk + other_shrunk + between(SHRINK)];
    (pivot, [n + m, mean + shift * share, sums[0], sums[1]])
}

/// How far `x` is from the mean.
pub(super) fn deviation<T: Number>((pivot, [_, mean, ..]): Moments<T>, x: Val<T>) -> Val<T::Mean> {
    distance(pivot, x) - mean
}

pub(super) fn variance<T: Number>((_, [n, _, squares, shrunk]): Moments<T>) -> Val<T::Mean> {
    select(squares.is_finite(), squares / n, shrunk / (n * constant::<T::Mean>(SHRINK)))
}
