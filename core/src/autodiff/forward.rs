//! Repeats a region in the running trace, with a tangent beside each active value.
//!
//! An infinity may come from an overflow or from a pole. Where a later operation levels off, the first leaves no slope,
//! as in `1 / (1 + exp(x))`. The second may leave any, as in `1 / (1 / x)`. So a value that a pole can reach also has a
//! flag beside it, which is unused work unless such an operation follows.

use std::cell::RefCell;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::activity::{Flow, any_links, moving_reads};
use super::change::Change;
use super::partials::{Point, has_pole};
use crate::ir::{Expr, Id, Region, Stmt, Ty};
use crate::trace::{self, Handle};
use crate::{Float, Val, lit};

/// The tangents of the arrays that a region reads and writes.
pub(crate) struct Memory<'a> {
    /// Whether an array's column has a tangent, and that tangent at an index.
    pub moves: &'a dyn Fn(u32, u32) -> bool,
    pub read: &'a dyn Fn(u32, u32, Handle) -> Handle,
    /// It is given a column, an index, the value that the region writes there, and its tangent.
    pub write: &'a dyn Fn(u32, Handle, [Handle; 2]),
    /// Points and tangents that stand for those of the reads, in the size of the direction.
    pub seeds: Vec<[Handle; 2]>,
}

impl Memory<'_> {
    /// Writes only the value.
    pub fn write_value(column: u32, index: Handle, [value, _]: [Handle; 2]) {
        trace::write(column as usize, index, &[value]);
    }
}

/// The results of `region` on `args`, and their tangents, given those of the arguments.
pub(crate) fn differentiate(region: &Region, args: &[Handle], tangents: &[Handle]) -> (Vec<Handle>, Vec<Handle>) {
    let read = &|_, _, _| unreachable!("no array moves");
    let memory = Memory { moves: &|_, _| false, read, write: &Memory::write_value, seeds: Vec::new() };
    differentiate_with(region, args, tangents, &memory)
}

/// [`differentiate`], where arrays may have tangents too.
pub(crate) fn differentiate_with(
    region: &Region,
    args: &[Handle],
    tangents: &[Handle],
    memory: &Memory,
) -> (Vec<Handle>, Vec<Handle>) {
    let moving: Vec<usize> =
        (0..args.len()).filter(|&k| tangents[k].ty().is_float() && !is_zero(tangents[k])).collect();
    let flow = Flow::of(region, any_links);
    let active =
        flow.reached(moving.iter().map(|&k| region.args[k]).chain(moving_reads(region, memory.moves)).collect());
    let mut poles = Vec::new();
    region.each_expr(|id, expr| poles.extend((has_pole(expr) && active.contains(&id)).then_some(id)));
    let forward = Forward {
        memory,
        seeds: moving.iter().map(|&k| [args[k], tangents[k]]).chain(memory.seeds.iter().copied()).collect(),
        active,
        after_poles: flow.reached(poles),
        values: RefCell::new(region.args.iter().copied().zip(args.iter().copied()).collect()),
        tangents: RefCell::new(moving.iter().map(|&k| (region.args[k], tangents[k])).collect()),
        at_pole: RefCell::default(),
        scratch_arrays: region.scratch_arrays(),
    };
    forward.statements(region);
    region.results.iter().map(|&id| (forward.value(id), forward.tangent_or_zero(id))).unzip()
}

fn is_zero(tangent: Handle) -> bool {
    tangent.literal() == Some(0)
}

fn is_infinite(value: Handle) -> Val<bool> {
    match value.ty() {
        Ty::F32 => Val::<f32>::from_handle(value).is_infinite(),
        _ => Val::<f64>::from_handle(value).is_infinite(),
    }
}

struct Forward<'a> {
    memory: &'a Memory<'a>,
    /// Each moving argument, and its tangent.
    seeds: Rc<[[Handle; 2]]>,
    active: FxHashSet<Id>,
    /// The active values that a pole can reach.
    after_poles: FxHashSet<Id>,
    values: RefCell<FxHashMap<Id, Handle>>,
    tangents: RefCell<FxHashMap<Id, Handle>>,
    /// Whether something that led to the value was at a pole.
    at_pole: RefCell<FxHashMap<Id, Val<bool>>>,
    /// The tangent and the flag of one of these are arrays too.
    scratch_arrays: FxHashMap<Id, u32>,
}

impl Forward<'_> {
    /// A value that the region takes from outside stays as it is.
    fn value(&self, id: Id) -> Handle {
        self.values.borrow().get(&id).copied().unwrap_or_else(|| Handle::in_scope(id))
    }

    fn values(&self, ids: &[Id]) -> Vec<Handle> {
        ids.iter().map(|&id| self.value(id)).collect()
    }

    fn bind(&self, ids: &[Id], values: &[Handle]) {
        self.values.borrow_mut().extend(ids.iter().copied().zip(values.iter().copied()));
    }

    /// `None` is a known zero.
    fn tangent(&self, id: Id) -> Option<Handle> {
        self.tangents.borrow().get(&id).copied()
    }

    fn tangent_or_zero(&self, id: Id) -> Handle {
        self.tangent(id).unwrap_or_else(|| trace::constant(self.value(id).ty(), 0))
    }

    /// Whether any of `ids` came by a pole, if one may have.
    fn any_at_pole(&self, ids: &[Id]) -> Option<Val<bool>> {
        ids.iter().filter_map(|id| self.at_pole.borrow().get(id).copied()).reduce(|a, b| a | b)
    }

    /// The flag of a value that is kept. It lasts only as long as its infinity, or one pole would mark every later round of
    /// a loop.
    fn lasting_flag(&self, id: Id) -> Handle {
        match self.any_at_pole(&[id]) {
            None => lit(false),
            Some(flags) if self.scratch_arrays.contains_key(&id) => flags,
            Some(flag) => flag & is_infinite(self.value(id)),
        }
        .handle()
    }

    /// What `sources` pass on to `targets`: their values, the tangents of the active targets, and the flags of those
    /// after poles.
    fn pack(&self, sources: &[Id], targets: &[Id]) -> Vec<Handle> {
        let among = |set: &FxHashSet<Id>| -> Vec<Id> {
            sources.iter().zip(targets).filter(|(_, target)| set.contains(target)).map(|(&id, _)| id).collect()
        };
        let mut packed = self.values(sources);
        packed.extend(among(&self.active).into_iter().map(|id| self.tangent_or_zero(id)));
        packed.extend(among(&self.after_poles).into_iter().map(|id| self.lasting_flag(id)));
        packed
    }

    fn unpack(&self, targets: &[Id], packed: &[Handle]) {
        let (values, rest) = packed.split_at(targets.len());
        self.bind(targets, values);
        let mut rest = rest.iter().copied();
        let moving = targets.iter().copied().filter(|target| self.active.contains(target));
        self.tangents.borrow_mut().extend(moving.zip(&mut rest));
        let flagged = targets.iter().copied().filter(|target| self.after_poles.contains(target));
        self.at_pole.borrow_mut().extend(flagged.zip(rest.map(Val::from_handle)));
    }

    fn statements(&self, region: &Region) {
        let run = |region: &Region, targets: &[Id]| {
            self.statements(region);
            self.pack(&region.results, targets)
        };
        for stmt in &region.stmts {
            match stmt {
                Stmt::Let { id, expr, fast } => trace::with_fast(*fast, || self.define(*id, *expr)),
                Stmt::If { cond, then, otherwise, results } => {
                    let packed = trace::branch(self.value(*cond), || run(then, results), || run(otherwise, results));
                    self.unpack(results, &packed);
                }
                Stmt::Loop { init, body, results } => {
                    let last = trace::repeat(&self.pack(init, &body.args), |state| {
                        self.unpack(&body.args, &state);
                        run(body, &body.args)
                    });
                    self.unpack(results, &last);
                }
                Stmt::Custom { rule, args, body, results } => self.custom(*rule, args, body, results),
                Stmt::While(cond) => trace::proceed_while(self.value(*cond)),
                Stmt::Effect { .. } => unreachable!("only back ends have effects"),
            }
        }
    }

    fn custom(&self, number: u32, args: &[Id], body: &Region, results: &[Id]) {
        let rule = trace::within([], |trace| trace.rules[number as usize].clone());
        if body.results.iter().any(|id| self.active.contains(id)) {
            rule.refuse_capture();
        }
        if args.iter().all(|&arg| self.tangent(arg).is_none()) {
            // The rule stays, for a derivative that is taken around this one.
            let mut repeat = |own_args: &[Handle]| {
                self.bind(&body.args, own_args);
                self.statements(body);
                self.values(&body.results)
            };
            return self.bind(results, &trace::custom(number, &self.values(args), &mut repeat));
        }
        let tangents: Vec<Handle> = args.iter().map(|&arg| self.tangent_or_zero(arg)).collect();
        let outer_seeds = trace::within([], |trace| trace.seeds.replace(self.seeds.clone()));
        let (values, tangents) = (rule.apply)(&self.values(args), &tangents);
        trace::within([], |trace| trace.seeds = outer_seeds);
        self.bind(results, &values);
        let numbers = args.iter().copied().filter(|arg| !self.scratch_arrays.contains_key(arg));
        let at_pole = self.any_at_pole(&Vec::from_iter(numbers));
        for (&id, tangent) in results.iter().zip(tangents).filter(|(id, _)| self.active.contains(id)) {
            self.record(id, Some(tangent), at_pole);
        }
    }

    fn record(&self, id: Id, tangent: Option<Handle>, at_pole: Option<Val<bool>>) {
        self.tangents.borrow_mut().extend(tangent.filter(|&tangent| !is_zero(tangent)).map(|tangent| (id, tangent)));
        self.at_pole.borrow_mut().extend(at_pole.map(|flag| (id, flag)));
    }

    fn define(&self, id: Id, expr: Expr) {
        if let Expr::Write { column, index, value } = expr {
            (self.memory.write)(column, self.value(index), [self.value(value), self.tangent_or_zero(value)]);
            return self.bind(&[id], &[self.value(value)]);
        }
        let value = trace::emit_on(expr, |operand| self.value(operand));
        self.values.borrow_mut().insert(id, value);
        if !self.active.contains(&id) {
            return;
        }
        let tangent = match expr {
            Expr::Fill { .. } | Expr::Get { .. } | Expr::Set { .. } => return self.carry(id, expr),
            Expr::Select(..) if self.scratch_arrays.contains_key(&id) => return self.carry(id, expr),
            Expr::Select(cond, ..) | Expr::Check { ok: cond, .. } => {
                trace::emit_on(expr, |id| if id == cond { self.value(id) } else { self.tangent_or_zero(id) })
            }
            Expr::After(a, b) => trace::emit([self.tangent_or_zero(a), self.value(b)], |[a, b]| Expr::After(a, b)),
            Expr::Read { array, column, index, .. } => (self.memory.read)(array, column, self.value(index)),
            Expr::Cast(..) => trace::emit_on(expr, |id| self.tangent_or_zero(id)),
            _ if value.ty() == Ty::F32 => return self.chain::<f32>(id, expr),
            _ => return self.chain::<f64>(id, expr),
        };
        self.record(id, Some(tangent), self.any_at_pole(&expr.operands()));
    }

    /// An operation that only moves numbers into, out of or between scratch arrays does the same to tangents and flags.
    fn carry(&self, id: Id, expr: Expr) {
        let is_float = |operand: Id| self.value(operand).ty().is_float();
        let moved =
            |of: &dyn Fn(Id) -> Handle| trace::emit_on(expr, |id| if is_float(id) { of(id) } else { self.value(id) });
        let has_flags = expr.operands().iter().any(|operand| self.at_pole.borrow().contains_key(operand));
        let flags = has_flags.then(|| Val::from_handle(moved(&|id| self.lasting_flag(id))));
        self.record(id, Some(moved(&|id| self.tangent_or_zero(id))), flags);
    }

    /// The chain rule.
    fn chain<T: Float>(&self, id: Id, expr: Expr) {
        let (point, operands) = Point::<T>::of(id, expr, |id| self.value(id));
        let term = |(k, &operand): (usize, &Id)| {
            let term = point.partial(k, Change::new(Val::from_handle(self.tangent(operand)?)));
            let Some(is_flat) = point.has_levelled_off(k) else { return Some(term.0) };
            Some(term.unless_flat(self.any_at_pole(&[operand]).map_or(is_flat, |at_pole| is_flat & !at_pole)).0)
        };
        let sum = operands.iter().enumerate().filter_map(term).reduce(|a, b| a + b);
        let own_pole = has_pole(expr).then(|| point.is_at_pole());
        let at_pole = self.any_at_pole(&operands).into_iter().chain(own_pole).reduce(|a, b| a | b);
        self.record(id, sum.map(|sum| point.common(Change::new(sum)).0.handle()), at_pole);
    }
}
