//! Newton's iteration from one point: an unfold of steps, of which a fold keeps the last.

use foldwork::{Components, Float, Seq, Val, cond, lit, maybe, select, unfold};

use super::Newton;
use super::root::{RootStatus, RootStatusVal, RootVal, confirm};
use crate::floats::{all_finite, constant, max_norm};
use crate::lu::Lu;

/// A damped step is halved fewer times than this.
const HALVINGS: u32 = 40;

pub(super) fn iterate<T: Float, X: Components<T>>(
    options: &Newton<T>,
    x0: X,
    f: &dyn Fn(X) -> X,
    jacobian: &dyn Fn(X) -> Vec<Vec<Val<T>>>,
) -> RootVal<X::Host> {
    let moved = |x: X, by: &[Val<T>], factor: Val<T>| {
        X::from_components(&x.components().into_iter().zip(by).map(|(x, by)| by.mul_add(factor, x)).collect::<Vec<_>>())
    };
    let residual = |x: X| max_norm(&f(x).components());
    // The status is `IterationLimit` for as long as the search goes on.
    let step = |RootVal { x, status, iterations }: RootVal<X::Host>| {
        maybe(status.is(lit(RootStatus::IterationLimit)) & iterations.lt(options.max_iterations), || {
            let (fx, rows) = (f(x).components(), jacobian(x));
            let change = Lu::new(&rows).solve(fx.clone());
            let is_short = change
                .iter()
                .zip(x.components())
                .fold(lit(true), |all, (change, x)| all & change.abs().le(options.tolerance(x)));
            let factor = match options.is_damped {
                false => constant::<T>(-1.0),
                true => {
                    let halvings = Seq::<Val<u32>>::range(lit(0), lit(HALVINGS));
                    let factors = halvings.scan(constant::<T>(-2.0), |factor: Val<T>, _| factor * constant::<T>(0.5));
                    let gains = |factor| is_short | residual(moved(x, &change, factor)).lt(max_norm(&fx));
                    factors.find(gains).unwrap_or(constant::<T>(0.0))
                }
            };
            let next = moved(x, &change, factor);
            let is_regular = all_finite(&rows.concat()) & all_finite(&next.components());
            // A function may also be zero because a wild step has taken it to where it underflows.
            let started_at_root = iterations.eq(lit(0)) & max_norm(&fx).eq(constant::<T>(0.0));
            let cases = [
                (factor.eq(constant::<T>(0.0)), RootStatus::NotARoot),
                (is_short, RootStatus::Converged),
                (!is_regular, RootStatus::Singular),
                (started_at_root, RootStatus::Converged),
                (!(all_finite(&fx) & all_finite(&x.components())), RootStatus::NotFinite),
            ];
            let status = cases.into_iter().fold(status, |status, (applies, case)| select(applies, lit(case), status));
            let root =
                RootVal { x: select(is_regular, next, x), status, iterations: iterations + is_regular.cast::<u32>() };
            (root, root)
        })
    };
    let start = RootVal::<X::Host> { x: x0, status: lit(RootStatus::IterationLimit), iterations: lit(0) };
    let end: RootVal<X::Host> = unfold(start, step).limit(usize::MAX).fold(start, |_, root: RootVal<X::Host>| root);

    let confirmed = || {
        let tolerances: Vec<Val<T>> = end.x.components().into_iter().map(|x| options.tolerance(x)).collect();
        confirm(residual(end.x), |distance| residual(moved(end.x, &tolerances, distance)))
    };
    RootVal { status: cond::<RootStatusVal, _, _>(end.status.is_ok(), confirmed, || end.status), ..end }
}
