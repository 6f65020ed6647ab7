//! Contractions: in tiles, or as a loop for each result where they are thin.
//!
//! A sum in index order stops growing once its terms are lost in its rounding. So the long shared axis of a matrix
//! product is cut into blocks, which are multiplied side by side, and their totals are combined in the one grouping.

use std::ops::Range;

use super::builder::{Builder, Callee, Operand, Usize};
use super::lines;
use super::simple::{Blocks, Kind};
use crate::graph::{Lines, Product, Summation, product};
use crate::ir::{Binary, Ty};
use crate::scalar::{Item, flatten, unravel};
use crate::{lit, trace, val};

/// A product with fewer rows or columns than this is *thin*.
const MIN_TILED: usize = 16;
/// Groups of threads take even a thin product in tiles, so that its loads coalesce, unless its shared axis is shorter than
/// this or its elements are wider.
const MIN_THIN_DEPTH: usize = 8;
const MAX_THIN_BYTES: usize = 32;
const SMALL_MATRIX: usize = 1 << 12;
/// A shared axis up to this length is summed in index order.
const LONGEST_WHOLE: usize = 1 << 14;
/// The length of the blocks of a longer one. The bits of its product depend on this.
const BLOCK: usize = 1 << 11;
/// The totals of the blocks that are multiplied at once take at most this fraction of the device's memory, or a block's worth.
const MEMORY_SHARE: usize = 32;

/// Whether the rows of the result are short or few, and a right matrix fits in a core's cache.
pub(crate) fn is_small_product([m, k, n]: [usize; 3]) -> bool {
    m.min(n) < 2 * MIN_TILED && k.saturating_mul(n) <= SMALL_MATRIX
}

struct Contraction<'a> {
    builder: &'a Builder,
    operands: [&'a Operand; 2],
    sizes: Product,
    step: &'a Callee,
}

pub(super) fn contract(builder: &Builder, operands: [&Operand; 2], sizes: Product, step: Callee) -> Operand {
    // A thin product is bound by memory, and a library would have its operands stored.
    let is_thin = sizes.summation == Summation::Free && sizes.m.min(sizes.n) < MIN_TILED;
    let sizes = if is_thin { Product { summation: Summation::Blocked, ..sizes } } else { sizes };
    let contraction = Contraction { builder, operands, sizes, step: &step };
    if sizes.summation == Summation::InOrder || sizes.k <= LONGEST_WHOLE || contraction.len() == 0 {
        return contraction.in_order();
    }
    contraction.total(0..sizes.k.div_ceil(BLOCK))
}

impl Contraction<'_> {
    fn len(&self) -> usize {
        product(&[self.sizes.batch, self.sizes.m, self.sizes.n])
    }

    fn is_tiled(&self) -> bool {
        let Product { m, k, n, .. } = self.sizes;
        let are_narrow = self.operands.iter().all(|operand| operand.bytes() <= MAX_THIN_BYTES);
        let is_plain = self.sizes.summation != Summation::InOrder
            && matches!(self.operands[0].types[..], [Ty::F32 | Ty::F64 | Ty::I32]);
        let pays = m.min(n) >= MIN_TILED
            || match self.builder.target.has_groups() {
                true => k >= MIN_THIN_DEPTH && are_narrow,
                false => is_plain && is_small_product([m, k, n]),
            };
        pays && self.len() > 0 && k > 0 && !self.step.result_types().is_empty()
    }

    fn in_tiles(&self, blocks: Option<Blocks>) -> Operand {
        let (len, types) = (self.len() * blocks.map_or(1, |blocks| blocks.count), self.step.result_types());
        self.builder.push(Kind::Contract(self.sizes, blocks), len, &types, &self.operands, Some(self.step.clone()))
    }

    fn in_order(&self) -> Operand {
        if self.is_tiled() {
            return self.in_tiles(None);
        }
        let Product { m, k, n, .. } = self.sizes;
        self.builder.map(self.len(), &[], |index, _| self.sum(unravel(index, [0, m, n]), lit(0), val(k)))
    }

    /// Inside a closure, folds the step over a stretch of the shared axis, for one cell of one matrix of the result.
    fn sum(&self, [matrix, i, j]: [Usize; 3], start: Usize, end: Usize) -> Item {
        let (Product { m, k, n, .. }, [left, right]) = (self.sizes, self.operands);
        let (row, column) = ((matrix * m + i) * k, matrix * k.wrapping_mul(n) + j);
        let step = self.builder.import(self.step);
        let mut last = trace::repeat(&[flatten(start), self.builder.init_of(self.step)].concat(), |state| {
            let along = Usize::from_handle(state[0]);
            trace::proceed_while(along.lt(end).handle());
            let sum = step(&[&state[1..], &left.at(row + along), &right.at(column + along * n)].concat());
            [flatten(along + lit(1)), sum].concat()
        });
        last.split_off(1)
    }

    /// The product of each of `blocks`.
    fn each_total(&self, blocks: Range<usize>) -> Operand {
        let Product { batch, m, k, n, .. } = self.sizes;
        if self.is_tiled() {
            return self.in_tiles(Some(Blocks { start: blocks.start * BLOCK, len: BLOCK, count: blocks.len() }));
        }
        self.builder.map(blocks.len() * self.len(), &[], |index, _| {
            let [block, cell @ ..] = unravel(index, [0, batch, m, n]);
            let start = (block + blocks.start) * lit(BLOCK);
            self.sum(cell, start, (start + lit(BLOCK)).min(k))
        })
    }

    /// The totals of `blocks` in the one grouping. They must start at a multiple of a power of two that covers them.
    fn total(&self, blocks: Range<usize>) -> Operand {
        let (builder, ty) = (self.builder, self.operands[0].types[0]);
        if blocks.len() <= (builder.target.memory / MEMORY_SHARE / ty.size() / self.len()).max(1) {
            let add = builder.trace(&[ty; 2], &mut |args| vec![args[0].binary(Binary::Add, args[1])]);
            let lines = Lines::Along { shape: [blocks.len(), self.len()][..].into(), axis: 0 };
            return lines::fold(builder, &[&self.each_total(blocks)], &lines, add.starting_from(&[0]));
        }
        // The last aligned block of the grouping is folded onto all before it, unless it is the only one.
        let last = 1 << blocks.len().trailing_zeros();
        let middle = blocks.end - if last == blocks.len() { last / 2 } else { last };
        let halves = [&self.total(blocks.start..middle), &self.total(middle..blocks.end)];
        builder.map(self.len(), &halves, |_, both| vec![both[0].binary(Binary::Add, both[1])])
    }
}
