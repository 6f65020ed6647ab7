//! The workloads that are bound by memory.

use foldwork::prelude::*;
use foldwork::{Float, Result};
use rayon::prelude::*;

use super::{Run, checked};

/// Numbers spread evenly over 0 to 1, in no order.
fn uniform<T: Float>(n: usize, seed: u64) -> Vec<T> {
    let mix = |x: u64| (x ^ x >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (0..n as u64)
        .into_par_iter()
        .map(|i| T::of((mix(mix(i ^ seed << 40)) >> 11) as f64 / (1u64 << 53) as f64))
        .collect()
}

fn check_dot(dot: f32, a: &[f32], b: &[f32], tolerance: f64) {
    let exact: f64 = a.par_iter().zip(b).map(|(&x, &y)| f64::from(x) * f64::from(y)).sum();
    assert!((f64::from(dot) / exact - 1.0).abs() < tolerance, "dot gave {dot}, not {exact}");
}

pub fn dot(dev: &Device, n: usize) -> Result<Run> {
    let (xs, ys) = (uniform::<f32>(n, 1), uniform(n, 2));
    let (a, b) = (dev.array(&xs)?, dev.array(&ys)?);
    let pipeline = move || zip(&a, &b).map(|(x, y)| x * y).fold(0.0, add).get();
    checked(pipeline, |dot| {
        check_dot(dot, &xs, &ys, 1e-6);
        Ok(())
    })
}

pub fn dot_rayon(n: usize) -> Run {
    let (a, b) = (uniform::<f32>(n, 1), uniform(n, 2));
    let dot = |a: &[f32], b: &[f32]| a.par_iter().zip(b).map(|(x, y)| x * y).sum::<f32>();
    // Each of rayon's few pieces is summed from left to right, which loses most of an f32's digits.
    check_dot(dot(&a, &b), &a, &b, 0.2);
    Box::new(move || _ = std::hint::black_box(dot(&a, &b)))
}

fn check_map(x: &[f64], y: &[f64], z: &[f64]) {
    assert_eq!(x.len(), y.len());
    assert!((x, y, z).into_par_iter().all(|(x, y, z)| (x - (2.0 * y - z.sin())).abs() < 1e-15), "map is wrong");
}

pub fn map(dev: &Device, n: usize) -> Result<Run> {
    let (ys, zs) = (uniform::<f64>(n, 3), uniform(n, 4));
    let (y, z) = (dev.array(&ys)?, dev.array(&zs)?);
    checked(move || (2.0 * &y - z.sin()).eval(), |x| x.to_vec().map(|x| check_map(&x, &ys, &zs)))
}

/// Like Thrust, it writes into an output that exists already.
pub fn map_rayon(n: usize) -> Run {
    let (y, z, mut x) = (uniform::<f64>(n, 3), uniform::<f64>(n, 4), Vec::new());
    let map = |x: &mut Vec<f64>, y: &[f64], z: &[f64]| {
        y.par_iter().zip(z).map(|(y, z)| 2.0 * y - z.sin()).collect_into_vec(x)
    };
    map(&mut x, &y, &z);
    check_map(&x, &y, &z);
    Box::new(move || map(std::hint::black_box(&mut x), &y, &z))
}
