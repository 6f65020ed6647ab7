//! The rules of the operations that only move elements about. Each moves their slopes back.

use std::cmp::Reverse;
use std::sync::Arc;

use super::backward::{Backward, Step};
use super::build::{Usize, all_untaken, at};
use super::terms::{Slopes, read_if};
use crate::array::Origin;
use crate::graph::{Axis, Collision, Op, Order, Parts, Ranks, View, product};
use crate::ir::Ty;
use crate::runtime::{Node, Recipe};
use crate::scalar::{partition_point, to_index};
use crate::trace::{Closure, branch};
use crate::{Val, lit, val};

/// Where a view shows no more than this fraction of its array, the other elements skip the read of a slope.
const SMALL_SHARE: usize = 64;

impl Origin<'_> {
    /// The slopes of an array of `len` elements, from those of its `view`.
    pub(super) fn unviewed(self, slopes: &Arc<Node>, view: &View, len: usize) -> Arc<Node> {
        let (mut view, mut slopes) = (view.merged(), slopes.clone());
        if view.len() == 0 {
            return self.untaken(len, &slopes.types);
        }
        while let Some(axis) = view.axes.iter().rposition(|axis| axis.stride == 0) {
            let shape = view.shape();
            slopes = self.summed(&slopes, [product(&shape[..axis]), shape[axis], product(&shape[axis + 1..])]);
            view.axes.remove(axis);
        }
        // The axes in the order in which they lie in the array, each with its stride there and among the slopes.
        let (mut inverse, mut axes) = (View::of(&view.shape()), Vec::new());
        for (k, axis) in view.axes.iter().enumerate() {
            if axis.stride < 0 {
                inverse.slice(k, axis.len - 1, axis.len, -1);
            }
            axes.push((axis.stride.unsigned_abs(), inverse.axes[k]));
        }
        axes.sort_by_key(|&(stride, _)| Reverse(stride));
        if slopes.len == len {
            let inverse = View::new(inverse.offset, axes.into_iter().map(|(_, axis)| axis)).merged();
            return if inverse.is_whole(len) { slopes } else { self.viewed(&slopes, inverse) };
        }
        let least = view.bounds().map_or(0, |[least, _]| least as usize);
        self.mapped(len, &[], |position, _| {
            let (mut rest, mut is_shown, mut place) = (position - least, lit(true), val(inverse.offset));
            for &(stride, own) in &axes {
                let digit = if stride == 1 { rest } else { rest / stride };
                rest -= digit * stride;
                is_shown &= digit.lt(own.len);
                place += if own.stride == 1 { digit } else { digit * own.stride as usize };
            }
            let is_between = axes.last().is_none_or(|&(stride, _)| stride > 1);
            is_shown &= if is_between { rest.eq(lit(0)) } else { lit(true) };
            if slopes.len > len / SMALL_SHARE {
                return read_if(&slopes, is_shown, place);
            }
            branch(is_shown.handle(), || slopes.at(place.handle()), || all_untaken(&slopes.types))
        })
    }
}

/// For each element of a filter's `input`, which starts with its flag, how many have been kept up to and with it.
fn kept_so_far(origin: Origin, input: &Arc<Node>) -> Arc<Node> {
    origin.running_sums(&origin.mapped(input.len, &[input], |_, all| vec![all[0].cast(Ty::U64)]))
}

/// For each element of a gather, a filter or a sort, its position in the input. With them comes whether they surely differ.
pub(super) fn sources(Step { node, recipe, origin }: Step) -> (Arc<Node>, bool) {
    let input = &recipe.inputs()[0];
    match &recipe.op {
        Op::Gather => (recipe.inputs()[1].clone(), false),
        Op::Filter => {
            let (counts, last) = (kept_so_far(origin, input), input.len.saturating_sub(1));
            let source =
                |kept: Usize| partition_point(lit(0), val(last), |k| to_index(counts.at(k.handle())[0]).le(kept));
            (origin.mapped(node.len, &[], |kept, _| vec![source(kept).handle()]), true)
        }
        op => {
            let narrow = if u32::try_from(input.len).is_ok() { Ty::U32 } else { Ty::U64 };
            let numbered =
                origin.zipped(&[input, &origin.mapped(input.len, &[], |index, _| vec![index.handle().cast(narrow)])]);
            let (width, sides) = (input.types.len(), if *op == Op::Sort(Order::IsLess) { 2 } else { 1 });
            let order = Closure::trace_unlimited(&numbered.types.repeat(sides), &mut |args| {
                recipe.closure(0).import()(&Vec::from_iter(
                    args.chunks(width + 1).flat_map(|side| &side[..width]).copied(),
                ))
            });
            let sorted = origin.flat(node.len, &numbered.types, Recipe::new(op.clone(), &[&numbered]).with(order));
            let positions = origin.mapped(node.len, &[&sorted], |_, all| vec![all[width].cast(Ty::U64)]);
            (positions, !matches!(op, Op::Rank { ranks: Ranks::At(_), .. }))
        }
    }
}

impl Backward {
    pub(super) fn concatenation(
        &mut self,
        Step { node, recipe, origin }: Step,
        slopes: &Slopes,
        axis: usize,
        split: usize,
    ) {
        for (input, (first, count)) in recipe.inputs().iter().zip([(0, split), (split, node.shape[axis] - split)]) {
            let mut view = View::of(&node.shape);
            view.slice(axis, first, count, 1);
            self.give(input, slopes.holding(origin.viewed(&slopes.node, view)));
        }
    }

    pub(super) fn filter(&mut self, Step { recipe, origin, .. }: Step, slopes: &Slopes) {
        let input = &recipe.inputs()[0];
        let node = origin.mapped(input.len, &[&kept_so_far(origin, input), input], |_, all| {
            read_if(&slopes.node, Val::from_handle(all[1]), to_index(all[0]) - lit(1))
        });
        self.give(input, Slopes { node, columns: slopes.columns.iter().map(|column| column + 1).collect() });
    }

    pub(super) fn update(&mut self, Step { node, recipe, origin }: Step, slopes: &Slopes, view: &View) {
        let types = &slopes.node.types;
        let cleared = Recipe::new(Op::Update(view.clone()), &[&slopes.node, &origin.untaken(view.len(), types)]);
        self.give(&recipe.inputs()[1], slopes.holding(origin.viewed(&slopes.node, view.clone())));
        self.give(&recipe.inputs()[0], slopes.holding(origin.flat(node.len, types, cleared)));
    }

    /// A scatter whose values replace elements.
    pub(super) fn replacement(&mut self, Step { node, recipe, origin }: Step, slopes: &Slopes, collision: Collision) {
        let [base, positions, values] = recipe.inputs() else { unreachable!("a scatter has three inputs") };
        let (types, mut own) = (&slopes.node.types, origin.gathered(&slopes.node, positions));
        if collision == Collision::KeepLast {
            let nobody = origin.filled(node.len, &[Ty::U64], |_| u64::MAX);
            let last = origin
                .gathered(&origin.scattered(collision, [&nobody, positions, &origin.range(values.len)]), positions);
            own = origin.mapped(values.len, &[&last, &own], |index, both| {
                index.eq(to_index(both[0])).handle().select(both[1..].to_vec(), &all_untaken(types))
            });
        }
        self.give(values, slopes.holding(own));
        let cleared = origin.scattered(collision, [&slopes.node, positions, &origin.untaken(values.len, types)]);
        self.give(base, slopes.holding(cleared));
    }

    pub(super) fn chunks(&mut self, Step { node, recipe, origin }: Step, slopes: &Slopes, parts: Parts) {
        let (input, width) = (&recipe.inputs()[0], recipe.inputs()[0].types.len());
        let is_wanted = |&column: &usize| slopes.columns.iter().any(|own| own % width == column);
        let columns = Vec::from_iter((0..width).filter(is_wanted));
        let all = origin.added(node.len, &node.types, in_each_part(&columns, width, parts), &[slopes]);
        let flat = origin.flat(input.len, &at(&input.types, &columns), Recipe::new(Op::Flatten(parts), &[&all.node]));
        self.give(input, Slopes { node: flat, columns });
    }

    pub(super) fn flatten(&mut self, Step { node, recipe, origin }: Step, slopes: &Slopes, parts: Parts) {
        if parts.count > 0 {
            let (input, types) = (&recipe.inputs()[0], slopes.node.types.repeat(parts.count));
            let chunks = origin.flat(input.len, &types, Recipe::new(Op::Chunks(parts), &[&slopes.node]));
            self.give(input, Slopes { node: chunks, columns: in_each_part(&slopes.columns, node.types.len(), parts) });
        }
    }
}

/// The `columns` of each of the `parts` of an element, which have this `width`.
fn in_each_part(columns: &[usize], width: usize, parts: Parts) -> Vec<usize> {
    (0..parts.count).flat_map(|part| columns.iter().map(move |column| part * width + column)).collect()
}

/// The view that swaps the last two axes of this `shape`.
pub(super) fn transposition([batch, rows, columns]: [usize; 3]) -> View {
    let axis = |len: usize, stride: usize| Axis { len, stride: stride as isize };
    View::new(0, [axis(batch, rows.wrapping_mul(columns)), axis(columns, 1), axis(rows, columns)])
}
