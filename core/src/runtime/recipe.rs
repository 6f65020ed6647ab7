//! How a lazy node is computed: an operation of the graph, with its operands and its bindings.

use std::sync::Arc;

use smallvec::SmallVec;

use super::Node;
use super::time_loop::Body;
use crate::graph::{Closures, Code, Op};
use crate::trace::{Captures, Closure, Site};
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
    /// The first mistake made in a closure.
    mistake: Option<Error>,
}

/// The host numbers of a closure, and the lines that its faults blame.
#[derive(Clone)]
pub(crate) struct Bindings {
    pub params: Vec<u64>,
    pub sites: Vec<Site>,
}

impl Recipe {
    pub fn new(op: Op, inputs: &[&Arc<Node>]) -> Self {
        let mut operands = SmallVec::new();
        inputs.iter().for_each(|&input| operands.push(input.clone()));
        Self { op, closures: Closures::new(), operands, bindings: SmallVec::new(), body: None, mistake: None }
    }

    /// Adds the operation's next closure.
    pub fn with(mut self, Closure { routine, captures }: Closure) -> Self {
        let Captures { params, arrays, sites, error, .. } = captures;
        self.closures.push(Code { routine, params: params.len(), sites: sites.len(), arrays: arrays.len() });
        arrays.into_iter().for_each(|array| self.operands.push(Node::of_captured(array)));
        self.bindings.push(Bindings { params, sites });
        self.mistake = self.mistake.or(error);
        self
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
