//! Each distribution against its exact one.

use foldwork::prelude::*;
use foldwork::random::WeightedIndex;
use foldwork::special::{beta_inc, erfc, gamma_p, gamma_q};
use foldwork::{ErrorKind, Float, Result};

use crate::support::{assert_fails, assert_fails_here, assert_same, each_device, own_cpu};

const DRAWS: usize = 200_000;

/// The test of Kolmogorov and Smirnov, at a level of 1 in 10,000. `below` gives the exact chances of less than a number, and of no more.
#[track_caller]
fn assert_follows(draws: Array<f64>, below: impl Fn(Val<f64>) -> [Val<f64>; 2], case: impl std::fmt::Debug) {
    let (values, counts) = draws.unique_counts();
    let gaps = zip3(values, counts.exclusive_scan(0, add), counts).map(|(x, before, own)| {
        let ([less, no_more], shares) =
            (below(x), [before, before + own].map(|count| count.cast::<f64>() / DRAWS as f64));
        (less - shares[0]).abs().maximum((no_more - shares[1]).abs())
    });
    assert!(!gaps.is_nan().any().get().unwrap(), "{case:?}");
    let distance = gaps.max().get().unwrap() * (DRAWS as f64).sqrt();
    assert!(distance < 2.23, "{case:?} is off by {distance}");
}

fn draws<T: foldwork::Scalar>(draw: impl Fn(&mut Rng) -> Val<T>) -> Array<f64> {
    own_cpu().range(DRAWS).map(|i| draw(&mut Rng::new(5, i, 0)).cast::<f64>())
}

fn continuous<T: Float>() {
    for shape in [0.2, 0.999, 1.0, 2.5, 40.0, 1e6] {
        assert_follows(draws(|rng| rng.gamma::<T>(T::of(shape))), |x| [gamma_p(shape, x); 2], shape);
    }
    for (a, b) in [(0.5, 0.5), (0.1, 3.0), (1.0, 1.0), (7.0, 2.0), (1e4, 3e5)] {
        assert_follows(draws(|rng| rng.beta::<T>(T::of(a), T::of(b))), |x| [beta_inc(a, b, x); 2], (a, b));
    }
    let coin = draws(|rng| rng.beta::<T>(T::of(1e-37), T::of(3e-37)));
    assert!((coin.mean().get().unwrap() - 0.25).abs() < 0.005);
}

#[test]
fn gamma_and_beta() {
    continuous::<f32>();
    continuous::<f64>();
}

fn counts<T: Float + Into<f64>>() {
    for mean in [0.01, 3.0, 9.99, 10.0, 14.5, 333.3, 1e5, 1e8].map(T::of) {
        let up_to = |k: Val<f64>| cond(k.lt(0.0), || 0.0, || gamma_q(k + 1.0, mean.into()));
        assert_follows(draws(|rng| rng.poisson::<T>(mean)), |k| [k - 1.0, k].map(up_to), mean);
    }
    for (n, p) in
        [(1, 0.3), (19, 0.5), (20, 0.5), (50, 0.9), (100, 0.23), (1000, 0.9995), (10_000_000, 0.6), (1 << 33, 1e-9)]
    {
        let (trials, p) = (n as f64, T::of(p));
        let above = |k: Val<f64>| {
            cond::<Val<f64>, _, _>(
                k.ge(0.0) & k.lt(trials),
                || beta_inc(k + 1.0, trials - k, p.into()),
                || k.lt(0.0).cast::<f64>(),
            )
        };
        assert_follows(draws(|rng| rng.binomial::<T>(n, p)), |k| [k - 1.0, k].map(|k| 1.0 - above(k)), (n, p));
    }
    let certain = [draws(|rng| rng.poisson::<T>(T::of(0.0))), draws(|rng| rng.binomial::<T>(0u64, T::of(0.5)))];
    let ends = [0.0, 1.0].map(|p| draws(|rng| rng.binomial::<T>(77u64, T::of(p))) - 77.0 * p);
    assert!(certain.iter().chain(&ends).all(|draws| draws.eq(0.0).all().get().unwrap()));
}

#[test]
fn poisson_and_binomial() {
    counts::<f32>();
    counts::<f64>();
    let normal = |x: Val<f64>| [erfc(-x / 2f64.sqrt()) / 2.0; 2];
    assert_follows((draws(|rng| rng.poisson::<f64>(1e18)) - 1e18) / 1e9, normal, "a huge mean");
    assert_follows((draws(|rng| rng.binomial::<f64>(4 * 10u64.pow(18), 0.5)) - 2e18) / 1e9, normal, "many trials");
}

#[test]
fn choices_by_weights() -> Result<()> {
    let dev = own_cpu();
    let many = Vec::from_iter((0..1000).map(|k| f64::from(k % 7) / f64::from(k + 1)));
    for weights in [&[0.0, 1.0, 0.0, 3.0, 0.5, 0.0][..], &[f64::MAX, f64::MAX / 2.0], &[1e-320], &many] {
        let shares = dev.array(weights)? / weights.iter().copied().fold(0.0, f64::max);
        let (before, table) = (shares.exclusive_scan(0.0, add) / shares.sum(), WeightedIndex::new(&dev, weights)?);
        let below = |k: Val<f64>| [k, k + 1.0].map(|k| before.at_or(k.cast::<usize>(), 1.0));
        let traced = |rng: &mut Rng| rng.choice(&Vec::from_iter(weights.iter().copied().map(val)));
        for picks in [
            dev.range(DRAWS).map(|i| table.sample(&mut Rng::new(5, i, 0))),
            dev.range(DRAWS).map(|i| traced(&mut Rng::new(5, i, 0))),
        ] {
            assert!(shares.gather(&picks).gt(0.0).all().get()?);
            assert_follows(picks.cast(), below, weights.len());
        }
    }
    Ok(())
}

#[test]
#[rustfmt::skip]
fn a_bad_parameter_is_an_error() {
    let (dev, rng, kind) = (own_cpu(), || Rng::new(1, 0, 0), ErrorKind::InvalidArgument);
    for bad in [-1.0, f64::NAN, f64::INFINITY] {
        let x = dev.full(1, bad);
        assert_fails_here(x.map(|x| rng().gamma(x)).to_vec(), kind, "shape of a gamma");
        assert_fails_here(x.map(|x| rng().beta(1.0, x)).to_vec(), kind, "shapes of a beta");
        assert_fails_here(x.map(|x| rng().poisson(x)).to_vec(), kind, "mean of a Poisson");
        assert_fails_here(x.map(|x| rng().binomial(100u64, x)).to_vec(), kind, "chance from 0 to 1");
        assert_fails_here(x.map(|x| rng().choice(&[x, val(2.0)])).to_vec(), kind, "weights must be");
        assert_fails_here(WeightedIndex::new(&dev, &[2.0, bad]), kind, "weight 1 is");
    }
    let zero = dev.full(1, 0f32);
    assert_fails(zero.map(|x| rng().gamma(x)).to_vec(), kind, "positive");
    assert_fails(zero.map(|x| rng().choice(&[x, x])).to_vec(), kind, "one must be positive");
    assert_fails(zero.map(|_| rng().choice::<f32>(&[])).to_vec(), kind, "one must be positive");
    assert_fails(WeightedIndex::new::<f32>(&dev, &[]), kind, "one must be positive");
}

#[test]
fn every_device_draws_the_same_numbers() -> Result<()> {
    let draw = |dev: &Device| {
        let table = WeightedIndex::new(dev, &[1.0, 2.0, 4.0])?;
        let draws = dev.linspace(0.1f32, 40.0, 500).enumerate().map(|(i, x)| {
            let mut rng = Rng::new(9, i, 0);
            (
                [rng.gamma(x), rng.beta(x, 0.5)],
                [rng.poisson(x), rng.binomial(50u64, x / 41.0)],
                [rng.choice(&[x, val(9.0)]), table.sample(&mut rng)],
            )
        });
        draws.to_vec()
    };
    let want = draw(&own_cpu())?;
    each_device(|dev| draw(dev).map(|found| assert_same(&found, &want)));
    Ok(())
}
