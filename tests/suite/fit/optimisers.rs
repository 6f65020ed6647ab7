//! Adam and L-BFGS.

use super::*;

fn rosenbrock(x: &Array<f64>) -> Array<f64, 0> {
    zip(x.slice(..x.len() - 1), x.slice(1..)).map(|(a, b)| 100.0 * (b - a * a).powi(2) + (1.0 - a).powi(2)).sum()
}

#[test]
fn adam_takes_the_steps_of_its_paper() {
    let (mut x, mut mean, mut square) = (3.0f64, 0.0, 0.0);
    for t in 1..20 {
        let slope = 4.0 * x.powi(3) + f64::from(t - 1);
        (mean, square) = (0.9 * mean + 0.1 * slope, 0.999 * square + 0.001 * slope * slope);
        x -= 0.1 * mean / (1.0 - 0.9f64.powi(t)) / ((square / (1.0 - 0.999f64.powi(t))).sqrt() + 1e-8);
    }
    let loss = |k: &Array<usize, 0>, x: &Array<f64, 0>| x.powi(4) + x * k.cast::<f64>();
    let found = |dev: &Device| Adam::new(0.1).max_iterations(20).minimise(loss, &dev.full([], 3.0));
    let want = found(&device::cpu()).unwrap();
    assert_eq!((want.status, want.iterations), (FitStatus::IterationLimit, 20));
    assert_near(&[want.x.get().unwrap(), want.loss], &[x, x.powi(4) + 19.0 * x], 1e-12);
    each_quick_device(|dev| found(dev).map(|got| assert_same(&[got.loss], &[want.loss])));
}

#[test]
fn lbfgs_goes_down_a_curved_valley() {
    let found = |dev: &Device| Lbfgs::new().minimise(rosenbrock, &dev.full(10, -0.5));
    let want = found(&device::cpu()).unwrap();
    assert!(want.status.is_ok() && want.iterations < 120, "{want:?}");
    assert_near(&want.x.to_vec().unwrap(), &[1.0; 10], 1e-7);
    for dev in devices().iter().filter(|dev| dev.is_gpu()) {
        assert_same(&found(dev).unwrap().x.to_vec().unwrap(), &want.x.to_vec().unwrap());
    }
}

#[test]
fn both_keep_tuples_within_bounds() {
    on(&device::cpu(), |dev| {
        type Two = (Array<f64, 2>, Array<f64, 0>);
        let goal = dev.linspace(-2.0, 3.0, 6).reshape([2, 3]);
        let loss = |(a, b): &Two| (a - &goal).powi(2).sum() + (b - a.sum()).powi(2);
        let filled = |a: f64, b: f64| (dev.full([2, 3], a), dev.full([], b));
        let (lower, upper, start) = (filled(-0.5, f64::NEG_INFINITY), filled(1.5, f64::INFINITY), filled(9.0, 0.0));
        let adam = Adam::new(0.05).bounds(&lower, &upper).tolerance(1e-7).max_iterations(9000);
        for found in
            [Lbfgs::new().bounds(&lower, &upper).minimise(loss, &start)?, adam.minimise(|_, x| loss(x), &start)?]
        {
            assert!(found.status.is_ok(), "{found:?}");
            assert_near(&(found.x.0 + 1.0).to_vec()?, &[0.5, 0.5, 1.0, 2.0, 2.5, 2.5], 1e-6);
            assert_near(&[found.x.1.get()?, found.loss], &[3.0, 5.0], 1e-6);
        }
        let walled = Lbfgs::new().bounds(&dev.full(2, -9.0), &dev.array(&[0.5, 9.0])?);
        assert_near(&walled.minimise(rosenbrock, &dev.array(&[-1.2, 1.0])?)?.x.to_vec()?, &[0.5, 0.25], 1e-8);
        Ok(())
    });
}

#[test]
fn each_status_says_what_happened() {
    on(&device::cpu(), |dev| {
        let from = |x: f64, loss: fn(Val<f64>) -> Val<f64>| {
            Lbfgs::new().minimise(|x: &Array<f64, 0>| x.map(loss), &dev.full([], x))
        };
        assert_eq!(from(-1.0, |x| x.ln())?.status, FitStatus::NotFinite);
        assert_eq!(from(0.3, |x| select(x.gt(0.1), x, 9.0 - x))?.status, FitStatus::Stalled);
        assert!(!from(0.3, |x| x)?.status.is_ok());
        // Neither a steep start nor a tiny loss passes for a minimum, and a step out of the domain is taken back.
        for found in [
            from(40.0, |x| x.exp() - 2.0 * x)?,
            from(5.0, |x| 1e-30 * (x.exp() - 2.0 * x))?,
            from(0.9, |x| x / 2f64.ln() - x.ln())?,
        ] {
            assert!(found.status.is_ok(), "{found:?}");
            assert_near(&[found.x.get()?], &[2f64.ln()], 1e-5);
        }
        assert_near(&[from(1e20, |x| (x / 1e20 - 2.0).powi(2))?.x.get()?], &[2e20], 1e-6);
        assert_eq!(
            Lbfgs::new().max_iterations(2).minimise(rosenbrock, &dev.full(4, 0.0))?.status,
            FitStatus::IterationLimit
        );
        let fallen = Adam::new(0.3).minimise(|_, x: &Array<f64, 0>| x.sqrt(), &dev.full([], 1.0))?;
        assert!(fallen.status == FitStatus::NotFinite && fallen.x.get()?.sqrt() == fallen.loss, "{fallen:?}");
        Ok(())
    });
}

#[test]
fn bad_options_are_errors() {
    let (x, short) = (device::cpu().full(3, 1.0), device::cpu().full(2, 1.0));
    assert_fails_here(Lbfgs::new().bounds(&x, &short).minimise(rosenbrock, &x), InvalidArgument, "[[2]]");
    assert_fails_here(Lbfgs::new().bounds(&x, &-&x).minimise(rosenbrock, &x), InvalidArgument, "above");
    assert_fails_here(Lbfgs::new().tolerance(f64::NAN).minimise(rosenbrock, &x), InvalidArgument, "tolerance");
    assert_fails_here(Adam::new(0.0).minimise(|_, x| rosenbrock(x), &x), InvalidArgument, "rate");
}
