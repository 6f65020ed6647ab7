//! Turns a pass into a kernel, by inlining each closure into its consumers.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::graph::Graph;
use super::schedule::Pass;
use super::{Binding, Slot, Step};
use crate::device::{Fold, Kernel};
use crate::ir::{Builder, Expr, Function, Id, Ty, keep};
use crate::{Device, Result};

/// The slots of the nodes that have buffers so far.
pub(super) struct Columns {
    slots: Vec<Option<Vec<Slot>>>,
    count: Slot,
}

impl Columns {
    pub fn of_stored_nodes(graph: &Graph) -> Self {
        let mut columns = Self { slots: vec![None; graph.len()], count: 0 };
        for (node, entry) in graph.iter().enumerate().filter(|(_, entry)| entry.stored().is_some()) {
            columns.slots[node] = Some(entry.node.types.iter().map(|_| columns.fresh()).collect());
        }
        columns
    }

    fn fresh(&mut self) -> Slot {
        self.count += 1;
        self.count - 1
    }

    pub fn of(&self, node: usize) -> Option<&[Slot]> {
        self.slots[node].as_deref()
    }

    pub fn count(&self) -> usize {
        self.count as usize
    }

    /// Gives each of `nodes` its slots, and returns the values that must be written. A value that `is_in` some slot
    /// already, or that two columns share, is not written again.
    fn assign(&mut self, nodes: Vec<(usize, Vec<Id>)>, is_in: impl Fn(Id) -> Option<Slot>) -> Vec<(Id, Slot)> {
        let (mut written, mut slots) = (Vec::new(), FxHashMap::default());
        for (node, values) in nodes {
            let slot = |id: Id| {
                *slots.entry(id).or_insert_with(|| {
                    is_in(id).unwrap_or_else(|| {
                        written.push((id, self.fresh()));
                        self.count - 1
                    })
                })
            };
            self.slots[node] = Some(values.into_iter().map(slot).collect());
        }
        written
    }
}

/// Numbers keys from 0 in the order in which they are first seen.
struct Numbering<K> {
    keys: Vec<K>,
    numbers: FxHashMap<K, u32>,
}

impl<K> Default for Numbering<K> {
    fn default() -> Self {
        Self { keys: Vec::new(), numbers: FxHashMap::default() }
    }
}

impl<K: Copy + Hash + Eq> Numbering<K> {
    fn number(&mut self, key: K) -> u32 {
        *self.numbers.entry(key).or_insert_with(|| {
            self.keys.push(key);
            self.keys.len() as u32 - 1
        })
    }
}

/// The columns of the nodes that have been computed at one index.
type Known = FxHashMap<usize, Vec<Id>>;

/// Builds functions in which `Read` names a slot, and `Param` and `Check` name a position in `bindings`.
struct Inliner<'a> {
    graph: &'a Graph,
    columns: &'a mut Columns,
    bindings: Numbering<Binding>,
}

impl Inliner<'_> {
    fn element(&mut self, builder: &mut Builder, node: usize, index: Id, known: &mut Known) -> Vec<Id> {
        if let Some(values) = known.get(&node) {
            return values.clone();
        }
        let entry = &self.graph[node];
        let values: Vec<Id> = if let Some(slots) = self.columns.of(node) {
            let read = |(&array, &ty)| builder.emit(Expr::Read { ty, array, column: 0, index });
            slots.iter().zip(&entry.node.types).map(read).collect()
        } else {
            let mut args = vec![index];
            entry.inputs().iter().for_each(|&input| args.extend(self.element(builder, input, index, known)));
            self.call(builder, node, &args)
        };
        known.insert(node, values.clone());
        values
    }

    fn call(&mut self, builder: &mut Builder, node: usize, args: &[Id]) -> Vec<Id> {
        let entry = &self.graph[node];
        let routine = &entry.recipe().expect("a node without slots is lazy").closure.routine;
        builder.inline(&routine.function.body, args, &mut |builder, expr, fast| match expr {
            Expr::Param(ty, position) => builder.emit(Expr::Param(ty, self.bindings.number((node, position)))),
            Expr::Check { ok, value, site } => {
                builder.emit(Expr::Check { ok, value, site: self.bindings.number((node, site)) })
            }
            Expr::Read { array, column, index, .. } => {
                let source = entry.captured()[array as usize];
                let value = self.element(builder, source, index, &mut Known::default())[column as usize];
                // An array that is computed in place may ignore the index, and with it the bounds check.
                let may_drop_check = routine.cost.has_checks && self.columns.of(source).is_none();
                if may_drop_check { builder.emit(Expr::After(value, index)) } else { value }
            }
            _ => keep(builder, expr, fast),
        })
    }

    fn args_for(&self, builder: &mut Builder, folds: &[usize]) -> Vec<Vec<Id>> {
        let args = |&fold: &usize| self.graph[fold].node.types.iter().map(|&ty| builder.function_arg(ty)).collect();
        folds.iter().map(args).collect()
    }

    /// The element function, and the slots that it stores.
    fn element_function(&mut self, pass: &Pass) -> (Function, Vec<Slot>) {
        let (mut builder, mut known) = (Builder::default(), Known::default());
        let own_index = builder.function_arg(Ty::U64);
        let mut at_own_index = |node| self.element(&mut builder, node, own_index, &mut known);
        let maps = pass.maps.iter().map(|&map| (map, at_own_index(map))).collect();
        let inputs: Vec<usize> = pass.folds.iter().map(|&fold| self.graph[fold].inputs()[0]).collect();
        let item: Vec<Id> =
            inputs.into_iter().flat_map(|input| self.element(&mut builder, input, own_index, &mut known)).collect();
        let written = self.columns.assign(maps, |id| match builder.definition(id) {
            Some(Expr::Read { array, index, .. }) if index == own_index => Some(array),
            _ => None,
        });
        let (values, slots): (Vec<Id>, _) = written.into_iter().unzip();
        (builder.finish([values, item].concat()), slots)
    }

    /// The folds' operators side by side.
    fn combine_function(&mut self, pass: &Pass) -> Function {
        let mut builder = Builder::default();
        let [left, right] = [(); 2].map(|()| self.args_for(&mut builder, &pass.folds));
        let operands = pass.folds.iter().zip(left.into_iter().zip(right));
        let results = operands.flat_map(|(&fold, (a, b))| self.call(&mut builder, fold, &[a, b].concat())).collect();
        builder.finish(results)
    }

    /// The finishing function, and the slots that it stores.
    fn finish_function(&mut self, pass: &Pass) -> (Function, Vec<Slot>) {
        let mut builder = Builder::default();
        let mut known: Known = pass.folds.iter().copied().zip(self.args_for(&mut builder, &pass.folds)).collect();
        let zero = builder.emit(Expr::Const(Ty::U64, 0));
        let nodes = pass.folds.iter().chain(&pass.finishers);
        let results = nodes.map(|&node| (node, self.element(&mut builder, node, zero, &mut known))).collect();
        let (values, slots) = self.columns.assign(results, |_| None).into_iter().unzip();
        (builder.finish(values), slots)
    }
}

/// Numbers what is left after unused work is dropped, so that equal work makes equal kernels.
#[derive(Default)]
struct Interface {
    params: Numbering<(Binding, Ty)>,
    sites: Numbering<Binding>,
    inputs: Numbering<(Slot, Ty)>,
    streams: Vec<u32>,
}

impl Interface {
    /// With `streamed`, each input that is read at the first argument becomes a further argument.
    fn adopt(&mut self, function: &Function, bindings: &[Binding], streamed: bool) -> Function {
        let function = function.simplified();
        let mut builder = Builder::default();
        let args: Vec<Id> = function.arg_types().into_iter().map(|ty| builder.function_arg(ty)).collect();
        let results = builder.inline(&function.body, &args, &mut |builder, expr, fast| match expr {
            Expr::Param(ty, position) => {
                builder.emit(Expr::Param(ty, self.params.number((bindings[position as usize], ty))))
            }
            Expr::Check { ok, value, site } => {
                builder.emit(Expr::Check { ok, value, site: self.sites.number(bindings[site as usize]) })
            }
            Expr::Read { ty, array, column, index } => {
                let array = self.inputs.number((array, ty));
                if streamed && index == args[0] {
                    self.streams.push(array);
                    return builder.function_arg(ty);
                }
                builder.emit(Expr::Read { ty, array, column, index })
            }
            _ => keep(builder, expr, fast),
        });
        builder.finish(results)
    }
}

/// The step that runs `pass`, or `None` if all its columns exist already. Either way its nodes get their slots.
pub(super) fn fuse(
    graph: &Graph,
    pass: &Pass,
    columns: &mut Columns,
    may_have_faulted: bool,
    device: &Device,
) -> Result<Option<Step>> {
    let mut inliner = Inliner { graph, columns, bindings: Numbering::default() };
    let mut interface = Interface::default();
    let (element, mut outputs) = inliner.element_function(pass);
    let stores = outputs.len();
    let element = interface.adopt(&element, &inliner.bindings.keys, true);
    let fold = (!pass.folds.is_empty()).then(|| {
        let combine = inliner.combine_function(pass);
        let (finish, slots) = inliner.finish_function(pass);
        outputs.extend(slots);
        let [combine, finish] = [combine, finish].map(|f| interface.adopt(&f, &inliner.bindings.keys, false));
        let init = pass.folds.iter().flat_map(|&fold| {
            let types = &graph[fold].node.types;
            let end = graph[fold].recipe().map_or(0, |recipe| recipe.closure.captures.params.len());
            (end - types.len()..end).zip(types).map(move |(position, &ty)| ((fold, position as u32), ty))
        });
        Fold { init: init.map(|param| interface.params.number(param)).collect(), combine, finish }
    });
    if outputs.is_empty() {
        return Ok(None);
    }

    let Interface { params, sites, inputs, streams } = interface;
    let (params, param_types) = params.keys.into_iter().unzip();
    let (inputs, input_types) = inputs.keys.into_iter().unzip();
    let mut kernel =
        Kernel { params: param_types, inputs: input_types, streams, element, stores, fold, guarded: false };
    let guarded = !sites.keys.is_empty() || (may_have_faulted && kernel.functions().any(|f| f.cost().has_loops));
    kernel.guarded = guarded;
    let outputs = outputs.into_iter().zip(kernel.outputs()).collect();
    let blame = pass.nodes().last().expect("a pass has a node");
    let program = device.program(kernel).map_err(|error| error.at(graph[blame].node.caller))?;
    let (extent, sites) = (pass.extent, sites.keys);
    Ok(Some(Step { program, extent, blame, params, sites, inputs, outputs, stores, guarded, release: Vec::new() }))
}
