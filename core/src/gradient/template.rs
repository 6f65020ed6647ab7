//! The step of a loop, as nodes that can be repeated on other arrays.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::build::pointer;
use crate::graph::{Loop, Op};
use crate::runtime::{Made, Node, Recipe};

/// The nodes of a step, which depend on its stand-ins alone.
pub(super) struct Template {
    pub steps: Vec<Made>,
    /// The node of the step's number, if it uses that.
    pub number: Option<Arc<Node>>,
    /// The stand-ins of the state, and of the arrays that the step only reads.
    pub state: Vec<Arc<Node>>,
    pub fixed: Vec<Arc<Node>>,
    pub next: Vec<Arc<Node>>,
    pub is_done: Option<Arc<Node>>,
    /// The most steps that the loop takes.
    pub count: usize,
}

impl Template {
    pub fn of(recipe: &Recipe, of: &Loop) -> Self {
        let body = recipe.body.as_ref().expect("a loop has a body");
        let steps = body.nodes();
        let node = |position: usize| steps[position].0.clone();
        Self {
            number: of.step.nodes.iter().position(|node| node.op == Op::StepNumber).map(node),
            state: of.state().map(node).collect(),
            fixed: (of.state().end..=recipe.operands.len()).map(node).collect(),
            next: of.next.iter().copied().map(node).collect(),
            is_done: of.stop.map(|stop| node(of.step.nodes[stop].operands[0])),
            count: body.count.steps,
            steps,
        }
    }
}

/// What `results` become where the first of each of `pairs` is replaced by the second. Those must be all their stand-ins.
pub(super) fn replaced<'a>(
    results: &[Arc<Node>],
    pairs: impl IntoIterator<Item = (&'a Arc<Node>, &'a Arc<Node>)>,
) -> Vec<Arc<Node>> {
    let mut copies = FxHashMap::from_iter(pairs.into_iter().map(|(old, new)| (pointer(old), new.clone())));
    let is_open = |node: &Node| node.lacks_data && !copies.contains_key(&std::ptr::from_ref(node));
    for (node, recipe) in Node::producers_by(&Vec::from_iter(results), |node| node.recipe().filter(|_| is_open(node))) {
        if let Some(recipe) =
            recipe.filter(|recipe| recipe.operands.iter().any(|own| copies.contains_key(&pointer(own))))
        {
            copies.insert(pointer(&node), node.copied(&recipe, &copies, node.caller));
        }
    }
    results.iter().map(|result| copies.get(&pointer(result)).unwrap_or(result).clone()).collect()
}
