//! Models whose size is chosen at run time.

use std::ops::ControlFlow;

use foldwork::list;
use foldwork::ode::{ListEnsemble, save_lists_at};
use foldwork::roots::Newton;

use super::*;
use crate::support::{assert_fails, solver_reference};

/// A stiff ring of reactions, each sped up by a distant species and slowed by all. Its Jacobian is full.
fn network(y: &[V], rates: &[V]) -> Vec<V> {
    let (n, crowding) = (y.len(), (y.iter().copied().sum::<V>() + lit(1.0)).recip());
    let flows = Vec::from_iter((0..n).map(|k| rates[k] * y[k] * (y[(7 * k + 3) % n] + lit(1.0)) * crowding));
    (0..n).map(|k| flows[(k + n - 1) % n] - flows[k]).collect()
}

/// Its start and its rates.
fn data(n: usize) -> [Vec<f64>; 2] {
    [(0..n).map(|k| (1 + k % 3) as f64 / n as f64).collect(), (0..n).map(|k| 10f64.powi(k as i32 % 7 - 2)).collect()]
}

fn ends(dev: &Device, n: usize) -> Result<Vec<f64>> {
    let [start, rates] = data(n).map(|list| dev.array(&list).map(|list| list.reshape([1, n])));
    let (start, rates) = (start?, rates?);
    let (states, is_ok) = dev.array(&[10.0, 0.01])?.map_lists(n, |until| {
        let (solver, rates) = (tight(Method::Rodas5P).atol(1e-12), rates.list_at(0));
        let (end, y) = solver.solve_list(&start.list_at(0), 0.0, until, |_t, y| network(y, &rates));
        (y, end.status.is_ok())
    });
    assert!(is_ok.all().get()?);
    states.to_vec()
}

#[test]
fn two_hundred_stiff_states_match_scipy() -> Result<()> {
    let (found, scipy) = (ends(&device::cpu(), 200)?, solver_reference("network").remove(0));
    for (k, own) in found[..200].iter().enumerate() {
        let want = scipy[k].as_f64().unwrap();
        assert!((own - want).abs() < 1e-7 * want + 1e-11, "{k}: {own} {want}");
    }
    // OpenCL's compilers take minutes over so many.
    let fewer = ends(&device::cpu(), 26)?;
    each_device(|dev| match dev.kind() == foldwork::DeviceKind::Cuda {
        true => ends(dev, 200).map(|own| assert_same(&own, &found)),
        false => ends(dev, 26).map(|own| assert_same(&own, &fewer)),
    });
    Ok(())
}

#[test]
fn the_gradient_by_a_list_of_parameters_matches_differences() -> Result<()> {
    for (method, n, until) in [(Method::Tsit5, 5, 0.5), (Method::Rodas5P, 5, 10.0), (Method::Rodas5P, 26, 0.002)] {
        let (dev, [start, rates]) = (device::cpu(), data(n));
        let loss = |rates: Vec<V>| {
            let (solver, start) =
                (Solver::new(method).rtol(1e-10).atol(1e-12), Vec::from_iter(start.iter().copied().map(val)));
            let (_, y) = solver.solve_list(&start, 0.0, until, |_t, y| network(y, &rates));
            y.into_iter().zip(1..).map(|(y, k)| y * y * f64::from(k)).sum::<V>()
        };
        let table = dev.array(&rates)?.reshape([1, n]);
        let slopes = dev.range(1).map_lists(n, |row| (list::gradient(loss, &table.list_at(row)), ())).0.to_vec()?;
        let moved = dev.indices([n, 2]).map(|[which, side]| {
            let factor = |k: usize| select::<V>(which.eq(k), side.cast::<f64>() * 2e-4 + (1.0 - 1e-4), 1.0);
            loss(rates.iter().enumerate().map(|(k, &rate)| factor(k) * rate).collect())
        });
        for (k, pair) in moved.to_vec()?.chunks(2).enumerate() {
            let (own, want) = (slopes[k] * rates[k], (pair[1] - pair[0]) / 2e-4);
            assert!((own - want).abs() < 1e-5 * want.abs() + 1e-8, "{method:?} {n} {k}: {own} {want}");
        }
    }
    Ok(())
}

#[test]
fn a_list_gives_the_bits_of_an_array_of_its_size() -> Result<()> {
    let (dev, times) = (device::cpu(), [0.0, 0.3, 1.0, 2.5]);
    for method in [Method::Tsit5, Method::Rodas5P] {
        let (solver, slope) = (tight(method), |y: &[V], k: V| [y[1], -k * y[0].sin()]);
        let fixed = Ensemble::new(solver, &[[1.0, 0.0]], &[1.0, 2.0, 9.0], &times, |_t, y: [V; 2], k| slope(&y, k));
        let fixed = fixed.with(|own, _| own.reset_when(Crossing::Falling, |_t, y| y[0], |_t, [x, v]| [x, -0.5 * v]));
        let (starts, parameters) = ([vec![1.0, 0.0]], [vec![1.0], vec![2.0], vec![9.0]]);
        let listed = ListEnsemble::new(solver, &starts, &parameters, &times, |_t, y, k| slope(y, k[0]).to_vec());
        let listed =
            listed.with(|own, _| own.reset_when(Crossing::Falling, |_t, y| y[0], |_t, y| vec![y[0], -0.5 * y[1]]));
        let (fixed, listed) = (fixed.run(&dev, &[0.3])?, listed.batch_size(2).run(&dev, &[0.3])?);
        assert_same(&listed.states.concat(), fixed.states.as_flattened());
        assert_same(&listed.quantiles[0].concat(), fixed.quantiles[0].as_flattened());
        assert_same(&listed.summary.variance.concat(), fixed.summary.variance.as_flattened());
        assert_eq!((listed.summary.successes, listed.ends[2].steps), (fixed.summary.successes, fixed.ends[2].steps));
    }
    let (starts, none) = (vec![vec![1.0]; 4], [vec![]]);
    let still = ListEnsemble::new(tight(Method::Tsit5), &starts, &none, &times, |_t, y, _| y.to_vec());
    let run = still.batch_size(2).progress(|_, _| ControlFlow::Break(())).run(&dev, &[])?;
    assert!(run.summary.is_cancelled && run.ends.len() == 2);
    Ok(())
}

#[test]
fn newton_solves_a_long_list_and_has_its_derivative() -> Result<()> {
    // Bratu's problem, whose middle is 2 ln cosh(θ / 4) where θ² = 2 λ cosh²(θ / 4).
    let middle = |n: usize, lambda: V| {
        let scale = lit(1.0 / ((n + 1) * (n + 1)) as f64) * lambda;
        let (end, u) = Newton::new().solve_list(&vec![lit(0.0); n], |u| {
            let at = |k: usize| u.get(k).copied().unwrap_or(lit(0.0));
            (0..n).map(|k| at(k.wrapping_sub(1)) - u[k] - u[k] + at(k + 1) + scale * u[k].exp()).collect()
        });
        select::<V>(end.status.is_ok(), u[n / 2], f64::NAN)
    };
    let lambda = |theta: f64| theta * theta / 2.0 / (theta / 4.0).cosh().powi(2);
    let (value, slope) = device::cpu().full([], lambda(1.5)).map(|at| jvp(|at| middle(99, at), at, val(1.0))).get()?;
    assert!((value - 2.0 * 0.375f64.cosh().ln()).abs() < 3e-6, "{value}");
    assert!((slope - 0.375f64.tanh() / 2.0 * 2e-6 / (lambda(1.500001) - lambda(1.499999))).abs() < 1e-5, "{slope}");
    let sweep = |dev: &Device| dev.linspace(0.5, 4.0, 8).map(|at| middle(25, at)).to_vec();
    assert!(sweep(&device::cpu())?[7].is_nan());
    let found = sweep(&device::cpu())?;
    each_device(|dev| sweep(dev).map(|own| assert_same(&own, &found)));
    Ok(())
}

#[test]
fn wrong_and_excessive_lengths_are_refused() -> Result<()> {
    let (dev, solver) = (device::cpu(), tight(Method::Rodas5P));
    let solve = |n: usize, slopes: usize| {
        dev.full([], 1.0).map(|x| solver.solve_list(&vec![x; n], 0.0, 1.0, |_t, y| vec![y[0]; slopes]).1[0]).get()
    };
    assert_fails(solve(3, 2), InvalidArgument, "the slope");
    assert_fails(solve(513, 513), InvalidArgument, "512");
    let root = dev.full([], 1.0).map(|x| Newton::new().solve_list(&vec![x; 5000], <[_]>::to_vec).1[0]);
    assert_fails(root.get(), InvalidArgument, "512");
    let shorter = |_, y: &[V]| solver.list_trajectory(&y[1..], 0.0, 1.0, |_t, y| y.to_vec());
    let saved = save_lists_at(&dev.full([2, 3], 1.0), &Times::new(&dev, &[1.0])?, shorter);
    assert_fails(saved.states.to_vec(), InvalidArgument, "3");
    let (uneven, none) = ([vec![1.0], vec![1.0, 2.0]], [vec![]]);
    let run = ListEnsemble::new(solver, &uneven, &none, &[0.0], |_t, y, _| y.to_vec()).run(&dev, &[]);
    assert_fails(run, InvalidArgument, "member 1 has 2");
    Ok(())
}
