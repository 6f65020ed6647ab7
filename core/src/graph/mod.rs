//! The array graph: what a read asks for, in the user's own operations.
//!
//! It is plain data that prints, hashes and verifies, like the scalar IR. It has no buffers, host numbers or source
//! lines. Those are *bindings*, which a plan names by position, so the graph itself is the key of its plan.

mod op;
mod print;
mod time_loop;
mod verify;
mod view;

use std::sync::Arc;

pub use op::Parts;
pub(crate) use op::{Collision, Edge, Grid, Lines, Op, Order, Product, Ranks, Strays, Summation, Window};
use smallvec::SmallVec;
pub(crate) use time_loop::Loop;
pub use view::ALIGNMENT;
pub(crate) use view::{Axis, View};

use crate::scalar::Types;
use crate::trace::Routine;

/// The length of each axis.
pub(crate) type Axes = SmallVec<[usize; 4]>;

/// Positions in a list of nodes.
pub(crate) type NodeIds = SmallVec<[usize; 4]>;

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Graph {
    /// Producers come first.
    pub nodes: Vec<Node>,
    /// Whether a stored node may hold garbage, from a run that has not been checked for faults.
    pub may_have_faulted: bool,
}

/// An array. A reshape is no node: an operation takes its operands in row-major order, under shapes of its own.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Node {
    pub shape: Axes,
    /// One for each column.
    pub types: Types,
    pub op: Op,
    pub closures: Closures,
    /// The operation's inputs, and then the arrays that each closure has captured.
    pub operands: NodeIds,
    pub usage: Usage,
}

pub(crate) type Closures = SmallVec<[Code; 1]>;

/// A closure without its bindings, but with the number of each kind.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Code {
    pub routine: Arc<Routine>,
    pub params: usize,
    pub sites: usize,
    pub arrays: usize,
}

/// What the user does with a node, which decides whether it is worth storing.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Usage {
    /// Whether the read asks for it.
    pub is_root: bool,
    /// Whether something outside the graph refers to it, and so may want it again.
    pub is_held: bool,
    /// Whether an earlier read has computed it without storing it.
    pub was_computed: bool,
}

impl Node {
    pub fn len(&self) -> usize {
        product(&self.shape)
    }

    pub fn inputs(&self) -> &[usize] {
        let captured: usize = self.closures.iter().map(|code| code.arrays).sum();
        &self.operands[..self.operands.len() - captured]
    }

    /// The arrays that the closure at `position` has captured.
    pub fn captured(&self, position: usize) -> &[usize] {
        let later: usize = self.closures[position..].iter().map(|code| code.arrays).sum();
        &self.operands[self.operands.len() - later..][..self.closures[position].arrays]
    }
}

/// The number of elements in a shape. Beside an axis of length 0, the others may be of any length.
pub(crate) fn product(shape: &[usize]) -> usize {
    shape.iter().fold(1, |count, &len| count.wrapping_mul(len))
}
