//! The choices of a loop's round that its checkpoints keep, so that the way back need not repeat what led to them.
//!
//! Those are the ones that depend on floats of the state which have no slope, as whether an ODE's step is accepted does on the
//! tangent that steers it.

use super::{Reverse, ty};
use crate::autodiff::activity::Flow;
use crate::ir::{Expr, Id, Region, Stmt};
use crate::trace::Handle;
use crate::{Val, lit};

/// Each is a bit of a mask.
pub(super) struct Decisions(Vec<Id>);

impl Decisions {
    pub fn of(reverse: &Reverse, body: &Region) -> Self {
        let is_passive = |&(arg, next): &(&Id, &Id)| arg != next && ty(*arg).is_float() && !reverse.is_active(arg);
        let passive = Vec::from_iter(body.args.iter().zip(&body.results).filter(is_passive).map(|(&arg, _)| arg));
        if passive.is_empty() {
            return Self(Vec::new());
        }
        let mut conditions = rustc_hash::FxHashSet::from_iter(body.stmts.iter().filter_map(|stmt| match *stmt {
            Stmt::Let { expr: Expr::Select(cond, ..), .. } | Stmt::If { cond, .. } if reverse.concerns(stmt) => {
                Some(cond)
            }
            _ => None,
        }));
        conditions = &conditions & &Flow::of_values(body).reached(passive);
        let defined =
            body.stmts.iter().rev().filter_map(|stmt| if let &Stmt::Let { id, .. } = stmt { Some(id) } else { None });
        Self(defined.filter(|id| conditions.contains(id)).take(u32::BITS as usize).collect())
    }

    /// The mask before the first round, if there is one at all.
    pub fn none(&self) -> Option<Handle> {
        (!self.0.is_empty()).then(|| lit(0u32).handle())
    }

    /// That of the round which has just been repeated.
    pub fn mask(&self, reverse: &Reverse) -> Option<Handle> {
        let bit = |(k, &id): (u32, &Id)| Val::<bool>::from_handle(reverse.value(id)).cast::<u32>() << lit(k);
        (0..).zip(&self.0).map(bit).reduce(|a, b| a | b).map(Val::handle)
    }

    /// Sweeps a round of `body` that has had this `mask`.
    pub fn sweep(&self, reverse: &Reverse, body: &Region, mask: Option<Handle>) {
        for stmt in &body.stmts {
            let position = if let Stmt::Let { id, .. } = stmt { self.0.iter().position(|own| own == id) } else { None };
            match position.zip(mask.map(Val::<u32>::from_handle)) {
                Some((k, mask)) => reverse.bind(&self.0[k..=k], &[(mask & lit(1 << k)).ne(lit(0)).handle()]),
                None => reverse.sweep(std::slice::from_ref(stmt), false),
            }
        }
    }
}
