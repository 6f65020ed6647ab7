//! Newton's iteration from one point, on the components of the unknown.

use foldwork::extend::{Subroutine, with_slope_of};
use foldwork::{Float, Seq, Val, cond, list, lit, select};

use super::Newton;
use super::root::{RootStatus, RootStatusVal, RootVal, confirm, is_negligible, reach};
use crate::floats::{System, Vector, all_finite, constant, detached, max_norm};
use crate::lu::{self, Matrix};

/// A damped step is halved fewer times than this.
const HALVINGS: u32 = 40;
/// What is within this fraction of a point's [`reach`] is near it.
const NEAR: f64 = 1.0 / 16.0;
/// A point is probed at this many distances, each 64 times the last.
const RINGS: usize = 4;

/// Gives the rows of a system's Jacobian.
pub(crate) type Jacobian<'a, T> = dyn Fn(&[Val<T>]) -> Vec<Vector<T>> + 'a;
/// How a search stands, and where.
pub(crate) type Found<T> = (RootVal<()>, Vector<T>);
/// That, and the greatest residual that each equation has had near there.
type Search<T> = (Found<T>, Vector<T>);

/// Without a `jacobian`, that of the `system` is derived.
pub(crate) fn iterate<T: Float>(
    options: &Newton<T>,
    x0: Vector<T>,
    system: &System<T>,
    jacobian: Option<&Jacobian<T>>,
) -> Found<T> {
    let start = RootVal::<()> { x: (), status: lit(RootStatus::IterationLimit), iterations: lit(0) };
    if !lu::admits(x0.len(), "solve a larger one over arrays, with `sparse::Krylov`") {
        return (start, x0);
    }
    let system = Subroutine::new(&x0, |x| system(&x));
    let (f, inlined) = (&|x: &[Val<T>]| system.call(&x.to_vec()), &|x: &[Val<T>]| system.inlined(&x.to_vec()));
    let moved = |x: &[Val<T>], by: &[Val<T>], factor: Val<T>| -> Vector<T> {
        x.iter().zip(by).map(|(&x, by)| by.mul_add(factor, x)).collect()
    };
    let residual = |x: &[Val<T>]| max_norm(&f(x));
    // The status is `IterationLimit` for as long as the search goes on.
    let goes_on = |&((RootVal { status, iterations, .. }, _), _): &Search<T>| {
        status.is(lit(RootStatus::IterationLimit)) & iterations.lt(options.max_iterations)
    };
    let step = |((RootVal { status, iterations, .. }, x), scales): Search<T>| {
        let fx = f(&x);
        let matrix =
            jacobian.map_or_else(|| Matrix::jacobian(inlined, &x, &|entry| entry), |rows| Matrix::Rows(rows(&x)));
        let (has_slopes, change) = (matrix.is_finite(), matrix.factored().solve(fx.clone()));
        let is_within = |bound: &dyn Fn(Val<T>) -> Val<T>| {
            change.iter().zip(&x).fold(lit(true), |all, (change, &x)| all & change.abs().le(bound(x)))
        };
        let is_short = is_within(&|x| options.tolerance(x));
        let is_near = is_within(&|x| reach(x) * constant::<T>(NEAR));
        let scales =
            scales.iter().zip(&fx).map(|(scale, f)| select(is_near, scale.max(f.abs()), constant::<T>(0.0))).collect();
        let factor = match options.is_damped {
            false => constant::<T>(-1.0),
            true => {
                let halvings = Seq::<Val<u32>>::range(lit(0), lit(HALVINGS));
                let factors = halvings.scan(constant::<T>(-2.0), |factor: Val<T>, _| factor * constant::<T>(0.5));
                let gains = |factor| is_short | residual(&moved(&x, &change, factor)).lt(max_norm(&fx));
                factors.find(gains).unwrap_or(constant::<T>(0.0))
            }
        };
        let next = moved(&x, &change, factor);
        let is_regular = has_slopes & all_finite(&next);
        // A function may also be zero because a wild step has taken it to where it underflows.
        let started_at_root = iterations.eq(lit(0)) & max_norm(&fx).eq(constant::<T>(0.0));
        let cases = [
            (factor.eq(constant::<T>(0.0)), RootStatus::NotARoot),
            // A first step that is short is confirmed by a second.
            (is_short & iterations.gt(lit(0)), RootStatus::Converged),
            (!is_regular, RootStatus::Singular),
            (started_at_root & !is_regular, RootStatus::Converged),
            (!(all_finite(&fx) & all_finite(&x)), RootStatus::NotFinite),
        ];
        let status = cases.into_iter().fold(status, |status, (applies, case)| select(applies, lit(case), status));
        let root = RootVal { x: (), status, iterations: iterations + is_regular.cast::<u32>() };
        ((root, list::select(is_regular, &next, &x)), scales)
    };
    let zeros = vec![constant(0.0); x0.len()];
    let ((end, x), scales) = list::repeat_while(&((start, x0), zeros), usize::MAX, goes_on, step);

    let confirmed = || confirm(residual(&x), || is_root(options, &x, &scales, f));
    (
        RootVal { status: cond::<RootStatusVal, _, _>(end.status.is_ok(), confirmed, || end.status), ..end },
        implicit(inlined, &x),
    )
}

/// `root`, with the derivatives that the implicit function theorem gives it, whatever way it was found. Each of three steps with
/// the Jacobian there, which have no length, makes one more order right.
pub(crate) fn implicit<T: Float>(f: &System<T>, root: &[Val<T>]) -> Vector<T> {
    let root = Vector::from_iter(root.iter().copied().map(detached));
    let factors = Matrix::jacobian(f, &root, &detached).factored();
    (0..3).fold(root, |x, _| {
        let change = factors.solve(f(&x).into_iter().map(|value| value - detached(value)).collect());
        x.into_iter().zip(change).map(|(x, change)| with_slope_of(x, x - change)).collect()
    })
}

/// Whether each equation's residual is negligible on its scale, or else rises when some unknown moves a little, as much
/// as at a double root. It must then be about as great as a derivative foretells, which it is not where a tolerance
/// spans whole waves of `f`.
fn is_root<T: Float>(options: &Newton<T>, unknowns: &Vector<T>, scales: &[Val<T>], f: &System<T>) -> Val<bool> {
    let c = constant::<T>;
    // The residuals of the equations that are still in doubt, and zero for the others.
    let doubts = f(unknowns).into_iter().zip(scales);
    let doubts: Vector<T> =
        doubts.map(|(residual, &scale)| select(is_negligible(residual, scale), c(0.0), residual)).collect();
    let is_settled = |doubts: &[Val<T>]| max_norm(doubts).eq(c(0.0));

    let probe = |(number, doubts): (Val<usize>, Vector<T>)| {
        let (ring, place) = (number / lit(2 * unknowns.len().max(1)), number % lit(2 * unknowns.len().max(1)));
        let widening = (lit(1usize) << (ring * lit(6))).cast::<T>();
        let shift = |(j, &x): (usize, &Val<T>)| {
            let least = options.tolerance(x) * c(16.0);
            let distance = (least * widening).min(reach(x) * c(NEAR)).max(least);
            let signed: Val<T> = select((place & lit(1)).eq(lit(0)), -distance, distance);
            select((place >> lit(1u32)).eq(lit(j)), signed, c(0.0))
        };
        let shift: Vector<T> = unknowns.iter().enumerate().map(shift).collect();
        let along_shift = |x: &Vector<T>| list::jvp(|x: Vector<T>| f(&x), x, &shift);
        let (found, from_there) = along_shift(&unknowns.iter().zip(&shift).map(|(&x, &by)| x + by).collect());
        let (_, from_here) = along_shift(unknowns);
        let judge = |(i, doubt): (usize, Val<T>)| {
            let least = (c(256.0) * doubt.abs()).max(c(0.5) * from_here[i].abs().min(from_there[i].abs()));
            select(found[i].abs().ge(least), c(0.0), doubt)
        };
        (number + lit(1), doubts.into_iter().enumerate().map(judge).collect())
    };
    let goes_on =
        |(number, doubts): &(Val<usize>, Vector<T>)| number.lt(lit(2 * RINGS * unknowns.len())) & !is_settled(doubts);
    is_settled(&list::repeat_while(&(lit(0), doubts), usize::MAX, goes_on, probe).1)
}
