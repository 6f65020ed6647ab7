//! Predators and prey whose rates are known only to within 10%: the median and a band that holds 90% of the outcomes.

mod common;

use common::picture::chart;
use common::timed;
use foldwork::ode::grid;
use foldwork::prelude::*;
use plotters::prelude::*;

fn main() -> std::process::ExitCode {
    common::main(|dev, options| {
        let points = if options.quick { 3 } else { 16 };
        let around =
            |rate: f64| (0..points).map(|k| rate * (0.9 + 0.2 * k as f64 / (points - 1) as f64)).collect::<Vec<_>>();
        let rates = grid([&around(1.5), &around(1.0), &around(3.0), &around(1.0)]);
        let times: Vec<f64> = (0..=100).map(|k| 0.1 * f64::from(k)).collect();

        let run = timed(&format!("{} trajectories with their quantiles", rates.len()), || {
            let ensemble =
                Ensemble::new(Solver::new(Method::Tsit5), &[[1.0, 1.0]], &rates, &times, |_t, [x, y], [a, b, c, d]| {
                    [a * x - b * x * y, d * x * y - c * y]
                });
            ensemble.run(dev, &[0.05, 0.5, 0.95])
        })?;
        println!("  {} failed; at the end the means are {:.3?}", run.summary.failures, run.summary.mean[100]);

        let curve =
            |level: usize, species: usize| times.iter().zip(&run.quantiles[level]).map(move |(&t, y)| (t, y[species]));
        options.save("lotka_volterra.png", |path| {
            chart(path, [("time", 0.0..10.0), ("prey (blue) and predators (red)", 0.0..9.0)], |chart| {
                for (species, colour) in [BLUE, RED].into_iter().enumerate() {
                    let band: Vec<_> = curve(0, species).chain(curve(2, species).rev()).collect();
                    chart.draw_series([Polygon::new(band, colour.mix(0.2))])?;
                    chart.draw_series(LineSeries::new(curve(1, species), colour))?;
                }
                Ok(())
            })
        })
    })
}
