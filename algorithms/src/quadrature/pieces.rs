//! A range is cut at its break points into pieces, each of which is mapped onto the unit interval.
//!
//! A piece is seen from either end, so that a place near one keeps all its digits. An infinite one has QUADPACK's map,
//! `x = a + (1 - u) / u`.

use foldwork::{Element, Float, Val, lit, select};

use super::Integrand;
use super::kronrod::NODES;
use crate::floats::{constant, detached, epsilon, tiny};

/// One or two units in the last place.
fn spacing<T: Float>(x: Val<T>) -> Val<T> {
    (detached(x).abs() * constant::<T>(epsilon::<T>())).max(constant::<T>(tiny::<T>()))
}

/// The least and the greatest number that are safely between `low` and `high`. They are out of order if there is none.
fn inside<T: Float>(low: Val<T>, high: Val<T>) -> [Val<T>; 2] {
    let margin = |x: Val<T>| select::<Val<T>>(x.is_finite(), spacing(x), constant::<T>(0.0));
    [detached(low) + margin(low), detached(high) - margin(high)]
}

fn has_room<T: Float>(low: Val<T>, high: Val<T>) -> Val<bool> {
    let [least, greatest] = inside(low, high);
    least.le(greatest) & low.lt(high)
}

/// The limits in rising order, and the break points.
pub(super) struct Range<T> {
    pub low: Val<T>,
    pub high: Val<T>,
    /// -1 if the limits came reversed.
    pub sign: Val<T>,
    /// Those that do not cut the range are infinite. The last one is the 0 that the whole line may need.
    cuts: Vec<Val<T>>,
    pub has_nan: Val<bool>,
}

impl<T: Float> Range<T> {
    pub fn new([a, b]: [Val<T>; 2], breaks: &[Val<T>]) -> Self {
        let c = constant::<T>;
        let [low, high, sign]: [Val<T>; 3] = select(b.lt(a), [b, a, c(-1.0)], [a, b, c(1.0)]);
        let cut = |&x: &Val<T>| select(has_room(low, x) & has_room(x, high), x, c(f64::INFINITY));
        let mut cuts: Vec<Val<T>> = breaks.iter().map(cut).collect();
        let is_whole_line = cuts.iter().chain([&low, &high]).fold(lit(true), |all, x| all & x.is_infinite());
        cuts.push(select(is_whole_line, c(0.0), c(f64::INFINITY)));
        let has_nan = breaks.iter().chain([&a, &b]).fold(lit(false), |any, x| any | x.is_nan());
        Self { low, high, sign, cuts, has_nan }
    }

    /// How many pieces there may be.
    pub fn most_pieces(&self) -> usize {
        self.cuts.len().max(2)
    }

    /// Whether the integrand can be evaluated anywhere.
    pub fn has_room(&self) -> Val<bool> {
        has_room(self.low, self.high) & !self.has_nan
    }

    /// The end of the piece that starts at `x`. Break points with no room between them count as one.
    pub fn after(&self, x: Val<T>) -> Val<T> {
        self.cuts.iter().fold(self.high, |next, &cut| select(has_room(x, cut) & cut.lt(next), cut, next))
    }

    /// The end `x` of a piece, with the derivatives of the limit or the break point that it is.
    pub fn attached(&self, x: Val<T>) -> Val<T> {
        self.cuts.iter().chain([&self.low, &self.high]).fold(x, |found, &point| select(x.eq(point), point, found))
    }

    /// The probe for the first end of a `piece`. A break point says that something is there. At a limit, an integrand
    /// such as `(1 - cos x) / x²` is likelier to have lost its digits.
    pub fn probe(&self, piece: PieceVal<T>) -> Probe<T> {
        let (c, breaks) = (constant::<T>, &self.cuts[..self.cuts.len() - 1]);
        let is_break = breaks.iter().fold(lit(false), |any, cut| any | piece.from.eq(*cut)) & piece.from.is_finite();
        let [place, doubt]: [Val<T>; 2] = select(is_break, [c(1e-12), c(0.0)], [c(4e-6), c(0.25)]);
        Probe { place: place.max(c(16.0) * piece.blur(c(0.0))).min(c(0.5)), doubt }
    }
}

/// A sample from just inside an end, which stands for the one that may not be taken there.
pub(super) struct Probe<T> {
    /// Its `u`.
    pub place: Val<T>,
    /// How far it may be off, as a fraction of the integrand's size.
    pub doubt: Val<T>,
}

/// A piece, as seen from the end at which `u` is 0. At most one end is infinite.
#[derive(Clone, Copy, Element)]
pub(super) struct Piece<T> {
    pub from: T,
    pub to: T,
}

impl<T: Float> PieceVal<T> {
    pub fn flipped(self) -> Self {
        Self { from: self.to, to: self.from }
    }

    fn is_finite(self) -> Val<bool> {
        self.from.is_finite() & self.to.is_finite()
    }

    /// A finite end.
    fn anchor(self) -> Val<T> {
        select(self.from.is_finite(), self.from, self.to)
    }

    /// `x` and `dx/du`, at `u = start + offset`.
    pub fn map(self, start: Val<T>, offset: Val<T>) -> [Val<T>; 2] {
        let (c, anchor) = (constant::<T>, self.anchor());
        let length = select::<Val<T>>(self.is_finite(), self.to, anchor) - anchor;
        let linear = [length.mul_add(offset, length.mul_add(start, anchor)), length];

        // The unit of length is 1, unless the nodes would then round to the anchor.
        let unit = (spacing(anchor) * c(65536.0)).max(c(1.0));
        let unit: Val<T> = select(self.from.lt(self.to), unit, -unit);
        let (u, rest) = (start + offset, c(1.0) - start - offset);
        let [ahead, behind]: [Val<T>; 2] = select(self.from.is_finite(), [rest, u], [u, -rest]);
        select(self.is_finite(), linear, [unit.mul_add(behind / ahead, anchor), unit / (ahead * ahead)])
    }

    /// `f(x) dx/du` at `u = start + offset`, where `x` is kept off the ends.
    pub fn sample(self, f: &Integrand<T>, start: Val<T>, offset: Val<T>) -> Val<T> {
        let [x, slope] = self.map(start, offset);
        let [least, greatest] = inside(self.from.min(self.to), self.from.max(self.to));
        let kept = detached(x).max(least).min(greatest);
        let moved: Val<T> = select(least.le(greatest) & kept.ne(x), x + (kept - detached(x)), x);
        f(moved) * slope
    }

    /// How far in `u` rounding may move a node at `u`.
    pub fn blur(self, u: Val<T>) -> Val<T> {
        let [x, slope] = self.map(u, constant(0.0)).map(detached);
        let of_infinite = spacing(u) + spacing(self.anchor()) / slope.abs();
        select(self.is_finite(), spacing(x) / slope.abs(), of_infinite)
    }

    /// Whether the halves of the interval from `near` to `far` would be too narrow to trust.
    pub fn is_spent(self, [near, far]: [Val<T>; 2]) -> Val<bool> {
        let c = constant::<T>;
        // Further out, the square or the cube of `x` overflows, and a tail that diverges may seem to stop.
        let horizon: Val<T> = select(self.from.is_finite(), c(tiny::<T>()), c(tiny::<T>().cbrt()));
        let at_end = (self.blur(near) * c(2.0 / NODES[0])).max(horizon);
        let least: Val<T> = select(near.eq(c(0.0)), at_end, self.blur(near).max(spacing(far)) * c(2.0));
        (far - near).le(least)
    }
}
