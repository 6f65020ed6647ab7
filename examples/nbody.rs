//! Two discs of stars pass each other and throw out tails. Every star pulls on every other.

mod common;
#[path = "common/galaxies.rs"]
mod galaxies;

use common::picture::{chart, dots};
use common::with_progress;
use foldwork::particles::{Body, BodyVal, pair_sums};
use foldwork::prelude::*;
use galaxies::{SOFTENING, advance, galaxies};
use plotters::prelude::*;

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
        let bodies = galaxies(dev, options.quick).eval()?;
        let (n, before) = (bodies.len(), energy(&bodies)?);
        let bodies = with_progress(advance(&bodies, 1200))?;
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
