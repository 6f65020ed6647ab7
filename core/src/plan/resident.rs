//! A small loop as one kernel, whose single group keeps the whole state on the chip.

use std::sync::Arc;

use super::slots::Numbering;
use super::{Extent, Feed, Form, Kernel, Operator, Slot, StepPlan, Task};
use crate::ir::{Builder, Expr, Function, Id, Ty, keep};
use crate::lower::{Turn, Word};

/// No group has room for a longer array.
const MAX_LEN: usize = 1 << 14;

/// The kernel's own feed is empty, and its last parameter is the number of steps. Its outputs are the last state and, if it may
/// stop, whether it has and after how many steps.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Resident {
    /// The type and the length of each column: those of the state, which are the first inputs too, and then those that the
    /// phases make. The functions number the made ones as if they followed the inputs.
    pub columns: Vec<(Ty, u32)>,
    pub phases: Vec<Phase>,
    /// The column that each of the state becomes, and that which says whether the loop ends.
    pub next: Vec<u32>,
    pub stop: Option<u32>,
    /// The parameters that rise by one with each step.
    pub counters: Vec<u32>,
}

/// What was a kernel of its own: a map, or a fold.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Phase {
    pub len: u32,
    pub feed: Feed,
    /// How many of the feed's results are made for each element. The others are the item.
    pub stores: usize,
    /// The operator, its `finish`, and the width and the stride of the rows.
    pub fold: Option<(Operator, Function, [u32; 2])>,
}

impl Phase {
    pub fn functions(&self) -> impl Iterator<Item = &Function> {
        let folding = self.fold.iter().flat_map(|(operator, finish, _)| [&operator.function, finish]);
        [&self.feed.function].into_iter().chain(folding)
    }
}

impl Resident {
    pub fn outputs(&self) -> Vec<Ty> {
        let state = self.columns[..self.next.len()].iter().map(|&(ty, _)| ty);
        state.chain(self.stop.iter().flat_map(|_| [Ty::Bool, Ty::U64])).collect()
    }
}

/// `function` with other numbers for its inputs, and with its parameters and its sites further on.
fn renumbered(function: &Function, inputs: &[u32], first_param: u32, first_site: u32) -> Function {
    let mut builder = Builder::default();
    let args: Vec<Id> = function.arg_types().into_iter().map(|ty| builder.function_arg(ty)).collect();
    let results = builder.inline(&function.body, &args, &mut |builder, expr, fast| match expr {
        Expr::Param(ty, position) => builder.emit(Expr::Param(ty, first_param + position)),
        Expr::Check { ok, value, site } => builder.emit(Expr::Check { ok, value, site: first_site + site }),
        Expr::Read { ty, array, column, index } => {
            builder.emit(Expr::Read { ty, array: inputs[array as usize], column, index })
        }
        _ => keep(builder, expr, fast),
    });
    builder.finish(results)
}

/// The task that takes all the steps of `single`, if those only map and fold short arrays. The columns of the `state` have these
/// types and lengths.
pub(super) fn task(single: &StepPlan, state: &[(Ty, usize)]) -> Option<Task> {
    let tasks = single.repeated();
    let is_short = |len: usize| (1..=MAX_LEN).contains(&len);
    let suits = |task: &Task| {
        is_short(task.len)
            && matches!(task.kernel.form, Form::Map(_) | Form::Fold { .. })
            && task.kernel.functions().all(|function| function.in_place().is_none())
    };
    // A loop may never end on the garbage that another thread's fault has left. A stop leaves none.
    let sites = Vec::from_iter(tasks.iter().flat_map(|task| &task.sites).copied());
    let is_safe = !single.plan.has_loops || sites.len() == single.stop.iter().len();
    if !(is_safe && tasks.iter().all(suits) && state.iter().all(|&(_, len)| is_short(len))) {
        return None;
    }
    let made = tasks.iter().flat_map(|task| task.outputs.iter().zip(task.kernel.outputs()));
    let made = made.map(|(&(slot, bytes), ty)| (slot, (ty, (bytes / ty.size()) as u32)));
    let given = single.state.clone().zip(state).map(|(slot, &(ty, len))| (slot as Slot, (ty, len as u32)));
    let (slots, columns): (Vec<Slot>, Vec<(Ty, u32)>) = given.chain(made).unzip();
    let column = |slot: &Slot| slots.iter().position(|known| known == slot).map(|column| column as u32);

    let mut inputs = Numbering::default();
    slots.iter().zip(state).for_each(|(&slot, &(ty, _))| _ = inputs.number((slot, ty)));
    let read = |task: &'_ Task| Vec::from_iter(task.inputs.iter().copied().zip(task.kernel.inputs.iter().copied()));
    tasks.iter().flat_map(read).filter(|(slot, _)| column(slot).is_none()).for_each(|input| _ = inputs.number(input));
    let (fixed, mut params, mut first_site) = ((inputs.keys.len() - state.len()) as u32, Vec::new(), 0);
    let phase = |task: &Task| {
        let number = |input: (Slot, Ty)| match column(&input.0) {
            Some(made) if made as usize >= state.len() => made + fixed,
            _ => inputs.number(input),
        };
        let (numbers, first_param) = (Vec::from_iter(read(task).into_iter().map(number)), params.len() as u32);
        let adopted = |function| renumbered(function, &numbers, first_param, first_site);
        let mut feed = Feed { function: adopted(&task.kernel.feed.function), ..task.kernel.feed.clone() };
        feed.streams.iter_mut().for_each(|(input, _)| *input = numbers[*input as usize]);
        feed.strides.first_param += first_param;
        let fold = match (&task.kernel.form, task.extent) {
            (Form::Fold { operator, finish, .. }, Extent::Rows { width, stride, .. }) => {
                let init = operator.init.iter().map(|position| first_param + position).collect();
                Some((
                    Operator { init, function: adopted(&operator.function) },
                    adopted(finish),
                    [width as u32, stride as u32],
                ))
            }
            _ => None,
        };
        params.extend(task.params.iter().copied().zip(task.kernel.params.iter().copied()));
        first_site += task.sites.len() as u32;
        Phase { len: task.len as u32, feed, stores: task.kernel.stores, fold }
    };
    let phases = tasks.iter().map(phase).collect();
    params.push((Word::Turn(Turn::Depth), Ty::U64));
    let resident = Resident {
        next: single.next.iter().map(column).collect::<Option<_>>()?,
        stop: single.stop.as_ref().map_or(Some(None), |stop| column(stop).map(Some))?,
        counters: (0..)
            .zip(&params)
            .filter(|(_, (word, _))| *word == Word::Turn(Turn::Ahead))
            .map(|(k, _)| k)
            .collect(),
        columns,
        phases,
    };
    let lens = state.iter().map(|&(_, len)| len).chain([1, 1]);
    let bytes = resident.outputs().into_iter().zip(lens).map(|(ty, len)| ty.size() * len);
    let ((params, param_types), (inputs, input_types)) = (params.into_iter().unzip(), inputs.keys.into_iter().unzip());
    let outputs = (single.plan.slots as Slot..).zip(bytes).collect();
    let (form, guarded) = (Form::Resident(Box::new(resident)), !sites.is_empty());
    Some(Task {
        kernel: Arc::new(Kernel {
            params: param_types,
            inputs: input_types,
            feed: Feed::default(),
            stores: 0,
            form,
            guarded,
        }),
        len: state.iter().map(|&(_, len)| len).max()?,
        extent: Extent::None,
        lead: tasks.last()?.lead,
        nodes: single.nodes(),
        params,
        sites,
        inputs,
        base: Vec::new(),
        outputs,
        release: Vec::new(),
    })
}
