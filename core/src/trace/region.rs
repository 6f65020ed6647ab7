//! Branches, loops and reusable regions within a trace.

use std::cell::Cell;
use std::rc::Rc;

use super::{Guard, Handle, STACK, Scope, using, within};
use crate::error::{Caller, Error};
use crate::ir::{Function, Region, Rewrite, Ty, keep};

/// Untyped code to trace, from its arguments to its results. It is called once.
pub(crate) type Body<'a> = dyn FnMut(&[Handle]) -> Vec<Handle> + 'a;

const ONCE: &str = "a region is traced once";

#[track_caller]
pub(crate) fn types(values: &[Handle]) -> Vec<Ty> {
    using(values, |trace, ids| ids.into_iter().map(|id| trace.builder.ty(id)).collect())
}

/// Traces `body` in a scope of its own.
#[track_caller]
fn region(arg_types: &[Ty], body: &mut Body) -> Region {
    let (depth, ids) = within([], |trace| (trace.scopes.len(), trace.builder.open(arg_types.iter().copied())));
    let scope = STACK.with_borrow_mut(|stack| stack.enter_scope());
    let _unwind = Guard(|| {
        // A guard must not panic, as `within` may.
        STACK.with_borrow_mut(|stack| {
            let trace = stack.traces.last_mut().expect("a trace is running");
            if trace.scopes.drain(depth..).next().is_some() {
                trace.builder.close(Vec::new());
            }
        });
    });
    let results = body(&ids.into_iter().map(|id| Handle { id, scope }).collect::<Vec<_>>());
    using(&results, |trace, ids| {
        trace.scopes.pop();
        trace.builder.close(ids)
    })
}

/// Runs one of two arms.
#[track_caller]
pub fn branch(
    cond: Handle,
    then: impl FnOnce() -> Vec<Handle>,
    otherwise: impl FnOnce() -> Vec<Handle>,
) -> Vec<Handle> {
    let (mut then, mut otherwise) = (Some(then), Some(otherwise));
    choose(cond, &mut |_| then.take().expect(ONCE)(), &mut |_| otherwise.take().expect(ONCE)())
}

/// [`branch`], compiled once.
#[track_caller]
pub(crate) fn choose(cond: Handle, then: &mut Body, otherwise: &mut Body) -> Vec<Handle> {
    let (then, otherwise) = (region(&[], then), region(&[], otherwise));
    within([cond.scope], |trace| {
        let results = trace.builder.branch(cond.id, then, otherwise);
        trace.handles(results)
    })
}

/// A loop whose `body` maps the state to the next, and leaves through [`proceed_while`]. Returns the state at
/// the start of the round that left.
#[track_caller]
pub fn repeat(init: &[Handle], body: impl FnOnce(Vec<Handle>) -> Vec<Handle>) -> Vec<Handle> {
    let mut body = Some(body);
    run_loop(init, &mut |state| body.take().expect(ONCE)(state.to_vec()))
}

#[track_caller]
fn run_loop(init: &[Handle], body: &mut Body) -> Vec<Handle> {
    let body = region(&types(init), body);
    using(init, |trace, init| {
        let results = trace.builder.repeat(init, body);
        trace.handles(results)
    })
}

/// Leaves the loop unless `cond` holds. Call it directly in the body of [`repeat`], not in a branch.
#[track_caller]
pub fn proceed_while(cond: Handle) {
    within([cond.scope], |trace| trace.builder.proceed_while(cond.id));
}

/// Records one of a back end's own operations.
#[track_caller]
pub fn effect(op: u32, args: &[Handle], result_types: &[Ty]) -> Vec<Handle> {
    using(args, |trace, args| {
        let results = trace.builder.effect(op, args, result_types.iter().copied());
        trace.handles(results)
    })
}

/// Maps arguments and their tangents to results and theirs.
pub(crate) type RuleFn = dyn Fn(&[Handle], &[Handle]) -> (Vec<Handle>, Vec<Handle>);

/// A derivative rule, and the line that gave it. It is traced only when a derivative is taken.
#[derive(Clone)]
pub(crate) struct Rule {
    pub apply: Rc<RuleFn>,
    pub caller: Caller,
}

impl Rule {
    /// Makes it the closure's mistake that a derivative is taken by a value that the rule's function has captured.
    pub fn refuse_capture(&self) {
        let cause = "this function has a derivative rule of its own, which cannot follow a value that the function \
                     captures; pass that value as an argument";
        super::refuse(Error::invalid_argument(cause).blaming(self.caller));
    }
}

/// Applies `body` to `args`, with the trace's rule of this number for its derivative.
#[track_caller]
pub(crate) fn custom(rule: u32, args: &[Handle], body: &mut Body) -> Vec<Handle> {
    let body = region(&types(args), body);
    using(args, |trace, args| {
        let results = trace.builder.custom(rule, args, body);
        trace.handles(results)
    })
}

/// Applies a finished function.
#[track_caller]
pub fn inline(function: &Function, args: &[Handle], rewrite: &mut Rewrite) -> Vec<Handle> {
    inline_region(&function.body, args, rewrite)
}

/// Applies `region`. Any values that it takes from outside must be in scope.
#[track_caller]
pub(crate) fn inline_region(region: &Region, args: &[Handle], rewrite: &mut Rewrite) -> Vec<Handle> {
    using(args, |trace, args| {
        let results = trace.builder.inline(region, &args, rewrite);
        trace.handles(results)
    })
}

/// A closure traced once, to be inlined at each call. It may use the values that were in scope then.
#[derive(Clone)]
pub struct Lambda {
    region: Rc<Region>,
    home: Scope,
    /// Whether a call has taken the region's own values, so that any other needs copies.
    is_spliced: Rc<Cell<bool>>,
}

impl Lambda {
    #[track_caller]
    pub fn new(arg_types: &[Ty], body: &mut Body) -> Self {
        let home = Scope::current();
        Self { region: Rc::new(region(arg_types, body)), home, is_spliced: Rc::default() }
    }

    pub(crate) fn result_types(&self) -> Vec<Ty> {
        within([], |trace| self.region.results.iter().map(|&id| trace.builder.ty(id)).collect())
    }

    pub(crate) fn region(&self) -> &Region {
        &self.region
    }

    #[track_caller]
    pub fn call(&self, args: &[Handle]) -> Vec<Handle> {
        self.home.check();
        using(args, |trace, args| {
            let results = trace.builder.inline(&self.region, &args, &mut keep);
            trace.handles(results)
        })
    }

    /// Calls the lambda in a loop that goes on only while its first result holds. Returns the other results.
    #[track_caller]
    pub fn call_while(&self, args: &[Handle]) -> Vec<Handle> {
        self.home.check();
        using(args, |trace, args| {
            let results = match self.is_spliced.replace(true) {
                false => trace.builder.splice_while(&self.region, &args),
                true => trace.builder.inline_while(&self.region, &args),
            };
            trace.handles(results)
        })
    }
}
