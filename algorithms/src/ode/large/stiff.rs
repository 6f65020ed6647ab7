//! A Rosenbrock step of a whole array. Its linear systems are solved by BiCGStab, with products that forward mode takes from the
//! right-hand side.
//!
//! They are solved in units of the tolerance, as `(I - γ h J) k = b`. Where `J` only damps, the residual of that bounds the error of `k`.

use std::cell::{Cell, RefCell};

use foldwork::{
    Array, Components, Element, Error, Float, Prepared, Result, Val, eval, pushforward, select, val, zip, zip3, zip4,
};

use super::directions::{Directions, square};
use super::system::{Point, System, Trial, check_shape, combine};
use crate::floats::{constant, epsilon, tiny, to_f64, width};
use crate::ode::method::{Linear, Rosenbrock, Stepped, towards};
use crate::sparse::{Krylov, KrylovStatus};

/// The root mean square of a stage's residual, in units of the tolerance. Later stages multiply it by up to a hundred.
const RESIDUAL: f64 = 1e-3;
/// A solve that takes more is given up, and a shorter step makes the next one easier.
const MAX_ITERATIONS: usize = 1000;

/// Each component of `y` in turn, as one list.
fn flat<T: Float, E: Element<Val: Components<T>>, const R: usize>(y: &Array<E, R>) -> Array<T> {
    let planes = (0..width::<E::Val>()).map(|c| y.map(|y| y.components()[c]).reshape([y.len()]));
    planes.reduce(|earlier, plane| earlier.concatenate(0, plane)).unwrap_or_else(|| y.device().full(0, T::of(0.0)))
}

/// The inverse of [`flat`], for this `shape`.
fn shaped<T: Float, E: Element<Val: Components<T>>, const R: usize>(all: &Array<T>, shape: [usize; R]) -> Array<E, R> {
    let (count, len) = (width::<E::Val>(), shape.iter().product::<usize>());
    let plane = |c: usize| all.slice(c * len..(c + 1) * len).reshape(shape);
    (1..count).fold(plane(0).map::<E::Val, _>(|x| E::Val::from_components(&vec![x; count])), |y, c| {
        zip(y, plane(c)).map::<E::Val, _>(|(y, x)| {
            let mut components = y.components();
            components[c] = x;
            E::Val::from_components(&components)
        })
    })
}

struct Linearised<'a, T: Float, E, const R: usize> {
    system: &'a System<'a, T, E, R>,
    shape: [usize; R],
    span: [T; 2],
    /// `γ h`
    shift: T,
    /// The error that each number may have.
    units: Array<T>,
    by_time: Array<T>,
    matrix: Prepared<T, 1, T, 1>,
    preconditioner: Option<Prepared<T, 1, T, 1>>,
    directions: RefCell<Directions<T>>,
    /// Once a solve has failed, no other is tried.
    is_solved: Cell<bool>,
    error: RefCell<Option<Error>>,
}

impl<T: Float, E: Element<Val: Components<T>>, const R: usize> System<'_, T, E, R> {
    pub fn stiff_trial(&self, method: Rosenbrock, start: &Point<E, R>, span: [T; 2]) -> Result<Trial<E, R>> {
        let ([y, slope], linear) = (eval(start.each_ref().map(flat))?, Linearised::new(self, method, start, span)?);
        let stepped = method.step(&linear, &y, &slope);
        let is_judged = self.solver.fixed_step.is_none() && linear.is_solved.get();
        let error = if is_judged { linear.unless_stalled(method, [&y, &slope], &stepped)? } else { stepped.error };
        linear.error.take().map_or(Ok(()), Err)?;
        let [y, slope, error] = [stepped.y, stepped.slope, error].map(|all| shaped(&all, linear.shape));
        Ok(Trial { point: eval([y, slope])?, errors: vec![error], is_solved: linear.is_solved.get() })
    }
}

impl<'a, T: Float, E: Element<Val: Components<T>>, const R: usize> Linearised<'a, T, E, R> {
    fn new(
        system: &'a System<T, E, R>,
        method: Rosenbrock,
        [y, slope]: &Point<E, R>,
        span @ [t, end]: [T; 2],
    ) -> Result<Self> {
        let (shape, shift, solver) = (y.shape(), (end - t) * T::of(method.gamma()), system.solver);
        let allowed = flat(y).map(|y| y.abs().mul_add(solver.rtol, solver.atol));
        let least =
            allowed.max().map(|most| (most * constant::<T>(epsilon::<T>())).max(constant::<T>(tiny::<T>().sqrt())));
        let units = allowed.map(|allowed| allowed.max(least.val())).eval()?;

        // The right-hand side takes a host's time, so that derivative is a difference of second order, within the step.
        let reach = (end - t).abs() * T::of(epsilon::<T>().cbrt());
        let reach =
            reach.max(t.abs() * T::of(4.0 * epsilon::<T>())).min((end - t).abs() * T::of(0.5)).copysign(end - t);
        let gaps = [reach, reach + reach].map(|reach| (t + reach) - t);
        let [near, far] = gaps.map(|gap| (flat(&(system.f)(t + gap, y)) - flat(slope)) / gap);
        let by_time =
            ((near * gaps[1] - far * gaps[0]) / (gaps[1] - gaps[0])).map(crate::floats::finite_or_zero).eval()?;

        let in_units = |map: &dyn Fn(&Array<E, R>) -> Array<E, R>, z: &Array<T>| {
            flat(&map(&shaped(&(z * &units), shape))) / &units
        };
        let matrix = units.prepare(|z| z - in_units(&|v| pushforward(|y| (system.f)(t, y), y, v).1, z) * shift);
        let mut preconditioner = None;
        if let Some(undo) = system.preconditioner {
            check_shape("the preconditioner", &undo(t, y, shift, y), y)?;
            preconditioner = Some(units.prepare(|z| in_units(&|v| undo(t, y, shift, v), z)));
        }
        Ok(Self {
            system,
            shape,
            span,
            shift,
            units,
            by_time,
            matrix,
            preconditioner,
            directions: Directions(Vec::new()).into(),
            is_solved: true.into(),
            error: None.into(),
        })
    }

    /// The `k` for which `(I - γ h J) k = b`. The residual is within `goal`, in units of the tolerance, and within this `share` of `b`.
    fn solution(&self, b: &Array<T>, goal: f64, share: f64) -> Result<Array<T>> {
        let b = (b / &self.units).store()?;
        let size = square(&b)?.sqrt();
        let is_moderate = size.is_finite() && size > tiny::<T>().cbrt();
        let size = if is_moderate { size } else { to_f64(b.norm().get()?) };
        let tolerance = (goal * (b.len() as f64).sqrt() / size).min(share).max(64.0 * epsilon::<T>());
        let mut krylov = Krylov::new(&self.matrix).tolerance(tolerance).max_iterations(MAX_ITERATIONS);
        if let Some(preconditioner) = self.preconditioner.as_ref().filter(|_| is_moderate) {
            let x = self.directions.borrow_mut().guess(&self.matrix, preconditioner, &b, (tolerance * size).powi(2))?;
            let left = square(&(&b - self.matrix.apply(&x)))?.sqrt() / size;
            if left <= tolerance {
                return (x * &self.units).store();
            } else if left < 1.0 {
                krylov = krylov.guess(&x);
            }
        }
        let found = self.preconditioner.iter().fold(krylov, Krylov::preconditioner).bicgstab(&b)?;
        // What rounding leaves of a residual is rough, so the matrix damps it.
        let is_rounding = found.status == KrylovStatus::Stalled && found.residual <= epsilon::<T>().sqrt();
        self.is_solved.set(found.status.is_ok() || is_rounding);
        (found.x * &self.units).store()
    }

    /// The error of a step from the `start`, raised where that is far less stiff than the matrix says, as for a trajectory in a closure.
    fn unless_stalled(
        &self,
        method: Rosenbrock,
        [y, slope]: [&Array<T>; 2],
        new: &Stepped<Array<T>>,
    ) -> Result<Array<T>> {
        let (zero, [earlier, last]) = (constant::<T>, new.stages.last_chunk().expect("there are several"));
        let lag = (slope + &new.slope) * ((self.span[1] - self.span[0]) * T::of(0.5)) - (&new.y - y);
        let shift = zip4(lag, earlier, last, &self.units).map(|(lag, earlier, last, unit)| {
            select::<Val<T>>(method.doubts(earlier, last) & lag.abs().gt(unit), towards(lag, unit), zero(0.0))
        });
        let (shift, any) = eval((&shift, shift.map(|shift| shift.ne(zero(0.0))).any()))?;
        if !any.get()? {
            return Ok(new.error.clone());
        }
        let near_slope = self.slope(1.0, &(&new.y + &shift));
        let drives_on = |shift: Val<T>, slope| towards(shift * T::of(1.0).copysign(self.shift), slope).gt(zero(0.0));
        let onward =
            zip(&shift, &near_slope).map(|(shift, slope)| select::<Val<T>>(drives_on(shift, slope), shift, zero(0.0)));
        let resistance = &onward + (&near_slope - self.slope(1.0, &(&new.y + &shift + &onward))) * self.shift;
        let foretold = self.solution(&resistance, f64::INFINITY, RESIDUAL)?;
        Ok(zip3(&new.error, onward, foretold).map(|(error, onward, foretold)| {
            let excess = (onward / foretold).abs();
            select::<Val<T>>(excess.gt(constant::<T>(2.0)), error * excess, error)
        }))
    }

    /// `result`, or else `otherwise`, with the error kept for the end of the step.
    fn kept(&self, result: Result<Array<T>>, otherwise: &Array<T>) -> Array<T> {
        result.unwrap_or_else(|error| {
            self.is_solved.set(false);
            self.error.borrow_mut().get_or_insert(error);
            otherwise.clone()
        })
    }
}

impl<T: Float, E: Element<Val: Components<T>>, const R: usize> Linear for Linearised<'_, T, E, R> {
    type State = Array<T>;

    fn slope(&self, node: f64, y: &Array<T>) -> Array<T> {
        let [t, end] = self.span;
        let time = if node == 1.0 { end } else { (end - t).mul_add(T::of(node), t) };
        self.kept(y.store().and_then(|y| flat(&(self.system.f)(time, &shaped(&y, self.shape))).store()), y)
    }

    fn sum(&self, base: Option<&Array<T>>, factor: f64, weights: &[f64], terms: &[Array<T>]) -> Array<T> {
        combine(base, &|| constant::<T>(factor), weights, terms)
    }

    fn stage(&self, slope: &Array<T>, weights: &[f64], stages: &[Array<T>], time_weight: f64) -> Array<T> {
        let length = self.span[1] - self.span[0];
        let mut side = slope + &self.by_time * (length * T::of(time_weight));
        if !self.is_solved.get() {
            return side * T::of(0.0);
        } else if !weights.is_empty() {
            side = combine(Some(&side), &|| val(length.recip()), weights, stages);
        }
        self.kept(self.solution(&(side * self.shift), RESIDUAL, 0.1), slope)
    }
}
