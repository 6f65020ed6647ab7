//! Groups the nodes that get buffers into passes. Each joins the first recent pass that can take it.

use super::Extent;
use super::handover::Handover;
use super::storage::{Storage, Weight};
use super::strides::crossing_of;
use crate::graph::{Product, Summation};
use crate::lower::{Blocks, Kind, Node};

/// How far back a node looks for a pass. Going further would keep its buffer alive for long.
const WINDOW: usize = 8;
/// Folds share a pass while their items, which a GPU keeps in shared memory, take no more bytes than this.
const MAX_ITEM_BYTES: usize = 96;

/// Other forms than the fold inline their finishers up to about this many times.
const UNROLLED: u64 = 32;

/// One kernel's worth of nodes, each list with producers first.
#[derive(Default)]
pub(super) struct Pass {
    /// The number of indices.
    pub len: usize,
    /// Maps that are stored element by element.
    pub maps: Vec<usize>,
    /// The nodes that are not maps: any number of folds, or one of another kind with no maps beside it.
    pub heads: Vec<usize>,
    /// Maps of the heads' results.
    pub finishers: Vec<usize>,
    /// The heads and finishers whose results are wanted after the pass.
    pub kept: Vec<usize>,
    /// A window that the maps compute, in a pass without heads.
    pub window: Option<usize>,
    /// The earlier passes whose work this one has taken over, in order.
    pub handovers: Vec<Handover>,
    /// Whether it reads a transposed view.
    crosses: bool,
    weight: Weight,
    item_bytes: usize,
}

impl Pass {
    pub fn nodes(&self) -> impl Iterator<Item = usize> {
        let producers = self.handovers.iter().map(|handover| handover.producer);
        producers.chain(self.maps.iter().chain(&self.heads).chain(&self.finishers).copied())
    }

    /// The node that gives the pass its form.
    pub fn lead(&self) -> usize {
        self.heads.first().copied().or(self.window).or(self.nodes().last()).expect("a pass has a node")
    }

    pub fn extent(&self, nodes: &[Node]) -> Extent {
        let lead = &nodes[self.lead()];
        match lead.kind {
            Kind::Window(grid) | Kind::Slide(grid) => Extent::Grid(grid.shape),
            Kind::Steps { shape, .. } => Extent::Grid(shape),
            Kind::SortRows { width, count } => Extent::Sorted { width, count },
            Kind::Fold { width, stride } => Extent::Rows { count: lead.len, width: width.unwrap_or(self.len), stride },
            Kind::Scan { width: Some(width), .. } => Extent::Rows { count: lead.len / width, width, stride: 1 },
            Kind::Tally | Kind::Filter => Extent::Room(lead.len),
            Kind::Contract(Product { batch, m, k, n, .. }, blocks) => {
                Extent::Product { batch, m, k, n, blocks: blocks.unwrap_or(Blocks { start: 0, len: k, count: 1 }) }
            }
            _ => self.handovers.first().map_or(Extent::None, |handover| Extent::Strides(handover.strides())),
        }
    }

    /// Whether a map of this `weight` can be applied to the heads' results as they are made.
    fn takes_finisher(&self, nodes: &[Node], weight: Weight) -> bool {
        let head = &nodes[self.heads[0]];
        let copies = match head.kind {
            _ if head.is_uneven() || head.base().is_some() => return false,
            Kind::Tally | Kind::List | Kind::Contract(Product { summation: Summation::Free, .. }, _) => return false,
            Kind::Fold { .. } => 1,
            Kind::SortRows { .. } | Kind::Slide(_) => 4,
            _ => UNROLLED,
        };
        self.weight.plus(weight, 1).fits_a_kernel() && weight.fits_times(copies)
    }

    /// Whether a map or a fold that computes `window` can join the pass's elements. Only maps speed up windows.
    /// The threads of a fold go across the rows of a transposed view, which suits nothing else.
    fn takes(&self, nodes: &[Node], node: usize, window: Option<usize>, crosses: bool) -> bool {
        match self.heads.first().map(|&head| &nodes[head]) {
            None if nodes[node].is_fold() && (crosses || self.crosses) => false,
            Some(_) if crosses != self.crosses || (crosses && nodes[node].is_map()) => false,
            None => nodes[node].is_map() || self.window.is_none(),
            Some(head) if nodes[node].is_map() => head.is_fold() && window.is_none(),
            Some(head) => head.is_fold() && head.kind == nodes[node].kind,
        }
    }
}

#[derive(Clone, Copy)]
struct Home {
    pass: usize,
    /// Whether the value is a result of the pass's form, and so is not known with each element.
    at_end: bool,
}

pub(super) fn schedule(nodes: &[Node], storage: &Storage) -> Vec<Pass> {
    let mut passes: Vec<Pass> = Vec::new();
    let mut homes: Vec<Option<Home>> = vec![None; nodes.len()];
    let mut is_wanted: Vec<bool> = nodes.iter().map(|entry| entry.usage.is_root || entry.usage.is_held).collect();
    for (node, entry) in nodes.iter().enumerate() {
        if entry.is_stored() || !storage.is_stored(node) {
            continue;
        }
        // The first pass that could compute the node element by element, and the first that could at its end.
        let (reach, mut earliest, mut earliest_end, mut last_head) = (storage.reach(node), 0, 0, None);
        for &(source, indexed) in &reach {
            let Some(Home { pass, at_end }) = homes[source] else { continue };
            earliest = earliest.max(pass + usize::from(indexed || at_end));
            earliest_end = earliest_end.max(pass + usize::from(indexed || !at_end));
            last_head = last_head.max((at_end && !indexed).then_some(pass));
        }
        let is_window = |&(n, indexed): &(usize, bool)| !indexed && homes[n].is_none() && nodes[n].grid().is_some();
        let window = reach.iter().copied().find(is_window).map(|(window, _)| window);

        let is_transposed = |n: usize| matches!(&nodes[n].kind, Kind::View(view) if crossing_of(view).is_some());
        let crosses = reach.iter().any(|&(n, _)| homes[n].is_none() && is_transposed(n));

        let weight = storage.weigh(node);
        let item_bytes = if entry.is_fold() { entry.element_bytes() } else { 0 };
        let has_room = |pass: &Pass| {
            pass.weight.plus(weight, 1).fits_a_kernel()
                && (item_bytes == 0 || pass.item_bytes + item_bytes <= MAX_ITEM_BYTES)
        };
        let finishes = last_head
            .filter(|&pass| entry.is_map() && pass >= earliest_end && passes[pass].takes_finisher(nodes, weight));
        let number = finishes.unwrap_or_else(|| {
            let len = if entry.is_map() { entry.len } else { nodes[entry.inputs[0]].len };
            let recent = earliest.max(passes.len().saturating_sub(WINDOW))..passes.len();
            let suits = |pass: &Pass| {
                let is_map = entry.is_map() && pass.heads.is_empty();
                is_map || !storage.wants_a_map(pass.weight.plus(weight, 1))
            };
            let joins = |pass: &Pass| {
                pass.len == len && has_room(pass) && suits(pass) && pass.takes(nodes, node, window, crosses)
            };
            recent.filter(|_| entry.is_map() || entry.is_fold()).find(|&pass| joins(&passes[pass])).unwrap_or_else(
                || {
                    passes.push(Pass { len, ..Pass::default() });
                    passes.len() - 1
                },
            )
        });

        let pass = &mut passes[number];
        pass.weight = pass.weight.plus(weight, 1);
        pass.item_bytes += item_bytes;
        pass.crosses |= crosses && finishes.is_none();
        match (entry.is_map(), finishes) {
            (false, _) => pass.heads.push(node),
            (true, Some(_)) => pass.finishers.push(node),
            (true, None) => {
                pass.maps.push(node);
                pass.window = pass.window.or(window);
            }
        }
        for (source, _) in reach {
            is_wanted[source] |= homes[source].is_some_and(|home| home.pass != number);
        }
        homes[node] = Some(Home { pass: number, at_end: !entry.is_map() || finishes.is_some() });
    }
    for pass in &mut passes {
        pass.kept = pass.heads.iter().chain(&pass.finishers).copied().filter(|&node| is_wanted[node]).collect();
    }
    passes
}
