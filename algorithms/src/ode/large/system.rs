//! The attempts of a system whose state is a whole array.

use foldwork::{
    Array, Components, Device, Element, Error, Float, Result, Val, eval, evolve_until, lit, select, val, zip, zip3,
};

use crate::floats::{all_finite, constant};
use crate::ode::interval::{Interval, feasible};
use crate::ode::norm::{Tolerance, tempered};
use crate::ode::stepping::{Aim, Evidence, Progress, ProgressVal, Stepping};
use crate::ode::{Solution, Solver, Status, Tableau, first_step};

/// How things stand after an attempt.
#[derive(Clone, Copy, Element)]
pub struct Stand<T> {
    pub progress: Progress<T>,
    /// How the run went, if it ends here.
    pub so_far: Solution<T, ()>,
    /// The signed length of the first step, and the time that no step may pass.
    pub first: T,
    pub limit: T,
    /// Whether there is another attempt, and its end and signed length.
    pub goes_on: bool,
    pub end: T,
    pub length: T,
}

/// The right-hand side of a system of arrays.
pub type Slope<'a, T, E, const R: usize> = dyn Fn(T, &Array<E, R>) -> Array<E, R> + 'a;
pub type DeviceSlope<'a, T, E, const R: usize> = dyn Fn(&Array<T, 0>, &Array<E, R>) -> Array<E, R> + 'a;
pub type Preconditioner<'a, T, E, const R: usize> = dyn Fn(T, &Array<E, R>, T, &Array<E, R>) -> Array<E, R> + 'a;

/// A state and its slope.
pub type Point<E, const R: usize> = [Array<E, R>; 2];

pub struct Trial<E, const R: usize> {
    pub point: Point<E, R>,
    /// The estimate of the error, and any of lower order.
    pub errors: Vec<Array<E, R>>,
    /// Whether its linear systems, if it has any, have been solved.
    pub is_solved: bool,
}

pub struct System<'a, T, E, const R: usize> {
    pub solver: &'a Solver<T>,
    pub dev: &'a Device,
    pub f: &'a Slope<'a, T, E, R>,
    pub preconditioner: Option<&'a Preconditioner<'a, T, E, R>>,
    pub span: [T; 2],
}

/// `f` of each component of `a`, and the matching one of `b`.
pub fn each<T: Float, Y: Components<T>>(a: Y, b: Y, f: impl Fn(Val<T>, Val<T>) -> Val<T>) -> Y {
    Y::from_components(&Vec::from_iter(a.components().into_iter().zip(b.components()).map(|(a, b)| f(a, b))))
}

/// `base + h Σ weights[k] stages[k]`, where a missing base is zero.
pub fn combine<T: Float, E: Element<Val: Components<T>>, const R: usize>(
    base: Option<&Array<E, R>>,
    h: &dyn Fn() -> Val<T>,
    weights: &[f64],
    stages: &[Array<E, R>],
) -> Array<E, R> {
    let zero = stages[0].map::<E::Val, _>(|k| each(k, k, |_, _| constant(0.0)));
    let terms = weights.iter().zip(stages).filter(|&(&weight, _)| weight != 0.0);
    let change = terms.fold(zero, |sum, (&weight, stage)| {
        zip(stage, sum).map::<E::Val, _>(|(k, sum)| each(k, sum, |k, sum| k.mul_add(h() * T::of(weight), sum)))
    });
    base.map_or(change.clone(), |base| {
        zip(base, change).map::<E::Val, _>(|(y, change)| each(y, change, |y, change| y + change))
    })
}

/// An error, unless `array` has the shape of the `state`.
pub fn check_shape<E: Element, const R: usize>(what: &str, array: &Array<E, R>, state: &Array<E, R>) -> Result<()> {
    let cause = || format!("{what} of a state of shape {:?} has the shape {:?}", state.shape(), array.shape());
    if array.shape() == state.shape() { Ok(()) } else { Err(Error::invalid_argument(cause())) }
}

impl<T: Float, E: Element<Val: Components<T>>, const R: usize> System<'_, T, E, R> {
    /// Runs the same scalar code as a trajectory does.
    pub fn scalar<S: Element>(&self, f: impl Fn() -> S::Val) -> Result<S> {
        self.dev.full([], ()).map::<S::Val, _>(|()| f()).get()
    }

    pub fn tolerance(&self, y: E::Val) -> Tolerance<T> {
        let [rtol, atol] =
            [self.solver.rtol, self.solver.atol].map(|tolerance| vec![val(tolerance); y.components().len()]);
        Tolerance::new(&rtol, &atol)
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
        let after = (self.f)(end, &combine(Some(y), &|| val(h), &[1.0], std::slice::from_ref(slope)));
        let change = norm(&combine(None, &|| val(T::of(1.0)), &[1.0, -1.0], &[after, slope.clone()]));
        self.scalar(|| {
            first_step::judge(self.solver.method.error_order().unwrap_or(1), val(h.abs()), speed.val(), change.val())
        })
    }

    fn stepping(&self) -> Stepping<T> {
        Stepping::new(*self.solver, self.span.map(val))
    }

    pub fn stand(&self, progress: ProgressVal<T>, [first, limit]: [Val<T>; 2]) -> StandVal<T> {
        let Aim { goes_on, over, .. } = self.stepping().aim(progress, first, limit);
        let so_far = self.stepping().outcome(progress, [lit(true); 2]);
        StandVal { progress, so_far, first, limit, goes_on, end: over.end, length: over.length }
    }

    /// The state `y` at `t` with its slope, and whether both are finite.
    pub fn point(&self, t: T, y: &Array<E, R>) -> Result<(Point<E, R>, bool)> {
        let point @ [y, slope] = &eval([y.clone(), (self.f)(t, y)])?;
        check_shape("the slope", slope, y)?;
        Ok((point.clone(), zip(y, slope).map(|both| all_finite::<T>(&both.components())).all().get()?))
    }

    /// The first point, and how things stand there.
    pub fn start(&self, y0: &Array<E, R>) -> Result<(Point<E, R>, Stand<T>)> {
        let (point, is_finite) = self.point(self.span[0], y0)?;
        let length = if is_finite && !y0.is_empty() { self.first_length(&point[0], &point[1])? } else { T::of(0.0) };
        let stand = self.scalar(|| {
            let mut start = self.stepping().start(val(length), val(is_finite && !y0.is_empty()));
            start.t = val(self.span[usize::from(y0.is_empty())]);
            start.halt = val(if is_finite { Status::Success } else { Status::NotFinite });
            self.stand(start, [start.h, val(self.span[1])])
        })?;
        Ok((point, stand))
    }

    /// A step of this `length`. `f` gives the slope at a node of the step.
    fn explicit_trial(
        tableau: &Tableau,
        [y, slope]: &Point<E, R>,
        length: &dyn Fn() -> Val<T>,
        f: impl Fn(f64, &Array<E, R>) -> Array<E, R>,
    ) -> Result<Trial<E, R>> {
        let (mut stages, mut next) = (vec![slope.clone()], y.clone());
        for (node, weights) in tableau.rows() {
            next = combine(Some(y), length, weights, &stages);
            stages.push(f(node, &next).store()?);
        }
        let errors = [tableau.error]
            .into_iter()
            .chain(tableau.coarse_error)
            .map(|weights| combine(None, length, weights, &stages));
        Ok(Trial {
            errors: errors.collect(),
            point: [next.store()?, stages.swap_remove(stages.len() - 1)],
            is_solved: true,
        })
    }

    /// A step from the `start` at the first of two times to the second.
    pub fn trial(&self, start: &Point<E, R>, [t, end]: [T; 2]) -> Result<Trial<E, R>> {
        let time = |node: f64| if node == 1.0 { end } else { (end - t).mul_add(T::of(node), t) };
        match (self.solver.method.tableau(), self.solver.method.rosenbrock()) {
            (Some(tableau), _) => {
                Self::explicit_trial(tableau, start, &|| val(end - t), |node, y| (self.f)(time(node), y))
            }
            (_, method) => self.stiff_trial(method.expect("the method has been checked"), start, [t, end]),
        }
    }

    /// How things stand after a `trial` from the state `y`.
    pub fn judged(&self, y: &Array<E, R>, trial: &Trial<E, R>, now: impl Fn() -> StandVal<T>) -> Array<Stand<T>, 0> {
        let [next, slope] = &trial.point;
        let is_finite = zip(next, slope).map(|ends| all_finite::<T>(&ends.components())).all();
        let mean_square = |error: &Array<E, R>| {
            let each = |(error, y, next): (E::Val, E::Val, E::Val)| {
                self.tolerance(y).mean_square(&error.components(), &y.components(), &next.components())
            };
            zip3(error, y, next).map(each).mean()
        };
        let errors = Vec::from_iter(trial.errors.iter().filter(|_| self.solver.fixed_step.is_none()).map(mean_square));
        self.dev.full([], ()).map::<StandVal<T>, _>(|()| {
            let (StandVal { progress, first, limit, .. }, is_sound) = (now(), is_finite.val() & trial.is_solved);
            let evidence = match errors.iter().map(Array::val).reduce(tempered) {
                Some(error) => Evidence::Error(select(is_sound, error, lit(f32::NAN))),
                None => Evidence::IsFinite(is_sound),
            };
            let (_, mut progress) =
                self.stepping().judge(progress, self.stepping().aim(progress, first, limit), evidence);
            let is_unsolved = progress.halt.is(lit(Status::NotFinite)) & !trial.is_solved;
            progress.halt = select(is_unsolved, lit(Status::Unsolved), progress.halt);
            self.stand(progress, [first, limit])
        })
    }

    pub fn run_on_device(
        &self,
        tableau: &Tableau,
        (point, now): (Point<E, R>, Stand<T>),
        f: &DeviceSlope<T, E, R>,
    ) -> Result<(Point<E, R>, Stand<T>)> {
        let mut traced = Ok(());
        let most = if now.goes_on { usize::MAX } else { 0 };
        let ((point, now), _) = evolve_until(most, (point, self.dev.full([], now)), |_, (point, now)| {
            let time = |node: f64| {
                now.map(|now| if node == 1.0 { now.end } else { now.length.mul_add(T::of(node), now.progress.t) })
            };
            let trial = Self::explicit_trial(tableau, &point, &|| now.val().length, |node, y| f(&time(node), y));
            let attempt = trial.map(|trial| (self.judged(&point[0], &trial, || now.val()), trial.point));
            let (stand, next) = attempt.map_err(|error| traced = Err(error)).unwrap_or((now.clone(), point.clone()));
            let is_accepted = || stand.val().progress.steps.gt(now.val().progress.steps);
            let chosen = |k: usize| {
                zip(&next[k], &point[k]).map::<E::Val, _>(|(new, old)| select::<E::Val>(is_accepted(), new, old))
            };
            (([chosen(0), chosen(1)], stand.clone()), stand.map(|stand| !stand.goes_on))
        });
        let (point, now) = traced.and_then(|()| eval((point, now)))?;
        Ok((point, now.get()?))
    }
}
