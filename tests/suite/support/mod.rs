//! What the tests share: the devices, awkward data, and comparison by bits.

mod backends;
mod data;

use std::fmt::Debug;

pub use backends::{cramped, devices, imitation};
pub use data::{awkward, ordinary};
use foldwork::__derive::Ty;
use foldwork::{Device, Element, Error, ErrorKind, Result};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

/// Runs `test` on each device.
pub fn each_device(test: impl Fn(&Device) -> Result<()>) {
    devices().iter().for_each(|dev| on(dev, &test));
}

/// Runs `test` on one device. The name shows if it fails.
pub fn on(dev: &Device, test: impl FnOnce(&Device) -> Result<()>) {
    println!("on {dev}");
    test(dev).unwrap_or_else(|error| panic!("{dev} failed: {error:?}"));
}

/// Runs `test` on each device, for the same `cases` seeded values of `strategy`.
pub fn property<S: Strategy>(cases: u32, strategy: S, test: impl Fn(&Device, S::Value) -> Result<()>) {
    each_device(|dev| {
        let config = Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
        let outcome = TestRunner::new(config).run(&strategy, |value| Ok(test(dev, value)?));
        outcome.unwrap_or_else(|failure| panic!("on {dev}: {failure}"));
        Ok(())
    });
}

/// Lengths up to about `2^max_power`: short ones, any, and those around a power of two.
pub fn lengths(max_power: u32) -> impl Strategy<Value = usize> {
    let around_a_power = (0..=max_power, 0..3usize).prop_map(|(power, offset)| (1 << power) + offset - 1);
    prop_oneof![0..70usize, 0..1usize << max_power, around_a_power]
}

fn types<T: Element>() -> Vec<Ty> {
    let mut types = Vec::new();
    T::each_type(&mut |ty| types.push(ty));
    types
}

/// Asserts that the two lists have the same bits. All NaNs count as one value.
#[track_caller]
pub fn assert_same<T: Element + Debug>(got: &[T], want: &[T]) {
    assert_same_for(got, want, |index| index);
}

/// [`assert_same`], showing `input` of the first position that differs.
#[track_caller]
pub fn assert_same_for<T: Element + Debug, I: Debug>(got: &[T], want: &[T], input: impl Fn(usize) -> I) {
    assert_eq!(got.len(), want.len(), "the lengths differ");
    let types = types::<T>();
    let bits = |item: &T, words: &mut Vec<u64>| {
        words.clear();
        item.each_word(&mut |word| {
            let is_nan = match types[words.len()] {
                Ty::F32 => f32::from_bits(word as u32).is_nan(),
                Ty::F64 => f64::from_bits(word).is_nan(),
                _ => false,
            };
            words.push(if is_nan { u64::MAX } else { word });
        });
    };
    let (mut left, mut right) = (Vec::new(), Vec::new());
    for (index, (got, want)) in got.iter().zip(want).enumerate() {
        bits(got, &mut left);
        bits(want, &mut right);
        if let Some(column) = left.iter().zip(&right).position(|(a, b)| a != b) {
            panic!("column {column} differs at {:?}:\n got {got:?}\nwant {want:?}", input(index));
        }
    }
}

/// Asserts that `result` is an error of this `kind` that says `words`, and returns it.
#[track_caller]
pub fn assert_fails<T: Debug>(result: Result<T>, kind: ErrorKind, words: &str) -> Error {
    let error = result.expect_err("it should fail");
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().contains(words), "`{words}` is missing from: {error}");
    error
}

/// [`assert_fails`], and that the error names the line of this call, which must therefore hold the mistake.
#[track_caller]
pub fn assert_fails_here<T: Debug>(result: Result<T>, kind: ErrorKind, words: &str) {
    let (error, here) = (assert_fails(result, kind, words), std::panic::Location::caller());
    assert_eq!(error.location().map(|at| (at.file(), at.line())), Some((here.file(), here.line())), "{error}");
}

/// The fold in its one grouping, as plain Rust.
pub fn tree_fold<T: Copy>(mut items: &[T], mut total: T, op: impl Fn(T, T) -> T) -> T {
    fn perfect<T: Copy>(items: &[T], op: &impl Fn(T, T) -> T) -> T {
        let (left, right) = items.split_at(items.len() / 2);
        if left.is_empty() { right[0] } else { op(perfect(left, op), perfect(right, op)) }
    }
    while let Some(power) = items.len().checked_ilog2() {
        let (block, rest) = items.split_at(1 << power);
        (total, items) = (op(total, perfect(block, &op)), rest);
    }
    total
}

/// How many passes `work` runs on `dev`.
pub fn passes<R>(dev: &Device, work: impl FnOnce() -> Result<R>) -> Result<u64> {
    let before = dev.stats().passes;
    work().map(|_| dev.stats().passes - before)
}
