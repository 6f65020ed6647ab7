//! Two discs of stars pass each other and throw out tails. Every star pulls on every other.

mod common;

use std::f32::consts::TAU;

use common::picture::{chart, dots};
use common::progress;
use foldwork::particles::{Body, BodyVal, gravity, leapfrog, pair_sums, source_sums};
use foldwork::prelude::*;
use plotters::prelude::*;

const SOFTENING: f32 = 0.1;
/// The mass of each disc, beside 1 for the core that it circles.
const DISC_MASS: f32 = 0.1;

/// Bodies 0 and 1 are the cores, and the others belong to them in turn.
fn galaxies(dev: &Device, n: usize) -> Array<Body<f32, 2>> {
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

fn energy(bodies: &Array<Body<f32, 2>>) -> foldwork::Result<f32> {
    let potentials = pair_sums(bodies, |own, other| {
        let [x, y] = [0, 1].map(|k| own.position[k] - other.position[k]);
        -other.mass / (x * x + y * y + SOFTENING * SOFTENING).sqrt()
    });
    let twice = |(body, potential): (BodyVal<f32, 2>, _)| {
        body.mass * (body.velocity[0].powi(2) + body.velocity[1].powi(2) + potential)
    };
    Ok(0.5 * zip(bodies, potentials).map(twice).sum().get()?)
}

fn main() -> std::process::ExitCode {
    common::main(|dev, options| {
        let n = if options.quick { 64 } else { 4096 << (3 * u32::from(dev.is_gpu())) };
        let mut bodies = galaxies(dev, n).eval()?;
        let before = energy(&bodies)?;
        for _ in progress(0..60) {
            bodies =
                leapfrog(&bodies, 0.01, 20, |bodies| fast_math(|| source_sums(bodies, bodies, gravity(SOFTENING))))?
                    .eval()?;
        }
        println!("{n} bodies, 1200 steps: the energy went from {before:.5} to {:.5}", energy(&bodies)?);

        let points: Vec<(f64, f64)> = bodies.to_vec()?.iter().map(|body| body.position.map(f64::from).into()).collect();
        options.save("nbody.png", |path| {
            chart(path, [("x", -9.5..9.5), ("y", -5.0..5.0)], |chart| {
                dots(chart, points.iter().copied().step_by(2), BLUE.mix(0.3))?;
                dots(chart, points.iter().copied().skip(1).step_by(2), RED.mix(0.3))
            })
        })
    })
}
