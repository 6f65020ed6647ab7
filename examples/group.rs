//! Shares a sweep of Lorenz solves and a heat equation between a device and the CPU, and gets the bits of the device
//! alone.

mod common;

use common::timed;
use foldwork::prelude::*;
use foldwork::{Group, device};

fn lorenz(rho: Val<f32>) -> Val<f32> {
    let solver = Solver::<f32>::new(Method::Tsit5);
    solver
        .solve([1.0, 0.0, 0.0], 0.0, 10.0, |_t, [x, y, z]| [10.0 * (y - x), x * (rho - z) - y, x * y - 8.0 / 3.0 * z])
        .y[2]
}

fn diffuse([[_, n, _], [w, c, e], [_, s, _]]: [[Val<f32>; 3]; 3]) -> Val<f32> {
    c + 0.2 * (n + s + w + e - 4.0 * c)
}

fn main() -> std::process::ExitCode {
    common::main(|dev, options| {
        let (members, side) = if options.quick { (1000, 64) } else { (1 << if dev.is_gpu() { 24 } else { 18 }, 2048) };
        let rhos = |dev: &Device, members| dev.linspace(28f32, 29.0, members);
        let sweep = |dev: &Device, members| rhos(dev, members).map(lorenz).fold(0.0, add).get();
        let group = Group::measured([dev.clone(), device::cpu()], |dev| sweep(dev, members / 8).map(drop))?;
        group
            .devices()
            .iter()
            .zip(group.weights())
            .for_each(|(dev, weight)| println!("{:5.1}% on {dev}", 100.0 * weight));

        let alone = timed("sweep alone", || sweep(dev, members))?;
        let shared = timed("sweep shared", || group.split(rhos(dev, members))?.map(lorenz).fold(0.0, add).get())?;
        assert_eq!(alone.to_bits(), shared.to_bits());
        println!("the mean final z is {} both ways", shared / members as f32);

        let start = dev.indices([side, side]).map(|[y, x]| ((y ^ x) % 7).cast::<f32>());
        let alone = timed("heat alone", || {
            (0..20).try_fold(start.clone(), |u, _| u.sliding_map(Boundary::Periodic, diffuse).eval())
        })?;
        let shared = timed("heat shared", || {
            (0..20).try_fold(group.split(&start)?, |u, _| u.sliding_map(Boundary::Periodic, diffuse).eval())
        })?;
        assert!(alone.to_vec()? == shared.to_vec()?);
        println!("after 20 steps, all {side} x {side} cells agree");
        Ok(())
    })
}
