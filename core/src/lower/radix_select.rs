//! The numbers at a few ranks of each long row, a byte at a time from the most significant down (radix selection).
//!
//! A pass counts the next byte of the numbers that begin as a wanted one does. Nothing is moved.

use super::builder::{Builder, Callee, Operand, Usize};
use super::scatter;
use super::simple::Kind;
use crate::graph::Strays;
use crate::ir::{Binary, Expr, Ty};
use crate::scalar::{assemble, flatten, ordinal, partition_point, to_index, unravel};
use crate::trace::{self, Handle};
use crate::{lit, select};

const DIGITS: usize = 256;
/// Each element is compared with every rank's prefix.
const MAX_RANKS: usize = 8;

/// Whether the `items` are numbers that are their own keys, so that equal ones cannot be told apart.
pub(super) fn suits(items: &Operand, key: &Callee, ranks: usize) -> bool {
    let body = &key.routine().function.body;
    ranks <= MAX_RANKS && body.results == body.args && matches!(items.types[..], [ty] if ty != Ty::Bool)
}

/// The inverse of [`ordinal`].
pub(super) fn from_ordinal(ordinal: Usize, ty: Ty) -> Handle {
    let sign = lit(1usize << (ty.bits() - 1));
    if !ty.is_float() {
        return if ty.is_signed() { ordinal ^ sign } else { ordinal }.handle().cast(ty);
    }
    let bits = select::<Usize>(ordinal.ge(sign), ordinal ^ sign, !ordinal).handle().cast(ty.unsigned());
    trace::emit([bits], |[bits]| Expr::Bitcast(ty, bits))
}

pub(super) fn select_ranks(builder: &Builder, items: &Operand, width: usize, ranks: &[usize]) -> Operand {
    let (ty, count, rows) = (items.types[0], ranks.len(), items.len / width);
    let (ranks, len) = (builder.table(ranks), rows * count);
    // For each rank of each row, the bytes that are known, and its rank among the numbers that begin with those.
    let start = builder.map(len, &[], |index, _| flatten([lit(0), to_index(ranks.at(index % lit(count))[0])]));
    let found = (0..ty.bits()).step_by(u8::BITS as usize).rev().fold(start, |known: Operand, shift| {
        // Ranks that begin alike share the bins of the first. A number that begins as none does has no bin.
        let first_bin = |row: Usize, prefix: Usize| {
            (0..count).rev().fold(lit(usize::MAX / 2), |first: Usize, number| {
                let own = row * lit(count) + lit(number);
                select(to_index(known.at(own)[0]).eq(prefix), own * lit(DIGITS), first)
            })
        };
        let bins = builder.map(items.len, &[items], |index, item| {
            let row = if rows == 1 { lit(0) } else { unravel(index, [0, width])[0] };
            let head = (ordinal(item[0]) & lit(usize::MAX >> (usize::BITS - ty.bits()))) >> shift;
            flatten(first_bin(row, head / lit(DIGITS)) + head % lit(DIGITS))
        });
        let counts = scatter::count(builder, &bins, len * DIGITS, Strays::LeaveOut);
        let add = builder.trace(&[Ty::U64; 2], &mut |args| vec![args[0].binary(Binary::Add, args[1])]);
        let before = builder.push(
            Kind::Scan { inclusive: false, width: None },
            counts.len,
            &[Ty::U64],
            &[&counts],
            Some(add.starting_from(&[0])),
        );
        builder.map(len, &[&known], |index, state| {
            let [prefix, rank]: [Usize; 2] = assemble(state);
            let first = first_bin(index / lit(count), prefix);
            let below = |digit: Usize| to_index(before.at(first + digit)[0]) - to_index(before.at(first)[0]);
            let digit = partition_point(lit(1), lit(DIGITS), |digit| below(digit).le(rank)) - lit(1);
            flatten([prefix * lit(DIGITS) + digit, rank - below(digit)])
        })
    });
    builder.map(len, &[&found], |_, state| vec![from_ordinal(to_index(state[0]), ty)])
}
