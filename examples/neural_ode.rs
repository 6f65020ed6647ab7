//! A small network learns the field of a damped pendulum from a few of its swings. Adam comes near, and L-BFGS ends the fit.

mod common;

use std::array::from_fn;

use common::picture::{chart, dots, marks};
use foldwork::fit::{Adam, Lbfgs};
use foldwork::ode::save_at;
use foldwork::prelude::*;
use plotters::style::{BLUE, RED};

const HIDDEN: usize = 8;

/// An angle and its speed.
type State = [Val<f32>; 2];

/// For each hidden unit, the weights of its two inputs, its bias, and the weights of its two outputs.
fn network(weights: &Array<f32, 2>, [x, v]: State) -> State {
    let units: [State; HIDDEN] = from_fn(|unit| {
        let [a, b, bias, c, d] = from_fn(|k| weights.at([unit, k]));
        let activity = (a * x + b * v + bias).tanh();
        [c * activity, d * activity]
    });
    from_fn(|k| units.iter().map(|unit| unit[k]).sum())
}

/// The states that `field` takes each of `starts` to, at `count` times that lie this far `apart`.
fn paths(
    starts: &Array<[f32; 2]>,
    count: usize,
    apart: f32,
    field: impl Fn(State) -> State,
) -> foldwork::Result<Array<[f32; 2], 2>> {
    let times = Vec::from_iter((1..=count).map(|k| k as f32 * apart));
    let (solver, end) = (Solver::new(Method::Tsit5).rtol(1e-4).atol(1e-4), times[count - 1]);
    Ok(save_at(starts, &Times::new(starts.device(), &times)?, |start| {
        solver.trajectory(start, 0.0, end, |_, y| field(y))
    })
    .rows
    .items)
}

fn main() -> std::process::ExitCode {
    common::main(|dev, options| {
        let (swings, iterations) = if options.quick { (8, 10) } else { (256, 300) };
        let pendulum = |[x, v]: State| [v, -x.sin() - 0.2 * v];
        let starts =
            dev.range(swings).map(|k| [0, 1].map(|axis| 5.0 * Rng::new(1, k, axis).uniform::<f32>() - 2.5)).eval()?;
        let seen = paths(&starts, 4, 0.25, pendulum)?.eval()?;
        let loss = |weights: &Array<f32, 2>| {
            let foreseen = paths(&starts, 4, 0.25, |y| network(weights, y)).expect("the times rise");
            (foreseen.flatten() - seen.flatten()).powi(2).mean()
        };

        let start = dev.indices([HIDDEN, 5]).map(|[unit, k]| Rng::new(2, unit, k).uniform::<f32>() - 0.5);
        let rough = Adam::new(0.05).max_iterations(iterations).minimise(|_, weights| loss(weights), &start)?;
        println!("Adam {}, with a mean square error of {:.2e}", rough.status, rough.loss);
        let fine = Lbfgs::new().tolerance(1e-3).max_iterations(iterations).minimise(loss, &rough.x)?;
        println!("L-BFGS {}, with {:.2e}", fine.status, fine.loss);

        // A swing that it has not seen, for twenty times as long as any that it has.
        let unseen = dev.array(&[[2.3, 0.0]])?;
        let [truth, learnt] =
            [paths(&unseen, 80, 0.25, pendulum)?, paths(&unseen, 4000, 0.005, |y| network(&fine.x, y))?];
        let points =
            |path: Array<[f32; 2], 2>| path.to_vec().map(|all| all.into_iter().map(|[x, v]| (x.into(), v.into())));
        options.save("neural_ode.png", |path| {
            chart(path, [("angle", -2.5..2.5), ("speed", -2.0..2.0)], |chart| {
                marks(chart, points(truth)?, RED)?;
                dots(chart, points(learnt)?, BLUE)
            })
        })
    })
}
