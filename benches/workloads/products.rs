//! Products of square matrices.

use foldwork::prelude::*;
use foldwork::{Float, Result};
use rayon::prelude::*;

use super::{Run, checked, checked_on_host, uniform};

/// Checks one cell of each row and of each column against a fold of `step`.
fn check<T: Float + Into<f64>>(c: &[T], [a, b]: &[Vec<T>; 2], init: f64, step: fn(f64, f64, f64) -> f64) {
    let (n, tolerance) = (a.len().isqrt(), if size_of::<T>() == 4 { 1e-4 } else { 1e-13 });
    assert_eq!(c.len(), n * n);
    (0..n).into_par_iter().map(|i| (i, (7 * i + 3) % n)).for_each(|(i, j)| {
        let exact = (0..n).fold(init, |sum, k| step(sum, a[i * n + k].into(), b[k * n + j].into()));
        assert!((c[i * n + j].into() - exact).abs() <= tolerance * exact, "the product is wrong at [{i}, {j}]");
    });
}

fn check_matmul<T: Float + Into<f64>>(operands: &[Vec<T>; 2], c: &[T]) {
    check(c, operands, 0.0, |sum, a, b| sum + a * b);
}

fn check_min_plus(operands: &[Vec<f32>; 2], c: &[f32]) {
    check(c, operands, f64::INFINITY, |best, a, b| best.min(a + b));
}

fn operands<T: Float>(n: usize) -> [Vec<T>; 2] {
    [uniform(n * n, 1), uniform(n * n, 2)]
}

fn product<T: Float>(
    dev: &Device,
    n: usize,
    multiply: fn(&Array<T, 2>, &Array<T, 2>) -> Array<T, 2>,
    check: fn(&[Vec<T>; 2], &[T]),
) -> Result<Run> {
    let cells = operands(n);
    let (a, b) = (dev.array(&cells[0])?.reshape([n, n]), dev.array(&cells[1])?.reshape([n, n]));
    checked(move || multiply(&a, &b).eval(), |c| c.to_vec().map(|c| check(&cells, &c)))
}

pub fn matmul<T: Float + Into<f64>>(dev: &Device, n: usize) -> Result<Run> {
    product::<T>(dev, n, |a, b| a.matmul(b), check_matmul)
}

pub fn fast_matmul(dev: &Device, n: usize) -> Result<Run> {
    product::<f64>(dev, n, |a, b| fast_math(|| a.matmul(b)), check_matmul)
}

pub fn min_plus(dev: &Device, n: usize) -> Result<Run> {
    product(dev, n, |a, b| a.contract(b, f32::INFINITY, |best, a, b| best.min(a + b)), check_min_plus)
}

/// A row of results to a task, with the innermost loop along the rows so that it is vectorised.
fn par_product<T: Float>([a, b]: &[Vec<T>; 2], c: &mut [T], init: T, step: impl Fn(T, T, T) -> T + Sync) {
    let n = a.len().isqrt();
    c.par_chunks_mut(n).zip(a.par_chunks(n)).for_each(|(sums, row)| {
        sums.fill(init);
        for (&a, row) in row.iter().zip(b.chunks(n)) {
            sums.iter_mut().zip(row).for_each(|(sum, &b)| *sum = step(*sum, a, b));
        }
    });
}

pub const fn peers<T: Float + Into<f64>>() -> [(&'static str, super::OnHost); 2] {
    [("rayon", matmul_rayon::<T>), ("gemm", matmul_gemm::<T>)]
}

fn matmul_rayon<T: Float + Into<f64>>(n: usize) -> Run {
    let work = |ab: &[Vec<T>; 2], c: &mut Vec<T>| par_product(ab, c, T::of(0.0), |sum, a, b| sum + a * b);
    checked_on_host(operands(n), vec![T::of(0.0); n * n], work, |ab, c| check_matmul(ab, c))
}

pub fn min_plus_rayon(n: usize) -> Run {
    let work = |ab: &[Vec<f32>; 2], c: &mut Vec<f32>| par_product(ab, c, f32::INFINITY, |best, a, b| best.min(a + b));
    checked_on_host(operands(n), vec![0.0; n * n], work, |ab, c| check_min_plus(ab, c))
}

fn matmul_gemm<T: Float + Into<f64>>(n: usize) -> Run {
    let work = move |[a, b]: &[Vec<T>; 2], c: &mut Vec<T>| {
        let (a, b, c, row, threads) = (a.as_ptr(), b.as_ptr(), c.as_mut_ptr(), n as isize, gemm::Parallelism::Rayon(0));
        let [zero, one] = [0.0, 1.0].map(T::of);
        // SAFETY: each matrix has `n` rows of `n` cells.
        unsafe { gemm::gemm(n, n, n, c, 1, row, false, a, 1, row, b, 1, row, zero, one, false, false, false, threads) };
    };
    checked_on_host(operands(n), vec![T::of(0.0); n * n], work, |ab, c| check_matmul(ab, c))
}
