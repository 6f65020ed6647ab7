//! Finds the long branches of an entry that are equal but for the values that they take. Each such *part* is printed once, as a function.
//!
//! A solver calls its model a dozen times, and a compiler's time grows faster than its code. The technique is known as outlining.

use std::collections::HashMap;

use foldwork_core::internal::ir::{Builder, Expr, Function, Id, Region, Stmt, keep, outer_values};

/// The use of a part.
pub struct Call {
    pub part: usize,
    pub args: Vec<Id>,
}

#[derive(Default)]
pub struct Parts {
    pub functions: Vec<Function>,
    /// By the address of the branch's region.
    pub calls: HashMap<*const Region, Call>,
}

/// The statement that defines each constant and each parameter.
pub type Numbers<'a> = HashMap<Id, &'a Stmt>;

pub fn numbers(function: &Function) -> Numbers<'_> {
    let mut numbers = Numbers::new();
    function.body.walk(&mut |stmt| {
        if let Stmt::Let { id, expr: Expr::Const(..) | Expr::Param(..), .. } = stmt {
            numbers.insert(*id, stmt);
        }
    });
    numbers
}

/// `region` with the `numbers` defined just before each use, wherever they were.
fn with_own(numbers: &Numbers, region: &Region) -> Region {
    let definitions = |ids: &[Id]| Vec::from_iter(ids.iter().filter_map(|id| numbers.get(id).copied().cloned()));
    let mut stmts = Vec::new();
    for stmt in region.stmts.iter().filter(|stmt| !matches!(stmt, Stmt::Let { id, .. } if numbers.contains_key(id))) {
        stmts.extend(definitions(&stmt.operands()));
        let inner = |region: &Region| Box::new(with_own(numbers, region));
        stmts.push(match stmt {
            Stmt::If { cond, then, otherwise, results } => {
                Stmt::If { cond: *cond, then: inner(then), otherwise: inner(otherwise), results: results.clone() }
            }
            Stmt::Loop { init, body, results } => {
                Stmt::Loop { init: init.clone(), body: inner(body), results: results.clone() }
            }
            _ => stmt.clone(),
        });
    }
    stmts.extend(definitions(&region.results));
    Region { args: region.args.clone(), stmts, results: region.results.clone() }
}

/// Whether `arm` has results and no effect but on scratch arrays, and at `least` so many statements.
fn may_be_part(arm: &Region, least: usize) -> bool {
    let mut is_plain = true;
    arm.walk(&mut |stmt| is_plain &= !matches!(stmt, Stmt::Effect { .. } | Stmt::Let { expr: Expr::Write { .. }, .. }));
    is_plain && !arm.results.is_empty() && arm.size() >= least
}

impl Parts {
    /// A branch is quicker inlined unless it has at `least` so many statements.
    pub fn of(function: &Function, least: usize) -> Self {
        let mut arms = Vec::new();
        function.body.walk(&mut |stmt| {
            arms.extend(stmt.regions().filter(|arm| matches!(stmt, Stmt::If { .. }) && may_be_part(arm, least)));
        });
        if arms.len() < 2 {
            return Self::default();
        }
        let numbers = numbers(function);
        let closed = |&arm: &&Region| {
            let (region, mut builder) = (with_own(&numbers, arm), Builder::default());
            let args = outer_values(&[&region]);
            let own = Vec::from_iter(args.iter().map(|&id| builder.function_arg(function.ty(id))));
            let results = builder.inline(&Region { args: args.clone(), ..region }, &own, &mut keep);
            (std::ptr::from_ref(arm), (builder.finish(results), args))
        };
        let closed: HashMap<_, _> = arms.iter().map(closed).collect();
        let mut counts = HashMap::<&Function, usize>::new();
        closed.values().for_each(|(function, _)| *counts.entry(function).or_default() += 1);

        let (mut parts, mut unseen) = (Self::default(), vec![&function.body]);
        while let Some(region) = unseen.pop() {
            let Some((function, args)) = closed.get(&std::ptr::from_ref(region)).filter(|(own, _)| counts[own] > 1)
            else {
                unseen.extend(region.stmts.iter().flat_map(Stmt::regions));
                continue;
            };
            let part = parts.functions.iter().position(|known| known == function).unwrap_or(parts.functions.len());
            parts.functions.extend((part == parts.functions.len()).then(|| function.clone()));
            parts.calls.insert(region, Call { part, args: args.clone() });
        }
        parts
    }
}
