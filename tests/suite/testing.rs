//! The tools of the feature `testing` find what they are for.

use std::panic::catch_unwind;

use foldwork::ErrorKind::*;
use foldwork::prelude::*;
use foldwork::testing::{self, assert_agrees, check_associative, first_difference};
use proptest::test_runner::{TestError, TestRunner};

use crate::support::{assert_fails, assert_fails_here, awkward, each_device, ordinary};

#[test]
fn agreement_is_by_bits_with_one_nan() {
    assert_eq!(first_difference(&[(f32::NAN, 1)], &[(-f32::NAN, 1)]), None);
    assert_eq!(first_difference(&[1.0, 0.0], &[1.0, -0.0]), Some(1));
    assert_eq!(first_difference(&[0x7fc0_0000u32], &[0x7fc0_0001]), Some(0));
    assert_eq!(first_difference(&[1, 2], &[1]), Some(1));

    let halves = |dev: &Device| Ok(dev.array(&[1f32, 0.0])? * -0.5);
    assert_agrees(&[-0.5, -0.0], halves);
    let complaint =
        |oracle: &[f32]| *catch_unwind(|| assert_agrees(oracle, halves)).unwrap_err().downcast::<String>().unwrap();
    assert!(complaint(&[-0.5, 0.0]).starts_with("at element 1, cpu"));
    assert!(complaint(&[-0.5]).contains("gives 2 elements, and the oracle 1"));
    assert!(catch_unwind(|| assert_agrees(&[0], |dev| Ok(dev.array(&[1])? / 0))).is_err());
}

#[test]
fn the_strategies_reach_the_edges_and_shrink() {
    for is_edge in
        [f32::is_nan, f32::is_infinite, f32::is_subnormal, |x: f32| x == 0.0 && x.is_sign_negative(), |x| x == f32::MAX]
    {
        let has_none = |items: Vec<(u8, f32)>| match items.iter().any(|item| is_edge(item.1)) {
            true => Err(proptest::test_runner::TestCaseError::fail("found")),
            false => Ok(()),
        };
        let outcome = TestRunner::deterministic().run(&testing::vecs(testing::awkward(), 6), has_none);
        assert!(matches!(&outcome, Err(TestError::Fail(_, items)) if items.len() == 1), "{outcome:?}");
    }
}

#[test]
fn the_deeper_check_finds_what_small_numbers_miss() {
    each_device(|dev| {
        let (floats, plain) = (dev.array(&awkward::<f32>(1, 200))?, dev.array(&ordinary::<f32>(1, 200))?);
        check_associative(&floats, 1e-6, add)?;
        assert_fails_here(check_associative(&plain, 0.0, add), NotAssociative, "counterexample");

        // It saturates only beyond what the usual check tries, and beyond what any three of these reach.
        let saturating = |a: Val<i32>, b: Val<i32>| (a + b).clamp(-100, 100);
        let values = dev.array(&[30, -25, 7])?;
        assert_eq!(values.fold(0, saturating).get()?, 12);
        assert_fails_here(check_associative(&values, 0.0, saturating), NotAssociative, "b = 90");

        assert_fails(check_associative(&values, 0.0, |a, b| a / (b - 7)), DivisionByZero, "zero");
        assert_fails_here(check_associative(&values.slice(..0), 0.0, add), InvalidArgument, "no triple");
        assert_fails_here(check_associative(&values, f64::NAN, add), InvalidArgument, "tolerance");
        Ok(())
    });
}
