//! Finds where a thread walks along a row of its own, so that the printer can move a vector at a time.
//!
//! The threads of a warp then touch as many lines of the cache as they are, with every access. A vector in registers serves
//! several rounds, whatever the indices turn out to be. So what is found here decides only the speed.

use std::collections::{BTreeMap, HashMap};

use foldwork_core::internal::ir::{Binary, Expr, Function, Id, Region, Stmt, Ty};

use crate::kernel::{Effect, Entry, has_effects};

/// A costlier round hides its accesses, and more vectors would crowd the registers.
const MAX_ROUND_WORK: u64 = 256;
const MAX_VECTORS: usize = 12;
/// Shorter rows share their lines.
const MIN_ROW: u64 = 8;

/// How a value differs between neighbouring threads.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Spacing {
    Same,
    Unknown,
    /// Each has a number of its own.
    Own,
    /// Each has a multiple of that.
    Apart,
}

#[derive(Default)]
pub struct Walks {
    /// The reads that walk, each with the first argument of its loop.
    pub reads: BTreeMap<Id, Id>,
    /// The outputs whose writes all go through a vector.
    pub outputs: BTreeMap<u32, Ty>,
}

struct Finder<'a> {
    entry: &'a Entry,
    definitions: HashMap<Id, Expr>,
    spacings: HashMap<Id, Spacing>,
    walks: Walks,
}

impl Walks {
    pub fn of(entry: &Entry) -> Self {
        let mut finder =
            Finder { entry, definitions: HashMap::new(), spacings: HashMap::new(), walks: Self::default() };
        finder.visit(&entry.function.body);
        finder.walks
    }
}

impl Finder<'_> {
    fn spacing(&self, id: Id) -> Spacing {
        self.spacings.get(&id).copied().unwrap_or(Spacing::Unknown)
    }

    fn literal(&self, id: Id) -> Option<u64> {
        if let Some(&Expr::Const(_, word)) = self.definitions.get(&id) { Some(word) } else { None }
    }

    fn spacing_of(&self, expr: Expr) -> Spacing {
        let widest = expr.operands().into_iter().map(|id| self.spacing(id)).max().unwrap_or(Spacing::Same);
        let is_long = |id: Id| self.spacing(id) == Spacing::Same && self.literal(id).is_none_or(|len| len >= MIN_ROW);
        match expr {
            Expr::Binary(Binary::Mul, a, b) if widest == Spacing::Own && (is_long(a) || is_long(b)) => Spacing::Apart,
            Expr::Binary(Binary::Add | Binary::Sub | Binary::Mul | Binary::Min, ..) | Expr::Cast(..) => widest,
            Expr::Select(_, value, _) | Expr::Check { value, .. } | Expr::After(value, _) => self.spacing(value),
            _ => widest.min(Spacing::Unknown),
        }
    }

    fn visit(&mut self, region: &Region) {
        for stmt in &region.stmts {
            match stmt {
                &Stmt::Let { id, expr, .. } => {
                    self.spacings.insert(id, self.spacing_of(expr));
                    self.definitions.insert(id, expr);
                }
                Stmt::Effect { op, results, .. } => {
                    let spacing = match self.entry.effects[*op as usize] {
                        Effect::GroupId | Effect::GroupNumber(_) | Effect::Word(_) => Spacing::Same,
                        _ => Spacing::Own,
                    };
                    self.spacings.extend(results.iter().map(|&(id, _)| (id, spacing)));
                }
                Stmt::If { then, otherwise, .. } => [then, otherwise].into_iter().for_each(|arm| self.visit(arm)),
                Stmt::Loop { init, body, results } => {
                    for ((&start, &arg), &result) in init.iter().zip(&body.args).zip(results) {
                        self.spacings.extend([arg, result].map(|id| (id, self.spacing(start))));
                    }
                    self.visit(body);
                    self.look_into(body);
                }
                Stmt::While(_) | Stmt::Custom { .. } => {}
            }
        }
    }

    /// Notes the accesses of a loop's `body` that walk.
    fn look_into(&mut self, body: &Region) {
        let cost = || Function { types: Vec::new(), body: body.clone() }.cost();
        if has_effects(body) || cost().has_loops || cost().work > MAX_ROUND_WORK {
            return;
        }
        // How much each value of the body changes in a round, if that is known.
        let counts = |arg: Id, next: Id| match self.definitions.get(&next) {
            Some(&Expr::Binary(Binary::Add, a, b)) if a == arg && self.literal(b) == Some(1) => Some(1),
            Some(&Expr::Binary(Binary::Sub, a, b)) if a == arg && self.literal(b) == Some(1) => Some(-1),
            _ => None,
        };
        let mut rates: HashMap<Id, Option<i64>> =
            body.args.iter().zip(&body.results).map(|(&arg, &next)| (arg, counts(arg, next))).collect();
        let (mut reads, mut writes) = (Vec::new(), Vec::new());
        body.walk(&mut |stmt| {
            let &Stmt::Let { id, expr, .. } = stmt else {
                if let Stmt::If { results, .. } = stmt {
                    rates.extend(results.iter().map(|&id| (id, None)));
                }
                return;
            };
            let rate = |id: Id| rates.get(&id).copied().unwrap_or(Some(0));
            let walks = |index: Id| self.spacing(index) == Spacing::Apart && matches!(rate(index), Some(1 | -1));
            match expr {
                Expr::Read { index, .. } if walks(index) => reads.push((id, body.args[0])),
                Expr::Write { column, index, .. } => writes.push((column, self.entry.function.ty(id), walks(index))),
                _ => {}
            }
            let own = match expr {
                Expr::Binary(Binary::Add, a, b) => rate(a).zip(rate(b)).map(|(a, b)| a.wrapping_add(b)),
                Expr::Binary(Binary::Sub, a, b) => rate(a).zip(rate(b)).map(|(a, b)| a.wrapping_sub(b)),
                Expr::Cast(_, a) | Expr::Select(_, a, _) | Expr::Check { value: a, .. } | Expr::After(a, _) => rate(a),
                _ => expr.operands().into_iter().all(|id| rate(id) == Some(0)).then_some(0),
            };
            rates.insert(id, own);
        });
        let is_only = |column: u32| writes.iter().filter(|write| write.0 == column).count() == 1;
        let outputs =
            Vec::from_iter(writes.iter().filter(|write| write.2 && is_only(write.0)).map(|write| (write.0, write.1)));
        if reads.len() + outputs.len() <= MAX_VECTORS {
            self.walks.reads.extend(reads);
            self.walks.outputs.extend(outputs);
        }
    }
}
