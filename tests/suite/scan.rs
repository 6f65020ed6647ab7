//! Scans of whole arrays.

use foldwork::ErrorKind::{DivisionByZero, NotAssociative};
use foldwork::prelude::*;
use proptest::prelude::*;

use crate::support::*;

#[test]
fn the_plain_scan_is_the_fold_of_each_prefix() {
    let xs = ordinary::<u64>(1, 300);
    assert_eq!(prefixes(&xs, 5, hash), (0..=300).map(|n| tree_fold(&xs[..n], 5, hash)).collect::<Vec<_>>());
}

#[test]
fn any_operator_has_the_one_grouping() {
    property_with_low_limits(40, (any::<u64>(), lengths(18)), |dev, (seed, len)| {
        let xs = ordinary::<u64>(seed, len);
        let (a, want) = (dev.array(&xs)?, prefixes(&xs, 5, hash));
        assert_same(&a.scan(5, traced_hash).to_vec()?, &want[1..]);
        assert_same(&a.exclusive_scan(5, traced_hash).to_vec()?, &want[..len]);
        Ok(())
    });
}

#[test]
fn compound_items_fuse_with_maps_on_both_sides() {
    type Item<R, B> = (R, R, B);
    fn compose(l: Item<Val<f32>, Val<u8>>, r: Item<Val<f32>, Val<u8>>) -> Item<Val<f32>, Val<u8>> {
        (l.0 * r.0, l.1 * r.0 + r.1, l.2 ^ r.2)
    }
    property(25, (any::<u64>(), lengths(17)), |dev, (seed, len)| {
        let xs = ordinary::<Item<f32, u8>>(seed, len + 1);
        let a = dev.array(&xs)?;
        let got = zip(a.map(|(a, b, c)| (1.0 + a / 64.0, b, c)).scan((1.0, 0.5, 3), compose), &a)
            .map(|(sum, x)| (sum.1 + x.0, sum.2));
        assert_eq!(passes(dev, || got.eval())?, 1);
        let items: Vec<_> = xs.iter().map(|&(a, b, c)| (1.0 + a / 64.0, b, c)).collect();
        let sums = prefixes(&items, (1.0, 0.5, 3), |l, r| (l.0 * r.0, l.1 * r.0 + r.1, l.2 ^ r.2));
        assert_same(
            &got.to_vec()?,
            &sums[1..].iter().zip(&xs).map(|(sum, x)| (sum.1 + x.0, sum.2)).collect::<Vec<_>>(),
        );
        Ok(())
    });
}

#[test]
fn a_scan_never_varies_and_needs_little_scratch() {
    let xs: Vec<f32> = (0..1 << 22).map(|i| 1.0 / (i + 1) as f32).collect();
    let want = prefixes(&xs, 0.0, |a, b| a + b);
    each_device(|dev| {
        let a = dev.array(&xs)?;
        assert!(peak_bytes(dev, || a.scan(0.0, add).eval())? < (4 << 22) / 100 * 102);
        let want = dev.array(&want[1..])?;
        for _ in 0..50 {
            assert!(zip(a.scan(0.0, add), &want).map(|(got, want)| got.eq(want)).all().get()?);
        }
        Ok(())
    });
}

#[test]
fn every_ragged_length_is_scanned() {
    each_device(|dev| {
        for n in (0..300)
            .chain((8..19).flat_map(|power| (1..4).flat_map(move |k| (0..3).map(move |d| (k << power) + d - 1))))
        {
            assert!(dev.full(n, 1u32).scan(0, add).to_vec()?.into_iter().eq(1..=n as u32), "{n}");
        }
        Ok(())
    });
}

#[test]
fn the_operator_and_the_finish_never_see_padding() {
    each_device(|dev| {
        let later = assume_associative(|a: Val<u32>, b: Val<u32>| b * a / a);
        for n in [1, 3, 100, 4099, 70_001] {
            assert_eq!(dev.full(n, 3u32).scan(2, &later).map(|x| 6 / x).to_vec()?, vec![2; n]);
        }
        assert_fails(dev.full(9, 0u32).scan(2, &later).map(|x| 6 / x).to_vec(), DivisionByZero, "zero");
        assert_fails_here(dev.full(9, 1.0).scan(0.0, |s, x| s + x * x).to_vec(), NotAssociative, "counterexample");
        Ok(())
    });
}

#[test]
fn a_costly_map_is_computed_once() {
    each_device(|dev| {
        let a = dev.array(&ordinary::<f32>(1, 9000))?;
        let got = a.map(costly).scan(0.0, add);
        assert_eq!(passes(dev, || got.eval())?, 2);
        assert_same(&got.to_vec()?, &prefixes(&a.map(costly).to_vec()?, 0.0, |a, b| a + b)[1..]);
        Ok(())
    });
}
