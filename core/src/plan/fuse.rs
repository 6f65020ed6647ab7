//! Turns a fusion into a kernel.

use std::sync::{Arc, LazyLock};

use super::fusion::{Body, Fusion, Outline, Place};
use super::inline::{Draft, Inliner};
use super::slots::{Columns, Interface};
use super::{Contraction, Feed, Form, Index, Interior, Kernel, Operator, Slide, Slot, Steps};
use crate::cache::Cache;
use crate::ir::{Builder, Expr, Function, Id, Ty, keep};

/// A fusion's kernel, and what to bind to it. The slots of the outputs follow the fusion's own.
pub(super) struct Fused {
    /// There is none if all the columns exist already.
    pub kernel: Option<Arc<Kernel>>,
    pub params: Vec<Place>,
    pub sites: Vec<Place>,
    pub inputs: Vec<Slot>,
    pub outputs: Vec<Slot>,
    pub output_types: Vec<Ty>,
    /// The slots that the pass's terms have afterwards.
    pub columns: Vec<(usize, Vec<Slot>)>,
}

/// The kernel of `fusion`. That is the costly part of a plan, and the same for every length and device, so it is cached.
pub(super) fn fused(fusion: Fusion) -> Arc<Fused> {
    static FUSED: LazyLock<Cache<Fusion, Arc<Fused>>> = LazyLock::new(|| Cache::new(1024));
    FUSED.get(&fusion).unwrap_or_else(|| {
        let fused = Arc::new(fuse(&fusion));
        FUSED.insert(fusion, fused)
    })
}

fn fuse(fusion: &Fusion) -> Fused {
    let mut columns = Columns::new(fusion.terms.len());
    (0..fusion.slots).for_each(|_| _ = columns.fresh());
    let mut fuser = Fuser { fusion, columns, interface: Interface::default(), outputs: Vec::new() };
    let (feed, stores, form) = fuser.kernel();
    let Fuser { interface: Interface { params, sites, inputs }, outputs, columns, .. } = fuser;

    let (params, param_types) = params.keys.into_iter().unzip();
    let (inputs, input_types) = inputs.keys.into_iter().unzip();
    let mut kernel = Kernel { params: param_types, inputs: input_types, feed, stores, form, guarded: false };
    let guarded = !sites.keys.is_empty() || (fusion.may_have_faulted && kernel.functions().any(|f| f.cost().has_loops));
    kernel.guarded = guarded;
    Fused {
        output_types: kernel.outputs(),
        kernel: (!outputs.is_empty()).then(|| Arc::new(kernel)),
        params,
        sites: sites.keys,
        inputs,
        outputs,
        columns: (0..fusion.terms.len()).filter_map(|term| Some((term, columns.of(term)?.to_vec()))).collect(),
    }
}

struct Fuser<'a> {
    fusion: &'a Fusion,
    columns: Columns,
    interface: Interface,
    outputs: Vec<Slot>,
}

impl<'a> Fuser<'a> {
    fn input(&self, head: usize, side: usize) -> usize {
        self.fusion.terms[head].inputs[side]
    }

    /// An inliner for the feed of this `number`, and its flat index.
    fn start_feed(&self, number: usize) -> (Inliner<'a>, Id) {
        let mut inliner = Inliner::new(self.fusion);
        inliner.routes = &self.fusion.routes[number].steps;
        let index = inliner.given(Index::Own);
        (inliner, index)
    }

    fn end_feed(&mut self, number: usize, draft: Draft) -> Feed {
        self.interface.feed(draft, self.fusion.terms.len() + number, &self.fusion.routes[number].strides)
    }

    /// The feed of this `number`, which gives the columns of `terms`.
    fn feed(&mut self, number: usize, terms: &[usize]) -> Feed {
        let (mut inliner, index) = self.start_feed(number);
        let values = inliner.elements(terms, index);
        self.end_feed(number, inliner.finish(values))
    }

    /// The feed of the pass's maps and the heads' inputs, and its interior if it has a window.
    fn elements(&mut self) -> (Feed, Option<Interior>) {
        let Fusion { maps, heads, outline, .. } = self.fusion;
        let terms: Vec<usize> = maps.iter().copied().chain(heads.iter().map(|&head| self.input(head, 0))).collect();
        let (mut inliner, own_index) = self.start_feed(0);
        let values = inliner.elements(&terms, own_index);
        let written = self.assign(maps, &values, |id| match inliner.builder.definition(id) {
            Some(Expr::Read { array, index, .. }) if index == own_index => Some(array),
            _ => None,
        });
        let first_item = maps.iter().map(|&map| self.fusion.terms[map].types.len()).sum();
        let wanted =
            |values: Vec<Id>| written.iter().copied().chain(first_item..values.len()).map(|k| values[k]).collect();
        let feed = self.end_feed(0, inliner.finish(wanted(values)));
        let &Outline::Window { ref windows, margin, trim, aligned } = outline else { return (feed, None) };

        let (mut inliner, own_index) = self.start_feed(0);
        inliner.windows = windows;
        let values = inliner.elements(&terms, own_index);
        let interior = Interior { feed: self.end_feed(0, inliner.finish(wanted(values))), margin, trim, aligned };
        // Where the edges are a small part of the work, a second feed would only cost compile time and short runs.
        let cost = interior.feed.function.cost();
        let pays = !cost.has_loops || cost.work <= feed.function.cost().work / 4 * 3;
        (feed, pays.then_some(interior))
    }

    /// Gives `terms` slots for their columns, which are `values`. Returns the positions of those that are outputs.
    fn assign(&mut self, terms: &[usize], values: &[Id], is_in: impl Fn(Id) -> Option<Slot>) -> Vec<usize> {
        let widths = terms.iter().map(|&term| (term, self.fusion.terms[term].types.len()));
        let (written, slots) = self.columns.assign(widths, values, is_in);
        self.outputs.extend(slots);
        written
    }

    /// Gives each column of `head` an output.
    fn keep_whole(&mut self, head: usize) {
        self.outputs = self.columns.assign_fresh(head, self.fusion.terms[head].types.len());
    }

    /// The heads' closures side by side. Each takes an element of every term that `operands` lists for it.
    fn closures<const N: usize>(&mut self, operands: impl Fn(usize) -> [usize; N]) -> Function {
        let (mut inliner, heads) = (Inliner::new(self.fusion), &self.fusion.heads);
        let mut args = vec![Vec::new(); heads.len()];
        for operand in 0..N {
            args.iter_mut().zip(heads).for_each(|(args, &head)| args.extend(inliner.args(operands(head)[operand])));
        }
        let results = heads.iter().zip(args).flat_map(|(&head, args)| inliner.call(head, &args)).collect();
        self.interface.function(inliner.finish(results))
    }

    fn operator<const N: usize>(&mut self, operands: impl Fn(usize) -> [usize; N]) -> Operator {
        let (function, terms) = (self.closures(operands), &self.fusion.terms);
        let init = self.fusion.heads.iter().flat_map(|&head| {
            let (types, &Body::Closure { params, .. }) = (&terms[head].types, &terms[head].body) else {
                unreachable!("an operator is a closure")
            };
            (params - types.len()..params).zip(types).map(move |(position, &ty)| ((head, position as u32), ty))
        });
        Operator { init: init.map(|param| self.interface.params.number(param)).collect(), function }
    }

    /// The epilogue: it maps an index and the heads' results there to the columns that are kept, which get their slots.
    fn draft_finish(&mut self) -> Draft {
        let mut inliner = Inliner::new(self.fusion);
        let index = inliner.builder.function_arg(Ty::U64);
        self.fusion.heads.iter().for_each(|&head| inliner.take(head, index));
        let values = inliner.elements(&self.fusion.kept, index);
        let written = self.assign(&self.fusion.kept, &values, |_| None);
        inliner.finish(written.into_iter().map(|position| values[position]).collect())
    }

    fn finish(&mut self) -> Function {
        let finish = self.draft_finish();
        self.interface.function(finish)
    }

    /// What the write `head` does at `index`, with the finishers applied to each element as it is written, and the types
    /// of its outputs. If it `returns` the columns that it would write, it writes none.
    fn writes(&mut self, head: usize, mut inliner: Inliner, index: Id, returns: bool) -> (Draft, Vec<Ty>) {
        let element = inliner.element(self.input(head, 0), index);
        inliner.call(head, &[vec![index], element].concat());
        let mut plain = inliner.finish(Vec::new());
        let types = &self.fusion.terms[head].types;
        let finish = self.fusion.has_finishers.then(|| self.draft_finish());
        if finish.is_none() {
            self.keep_whole(head);
        }
        let first_binding = plain.bindings.len() as u32;
        plain.bindings.extend(finish.iter().flat_map(|finish| &finish.bindings));
        let mut rebound = |builder: &mut Builder, expr, fast| match expr {
            Expr::Param(ty, position) => builder.emit(Expr::Param(ty, first_binding + position)),
            Expr::Check { ok, value, site } => builder.emit(Expr::Check { ok, value, site: first_binding + site }),
            _ => keep(builder, expr, fast),
        };

        let (mut builder, mut element, mut returned) = (Builder::default(), Vec::new(), Vec::new());
        let args: Vec<Id> = plain.function.arg_types().into_iter().map(|ty| builder.function_arg(ty)).collect();
        builder.inline(&plain.function.body, &args, &mut |builder, expr, fast| {
            let Expr::Write { column, index, value } = expr else { return keep(builder, expr, fast) };
            let mut put = |builder: &mut Builder, column, value| match returns {
                true => returned.push(value),
                false => _ = builder.emit(Expr::Write { column, index, value }),
            };
            let Some(finish) = &finish else {
                put(builder, column, value);
                return value;
            };
            // The columns of an element are written one after another.
            element.push(value);
            if column as usize + 1 == types.len() {
                let args = [vec![index], std::mem::take(&mut element)].concat();
                (0..)
                    .zip(builder.inline(&finish.function.body, &args, &mut rebound))
                    .for_each(|(k, value)| put(builder, k, value));
            }
            value
        });
        let types = finish.map_or(types.to_vec(), |finish| finish.function.result_types());
        (Draft { function: builder.finish(returned), ..plain }, types)
    }

    /// For the write `head` after handovers with these `ends`: the feed, what follows each handover, and the outputs' types.
    fn handovers(&mut self, head: usize, ends: &[[usize; 2]]) -> (Feed, Vec<Function>, Vec<Ty>) {
        let fusion = self.fusion;
        let taking = |chunks: usize| {
            let mut inliner = Inliner::new(fusion);
            let index = inliner.builder.function_arg(Ty::U64);
            inliner.take(chunks, index);
            (inliner, index)
        };
        let (feed, mut then) = (self.feed(0, &fusion.terms[ends[0][0]].inputs), Vec::new());
        for (&[_, chunks], &[producer, _]) in ends.iter().zip(&ends[1..]) {
            let (mut inliner, index) = taking(chunks);
            let parts = inliner.elements(&fusion.terms[producer].inputs, index);
            then.push(self.interface.function(inliner.finish(parts)));
        }
        let (inliner, index) = taking(ends[ends.len() - 1][1]);
        let (last, types) = self.writes(head, inliner, index, false);
        then.push(self.interface.function(last));
        (feed, then, types)
    }

    /// The feed and the form of a write.
    fn write(&mut self, head: usize) -> (Feed, Form) {
        match &self.fusion.outline {
            &Outline::Handover { teams, ends } => {
                let (feed, mut then, types) = self.handovers(head, &[ends]);
                return (feed, Form::Handover { teams, then: then.remove(0), types });
            }
            Outline::Relay { legs, ends } => {
                let (feed, then, types) = self.handovers(head, ends);
                return (feed, Form::Relay { legs: legs.clone(), then, types });
            }
            _ => {}
        }
        let (inliner, index) = self.start_feed(0);
        let spread = if let Outline::Spread { count } = self.fusion.outline { Some(Form::Spread(count)) } else { None };
        let (draft, types) = self.writes(head, inliner, index, spread.is_some());
        (self.end_feed(0, draft), spread.unwrap_or(Form::Write(types)))
    }

    /// The feed, the number of its results that are stored, and the form.
    fn kernel(&mut self) -> (Feed, usize, Form) {
        let Fusion { heads, outline, terms, .. } = self.fusion;
        if let Outline::Write | Outline::Spread { .. } | Outline::Handover { .. } | Outline::Relay { .. } = outline {
            let (feed, form) = self.write(heads[0]);
            return (feed, 0, form);
        }
        let (feed, interior) = self.elements();
        let stores = self.outputs.len();
        let form = match *outline {
            Outline::Map | Outline::Window { .. } => Form::Map(interior),
            Outline::Fold(rows) => {
                Form::Fold { operator: self.operator(|head| [head; 2]), finish: self.finish(), rows }
            }
            Outline::Scan { inclusive, rows } => {
                Form::Scan { operator: self.operator(|head| [head; 2]), finish: self.finish(), inclusive, rows }
            }
            Outline::Distribute(bits) => {
                Form::Distribute { bits, digit: self.closures(|head| [head]), finish: self.finish() }
            }
            Outline::Filter => {
                self.keep_whole(heads[0]);
                Form::Filter
            }
            Outline::List => {
                self.keep_whole(heads[0]);
                Form::List { elements: self.closures(|_| []), types: terms[heads[0]].types.to_vec() }
            }
            Outline::Tally => {
                self.keep_whole(heads[0]);
                let Body::Closure { routine, .. } = &terms[heads[0]].body else {
                    unreachable!("a tally has an operator")
                };
                Form::Tally(routine.function.componentwise().expect("a tally's operator is simple"))
            }
            Outline::Steps(ref wiring) => {
                self.keep_whole(heads[0]);
                let Body::Closure { routine, .. } = &terms[heads[0]].body else { unreachable!("a step is a closure") };
                let mut inliner = Inliner::new(self.fusion);
                let args =
                    Vec::from_iter(routine.function.arg_types().into_iter().map(|ty| inliner.builder.function_arg(ty)));
                let results = inliner.call(heads[0], &args);
                Form::Steps(Box::new(Steps::new(&self.interface.function(inliner.finish(results)), wiring)))
            }
            Outline::SortRows => Form::SortRows { finish: self.finish() },
            Outline::Slide { radius } => {
                let operands = [heads[0], self.input(heads[0], 1), self.input(heads[0], 2)];
                let [cells, weights] = [1, 2].map(|side| self.feed(side, &operands[side..=side]));
                Form::Slide(Box::new(Slide {
                    radius,
                    cells,
                    weights,
                    step: self.closures(|_| operands),
                    finish: self.finish(),
                }))
            }
            Outline::Contract(sizes) => {
                let operands = [heads[0], self.input(heads[0], 0), self.input(heads[0], 1)];
                let right = self.feed(1, &operands[2..]);
                let step = self.operator(|_| operands);
                Form::Contract(Box::new(Contraction { right, step, finish: self.finish(), sizes }))
            }
            Outline::Write | Outline::Spread { .. } | Outline::Handover { .. } | Outline::Relay { .. } => {
                unreachable!("these are dealt with above")
            }
        };
        (feed, stores, form)
    }
}
