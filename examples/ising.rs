//! The Ising model as it warms through its critical point, against Onsager's exact magnetisation.

mod common;

use common::picture::{chart, image, marks};
use common::progress;
use foldwork::ising::Ising;
use foldwork::prelude::*;
use plotters::prelude::*;

const CRITICAL: f64 = 2.269_185;

fn onsager(temperature: f64) -> f64 {
    (1.0 - (2.0 / temperature).sinh().powi(-4)).max(0.0).powf(0.125)
}

fn main() -> std::process::ExitCode {
    common::main(|dev, options| {
        let (side, sweeps, samples) = if options.quick {
            (64, 5, 5)
        } else if dev.is_gpu() {
            (512, 50, 60)
        } else {
            (256, 25, 50)
        };
        let mut lattice = Ising::new(&dev.full([side, side], 1), 1)?;
        let (mut measured, mut near_critical) = (Vec::new(), lattice.spins());
        for temperature in progress((0..26).map(|k| 1.7 + 0.04 * f64::from(k))) {
            lattice.sweep(temperature.recip(), sweeps * samples)?;
            let mut sum = 0.0;
            for _ in 0..samples {
                lattice.sweep(temperature.recip(), sweeps)?;
                sum += lattice.magnetisation()?.abs();
            }
            measured.push((temperature, sum / samples as f64));
            if temperature < CRITICAL + 0.04 {
                near_critical = lattice.spins();
            }
        }

        let pixels = near_critical.map(|spin| select::<[Val<u8>; 3]>(spin.gt(0), [255; 3], [0; 3]));
        options.save("lattice.png", |path| image(path, &pixels))?;
        let exact = (0..=2000).map(|k| 1.65 + 1.1 * f64::from(k) / 2000.0).map(|t| (t, onsager(t)));
        options.save("magnetisation.png", |path| {
            chart(path, [("temperature", 1.65..2.75), ("magnetisation (dots) and Onsager's", 0.0..1.05)], |chart| {
                chart.draw_series(LineSeries::new(exact, BLUE))?;
                marks(chart, measured, RED)
            })
        })
    })
}
