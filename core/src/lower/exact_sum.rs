//! Adds floats into bins exactly, so that no order can change a bit, and rounds each sum once.
//!
//! A sum is a fixed-point number that spans every exponent (Kulisch's long accumulator). Its *limbs* are 64-bit integers a few
//! bits apart, with room above for the carries of all the terms. So a term is a few integer additions, in any order.
//!
//! Where limbs for every bin would dwarf the data, the terms are sorted by bin. Only crowded bins then get limbs, and each of
//! the others works out its own from its terms, unless two floats hold its sum exactly.

use super::builder::{Builder, Operand, Usize};
use super::moves;
use super::radix_sort::sorted_by_bin;
use super::scatter::{binned, offsets, tally};
use crate::graph::{Axis, View};
use crate::ir::{Binary, Compare, Expr, Ty};
use crate::scalar::{assemble, flatten, to_index};
use crate::trace::{self, Handle};
use crate::{Traced, Val, cond, lit, select};

type I64 = Val<i64>;

/// The limbs of all the bins may take this many bytes for each term, and this many anyway.
const BYTES_PER_TERM: usize = 32;
const FREE_BYTES: usize = 1 << 20;
/// A bin with more terms than this is crowded.
const CROWD: usize = 64;
/// After the limbs come the counts of +∞, of −∞ and of NaN.
const COUNTS: usize = 3;

/// How the floats of one type lie in limbs.
#[derive(Clone, Copy)]
struct Format {
    ty: Ty,
    /// The bits of the significand, with its leading one.
    precision: usize,
    /// The distance between limbs in bits, and how many a term adds to.
    spacing: usize,
    pieces: usize,
}

/// A float as `digits` times 2 to the power `shift`, in units of its first `limb`. One that is not finite is a one for its count.
#[derive(Clone, Copy)]
struct Term {
    limb: Usize,
    shift: Usize,
    digits: Usize,
    is_negative: Val<bool>,
}

/// Folds `step` over the numbers from `start` up to `end`.
fn fold<S: Traced>([start, end]: [Usize; 2], init: S, step: impl Fn(S, Usize) -> S) -> S {
    let last = trace::repeat(&flatten((start, init)), |state| {
        let (number, state): (Usize, S) = assemble(&state);
        trace::proceed_while(number.lt(end).handle());
        flatten((number + lit(1), step(state, number)))
    });
    assemble(&last[1..])
}

impl Format {
    /// The format in which no limb can overflow, with `terms` terms and a carry.
    fn new(ty: Ty, terms: usize) -> Self {
        let (precision, spacing, pieces) = match ty {
            Ty::F32 if terms < 1 << 27 => (24, 12, 1),
            Ty::F32 => (24, 16, 2),
            _ if terms < 1 << 30 => (53, 32, 3),
            _ => (53, 16, 4),
        };
        Self { ty, precision, spacing, pieces }
    }

    /// The exponent field of the infinities.
    fn top_exponent(self) -> usize {
        (1 << (self.ty.bits() as usize - self.precision)) - 1
    }

    fn limbs(self) -> usize {
        (self.top_exponent() - 2) / self.spacing + self.pieces
    }

    fn term(self, x: Handle) -> Term {
        let (bits, fraction_bits) =
            (to_index(trace::emit([x], |[x]| Expr::Bitcast(self.ty.unsigned(), x))), self.precision - 1);
        let (exponent, fraction) =
            (bits >> lit(fraction_bits) & lit(self.top_exponent()), bits & lit((1 << fraction_bits) - 1));
        let sign = bits >> lit(self.ty.bits() - 1);
        let power = (exponent.max(lit(1)) - lit(1)).cast::<u32>();
        let [limb, shift] =
            [power / lit(self.spacing as u32), power % lit(self.spacing as u32)].map(Val::cast::<usize>);
        let digits = fraction | exponent.min(lit(1)) << lit(fraction_bits);
        let count = lit(self.limbs()) + select::<Usize>(fraction.eq(lit(0)), sign, lit(2));
        let is_finite = exponent.ne(lit(self.top_exponent()));
        let [limb, shift, digits]: [Usize; 3] = select(is_finite, [limb, shift, digits], [count, lit(0), lit(1)]);
        Term { limb, shift, digits, is_negative: is_finite & sign.ne(lit(0)) }
    }

    /// What `term` adds to the limb that is `piece` above its first. The last piece has all the bits that are left.
    fn piece(self, term: Term, piece: Usize) -> I64 {
        let above = term.digits >> (piece * lit(self.spacing) - term.shift).min(lit(63));
        let bits: Usize = select(piece.eq(lit(0)), term.digits << term.shift, above);
        let own: Usize = select(piece.eq(lit(self.pieces - 1)), bits, bits & lit((1 << self.spacing) - 1));
        let own: I64 = select(piece.lt(lit(self.pieces)), own.cast::<i64>(), lit(0));
        select(term.is_negative, -own, own)
    }

    /// The limbs and the counts of `slots` sums, a limb of every sum at a time. `terms` have a slot and a float each.
    fn accumulate(self, builder: &Builder, terms: &Operand, slots: usize) -> Operand {
        let view = |strides: [isize; 2]| {
            View::new(0, [self.pieces, terms.len].into_iter().zip(strides).map(|(len, stride)| Axis { len, stride }))
        };
        let mut inputs = vec![terms.clone()];
        if self.pieces > 1 {
            inputs = vec![moves::view(builder, terms, &view([0, 1])), builder.positions(&view([1, 0]))];
        }
        let pieces = builder.map(inputs[0].len, &Vec::from_iter(&inputs), |_, columns| {
            let (slot, term) = (to_index(columns[0]), self.term(columns[1]));
            let piece = columns.get(2).map_or(lit(0), |&piece| to_index(piece));
            let value = self.piece(term, piece);
            let place = select(value.ne(lit(0)) & slot.lt(slots), (term.limb + piece) * slots + slot, lit(usize::MAX));
            flatten::<(Usize, I64)>((place, value))
        });
        tally(builder, &pieces, (self.limbs() + COUNTS) * slots, &[Binary::Add])
    }

    /// The float nearest to `old` plus the sum whose limbs and counts `sum` gives. Its limbs are zero outside `span`.
    fn round(self, old: Term, span: [Usize; 2], sum: impl Fn(Usize) -> I64) -> Handle {
        let (limbs, spacing) = (lit(self.limbs()), lit(self.spacing));
        let limb = |k: Usize| sum(k) + self.piece(old, k - old.limb);
        let first: Usize = select(old.digits.eq(lit(0)), span[0], span[0].min(old.limb));
        let end = span[1].max(old.limb + lit(self.pieces)).min(limbs);
        let is_negative = fold([first, end], lit(0i64), |carry: I64, k| (carry + limb(k)) >> spacing).lt(lit(0));

        // The 64 bits below the highest one so far, the number of bits up to that, and whether any were lost.
        type Window = (Usize, Usize, Val<bool>);
        let take = |old @ (bits, top, is_inexact): Window, digit: Usize, k: Usize| -> Window {
            let spare = digit.leading_zeros().cast::<usize>();
            let new_top = k * spacing + lit(64) - spare;
            let distance = (new_top - top).min(lit(63));
            let kept: Usize = select((new_top - top).lt(lit(64)), bits >> distance, lit(0));
            select(digit.eq(lit(0)), old, (digit << spare | kept, new_top, is_inexact | (kept << distance).ne(bits)))
        };
        let (carry, window) =
            fold([first, end], (lit(0i64), (lit(0), lit(0), lit(false))), |(carry, window): (I64, Window), k| {
                let own = limb(k);
                let total = carry + select::<I64>(is_negative, -own, own);
                (total >> spacing, take(window, total.cast::<usize>() & lit((1 << self.spacing) - 1), k))
            });
        let (bits, top, is_inexact) = take(window, carry.cast(), end);

        // Below the least normal number nothing is lost. A carry from rounding goes into the exponent.
        let (digits, fraction_bits) = (top.min(lit(self.precision)), lit(self.precision - 1));
        let (kept, rest) = (bits >> lit(1usize) >> (lit(63) - digits), bits << digits);
        let rounds_up = (rest | (kept & lit(1)) | is_inexact.cast::<usize>()).gt(lit(1 << 63));
        let infinity = lit(self.top_exponent()) << fraction_bits;
        let exponent = (top - digits).min(lit(self.top_exponent()));
        let finite = ((exponent << fraction_bits) + kept + rounds_up.cast::<usize>()).min(infinity);

        let [rises, falls, has_nan] = [0, 1, 2].map(|count| limb(limbs + lit(count)).ne(lit(0)));
        let magnitude: Usize =
            select(has_nan | (rises & falls), infinity + (lit(1usize) << (fraction_bits - lit(1))), infinity);
        let (magnitude, is_negative): (Usize, Val<bool>) =
            select(rises | falls | has_nan, (magnitude, falls), (finite, is_negative));
        let bits =
            (magnitude | is_negative.cast::<usize>() << lit(self.ty.bits() - 1)).handle().cast(self.ty.unsigned());
        trace::emit([bits], |[bits]| Expr::Bitcast(self.ty, bits))
    }
}

/// The rounded sum of two floats, and what the rounding has lost (Knuth's two-sum). That is NaN if anything is not finite.
fn two_sum(a: Handle, b: Handle) -> [Handle; 2] {
    let (sum, minus) = (a.binary(Binary::Add, b), |x: Handle, y| x.binary(Binary::Sub, y));
    let of_b = minus(sum, a);
    [sum, minus(a, minus(sum, of_b)).binary(Binary::Add, minus(b, of_b))]
}

/// The float nearest to `old` plus the terms at these `positions`, and whether it surely is that.
fn sum_in_two_floats(old: Handle, [start, end]: [Usize; 2], term: impl Fn(Usize) -> Handle) -> (Handle, Val<bool>) {
    let zero = trace::constant(old.ty(), 0);
    let is_number = old.compare(Compare::Eq, old);
    let last = trace::repeat(&[start.handle(), old, zero, is_number], |state| {
        let position = to_index(state[0]);
        trace::proceed_while(position.lt(end).handle());
        let [high, lost] = two_sum(state[1], term(position));
        let [low, lost] = two_sum(state[2], lost);
        vec![(position + lit(1)).handle(), high, low, state[3].binary(Binary::And, lost.compare(Compare::Eq, zero))]
    });
    (last[1].binary(Binary::Add, last[2]), Val::from_handle(last[3]))
}

/// Whether limbs for so many `bins` would dwarf so many `terms` of the type `ty`.
pub(crate) fn exact_sum_sorts(ty: Ty, bins: usize, terms: usize) -> bool {
    let bytes = (Format::new(ty, terms).limbs() + COUNTS) * size_of::<i64>();
    bins.saturating_mul(bytes) > FREE_BYTES.max(terms.saturating_mul(BYTES_PER_TERM))
}

pub(super) fn add_into(builder: &Builder, base: &Operand, positions: &Operand, values: &Operand) -> Operand {
    let (bins, len, format) = (base.len, values.len, Format::new(base.types[0], values.len));
    let terms = binned(builder, positions, bins, values);
    let all_limbs = || [lit(0), lit(format.limbs())];
    if !exact_sum_sorts(format.ty, bins, len) {
        let limbs = format.accumulate(builder, &terms, bins);
        return builder.map(bins, &[base], |bin, old| {
            vec![format.round(format.term(old[0]), all_limbs(), |k| assemble(&limbs.at(k * bins + bin)))]
        });
    }

    // Crowded bins start further apart than a crowd, which gives each a slot.
    let (sorted, slots) = (sorted_by_bin(builder, &terms, bins), len / CROWD + 1);
    let offsets = offsets(builder, &sorted, bins);
    let stretch = |bin: Usize| [bin, bin + lit(1)].map(|bin| to_index(offsets.at(bin)[0]).min(len));
    let slot =
        |[start, end]: [Usize; 2]| -> Usize { select(end.gt(start + lit(CROWD)), start / lit(CROWD), lit(usize::MAX)) };
    let crowded =
        builder.map(len, &[&sorted], |_, term| vec![slot(stretch(to_index(term[0]).min(bins - 1))).handle(), term[1]]);
    let limbs = format.accumulate(builder, &crowded, slots);
    builder.map(bins, &[base], |bin, old| {
        let (own, term) = (stretch(bin), |position: Usize| format.term(sorted.at(position)[1]));
        let (slot, widen) = (slot(own), |[first, end]: [Usize; 2], position| {
            let Term { limb, digits, .. } = term(position);
            select(digits.eq(lit(0)), [first, end], [first.min(limb), end.max(limb + lit(format.pieces))])
        });
        let span = || cond(slot.lt(slots), all_limbs, || fold(own, [lit(format.limbs()), lit(0)], widen));
        let sum = |k: Usize| {
            let add = |sum: I64, position| {
                let term = term(position);
                sum + format.piece(term, k - term.limb)
            };
            cond(slot.lt(slots), || assemble::<I64>(&limbs.at(k * slots + slot)), || fold(own, lit(0), add))
        };
        let few = [own[0], select(slot.lt(slots), own[0], own[1])];
        let (quick, is_exact) = sum_in_two_floats(old[0], few, |position| sorted.at(position)[1]);
        let in_limbs = || vec![format.round(format.term(old[0]), span(), sum)];
        trace::branch((is_exact & slot.ge(slots)).handle(), || vec![quick], in_limbs)
    })
}
