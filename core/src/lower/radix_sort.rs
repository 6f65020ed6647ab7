//! Stable sorts by a key: a radix sort, with one pass for each digit of up to a byte, from the least significant up.

use super::builder::{Builder, Callee, Operand, Usize};
use super::simple::Kind;
use crate::ir::Ty;
use crate::lit;
use crate::scalar::{flatten, ordinal, to_index};
use crate::trace::Handle;

const DIGIT_BITS: u32 = u8::BITS;
const MIN_DIGIT_BITS: u32 = 6;
/// A key that takes no more work than this is computed again in each pass, and any other is carried along.
const WORK_TO_REPEAT: u64 = 8;
/// A wider element stays where it is while positions are sorted, and then moves once. For a single pass it may be twice as wide.
const MAX_MOVED_BYTES: usize = 32;

/// Orders `items` by the low `bits` bits of one scalar of each. The fewer digits a pass has, the longer are the runs in which it
/// writes, so the passes share the bits evenly.
fn by_scalar(builder: &Builder, items: Operand, bits: u32, key: impl Fn(&[Handle]) -> Handle) -> Operand {
    let width = bits.div_ceil(bits.div_ceil(DIGIT_BITS)).max(MIN_DIGIT_BITS);
    (0..bits).step_by(width as usize).fold(items, |items, shift| {
        let mask = u8::MAX >> (DIGIT_BITS - width);
        let digit =
            builder.trace(&items.types, &mut |item| flatten((ordinal(key(item)) >> shift).cast::<u8>() & lit(mask)));
        builder.push(Kind::Distribute(width), items.len, &items.types, &[&items], Some(digit))
    })
}

/// Orders `items` by the results of `key`, of each of which at most `max_bits` matter.
pub(super) fn sort(builder: &Builder, items: &Operand, key: &Callee, max_bits: u32) -> Operand {
    let (len, width) = (items.len, items.types.len());
    let types = key.result_types();
    let columns = || types.iter().map(|ty| ty.bits().min(max_bits)).enumerate().rev();
    let key_of = |item: &[Handle]| builder.import(key)(item);
    let is_cheap = key.routine().cost.is_total() && key.routine().cost.work <= WORK_TO_REPEAT;
    let moved = items.types.iter().chain(types.iter().filter(|_| !is_cheap));
    let passes: u32 = columns().map(|(_, bits)| bits.div_ceil(DIGIT_BITS)).sum();

    if moved.map(|ty| ty.size()).sum::<usize>() > MAX_MOVED_BYTES << u32::from(passes == 1) {
        let keys = builder.map(len, &[items], |_, item| key_of(item));
        let order = columns().fold(builder.map(len, &[], |index, _| flatten(index)), |order, (k, bits)| {
            let pairs = builder.map(len, &[&order], |_, at| vec![keys.at(within(at[0], len))[k], at[0]]);
            builder.columns(len, &[&by_scalar(builder, pairs, bits, |pair| pair[0])], 1..2)
        });
        return builder.map(len, &[&order], |_, at| items.at(within(at[0], len)));
    }
    if is_cheap {
        return columns()
            .fold(items.clone(), |items, (k, bits)| by_scalar(builder, items, bits, |item| key_of(item)[k]));
    }
    let keyed = builder.map(len, &[items], |_, item| [item.to_vec(), key_of(item)].concat());
    let keyed = columns().fold(keyed, |keyed, (k, bits)| by_scalar(builder, keyed, bits, |item| item[width + k]));
    builder.columns(len, &[&keyed], 0..width)
}

/// `position`, which is below `len` unless a fault has left garbage.
fn within(position: Handle, len: usize) -> Usize {
    to_index(position).min(len.saturating_sub(1))
}

/// Orders `items` by their first column, which is a `usize` below `bins`. It may come back narrower.
pub(super) fn sorted_by_bin(builder: &Builder, items: &Operand, bins: usize) -> Operand {
    let ty = if u32::try_from(bins).is_ok() { Ty::U32 } else { Ty::U64 };
    let items = builder.map(items.len, &[items], |_, item| [&[item[0].cast(ty)], &item[1..]].concat());
    let bin = builder.trace(&items.types, &mut |item| vec![item[0]]);
    sort(builder, &items, &bin, bins.max(2).next_power_of_two().ilog2())
}
