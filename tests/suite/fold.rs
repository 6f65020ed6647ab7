//! The parallel fold: its grouping and its law.

use foldwork::ErrorKind::NotAssociative;
use foldwork::prelude::*;
use proptest::prelude::*;

use crate::support::{
    assert_fails_here, assert_same, each_device, hash, lengths, ordinary, property, traced_hash, tree_fold,
};

#[test]
fn float_sums_have_the_one_grouping() {
    property(60, (any::<u64>(), lengths(19)), |dev, (seed, len)| {
        let xs = ordinary::<f32>(seed, len);
        assert_same(&[dev.array(&xs)?.fold(0.3, add).get()?], &[tree_fold(&xs, 0.3, |a, b| a + b)]);
        Ok(())
    });
}

#[test]
fn any_operator_has_the_one_grouping() {
    property(60, (any::<u64>(), lengths(17)), |dev, (seed, len)| {
        let xs = ordinary::<u64>(seed, len);
        assert_eq!(dev.array(&xs)?.fold(5, traced_hash).get()?, tree_fold(&xs, 5, hash));
        Ok(())
    });
}

#[test]
fn compound_operators_need_not_commute() {
    fn compose<R: Real>((a, b): (R, R), (c, d): (R, R)) -> (R, R) {
        (a * c, b * c + d)
    }
    property(30, (any::<u64>(), lengths(15)), |dev, (seed, len)| {
        let maps: Vec<_> = ordinary::<(f64, f64)>(seed, len).into_iter().map(|(a, b)| (1.0 + a / 64.0, b)).collect();
        assert_same(&[dev.array(&maps)?.fold((2.0, 1.0), compose).get()?], &[tree_fold(&maps, (2.0, 1.0), compose)]);
        Ok(())
    });
}

#[test]
fn a_fold_of_costly_elements_has_the_one_grouping() {
    property(20, lengths(14), |dev, len| {
        let series = |i: Val<usize>| Seq::<Val<usize>>::range(0, i % 5).map(|k| (k + i).cast::<f32>().recip()).sum();
        let plain = |i: usize| (0..i % 5).fold(0.0, |sum, k| sum + ((k + i) as f32).recip());
        let want = tree_fold(&(0..len).map(plain).collect::<Vec<_>>(), 0.0, |a, b| a + b);
        assert_same(&[dev.range(len).map(series).sum().get()?], &[want]);
        Ok(())
    });
}

#[test]
fn the_thread_count_changes_nothing() {
    let xs = ordinary::<f32>(3, 1_234_567);
    let want = tree_fold(&xs, 0.0, |a, b| a + b);
    for threads in [1, 2, 7] {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        assert_eq!(pool.install(|| foldwork::device::cpu().array(&xs)?.sum().get()).unwrap(), want);
    }
}

#[test]
fn every_ragged_length_is_counted() {
    each_device(|dev| {
        let around_tiles =
            (8..19).flat_map(|power| (1..4).flat_map(move |k| (0..3).map(move |d| (k << power) + d - 1)));
        for n in (0..=5000).chain(around_tiles) {
            assert_eq!(dev.full(n, 1u32).fold(0, add).get()? as usize, n);
        }
        Ok(())
    });
}

#[test]
fn init_is_used_once_and_operands_keep_their_order() {
    each_device(|dev| {
        assert_eq!(dev.array::<i32>(&[])?.fold(7, add).get()?, 7);
        assert_eq!(dev.full(1_000_000, 1).fold(7, add).get()?, 1_000_007);
        assert_eq!(dev.range(100_000).fold(5, |_, later| later).get()?, 99_999);
        assert_eq!(dev.full(1 << 25, 1f32).sum().get()?, 33_554_432.0);
        Ok(())
    });
}

#[test]
fn the_operator_never_sees_padding() {
    each_device(|dev| {
        for n in [1, 3, 100, 4099] {
            // It would divide by a zero that stood in for a missing element.
            let later = assume_associative(|a: Val<u32>, b: Val<u32>| b * a / a * b / b);
            assert_eq!(dev.full(n, 3u32).fold(2, later).get()?, 3);
        }
        Ok(())
    });
}

#[test]
fn an_operator_that_is_not_associative_is_refused() {
    each_device(|dev| {
        let a = dev.array(&[1.0f64, -2.0, 3.0])?;
        assert_fails_here(a.fold(0.0, |s, x| s + x * x).get(), NotAssociative, "counterexample");
        assert_fails_here(a.fold(0.0, |m, x| max(m, x.abs())).get(), NotAssociative, "`map`, then `fold`");
        assert_fails_here(dev.range(9).fold(0, |count, _| count + 1).get(), NotAssociative, "counterexample");
        // A captured number is part of the operator.
        let decayed = |factor: f64| a.fold(0.0, |s, x| s * factor + x).get();
        assert_eq!(decayed(1.0)?, 2.0);
        assert_eq!(decayed(0.5).unwrap_err().kind(), NotAssociative);
        Ok(())
    });
}

#[test]
fn operators_that_only_round_differently_are_accepted() {
    let a = foldwork::device::cpu().array(&[3.0f32, 4.0]).unwrap();
    assert_eq!(a.fold(0.0, |a, b| (a * a + b * b).sqrt()).get().unwrap(), 5.0);
    assert_eq!(a.fold(1.0, mul).get().unwrap(), 12.0);
    let log_sum = a.fold(f32::NEG_INFINITY, |a, b| (a.exp() + b.exp()).ln()).get().unwrap();
    assert!((log_sum - 4.313_262).abs() < 1e-5);
}
