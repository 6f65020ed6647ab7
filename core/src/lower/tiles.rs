//! A step that only maps and slides windows over one grid, as one closure of a cell. A back end can then keep a tile of the grid
//! on the chip for several steps.
//!
//! The tile lies on the grid as on a torus. So a window is given the cells at its own offsets, and near an edge that does not
//! wrap it picks among those.

use std::sync::Arc;

use super::builder::{Builder, Callee, Operand, Usize};
use super::simple::{Kind, Simple};
use super::{Target, lower_node, moves, window};
use crate::graph::{Axis, Edge, Loop, Node, Op, View, product};
use crate::ir::{Binary, Ty};
use crate::scalar::{Item, Types};
use crate::trace::{self, Handle};
use crate::{Val, lit};

const CLOCK: usize = 0;
const MAX_WINDOW_CELLS: usize = 64;
const MAX_NODES: usize = 256;
/// Positions in the grid and around it fit in 32 bits.
const MAX_CELLS: usize = 1 << 30;

/// What the closure of a step takes and gives.
///
/// Its arguments are whether no window crosses an edge, the cell's flat index and its three positions, the *fields*, and the
/// cells of each window. Its results are the next fields, and what each window slides over.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Wiring {
    /// For each field, whether it is the same in all cells. The first `kept` are the next state, and then any `stop` and the
    /// count of steps.
    pub is_uniform: Vec<bool>,
    pub kept: usize,
    pub stop: Option<usize>,
    /// The columns and the radius of each window.
    pub windows: Vec<(usize, [u32; 3])>,
    /// On each axis, how far from an end it matters that it is one, and whether any window wraps around.
    pub margin: [u32; 3],
    pub wraps: [bool; 3],
}

/// The arguments before a step's fields, and before a sweep's cells.
pub const PLACE: [Ty; 5] = [Ty::Bool, Ty::U64, Ty::U64, Ty::U64, Ty::U64];

/// The shape of the grid, if every node that `varies` is a single element, or suits a tile.
fn grid_of(of: &Loop, varies: &[bool]) -> Option<[usize; 3]> {
    let nodes = &of.step.nodes;
    let varying = || nodes.iter().zip(varies).filter_map(|(node, &varies)| varies.then_some(node));
    let len = varying().map(Node::len).max().filter(|&len| len <= MAX_CELLS && nodes.len() <= MAX_NODES)?;
    let shape_of = |node: &Node| if let Op::Window(window) = &node.op { Some(window.grid.shape) } else { None };
    let shape = varying().find_map(shape_of).unwrap_or([1, 1, len]);
    let suits = |node: &Node| {
        let reads_cells =
            node.operands[node.inputs().len()..].iter().any(|&array| varies[array] && nodes[array].len() > 1);
        let is_local = match &node.op {
            Op::Stored | Op::Map | Op::StepNumber | Op::Stop | Op::Columns(_) => true,
            Op::View(_) => nodes[node.operands[0]].len() == 1,
            Op::Window(window) => {
                let grid = window.grid;
                grid.shape == shape && grid.trim == [0; 3] && grid.cells() <= MAX_WINDOW_CELLS && node.len() > 1
            }
            _ => false,
        };
        is_local && !reads_cells && [1, len].contains(&node.len())
    };
    let has_state = of.state().all(|array| !nodes[array].types.is_empty()) && len == product(&shape);
    (has_state && varying().all(suits) && of.next.iter().all(|&next| varies[next])).then_some(shape)
}

/// The step of a loop as a node that takes several, if it has that form. The results are the next state, and then any stop and
/// the count of steps.
pub(crate) fn lower_tiled(of: &Loop, target: Target) -> Option<Simple> {
    let (nodes, varies) = (&of.step.nodes, of.varying());
    let shape = grid_of(of, &varies)?;
    let (len, builder) = (product(&shape), Builder::new(nodes.len(), target));
    let mut operands: Vec<Operand> = Vec::new();
    for (number, node) in nodes.iter().enumerate() {
        let is_plain = !varies[number] || matches!(node.op, Op::Stored | Op::StepNumber);
        let lowered = || lower_node(&builder, node, number, &operands, &(0..node.len()));
        operands.push(if is_plain { lowered() } else { builder.turns(0) });
    }

    // The nodes that a tile holds. The clock is not wanted there, so it stands for the count.
    let numbered = nodes.iter().position(|node| node.op == Op::StepNumber);
    let mut held: Vec<usize> =
        of.state().chain(of.stop.into_iter().flat_map(|stop| [stop, CLOCK])).chain(numbered).collect();
    for node in nodes.iter().zip(&varies).filter_map(|(node, &varies)| varies.then_some(node)) {
        for &input in node.inputs().iter().filter(|&&input| !varies[input]) {
            held.extend((!held.contains(&input)).then_some(input));
        }
    }
    builder.origin.set(of.next[0]);
    let field = |&node: &usize| match &operands[node] {
        _ if Some(node) == of.stop || node == CLOCK => builder.map(len, &[], |_, _| trace::zeros(&nodes[node].types)),
        operand if operand.len == len => operand.clone(),
        operand => moves::view(&builder, operand, &View::new(0, [Axis { len, stride: 0 }])),
    };
    let fields = Vec::from_iter(held.iter().map(field));
    let types: Types = fields.iter().flat_map(|field| field.types.clone()).collect();
    let fields = builder.columns(len, &Vec::from_iter(&fields), 0..types.len());

    let windows = Vec::from_iter(nodes.iter().zip(&varies).filter_map(|(node, &varies)| match &node.op {
        Op::Window(window) if varies => Some((window, &nodes[node.operands[0]].types)),
        _ => None,
    }));
    let cells = windows.iter().flat_map(|(window, types)| types.repeat(window.grid.cells()));
    let arg_types = Vec::from_iter(PLACE.into_iter().chain(types.iter().copied()).chain(cells));
    let step = Step { builder: &builder, of, varies: &varies, operands: &operands, held: &held };
    let callee = trace::with_fast(false, || builder.trace(&arg_types, &mut |args| step.trace(args)));

    let along = |axis: usize, is_wanted: fn(Edge) -> bool| {
        let edges = windows.iter().filter_map(|(window, _)| {
            let edge = *window.edges.get((axis + window.edges.len()).checked_sub(3)?)?;
            is_wanted(edge).then_some(window.grid.radius[axis])
        });
        edges.max().unwrap_or(0)
    };
    let results = &held[..of.next.len() + 2 * of.stop.iter().len()];
    let lens = |arrays: &[usize]| {
        Vec::from_iter(arrays.iter().flat_map(|&array| vec![nodes[array].len(); nodes[array].types.len()]))
    };
    let wiring = Wiring {
        is_uniform: lens(&held).into_iter().map(|len| len == 1).collect(),
        kept: lens(results).len(),
        stop: of.stop.map(|_| lens(results).len() - 2),
        windows: windows.iter().map(|(window, types)| (types.len(), window.grid.radius)).collect(),
        margin: [0, 1, 2].map(|axis| along(axis, |edge| edge != Edge::Periodic)),
        wraps: [0, 1, 2].map(|axis| along(axis, |edge| edge == Edge::Periodic) > 0),
    };
    let kept = &types[..wiring.kept];
    let kind = Kind::Steps { wiring: Arc::new(wiring), shape, lens: lens(results) };
    let (all, mut end) = (builder.push(kind, len, kept, &[&fields], Some(callee)), 0);
    let result = |&array: &usize| {
        end += nodes[array].types.len();
        builder.columns(nodes[array].len(), &[&all], end - nodes[array].types.len()..end).id
    };
    let (results, mut nodes) = (Vec::from_iter(results.iter().map(result)), builder.nodes.take());
    nodes.iter_mut().for_each(|node| node.usage.is_root = false);
    results.iter().for_each(|&result| nodes[result].usage.is_root = true);
    Some(Simple { nodes, results })
}

struct Step<'a> {
    builder: &'a Builder,
    of: &'a Loop,
    varies: &'a [bool],
    /// One for each node, which means something if that is fixed.
    operands: &'a [Operand],
    held: &'a [usize],
}

impl Step<'_> {
    /// The closure that a [`Wiring`] describes.
    fn trace(&self, args: &[Handle]) -> Item {
        let (Self { builder, of, .. }, nodes) = (self, &self.of.step.nodes);
        let (place, mut args) = args.split_at(PLACE.len());
        let mut take = |count: usize| args.split_off(..count).expect("the arguments are counted");
        let mut values: Vec<Option<Item>> = vec![None; nodes.len()];
        self.held.iter().for_each(|&array| values[array] = Some(take(nodes[array].types.len()).to_vec()));
        let mut slid_over = Item::new();
        for (number, node) in nodes.iter().enumerate().filter(|&(number, _)| self.varies[number]) {
            builder.origin.set(number);
            let known = |&array: &usize| values[array].clone().filter(|_| self.varies[array]);
            let closure = |position: usize| {
                let known = Vec::from_iter(node.captured(position).iter().map(known));
                builder.import_knowing(&Callee::of(node, number, position, self.operands), known)
            };
            let closures = Vec::from_iter((0..node.closures.len()).map(closure));
            let inputs: Item = node.inputs().iter().flat_map(|&input| values[input].clone()).flatten().collect();
            let value = match &node.op {
                Op::Stored | Op::StepNumber => continue,
                Op::Columns(range) => inputs[range.clone()].to_vec(),
                Op::View(_) | Op::Stop => inputs,
                Op::Window(of_window) => {
                    let grid = of_window.grid;
                    let cells = take(inputs.len() * grid.cells());
                    let centre = Vec::from_iter(place[2..].iter().map(|&position| Usize::from_handle(position).cast()));
                    let own = &centre[3 - of_window.edges.len()..];
                    // A branch in each cell costs more than the few results that are not wanted.
                    let are_total = node.closures.iter().all(|closure| closure.routine.cost.is_total());
                    let value =
                        window::on_torus(of_window, &closures, Val::from_handle(place[0]), own, cells, are_total);
                    // What has been handed round is not computed again.
                    let middle = &cells[grid.cells() / 2 * inputs.len()..];
                    for handle in values.iter_mut().flatten().flatten() {
                        *handle =
                            inputs.iter().position(|input| input.id() == handle.id()).map_or(*handle, |k| middle[k]);
                    }
                    slid_over.extend(inputs);
                    value
                }
                _ => {
                    let flat = if node.len() == 1 { lit(0usize).handle() } else { place[1] };
                    closures[0](&[vec![flat], inputs].concat())
                }
            };
            values[number] = Some(value);
        }
        let next = |(position, &array): (usize, &usize)| {
            let value = values[*of.next.get(position).unwrap_or(&array)].clone().expect("it is held, or varies");
            if array == CLOCK || nodes[array].op == Op::StepNumber {
                vec![value[0].binary(Binary::Add, trace::constant(Ty::U64, 1))]
            } else {
                value
            }
        };
        self.held.iter().enumerate().flat_map(next).chain(slid_over).collect()
    }
}
