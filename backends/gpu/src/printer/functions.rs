//! An entry in C, with the functions that it calls: its [parts](super::parts), and the runs of its [pieces](super::pieces).
//!
//! Those take just the buffers that they name, and read their numbers from the entry's table.

use std::collections::HashSet;

use foldwork_core::internal::ir::{Expr, Function, Id, Math, Stmt, Ty};

use super::parts::{Call, Parts};
use super::pieces::{Cut, Piece, length_of, needs};
use super::source::Source;
use super::stmt::{Body, Role};
use super::{buffer_name, stored, word_name};
use crate::kernel::{Entry, VECTOR_BYTES, Word};
use crate::signature::{Signature, Use};
use crate::{Dialect, Target};

/// The longest run and the shortest part are these fractions of the target's longest function.
const RUNS: usize = 24;
const PARTS: usize = 60;

/// What all the functions of an entry share.
pub struct Program<'a> {
    pub entry: &'a Entry,
    pub signature: Signature,
    pub parts: Parts,
    /// The elementary functions that have a form for [batches](super::batches).
    pub batched: &'a [(Math, Ty)],
    target: &'a Target,
    /// The longest run, if its functions are cut into pieces.
    longest: Option<usize>,
    /// What each part is given after its frame.
    part_arguments: Vec<String>,
}

/// Adds `entry` to the `source`, and gives its arguments.
pub fn print(entry: &Entry, guarded: bool, batched: &[(Math, Ty)], target: &Target, source: &mut Source) -> Signature {
    let parts = Parts::of(&entry.function, target.longest_function / PARTS);
    let length = length_of(&entry.function, &parts)
        + parts.functions.iter().map(|part| length_of(part, &Parts::default())).sum::<usize>();
    let longest = (length > target.longest_function).then_some(target.longest_function / RUNS);
    let signature = Signature::of(entry, guarded, target.max_args, longest.is_some() || !parts.calls.is_empty());
    let mut program = Program { entry, signature, parts, batched, target, longest, part_arguments: Vec::new() };
    program.part_arguments = (0..program.parts.functions.len()).map(|number| program.part(number, source)).collect();

    let (dialect, (args, mut locals)) = (target.dialect, program.arguments());
    for (k, &(ty, len)) in entry.shared.iter().enumerate() {
        let (space, ty) = (dialect.shared_space(), stored(ty));
        locals += &format!("  {space} {ty} shared{k}[{len}] __attribute__((aligned({VECTOR_BYTES})));\n");
    }
    if guarded {
        let start = if entry.has_user_loop() { dialect.is_fault_free() } else { "true" };
        locals += &format!("  bool alive = {start};\n");
    }
    let wait = dialect.wait_for_earlier();
    let (head, body) =
        (dialect.entry_qualifiers(entry.threads, entry.resident), program.body(entry.name, &entry.function, source));
    source.entries += &format!("\n{head} {}({}) {{\n{wait}{locals}{body}}}\n", entry.name, args.join(", "));
    program.signature
}

/// Whether a source, or the PTX of one, has parts or runs. Given the whole of one that spills registers within nested calls, `ptxas` 13.0
/// has made wrong code above its first level of optimisation. Linked units keep to the standard way of calling instead.
pub fn has_long_calls(text: &[u8]) -> bool {
    let text = String::from_utf8_lossy(text);
    text.contains("_part0") || text.contains("_run0")
}

impl Program<'_> {
    fn pointer(&self, used: &Use) -> String {
        format!(
            "{}{}{}*",
            self.target.dialect.global_space(),
            if used.is_written { "" } else { "const " },
            stored(used.ty)
        )
    }

    fn declaration(&self, used: &Use) -> String {
        // A buffer that is both read and written may pass values between threads.
        match used.is_read && used.is_written {
            true => format!("{} {}", self.pointer(used), buffer_name(used.global)),
            false => format!("{} {} {}", self.pointer(used), self.target.dialect.restrict(), buffer_name(used.global)),
        }
    }

    /// The words that are locals, each with its definition. A parameter is read where it is used.
    fn words(&self) -> impl Iterator<Item = (String, String)> {
        let own = self.signature.words.iter().enumerate().filter(|(_, word)| !matches!(word, Word::Param(_)));
        own.map(|(k, &word)| (word_name(word), format!("  u64 {} = table[{k}];\n", word_name(word))))
    }

    /// The declarations of the entry's arguments, and of what it takes from the table and the arena.
    fn arguments(&self) -> (Vec<String>, String) {
        let (signature, space) = (&self.signature, self.target.dialect.global_space());
        let mut args = Vec::from_iter(signature.buffers[..signature.direct].iter().map(|used| self.declaration(used)));
        if !signature.has_table {
            args.extend(signature.words.iter().map(|&word| format!("u64 {}", word_name(word))));
            return (args, String::new());
        }
        args.push(format!("{space}const u64* table"));
        let mut locals: String = self.words().map(|(_, definition)| definition).collect();
        if !signature.packed().is_empty() {
            args.push(format!("{space}u8* arena"));
        }
        for (k, used) in (signature.words.len()..).zip(signature.packed()) {
            let pointer = self.pointer(used);
            locals += &format!("  {pointer} {} = ({pointer})(arena + table[{k}]);\n", buffer_name(used.global));
        }
        (args, locals)
    }

    /// Adds a function with this `body` to the `source`. It takes a `frame` of this type, and then the arguments that this returns.
    fn define(&self, name: &str, frame: &str, body: &str, source: &mut Source) -> String {
        let (dialect, names) =
            (self.target.dialect, HashSet::<&str>::from_iter(body.split(|c: char| !c.is_alphanumeric() && c != '_')));
        let buffers = self.signature.buffers.iter().map(|used| (buffer_name(used.global), self.declaration(used)));
        let shared = self.entry.shared.iter().enumerate();
        let shared = shared.map(|(k, &(ty, _))| {
            (format!("shared{k}"), format!("{}{}* shared{k}", dialect.shared_pointer_space(), stored(ty)))
        });
        let is_named = |(name, _): &(String, String)| names.contains(&name[..]);
        let (given, taken): (String, String) = buffers
            .chain(shared)
            .filter(is_named)
            .map(|(name, declared)| (format!(", {name}"), format!(", {declared}")))
            .unzip();
        let words: String = self.words().filter(is_named).map(|(_, definition)| definition).collect();
        let [before, after] = if names.contains("alive") {
            ["  bool alive = frame->alive;\n", "  frame->alive = alive;\n"]
        } else {
            [""; 2]
        };
        let (space, restrict) = (dialect.global_space(), dialect.restrict());
        let head = format!("void {name}({frame}* {restrict} frame, {space}const u64* {restrict} table{taken})");
        let body = format!("{words}{before}{body}{after}");
        if dialect == Dialect::Cuda {
            let threads = self.entry.threads * self.entry.resident.unwrap_or(1);
            source.apart(&format!("__device__ __noinline__ {head}"), &body, threads);
        } else {
            // PoCL gives a static function that is handed a shared array another copy of it.
            source.common += &format!("\n__attribute__((noinline)) {head} {{\n{body}}}\n");
        }
        format!("table{given}")
    }

    /// The line that calls a function with a `frame`, which passes on whether the thread is alive.
    fn calling(&self, name: &str, frame: &str, arguments: &str) -> String {
        let call = format!("{name}(&{frame}, {arguments});");
        if self.signature.guarded { format!("{frame}.alive = alive; {call} alive = {frame}.alive;") } else { call }
    }

    fn part_name(&self, number: usize) -> String {
        format!("{}_part{number}", self.entry.name)
    }

    /// Adds the part of this `number` to the `source`. Its frame has its arguments and its results.
    fn part(&self, number: usize, source: &mut Source) -> String {
        let (name, part) = (self.part_name(number), &self.parts.functions[number]);
        let lines = |ids: &[Id], line: &dyn Fn(usize, Id, Ty) -> String| -> String {
            ids.iter().enumerate().map(|(k, &id)| line(k, id, part.ty(id))).collect()
        };
        let (args, results) = (&part.body.args, &part.body.results);
        let fields =
            lines(args, &|k, _, ty| format!("{ty} in{k}; ")) + &lines(results, &|k, _, ty| format!("{ty} out{k}; "));
        source.common += &format!("\ntypedef struct {{ {fields}bool alive; }} {name}_frame;\n");
        let body = lines(args, &|k, id, ty| format!("  {ty} {id} = frame->in{k};\n"))
            + &self.body(&name, part, source)
            + &lines(results, &|k, id, _| format!("  frame->out{k} = {id};\n"));
        self.define(&name, &format!("{name}_frame"), &body, source)
    }

    /// The line that makes a call of a part, and assigns its results to `targets`.
    pub fn call(&self, Call { part, args }: &Call, targets: &[Id]) -> String {
        let name = self.part_name(*part);
        let given: String = args.iter().enumerate().map(|(k, id)| format!("call.in{k} = {id}; ")).collect();
        let taken: String = targets.iter().enumerate().map(|(k, id)| format!(" {id} = call.out{k};")).collect();
        format!("  {name}_frame call; {given}{}{taken}", self.calling(&name, "call", &self.part_arguments[*part]))
    }

    /// The statements of the entry's `function` or of a part's. Any runs are added to the `source`.
    fn body(&self, name: &str, function: &Function, source: &mut Source) -> String {
        let Some(longest) = self.longest.filter(|&longest| length_of(function, &self.parts) > longest) else {
            let is_whole = self.longest.is_none() && std::ptr::eq(function, &self.entry.function);
            return Body::print(function, if is_whole { Role::Entry(self) } else { Role::Within(self) }, self.target);
        };
        let cut = Cut::new(function, &self.parts, longest);
        let fields: String = cut.counts.iter().map(|(ty, count)| format!("{ty} {ty}s[{count}]; ")).collect();
        source.common += &format!("\ntypedef struct {{ {fields}bool alive; }} {name}_slots;\n");
        let mut outline = Outline {
            program: self,
            name,
            function,
            cut: &cut,
            source,
            runs: 0,
            text: format!("  {name}_slots slots;\n"),
        };
        let (args, results) = (&function.body.args, &function.body.results);
        for &arg in args.iter().filter(|arg| cut.slots.contains_key(arg)) {
            outline.line(&format!("{} = {arg};", outline.value(arg)));
        }
        outline.pieces(&cut.pieces);
        let mut known = HashSet::<&Id>::from_iter(args);
        for &id in results.iter().filter(|id| known.insert(id)) {
            outline.line(&format!("{} {id} = {};", function.ty(id), outline.value(id)));
        }
        outline.text
    }
}

/// What is left of a function that is cut into pieces: its long branches and loops, and the calls of its runs.
struct Outline<'a> {
    program: &'a Program<'a>,
    name: &'a str,
    function: &'a Function,
    cut: &'a Cut<'a>,
    source: &'a mut Source,
    runs: usize,
    text: String,
}

impl Outline<'_> {
    fn line(&mut self, line: &str) {
        self.text.extend(["  ", line, "\n"]);
    }

    fn printer(&self) -> Body<'_> {
        Body::new(self.function, Role::Within(self.program), self.program.target)
    }

    fn slot(&self, id: Id) -> String {
        format!("{}s[{}]", self.function.ty(id), self.cut.slots[&id])
    }

    fn value(&self, id: Id) -> String {
        match self.cut.numbers.get(&id) {
            Some(&&Stmt::Let { expr: number @ (Expr::Const(..) | Expr::Param(..)), .. }) => {
                self.printer().expression(number, false)
            }
            _ => format!("slots.{}", self.slot(id)),
        }
    }

    /// Gives each of `targets` that is ever needed the matching one of `values`, all at once.
    fn assign(&mut self, targets: &[Id], values: &[Id]) {
        let assigned = HashSet::<&Id>::from_iter(targets);
        let (mut saves, mut stores) = (String::new(), String::new());
        for (&target, &value) in
            targets.iter().zip(values).filter(|&(target, value)| target != value && self.cut.slots.contains_key(target))
        {
            let mut new = self.value(value);
            if assigned.contains(&value) {
                saves += &format!("{} next_{target} = {new}; ", self.function.ty(value));
                new = format!("next_{target}");
            }
            stores += &format!("{} = {new}; ", self.value(target));
        }
        self.line(&format!("{{ {saves}{stores}}}"));
    }

    fn run(&mut self, stmts: &[Stmt]) {
        let (mut body, mut defined) = (self.printer(), HashSet::new());
        for stmt in
            stmts.iter().filter(|stmt| !matches!(stmt, Stmt::Let { id, .. } if self.cut.numbers.contains_key(id)))
        {
            for id in needs(stmt).filter(|&id| defined.insert(id)) {
                match self.cut.numbers.get(&id) {
                    Some(number) => body.statement(number),
                    None => body.line(&format!("{} {id} = frame->{};", self.function.ty(id), self.slot(id))),
                }
            }
            body.statement(stmt);
            defined.extend(stmt.results());
            for id in stmt.results().into_iter().filter(|id| self.cut.slots.contains_key(id)) {
                body.line(&format!("frame->{} = {id};", self.slot(id)));
            }
        }
        let (name, text) = (format!("{}_run{}", self.name, self.runs), body.finish());
        let arguments = self.program.define(&name, &format!("{}_slots", self.name), &text, self.source);
        self.line(&self.program.calling(&name, "slots", &arguments));
        self.runs += 1;
    }

    fn pieces(&mut self, pieces: &[Piece]) {
        for piece in pieces {
            match piece {
                Piece::Run(stmts) => self.run(stmts),
                Piece::Own(Stmt::If { cond, then, otherwise, results }, arms) => {
                    for (opening, arm, pieces) in [
                        (&format!("if ({}) {{", self.value(*cond))[..], then, &arms[0]),
                        ("} else {", otherwise, &arms[1]),
                    ] {
                        self.line(opening);
                        self.pieces(pieces);
                        self.assign(results, &arm.results);
                    }
                    self.line("}");
                }
                Piece::Own(Stmt::Loop { init, body, results }, inner) => {
                    self.assign(&body.args, init);
                    self.line(self.printer().opening(body));
                    self.pieces(&inner[0]);
                    self.assign(&body.args, &body.results);
                    self.line("}");
                    self.assign(results, &body.args);
                }
                Piece::Own(exit, _) => self.line(&format!("if (!({})) break;", self.value(exit.operands()[0]))),
            }
        }
    }
}
