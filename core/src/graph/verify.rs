//! Checks that a graph is well formed: each operation has the inputs and the closures that it states, and its result
//! follows from them.

use super::{Code, Collision, Edge, Graph, Lines, Node, Op, Order, Product, Ranks, View, Window, product};
use crate::ir::Ty;

/// The types of a closure's arguments, and of its results if the operation fixes them.
type Signature = (Vec<Ty>, Option<Vec<Ty>>);

impl Graph {
    /// Describes the first flaw, if there is one.
    pub fn verify(&self) -> Result<(), String> {
        for (number, node) in self.nodes.iter().enumerate() {
            let flaw = |flaw: &str| format!("a{number} {flaw}");
            if node.operands.iter().any(|&operand| operand >= number) {
                return Err(flaw("comes before an operand"));
            }
            let inputs: Vec<&Node> = node.inputs().iter().map(|&input| &self.nodes[input]).collect();
            let wanted = signatures(node, &inputs).ok_or_else(|| flaw("does not follow from its inputs"))?;
            let fits = |(code, (args, results)): (&Code, &Signature)| {
                let function = &code.routine.function;
                function.arg_types() == *args
                    && results.as_ref().is_none_or(|results| function.result_types() == *results)
            };
            if node.closures.len() != wanted.len() || !node.closures.iter().zip(&wanted).all(fits) {
                return Err(flaw("has the wrong closures"));
            }
        }
        Ok(())
    }
}

fn rule(inputs_fit: bool, closures: impl IntoIterator<Item = Signature>) -> Option<Vec<Signature>> {
    inputs_fit.then(|| closures.into_iter().collect())
}

fn lies_within(view: &View, len: usize) -> bool {
    view.bounds().is_none_or(|[least, greatest]| least >= 0 && greatest < len as i128)
}

/// The closures that `node` must have, if it follows from its `inputs`.
fn signatures(node: &Node, inputs: &[&Node]) -> Option<Vec<Signature>> {
    let (len, own) = (node.len(), node.types.to_vec());
    let columns: Vec<Ty> = inputs.iter().flat_map(|input| input.types.iter().copied()).collect();
    let has_my_types = |input: &Node| input.types == node.types;
    let is_like_me = |input: &Node| has_my_types(input) && input.len() == len;
    let are_positions = |input: &Node| matches!(input.types[..], [ty] if ty.is_integer());
    let are_as_long = inputs.iter().all(|input| input.len() == len);
    let indexed = |rank: usize, columns: &[Ty]| [&vec![Ty::U64; rank], columns].concat();
    let operator = (own.repeat(2), Some(own.clone()));
    match &node.op {
        Op::Stored => rule(inputs.is_empty(), []),
        Op::Map => rule(are_as_long, [(indexed(1, &columns), Some(own))]),
        Op::Collect { .. } => rule(are_as_long, [(indexed(1, &columns), Some(Vec::new()))]),
        // The columns of one input may have lengths of their own.
        Op::Columns(range) => rule(columns.get(range.clone()) == Some(&own) && (are_as_long || inputs.len() == 1), []),
        Op::View(view) => rule(
            matches!(inputs, [input] if has_my_types(input) && view.len() == len && lies_within(view, input.len())),
            [],
        ),
        &Op::Concatenate { axis, split } => {
            let fit = matches!(inputs, [a, b] if has_my_types(a) && has_my_types(b) && a.len() + b.len() == len);
            rule(fit && split <= node.shape[axis], [])
        }
        Op::Update(view) => {
            let fit = matches!(inputs, [base, values] if is_like_me(base) && has_my_types(values) && view.len() == values.len());
            rule(fit && lies_within(view, len), [])
        }
        Op::Chunks(parts) => rule(
            matches!(inputs, [input] if input.len() == len * parts.count) && own == columns.repeat(parts.count),
            [],
        ),
        Op::Flatten(parts) => rule(
            matches!(inputs, [input] if input.len() * parts.count == len) && columns == own.repeat(parts.count),
            [],
        ),
        Op::Window(Window { grid, edges, has_else }) => {
            let of_edge = |edge: &Edge| match edge {
                Edge::Values => Some((Vec::new(), Some(columns.repeat(2)))),
                Edge::Function => Some((vec![Ty::I64; edges.len()], Some(columns.clone()))),
                Edge::Periodic | Edge::Clamp | Edge::Mirror | Edge::Valid => None,
            };
            let of_cells = |count: usize| (indexed(edges.len(), &columns.repeat(count)), Some(own.clone()));
            let closures = [of_cells(grid.cells())].into_iter().chain(has_else.then(|| of_cells(1)));
            let fit = matches!(inputs, [input] if product(&grid.input_shape()) == input.len());
            rule(
                fit && product(&grid.shape) == len && edges.len() == node.shape.len(),
                closures.chain(edges.iter().filter_map(of_edge)),
            )
        }
        Op::Fold(Lines::Along { shape, axis }) => {
            let fit = matches!(inputs, [input] if has_my_types(input) && product(shape) == input.len());
            rule(fit && len.wrapping_mul(shape[*axis]) == product(shape), [operator])
        }
        Op::Fold(Lines::Segments) => rule(
            matches!(inputs, [input, offsets] if has_my_types(input) && are_positions(offsets) && offsets.len() == len + 1),
            [operator],
        ),
        Op::Scan { lines: Lines::Along { shape, .. }, .. } => {
            rule(matches!(inputs, [input] if is_like_me(input)) && product(shape) == len, [operator])
        }
        Op::Scan { lines: Lines::Segments, .. } => {
            rule(matches!(inputs, [input, offsets] if is_like_me(input) && are_positions(offsets)), [operator])
        }
        Op::Gather => rule(
            matches!(inputs, [input, places] if has_my_types(input) && are_positions(places) && places.len() == len),
            [],
        ),
        &Op::Scatter(collision) => {
            let [base, places, values] = inputs else { return None };
            let fit = is_like_me(base) && are_positions(places) && has_my_types(values) && places.len() == values.len();
            let is_summable = !matches!(collision, Collision::ExactSum | Collision::AnchoredSum)
                || matches!(own[..], [ty] if ty.is_float());
            rule(fit && is_summable, (collision == Collision::Fold).then_some(operator))
        }
        Op::Count(_) => rule(matches!(inputs, [places] if are_positions(places)) && own == [Ty::U64], []),
        Op::Filter => {
            rule(inputs.len() == 1 && [&[Ty::Bool], &own[..]].concat() == [&columns[..], &[Ty::U64]].concat(), [])
        }
        Op::Sort(order) => {
            let closure = if *order == Order::Key { (own, None) } else { (own.repeat(2), Some(vec![Ty::Bool])) };
            rule(matches!(inputs, [input] if is_like_me(input)), [closure])
        }
        &Op::Rank { width, ref ranks } => {
            let exist = match ranks {
                Ranks::At(ranks) => ranks.iter().all(|&rank| rank < width),
                _ => ranks.count(width) <= width,
            };
            let is_even = |input: &Node| input.len().wrapping_mul(ranks.count(width)) == len.wrapping_mul(width);
            rule(exist && matches!(inputs, [input] if has_my_types(input) && is_even(input)), [(own, None)])
        }
        Op::Loop(of) => {
            let nodes = &of.step.nodes;
            let are_alike = |(a, b): (&Node, &&Node)| a.types == b.types && a.len() == b.len();
            let state: Vec<Ty> = nodes[of.state()].iter().flat_map(|array| array.types.clone()).collect();
            let fit = nodes[1..].iter().zip(inputs).all(are_alike)
                && of.next.iter().map(|&next| &nodes[next]).zip(inputs).all(are_alike)
                && own == Vec::from_iter(state.into_iter().chain(of.stop.map(|_| Ty::U64)));
            rule(fit && of.step.verify().is_ok(), [])
        }
        Op::Pin => rule(matches!(inputs, [input] if is_like_me(input)), []),
        Op::StepNumber | Op::Stop => rule(matches!(inputs, [input] if is_like_me(input)) && len == 1, []),
        &Op::Contract(Product { batch, m, k, n, .. }) => {
            let [left, right] = inputs else { return None };
            let lens = [[batch, m, k], [batch, k, n], [batch, m, n]].map(|shape| product(&shape));
            rule(lens == [left.len(), right.len(), len], [([&own[..], &columns].concat(), Some(own))])
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::graph::Usage;

    fn node(len: usize, op: Op, operands: &[usize]) -> Node {
        let (shape, types) = ([len][..].into(), [Ty::F32][..].into());
        Node { shape, types, op, closures: Default::default(), operands: operands.into(), usage: Usage::default() }
    }

    #[test]
    fn each_kind_of_flaw_is_found() {
        let verdict = |last| Graph { nodes: vec![node(6, Op::Stored, &[]), last], may_have_faulted: false }.verify();
        let view = |offset| Op::View(View { offset, ..View::of(&[4]) });
        assert_eq!(verdict(node(4, view(2), &[0])), Ok(()));
        assert_eq!(verdict(node(4, view(3), &[0])), Err("a1 does not follow from its inputs".into()));
        assert_eq!(verdict(node(4, view(2), &[1])), Err("a1 comes before an operand".into()));
        assert_eq!(verdict(node(6, Op::Map, &[0])), Err("a1 has the wrong closures".into()));
    }
}
