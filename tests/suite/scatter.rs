//! Scatters, folds by key and histograms.

use foldwork::ErrorKind::{IndexOutOfBounds, InvalidArgument, ShapeMismatch};
use foldwork::prelude::*;
use proptest::prelude::*;

use crate::support::*;

/// Keys of which the low ones are much the most frequent.
fn keys(seed: u64, len: usize, bins: usize) -> Vec<usize> {
    ordinary::<(u32, u8)>(seed, len).into_iter().map(|(key, shift)| (key as usize % bins) >> (shift % 8)).collect()
}

fn bin_counts() -> impl Strategy<Value = usize> {
    prop_oneof![1..5usize, 200..3000usize, 60_000..70_000usize]
}

#[test]
fn each_bin_is_folded_as_an_array_of_its_own() {
    property(10, (any::<u64>(), 33_000..70_000usize, bin_counts()), |dev, (seed, len, bins)| {
        let (keys, values, base) = (keys(seed, len, bins), ordinary::<u64>(!seed, len), ordinary::<u64>(2, bins));
        let mut updates = vec![Vec::new(); bins];
        keys.iter().zip(&values).for_each(|(&key, &value)| updates[key].push(value));
        let got = dev.array(&base)?.scatter(dev.array(&keys)?, dev.array(&values)?, traced_hash).to_vec()?;
        assert_same(
            &got,
            &updates.iter().zip(base).map(|(updates, init)| tree_fold(updates, init, hash)).collect::<Vec<_>>(),
        );
        Ok(())
    });
}

#[test]
fn exact_operators_take_any_order() {
    type Row = (i64, u8, i16, u32, bool, i32);
    property_with_low_limits(20, (any::<u64>(), lengths(16), bin_counts()), |dev, (seed, len, bins)| {
        let (keys, values, mut want) = (keys(seed, len, bins), awkward::<Row>(!seed, len), awkward::<Row>(2, bins));
        let got = dev.array(&want)?.scatter(dev.array(&keys)?, dev.array(&values)?, |a, b| {
            (a.0 + b.0, a.1 + b.1, a.2.min(b.2), b.3.max(a.3), a.4 & b.4, a.5 ^ b.5)
        });
        assert_eq!(passes(dev, || got.eval())?, 2);
        for (&key, b) in keys.iter().zip(values) {
            let a = want[key];
            want[key] =
                (a.0.wrapping_add(b.0), a.1.wrapping_add(b.1), a.2.min(b.2), a.3.max(b.3), a.4 & b.4, a.5 ^ b.5);
        }
        assert_same(&got.to_vec()?, &want);
        Ok(())
    });
}

#[test]
fn colliding_keys_are_all_counted() {
    each_device(|dev| {
        let keys = dev.array(&[2, 2, 2, 0])?;
        let (sums, counts) = dev.array(&[0.5, 1.0, 2.0, 4.0])?.fold_by_key(&keys, 3, 10.0, add);
        assert_eq!((sums.to_vec()?, counts.to_vec()?), (vec![14.0, 10.0, 13.5], vec![1, 0, 3]));
        for bins in [2, 100_000] {
            assert_eq!(dev.full(1_000_000, 1).bincount(bins).to_vec()?[..2], [0, 1_000_000]);
        }
        assert_eq!(dev.full(2, 1.0).scatter(dev.range(0), dev.full(0, 1.0), add).to_vec()?, [1.0; 2]);
        Ok(())
    });
}

#[test]
fn a_histogram_matches_plain_rust_in_one_pass() {
    property(20, (any::<u64>(), lengths(17), bin_counts()), |dev, (seed, len, bins)| {
        let xs = [ordinary::<f32>(seed, len), awkward(seed, 500), vec![-0.5, 1.0]].concat();
        let (got, mut want) = (dev.array(&xs)?.histogram(-0.5, 1.0, bins), vec![0; bins]);
        assert_eq!(passes(dev, || got.eval())?, 1);
        let inside = xs.iter().filter(|x| (-0.5..=1.0).contains(*x));
        let edges: Vec<f32> = (0..bins).map(|k| (k as f64 * (1.5 / bins as f64) - 0.5) as f32).collect();
        inside.for_each(|x| want[edges.partition_point(|edge| edge <= x) - 1] += 1);
        assert_same(&got.to_vec()?, &want);
        Ok(())
    });
}

#[test]
fn bad_keys_and_bins_are_errors() {
    each_device(|dev| {
        let (keys, two, three) = (dev.array(&[0, 3])?, dev.full(2, 1.0), dev.full(3, 1.0));
        assert_fails_here(keys.bincount(3).to_vec(), IndexOutOfBounds, "length of 3");
        assert_fails_here(three.scatter(&keys, &two, add).to_vec(), IndexOutOfBounds, "length of 3");
        assert_fails_here(three.scatter(&keys, &three, add).to_vec(), ShapeMismatch, "[2] and [3]");
        for (low, high, bins) in
            [(0.0, 1.0, 0), (1.0, 1.0, 4), (1.0, 0.0, 4), (0.0, f64::INFINITY, 4), (f64::NAN, 1.0, 4)]
        {
            assert_fails_here(two.histogram(low, high, bins).to_vec(), InvalidArgument, "a histogram cannot");
        }
        Ok(())
    });
}

#[test]
fn extremes_pass_over_only_the_values_that_change_nothing() {
    type Row = (i32, u8, u16, bool);
    let (len, bins) = (20_000, 5000);
    let base: Vec<Row> = ordinary::<(u8, u8, u16, bool)>(1, bins)
        .into_iter()
        .map(|(a, b, c, d)| (a.into(), b | 16, c & 0xff0, d))
        .collect();
    // Each column has values just beyond the worst old element, at it, and within it.
    let value = |(a, b, c, d): (u8, u8, u16, u8)| (253 + i32::from(a % 8), b % 19, c | 0xfe0, d < 9);
    let (keys, values) = (keys(2, len, bins), Vec::from_iter(ordinary(3, len).into_iter().map(value)));
    let mut want = base.clone();
    for (&key, b) in keys.iter().zip(&values) {
        let a = want[key];
        want[key] = (a.0.min(b.0), a.1.max(b.1), a.2 & b.2, a.3 | b.3);
    }
    assert_ne!(want, base);
    let check = |dev: &Device| {
        let (base, values) = (dev.array(&base)?, dev.array(&values)?);
        let op =
            |a: <Row as Element>::Val, b: <Row as Element>::Val| (a.0.min(b.0), a.1.max(b.1), a.2 & b.2, a.3 | b.3);
        assert_same(&base.scatter(dev.array(&keys)?, values, op).to_vec()?, &want);
        let idle = dev.full(len, 9);
        assert_fails_here(dev.full(bins, 7).scatter(dev.range(len), idle, min).to_vec(), IndexOutOfBounds, "of 5000");
        Ok(())
    };
    each_device(check);
    check(&emulated()).unwrap();
}
