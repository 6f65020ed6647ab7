//! Tools for testing your own pipelines. Foldwork's suite uses them too.
//!
//! ```
//! use foldwork::{prelude::*, testing};
//! use proptest::test_runner::{Config, TestRunner};
//!
//! let mut runner = TestRunner::new(Config::with_cases(8));
//! let outcome = runner.run(&testing::vecs(testing::awkward::<f32>(), 8), |xs| {
//!     let squares: Vec<f32> = xs.iter().map(|x| x * x).collect();
//!     let oracle = [testing::fold(&squares, 0.0, |a, b| a + b)];
//!     testing::assert_agrees(&oracle, |dev| Ok(dev.array(&xs)?.map(|x| x * x).fold(0.0, add)));
//!     Ok(())
//! });
//! outcome.unwrap();
//! ```

mod associative;
mod data;
mod grouping;

use std::fmt::Debug;

pub use associative::check_associative;
pub use data::{awkward, awkward_vec, lengths, ordinary, ordinary_vec, vecs};
use foldwork_core::__derive::Ty;
pub use grouping::{fold, prefixes};

use crate::{Array, Device, Element, Result, device};

fn types<T: Element>() -> Vec<Ty> {
    let mut types = Vec::new();
    T::each_type(&mut |ty| types.push(ty));
    types
}

fn words<T: Element>(item: &T) -> Vec<u64> {
    let mut words = Vec::new();
    item.each_word(&mut |word| words.push(word));
    words
}

/// The value of a word of this type, if that is a float.
fn float(ty: Ty, word: u64) -> Option<f64> {
    ty.is_float().then(|| if ty == Ty::F32 { f32::from_bits(word as u32).into() } else { f64::from_bits(word) })
}

/// The first position at which the two lists have other bits, or at which only one has ended. All NaNs count as one
/// value.
pub fn first_difference<T: Element>(left: &[T], right: &[T]) -> Option<usize> {
    let (types, mut own) = (types::<T>(), Vec::new());
    let differ = |(a, b): (&T, &T)| {
        own.clear();
        a.each_word(&mut |word| own.push(word));
        let (mut columns, mut differs) = (own.iter().zip(&types), false);
        b.each_word(&mut |word| {
            let (&other, &ty) = columns.next().expect("both have the same columns");
            differs |= word != other && ![word, other].iter().all(|&word| float(ty, word).is_some_and(f64::is_nan));
        });
        differs
    };
    left.iter().zip(right).position(differ).or((left.len() != right.len()).then_some(left.len().min(right.len())))
}

/// Runs `pipeline` on every usable device, and asserts that each gives the bits of `oracle`, in row-major order.
///
/// [`fold`] and [`prefixes`] give an oracle the one grouping, and [`Real`](crate::Real) gives it the elementary
/// functions.
///
/// # Panics
/// If a device fails or differs. The message names the device and the first element that differs.
#[track_caller]
pub fn assert_agrees<T: Element + Debug, const R: usize>(
    oracle: &[T],
    pipeline: impl Fn(&Device) -> Result<Array<T, R>>,
) {
    for dev in device::all() {
        let found = match pipeline(&dev).and_then(|array| array.to_vec()) {
            Ok(found) => found,
            Err(error) => panic!("the pipeline fails on {dev}: {error}"),
        };
        match first_difference(&found, oracle) {
            _ if found.len() != oracle.len() => {
                panic!("{dev} gives {} elements, and the oracle {}", found.len(), oracle.len())
            }
            Some(k) => panic!("at element {k}, {dev} gives {:?}, and the oracle {:?}", found[k], oracle[k]),
            None => {}
        }
    }
}
