//! The rules of contractions. That of a plain product is two more of them.
//!
//! A step that only adds a term, or takes the least or the greatest, lets each element of an operand sum its own slope. Any other
//! is reversed as the loop that it is.

use std::sync::Arc;

use super::backward::{Backward, Step};
use super::build::{Usize, init_of};
use super::moves::transposition;
use super::terms::Slopes;
use crate::autodiff::reverse::{Outside, Reverse, Slope, counting, untaken};
use crate::graph::{Op, Product, Summation, product};
use crate::ir::{Binary, Compare, Expr, Stmt, Ty};
use crate::runtime::{Node, Recipe};
use crate::scalar::{Item, to_index, unravel};
use crate::trace::{self, Closure, Handle, Lambda};
use crate::{Result, Val, lit, val};

#[derive(Clone, Copy)]
pub(super) struct Contraction<'a> {
    pub step: Step<'a>,
    pub product: Product,
}

/// How `step` joins a term to its one float, if that is all that it does with the float.
fn joining(step: &Closure) -> Option<Binary> {
    let body = &step.routine.function.body;
    let (&[result], false) = (&body.results[..], step.routine.has_rules) else { return None };
    let (total, mut uses, mut is_straight, mut found) = (body.args[0], 0, true, None);
    for stmt in &body.stmts {
        let Stmt::Let { id, expr, .. } = *stmt else {
            is_straight = false;
            continue;
        };
        uses += expr.operands().iter().filter(|&&operand| operand == total).count();
        found = match expr {
            _ if id != result => found,
            Expr::Binary(op @ (Binary::Add | Binary::Min | Binary::Max), a, b) if a == total || b == total => Some(op),
            Expr::Binary(Binary::Sub, own, _) | Expr::MulAdd(_, _, own) if own == total => Some(Binary::Add),
            _ => None,
        };
    }
    found.filter(|_| uses == 1 && is_straight && step.routine.function.ty(total).is_float())
}

impl Contraction<'_> {
    fn op(self) -> Closure {
        self.step.recipe.closure(0)
    }

    pub fn is_extreme(self) -> bool {
        matches!(joining(&self.op()), Some(Binary::Min | Binary::Max))
    }

    /// Inside a closure, the elements that the result at `[matrix, i, j]` takes at `p`.
    fn factors(self, [matrix, i, j]: [Usize; 3], p: Usize) -> Item {
        let (Product { m, k, n, .. }, inputs) = (self.product, self.step.recipe.inputs());
        [inputs[0].at(((matrix * m + i) * k + p).handle()), inputs[1].at(((matrix * k + p) * n + j).handle())].concat()
    }

    /// Inside a closure, the term of these `factors`, for a step that is [`joining`].
    fn term(self, factors: &[Handle]) -> Handle {
        let ty = self.step.node.types[0];
        // `min` and `max` skip NaN.
        let none = if self.is_extreme() { lit(f32::NAN).handle().cast(ty) } else { untaken(ty) };
        self.op().import()(&[&[none], factors].concat())[0]
    }

    /// A map that takes each result's factors in turn. `round` is given what `start` or itself has made of the `inputs` there.
    fn each_result(
        self,
        inputs: &[&Arc<Node>],
        start: impl Fn(Item, &[Handle]) -> Item,
        round: impl Fn(&[Handle], Item, &[Handle]) -> Item,
    ) -> Arc<Node> {
        let (Step { node, origin, .. }, Product { batch, m, k, n, .. }) = (self.step, self.product);
        origin.mapped(node.len, inputs, |index, given| {
            let (place, op) = (unravel(index, [batch, m, n]), self.op());
            let init = node.types.iter().zip(init_of(&op)).map(|(&ty, &word)| trace::param(ty, word)).collect();
            counting(val(k), &start(init, given), |p, state| round(state, self.factors(place, p), given))
        })
    }

    /// For each result that is the least or the greatest, how many tie for it.
    fn ties(self) -> Arc<Node> {
        let (Step { node, recipe, origin }, op) = (self.step, self.op());
        let types = [node.types[0], Ty::U64];
        let mut step =
            Closure::trace_unlimited(&[&types, &op.routine.function.arg_types()[1..]].concat(), &mut |args| {
                let best = op.import()(&[&args[..1], &args[2..]].concat())[0];
                let ties = |x: Handle| x.compare(Compare::Eq, best);
                let earlier = ties(args[0]).select_one(args[1], lit(0usize).handle());
                vec![best, earlier.binary(Binary::Add, ties(self.term(&args[2..])).cast(Ty::U64))]
            });
        step.captures.params.extend([init_of(&op)[0], 1]);
        let operands = [0, 1].map(|side| origin.stopped(&recipe.inputs()[side]));
        let counting = Recipe::new(Op::Contract(self.product), &operands.each_ref()).with(origin.held_in(step));
        origin.picked(&origin.flat(node.len, &types, counting), &[1])
    }

    /// An array with the derivatives of one that [`is_extreme`](Self::is_extreme): each result's mean of the terms that tie for it.
    pub fn mean_of_ties(self) -> Arc<Node> {
        let (Step { node, origin, .. }, ty) = (self.step, self.step.node.types[0]);
        let sums = self.each_result(
            &[&origin.stopped(node)],
            |_, _| vec![untaken(ty)],
            |sum, factors, best| {
                let term = self.term(&factors);
                vec![sum[0].binary(Binary::Add, term.compare(Compare::Eq, best[0]).select_one(term, untaken(ty)))]
            },
        );
        self.shared(&sums)
    }

    /// Each of `floats` over its result's count of ties.
    fn shared(self, floats: &Arc<Node>) -> Arc<Node> {
        self.step.origin.mapped(floats.len, &[floats, &self.ties()], |_, both| {
            vec![both[0].binary(Binary::Div, to_index(both[1]).max(lit(1)).handle().cast(both[0].ty()))]
        })
    }

    /// The slopes of these `columns` of one `side`, from the `weights` of the terms of each result.
    fn by_terms(self, side: usize, columns: &[usize], weights: &Arc<Node>, is_steep: [bool; 2]) -> Slopes {
        let (Step { node, recipe, origin }, Product { batch, m, k, n, .. }) = (self.step, self.product);
        let (own, first) = (&recipe.inputs()[side], side * recipe.inputs()[0].types.len());
        let none = || Item::from_iter(columns.iter().map(|&column| untaken(own.types[column])));
        // Neighbouring elements of the left side meet different rows of the right.
        let turned = origin.pinned(&origin.viewed(&recipe.inputs()[1], transposition([batch, k, n])));
        let sums = origin.mapped(own.len, &[], |index, _| {
            let [matrix, row, column] = unravel(index, [[batch, m, k], [batch, k, n]][side]);
            counting(val([n, m][side]), &none(), |other, sums| {
                let [i, p, j] = [[row, column, other], [other, row, column]][side];
                let factors = match side {
                    0 => [own.at(index.handle()), turned.at(((matrix * n + j) * k + p).handle())].concat(),
                    _ => [recipe.inputs()[0].at(((matrix * m + i) * k + p).handle()), own.at(index.handle())].concat(),
                };
                let result = ((matrix * m + i) * n + j).handle();
                let term = Lambda::new(&trace::types(&factors), &mut |factors| vec![self.term(factors)]);
                let moves = |arg: usize| arg.checked_sub(first).is_some_and(|column| columns.contains(&column));
                let (moving, outside) =
                    (Vec::from_iter((0..factors.len()).map(moves)), Outside { is_steep, ..Outside::default() });
                let reverse = Reverse::new(term.region(), &moving, &[true], &outside);
                let mut seed = Slope::loaded(weights.at(result)[0], reverse.tells_zeros_apart);
                if self.is_extreme() {
                    seed = seed.only_if(Val::from_handle(self.term(&factors).compare(Compare::Eq, node.at(result)[0])));
                }
                let found = reverse.pull(&factors, vec![Some(seed)]).args;
                let add = |(&column, &sum): (&usize, &Handle)| {
                    found[first + column]
                        .map_or(sum, |slope| sum.binary(Binary::Add, slope.stored(reverse.tells_zeros_apart)))
                };
                columns.iter().zip(sums).map(add).collect()
            })
        });
        Slopes { node: sums, columns: columns.to_vec() }
    }

    /// The slopes of one `side` of a plain product.
    fn by_product(self, side: usize, slopes: &Slopes) -> Slopes {
        let (Step { node, recipe, origin }, Product { batch, m, k, n, .. }) = (self.step, self.product);
        let other = origin.viewed(&recipe.inputs()[1 - side], transposition([[batch, k, n], [batch, m, k]][side]));
        let (operands, [m, k, n]) = [([&slopes.node, &other], [m, n, k]), ([&other, &slopes.node], [k, m, n])][side];
        let recipe = Recipe::new(Op::Contract(Product { m, k, n, ..self.product }), &operands).with(self.op());
        slopes.holding(origin.flat(product(&[batch, m, n]), &node.types, recipe))
    }
}

impl Backward {
    pub(super) fn contraction(
        &mut self,
        of @ Contraction { step, product }: Contraction,
        slopes: Slopes,
    ) -> Result<()> {
        let (inputs, is_plain) = (step.recipe.inputs(), product.summation != Summation::InOrder);
        let captures_move = step.recipe.captured(0).iter().any(|array| !self.moving(array).is_empty());
        if !is_plain && (captures_move || joining(&of.op()).is_none()) {
            let by_loops =
                of.each_result(&[], |init, _| init, |total, factors, _| of.op().import()(&[total, &factors].concat()));
            return self.through(step, &by_loops, slopes);
        }
        let weights = if of.is_extreme() { of.shared(&slopes.node) } else { slopes.node.clone() };
        for (side, input) in inputs.iter().enumerate() {
            match self.moving(input) {
                [] => {}
                _ if is_plain => self.give(input, of.by_product(side, &slopes)),
                columns => self.give(input, of.by_terms(side, columns, &weights, self.steepness_around(step))),
            }
        }
        Ok(())
    }
}
