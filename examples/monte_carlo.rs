//! π from darts at a quarter of a circle. The error falls as the square root of their number.

mod common;

use common::picture::{chart, marks};
use common::progress;
use foldwork::monte_carlo::MonteCarlo;
use plotters::prelude::*;

fn main() -> std::process::ExitCode {
    common::main(|dev, options| {
        let most = if options.quick { 18 } else { 30 + 6 * u32::from(dev.is_gpu()) };
        let (mut errors, mut expected, mut summary) = (Vec::new(), Vec::new(), String::new());
        for power in progress(8..most + 1) {
            let (darts, square) = (MonteCarlo::new(1 << power).seed(power.into()), [0.0..1.0f32, 0.0..1.0]);
            let pi = darts.integrate_where(dev, square, |[x, y]| (x * x + y * y).lt(1.0), |_| 4.0)?;
            errors.push((f64::from(power), (pi.value - std::f64::consts::PI).abs().log10()));
            expected.push((f64::from(power), pi.standard_error.log10()));
            summary = format!("2^{power} darts give {:.7} ± {:.1e}", pi.value, pi.standard_error);
        }
        println!("{summary}");

        let axes = [("log₂ samples", 7.0..f64::from(most + 1)), ("log₁₀ error (dots) and standard error", -7.0..0.0)];
        options.save("monte_carlo.png", |path| {
            chart(path, axes, |chart| {
                chart.draw_series(LineSeries::new(expected, BLUE))?;
                marks(chart, errors, RED)
            })
        })
    })
}
