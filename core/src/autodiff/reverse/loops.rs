//! What can be told of a loop from its code: whether it only sums, and how many rounds it has.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{Reverse, ty};
use crate::autodiff::activity::{Flow, carriers, exits};
use crate::ir::{Binary, Compare, Expr, Id, Region, Stmt, Ty};
use crate::trace::{self, Handle};

pub(crate) fn definition(id: Id) -> Option<Expr> {
    trace::within([], |trace| trace.builder.definition(id))
}

/// The operation and the literal by which the integer at `position` of a loop's state changes in each round, if it does so.
fn step_of(body: &Region, position: usize) -> Option<(Binary, u64)> {
    let Expr::Binary(op @ (Binary::Add | Binary::Sub), old, by) = definition(body.results[position])? else {
        return None;
    };
    Some(op).filter(|_| old == body.args[position] && ty(old).is_integer()).zip(Handle::in_scope(by).literal())
}

/// If a loop goes on while `cond` says that a counter is below an end: the counter's position, and the numbers that it runs through.
fn counted(cond: Id, init: &[Id], body: &Region) -> Option<(usize, Range<i128>)> {
    let Expr::Compare(Compare::Lt, counter, end) = definition(cond)? else { return None };
    let position =
        body.args.iter().position(|&arg| arg == counter).filter(|&k| step_of(body, k) == Some((Binary::Add, 1)))?;
    let number = |id: Id| {
        let (word, spare) = (i128::from(Handle::in_scope(id).host_value()?), 128 - ty(id).bits());
        Some(if ty(id).is_signed() { word << spare >> spare } else { word })
    };
    Some((position, number(init[position])?..number(end)?))
}

/// A bound on the rounds of a loop, if the host knows one.
pub(crate) fn most_rounds(init: &[Id], body: &Region) -> Option<usize> {
    exits(body)
        .filter_map(|cond| counted(cond, init, body))
        .map(|(_, range)| (range.end - range.start).max(0) as usize)
        .min()
}

/// Follows the sums among a loop's state through its body.
struct Sums<'a> {
    is_active: &'a dyn Fn(&Id) -> bool,
    /// For each value that is one of the sums plus something else, which sum that is.
    partial: FxHashMap<Id, Id>,
}

impl<'a> Sums<'a> {
    /// The values of `body` that are partial sums, if all of its state that is active is only added to.
    fn of(body: &Region, is_active: &'a dyn Fn(&Id) -> bool) -> Option<FxHashMap<Id, Id>> {
        let partial = body.args.iter().filter(|arg| is_active(arg)).map(|&arg| (arg, arg)).collect();
        let mut sums = Self { is_active, partial };
        (sums.follow(body) && sums.are_alike(&body.args, &body.results, &body.args)).then_some(sums.partial)
    }

    fn sum(&self, id: Id) -> Option<Id> {
        self.partial.get(&id).copied()
    }

    /// Whether `a` and `b` have the same sums, wherever `places` has an active value.
    fn are_alike(&self, a: &[Id], b: &[Id], places: &[Id]) -> bool {
        (0..places.len()).all(|k| !(self.is_active)(&places[k]) || self.sum(a[k]) == self.sum(b[k]))
    }

    fn pass_on(&mut self, from: &[Id], to: &[Id]) {
        let passed = Vec::from_iter(from.iter().zip(to).filter_map(|(&from, &to)| Some((to, self.sum(from)?))));
        self.partial.extend(passed.into_iter().filter(|(id, _)| (self.is_active)(id)));
    }

    fn follow(&mut self, region: &Region) -> bool {
        region.stmts.iter().all(|stmt| match stmt {
            Stmt::Let { id, expr, .. } if (self.is_active)(id) => {
                let sum = match (*expr, &Vec::from_iter(carriers(*expr).into_iter().map(|id| self.sum(id)))[..]) {
                    (_, sums) if sums.iter().all(Option::is_none) => return true,
                    (Expr::Binary(Binary::Add, ..), &[sum, None] | &[None, sum])
                    | (Expr::Binary(Binary::Sub, ..), &[sum, None])
                    | (Expr::MulAdd(..), &[None, None, sum])
                    | (Expr::Check { .. } | Expr::After(..), &[sum]) => sum,
                    (Expr::Cast(to, from), &[sum]) if to == ty(from) => sum,
                    (Expr::Select(..), &[a, b]) if a == b => a,
                    _ => return false,
                };
                self.partial.extend(sum.map(|sum| (*id, sum)));
                true
            }
            Stmt::If { then, otherwise, results, .. } => {
                let only_adds = self.follow(then) && self.follow(otherwise);
                self.pass_on(&then.results, results);
                only_adds && self.are_alike(&then.results, &otherwise.results, results)
            }
            Stmt::Loop { init, body, results } => {
                self.pass_on(init, &body.args);
                self.pass_on(init, results);
                self.follow(body) && self.are_alike(&body.args, &body.results, &body.args)
            }
            Stmt::Custom { args, results, .. } => {
                !results.iter().any(self.is_active) || args.iter().all(|&arg| self.sum(arg).is_none())
            }
            Stmt::Let { .. } | Stmt::While(_) | Stmt::Effect { .. } => true,
        })
    }
}

impl Reverse<'_> {
    /// Whether all of a loop's state that is active is only added to.
    pub(super) fn only_sums(&self, body: &Region) -> bool {
        body.args.iter().all(|&arg| !self.is_active(&arg) || self.len_of(arg).is_none())
            && Sums::of(body, &|id| self.is_active(id)).is_some()
    }
}

/// A loop over a range that the host knows, each of whose rounds adds terms that depend on no other round. So they can be reversed
/// in any order, and by other threads.
pub(crate) struct Sum<'a> {
    pub init: &'a [Id],
    pub body: &'a Region,
    pub results: &'a [Id],
    pub counter: Id,
    pub range: Range<usize>,
    /// Which of the state are the sums.
    pub are_sums: Vec<bool>,
}

impl<'a> Sum<'a> {
    pub fn of(stmt: &'a Stmt) -> Option<Self> {
        let Stmt::Loop { init, body, results } = stmt else { return None };
        let &[cond] = &Vec::from_iter(exits(body))[..] else { return None };
        let (position, range) = counted(cond, init, body).filter(|&(position, _)| ty(init[position]) == Ty::U64)?;
        let are_sums = Vec::from_iter((0..init.len()).map(|k| step_of(body, k).is_none()));
        let carried = Flow::of_values(body).reached(super::chosen(&body.args, &are_sums).collect());
        // Nothing but the sums may depend on the sums.
        let partial = Sums::of(body, &|id| carried.contains(id) && ty(*id).is_float())?;
        let mut is_plain = carried.iter().all(|id| partial.contains_key(id));
        body.each_expr(|_, expr| is_plain &= !matches!(expr, Expr::Get { .. } | Expr::Set { .. } | Expr::Write { .. }));
        let range = range.start as usize..range.end.max(range.start) as usize;
        is_plain.then(|| Self { init, body, results, counter: body.args[position], range, are_sums })
    }

    /// The state before the round that has this many `earlier` ones, from the state at the `start`. Its sums mean nothing.
    pub fn state(&self, start: &[Handle], earlier: Handle) -> Vec<Handle> {
        let advanced = |(k, &first): (usize, &Handle)| match step_of(self.body, k) {
            Some((op, by)) => {
                first.binary(op, earlier.cast(first.ty()).binary(Binary::Mul, trace::constant(first.ty(), by)))
            }
            None => trace::constant(first.ty(), 0),
        };
        start.iter().enumerate().map(advanced).collect()
    }
}
