//! Builds functions, numbering values per scope and folding literals as it goes.
//!
//! Every rewrite here is exact. Parameters are never folded or merged by value.

use std::cell::Cell;

use rustc_hash::FxHashMap;

use super::interpret::evaluate;
use super::{Binary, Compare, Expr, Function, Id, Region, Stmt, Ty};

/// An expression and its mark in two words, which are far quicker to hash and compare. Every warm call pays for that.
type Key = (u64, u64);

/// What touches memory has no key, since a write may come between two that look alike. A `Set` is too long for one.
#[inline]
fn key(expr: Expr, fast: bool) -> Option<Key> {
    let pair = |a: u32, b: u32| u64::from(a) << 32 | u64::from(b);
    let (tag, detail, first, rest) = match expr {
        Expr::Const(ty, word) => (0, ty as u32, 0, word),
        Expr::Param(ty, position) => (1, ty as u32, position, 0),
        Expr::Unary(op, a) => (2, op as u32, a.0, 0),
        Expr::Binary(op, a, b) => (3, op as u32, a.0, b.0.into()),
        Expr::Compare(op, a, b) => (4, op as u32, a.0, b.0.into()),
        Expr::MulAdd(a, b, c) => (5, 0, a.0, pair(b.0, c.0)),
        Expr::Select(c, a, b) => (6, 0, c.0, pair(a.0, b.0)),
        Expr::Cast(ty, a) => (7, ty as u32, a.0, 0),
        Expr::Bitcast(ty, a) => (8, ty as u32, a.0, 0),
        Expr::Math(op, a, b) => (9, op as u32, a.0, b.0.into()),
        Expr::Read { ty, array, column, index } => (10, ty as u32, index.0, pair(array, column)),
        Expr::Check { ok, value, site } => (11, 0, ok.0, pair(value.0, site)),
        Expr::After(a, b) => (12, 0, a.0, b.0.into()),
        Expr::Fill { len, value } => (13, 0, value.0, len.into()),
        Expr::Get { array, index } => (14, 0, array.0, index.0.into()),
        Expr::Write { .. } | Expr::Set { .. } | Expr::Load { .. } | Expr::Store { .. } => return None,
    };
    Some((pair(tag << 16 | detail << 1 | u32::from(fast), first), rest))
}

/// The most regions that lie within one another in `stmts`.
fn depth(stmts: &[Stmt]) -> usize {
    let of = |stmt: &Stmt| match stmt {
        Stmt::If { then, otherwise, .. } => 1 + depth(&then.stmts).max(depth(&otherwise.stmts)),
        Stmt::Loop { body, .. } | Stmt::Custom { body, .. } => 1 + depth(&body.stmts),
        Stmt::Let { .. } | Stmt::While(_) | Stmt::Effect { .. } => 0,
    };
    stmts.iter().map(of).max().unwrap_or(0)
}

/// The greatest tables that a thread keeps. Larger ones would take too long to clear for a small function.
const MAX_SPARE: usize = 1 << 13;

/// 2^64 over the golden ratio.
const MIXER: u64 = 0x9e37_79b9_7f4a_7c15;

type Tables = (FxHashMap<Key, Id>, Vec<Option<Expr>>, Vec<bool>);

thread_local! {
    /// The emptied tables of an earlier builder, and the lists of a function that was [recycled](Function::recycle). New ones
    /// would cost every warm call their growth and their page faults.
    static SPARE: Cell<Tables> = Cell::default();
    static LISTS: Cell<(Vec<Ty>, Vec<Stmt>, Vec<Id>)> = Cell::default();
}

impl Function {
    /// Leaves the function's memory to the next [`Builder::for_a_trace`] on this thread.
    pub(crate) fn recycle(self) {
        let Self { mut types, body: Region { mut stmts, mut args, .. } } = self;
        if types.len() <= MAX_SPARE {
            types.clear();
            stmts.clear();
            args.clear();
            _ = LISTS.try_with(|lists| lists.set((types, stmts, args)));
        }
    }
}

/// A function under construction, with a stack of open regions.
pub struct Builder {
    types: Vec<Ty>,
    definitions: Vec<Option<Expr>>,
    /// The latest value of each expression. It serves only while it is in scope.
    known: FxHashMap<Key, Id>,
    is_in_scope: Vec<bool>,
    current: Region,
    enclosing: Vec<Region>,
    deepest: usize,
    fingerprint: u64,
}

impl Default for Builder {
    fn default() -> Self {
        let (known, definitions, is_in_scope) = SPARE.try_with(Cell::take).unwrap_or_default();
        let (types, current, enclosing) = Default::default();
        Self { types, definitions, known, is_in_scope, current, enclosing, deepest: 0, fingerprint: 0 }
    }
}

impl Builder {
    /// A builder whose function is most likely known already, and will be recycled.
    pub(crate) fn for_a_trace() -> Self {
        let mut builder = Self::default();
        (builder.types, builder.current.stmts, builder.current.args) = LISTS.try_with(Cell::take).unwrap_or_default();
        builder
    }

    /// A hash of the expressions so far.
    pub(crate) fn fingerprint(&self) -> u64 {
        self.fingerprint
    }

    pub fn ty(&self, id: Id) -> Ty {
        self.types[id.index()]
    }

    /// The expression that defines `id`, unless it is an argument or the result of a region.
    pub fn definition(&self, id: Id) -> Option<Expr> {
        self.definitions[id.index()]
    }

    /// The word of `id`, if it is baked.
    pub fn literal(&self, id: Id) -> Option<u64> {
        match self.definition(id) {
            Some(Expr::Const(_, word)) => Some(word),
            _ => None,
        }
    }

    /// The word of `id`, if a few operations give it from literals and these `params`, as they do an index of the host's.
    pub(crate) fn host_value(&self, id: Id, params: &[u64]) -> Option<u64> {
        const MAX_VISITS: u32 = 256;
        fn visit(builder: &Builder, id: Id, params: &[u64], visits: &mut u32) -> Option<u64> {
            *visits = visits.checked_sub(1)?;
            let expr = match builder.definition(id)? {
                Expr::Param(_, position) => return params.get(position as usize).copied(),
                Expr::Check { value, .. } => return visit(builder, value, params, visits),
                expr => expr,
            };
            let words = expr.operands().into_iter().map(|id| Some((id, visit(builder, id, params, visits)?)));
            let words = words.collect::<Option<FxHashMap<Id, u64>>>()?;
            evaluate(expr, &builder.types, |id| words[&id])
        }
        visit(self, id, params, &mut { MAX_VISITS })
    }

    /// Whether the region that defines `id` is still open.
    pub fn is_in_scope(&self, id: Id) -> bool {
        self.is_in_scope[id.index()]
    }

    /// Whether no region is open, so that what is emitted now always runs.
    pub fn is_at_top(&self) -> bool {
        self.enclosing.is_empty()
    }

    /// How many values have been made, and the most regions that have been open at once.
    #[inline]
    pub fn extent(&self) -> (usize, usize) {
        (self.types.len(), self.deepest)
    }

    #[inline(always)]
    fn fresh(&mut self, ty: Ty, definition: Option<Expr>) -> Id {
        self.types.push(ty);
        self.definitions.push(definition);
        self.is_in_scope.push(true);
        Id(self.types.len() as u32 - 1)
    }

    fn fresh_like(&mut self, ids: &[Id]) -> Vec<Id> {
        ids.iter().map(|&id| self.fresh(self.ty(id), None)).collect()
    }

    /// Adds an argument to the function, from any depth.
    pub fn function_arg(&mut self, ty: Ty) -> Id {
        let id = self.fresh(ty, None);
        self.enclosing.first_mut().unwrap_or(&mut self.current).args.push(id);
        id
    }

    /// The value of an exact expression.
    pub fn emit(&mut self, expr: Expr) -> Id {
        self.emit_marked(expr, false)
    }

    /// The value of an expression that `fast` may mark as approximate.
    pub fn emit_marked(&mut self, expr: Expr, fast: bool) -> Id {
        if let Some(id) = self.shortcut(expr) {
            return id;
        }
        let ty = expr.ty(&self.types);
        if !matches!(expr, Expr::Const(..))
            && let Some(word) = self.folded(expr)
        {
            return self.emit(Expr::Const(ty, word));
        }
        let fast = fast && ty.is_float() && matches!(expr, Expr::Unary(..) | Expr::Binary(..) | Expr::Math(..));
        let id = Id(self.types.len() as u32);
        if let Some(key) = key(expr, fast) {
            let known = self.known.entry(key).or_insert(id);
            if self.is_in_scope.get(known.index()) == Some(&true) {
                return *known;
            }
            *known = id;
            self.fingerprint = (self.fingerprint.rotate_left(23) ^ key.0 ^ key.1.rotate_left(11)).wrapping_mul(MIXER);
        }
        self.define(ty, expr, fast)
    }

    /// The value of a parameter that nothing has named before.
    pub(crate) fn new_param(&mut self, ty: Ty, position: u32) -> Id {
        self.define(ty, Expr::Param(ty, position), false)
    }

    #[inline(always)]
    fn define(&mut self, ty: Ty, expr: Expr, fast: bool) -> Id {
        let id = self.fresh(ty, Some(expr));
        // `push` would build the statement on the stack in small stores and copy it in wide loads, which stall.
        self.current.stmts.extend(std::iter::once_with(|| Stmt::Let { id, expr, fast }));
        id
    }

    /// An operand that equals the whole expression.
    fn shortcut(&self, expr: Expr) -> Option<Id> {
        match expr {
            Expr::Select(_, a, b) if a == b => Some(a),
            Expr::Select(c, a, b) => self.literal(c).map(|c| if c != 0 { a } else { b }),
            Expr::Cast(ty, a) | Expr::Bitcast(ty, a) if ty == self.ty(a) => Some(a),
            Expr::Check { ok, value, .. } if self.literal(ok) == Some(1) => Some(value),
            // A cell that is put back as it was. A check of the index would have been lost with the read.
            Expr::Set { array, index, value, .. }
                if self.definition(value) == Some(Expr::Get { array, index })
                    && !matches!(self.definition(index), Some(Expr::Check { .. })) =>
            {
                Some(array)
            }
            Expr::Binary(Binary::And | Binary::Or, a, b) if a == b => Some(a),
            Expr::Binary(op, a, b) if !self.ty(a).is_float() => {
                let identity = Some(match op {
                    Binary::Add | Binary::Or | Binary::Xor => 0,
                    Binary::Mul => 1,
                    Binary::And if self.ty(a) == Ty::Bool => 1,
                    _ => return None,
                });
                [(a, b), (b, a)].into_iter().find(|&(_, other)| self.literal(other) == identity).map(|(kept, _)| kept)
            }
            _ => None,
        }
    }

    /// Whether `id` is the `min` or `max` of something and a baked number, and so is never NaN.
    fn is_bounded(&self, id: Id) -> bool {
        let is_number =
            |id| self.literal(id).is_some() && self.evaluated(Expr::Compare(Compare::Eq, id, id)) == Some(1);
        matches!(self.definition(id), Some(Expr::Binary(Binary::Min | Binary::Max, a, b)) if is_number(a) || is_number(b))
    }

    #[inline(always)]
    fn folded(&self, expr: Expr) -> Option<u64> {
        if matches!(expr, Expr::Compare(Compare::Ne, a, b) if a == b && self.is_bounded(a)) {
            return Some(0);
        }
        // An index that has been clamped needs no check.
        if let Expr::Compare(Compare::Lt, index, len) = expr
            && let Some(Expr::Binary(Binary::Min, _, last)) = self.definition(index)
            && self.ty(index) == Ty::U64
            && self.literal(last).zip(self.literal(len)).is_some_and(|(last, len)| last < len)
        {
            return Some(1);
        }
        let mut baked = true;
        expr.map(|id| {
            baked = baked && self.literal(id).is_some();
            id
        });
        if baked { self.evaluated(expr) } else { None }
    }

    /// The value of an expression whose operands are all baked.
    #[inline(never)]
    fn evaluated(&self, expr: Expr) -> Option<u64> {
        evaluate(expr, &self.types, |id| self.literal(id).unwrap_or_default())
    }

    /// Opens a region and returns its arguments.
    pub fn open(&mut self, arg_types: impl IntoIterator<Item = Ty>) -> Vec<Id> {
        let args: Vec<Id> = arg_types.into_iter().map(|ty| self.fresh(ty, None)).collect();
        let region = Region { args: args.clone(), ..Region::default() };
        self.enclosing.push(std::mem::replace(&mut self.current, region));
        self.deepest = self.deepest.max(self.enclosing.len());
        args
    }

    /// Closes the innermost region. The caller places it with [`Self::branch`] or [`Self::repeat`], or keeps it
    /// to inline later.
    pub fn close(&mut self, results: Vec<Id>) -> Region {
        let enclosing = self.enclosing.pop().expect("a region is open");
        let region = std::mem::replace(&mut self.current, enclosing);
        region.args.iter().for_each(|id| self.is_in_scope[id.index()] = false);
        self.set_in_scope(&region.stmts, false);
        Region { results, ..region }
    }

    fn set_in_scope(&mut self, stmts: &[Stmt], is_in_scope: bool) {
        let mut set = |id: Id| self.is_in_scope[id.index()] = is_in_scope;
        for stmt in stmts {
            match stmt {
                Stmt::Let { id, .. } => set(*id),
                Stmt::If { results, .. } | Stmt::Loop { results, .. } | Stmt::Custom { results, .. } => {
                    results.iter().for_each(|&id| set(id));
                }
                Stmt::Effect { results, .. } => results.iter().for_each(|&(id, _)| set(id)),
                Stmt::While(_) => {}
            }
        }
    }

    /// Appends statements of a closed region that stands nowhere else.
    pub(super) fn adopt(&mut self, stmts: &[Stmt]) {
        self.deepest = self.deepest.max(self.enclosing.len() + depth(stmts));
        self.set_in_scope(stmts, true);
        self.current.stmts.extend_from_slice(stmts);
    }

    /// Defines `ids`, which no statement does yet, as other names for `values`.
    pub(super) fn alias(&mut self, ids: &[Id], values: &[Id]) {
        for (&id, &value) in ids.iter().zip(values) {
            self.is_in_scope[id.index()] = true;
            self.current.stmts.push(Stmt::Let { id, expr: Expr::Cast(self.ty(id), value), fast: false });
        }
    }

    /// Appends an `If`.
    pub fn branch(&mut self, cond: Id, then: Region, otherwise: Region) -> Vec<Id> {
        let results = self.fresh_like(&then.results);
        let (then, otherwise) = (Box::new(then), Box::new(otherwise));
        self.current.stmts.push(Stmt::If { cond, then, otherwise, results: results.clone() });
        results
    }

    /// Appends a `Loop`.
    pub fn repeat(&mut self, init: Vec<Id>, body: Region) -> Vec<Id> {
        let results = self.fresh_like(&init);
        self.current.stmts.push(Stmt::Loop { init, body: Box::new(body), results: results.clone() });
        results
    }

    /// Appends a `Custom`.
    pub fn custom(&mut self, rule: u32, args: Vec<Id>, body: Region) -> Vec<Id> {
        let results = self.fresh_like(&body.results);
        self.current.stmts.push(Stmt::Custom { rule, args, body: Box::new(body), results: results.clone() });
        results
    }

    /// Appends a `While`. The innermost region must be the body of a loop.
    pub fn proceed_while(&mut self, cond: Id) {
        self.current.stmts.push(Stmt::While(cond));
    }

    /// Appends an `Effect`.
    pub fn effect(&mut self, op: u32, args: Vec<Id>, result_types: impl IntoIterator<Item = Ty>) -> Vec<Id> {
        let results: Vec<_> = result_types.into_iter().map(|ty| (self.fresh(ty, None), ty)).collect();
        let ids = results.iter().map(|&(id, _)| id).collect();
        self.current.stmts.push(Stmt::Effect { op, args, results });
        ids
    }

    pub fn finish(mut self, results: Vec<Id>) -> Function {
        debug_assert!(self.enclosing.is_empty(), "a region is still open");
        if self.types.len() <= MAX_SPARE {
            self.known.clear();
            self.definitions.clear();
            self.is_in_scope.clear();
            _ = SPARE.try_with(|spare| spare.set((self.known, self.definitions, self.is_in_scope)));
        }
        Function { types: self.types, body: Region { results, ..self.current } }
    }
}
