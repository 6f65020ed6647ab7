//! Sums and differences that share an instruction with a negation, or with each other. Complex arithmetic is full of both.

use std::borrow::Cow;
use std::collections::HashMap;
use std::marker::PhantomData;

use foldwork_core::internal::ir::{Binary, Builder, Expr, Function, Id, Stmt, Ty, Unary, keep};

use crate::lanes::{CHUNK, Chunk, InstructionSet, Loop, Operation, Place, addresses};
use crate::loops::Operand;

/// `function`, with each sum of a negated float as a difference, and the reverse. Neither rounds otherwise.
pub fn without_negated_terms(function: &Function) -> Cow<'_, Function> {
    let mut negates = false;
    function
        .body
        .each_expr(|id, expr| negates |= matches!(expr, Expr::Unary(Unary::Neg, _)) && function.ty(id).is_float());
    if !negates {
        return Cow::Borrowed(function);
    }
    let mut builder = Builder::default();
    let args = Vec::from_iter(function.arg_types().into_iter().map(|ty| builder.function_arg(ty)));
    let results = builder.inline(&function.body, &args, &mut |builder, expr, fast| {
        let negated = |id: Id| match builder.definition(id) {
            Some(Expr::Unary(Unary::Neg, x)) if builder.ty(x).is_float() => Some(x),
            _ => None,
        };
        let expr = match expr {
            Expr::Binary(Binary::Add, a, b) if let Some(b) = negated(b) => Expr::Binary(Binary::Sub, a, b),
            Expr::Binary(Binary::Add, a, b) if let Some(a) = negated(a) => Expr::Binary(Binary::Sub, b, a),
            Expr::Binary(Binary::Sub, a, b) if let Some(b) = negated(b) => Expr::Binary(Binary::Add, a, b),
            _ => expr,
        };
        keep(builder, expr, fast)
    });
    Cow::Owned(builder.finish(results).simplified())
}

/// `a + b` and `a - b`.
#[derive(Clone, Copy)]
pub struct Twins {
    /// The one that comes first.
    pub first: Id,
    pub sum: Id,
    pub difference: Id,
    pub operands: [Id; 2],
}

/// The twins among the floats of `stmts` that are `free`, by the value of each.
pub fn twins(function: &Function, stmts: &[Stmt], free: impl Fn(Id) -> bool) -> HashMap<Id, Twins> {
    let each = |wanted: Binary| {
        let free = &free;
        stmts.iter().enumerate().filter_map(move |(position, stmt)| match *stmt {
            Stmt::Let { id, expr: Expr::Binary(op, a, b), .. }
                if op == wanted && function.ty(id).is_float() && free(id) =>
            {
                Some(([a, b], (position, id)))
            }
            _ => None,
        })
    };
    let mut differences = HashMap::<_, _>::from_iter(each(Binary::Sub));
    let pair = |([a, b], sum): ([Id; 2], (usize, Id))| {
        let (operands, difference) = [[a, b], [b, a]].iter().find_map(|operands| differences.remove_entry(operands))?;
        let twins = Twins { first: sum.min(difference).1, sum: sum.1, difference: difference.1, operands };
        Some([(twins.sum, twins), (twins.difference, twins)])
    };
    each(Binary::Add).filter_map(pair).flatten().collect()
}

/// Its last place is a second destination, which takes the difference.
struct SumAndDifference<T>(PhantomData<T>);

impl<T: Operand> Loop for SumAndDifference<T> {
    #[inline(always)]
    unsafe fn run(slots: *const *mut u8, places: &[Place; 4], chunks: usize) {
        // SAFETY: the caller vouches for each slot.
        let [sum, a, b, difference] = unsafe { addresses(slots, places) };
        for chunk in 0..chunks {
            let at = |(start, stride): (*mut u8, usize)| start.wrapping_add(chunk * stride).cast::<Chunk<T>>();
            // SAFETY: the caller vouches for each place. The sources are read before either destination is written.
            unsafe {
                let (mut a, mut b) = (at(a).read(), at(b).read());
                for k in 0..CHUNK {
                    (a[k], b[k]) = (T::apply_binary(Binary::Add, a[k], b[k]), T::apply_binary(Binary::Sub, a[k], b[k]));
                }
                at(sum).write(a);
                at(difference).write(b);
            }
        }
    }
}

impl InstructionSet {
    pub fn sum_and_difference(self, ty: Ty) -> &'static Operation {
        if ty == Ty::F32 {
            self.wide_only::<SumAndDifference<f32>>()
        } else {
            self.wide_only::<SumAndDifference<f64>>()
        }
    }
}
