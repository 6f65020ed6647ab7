//! The stretch of time that a step covers.

use foldwork::{Float, Val, select};

use crate::floats::{constant, epsilon, tiny};

#[derive(Clone, Copy)]
pub(super) struct Interval<T> {
    pub start: Val<T>,
    pub end: Val<T>,
    /// `end - start`, which is what the state must advance by even where `start` leaves few digits for it.
    pub length: Val<T>,
    /// Whether it was cut short to end at the limit.
    pub is_last: Val<bool>,
    /// The start of the span, if the right-hand side may jump at the ends, so that it must be sampled just inside them.
    pub origin: Option<Val<T>>,
}

impl<T: Float> Interval<T> {
    fn new(start: Val<T>, end: Val<T>, limit: Val<T>, is_last: Val<bool>) -> Self {
        let end: Val<T> = select(is_last, limit, end);
        Self { start, end, length: end - start, is_last, origin: None }
    }

    /// A step of `h` from `start`, or exactly to `limit` if that comes first.
    pub fn toward(limit: Val<T>, start: Val<T>, h: Val<T>) -> Self {
        Self::new(start, start + h, limit, h.abs().ge((limit - start).abs()))
    }

    /// A step from `start` to the point that has this `number` on a grid from `origin`, or to `limit` if that comes first or
    /// differs only by rounding. Also says whether that counts as reaching the point.
    pub fn on_grid(
        limit: Val<T>,
        start: Val<T>,
        [origin, spacing]: [Val<T>; 2],
        number: Val<u32>,
    ) -> (Self, Val<bool>) {
        let point = number.cast::<T>().mul_add(spacing, origin);
        let slack = (point.abs().max(origin.abs()) * constant::<T>(4.0 * epsilon::<T>()))
            .min(spacing.abs() * constant::<T>(0.25));
        let beyond = (limit - point) * spacing.signum();
        (Self::new(start, point, limit, beyond.le(slack)), beyond.ge(-slack))
    }

    /// The time at which to sample the right-hand side, for a `node` from 0 to 1.
    pub fn time(self, node: f64) -> Val<T> {
        match (node, self.origin) {
            (0.0, None) => self.start,
            (1.0, None) => self.end,
            (0.0, Some(origin)) => just_after(self.start, self.length, origin),
            (1.0, Some(origin)) => just_after(self.end, -self.length, origin),
            _ => self.length.mul_add(constant::<T>(node), self.start),
        }
    }
}

/// A time in the direction of `room` and within it, which differs from `t` even when it is measured from `origin`.
pub(super) fn just_after<T: Float>(t: Val<T>, room: Val<T>, origin: Val<T>) -> Val<T> {
    let least = t.abs().max(origin.abs()).mul_add(constant::<T>(2.0 * epsilon::<T>()), constant::<T>(tiny::<T>()));
    t + least.min(room.abs() * constant::<T>(0.5)).copysign(room)
}

/// A step of about `length` from `t0` toward `t1`, lengthened if `t0` has too few digits to feel it.
pub(super) fn feasible<T: Float>(length: Val<T>, t0: Val<T>, t1: Val<T>) -> Val<T> {
    let least = t0.abs().mul_add(constant::<T>(16.0 * epsilon::<T>()), constant::<T>(tiny::<T>()));
    length.max(least).copysign(t1 - t0)
}
