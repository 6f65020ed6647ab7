//! Lowers a function to instructions on virtual registers, turning control flow into lane masks.
//!
//! Every instruction runs on all the lanes of a block. The mask says which of them count: only those can fault or
//! keep a loop alive, and a region is skipped when none is left.

use std::collections::HashMap;

use foldwork_core::internal::ir::{Binary, Expr, Function, Id, Region, Stmt, Ty, outer_values};

use crate::chains::{Chain, Chains};
use crate::lanes::{InstructionSet, Operation};
use crate::signs::{self, Twins};
use crate::tape::Inst;

/// A loop is compacted once its lanes have run this many statements for each register that they would trade.
const TRADE_COST: usize = 64;

/// A virtual register.
pub type Reg = usize;

/// How widely a value differs. Each class includes the ones before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Spread {
    /// The same throughout a launch.
    Fixed,
    /// The same in all the lanes of a block.
    Uniform,
    Varying,
}

/// A tape before register allocation.
pub struct Code {
    pub registers: Vec<(Ty, Spread)>,
    pub setup: Vec<Inst<Reg>>,
    pub body: Vec<Inst<Reg>>,
    pub args: Vec<Reg>,
    pub results: Vec<Reg>,
    pub mask: Reg,
}

/// The code for a wide tape, unless it `is_narrow`.
pub fn lower(function: &Function, uniform: &[usize], is_narrow: bool, set: InstructionSet) -> Code {
    let code = Code {
        registers: Vec::new(),
        setup: Vec::new(),
        body: Vec::new(),
        args: Vec::new(),
        results: Vec::new(),
        mask: 0,
    };
    let spreads = spreads(function, uniform);
    let chains = unfixed_chains(function, &spreads, set);
    let mut lowerer = Lowerer { function, is_narrow, set, spreads, chains, regs: vec![0; function.types.len()], code };
    let mask = lowerer.fresh(Ty::Bool, Spread::Varying);
    let args: Vec<Reg> = function.body.args.iter().map(|&arg| lowerer.define(arg)).collect();
    lowerer.statements(&function.body.stmts, mask);
    // Each result is written to a column of its own, so it needs a register of its own.
    let mut results = Vec::new();
    for &id in &function.body.results {
        let reg = lowerer.reg(id);
        let is_own =
            lowerer.code.registers[reg].1 == Spread::Varying && !args.contains(&reg) && !results.contains(&reg);
        results.push(if is_own { reg } else { lowerer.copied(reg, Spread::Varying) });
    }
    Code { args, results, mask, ..lowerer.code }
}

/// The chains of `function`. They are the same for any number of lanes.
#[cfg(feature = "jit")]
pub fn chains(function: &Function, set: InstructionSet) -> Chains {
    unfixed_chains(function, &spreads(function, &[]), set)
}

fn unfixed_chains(function: &Function, spreads: &[Spread], set: InstructionSet) -> Chains {
    Chains::of(function, |id| spreads[id.index()] != Spread::Fixed, set)
}

fn exits(body: &Region) -> impl Iterator<Item = Id> {
    body.stmts.iter().filter_map(|stmt| if let Stmt::While(cond) = stmt { Some(*cond) } else { None })
}

/// The spread of each value: the least that is consistent.
fn spreads(function: &Function, uniform: &[usize]) -> Vec<Spread> {
    let mut spreads = vec![Spread::Fixed; function.types.len()];
    function.body.args.iter().for_each(|arg| spreads[arg.index()] = Spread::Varying);
    uniform.iter().for_each(|&k| spreads[function.body.args[k].index()] = Spread::Uniform);
    let mut changed = true;
    while std::mem::take(&mut changed) {
        let mut raise = |id: Id, floor: Spread, sources: &mut dyn Iterator<Item = Id>| {
            let spread = sources.map(|source| spreads[source.index()]).fold(floor, Ord::max);
            changed |= spread != std::mem::replace(&mut spreads[id.index()], spread);
        };
        function.body.walk(&mut |stmt| match stmt {
            Stmt::Let { id, expr: Expr::Check { value, .. } | Expr::After(value, _), .. } => {
                raise(*id, Spread::Fixed, &mut [*value].into_iter())
            }
            Stmt::Let { id, expr: Expr::Load { index, .. }, .. } => {
                raise(*id, Spread::Uniform, &mut [*index].into_iter())
            }
            Stmt::Let { id, expr, .. } => raise(*id, Spread::Fixed, &mut expr.operands().into_iter()),
            Stmt::If { cond, then, otherwise, results } => {
                for (k, &id) in results.iter().enumerate() {
                    raise(id, Spread::Uniform, &mut [*cond, then.results[k], otherwise.results[k]].into_iter());
                }
            }
            Stmt::Loop { init, body, results } => {
                let exits: Vec<Id> = exits(body).collect();
                for (k, &id) in results.iter().enumerate() {
                    raise(body.args[k], Spread::Uniform, &mut exits.iter().copied().chain([init[k], body.results[k]]));
                    raise(id, Spread::Uniform, &mut [body.args[k]].into_iter());
                }
            }
            Stmt::While(_) | Stmt::Effect { .. } | Stmt::Custom { .. } => {}
        });
    }
    spreads
}

/// The first and the last instruction of a loop that name each register.
type Mentions = HashMap<Reg, (usize, usize)>;

struct Lowerer<'a> {
    function: &'a Function,
    is_narrow: bool,
    set: InstructionSet,
    spreads: Vec<Spread>,
    chains: Chains,
    regs: Vec<Reg>,
    code: Code,
}

impl Lowerer<'_> {
    fn reg(&self, id: Id) -> Reg {
        self.regs[id.index()]
    }

    fn ty(&self, reg: Reg) -> Ty {
        self.code.registers[reg].0
    }

    fn fresh(&mut self, ty: Ty, spread: Spread) -> Reg {
        self.code.registers.push((ty, spread));
        self.code.registers.len() - 1
    }

    fn define(&mut self, id: Id) -> Reg {
        self.regs[id.index()] = self.fresh(self.function.ty(id), self.spreads[id.index()]);
        self.reg(id)
    }

    /// Appends an instruction that writes `to`.
    fn push(&mut self, to: Reg, inst: Inst<Reg>) {
        let is_fixed = self.code.registers[to].1 == Spread::Fixed;
        if is_fixed { &mut self.code.setup } else { &mut self.code.body }.push(inst);
    }

    /// An operand that the loop does not have repeats the first.
    fn vector(&mut self, run: &'static Operation, to: Reg, operands: &[Reg]) -> Reg {
        let operand = |k: usize| *operands.get(k).unwrap_or(&operands[0]);
        self.push(to, Inst::Vector(run, [to, operand(0), operand(1), operand(2)]));
        to
    }

    fn copied(&mut self, from: Reg, spread: Spread) -> Reg {
        let to = self.fresh(self.ty(from), spread);
        self.vector(self.set.copy(self.ty(from)), to, &[from])
    }

    /// The lanes of `mask` in which `cond` is `wanted`.
    fn narrowed(&mut self, mask: Reg, cond: Id, wanted: bool) -> Reg {
        let run = if wanted { self.set.binary(Binary::And, Ty::Bool) } else { self.set.and_not() };
        let to = self.fresh(Ty::Bool, Spread::Varying);
        self.vector(run, to, &[mask, self.reg(cond)])
    }

    /// Appends a jump, to be aimed by [`Self::land`].
    fn leave_if_none(&mut self, mask: Reg) -> usize {
        self.code.body.push(Inst::JumpIfNone { mask, target: usize::MAX });
        self.code.body.len() - 1
    }

    fn land(&mut self, jump: usize) {
        let here = self.code.body.len();
        if let Inst::JumpIfNone { target, .. } = &mut self.code.body[jump] {
            *target = here;
        }
    }

    fn statements(&mut self, stmts: &[Stmt], mask: Reg) {
        let is_free =
            |id: Id| !self.is_narrow && !self.chains.inner.contains(&id) && !self.chains.ends.contains_key(&id);
        let twins = signs::twins(self.function, stmts, is_free);
        for stmt in stmts {
            match stmt {
                Stmt::Let { id, .. }
                    if let Some(&Twins { first, sum, difference, operands: [a, b] }) = twins.get(id) =>
                {
                    if *id == first {
                        let (to, other) = (self.define(sum), self.define(difference));
                        self.vector(self.set.sum_and_difference(self.ty(to)), to, &[self.reg(a), self.reg(b), other]);
                    }
                }
                Stmt::Let { id, expr, .. } => self.expression(*id, *expr, mask),
                Stmt::If { cond, then, otherwise, results } => self.branch(*cond, [then, otherwise], results, mask),
                Stmt::Loop { init, body, results } => self.repeat(init, body, results, mask),
                Stmt::While(_) | Stmt::Effect { .. } | Stmt::Custom { .. } => {
                    unreachable!("loops lower their exits, effects are a GPU's, and custom rules are inlined")
                }
            }
        }
    }

    fn expression(&mut self, id: Id, expr: Expr, mask: Reg) {
        if self.chains.inner.contains(&id) {
            return;
        } else if let Some(&chain) = self.chains.ends.get(&id) {
            let (Chain::Vector(_, operands) | Chain::GuardedRead(_, operands)) = chain;
            let [a, b, c] = operands.map(|operand| self.reg(operand));
            return self.load(id, |to| match chain {
                Chain::Vector(run, _) => Inst::Vector(run, [to, a, b, c]),
                Chain::GuardedRead(input, _) => Inst::Gather { to, input, index: a, guard: Some([b, c]) },
            });
        }
        let run = match expr {
            Expr::Bitcast(_, value) | Expr::After(value, _) => return self.regs[id.index()] = self.reg(value),
            Expr::Check { ok, value, site } => {
                let mask = self.narrowed(mask, ok, false);
                self.code.body.push(Inst::FaultIfAny { mask, site });
                return self.regs[id.index()] = self.reg(value);
            }
            Expr::Write { column, index, value } => {
                self.code.body.push(Inst::Scatter {
                    output: column,
                    index: self.reg(index),
                    value: self.reg(value),
                    mask,
                });
                return self.regs[id.index()] = self.reg(value);
            }
            Expr::Load { buffer, index, .. } => {
                let index = self.reg(index);
                return self.load(id, |to| Inst::Load { to, buffer, index });
            }
            Expr::Store { buffer, index, value } => {
                self.code.body.push(Inst::Store { buffer, index: self.reg(index), value: self.reg(value), mask });
                return self.regs[id.index()] = self.reg(value);
            }
            Expr::Fill { .. } | Expr::Get { .. } | Expr::Set { .. } => unreachable!("scratch arrays are in buffers"),
            Expr::Const(_, word) => return self.load(id, |to| Inst::Const(to, word)),
            Expr::Param(_, position) => return self.load(id, |to| Inst::Param(to, position)),
            Expr::Read { array, index, .. } => {
                let index = self.reg(index);
                return self.load(id, |to| Inst::Gather { to, input: array, index, guard: None });
            }
            _ => self.set.of_expression(expr, &self.function.types),
        };
        let operands: Vec<Reg> = expr.operands().into_iter().map(|operand| self.reg(operand)).collect();
        let to = self.define(id);
        self.vector(run, to, &operands);
    }

    fn load(&mut self, id: Id, inst: impl FnOnce(Reg) -> Inst<Reg>) {
        let to = self.define(id);
        self.push(to, inst(to));
    }

    fn branch(&mut self, cond: Id, arms: [&Region; 2], results: &[Id], mask: Reg) {
        for (arm, wanted) in arms.into_iter().zip([true, false]).filter(|(arm, _)| !arm.stmts.is_empty()) {
            let mask = self.narrowed(mask, cond, wanted);
            let skip = self.leave_if_none(mask);
            self.statements(&arm.stmts, mask);
            self.land(skip);
        }
        for (k, &id) in results.iter().enumerate() {
            let operands = [cond, arms[0].results[k], arms[1].results[k]].map(|operand| self.reg(operand));
            let to = self.define(id);
            self.vector(self.set.select(self.ty(to)), to, &operands);
        }
    }

    /// Has the instruction that gives `next` write the state `to` instead, if it stands after the loop's `last_exit`
    /// and nothing later needs either. Returns whether it did.
    fn computed_in_place(&mut self, to: Reg, next: Reg, last_exit: usize, mentions: &Mentions) -> bool {
        let Code { body, registers, .. } = &mut self.code;
        let Some(&(first, last)) = mentions.get(&next) else { return false };
        let is_first = first == last && mentions.get(&to).is_none_or(|&(_, needed)| needed <= last);
        if last <= last_exit || registers[to].1 != registers[next].1 {
            return false;
        }
        match &mut body[last] {
            Inst::Vector(_, [written, ..]) if *written == next && is_first => *written = to,
            _ => return false,
        }
        true
    }

    /// Where lanes leave at different times, the loop has a mask of its own and their state stays as they left it.
    fn repeat(&mut self, init: &[Id], body: &Region, results: &[Id], outer_mask: Reg) {
        let diverges = exits(body).any(|cond| self.spreads[cond.index()] == Spread::Varying);
        let mut state = Vec::new();
        for ((&start, &arg), &result) in init.iter().zip(&body.args).zip(results) {
            let reg = self.copied(self.reg(start), self.spreads[arg.index()]);
            (self.regs[arg.index()], self.regs[result.index()]) = (reg, reg);
            state.push(reg);
        }
        let mask = if diverges { self.copied(outer_mask, Spread::Varying) } else { outer_mask };

        // A loop whose lanes trade places needs its own copy of all that varies.
        let (size, mut borrowed) = (body.size().max(1), outer_values(&[body]));
        borrowed.retain(|&id| diverges && self.code.registers[self.reg(id)].1 == Spread::Varying);
        let originals: Vec<Reg> = borrowed.iter().map(|&id| self.reg(id)).collect();
        for &id in &borrowed {
            self.regs[id.index()] = self.copied(self.reg(id), Spread::Varying);
        }
        let traded: Vec<Reg> =
            borrowed.iter().map(|&id| self.reg(id)).chain(state.iter().copied()).chain([mask]).collect();
        self.code.body.extend(diverges.then_some(Inst::Enter((TRADE_COST * traded.len() / size) as u32)));

        let (top, first_register, mut jumps) = (self.code.body.len(), self.code.registers.len(), Vec::new());
        if diverges {
            self.code.body.push(Inst::Compact { mask, trades: traded.len() });
            self.code.body.extend(traded.into_iter().map(Inst::Trade));
        }
        for stmt in &body.stmts {
            match stmt {
                Stmt::While(cond) if diverges => {
                    self.vector(self.set.binary(Binary::And, Ty::Bool), mask, &[mask, self.reg(*cond)]);
                    jumps.push(self.leave_if_none(mask));
                }
                Stmt::While(cond) => jumps.push(self.leave_if_none(self.reg(*cond))),
                _ => self.statements(std::slice::from_ref(stmt), mask),
            }
        }
        debug_assert!(state.is_sorted());
        // The state changes all at once, so a next value that is itself part of the state is saved first.
        let saved = |&next: &Id| match self.reg(next) {
            reg if state.binary_search(&reg).is_ok() => self.copied(reg, self.code.registers[reg].1),
            reg => reg,
        };
        let nexts: Vec<Reg> = body.results.iter().map(saved).collect();
        let last_exit = jumps.last().copied().unwrap_or(top);
        let (mut mentions, mut uses) = (Mentions::new(), HashMap::<Reg, usize>::new());
        for (at, inst) in self.code.body.iter().enumerate().skip(top) {
            inst.map(|reg| mentions.entry(reg).or_insert((at, at)).1 = at);
        }
        nexts.iter().for_each(|&next| *uses.entry(next).or_default() += 1);
        for (&to, &next) in state.iter().zip(&nexts) {
            let is_own = uses[&next] == 1 && next >= first_register;
            match diverges {
                false if is_own && self.computed_in_place(to, next, last_exit, &mentions) => to,
                true => self.vector(self.set.select(self.ty(to)), to, &[mask, next, to]),
                false => self.vector(self.set.copy(self.ty(to)), to, &[next]),
            };
        }
        self.code.body.push(Inst::Jump(top));
        jumps.into_iter().for_each(|jump| self.land(jump));
        if diverges {
            self.code.body.extend(state.into_iter().map(Inst::Restore).chain([Inst::Leave]));
        }
        borrowed.into_iter().zip(originals).for_each(|(id, reg)| self.regs[id.index()] = reg);
    }
}
