//! Krylov solves that read nothing on the host, and so can be differentiated and be part of a loop's step.

use std::panic::Location;

use foldwork::extend::{custom_root, ensure_for};
use foldwork::{Array, Float, Prepared, Val, evolve_until, lit, select, store, val, zip, zip3};

use super::LinearMap;
use super::recurrences::Method;
use super::units::Normalised;
use crate::floats::{constant, epsilon};

/// A method's own residual drifts from the true one, so it may start again from that, up to this many times in all.
const STARTS: usize = 4;

type Map<'a, T> = &'a dyn Fn(&Array<T>) -> Array<T>;

#[derive(Clone)]
pub struct Lazy<T> {
    pub method: Method,
    pub preconditioner: Option<Prepared<T, 1, T, 1>>,
    pub tolerance: f64,
    pub max_iterations: usize,
    pub caller: &'static Location<'static>,
}

impl<T: Float> Lazy<T> {
    /// The `x` for which `a(x)` is `b`. It iterates with `same`, which has the values of `a` but need not have its derivatives.
    pub fn solution(self, [a, same]: [Map<T>; 2], b: &Array<T>, guess: Option<&Array<T>>) -> Array<T> {
        let x = self.iterated(same, b, guess);
        custom_root(
            |x| a(x) - b,
            &x,
            move |[plain, transposed], side| {
                // A symmetric map is quicker than what reverse mode makes of it.
                let same = if self.method == Method::ConjugateGradients { plain } else { transposed };
                self.clone().solution([transposed, same], side, None)
            },
        )
    }

    fn iterated(&self, a: Map<T>, b: &Array<T>, guess: Option<&Array<T>>) -> Array<T> {
        let (size, zero) = (b.norm(), T::of(0.0));
        let is_within = |length: Val<T>| length.le(size.val() * T::of(self.tolerance)) & length.is_finite();
        let start = match guess {
            Some(guess) => guess.map(|x| select::<Val<T>>(size.val().eq(zero), zero, x)),
            None => b.device().full(b.len(), zero),
        };
        let residual = b - a(&start);
        let state = (start, residual.norm(), residual, b.device().full([], 0usize));
        let ((x, length, ..), _) = evolve_until(STARTS, state, |_, (x, length, residual, used)| {
            let goal = zip(&length, &size).map(|(length, size)| size * T::of(self.tolerance) / length);
            let (correction, used) = self.correction(a, residual / &length, &goal, &used);
            let x = zip(x, correction)
                .map(|(x, by)| select::<Val<T>>(is_within(length.val()), x, by.mul_add(length.val(), x)));
            let residual = b - a(&x);
            let length = residual.norm();
            let is_done = zip(&length, &used).map(|(length, used)| is_within(length) | used.ge(self.max_iterations));
            ((x, length, residual, used), is_done)
        });
        let cause = "the linear solve of this line, or of its derivative, has not reached its tolerance. Raise that or \
                     `max_iterations`, or add a preconditioner; `cg` and `bicgstab` tell more";
        x.map(|x| ensure_for(self.caller, is_within(length.val()), x, cause))
    }

    /// What `a` takes to within `goal` of `side`, whose length is 1. With it comes the count of all iterations, of which some are `used`.
    fn correction(
        &self,
        a: Map<T>,
        side: Array<T>,
        goal: &Array<T, 0>,
        used: &Array<usize, 0>,
    ) -> (Array<T>, Array<usize, 0>) {
        // Each map is scaled so that it about keeps the length of a vector.
        let undone = self.preconditioner.as_ref().map(|map| (map, map.apply(&side).norm()));
        let preconditioner = |v: &Array<T>| undone.as_ref().map_or(v.clone(), |(map, gain)| map.apply(v) / gain);
        let gain = a(&preconditioner(&side)).norm();
        let scaled = |v: &Array<T>| a(v) / &gain;
        let system = Normalised::as_they_are(&scaled, undone.is_some().then_some(&preconditioner as &dyn LinearMap<T>));
        let (zero, one) = (side.device().full(side.len(), T::of(0.0)), side.device().full([], T::of(1.0)));
        let start = self.method.start(side, &zero, &one, 1);
        let ((vectors, _), count) = evolve_until(self.max_iterations, start, |number, carried| {
            let [next, shared] = self.method.next(&system, &carried);
            // The loop reports any mistake in them.
            let _ = store(shared);
            let is_done = zip3(&next.1[0], number, used).map(|(square, number, used)| {
                let is_short = square.sqrt().gt(goal.val().max(constant::<T>(epsilon::<T>()))) & square.is_finite();
                !is_short | (number + used + lit(1)).ge(val(self.max_iterations))
            });
            (next, is_done)
        });
        (&vectors[0] / &gain, used + count)
    }
}
