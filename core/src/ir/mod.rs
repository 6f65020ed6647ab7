//! The scalar IR: SSA with structured branches and loops, as plain data that prints, hashes and verifies.
//!
//! Values travel outside the IR as *words*: the bits of a scalar, zero-extended to a `u64`. Host numbers,
//! captured arrays and source lines are not part of a function. It names them by position, and they are bound
//! at each launch.

mod builder;
mod copy;
mod cost;
mod counted;
mod in_place;
mod interpret;
mod outer;
mod print;
mod reroll;
mod simplify;
mod verify;

pub use builder::Builder;
pub use copy::{Rewrite, keep};
pub use cost::Cost;
pub use interpret::{Bindings, Stop, evaluate_among, interpret};
pub use outer::outer_values;
pub(crate) use reroll::Rolled;

pub use crate::exact::{Binary, Compare, Primitive, Ty, Unary, Wide};
pub use crate::math::Math;

/// A value of one function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Id(pub u32);

impl Id {
    /// The position in tables that have a row for each value.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// An operation that yields one value. All but `Check`, `Write`, `Load` and `Store` are pure.
///
/// A *scratch array* is a value too, and has the type of its cells. Only `Get`, `Set`, `Select`, branches and loops take one.
/// A scalar may stand in its place, for an array that holds it everywhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Expr {
    /// A baked word.
    Const(Ty, u64),
    /// A host number, by its position in the bindings.
    Param(Ty, u32),
    Unary(Unary, Id),
    Binary(Binary, Id, Id),
    Compare(Compare, Id, Id),
    /// `a * b + c` with one rounding.
    MulAdd(Id, Id, Id),
    /// The second operand if the first holds, else the third.
    Select(Id, Id, Id),
    /// Rust's `as`. To `bool` it means "is not zero".
    Cast(Ty, Id),
    /// The same bits as another type. The bits of a NaN differ between devices, so they must not reach a result.
    Bitcast(Ty, Id),
    /// An elementary function. One that takes one argument names it twice.
    Math(Math, Id, Id),
    /// One column of a bound array. Whoever emits this has made sure that `index` is in bounds.
    Read {
        ty: Ty,
        array: u32,
        column: u32,
        index: Id,
    },
    /// Yields `value`, and reports the fault `site` unless `ok`. Because the fault hangs on a value, it is
    /// dropped with unused work. `value` must be harmless either way: a lane that faults runs on, outside loops.
    Check {
        ok: Id,
        value: Id,
        site: u32,
    },
    /// The first operand. It keeps the checks behind the second alive, though its value is not needed.
    After(Id, Id),
    /// Writes `value` to a column of the result, and yields it. It is never dropped. Whoever emits this has made sure
    /// that `index` is in bounds, and that nothing else writes there.
    Write {
        column: u32,
        index: Id,
        value: Id,
    },
    /// The scratch array of `len` cells that all hold `value`.
    Fill {
        len: u32,
        value: Id,
    },
    /// A cell of a scratch array. Whoever emits this or a `Set` has made sure that `index` is in bounds.
    Get {
        array: Id,
        index: Id,
    },
    /// A scratch array of `len` cells, with one of them replaced.
    Set {
        len: u32,
        array: Id,
        index: Id,
        value: Id,
    },
    /// What [`Function::in_place`] makes of a `Get`. Only back ends meet this and `Store`, which keep their order.
    Load {
        ty: Ty,
        buffer: u32,
        index: Id,
    },
    /// Stores `value`, and yields it.
    Store {
        buffer: u32,
        index: Id,
        value: Id,
    },
}

impl Expr {
    /// The same operation on other operands.
    #[inline]
    pub fn map(self, mut f: impl FnMut(Id) -> Id) -> Self {
        match self {
            Self::Const(..) | Self::Param(..) => self,
            Self::Unary(op, a) => Self::Unary(op, f(a)),
            Self::Binary(op, a, b) => Self::Binary(op, f(a), f(b)),
            Self::Compare(op, a, b) => Self::Compare(op, f(a), f(b)),
            Self::MulAdd(a, b, c) => Self::MulAdd(f(a), f(b), f(c)),
            Self::Select(c, a, b) => Self::Select(f(c), f(a), f(b)),
            Self::Cast(ty, a) => Self::Cast(ty, f(a)),
            Self::Bitcast(ty, a) => Self::Bitcast(ty, f(a)),
            Self::Math(op, a, b) => Self::Math(op, f(a), f(b)),
            Self::Write { column, index, value } => Self::Write { column, index: f(index), value: f(value) },
            Self::Fill { len, value } => Self::Fill { len, value: f(value) },
            Self::Get { array, index } => Self::Get { array: f(array), index: f(index) },
            Self::Set { len, array, index, value } => {
                Self::Set { len, array: f(array), index: f(index), value: f(value) }
            }
            Self::Load { ty, buffer, index } => Self::Load { ty, buffer, index: f(index) },
            Self::Store { buffer, index, value } => Self::Store { buffer, index: f(index), value: f(value) },
            Self::After(a, b) => Self::After(f(a), f(b)),
            Self::Read { ty, array, column, index } => Self::Read { ty, array, column, index: f(index) },
            Self::Check { ok, value, site } => Self::Check { ok: f(ok), value: f(value), site },
        }
    }

    /// The operands, in order.
    pub fn operands(self) -> smallvec::SmallVec<[Id; 3]> {
        let mut operands = smallvec::SmallVec::new();
        self.map(|id| {
            operands.push(id);
            id
        });
        operands
    }

    /// The type of the result, given the type of each value.
    pub fn ty(self, types: &[Ty]) -> Ty {
        match self {
            Self::Const(ty, _) | Self::Param(ty, _) | Self::Cast(ty, _) | Self::Bitcast(ty, _) => ty,
            Self::Read { ty, .. } | Self::Load { ty, .. } => ty,
            Self::Compare(..) => Ty::Bool,
            Self::Unary(_, a) | Self::Binary(_, a, _) | Self::MulAdd(a, ..) | Self::Math(_, a, _) => types[a.index()],
            Self::Select(_, value, _)
            | Self::Check { value, .. }
            | Self::After(value, _)
            | Self::Fill { value, .. }
            | Self::Get { array: value, .. }
            | Self::Set { value, .. }
            | Self::Store { value, .. }
            | Self::Write { value, .. } => types[value.index()],
        }
    }
}

/// One step of a region.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Stmt {
    /// Defines a value. `fast` permits contraction and hardware approximations.
    Let { id: Id, expr: Expr, fast: bool },
    /// Runs one of two regions and takes its results.
    If { cond: Id, then: Box<Region>, otherwise: Box<Region>, results: Vec<Id> },
    /// Repeats `body`, whose arguments are the state and whose results replace it all at once. `results` is
    /// the state at the start of the round that left.
    Loop { init: Vec<Id>, body: Box<Region>, results: Vec<Id> },
    /// Leaves the loop unless the condition holds. It stands only at the top level of a loop's body.
    While(Id),
    /// An operation that a back end defines, such as a store or a barrier. It is never moved, merged or dropped.
    Effect { op: u32, args: Vec<Id>, results: Vec<(Id, Ty)> },
    /// Applies `body` to `args`. Its derivative comes from the trace's `rule` of this number instead of from `body`.
    /// [`Function::simplified`] inlines it, so no back end meets one.
    Custom { rule: u32, args: Vec<Id>, body: Box<Region>, results: Vec<Id> },
}

/// Statements with arguments and results. They may use the values of enclosing regions.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Region {
    pub args: Vec<Id>,
    pub stmts: Vec<Stmt>,
    pub results: Vec<Id>,
}

impl Region {
    /// Calls `f` on every statement, nested ones too, in program order.
    pub fn walk<'a>(&'a self, f: &mut impl FnMut(&'a Stmt)) {
        for stmt in &self.stmts {
            f(stmt);
            match stmt {
                Stmt::If { then, otherwise, .. } => [then, otherwise].into_iter().for_each(|region| region.walk(f)),
                Stmt::Loop { body, .. } | Stmt::Custom { body, .. } => body.walk(f),
                Stmt::Let { .. } | Stmt::While(_) | Stmt::Effect { .. } => {}
            }
        }
    }

    /// Calls `f` on every expression, nested ones too, in program order.
    pub fn each_expr(&self, mut f: impl FnMut(Id, Expr)) {
        self.walk(&mut |stmt| {
            if let Stmt::Let { id, expr, .. } = stmt {
                f(*id, *expr);
            }
        });
    }
}

/// A region that uses no value from outside.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Function {
    /// The type of each value.
    pub types: Vec<Ty>,
    pub body: Region,
}

impl Function {
    /// The type of one value.
    pub fn ty(&self, id: Id) -> Ty {
        self.types[id.index()]
    }

    /// The types of the arguments.
    pub fn arg_types(&self) -> Vec<Ty> {
        self.body.args.iter().map(|&id| self.ty(id)).collect()
    }

    /// If the function maps two items to one by a single operation on each pair of columns, those operations.
    pub fn componentwise(&self) -> Option<Vec<Binary>> {
        let Region { args, stmts, results } = &self.body;
        let (left, right) = args.split_at_checked(results.len())?;
        let operation = |((&result, &a), &b): ((&Id, &Id), &Id)| {
            stmts.iter().find_map(|stmt| match *stmt {
                Stmt::Let { id, expr: Expr::Binary(op, x, y), .. } if id == result => {
                    ((x, y) == (a, b) || ((x, y) == (b, a) && op.commutes())).then_some(op)
                }
                _ => None,
            })
        };
        results.iter().zip(left).zip(right).map(operation).collect()
    }

    /// The types of the results.
    pub fn result_types(&self) -> Vec<Ty> {
        self.body.results.iter().map(|&id| self.ty(id)).collect()
    }
}
