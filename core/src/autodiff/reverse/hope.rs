//! Sums of slopes that are first tried without the guards against zero times infinity, which are most of a short round.
//!
//! The way back is linear. So wherever a guard would have mattered, the plain sum is not finite, and the loop runs again with them.

use std::rc::Rc;

use super::{Reverse, Sink};
use crate::ir::{Binary, Compare, Expr, Region, Stmt, Unary};
use crate::scalar::with_rule;
use crate::trace::{self, Handle};
use crate::{Val, lit};

/// A longer round is not worth having twice.
const MAX_STATEMENTS: usize = 256;

impl Reverse<'_> {
    /// If rounds of `body` may be tried so, the slots that they add to. A choice often hides a pole, and then the try would always fail.
    pub(crate) fn hopeful_slots(&self, body: &Region) -> Option<Vec<usize>> {
        let mut slots = Vec::new();
        for stmt in &body.stmts {
            match *stmt {
                Stmt::Let { id, expr, .. } if self.is_active(&id) => match (expr, self.outside.sinks.get(&id)) {
                    (_, Some(&Sink::Total(slot))) => slots.push(slot),
                    (_, Some(Sink::Once(_) | Sink::List(_)))
                    | (Expr::Select(..) | Expr::Binary(Binary::Min | Binary::Max, ..), _)
                    | (Expr::Fill { .. } | Expr::Get { .. } | Expr::Set { .. } | Expr::Write { .. }, _) => return None,
                    _ => {}
                },
                Stmt::Loop { .. } => return None,
                _ if self.concerns(stmt) => return None,
                _ => {}
            }
        }
        Some(slots).filter(|_| body.stmts.len() <= MAX_STATEMENTS)
    }

    /// What `run` gives with guards. It is told whether to have them, and its results at these `positions` are stored slopes.
    pub(crate) fn hoping(&self, positions: &[usize], run: impl Fn(bool) -> Vec<Handle>) -> Vec<Handle> {
        let plain = run(false);
        // Without guards, the sign of a zero means nothing.
        let is_sound = |sum: Handle| {
            let [zero, infinity] = [0.0, f32::INFINITY].map(|number| lit(number).handle().cast(sum.ty()));
            let size = sum.unary(Unary::Abs);
            let [is_finite, is_positive] =
                [[size, infinity], [zero, size]].map(|[a, b]| Val::<bool>::from_handle(a.compare(Compare::Lt, b)));
            if self.tells_zeros_apart { is_finite & is_positive } else { is_finite }
        };
        let mut are_sound =
            |sums: &[Handle]| vec![sums.iter().fold(lit(true), |are, &sum| are & is_sound(sum)).handle()];
        // The tangents of finite sums may need the guards too.
        let never = Rc::new(|_: &[Handle], _: &[Handle]| (vec![lit(false).handle()], vec![lit(false).handle()]));
        let sums = Vec::from_iter(positions.iter().map(|&position| plain[position]));
        trace::branch(with_rule(&sums, &mut are_sound, never)[0], || plain.clone(), || run(true))
    }
}
