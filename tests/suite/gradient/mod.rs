//! Reverse mode, and derivatives of whole pipelines.

mod closures;
mod conventions;
mod interface;
mod loops;
mod operations;
mod solvers;
mod sums;
mod toolbox;

use foldwork::prelude::*;
use foldwork::{Result, device, pullback, pushforward};

use crate::support::*;

type Pipeline<'a> = &'a dyn Fn(&Array<f64>) -> Array<f64>;

/// Numbers between 0.25 and 1.25, no two of which are near a tie.
fn numbers(seed: usize, len: usize) -> Vec<f64> {
    (0..len)
        .map(|k| 0.25 + ((k + 1) as f64 * 0.618_033_988_749 + (seed * seed) as f64 * 0.414_213_562).fract())
        .collect()
}

fn signed(seed: usize, len: usize) -> Vec<f64> {
    numbers(seed, len).into_iter().map(|x| (x * 37.0).sin()).collect()
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    assert_eq!(a.len(), b.len());
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn flat<T: Element, const R: usize>(array: Array<T, R>) -> Array<T> {
    array.reshape(array.len())
}

#[track_caller]
fn assert_close(got: &[f64], want: &[f64], tolerance: f64) {
    let scale = want.iter().fold(1e-300, |most, x| x.abs().max(most));
    let is_close = got.len() == want.len() && got.iter().zip(want).all(|(a, b)| (a - b).abs() <= tolerance * scale);
    assert!(is_close, "\n got {got:?}\nwant {want:?}");
}

fn pulled(dev: &Device, len: usize, f: Pipeline) -> Result<Vec<f64>> {
    let (y, back) = pullback(f, &dev.array(&numbers(1, len))?);
    back(&dev.array(&signed(2, y.len()))?).to_vec()
}

/// Holds forward mode to central differences, and reverse mode to forward mode, in a few directions from `len` numbers.
#[track_caller]
fn check_within(tolerance: [f64; 2], len: usize, f: Pipeline) -> Vec<f64> {
    let (dev, x) = (device::cpu(), numbers(1, len));
    let slopes = pulled(&dev, len, f).unwrap();
    for direction in [signed(3, len), signed(4, len)] {
        let moved = |by: f64| {
            let x = Vec::from_iter(x.iter().zip(&direction).map(|(x, d)| x + by * d));
            f(&dev.array(&x).unwrap()).to_vec().unwrap()
        };
        let differences = Vec::from_iter(moved(1e-6).iter().zip(moved(-1e-6)).map(|(a, b)| (a - b) / 2e-6));
        let tangent = pushforward(f, &dev.array(&x).unwrap(), &dev.array(&direction).unwrap()).1.to_vec().unwrap();
        assert_close(&tangent, &differences, tolerance[0]);
        let (size, vector) = (dot(&slopes, &slopes).sqrt(), signed(2, tangent.len()));
        assert!(size > 0.0, "nothing depends on the argument");
        assert_close(&[dot(&slopes, &direction), size], &[dot(&vector, &tangent), size], tolerance[1]);
    }
    slopes
}

/// [`check_within`] rounding. Any GPU must give the same bits.
#[track_caller]
fn check(len: usize, f: Pipeline) {
    let slopes = check_within([1e-6, 1e-11], len, f);
    for dev in devices().into_iter().filter(Device::is_gpu) {
        assert_same(&pulled(&dev, len, f).unwrap(), &slopes);
    }
}

/// [`check`], with the same bits on each device, and for a product with the Hessian.
#[track_caller]
fn check_everywhere(len: usize, f: Pipeline) {
    let slopes = check_within([1e-6, 1e-11], len, f);
    devices().into_iter().chain([emulated()]).for_each(|dev| assert_same(&pulled(&dev, len, f).unwrap(), &slopes));
    check_twice(len, f);
}

/// [`check`] for the gradient of the squares of `f`.
#[track_caller]
fn check_twice(len: usize, f: Pipeline) {
    check_within([1e-6, 1e-10], len, &|x| value_and_grad(|x: &Array<f64>| f(x).powi(2).sum(), x).1);
}
