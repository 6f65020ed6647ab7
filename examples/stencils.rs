//! Finite differences of a Gaussian, and a wave that is recorded by a line of receivers.

mod common;

use common::picture::heat_map;
use common::{Options, Outcome, timed};
use foldwork::prelude::*;
use foldwork::stencil::{first_derivative, laplacian5, laplacian9, mixed_derivative};

fn main() -> std::process::ExitCode {
    common::main(|dev, options| {
        let side = if options.quick { 96 } else { 1024 };
        differences(dev, options, side)?;
        wave(dev, options, side)
    })
}

/// Differentiates exp(−x² − y²) on the square from −5 to 5, and compares with the exact derivatives.
fn differences(dev: &Device, options: &Options, side: usize) -> Outcome {
    let h = 10.0 / (side - 1) as f64;
    let points = dev.indices([side, side]).map(|index| index.map(|i| i.cast::<f64>() * h - 5.0));
    let bell = points.map(|[y, x]| (-x * x - y * y).exp()).eval()?;
    let edge = Boundary::Constant(0.0);
    let cases = [
        ("first_derivative", first_derivative(&bell, edge, 1, h), points.map(|[_, x]| -2.0 * x)),
        ("mixed_derivative", mixed_derivative(&bell, edge, [0, 1], [h, h]), points.map(|[y, x]| 4.0 * x * y)),
        ("laplacian", laplacian9(&bell, edge, h), points.map(|[y, x]| 4.0 * (x * x + y * y - 1.0))),
    ];
    for (name, found, factor) in cases {
        let error = (&found - factor * &bell).abs().max().get()?;
        println!("{name}: the greatest error is {error:.1e} at a spacing of {h:.4}");
        options.save(&format!("{name}.png"), |path| heat_map(path, &found.map(|cell| cell.cast::<f32>())))?;
    }
    Ok(())
}

/// A pulse starts near the surface, and part of it comes back from a faster layer below. Lengths are in cells and
/// times in steps. The whole run stays on the device, and waits only at its end.
fn wave(dev: &Device, options: &Options, side: usize) -> Outcome {
    let (steps, depth, frequency) = (5 * side / 2, side / 16, 6.0 / side as f32);
    let cells = dev.indices([side, side]);
    let speeds = cells.map(|[y, x]| select(y.gt(side / 5 + x / 8), 0.6f32, 0.35)).eval()?;
    let source = cells.map(|[y, x]| (y.eq(depth) & x.eq(side / 2)).cast::<f32>()).eval()?;
    let ricker = |step: Val<usize>| {
        let phase = (std::f32::consts::PI * (frequency * step.cast::<f32>() - 1.2)).powi(2);
        (1.0 - 2.0 * phase) * (-phase).exp()
    };

    let still = dev.full([side, side], 0.0f32);
    let step = |number: &Array<usize, 0>, [before, now]: [Array<f32, 2>; 2]| {
        let (curvature, pulse) = (laplacian5(&now, Boundary::Constant(0.0), 1.0), number.map(ricker));
        let next = 2.0 * &now - before + &speeds * &speeds * curvature + source.map(|source| pulse.val() * source);
        [now, next]
    };
    let receivers = |[u, _]: &[Array<f32, 2>; 2]| u.slice((depth..=depth, ..)).reshape(side);
    let ([_, last], traces) = timed(&format!("{steps} steps of a wave on {side}² cells"), || {
        eval(evolve_recording(steps, 1, [still.clone(), still.clone()], step, receivers))
    })?;
    options.save("wave.png", |path| heat_map(path, &last))?;
    // The square root brings out the faint echoes. Time runs downwards.
    options.save("receivers.png", |path| heat_map(path, &traces.map(|u| u.abs().sqrt().copysign(u))))
}
