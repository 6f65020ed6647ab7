//! A dam breaks: a column of water falls, crosses its tank and curls back from the far wall.

mod common;

use common::picture::chart;
use common::progress;
use foldwork::particles::Fluid;
use plotters::prelude::*;

const TANK: [f32; 2] = [3.2, 1.7];

fn main() -> std::process::ExitCode {
    common::main(|dev, options| {
        let (spacing, radius) = if options.quick {
            (0.15, 9)
        } else if dev.is_gpu() {
            (0.008, 1)
        } else {
            (0.02, 2)
        };
        let water = Fluid::new(TANK, spacing, 9.81)?;
        let (mut particles, start) = (water.block(dev, [1.2, 0.6]), std::time::Instant::now());
        for _ in progress(0..70) {
            particles = water.advance(&particles, 0.02)?;
        }
        let particles = particles.to_vec()?;
        println!("1.4 s of {} particles took {:.1?}", particles.len(), start.elapsed());

        let drops = particles.iter().map(|particle| {
            let speed = f64::from(particle.velocity[0].hypot(particle.velocity[1]));
            let colour = HSLColor(0.66 * (1.0 - speed / 4.0).max(0.0), 0.9, 0.45);
            Circle::new(particle.position.map(f64::from).into(), radius, colour.filled())
        });
        let axes = [("metres; blue is still and red is 4 m/s", 0.0..TANK[0].into()), ("metres", 0.0..TANK[1].into())];
        options.save("sph.png", |path| chart(path, axes, |chart| Ok(chart.draw_series(drops).map(drop)?)))
    })
}
