//! What a solve does only when it is differentiated.
//!
//! The derivative of a solve is that of its steps. Steps that suit the state may be far too long for its tangent, as at
//! an equilibrium, so the error norm has a derivative rule that looks at both.

use foldwork::extend::{custom_jvp, direction_size, with_slope_of};
use foldwork::{Float, Traced, Val, list, lit, mul, select};

use super::interval::Interval;
use super::norm::{Tolerance, tempered};
use super::{Field, Method};
use crate::floats::{Vector, constant, epsilon, filled};

/// An estimate of a step's error, with all that it is measured by.
pub(super) struct Estimate<T> {
    /// The error, and an estimate of lower order for a method that has one.
    pub errors: Vec<Vector<T>>,
    /// The state at each end.
    pub ends: [Vector<T>; 2],
    /// The relative and the absolute one.
    pub tolerances: [Vector<T>; 2],
    pub start: Val<T>,
    pub length: Val<T>,
}

type Listed<T> = ([Val<T>; 2], Vec<Vector<T>>);

impl<T: Float> Estimate<T> {
    fn listed(self) -> Listed<T> {
        ([self.start, self.length], self.ends.into_iter().chain(self.tolerances).chain(self.errors).collect())
    }

    fn from_list(([start, length], vectors): Listed<T>) -> Self {
        let mut vectors = vectors.into_iter();
        let mut pair = || [(); 2].map(|()| vectors.next().expect("two pairs come first"));
        Self { ends: pair(), tolerances: pair(), errors: vectors.collect(), start, length }
    }

    /// The square of the error norm. Where a derivative is taken, it is the greater of that and the tangent's.
    pub fn mean_square(self) -> Val<f32> {
        let plain = |estimate: Listed<T>| {
            let Self { errors, ends: [y0, y1], tolerances: [rtol, atol], .. } = Self::from_list(estimate);
            let of = |error: &Vector<T>| Tolerance::of_parts(&rtol, &atol).mean_square(error, &y0, &y1);
            errors.iter().map(of).reduce(tempered).expect("there is an error")
        };
        let rule = |estimate: Listed<T>, change: Listed<T>| {
            let estimate = Self::from_list(estimate);
            let of_tangent = estimate.of_tangent(&Self::from_list(change)).mean_square();
            (estimate.mean_square().maximum(of_tangent), lit(0.0))
        };
        list::custom_jvp(plain, rule, &self.listed())
    }

    /// The estimate for the tangent, from the `change` of this one.
    fn of_tangent(&self, change: &Self) -> Self {
        let ([rtol, atol], y) = (&self.tolerances, &self.ends[1]);
        let each = |f: &dyn Fn(usize) -> Val<T>| (0..y.len()).map(f).collect::<Vector<T>>();

        // No shorter step mends a tangent that is not finite. It shows in the result, and the state goes on.
        let is_finite: Vec<_> = (0..y.len()).map(|c| (change.errors[0][c] + change.ends[1][c]).is_finite()).collect();
        let finite_part = |values: &Vector<T>| each(&|c| select(is_finite[c], values[c], constant::<T>(0.0)));
        // Where the tangent's slope jumps, no step can do better than the rounding of the time allows.
        let blur = (self.start / self.length).abs() * constant::<T>(epsilon::<T>());
        // The absolute tolerance follows the units of the direction. A small one is scaled up until it would change its
        // point by about that point's size, and must then be as accurate as the state.
        let size = direction_size::<T>();
        let absolute =
            |c: usize| (size * rtol[c].mul_add(y[c].abs(), atol[c])).min(atol[c] * size.max(constant::<T>(1.0)));
        Self {
            errors: change.errors.iter().map(finite_part).collect(),
            ends: change.ends.each_ref().map(finite_part),
            tolerances: [each(&|c| rtol[c] + blur), each(&|c| Tolerance::bounded(absolute(c)))],
            ..*self
        }
    }
}

/// `value`, whose derivatives are NaN unless `is_ok`. A differentiated solve may fail where the plain one does not, and a
/// derivative has no status to say so.
pub(super) fn spoilt_unless<V: Traced>(is_ok: Val<bool>, value: V) -> V {
    let rule = |(is_ok, value): (Val<bool>, V), (_, change): (Val<bool>, V)| {
        // A rule must be linear, or reverse mode would not see it.
        let factors: V = select(is_ok, lit(filled::<V::Host>(1.0, 1)), lit(filled::<V::Host>(f64::NAN, 0)));
        (spoilt_unless(is_ok, value), spoilt_unless(is_ok, mul(change, factors)))
    };
    custom_jvp(|(_, value): (Val<bool>, V)| value, rule, (is_ok, value))
}

/// The time and the state at the `end` of a span. One that is empty takes no step, so it gets its derivatives by the
/// span's ends from a step of no length.
pub(super) fn across_empty_span<T: Float>(
    f: &Field<T>,
    [t0, t1]: [Val<T>; 2],
    end: (Val<T>, Vector<T>),
) -> (Val<T>, Vector<T>) {
    if t0.as_host().is_some() && t1.as_host().is_some() {
        return end;
    }
    let stepped = || {
        let (f, over) = (&f.explicit(end.1.len()), Interval::toward(t1, t0, constant(0.0)));
        (t1, Method::BogackiShampine.step(f, over, &end.1, &f.at(t0, &end.1), None, false).y)
    };
    let (t, y) = list::cond(t0.eq(t1), stepped, || end.clone());
    (with_slope_of(end.0, t), end.1.iter().zip(y).map(|(&value, model)| with_slope_of(value, model)).collect())
}
