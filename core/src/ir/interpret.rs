//! The scalar interpreter. It is the specification: a back end is right when it gives these bits.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::{Expr, Function, Id, Math, Primitive, Region, Stmt, Ty};
use crate::with_type;

/// What a function's parameters and reads refer to.
pub struct Bindings<'a> {
    pub params: &'a [u64],
    /// The word at an array, column and index, or `None` if the data is not at hand.
    pub read: &'a dyn Fn(u32, u32, u64) -> Option<u64>,
}

/// Why a function gave no result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The check with this site failed.
    Fault(u32),
    /// A read found no data.
    NoData,
    /// The loops ran more rounds than allowed.
    OutOfRounds,
}

/// Runs `function` on `args`, allowing its loops `rounds` rounds in all.
pub fn interpret(function: &Function, args: &[u64], bindings: &Bindings, rounds: u64) -> Result<Vec<u64>, Stop> {
    let mut machine = Interpreter {
        types: &function.types,
        words: vec![0; function.types.len()],
        changes: FxHashMap::default(),
        bindings,
        rounds,
    };
    function.body.args.iter().zip(args).for_each(|(id, &word)| machine.words[id.index()] = word);
    machine.run(&function.body)?;
    Ok(function.body.results.iter().map(|id| machine.words[id.index()]).collect())
}

/// The value of an expression that depends on its operands alone.
pub(super) fn evaluate(expr: Expr, types: &[Ty], word: impl Fn(Id) -> u64) -> Option<u64> {
    let ty = |id: Id| types[id.index()];
    Some(match expr {
        Expr::Const(_, word) => word,
        Expr::Unary(op, a) => with_type!(ty(a), T => T::apply_unary(op, T::from_word(word(a))).to_word()),
        Expr::Binary(op, a, b) => {
            with_type!(ty(a), T => T::apply_binary(op, T::from_word(word(a)), T::from_word(word(b))).to_word())
        }
        Expr::Compare(op, a, b) => {
            with_type!(ty(a), T => op.apply(T::from_word(word(a)), T::from_word(word(b))).into())
        }
        Expr::MulAdd(a, b, c) => with_type!(ty(a), T => {
            let [a, b, c] = [a, b, c].map(|id| T::from_word(word(id)));
            T::apply_mul_add(a, b, c).to_word()
        }),
        Expr::Select(c, a, b) => word(if word(c) != 0 { a } else { b }),
        Expr::Cast(to, a) => {
            let wide = with_type!(ty(a), T => T::from_word(word(a)).widen());
            with_type!(to, T => T::narrow(wide).to_word())
        }
        Expr::Bitcast(_, a) | Expr::After(a, _) => word(a),
        Expr::Math(op, a, b) => elementary(op, ty(a), [a, b].map(word)),
        Expr::Param(..) | Expr::Read { .. } | Expr::Check { .. } | Expr::Write { .. } => return None,
        Expr::Fill { .. } | Expr::Get { .. } | Expr::Set { .. } | Expr::Load { .. } | Expr::Store { .. } => {
            return None;
        }
    })
}

/// It is long, so it is compiled only once.
#[inline(never)]
fn elementary(op: Math, ty: Ty, [a, b]: [u64; 2]) -> u64 {
    match ty {
        Ty::F32 => op.eval(f32::from_word(a), f32::from_word(b)).to_word(),
        _ => op.eval(f64::from_word(a), f64::from_word(b)).to_word(),
    }
}

/// The value of an expression that depends on its operands alone, given the word of every value.
pub fn evaluate_among(expr: Expr, types: &[Ty], words: &[u64]) -> u64 {
    evaluate(expr, types, |id| words[id.index()]).expect("the expression is pure")
}

struct Interpreter<'a> {
    types: &'a [Ty],
    /// For a scratch array, the word that its cells started with.
    words: Vec<u64>,
    /// The cells of each scratch array that have been set since.
    changes: FxHashMap<Id, Rc<FxHashMap<u64, u64>>>,
    bindings: &'a Bindings<'a>,
    rounds: u64,
}

impl Interpreter<'_> {
    /// Gives each of `targets` the value of the matching one of `sources`, all at once.
    fn assign(&mut self, targets: &[Id], sources: &[Id]) {
        let values: Vec<_> = sources.iter().map(|id| (self.words[id.index()], self.changes.get(id).cloned())).collect();
        for (&id, (word, changes)) in targets.iter().zip(values) {
            self.words[id.index()] = word;
            match changes {
                Some(changes) => self.changes.insert(id, changes),
                None => self.changes.remove(&id),
            };
        }
    }

    fn define(&mut self, id: Id, expr: Expr) -> Result<(), Stop> {
        match expr {
            Expr::Select(cond, a, b) => self.assign(&[id], &[if self.words[cond.index()] != 0 { a } else { b }]),
            Expr::Set { array, index, value, .. } => {
                self.assign(&[id], &[array]);
                Rc::make_mut(self.changes.entry(id).or_default())
                    .insert(self.words[index.index()], self.words[value.index()]);
            }
            _ => self.words[id.index()] = self.value(expr)?,
        }
        Ok(())
    }

    fn value(&self, expr: Expr) -> Result<u64, Stop> {
        let word = |id: Id| self.words[id.index()];
        match expr {
            Expr::Param(_, position) => Ok(self.bindings.params[position as usize]),
            Expr::Read { array, column, index, .. } => {
                (self.bindings.read)(array, column, word(index)).ok_or(Stop::NoData)
            }
            Expr::Check { ok, site, .. } if word(ok) == 0 => Err(Stop::Fault(site)),
            Expr::Check { value, .. } | Expr::Fill { value, .. } => Ok(word(value)),
            Expr::Get { array, index } => Ok(self
                .changes
                .get(&array)
                .and_then(|changes| changes.get(&word(index)))
                .copied()
                .unwrap_or(word(array))),
            Expr::Write { .. } | Expr::Load { .. } | Expr::Store { .. } => {
                unreachable!("only a back end has memory to write to")
            }
            _ => Ok(evaluate_among(expr, self.types, &self.words)),
        }
    }

    /// Returns whether the region ran to its end.
    fn run(&mut self, region: &Region) -> Result<bool, Stop> {
        for stmt in &region.stmts {
            match stmt {
                Stmt::Let { id, expr, .. } => self.define(*id, *expr)?,
                Stmt::If { cond, then, otherwise, results } => {
                    let taken = if self.words[cond.index()] != 0 { then } else { otherwise };
                    self.run(taken)?;
                    self.assign(results, &taken.results);
                }
                Stmt::Loop { init, body, results } => {
                    self.assign(&body.args, init);
                    while self.run(body)? {
                        self.rounds = self.rounds.checked_sub(1).ok_or(Stop::OutOfRounds)?;
                        self.assign(&body.args, &body.results);
                    }
                    self.assign(results, &body.args);
                }
                Stmt::Custom { args, body, results, .. } => {
                    self.assign(&body.args, args);
                    self.run(body)?;
                    self.assign(results, &body.results);
                }
                Stmt::While(cond) if self.words[cond.index()] == 0 => return Ok(false),
                Stmt::While(_) => {}
                Stmt::Effect { .. } => unreachable!("only a back end knows its effects"),
            }
        }
        Ok(true)
    }
}
