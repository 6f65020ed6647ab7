//! What is differentiated, what is not, and what cannot be.

use foldwork::ErrorKind::{IndexOutOfBounds, InvalidArgument, ShapeMismatch};
use foldwork::extend::{custom_jvp, custom_pullback};
use foldwork::value_and_grad_aux;

use super::*;

fn squares(x: &Array<f64>) -> Array<f64, 0> {
    x.map(|x| x * x).sum()
}

#[test]
fn only_the_argument_is_differentiated() {
    on(&device::cpu(), |dev| {
        let x = dev.array(&[1.0, 2.0])?;
        assert_eq!(value_and_grad(|own: &Array<f64>| own.dot(&x), &x).1.to_vec()?, [1.0, 2.0]);
        let (_, (a, b, unused)) = value_and_grad(
            |(a, b, _): &(Array<f64>, Array<f64>, Array<(u8, f32), 0>)| (a * 3.0 + b).sum(),
            &(x.clone(), x.clone(), dev.full([], (1, 1.0))),
        );
        assert_eq!((a.to_vec()?, b.to_vec()?, unused.get()?), (vec![3.0; 2], vec![1.0; 2], (0, 0.0)));
        assert_eq!(value_and_grad(|_: &Array<f64>| squares(&x), &x).1.to_vec()?, [0.0; 2]);
        // A source is as good as stored data, in a loop too.
        assert_eq!(
            value_and_grad(
                |x: &Array<f64>| evolve(2, dev.full(2, 1.0), |_, u| u * x * x.detach()).sum(),
                &dev.full(2, 2.0)
            )
            .1
            .to_vec()?,
            [16.0; 2]
        );
        let ((_, greatest), slopes) = value_and_grad_aux(|x: &Array<f64>| (squares(x), x.max()), &x);
        assert_eq!((greatest.get()?, slopes.to_vec()?), (2.0, vec![2.0, 4.0]));
        assert!(value_and_grad(squares, &dev.array::<f64>(&[])?).1.to_vec()?.is_empty());
        Ok(())
    });
}

#[test]
fn it_is_lazy_fuses_and_keeps_no_history() {
    on(&Device::new(std::sync::Arc::new(foldwork_cpu::Cpu::default())), |dev| {
        let mut x = dev.linspace(0.0, 1.0, 1000).eval()?;
        let before = dev.stats().passes;
        let both = value_and_grad(|x: &Array<f64>| (x.sin() * x).sum(), &x);
        assert_eq!((dev.stats().passes - before, passes(dev, || eval(&both))?), (0, 1));
        let descend = || {
            (0..200).try_for_each(|_| {
                (&x - value_and_grad(|x: &Array<f64>| squares(&x.exp().store().unwrap()), &x).1 * 0.01)
                    .store()
                    .map(|next| x = next)
            })
        };
        assert!(peak_bytes(dev, descend)? < 10 * 8000);
        Ok(())
    });
}

#[test]
fn reading_a_float_that_moves_is_an_error() {
    let x = device::cpu().array(&[1.0, 2.0]).unwrap();
    let (value, _) = value_and_grad(
        |x: &Array<f64>| {
            assert_fails_here(x.sum().get(), InvalidArgument, "depends on the argument of a derivative");
            assert_fails_here(x.exp().eval().unwrap().to_vec(), InvalidArgument, "`detach()`");
            assert_fails_here(x.filter(|x| x.gt(1.0)).get_at(0), InvalidArgument, "derivative");
            assert_fails_here(x.to_device(&emulated()), InvalidArgument, "another device");
            assert_eq!(
                (x.argmax().get().unwrap(), x.filter(|x| x.gt(1.0)).len(), x.detach().sum().get().unwrap()),
                (1, 1, 3.0)
            );
            squares(x)
        },
        &x,
    );
    assert_eq!(value.get().unwrap(), 5.0);
}

#[test]
fn mistakes_reach_the_gradient() {
    let (dev, x) = (device::cpu(), device::cpu().array(&[1.0, 2.0]).unwrap());
    let slopes = |f: &dyn Fn(&Array<f64>) -> Array<f64, 0>| value_and_grad(f, &x).1.to_vec();
    assert_fails_here(slopes(&|x| x.dot(dev.full(3, 1.0))), ShapeMismatch, "[3]");
    assert_fails(slopes(&|x| x.gather(dev.range(3)).sum()), IndexOutOfBounds, "2");
    assert_fails(slopes(&|x| x.map(|_| x.at(2)).sum()), IndexOutOfBounds, "2");
    assert_fails_here(slopes(&|x| custom_pullback(squares, |x, _, _| x.slice(1..), x)), ShapeMismatch, "rule");
    let long = dev.full(3, 1.0);
    assert_fails_here(pullback(|x: &Array<f64>| x.exp(), &x).1(&long).to_vec(), ShapeMismatch, "shapes of the result");
    assert_fails_here(pushforward(squares, &x, &long).1.get(), ShapeMismatch, "shapes of its point");
    let capturing = |x: Val<f64>| custom_jvp(|y: Val<f64>| x * y, |y, dy| (y, dy), x);
    assert_fails(x.map(|x| gradient(capturing, x)).to_vec(), InvalidArgument, "captures");
}

fn straight_through(x: Val<f64>) -> Val<f64> {
    custom_jvp(|x: Val<f64>| x.round(), |x, dx| (straight_through(x), dx), x)
}

#[test]
fn rules_of_closures_hold_in_prepared_pipelines_and_loops() {
    let x = device::cpu().array(&[1.2, 2.7]).unwrap();
    let rounded = |x: &Array<f64>| x.map(straight_through);
    let prepared = x.prepare(rounded);
    let ways: [Pipeline; 3] = [&rounded, &|x| prepared.apply(x), &|x| evolve(2, x.clone(), |_, x| rounded(&x))];
    ways.into_iter()
        .for_each(|f| assert_eq!(value_and_grad(|x: &Array<f64>| squares(&f(x)), &x).1.to_vec().unwrap(), [2.0, 6.0]));
    let elsewhere = || value_and_grad(|x: &Array<f64>| prepared.apply(x).sum(), &x).1.to_vec();
    assert_fails(std::thread::scope(|scope| scope.spawn(elsewhere).join().unwrap()), InvalidArgument, "another thread");
}

#[test]
fn a_rule_for_arrays_serves_both_modes() {
    let by_host =
        |x: &Array<f64>| x.device().array(&Vec::from_iter(x.to_vec().unwrap().into_iter().map(f64::exp))).unwrap();
    let exp = move |x: &Array<f64>| custom_pullback(by_host, |_, y, vector| y * vector, x);
    check_within([1e-6, 1e-12], 5, &|x| exp(&x.sin()) * x);
    check_twice(5, &|x| exp(&x.sin()) * x);
    // What the function captures is differentiated as usual.
    check(5, &|x| {
        let (held, scale) = (x.detach(), x.sum());
        let scaled = custom_pullback(|own: &Array<f64>| own * &scale, move |_, _, vector| vector * held.sum(), x);
        evolve(2, scaled, |_, u| custom_pullback(|u: &Array<f64>| u.sin(), |u, _, vector| u.cos() * vector, &u))
    });
}
