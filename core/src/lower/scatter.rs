//! Reads and writes at positions that are data.
//!
//! Where no order can change the bits, each value goes straight to its bin. Otherwise a stable sort brings each bin's
//! values together, and they are folded as a segment.

use super::builder::{Builder, Callee, Operand, Usize};
use super::lines::{Placement, Tree, apply};
use super::radix_sort::sorted_by_bin;
use super::simple::Kind;
use crate::graph::Strays;
use crate::ir::{Binary, Compare, Ty};
use crate::scalar::{Item, checked_index, flatten, partition_point, to_index, when};
use crate::trace::{self, Handle};
use crate::{Val, lit, val};

/// With fewer updates, a scatter is only a few launches, and another would show.
const MANY_UPDATES: usize = 1 << 10;

fn checked(position: Handle, len: usize) -> Usize {
    checked_index(to_index(position), val(len), len)
}

pub(super) fn gather(builder: &Builder, input: &Operand, positions: &Operand) -> Operand {
    builder.map(positions.len, &[positions], |_, position| input.at(checked(position[0], input.len)))
}

/// Each of `values` after its position, which is checked against the number of `bins`.
pub(super) fn binned(builder: &Builder, positions: &Operand, bins: usize, values: &Operand) -> Operand {
    builder.map(values.len, &[positions, values], |_, both| [&[checked(both[0], bins).handle()], &both[1..]].concat())
}

fn cast(item: &[Handle], types: &[Ty]) -> Item {
    item.iter().zip(types).map(|(&x, &ty)| x.cast(ty)).collect()
}

/// The type in which a tally can do `op` on `ty`, if there is one.
fn tallied_as(op: Binary, ty: Ty) -> Option<Ty> {
    op.identity(ty).and(match ty.size() {
        8 => (op == Binary::Add).then_some(ty),
        _ => Some(if ty.is_signed() { Ty::I32 } else { Ty::U32 }),
    })
}

/// Combines the values of `items` into the bins that their first column names, in any order.
pub(super) fn tally(builder: &Builder, items: &Operand, bins: usize, ops: &[Binary]) -> Operand {
    let types = &items.types[1..];
    let op = builder.trace(&types.repeat(2), &mut |args| apply(ops, args, &args[types.len()..]));
    builder.push(Kind::Tally, bins, types, &[items], Some(op))
}

pub(super) fn count(builder: &Builder, positions: &Operand, bins: usize, strays: Strays) -> Operand {
    let ones = builder.map(positions.len, &[positions], |_, position| {
        let bin = match strays {
            Strays::Fault => checked(position[0], bins).handle(),
            Strays::LeaveOut => position[0],
        };
        vec![bin, lit(1usize).handle()]
    });
    tally(builder, &ones, bins, &[Binary::Add])
}

/// Where each bin starts among updates that are `sorted` by their bins, and then their number.
pub(super) fn offsets(builder: &Builder, sorted: &Operand, bins: usize) -> Operand {
    let start = |bin| partition_point(lit(0), val(sorted.len), |k| to_index(sorted.at(k)[0]).lt(bin));
    builder.map(bins + 1, &[], |bin, _| flatten(start(bin)))
}

/// The `updates`, without a bin where `ops` could change no element of `base`. A value that stands for "none" is usually no better
/// than the worst of those, and then costs no visit to its bin.
fn without_idle(builder: &Builder, base: &Operand, updates: Operand, ops: &[Binary]) -> Operand {
    let dual = |op: &Binary| match op {
        Binary::Min => Some(Binary::Max),
        Binary::Max => Some(Binary::Min),
        Binary::And => Some(Binary::Or),
        Binary::Or => Some(Binary::And),
        _ => None,
    };
    let pays = builder.target.has_groups() && base.len > 0 && updates.len >= MANY_UPDATES.max(base.len);
    let Some(duals) = ops.iter().map(dual).collect::<Option<Vec<_>>>().filter(|_| pays) else { return updates };
    let types = &base.types;
    let init: Vec<u64> = duals.iter().zip(types).filter_map(|(op, &ty)| op.identity(ty)).collect();
    let op = builder.trace(&types.repeat(2), &mut |args| apply(&duals, args, &args[types.len()..]));
    let worst = builder.push(Kind::Fold { width: None, stride: 1 }, 1, types, &[base], Some(op.starting_from(&init)));
    builder.map(updates.len, &[&updates], |_, update| {
        let worst = worst.at(lit(0));
        let pairs = apply(ops, &worst, &update[1..]).into_iter().zip(worst);
        let counts =
            pairs.fold(lit(false), |counts, (new, old)| counts | Val::from_handle(new.compare(Compare::Ne, old)));
        [&[counts.handle().select_one(update[0], lit(usize::MAX).handle())], &update[1..]].concat()
    })
}

pub(super) fn fold_into(
    builder: &Builder,
    base: &Operand,
    positions: &Operand,
    values: &Operand,
    op: &Callee,
) -> Operand {
    let (bins, len) = (base.len, values.len);
    let updates = binned(builder, positions, bins, values);
    let simple = op.routine().function.componentwise().and_then(|ops| {
        let types: Option<Vec<Ty>> = ops.iter().zip(&base.types).map(|(&op, &ty)| tallied_as(op, ty)).collect();
        types.map(|types| (ops, types))
    });
    if let Some((ops, types)) = simple {
        let updates = without_idle(builder, base, updates, &ops);
        let widened = builder.map(len, &[&updates], |_, update| [&update[..1], &cast(&update[1..], &types)].concat());
        return builder.map(bins, &[base, &tally(builder, &widened, bins, &ops)], |_, both| {
            cast(&apply(&ops, &cast(both, &types), &both[types.len()..]), &base.types)
        });
    }
    let sorted = sorted_by_bin(builder, &updates, bins);
    let offsets = offsets(builder, &sorted, bins);
    let values = builder.columns(len, &[&sorted], 1..sorted.types.len());
    Tree::new(builder, Placement::Segments { offsets: &offsets, total: len }, op, &|bin: Usize| base.at(bin))
        .fold(&values)
}

/// Of the values for one position, the sort leaves the one that stays last.
pub(super) fn replace(builder: &Builder, base: &Operand, positions: &Operand, values: &Operand) -> Operand {
    let updates = sorted_by_bin(builder, &binned(builder, positions, base.len, values), base.len);
    builder.overwrite(base, &updates, |position, update| {
        let last = val(updates.len.wrapping_sub(1));
        let (bin, next_bin) = (to_index(update[0]), to_index(updates.at((position + lit(1)).min(last))[0]));
        let stays = (position.eq(last) | next_bin.ne(bin)) & bin.lt(base.len);
        when(stays, || trace::write(0, bin.handle(), &update[1..]));
    })
}
