//! Forward mode: makes a *tangent* for each node that depends on the variables, with a column for each of its floats.
//!
//! An operation that is linear is applied to the tangents. Any other is applied to values and tangents side by side, with closures
//! that are differentiated.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::backward::Step;
use super::build::{at, floats, indexed, init_of, operator, pointer};
use super::contraction::Contraction;
use super::fold::{plain_operation, sharing_ties};
use super::template::{Template, replaced};
use super::terms::Slopes;
use super::{Recorded, between, check_rules, moves};
use crate::Result;
use crate::array::Origin;
use crate::autodiff::{Memory, differentiate_with};
use crate::graph::{Collision, Lines, Loop, Op, Summation};
use crate::ir::{Binary, Ty, Unary};
use crate::runtime::{Derivative, Made, Node, Recipe};
use crate::scalar::Item;
use crate::trace::{self, Closure, Handle, Lambda};

#[derive(Default)]
pub(super) struct Forward {
    /// Each node is held, so that no other can take its address. One that is uneven has a tangent for each of its floats.
    tangents: FxHashMap<*const Node, (Arc<Node>, Vec<Arc<Node>>)>,
}

fn float_types(types: &[Ty]) -> Vec<Ty> {
    at(types, &floats(types))
}

/// Elements of these `types` one after another, each followed by its tangents: the values, and a tangent for each of those.
fn apart<'a>(mut duals: &[Handle], types: impl IntoIterator<Item = (&'a [Ty], bool)>) -> [Item; 2] {
    let (mut values, mut tangents) = (Item::new(), Item::new());
    for (types, has_tangents) in types {
        values.extend(duals.split_off(..types.len()).expect("they are counted"));
        let tangent = |&ty: &Ty| {
            (has_tangents && ty.is_float())
                .then(|| duals.split_off_first().copied())
                .flatten()
                .unwrap_or(trace::constant(ty, 0))
        };
        tangents.extend(types.iter().map(tangent));
    }
    [values, tangents]
}

fn only_floats(item: &[Handle]) -> Item {
    item.iter().copied().filter(|value| value.ty().is_float()).collect()
}

impl Forward {
    pub fn set(&mut self, node: &Arc<Node>, tangent: Arc<Node>) {
        if !tangent.types.is_empty() {
            self.tangents.insert(pointer(node), (node.clone(), vec![tangent]));
        }
    }

    fn get(&self, node: &Arc<Node>) -> Option<&Arc<Node>> {
        self.tangents.get(&pointer(node)).map(|(_, tangents)| &tangents[0])
    }

    pub fn slopes(&self, node: &Arc<Node>) -> Option<Slopes> {
        Some(Slopes { node: self.get(node)?.clone(), columns: floats(&node.types) })
    }

    fn get_or_zero(&self, origin: Origin, node: &Arc<Node>) -> Arc<Node> {
        self.get(node).cloned().unwrap_or_else(|| origin.filled(node.len, &float_types(&node.types), |_| 0))
    }

    /// `node` with its tangent beside it.
    fn dual(&self, origin: Origin, node: &Arc<Node>) -> Arc<Node> {
        origin.zipped(&[node, &self.get_or_zero(origin, node)])
    }

    pub fn run(&mut self, steps: &[Made]) -> Result<()> {
        for step @ Step { node, recipe, .. } in steps.iter().filter_map(Step::of) {
            node.state.as_ref().map_err(Clone::clone)?;
            let moves = recipe.operands.iter().any(|operand| self.get(operand).is_some());
            if moves && !floats(&node.types).is_empty() && !matches!(recipe.derivative, Derivative::Stopped) {
                check_rules(node, recipe)?;
                let tangents = self.rule(step)?;
                self.tangents.extend((!tangents.is_empty()).then(|| (pointer(node), (node.clone(), tangents))));
            }
        }
        Ok(())
    }

    /// Inside a closure, the results of `closure` and their tangents. `write` is given a column, an index and a tangent.
    fn call(
        &self,
        origin: Origin,
        closure: &Closure,
        [args, tangents]: [Item; 2],
        write: &dyn Fn(u32, Handle, Handle),
    ) -> [Item; 2] {
        let call = closure.import();
        let f = Lambda::new(&trace::types(&args), &mut |args| call(args));
        let arrays = trace::within([], |trace| trace.captures.arrays.clone()).into_iter().map(Node::of_captured);
        let arrays = Vec::from_iter(arrays.map(|array| self.slopes(&array)));
        let slopes = |array: u32| arrays.get(array as usize)?.as_ref();
        let read = |array: u32, column: u32, index: Handle| {
            slopes(array).and_then(|slopes| slopes.of(&slopes.node.at(index), column as usize)).expect("it moves")
        };
        // Only a rule asks for the size of the direction.
        let sizes = arrays
            .iter()
            .flatten()
            .filter(|_| closure.routine.has_rules)
            .flat_map(|slopes| greatest(origin, &slopes.node));
        let memory = Memory {
            moves: &|array, column| slopes(array).is_some_and(|slopes| slopes.columns.contains(&(column as usize))),
            read: &read,
            write: &|column, index, [_, tangent]| write(column, index, tangent),
            seeds: sizes.map(|size| [trace::constant(size.ty(), 0), size]).collect(),
        };
        differentiate_with(f.region(), &args, &tangents, &memory).into()
    }

    /// `closure` on the duals of elements of these `types`. Each of its results of this `width` is followed by its tangents, or if
    /// there is no width, replaced by them.
    fn lifted(&self, origin: Origin, closure: &Closure, types: &[&[Ty]], width: Option<usize>) -> Closure {
        let duals = Vec::from_iter(types.iter().flat_map(|&types| [types, &float_types(types)].concat()));
        Closure::trace_unlimited(&duals, &mut |args| {
            let [values, tangents] =
                self.call(origin, closure, apart(args, types.iter().map(|&types| (types, true))), &|_, _, _| ());
            let Some(width) = width else { return only_floats(&tangents) };
            values
                .chunks(width.max(1))
                .zip(tangents.chunks(width.max(1)))
                .flat_map(|(value, tangent)| [value, &only_floats(tangent)].concat())
                .collect()
        })
    }

    /// The operator or the step of `step` on duals of these `types`, with its `init`.
    fn lifted_operator(&self, Step { node, recipe, origin }: Step, types: &[&[Ty]]) -> Closure {
        let op = recipe.closure(0);
        let mut lifted = self.lifted(origin, &op, types, Some(node.types.len()));
        if !matches!(recipe.op, Op::Scatter(_)) {
            lifted
                .captures
                .params
                .extend(init_of(&op).iter().copied().chain(floats(&node.types).into_iter().map(|_| 0)));
        }
        lifted
    }

    /// The tangent of `result`, which has the derivatives of `step` by other operations.
    fn through(&mut self, Step { node, recipe, origin }: Step, result: &Arc<Node>) -> Result<Arc<Node>> {
        self.run(&between(&[&recipe.operands[..], std::slice::from_ref(node)].concat(), &[result]))?;
        Ok(self.get_or_zero(origin, result))
    }

    fn rule(&mut self, step @ Step { node, recipe, origin }: Step) -> Result<Vec<Arc<Node>>> {
        let (inputs, types) = (recipe.inputs(), float_types(&node.types));
        let made = |types: &[Ty], inputs: &[Arc<Node>], closures: Vec<Closure>| {
            let recipe =
                closures.into_iter().fold(Recipe::new(recipe.op.clone(), &Vec::from_iter(inputs)), Recipe::with);
            origin.node(&node.shape, types, recipe)
        };
        // The second of the inputs of these holds positions.
        let has_positions = matches!(recipe.op, Op::Scatter(_) | Op::Fold(_) | Op::Scan { .. });
        let each = |f: &dyn Fn(&Arc<Node>) -> Arc<Node>| {
            Vec::from_iter(
                inputs
                    .iter()
                    .enumerate()
                    .map(|(k, input)| if has_positions && k == 1 { input.clone() } else { f(input) }),
            )
        };
        let of_duals = |inputs: &[Arc<Node>], op: Closure| {
            let both = made(&[&node.types[..], &types].concat(), inputs, vec![op]);
            origin.columns(&[node.len], &[&both], node.types.len()..both.types.len())
        };
        Ok(vec![match (&recipe.op, &recipe.derivative) {
            (_, Derivative::Custom(rule)) => {
                let sources = recipe.captured(0);
                // The rule is linear in its vector, so its own pullback is the product that is wanted, wherever that is taken.
                let vector = [origin.filled(node.len, &node.types, |_| 0)];
                let recorded =
                    Recorded::of_nodes(&vector, &mut |vector| rule(sources, node, vector[0].clone()), origin.caller);
                let direction =
                    Vec::from_iter(sources.iter().map(|source| origin.shown(source, self.slopes(source).as_ref())));
                let own = origin.given(&recorded.pull(&direction)[0]);
                origin
                    .added(
                        node.len,
                        &node.types,
                        own.columns.clone(),
                        &Vec::from_iter([&own].into_iter().chain(&self.slopes(&inputs[0]))),
                    )
                    .node
            }
            (Op::Map | Op::Collect { .. }, _) => return Ok(self.map(step)),
            (Op::Columns(range), _) => {
                let all = Vec::from_iter(inputs.iter().flat_map(|input| input.types.iter().copied()));
                let own = floats(&all[..range.start]).len()..floats(&all[..range.end]).len();
                match &self.tangents.get(&pointer(&inputs[0])) {
                    Some((_, parts)) if inputs[0].is_uneven => origin.zipped(&Vec::from_iter(&parts[own])),
                    _ => origin.columns(
                        &[node.len],
                        &Vec::from_iter(&each(&|input| self.get_or_zero(origin, input))),
                        own,
                    ),
                }
            }
            (Op::Gather | Op::Filter | Op::Sort(_) | Op::Rank { .. }, _) => {
                origin.gathered(&self.get_or_zero(origin, &inputs[0]), &moves::sources(step).0)
            }
            (Op::Fold(_) | Op::Scan { .. } | Op::Scatter(Collision::Fold), _) => match sharing_ties(step) {
                Some(counted) => self.through(step, &counted)?,
                None if floats(&node.types)
                    .into_iter()
                    .all(|column| plain_operation(&recipe.closure(0), column) == Some(Binary::Add)) =>
                {
                    made(&types, &each(&|input| self.get_or_zero(origin, input)), vec![super::build::addition(&types)])
                }
                None => of_duals(
                    &each(&|input| self.dual(origin, input)),
                    self.lifted_operator(step, &[&node.types, &node.types]),
                ),
            },
            (
                Op::View(_)
                | Op::Pin
                | Op::Concatenate { .. }
                | Op::Update(_)
                | Op::Chunks(_)
                | Op::Flatten(_)
                | Op::Scatter(_),
                _,
            ) => made(&types, &each(&|input| self.get_or_zero(origin, input)), Vec::new()),
            (Op::Window(window), _) => {
                let (cell, centre) = (&inputs[0].types[..], vec![Ty::U64; window.edges.len()]);
                let lifted = |position: usize| {
                    let closure = recipe.closure(position);
                    let args = closure.routine.function.arg_types();
                    match position {
                        0 => self.lifted(
                            origin,
                            &closure,
                            &[vec![&centre[..]], vec![cell; window.grid.cells()]].concat(),
                            None,
                        ),
                        1 if window.has_else => self.lifted(origin, &closure, &[&centre, cell], None),
                        _ => self.lifted(origin, &closure, &[&args], Some(cell.len())),
                    }
                };
                made(&types, &[self.dual(origin, &inputs[0])], (0..recipe.closures.len()).map(lifted).collect())
            }
            (&Op::Contract(product), _) if (Contraction { step, product }).is_extreme() => {
                self.through(step, &Contraction { step, product }.mean_of_ties())?
            }
            (Op::Contract(product), _) if product.summation == Summation::InOrder => {
                let op = self.lifted_operator(step, &[&node.types, &inputs[0].types, &inputs[1].types]);
                of_duals(&each(&|input| self.dual(origin, input)), op)
            }
            (Op::Contract(_), _) => {
                let term = |side: usize| {
                    let mut factors = inputs.to_vec();
                    factors[side] = self.get(&inputs[side])?.clone();
                    Some(Slopes { node: made(&types, &factors, vec![recipe.closure(0)]), columns: vec![0] })
                };
                origin.added(node.len, &types, vec![0], &Vec::from_iter([0, 1].map(term).iter().flatten())).node
            }
            (Op::Loop(of), _) => return self.time_loop(step, of),
            (Op::Stored | Op::Count(_) | Op::StepNumber | Op::Stop, _) => unreachable!("it has no tangent"),
        }])
    }

    fn map(&self, Step { node, recipe, origin }: Step) -> Vec<Arc<Node>> {
        let inputs =
            Vec::from_iter(recipe.inputs().iter().flat_map(|input| [input].into_iter().chain(self.get(input))));
        let columns = floats(&node.types);
        let body = |index: crate::Val<usize>, given: &[Handle]| {
            let types = recipe.inputs().iter().map(|input| (&input.types[..], self.get(input).is_some()));
            let args = apart(&[&[index.handle()], given].concat(), [(&[Ty::U64][..], false)].into_iter().chain(types));
            let write = |column: u32, index: Handle, tangent: Handle| {
                columns
                    .binary_search(&(column as usize))
                    .into_iter()
                    .for_each(|own| trace::write(own, index, &[tangent]));
            };
            only_floats(&self.call(origin, &recipe.closure(0), args, &write)[1])
        };
        let Op::Collect { capacity, width } = recipe.op else { return vec![origin.mapped(node.len, &inputs, body)] };
        let width = floats(&node.types[..width]).len();
        let recipe =
            Recipe::new(Op::Collect { capacity, width }, &[&origin.zipped(&inputs)]).with(indexed(&inputs, body));
        let all = origin.flat(node.len, &float_types(&node.types), recipe);
        let column =
            |k: usize| origin.columns(&[if k < width { node.len * capacity } else { node.len }], &[&all], k..k + 1);
        (0..columns.len()).map(column).collect()
    }

    /// The loop again, with the tangents in its state.
    fn time_loop(&self, Step { recipe, origin, .. }: Step, of: &Loop) -> Result<Vec<Arc<Node>>> {
        let (template, mut inner) = (Template::of(recipe, of), Self::default());
        let (start, fixed) = recipe.operands.split_at(template.state.len());
        let stand_in = |like: &Arc<Node>| {
            Node::stand_in(origin.device, &[like.len], float_types(&like.types).into(), origin.caller, "it has no data")
        };
        let has_floats = |&k: &usize| !floats(&start[k].types).is_empty();
        let positions = Vec::from_iter((0..start.len()).filter(has_floats));
        let stand_ins = Vec::from_iter(positions.iter().map(|&k| stand_in(&start[k])));
        positions.iter().zip(&stand_ins).for_each(|(&k, tangent)| inner.set(&template.state[k], tangent.clone()));
        for (leaf, array) in template.fixed.iter().zip(fixed) {
            self.get(array).into_iter().for_each(|tangent| inner.set(leaf, tangent.clone()));
        }
        inner.run(&template.steps)?;
        let next = positions.iter().map(|&k| inner.get_or_zero(origin, &template.next[k]));
        let results = Vec::from_iter(template.next.iter().cloned().chain(next).chain(template.is_done.clone()));
        let start =
            Vec::from_iter(start.iter().cloned().chain(positions.iter().map(|&k| self.get_or_zero(origin, &start[k]))));
        let last = origin.evolve(template.count, &start, |number, state| {
            let given = template.state.iter().chain(&stand_ins).zip(state).chain(template.fixed.iter().zip(fixed));
            let mut next = replaced(&results, given.chain(template.number.iter().zip([number])));
            let is_done = next.split_off(state.len()).pop();
            (next, is_done)
        });
        let columns =
            |tangent: &Arc<Node>| Vec::from_iter((0..tangent.types.len()).map(|k| origin.picked(tangent, &[k])));
        Ok(last[template.state.len()..].iter().flat_map(columns).collect())
    }
}

/// Inside a closure, the greatest magnitude in each column of `array`.
fn greatest(origin: Origin, array: &Arc<Node>) -> Item {
    let sizes = origin.mapped(array.len, &[array], |_, all| all.iter().map(|x| x.unary(Unary::Abs)).collect());
    let op = operator(&array.types, &vec![0; array.types.len()], |a, b| {
        a.iter().zip(b).map(|(a, &b)| a.binary(Binary::Max, b)).collect()
    });
    let fold = Recipe::new(Op::Fold(Lines::whole(array.len)), &[&sizes]).with(op);
    origin.stopped(&origin.flat(1, &array.types, fold)).at(crate::lit(0usize).handle())
}
