//! Drops unused work and numbers what is left in order, so that equal programs become equal data.

use smallvec::SmallVec;

use super::copy::{Copier, has_effects};
use super::{Builder, Function, Id, Region, Stmt, keep};

impl Function {
    /// The same function without the work that no result or effect needs. The arguments stay.
    pub fn simplified(&self) -> Self {
        // The first round merges loop state and settles branches, which can leave more work unused.
        let simplified = self.without_unused().without_unused();
        debug_assert_eq!(simplified.verify(), Ok(()), "{simplified}");
        simplified
    }

    fn without_unused(&self) -> Self {
        let live = self.liveness();
        let mut builder = Builder::default();
        let args: Vec<Id> = self.arg_types().into_iter().map(|ty| builder.function_arg(ty)).collect();
        let results = Copier::new(&mut builder, &mut keep, Some(&live)).apply(&self.body, &args);
        builder.finish(results)
    }

    /// For each value, those that it is computed from or chosen by.
    pub fn needs(&self) -> Vec<SmallVec<[Id; 4]>> {
        self.uses().needs
    }

    fn uses(&self) -> Uses {
        let mut uses = Uses { needs: vec![SmallVec::new(); self.types.len()], roots: self.body.results.clone() };
        uses.record(&self.body);
        uses
    }

    /// For each value, whether a result or an effect depends on it.
    fn liveness(&self) -> Vec<bool> {
        let mut uses = self.uses();
        let mut live = vec![false; self.types.len()];
        while let Some(id) = uses.roots.pop() {
            if !std::mem::replace(&mut live[id.index()], true) {
                uses.roots.extend_from_slice(&uses.needs[id.index()]);
            }
        }
        live
    }
}

struct Uses {
    /// For each value, those it is computed from.
    needs: Vec<SmallVec<[Id; 4]>>,
    roots: Vec<Id>,
}

impl Uses {
    fn record(&mut self, region: &Region) {
        region.walk(&mut |stmt| match stmt {
            Stmt::Let { id, expr, .. } => {
                self.needs[id.index()].extend_from_slice(&expr.operands());
                self.roots.extend(has_effects(stmt).then_some(id));
            }
            Stmt::If { cond, then, otherwise, results } => {
                for (k, id) in results.iter().enumerate() {
                    self.needs[id.index()].extend([*cond, then.results[k], otherwise.results[k]]);
                }
                if has_effects(stmt) {
                    self.roots.push(*cond);
                }
            }
            Stmt::Loop { init, body, results } => {
                let exits = body.stmts.iter().filter_map(|stmt| match stmt {
                    Stmt::While(cond) => Some(*cond),
                    _ => None,
                });
                let exits: Vec<Id> = exits.collect();
                for (k, id) in results.iter().enumerate() {
                    self.needs[id.index()].extend(exits.iter().copied().chain([body.args[k]]));
                    self.needs[body.args[k].index()].extend([init[k], body.results[k]]);
                }
                if has_effects(stmt) {
                    self.roots.extend(exits);
                }
            }
            Stmt::Custom { args, body, results, .. } => {
                for (id, &source) in body.args.iter().zip(args).chain(results.iter().zip(&body.results)) {
                    self.needs[id.index()].push(source);
                }
            }
            Stmt::While(_) => {}
            Stmt::Effect { args, .. } => self.roots.extend(args),
        });
    }
}
