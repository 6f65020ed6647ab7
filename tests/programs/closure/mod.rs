//! Random typed closures, with branches, loops, scratch arrays and reads of other arrays.

mod evaluate;
mod generate;
mod script;
mod trace;

use std::fmt;

pub use evaluate::Host;
use foldwork::__derive::Ty;
pub use generate::Generator;
pub use trace::Reader;

use crate::operations::Operation;

/// Variables are numbered by their depth: the arguments, then each that an enclosing expression binds.
#[derive(Clone)]
pub enum Expr {
    Variable(usize),
    /// A kernel parameter or, if it is baked, a literal.
    Number {
        ty: Ty,
        word: u64,
        baked: bool,
    },
    Apply(&'static Operation, Vec<Expr>),
    Select(Box<[Expr; 3]>),
    Cond(Box<[Expr; 3]>),
    /// The first is bound for the second.
    Let(Box<[Expr; 2]>),
    /// A local array of three, at an index.
    Local(Box<[Expr; 4]>),
    /// `at` or, with a default of zero, `at_or`.
    Read {
        array: usize,
        column: usize,
        index: Box<Expr>,
        has_default: bool,
    },
    Loop(Box<Loop>),
    Scratch(Box<script::Script>),
}

/// Folds a stream of `u64`s onto two numbers of one type, and gives the first.
#[derive(Clone)]
pub struct Loop {
    pub ty: Ty,
    pub stream: Stream,
    /// It binds the item.
    pub keep: Option<Expr>,
    pub init: [Expr; 2],
    /// They bind the item and the two numbers.
    pub next: [Expr; 2],
}

#[derive(Clone)]
pub enum Stream {
    /// The numbers below this one.
    Range(Expr),
    /// This number and its halves, down to 1.
    Halves(Expr),
    /// The first column of an array, through a cast.
    Array(usize, &'static Operation),
}

#[derive(Clone)]
pub struct Closure {
    pub args: Vec<Ty>,
    /// Each is bound for all that follow.
    pub shared: Vec<Expr>,
    pub results: Vec<Expr>,
    pub result_types: Vec<Ty>,
    /// The arrays that it reads.
    pub reads: Vec<usize>,
}

impl Closure {
    /// Whether it is an operator that adds, multiplies or picks each float by itself.
    pub fn is_associative(&self) -> bool {
        let is_usual = |(k, result): (usize, &Expr)| match result {
            _ if !self.result_types[k].is_float() => true,
            Expr::Apply(op, sides) if ["add", "max", "min", "mul"].contains(&op.name) => {
                matches!(sides[..], [Expr::Variable(a), Expr::Variable(b)] if [a, b] == [k, k + self.results.len()])
            }
            _ => false,
        };
        self.results.iter().enumerate().all(is_usual)
    }
}

/// An expression under this many variables.
struct Scoped<'a>(&'a Expr, usize);

impl fmt::Debug for Scoped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let &Self(expr, depth) = self;
        let here = |expr| Scoped(expr, depth);
        match expr {
            Expr::Variable(k) => write!(f, "x{k}"),
            &Expr::Number { ty, word, baked } => {
                write!(f, "{}::<{ty}>({})", if baked { "lit" } else { "val" }, ty.show(word))
            }
            Expr::Apply(op, args) if op.name == "cast" => write!(f, "{:?}.cast::<{}>()", here(&args[0]), op.result),
            Expr::Apply(op, args) => {
                let rest: Vec<String> = args[1..].iter().map(|arg| format!("{:?}", here(arg))).collect();
                write!(f, "{:?}.{}({})", here(&args[0]), op.name, rest.join(", "))
            }
            Expr::Select(parts) => {
                write!(f, "select({:?}, {:?}, {:?})", here(&parts[0]), here(&parts[1]), here(&parts[2]))
            }
            Expr::Cond(parts) => {
                write!(f, "cond({:?}, || {:?}, || {:?})", here(&parts[0]), here(&parts[1]), here(&parts[2]))
            }
            Expr::Let(parts) => {
                write!(f, "{{ let x{depth} = {:?}; {:?} }}", here(&parts[0]), Scoped(&parts[1], depth + 1))
            }
            Expr::Local(parts) => write!(f, "{:?}.at({:?})", [0, 1, 2].map(|k| here(&parts[k])), here(&parts[3])),
            Expr::Read { array, column, index, has_default: false } => {
                write!(f, "a{array}.at({:?}).{column}", here(index))
            }
            Expr::Read { array, column, index, .. } => write!(f, "a{array}.at_or({:?}, 0).{column}", here(index)),
            Expr::Scratch(script) => {
                f.write_str(&script.describe(&|more, expr| format!("{:?}", Scoped(expr, depth + more))))
            }
            Expr::Loop(body) => {
                match &body.stream {
                    Stream::Range(end) => write!(f, "Seq::range(0, {:?})", here(end)),
                    Stream::Halves(first) => write!(f, "halves({:?})", here(first)),
                    Stream::Array(array, _) => write!(f, "a{array}.seq().map(|x| x.0.cast::<u64>())"),
                }?;
                body.keep.iter().try_for_each(|keep| write!(f, ".filter(|x{depth}| {:?})", Scoped(keep, depth + 1)))?;
                let (init, next) =
                    (body.init.each_ref().map(here), body.next.each_ref().map(|next| Scoped(next, depth + 3)));
                write!(f, ".fold({init:?}, |[x{}, x{}], x{depth}| {next:?})[0]", depth + 1, depth + 2)
            }
        }
    }
}

impl fmt::Debug for Closure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let args: Vec<String> = self.args.iter().enumerate().map(|(k, ty)| format!("x{k}: {ty}")).collect();
        write!(f, "|{}| {{ ", args.join(", "))?;
        (args.len()..).zip(&self.shared).try_for_each(|(k, expr)| write!(f, "let x{k} = {:?}; ", Scoped(expr, k)))?;
        let results: Vec<Scoped> =
            self.results.iter().map(|expr| Scoped(expr, args.len() + self.shared.len())).collect();
        write!(f, "{results:?} }}")
    }
}
