//! Calls of an elementary function that go several at a time.
//!
//! Each step of such a function waits for the last. Inlined, several calls fill each other's waits, but many would not fit in the
//! instruction cache. So independent calls are brought together, and go to one function that interleaves them.

use std::collections::HashSet;

use foldwork_core::internal::ir::{Expr, Function, Id, Math, Region, Stmt, Ty};

pub const WIDTH: usize = 4;
/// A call waits for others over at most this many statements, since its argument takes registers meanwhile.
const PATIENCE: usize = 320;

/// `definition` on [`WIDTH`] arguments, a statement of each in turn, if it has one argument and no region.
pub fn interleaved(definition: &Function) -> Option<Function> {
    let Function { types, body } = definition;
    let copies = |id: Id| (0..WIDTH).map(move |k| Id(id.0 + (k * types.len()) as u32));
    let mut stmts = Vec::new();
    for stmt in &body.stmts {
        let &Stmt::Let { id, expr, fast } = stmt else { return None };
        stmts.extend(copies(id).map(|own| Stmt::Let {
            id: own,
            expr: expr.map(|operand| Id(operand.0 + own.0 - id.0)),
            fast,
        }));
    }
    let [args, results] = [&body.args, &body.results].map(|ids| copies(ids[0]).collect());
    (body.args.len() == 1).then(|| Function { types: types.repeat(WIDTH), body: Region { args, stmts, results } })
}

pub enum Step<'a> {
    One(&'a Stmt),
    /// The result and the argument of each call.
    Batch(Math, Vec<[Id; 2]>),
}

/// The statements of `region`, with independent calls of the functions that are `batched` together.
pub fn steps<'a>(region: &'a Region, function: &Function, batched: &[(Math, Ty)]) -> Vec<Step<'a>> {
    // The next statement comes last.
    let (mut rest, mut steps) = (Vec::from_iter(region.stmts.iter().rev()), Vec::new());
    while let Some(&next) = rest.last() {
        let kind = call(next, function).map(|(kind, _)| kind).filter(|kind| batched.contains(kind));
        match kind.and_then(|kind| Some((kind, gathered(kind, rest.iter().rev().copied(), function)?))) {
            Some(((op, _), Gathered { before, calls, after })) => {
                rest.truncate(rest.len() - before.len() - calls.len() - after.len());
                rest.extend(after.into_iter().rev());
                steps.extend(before.into_iter().map(Step::One).chain([Step::Batch(op, calls)]));
            }
            None => steps.extend(rest.pop().map(Step::One)),
        }
    }
    steps
}

/// If `stmt` is an exact call, its function, and its result and argument.
fn call(stmt: &Stmt, function: &Function) -> Option<((Math, Ty), [Id; 2])> {
    let &Stmt::Let { id, expr: Expr::Math(op, arg, _), fast: false } = stmt else { return None };
    Some(((op, function.ty(id)), [id, arg]))
}

/// The first of some statements, in a new order. Only those without effects come `after`, so the others keep theirs.
#[derive(Default)]
struct Gathered<'a> {
    before: Vec<&'a Stmt>,
    calls: Vec<[Id; 2]>,
    after: Vec<&'a Stmt>,
}

/// A whole batch of this `kind` from the start of `stmts`, if they have one.
fn gathered<'a>(kind: (Math, Ty), stmts: impl Iterator<Item = &'a Stmt>, function: &Function) -> Option<Gathered<'a>> {
    let (mut found, mut late) = (Gathered::default(), HashSet::new());
    for stmt in stmts.take(PATIENCE) {
        let &Stmt::Let { id, expr, .. } = stmt else { return None };
        let waits = expr.operands().iter().any(|operand| late.contains(operand));
        match (expr, call(stmt, function)) {
            (
                Expr::Check { .. } | Expr::Read { .. } | Expr::Write { .. } | Expr::Load { .. } | Expr::Store { .. },
                _,
            ) if waits => {
                return None;
            }
            (_, Some((own, call))) if own == kind && !waits => found.calls.push(call),
            (_, None) if !waits => {
                found.before.push(stmt);
                continue;
            }
            _ => found.after.push(stmt),
        }
        late.insert(id);
        if found.calls.len() == WIDTH {
            return Some(found);
        }
    }
    None
}
