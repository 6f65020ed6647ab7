//! Weakly compressible smoothed-particle hydrodynamics.
//!
//! Density is a sum over neighbours with Wendland's C2 kernel, pressure follows from it by Tait's equation, and Monaghan's
//! artificial viscosity damps particles that close in on each other. Each wall is a damped spring.

use std::f64::consts::PI;

use foldwork::{Array, Device, Error, Float, Result, Val, lit, select, val, zip};

use super::{Body, BodyVal, CellList, Vector, advanced, difference, dot_onto};
use crate::floats::{constant, to_f64};

/// The smoothing length over the spacing. The kernel reaches twice as far.
const SMOOTHING: f64 = 1.3;
const COURANT: f64 = 0.25;

/// A liquid of density 1 in a closed tank of two or three dimensions. Gravity pulls down the last axis.
///
/// ```
/// # use foldwork::particles::Fluid;
/// let water = Fluid::<f32, 2>::new([2.0, 1.0], 0.05, 9.81)?;
/// let column = water.block(&foldwork::device::best()?, [0.5, 0.8]);
/// let later = water.advance(&column, 0.2)?;
/// assert!(later.map(|particle| particle.position[0]).max().get()? > 0.7);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Fluid<T, const D: usize> {
    tank: [T; D],
    spacing: f64,
    gravity: T,
    /// Ten times the speed of a fall through the whole tank, which keeps the density within about 1%.
    sound_speed: f64,
    viscosity: T,
}

impl<T: Float, const D: usize> Fluid<T, D> {
    /// The tank reaches from the origin to `tank`, and the particles lie `spacing` apart at rest.
    #[track_caller]
    pub fn new(tank: [T; D], spacing: T, gravity: T) -> Result<Self> {
        const { assert!(D == 2 || D == 3, "a fluid has two or three dimensions") };
        if !tank.iter().chain([&spacing, &gravity]).all(|&number| number.is_finite() && number > T::of(0.0)) {
            return Err(Error::invalid_argument(format!(
                "the tank {tank:?}, the spacing {spacing:?} and the gravity {gravity:?} must all be finite and positive"
            )));
        }
        let sound_speed = 10.0 * (2.0 * to_f64(gravity) * to_f64(tank[D - 1])).sqrt();
        Ok(Self { tank, spacing: to_f64(spacing), gravity, sound_speed, viscosity: T::of(0.02) })
    }

    /// The strength of the artificial viscosity, Monaghan's α, from 0 to 1. It is 0.02 at first.
    #[must_use]
    pub fn viscosity(self, viscosity: T) -> Self {
        Self { viscosity, ..self }
    }

    /// Particles at rest that fill a box of this `size` in the corner at the origin, or as much of it as is in the tank.
    pub fn block(&self, dev: &Device, size: [T; D]) -> Array<Body<T, D>> {
        let counts: [usize; D] =
            std::array::from_fn(|k| (to_f64(size[k].min(self.tank[k])) / self.spacing + 1e-3) as usize);
        let particles = dev.indices(counts).map(|index| BodyVal {
            position: index.map(|i| (i.cast::<T>() + constant::<T>(0.5)) * T::of(self.spacing)),
            velocity: [constant::<T>(0.0); D],
            mass: val(T::of((0..D).fold(1.0, |volume, _| volume * self.spacing))),
        });
        particles.reshape(particles.len())
    }

    fn smoothing_length(&self) -> f64 {
        SMOOTHING * self.spacing
    }

    /// The kernel at this `offset`, and the factor by which the offset gives its gradient.
    fn kernel(&self, offset: Vector<T, D>) -> (Val<T>, Val<T>) {
        let h = self.smoothing_length();
        let peak = if D == 2 { 7.0 / (4.0 * PI * h * h) } else { 21.0 / (16.0 * PI * h * h * h) };
        let q = dot_onto(constant::<T>(0.0), offset, offset).sqrt() * T::of(1.0 / h);
        let rest = q.mul_add(constant::<T>(-0.5), constant::<T>(1.0));
        let cube = rest * rest * rest;
        (cube * rest * q.mul_add(T::of(2.0 * peak), T::of(peak)), cube * T::of(-5.0 * peak / (h * h)))
    }

    /// The pressure over the square of the density. A free surface has too few neighbours, so there is no tension.
    fn pressure_term(&self, density: Val<T>) -> Val<T> {
        let pressure = (density.powi(7) - constant::<T>(1.0)) * T::of(self.sound_speed * self.sound_speed / 7.0);
        pressure.max(constant::<T>(0.0)) / (density * density)
    }

    /// The acceleration by gravity and the walls.
    fn external(&self, particle: BodyVal<T, D>) -> Vector<T, D> {
        let (margin, rate) = (T::of(self.spacing / 2.0), 0.5 * self.sound_speed / self.smoothing_length());
        std::array::from_fn(|k| {
            let depth = particle.position[k].clamp(margin, self.tank[k] - margin) - particle.position[k];
            let spring = depth.mul_add(T::of(rate * rate), particle.velocity[k] * T::of(-0.5 * rate));
            let push: Val<T> = select((spring * depth).gt(constant::<T>(0.0)), spring, constant::<T>(0.0));
            if k + 1 == D { push - self.gravity } else { push }
        })
    }

    /// One step of the symplectic Euler method.
    fn step(&self, particles: &Array<Body<T, D>>, dt: T) -> Result<Array<Body<T, D>>> {
        let (h, zero) = (self.smoothing_length(), T::of(0.0));
        let cells =
            CellList::new(particles, |particle| particle.position, self.tank.map(|side| zero..side), T::of(2.0 * h))?;
        let densities = cells.items().map(|own| {
            let share =
                |(_, other): (_, BodyVal<T, D>)| other.mass * self.kernel(difference(own.position, other.position)).0;
            cells.near(own.position).map(share).sum()
        });
        let states = densities.map(|density| (density, self.pressure_term(density))).store()?;
        let moved = zip(cells.items(), &states).map(|(own, (density, pressure))| {
            let pull = |sum: Vector<T, D>, (index, other): (Val<usize>, BodyVal<T, D>)| {
                let (offset, (other_density, other_pressure)) =
                    (difference(own.position, other.position), states.at(index));
                let closing = dot_onto(lit(zero), offset, difference(own.velocity, other.velocity)).min(lit(zero));
                let friction = closing * (self.viscosity * T::of(-2.0 * self.sound_speed * h))
                    / (dot_onto(val(T::of(0.01 * h * h)), offset, offset) * (density + other_density));
                advanced(sum, -other.mass * (pressure + other_pressure + friction) * self.kernel(offset).1, offset)
            };
            let velocity = advanced(own.velocity, val(dt), cells.near(own.position).fold(self.external(own), pull));
            BodyVal { position: advanced(own.position, val(dt), velocity), velocity, ..own }
        });
        moved.store()
    }

    /// The particles after `duration`, in a new order. The steps are a quarter of the time in which sound crosses the
    /// smoothing length, and the work of each is linear in the number of particles.
    #[track_caller]
    pub fn advance(&self, particles: &Array<Body<T, D>>, duration: T) -> Result<Array<Body<T, D>>> {
        let (duration, viscosity) = (to_f64(duration), to_f64(self.viscosity));
        if !(0.0..f64::INFINITY).contains(&duration) || !(0.0..=1.0).contains(&viscosity) {
            return Err(Error::invalid_argument(format!(
                "a fluid needs a finite duration of 0 or more and a viscosity from 0 to 1, not {duration} and {viscosity}"
            )));
        }
        let steps = (duration * self.sound_speed / (COURANT * self.smoothing_length())).ceil();
        (0..steps as u64).try_fold(particles.store()?, |particles, _| self.step(&particles, T::of(duration / steps)))
    }
}
