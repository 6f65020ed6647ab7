//! Finds the values whose tangents may not be zero.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

use crate::ir::{Expr, Id, Region, Stmt, Unary};
use crate::trace::Handle;

/// The operands through which a tangent reaches the result of `expr`, if they are floats.
pub(super) fn carriers(expr: Expr) -> SmallVec<[Id; 3]> {
    match expr {
        Expr::Unary(Unary::Neg | Unary::Abs | Unary::Sqrt, _)
        | Expr::Binary(..)
        | Expr::MulAdd(..)
        | Expr::Math(..) => expr.operands(),
        Expr::Select(_, a, b) => smallvec![a, b],
        Expr::Cast(ty, value) if ty.is_float() => smallvec![value],
        Expr::Check { value, .. } | Expr::After(value, _) | Expr::Write { value, .. } => smallvec![value],
        Expr::Fill { value, .. } | Expr::Get { array: value, .. } => smallvec![value],
        Expr::Set { array, value, .. } => smallvec![array, value],
        Expr::Load { .. } | Expr::Store { .. } => smallvec![],
        Expr::Const(..) | Expr::Param(..) | Expr::Read { .. } => smallvec![],
        Expr::Unary(Unary::Floor | Unary::Ceil | Unary::Trunc | Unary::RoundTiesEven, _) => smallvec![],
        Expr::Unary(Unary::Not | Unary::CountOnes | Unary::LeadingZeros, _) => smallvec![],
        Expr::Compare(..) | Expr::Cast(..) | Expr::Bitcast(..) => smallvec![],
    }
}

/// The arguments of a function with a rule whose tangents count, and the results that get one.
pub(super) type Links = [Vec<Id>; 2];

/// The [`Links`] of a rule of which nothing is known.
pub(super) fn any_links(stmt: &Stmt) -> Option<Links> {
    let Stmt::Custom { args, results, .. } = stmt else { return None };
    Some([args.clone(), results.iter().copied().filter(|&id| Handle::in_scope(id).ty().is_float()).collect()])
}

/// For each value of a region, those to which it passes something on.
pub(super) struct Flow(FxHashMap<Id, SmallVec<[Id; 2]>>);

impl Flow {
    fn with_room(values: usize) -> Self {
        Self(FxHashMap::with_capacity_and_hasher(values, Default::default()))
    }

    /// Where tangents go. Those of a function without `links` go through its body, whatever its rule.
    pub fn of(region: &Region, links: impl Fn(&Stmt) -> Option<Links>) -> Self {
        let mut flow = Self::with_room(region.size());
        region.walk(&mut |stmt| match (stmt, links(stmt)) {
            (Stmt::Let { id, expr, .. }, _) => flow.gather(&carriers(*expr), &[*id]),
            // One result stands between the arguments and the others, which keeps the edges few.
            (_, Some([args, results])) => {
                let (first, others) = results.split_at(results.len().min(1));
                flow.gather(&args, first);
                flow.gather(first, others);
            }
            _ => flow.follow_regions(stmt),
        });
        flow
    }

    /// Where values go, also as conditions and indices.
    pub fn of_values(region: &Region) -> Self {
        let mut flow = Self::with_room(region.size());
        region.walk(&mut |stmt| {
            flow.follow_regions(stmt);
            match stmt {
                Stmt::Let { id, expr, .. } => flow.gather(&expr.operands(), &[*id]),
                Stmt::If { cond, results, .. } => flow.gather(&[*cond], results),
                Stmt::Loop { body, results, .. } => flow.gather(&Vec::from_iter(exits(body)), results),
                Stmt::Custom { .. } | Stmt::While(_) | Stmt::Effect { .. } => {}
            }
        });
        flow
    }

    /// Leads each of `sources` to all of `targets`.
    fn gather(&mut self, sources: &[Id], targets: &[Id]) {
        sources.iter().for_each(|&source| self.0.entry(source).or_default().extend_from_slice(targets));
    }

    /// Adds what enters and leaves the regions of `stmt`.
    fn follow_regions(&mut self, stmt: &Stmt) {
        let mut pair =
            |from: &[Id], to: &[Id]| from.iter().zip(to).for_each(|(&from, &to)| self.gather(&[from], &[to]));
        match stmt {
            Stmt::If { then, otherwise, results, .. } => {
                pair(&then.results, results);
                pair(&otherwise.results, results);
            }
            Stmt::Loop { init, body, results } => {
                pair(init, &body.args);
                pair(&body.results, &body.args);
                pair(&body.args, results);
            }
            Stmt::Custom { args, body, results, .. } => {
                pair(args, &body.args);
                pair(&body.results, results);
            }
            Stmt::Let { .. } | Stmt::While(_) | Stmt::Effect { .. } => {}
        }
    }

    /// The flow in the other direction.
    pub fn reversed(&self) -> Self {
        let mut reversed = Self::with_room(self.0.len());
        self.0.iter().for_each(|(&source, targets)| reversed.gather(targets, &[source]));
        reversed
    }

    /// The values that `seeds` reach.
    pub fn reached(&self, mut seeds: Vec<Id>) -> FxHashSet<Id> {
        let mut reached = FxHashSet::with_capacity_and_hasher(self.0.len(), Default::default());
        while let Some(id) = seeds.pop() {
            if reached.insert(id) {
                seeds.extend(self.0.get(&id).into_iter().flatten());
            }
        }
        reached
    }
}

/// The conditions on which the loop with this `body` goes on.
pub(super) fn exits(body: &Region) -> impl Iterator<Item = Id> {
    body.stmts.iter().filter_map(|stmt| if let &Stmt::While(cond) = stmt { Some(cond) } else { None })
}

/// The reads in `region` of the columns that `move`, which are named by their array's position and their own.
pub(super) fn moving_reads(region: &Region, moves: &dyn Fn(u32, u32) -> bool) -> Vec<Id> {
    let mut reads = Vec::new();
    region.each_expr(|id, expr| {
        reads.extend(matches!(expr, Expr::Read { array, column, .. } if moves(array, column)).then_some(id));
    });
    reads
}
