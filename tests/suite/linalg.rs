//! Linear algebra in closures, held to LAPACK's residuals in `solver_reference.json`.

use foldwork::ErrorKind::InvalidArgument;
use foldwork::linalg::{
    Cholesky, Lu, MatrixStatus, MatrixStatusVal, least_squares, solve_tridiagonal, symmetric_eigen,
};
use foldwork::prelude::*;
use foldwork::{Result, device, list};
use serde_json::from_value;

use crate::support::{assert_fails, assert_same, devices, solver_reference};

type Vector = Vec<Val<f64>>;
type Problem = (Vec<Vec<f64>>, Vec<f64>);

const KINDS: [&str; 5] = ["lu", "cholesky", "least_squares", "tridiagonal", "eigen"];

/// The solution, or else the eigenvalues and then their vectors.
fn solved(kind: &str, rows: &[Vector], b: &Vector) -> (Vector, MatrixStatusVal) {
    let diagonal = |down: usize, right: usize| {
        Vector::from_iter((0..rows.len() - down - right).map(|k| rows[k + down][k + right]))
    };
    match kind {
        "lu" => Some(Lu::new(rows)).map(|factors| (factors.solve(b), factors.status())).unwrap(),
        "cholesky" => Some(Cholesky::new(rows)).map(|factor| (factor.solve(b), factor.status())).unwrap(),
        "least_squares" => least_squares(rows, b),
        "tridiagonal" => solve_tridiagonal(&diagonal(1, 0), &diagonal(0, 0), &diagonal(0, 1), b),
        _ => {
            let (values, vectors, status) = symmetric_eigen(rows);
            ([values, vectors.concat()].concat(), status)
        }
    }
}

fn parts(numbers: &[Val<f64>], height: usize) -> (Vec<Vector>, Vector) {
    let (entries, b) = numbers.split_at(numbers.len() - height);
    (entries.chunks(entries.len() / height).map(<[_]>::to_vec).collect(), b.to_vec())
}

/// A row for each of these problems of one size, with its matrix and then its right side.
fn table(dev: &Device, problems: &[Problem]) -> Result<Array<f64, 2>> {
    let numbers = Vec::from_iter(problems.iter().flat_map(|(rows, b)| [rows.concat(), b.clone()].concat()));
    Ok(dev.array(&numbers)?.reshape([problems.len(), numbers.len() / problems.len()]))
}

fn solve_all(dev: &Device, kind: &str, problems: &[Problem]) -> Result<Vec<(Vec<f64>, MatrixStatus)>> {
    let (table, height, n) = (table(dev, problems)?, problems[0].0.len(), problems[0].0[0].len());
    let len = if kind == "eigen" { n + n * n } else { n };
    let (found, statuses) = dev.range(problems.len()).map_lists(len, |k| {
        let (rows, b) = parts(&table.list_at(k), height);
        solved(kind, &rows, &b)
    });
    Ok(found.to_vec()?.chunks(len).map(<[_]>::to_vec).zip(statuses.to_vec()?).collect())
}

/// The largest entry of `rows x - b`, with twice the precision.
fn residual(rows: &[Vec<f64>], x: &[f64], b: impl Fn(usize) -> f64) -> f64 {
    let of_row = |(i, row): (usize, &Vec<f64>)| {
        let (sum, lost) = row.iter().zip(x).fold((-b(i), 0.0), |(sum, lost), (&a, &x)| {
            let (next, kept) = (sum + a * x, (sum + a * x) - sum);
            (next, lost + a.mul_add(x, -(a * x)) + (sum - (next - kept)) + (a * x - kept))
        });
        (sum + lost).abs()
    };
    rows.iter().enumerate().map(of_row).max_by(f64::total_cmp).unwrap()
}

/// Those of this kind with `n` columns, and LAPACK's largest residual for them.
fn stored(kind: &str, n: usize) -> (Vec<Problem>, f64) {
    let all = solver_reference("matrices");
    let own = all.iter().filter(|own| own["kind"] == kind && own["rows"][0].as_array().unwrap().len() == n);
    let problem =
        |own: &serde_json::Value| (from_value(own["rows"].clone()).unwrap(), from_value(own["b"].clone()).unwrap());
    (own.clone().map(problem).collect(), own.map(|own| own["residual"].as_f64().unwrap()).fold(0.0, f64::max))
}

#[test]
fn residuals_are_within_ten_times_lapacks_with_the_same_bits_everywhere() -> Result<()> {
    for (kind, n) in KINDS.into_iter().flat_map(|kind| [3, 7, 18].map(|n| (kind, n))) {
        let (problems, lapack) = stored(kind, n);
        let found = solve_all(&device::cpu(), kind, &problems)?;
        for ((rows, b), (x, status)) in problems.iter().zip(&found) {
            let of_pair = |(value, vector): (&f64, &[f64])| residual(rows, vector, |i| value * vector[i]);
            let own = match kind {
                "eigen" => x.iter().zip(x[n..].chunks(n)).map(of_pair).max_by(f64::total_cmp).unwrap(),
                _ => residual(rows, x, |i| b[i]),
            };
            assert!(status.is_ok() && own <= 10.0 * lapack, "{kind} {n}: {status:?}, {own:e} against {lapack:e}");
            if kind == "eigen" {
                let vectors = Vec::from_iter(x[n..].chunks(n).map(<[_]>::to_vec));
                assert!((0..n).all(|j| residual(&vectors, &vectors[j], |i| f64::from(i == j)) < 1e-14));
                assert!(x.iter().zip(b).all(|(own, lapack)| (own - lapack).abs() < 1e-14));
            }
        }
        // The larger ones take long to compile, so most are left to GPUs.
        let is_tried = |dev: &Device| n == 3 || if kind == "lu" { n == 18 } else { n == 7 && dev.is_gpu() };
        let flat = |found: &[(Vec<f64>, _)]| Vec::from_iter(found.iter().flat_map(|own| own.0.clone()));
        for dev in devices().into_iter().filter(is_tried) {
            assert_same(&flat(&solve_all(&dev, kind, &problems)?), &flat(&found));
        }
    }
    Ok(())
}

#[test]
fn a_matrix_without_a_solution_has_a_status() -> Result<()> {
    use MatrixStatus::*;
    for n in [3, 7, 18] {
        let matrix = |entry: &dyn Fn(f64, f64) -> f64| {
            let row = |i: u8| Vec::from_iter((0..n).map(|j| entry(i.into(), j.into())));
            (Vec::from_iter((0..n).map(row)), vec![1.0; n.into()])
        };
        let last = f64::from(n - 1);
        let problems = [
            matrix(&|_, _| 0.0),
            // Its rows add up to zero, but for rounding.
            matrix(&|i, j| match (i - j).abs() {
                0.0 => 0.1 * (f64::from(i > 0.0) * i + f64::from(i < last) * (i + 1.0)),
                1.0 => -0.1 * i.max(j),
                _ => 0.0,
            }),
            matrix(&|i, j| if i + j == 0.0 { f64::NAN } else { f64::from(i == j) }),
            matrix(&|i, j| f64::from(i == j) * 1e-100f64.powf(i % 2.0)),
        ];
        for kind in &KINDS[..4] {
            let found = solve_all(&device::cpu(), kind, &problems)?;
            let statuses = Vec::from_iter(found.iter().map(|own| own.1));
            assert!(
                statuses[..2].iter().all(|own| [Singular, NotPositiveDefinite].contains(own)),
                "{kind} {n} {statuses:?}"
            );
            assert_eq!(statuses[2..], [NotFinite, Success], "{kind} {n}");
        }
        let skew = [matrix(&|i, j| f64::from(i <= j)), matrix(&|i, j| f64::from(i == j) * (1.5 - i))];
        let statuses = |kind| solve_all(&device::cpu(), kind, &skew).map(|found| [found[0].1, found[1].1]);
        assert_eq!(
            [statuses("cholesky")?, statuses("eigen")?],
            [[NotSymmetric, NotPositiveDefinite], [NotSymmetric, Success]]
        );

        // Columns that depend on each other still fit best.
        let (rows, _) = matrix(&|i, j| (i + 1.0) * 0.1 + j * 0.3);
        let b = Vec::from_iter(rows.iter().map(|row| row[0] + row[2]));
        let (x, status) = solve_all(&device::cpu(), "least_squares", &[(rows.clone(), b.clone())])?.remove(0);
        assert!(status == Singular && residual(&rows, &x, |i| b[i]) < 1e-14);
    }
    let ragged = device::cpu().full([], 1.0).map(|x| Lu::new(&[vec![x, x], vec![x]]).solve(&vec![x, x])[0]);
    assert_fails(ragged.get(), InvalidArgument, "row");
    Ok(())
}

#[test]
fn derivatives_in_both_modes_match_differences() -> Result<()> {
    for (kind, n) in KINDS.into_iter().flat_map(|kind| [3, 18].map(|n| (kind, n))) {
        let (dev, problem) = (device::cpu(), stored(kind, n).0.remove(0));
        let (height, table) = (problem.0.len(), table(&dev, &[problem])?);
        let f = |numbers: Vector| {
            let (rows, b) = parts(&numbers, height);
            solved(kind, &rows, &b).0.into_iter().zip(1..).map(|(x, k)| x * x * f64::from(k).sin()).sum::<Val<f64>>()
        };
        let found = dev.range(1).map(|k| {
            let at = table.list_at(k);
            let direction = Vector::from_iter((0..at.len()).map(|k| val(((k / n + k % n) as f64).cos())));
            let moved = |by: f64| f(at.iter().zip(&direction).map(|(&x, &dx)| x + dx * by).collect());
            let reverse = list::gradient(f, &at).into_iter().zip(&direction).map(|(own, &dx)| own * dx).sum();
            [list::jvp(f, &at, &direction).1, reverse, (moved(1e-7) - moved(-1e-7)) / 2e-7]
        });
        let [forward, reverse, difference] = found.to_vec()?[0];
        assert!((reverse / forward - 1.0).abs() < 1e-9, "{kind} {n}: {forward} {reverse}");
        assert!((difference / forward - 1.0).abs() < 1e-5, "{kind} {n}: {forward} {difference}");
    }
    Ok(())
}
