//! The Van der Pol oscillator, mild and stiff, with a dot at every accepted step.

mod common;

use common::picture::{chart, dots};
use foldwork::ode::record_steps;
use foldwork::prelude::*;
use plotters::prelude::*;

fn main() -> std::process::ExitCode {
    common::main(|dev, options| {
        for (name, mu, end_time, method) in
            [("mild", 1.0, 20.0, Method::Tsit5), ("stiff", 1000.0, 3000.0, Method::Rodas5P)]
        {
            let solver = Solver::<f64>::new(method).rtol(1e-6);
            let record = record_steps(&dev.array(&[mu])?, 10_000, |mu| {
                solver.trajectory([2.0, 0.0], 0.0, end_time, |_t, [x, v]| [v, mu * (1.0 - x * x) * v - x])
            });
            let end = record.ends.to_vec()?[0];
            println!(
                "μ = {mu} by {method:?}: {:?} after {} steps and {} rejected",
                end.status, end.steps, end.rejected
            );

            let steps = record.rows.items.slice((.., ..record.rows.lengths.to_vec()?[0]));
            let points = steps.map(|(t, [x, _])| (t, x)).to_vec()?;
            options.save(&format!("van_der_pol_{name}.png"), |path| {
                chart(path, [("time", 0.0..end_time), ("x", -2.5..2.5)], |chart| {
                    chart.draw_series(LineSeries::new(points.clone(), BLUE.mix(0.3)))?;
                    dots(chart, points, RED)
                })
            })?;
        }
        Ok(())
    })
}
