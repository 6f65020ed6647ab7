//! Statuses, units and derivatives of small fits.

use foldwork::fit::{Fit, FitVal};

use super::*;

type Two = [Val<f64>; 2];

/// A fit of `residual`, which takes the parameters and each of the numbers below `count`.
fn fitted(
    options: LeastSquares<f64>,
    start: [f64; 2],
    count: u32,
    residual: fn(Two, Val<f64>) -> Val<f64>,
) -> Result<Fit<f64, [f64; 2]>> {
    let data = || Seq::<Val<u32>>::range(0, count).map(Val::cast);
    device::cpu().full([], start).map(|start| options.fit(start, &data(), residual)).get()
}

#[test]
fn each_status_says_what_happened() {
    let (plain, decay) = (LeastSquares::new(), |[a, b]: Two, t: Val<f64>| a * (-b * t).exp() - 1.0 / (1.0 + t));
    let status = |options, start, count, residual| fitted(options, start, count, residual).unwrap().status;
    assert_eq!(status(plain, [0.0, 0.0], 9, decay), FitStatus::Converged);
    assert_eq!(status(plain.max_iterations(1), [5.0, 5.0], 9, decay), FitStatus::IterationLimit);
    assert_eq!(status(plain, [1.0, -1e3], 9, decay), FitStatus::NotFinite);
    assert_eq!(status(plain, [1.0, 1.0], 9, |[a, b], t| (a + b) * t - t.sin()), FitStatus::Singular);
    assert_eq!(status(plain, [1.0, 1.0], 9, |[a, _], t| a - t), FitStatus::Singular);
    assert_eq!(status(plain, [1.0, 1.0], 0, decay), FitStatus::Singular);
    assert_eq!(status(plain, [1.0, 1.0], 9, |[a, b], t| a.abs() + (b * t).abs() + 1.0), FitStatus::Stalled);
    let exact = fitted(plain, [1.0, 1.0], 2, decay).unwrap();
    assert!(exact.status.is_ok() && exact.standard_errors[0].is_nan());
    assert_fails(fitted(plain.tolerance(-1.0), [1.0, 1.0], 9, decay), InvalidArgument, "tolerance");
}

#[test]
fn units_make_no_difference() {
    let plain = fitted(LeastSquares::new(), [1.0, 1.0], 9, |[a, b], t| a * (-b * t).exp() - 1.0 / (1.0 + t)).unwrap();
    let scaled = |[a, b]: Two, t: Val<f64>| a * (-b * t * 1e-40).exp() - 1e-60 / (1.0 + t);
    let other = fitted(LeastSquares::new(), [1e-60, 1e40], 9, scaled).unwrap();
    assert!(other.status.is_ok());
    assert_near(&[other.x[0] * 1e60, other.x[1] * 1e-40], &plain.x, 1e-7);
}

#[test]
fn many_fits_have_the_same_bits_everywhere() {
    let fits = |dev: &Device| {
        let fit = |k: Val<usize>| {
            let residual = |[a, b]: [Val<f32>; 2], t: Val<usize>| {
                let (noise, t) = (Rng::new(1, k, t).uniform::<f32>() - 0.5, t.cast::<f32>());
                a * t / (b + t) - 2.0 * t / (3.0 + t) + 0.05 * noise
            };
            let FitVal { x, standard_errors, status, .. } =
                LeastSquares::new().fit([1.0, 1.0], &Seq::range(0, 30), residual);
            (x[1], standard_errors[1], status.is_ok())
        };
        dev.range(2000).map(fit).to_vec()
    };
    let want = fits(&device::cpu()).unwrap();
    let covered = want.iter().filter(|(b, error, is_ok)| *is_ok && (b - 3.0).abs() < *error).count();
    assert!(want.iter().all(|fit| fit.2) && (1250..1450).contains(&covered), "{covered}");
    each_quick_device(|dev| fits(dev).map(|got| assert_same(&got, &want)));
}

#[test]
fn a_fit_has_derivatives_by_its_data_even_if_it_starts_at_its_end() {
    let dev = device::cpu();
    let rate = |ys: &Array<f64>, start: [f64; 2]| {
        let residual = |[a, b]: Two, (t, y): (Val<usize>, Val<f64>)| a * (-b * t.cast::<f64>()).exp() - y;
        dev.full([], start).map(|start| LeastSquares::new().fit(start, &ys.seq().enumerate(), residual).x)
    };
    let ys = |by: f64| dev.array(&[1.0, 0.7 + by, 0.2, 0.3]).unwrap();
    let [end, above, below] = [0.0, 1e-4, -1e-4].map(|by| rate(&ys(by), [1.0, 1.0]).get().unwrap());
    let slopes = value_and_grad(|ys: &Array<f64>| rate(ys, end).map(|x| x[1]), &ys(0.0)).1;
    assert_near(&[slopes.get_at(1).unwrap()], &[(above[1] - below[1]) / 2e-4], 1e-3);
}

#[test]
fn a_list_of_residuals_from_one_solve_gives_the_fit_of_its_closed_form() {
    let times = [0.0, 0.5, 1.0, 2.0, 4.0];
    let measured = |t: Val<f64>| 1.0 / (1.0 + t);
    let dev = foldwork::device::cpu();
    let (saves, samples) = (Times::new(&dev, &times).unwrap(), dev.array(&times).unwrap());
    let both = dev.full([], [1.0, 1.0]).map(|start| {
        let solved = LeastSquares::new().fit_all(start, |[a, b]: Two| {
            let decay = Solver::default().rtol(1e-11).atol(1e-11).trajectory(a, 0.0, 4.0, |_t, y: Val<f64>| -b * y);
            let (saved, _) = decay.fold_at(&saves, val([f64::NAN; 5]), |saved: [Val<f64>; 5], k, y| saved.with(k, y));
            saved.into_iter().zip(times).map(|(y, t)| y - measured(val(t))).collect()
        });
        [solved, LeastSquares::new().fit(start, &samples.seq(), |[a, b]: Two, t| a * (-b * t).exp() - measured(t))]
    });
    let [solved, closed] = both.get().unwrap();
    assert!(solved.status.is_ok() && closed.status.is_ok());
    assert_near(
        [solved.x, solved.standard_errors].as_flattened(),
        [closed.x, closed.standard_errors].as_flattened(),
        1e-7,
    );
}
