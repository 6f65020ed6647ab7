//! Adds floats into bins so that no order can change a bit, with little room for each bin and no sort.
//!
//! A first tally finds the greatest exponent in each bin, which is its *anchor*. A second adds the terms as integers, cut off
//! at a fixed distance below that (after Demmel and Nguyen, *Fast reproducible floating-point summation*, 2013). The distance is at
//! least 32 bits for `f32` and 64 for `f64`, so each term loses less than an addition of floats would round off the greatest.

use super::builder::{Builder, Operand, Usize};
use super::scatter::{binned, tally};
use crate::ir::{Binary, Ty};
use crate::scalar::{assemble, flatten, to_index};
use crate::trace::{self, Handle};
use crate::{Val, lit, select, val};

type I64 = Val<i64>;

/// The integers have room for the carries of fewer terms than this.
pub(crate) const MAX_ANCHORED: usize = 1 << 31;

/// The fields of a float.
struct Fields {
    is_negative: Val<bool>,
    /// It is at least 1, but for -0.
    exponent: Usize,
    /// The significand, whose leading bit is the highest of an `i64`.
    digits: Usize,
}

fn fraction_bits(ty: Ty) -> usize {
    if ty == Ty::F32 { 23 } else { 52 }
}

/// The exponent of what is not finite.
fn top(ty: Ty) -> usize {
    (1 << (ty.bits() as usize - 1 - fraction_bits(ty))) - 1
}

impl Fields {
    fn of(x: Handle) -> Self {
        let (ty, fraction) = (x.ty(), fraction_bits(x.ty()));
        let (bits, sign) = (to_index(x.bitcast(ty.unsigned())), lit(1usize << (ty.bits() - 1)));
        let exponent = bits >> lit(fraction) & lit(top(ty));
        let digits = (bits & lit((1 << fraction) - 1) | exponent.min(lit(1)) << lit(fraction)) << lit(62 - fraction);
        Self { is_negative: bits.ge(sign), exponent: select(bits.eq(sign), lit(0), exponent.max(lit(1))), digits }
    }
}

/// The float of type `ty` with this `exponent` field and no fraction.
fn power(ty: Ty, exponent: Usize) -> Handle {
    (exponent << lit(fraction_bits(ty))).handle().cast(ty.unsigned()).bitcast(ty)
}

/// What `x` adds to the integers of a bin with this `anchor`. Each keeps `width` bits of it. If the anchor is not finite, the halves
/// of the first count the infinities of each sign, and NaN is both.
fn integers(x: Handle, anchor: Usize, width: Usize) -> Vec<Handle> {
    let (Fields { is_negative, exponent, digits }, top) = (Fields::of(x), lit(top(x.ty())));
    let shift = anchor - exponent + lit(63) - width;
    let below = |shift: Usize| digits >> shift.min(lit(63));
    let low: Usize = select(shift.le(width), digits << (width - shift), below(shift - width));
    let signed = |part: Usize| select::<I64>(is_negative, -part.cast::<i64>(), part.cast::<i64>());
    let count: I64 =
        select(digits.eq(lit(1 << 62)), select::<I64>(is_negative, lit(1 << 32), lit(1)), lit((1 << 32) + 1));
    let high = select(anchor.eq(top), select::<I64>(exponent.eq(top), count, lit(0)), signed(below(shift)));
    let mut parts = flatten::<[I64; 2]>([high, signed(low & ((lit(1usize) << width) - lit(1)))]);
    parts.truncate(x.ty().size() / 4);
    parts
}

/// The float of type `ty` that a bin's `integers` stand for. It is -0 if all the terms were.
fn total(ty: Ty, integers: &[Handle], anchor: Usize, width: Usize) -> Handle {
    let (bias, float) = (lit(top(ty) / 2), |x: f32| lit(x).handle().cast(ty));
    let times = |x: Handle, exponent: Usize| x.binary(Binary::Mul, power(ty, exponent));
    let parts = integers.iter().rev().map(|part| part.cast(ty));
    let units = parts.reduce(|low, high| times(low, bias - width).binary(Binary::Add, high)).expect("there is one");
    let finite = times(times(units, bias + lit(1) - width), anchor);
    let counts = to_index(integers[0]);
    let infinity = |count: Usize, x: f32| count.ne(lit(0)).handle().select_one(float(x), float(0.0));
    let endless = infinity(counts & lit(u32::MAX as usize), f32::INFINITY)
        .binary(Binary::Add, infinity(counts >> lit(32usize), f32::NEG_INFINITY));
    let sum = anchor.eq(lit(top(ty))).handle().select_one(endless, finite);
    anchor.eq(lit(0)).handle().select_one(trace::constant(ty, 1 << (ty.bits() - 1)), sum)
}

pub(super) fn add_into(builder: &Builder, base: &Operand, positions: &Operand, values: &Operand) -> Operand {
    let (bins, len, terms) = (base.len, values.len, binned(builder, positions, base.len, values));
    let width = || val(len.leading_zeros().clamp(2, 63) as usize - 1);
    let bin_if = |counts: Val<bool>, bin: Handle| counts.handle().select_one(bin, lit(usize::MAX).handle());
    let exponents = builder.map(len, &[&terms], |_, term| {
        let exponent = Fields::of(term[1]).exponent;
        vec![bin_if(exponent.ne(lit(0)), term[0]), exponent.cast::<u32>().handle()]
    });
    let anchors = tally(builder, &exponents, bins, &[Binary::Max]);
    let parts = builder.map(len, &[&terms], |_, term| {
        let (anchor, counts) = (to_index(anchors.at(assemble(&term[..1]))[0]), Fields::of(term[1]).digits.ne(lit(0)));
        [vec![bin_if(counts, term[0])], integers(term[1], anchor, width())].concat()
    });
    let sums = tally(builder, &parts, bins, &vec![Binary::Add; parts.types.len() - 1]);
    builder.map(bins, &[base, &anchors, &sums], |_, all| {
        vec![all[0].binary(Binary::Add, total(all[0].ty(), &all[2..], to_index(all[1]), width()))]
    })
}
