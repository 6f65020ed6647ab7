//! The workloads that read each element once, and are bound by memory.

use foldwork::Result;
use foldwork::prelude::*;
use foldwork::stencil::laplacian9;
use rayon::prelude::*;

use super::{Run, checked, checked_on_host, uniform};

const ROW: usize = 1000;
const BINS: usize = 256;

fn check_dot(dot: f32, a: &[f32], b: &[f32], tolerance: f64) {
    let exact: f64 = a.par_iter().zip(b).map(|(&x, &y)| f64::from(x) * f64::from(y)).sum();
    assert!((f64::from(dot) / exact - 1.0).abs() < tolerance, "a dot product gave {dot}, not {exact}");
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
    let work = |[a, b]: &[Vec<f32>; 2], dot: &mut f32| *dot = a.par_iter().zip(b).map(|(x, y)| x * y).sum();
    // Each of rayon's few pieces is summed from left to right, which loses most of an f32's digits.
    checked_on_host([uniform(n, 1), uniform(n, 2)], 0.0, work, |[a, b], &dot| check_dot(dot, a, b, 0.2))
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

pub fn map_rayon(n: usize) -> Run {
    let work = |[y, z]: &[Vec<f64>; 2], x: &mut Vec<f64>| {
        y.par_iter().zip(z).map(|(y, z)| 2.0 * y - z.sin()).collect_into_vec(x);
    };
    checked_on_host([uniform(n, 3), uniform(n, 4)], Vec::new(), work, |[y, z], x| check_map(x, y, z))
}

fn small_integers(n: usize) -> Vec<i32> {
    uniform::<f32>(n, 5).into_par_iter().map(|x| (42.0 * x) as i32).collect()
}

fn check_row_sums(sums: &[i32], cells: &[i32]) {
    assert!(cells.chunks(ROW).map(|row| row.iter().sum::<i32>()).eq(sums.iter().copied()), "row_sums is wrong");
}

pub fn row_sums(dev: &Device, rows: usize) -> Result<Run> {
    let cells = small_integers(rows * ROW);
    let a = dev.array(&cells)?.reshape([rows, ROW]);
    checked(move || a.fold_axis(1, 0, add).eval(), |sums| sums.to_vec().map(|sums| check_row_sums(&sums, &cells)))
}

pub fn row_sums_rayon(rows: usize) -> Run {
    let work = |cells: &Vec<i32>, sums: &mut Vec<i32>| {
        cells.par_chunks(ROW).map(|row| row.iter().sum()).collect_into_vec(sums);
    };
    checked_on_host(small_integers(rows * ROW), Vec::new(), work, |cells, sums| check_row_sums(sums, cells))
}

fn check_matvec(y: &[f32], a: &[f32], x: &[f32], tolerance: f64) {
    assert_eq!(y.len(), x.len());
    a.chunks(x.len()).zip(y).for_each(|(row, &dot)| check_dot(dot, row, x, tolerance));
}

pub fn matvec(dev: &Device, n: usize) -> Result<Run> {
    let (cells, xs) = (uniform::<f32>(n * n, 1), uniform(n, 2));
    let (a, x) = (dev.array(&cells)?.reshape([n, n]), dev.array(&xs)?);
    checked(move || a.matvec(&x).eval(), |y| y.to_vec().map(|y| check_matvec(&y, &cells, &xs, 1e-6)))
}

pub fn matvec_rayon(n: usize) -> Run {
    let work = |[a, x]: &[Vec<f32>; 2], y: &mut Vec<f32>| {
        a.par_chunks(x.len()).map(|row| row.iter().zip(x).map(|(a, x)| a * x).sum()).collect_into_vec(y);
    };
    checked_on_host([uniform(n * n, 1), uniform(n, 2)], Vec::new(), work, |[a, x], y| check_matvec(y, a, x, 1e-4))
}

fn check_laplace(laplacian: &[f32], u: &[f32], n: usize) {
    assert_eq!(laplacian.len(), u.len());
    let is_right = |(cell, &found): (usize, &f32)| {
        let at = |y: usize, x: usize| f64::from(u[(cell / n + n - 1 + y) % n * n + (cell + n - 1 + x) % n]);
        let (corners, sides) = (at(0, 0) + at(0, 2) + at(2, 0) + at(2, 2), at(0, 1) + at(1, 0) + at(1, 2) + at(2, 1));
        ((corners + 4.0 * sides - 20.0 * at(1, 1)) / 6.0 - f64::from(found)).abs() < 1e-5
    };
    assert!(laplacian.par_iter().enumerate().all(is_right), "laplace is wrong");
}

pub fn laplace(dev: &Device, n: usize) -> Result<Run> {
    let cells = uniform::<f32>(n * n, 1);
    let u = dev.array(&cells)?.reshape([n, n]);
    let pipeline = move || laplacian9(&u, Boundary::Periodic, 1.0).eval();
    checked(pipeline, |laplacian| laplacian.to_vec().map(|laplacian| check_laplace(&laplacian, &cells, n)))
}

/// The two end cells of a row are taken apart, so that the loop over the others is vectorised.
pub fn laplace_rayon(n: usize) -> Run {
    let work = move |u: &Vec<f32>, laplacian: &mut Vec<f32>| {
        laplacian.par_chunks_mut(n).enumerate().for_each(|(y, out)| {
            let [up, row, down] = [y + n - 1, y, y + 1].map(|y| &u[y % n * n..][..n]);
            let cell = |[nw, n, ne]: [f32; 3], [w, c, e]: [f32; 3], [sw, s, se]: [f32; 3]| {
                (nw + ne + sw + se + 4.0 * (n + w + e + s) - 20.0 * c) * (1.0 / 6.0)
            };
            let windows = up.array_windows().zip(row.array_windows()).zip(down.array_windows());
            out[1..].iter_mut().zip(windows).for_each(|(out, ((&up, &row), &down))| *out = cell(up, row, down));
            for x in [0, n - 1] {
                let around = |row: &[f32]| [x + n - 1, x, x + 1].map(|x| row[x % n]);
                out[x] = cell(around(up), around(row), around(down));
            }
        });
    };
    checked_on_host(uniform(n * n, 1), vec![0.0; n * n], work, |u, laplacian| check_laplace(laplacian, u, n))
}

fn count_into(mut counts: Vec<usize>, xs: &[f32]) -> Vec<usize> {
    for x in xs.iter().filter(|x| (0.0..=1.0).contains(*x)) {
        counts[((x * BINS as f32) as usize).min(BINS - 1)] += 1;
    }
    counts
}

fn check_histogram(counts: &[usize], xs: &[f32]) {
    assert_eq!(counts, count_into(vec![0; BINS], xs));
}

pub fn histogram(dev: &Device, n: usize) -> Result<Run> {
    let xs = uniform::<f32>(n, 1);
    let a = dev.array(&xs)?;
    checked(move || a.histogram(0.0, 1.0, BINS).eval(), |bins| bins.to_vec().map(|bins| check_histogram(&bins, &xs)))
}

pub fn histogram_rayon(n: usize) -> Run {
    let work = |xs: &Vec<f32>, counts: &mut Vec<usize>| {
        let add = |a: Vec<usize>, b: Vec<usize>| a.iter().zip(b).map(|(a, b)| a + b).collect();
        *counts = xs.par_chunks(1 << 14).fold(|| vec![0; BINS], count_into).reduce(|| vec![0; BINS], add);
    };
    checked_on_host(uniform(n, 1), Vec::new(), work, |xs, counts| check_histogram(counts, xs))
}
