//! What a lowering writes with: it traces closures as any other code does, and appends simple nodes.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::panic::Location;
use std::sync::Arc;

use super::Target;
use super::simple::{Binding, Blame, Cells, Closure, Kind, Node, Read, Word};
use crate::graph::{self, Usage, View};
use crate::ir::{Function, Ty};
use crate::scalar::{Item, Types};
use crate::trace::{self, Body, Captured, Captures, Fault, Handle, Routine, Site};
use crate::{Val, lit, val};

pub(super) type Usize = Val<usize>;

/// A node of the simple graph, as a lowering holds it.
pub(super) type Operand = Arc<Value>;

pub(super) struct Value {
    pub id: usize,
    pub len: usize,
    pub types: Types,
}

impl Value {
    /// The size of an element.
    pub fn bytes(&self) -> usize {
        self.types.iter().map(|ty| ty.size()).sum()
    }

    /// Inside a closure, the element at `index`, which must be in bounds.
    pub fn at(self: &Arc<Self>, index: Usize) -> Item {
        trace::read(self.clone(), &self.types, index.handle())
    }
}

/// A closure and the nodes that it reads.
#[derive(Clone)]
pub(super) struct Callee {
    closure: Closure,
    /// Each with whether its elements are read about once each.
    arrays: Vec<(Operand, bool)>,
}

impl Callee {
    /// The closure at `position` of the user's `node`, which has this `number`. `results` has each earlier node.
    pub fn of(node: &graph::Node, number: usize, position: usize, results: &[Operand]) -> Self {
        let code = &node.closures[position];
        let binding = |k: usize| Binding { node: number as u32, closure: position as u32, position: k as u32 };
        let closure = Closure {
            routine: code.routine.clone(),
            params: (0..code.params).map(binding).map(Word::Bound).collect(),
            sites: (0..code.sites).map(binding).map(Blame::Bound).collect(),
        };
        Self { closure, arrays: node.captured(position).iter().map(|&array| (results[array].clone(), false)).collect() }
    }

    pub fn routine(&self) -> &Routine {
        &self.closure.routine
    }

    pub fn result_types(&self) -> Vec<Ty> {
        self.routine().function.result_types()
    }

    /// Says that the elements of `sources` are read about once each, however many reads the closure has.
    pub fn reading_once(mut self, sources: &[&Operand]) -> Self {
        self.arrays
            .iter_mut()
            .for_each(|(array, is_once)| *is_once |= sources.iter().any(|source| source.id == array.id));
        self
    }

    /// A `function` that is made of parts of this one's, and so has its bindings.
    pub fn part(&self, function: Function) -> Self {
        Self {
            closure: Closure { routine: Routine::of(function), ..self.closure.clone() },
            arrays: self.arrays.clone(),
        }
    }

    /// The operator with this `init`.
    pub fn starting_from(mut self, init: &[u64]) -> Self {
        self.closure.params.extend(init.iter().copied().map(Word::Fixed));
        self
    }
}

/// Where in the running trace the parameters and the sites of an imported closure start.
struct Import {
    first_param: usize,
    first_site: usize,
    params: Vec<Word>,
    sites: Vec<Blame>,
}

pub(super) struct Builder {
    pub nodes: RefCell<Vec<Node>>,
    /// The node of the user's graph that is being lowered.
    pub origin: Cell<usize>,
    pub target: Target,
    imports: RefCell<Vec<Import>>,
}

impl Builder {
    pub fn new(nodes: usize, target: Target) -> Self {
        Self {
            nodes: RefCell::new(Vec::with_capacity(nodes)),
            origin: Cell::new(0),
            target,
            imports: RefCell::default(),
        }
    }

    /// Traces a closure. Its host numbers must follow from the graph, and its faults blame the operation's line.
    pub fn trace(&self, arg_types: &[Ty], body: &mut Body) -> Callee {
        let trace::Closure { routine, captures } = trace::Closure::trace_unlimited(arg_types, body);
        let mut params: Vec<Word> = captures.params.into_iter().map(Word::Fixed).collect();
        let mut sites: Vec<Blame> =
            captures.sites.iter().map(|site| Blame::Operation(site.fault, self.origin.get())).collect();
        for import in self.imports.take() {
            params[import.first_param..][..import.params.len()].copy_from_slice(&import.params);
            sites[import.first_site..][..import.sites.len()].copy_from_slice(&import.sites);
        }
        let operand = |array: Captured| (array.downcast().expect("a lowering reads only operands"), false);
        Callee {
            closure: Closure { routine, params, sites },
            arrays: captures.arrays.into_iter().map(operand).collect(),
        }
    }

    /// Inside a closure, a way to apply `callee`.
    pub fn import(&self, callee: &Callee) -> impl Fn(&[Handle]) -> Item + use<> {
        self.import_knowing(callee, Vec::new())
    }

    /// The same, where the only element of some of the arrays that it has captured is `known`.
    pub fn import_knowing(&self, callee: &Callee, known: Vec<Option<Item>>) -> impl Fn(&[Handle]) -> Item + use<> {
        let (first_param, first_site) = trace::binding_counts();
        // These hold the places of the real bindings until the trace ends.
        let captures = Captures {
            params: vec![0; callee.closure.params.len()],
            sites: vec![Site { fault: Fault::Empty, caller: Location::caller() }; callee.closure.sites.len()],
            arrays: callee.arrays.iter().map(|(array, _)| array.clone() as Captured).collect(),
            ..Captures::default()
        };
        let Closure { routine, params, sites } = callee.closure.clone();
        self.imports.borrow_mut().push(Import { first_param, first_site, params, sites });
        trace::Closure { routine, captures }.import_knowing(known)
    }

    /// Inside a closure, the `init` of an operator.
    pub fn init_of(&self, op: &Callee) -> Item {
        let types = op.result_types();
        self.words(&types, &op.closure.params[op.closure.params.len() - types.len()..])
    }

    /// Inside a closure, the values of these `words`.
    pub fn words(&self, types: &[Ty], words: &[Word]) -> Item {
        let (first_param, first_site) = trace::binding_counts();
        self.imports.borrow_mut().push(Import { first_param, first_site, params: words.to_vec(), sites: Vec::new() });
        types.iter().map(|&ty| trace::param(ty, 0)).collect()
    }

    /// Appends a node.
    pub fn push(&self, kind: Kind, len: usize, types: &[Ty], inputs: &[&Operand], callee: Option<Callee>) -> Operand {
        let mut reads = smallvec::SmallVec::new();
        if let Some(Callee { closure, arrays }) = &callee {
            let counts = closure.routine.reads.iter().copied().chain(std::iter::repeat(0));
            reads.extend(arrays.iter().zip(counts).map(|((array, is_once), count)| Read {
                source: array.id,
                count,
                is_once: *is_once,
            }));
        }
        let mut nodes = self.nodes.borrow_mut();
        nodes.push(Node {
            len,
            types: types.into(),
            kind,
            inputs: inputs.iter().map(|input| input.id).collect(),
            reads,
            closure: callee.map(|callee| callee.closure),
            origin: self.origin.get(),
            usage: Usage::default(),
        });
        Arc::new(Value { id: nodes.len() - 1, len, types: types.into() })
    }

    /// Traces the closure of a map or a write: of the flat index, and the columns of `inputs`.
    pub fn indexed(&self, inputs: &[&Operand], mut body: impl FnMut(Usize, &[Handle]) -> Item) -> Callee {
        let args: Types =
            [Ty::U64].into_iter().chain(inputs.iter().flat_map(|input| input.types.iter().copied())).collect();
        self.trace(&args, &mut |args| body(Val::from_handle(args[0]), &args[1..]))
    }

    /// A map of this `kind`, whose closure is traced already.
    pub fn apply(&self, kind: Kind, len: usize, inputs: &[&Operand], callee: Callee) -> Operand {
        self.push(kind, len, &callee.result_types(), inputs, Some(callee))
    }

    pub fn map(&self, len: usize, inputs: &[&Operand], body: impl FnMut(Usize, &[Handle]) -> Item) -> Operand {
        self.apply(Kind::Map, len, inputs, self.indexed(inputs, body))
    }

    /// Some of the columns of `inputs` side by side, which have the length `len`. It copies nothing.
    pub fn columns(&self, len: usize, inputs: &[&Operand], range: Range<usize>) -> Operand {
        let types: Types = inputs.iter().flat_map(|input| input.types.iter().copied()).collect();
        self.push(Kind::Columns(range.clone()), len, &types[range], inputs, None)
    }

    pub fn zip(&self, a: &Operand, b: &Operand) -> Operand {
        self.columns(a.len, &[a, b], 0..a.types.len() + b.types.len())
    }

    /// The positions that `view` shows.
    pub fn positions(&self, view: &View) -> Operand {
        self.push(Kind::View(view.merged()), view.len(), &[Ty::U64], &[], None)
    }

    /// Traces the closure of a write, which runs on each element of `driver`.
    pub fn writer(&self, driver: &Operand, mut body: impl FnMut(Usize, &[Handle])) -> Callee {
        self.indexed(&[driver], |index, columns| {
            body(index, columns);
            Item::new()
        })
    }

    /// An array like `base`, after `body` has written to it once for each element of `driver`.
    pub fn overwrite(&self, base: &Operand, driver: &Operand, body: impl FnMut(Usize, &[Handle])) -> Operand {
        self.push(Kind::Write(Cells::Changes), base.len, &base.types, &[driver, base], Some(self.writer(driver, body)))
    }

    /// An array of `len` elements with these `types`, whose columns `elements` lists. The host works them out, unless that
    /// takes data from the device.
    pub fn listed(&self, len: usize, types: &[Ty], elements: impl Fn() -> Item) -> Operand {
        let (turn, list) = (self.turns(1), self.trace(&[], &mut |_| elements()));
        if list.routine().cost.is_total() {
            return self.push(Kind::List, len, types, &[&turn], Some(list));
        }
        let put = |(position, element): (usize, &[Handle])| trace::write(0, lit(position).handle(), element);
        let writer = self.writer(&turn, |_, _| elements().chunks(types.len()).enumerate().for_each(put));
        self.push(Kind::Write(Cells::Elements), len, types, &[&turn], Some(writer))
    }

    /// An array of `numbers`, which follow from the graph.
    pub fn table(&self, numbers: &[usize]) -> Operand {
        self.listed(numbers.len(), &[Ty::U64], || numbers.iter().map(|&number| val(number).handle()).collect())
    }

    /// A node of `count` elements without columns, to drive a write.
    pub fn turns(&self, count: usize) -> Operand {
        self.columns(count, &[], 0..0)
    }
}
