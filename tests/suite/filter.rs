//! `filter` and `partition`.

use foldwork::ErrorKind::DivisionByZero;
use foldwork::prelude::*;
use proptest::prelude::*;

use crate::support::*;

#[test]
fn filter_keeps_the_order() {
    let limits = prop_oneof![Just(-2f32), Just(2.0), Just(-0.999), -1f32..1.0];
    property_with_low_limits(40, (any::<u64>(), lengths(18), limits), |dev, (seed, len, limit)| {
        let xs = ordinary::<f32>(seed, len);
        let want: Vec<f32> = xs.iter().copied().filter(|&x| x < limit).collect();
        assert_same(&dev.array(&xs)?.filter(|x| x.lt(limit)).to_vec()?, &want);
        Ok(())
    });
}

#[test]
fn partition_takes_any_element() {
    property(15, (any::<u64>(), lengths(15)), |dev, (seed, len)| {
        let xs = awkward::<(bool, [f64; 3], u8)>(seed, len);
        let (yes, no) = dev.array(&xs)?.partition(|x| x.0);
        let (want_yes, want_no): (Vec<_>, Vec<_>) = xs.iter().partition(|x| x.0);
        assert_same(&yes.to_vec()?, &want_yes);
        assert_same(&no.to_vec()?, &want_no);
        Ok(())
    });
}

#[test]
fn maps_on_both_sides_join_the_pass_and_see_only_what_is_kept() {
    each_device(|dev| {
        let quotients =
            dev.range(100_000).map(|i| i % 1000).filter(|k| k.eq(1) | k.eq(2)).map(|k| 6 / k).map(|q| q + 1);
        assert_eq!(dev.stats().passes, 0);
        assert_eq!((quotients.len(), quotients.to_vec()?, dev.stats().passes), (200, [7, 4].repeat(100), 1));
        assert_eq!(dev.stats().bytes_in_use, 200 * 8);
        assert_eq!(quotients.map(|q| q * 2).sum().get()?, 2200);

        let failed = dev.range(5).filter(|i| (6 / i).gt(2));
        assert!(failed.is_empty());
        assert_fails(zip(&failed, dev.range(5)).to_vec(), DivisionByZero, "zero");
        Ok(())
    });
}

#[test]
fn what_is_filtered_need_not_fit_in_memory() {
    on(&imitation(|description| description.memory = 1 << 20), |dev| {
        assert_eq!(dev.range(1 << 20).filter(|i| (i % 400_000).eq(7)).to_vec()?, [7, 400_007, 800_007]);
        Ok(())
    });
}
