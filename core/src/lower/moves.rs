//! Operations that only move elements about.

use rustc_hash::FxHashSet;

use super::builder::{Builder, Operand, Usize};
use super::simple::{Cells, Kind, Read};
use crate::graph::{Axis, Parts, View, product};
use crate::ir::Ty;
use crate::scalar::{Item, assemble, unravel};
use crate::trace::{self, Handle, branch};
use crate::{lit, val};

/// A view of a view is one node, unless the inner one may be worth storing: because the user holds it, or because it is
/// a small part of a lazy array, and the outer one repeats it.
pub(super) fn view(builder: &Builder, input: &Operand, view: &View) -> Operand {
    let (mut view, mut source) = (view.merged(), input.id);
    {
        let nodes = builder.nodes.borrow();
        let inner = &nodes[source];
        if let (Kind::View(inner_view), &[read]) = (&inner.kind, &inner.reads[..])
            && !(inner.usage.is_held || inner.usage.is_root)
            && (!view.repeats() || nodes[read.source].is_stored())
            && let Some(both) = view.through(inner_view)
        {
            (view, source) = (both, read.source);
        }
    }
    let read = Read { source, count: 1, is_once: !view.repeats() };
    let result = builder.push(Kind::View(view.clone()), view.len(), &input.types, &[], None);
    builder.nodes.borrow_mut()[result.id].reads.push(read);
    result
}

pub(super) fn concatenate(
    builder: &Builder,
    [a, b]: [&Operand; 2],
    shape: &[usize],
    axis: usize,
    split: usize,
) -> Operand {
    let (rows, inner) = (product(&shape[..axis]), product(&shape[axis + 1..]));
    let (width, left) = (shape[axis].wrapping_mul(inner), split.wrapping_mul(inner));
    // The position in a row, from which each row is this much further on.
    let position = |pitch: usize| {
        let axes = [Axis { len: rows, stride: pitch as isize }, Axis { len: width, stride: 1 }];
        builder.positions(&View::new(0, axes))
    };
    let inputs = [&position(0), &position(left)];
    let callee = builder.indexed(&inputs, |flat, positions| {
        let [column, in_a]: [Usize; 2] = assemble(positions);
        branch(column.lt(left).handle(), || a.at(in_a), || b.at(flat - in_a + column - left))
    });
    builder.apply(Kind::Move(None), product(shape), &inputs, callee.reading_once(&[a, b]))
}

/// Whether the kernel that computes `values` may read `base`.
fn may_read(builder: &Builder, values: &Operand, base: &Operand) -> bool {
    let (nodes, mut unseen, mut seen) = (builder.nodes.borrow(), vec![values.id], FxHashSet::default());
    while let Some(node) = unseen.pop() {
        if node == base.id {
            return true;
        } else if node > base.id && nodes[node].is_map() && seen.insert(node) {
            unseen.extend(nodes[node].sources());
        }
    }
    false
}

/// `values`, in buffers.
pub(super) fn pinned(builder: &Builder, values: &Operand) -> Operand {
    let pinned = builder.columns(values.len, &[values], 0..values.types.len());
    builder.nodes.borrow_mut()[pinned.id].usage.is_root = true;
    pinned
}

/// `base` with `values` at `positions`, which differ and are in bounds. Values that are made of the base are stored first, so
/// that it need not be copied.
pub(super) fn place(builder: &Builder, base: &Operand, positions: &Operand, values: &Operand) -> Operand {
    let values = if may_read(builder, values, base) { pinned(builder, values) } else { values.clone() };
    let placed = builder.zip(positions, &values);
    builder.overwrite(base, &placed, |_, placed| trace::write(0, placed[0], &placed[1..]))
}

/// The positions of the parts of a `chunk`.
fn places(Parts { count, stride }: Parts, chunk: Usize) -> Vec<Usize> {
    if stride == 1 {
        return (0..count).map(|k| chunk * lit(count) + lit(k)).collect();
    }
    let [row, column] = unravel(chunk, [0, stride]);
    let stride = val(stride);
    let first = row * lit(count) * stride + column;
    (0..count).map(|k| first + stride * lit(k)).collect()
}

pub(super) fn chunks(builder: &Builder, input: &Operand, parts: Parts) -> Operand {
    let callee =
        builder.indexed(&[], |chunk, _| places(parts, chunk).into_iter().flat_map(|part| input.at(part)).collect());
    builder.apply(Kind::Move(Some(parts)), input.len / parts.count, &[], callee.reading_once(&[input]))
}

/// Where an element costs little more than a load, each part picks from it. Any other is computed once, and writes all
/// its parts, which have these `types`.
pub(super) fn flatten(builder: &Builder, input: &Operand, parts: Parts, types: &[Ty]) -> Operand {
    let Parts { count, stride } = parts;
    let len = input.len * count;
    let part = |columns: &[Handle], k: usize| columns[k * types.len()..][..types.len()].to_vec();
    let is_at_hand = matches!(builder.nodes.borrow()[input.id].kind, Kind::Stored | Kind::View(_) | Kind::Move(_));
    if count == 0 || !is_at_hand {
        let writer = builder.writer(input, |chunk, columns| {
            let places = places(parts, chunk).into_iter().enumerate();
            places.for_each(|(k, place)| trace::write(0, place.handle(), &part(columns, k)));
        });
        return builder.push(Kind::Write(Cells::Parts(parts)), len, types, &[input], Some(writer));
    }
    let callee = builder.indexed(&[], |index, _| {
        let [row, column] = if stride == 1 { [index, lit(0)] } else { unravel(index, [0, stride]) };
        let (chunk, k) = (row / lit(count), row % lit(count));
        let columns = input.at(if stride == 1 { chunk } else { chunk * stride + column });
        let choose = |found: Item, other| k.eq(lit(other)).handle().select(part(&columns, other), &found);
        (1..count).fold(part(&columns, 0), choose)
    });
    builder.apply(Kind::Move(None), len, &[], callee.reading_once(&[input]))
}
