//! The levels of smoothed aggregation, after Vaněk, Mandel and Brezina (1996). All of it runs on the host, in `f64`.

use super::Csr;

/// An entry is a strong link if it is at least this fraction of the geometric mean of its two diagonal entries. The
/// fraction halves from each level to the next.
pub const STRENGTH: f64 = 0.08;
const POWER_ITERATIONS: usize = 20;

/// An estimate from above of the greatest eigenvalue of `D⁻¹A`.
pub fn spectral_radius(a: &Csr, inverse_diagonal: &[f64]) -> f64 {
    let rows = || inverse_diagonal.iter().enumerate();
    let gershgorin = rows().map(|(i, scale)| a.row(i).map(|entry| (entry.1 * scale).abs()).sum()).fold(0.0, f64::max);
    // The power method, on the similar matrix that is symmetric if `A` is, from a start with all frequencies.
    let roots: Vec<f64> = inverse_diagonal.iter().map(|scale| scale.abs().sqrt()).collect();
    let scramble = |i: usize| (0..2).fold(i as u64 + 1, |x, _| (x ^ x >> 31).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let (mut x, mut growth): (Vec<f64>, f64) = (rows().map(|(i, _)| scramble(i) as i64 as f64).collect(), 0.0);
    let norm = |x: &[f64]| x.iter().map(|x| x * x).sum::<f64>().sqrt();
    for _ in 0..POWER_ITERATIONS {
        let unit = norm(&x).recip();
        x.iter_mut().zip(&roots).for_each(|(x, root)| *x *= unit * root);
        x = rows().map(|(i, _)| roots[i] * a.row(i).map(|(j, value)| value * x[j as usize]).sum::<f64>()).collect();
        growth = norm(&x);
    }
    gershgorin.min(1.1 * growth).max(1.0)
}

/// `a` with its weak links moved onto the diagonal, which keeps the sum of each row.
fn strong_links(a: &Csr, inverse_diagonal: &[f64], strength: f64) -> Csr {
    let square =
        |i: usize, j: u32, value: f64| (value * inverse_diagonal[i] * (value * inverse_diagonal[j as usize])).abs();
    // A wide stencil has only small entries, so those near the greatest of a row count too.
    let least_square = |i: usize| {
        let links = a.row(i).filter(|&(j, _)| j as usize != i).map(|(j, value)| square(i, j, value));
        (links.fold(0.0, f64::max) / 16.0).clamp(f64::MIN_POSITIVE, strength * strength)
    };
    let least: Vec<f64> = (0..a.shape()[0]).map(least_square).collect();
    Csr::from_rows(a.shape(), |i, add| {
        for (j, value) in a.row(i) {
            add(if square(i, j, value) >= least[i].max(least[j as usize]) { j } else { i as u32 }, value);
        }
    })
}

/// The aggregate of each unknown, and their number. An unknown without links needs none, since smoothing settles it.
fn aggregates(links: &Csr) -> (Vec<Option<u32>>, usize) {
    let (n, mut count) = (links.shape()[0], 0);
    let mut roots: Vec<Option<u32>> = vec![None; n];
    for i in 0..n {
        if links.row(i).len() > 1 && links.row(i).all(|(j, _)| roots[j as usize].is_none()) {
            links.row(i).for_each(|(j, _)| roots[j as usize] = Some(count));
            count += 1;
        }
    }
    let strongest = |i: usize| {
        let taken = links.row(i).filter(|&(j, _)| roots[j as usize].is_some());
        taken.max_by(|a, b| a.1.abs().total_cmp(&b.1.abs())).and_then(|(j, _)| roots[j as usize])
    };
    ((0..n).map(|i| roots[i].or_else(|| strongest(i))).collect(), count as usize)
}

/// The map from a coarser level: the indicator of each aggregate, smoothed by a step of Jacobi.
pub fn prolongation(a: &Csr, inverse_diagonal: &[f64], strength: f64) -> Csr {
    let links = strong_links(a, inverse_diagonal, strength);
    let (aggregates, count) = aggregates(&links);
    let weight = 4.0 / 3.0 / spectral_radius(&links, inverse_diagonal);
    Csr::from_rows([aggregates.len(), count], |i, add| {
        let smoothed = links.row(i).map(|(j, value)| (j as usize, -weight * inverse_diagonal[i] * value));
        for (j, value) in smoothed.chain([(i, 1.0)]) {
            aggregates[j].into_iter().for_each(|aggregate| add(aggregate, value));
        }
    })
}

/// The inverse of a small matrix, by Gauss and Jordan, after scaling its diagonal to 1. A pivot below `precision` becomes 1,
/// which still solves a singular system such as Neumann's, and costs a nearly singular one an iteration.
pub fn inverse(a: &Csr, inverse_diagonal: &[f64], precision: f64) -> Csr {
    let (n, scale) = (a.shape()[0], |i: usize| inverse_diagonal[i].abs().sqrt());
    let mut rows = vec![vec![0.0; 2 * n]; n];
    for (i, row) in rows.iter_mut().enumerate() {
        a.row(i).for_each(|(j, value)| row[j as usize] = value * scale(i) * scale(j as usize));
        row[n + i] = scale(i);
    }
    for k in 0..n {
        let best = (k..n).max_by(|&i, &j| rows[i][k].abs().total_cmp(&rows[j][k].abs())).expect("k is below n");
        rows.swap(k, best);
        if rows[k][k].abs() <= precision {
            rows[k][k] = 1f64.copysign(inverse_diagonal[k]);
        }
        let pivot: Vec<f64> = rows[k].iter().map(|value| value / rows[k][k]).collect();
        for row in &mut rows {
            let factor = row[k];
            row.iter_mut().zip(&pivot).for_each(|(value, pivot)| *value -= factor * pivot);
        }
        rows[k] = pivot;
    }
    Csr::from_rows([n, n], |i, add| (0..).zip(&rows[i][n..]).for_each(|(j, &value)| add(j, value * scale(i))))
}
