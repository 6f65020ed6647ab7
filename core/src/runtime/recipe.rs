//! How a lazy node is computed: an operation of the graph, with its operands and its bindings.

use std::sync::Arc;

use smallvec::SmallVec;

use super::Node;
use super::time_loop::Body;
use crate::graph::{Closures, Code, Op};
use crate::trace::{Captured, Captures, Closure, Kept, Site};
use crate::{Error, Result};

#[derive(Clone)]
pub(crate) struct Recipe {
    pub op: Op,
    pub closures: Closures,
    /// The operation's inputs, and then the arrays that each closure has captured.
    pub operands: SmallVec<[Arc<Node>; 2]>,
    /// One for each closure.
    pub bindings: SmallVec<[Bindings; 1]>,
    /// The bindings of a loop.
    pub body: Option<Arc<Body>>,
    pub derivative: Derivative,
    /// The first mistake made in a closure.
    mistake: Option<Error>,
}

/// Maps the arrays that a node's closure has captured, the node and its slopes to the slopes of those arrays.
pub(crate) type Pullback = dyn Fn(&[Arc<Node>], &Arc<Node>, Arc<Node>) -> Vec<Arc<Node>> + Send + Sync;

/// What a derivative must know of a node, beyond its operation.
#[derive(Clone, Default)]
pub(crate) enum Derivative {
    #[default]
    Plain,
    /// None passes through it.
    Stopped,
    /// The rule that has made it treats it as a constant, but a derivative around that one does not.
    Held,
    /// It is a map that reads no element twice.
    Injective,
    /// It is a map that changes nothing, and has a rule for the arrays that it has captured.
    Custom(Arc<Pullback>),
}

/// The host numbers of a closure, and the lines that its faults blame.
#[derive(Clone)]
pub(crate) struct Bindings {
    pub params: Vec<u64>,
    pub sites: Vec<Site>,
    kept: Option<Kept>,
}

impl Recipe {
    pub fn new(op: Op, inputs: &[&Arc<Node>]) -> Self {
        let mut operands = SmallVec::new();
        inputs.iter().for_each(|&input| operands.push(input.clone()));
        let (closures, bindings, derivative) = Default::default();
        Self { op, closures, operands, bindings, body: None, derivative, mistake: None }
    }

    /// Adds the operation's next closure.
    pub fn with(mut self, Closure { routine, captures }: Closure) -> Self {
        let Captures { params, arrays, sites, error, kept, .. } = captures;
        self.closures.push(Code { routine, params: params.len(), sites: sites.len(), arrays: arrays.len() });
        arrays.into_iter().for_each(|array| self.operands.push(Node::of_captured(array)));
        self.bindings.push(Bindings { params, sites, kept });
        self.mistake = self.mistake.or(error);
        self
    }

    /// The operands that no closure has captured.
    pub fn inputs(&self) -> &[Arc<Node>] {
        &self.operands[..self.operands.len() - self.closures.iter().map(|code| code.arrays).sum::<usize>()]
    }

    /// The arrays that the closure at `position` has captured.
    pub fn captured(&self, position: usize) -> &[Arc<Node>] {
        let later: usize = self.closures[position..].iter().map(|code| code.arrays).sum();
        &self.operands[self.operands.len() - later..][..self.closures[position].arrays]
    }

    /// The inverse of [`with`](Self::with).
    pub fn closure(&self, position: usize) -> Closure {
        let Bindings { params, sites, kept } = self.bindings[position].clone();
        let arrays = self.captured(position).iter().map(|array| array.clone() as Captured).collect();
        let captures = Captures { params, sites, kept, arrays, ..Captures::default() };
        Closure { routine: self.closures[position].routine.clone(), captures }
    }

    /// The first mistake upstream or in a closure, or whatever `device` cannot do of it.
    pub(super) fn check(&self, device: &super::Device) -> Result<()> {
        for operand in &self.operands {
            operand.state.as_ref().map_err(Error::clone)?;
            device.require_same(&operand.device)?;
        }
        if self.closures.iter().any(|code| code.routine.uses_f64) {
            device.require_f64()?;
        }
        self.mistake.clone().map_or(Ok(()), Err)
    }
}
