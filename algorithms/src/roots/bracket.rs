//! Newton's method kept inside a bracket by bisection.

use foldwork::{Float, Val, cond, hylo, lit, maybe, select};

use super::Newton;
use super::root::{RootStatus, RootStatusVal, RootVal, confirm};
use crate::floats::{constant, detached};

/// Gives a function's value and its derivative.
pub type Sloped<'a, T> = dyn Fn(Val<T>) -> (Val<T>, Val<T>) + 'a;
/// A point and the function's value there.
pub type Sample<T> = (Val<T>, Val<T>);
/// The ends of a bracket. At the first the function is not zero, and at the second it is zero or has the other sign.
pub type Bracket<T> = [Sample<T>; 2];
/// A bracket, the point to try next, the length of the step to it, and the number of steps.
type Search<T> = (Bracket<T>, Val<T>, Val<T>, Val<u32>);

/// Shrinks `bracket` to the `tolerance` at its ends. Also returns the number of steps.
pub fn narrow<T: Float>(
    f: &Sloped<T>,
    bracket: Bracket<T>,
    tolerance: impl Fn(Val<T>) -> Val<T>,
) -> (Bracket<T>, Val<u32>) {
    let (zero, half) = (constant::<T>(0.0), constant::<T>(0.5));
    let is_inside = |x: Val<T>, [(a, _), (b, _)]: Bracket<T>| x.gt(a.min(b)) & x.lt(a.max(b));
    let middle = |[(a, _), (b, _)]: Bracket<T>| a.mul_add(half, b * half);
    let step = |(bracket @ [(a, fa), (b, fb)], x, last, steps): Search<T>| {
        maybe((b - a).abs().gt(tolerance(b)) & fb.ne(zero) & is_inside(x, bracket), || {
            let (fx, slope) = f(x);
            let is_before = (fx * fa.signum()).gt(zero);
            let bracket: Bracket<T> = select(is_before, [(x, fx), (b, fb)], [(a, fa), (x, fx)]);
            let across = select::<Val<T>>(is_before, b, a) - x;
            // A step too short to matter is lengthened, so that it crosses the root. If it fails to, bisection follows.
            let (change, least) = (-fx / slope, half * tolerance(x));
            let is_short = change.abs().lt(least);
            let next = x + select::<Val<T>>(is_short, least.copysign(across), change);
            let by_newton = (next, select::<Val<T>>(is_short, zero, change.abs()));
            let is_good = is_inside(next, bracket) & change.abs().lt(half * last);
            let (x, last): Sample<T> = select(is_good, by_newton, (middle(bracket), across.abs()));
            let search = (bracket, x, last, steps + lit(1));
            (search, search)
        })
    };
    let [(a, fa), (b, fb)] = bracket;
    let secant = (b - a).mul_add(fa / (fa - fb), a);
    let start: Search<T> =
        (bracket, select(is_inside(secant, bracket), secant, middle(bracket)), (b - a).abs(), lit(0));
    let (bracket, _, _, steps): Search<T> = hylo(start, step, start, |_, search: Search<T>| search);
    (bracket, steps)
}

/// `root`, with the derivatives that the implicit function theorem gives it, whatever way it was found. Two of Newton's
/// steps, which have no length, make them right up to the third order.
pub fn implicit<T: Float>(f: &Sloped<T>, root: Val<T>) -> Val<T> {
    let residual = detached(f(detached(root)).0);
    (0..2).fold(detached(root), |root, _| {
        let (value, slope) = f(root);
        let nothing = (value - residual) / slope;
        select(nothing.is_nan(), root, root - nothing)
    })
}

pub(super) fn root<T: Float>(options: &Newton<T>, ends: [Val<T>; 2], f: &Sloped<T>) -> RootVal<T> {
    let zero = constant::<T>(0.0);
    let [first @ (a, fa), second @ (b, fb)] = ends.map(|x| (x, f(x).0));
    let is_finite = a.is_finite() & b.is_finite() & !fa.is_nan() & !fb.is_nan();
    let search = || {
        let bracket: Bracket<T> = select(fa.eq(zero), [second, first], [first, second]);
        let ([before, after], iterations) = narrow(f, bracket, |x| options.tolerance(x));
        let (x, fx): Sample<T> = select(before.1.abs().lt(after.1.abs()), before, after);
        // A continuous function changes much more over a wider stretch than over the bracket.
        let aside =
            |distance: f64| f(options.tolerance(x).mul_add(constant::<T>(distance), x).clamp(a.min(b), a.max(b))).0;
        let is_continuous = || (aside(1e3) - aside(-1e3)).abs().ge(constant::<T>(2.0) * (after.1 - before.1).abs());
        RootVal::<T> { x: implicit(f, x), status: confirm(fx.abs(), is_continuous), iterations }
    };
    let status: RootStatusVal = select(is_finite, lit(RootStatus::NoBracket), lit(RootStatus::NotFinite));
    let has_root = fa.min(fb).le(zero) & fa.max(fb).ge(zero);
    cond(is_finite & has_root, search, || RootVal::<T> { x: a, status, iterations: lit(0) })
}
