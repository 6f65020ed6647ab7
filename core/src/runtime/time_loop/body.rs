//! Cuts a loop's step out of the live nodes that its closure has made.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;

use crate::Result;
use crate::error::Caller;
use crate::graph::{Loop, Op};
use crate::ir::Ty;
use crate::runtime::snapshot::Snapshot;
use crate::runtime::{Device, Made, Node, Recipe, State};

const NO_DATA: &str = "the step of a loop is traced once, so its arrays have no data, and nothing can read or \
    filter them. A closure gets a number with `val()`. To record or to stop, use `evolve_recording` or `evolve_until`, or else a `for` loop";

/// A fixed map of no stored array is computed again in each step, if it takes no more work than this.
const WORK_TO_REPEAT: u64 = 32;

/// The bindings of a loop.
pub(crate) struct Body {
    /// Its nodes depend only on stand-ins, so they keep no array alive.
    pub(in crate::runtime) snapshot: Snapshot,
    pub count: Count,
}

impl Body {
    /// The nodes of the step, in the order of its graph. Only the stand-ins have no recipe.
    pub fn nodes(&self) -> Vec<Made> {
        let recipe = |state: &State| if let State::Lazy(recipe) = state { Some(recipe.clone()) } else { None };
        self.snapshot.entries.iter().map(|entry| (entry.node.clone(), recipe(&entry.state))).collect()
    }
}

/// How many steps a loop takes, and how they count among the user's: each may be several of those.
#[derive(Clone, Copy)]
pub(crate) struct Count {
    pub steps: usize,
    pub first: usize,
    pub stride: usize,
    pub total: usize,
}

impl Count {
    pub fn plain(steps: usize) -> Self {
        Self { steps, first: 0, stride: 1, total: steps }
    }
}

/// What a step is given in place of arrays.
pub(crate) struct StandIns {
    pub number: Arc<Node>,
    /// The clock, and one for each array of the state.
    leaves: Vec<Arc<Node>>,
    caller: Caller,
    /// Whether the step's nodes take the line of the loop.
    pub hides_lines: bool,
}

#[derive(Clone, Copy, PartialEq, PartialOrd, Ord, Eq)]
enum Role {
    /// It follows cheaply from its index alone.
    Generated,
    /// It is the same in every step.
    Fixed,
    Varying,
}

impl Drop for StandIns {
    fn drop(&mut self) {
        self.leaves.iter().for_each(|leaf| leaf.is_pinned.store(false, Relaxed));
    }
}

impl StandIns {
    pub fn new(device: &Device, caller: Caller) -> Self {
        let clock = Node::stand_in(device, &[], [Ty::U64][..].into(), caller, NO_DATA);
        clock.is_pinned.store(true, Relaxed);
        let recipe = Recipe::new(Op::StepNumber, &[&clock]);
        let number = Arc::new(Node::lazy(device, &[], clock.types.clone(), caller, recipe, Ok(())));
        Self { number, leaves: vec![clock], caller, hides_lines: false }
    }

    /// One for the next array of the state.
    pub fn add(&mut self, like: &Node) -> Arc<Node> {
        let leaf = Node::stand_in(&like.device, &like.shape, like.types.clone(), self.caller, NO_DATA);
        leaf.is_pinned.store(true, Relaxed);
        self.leaves.push(leaf.clone());
        leaf
    }

    /// The recipe of the loop from `state`, whose step gives `next` and `is_done`.
    pub fn into_loop(
        mut self,
        state: &[Arc<Node>],
        next: &[Arc<Node>],
        is_done: Option<&Arc<Node>>,
        count: Count,
    ) -> Result<Recipe> {
        let (device, caller) = (self.number.device.clone(), self.caller);
        let stop = is_done.map(|is_done| {
            Arc::new(Node::lazy(&device, &[], is_done.types.clone(), caller, Recipe::new(Op::Stop, &[is_done]), Ok(())))
        });
        let roots = Vec::from_iter(next.iter().chain(&stop));
        for node in state.iter().chain(roots.iter().copied()) {
            node.state.as_ref().map_err(Clone::clone)?;
            device.require_same(&node.device)?;
        }
        let (roots, fixed) = self.copies(&roots);
        let snapshot = Snapshot::of_step(&self.leaves, &Vec::from_iter(&roots))?;
        let (next, stop) = snapshot.roots.split_at(next.len());
        let of = Loop { step: snapshot.graph.clone(), next: next.into(), stop: stop.first().copied() };
        let mut recipe = Recipe::new(Op::Loop(Arc::new(of)), &Vec::from_iter(state.iter().chain(&fixed)));
        recipe.body = Some(Arc::new(Body { snapshot, count }));
        Ok(recipe)
    }

    /// Copies of `roots` that have a new stand-in for each fixed array, and those arrays. They are stored before the loop.
    fn copies(&mut self, roots: &[&Arc<Node>]) -> (Vec<Arc<Node>>, Vec<Arc<Node>>) {
        let mut roles = FxHashMap::from_iter(self.leaves.iter().map(|leaf| (Arc::as_ptr(leaf), Role::Varying)));
        // What a derivative is taken by must remain an operand.
        let order = Node::producers_by(roots, |node| node.recipe().filter(|_| !node.is_variable()));
        for (node, recipe) in &order {
            let role = recipe.as_ref().map_or(Role::Fixed, |recipe| {
                let work: u64 = recipe.closures.iter().map(|code| code.routine.cost.work).sum();
                let is_cheap = recipe.operands.is_empty() || work <= WORK_TO_REPEAT;
                let is_map = matches!(recipe.op, Op::Map | Op::Columns(_) | Op::View(_));
                let own = if is_map && is_cheap && node.stand_in.is_none() { Role::Generated } else { Role::Fixed };
                recipe.operands.iter().map(|operand| roles[&Arc::as_ptr(operand)]).fold(own, Role::max)
            });
            roles.entry(Arc::as_ptr(node)).or_insert(role);
        }
        let is_copied = |node: &Arc<Node>, recipe: &Recipe| match (roles[&Arc::as_ptr(node)], &recipe.op) {
            (Role::Generated | Role::Varying, _) => true,
            (_, Op::Columns(_)) => !recipe.operands.iter().any(|operand| operand.is_uneven),
            (_, Op::View(view)) => view.repeats() || recipe.operands[0].is_stored() || !node.is_affordable(),
            (_, Op::Map) => !node.is_affordable() && node.stand_in.is_none(),
            _ => false,
        };
        let mut is_wanted = rustc_hash::FxHashSet::from_iter(roots.iter().map(|&root| Arc::as_ptr(root)));
        let mut wanted = Vec::new();
        for (node, recipe) in order.iter().rev() {
            if is_wanted.contains(&Arc::as_ptr(node)) {
                let recipe = recipe.as_ref().filter(|recipe| is_copied(node, recipe));
                is_wanted.extend(recipe.iter().flat_map(|recipe| &recipe.operands).map(Arc::as_ptr));
                wanted.push((node, recipe));
            }
        }
        let mut copies = FxHashMap::from_iter(self.leaves.iter().map(|leaf| (Arc::as_ptr(leaf), leaf.clone())));
        let mut fixed = Vec::new();
        for (node, recipe) in wanted.into_iter().rev() {
            let copy = match recipe {
                _ if copies.contains_key(&Arc::as_ptr(node)) => continue,
                Some(recipe) => node.copied(recipe, &copies, if self.hides_lines { self.caller } else { node.caller }),
                None => {
                    fixed.push(node.clone());
                    self.add(node)
                }
            };
            copies.insert(Arc::as_ptr(node), copy);
        }
        (roots.iter().map(|&root| copies[&Arc::as_ptr(root)].clone()).collect(), fixed)
    }
}
