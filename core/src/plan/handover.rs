//! Two passes where the first only spreads out the parts of its elements, for the second to take in chunks.
//!
//! If the chunks cut across a few of those elements, the two form small *teams*: each member of a team in the first
//! pass gives one part to each member in the second. A device may then keep the parts on the chip. The passes of a
//! Fourier transform are the usual case.
//!
//! Where several handovers in a row stay within short blocks of cells, a device may run them all as one *relay*.

use super::schedule::Pass;
use super::storage::Storage;
use super::{Abilities, Leg, Teams};
use crate::ir::Ty;
use crate::lower::{Cells, Kind, Node};

/// It bounds the size of a kernel.
const MAX_LEGS: usize = 5;
/// On the CPU, an array of up to this size stays in the cache between passes anyway.
const CACHED_BYTES: usize = 64 << 10;

/// A node of chunks, and the write that produces what they read.
#[derive(Clone, Copy)]
pub(super) struct Handover {
    pub chunks: usize,
    pub producer: usize,
    pub leg: Leg,
}

impl Handover {
    /// The handover to the node `chunks`, if its shape allows one.
    fn to(nodes: &[Node], chunks: usize) -> Option<Self> {
        let (&Kind::Move(Some(taken)), &[read]) = (&nodes[chunks].kind, &nodes[chunks].reads[..]) else { return None };
        let Kind::Write(Cells::Parts(given)) = nodes[read.source].kind else { return None };
        let forms_teams = taken.stride > 0 && taken.stride.is_multiple_of(given.stride.checked_mul(given.count)?);
        (forms_teams && read.count > 0).then_some(Self { chunks, producer: read.source, leg: Leg { given, taken } })
    }

    /// The distance between the members of a team, in the first pass and in the second.
    pub fn strides(self) -> [usize; 2] {
        [self.leg.taken.stride / self.leg.given.count, self.leg.given.stride]
    }

    pub fn teams(self) -> Teams {
        Teams {
            sizes: [self.leg.taken.count, self.leg.given.count],
            are_adjacent: self.strides().map(|stride| stride == 1),
        }
    }
}

/// For each pass, a handover to it that the graph allows, and the position of the producer's pass.
fn candidates(nodes: &[Node], storage: &Storage, passes: &[Pass]) -> Vec<Option<(Handover, usize)>> {
    let mut consumers = vec![0; nodes.len()];
    nodes.iter().flat_map(Node::sources).for_each(|source| consumers[source] += 1);
    let is_private = |node: usize| consumers[node] == 1 && !nodes[node].usage.is_root && !nodes[node].usage.is_held;
    // The passes of the writes that have one to themselves.
    let mut homes = vec![None; nodes.len()];
    let candidate = |(position, pass): (usize, &Pass)| {
        let &[head] = &pass.heads[..] else { return None };
        if !matches!(nodes[head].kind, Kind::Write(_)) || nodes[head].base().is_some() {
            return None;
        }
        homes[head] = (pass.finishers.is_empty() && is_private(head)).then_some(position);
        let (mut unseen, mut found) = (nodes[head].inputs.to_vec(), None);
        while let Some(node) = unseen.pop() {
            if nodes[node].is_map() && is_private(node) && !storage.is_stored(node) {
                found = found.or(Handover::to(nodes, node).and_then(|found| Some((found, homes[found.producer]?))));
                unseen.extend(&nodes[node].inputs);
            }
        }
        // After a fault, a part may be garbage, on which a loop of another member's might never end.
        found.filter(|_| !storage.fused_into(pass.nodes()).any(|node| nodes[node].cost().has_loops))
    };
    passes.iter().enumerate().map(candidate).collect()
}

/// Gives each pass that can take over the work of earlier ones its handovers, and drops those earlier ones.
pub(super) fn join(nodes: &[Node], storage: &Storage, target: &dyn Abilities, passes: &mut Vec<Pass>) {
    if passes.len() < 2 {
        return;
    }
    let candidates = candidates(nodes, storage, passes);
    let is_relay = |run: &[Handover]| {
        let legs: Vec<Leg> = run.iter().map(|handover| handover.leg).collect();
        let types: Vec<Ty> = run.iter().flat_map(|handover| nodes[handover.producer].types.iter().copied()).collect();
        let keeps_count = legs.windows(2).all(|pair| pair[0].taken.count == pair[1].given.count);
        let bytes = |node: &Node| node.len.saturating_mul(node.types.iter().map(|ty| ty.size()).sum());
        let pays = target.target().has_groups() || bytes(&nodes[run[0].producer]) > CACHED_BYTES;
        legs.len() <= MAX_LEGS && keeps_count && pays && target.relays(&legs, &types)
    };
    // From the last pass back, each takes over a relay if it can. Pairs are made of what is left.
    let mut is_taken = vec![false; passes.len()];
    for last in (0..passes.len()).rev() {
        let (mut run, mut earlier) = (Vec::new(), vec![last]);
        while let Some((handover, position)) = candidates[earlier[run.len()]].filter(|_| !is_taken[last])
            && is_relay(&[&[handover], &run[..]].concat())
        {
            run.insert(0, handover);
            earlier.push(position);
        }
        // Groups of threads have a better way for a single handover.
        if run.len() > usize::from(target.target().has_groups()) {
            earlier[1..].iter().for_each(|&position| is_taken[position] = true);
            passes[last].handovers = run;
        }
    }
    for (second, candidate) in candidates.into_iter().enumerate() {
        let is_alone = |position: usize| !is_taken[position] && passes[position].handovers.is_empty();
        if let Some((handover, first)) = candidate
            && is_alone(first)
            && is_alone(second)
            && target.hands_over(handover.teams(), &nodes[handover.producer].types)
        {
            (passes[second].handovers, is_taken[first]) = (vec![handover], true);
        }
    }
    let mut is_taken = is_taken.into_iter();
    passes.retain(|_| is_taken.next() == Some(false));
}
