//! Tracing: runs a closure once on symbolic values and records what it does.
//!
//! Each thread has a stack of traces, since a closure may build another array and a waiting rayon worker may
//! pick up other work. Guards unwind the stack when a closure panics. A [`Handle`] carries the scope that made
//! it, so that using it anywhere else panics at the caller's line.

mod closure;
mod fault;
mod kept;
mod operation;
mod region;

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::panic::Location;
use std::sync::Arc;

pub(crate) use closure::{Closure, Routine};
pub(crate) use fault::{Fault, Site};
pub(crate) use kept::{Kept, keeping_rules};
pub(crate) use operation::check_running;
pub(crate) use region::{Body, Rule, RuleFn, choose, custom, inline_region, types};
pub use region::{Lambda, branch, effect, inline, proceed_while, repeat};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::error::Error;
use crate::ir::{Builder, Expr, Function, Id, Ty};

/// A traced value without its Rust type. It belongs to one thread.
#[derive(Clone, Copy, Debug)]
pub struct Handle {
    id: Id,
    scope: Scope,
}

/// One run of a closure, a branch or a loop body. The numbers are unique on a thread.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Scope(u64, std::marker::PhantomData<*const ()>);

/// An array that a closure reads. The tracer only tells one from another.
pub(crate) type Captured = Arc<dyn Any + Send + Sync>;

/// What a trace collects beside its function.
#[derive(Clone, Default)]
pub(crate) struct Captures {
    pub params: Vec<u64>,
    pub arrays: Vec<Captured>,
    pub sites: Vec<Site>,
    /// The first mistake made in the closure, to be reported at the read.
    pub error: Option<Error>,
    pub assumed_associative: bool,
    /// Where to find its derivative rules, if it has any and they may be wanted.
    pub kept: Option<Kept>,
}

pub(crate) struct Trace {
    pub builder: Builder,
    pub captures: Captures,
    /// The derivative rules that the `Custom` statements name.
    pub rules: Vec<Rule>,
    /// While one of those runs, each moving component of the point of the derivative, with its tangent.
    pub seeds: Option<std::rc::Rc<[[Handle; 2]]>>,
    scopes: SmallVec<[Scope; 4]>,
    /// Whether it is a user's closure, and has not been refused already.
    is_limited: bool,
    /// The positions of the captured arrays, once there are too many to search.
    positions: FxHashMap<*const (), u32>,
}

#[derive(Default)]
struct Stack {
    traces: Vec<Trace>,
    scopes_made: u64,
}

thread_local! {
    static STACK: RefCell<Stack> = RefCell::default();
    /// Whether operations are marked as approximate.
    static FAST: Cell<bool> = const { Cell::new(false) };
}

pub(crate) fn is_fast() -> bool {
    FAST.get()
}

/// Runs `body` with the operations that it traces marked as approximate, or not.
pub(crate) fn with_fast<R>(fast: bool, body: impl FnOnce() -> R) -> R {
    let before = FAST.replace(fast);
    let _restore = Guard(|| FAST.set(before));
    body()
}

/// Runs `body`, which may wait for rayon. A thread that waits there picks up anybody's jobs, which must not inherit this
/// one's `fast_math`.
pub(crate) fn while_waiting<R>(body: impl FnOnce() -> R) -> R {
    with_fast(false, body)
}

const NO_TRACE: &str = "a `Val` exists only inside a closure given to Foldwork, such as the one of `map`. \
    Use host numbers here, or move this code into the closure";
const OUTER_TRACE: &str = "this `Val` belongs to an enclosing closure, and the closure of an `Array` operation cannot \
    capture it. Loop over the inner array with `seq()`, as in `a.map(|x| b.seq().map(|y| x * y).sum())`";
const ENDED: &str = "this `Val` or `Seq` has escaped the closure, branch or loop that made it. \
    Return it from that closure instead of storing it outside";

/// A closure that passes one of these is refused as it is traced, since the host code that makes it may never end.
const MAX_VALUES: usize = 1 << 21;
const MAX_DEPTH: usize = 64;
const TOO_LARGE: &str = "this closure has more than 2,097,152 operations. A loop of the host's is unrolled; write a long one \
    with `Seq::range` or `unfold`";
const TOO_DEEP: &str = "this closure has branches and loops nested more than 64 deep. Recursion is unrolled; write it as a \
    loop, or use `select` or a table";

/// Room for this many host numbers saves most closures a regrowth.
const PARAMS_AT_FIRST: usize = 32;

impl Stack {
    fn enter_scope(&mut self) -> Scope {
        self.scopes_made += 1;
        let scope = Scope(self.scopes_made, std::marker::PhantomData);
        self.traces.last_mut().expect("a trace is running").scopes.push(scope);
        scope
    }

    /// The running trace, if all of `scopes` are open in it, or else the remedy.
    fn admit(&mut self, mut scopes: impl Iterator<Item = Scope>) -> Result<&mut Trace, &'static str> {
        let (trace, outer) = self.traces.split_last_mut().ok_or(NO_TRACE)?;
        trace.refusal().map_or(Ok(()), Err)?;
        match scopes.find(|scope| !trace.scopes.contains(scope)) {
            None => Ok(trace),
            Some(scope) if outer.iter().any(|trace| trace.scopes.contains(&scope)) => Err(OUTER_TRACE),
            Some(_) => Err(ENDED),
        }
    }
}

impl Trace {
    /// The position of `array`, which is captured if it is new.
    fn capture(&mut self, array: Captured) -> u32 {
        const SEARCHED: usize = 16;
        let arrays = &mut self.captures.arrays;
        let position = match arrays.iter().take(SEARCHED).position(|known| Arc::ptr_eq(known, &array)) {
            Some(position) => position as u32,
            None if arrays.len() < SEARCHED => arrays.len() as u32,
            None => *self.positions.entry(Arc::as_ptr(&array).cast()).or_insert(arrays.len() as u32),
        };
        arrays.extend((position as usize == arrays.len()).then_some(array));
        position
    }

    /// The remedy, if the closure has passed a limit. It is given once, so that the guards can unwind.
    #[inline]
    fn refusal(&mut self) -> Option<&'static str> {
        let (values, depth) = self.builder.extent();
        let is_beyond = (values > MAX_VALUES || depth > MAX_DEPTH) && std::mem::take(&mut self.is_limited);
        is_beyond.then_some(if depth > MAX_DEPTH { TOO_DEEP } else { TOO_LARGE })
    }

    pub fn scope(&self) -> Scope {
        *self.scopes.last().expect("a trace has a scope")
    }

    fn handle(&self, id: Id) -> Handle {
        Handle { id, scope: self.scope() }
    }

    fn handles(&self, ids: Vec<Id>) -> Vec<Handle> {
        ids.into_iter().map(|id| self.handle(id)).collect()
    }

    fn emit(&mut self, expr: Expr) -> Handle {
        let id = self.builder.emit_marked(expr, is_fast());
        self.handle(id)
    }
}

/// Runs `f` on the running trace, after checking that `scopes` are open in it. `f` must not call user code.
#[track_caller]
pub(crate) fn within<R>(scopes: impl IntoIterator<Item = Scope>, f: impl FnOnce(&mut Trace) -> R) -> R {
    match STACK.with_borrow_mut(|stack| stack.admit(scopes.into_iter()).map(f)) {
        Ok(result) => result,
        Err(remedy) => panic!("{remedy}"),
    }
}

/// Runs `f` on the running trace and the ids of `handles`, after checking their scopes.
#[track_caller]
fn using<R>(handles: &[Handle], f: impl FnOnce(&mut Trace, Vec<Id>) -> R) -> R {
    within(handles.iter().map(|handle| handle.scope), |trace| {
        f(trace, handles.iter().map(|handle| handle.id).collect())
    })
}

/// Records one expression of `operands`.
#[track_caller]
pub fn emit<const N: usize>(operands: [Handle; N], expr: impl FnOnce([Id; N]) -> Expr) -> Handle {
    emit_checked(&operands, expr(operands.map(|handle| handle.id)))
}

/// Records `expr` again, on what `operand` gives for each of its operands.
pub(crate) fn emit_on(expr: Expr, operand: impl Fn(Id) -> Handle) -> Handle {
    let mut operands = SmallVec::<[Handle; 3]>::new();
    let expr = expr.map(|id| {
        operands.push(operand(id));
        operands[operands.len() - 1].id
    });
    emit_checked(&operands, expr)
}

#[track_caller]
fn emit_checked(operands: &[Handle], expr: Expr) -> Handle {
    within(operands.iter().map(|handle| handle.scope), |trace| trace.emit(expr))
}

/// A baked word.
#[track_caller]
pub fn constant(ty: Ty, word: u64) -> Handle {
    emit_checked(&[], Expr::Const(ty, word))
}

/// A host number, as a parameter of its own.
#[track_caller]
pub(crate) fn param(ty: Ty, word: u64) -> Handle {
    within([], |trace| {
        if trace.captures.params.capacity() == 0 {
            trace.captures.params.reserve(PARAMS_AT_FIRST);
        }
        trace.captures.params.push(word);
        let id = trace.builder.new_param(ty, trace.captures.params.len() as u32 - 1);
        trace.handle(id)
    })
}

/// `value`, with `fault` reported at the caller's line unless `ok`.
#[track_caller]
pub(crate) fn check(ok: Handle, value: Handle, fault: Fault) -> Handle {
    check_at(ok, value, Site { fault, caller: Location::caller() })
}

/// `value`, with a fault at `site` unless `ok`.
#[track_caller]
pub(crate) fn check_at(ok: Handle, value: Handle, site: Site) -> Handle {
    within([ok.scope, value.scope], |trace| {
        if trace.builder.literal(ok.id) == Some(1) {
            return value;
        }
        trace.captures.sites.push(site);
        trace.emit(Expr::Check { ok: ok.id, value: value.id, site: trace.captures.sites.len() as u32 - 1 })
    })
}

/// How many parameters and sites the running trace has.
pub(crate) fn binding_counts() -> (usize, usize) {
    within([], |trace| (trace.captures.params.len(), trace.captures.sites.len()))
}

/// Makes `error` the closure's mistake, unless it has one.
#[track_caller]
pub(crate) fn refuse(error: Error) {
    within([], |trace| _ = trace.captures.error.get_or_insert(error));
}

/// The columns of `array`, which have these `types`, at `index`, which must be in bounds.
#[track_caller]
pub(crate) fn read(array: Captured, types: &[Ty], index: Handle) -> Vec<Handle> {
    within([index.scope], |trace| {
        let array = trace.capture(array);
        let column = |(column, &ty)| trace.emit(Expr::Read { ty, array, column, index: index.id });
        (0..).zip(types).map(column).collect()
    })
}

/// Writes `item` to the result's columns from `first` on. `index` must be in bounds, and nothing else may write there.
pub(crate) fn write(first: usize, index: Handle, item: &[Handle]) {
    for (column, &value) in (first as u32..).zip(item) {
        emit([index, value], |[index, value]| Expr::Write { column, index, value });
    }
}

/// A baked zero of each type.
pub fn zeros(types: &[Ty]) -> Vec<Handle> {
    types.iter().map(|&ty| constant(ty, 0)).collect()
}

impl Scope {
    /// The innermost open scope.
    #[track_caller]
    pub fn current() -> Self {
        within([], |trace| trace.scope())
    }

    /// Panics unless it is open in the running trace.
    #[track_caller]
    pub fn check(self) {
        within([self], |_| ());
    }
}

impl Handle {
    /// A value of the running trace, which must be in scope.
    pub(crate) fn in_scope(id: Id) -> Self {
        within([], |trace| trace.handle(id))
    }

    /// The value in its trace's function, for a rewrite that runs while it is in scope.
    pub fn id(self) -> Id {
        self.id
    }

    /// The word, if the value is baked.
    #[track_caller]
    pub(crate) fn literal(self) -> Option<u64> {
        within([self.scope], |trace| trace.builder.literal(self.id))
    }

    /// The value's type.
    #[track_caller]
    pub fn ty(self) -> Ty {
        within([self.scope], |trace| trace.builder.ty(self.id))
    }

    /// The word, if the host can easily work it out.
    pub(crate) fn host_value(self) -> Option<u64> {
        within([], |trace| trace.builder.host_value(self.id, &trace.captures.params))
    }

    /// The word, if the value is a host number.
    #[track_caller]
    pub(crate) fn host_word(self) -> Option<u64> {
        within([self.scope], |trace| match trace.builder.definition(self.id) {
            Some(Expr::Param(_, position)) => trace.captures.params.get(position as usize).copied(),
            _ => None,
        })
    }
}

/// Calls its function when dropped, so that a panicking closure leaves the stack as it found it.
struct Guard<F: FnMut()>(pub F);

impl<F: FnMut()> Drop for Guard<F> {
    fn drop(&mut self) {
        self.0();
    }
}

/// Traces `body` as a function of its own, which comes with its builder's fingerprint.
#[track_caller]
fn record(
    arg_types: &[Ty],
    is_limited: bool,
    body: &mut dyn FnMut(&[Handle]) -> Vec<Handle>,
) -> (Function, u64, Captures) {
    let mut args = SmallVec::<[Handle; 16]>::with_capacity(arg_types.len());
    let depth = STACK.with_borrow_mut(|stack| {
        let (builder, (captures, rules, seeds, scopes, positions)) = (Builder::for_a_trace(), Default::default());
        stack.traces.push(Trace { builder, captures, rules, seeds, scopes, is_limited, positions });
        let (scope, depth) = (stack.enter_scope(), stack.traces.len() - 1);
        arg_types.iter().for_each(|&ty| args.push(Handle { id: stack.traces[depth].builder.function_arg(ty), scope }));
        depth
    });
    let _unwind = Guard(|| {
        drop(STACK.with_borrow_mut(|stack| (stack.traces.len() > depth).then(|| stack.traces.split_off(depth))))
    });
    let results = using(&body(&args), |_, ids| ids);
    let trace = STACK.with_borrow_mut(|stack| stack.traces.pop()).expect("the trace is still running");
    let fingerprint = trace.builder.fingerprint();
    let (function, mut captures) = (trace.builder.finish(results), trace.captures);
    captures.kept = Kept::of(&function, trace.rules);
    (function, fingerprint, captures)
}

/// Traces a function for a back end. It must use no host numbers, arrays or checks of its own.
#[track_caller]
pub fn function(arg_types: &[Ty], mut body: impl FnMut(&[Handle]) -> Vec<Handle>) -> Function {
    let (function, _, captures) = record(arg_types, false, &mut body);
    assert!(captures.params.is_empty() && captures.sites.is_empty(), "a back end's numbers must be literals");
    function.simplified()
}

/// Traces a function that may use host numbers, and returns it with their words.
#[track_caller]
pub fn function_of_numbers(arg_types: &[Ty], mut body: impl FnMut(&[Handle]) -> Vec<Handle>) -> (Function, Vec<u64>) {
    let (function, _, captures) = record(arg_types, true, &mut body);
    (function.simplified(), captures.params)
}
