//! Sparse products, Krylov solvers and preconditioners.

mod blame;
mod krylov;
mod market;
mod multigrid;

use foldwork::ErrorKind::InvalidArgument;
use foldwork::device;
use foldwork::sparse::*;

use crate::support::*;

/// Five-point diffusion with zero outside. The `wind` along a row is differenced upwind.
fn transport(side: usize, wind: f64) -> Csr {
    let row = move |[y, x]: [usize; 2]| {
        let around = [
            (y.wrapping_sub(1), x, -1.0),
            (y, x.wrapping_sub(1), -1.0 - wind),
            (y, x, 4.0 + wind),
            (y, x + 1, -1.0),
            (y + 1, x, -1.0),
        ];
        around
            .into_iter()
            .filter(move |cell| cell.0.max(cell.1) < side)
            .map(move |(i, j, value)| (y * side + x, i * side + j, value))
    };
    Csr::from_triplets([side * side; 2], indices([side; 2]).flat_map(row)).unwrap()
}

fn relative_residual(a: &Csr, x: &[f64], b: &[f64]) -> f64 {
    let mut r = b.to_vec();
    a.triplets().for_each(|(row, column, value)| r[row] -= value * x[column]);
    let scale = b.iter().fold(0.0, |most, b| b.abs().max(most));
    let [r, b] = [&r, b].map(|v| v.iter().map(|x| (x / scale).powi(2)).sum::<f64>());
    (r / b).sqrt()
}

#[test]
fn a_product_matches_plain_rust_however_uneven_its_rows_are() {
    type Lengths = fn(usize) -> usize;
    let cases: [([usize; 2], Lengths); 5] = [
        ([0, 3], |_| 0),
        ([3, 0], |_| 0),
        ([6, 70_001], |row| [1024, 1056, 3, 65_535, 65_536, 69_999][row]),
        ([300, 400], |row| row % 256),
        ([17_000, 9000], |row| if row % 4000 == 7 { 256 + row / 2 } else { [0, 2, 2, 2, 9][row % 5] }),
    ];
    for (shape, length) in cases {
        let places =
            || (0..shape[0]).flat_map(move |row| (0..length(row)).map(move |k| (row, (row * 31 + k * 7) % shape[1])));
        let triplets =
            places().zip(ordinary::<f64>(1, places().count())).map(|((row, column), value)| (row, column, value));
        let (a, mut x) = (Csr::from_triplets(shape, triplets).unwrap(), ordinary::<f64>(2, shape[1]));
        // Padding must not spread this to rows that do not have it.
        x.iter_mut().take(1).for_each(|first| *first = f64::NAN);
        let mut rows = vec![Vec::new(); shape[0]];
        a.triplets().for_each(|(row, column, value)| rows[row].push((value, x[column])));
        let sum = |row: &Vec<(f64, f64)>| match row.len() {
            0..256 => row.iter().fold(0.0, |sum, (value, x)| value.mul_add(*x, sum)),
            _ => tree_fold(&row.iter().map(|(value, x)| value * x).collect::<Vec<_>>(), 0.0, |a, b| a + b),
        };
        let want: Vec<f64> = rows.iter().map(sum).collect();
        each_device(|dev| (&a.upload::<f64>(dev)? * dev.array(&x)?).to_vec().map(|got| assert_same(&got, &want)));
    }
}

#[test]
fn a_product_fuses_into_an_expression() {
    on(&own_cpu(), |dev| {
        for side in [10, 130] {
            let (a, x) = (transport(side, 0.0).upload::<f32>(dev)?, dev.full(side * side, 1.0f32).eval()?);
            let total = (2.0 * (&a * &x) + &x).sum();
            assert_eq!((passes(dev, || total.eval())?, total.get()?), (1, (8 * side + side * side) as f32));
        }
        Ok(())
    });
}

#[test]
fn a_malformed_matrix_is_an_error() {
    let repeated = Csr::from_triplets([2, 2], [(1, 1, 1), (0, 1, 2), (1, 1, 3), (0, 0, 4)]).unwrap();
    assert_eq!(Vec::from_iter(repeated.triplets()), [(0, 0, 4.0), (0, 1, 2.0), (1, 1, 4.0)]);
    assert_eq!(Csr::from_parts([2, 2], &[0, 2, 3], &[1, 0, 1], &[2, 4, 4]).unwrap(), repeated);
    assert_fails_here(Csr::from_triplets([2, 2], [(0, 2, 1.0)]), InvalidArgument, "[0, 2] lies outside");
    assert_fails_here(Csr::from_triplets([2, 2], [(1, 0, f64::NAN)]), InvalidArgument, "is NaN");
    assert_fails_here(Csr::from_triplets([usize::MAX, 2], [(0, 0, 1.0)]), InvalidArgument, "too large");
    assert_fails_here(Csr::from_parts([2, 2], &[0, 1], &[0], &[1.0]), InvalidArgument, "one offset more");
    assert_fails_here(Csr::from_parts([2, 2], &[0, 2, 1], &[0], &[1.0]), InvalidArgument, "fall from 2 to 1 at row 1");
    assert_fails_here(Csr::from_parts([2, 2], &[1, 1, 2], &[0], &[1.0]), InvalidArgument, "from 1 to 2");
    assert_fails_here(Csr::from_parts([1, 2], &[0, 1], &[0, 1], &[1.0]), InvalidArgument, "2 columns for 1 values");

    let (dev, hollow) = (device::cpu(), Csr::from_triplets([2, 2], [(0, 0, 1e300)]).unwrap());
    assert_fails_here(hollow.upload::<f32>(&dev), InvalidArgument, "beyond f32");
    assert_fails_here(Jacobi::<f64>::new(&dev, &hollow), InvalidArgument, "zero in row 1");
    assert_fails_here(Multigrid::<f64>::new(&dev, &hollow), InvalidArgument, "zero in row 1");
    let (a, long) = (repeated.upload(&dev).unwrap(), dev.full(3, 1.0));
    assert_fails_here((&a * &long).to_vec(), InvalidArgument, "vector of length 3");
    assert_fails_here(Krylov::new(&a).cg(&long), InvalidArgument, "length 3");
    assert_fails_here(Krylov::new(&a).tolerance(f64::NAN).cg(&dev.full(2, 1.0)), InvalidArgument, "tolerance is NaN");
}

#[test]
fn a_matrix_that_is_all_too_small_for_f32_is_an_error() {
    let dev = device::cpu();
    let faint = Csr::from_triplets([2, 2], [(0, 0, 3e-45), (1, 0, 1e-50)]).unwrap();
    assert_fails_here(faint.upload::<f32>(&dev), InvalidArgument, "3e-45, which is too small for f32");
    assert_fails_here(faint.upload_column::<f32>(&dev, 0), InvalidArgument, "too small for f32");
    assert_eq!(faint.upload_column::<f64>(&dev, 0).unwrap().to_vec().unwrap(), [3e-45, 1e-50]);
    let tailed = Csr::from_triplets([1, 2], [(0, 0, 2.0), (0, 1, 1e-300)]).unwrap();
    assert_eq!((&tailed.upload::<f32>(&dev).unwrap() * dev.full(2, 1.0)).to_vec().unwrap(), [2.0]);
}
