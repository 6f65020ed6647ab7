//! A map of wave speeds, recovered from what a ring of receivers has recorded. The gradient goes back through the time loop.

mod common;

use std::f32::consts::TAU;

use common::picture::heat_map;
use foldwork::fit::Lbfgs;
use foldwork::prelude::*;

const SHOTS: usize = 6;
const RECEIVERS: usize = 48;
/// In cells a step.
const BACKGROUND: f32 = 0.5;

/// The cell that is a share `turn` of the way round a ring in a square of this `side`.
fn on_ring(turn: Val<f32>, side: usize) -> [Val<usize>; 2] {
    [(TAU * turn).sin(), (TAU * turn).cos()].map(|part| ((0.5 + 0.42 * part) * side as f32).cast())
}

/// What each receiver hears of each shot, every other step.
fn signals(speeds: &Array<f32, 2>) -> Array<f32, 3> {
    let (dev, [side, _]) = (speeds.device(), speeds.shape());
    let shape = [SHOTS, side, side];
    let pulse = dev.indices(shape).map(|[shot, i, j]| {
        let [y, x] = on_ring(shot.cast::<f32>() / SHOTS as f32, side).map(Val::cast::<f32>);
        let square = ((i.cast::<f32>() - y).powi(2) + (j.cast::<f32>() - x).powi(2)) / (0.05 * side as f32).powi(2);
        (1.0 - square) * (-square).exp()
    });
    let step = |_: &_, (old, u): (Array<f32, 3>, Array<f32, 3>)| {
        let laplacian =
            u.sliding_map(Boundary::Constant(0.0), |[[[_, n, _], [w, c, e], [_, s, _]]]| n + s + w + e - 4.0 * c);
        (u.clone(), 2.0 * u - old + speeds.powi(2).broadcast(shape) * laplacian)
    };
    let heard = |(_, u): &(_, Array<f32, 3>)| {
        dev.indices([SHOTS, RECEIVERS]).map(|[shot, k]| {
            let [i, j] = on_ring(k.cast::<f32>() / RECEIVERS as f32, side);
            u.at([shot, i, j])
        })
    };
    evolve_recording(2 * side, 2, (pulse.clone(), pulse), step, heard).1
}

fn main() -> std::process::ExitCode {
    common::main(|dev, options| {
        let (side, iterations) = if options.quick { (16, 3) } else { (96, 60) };
        let truth = dev.indices([side, side]).map(|index| {
            let [y, x] = index.map(|i| i.cast::<f32>() / side as f32);
            let (is_disc, is_bar) =
                ((x - 0.4).hypot(y - 0.38).lt(0.13), (x - 0.55).abs().lt(0.2) & (y - 0.66).abs().lt(0.06));
            BACKGROUND + 0.04 * (is_disc.cast::<u8>().cast::<f32>() - is_bar.cast::<u8>().cast::<f32>())
        });
        let recorded = signals(&truth).eval()?;
        let misfit = |speeds: &Array<f32, 2>| (signals(speeds) - &recorded).powi(2).sum();

        // The upper bound keeps the steps stable.
        let [slowest, start, fastest] = [0.3, BACKGROUND, 0.7].map(|speed| dev.full([side, side], speed));
        let found = Lbfgs::new().bounds(&slowest, &fastest).max_iterations(iterations).minimise(misfit, &start)?;
        println!("L-BFGS {}: the misfit fell from {:.2e} to {:.2e}", found.status, misfit(&start).get()?, found.loss);

        let both = truth.concatenate(1, &found.x) - BACKGROUND;
        let enlarged =
            both.reshape([side, 1, 2 * side, 1]).broadcast([side, 4, 2 * side, 4]).reshape([4 * side, 8 * side]);
        options.save("wave_speeds.png", |path| heat_map(path, &enlarged))
    })
}
