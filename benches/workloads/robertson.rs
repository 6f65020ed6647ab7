//! Robertson's stiff kinetics, swept over the first rate.

use foldwork::Result;
use foldwork::prelude::*;

use super::{Run, checked};

/// y(1e5) at k1 = 0.04, from the reference problem `robertson` of the tests.
const MIDDLE_END: [f64; 3] = [0.01786592114210015, 7.274751468436572e-08, 0.9821340061103895];

fn solve_all(rates: &Array<f64>, rtol: f64, atol: f64) -> Array<foldwork::ode::Solution<f64, [f64; 3]>> {
    let solver = Solver::new(Method::Rodas5P).rtol(rtol).atol(atol).first_step(1e-4);
    rates.map(|k1| {
        solver.solve([1.0, 0.0, 0.0], 0.0, 1e5, |_t, [a, b, c]: [Val<f64>; 3]| {
            let (slow, middling, fast) = (k1 * a, 1e4 * b * c, 3e7 * b * b);
            [middling - slow, slow - middling - fast, fast]
        })
    })
}

/// Every end state is held to a far tighter solve, and that to the reference.
pub fn sweep(dev: &Device, n: usize) -> Result<Run> {
    let (dev, timed_dev) = (dev.clone(), dev.clone());
    let miss = |y: [Val<f64>; 3], exact: [Val<f64>; 3]| {
        [0, 1, 2].map(|k| (y[k] / exact[k] - 1.0).abs()).into_iter().fold(lit(0.0), Val::maximum)
    };
    let tight = |rates: Array<f64>| solve_all(&rates, 1e-11, 1e-17);
    checked(
        move || solve_all(&timed_dev.linspace(0.02, 0.06, n), 1e-6, 1e-10).eval(),
        |ends| {
            assert!(tight(dev.full(1, 0.04)).map(|end| miss(end.y, val(MIDDLE_END))).max().get()? < 1e-9);
            let error =
                zip(&ends, tight(dev.linspace(0.02, 0.06, n))).map(|(end, exact)| miss(end.y, exact.y)).max().get()?;
            let attempts = ends.map(|end| end.steps + end.rejected).mean().get()?;
            eprintln!("robertson,{}: mean attempts {attempts:.1}, greatest relative error {error:.1e}", dev.name());
            assert!(ends.map(|end| end.status.is_ok()).all().get()? && error < 1e-5, "the sweep is wrong");
            Ok(())
        },
    )
}
