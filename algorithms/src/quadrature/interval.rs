//! An interval of a piece: how it is halved, and how it is sampled for the rule.

use std::array::from_fn;

use foldwork::list::{self, Scratch};
use foldwork::{Element, Float, Seq, Val, lit, select};

use super::Integrand;
use super::kronrod::{self, CENTRE, Errors, EstimateVal, NODES, POINTS, SamplesVal, SettingVal};
use super::pieces::{PieceVal, Range};
use super::tangents::each;
use crate::floats::{constant, epsilon};

/// A part of a piece.
#[derive(Clone, Copy, Element)]
pub(super) struct Interval<T> {
    /// The end that it is seen from. Those of piece `k` are `2k` and `2k + 1`.
    pub end: u32,
    /// Its edges, in `u`.
    pub span: [T; 2],
    /// The samples at its edges and at its centre.
    edges: [T; 2],
    centre: T,
    pub value: T,
    pub magnitude: T,
    discord: T,
    /// The error is in one of these, by whether halving would lessen it.
    pub open: T,
    pub settled: T,
}

impl<T: Float> IntervalVal<T> {
    /// The whole of a piece, of which nothing is known yet.
    pub fn whole(piece: Val<usize>) -> Self {
        let (c, nan) = (constant::<T>, constant::<T>(f64::NAN));
        let (end, span) = (piece.cast::<u32>() * lit(2), [c(0.0), c(1.0)]);
        Self {
            end,
            span,
            edges: [nan; 2],
            centre: nan,
            value: nan,
            magnitude: nan,
            discord: nan,
            open: nan,
            settled: nan,
        }
    }

    pub fn is_whole(self) -> Val<bool> {
        self.span[1].eq(constant::<T>(1.0))
    }

    pub fn is_at_end(self) -> Val<bool> {
        self.span[0].eq(constant::<T>(0.0))
    }

    /// A half, which has this interval's numbers until it is measured. That of a whole piece is seen from its own end.
    pub fn half(self, is_second: Val<bool>) -> Self {
        let [near, far] = self.span;
        let middle = (near + far) * constant::<T>(0.5);
        let first = Self { span: [near, middle], edges: [self.edges[0], self.centre], ..self };
        let second = Self { span: [middle, far], edges: [self.centre, self.edges[1]], ..self };
        let flipped = Self { end: self.end + lit(1), edges: [self.edges[1], self.centre], ..first };
        select(is_second, select::<Self>(self.is_whole(), flipped, second), first)
    }

    pub fn with_errors(self, piece: PieceVal<T>, errors: Errors<T>) -> Self {
        let split = |is_spent: Val<bool>, [truncation, noise]: Errors<T>| -> Errors<T> {
            let (zero, error) = (constant::<T>(0.0), truncation + noise);
            select(is_spent | truncation.le(noise), [zero, error], [error, zero])
        };
        let [open, settled] = each(split, piece.is_spent(self.span), errors);
        Self { open, settled, ..self }
    }

    /// The interval with what the rule finds on it. A whole piece is also probed near each end.
    pub fn measured(self, range: &Range<T>, piece: PieceVal<T>, f: &Integrand<T>) -> (Self, EstimateVal<T>) {
        let (c, [near, far], is_whole) = (constant::<T>, self.span, self.is_whole());
        let (width, probes) = (far - near, [piece, piece.flipped()].map(|piece| range.probe(piece)));
        let sample = |samples: Scratch<Val<T>>, k: Val<usize>| {
            let node = (piece, width * kronrod::node::<T>(k.min(lit(POINTS - 1))).0);
            let probe: (PieceVal<T>, Val<T>) =
                select(k.eq(lit(POINTS)), (piece, probes[0].place), (piece.flipped(), probes[1].place));
            let (piece, offset): (PieceVal<T>, Val<T>) = select(k.lt(lit(POINTS)), node, probe);
            let sample = piece.sample(f, near, offset);
            samples.with(k, select::<Val<T>>(piece.from.lt(piece.to), sample, -sample))
        };
        let numbers = Seq::<Val<usize>>::range(lit(0), lit(POINTS) + is_whole.cast::<usize>() * lit(2));
        let samples = list::fold(&numbers, &Scratch::filled(POINTS + 2, c(0.0)), sample);
        let nodes = from_fn(|k| samples.at(lit(k)));
        let edges = select(is_whole, [POINTS, POINTS + 1].map(|k| samples.at(lit(k))), self.edges);

        let doubt = [(self.is_at_end(), &probes[0]), (is_whole, &probes[1])].map(|(is_end, probe)| {
            // A probe has no more to say once the nodes have passed it.
            let of_probe: Val<T> = select(probe.place.lt(width * c(NODES[0])), probe.doubt, c(f64::INFINITY));
            select(is_end, of_probe, c(0.0))
        });
        let blur = [piece.blur(near), piece.blur(far) + width * c(epsilon::<T>())];
        let setting = SettingVal { width, blur, doubt, is_at_end: self.is_at_end() };
        let estimate = each(kronrod::estimate, setting, SamplesVal { nodes, edges, parent_discord: self.discord });
        let EstimateVal { value, magnitude, discord, truncation, noise } = estimate;
        // A piece of a few floats has too few places to show how the integrand varies.
        let is_cramped = is_whole & blur[0].max(blur[1]).gt(c(0.125));
        let errors = [truncation, select(is_cramped, magnitude, noise)];
        (Self { edges, centre: nodes[CENTRE], value, magnitude, discord, ..self }.with_errors(piece, errors), estimate)
    }
}
