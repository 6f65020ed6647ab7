//! Operations that run as one vector loop, so that the values between them stay in the processor's registers.
//!
//! A tape is bound by its stores, and a pair has one store instead of two. Both roundings are kept.

use std::collections::{HashMap, HashSet};
use std::marker::PhantomData;

use foldwork_core::internal::ir::{Binary, Expr, Function, Id, Region, Stmt, Ty, Unary};

use crate::lanes::{InstructionSet, Op, Operation};
use crate::loops::{Known, Operand, with_known};

/// One instruction that gives a value together with some of its operands.
#[derive(Clone, Copy)]
pub enum Chain {
    Vector(&'static Operation, [Id; 3]),
    /// `input` at the first operand where the second holds, and the third elsewhere.
    GuardedRead(u32, [Id; 3]),
}

#[derive(Default)]
pub struct Chains {
    pub ends: HashMap<Id, Chain>,
    /// The values that exist only within a chain.
    pub inner: HashSet<Id>,
}

/// `(a First b) Second c`, or with the second's operands swapped.
struct Pair<T, First, Second, const SWAPPED: bool>(PhantomData<(T, First, Second)>);

impl<T: Operand, First: Known<Binary>, Second: Known<Binary>, const SWAPPED: bool> Op
    for Pair<T, First, Second, SWAPPED>
{
    type A = T;
    type B = T;
    type C = T;
    type Out = T;

    #[inline(always)]
    fn lane(a: T, b: T, c: T) -> T {
        let inner = T::apply_binary(First::VALUE, a, b);
        if SWAPPED { T::apply_binary(Second::VALUE, c, inner) } else { T::apply_binary(Second::VALUE, inner, c) }
    }
}

impl InstructionSet {
    fn pair(self, first: Binary, second: Binary, is_swapped: bool, ty: Ty) -> Option<&'static Operation> {
        fn float<T: Operand>(
            set: InstructionSet,
            first: Binary,
            second: Binary,
            is_swapped: bool,
        ) -> Option<&'static Operation> {
            with_known!(first, Binary [Add Sub Mul], First => match second {
                Binary::Sub if is_swapped => with_known!(second, Binary [Sub], Second => {
                    Some(set.operation::<Pair<T, First, Second, true>>())
                }; _ => None),
                _ => with_known!(second, Binary [Add Sub Mul], Second => {
                    Some(set.operation::<Pair<T, First, Second, false>>())
                }; _ => None),
            }; _ => None)
        }
        match ty {
            Ty::F32 => float::<f32>(self, first, second, is_swapped),
            Ty::F64 => float::<f64>(self, first, second, is_swapped),
            Ty::U32 | Ty::I32 => with_known!(first, Binary [And Or Xor], First => {
                with_known!(second, Binary [And Or Xor], Second => {
                    Some(self.operation::<Pair<u32, First, Second, false>>())
                }; _ => None)
            }; _ => None),
            _ => None,
        }
    }
}

fn use_counts(function: &Function) -> Vec<u32> {
    let mut counts = vec![0; function.types.len()];
    let mut note = |ids: &[Id]| ids.iter().for_each(|id| counts[id.index()] += 1);
    note(&function.body.results);
    function.body.walk(&mut |stmt| match stmt {
        Stmt::Let { expr, .. } => note(&expr.operands()),
        Stmt::If { cond, then, otherwise, .. } => {
            [&[*cond][..], &then.results, &otherwise.results].into_iter().for_each(&mut note)
        }
        Stmt::Loop { init, body, .. } => [&init[..], &body.results].into_iter().for_each(&mut note),
        Stmt::While(cond) => note(&[*cond]),
        Stmt::Effect { args, .. } | Stmt::Custom { args, .. } => note(args),
    });
    counts
}

impl Chains {
    /// An inner value `varies`, is in the same region as its chain's end, and has no other use.
    pub fn of(function: &Function, varies: impl Fn(Id) -> bool, set: InstructionSet) -> Self {
        let (uses, mut chains) = (use_counts(function), Self::default());
        let mut visit = |region: &Region| {
            let mut spare = Spare::new();
            for stmt in &region.stmts {
                let &Stmt::Let { id, expr, fast } = stmt else { continue };
                if let Some((chain, inner)) = chain(expr, fast, function.ty(id), &spare, set) {
                    chains.ends.insert(id, chain);
                    chains.inner.extend(inner);
                } else if uses[id.index()] == 1 && varies(id) {
                    spare.insert(id, (expr, fast));
                }
            }
        };
        visit(&function.body);
        function.body.walk(&mut |stmt| match stmt {
            Stmt::If { then, otherwise, .. } => [then, otherwise].into_iter().for_each(|arm| visit(arm)),
            Stmt::Loop { body, .. } => visit(body),
            Stmt::Let { .. } | Stmt::While(_) | Stmt::Effect { .. } | Stmt::Custom { .. } => {}
        });
        chains
    }
}

/// The values that may become inner ones, each with its expression and whether that is marked as approximate.
type Spare = HashMap<Id, (Expr, bool)>;

/// The chain that ends in `expr`, and its inner values.
fn chain(expr: Expr, fast: bool, ty: Ty, spare: &Spare, set: InstructionSet) -> Option<(Chain, Vec<Id>)> {
    let pair = |second: Binary, inner: Id, c: Id, is_swapped: bool| {
        let (run, operands) = match *spare.get(&inner)? {
            (Expr::Binary(first, a, b), _) => (set.pair(first, second, is_swapped, ty)?, [a, b, c]),
            (Expr::Unary(Unary::Sqrt, a), true) if fast && is_swapped && (second, ty) == (Binary::Div, Ty::F32) => {
                (set.over_root()?, [a, a, c])
            }
            _ => return None,
        };
        Some((Chain::Vector(run, operands), vec![inner]))
    };
    match expr {
        Expr::Binary(op, x, y) => pair(op, x, y, false).or_else(|| pair(op, y, x, true)),
        Expr::MulAdd(a, b, negated) => {
            let Expr::Unary(Unary::Neg, c) = spare.get(&negated)?.0 else { return None };
            Some((Chain::Vector(set.mul_sub(ty), [a, b, c]), vec![negated]))
        }
        Expr::Select(within, read, default) => {
            let Expr::Read { array, index: harmless, .. } = spare.get(&read)?.0 else { return None };
            let Expr::Select(guard, index, _) = spare.get(&harmless)?.0 else { return None };
            (guard == within).then(|| (Chain::GuardedRead(array, [index, within, default]), vec![read, harmless]))
        }
        _ => None,
    }
}
