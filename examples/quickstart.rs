//! A fused pipeline, and a sweep of the Lorenz system over its parameter ρ.

mod common;

use common::picture::{chart, dots};
use common::{Options, Outcome, timed};
use foldwork::prelude::*;
use plotters::style::BLUE;

const TOP_RHO: f64 = 50.0;
const END_TIME: f64 = 10.0;

fn main() -> std::process::ExitCode {
    common::main(|dev, options| {
        pipeline(dev, if options.quick { 1 << 16 } else { 1 << 26 })?;
        let trajectories = match (options.quick, dev.is_gpu()) {
            (true, _) => 1 << 10,
            (false, false) => 1 << 16,
            (false, true) => 1 << 22,
        };
        sweep(dev, options, trajectories)
    })
}

/// Integrates sin² from 0 to π. The points, the sines and the squares are never stored.
fn pipeline(dev: &Device, n: usize) -> Outcome {
    let pi = std::f64::consts::PI;
    let integral = timed(&format!("integral over {n} points"), || {
        let sum = dev.linspace(0.0, pi, n).map(|x| x.sin() * x.sin()).fold(0.0, add).get()?;
        Ok(sum * pi / (n - 1) as f64)
    })?;
    println!("  the integral is {integral:.15}, and π/2 is {:.15}", pi / 2.0);
    Ok(())
}

fn sweep(dev: &Device, options: &Options, n: usize) -> Outcome {
    let solver = Solver::<f64>::new(Method::Tsit5).rtol(1e-8).atol(1e-8);
    let rhos = dev.linspace(0.0, TOP_RHO, n);
    let solve = |rho: Val<f64>| {
        solver.solve([1.0, 0.0, 0.0], 0.0, END_TIME, |_t, [x, y, z]| {
            [10.0 * (y - x), x * (rho - z) - y, x * y - 8.0 / 3.0 * z]
        })
    };
    let ends = timed(&format!("{n} Lorenz solves"), || rhos.map(solve).eval())?;

    // The ends are stored, so none of this solves anything again.
    let (solved, steps, highest) = eval((
        ends.map(|end| end.status.is_ok()).count(),
        ends.map(|end| end.steps).mean(),
        ends.map(|end| end.y[2]).max(),
    ))?;
    println!(
        "  {} succeeded in {:.1} steps on average; the highest z is {}",
        solved.get()?,
        steps.get()?,
        highest.get()?
    );

    let shown = n.min(4096);
    let points = dev.range(shown).map(|i| i * (n / shown)).map(|i| (rhos.at(i), ends.at(i).y[0])).to_vec()?;
    let axes = [("ρ", 0.0..TOP_RHO), ("x at the end", -28.0..28.0)];
    options.save("lorenz.png", |path| chart(path, axes, |chart| dots(chart, points, BLUE)))
}
