//! Lowering: from the user's operations to [simple](Simple) ones, which the planner fuses.
//!
//! It runs when a plan is made, so it knows the shapes and the device, and its work is cached with the plan. It never
//! sees a host number of the user's, only the [`Binding`] that will give it.

mod anchored_sum;
mod builder;
mod contract;
mod exact_sum;
mod large_window;
mod lines;
mod merge_sort;
mod moves;
mod radix_select;
mod radix_sort;
mod rank;
mod scatter;
#[allow(missing_docs, reason = "the back ends' interface is not for users")]
mod simple;
mod tiles;
mod time_loop;
mod wanted;
mod window;

use std::ops::Range;

pub(crate) use anchored_sum::MAX_ANCHORED;
use builder::{Builder, Callee, Operand};
pub(crate) use contract::is_small_product;
pub(crate) use exact_sum::exact_sum_sorts;
pub use large_window::padded_shape;
pub use rank::sortable_row;
pub use simple::Blocks;
pub(crate) use simple::{Binding, Blame, Cells, Kind, Node, Simple, Turn, Word};
pub use tiles::PLACE;
pub(crate) use tiles::{Wiring, lower_tiled};

use crate::graph::{self, Collision, Graph, Op, Order};
use crate::trace;

/// What a lowering knows of its device.
#[derive(Clone, Copy)]
pub(crate) struct Target {
    /// In bytes.
    pub memory: usize,
    /// If its threads work in groups, as a GPU's do, the bytes that each shares.
    pub group_memory: Option<usize>,
}

impl Target {
    pub fn has_groups(self) -> bool {
        self.group_memory.is_some()
    }
}

/// `graph` in simple nodes.
pub(crate) fn lower(graph: &Graph, target: Target) -> Simple {
    let builder = Builder::new(graph.nodes.len(), target);
    let mut results: Vec<Operand> = Vec::with_capacity(graph.nodes.len());
    let wanted = wanted::positions(graph);
    for (number, node) in graph.nodes.iter().enumerate() {
        results.push(lower_node(&builder, node, number, &results, &wanted[number]));
    }
    Simple { nodes: builder.nodes.take(), results: results.iter().map(|result| result.id).collect() }
}

/// Lowers the `node` of this `number`. `results` has each earlier one.
fn lower_node(
    builder: &Builder,
    node: &graph::Node,
    number: usize,
    results: &[Operand],
    wanted: &Range<usize>,
) -> Operand {
    builder.origin.set(number);
    let first = builder.nodes.borrow().len();
    let inputs: smallvec::SmallVec<[&Operand; 4]> = node.inputs().iter().map(|&input| &results[input]).collect();
    let closures = (0..node.closures.len()).map(|position| Callee::of(node, number, position, results)).collect();
    // A read may be asked for inside `fast_math`.
    let mut result = trace::with_fast(false, || operation(builder, node, &inputs, closures, wanted));
    if result.id < first {
        result = builder.columns(result.len, &[&result], 0..result.types.len());
    }
    debug_assert!(result.len == node.len() && result.types == node.types, "{node} is lowered to another array");
    let nodes = &mut *builder.nodes.borrow_mut();
    nodes[first..].iter_mut().for_each(|part| part.usage.was_computed = node.usage.was_computed);
    nodes[result.id].usage = node.usage;
    result
}

/// The rule of each operation. Elements beyond those that are `wanted` may be anything.
fn operation(
    builder: &Builder,
    node: &graph::Node,
    inputs: &[&Operand],
    mut closures: Vec<Callee>,
    wanted: &Range<usize>,
) -> Operand {
    let (len, types) = (node.len(), &node.types[..]);
    match &node.op {
        Op::Stored => builder.push(Kind::Stored, len, types, &[], None),
        Op::Map => builder.push(Kind::Map, len, types, inputs, closures.pop()),
        Op::Columns(range) => builder.columns(len, inputs, range.clone()),
        Op::Pin => builder.columns(len, &[&moves::pinned(builder, inputs[0])], 0..types.len()),
        Op::View(view) => moves::view(builder, inputs[0], view),
        &Op::Concatenate { axis, split } => {
            moves::concatenate(builder, [inputs[0], inputs[1]], &node.shape, axis, split)
        }
        Op::Update(view) => moves::place(builder, inputs[0], &builder.positions(view), inputs[1]),
        &Op::Chunks(parts) => moves::chunks(builder, inputs[0], parts),
        &Op::Flatten(parts) => moves::flatten(builder, inputs[0], parts, types),
        Op::Window(window) if large_window::suits(builder, window, len) => {
            large_window::slide(builder, inputs[0], window, &closures)
        }
        Op::Window(window) => window::slide(builder, inputs[0], window, &closures),
        Op::Fold(lines) => lines::fold(builder, inputs, lines, closures.remove(0)),
        Op::Scan { lines, inclusive } => lines::scan(builder, inputs, lines, closures.remove(0), *inclusive),
        Op::Gather => scatter::gather(builder, inputs[0], inputs[1]),
        Op::Scatter(Collision::Fold) => scatter::fold_into(builder, inputs[0], inputs[1], inputs[2], &closures[0]),
        Op::Scatter(Collision::ExactSum) => exact_sum::add_into(builder, inputs[0], inputs[1], inputs[2]),
        Op::Scatter(Collision::AnchoredSum) => anchored_sum::add_into(builder, inputs[0], inputs[1], inputs[2]),
        Op::Scatter(Collision::KeepLast) => scatter::replace(builder, inputs[0], inputs[1], inputs[2]),
        Op::Scatter(Collision::Never) => moves::place(builder, inputs[0], inputs[1], inputs[2]),
        Op::Loop(_) => builder.push(Kind::Loop, len, types, inputs, None),
        Op::StepNumber => time_loop::number(builder, inputs[0]),
        Op::Stop => time_loop::stop(builder, inputs[0]),
        &Op::Count(strays) => scatter::count(builder, inputs[0], len, strays),
        Op::Filter => builder.push(Kind::Filter, len, types, inputs, None),
        Op::Sort(Order::Key) => rank::sort(builder, inputs[0], &closures[0], wanted.clone()),
        &Op::Rank { width, ref ranks } => rank::of_rows(builder, inputs[0], &closures[0], width, ranks),
        Op::Sort(Order::IsLess) => merge_sort::sort(builder, inputs[0], &closures[0]),
        &Op::Contract(product) => contract::contract(builder, [inputs[0], inputs[1]], product, closures.remove(0)),
        &Op::Collect { capacity, width } => {
            let lens = (0..types.len()).map(|column| if column < width { len * capacity } else { len }).collect();
            builder.push(Kind::Write(Cells::Uneven(lens)), len, types, inputs, closures.pop())
        }
    }
}
