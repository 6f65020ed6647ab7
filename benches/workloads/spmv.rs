//! The product of the five-point Poisson matrix and a vector. Like cuSPARSE, Foldwork may study the matrix beforehand.

use foldwork::Result;
use foldwork::prelude::*;
use foldwork::sparse::Csr;
use rayon::prelude::*;

use super::{Run, checked, checked_on_host, uniform};

fn row(side: usize, i: usize) -> impl Iterator<Item = (usize, f64)> {
    let (y, x) = (i / side, i % side);
    let columns = [i.wrapping_sub(side), i.wrapping_sub(1), i, i + 1, i + side];
    let entries = columns.into_iter().zip([y > 0, x > 0, true, x + 1 < side, y + 1 < side]).filter(|entry| entry.1);
    entries.map(move |(column, _)| (column, if column == i { 4.0 } else { -1.0 }))
}

/// The offsets, the columns and the values.
fn compressed(side: usize) -> (Vec<usize>, Vec<usize>, Vec<f64>) {
    let mut parts = (vec![0], (Vec::new(), Vec::new()));
    for i in 0..side * side {
        parts.1.extend(row(side, i));
        parts.0.push(parts.1.0.len());
    }
    (parts.0, parts.1.0, parts.1.1)
}

fn check(side: usize, x: &[f64], y: &[f64]) {
    let is_right = |i: usize| (y[i] - row(side, i).map(|(column, value)| value * x[column]).sum::<f64>()).abs() < 1e-14;
    assert!((0..side * side).into_par_iter().all(is_right), "the product is wrong");
}

pub fn poisson(dev: &Device, side: usize) -> Result<Run> {
    let (host, (offsets, columns, values)) = (uniform::<f64>(side * side, 1), compressed(side));
    let (a, x) = (Csr::from_parts([side * side; 2], &offsets, &columns, &values)?.upload(dev)?, dev.array(&host)?);
    checked(move || (&a * &x).eval(), |y| y.to_vec().map(|y| check(side, &host, &y)))
}

pub fn poisson_rayon(side: usize) -> Run {
    let (offsets, columns, values) = compressed(side);
    let [offsets, columns] =
        [offsets, columns].map(|wide| wide.into_iter().map(|index| index as u32).collect::<Vec<_>>());
    checked_on_host(
        uniform::<f64>(side * side, 1),
        vec![0.0; side * side],
        move |x, y| {
            y.par_iter_mut().zip(offsets.par_windows(2)).for_each(|(y, ends)| {
                let span = ends[0] as usize..ends[1] as usize;
                *y = columns[span.clone()]
                    .iter()
                    .zip(&values[span])
                    .map(|(&column, value)| value * x[column as usize])
                    .sum();
            });
        },
        |x, y| check(side, x, y),
    )
}
