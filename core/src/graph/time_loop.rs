//! Loops over arrays, whose step is a graph of its own.

use std::fmt;
use std::ops::Range;

use super::{Graph, NodeIds};

/// A loop without its number of steps, which is a binding.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Loop {
    /// Its stored nodes come first: the *clock*, which holds a recent step's number, and then the loop's inputs.
    pub step: Graph,
    /// The arrays of the next state.
    pub next: NodeIds,
    /// The node that says whether the loop ends with this step.
    pub stop: Option<usize>,
}

impl Loop {
    /// The arrays of the state that a step starts from.
    pub fn state(&self) -> Range<usize> {
        1..1 + self.next.len()
    }

    /// For each node, whether it may differ from step to step.
    pub fn varying(&self) -> Vec<bool> {
        let mut varies = Vec::with_capacity(self.step.nodes.len());
        for (number, node) in self.step.nodes.iter().enumerate() {
            varies.push(number < self.state().end || node.operands.iter().any(|&operand| varies[operand]));
        }
        varies
    }
}

impl fmt::Debug for Loop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.step)
    }
}
