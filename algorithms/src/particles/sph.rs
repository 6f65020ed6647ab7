//! Weakly compressible smoothed-particle hydrodynamics.
//!
//! Density is a sum over neighbours with Wendland's C2 kernel, pressure follows from it by Tait's equation, and Monaghan's
//! artificial viscosity damps particles that close in on each other. Each wall is a mirror, along which the fluid slips
//! freely, and a damped spring stops a lone particle, which has no pressure.

use std::panic::Location;

use foldwork::extend::invalid_argument;
use foldwork::{
    Array, Device, Error, Float, Real, Result, Seq, Val, add, evolve_for_caller, lit, mul, select, val, zip,
};

use super::{Body, BodyVal, CellList, Vector, advanced, difference, dot_onto};
use crate::blamed;
use crate::floats::{constant, epsilon, to_f64};
use crate::units::is_normal;

/// The smoothing length over the spacing. The kernel reaches twice as far.
const SMOOTHING: f64 = 1.3;
const COURANT: f64 = 0.25;

/// The sum of the kernel's shape over a square lattice. Dividing by it gives particles at rest exactly the density 1.
fn lattice_sum(axes: u32) -> f64 {
    let square = |point: i32| (0..axes).map(|k| (point / 5i32.pow(k) % 5 - 2).pow(2)).sum::<i32>();
    let shape = |q: f64| Real::powi((1.0 - 0.5 * q).max(0.0), 4) * (2.0 * q + 1.0);
    (0..5i32.pow(axes)).map(|point| shape(f64::from(square(point)).sqrt() / SMOOTHING)).sum()
}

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
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fluid<T, const D: usize> {
    tank: [T; D],
    spacing: f64,
    gravity: T,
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

    /// The speed of sound. Ten times the greatest speed of the flow keeps the density within about 1%. At first it is ten
    /// times that of a fall through the whole tank.
    #[must_use]
    pub fn sound_speed(self, speed: T) -> Self {
        Self { sound_speed: to_f64(speed), ..self }
    }

    /// Particles at rest that fill a box of this `size` in the corner at the origin, or as much of it as is in the tank.
    #[track_caller]
    pub fn block(&self, dev: &Device, size: [T; D]) -> Array<Body<T, D>> {
        let count = |k: usize| {
            let spacings = to_f64(size[k]).clamp(0.0, to_f64(self.tank[k])) / self.spacing;
            // A side that is meant to be a whole number of spacings may have been rounded to just below it.
            (spacings + (spacings * epsilon::<T>()).clamp(1e-3, 0.5)) as usize
        };
        let particles = dev.indices(std::array::from_fn::<_, D, _>(count)).map(|index| {
            if size.iter().any(|side| side.is_nan()) {
                invalid_argument(format!("the size of a block is {size:?}, which is not a number"));
            }
            BodyVal {
                position: index.map(|i| (i.cast::<T>() + constant::<T>(0.5)) * T::of(self.spacing)),
                velocity: [constant::<T>(0.0); D],
                mass: val(T::of((0..D).fold(1.0, |volume, _| volume * self.spacing))),
            }
        });
        particles.reshape(particles.len())
    }

    fn smoothing_length(&self) -> f64 {
        SMOOTHING * self.spacing
    }

    /// The kernel and the factor of its gradient, at their centre.
    fn peaks(&self) -> [f64; 2] {
        let h = self.smoothing_length();
        let peak = (0..D).fold(lattice_sum(D as u32).recip(), |peak, _| peak / self.spacing);
        [peak, -5.0 * peak / (h * h)]
    }

    /// The kernel at this `offset`, and the factor by which the offset gives its gradient.
    fn kernel(&self, offset: Vector<T, D>) -> (Val<T>, Val<T>) {
        let h = self.smoothing_length();
        let [peak, steepness] = self.peaks();
        let q = dot_onto(constant::<T>(0.0), offset, offset).sqrt() * T::of(1.0 / h);
        let rest = q.mul_add(constant::<T>(-0.5), constant::<T>(1.0));
        let cube = rest * rest * rest;
        (cube * rest * q.mul_add(T::of(2.0 * peak), T::of(peak)), cube * T::of(steepness))
    }

    /// The pressure over the square of the density. A free surface has too few neighbours, so there is no tension.
    fn pressure_term(&self, density: Val<T>) -> Val<T> {
        let pressure = (density.powi(7) - constant::<T>(1.0)) * T::of(self.sound_speed * self.sound_speed / 7.0);
        pressure.max(constant::<T>(0.0)) / (density * density)
    }

    /// The acceleration by gravity and the springs.
    fn external(&self, particle: BodyVal<T, D>) -> Vector<T, D> {
        let (margin, rate) = (T::of(self.spacing / 4.0), 0.5 * self.sound_speed / self.smoothing_length());
        std::array::from_fn(|k| {
            let depth = particle.position[k].clamp(margin, self.tank[k] - margin) - particle.position[k];
            let spring = depth.mul_add(T::of(rate * rate), particle.velocity[k] * T::of(-0.5 * rate));
            let push: Val<T> = select((spring * depth).gt(constant::<T>(0.0)), spring, constant::<T>(0.0));
            if k + 1 == D { push - self.gravity } else { push }
        })
    }

    /// For each way in which the walls that it can feel reflect `particle`, its image and the sign of each axis there. The
    /// first image is the particle itself.
    fn images(&self, particle: BodyVal<T, D>) -> Seq<(BodyVal<T, D>, Vector<T, D>)> {
        let wall =
            |k: usize| select(particle.position[k].lt(self.tank[k] * T::of(0.5)), constant::<T>(0.0), self.tank[k]);
        let (walls, reach): (Vector<T, D>, _) = (std::array::from_fn(wall), T::of(2.0 * self.smoothing_length()));
        let gaps = difference(walls, particle.position);
        let felt = (0..D).fold(lit(0), |felt: Val<u32>, k| felt | gaps[k].abs().lt(reach).cast::<u32>() << lit(k));
        Seq::<Val<u32>>::range(lit(0), felt + lit(1)).filter(|axes| (axes & felt).eq(axes)).map(|axes| {
            let choose =
                |k: usize, reflected, plain| select::<Val<T>>((axes & lit(1 << k)).ne(lit(0)), reflected, plain);
            let signs: Vector<T, D> = std::array::from_fn(|k| choose(k, constant(-1.0), constant(1.0)));
            let position = std::array::from_fn(|k| choose(k, walls[k] + gaps[k], particle.position[k]));
            (BodyVal { position, velocity: mul(signs, particle.velocity), mass: particle.mass }, signs)
        })
    }

    /// One step of the symplectic Euler method.
    #[track_caller]
    fn step(&self, particles: &Array<Body<T, D>>, dt: T) -> Result<Array<Body<T, D>>> {
        let (h, zero) = (self.smoothing_length(), T::of(0.0));
        let cells =
            CellList::new(particles, |particle| particle.position, self.tank.map(|side| zero..side), T::of(2.0 * h))?;
        let density = |own: Vector<T, D>| {
            cells.near(own).map(|(_, other)| other.mass * self.kernel(difference(own, other.position)).0).sum()
        };
        let densities = cells.items().map(|own| self.images(own).map(|(image, _)| density(image.position)).sum());
        let states = densities.map(|density| (density, self.pressure_term(density))).store()?;
        let acceleration = |own: BodyVal<T, D>, (density, pressure): (Val<T>, Val<T>)| -> Vector<T, D> {
            cells.near(own.position).fold(lit([zero; D]), |sum, (index, other)| {
                let (offset, (other_density, other_pressure)) =
                    (difference(own.position, other.position), states.at(index));
                let closing = dot_onto(lit(zero), offset, difference(own.velocity, other.velocity)).min(lit(zero));
                let friction = closing * (self.viscosity * T::of(-2.0 * self.sound_speed * h))
                    / (dot_onto(val(T::of(0.01 * h * h)), offset, offset) * (density + other_density));
                advanced(sum, -other.mass * (pressure + other_pressure + friction) * self.kernel(offset).1, offset)
            })
        };
        let moved = zip(cells.items(), &states).map(|(own, state)| {
            let pulls = self.images(own).map(|(image, signs)| mul(signs, acceleration(image, state)));
            let velocity = advanced(own.velocity, val(dt), pulls.fold(self.external(own), add));
            BodyVal { position: advanced(own.position, val(dt), velocity), velocity, ..own }
        });
        moved.store()
    }

    /// The particles after `duration`, in a new order. The steps are a quarter of the time in which sound crosses the
    /// smoothing length, and the work of each is linear in the number of particles.
    ///
    /// A particle that starts or ends outside the tank, or faster than a third of the speed of sound, is an error.
    #[track_caller]
    pub fn advance(&self, particles: &Array<Body<T, D>>, duration: T) -> Result<Array<Body<T, D>>> {
        let (duration, viscosity) = (to_f64(duration), to_f64(self.viscosity));
        let speed = self.sound_speed;
        if !((duration * speed).is_finite() && duration >= 0.0 && speed > 0.0 && (0.0..=1.0).contains(&viscosity)) {
            return Err(Error::invalid_argument(format!(
                "a fluid needs a finite duration of 0 or more, a viscosity from 0 to 1 and a positive speed of sound, \
                 not {duration}, {viscosity} and {speed}"
            )));
        }
        let steps = (duration * self.sound_speed / (COURANT * self.smoothing_length())).ceil();
        // If either underflowed, the fluid would silently have no pressure.
        if steps > 0.0 && ![self.peaks()[1], speed * speed].into_iter().all(|factor| is_normal(T::of(factor))) {
            return Err(Error::invalid_argument(format!(
                "the pressure of a fluid with the spacing {:e} and the speed of sound {speed:e} leaves the range of \
                 the float type; use other units, or f64",
                self.spacing
            )));
        }
        self.check(particles)?;
        let (mut traced, caller) = (Ok(()), Location::caller());
        let now = evolve_for_caller(steps as usize, particles.store()?, |_, now| {
            self.step(&now, T::of(duration / steps)).map_err(|error| traced = Err(error)).unwrap_or(now)
        });
        let now = if steps > 0.0 { traced.and_then(|()| now.store()) } else { now.store() };
        let now = now.map_err(|error| blamed(error, caller))?;
        self.check(&now).map(|()| now)
    }

    /// The walls hold only particles that are much slower than sound.
    #[track_caller]
    fn check(&self, particles: &Array<Body<T, D>>) -> Result<()> {
        let (limit, slack) = (T::of(self.sound_speed / 3.0), T::of(self.spacing));
        let is_sound = |particle: BodyVal<T, D>| {
            let is_slow = dot_onto(constant::<T>(0.0), particle.velocity, particle.velocity).le(limit * limit);
            (0..D).fold(is_slow, |all, k| {
                all & particle.position[k].ge(-slack) & particle.position[k].le(self.tank[k] + slack)
            })
        };
        match particles.map(|particle| !is_sound(particle)).count().get()? {
            0 => Ok(()),
            count => Err(Error::invalid_argument(format!(
                "{count} particles are outside the tank or faster than {limit:?}, a third of the speed of sound; \
                 raise `sound_speed`, and start with particles that do not overlap"
            ))),
        }
    }
}
