//! Cuts a function that is too long to compile into *runs* of statements, each of which is printed as a function of its own.
//!
//! A compiler's time grows as the square of a function's length, or worse. The values that pass between runs lie in *slots* of the
//! thread's own memory, where a compiler would have spilt most of them anyway. Slots are allocated by a linear scan.

use std::collections::{BTreeMap, HashMap};

use foldwork_core::internal::ir::{Expr, Function, Id, Region, Stmt, Ty, outer_values};

use super::parts::{Numbers, Parts, numbers};

pub enum Piece<'a> {
    Run(&'a [Stmt]),
    /// A `While`, or a branch or a loop that is too long for a run, with the pieces of each of its regions.
    Own(&'a Stmt, Vec<Vec<Piece<'a>>>),
}

/// About how many lines `stmt` takes.
fn length(stmt: &Stmt, parts: &Parts, numbers: &Numbers) -> usize {
    let of_region = |region: &Region| match parts.calls.get(&std::ptr::from_ref(region)) {
        Some(call) => call.args.len() + region.results.len(),
        None => region.results.len() + region.stmts.iter().map(|stmt| length(stmt, parts, numbers)).sum::<usize>(),
    };
    match stmt {
        // A compiler asks of each pair of these whether they overlap.
        Stmt::Let { expr: Expr::Store { .. } | Expr::Write { .. }, .. } => 4,
        Stmt::Let { id, .. } => usize::from(!numbers.contains_key(id)),
        _ => 1 + stmt.regions().map(of_region).sum::<usize>(),
    }
}

/// About how many lines `function` takes, without its `parts`.
pub fn length_of(function: &Function, parts: &Parts) -> usize {
    let numbers = numbers(function);
    function.body.stmts.iter().map(|stmt| length(stmt, parts, &numbers)).sum()
}

/// The values that `stmt` takes from before it, also within its regions.
pub fn needs(stmt: &Stmt) -> impl Iterator<Item = Id> {
    stmt.operands().into_iter().chain(outer_values(&Vec::from_iter(stmt.regions())))
}

pub struct Cut<'a> {
    pub pieces: Vec<Piece<'a>>,
    /// They need no slot, since any run can define them.
    pub numbers: Numbers<'a>,
    /// The slot of each value that passes between pieces, among those of its type, and how many each type has.
    pub slots: HashMap<Id, usize>,
    pub counts: BTreeMap<Ty, usize>,
}

impl<'a> Cut<'a> {
    /// With runs of up to about this length.
    pub fn new(function: &'a Function, parts: &Parts, longest: usize) -> Self {
        let numbers = numbers(function);
        let pieces = cut(&function.body, &|stmt| length(stmt, parts, &numbers), parts, longest);
        let mut spans = Spans::default();
        spans.define(&function.body.args);
        spans.visit(&pieces);
        spans.need(function.body.results.iter().copied());

        let crosses = |&(id, [first, last]): &(Id, [usize; 2])| last > first && !numbers.contains_key(&id);
        let starts_and_ends =
            spans.of.into_iter().filter(crosses).flat_map(|(id, [first, last])| [(first, false, id), (last, true, id)]);
        let mut events = Vec::from_iter(starts_and_ends);
        events.sort_unstable();
        let (mut slots, mut counts, mut free) = (HashMap::new(), BTreeMap::new(), HashMap::<Ty, Vec<usize>>::new());
        for (_, is_end, id) in events {
            let (free, count) = (free.entry(function.ty(id)).or_default(), counts.entry(function.ty(id)).or_insert(0));
            if is_end {
                free.push(slots[&id]);
            } else {
                slots.insert(id, free.pop().unwrap_or(*count));
                *count = (slots[&id] + 1).max(*count);
            }
        }
        Self { pieces, numbers, slots, counts }
    }
}

fn cut<'a>(region: &'a Region, length: &dyn Fn(&Stmt) -> usize, parts: &Parts, longest: usize) -> Vec<Piece<'a>> {
    let (mut pieces, mut start, mut filled) = (Vec::new(), 0, 0);
    for (k, stmt) in region.stmts.iter().enumerate() {
        let (own, is_call) = (length(stmt), |region| parts.calls.contains_key(&std::ptr::from_ref(region)));
        let stands_alone = matches!(stmt, Stmt::While(_))
            || (own > longest && stmt.regions().next().is_some() && !stmt.regions().any(is_call));
        if stands_alone || filled + own > longest {
            pieces.extend((filled > 0).then(|| Piece::Run(&region.stmts[start..k])));
            (start, filled) = (k, 0);
        }
        if stands_alone {
            pieces.push(Piece::Own(stmt, stmt.regions().map(|inner| cut(inner, length, parts, longest)).collect()));
            start = k + 1;
        } else {
            filled += own;
        }
    }
    pieces.extend((filled > 0).then(|| Piece::Run(&region.stmts[start..])));
    pieces
}

/// When each value is defined and when it is last needed, by a clock that ticks between pieces.
#[derive(Default)]
struct Spans {
    of: HashMap<Id, [usize; 2]>,
    clock: usize,
    /// For each loop that is open, when it began, and what it needs from before that.
    loops: Vec<(usize, Vec<Id>)>,
}

impl Spans {
    fn define(&mut self, ids: &[Id]) {
        self.of.extend(ids.iter().map(|&id| (id, [self.clock; 2])));
    }

    fn need(&mut self, ids: impl IntoIterator<Item = Id>) {
        self.clock += 1;
        ids.into_iter().for_each(|id| self.need_now(id));
    }

    fn need_now(&mut self, id: Id) {
        let Some([first, last]) = self.of.get_mut(&id) else { return };
        *last = self.clock;
        self.loops.iter_mut().find(|(start, _)| *first <= *start).into_iter().for_each(|(_, needed)| needed.push(id));
    }

    fn visit(&mut self, pieces: &[Piece]) {
        for piece in pieces {
            match piece {
                Piece::Run(stmts) => {
                    self.clock += 1;
                    for stmt in *stmts {
                        needs(stmt).for_each(|id| self.need_now(id));
                        self.define(&stmt.results());
                    }
                }
                Piece::Own(Stmt::Loop { init, body, results }, inner) => {
                    self.need(init.iter().copied());
                    self.define(&body.args);
                    self.loops.push((self.clock, body.args.clone()));
                    self.visit(&inner[0]);
                    self.need(body.results.iter().copied());
                    let (_, needed) = self.loops.pop().expect("it is open");
                    self.need(needed);
                    self.define(results);
                }
                Piece::Own(stmt, arms) => {
                    self.need(stmt.operands());
                    self.define(&stmt.results());
                    for (arm, pieces) in stmt.regions().zip(arms) {
                        self.visit(pieces);
                        self.need(arm.results.iter().copied().chain(stmt.results()));
                    }
                }
            }
        }
    }
}
