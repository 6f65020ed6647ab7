//! The lines of a fold or a scan, and the bins of a scatter, as the rules need them.

use std::sync::Arc;

use super::build::Usize;
use super::terms::read_if;
use crate::array::Origin;
use crate::graph::{Axis, Lines, Op, Strays, View, product};
use crate::ir::Ty;
use crate::runtime::{Node, Recipe};
use crate::scalar::{partition_point, to_index};
use crate::trace::Closure;
use crate::{Val, lit, select, val};

/// Which of some items belong together.
pub(super) struct Rows<'a> {
    origin: Origin<'a>,
    /// The number of items.
    len: usize,
    layout: Layout,
}

enum Layout {
    /// Those along the middle axis of this shape.
    Along([usize; 3]),
    /// Those that have the same of `keys`, if that is below `count`. Segments also have `offsets`, with one more at each end for
    /// the items that they leave out.
    Keyed { keys: Arc<Node>, count: usize, offsets: Option<Arc<Node>> },
}

impl<'a> Rows<'a> {
    /// The `lines` of a fold or a scan with these `inputs`.
    pub fn of_lines(origin: Origin<'a>, lines: &Lines, inputs: &[Arc<Node>]) -> Self {
        let len = inputs[0].len;
        let layout = match *lines {
            Lines::Along { ref shape, axis } => {
                Layout::Along([product(&shape[..axis]), shape[axis], product(&shape[axis + 1..])])
            }
            Lines::Segments => {
                let (given, count) = (&inputs[1], inputs[1].len.saturating_sub(1));
                let offset = |k: Usize| to_index(given.at(k.handle())[0]);
                let keys = origin.mapped(len, &[], |item, _| {
                    vec![(partition_point(lit(0), val(given.len), |k| offset(k).le(item)) - lit(1)).handle()]
                });
                let offsets = origin.mapped(given.len + 2, &[], |k, _| {
                    let own: Usize = select(k.gt(given.len), len, offset((k.max(lit(1)) - lit(1)).min(count)).min(len));
                    vec![select::<Usize>(k.eq(lit(0)), lit(0), own).handle()]
                });
                Layout::Keyed { keys, count, offsets: Some(offsets) }
            }
        };
        Self { origin, len, layout }
    }

    /// The bins of a scatter. A position beyond them is its fault.
    pub fn of_bins(origin: Origin<'a>, positions: &Arc<Node>, count: usize) -> Self {
        let keys = origin.gathered(&origin.range(count), positions);
        Self { origin, len: positions.len, layout: Layout::Keyed { keys, count, offsets: None } }
    }

    /// For each item, the one of `floats` that its row has. An item in no row gets no slope.
    pub fn spread(&self, floats: &Arc<Node>) -> Arc<Node> {
        match self.layout {
            Layout::Along([outer, len, inner]) => {
                let axes =
                    [(outer, inner), (len, 0), (inner, 1)].map(|(len, stride)| Axis { len, stride: stride as isize });
                self.origin.viewed(floats, View::new(0, axes))
            }
            Layout::Keyed { ref keys, count, .. } => self
                .origin
                .mapped(self.len, &[keys], |_, key| read_if(floats, to_index(key[0]).lt(count), to_index(key[0]))),
        }
    }

    /// For each row, how many of its `flags` hold.
    pub fn count(&self, flags: &Arc<Node>) -> Arc<Node> {
        let origin = self.origin;
        match self.layout {
            Layout::Along(shape) => {
                origin.summed(&origin.mapped(self.len, &[flags], |_, flag| vec![flag[0].cast(Ty::U64)]), shape)
            }
            Layout::Keyed { ref keys, count, .. } => {
                let kept =
                    |_, both: &[_]| vec![crate::trace::Handle::select_one(both[0], both[1], lit(usize::MAX).handle())];
                let keys = origin.mapped(self.len, &[flags, keys], kept);
                origin.flat(count, &[Ty::U64], Recipe::new(Op::Count(Strays::LeaveOut), &[&keys]))
            }
        }
    }

    /// For each item, whether it is the last of its row.
    pub fn are_last(&self) -> Arc<Node> {
        let is_last = |item: Usize, key: &[_]| -> Val<bool> {
            match &self.layout {
                &Layout::Along([_, len, 1]) => (item % len.max(1)).eq(len.wrapping_sub(1)),
                &Layout::Along([_, len, inner]) => (item / inner.max(1) % len.max(1)).eq(len.wrapping_sub(1)),
                Layout::Keyed { offsets, .. } => {
                    let offsets = offsets.as_ref().expect("bins are sorted first");
                    to_index(offsets.at((to_index(key[0]) + lit(2)).handle())[0]).eq(item + lit(1))
                }
            }
        };
        let keys = if let Layout::Keyed { keys, .. } = &self.layout { vec![keys] } else { Vec::new() };
        self.origin.mapped(self.len, &keys, |item, key| vec![is_last(item, key).handle()])
    }

    /// For each of `items`, the one before it in its row, or else these words. Only regular rows have that.
    pub fn shifted(&self, items: &Arc<Node>, first: &[u64]) -> Option<Arc<Node>> {
        let Layout::Along([outer, len, inner]) = self.layout else { return None };
        Some(self.origin.mapped(self.len, &[], |item, _| {
            let is_first = if outer == 1 { item } else { item % (len * inner).max(1) }.lt(inner);
            let first = items.types.iter().zip(first).map(|(&ty, &word)| crate::trace::param(ty, word)).collect();
            is_first.handle().select(first, &items.at(select::<Usize>(is_first, item, item - inner).handle()))
        }))
    }

    /// The scan of each row of `items`.
    pub fn scan(&self, items: &Arc<Node>, op: Closure, inclusive: bool) -> Arc<Node> {
        self.scanned(items, op, inclusive, |offsets| offsets.clone())
    }

    /// The same from the end of each row.
    pub fn scan_backwards(&self, items: &Arc<Node>, op: Closure, inclusive: bool) -> Arc<Node> {
        let origin = self.origin;
        let mirrored = |offsets: &Arc<Node>| {
            origin.mapped(offsets.len, &[&origin.reversed(offsets)], |_, offset| {
                vec![(self.len - to_index(offset[0])).handle()]
            })
        };
        origin.reversed(&self.scanned(&origin.reversed(items), op, inclusive, mirrored))
    }

    fn scanned(
        &self,
        items: &Arc<Node>,
        op: Closure,
        inclusive: bool,
        own: impl Fn(&Arc<Node>) -> Arc<Node>,
    ) -> Arc<Node> {
        let recipe = match &self.layout {
            Layout::Along(shape) => {
                Recipe::new(Op::Scan { lines: Lines::Along { shape: shape[..].into(), axis: 1 }, inclusive }, &[items])
            }
            Layout::Keyed { offsets, .. } => {
                let offsets = own(offsets.as_ref().expect("bins are sorted first"));
                Recipe::new(Op::Scan { lines: Lines::Segments, inclusive }, &[items, &offsets])
            }
        };
        self.origin.flat(self.len, &items.types, recipe.with(self.origin.pruned(op)))
    }
}
