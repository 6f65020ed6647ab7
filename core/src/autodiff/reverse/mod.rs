//! Reverse mode: repeats a region in the running trace, and then goes through it backwards with the *slope* of each value, which is
//! the derivative of the result by it. There is no tape. A branch or a round of a loop is computed again just before it is reversed.

mod backward;
mod checkpoints;
mod decisions;
mod hope;
mod loops;
mod rules;
mod slope;

use std::cell::{Cell, RefCell};

use checkpoints::Checkpoints;
pub(crate) use loops::{Sum, definition, most_rounds};
use rules::Rules;
pub(crate) use rules::steered;
use rustc_hash::{FxHashMap, FxHashSet};
use slope::Slopes;
pub(crate) use slope::{Slope, counting, is_taken, untaken};

use super::activity::{Flow, any_links};
use super::partials::steep_operand;
use crate::ir::{Expr, Id, Region, Stmt, Ty};
use crate::trace::{self, Handle, Lambda};

/// The derivative of the one result of `f` by each of `args`.
pub(crate) fn gradient(f: Lambda, args: &[Handle]) -> Vec<Handle> {
    let moving = Vec::from_iter(args.iter().map(|arg| arg.ty().is_float()));
    let (f, outside) = (steered(f, &moving, &|_, _| false), Outside::default());
    let one = Slope::taken(trace::constant(Ty::U8, 1).cast(f.result_types()[0]));
    let slopes = Reverse::new(f.region(), &moving, &[true], &outside).pull(args, vec![Some(one)]).args;
    let number = |(slope, arg): (Option<Slope>, &Handle)| slope.map_or(trace::constant(arg.ty(), 0), Slope::number);
    slopes.into_iter().zip(args).map(number).collect()
}

/// Where the slope of a read goes. The numbers are positions among the [`Outside::slots`].
#[derive(Clone, Copy)]
pub(crate) enum Sink {
    /// It is added to this.
    Total(usize),
    /// The read is in no loop. Its index goes here, and its slope to the next.
    Once(usize),
    /// It is [listed](Outside::list), and this counts how many have been.
    List(usize),
    /// Another closure works it out, from the [slopes of its loop's sums](Pulled::sums).
    Elsewhere,
}

/// The columns of the writes that have slopes, and the slope at a column and an index.
type Written<'a> = (&'a [usize], &'a dyn Fn(u32, Handle) -> Handle);

/// What is around a region: the arrays that it reads and writes, and the operations before and after it.
#[derive(Default)]
pub(crate) struct Outside<'a> {
    /// The reads that move.
    pub sinks: FxHashMap<Id, Sink>,
    /// What each starts as.
    pub slots: Vec<Handle>,
    /// It is given the count so far, a read, its index and its slope.
    pub list: Option<&'a dyn Fn(Handle, Id, Handle, Handle)>,
    pub written: Option<Written<'a>>,
    /// Whether something before the region, and something after it, may have an infinite slope.
    pub is_steep: [bool; 2],
    /// Whether the caller is [hoping](Reverse::hoping) that no guard is needed.
    pub is_hopeful: bool,
    /// The arguments that are scratch arrays, with their lengths.
    pub scratch_arrays: Vec<(Id, u32)>,
}

/// What has come back through a region.
pub(crate) struct Pulled {
    pub args: Vec<Option<Slope>>,
    pub slots: Vec<Handle>,
    /// The slope of each result of a loop at the top level that only sums.
    pub sums: FxHashMap<Id, Slope>,
}

pub(crate) struct Reverse<'a> {
    region: &'a Region,
    outside: &'a Outside<'a>,
    /// The values that lie between something that moves and something that has a slope.
    active: FxHashSet<Id>,
    /// Those whose slopes may be infinite without any overflow.
    steep: FxHashSet<Id>,
    /// Whether it matters why a slope is zero. See [`slope`].
    pub tells_zeros_apart: bool,
    is_guarded: Cell<bool>,
    scratch_arrays: FxHashMap<Id, u32>,
    /// Without them, a function with a rule is differentiated as any other code.
    rules: Option<Rules>,
    values: RefCell<FxHashMap<Id, Handle>>,
    /// What each loop that has been swept has kept, by its first result.
    checkpoints: RefCell<FxHashMap<Id, Checkpoints>>,
}

impl<'a> Reverse<'a> {
    /// For the arguments that are `moving`, and the results that are `seeded` with slopes.
    pub fn new(region: &'a Region, moving: &[bool], seeded: &[bool], outside: &'a Outside) -> Self {
        let sources = Self::sources(region, moving, outside);
        let rules = Rules::of(region, &Flow::of(region, any_links).reached(sources.clone()));
        Self::with(region, sources, seeded, outside, Some(rules))
    }

    fn sources(region: &Region, moving: &[bool], outside: &Outside) -> Vec<Id> {
        chosen(&region.args, moving).chain(outside.sinks.keys().copied()).collect()
    }

    fn with(region: &'a Region, sources: Vec<Id>, seeded: &[bool], outside: &'a Outside, rules: Option<Rules>) -> Self {
        let flow = Flow::of(region, |stmt| rules.as_ref()?.links(stmt));
        let (back, mut ends) = (flow.reversed(), Vec::from_iter(chosen(&region.results, seeded)));
        let written = outside.written.map_or(&[][..], |(columns, _)| columns);
        region.each_expr(|id, expr| {
            ends.extend(
                matches!(expr, Expr::Write { column, .. } if written.contains(&(column as usize))).then_some(id),
            )
        });
        let active = &flow.reached(sources) & &back.reached(ends.clone());
        let mut poles = Vec::new();
        region.each_expr(|id, expr| {
            poles.extend(steep_operand(expr).filter(|steep| active.contains(steep) && active.contains(&id)))
        });
        let [is_steep_before, is_steep_after] = outside.is_steep;
        let tells_zeros_apart = is_steep_before || !poles.is_empty();
        let steep = back.reached(if is_steep_after { ends } else { poles });
        let (values, checkpoints) = Default::default();
        let scratch_arrays = region.scratch_arrays_with(outside.scratch_arrays.clone());
        let is_guarded = Cell::new(!outside.is_hopeful);
        Self {
            region,
            outside,
            active,
            steep,
            tells_zeros_apart,
            is_guarded,
            scratch_arrays,
            rules,
            values,
            checkpoints,
        }
    }

    /// Takes the slopes of the region's results back to its `args`.
    pub fn pull(&self, args: &[Handle], seeds: Vec<Option<Slope>>) -> Pulled {
        let mut slopes = Slopes::default();
        slopes.slots.clone_from(&self.outside.slots);
        self.bind(&self.region.args, args);
        self.sweep(&self.region.stmts, false);
        self.back_through(self.region, seeds, &mut slopes);
        let args = self.region.args.iter().map(|&arg| self.take(&mut slopes, arg)).collect();
        Pulled { args, slots: slopes.slots, sums: slopes.sums }
    }

    /// A value that the region takes from outside stays as it is, unless it has been bound.
    pub fn value(&self, id: Id) -> Handle {
        self.values.borrow().get(&id).copied().unwrap_or_else(|| Handle::in_scope(id))
    }

    fn values(&self, ids: &[Id]) -> Vec<Handle> {
        ids.iter().map(|&id| self.value(id)).collect()
    }

    pub fn bind(&self, ids: &[Id], values: &[Handle]) {
        self.values.borrow_mut().extend(ids.iter().copied().zip(values.iter().copied()));
    }

    fn is_active(&self, id: &Id) -> bool {
        self.active.contains(id)
    }

    /// Whether a slope can arise in `stmt` or pass through it.
    fn concerns(&self, stmt: &Stmt) -> bool {
        let any = |region: &Region| region.stmts.iter().any(|stmt| self.concerns(stmt));
        match stmt {
            Stmt::Let { id, .. } => self.is_active(id),
            Stmt::If { then, otherwise, results, .. } => {
                results.iter().any(|id| self.is_active(id)) || any(then) || any(otherwise)
            }
            Stmt::Loop { body, results, .. } | Stmt::Custom { body, results, .. } => {
                results.iter().any(|id| self.is_active(id)) || any(body)
            }
            Stmt::While(_) | Stmt::Effect { .. } => false,
        }
    }

    /// Repeats `stmts`, and keeps what reversing them will need. They may leave their loop only if it `has_exits`.
    fn sweep(&self, stmts: &[Stmt], has_exits: bool) {
        for stmt in stmts {
            match stmt {
                Stmt::Loop { init, body, results } if self.concerns(stmt) && !self.only_sums(body) => {
                    let checkpoints = self.sweep_loop(init, body, results);
                    self.checkpoints.borrow_mut().insert(results[0], checkpoints);
                }
                Stmt::Custom { args, body, results, .. } if self.rules.is_none() && self.concerns(stmt) => {
                    self.bind(&body.args, &self.values(args));
                    self.sweep(&body.stmts, false);
                    self.bind(results, &self.values(&body.results));
                }
                Stmt::While(_) if !has_exits => {}
                _ => self.repeat(stmt),
            }
        }
    }

    /// The results of `region` on `args`.
    fn apply(&self, region: &Region, args: &[Handle], has_exits: bool) -> Vec<Handle> {
        self.bind(&region.args, args);
        let is_wanted = |stmt: &&Stmt| has_exits || !matches!(stmt, Stmt::While(_));
        region.stmts.iter().filter(is_wanted).for_each(|stmt| self.repeat(stmt));
        self.values(&region.results)
    }

    /// Repeats `stmt`, but for its writes.
    fn repeat(&self, stmt: &Stmt) {
        let (ids, values) = match stmt {
            Stmt::Let { id, expr: Expr::Write { value, .. }, .. } => return self.bind(&[*id], &[self.value(*value)]),
            Stmt::Let { id, expr, fast } => {
                let value = trace::with_fast(*fast, || trace::emit_on(*expr, |operand| self.value(operand)));
                return self.bind(&[*id], &[value]);
            }
            Stmt::If { cond, then, otherwise, results } => {
                let arm = |arm| move || self.apply(arm, &[], false);
                (results, trace::branch(self.value(*cond), arm(then), arm(otherwise)))
            }
            Stmt::Loop { init, body, results } => {
                (results, trace::repeat(&self.values(init), |state| self.apply(body, &state, true)))
            }
            // The rule stays, for a derivative that is taken around this one.
            Stmt::Custom { rule, args, body, results } => {
                (results, trace::custom(*rule, &self.values(args), &mut |args| self.apply(body, args, false)))
            }
            Stmt::While(cond) => return trace::proceed_while(self.value(*cond)),
            Stmt::Effect { .. } => unreachable!("only back ends have effects"),
        };
        self.bind(ids, &values);
    }
}

fn chosen(ids: &[Id], flags: &[bool]) -> impl Iterator<Item = Id> {
    ids.iter().zip(flags).filter_map(|(&id, &is_chosen)| is_chosen.then_some(id))
}

fn ty(id: Id) -> Ty {
    Handle::in_scope(id).ty()
}
