//! The events of a system that is a whole array. A cubic through a step says whether to look for one. It is then located by shorter steps
//! from the same start, so it is as accurate as they are.

use foldwork::{Array, Components, Element, Float, Result, eval, val};

use super::system::{Point, Slope, System, combine};
use crate::floats::epsilon;
use crate::ode::Crossing;

/// The fractions of a step at which the conditions are sampled. The first finds the side to which one has left zero.
const SAMPLES: [f64; 4] = [1e-3, 0.25, 0.5, 0.75];

pub type Condition<'a, T, E, const R: usize> = dyn Fn(T, &Array<E, R>) -> Array<T, 0> + 'a;

pub struct Event<'a, T, E, const R: usize> {
    pub crossing: Crossing,
    pub condition: Box<Condition<'a, T, E, R>>,
    /// Without one, it ends the solve.
    pub reset: Option<Box<Slope<'a, T, E, R>>>,
}

/// A point of a solve, with its time and its conditions.
#[derive(Clone)]
pub struct Place<T, E, const R: usize> {
    pub t: T,
    pub point: Point<E, R>,
    pub values: Vec<T>,
}

pub struct Events<'a, T, E, const R: usize>(pub Vec<Event<'a, T, E, R>>);

impl<T: Float, E: Element<Val: Components<T>>, const R: usize> Events<'_, T, E, R> {
    fn values(&self, t: T, y: &Array<E, R>) -> Result<Vec<T>> {
        eval(Vec::from_iter(self.0.iter().map(|event| (event.condition)(t, y))))?.iter().map(Array::get).collect()
    }

    pub fn place(&self, t: T, point: Point<E, R>) -> Result<Place<T, E, R>> {
        Ok(Place { t, values: self.values(t, &point[0])?, point })
    }

    /// The bits of those whose conditions cross on the way from one list of values to another. So does one that turns NaN.
    fn crossed(&self, from: &[T], to: &[T]) -> u32 {
        let zero = T::of(0.0);
        let crosses =
            |k: usize| self.0[k].crossing.is_met(from[k] < zero && to[k] >= zero, from[k] > zero && to[k] <= zero);
        (0..self.0.len()).filter(|&k| crosses(k) || to[k].is_nan()).map(|k| 1 << k).sum()
    }

    /// Whether any seems to fire between two places, on the cubic that has their states and slopes.
    fn may_fire(&self, old: &Place<T, E, R>, new: &Place<T, E, R>) -> Result<bool> {
        let (length, mut values) = (new.t - old.t, vec![old.values.clone()]);
        let [states, slopes] = [0, 1].map(|k| [old.point[k].clone(), new.point[k].clone()]);
        for x in SAMPLES {
            let share = x * x * (3.0 - 2.0 * x);
            let level = combine(Some(&states[0]), &|| val(T::of(share)), &[-1.0, 1.0], &states);
            let y = combine(Some(&level), &|| val(length * T::of(x * (1.0 - x))), &[1.0 - x, -x], &slopes);
            values.push(self.values(length.mul_add(T::of(x), old.t), &y)?);
        }
        values.push(new.values.clone());
        Ok(values.array_windows().any(|[from, to]| self.crossed(from, to) != 0))
    }

    /// Where the step from `old` to `new` ends, which is just beyond its first event, and the bits of those that fire there.
    pub fn first(
        &self,
        system: &System<T, E, R>,
        old: &Place<T, E, R>,
        new: Place<T, E, R>,
    ) -> Result<(Place<T, E, R>, u32)> {
        if self.0.is_empty() || !self.may_fire(old, &new)? {
            return Ok((new, 0));
        }
        let length = new.t - old.t;
        // A step that is shorter than one which has been solved can be solved too. If not, its state is of no use.
        let reach = |t: T| {
            let trial = system.trial(&old.point, [old.t, t])?;
            let place = self.place(t, trial.point)?;
            Ok(if trial.is_solved { place } else { Place { values: vec![T::of(f64::NAN); self.0.len()], ..place } })
        };
        let times = SAMPLES.map(|x| length.mul_add(T::of(x), old.t));
        let mut before = old.clone();
        for after in times.into_iter().filter(|&t| t != old.t).map(reach).chain([Ok(new)]) {
            let after = after?;
            if self.crossed(&before.values, &after.values) != 0 {
                let rounding = old.t.abs().max(after.t.abs()) * T::of(4.0 * epsilon::<T>());
                return self.narrowed(
                    [before, after],
                    rounding.max(length.abs() * system.solver.rtol * T::of(1e-3)),
                    &reach,
                );
            }
            before = after;
        }
        Ok((before, 0))
    }

    /// Shrinks a bracket to this `width` by the Illinois rule, and by halves where that is slow.
    fn narrowed(
        &self,
        mut ends: [Place<T, E, R>; 2],
        width: T,
        reach: &dyn Fn(T) -> Result<Place<T, E, R>>,
    ) -> Result<(Place<T, E, R>, u32)> {
        let (half, mut weights, mut moved) = (T::of(0.5), [T::of(1.0); 2], None);
        for round in 1.. {
            let (fired, length) = (self.crossed(&ends[0].values, &ends[1].values), ends[1].t - ends[0].t);
            let [near, far] =
                [0, 1].map(|side| ends[side].values[fired.trailing_zeros() as usize].abs() * weights[side]);
            let (secant, margin) = (near / (near + far), half * width / length.abs());
            let share =
                if round % 4 == 0 || secant.is_nan() { half } else { secant.max(margin).min(T::of(1.0) - margin) };
            let t = length.mul_add(share, ends[0].t);
            if length.abs() <= width || ends.iter().any(|end| end.t == t) {
                break;
            }
            let middle = reach(t)?;
            let side = usize::from(self.crossed(&ends[0].values, &middle.values) != 0);
            if side == 0 && self.crossed(&middle.values, &ends[1].values) == 0 {
                break;
            }
            (ends[side], weights[side]) = (middle, T::of(1.0));
            weights[1 - side] *= if moved.replace(side) == Some(side) { half } else { T::of(1.0) };
        }
        let [before, after] = ends;
        let fired = self.crossed(&before.values, &after.values);
        Ok((after, fired))
    }
}
