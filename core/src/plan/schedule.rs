//! Groups the nodes that get buffers into passes. Each joins the first recent pass that can take it.

use super::graph::Graph;
use super::storage::{Storage, Weight};

/// How far back a node looks for a pass. Going further would keep its buffer alive for long.
const WINDOW: usize = 8;
/// Folds share a pass while their items, which a GPU keeps in shared memory, take no more bytes than this.
const MAX_ITEM_BYTES: usize = 96;

/// One kernel's worth of nodes, each list with producers first.
#[derive(Default)]
pub(super) struct Pass {
    /// A node that is as long as the pass.
    pub extent: usize,
    /// Maps that are stored element by element.
    pub maps: Vec<usize>,
    pub folds: Vec<usize>,
    /// Maps of the folds' results.
    pub finishers: Vec<usize>,
    weight: Weight,
    item_bytes: usize,
}

impl Pass {
    pub fn nodes(&self) -> impl Iterator<Item = usize> {
        self.maps.iter().chain(&self.folds).chain(&self.finishers).copied()
    }
}

#[derive(Clone, Copy)]
struct Place {
    pass: usize,
    /// Whether the value is known only at the end of the pass.
    at_end: bool,
}

pub(super) fn schedule(graph: &Graph, storage: &Storage) -> Vec<Pass> {
    let mut passes: Vec<Pass> = Vec::new();
    let mut places: Vec<Option<Place>> = vec![None; graph.len()];
    for (node, entry) in graph.iter().enumerate() {
        if entry.recipe().is_none() || !storage.is_stored(node) {
            continue;
        }
        // The first pass that could compute the node element by element, and the first that could at its end.
        let (mut earliest, mut earliest_end, mut last_fold) = (0, 0, None);
        for (source, indexed) in storage.reach(node) {
            let Some(Place { pass, at_end }) = places[source] else { continue };
            earliest = earliest.max(pass + usize::from(indexed || at_end));
            earliest_end = earliest_end.max(pass + usize::from(indexed || !at_end));
            last_fold = last_fold.max((at_end && !indexed).then_some(pass));
        }

        let weight = storage.weigh(node);
        let item_bytes = if entry.is_fold() { entry.node.types.iter().map(|ty| ty.size()).sum() } else { 0 };
        let has_room = |pass: &Pass| {
            pass.weight.plus(weight, 1).fits_a_kernel()
                && (item_bytes == 0 || pass.item_bytes + item_bytes <= MAX_ITEM_BYTES)
        };
        let finishes = last_fold.filter(|&pass| !entry.is_fold() && pass >= earliest_end && has_room(&passes[pass]));
        let number = finishes.unwrap_or_else(|| {
            let extent = if entry.is_fold() { graph[entry.inputs()[0]].extent } else { entry.extent };
            let mut recent = earliest.max(passes.len().saturating_sub(WINDOW))..passes.len();
            recent.find(|&pass| passes[pass].extent == extent && has_room(&passes[pass])).unwrap_or_else(|| {
                passes.push(Pass { extent, ..Pass::default() });
                passes.len() - 1
            })
        });

        let pass = &mut passes[number];
        pass.weight = pass.weight.plus(weight, 1);
        pass.item_bytes += item_bytes;
        match (entry.is_fold(), finishes) {
            (true, _) => pass.folds.push(node),
            (false, Some(_)) => pass.finishers.push(node),
            (false, None) => pass.maps.push(node),
        }
        places[node] = Some(Place { pass: number, at_end: entry.is_fold() || finishes.is_some() });
    }
    passes
}
