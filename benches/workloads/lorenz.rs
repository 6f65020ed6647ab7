//! The Lorenz parameter sweep.

use foldwork::ode::Solution;
use foldwork::prelude::*;
use foldwork::{Float, Result};
use rayon::prelude::*;

use super::{Run, checked, returning};
use crate::by_hand::dormand_prince;

/// y(1) at ρ = 21, from the reference problem `lorenz_rho21_beta_8_3` of the tests.
const LAST_END: [f64; 3] = [-6.450579147318907, -8.895211478667791, 14.649145866604446];
const FIRST_STEP: f64 = 1e-3;

pub trait Precision: Float + Into<f64> {
    const TOLERANCE: f64;
}

impl Precision for f32 {
    const TOLERANCE: f64 = 1e-5;
}

impl Precision for f64 {
    const TOLERANCE: f64 = 1e-8;
}

fn lorenz<R: Real>(rho: R, [x, y, z]: [R; 3]) -> [R; 3] {
    [R::of(10.0) * (y - x), x * (rho - z) - y, x * y - R::of(8.0 / 3.0) * z]
}

/// Checks the last end state, and prints the error and the step count that go with a time.
fn report<T: Precision>(who: &str, ends: &[([T; 3], u32)]) {
    let (last, _) = ends[ends.len() - 1];
    let error = last.iter().zip(LAST_END).map(|(&y, exact)| (y.into() - exact).abs()).fold(0.0, f64::max);
    let attempts = ends.iter().map(|&(_, attempts)| f64::from(attempts)).sum::<f64>() / ends.len() as f64;
    eprintln!("lorenz_{},{who}: mean attempts {attempts:.1}, error at rho=21 {error:.1e}", std::any::type_name::<T>());
    assert!(error < 100.0 * T::TOLERANCE, "the sweep is wrong");
}

fn solve_all<T: Precision>(rhos: &Array<T>) -> Result<Array<Solution<T, [T; 3]>>> {
    let [zero, one, tolerance] = [0.0, 1.0, T::TOLERANCE].map(T::of);
    let solver = Solver::new(Method::Dopri5).rtol(tolerance).atol(tolerance).first_step(T::of(FIRST_STEP));
    rhos.map(|rho| solver.solve([one, zero, zero], zero, one, |_t, y: [Val<T>; 3]| lorenz(rho, y))).eval()
}

/// The `f64` sweep in a random order, so that neighbours take different numbers of steps.
pub fn shuffled(dev: &Device, n: usize) -> Result<Run> {
    let mut order: Vec<usize> = (0..n).collect();
    order.par_sort_unstable_by_key(|&i| super::mix(i as u64));
    let (sorted, order) = (dev.linspace(0.0, 21.0, n), dev.array(&order)?);
    let rhos = sorted.gather(&order).eval()?;
    checked(
        move || solve_all::<f64>(&rhos),
        |ends| {
            assert!(ends.to_vec()? == solve_all(&sorted)?.gather(order).to_vec()?, "the order has changed a result");
            Ok(())
        },
    )
}

pub fn sweep<T: Precision>(dev: &Device, n: usize) -> Result<Run> {
    let (dev, name) = (dev.clone(), dev.name());
    let pipeline = move || solve_all(&dev.linspace(T::of(0.0), T::of(21.0), n));
    checked(pipeline, |ends| {
        let ends = ends.to_vec()?;
        assert!(ends.iter().all(|end| end.status.is_ok()), "a trajectory failed");
        report(name, &ends.iter().map(|end| (end.y, end.steps + end.rejected)).collect::<Vec<_>>());
        Ok(())
    })
}

pub fn sweep_rayon<T: Precision>(n: usize) -> Run {
    let solve = move |i: usize| {
        let rho = T::of(21.0 * i as f64 / (n - 1) as f64);
        dormand_prince([1.0, 0.0, 0.0].map(T::of), [1.0, FIRST_STEP, T::TOLERANCE].map(T::of), |y| lorenz(rho, y))
    };
    let sweep = move || (0..n).into_par_iter().map(solve).collect::<Vec<_>>();
    returning(sweep, |ends| report("rayon", &ends))
}

/// The crate's Dormand-Prince, with its default controller.
pub fn sweep_ode_solvers(n: usize) -> Run {
    use ode_solvers::dop_shared::OutputType;
    use ode_solvers::{Dopri5, System, Vector3};

    /// It gives about the error that Foldwork's 1e-8 does.
    const TOLERANCE: f64 = 3.5e-9;
    struct Model(f64);
    impl System<f64, Vector3<f64>> for Model {
        fn system(&self, _t: f64, y: &Vector3<f64>, slope: &mut Vector3<f64>) {
            *slope = lorenz(self.0, (*y).into()).into();
        }
    }
    let solve = move |i: usize| {
        let (model, y0) = (Model(21.0 * i as f64 / (n - 1) as f64), Vector3::x());
        let mut solver = Dopri5::from_param(
            model,
            0.0,
            1.0,
            1.0,
            y0,
            TOLERANCE,
            TOLERANCE,
            0.9,
            0.04,
            0.2,
            10.0,
            1.0,
            FIRST_STEP,
            100_000,
            1000,
            OutputType::Sparse,
        );
        let stats = solver.integrate().expect("it is not stiff");
        (solver.y_out()[solver.y_out().len() - 1].into(), stats.accepted_steps + stats.rejected_steps)
    };
    let sweep = move || (0..n).into_par_iter().map(solve).collect::<Vec<([f64; 3], u32)>>();
    returning(sweep, |ends| report("ode_solvers", &ends))
}
