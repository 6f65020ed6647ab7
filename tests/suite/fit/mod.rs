//! Optimisers, and least squares inside a closure.

mod least_squares;
mod nist;
mod optimisers;

use foldwork::ErrorKind::InvalidArgument;
use foldwork::fit::{Adam, FitStatus, Lbfgs, LeastSquares};
use foldwork::prelude::*;
use foldwork::{Result, device};

use crate::support::*;

#[track_caller]
fn assert_near(got: &[f64], want: &[f64], tolerance: f64) {
    let is_near = |(a, b): (&f64, &f64)| (a - b).abs() <= tolerance * b.abs();
    assert!(got.len() == want.len() && got.iter().zip(want).all(is_near), "\n got {got:?}\nwant {want:?}");
}
