//! Kinks and poles, which reverse mode treats as forward mode does.

use super::*;

type Function = fn(Val<f64>) -> Val<f64>;

#[test]
fn kinks_and_poles_are_as_in_forward_mode() {
    let nan = f64::NAN;
    // Each is in two stages, which are also tried as two maps.
    let cases: [(Function, Function, f64, f64); 14] = [
        (|x| x.max(0.0), |x| x.sqrt(), -1.0, 0.0),
        (|x| x.sqrt(), |s| select(s.is_nan(), 0.0, s), -1.0, 0.0),
        (|x| x.sqrt(), |s| cond(s.gt(0.0), || s, || lit(0.0)), 0.0, 0.0),
        (|x| x.sqrt(), |s| s.max(1.0), 0.0, 0.0),
        (|x| x.exp(), |e| 1.0 / (1.0 + e), 1000.0, 0.0),
        (|x| x * x, |x| x.sqrt(), 0.0, 0.0),
        (|x| x.sqrt(), |s| s * s, 0.0, nan),
        (|x| x.sqrt(), |s| (s + 1.0) * (s - 1.0), 0.0, nan),
        (|x| x.sqrt(), |s| -(s * s), 0.0, nan),
        (|x| 1.0 / x, |r| 1.0 / r, 0.0, nan),
        (|x| x.sqrt(), |s| Seq::<Val<u32>>::range(0, 1).fold(s, |p: Val<f64>, _| p * s), 0.0, nan),
        (|x| x.ln(), |x| x, -1.0, nan),
        (|x| x.abs(), |x| x, 0.0, 0.0),
        (|x| x.max(0.0) + (-x.abs()).exp().ln_1p(), |x| x, 0.0, 0.5),
    ];
    for (number, (first, second, at, want)) in cases.into_iter().enumerate() {
        let x = device::cpu().array(&[at]).unwrap();
        let found = [
            x.map(|x| derivative::<f64, Val<f64>, _>(|x| second(first(x)), x)),
            x.map(|x| gradient(|x| second(first(x)), x)),
            value_and_grad(|x: &Array<f64>| x.map(first).map(second).sum(), &x).1,
            value_and_grad(|x: &Array<f64>| x.map(first).gather(device::cpu().range(1)).map(second).sum(), &x).1,
        ];
        assert_same_for(&found.map(|slope| slope.to_vec().unwrap()[0]), &[want; 4], |way| (number, way));
    }
}

#[test]
fn what_is_not_used_has_no_slope_however_steep_it_is() {
    let dev = device::cpu();
    let uses: [Pipeline; 6] = [
        &|s| s.slice(1..),
        &|s| s.gather(dev.full(1, 1)),
        &|s| flat(s.max()),
        &|s| s.filter(|s| s.gt(0.0)),
        &|s| s.sliding_map(Boundary::Constant(0.0), |[_, _, right]| right),
        &|s| s.top_k(1),
    ];
    for used in uses {
        let slopes = value_and_grad(|x: &Array<f64>| used(&x.sqrt()).sum(), &dev.array(&[0.0, 4.0]).unwrap()).1;
        assert_same(&slopes.to_vec().unwrap(), &[0.0, 0.25]);
    }
    let (_, back) = pullback(|x: &Array<f64>| x.sqrt(), &dev.array(&[0.0, 4.0]).unwrap());
    assert_same(&back(&dev.array(&[0.0, 1.0]).unwrap()).to_vec().unwrap(), &[0.0, 0.25]);
}

#[test]
fn ties_share_equally() {
    let dev = device::cpu();
    let (x, keys) = (dev.array(&[3.0, 1.0, 3.0, 3.0]).unwrap(), dev.array(&[0, 0, 0, 0]).unwrap());
    let ways: [Pipeline; 6] = [
        &|x| flat(x.max()),
        &|x| flat(x.reshape([1, 4]).contract(dev.full([4, 1], 0.0), 0.0, |best, a, b| best.max(a + b))),
        &|x| x.scan(0.0, max).slice(3..),
        &|x| x.fold_segments(dev.array(&[0, 4]).unwrap(), 0.0, max),
        &|x| x.fold_by_key(&keys, 1, 0.0, max).0,
        &|x| dev.range(1).map(|_| x.seq().max()),
    ];
    for greatest in ways {
        let slopes = value_and_grad(|x: &Array<f64>| greatest(x).sum(), &x).1;
        assert_close(&slopes.to_vec().unwrap(), &[1.0 / 3.0, 0.0, 1.0 / 3.0, 1.0 / 3.0], 1e-15);
        let tangent = pushforward(greatest, &x, &dev.array(&[3.0, 100.0, 6.0, 12.0]).unwrap()).1;
        assert_close(&tangent.to_vec().unwrap(), &[7.0], 1e-15);
    }
}

#[test]
fn a_product_with_a_zero_and_a_hessian_at_the_optimum() {
    let dev = device::cpu();
    let slopes = value_and_grad(|x: &Array<f64>| x.fold(1.0, mul), &dev.array(&[2.0, 0.0, 5.0]).unwrap()).1;
    assert_eq!(slopes.to_vec().unwrap(), [0.0, 10.0, 0.0]);
    let slopes = |x: &Array<f64>| value_and_grad(|x: &Array<f64>| (2.0 - x.sqrt()).powi(2).sum(), x).1;
    assert_eq!(pushforward(slopes, &dev.array(&[4.0]).unwrap(), &dev.full(1, 1.0)).1.to_vec().unwrap(), [0.125]);
}
