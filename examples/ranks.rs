//! An integral and an ODE ensemble over the ranks of an MPI job. The output is the same for any number of ranks.
//!
//!     cargo build --release --features mpi --example ranks && mpirun -n 3 target/release/examples/ranks

use foldwork::mpi::Ranks;
use foldwork::prelude::*;

fn main() -> foldwork::Result<()> {
    let ranks = Ranks::start()?;
    eprintln!("{ranks:?}");

    let n = 1 << 24;
    let midpoints = ranks.device().range(n).slice(ranks.share(n)).map(|i| (i.cast::<f64>() + 0.5) / n as f64);
    let pi = ranks.fold(&midpoints.map(|x| 4.0 / (1.0 + x * x)), 0.0, add)? / n as f64;

    let rhos: Vec<f64> = (0..1000).map(|k| 28.0 + f64::from(k) / 1000.0).collect();
    let lorenz = Ensemble::new(
        Solver::<f64>::new(Method::Tsit5),
        &[[1.0, 0.0, 0.0]],
        &rhos,
        &[0.0, 20.0],
        |_t, [x, y, z], rho| [10.0 * (y - x), x * (rho - z) - y, x * y - 8.0 / 3.0 * z],
    );
    let run = ranks.run(lorenz, &[0.5])?;
    if ranks.rank() == 0 {
        println!("pi is about {pi:?}");
        println!("at t = 20 the mean state is {:?}, and the median {:?}", run.summary.mean[1], run.quantiles[0][1]);
    }
    Ok(())
}
