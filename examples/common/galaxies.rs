//! Two discs of stars, about to pass each other.

use std::f32::consts::TAU;

use foldwork::particles::{Body, BodyVal, gravity, leapfrog_step, source_sums};
use foldwork::prelude::*;

pub const SOFTENING: f32 = 0.1;
/// The mass of each disc, beside 1 for the core that it circles.
const DISC_MASS: f32 = 0.1;

/// Bodies 0 and 1 are the cores, and the others belong to them in turn.
pub fn galaxies(dev: &Device, quick: bool) -> Array<Body<f32, 2>> {
    let n = if quick { 64 } else { 4096 << (3 * u32::from(dev.is_gpu())) };
    dev.range(n).map(|i| {
        let (mut rng, side) = (Rng::new(1, i, 0), select::<Val<f32>>((i % 2).eq(0), 1.0, -1.0));
        let radius = select::<Val<f32>>(i.lt(2), 0.0, 0.2 + 0.9 * rng.uniform::<f32>());
        let (sin, cos) = (TAU * rng.uniform::<f32>()).sin_cos();
        let speed = radius * (1.0 + DISC_MASS * radius).sqrt() * radius.hypot(SOFTENING).powf(-1.5);
        BodyVal {
            position: [radius * cos - 3.0 * side, radius * sin - 1.5 * side],
            velocity: [0.36 * side - speed * sin, speed * cos - 0.06 * side],
            mass: select(i.lt(2), 1.0, 2.0 * DISC_MASS / n as f32),
        }
    })
}

/// The bodies some `steps` later.
pub fn advance(bodies: &Array<Body<f32, 2>>, steps: usize) -> Array<Body<f32, 2>> {
    let pulls = |bodies: &Array<_>| fast_math(|| source_sums(bodies, bodies, gravity(SOFTENING)));
    evolve(steps, bodies.clone(), |_, bodies| leapfrog_step(&bodies, 0.01, pulls))
}
