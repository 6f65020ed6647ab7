//! The one C printer, for CUDA C and OpenCL C. All the kernel text that there is comes from here.

mod batches;
mod dialect;
mod expr;
mod functions;
mod parts;
mod pieces;
mod source;
mod stmt;
mod vectors;
mod walks;

use std::collections::BTreeSet;

use foldwork_core::internal::ir::{Expr, Function, Math, Stmt, Ty, Unary};
pub use functions::has_long_calls;
use source::Source;
pub use source::units;
use stmt::{Body, Role};

use crate::Target;
use crate::kernel::{Entry, Global, Word};
use crate::signature::Signature;

/// An elementary function is inlined up to once for this many statements of the target's longest function, which keeps compiles
/// short, and loops within the instruction cache.
const STATEMENTS_PER_CALL: usize = 1000;

/// The source of `entries`, and the arguments of each.
pub fn print(entries: &[Entry], guarded: bool, target: &Target) -> (String, Vec<Signature>) {
    let dialect = target.dialect;
    let uses_f64 = entries.iter().any(|entry| entry.function.types.contains(&Ty::F64));
    let mut source = dialect.prelude(uses_f64, target.is_nvidia);

    let mut has_fast_roots = false;
    for entry in entries {
        entry.function.body.walk(&mut |stmt| {
            has_fast_roots |= matches!(stmt, Stmt::Let { expr: Expr::Unary(Unary::Sqrt, _), fast: true, .. });
        });
    }
    source.extend(has_fast_roots.then(|| dialect.fast_prelude(target.is_nvidia)));
    let mut helpers = Vec::new();
    entries.iter().for_each(|entry| find_helpers(&entry.function, &mut helpers));
    let functions = entries.iter().map(|entry| &entry.function).chain(helpers.iter().map(|helper| &helper.definition));
    let truncations = if target.is_nvidia { find_truncations(functions) } else { BTreeSet::new() };
    source.extend(truncations.into_iter().map(|(from, to)| dialect.truncation(from, to)));
    let is_moderate = |helper: &Helper| target.is_nvidia && helper.ty == Ty::F32 && helper.op.divides_moderately();
    source.extend(helpers.iter().any(is_moderate).then(|| dialect.moderate_quotient()));
    let mut batched = Vec::new();
    for helper @ Helper { op, ty, definition, calls } in &helpers {
        let (name, is_frequent) = (helper_name(*op, *ty), *calls > target.longest_function / STATEMENTS_PER_CALL);
        let define = |head: String, function: &Function, end: String| {
            let qualifiers = dialect.helper_qualifiers(!op.is_rare() && !is_frequent);
            let args = Vec::from_iter(function.body.args.iter().map(|arg| format!("{ty} {arg}"))).join(", ");
            let body = Body::print(function, Role::Helper { is_moderate: is_moderate(helper) }, target);
            format!("\n{qualifiers} {head}({args}) {{\n{body}  {end};\n}}\n")
        };
        source += &define(format!("{ty} {name}"), definition, format!("return {}", definition.body.results[0]));
        if is_frequent && let Some(wide) = batches::interleaved(definition) {
            let results = Vec::from_iter(wide.body.results.iter().map(ToString::to_string)).join(", ");
            source += &format!("\ntypedef struct {{ {ty} of[{}]; }} {name}_results;", batches::WIDTH);
            let end = format!("{name}_results all = {{{{{results}}}}}; return all");
            source += &define(format!("{name}_results {name}_batch"), &wide, end);
            batched.push((*op, *ty));
        }
    }

    let mut source = Source::new(source);
    let signatures =
        entries.iter().map(|entry| functions::print(entry, guarded, &batched, target, &mut source)).collect();
    (source.finish(), signatures)
}

/// An elementary function that a kernel calls.
struct Helper {
    op: Math,
    ty: Ty,
    definition: Function,
    calls: usize,
}

/// Lists what `function` calls, callees first.
fn find_helpers(function: &Function, helpers: &mut Vec<Helper>) {
    function.body.each_expr(|id, expr| {
        let (Expr::Math(op, ..), ty) = (expr, function.ty(id)) else { return };
        if let Some(helper) = helpers.iter_mut().find(|helper| (helper.op, helper.ty) == (op, ty)) {
            return helper.calls += 1;
        }
        let definition = op.definition(ty);
        find_helpers(&definition, helpers);
        helpers.push(Helper { op, ty, definition, calls: 1 });
    });
}

/// The casts that `functions` make from a float to an integer of 32 or 64 bits.
fn find_truncations<'a>(functions: impl Iterator<Item = &'a Function>) -> BTreeSet<(Ty, Ty)> {
    let mut found = BTreeSet::new();
    for function in functions {
        function.body.each_expr(|_, expr| {
            if let Expr::Cast(to, a) = expr
                && function.ty(a).is_float()
                && to.is_integer()
                && to.size() >= 4
            {
                found.insert((function.ty(a), to));
            }
        });
    }
    found
}

/// The type in which a value lies in memory.
fn stored(ty: Ty) -> Ty {
    if ty == Ty::Bool { Ty::U8 } else { ty }
}

fn helper_name(op: Math, ty: Ty) -> String {
    format!("{op:?}_{ty}").to_lowercase()
}

fn buffer_name(global: Global) -> String {
    match global {
        Global::Input(k) => format!("input{k}"),
        Global::Output(k) => format!("output{k}"),
        Global::Temporary(table, k) => format!("temporary{table}_{k}"),
        Global::Scratch(k) => format!("scratch{k}"),
        Global::Faults => "faults".into(),
    }
}

fn word_name(word: Word) -> String {
    match word {
        Word::Param(k) => format!("param{k}"),
        Word::Literal(bits) => format!("literal_{bits:x}"),
        Word::Given(k) => format!("word{k}"),
        Word::FirstGroup => "first_group".into(),
        Word::Direction => "direction".into(),
        Word::Groups => "groups".into(),
        Word::GroupStep => "group_step".into(),
        Word::FirstCode => "first_code".into(),
    }
}
