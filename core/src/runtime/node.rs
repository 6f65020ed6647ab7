//! The live nodes behind arrays, which are shared between threads and become stored as they are read.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::tape::Entry;
use super::{Columns, Device, FaultCell, Recipe};
use crate::Result;
use crate::error::Caller;
use crate::graph::{Axes, Op, product};
use crate::scalar::{Item, Types};
use crate::trace::{self, Captured, Handle};

pub(crate) struct Node {
    pub device: Device,
    /// That with which it was made. An array may show it under another.
    pub shape: Axes,
    pub len: usize,
    pub types: Types,
    pub caller: Caller,
    /// Whether it has come from an operation that is [uneven](crate::graph::Op::is_uneven).
    pub is_uneven: bool,
    /// An error here is the first mistake made anywhere upstream.
    pub state: Result<Mutex<State>>,
    /// Whether an earlier read has computed the node without storing it.
    pub computed: AtomicBool,
    /// In the step of a loop, whether it is to be stored. For a stand-in, whether its step is still being traced.
    pub is_pinned: AtomicBool,
    /// If it only stands for the input of a prepared pipeline or of a loop's step, why it cannot be read.
    pub stand_in: Option<&'static str>,
    /// Whether it is a stand-in or depends on one.
    pub lacks_data: bool,
    /// The derivatives that were being taken through it when it was made.
    pub(super) entries: Vec<Entry>,
}

/// A node, and how it is made if that is of interest.
pub(crate) type Made = (Arc<Node>, Option<Arc<Recipe>>);

/// A node starts lazy, unless it was uploaded, and may become stored, which lets go of its inputs.
#[derive(Clone)]
pub(crate) enum State {
    Lazy(Arc<Recipe>),
    Stored(Stored),
}

#[derive(Clone)]
pub(crate) struct Stored {
    pub columns: Columns,
    /// Runs that led to this data and have not been checked for faults.
    pub unchecked: Vec<Arc<FaultCell>>,
}

impl Node {
    pub fn new(device: &Device, shape: &[usize], types: Types, caller: Caller, state: Result<State>) -> Self {
        Self {
            device: device.clone(),
            shape: Axes::from_slice(shape),
            len: product(shape),
            types,
            caller,
            is_uneven: false,
            state: state.map(Mutex::new).map_err(|error| error.at(caller)),
            computed: AtomicBool::new(false),
            is_pinned: AtomicBool::new(false),
            stand_in: None,
            lacks_data: false,
            entries: Vec::new(),
        }
    }

    /// A node that `recipe` computes, unless the recipe has a mistake or `check` found one.
    pub fn lazy(
        device: &Device,
        shape: &[usize],
        types: Types,
        caller: Caller,
        recipe: Recipe,
        check: Result<()>,
    ) -> Self {
        let is_uneven = recipe.op.is_uneven();
        let lacks_data = recipe.operands.iter().any(|operand| operand.lacks_data);
        let recipe = recipe.check(device).and(check).map(|()| Arc::new(recipe));
        let entries = recipe.as_ref().map_or(Vec::new(), |recipe| Entry::all_for(recipe, &types));
        let mut node = Self::new(device, shape, types, caller, recipe.map(State::Lazy));
        node.entries = entries;
        node.is_uneven = is_uneven;
        node.lacks_data = lacks_data;
        node
    }

    /// A node without data. Reading it is an error with this `cause`.
    pub fn stand_in(device: &Device, shape: &[usize], types: Types, caller: Caller, cause: &'static str) -> Arc<Self> {
        let mut node = Self::lazy(device, shape, types, caller, Recipe::new(Op::Stored, &[]), Ok(()));
        (node.stand_in, node.lacks_data) = (Some(cause), true);
        Arc::new(node)
    }

    pub fn recipe(&self) -> Option<Arc<Recipe>> {
        match &*self.state.as_ref().ok()?.lock() {
            State::Lazy(recipe) => Some(recipe.clone()),
            State::Stored(_) => None,
        }
    }

    /// `roots` and all that they depend on, each with its recipe if it is lazy.
    pub fn producers_first(roots: &[&Arc<Self>]) -> Vec<Made> {
        Self::producers_by(roots, Self::recipe)
    }

    /// The same, as far as `recipe_of` gives recipes.
    pub fn producers_by(roots: &[&Arc<Self>], recipe_of: impl Fn(&Self) -> Option<Arc<Recipe>>) -> Vec<Made> {
        let (mut order, mut seen) = (Vec::new(), FxHashSet::default());
        // A node comes up a second time, with its recipe, once its operands are done.
        let mut pending = Vec::from_iter(roots.iter().rev().map(|&root| (root.clone(), None)));
        while let Some((node, recipe)) = pending.pop() {
            if recipe.is_some() {
                order.push((node, recipe));
            } else if seen.insert(Arc::as_ptr(&node)) {
                let Some(recipe) = recipe_of(&node) else {
                    order.push((node, None));
                    continue;
                };
                pending.push((node, Some(recipe.clone())));
                pending.extend(recipe.operands.iter().rev().map(|operand| (operand.clone(), None)));
            }
        }
        order
    }

    /// A node like this one, for the line `caller`. Its `recipe` takes any of the `copies` in place of their originals.
    pub fn copied(&self, recipe: &Recipe, copies: &FxHashMap<*const Self, Arc<Self>>, caller: Caller) -> Arc<Self> {
        let mut recipe = recipe.clone();
        for operand in &mut recipe.operands {
            *operand = copies.get(&Arc::as_ptr(operand)).unwrap_or(operand).clone();
        }
        let copy = Self::lazy(&self.device, &self.shape, self.types.clone(), caller, recipe, Ok(()));
        copy.is_pinned.store(self.is_pinned.load(Relaxed), Relaxed);
        Arc::new(copy)
    }

    /// If the node is part of a step that is being traced, has each step store it, and returns true.
    pub fn pin(self: &Arc<Self>) -> bool {
        let is_open = |node: &Self| node.stand_in.is_some() && node.is_pinned.load(Relaxed);
        let is_in_step = self.lacks_data && Self::producers_first(&[self]).iter().any(|(node, _)| is_open(node));
        if is_in_step && self.stand_in.is_none() {
            self.is_pinned.store(true, Relaxed);
        }
        is_in_step
    }

    /// The node that a closure of the user's has read.
    pub fn of_captured(array: Captured) -> Arc<Self> {
        array.downcast().expect("a user's closure reads only nodes")
    }

    /// Inside a closure, the columns at `index`, which must be in bounds.
    #[track_caller]
    pub fn at(self: &Arc<Self>, index: Handle) -> Item {
        trace::read(self.clone(), &self.types, index)
    }

    /// Whether the node may be stored where that only saves work.
    pub fn is_affordable(&self) -> bool {
        let bytes = self.len.saturating_mul(self.types.iter().map(|ty| ty.size()).sum());
        crate::plan::is_affordable(bytes, self.device.memory())
    }

    /// Whether the node is lazy, and depends on nothing but its index.
    pub fn is_source(&self) -> bool {
        let is_source = |state: &State| matches!(state, State::Lazy(recipe) if recipe.operands.is_empty());
        self.stand_in.is_none() && self.state.as_ref().is_ok_and(|state| is_source(&state.lock()))
    }

    pub fn is_stored(&self) -> bool {
        self.state.as_ref().is_ok_and(|state| matches!(*state.lock(), State::Stored(_)))
    }

    /// Moves the nodes that only this one keeps alive to `orphans`.
    fn release(&mut self, orphans: &mut SmallVec<[Arc<Node>; 4]>) {
        if let Ok(state) = &mut self.state
            && let State::Lazy(recipe) = state.get_mut()
            && let Some(recipe) = Arc::get_mut(recipe)
        {
            while let Some(operand) = recipe.operands.pop() {
                orphans.push(operand);
            }
        }
    }
}

/// A chain may be far deeper than the stack, so it is taken apart in a loop.
impl Drop for Node {
    fn drop(&mut self) {
        let mut orphans = SmallVec::new();
        self.release(&mut orphans);
        while let Some(node) = orphans.pop() {
            if let Some(mut node) = Arc::into_inner(node) {
                node.release(&mut orphans);
            }
        }
    }
}
