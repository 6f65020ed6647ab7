//! The untyped graph behind arrays. A node has a flat length; shapes belong to the typed handles.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::device::{Buffer, Watch};
use crate::element::Types;
use crate::error::Caller;
use crate::trace::Closure;
use crate::{Device, Error, ErrorKind, Result};

pub(crate) struct Node {
    pub device: Device,
    pub len: usize,
    pub types: Types,
    pub caller: Caller,
    /// An error here is the first mistake made anywhere upstream.
    pub state: Result<Mutex<State>>,
    /// Whether an earlier read has computed the node without storing it.
    pub computed: AtomicBool,
}

/// A node starts lazy, unless it was uploaded, and may become stored, which lets go of its inputs.
#[derive(Clone)]
pub(crate) enum State {
    Lazy(Arc<Recipe>),
    Stored(Stored),
}

#[derive(Clone)]
pub(crate) struct Stored {
    pub columns: SmallVec<[Buffer; 2]>,
    /// Runs that led to this data and have not been checked for faults.
    pub watches: Vec<Arc<Watch>>,
}

pub(crate) struct Recipe {
    pub kind: Kind,
    /// Arrays that are read element by element. The closure may capture others and read them anywhere.
    pub inputs: SmallVec<[Arc<Node>; 2]>,
    pub closure: Closure,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    /// The closure maps the flat index and the inputs' columns to an element.
    Map,
    /// The closure is the operator. Its last parameters, one for each column, are `init`.
    Fold,
}

impl Node {
    pub fn new(device: &Device, len: usize, types: Types, caller: Caller, state: Result<State>) -> Self {
        let state = state.map(Mutex::new).map_err(|error| error.at(caller));
        Self { device: device.clone(), len, types, caller, state, computed: AtomicBool::new(false) }
    }

    /// A node that `recipe` computes, unless the recipe has a mistake or `check` found one.
    pub fn lazy(device: &Device, len: usize, types: Types, caller: Caller, recipe: Recipe, check: Result<()>) -> Self {
        let state = recipe.check(device).and(check).map(|()| State::Lazy(Arc::new(recipe)));
        Self::new(device, len, types, caller, state)
    }

    /// Moves the nodes that only this one keeps alive to `orphans`.
    fn release(&mut self, orphans: &mut Vec<Arc<Node>>) {
        if let Ok(state) = &mut self.state
            && let State::Lazy(recipe) = state.get_mut()
            && let Some(recipe) = Arc::get_mut(recipe)
        {
            let sources = recipe.inputs.drain(..).chain(recipe.closure.captures.arrays.drain(..));
            orphans.extend(sources);
        }
    }
}

/// A chain may be far deeper than the stack, so it is taken apart in a loop.
impl Drop for Node {
    fn drop(&mut self) {
        let mut orphans = Vec::new();
        self.release(&mut orphans);
        while let Some(node) = orphans.pop() {
            if let Some(mut node) = Arc::into_inner(node) {
                node.release(&mut orphans);
            }
        }
    }
}

impl Recipe {
    /// The nodes that the recipe refers to, with repeats.
    pub fn sources(&self) -> impl Iterator<Item = &Arc<Node>> {
        self.inputs.iter().chain(&self.closure.captures.arrays)
    }

    fn check(&self, device: &Device) -> Result<()> {
        for source in self.sources() {
            source.state.as_ref().map_err(Error::clone)?;
            same_device(device, &source.device)?;
        }
        if self.closure.routine.uses_f64 {
            device.require_f64()?;
        }
        self.closure.captures.error.clone().map_or(Ok(()), Err)
    }
}

pub(super) fn same_device(a: &Device, b: &Device) -> Result<()> {
    if a == b {
        return Ok(());
    }
    let cause = format!("one pipeline uses arrays on two devices, {a} and {b}; copy one with `to_vec` and `array`");
    Err(Error::new(ErrorKind::MixedDevices, cause))
}
