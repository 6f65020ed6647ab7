//! The rule of a loop over arrays: a loop that goes backwards, and is given the states again.
//!
//! The states come from *checkpoints*, on some levels. The steps are cut into blocks, and a loop keeps the state at the start of
//! each. Then each block is dealt with in the same way, last first, down to single steps. So each level runs the steps once more, and
//! the states that are kept at once are the levels times the blocks of each. No bit depends on how many those are.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::backward::{Backward, Step};
use super::build::{Usize, at, number, pointer};
use super::template::{Template, replaced};
use super::terms::Slopes;
use crate::array::Origin;
use crate::graph::{Collision, Loop, Op};
use crate::runtime::{Derivative, Node, Recipe};
use crate::{Result, lit, val};

/// A loop keeps up to this many states, if they take no more than a quarter of the device's memory, or as many as fit in these bytes.
const STATES: usize = 72;
const FREE_BYTES: usize = 16 << 20;
/// Where that is too few, it has as many levels as leave each with more than this many blocks.
const FEWEST_BLOCKS: usize = 4;
/// So many steps take the host less than two loops would.
const FEW_STEPS: usize = 3;
/// Steps are written out up to this many of their nodes. A GPU copies about these bytes while it starts a kernel, and those while the
/// host deals with one such node and its way back.
const MAX_UNROLLED: usize = 2048;
const BYTES_PER_LAUNCH: usize = 2 << 20;
const BYTES_PER_NODE: usize = 8 << 20;

type Nodes = Vec<Arc<Node>>;

/// The blocks of each level, and the number of levels, for `steps` steps with room for so many `states`.
fn levels(steps: usize, states: usize) -> (usize, u32) {
    let blocks = |levels: u32| {
        let root = (steps as f64).powf(1.0 / f64::from(levels)) as usize;
        (root.max(1)..=usize::MAX)
            .find(|blocks| blocks.checked_pow(levels).is_none_or(|reach| reach >= steps))
            .expect("one is enough")
    };
    let mut choices = (1..).map(|levels| (blocks(levels), levels));
    choices
        .find(|&(blocks, levels)| blocks.saturating_mul(levels as usize) <= states || blocks <= FEWEST_BLOCKS)
        .expect("they shrink")
}

/// Whether to write out so many `steps` of a loop whose state has these `bytes`.
fn pays_to_unroll(template: &Template, steps: usize, bytes: usize) -> bool {
    let nodes = template.steps.len().saturating_mul(steps);
    let saved = template.count.saturating_mul(bytes + BYTES_PER_LAUNCH);
    nodes <= MAX_UNROLLED && (template.count <= FEW_STEPS || saved >= nodes * BYTES_PER_NODE)
}

/// How many steps a stretch has. If the loop may stop, the device knows that, and the host only a bound.
#[derive(Clone)]
struct Length {
    most: usize,
    actual: Option<Arc<Node>>,
}

/// What goes backwards from step to step.
struct Carried {
    slopes: Nodes,
    /// Room for the checkpoints of this level and of each below it, in an array for each of the state's.
    stacks: Nodes,
}

struct Reversed<'a> {
    origin: Origin<'a>,
    template: &'a Template,
    fixed: &'a [Arc<Node>],
    /// The arrays of the state that the way back needs, by their stand-ins and their next values.
    state: Nodes,
    next: Nodes,
    /// Whether it reads each of those itself. The others only lead to later states, so the last level does not keep them.
    are_read: Vec<bool>,
    /// The stand-ins of the slopes after a step, and the slopes before it.
    later: Nodes,
    earlier: Nodes,
    blocks: usize,
    /// Whether the last level is written out step by step. Each of its states is then an array, and none is copied.
    is_unrolled: bool,
}

impl Reversed<'_> {
    /// `results` of the template, for the step of this `number`.
    fn of_step(&self, results: &[Arc<Node>], number: &Arc<Node>, state: &[Arc<Node>], slopes: &[Arc<Node>]) -> Nodes {
        let given = self.state.iter().zip(state).chain(self.later.iter().zip(slopes));
        replaced(
            results,
            given.chain(self.template.fixed.iter().zip(self.fixed)).chain(self.template.number.iter().zip([number])),
        )
    }

    /// Applies `step` to `state` so many times.
    fn repeat(
        &self,
        times: &Length,
        state: &[Arc<Node>],
        step: impl FnOnce(&Arc<Node>, &[Arc<Node>]) -> Nodes,
    ) -> Nodes {
        self.origin.evolve(times.most, state, |done, state| {
            let is_done = |actual| self.origin.single(|| (number(done) + lit(1)).ge(number(actual)).handle());
            (step(done, state), times.actual.as_ref().map(is_done))
        })
    }

    fn counted(&self, count: impl Fn() -> Usize) -> Arc<Node> {
        self.origin.single(|| count().handle())
    }

    /// `state` after the steps from `first` on.
    fn advanced(&self, first: &Arc<Node>, steps: &Length, state: &[Arc<Node>]) -> Nodes {
        if steps.most == 1 {
            return self.of_step(&self.next, first, state, &[]);
        }
        self.repeat(steps, state, |done, state| {
            self.of_step(&self.next, &self.counted(|| number(first) + number(done)), state, &[])
        })
    }

    /// Takes `slopes` back over so many `steps` from `first` on, which start from `state`.
    fn unrolled(&self, first: &Arc<Node>, steps: usize, state: &[Arc<Node>], slopes: Nodes) -> Nodes {
        let step = |results: &[Arc<Node>], k: usize, state: &[Arc<Node>], slopes: &[Arc<Node>]| {
            self.of_step(results, &self.counted(|| number(first) + k), state, slopes)
        };
        let pinned = |array: &Arc<Node>| self.origin.pinned(array);
        let mut states = vec![state.to_vec()];
        (1..steps).for_each(|k| states.push(step(&self.next, k - 1, &states[k - 1], &[]).iter().map(pinned).collect()));
        let loose = unchained(&self.later, &self.earlier);
        (0..steps).rev().fold(slopes, |slopes, k| {
            let slopes = step(&self.earlier, k, &states[k], &slopes).into_iter().enumerate();
            slopes.map(|(position, own)| if loose.contains(&position) { own } else { pinned(&own) }).collect()
        })
    }

    /// Takes what is `carried` back over the steps from `first` on, which start from `state` and take this many `levels`.
    fn stretch(
        &self,
        levels: u32,
        first: &Arc<Node>,
        steps: &Length,
        state: &[Arc<Node>],
        mut carried: Carried,
    ) -> Carried {
        let Some(below) = levels.checked_sub(1) else {
            return Carried { slopes: self.of_step(&self.earlier, first, state, &carried.slopes), ..carried };
        };
        if below == 0 && self.is_unrolled {
            return Carried { slopes: self.unrolled(first, steps.most, state, carried.slopes), ..carried };
        }
        let (origin, stride, width) = (self.origin, self.blocks.saturating_pow(below), state.len());
        let count = match &steps.actual {
            None => Length { most: steps.most / stride, actual: None },
            Some(actual) => Length {
                most: steps.most.div_ceil(stride),
                actual: Some(self.counted(|| (number(actual) - lit(1)) / stride + lit(1))),
            },
        };
        let block = |block: &Arc<Node>| {
            let actual = steps
                .actual
                .as_ref()
                .map(|actual| self.counted(|| (number(actual) - number(block) * stride).min(stride)));
            (self.counted(|| number(first) + number(block) * stride), Length { most: stride, actual })
        };
        let is_kept = |k: usize| below > 0 || self.are_read[k];
        let place = |block: &Arc<Node>, len: usize, index: Usize| (number(block) * len + index).handle();

        let mut stack = Nodes::from_iter(carried.stacks.drain(..width));
        let mut end = Nodes::new();
        if width > 0 {
            end = self.repeat(&count, &[state, &stack].concat(), |done, both| {
                let ((state, stack), (first, steps)) = (both.split_at(width), block(done));
                let keep = |(k, (array, stack)): (usize, (&Arc<Node>, &Arc<Node>))| {
                    if !is_kept(k) {
                        return stack.clone();
                    }
                    let positions = origin.mapped(array.len, &[], |index, _| vec![place(done, array.len, index)]);
                    origin.scattered(Collision::Never, [stack, &positions, array])
                };
                [self.advanced(&first, &steps, state), state.iter().zip(stack).enumerate().map(keep).collect()].concat()
            });
            stack = end.split_off(width);
        }
        if steps.actual.is_none() && !steps.most.is_multiple_of(stride) {
            let (rest, first) = (steps.most % stride, self.counted(|| number(first) + count.most * stride));
            carried = self.stretch(below, &first, &Length { most: rest, actual: None }, &end, carried);
        }
        let split = |both: &[Arc<Node>]| Carried {
            slopes: both[..self.later.len()].to_vec(),
            stacks: both[self.later.len()..].to_vec(),
        };
        let mut carried = split(&self.repeat(&count, &[carried.slopes, carried.stacks].concat(), |done, both| {
            let own = self.counted(|| count.actual.as_ref().map_or(val(count.most), number) - number(done) - lit(1));
            let kept = |(k, (like, stack)): (usize, (&Arc<Node>, &Arc<Node>))| {
                if !is_kept(k) {
                    return like.clone();
                }
                let read = super::build::indexed(&[], |index, _| stack.at(place(&own, like.len, index)));
                let mut recipe = Recipe::new(Op::Map, &[]).with(read);
                recipe.derivative = Derivative::Injective;
                origin.node(&like.shape, &like.types, recipe)
            };
            let ((first, steps), state) =
                (block(&own), Nodes::from_iter(state.iter().zip(&stack).enumerate().map(kept)));
            let Carried { slopes, stacks } = self.stretch(below, &first, &steps, &state, split(both));
            [slopes, stacks].concat()
        }));
        carried.stacks.splice(..0, stack);
        carried
    }
}

/// Positions of `results` that depend on the stand-in at none of those positions. Left unstored, they form no chain from step to step.
fn unchained(stand_ins: &[Arc<Node>], results: &[Arc<Node>]) -> Vec<usize> {
    let (mut chosen, mut read) = (Vec::new(), Vec::new());
    for (position, result) in results.iter().enumerate() {
        let own = read_by(stand_ins, [result]);
        if !read.contains(&position) && own.iter().all(|k| *k != position && !chosen.contains(k)) {
            chosen.push(position);
            read.extend(own);
        }
    }
    chosen
}

/// The positions of the `stand_ins` that `results` depend on.
fn read_by<'a>(stand_ins: &[Arc<Node>], results: impl IntoIterator<Item = &'a Arc<Node>>) -> Vec<usize> {
    let reached = Node::producers_by(&Vec::from_iter(results), |node| node.recipe().filter(|_| node.lacks_data));
    let reached = FxHashSet::from_iter(reached.iter().map(|(node, _)| pointer(node)));
    (0..stand_ins.len()).filter(|&k| reached.contains(&pointer(&stand_ins[k]))).collect()
}

/// The positions in the state that they depend on, in this step or a later one.
fn needed(template: &Template, results: &[Arc<Node>]) -> Vec<usize> {
    let mut positions = Vec::new();
    loop {
        let found =
            read_by(&template.state, results.iter().chain(positions.iter().map(|&k: &usize| &template.next[k])));
        if std::mem::replace(&mut positions, found) == positions {
            return positions;
        }
    }
}

impl Backward {
    /// The marks of the step of `step`, in which a column of the state moves if it does in any step.
    fn within(&self, step: Step, template: &Template) -> Result<Self> {
        let mut columns = Vec::from_iter(step.recipe.operands.iter().map(|operand| self.moving(operand).to_vec()));
        loop {
            let mut inner = Self::default();
            for (leaf, columns) in template.state.iter().chain(&template.fixed).zip(&columns) {
                inner.mark(leaf, columns.clone(), self.steepness(step.node)[0]);
            }
            inner.mark_all(&template.steps)?;
            let before = columns.clone();
            for (columns, next) in columns.iter_mut().zip(&template.next) {
                *columns = Vec::from_iter(
                    (0..next.types.len()).filter(|k| columns.contains(k) || inner.moving(next).contains(k)),
                );
            }
            if columns == before {
                return Ok(inner);
            }
        }
    }

    pub(super) fn time_loop(&mut self, step @ Step { node, recipe, origin }: Step, of: &Loop) -> Result<()> {
        let template = &Template::of(recipe, of);
        let mut inner = self.within(step, template)?;
        let is_steep = self.steepness(node)[1] || super::backward::is_steep(recipe);
        // Each array that moves has its slopes carried back. Those of the arrays that the step only reads add up.
        let (mut moving, mut later, mut last, mut first_column) = (Vec::new(), Nodes::new(), Nodes::new(), 0);
        for (position, leaf) in template.state.iter().chain(&template.fixed).enumerate() {
            let (columns, next) = (inner.moving(leaf).to_vec(), template.next.get(position));
            let own = first_column..first_column + next.map_or(0, |next| next.types.len());
            let given = self.total_of(node, own.clone(), leaf.len);
            first_column = own.end;
            if !columns.is_empty() {
                let stand_in = Node::stand_in(
                    origin.device,
                    &[leaf.len],
                    at(&leaf.types, &columns).into(),
                    origin.caller,
                    "it has no data",
                );
                inner.steepen(next.unwrap_or(leaf), is_steep);
                inner.give(next.unwrap_or(leaf), Slopes { node: stand_in.clone(), columns: columns.clone() });
                last.push(origin.added(leaf.len, &leaf.types, columns.clone(), &Vec::from_iter(&given)).node);
                later.push(stand_in);
                moving.push((leaf, &recipe.operands[position], columns));
            }
        }
        inner.run(&template.steps)?;
        let before = |(leaf, _, columns): &(&Arc<Node>, _, Vec<usize>)| {
            origin.added(leaf.len, &leaf.types, columns.clone(), &Vec::from_iter(&inner.total(leaf))).node
        };
        let earlier = Nodes::from_iter(moving.iter().map(before));

        let (positions, read) = (needed(template, &earlier), read_by(&template.state, &earlier));
        let are_read = Vec::from_iter(positions.iter().map(|position| read.contains(position)));
        let [state, next, start] = [&template.state[..], &template.next, &recipe.operands]
            .map(|all| Nodes::from_iter(positions.iter().map(|&k| all[k].clone())));
        let bytes: usize =
            state.iter().map(|array| array.len * array.types.iter().map(|ty| ty.size()).sum::<usize>()).sum();
        let states = FREE_BYTES
            .checked_div(bytes)
            .map_or(usize::MAX, |free| free.max(STATES.min(origin.device.memory() / 4 / bytes)));
        let (blocks, levels) = if bytes == 0 { (template.count, 1) } else { levels(template.count, states) };
        let stack = |(level, (array, &is_read)): (u32, (&Arc<Node>, &bool))| {
            origin.filled(if level < levels || is_read { array.len * blocks } else { 1 }, &array.types, |_| 0)
        };
        let is_unrolled = of.stop.is_none() && bytes > 0 && pays_to_unroll(template, blocks, bytes);
        let stacks = (1..=levels - u32::from(is_unrolled))
            .flat_map(|level| std::iter::repeat(level).zip(state.iter().zip(&are_read)));
        let carried = Carried { slopes: last, stacks: stacks.map(stack).collect() };

        let actual = of.stop.map(|_| origin.columns(&[1], &[node], node.types.len() - 1..node.types.len()));
        let fixed = &recipe.operands[template.state.len()..];
        let reversed = Reversed { origin, template, fixed, state, next, are_read, later, earlier, blocks, is_unrolled };
        if !moving.is_empty() {
            let first = reversed.counted(|| lit(0));
            let found =
                reversed.stretch(levels, &first, &Length { most: template.count, actual }, &start, carried).slopes;
            moving
                .into_iter()
                .zip(found)
                .for_each(|((_, operand, columns), node)| self.give(operand, Slopes { node, columns }));
        }
        Ok(())
    }
}
