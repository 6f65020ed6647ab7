//! Slopes that are added up: into the many elements of an array, and over the rounds of a loop.

use foldwork::Float;

use super::*;

/// Far too many for each to have the room of an exact sum.
const BINS: usize = 20_000;

/// The slopes of a gather, which are the `terms` added into their bins.
fn gathered<T: Float>(dev: &Device, terms: &[(usize, T)]) -> Vec<T> {
    let (bins, values) = dev.array(terms).unwrap().unzip();
    let slopes = pullback(|x: &Array<T>| x.gather(&bins), &dev.full(BINS, T::of(1.0))).1(&values);
    assert!(!slopes.explain().unwrap().contains("exact sums"));
    slopes.to_vec().unwrap()
}

/// `narrow` rounds to a float with this `precision` and `least` exponent of a last place.
fn check_gather<T: Float + Into<f64>>(narrow: fn(f64) -> T, precision: usize, least: i32) {
    let (tiny, huge) = (2f64.powi(least / 2) * 2f64.powi(least - least / 2), 2f64.powi(-least - precision as i32 + 2));
    let (inf, nan) = (f64::INFINITY, f64::NAN);
    let special: [(&[f64], f64); 10] = [
        (&[inf, 1.0, inf], inf),
        (&[-inf, huge], -inf),
        (&[inf, -inf], nan),
        (&[2.0, nan], nan),
        (&[tiny, 3.0 * tiny, -tiny], 3.0 * tiny),
        (&[huge, huge, -huge], huge),
        (&[huge, huge, huge], inf),
        (&[1.5, -1.5], 0.0),
        (&[-0.0, 0.0], 0.0),
        (&[-0.0, -7.0], -7.0),
    ];
    let scaled = |(k, x): (usize, f64)| (10 + k * k % 97, x * 2f64.powi(k as i32 * 7 % 40 - (k * k % 97) as i32));
    let listed = special.iter().enumerate().flat_map(|(bin, (terms, _))| terms.iter().map(move |&x| (bin, x)));
    let all = listed.chain(signed(1, 5000).into_iter().enumerate().map(scaled));
    let mut terms = Vec::from_iter(all.map(|(bin, x)| (bin, narrow(x))));
    let got = gathered(&device::cpu(), &terms);
    assert_same(&got[..10], &special.map(|(_, sum)| narrow(sum)));
    for (bin, &sum) in got.iter().enumerate().take(200).skip(10) {
        let own = Vec::from_iter(terms.iter().filter(|term| term.0 == bin).map(|term| term.1.into()));
        let (want, most) = (exact_sum(&own, precision, least), own.iter().fold(0.0, |most, x| x.abs().max(most)));
        assert!((sum.into() - want).abs() <= most.max(want.abs()) * 0.5f64.powi(precision as i32 - 1), "bin {bin}");
    }
    terms.reverse();
    devices().into_iter().chain([emulated()]).for_each(|dev| assert_same(&gathered(&dev, &terms), &got));
}

#[test]
fn slopes_of_a_large_array_are_accurate_in_any_order() {
    check_gather(|x| x as f32, 24, -149);
    check_gather(|x| x, 53, -1074);
    check_everywhere(BINS, &|x| x.device().range(900).map(|k| x.at(k * k % 500) * x.at(k * k % 500 + 1)));
}

#[test]
fn an_element_of_a_large_array_that_is_not_read_has_no_slope() {
    let dev = device::cpu();
    let loss = |x: &Array<f64>| x.sqrt().gather(dev.range(2) + 1).powi(2).sum();
    let x = dev.range(BINS).map(|k| select::<Val<f64>>(k.eq(2), 4.0, 0.0));
    assert_same(&value_and_grad(loss, &x).1.slice(..4).to_vec().unwrap(), &[0.0, f64::NAN, 1.0, 0.0]);
}

#[test]
fn a_sum_in_a_loop_keeps_the_conventions_at_poles() {
    type Term = fn(Val<f64>, Val<f64>) -> Val<f64>;
    // Each meets its pole in one round of three.
    let cases: [(Term, f64); 4] = [
        (|x, k| ((x - k) * (x - k)).sqrt(), 0.0),
        (|x, k| (x * k).sqrt(), 0.5 + 0.5f64.sqrt()),
        (|x, k| 1.0 / (1.0 + (x * k * (k - 1.0) * 500.0).exp()), 0.0),
        (|x, k| (x - k).abs().sqrt().powi(2) + (k * x).sqrt() * (x - 1.0).sqrt() * (x - 1.0).sqrt(), f64::NAN),
    ];
    each_quick_device(|dev| {
        for (number, (term, want)) in cases.into_iter().enumerate() {
            let (x, ks) = (dev.array(&[1.0])?, dev.array(&[0.0, 1.0, 2.0])?);
            let sum = |x: Val<f64>| ks.seq().map(|k| term(x, k)).sum();
            let found = [
                x.map(|x| derivative::<f64, Val<f64>, _>(sum, x)),
                x.map(|x| gradient(sum, x)),
                value_and_grad(|x: &Array<f64>| ks.map(|k| x.seq().map(|x| term(x, k)).sum()).sum(), &x).1,
            ];
            for (way, slope) in found.into_iter().enumerate() {
                let slope = slope.to_vec()?[0];
                let is_right = (slope - want).abs() < 1e-15 || (slope.is_nan() && want.is_nan());
                assert!(is_right, "case {number}, way {way}: {slope}");
            }
        }
        Ok(())
    });
}

#[test]
fn a_variance_far_from_zero() {
    let (dev, near) = (device::cpu(), [1.0, 2.0, 4.0, 9.0]);
    let far = dev.array(&near.map(|x| x + 1e15)).unwrap();
    let (value, slopes) = value_and_grad(|x: &Array<f64>| x.variance(), &far);
    assert_same(&[value.get().unwrap()], &[far.variance().get().unwrap()]);
    assert_close(&slopes.to_vec().unwrap(), &near.map(|x| (x - 4.0) / 2.0), 1e-15);
    check_everywhere(70, &|x| flat(x.exp().variance()));
}
