//! Combines a stream of items in the fold's fixed tree, a vector of neighbouring pairs at a time.
//!
//! Items wait in tiers. A full tier is halved a few times and joins the next. At the end of the stream, a level with
//! an odd count leaves its last total behind, and those totals are exactly the aligned blocks of the grouping.

use foldwork_core::internal::ir::Ty;

use crate::loops::with_width;
use crate::tape::{Fault, Machine};

/// The items in a full tier: few enough to stay in cache, and enough to fill a vector after the last halving.
const TIER: usize = 2048;
const HALVINGS: usize = 5;

/// The bytes of each column of one item.
pub type Item = Vec<Vec<u8>>;

struct Tier {
    columns: Vec<Vec<u8>>,
    len: usize,
}

pub struct Tree<'a> {
    combine: Machine<'a>,
    types: &'a [Ty],
    tiers: Vec<Tier>,
    /// The totals of the blocks that are complete, smallest first.
    blocks: Vec<Item>,
}

impl<'a> Tree<'a> {
    pub fn new(combine: Machine<'a>, types: &'a [Ty]) -> Self {
        Self { combine, types, tiers: Vec::new(), blocks: Vec::new() }
    }

    /// Appends `count` items. Every call but the last must bring the same power of two, no larger than a tier.
    pub fn push<'b>(&mut self, count: usize, column: impl Fn(usize) -> &'b [u8]) -> Result<(), Fault> {
        self.append(0, count, column);
        let mut level = 0;
        while self.tiers[level].len == TIER {
            self.promote(level)?;
            level += 1;
        }
        Ok(())
    }

    /// Ends the stream and returns the totals of its aligned blocks, largest first. The tree is then empty.
    pub fn finish(&mut self) -> Result<Vec<Item>, Fault> {
        while let Some(level) = self.tiers.iter().position(|tier| tier.len > 0) {
            self.promote(level)?;
        }
        Ok(self.blocks.drain(..).rev().collect())
    }

    /// The operator on two single items.
    pub fn combine(&mut self, left: &Item, right: &Item) -> Result<Item, Fault> {
        apply(&mut self.combine, left.iter().chain(right), self.types.len())
    }

    fn append<'b>(&mut self, level: usize, count: usize, column: impl Fn(usize) -> &'b [u8]) {
        if level == self.tiers.len() {
            self.tiers.push(Tier { columns: vec![Vec::new(); self.types.len()], len: 0 });
        }
        let tier = &mut self.tiers[level];
        tier.columns.iter_mut().enumerate().for_each(|(k, bytes)| bytes.extend_from_slice(column(k)));
        tier.len += count;
    }

    fn promote(&mut self, level: usize) -> Result<(), Fault> {
        let (mut columns, mut len) = (std::mem::take(&mut self.tiers[level].columns), self.tiers[level].len);
        let types = self.types;
        for _ in 0..HALVINGS {
            if len % 2 == 1 {
                let last = |(bytes, ty): (&Vec<u8>, &Ty)| bytes[(len - 1) * ty.size()..][..ty.size()].to_vec();
                self.blocks.push(columns.iter().zip(types).map(last).collect());
            }
            len /= 2;
            self.combine_pairs(&mut columns, len)?;
        }
        self.append(level + 1, len, |k| &columns[k][..len * types[k].size()]);
        columns.iter_mut().for_each(Vec::clear);
        self.tiers[level] = Tier { columns, len: 0 };
        Ok(())
    }

    /// Replaces the first `pairs` items by the totals of the first `pairs` pairs.
    fn combine_pairs(&mut self, columns: &mut [Vec<u8>], pairs: usize) -> Result<(), Fault> {
        let (lanes, width) = (self.combine.lanes(), self.types.len());
        for start in (0..pairs).step_by(lanes) {
            let count = lanes.min(pairs - start);
            for (k, (bytes, ty)) in columns.iter().zip(self.types).enumerate() {
                let items = &bytes[2 * start * ty.size()..];
                if let Some(left) = self.combine.arg(k, count) {
                    with_width!(ty, T => every_other::<T, 0>(items, left));
                }
                if let Some(right) = self.combine.arg(width + k, count) {
                    with_width!(ty, T => every_other::<T, 1>(items, right));
                }
            }
            self.combine.run(count)?;
            for (k, (bytes, ty)) in columns.iter_mut().zip(self.types).enumerate() {
                bytes[start * ty.size()..][..count * ty.size()].copy_from_slice(self.combine.result(k, count));
            }
        }
        Ok(())
    }
}

fn every_other<T: bytemuck::Pod, const SIDE: usize>(items: &[u8], lanes: &mut [u8]) {
    for (lane, pair) in bytemuck::cast_slice_mut::<u8, T>(lanes).iter_mut().zip(items.chunks_exact(2 * size_of::<T>()))
    {
        *lane = bytemuck::pod_read_unaligned::<[T; 2]>(pair)[SIDE];
    }
}

/// Runs `machine` on one lane, and returns its first `results` results.
pub fn apply<'a>(
    machine: &mut Machine,
    args: impl Iterator<Item = &'a Vec<u8>>,
    results: usize,
) -> Result<Item, Fault> {
    for (k, bytes) in args.enumerate() {
        if let Some(lane) = machine.arg(k, 1) {
            lane.copy_from_slice(bytes);
        }
    }
    machine.run(1)?;
    Ok((0..results).map(|k| machine.result(k, 1).to_vec()).collect())
}
