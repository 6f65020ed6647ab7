//! Sparse products, Krylov solvers and preconditioners.

use foldwork::ErrorKind::InvalidArgument;
use foldwork::prelude::*;
use foldwork::sparse::*;
use foldwork::{Result, device};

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
    let cases: [([usize; 2], Lengths); 4] = [
        ([0, 3], |_| 0),
        ([3, 0], |_| 0),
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
    on(&devices()[1], |dev| {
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
fn matrices_come_from_sprs_and_matrix_market_files() {
    let by_columns = sprs::CsMat::new_csc((2, 3), vec![0, 1, 1, 2], vec![1, 0], vec![5.0f32, 7.0]);
    assert_eq!(Vec::from_iter(Csr::from_sprs(by_columns.view()).unwrap().triplets()), [(0, 2, 7.0), (1, 0, 5.0)]);

    let path = std::env::temp_dir().join(format!("foldwork-{}.mtx", std::process::id()));
    let read = |kind: &str, rest: &str| {
        std::fs::write(&path, format!("\u{feff}%%MatrixMarket  matrix coordinate {kind}\r\n% é\r\n\r\n{rest}"))
            .unwrap();
        Csr::read_matrix_market(&path).map(|matrix| Vec::from_iter(matrix.triplets()))
    };
    assert_eq!(read("real general", "2 3 2\n 2\t3 -1.5e1\n\n1 1 .5").unwrap(), [(0, 0, 0.5), (1, 2, -15.0)]);
    assert_eq!(read("integer skew-symmetric", "2 2 1\n2 1 3\n").unwrap(), [(0, 1, -3.0), (1, 0, 3.0)]);
    assert_eq!(read("Pattern Symmetric", "2 2 2\n2 1\n2 2\n").unwrap(), [(0, 1, 1.0), (1, 0, 1.0), (1, 1, 1.0)]);
    let mistakes = [
        ("complex general", "1 1 0", "`real`"),
        ("real general", "", "ends before"),
        ("real general", "2 x 2 1\n1 1 1", "line 4 is `2 x 2 1`"),
        ("real general", "2 2 2\n1 1 1", "promises 2 entries, but there are 1"),
        ("real general", "2 2 1\n1 1 1\n2 2 1", "but there are 2"),
        ("real general", "2 2 2\n1 1 1\n\n2 2 1,5", "line 7 is `2 2 1,5`"),
        ("real general", "2 2 1\n0 1 1", "counting from 1"),
        ("real general", "2 2 1\n3 1 1", "row 3, column 1 lies outside"),
        ("real general", "2 2 1\n18446744073709551615 1 1", "lies outside"),
        ("real symmetric", "3 2 0", "cannot be symmetric"),
        ("pattern skew-symmetric", "2 2 0", "cannot be skew-symmetric"),
        ("real general", "2 2 1\n2 1 nan", "row 2, column 1 is NaN"),
        ("real symmetric", "2 2 2\n1 2 1\n2 1 1", "both halves"),
    ];
    mistakes.into_iter().for_each(|(kind, rest, words)| _ = assert_fails(read(kind, rest), InvalidArgument, words));
    std::fs::remove_file(&path).unwrap();
    assert_fails_here(Csr::read_matrix_market(&path), InvalidArgument, "cannot read the matrix");
}

#[test]
fn the_solvers_converge_with_the_same_bits_everywhere() {
    let (symmetric, windy, b) = (transport(24, 0.0), transport(24, 3.0), ordinary::<f64>(1, 576));
    let solve = |dev: &Device| -> Result<_> {
        let (multigrid, jacobi, b) = (Multigrid::new(dev, &symmetric)?, Jacobi::new(dev, &windy)?, dev.array(&b)?);
        let cg = Krylov::new(&symmetric.upload(dev)?).preconditioner(&multigrid).tolerance(1e-12).cg(&b)?;
        let bicgstab = Krylov::new(&windy.upload(dev)?).preconditioner(&jacobi).tolerance(1e-12).bicgstab(&b)?;
        assert!(cg.status.is_ok() && bicgstab.status.is_ok() && cg.iterations < 20, "{cg:?} {bicgstab:?}");
        zip(cg.x, bicgstab.x).to_vec()
    };
    let want = solve(&device::cpu()).unwrap();
    let (x, y): (Vec<f64>, Vec<f64>) = want.iter().copied().unzip();
    assert!(relative_residual(&symmetric, &x, &b) < 1.1e-12 && relative_residual(&windy, &y, &b) < 1.1e-12);
    each_device(|dev| solve(dev).map(|found| assert_same(&found, &want)));
}

#[test]
fn a_solver_that_fails_says_so_and_keeps_its_best_iterate() -> Result<()> {
    let (dev, host, b) = (device::cpu(), transport(20, 0.0), ordinary::<f64>(1, 400));
    let (a, on_device) = (host.upload(&dev)?, dev.array(&b)?);
    for method in [Krylov::cg, Krylov::bicgstab] {
        let mut least = 1.0;
        for limit in 0..30 {
            let found = method(&Krylov::new(&a).max_iterations(limit), &on_device)?;
            assert_eq!((found.status, found.iterations), (KrylovStatus::IterationLimit, limit));
            assert!(
                found.residual <= least
                    && (found.residual - relative_residual(&host, &found.x.to_vec()?, &b)).abs() < 1e-14
            );
            least = found.residual;
        }
        let stalled = method(&Krylov::new(&a).tolerance(1e-30), &on_device)?;
        assert!(least < 0.02 && stalled.status == KrylovStatus::Stalled && stalled.residual < 1e-14, "{stalled:?}");
    }
    let singular = |x: &Array<f64>| x * dev.array(&[1.0, 0.0]).unwrap();
    for b in [[1.0, 1.0], [0.0, 1.0], [1.0, f64::NAN]] {
        for method in [Krylov::cg, Krylov::bicgstab] {
            let found = method(&Krylov::new(&singular), &dev.array(&b)?)?;
            assert!(!found.status.is_ok() && found.x.map(Val::is_finite).all().get()?, "{found:?}");
        }
    }
    Ok(())
}

#[test]
fn a_solver_takes_closures_guesses_and_extreme_scales() -> Result<()> {
    let (dev, double) = (device::cpu(), |x: &Array<f32>| 2.0 * x);
    for method in [Krylov::cg, Krylov::bicgstab] {
        for (len, size) in [(0, 1.0), (4, 0.0), (4, 1e-30), (4, 1e30)] {
            let found = method(&Krylov::new(&double), &dev.full(len, size))?;
            assert!(
                found.status.is_ok() && found.iterations <= 1 && found.x.to_vec()? == vec![size / 2.0; len],
                "{found:?}"
            );
        }
        assert_eq!(method(&Krylov::new(&double).guess(&dev.full(4, 0.5)), &dev.full(4, 1.0))?.iterations, 0);
    }
    Ok(())
}

#[test]
fn conjugate_gradients_go_on_from_their_last_iterate() -> Result<()> {
    let (a, b) = (transport(40, 0.0).upload::<f64>(&device::cpu())?, device::cpu().full(1600, 1.0));
    let mut found = Krylov::new(&a).max_iterations(10).cg(&b)?;
    assert_eq!(found.residual, 1.0);
    for _ in 0..10 {
        found = Krylov::new(&a).max_iterations(10).guess(&found.last).cg(&b)?;
    }
    assert!(found.residual < 0.1, "{found:?}");
    Ok(())
}

#[test]
fn bicgstab_survives_what_breaks_its_textbook_form() -> Result<()> {
    let upwind = Csr::from_triplets([50, 50], (0..50).map(|i| (i, i, 1)).chain((1..50).map(|i| (i, i - 1, -1))))?;
    let (dev, swap) = (device::cpu(), Csr::from_triplets([2, 2], [(0, 1, 1), (1, 0, 1)])?);
    assert!(Krylov::new(&upwind.upload(&dev)?).bicgstab(&dev.full(50, 1.0))?.status.is_ok());
    assert!(Krylov::new(&swap.upload(&dev)?).bicgstab(&dev.array(&[1.0, 0.0])?)?.status.is_ok());
    for (side, wind, scale) in [(64, 1.0, 1.0), (64, 100.0, 1.0), (16, 0.0, 1e20), (16, 0.0, 1e-24f32)] {
        let a = transport(side, wind).upload(&dev)?;
        let found = Krylov::new(&|x: &Array<f32>| scale * (&a * x)).bicgstab(&dev.full(side * side, 1.0))?;
        assert!(found.status.is_ok(), "{wind} and {scale}: {found:?}");
    }
    Ok(())
}

fn multigrid_iterations(dev: &Device, matrix: &Csr, b: &[f64]) -> usize {
    let (a, multigrid) = (matrix.upload(dev).unwrap(), Multigrid::new(dev, matrix).unwrap());
    let found = Krylov::new(&a).preconditioner(&multigrid).tolerance(1e-8).cg(&dev.array(b).unwrap()).unwrap();
    assert!(found.status.is_ok(), "{found:?}");
    found.iterations
}

fn assert_flat(dev: &Device, sides: &[usize]) {
    let count = |&side: &usize| multigrid_iterations(dev, &transport(side, 0.0), &ordinary(1, side * side));
    let counts: Vec<usize> = sides.iter().map(count).collect();
    assert!(counts.iter().all(|&count| count <= 15 && count <= counts[0] + 4), "{counts:?}");
}

#[test]
fn multigrid_needs_about_as_many_iterations_on_a_finer_grid() {
    assert_flat(&device::cpu(), &[128, 256, 512]);
}

#[test]
#[ignore = "large"]
fn multigrid_stays_flat_up_to_2048_squared() {
    assert_flat(&device::best().unwrap(), &[128, 1024, 2048]);
}

#[test]
fn multigrid_copes_with_a_wide_stencil_and_uneven_scales() {
    let cube = || {
        indices([24; 3]).flat_map(|cell| {
            indices([3; 3]).map(move |step| (cell, [0, 1, 2].map(|k| (cell[k] + step[k]).wrapping_sub(1))))
        })
    };
    let inside = cube().filter(|(_, other)| other.iter().all(|&k| k < 24));
    let wide =
        inside.map(|(cell, other)| (flat(cell, [24; 3]), flat(other, [24; 3]), if cell == other { 26 } else { -1 }));
    assert!(
        multigrid_iterations(&device::cpu(), &Csr::from_triplets([13_824; 2], wide).unwrap(), &ordinary(1, 13_824))
            < 12
    );
    let uneven = Csr::from_triplets([2, 2], [(0, 0, 2e-24), (0, 1, -1e-12), (1, 0, -1e-12), (1, 1, 2.0)]).unwrap();
    assert_eq!(multigrid_iterations(&device::cpu(), &uneven, &[1e-12, 1.0]), 1);
}

#[test]
fn multigrid_copes_with_anisotropy_a_null_space_and_a_diagonal() {
    let (dev, n) = (device::cpu(), 3600);
    let links = || transport(60, 0.0).triplets().filter(|entry| entry.0 != entry.1).collect::<Vec<_>>();
    for (across, diagonal) in [(1e-3, 1e-6), (1.0, 0.0), (1.0, 1e3)] {
        let weight = |i: usize, j: usize| if i.abs_diff(j) == 1 { 1.0 } else { across };
        let laplacian = links().into_iter().flat_map(|(i, j, _)| [(i, j, -weight(i, j)), (i, i, weight(i, j))]);
        let matrix = Csr::from_triplets([n, n], laplacian.chain((0..n).map(|i| (i, i, diagonal)))).unwrap();
        let b: Vec<f64> = ordinary::<f64>(1, n / 2).into_iter().flat_map(|x| [x, -x]).collect();
        let count = multigrid_iterations(&dev, &matrix, &b);
        assert!(count < 20, "{count} iterations for {across} and {diagonal}");
    }
}
