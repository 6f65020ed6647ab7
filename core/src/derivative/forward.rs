//! Repeats a region in the running trace, with a tangent beside each active value.

use std::cell::RefCell;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{activity, rules};
use crate::Val;
use crate::ir::{Expr, Id, Region, Stmt, Ty};
use crate::trace::{self, Handle};

/// The results of `region` on `args`, and their tangents, given those of the arguments.
pub(super) fn differentiate(region: &Region, args: &[Handle], tangents: &[Handle]) -> (Vec<Handle>, Vec<Handle>) {
    let moves = |tangent: &Handle| tangent.ty().is_float() && tangent.literal() != Some(0);
    let seeds: FxHashMap<Id, Handle> =
        region.args.iter().copied().zip(tangents.iter().copied()).filter(|(_, tangent)| moves(tangent)).collect();
    let forward = Forward {
        active: activity::active_values(region, seeds.keys().copied().collect()),
        values: RefCell::new(region.args.iter().copied().zip(args.iter().copied()).collect()),
        tangents: RefCell::new(seeds),
    };
    forward.statements(region);
    region.results.iter().map(|&id| (forward.value(id), forward.tangent_or_zero(id))).unzip()
}

struct Forward {
    active: FxHashSet<Id>,
    values: RefCell<FxHashMap<Id, Handle>>,
    tangents: RefCell<FxHashMap<Id, Handle>>,
}

impl Forward {
    /// A value that the region takes from outside stays as it is.
    fn value(&self, id: Id) -> Handle {
        self.values.borrow().get(&id).copied().unwrap_or_else(|| Handle::in_scope(id))
    }

    fn tangent(&self, id: Id) -> Option<Handle> {
        self.tangents.borrow().get(&id).copied()
    }

    fn tangent_or_zero(&self, id: Id) -> Handle {
        self.tangent(id).unwrap_or_else(|| trace::constant(self.value(id).ty(), 0))
    }

    /// What `sources` pass on to `targets`: their values, and then the tangents of the active targets.
    fn pack(&self, sources: &[Id], targets: &[Id]) -> Vec<Handle> {
        let moving = sources.iter().zip(targets).filter(|(_, target)| self.active.contains(target));
        sources.iter().map(|&id| self.value(id)).chain(moving.map(|(&id, _)| self.tangent_or_zero(id))).collect()
    }

    fn unpack(&self, targets: &[Id], packed: &[Handle]) {
        let (values, tangents) = packed.split_at(targets.len());
        self.values.borrow_mut().extend(targets.iter().copied().zip(values.iter().copied()));
        let moving = targets.iter().copied().filter(|target| self.active.contains(target));
        self.tangents.borrow_mut().extend(moving.zip(tangents.iter().copied()));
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
                Stmt::While(cond) => trace::proceed_while(self.value(*cond)),
                Stmt::Effect { .. } => unreachable!("only back ends have effects"),
            }
        }
    }

    fn define(&self, id: Id, expr: Expr) {
        let value = trace::emit_on(expr, |operand| self.value(operand));
        self.values.borrow_mut().insert(id, value);
        if !self.active.contains(&id) {
            return;
        }
        let tangent = match expr {
            Expr::Select(cond, ..) | Expr::Check { ok: cond, .. } => {
                trace::emit_on(expr, |id| if id == cond { self.value(id) } else { self.tangent_or_zero(id) })
            }
            Expr::After(a, b) => trace::emit([self.tangent_or_zero(a), self.value(b)], |[a, b]| Expr::After(a, b)),
            Expr::Cast(..) => trace::emit_on(expr, |id| self.tangent_or_zero(id)),
            _ if value.ty() == Ty::F32 => self.by_rule::<f32>(expr, value),
            _ => self.by_rule::<f64>(expr, value),
        };
        self.tangents.borrow_mut().insert(id, tangent);
    }

    fn by_rule<T: crate::Float>(&self, expr: Expr, value: Handle) -> Handle {
        let operand = |id| (Val::<T>::from_handle(self.value(id)), self.tangent(id).map(Val::from_handle));
        rules::tangent(expr, Val::from_handle(value), operand).unwrap_or_else(Val::zero).handle()
    }
}
