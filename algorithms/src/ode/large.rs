//! One large system, whose state is a whole array. Either the host runs the time loop and reads one verdict for each attempt, or
//! the loop runs on the device.

use std::panic::Location;

use foldwork::{
    Array, Components, Device, Element, Error, Float, Result, Val, eval, evolve_until, lit, select, val, zip, zip3,
};

use super::interval::{Interval, feasible};
use super::norm::{Tolerance, tempered};
use super::stepping::{Aim, Evidence, Progress, ProgressVal, Stepping};
use super::{Solution, Solver, Status, Tableau, first_step};
use crate::blamed;
use crate::floats::{all_finite, constant};

impl<T: Float> Solver<T> {
    /// Integrates one large system, as the method of lines gives, from `y0` at `t0` to `t1`. Call it outside closures.
    ///
    /// `f` builds the slope of the whole array, and each stage fuses with it. The method must be an explicit Runge-Kutta
    /// one. To go on from the result, give its `next_step` to [`first_step`](Self::first_step).
    ///
    /// ```
    /// # use foldwork::prelude::*;
    /// let rod = foldwork::device::best()?.array(&[0.0, 3.0, 0.0])?;
    /// let heat = |_t, u: &Array<f64>| u.sliding_map(Boundary::Periodic, |[l, c, r]| l - 2.0 * c + r);
    /// let end = Solver::new(Method::Tsit5).solve_array(&rod, 0.0, 10.0, heat)?;
    /// assert!(end.status.is_ok() && (end.y.max().get()? - 1.0).abs() < 1e-4);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn solve_array<E: Element<Val: Components<T>>, const R: usize>(
        &self,
        y0: &Array<E, R>,
        t0: T,
        t1: T,
        f: impl Fn(T, &Array<E, R>) -> Array<E, R>,
    ) -> Result<Solution<T, Array<E, R>>> {
        self.solve_system(y0, [t0, t1], &f, None)
    }

    /// [`solve_array`](Self::solve_array) as one loop on the device, with the same bits. `f` gets the time as an array, and is
    /// traced as the step of an [`evolve`](foldwork::evolve) is. So the host does not wait for each step.
    ///
    /// ```
    /// # use foldwork::prelude::*;
    /// let rod = foldwork::device::best()?.array(&[0.0f32, 3.0, 0.0])?;
    /// let heated = |t: &Array<f32, 0>, u: &Array<f32>| u.sliding_map(Boundary::Periodic, |[l, c, r]| l - 2.0 * c + r + t.val());
    /// let end = Solver::new(Method::Tsit5).evolve_array(&rod, 0.0, 4.0, heated)?;
    /// assert!(end.status.is_ok() && (end.y.max().get()? - 9.0).abs() < 1e-2);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn evolve_array<E: Element<Val: Components<T>>, const R: usize>(
        &self,
        y0: &Array<E, R>,
        t0: T,
        t1: T,
        f: impl Fn(&Array<T, 0>, &Array<E, R>) -> Array<E, R>,
    ) -> Result<Solution<T, Array<E, R>>> {
        self.solve_system(y0, [t0, t1], &|t, y| f(&y.device().full([], t), y), Some(&f))
    }

    #[track_caller]
    fn solve_system<E: Element<Val: Components<T>>, const R: usize>(
        &self,
        y0: &Array<E, R>,
        [t0, t1]: [T; 2],
        f: &Slope<T, E, R>,
        on_device: Option<&DeviceSlope<T, E, R>>,
    ) -> Result<Solution<T, Array<E, R>>> {
        if let Some(mistake) = self.mistake([t0, t1]) {
            return Err(Error::invalid_argument(mistake));
        }
        let Some(tableau) = self.method.tableau() else {
            return Err(Error::invalid_argument(format!(
                "an array needs an explicit Runge-Kutta method, not {:?}",
                self.method
            )));
        };
        let system = System { solver: self, tableau, dev: y0.device(), f, span: [t0, t1] };
        let (y, slope) = eval((y0, f(t0, y0)))?;
        if slope.shape() != y.shape() {
            return Err(Error::invalid_argument(format!(
                "the slope of a state of shape {:?} has the shape {:?}",
                y.shape(),
                slope.shape()
            )));
        }
        let caller = Location::caller();
        system.integrate(y, slope, on_device).map_err(|error| blamed(error, caller))
    }
}

/// How things stand after an attempt.
#[derive(Clone, Copy, Element)]
struct Stand<T> {
    progress: Progress<T>,
    /// How the run went, if it ends here.
    so_far: Solution<T, ()>,
    /// Whether there is another attempt, and its end and signed length.
    goes_on: bool,
    end: T,
    length: T,
}

/// The right-hand side of a system of arrays.
type Slope<'a, T, E, const R: usize> = dyn Fn(T, &Array<E, R>) -> Array<E, R> + 'a;
type DeviceSlope<'a, T, E, const R: usize> = dyn Fn(&Array<T, 0>, &Array<E, R>) -> Array<E, R> + 'a;

/// A state and its slope.
type Point<E, const R: usize> = [Array<E, R>; 2];

struct System<'a, T, E, const R: usize> {
    solver: &'a Solver<T>,
    tableau: &'a Tableau,
    dev: &'a Device,
    f: &'a Slope<'a, T, E, R>,
    span: [T; 2],
}

impl<T: Float, E: Element<Val: Components<T>>, const R: usize> System<'_, T, E, R> {
    /// Runs the same scalar code as a trajectory does.
    fn scalar<S: Element>(&self, f: impl Fn() -> S::Val) -> Result<S> {
        self.dev.full([], ()).map::<S::Val, _>(|()| f()).get()
    }

    fn tolerance(&self, y: E::Val) -> Tolerance<T> {
        let [rtol, atol] =
            [self.solver.rtol, self.solver.atol].map(|tolerance| vec![val(tolerance); y.components().len()]);
        Tolerance::new(&rtol, &atol)
    }

    /// `base + h Σ weights[k] stages[k]`, where a missing base is zero.
    fn combine(
        base: Option<&Array<E, R>>,
        h: &dyn Fn() -> Val<T>,
        weights: &[f64],
        stages: &[Array<E, R>],
    ) -> Array<E, R> {
        let each = |a: E::Val, b: E::Val, f: &dyn Fn(Val<T>, Val<T>) -> Val<T>| {
            E::Val::from_components(
                &a.components().into_iter().zip(b.components()).map(|(a, b)| f(a, b)).collect::<Vec<_>>(),
            )
        };
        let zero = stages[0].map::<E::Val, _>(|k| each(k, k, &|_, _| constant(0.0)));
        let terms = weights.iter().zip(stages).filter(|&(&weight, _)| weight != 0.0);
        let change = terms.fold(zero, |sum, (&weight, stage)| {
            zip(stage, sum).map::<E::Val, _>(|(k, sum)| each(k, sum, &|k, sum| k.mul_add(h() * T::of(weight), sum)))
        });
        base.map_or(change.clone(), |base| {
            zip(base, change).map::<E::Val, _>(|(y, change)| each(y, change, &|y, change| y + change))
        })
    }

    fn first_length(&self, y: &Array<E, R>, slope: &Array<E, R>) -> Result<T> {
        let [t0, t1] = self.span;
        if let Some(length) = self.solver.fixed_step.or(self.solver.first_step) {
            return Ok(length);
        }
        let norm = |values: &Array<E, R>| {
            zip(values, y)
                .map(|(values, y)| self.tolerance(y).mean_square_at(&values.components(), &y.components()))
                .mean()
                .sqrt()
        };
        let (size, speed) = eval((norm(y), norm(slope)))?;
        let (end, h): (T, T) = self.scalar(|| {
            let probe = Interval::toward(
                val(t1),
                val(t0),
                feasible(first_step::guess(size.val(), speed.val()), val(t0), val(t1)),
            );
            (probe.end, probe.length)
        })?;
        let after = (self.f)(end, &Self::combine(Some(y), &|| val(h), &[1.0], std::slice::from_ref(slope)));
        let change = norm(&Self::combine(None, &|| val(T::of(1.0)), &[1.0, -1.0], &[after, slope.clone()]));
        self.scalar(|| first_step::judge(self.tableau.order, val(h.abs()), speed.val(), change.val()))
    }

    /// What the attempt of this `length` from `y` to `next` is judged by. It is traced where the result is called.
    fn evidence(
        &self,
        [y, next]: [&Array<E, R>; 2],
        length: &dyn Fn() -> Val<T>,
        stages: &[Array<E, R>],
    ) -> impl Fn() -> Evidence + use<T, E, R> {
        let is_finite = zip(next, &stages[stages.len() - 1]).map(|ends| all_finite::<T>(&ends.components())).all();
        let mean_square = |weights: &[f64]| {
            let each = |(error, y, next): (E::Val, E::Val, E::Val)| {
                self.tolerance(y).mean_square(&error.components(), &y.components(), &next.components())
            };
            zip3(Self::combine(None, length, weights, stages), y, next).map(each).mean()
        };
        let errors = self
            .solver
            .fixed_step
            .is_none()
            .then(|| (mean_square(self.tableau.error), self.tableau.coarse_error.map(mean_square)));
        move || {
            let Some((fine, coarse)) = &errors else { return Evidence::IsFinite(is_finite.val()) };
            let error = coarse.as_ref().map_or(fine.val(), |coarse| tempered(fine.val(), coarse.val()));
            Evidence::Error(select(is_finite.val(), error, lit(f32::NAN)))
        }
    }

    fn stepping(&self) -> Stepping<T> {
        Stepping::new(*self.solver, self.span.map(val))
    }

    /// `first` is the signed length of the first step.
    fn stand(&self, progress: ProgressVal<T>, first: Val<T>) -> StandVal<T> {
        let Aim { goes_on, over, .. } = self.stepping().aim(progress, first, val(self.span[1]));
        let so_far = self.stepping().outcome(progress, [lit(true); 2]);
        StandVal { progress, so_far, goes_on, end: over.end, length: over.length }
    }

    /// Where the attempt from `start` ends, and how things then stand. `f` gives the slope at a node of the step.
    fn attempt(
        &self,
        start: &Point<E, R>,
        now: impl Fn() -> StandVal<T>,
        first: T,
        f: impl Fn(f64, &Array<E, R>) -> Array<E, R>,
    ) -> Result<(Point<E, R>, Array<Stand<T>, 0>)> {
        let ([y, slope], length) = (start, || now().length);
        let (mut stages, mut next) = (vec![slope.clone()], y.clone());
        for (node, weights) in self.tableau.rows() {
            next = Self::combine(Some(y), &length, weights, &stages);
            stages.push(f(node, &next).store()?);
        }
        let next = next.store()?;
        let evidence = self.evidence([y, &next], &length, &stages);
        let stand = self.dev.full([], ()).map::<StandVal<T>, _>(|()| {
            let aim = self.stepping().aim(now().progress, val(first), val(self.span[1]));
            self.stand(self.stepping().judge(now().progress, aim, evidence()).1, val(first))
        });
        Ok(([next, stages.swap_remove(stages.len() - 1)], stand))
    }

    fn run_on_host(&self, mut point: Point<E, R>, mut now: Stand<T>) -> Result<(Point<E, R>, Stand<T>)> {
        let first = now.progress.h;
        while now.goes_on {
            let Stand { progress, end, length, .. } = now;
            let time = |node: f64| if node == 1.0 { end } else { length.mul_add(T::of(node), progress.t) };
            let (next, stand) = self.attempt(&point, || val(now), first, |node, y| (self.f)(time(node), y))?;
            now = stand.get()?;
            point = if now.progress.steps > progress.steps { next } else { point };
        }
        Ok((point, now))
    }

    fn run_on_device(
        &self,
        point: Point<E, R>,
        now: Stand<T>,
        f: &DeviceSlope<T, E, R>,
    ) -> Result<(Point<E, R>, Stand<T>)> {
        let (first, mut traced) = (now.progress.h, Ok(()));
        let most = if now.goes_on { usize::MAX } else { 0 };
        let ((point, now), _) = evolve_until(most, (point, self.dev.full([], now)), |_, (point, now)| {
            let time = |node: f64| {
                now.map(|now| if node == 1.0 { now.end } else { now.length.mul_add(T::of(node), now.progress.t) })
            };
            let attempt = self.attempt(&point, || now.val(), first, |node, y| f(&time(node), y));
            let (next, stand) = attempt.map_err(|error| traced = Err(error)).unwrap_or((point.clone(), now.clone()));
            let is_accepted = || stand.val().progress.steps.gt(now.val().progress.steps);
            let chosen = |k: usize| {
                zip(&next[k], &point[k]).map::<E::Val, _>(|(new, old)| select::<E::Val>(is_accepted(), new, old))
            };
            (([chosen(0), chosen(1)], stand.clone()), stand.map(|stand| !stand.goes_on))
        });
        let (point, now) = traced.and_then(|()| eval((point, now)))?;
        Ok((point, now.get()?))
    }

    fn integrate(
        &self,
        y: Array<E, R>,
        slope: Array<E, R>,
        on_device: Option<&DeviceSlope<T, E, R>>,
    ) -> Result<Solution<T, Array<E, R>>> {
        let ([t0, t1], zero) = (self.span, T::of(0.0));
        let without_a_step =
            |t, y, status| Ok(Solution { t, y, status, steps: 0, rejected: 0, next_step: zero, fired: 0 });
        if y.is_empty() {
            return without_a_step(t1, y, Status::Success);
        }
        if !zip(&y, &slope).map(|start| all_finite::<T>(&start.components())).all().get()? {
            return without_a_step(t0, y, Status::NotFinite);
        }
        let length = self.first_length(&y, &slope)?;
        let start: Stand<T> = self.scalar(|| {
            let start = self.stepping().start(val(length), lit(true));
            self.stand(start, start.h)
        })?;
        let ([y, _], end) = match on_device {
            Some(f) => self.run_on_device([y, slope], start, f)?,
            None => self.run_on_host([y, slope], start)?,
        };
        let Solution { t, y: (), status, steps, rejected, next_step, fired } = end.so_far;
        Ok(Solution { t, y, status, steps, rejected, next_step, fired })
    }
}
