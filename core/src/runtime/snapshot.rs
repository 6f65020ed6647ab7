//! The graph that a read needs, taken from the live nodes without recursion, together with its bindings.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::time_loop::Body;
use super::{FaultCell, Node, State, Stored};
use crate::graph::{self, Closures, Graph, NodeIds, Op, Usage};
use crate::lower::{Binding, Blame, Word};
use crate::trace::Site;
use crate::{Error, ErrorKind, Result};

pub(super) struct Snapshot {
    pub graph: Graph,
    /// One for each node of the graph.
    pub entries: Vec<Entry>,
    pub roots: NodeIds,
    /// The runs that led to the stored nodes and may have faulted, each after those that it follows.
    pub unchecked: Vec<Arc<FaultCell>>,
}

/// A live node, and its state at the time.
pub(super) struct Entry {
    pub node: Arc<Node>,
    pub state: State,
    /// What the graph leaves out of a view's offset.
    shift: usize,
}

impl Entry {
    fn of(node: &Arc<Node>) -> Result<Self> {
        if let Some(cause) = node.stand_in {
            return Err(Error::new(ErrorKind::InvalidArgument, cause));
        }
        Ok(Self { node: node.clone(), state: node.state.as_ref().map_err(Error::clone)?.lock().clone(), shift: 0 })
    }

    pub fn stored(&self) -> Option<&Stored> {
        match &self.state {
            State::Lazy(_) => None,
            State::Stored(stored) => Some(stored),
        }
    }

    /// The bindings of a loop.
    pub fn body(&self) -> &Body {
        let State::Lazy(recipe) = &self.state else { unreachable!("a stored node is not run") };
        recipe.body.as_ref().expect("it is a loop")
    }

    fn operand(&self, position: usize) -> Option<&Arc<Node>> {
        match &self.state {
            State::Lazy(recipe) => recipe.operands.get(position),
            State::Stored(_) => None,
        }
    }

    /// Appends the node that follows the `earlier` ones. `SmallVec`'s `clone` would be a large part of a warm call.
    fn append(&mut self, operands: &[usize], earlier: &mut Vec<graph::Node>) {
        let (mut closures, mut was_computed) = (Closures::new(), false);
        let mut op = match &self.state {
            State::Lazy(recipe) => {
                recipe.closures.iter().for_each(|code| closures.push(code.clone()));
                was_computed = self.node.computed.load(Relaxed);
                recipe.op.clone()
            }
            State::Stored(_) => Op::Stored,
        };
        self.shift = match (&mut op, operands.first().map(|&operand| &earlier[operand])) {
            (Op::View(view), Some(whole @ graph::Node { op: Op::Stored, .. })) | (Op::Update(view), Some(whole)) => {
                view.unbind_offset(earlier.len(), whole.len())
            }
            _ => 0,
        };
        earlier.extend(std::iter::once_with(|| graph::Node {
            shape: SmallVec::from_slice(&self.node.shape),
            types: SmallVec::from_slice(&self.node.types),
            op,
            closures,
            operands: SmallVec::from_slice(operands),
            usage: Usage { was_computed, ..Usage::default() },
        }));
    }
}

/// The greatest lists that a thread keeps.
const MAX_SPARE: usize = 64;

thread_local! {
    /// The emptied lists of an earlier snapshot, and the table of positions that was used to take it.
    static LISTS: Cell<(Vec<graph::Node>, Vec<Entry>)> = Cell::default();
    static POSITIONS: Cell<FxHashMap<*const Node, usize>> = Cell::default();
}

impl Snapshot {
    /// Leaves the snapshot's memory to the next on this thread.
    pub fn recycle(self) {
        let Self { graph: Graph { mut nodes, .. }, mut entries, .. } = self;
        if nodes.len() <= MAX_SPARE {
            nodes.clear();
            entries.clear();
            _ = LISTS.try_with(|lists| lists.set((nodes, entries)));
        }
    }

    pub fn new(roots: &[&Arc<Node>]) -> Result<Self> {
        let mut snapshot = Self::of_step(&[], roots)?;
        snapshot.find_held();
        snapshot.unchecked = snapshot.unchecked_runs();
        snapshot.graph.may_have_faulted = !snapshot.unchecked.is_empty();
        Ok(snapshot)
    }

    /// The graph from the stand-ins `leaves`, which come first and count as stored, to `roots`.
    pub fn of_step(leaves: &[Arc<Node>], roots: &[&Arc<Node>]) -> Result<Self> {
        let (mut nodes, mut entries) = LISTS.try_with(Cell::take).unwrap_or_default();
        let mut positions = POSITIONS.try_with(Cell::take).unwrap_or_default();
        // Each node on the path has its operands so far at the end of one list, from some start on.
        let (mut path, mut operands) = (SmallVec::<[(Entry, usize); 8]>::new(), SmallVec::<[usize; 16]>::new());
        for leaf in leaves {
            let state = State::Stored(Stored { columns: SmallVec::new(), unchecked: Vec::new() });
            let mut entry = Entry { node: leaf.clone(), state, shift: 0 };
            positions.insert(Arc::as_ptr(leaf), nodes.len());
            entry.append(&[], &mut nodes);
            entries.push(entry);
        }
        for &root in roots {
            match positions.get(&Arc::as_ptr(root)) {
                Some(&position) => operands.push(position),
                None => path.push((Entry::of(root)?, operands.len())),
            }
            while let Some((entry, start)) = path.last() {
                let Some(operand) = entry.operand(operands.len() - start) else {
                    let (mut entry, start) = path.pop().expect("it is the last");
                    positions.insert(Arc::as_ptr(&entry.node), nodes.len());
                    entry.append(&operands[start..], &mut nodes);
                    operands.truncate(start);
                    operands.push(entries.len());
                    entries.push(entry);
                    continue;
                };
                match positions.get(&Arc::as_ptr(operand)) {
                    Some(&position) => operands.push(position),
                    None => {
                        let next = Entry::of(operand)?;
                        path.push((next, operands.len()));
                    }
                }
            }
        }
        if nodes.len() <= MAX_SPARE {
            positions.clear();
            _ = POSITIONS.try_with(|spare| spare.set(positions));
        }
        for (node, entry) in nodes.iter_mut().zip(&entries).skip(leaves.len()).filter(|_| !leaves.is_empty()) {
            node.usage.is_root = entry.node.is_pinned.load(Relaxed);
        }
        let roots = NodeIds::from_slice(&operands);
        roots.iter().for_each(|&root| nodes[root].usage.is_root = true);
        Ok(Self { graph: Graph { nodes, may_have_faulted: false }, entries, roots, unchecked: Vec::new() })
    }

    /// Other threads may change the counts meanwhile. That can only alter what is stored, never a result.
    fn find_held(&mut self) {
        let nodes = &mut self.graph.nodes;
        let mut consumers: SmallVec<[usize; 16]> = smallvec::smallvec![0; nodes.len()];
        nodes.iter().flat_map(|node| &node.operands).for_each(|&operand| consumers[operand] += 1);
        for ((node, entry), consumers) in nodes.iter_mut().zip(&self.entries).zip(consumers) {
            node.usage.is_held = entry.stored().is_none() && Arc::strong_count(&entry.node) > 1 + consumers;
        }
    }

    fn bindings(&self, binding: Binding) -> &super::recipe::Bindings {
        let State::Lazy(recipe) = &self.entries[binding.node as usize].state else { unreachable!("it has a closure") };
        &recipe.bindings[binding.closure as usize]
    }

    pub fn param(&self, word: Word, turn: [u64; 3]) -> u64 {
        match word {
            Word::Fixed(word) => word,
            Word::Turn(which) => turn[which as usize],
            Word::Shifted(offset, node) => offset + self.entries[node as usize].shift as u64,
            Word::Bound(binding) => self.bindings(binding).params[binding.position as usize],
        }
    }

    pub fn site(&self, blame: Blame) -> Site {
        match blame {
            Blame::Operation(fault, node) => Site { fault, caller: self.entries[node].node.caller },
            Blame::Bound(binding) => self.bindings(binding).sites[binding.position as usize],
        }
    }

    /// Lets go of the snapshot's handles on the buffers of all but the roots.
    pub fn drop_buffers(&mut self) {
        for (entry, _) in self.entries.iter_mut().zip(&self.graph.nodes).filter(|(_, node)| !node.usage.is_root) {
            if let State::Stored(stored) = &mut entry.state {
                stored.columns.clear();
            }
        }
    }
}
