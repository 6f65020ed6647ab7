//! Newton's iteration from one point: an unfold of steps, of which a fold keeps the last.

use foldwork::{Components, Float, Seq, Val, add, cond, jvp, lit, maybe, select, unfold};

use super::Newton;
use super::root::{RootStatus, RootStatusVal, RootVal, confirm, is_tiny};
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
                // Each step doubles the orders to which the root's own derivatives are right, so there are two at least.
                (is_short & iterations.gt(lit(0)), RootStatus::Converged),
                (!is_regular, RootStatus::Singular),
                (started_at_root & !is_regular, RootStatus::Converged),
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

    let confirmed = || confirm(residual(end.x), || rises_around(options, end.x, f));
    RootVal { status: cond::<RootStatusVal, _, _>(end.status.is_ok(), confirmed, || end.status), ..end }
}

/// Whether each equation's residual is tiny, or grows when some unknown moves by 16 tolerances as much as at a double root. It must then
/// be about as great as the derivative foretells, which it is not where a tolerance spans whole waves of `f`.
fn rises_around<T: Float, X: Components<T>>(options: &Newton<T>, x: X, f: &dyn Fn(X) -> X) -> Val<bool> {
    let (c, unknowns, residuals) = (constant::<T>, x.components(), f(x).components());
    let tiny: Vec<Val<bool>> = residuals.iter().map(|&residual| is_tiny(residual)).collect();
    let rises = Seq::<Val<usize>>::range(lit(0), lit(2 * unknowns.len())).fold_list(&tiny, |rises, probe| {
        let distance: Val<T> = select((probe & lit(1)).eq(lit(0)), c(-16.0), c(16.0));
        let shift = |(j, &x): (usize, &Val<T>)| {
            select((probe >> lit(1u32)).eq(lit(j)), distance * options.tolerance(x), c(0.0))
        };
        let shift = X::from_components(&unknowns.iter().enumerate().map(shift).collect::<Vec<Val<T>>>());
        let (found, foretold) = (f(add(x, shift)).components(), jvp::<X, X, X>(f, x, shift).1.components());
        let least = |i: usize| (c(256.0) * residuals[i].abs()).max(c(0.5) * foretold[i].abs());
        rises.into_iter().enumerate().map(|(i, rises)| rises | found[i].abs().ge(least(i))).collect()
    });
    rises.into_iter().fold(lit(true), |all, rises| all & rises)
}
