//! Gradients through the other algorithms. Those that read on the host must refuse.

use foldwork::ErrorKind::InvalidArgument;
use foldwork::monte_carlo::MonteCarlo;
use foldwork::particles::{Body, BodyVal, CellList, gravity, leapfrog, leapfrog_step, pair_sums};
use foldwork::sde::euler_maruyama;
use foldwork::sparse::Krylov;
use foldwork::stencil::{laplacian9, median_filter};

use super::*;

/// [`check`] on the CPU alone, for what is made of rules that the GPUs are held to elsewhere.
#[track_caller]
fn check_here(len: usize, f: Pipeline) {
    check_within([1e-5, 1e-10], len, f);
}

#[test]
fn particles() {
    let bodies = |x: &Array<f64>| {
        x.chunks().map(|[a, b, c]| BodyVal { position: [9.0 * a, 7.0 * b], velocity: [c, a], mass: c })
    };
    let places = |bodies: Array<Body<f64, 2>>| bodies.map(|body| body.position).flatten();
    let pulls = |bodies: &Array<Body<f64, 2>>| pair_sums(bodies, gravity(0.0));
    check_here(15, &|x| places(leapfrog(&bodies(x), 0.01, 3, pulls).unwrap()));
    check_here(15, &|x| places(evolve(3, bodies(x), |_, bodies| leapfrog_step(&bodies, 0.01, pulls))));
    check_here(40, &|x| {
        let cells = CellList::new(&x.chunks::<2>(), |point| point, [0.0..1.5, 0.0..1.5], 0.3).unwrap();
        x.chunks::<2>().map(|[a, b]| cells.near([a, b]).map(|(_, [c, d])| (a * d - b * c).cos()).sum())
    });
}

#[test]
fn paths_and_stencils() {
    check_here(4, &|x| {
        let (drift, noise) = (|_, y: Val<f64>| -x.at(0) * y, |_, y: Val<f64>, dw: Val<f64>| x.at(1) * y.sin() * dw);
        x.enumerate().map(|(i, start)| {
            euler_maruyama(&mut Rng::new(7, i, 0), start, [0.0, 1.0], 100, drift, noise).last().unwrap().1
        })
    });
    check_here(20, &|x| flat(median_filter(&x.reshape([4, 5]), Boundary::Clamp, [3, 3])));
    check_here(20, &|x| flat(laplacian9(&x.exp().reshape([4, 5]), Boundary::Mirror, 0.5)));
    check_here(20, &|x| {
        x.exp().sort_with(x.sin()).1 * x.mean() + x.fold_by_key(x.device().range(20) % 3, 20, 0.0, add).0
    });
}

#[test]
fn what_reads_on_the_host_refuses() {
    let (dev, solver) = (device::cpu(), Solver::new(Method::Tsit5));
    let ones = dev.full(3, 1.0);
    type Attempt<'a> = &'a dyn Fn(&Array<f64>) -> Result<()>;
    let attempts: [Attempt; 6] = [
        &|x| solver.solve_array(x, 0.0, 1.0, |_, y| -y).map(drop),
        &|x| solver.evolve_array(&ones, 0.0, 1.0, |_, y| -y * x).map(drop),
        &|x| Krylov::new(&|v: &Array<f64>| v * x).cg(&ones).map(drop),
        &|x| MonteCarlo::new(100).integrate(&dev, [0.0..1.0], |[t]| t * x.at(0)).map(drop),
        &|x| foldwork::fit::Lbfgs::new().minimise(|v: &Array<f64>| (v - x).powi(2).sum(), &ones).map(drop),
        &|x| foldwork::fit::Adam::new(0.1).minimise(|_, v: &Array<f64>| (v - x).powi(2).sum(), &ones).map(drop),
    ];
    for attempt in attempts {
        let refused = |x: &Array<f64>| {
            let error = attempt(x).unwrap_err();
            assert_eq!(error.location().map(|at| at.file()), Some(file!()), "{error}");
            assert_fails(Err::<(), _>(error), InvalidArgument, "derivative");
            x.sum()
        };
        assert!(value_and_grad(refused, &dev.full(3, 2.0)).0.get().is_ok());
    }
}
