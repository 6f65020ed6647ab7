//! Decides which nodes get buffers. Every other node is computed inside each kernel that needs it.

use rustc_hash::FxHashSet;

use crate::graph::{Product, Summation, Usage};
use crate::lower::{Kind, Node, Target};

/// A kernel fuses at most about this many nodes. It also bounds the depth of fusion's recursion.
const MAX_NODES: u64 = 128;
/// A kernel has at most about this many operations, unless one closure has more.
const MAX_SIZE: u64 = 4000;
/// Work up to this is repeated at each indexed read.
const WORK_TO_REREAD: u64 = 12;
/// Work up to this is repeated by a second pass or a second read. It is about the price of a store and a load.
const WORK_TO_REPEAT: u64 = 48;
/// Work beyond this is stored on the mere chance of a second read.
const WORK_TO_RISK: u64 = 256;
/// A view that a contraction uses more often than this is stored first. That adds a few percent, and its loads are quicker.
const USES_TO_STORE: usize = 2048;
/// An operand that is used no more often than this is fetched only once.
const USES_IN_A_TILE: usize = 64;
/// A contraction with fewer results has too few threads to spare for its operands.
const RESULTS_TO_SHARE: usize = 1 << 20;
/// A view that a loop reads is stored first, if it has no more than this many elements for each that loops.
const LOOPED_SHARE: usize = 4;
/// A window with more cells than this is worth a pass of its own, in the skeleton that shares them.
const CELLS_TO_FOLD: u64 = 5;
/// No work on so few elements is worth another launch.
const FEW_TO_FOLD: usize = 1024;
/// A node is never stored merely to save later work if it takes more than this fraction of the device's memory.
const SPARE_SHARE: usize = 4;

/// What a node costs together with everything that is fused into it.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Weight {
    nodes: u64,
    size: u64,
    work: u64,
    views: u64,
    /// The nodes that a GPU runs far better in a map than in any other form.
    specials: u64,
}

impl Weight {
    const UNLIMITED: Self =
        Self { nodes: u64::MAX, size: u64::MAX, work: u64::MAX, views: u64::MAX, specials: u64::MAX };

    fn least(self, other: Self) -> Self {
        let Self { nodes, size, work, views, specials } = other;
        Self {
            nodes: self.nodes.min(nodes),
            size: self.size.min(size),
            work: self.work.min(work),
            views: self.views.min(views),
            specials: self.specials.min(specials),
        }
    }

    fn is_within(self, allowance: Self) -> bool {
        self.least(allowance) == self
    }

    fn own(node: &Node) -> Self {
        let cost = node.cost();
        // The sources and the views promise to store nothing.
        match &node.kind {
            Kind::Stored => Self::default(),
            Kind::View(view) => {
                let own = u64::from(!node.is_source());
                Self { nodes: own, size: 4 * view.axes.len() as u64, work: own, views: own, specials: 0 }
            }
            Kind::Move(_) => Self { nodes: 1, size: cost.size, work: 1, views: 1, specials: 0 },
            _ => {
                let is_wide = node.grid().is_some() && node.live_reads().any(|read| read.count > CELLS_TO_FOLD);
                let specials = u64::from((is_wide || cost.has_heavy_loops) && node.len > FEW_TO_FOLD);
                Self {
                    nodes: 1,
                    size: cost.size,
                    work: if node.is_source() { 1 } else { cost.work },
                    views: 0,
                    specials,
                }
            }
        }
    }

    pub fn plus(self, other: Self, times: u64) -> Self {
        let sum = |a: u64, b: u64| a.saturating_add(b.saturating_mul(times));
        Self {
            nodes: sum(self.nodes, other.nodes),
            size: sum(self.size, other.size),
            work: sum(self.work, other.work),
            views: sum(self.views, other.views),
            specials: sum(self.specials, other.specials),
        }
    }

    /// Whether a kernel has room for this many copies of the code.
    pub fn fits_times(self, copies: u64) -> bool {
        self.size.saturating_mul(copies) < MAX_SIZE
    }

    pub fn fits_a_kernel(self) -> bool {
        self.nodes < MAX_NODES && self.size < MAX_SIZE
    }
}

/// For each source of `node`, the most that it may weigh and still be computed in place.
fn allowances_of<'a>(node: &'a Node, nodes: &'a [Node], target: Target) -> impl Iterator<Item = (usize, Weight)> + 'a {
    let up_to = |work| Weight { work, ..Weight::UNLIMITED };
    // The window skeleton needs its operands to lie in rows.
    let in_rows = Weight { views: 0, ..up_to(WORK_TO_REREAD) };
    let inputs = node.inputs.iter().enumerate().map(move |(side, &input)| match node.kind {
        _ if node.base() == Some(input) => (input, Weight::default()),
        Kind::Contract(Product { summation: Summation::Free, .. }, _) => (input, Weight::default()),
        Kind::Contract(Product { m, n, .. }, _) => match [n, m][side] {
            uses if uses <= USES_IN_A_TILE && (node.len >= RESULTS_TO_SHARE || !target.has_groups()) => {
                (input, up_to(WORK_TO_REPEAT))
            }
            uses if uses <= USES_TO_STORE => (input, up_to(WORK_TO_REREAD)),
            _ => (input, in_rows),
        },
        Kind::Loop => (input, Weight::default()),
        Kind::Slide(_) if side == 1 => (input, Weight::default()),
        Kind::SortRows { .. } | Kind::Slide(_) => (input, up_to(WORK_TO_RISK)),
        // These may compute each element twice.
        Kind::Scan { .. } | Kind::Distribute(_) => (input, up_to(WORK_TO_RISK)),
        Kind::Fold { .. } | Kind::Filter | Kind::Tally if target.has_groups() && can_afford(&nodes[input], target) => {
            (input, Weight { specials: 0, ..Weight::UNLIMITED })
        }
        _ => (input, Weight::UNLIMITED),
    });
    inputs.chain(node.live_reads().map(move |read| match node.grid() {
        Some(_) if read.count > 1 => (read.source, in_rows),
        _ if read.is_once => (read.source, Weight { size: MAX_SIZE / read.count, ..Weight::UNLIMITED }),
        _ if node.cost().has_heavy_loops && nodes[read.source].len / LOOPED_SHARE <= node.len => (read.source, in_rows),
        _ => (read.source, up_to(WORK_TO_REREAD)),
    }))
}

/// Whether a node may be stored where that only saves work, on a device with this many bytes of `memory`.
pub(crate) fn is_affordable(bytes: usize, memory: usize) -> bool {
    bytes <= memory / SPARE_SHARE
}

fn can_afford(node: &Node, target: Target) -> bool {
    is_affordable(node.len.saturating_mul(node.element_bytes()), target.memory)
}

pub(super) struct Storage<'a> {
    nodes: &'a [Node],
    target: Target,
    stored: Vec<bool>,
    weights: Vec<Weight>,
}

/// A node that a kernel reaches, and whether it does so through an indexed read.
pub(super) type Reached = (usize, bool);

impl<'a> Storage<'a> {
    pub fn decide(nodes: &'a [Node], target: Target) -> Self {
        let mut allowances = vec![Weight::UNLIMITED; nodes.len()];
        for (source, allowance) in nodes.iter().flat_map(|node| allowances_of(node, nodes, target)) {
            allowances[source] = allowances[source].least(allowance);
        }
        // What is made of a fold's results and then repeated is better done once, by the fold's own kernel.
        let mut follows_fold = Vec::with_capacity(nodes.len());
        for node in nodes {
            follows_fold
                .push(node.is_fold() || (node.is_map() && node.inputs.iter().any(|&input| follows_fold[input])));
            if let (Kind::View(view), &[read]) = (&node.kind, &node.reads[..])
                && view.repeats()
                && follows_fold[read.source]
            {
                allowances[read.source].work = 0;
            }
        }
        let mut storage =
            Self { nodes, target, stored: Vec::with_capacity(nodes.len()), weights: Vec::with_capacity(nodes.len()) };
        // Whether a node repeats work of an earlier read that the user has since let go of. That is the mark of a
        // time loop, which would be quadratic if its state were never stored.
        let mut moved_on = vec![false; nodes.len()];
        // The last operation of the user's that has taken a pass for a part of its work.
        let mut last_with_passes = None;

        for (number, node) in nodes.iter().enumerate() {
            let weight = if node.is_stored() { Weight::default() } else { storage.weigh(number) };
            // A source that this plan stores is lost again unless it is held.
            let is_kept = |source: usize| storage.stored[source] && nodes[source].usage.is_held;
            let is_lost = |&source: &usize| !nodes[source].is_stored() && !is_kept(source);
            moved_on[number] = node.sources().filter(is_lost).any(|source| match nodes[source].usage {
                Usage { was_computed: true, is_held, .. } => !is_held && !nodes[source].is_source(),
                _ => moved_on[source],
            });
            let needed = !node.is_map()
                || node.usage.is_root
                || !weight.fits_a_kernel()
                || !weight.is_within(allowances[number]);
            let pays = match node.usage.was_computed {
                _ if last_with_passes == Some(node.origin) => true,
                true => weight.work > WORK_TO_REPEAT,
                false => weight.work > WORK_TO_RISK || moved_on[number],
            };
            let is_stored = needed || (pays && node.usage.is_held && can_afford(node, target));
            last_with_passes = if is_stored { Some(node.origin) } else { last_with_passes };
            storage.stored.push(is_stored);
            storage.weights.push(weight);
        }
        storage
    }

    /// Whether a pass of this `weight` should be a map alone.
    pub fn wants_a_map(&self, weight: Weight) -> bool {
        self.target.has_groups() && weight.specials > 0
    }

    pub fn is_stored(&self, node: usize) -> bool {
        self.stored[node]
    }

    /// Everything that the kernel of `node` reaches: the nodes fused into it, and the stored ones that those read.
    pub fn reach(&self, node: usize) -> Vec<Reached> {
        let mut seen = FxHashSet::default();
        let mut reached = vec![(node, false)];
        let mut next = 0;
        while let Some(&(current, indexed)) = reached.get(next) {
            next += 1;
            if current == node || !self.stored[current] {
                let entry = &self.nodes[current];
                let inputs = entry.inputs.iter().map(|&input| (input, indexed));
                reached.extend(
                    inputs.chain(entry.live_reads().map(|read| (read.source, true))).filter(|&r| seen.insert(r)),
                );
            }
        }
        reached
    }

    /// The nodes that a pass computes for its own `nodes`, with repeats.
    pub fn fused_into(&self, nodes: impl Iterator<Item = usize>) -> impl Iterator<Item = usize> {
        nodes.flat_map(move |node| {
            self.reach(node).into_iter().map(|(n, _)| n).filter(move |&n| n == node || !self.stored[n])
        })
    }

    /// An input is computed once however many paths lead to it, but a captured array once for each read.
    pub fn weigh(&self, node: usize) -> Weight {
        let fused = self.reach(node).into_iter().filter(|&(n, indexed)| !indexed && (n == node || !self.stored[n]));
        fused.fold(Weight::default(), |total, (member, _)| {
            let entry = &self.nodes[member];
            let reads = entry.live_reads().filter(|read| !self.stored[read.source]);
            reads.fold(total.plus(Weight::own(entry), 1), |total, read| {
                total.plus(self.weights[read.source], read.count)
            })
        })
    }

    /// Stores the costly nodes that more than one of `passes` would compute. Returns whether there were any.
    pub fn store_shared_work(&mut self, passes: impl ExactSizeIterator<Item = impl Iterator<Item = usize>>) -> bool {
        #[derive(Clone, Copy, PartialEq)]
        enum Users {
            None,
            One(usize),
            Many,
        }
        let mut users = vec![Users::None; self.nodes.len()];
        let count = passes.len();
        for (number, nodes) in passes.enumerate() {
            nodes.for_each(|node| users[node] = Users::One(number));
        }
        let mut changed = false;
        // Consumers come first, so that the last shared node of a chain is stored, and none before it.
        for node in (0..self.nodes.len()).rev() {
            let entry = &self.nodes[node];
            if users[node] == Users::Many && self.weights[node].work > WORK_TO_REPEAT && can_afford(entry, self.target)
            {
                (self.stored[node], changed) = (true, true);
                users[node] = Users::One(count + node);
            }
            for source in entry.sources() {
                if !self.stored[source] && users[node] != Users::None && users[source] != users[node] {
                    users[source] = if users[source] == Users::None { users[node] } else { Users::Many };
                }
            }
        }
        changed
    }
}
