//! Conjugate gradients and BiCGStab. This file runs their [recurrences](super::recurrences), and judges the results.

use std::panic::Location;

use foldwork::{Array, Error, Float, Result, Val, eval, evolve_until, lit, select, store, val, zip, zip3};

use super::LinearMap;
use super::lazy::Lazy;
use super::recurrences::{Carried, Method, advanced};
use super::units::{Normalised, residual_unit};
use crate::blamed;
use crate::compiled::compiled_once;
use crate::floats::{bad_tolerance, constant, epsilon, to_f64};

/// Solves `A x = b` by iteration. The units of `A`, `b` and the preconditioner make no difference to how it converges.
///
/// If `A` and the preconditioner are [pure](LinearMap::is_pure), the iterations run on the device without the host. Otherwise the
/// host applies them and waits in each iteration. The results are the same.
#[derive(Clone)]
#[must_use]
pub struct Krylov<'a, T: Float> {
    a: &'a dyn LinearMap<T>,
    preconditioner: Option<&'a dyn LinearMap<T>>,
    guess: Option<Array<T>>,
    tolerance: f64,
    max_iterations: usize,
}

impl<T: Float> std::fmt::Debug for Krylov<'_, T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { tolerance, max_iterations, .. } = self;
        f.debug_struct("Krylov")
            .field("tolerance", tolerance)
            .field("max_iterations", max_iterations)
            .finish_non_exhaustive()
    }
}

/// How an iteration ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum KrylovStatus {
    /// `b - A x`, computed afresh, is within the tolerance.
    Converged,
    /// It used up [`max_iterations`](Krylov::max_iterations).
    IterationLimit,
    /// The residual no longer falls. The tolerance is too fine for the float type and the matrix's condition.
    Stalled,
    /// It met a number that is not finite. The data has one, the solution is beyond the float type, or the matrix is
    /// singular or does not suit the method.
    Breakdown,
}

impl KrylovStatus {
    /// Whether it converged.
    pub fn is_ok(self) -> bool {
        self == Self::Converged
    }
}

impl std::fmt::Display for KrylovStatus {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Converged => "converged",
            Self::IterationLimit => "used up its iterations",
            Self::Stalled => "stalled",
            Self::Breakdown => "met a number that is not finite",
        })
    }
}

/// What a [`Krylov`] solver found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LinearSolution<T> {
    /// The iterate whose residual was least.
    pub x: Array<T>,
    /// The last iterate that was finite. The residual of conjugate gradients often rises for long while their error falls,
    /// so after [`IterationLimit`](KrylovStatus::IterationLimit) this is the better [`guess`](Krylov::guess) to go on from.
    pub last: Array<T>,
    /// How it ended.
    pub status: KrylovStatus,
    /// How many iterations it took.
    pub iterations: usize,
    /// The length of `b - A x` over that of `b`.
    pub residual: f64,
}

/// How a method's run from zero has ended.
struct Run<T> {
    /// The iterate whose residual is least and the last that is finite, if there are any.
    iterates: [Option<Array<T>>; 2],
    count: usize,
    /// The square of the length of the last residual.
    square: T,
}

impl<'a, T: Float> Krylov<'a, T> {
    /// A solver that starts from zero, with no preconditioner and a limit of 10,000 iterations. The tolerance is the square
    /// root of the float type's epsilon: 3.5e-4 in `f32`, and 1.5e-8 in `f64`.
    pub fn new(a: &'a impl LinearMap<T>) -> Self {
        Self { a, preconditioner: None, guess: None, tolerance: epsilon::<T>().sqrt(), max_iterations: 10_000 }
    }

    /// A map that roughly undoes the matrix.
    pub fn preconditioner(self, preconditioner: &'a impl LinearMap<T>) -> Self {
        Self { preconditioner: Some(preconditioner), ..self }
    }

    /// Where to start.
    pub fn guess(self, x: &Array<T>) -> Self {
        Self { guess: Some(x.clone()), ..self }
    }

    /// The length of the residual at which to stop, as a fraction of that of `b`.
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance, ..self }
    }

    /// The most iterations to take.
    pub fn max_iterations(self, max_iterations: usize) -> Self {
        Self { max_iterations, ..self }
    }

    /// Conjugate gradients. The matrix and the preconditioner must be symmetric and definite.
    #[track_caller]
    pub fn cg(&self, b: &Array<T>) -> Result<LinearSolution<T>> {
        let (krylov, caller) = (self, Location::caller());
        compiled_once!(|krylov: &Krylov<T>, b: &Array<T>| -> Result<LinearSolution<T>> {
            krylov.solve(b, Method::ConjugateGradients)
        })
        .map_err(|error| blamed(error, caller))
    }

    /// Van der Vorst's BiCGStab, for a square matrix that need not be symmetric. An iteration takes two products with it.
    #[track_caller]
    pub fn bicgstab(&self, b: &Array<T>) -> Result<LinearSolution<T>> {
        let (krylov, caller) = (self, Location::caller());
        compiled_once!(|krylov: &Krylov<T>, b: &Array<T>| -> Result<LinearSolution<T>> {
            krylov.solve(b, Method::BiCgStab)
        })
        .map_err(|error| blamed(error, caller))
    }

    /// The solution of [`cg`](Self::cg), as a lazy array. It has derivatives, by the implicit function theorem, and may be part of
    /// an [`evolve`](foldwork::evolve)'s step. The matrix and the preconditioner are traced, as if they were [pure](LinearMap::is_pure).
    ///
    /// There is no status: a read fails unless the solve, and any that a derivative takes, has converged.
    ///
    /// ```
    /// # use foldwork::{prelude::*, sparse::Krylov};
    /// let dev = foldwork::device::best()?;
    /// let total = |k: &Array<f64>| Krylov::new(&|x: &Array<f64>| k * x).lazy_cg(&dev.full(2, 1.0)).sum();
    /// let slopes = value_and_grad(total, &dev.array(&[1.0, 2.0])?).1.to_vec()?;
    /// assert!((slopes[1] + 0.25).abs() < 1e-8);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn lazy_cg(&self, b: &Array<T>) -> Array<T> {
        self.lazy(b, Method::ConjugateGradients)
    }

    /// [`lazy_cg`](Self::lazy_cg) for [`bicgstab`](Self::bicgstab).
    ///
    /// ```
    /// # use foldwork::sparse::{Csr, Krylov};
    /// let dev = foldwork::device::best()?;
    /// let a = Csr::from_triplets([2, 2], [(0, 0, 2.0), (0, 1, 1.0), (1, 1, 4.0)])?.upload::<f64>(&dev)?;
    /// let x = Krylov::new(&a).lazy_bicgstab(&dev.array(&[4.0, 8.0])?).to_vec()?;
    /// assert!((x[0] - 1.0).abs() + (x[1] - 2.0).abs() < 1e-7);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn lazy_bicgstab(&self, b: &Array<T>) -> Array<T> {
        self.lazy(b, Method::BiCgStab)
    }

    #[track_caller]
    fn lazy(&self, b: &Array<T>, method: Method) -> Array<T> {
        if let Some(mistake) = self.mistake(b.len(), self.a.apply(b).len()) {
            return crate::refused(b, &mistake);
        }
        let (krylov, caller) = (self, Location::caller());
        compiled_once!(|krylov: &Krylov<T>,
                        b: &Array<T>,
                        method: Method,
                        caller: &'static Location<'static>|
         -> Array<T> {
            let Krylov { a, tolerance, max_iterations, .. } = *krylov;
            let preconditioner = krylov.preconditioner.map(|map| b.prepare(|x| map.apply(x)));
            let (lazy, a) =
                (Lazy { method, preconditioner, tolerance, max_iterations, caller }, |x: &Array<T>| a.apply(x));
            lazy.solution([&a, &a], b, krylov.guess.as_ref())
        })
    }

    /// What is wrong with the options, if `b` has this length and the matrix so many `rows`.
    fn mistake(&self, b: usize, rows: usize) -> Option<String> {
        let x = self.guess.as_ref().map_or(b, Array::len);
        let misfit = || format!("b has the length {b}, but the guess has {x} and the matrix has {rows} rows");
        bad_tolerance(self.tolerance).or_else(|| ([x, rows] != [b; 2]).then(misfit))
    }

    /// Takes up to `most` iterations from `carried`, until the square of the residual's length is within `goal` or not finite.
    /// The host reads that after each.
    fn run_on_host(
        method: Method,
        system: &Normalised<T>,
        mut carried: Carried<T>,
        goal: T,
        most: usize,
    ) -> Result<Run<T>> {
        let (mut run, mut least) = (Run { iterates: [None, None], count: 0, square: T::of(1.0) }, T::of(1.0));
        while run.count < most {
            [carried, _] = store(method.next(system, &carried))?;
            (run.count, run.square) = (run.count + 1, carried.1[0].get()?);
            if run.square < least {
                (run.iterates[0], least) = (Some(carried.0[0].clone()), run.square);
            }
            if !run.square.is_finite() {
                break;
            }
            run.iterates[1] = Some(carried.0[0].clone());
            if run.square <= goal {
                break;
            }
        }
        Ok(run)
    }

    /// The same, as one loop on the device. Each iteration keeps the iterate before it, if that is the best so far.
    fn run_on_device(
        method: Method,
        system: &Normalised<T>,
        carried: Carried<T>,
        goal: T,
        most: usize,
    ) -> Result<Run<T>> {
        let (zero, one) = (carried.0[0].clone(), carried.1[0].map(|_| constant::<T>(1.0)));
        let (state, count) =
            evolve_until(most, (carried, [zero.clone(), zero], one), |number, (carried, [_, best], least)| {
                let (x, square) = (&carried.0[0], &carried.1[0]);
                let is_best = || number.val().gt(lit(0)) & square.val().lt(least.val());
                let best = zip(x, best).map(|(x, best)| select::<Val<T>>(is_best(), x, best));
                let [next, shared] = method.next(system, &carried);
                // The loop reports any mistake in them.
                let _ = store(shared);
                let is_done = next.1[0].map(|square| square.le(goal) | !square.is_finite());
                (
                    (next, [x.clone(), best], least.map(|least| select::<Val<T>>(is_best(), square.val(), least))),
                    is_done,
                )
            });
        let (x, [before, best], scalars) = eval((&state.0.0[0], &state.1, zip3(count, &state.0.1[0], &state.2)))?;
        let (count, square, least) = scalars.get()?;
        let best = if count > 0 && square < least { Some(x.clone()) } else { (least < T::of(1.0)).then_some(best) };
        let last = if square.is_finite() { (count > 0).then_some(x) } else { (count > 1).then_some(before) };
        Ok(Run { iterates: [best, last], count, square })
    }

    /// A method's own residual drifts from the true one, so it starts again from that, until some attempts have not helped.
    /// Each has the system and a residual scaled to about 1.
    fn solve(&self, b: &Array<T>, method: Method) -> Result<LinearSolution<T>> {
        let attempts = if method == Method::BiCgStab { 3 } else { 1 };
        let is_traced = self.a.is_pure() && self.preconditioner.is_none_or(|map| map.is_pure());
        let iterate = if is_traced { Self::run_on_device } else { Self::run_on_host };
        let (b, zero, one) = eval((b, b.map(|_| constant::<T>(0.0)), b.device().full([], T::of(1.0))))?;
        let mut x = self.guess.as_ref().unwrap_or(&zero).eval()?;
        let image = self.a.apply(&zero).eval()?;
        if let Some(mistake) = self.mistake(b.len(), image.len()) {
            return Err(Error::invalid_argument(mistake));
        }

        let mut size = to_f64(b.norm().get()?);
        let unit = residual_unit::<T>(size);
        let in_unit = |v: &Array<T>| if unit == 1.0 { v.clone() } else { v / T::of(unit) };
        if unit != 1.0 {
            size = to_f64(in_unit(&b).norm().get()?);
        }
        let residual_of = |x: &Array<T>| -> Result<(Array<T>, f64)> {
            let r = in_unit(&b) - self.a.apply(&in_unit(x));
            let (r, length) = eval((&r, r.norm()))?;
            Ok((r, to_f64(length.get()?)))
        };
        x = if size == 0.0 { zero.clone() } else { x };
        let goal = self.tolerance * size;
        let (mut r, mut length) = residual_of(&x)?;
        let mut last = x.clone();
        let mut iterations = 0;
        let (mut starts, mut setbacks) = (0, 0);
        let mut failure = (!length.is_finite() || !size.is_finite()).then_some(KrylovStatus::Breakdown);
        while length > goal && failure.is_none() {
            let before = length;
            let direction = (&r / T::of(length)).store()?;
            let system = Normalised::new(self.a, self.preconditioner, &direction);
            starts += 1;
            let (start, reach) = (method.start(direction, &zero, &one, starts), (goal / length).max(epsilon::<T>()));
            let (goal_square, most) = (T::of(reach * reach), self.max_iterations - iterations);
            let Run { iterates: corrections, count, square } = iterate(method, &system, start, goal_square, most)?;
            iterations += count;
            let mut end = match count > 0 {
                true if !square.is_finite() => KrylovStatus::Breakdown,
                true if square <= goal_square => KrylovStatus::Stalled,
                _ => KrylovStatus::IterationLimit,
            };
            let scale = T::of(length * system.factor());
            let corrected = |by: Array<T>| advanced(&x, || val(scale), &(by * T::of(unit)));
            let [best, latest] = corrections.map(|correction| correction.map(corrected));
            last = latest.unwrap_or_else(|| x.clone());
            if let Some(next) = best {
                let (next_r, next_length) = residual_of(&next.store()?)?;
                if next_length < length {
                    (x, r, length) = (next, next_r, next_length);
                } else if !next_length.is_finite() {
                    // The correction was finite only in the iteration's units.
                    last = x.clone();
                    end = KrylovStatus::Breakdown;
                }
            }
            setbacks += usize::from(length > 0.9 * before);
            failure = (length > goal && (end == KrylovStatus::IterationLimit || setbacks >= attempts)).then_some(end);
        }
        let residual = if length == 0.0 { 0.0 } else { length / size };
        Ok(LinearSolution { x, last, status: failure.unwrap_or(KrylovStatus::Converged), iterations, residual })
    }
}
