//! Stiff solves of real models, as `peers/solver_peers.py` defines them.
//!
//! `solvers [--small] [--profile] [--first] [--list] [WORKLOAD...]`
//!
//! Prints `workload,peer,median_ms,cold_ms` and the results. `ignition` reads the `gri30.yaml` that `FOLDWORK_GRI30` names, and its time is
//! that of 1,000 ignitions. Run `brusselator` with `RAYON_NUM_THREADS=1`.

#[allow(dead_code, unused_imports, reason = "the example uses the rest")]
#[path = "../examples/chemistry/mod.rs"]
mod chemistry;
mod harness;

use std::f64::consts::PI;

use foldwork::fft::{fft, ifft};
use foldwork::prelude::*;
use foldwork::{Error, Result};
use harness::{Bench, Numbers, Program};

fn ignition(b: &Bench) -> Result<()> {
    let path = std::env::var("FOLDWORK_GRI30")
        .map_err(|_| Error::invalid_argument("FOLDWORK_GRI30 must name Cantera's gri30.yaml"))?;
    let file = std::fs::File::open(path).map_err(|error| error.to_string());
    let mechanism = file.and_then(chemistry::Mechanism::read).map_err(Error::invalid_argument)?;
    let fractions = mechanism.fractions("CH4:1, O2:2, N2:7.52").map_err(Error::invalid_argument)?;
    let count = b.size([64, 2048, if b.dev.is_gpu() { 1 << 15 } else { 2048 }]);
    let temperatures = b.dev.linspace(1300.0, 1900.0, count);
    // The first tolerances give the delays no more error than the peer has. The second are the peer's own.
    for (variant, rtol, atol) in [("", 1e-4, 1e-10), ("/tight", 1e-6, 1e-12)] {
        let solver = Solver::new(Method::Rodas5P).rtol(rtol).atol(atol);
        let run = || mechanism.ignitions(&solver, &temperatures, &fractions, [101_325.0, 0.05]).eval();
        b.time_share(variant, 1000.0 / count as f64, &run, &|found| {
            let found = found.to_vec()?;
            assert!(found.iter().all(|(delay, _, status)| status.is_ok() && delay.is_finite()));
            Ok(Numbers([found[0], found[count - 1]].into_iter().flat_map(|(delay, end, _)| [delay, end]).collect()))
        })?;
    }
    Ok(())
}

type Grid = Array<[f64; 2], 2>;

fn brusselator(b: &Bench) -> Result<()> {
    let side = b.size([16, 64, 64]);
    let diffusion = 10.0 * (side * side) as f64;
    let hump = |k: Val<usize>| (k.cast::<f64>() / side as f64 * (1.0 - k.cast::<f64>() / side as f64)).powf(1.5);
    let start = b.dev.indices([side; 2]).map(|[y, x]| [22.0 * hump(y), 27.0 * hump(x)]).eval()?;
    let slope = |_t, grid: &Grid| {
        grid.sliding_map(Boundary::Periodic, |[[_, n, _], [w, c @ [u, v], e], [_, s, _]]| {
            let spread = |k: usize| diffusion * (n[k] + s[k] + w[k] + e[k] - 4.0 * c[k]);
            [1.0 + u * u * v - 4.4 * u + spread(0), 3.4 * u - u * u * v + spread(1)]
        })
    };
    // It undoes the diffusion alone, of both fields in one complex transform.
    let wave = |k: Val<usize>| 4.0 * diffusion * (k.cast::<f64>() * (PI / side as f64)).sin().powi(2);
    let decays = b.dev.indices([side; 2]).map(|[y, x]| wave(y) + wave(x)).eval()?;
    let undo = |_t, _: &Grid, shift: f64, rest: &Grid| {
        let spectrum = fft(&rest.map(|[u, v]| ComplexVal::new(u, v)), ..);
        ifft(&zip(spectrum, &decays).map(|(z, decay)| z * (1.0 + shift * decay).recip()), ..).map(|z| [z.re, z.im])
    };
    // The peer's error is measured against the last of these.
    let solver = |tolerance: f64| Solver::new(Method::Rodas5P).rtol(tolerance).atol(tolerance);
    let exact = solver(1e-10).array_trajectory(&start, 0.0, 11.5, slope).preconditioner(undo).end()?.y;
    let results = |end: &foldwork::ode::Solution<f64, Grid>| {
        assert!(end.status.is_ok());
        let error =
            zip(&end.y, &exact).map(|(own, exact)| (own[0] - exact[0]).abs().max((own[1] - exact[1]).abs())).max();
        let mean = |k: usize| exact.map(|cell| cell[k]).mean().get();
        if b.profile {
            eprintln!("{} steps, {} rejected", end.steps, end.rejected);
        }
        Ok(Numbers(vec![error.get()?, mean(0)?, mean(1)?]))
    };
    let plain = || solver(TOLERANCE).array_trajectory(&start, 0.0, 11.5, slope);
    b.time("", &|| plain().preconditioner(undo).end(), &results)?;
    b.time("/unpreconditioned", &|| plain().end(), &results)
}

/// It gives no more error than the peer's 1e-5 does, which `peers/ratios.py` checks.
const TOLERANCE: f64 = 1e-4;

const PROGRAMS: &[(&str, Program)] = &[("ignition", ignition), ("brusselator", brusselator)];

fn main() -> Result<()> {
    harness::main(PROGRAMS)
}
