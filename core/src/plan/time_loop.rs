//! The plans of a loop's step.

use std::ops::Range;
use std::sync::Arc;

use super::{Abilities, Form, Plan, Slot, Task, Unfused, resident};
use crate::graph::{Graph, Loop, Op};
use crate::ir::Ty;
use crate::lower::{Simple, Turn, Word, lower, lower_tiled};

/// What a large GPU takes for a launch in nanoseconds, and the bytes that it moves and the work that it does in one.
const LAUNCH_NANOSECONDS: u64 = 1500;
const BYTES_PER_NANOSECOND: u64 = 3000;
const WORK_PER_NANOSECOND: u64 = 20_000;

/// A kernel that takes this many small steps still ends within milliseconds.
pub const DEPTH_ON_CHIP: usize = 4096;

/// The ways to run a loop.
pub(crate) struct LoopPlan {
    /// It takes one step.
    pub single: StepPlan,
    /// It takes several, in one kernel.
    pub fused: Option<StepPlan>,
}

pub(crate) struct StepPlan {
    pub plan: Plan,
    /// How many of the tasks are the same in every step, and so run only before the first.
    pub hoisted: usize,
    /// The columns of the state. The clock comes before them, and the fixed arrays follow.
    pub state: Range<usize>,
    pub next: Vec<Slot>,
    /// Where a step leaves whether it is the last.
    pub stop: Option<Slot>,
    /// Where several steps that may stop leave how many they were.
    pub count: Option<Slot>,
    /// For each slot, whether it keeps its buffer from step to step.
    pub is_fixed: Vec<bool>,
    /// The most steps that one run takes.
    pub depth: usize,
}

impl LoopPlan {
    pub fn new(of: &Loop, device: &dyn Abilities) -> Self {
        let roots: Vec<usize> = of.next.iter().copied().chain(of.stop).collect();
        let single = StepPlan::new(of, &lower(&of.step, device.target()), &roots, device);
        let fused = StepPlan::on_tiles(of, &single, device).or_else(|| StepPlan::on_chip(of, &single, device));
        Self { fused, single }
    }
}

impl Task {
    /// The bytes of a cell of each input and output.
    fn element_bytes(&self) -> usize {
        self.kernel.inputs.iter().chain(&self.kernel.outputs()).map(|ty| ty.size()).sum()
    }
}

/// The first slot of each stored node of `graph`, and then the number of them.
fn first_slots(graph: &Graph) -> Vec<usize> {
    let stored = graph.nodes.iter().take_while(|node| node.op == Op::Stored);
    let ends = stored.scan(0, |end, node| {
        *end += node.types.len();
        Some(*end)
    });
    [0].into_iter().chain(ends).collect()
}

impl StepPlan {
    /// The plan of `simple`, whose results at the positions `roots` are the next state, and then any stop and count.
    fn new(of: &Loop, simple: &Simple, roots: &[usize], device: &dyn Abilities) -> Self {
        let planned = |may_have_faulted| Plan::of_simple(simple, of.step.nodes.len(), may_have_faulted, device);
        // A fault in one step leaves garbage for the next.
        let mut plan = planned(false);
        if plan.has_loops && plan.tasks.iter().any(|task| !task.sites.is_empty()) {
            plan = planned(true);
        }
        let firsts = first_slots(&of.step);
        let columns = |&root: &usize| match plan.results.iter().find(|(node, _)| *node == root) {
            Some((_, slots)) => slots.clone(),
            None => (firsts[root] as Slot..firsts[root + 1] as Slot).collect(),
        };
        let next = Vec::from_iter(roots[..of.next.len()].iter().flat_map(columns));
        let [stop, count] = [0, 1].map(|k| roots.get(of.next.len() + k).map(|root| columns(root)[0]));

        let state = 1..firsts[of.state().end];
        let mut is_fixed: Vec<bool> =
            (0..plan.slots).map(|slot| (state.end..firsts[firsts.len() - 1]).contains(&slot)).collect();
        let is_hoisted = |task: &Task| {
            let is_fixed_work = !task.kernel.guarded
                && task.kernel.form != Form::Loop
                && task.inputs.iter().chain(&task.base).all(|&slot| is_fixed[slot as usize])
                && !task.params.iter().any(|word| matches!(word, Word::Turn(_)));
            task.outputs.iter().for_each(|&(slot, _)| is_fixed[slot as usize] = is_fixed_work);
            is_fixed_work
        };
        let (mut tasks, repeated): (Vec<_>, Vec<_>) = plan.tasks.drain(..).partition(is_hoisted);
        let hoisted = tasks.len();
        tasks.extend(repeated);
        plan.tasks = tasks;
        is_fixed[0] = true;
        let mut is_kept = is_fixed.clone();
        next.iter().chain(&stop).chain(&count).for_each(|&slot| is_kept[slot as usize] = true);
        plan.release_after_last_use(is_kept);
        Self { plan, hoisted, state, next, stop, count, is_fixed, depth: 1 }
    }

    /// The plan that takes several steps on each tile of a grid, if the loop has that form, and it beats `single` steps.
    fn on_tiles(of: &Loop, single: &Self, device: &dyn Abilities) -> Option<Self> {
        let simple =
            Some(single).filter(|single| !single.plan.has_loops).and_then(|_| lower_tiled(of, device.target()))?;
        let mut step = Self::new(of, &simple, &Vec::from_iter(0..simple.results.len()), device);
        let task = step.plan.tasks.last_mut()?;
        let (len, kernel) = (task.len, Arc::make_mut(&mut task.kernel));
        let has_scratch = kernel.functions().any(|function| function.in_place().is_some());
        let (Form::Steps(steps), false) = (&mut kernel.form, has_scratch) else { return None };
        let bytes = single.repeated().iter().filter(|task| task.len == len).map(Task::element_bytes).sum();
        let unfused = Unfused { passes: single.repeated().len(), bytes };
        (steps.tile, step.depth) = device.tiles(steps, task.extent.grid(), unfused)?;
        kernel.params.push(Ty::U64);
        task.params.push(Word::Turn(Turn::Depth));
        task.nodes = single.nodes();
        Some(step)
    }

    /// The plan that keeps the whole state on the chip, if it fits, and that beats `single` steps.
    fn on_chip(of: &Loop, single: &Self, device: &dyn Abilities) -> Option<Self> {
        let columns =
            of.step.nodes[of.state()].iter().flat_map(|array| array.types.iter().map(|&ty| (ty, array.len())));
        let task = device.target().has_groups().then(|| resident::task(single, &Vec::from_iter(columns)))??;
        let mut next = Vec::from_iter(task.outputs.iter().map(|&(slot, _)| slot));
        let (slots, stop) = (single.plan.slots + next.len(), next.split_off(single.next.len()));
        let (hoisted, state, mut is_fixed) = (single.hoisted, single.state.clone(), single.is_fixed.clone());
        is_fixed.resize(slots, false);
        let tasks = device.keeps_state(&task.kernel).then(|| [&single.plan.tasks[..hoisted], &[task]].concat())?;
        let plan = Plan { slots, tasks, results: Vec::new(), can_fault: Vec::new(), has_loops: single.plan.has_loops };
        let [stop, count] = [0, 1].map(|k| stop.get(k).copied());
        Some(Self { plan, hoisted, state, next, stop, count, is_fixed, depth: DEPTH_ON_CHIP })
    }

    /// The nodes that each step does work for.
    pub(super) fn nodes(&self) -> Vec<usize> {
        let nodes = self.repeated().iter().flat_map(|task| task.nodes.iter().copied());
        std::collections::BTreeSet::from_iter(nodes).into_iter().collect()
    }

    /// The tasks of each step.
    pub fn repeated(&self) -> &[Task] {
        &self.plan.tasks[self.hoisted..]
    }

    /// Roughly the time of a step on a large GPU, without any loops within it.
    pub fn nanoseconds(&self) -> u64 {
        let time = |task: &Task| {
            let kernel = &task.kernel;
            let work = match &kernel.form {
                Form::Map(Some(interior)) => interior.feed.function.cost().work,
                _ => kernel.functions().map(|function| function.cost().work).fold(0, u64::saturating_add),
            };
            let len = task.len as u64;
            LAUNCH_NANOSECONDS
                + len.saturating_mul(task.element_bytes() as u64) / BYTES_PER_NANOSECOND
                + len.saturating_mul(work) / WORK_PER_NANOSECOND
        };
        self.repeated().iter().map(time).fold(0, u64::saturating_add)
    }
}
