//! Consecutive kernels that fold the same rows and map their elements, as one kernel that keeps each row on the chip.
//!
//! A softmax is the usual case: it takes the greatest of each row, sums some function of that, and scales. A kernel can
//! follow others in a chain if it wants their results only for its own element or its own row.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::slots::Numbering;
use super::{ALIGNMENT, Abilities, Extent, Feed, Form, Index, Kernel, Operator, Plan, Slot, Task};
use crate::ir::{Builder, Expr, Function, Id, Ty, keep};
use crate::lower::Word;

const MAX_STAGES: usize = 8;
/// No device has room for a longer row.
const MAX_WIDTH: usize = 1 << 15;
/// Each length up to this has a kernel of its own.
const MAX_EXACT: u32 = 16;

/// The columns that its stages make are numbered in order, as if they followed the kernel's inputs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Chain {
    pub length: RowLength,
    pub stages: Vec<Stage>,
    pub outputs: Vec<Ty>,
}

/// What was a kernel of its own: a map, or a fold of the rows.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Stage {
    /// A stream of a made column is the element's own or its row's, whichever that column has.
    pub feed: Feed,
    /// How many of the feed's results are made for each element. The others are the item.
    pub stores: usize,
    /// The operator, and the `finish` that makes the columns of the row.
    pub fold: Option<(Operator, Function)>,
    /// The made columns that `finish` takes, after the row's number and its total.
    pub earlier: Vec<u32>,
    /// For each column that it makes, the output that keeps it, if any.
    pub outputs: Vec<Option<u32>>,
}

/// The lengths of row that one kernel serves. Two lengths in each octave have kernels that need no guards.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RowLength {
    pub least: u32,
    pub most: u32,
    pub aligned: bool,
}

impl RowLength {
    fn of(width: u32) -> Self {
        let step = if width <= MAX_EXACT { 1 } else { width.next_power_of_two() / 4 };
        let most = width.next_multiple_of(step);
        let [least, most] = if width == most { [most; 2] } else { [most - step + 1, most - 1] };
        Self { least, most, aligned: (width as usize).is_multiple_of(ALIGNMENT) }
    }
}

impl Stage {
    pub fn functions(&self) -> impl Iterator<Item = &Function> {
        let folding = self.fold.iter().flat_map(|(operator, finish)| [&operator.function, finish]);
        [&self.feed.function].into_iter().chain(folding)
    }
}

impl Plan {
    /// Replaces each run of tasks that `device` takes as a chain by one task.
    pub(super) fn join_chains(&mut self, device: &dyn Abilities) {
        if !self.tasks.iter().any(|task| task.row_width().is_some()) {
            return;
        }
        let mut last_use = vec![0; self.slots];
        for (number, task) in self.tasks.iter().enumerate() {
            task.inputs.iter().chain(&task.base).for_each(|&slot| last_use[slot as usize] = number);
        }
        self.results.iter().flat_map(|(_, slots)| slots).for_each(|&slot| last_use[slot as usize] = usize::MAX);

        let (count, mut rest) = (self.tasks.len(), std::mem::take(&mut self.tasks).into_iter());
        while let tasks @ [first, ..] = rest.as_slice() {
            let start = count - tasks.len();
            let chain = |len: usize| {
                let task = joined(&tasks[..len], first.row_width()?, |slot| last_use[slot as usize] >= start + len)?;
                device.keeps_rows(&task.kernel).then_some((len, task))
            };
            let (len, task) = (2..=tasks.len().min(MAX_STAGES)).map_while(chain).last().unzip();
            let last = rest.nth(len.unwrap_or(1) - 1);
            self.tasks.extend(task.or(last));
        }
    }
}

impl Task {
    /// The length of its rows, if it is a fold that may start a chain.
    fn row_width(&self) -> Option<usize> {
        match (&self.kernel.form, self.extent) {
            (Form::Fold { rows: Some(_), .. }, Extent::Rows { width: width @ 2..=MAX_WIDTH, stride: 1, .. }) => {
                Some(width)
            }
            _ => None,
        }
    }
}

/// The task that does the work of `tasks`, on rows of this `width`, if each can follow those before it.
fn joined(tasks: &[Task], width: usize, is_needed: impl Fn(Slot) -> bool) -> Option<Task> {
    let first = &tasks[0];
    let fits = |task: &Task| {
        // A loop may never end on the garbage that another thread's fault has left.
        let has_loops = task.kernel.functions().any(|function| function.cost().has_loops);
        task.len == first.len && !has_loops && (task.kernel.form == Form::Map(None) || task.row_width() == Some(width))
    };
    if !tasks.iter().all(fits) {
        return None;
    }
    let mut joiner = Joiner { width, ..Joiner::default() };
    for task in tasks {
        let is_made = |slot: Slot| joiner.made.iter().any(|&(made, _)| made == slot);
        let (made, given): (Vec<_>, Vec<_>) =
            task.inputs.iter().copied().zip(task.kernel.inputs.iter().copied()).partition(|&(slot, _)| is_made(slot));
        if made.is_empty() && !joiner.made.is_empty() {
            return None;
        }
        given.into_iter().for_each(|input| _ = joiner.inputs.number(input));
        joiner.made.extend(task.outputs.iter().enumerate().map(|(k, &(slot, _))| (slot, k >= task.kernel.stores)));
    }

    let (mut stages, mut outputs, mut types, mut sites) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for task in tasks {
        let mut stage = joiner.stage(task, sites.len() as u32)?;
        sites.extend(&task.sites);
        for (&output @ (slot, _), ty) in task.outputs.iter().zip(task.kernel.outputs()) {
            stage.outputs.push(is_needed(slot).then_some(outputs.len() as u32));
            outputs.extend(is_needed(slot).then_some(output));
            types.extend(is_needed(slot).then_some(ty));
        }
        stages.push(stage);
    }
    let (inputs, input_types) = joiner.inputs.keys.into_iter().unzip();
    let kernel = Kernel {
        params: tasks.iter().flat_map(|task| &task.kernel.params).copied().collect(),
        inputs: input_types,
        feed: Feed::default(),
        stores: 0,
        form: Form::Chain(Chain { length: RowLength::of(width as u32), stages, outputs: types }),
        guarded: tasks.iter().any(|task| task.kernel.guarded),
    };
    let mut nodes: Vec<usize> = tasks.iter().flat_map(|task| &task.nodes).copied().collect();
    nodes.sort_unstable();
    nodes.dedup();
    let (kernel, params, base, release) = (Arc::new(kernel), joiner.params, Vec::new(), Vec::new());
    Some(Task { kernel, nodes, params, sites, inputs, base, outputs, release, ..*first })
}

/// Gives the bindings of several tasks the numbers that they have in their chain.
#[derive(Default)]
struct Joiner {
    width: usize,
    inputs: Numbering<(Slot, Ty)>,
    /// The slots that the tasks fill, each with whether it has a cell for each row, and not for each element.
    made: Vec<(Slot, bool)>,
    params: Vec<Word>,
    /// Where each of the user's numbers comes first. Stages that repeat some work then have equal code, which merges.
    bound: FxHashMap<crate::lower::Binding, u32>,
}

impl Joiner {
    /// The number of an input of `task`. If the chain makes it, also whether it does so for each row.
    fn column(&mut self, task: &Task, input: u32) -> (u32, Option<bool>) {
        let slot = task.inputs[input as usize];
        match self.made.iter().position(|&(made, _)| made == slot) {
            Some(position) => ((self.inputs.keys.len() + position) as u32, Some(self.made[position].1)),
            None => (self.inputs.number((slot, task.kernel.inputs[input as usize])), None),
        }
    }

    fn param(&mut self, task: &Task, position: u32) -> u32 {
        let own = self.params.len() as u32 + position;
        if let Word::Bound(binding) = task.params[position as usize] {
            *self.bound.entry(binding).or_insert(own)
        } else {
            own
        }
    }

    /// `function` with the chain's numbers. With `earlier` it is a finish, and what it reads of its own row becomes arguments.
    fn adopt(
        &mut self,
        task: &Task,
        first_site: u32,
        function: &Function,
        mut earlier: Option<&mut Vec<u32>>,
    ) -> Option<Function> {
        let (mut builder, mut is_possible) = (Builder::default(), true);
        let args: Vec<Id> = function.arg_types().into_iter().map(|ty| builder.function_arg(ty)).collect();
        let results = builder.inline(&function.body, &args, &mut |builder, expr, fast| match expr {
            Expr::Param(ty, position) => builder.emit(Expr::Param(ty, self.param(task, position))),
            Expr::Check { ok, value, site } => builder.emit(Expr::Check { ok, value, site: first_site + site }),
            Expr::Read { ty, array, column, index } => match (self.column(task, array), &mut earlier) {
                ((array, Some(true)), Some(earlier)) if index == args[0] => {
                    earlier.push(array);
                    builder.function_arg(ty)
                }
                ((array, made), _) => {
                    is_possible &= made.is_none();
                    builder.emit(Expr::Read { ty, array, column, index })
                }
            },
            _ => keep(builder, expr, fast),
        });
        is_possible.then(|| builder.finish(results))
    }

    fn stage(&mut self, task: &Task, first_site: u32) -> Option<Stage> {
        let Kernel { feed, stores, form, .. } = &*task.kernel;
        let stream = |&(input, at): &(u32, Index)| {
            let (column, made) = self.column(task, input);
            let is_at_hand = match (made, at) {
                (None, _) | (Some(false), Index::Own) => true,
                (Some(true), Index::Strided(view)) => {
                    feed.strides.numbers_rows(view as usize, &task.params, self.width)
                }
                _ => false,
            };
            is_at_hand.then_some((column, at))
        };
        let streams = feed.streams.iter().map(stream).collect::<Option<_>>()?;
        let (function, mut strides) = (self.adopt(task, first_site, &feed.function, None)?, feed.strides.clone());
        strides.first_param += self.params.len() as u32;
        let feed = Feed { indices: feed.indices.clone(), streams, strides, function };
        let mut stage = Stage { feed, stores: *stores, fold: None, earlier: Vec::new(), outputs: Vec::new() };
        if let Form::Fold { operator, finish, .. } = form {
            let init = operator.init.iter().map(|&position| self.param(task, position)).collect();
            let operator = Operator { init, function: self.adopt(task, first_site, &operator.function, None)? };
            stage.fold = Some((operator, self.adopt(task, first_site, finish, Some(&mut stage.earlier))?));
        }
        self.params.extend(&task.params);
        Some(stage)
    }
}
