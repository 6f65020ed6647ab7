//! Statements in C.

use std::collections::{HashMap, HashSet};

use foldwork_core::internal::ir::{Binary, Expr, Function, Id, Math, Region, Stmt, Ty};

use super::batches::{self, Step};
use super::functions::Program;
use super::walks::Walks;
use super::{buffer_name, helper_name, word_name};
use crate::kernel::{Column, Effect, Entry, Order, Space, has_effects};
use crate::{Dialect, Target};

pub const LANES: [char; 4] = ['x', 'y', 'z', 'w'];
const MULTIPLY_TILES: &str =
    "mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};";

fn has_checks(region: &Region) -> bool {
    let mut found = false;
    region.each_expr(|_, expr| found |= matches!(expr, Expr::Check { .. }));
    found
}

/// What a function is.
#[derive(Clone, Copy)]
pub enum Role<'a> {
    /// The whole of an entry.
    Entry(&'a Program<'a>),
    /// One of its parts or runs.
    Within(&'a Program<'a>),
    /// An elementary function, whose divisions may all be `moderate_quotient`s.
    Helper { is_moderate: bool },
}

/// The body of a function, as it is being printed.
pub struct Body<'a> {
    pub function: &'a Function,
    pub dialect: Dialect,
    pub is_nvidia: bool,
    pub is_gpu: bool,
    pub is_moderate: bool,
    /// `None` for an elementary function, which has neither effects nor checks.
    pub program: Option<&'a Program<'a>>,
    guarded: bool,
    batched: &'a [(Math, Ty)],
    /// The expression of each value printed so far, and whether it is marked as approximate.
    definitions: HashMap<Id, (Expr, bool)>,
    pub walks: Walks,
    /// The reads that wait in their vectors, each with the line that defines it.
    pub unpicked: Vec<(Id, String)>,
    text: String,
    depth: usize,
}

impl<'a> Body<'a> {
    pub fn new(function: &'a Function, role: Role<'a>, target: &Target) -> Self {
        let Target { dialect, is_nvidia, is_gpu, .. } = *target;
        let (program, walks, is_moderate) = match role {
            Role::Entry(program) => (Some(program), Walks::of(program.entry), false),
            Role::Within(program) => (Some(program), Walks::default(), false),
            Role::Helper { is_moderate } => (None, Walks::default(), is_moderate),
        };
        let guarded = program.is_some_and(|program| program.signature.guarded);
        let batched = if let Role::Entry(program) = role { program.batched } else { &[] };
        let (definitions, unpicked, text) = Default::default();
        Self {
            function,
            dialect,
            is_nvidia,
            is_gpu,
            is_moderate,
            program,
            guarded,
            batched,
            definitions,
            walks,
            unpicked,
            text,
            depth: 1,
        }
    }

    pub fn print(function: &'a Function, role: Role<'a>, target: &Target) -> String {
        let mut body = Self::new(function, role, target);
        body.open_outputs();
        body.statements(&function.body);
        body.close_outputs();
        body.finish()
    }

    pub fn finish(self) -> String {
        self.text
    }

    fn entry(&self) -> &'a Entry {
        self.program.expect("only entries have effects and scratch arrays").entry
    }

    pub fn ty(&self, id: Id) -> Ty {
        self.function.ty(id)
    }

    pub fn definition(&self, id: Id) -> Option<(Expr, bool)> {
        self.definitions.get(&id).copied()
    }

    pub fn line(&mut self, line: &str) {
        self.text.extend(std::iter::repeat_n("  ", self.depth).chain([line, "\n"]));
    }

    fn define(&mut self, id: Id, value: impl std::fmt::Display) {
        self.line(&format!("{} {id} = {value};", self.ty(id)));
    }

    /// Prints `region` one level deeper, and then assigns its results to `targets`, all at once.
    fn block(&mut self, region: &Region, targets: &[Id]) {
        if let Some(program) = self.program
            && let Some(call) = program.parts.calls.get(&std::ptr::from_ref(region))
        {
            return self.line(&program.call(call, targets));
        }
        self.depth += 1;
        self.statements(region);
        let mut values: Vec<String> = region.results.iter().map(Id::to_string).collect();
        let assigned: HashSet<&Id> = targets.iter().collect();
        for ((value, &id), target) in values.iter_mut().zip(&region.results).zip(targets) {
            if assigned.contains(&id) {
                self.line(&format!("{} next_{target} = {id};", self.ty(id)));
                *value = format!("next_{target}");
            }
        }
        targets.iter().zip(values).for_each(|(target, value)| self.line(&format!("{target} = {value};")));
        self.depth -= 1;
    }

    fn statements(&mut self, region: &Region) {
        for step in batches::steps(region, self.function, self.batched) {
            match step {
                Step::One(stmt) => self.statement(stmt),
                Step::Batch(op, calls) => self.batch(op, &calls),
            }
        }
        self.pick();
    }

    fn batch(&mut self, op: Math, calls: &[[Id; 2]]) {
        self.pick();
        let (first, args) = (calls[0][0], Vec::from_iter(calls.iter().map(|[_, arg]| arg.to_string())));
        let name = helper_name(op, self.ty(first));
        self.line(&format!("{name}_results {first}s = {name}_batch({});", args.join(", ")));
        calls.iter().enumerate().for_each(|(k, &[id, _])| self.define(id, format!("{first}s.of[{k}]")));
    }

    /// The line that opens the loop with this `body`.
    pub fn opening(&self, body: &Region) -> &'static str {
        match self.guarded && !has_effects(body) {
            true if has_checks(body) => "while (alive) {",
            // A compiler unrolls only the plain form.
            true => "if (alive) for (;;) {",
            false => "for (;;) {",
        }
    }

    pub fn statement(&mut self, stmt: &Stmt) {
        if !matches!(stmt, Stmt::Let { .. }) {
            self.pick();
        }
        match stmt {
            &Stmt::Let { id, expr, fast } => {
                if !self.through_vector(id, expr) {
                    self.define(id, self.expression(expr, fast));
                }
                if let Expr::Check { ok, site, .. } = expr {
                    let swap = self.dialect.compare_and_swap();
                    self.line(&format!(
                        "if (!{ok}) {{ alive = false; {swap}(faults, 0U, (u32)first_code + {site}U); }}"
                    ));
                }
                self.definitions.insert(id, (expr, fast));
            }
            Stmt::If { cond, then, otherwise, results } => {
                results.iter().for_each(|&id| self.line(&format!("{} {id};", self.ty(id))));
                self.line(&format!("if ({cond}) {{"));
                self.block(then, results);
                if **otherwise != Region::default() {
                    self.line("} else {");
                    self.block(otherwise, results);
                }
                self.line("}");
            }
            Stmt::Loop { init, body, results } => {
                body.args.iter().zip(init).for_each(|(&state, start)| self.define(state, start));
                self.open_reads(body);
                self.line(self.opening(body));
                self.block(body, &body.args);
                self.line("}");
                results.iter().zip(&body.args).for_each(|(&result, state)| self.define(result, state));
            }
            Stmt::While(cond) => self.line(&format!("if (!{cond}) break;")),
            Stmt::Custom { .. } => unreachable!("custom rules are inlined"),
            Stmt::Effect { op, args, results } => {
                let effect = self.entry().effects[*op as usize];
                self.effect(effect, args, &results.iter().map(|&(id, _)| id).collect::<Vec<_>>());
            }
        }
    }

    /// The name of `column`, and the address space of a pointer to it.
    fn array(&self, column: Column) -> (String, &'static str) {
        match column.space {
            Space::Global(global) => (buffer_name(global), self.dialect.global_space()),
            Space::Shared(k) => (format!("shared{k}"), self.dialect.shared_pointer_space()),
        }
    }

    /// An integer as a sum of values and a constant, looking through at most `depth` additions.
    fn terms(&self, id: Id, depth: u32) -> (Vec<String>, u64) {
        match self.definition(id) {
            Some((Expr::Const(_, word), _)) => (Vec::new(), word),
            Some((Expr::Binary(Binary::Add, a, b), _)) if depth > 0 && self.ty(id).size() >= 4 => {
                let [(left, a), (right, b)] = [a, b].map(|id| self.terms(id, depth - 1));
                ([left, right].concat(), a.wrapping_add(b))
            }
            _ => (vec![id.to_string()], 0),
        }
    }

    /// The `lanes` cells of `column` from `index` on, as something to read or assign.
    fn cells(&self, column: Column, index: Id, lanes: usize, qualifier: &str) -> String {
        let (name, space) = self.array(column);
        let index = match (column.space, self.terms(index, 4)) {
            // An unsigned sum might wrap, so the compiler would not make its constant part of the instruction.
            (Space::Shared(_), (terms, offset @ 0..0x10_0000)) if !terms.is_empty() => {
                format!("((i32)({}) + {offset})", terms.join(" + "))
            }
            _ => index.to_string(),
        };
        match lanes {
            1 => format!("{name}[{index}]"),
            _ => format!("*({space}{qualifier}{}*)({name} + {index})", self.dialect.vector_type(column.ty, lanes)),
        }
    }

    /// A cell of a scratch array, as something to read or assign.
    pub fn scratch_cell(&self, buffer: u32, index: Id) -> String {
        self.cells(self.entry().scratch[buffer as usize], index, 1, "")
    }

    fn effect(&mut self, effect: Effect, args: &[Id], results: &[Id]) {
        match (effect, args, results) {
            (Effect::ThreadId, ..) => self.define(results[0], self.dialect.thread_id()),
            (Effect::GroupId, ..) => self.define(results[0], self.dialect.group_id()),
            (Effect::GroupNumber(order), ..) => {
                let rest = if order == Order::Straight { "^ direction" } else { "* group_step % groups" };
                self.define(results[0], format!("(first_group + (u64){}) {rest}", self.dialect.group_id()));
            }
            (Effect::Word(word), ..) => self.define(results[0], word_name(word)),
            (Effect::Barrier, ..) => self.line(&format!("{};", self.dialect.barrier())),
            (Effect::WarpBarrier, ..) => self.line(&format!("{};", self.dialect.warp_barrier())),
            (Effect::Shuffle, ..) => self.define(results[0], format!("__shfl_sync(~0U, {}, {})", args[0], args[1])),
            (Effect::Vote, ..) => self.define(results[0], format!("__ballot_sync(~0U, {})", args[0])),
            (Effect::MultiplyTiles, ..) => {
                results.iter().zip(&args[3..]).for_each(|(&result, sum)| self.define(result, sum));
                let list = |ids: &[Id], kind: &str| {
                    Vec::from_iter(ids.iter().map(|id| format!("\"{kind}\"({id})"))).join(", ")
                };
                self.line(&format!(
                    "asm volatile(\"{MULTIPLY_TILES}\" : {} : {});",
                    list(results, "+d"),
                    list(&args[..3], "d")
                ));
            }
            (Effect::IsAlive, ..) => self.define(results[0], if self.guarded { "alive" } else { "true" }),
            (Effect::Poll(column), ..) => {
                self.define(results[0], format!("((volatile {}*){})[{}]", column.ty, self.array(column).0, args[0]));
            }
            (Effect::Publish(column), ..) => {
                self.line(&format!("((volatile {}*){})[{}] = {};", column.ty, self.array(column).0, args[0], args[1]));
            }
            (Effect::Atomic(column, op), ..) => {
                let ((function, qualifier), (name, space)) = (self.dialect.atomic(op), self.array(column));
                let (word, value) = (args[0], args[1]);
                self.define(
                    results[0],
                    format!("{function}(({qualifier}{space}{}*){name} + {word}, {value})", self.ty(value)),
                );
            }
            (Effect::Claim(column), ..) => {
                self.line(&format!(
                    "{}({} + {}, 0U, {});",
                    self.dialect.compare_and_swap(),
                    self.array(column).0,
                    args[0],
                    args[1]
                ));
            }
            (Effect::LoadWord(column), ..) => {
                let (name, space) = self.array(column);
                self.define(results[0], format!("((const {space}u32*){name})[{}]", args[0]));
            }
            (Effect::Load(column), _, &[result]) => self.define(result, self.cells(column, args[0], 1, "")),
            (Effect::Load(column), ..) => {
                let (ty, vector) = (self.dialect.vector_type(column.ty, results.len()), format!("{}s", results[0]));
                self.line(&format!("{ty} {vector} = {};", self.cells(column, args[0], results.len(), "const ")));
                results.iter().zip(LANES).for_each(|(&result, lane)| self.define(result, format!("{vector}.{lane}")));
            }
            (Effect::Store(column), &[index, value], _) => {
                self.line(&format!("{} = {value};", self.cells(column, index, 1, "")))
            }
            (Effect::Store(column), ..) => {
                let values = &args[1..];
                let lanes: String =
                    values.iter().zip(LANES).map(|(value, lane)| format!("v.{lane} = {value}; ")).collect();
                let (ty, (name, space)) = (self.dialect.vector_type(column.ty, values.len()), self.array(column));
                let cells = match column.space {
                    // NVRTC splits a store whose address it cannot prove to be aligned.
                    Space::Global(_) => format!("(({space}{ty}*){name})[{} / {}]", args[0], values.len()),
                    Space::Shared(_) => self.cells(column, args[0], values.len(), ""),
                };
                self.line(&format!("{{ {ty} v; {lanes}{cells} = v; }}"));
            }
        }
    }
}
