//! Reverse mode: takes slopes back through the nodes, by the rule of each operation.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::build::{floats, pointer};
use super::contraction::Contraction;
use super::terms::{Slopes, Term};
use super::{between, check_rules, moves};
use crate::Result;
use crate::array::Origin;
use crate::autodiff::steep_operand;
use crate::graph::{Collision, Op};
use crate::ir::Expr;
use crate::runtime::{Derivative, Made, Node, Recipe};
use crate::trace::Routine;

/// What is known of a node that depends on the variables.
struct Mark {
    /// It is held, so that no other node can take its address.
    _node: Arc<Node>,
    /// The columns that may depend on them.
    columns: Vec<usize>,
    /// Whether a slope may be infinite at the node or before it, and after it.
    is_steep: [bool; 2],
    terms: Vec<Term>,
}

#[derive(Default)]
pub(super) struct Backward {
    marks: FxHashMap<*const Node, Mark>,
}

/// A node whose turn has come.
#[derive(Clone, Copy)]
pub(super) struct Step<'a> {
    pub node: &'a Arc<Node>,
    pub recipe: &'a Recipe,
    /// Its device and its line.
    pub origin: Origin<'a>,
}

impl<'a> Step<'a> {
    pub fn of((node, recipe): &'a Made) -> Option<Self> {
        Some(Self { node, recipe: recipe.as_ref()?, origin: Origin { device: &node.device, caller: node.caller } })
    }
}

fn has_steep_slope(routine: &Routine) -> bool {
    let (mut is_steep, mut fixed) = (false, FxHashSet::default());
    routine.function.body.each_expr(|id, expr| {
        fixed.extend(matches!(expr, Expr::Const(..) | Expr::Param(..)).then_some(id));
        is_steep |=
            routine.function.ty(id).is_float() && steep_operand(expr).is_some_and(|steep| !fixed.contains(&steep));
    });
    is_steep
}

/// Whether the operation may have an infinite slope of its own.
pub(super) fn is_steep(recipe: &Recipe) -> bool {
    fn in_loop(op: &Op) -> bool {
        let Op::Loop(of) = op else { return false };
        of.step
            .nodes
            .iter()
            .any(|node| node.closures.iter().any(|code| has_steep_slope(&code.routine)) || in_loop(&node.op))
    }
    recipe.closures.iter().any(|code| has_steep_slope(&code.routine)) || in_loop(&recipe.op)
}

impl Backward {
    /// Says which `columns` of `node` depend on the variables, and whether it may have come by an infinite slope.
    pub fn mark(&mut self, node: &Arc<Node>, columns: Vec<usize>, is_steep: bool) {
        if !columns.is_empty() {
            let mark = Mark { _node: node.clone(), columns, is_steep: [is_steep, false], terms: Vec::new() };
            self.marks.insert(pointer(node), mark);
        }
    }

    /// Marks each of `steps` by its operands.
    pub fn mark_all(&mut self, steps: &[Made]) -> Result<()> {
        for Step { node, recipe, .. } in steps.iter().filter_map(Step::of) {
            node.state.as_ref().map_err(Clone::clone)?;
            let first = || self.moving(&recipe.operands[0]).to_vec();
            let columns = match &recipe.op {
                _ if matches!(recipe.derivative, Derivative::Stopped) => continue,
                _ if recipe.operands.iter().all(|operand| self.moving(operand).is_empty()) => continue,
                Op::Columns(range) => {
                    let all = self.moving_among(&recipe.operands).into_iter();
                    all.filter(|column| range.contains(column)).map(|column| column - range.start).collect()
                }
                Op::View(_) | Op::Pin | Op::Gather | Op::Sort(_) | Op::Rank { .. } => first(),
                _ => floats(&node.types),
            };
            if !columns.is_empty() {
                check_rules(node, recipe)?;
                self.mark(node, columns, self.is_steep_before(recipe) || is_steep(recipe));
            }
        }
        Ok(())
    }

    /// The columns of `node` that may depend on the variables.
    pub fn moving(&self, node: &Arc<Node>) -> &[usize] {
        self.marks.get(&pointer(node)).map_or(&[], |mark| &mark.columns)
    }

    /// The same for the columns of `nodes` side by side.
    pub fn moving_among(&self, nodes: &[Arc<Node>]) -> Vec<usize> {
        let (mut all, mut first) = (Vec::new(), 0);
        for node in nodes {
            all.extend(self.moving(node).iter().map(|column| first + column));
            first += node.types.len();
        }
        all
    }

    /// Whether it matters to the slopes of `node` why they are zero, and whether they may be infinite.
    pub fn steepness(&self, node: &Arc<Node>) -> [bool; 2] {
        self.marks.get(&pointer(node)).map_or([false; 2], |mark| mark.is_steep)
    }

    fn is_steep_before(&self, recipe: &Recipe) -> bool {
        recipe.operands.iter().any(|operand| self.steepness(operand)[0])
    }

    /// Whether a slope may be infinite before the operation of `step`, and after it.
    pub fn steepness_around(&self, step: Step) -> [bool; 2] {
        [self.is_steep_before(step.recipe), self.steepness(step.node)[1]]
    }

    /// Says that the slopes of `node` may be infinite, if they `are_steep`.
    pub fn steepen(&mut self, node: &Arc<Node>, are_steep: bool) {
        self.marks.entry(pointer(node)).and_modify(|mark| mark.is_steep[1] |= are_steep);
    }

    /// Adds `slopes` to those of `node`.
    pub fn give(&mut self, node: &Arc<Node>, slopes: Slopes) {
        self.give_term(node, Term { slopes, positions: None, are_distinct: false });
    }

    pub fn give_term(&mut self, node: &Arc<Node>, term: Term) {
        let Some(mark) = self.marks.get_mut(&pointer(node)) else { return };
        let origin = Origin { device: &node.device, caller: term.slopes.node.caller };
        let slopes = origin.kept(&term.slopes, |column| mark.columns.contains(&column).then_some(column));
        mark.terms.extend(slopes.map(|slopes| Term { slopes, ..term }));
    }

    /// Gives `slopes`, which are of the columns of `nodes` side by side.
    pub fn share(&mut self, origin: Origin, nodes: &[Arc<Node>], slopes: &Slopes) {
        let mut first = 0;
        for node in nodes {
            let own = |column: usize| column.checked_sub(first).filter(|column| self.moving(node).contains(column));
            origin.kept(slopes, own).into_iter().for_each(|slopes| self.give(node, slopes));
            first += node.types.len();
        }
    }

    /// Takes the sum of all that `node` has been given.
    pub fn total(&mut self, node: &Arc<Node>) -> Option<Slopes> {
        self.total_of(node, 0..node.types.len(), node.len)
    }

    /// The same for the `columns` of an uneven node that have this length. They are numbered from the first of those.
    pub fn total_of(&mut self, node: &Arc<Node>, columns: Range<usize>, len: usize) -> Option<Slopes> {
        let mark = self.marks.get_mut(&pointer(node))?;
        let mut terms = Vec::from_iter(mark.terms.extract_if(.., |term| columns.contains(&term.slopes.columns[0])));
        terms.iter_mut().flat_map(|term| &mut term.slopes.columns).for_each(|column| *column -= columns.start);
        Origin { device: &node.device, caller: node.caller }.total(len, &node.types[columns], &terms, mark.is_steep[0])
    }

    /// Takes the slopes that have been given back through `steps`, which have been marked.
    pub fn run(&mut self, steps: &[Made]) -> Result<()> {
        for step in steps.iter().rev().filter_map(Step::of) {
            if self.marks.get(&pointer(step.node)).is_some_and(|mark| !mark.terms.is_empty()) {
                let is_steep = self.steepness(step.node)[1] || is_steep(step.recipe);
                step.recipe.operands.iter().for_each(|operand| self.steepen(operand, is_steep));
                self.rule(step)?;
            }
        }
        Ok(())
    }

    /// Takes `slopes` back from `result`, which does the work of `step` by other operations.
    pub fn through(&mut self, step: Step, result: &Arc<Node>, slopes: Slopes) -> Result<()> {
        let steps = between(&step.recipe.operands, &[result]);
        self.mark_all(&steps)?;
        self.steepen(result, self.steepness(step.node)[1]);
        self.give(result, slopes);
        self.run(&steps)
    }

    fn rule(&mut self, step @ Step { node, recipe, origin }: Step) -> Result<()> {
        match &recipe.op {
            Op::Loop(of) => return self.time_loop(step, of),
            &Op::Collect { capacity, width } => return self.collect(step, capacity, width),
            _ => {}
        }
        let (Some(slopes), inputs) = (self.total(node), recipe.inputs()) else { return Ok(()) };
        match (&recipe.op, &recipe.derivative) {
            (_, Derivative::Custom(rule)) => {
                let found = rule(recipe.captured(0), node, origin.shown(node, Some(&slopes)));
                for (source, found) in recipe.captured(0).iter().zip(found) {
                    found.state.as_ref().map_err(Clone::clone)?;
                    self.give(source, origin.given(&found));
                }
                self.give(&inputs[0], slopes);
            }
            (Op::Map, _) => self.map(step, &slopes),
            (Op::Pin, _) => self.give(&inputs[0], slopes),
            (Op::Columns(range), _) => {
                let columns = slopes.columns.iter().map(|column| range.start + column).collect();
                self.share(origin, inputs, &Slopes { columns, ..slopes });
            }
            (Op::View(view), _) => {
                self.give(&inputs[0], slopes.holding(origin.unviewed(&slopes.node, view, inputs[0].len)))
            }
            (&Op::Concatenate { axis, split }, _) => self.concatenation(step, &slopes, axis, split),
            (Op::Update(view), _) => self.update(step, &slopes, view),
            (&Op::Chunks(parts), _) => self.chunks(step, &slopes, parts),
            (&Op::Flatten(parts), _) => self.flatten(step, &slopes, parts),
            (Op::Window(window), _) => return self.window(step, slopes, window),
            (Op::Fold(_) | Op::Scatter(Collision::Fold), _) => return self.fold(step, &slopes),
            (&Op::Scan { ref lines, inclusive }, _) => return self.scan(step, slopes, lines, inclusive),
            (Op::Scatter(Collision::ExactSum | Collision::AnchoredSum), _) => {
                self.give(&inputs[2], slopes.holding(origin.gathered(&slopes.node, &inputs[1])));
                self.give(&inputs[0], slopes);
            }
            (&Op::Scatter(collision), _) => self.replacement(step, &slopes, collision),
            (Op::Filter, _) => self.filter(step, &slopes),
            (Op::Gather | Op::Sort(_) | Op::Rank { .. }, _) => {
                let (positions, are_distinct) = moves::sources(step);
                self.give_term(&inputs[0], Term { slopes, positions: Some(positions), are_distinct });
            }
            (&Op::Contract(product), _) => return self.contraction(Contraction { step, product }, slopes),
            (Op::Stored | Op::Count(_) | Op::StepNumber | Op::Stop | Op::Loop(_) | Op::Collect { .. }, _) => {
                unreachable!("no slope comes here")
            }
        }
        Ok(())
    }
}
