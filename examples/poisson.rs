//! The potential of some charges in an earthed box, by conjugate gradients with either preconditioner.

mod common;

use common::picture::heat_map;
use common::timed;
use foldwork::prelude::*;
use foldwork::sparse::{Csr, Jacobi, Krylov, Multigrid};

/// The place and the strength of each.
const CHARGES: [[f64; 3]; 4] = [[0.3, 0.3, 1.0], [0.7, 0.35, -1.0], [0.35, 0.75, -0.6], [0.65, 0.7, 0.7]];

/// Minus the five-point Laplacian, with zero outside the grid.
fn laplacian(side: usize) -> foldwork::Result<Csr> {
    let (cells, n) = (0..side * side, side * side);
    let pairs = cells.clone().filter(|i| i % side > 0).map(|i| (i, i - 1)).chain((side..n).map(|i| (i, i - side)));
    let links = pairs.flat_map(|(i, j)| [(i, j, -1.0), (j, i, -1.0)]);
    Csr::from_triplets([n, n], links.chain(cells.map(|i| (i, i, 4.0))))
}

fn main() -> std::process::ExitCode {
    common::main(|dev, options| {
        let side = if options.quick { 48 } else { 512 };
        let density = dev.indices([side, side]).reshape(side * side).map(|index| {
            let [y, x] = index.map(|i| (i.cast::<f64>() + 1.0) / (side + 1) as f64);
            CHARGES
                .iter()
                .fold(val(0.0), |sum, &[a, b, q]| sum + q * (-400.0 * ((x - a).powi(2) + (y - b).powi(2))).exp())
        });
        let matrix = laplacian(side)?;
        let (a, jacobi, multigrid) = (matrix.upload(dev)?, Jacobi::new(dev, &matrix)?, Multigrid::new(dev, &matrix)?);
        let slow = timed("Jacobi", || Krylov::new(&a).preconditioner(&jacobi).cg(&density))?;
        println!("  {:?} after {} iterations", slow.status, slow.iterations);
        let quick = timed("multigrid", || Krylov::new(&a).preconditioner(&multigrid).cg(&density))?;
        println!("  {:?} after {} iterations", quick.status, quick.iterations);

        // Rounding to a few levels shows the equipotentials.
        let peak = quick.x.abs().max();
        let bands = quick.x.map(|potential| (10.0 * potential / peak.val()).round().cast::<f32>());
        options.save("poisson.png", |path| heat_map(path, &bands.reshape([side, side])))
    })
}
