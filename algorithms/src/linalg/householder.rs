//! Least squares by Householder's reflections, with the longest column first (Businger and Golub, 1965).

use foldwork::{Float, Val, lit, select};

use super::table::{Table, Usize};
use super::{MatrixStatus, MatrixStatusVal};
use crate::floats::{Vector, all_finite, constant, detached, epsilon, max_norm, tiny};

/// The unknowns that fit `sides` best, for these `rows` of `n` entries each.
pub fn solution<T: Float>(rows: &[Vector<T>], sides: &[Val<T>], n: usize) -> (Vector<T>, MatrixStatusVal) {
    let (m, zero) = (rows.len(), constant::<T>(0.0));
    let scale =
        |j: usize| detached(max_norm(&Vec::from_iter(rows.iter().map(|row| row[j]))).max(constant::<T>(tiny::<T>())));
    let scales = Vec::from_iter((0..n).map(scale));
    // The sides are one more column, and one more row has the number that each column had at first.
    let scaled =
        |(row, &side): (&Vector<T>, _)| row.iter().zip(&scales).map(|(&a, &scale)| a / scale).chain([side]).collect();
    let numbers = (0..=n).map(|j| constant(j as f64)).collect();
    let table = Table::new(&Vec::from_iter(rows.iter().zip(sides).map(scaled).chain([numbers])), m * n * n);

    let negligible = constant::<T>(2.0 * m.max(n) as f64 * (m as f64).sqrt() * epsilon::<T>());
    let (height, width, rank) = (lit(m), lit(n), lit(m.min(n)));
    let upper = table.each([lit(0), rank], |a, k| {
        reflected(with_longest_first(a, k, [height, width]), k, [height, width], negligible)
    });
    let solved = upper.each([lit(0), rank], |a, done| {
        let k = rank - done - lit(1);
        let rest = a.at(k, width) - a.sum([k + lit(1), rank], |j| a.at(k, j) * a.at(j, width));
        let own = select(a.at(k, k).eq(zero), zero, rest / a.at(k, k));
        a.with(k, width, own)
    });
    let unknown = |j: usize| {
        let if_own = |k| select(solved.at(height, k).eq(constant::<T>(j as f64)), solved.at(k, width), zero);
        solved.sum([lit(0), rank], if_own) / scales[j]
    };
    let is_regular = solved.sum([lit(0), rank], |k| solved.at(k, k).ne(zero).cast()).eq(constant::<T>(n as f64));
    let is_finite = all_finite(&rows.concat()) & all_finite(sides);
    let status = lit(MatrixStatus::Success)
        .provided(is_regular, MatrixStatus::Singular)
        .provided(is_finite, MatrixStatus::NotFinite);
    ((0..n).map(unknown).collect(), status)
}

/// The square of the length of column `j` from row `k` down.
fn square<T: Float>(a: &Table<T>, [k, j]: [Usize; 2], height: Usize) -> Val<T> {
    a.sum([k, height], |i| a.at(i, j) * a.at(i, j))
}

fn with_longest_first<T: Float>(a: Table<T>, k: Usize, [height, width]: [Usize; 2]) -> Table<T> {
    a.each([k + lit(1), width], |a, j| {
        let is_longer = square(&a, [k, j], height).gt(square(&a, [k, k], height));
        a.each([lit(0), height + lit(1)], |a, i| {
            a.with_pair([[i, k], [i, j]], |[x, y]| select(is_longer, [y, x], [x, y]))
        })
    })
}

/// Clears column `k` below the diagonal. If it is `negligible` from there down, the diagonal becomes zero instead.
fn reflected<T: Float>(a: Table<T>, k: Usize, [height, width]: [Usize; 2], negligible: Val<T>) -> Table<T> {
    let (length, zero) = (square(&a, [k, k], height).sqrt().copysign(a.at(k, k)), constant::<T>(0.0));
    let (head, is_kept) = (a.at(k, k) + length, length.abs().gt(negligible));
    let a = a.with(k, k, head).each([k + lit(1), width + lit(1)], |a, j| {
        let share: Val<T> = select(is_kept, a.sum([k, height], |i| a.at(i, k) * a.at(i, j)) / (length * head), zero);
        a.each([k, height], |a, i| a.with_pair([[i, k], [i, j]], |[v, own]| [v, (-share).mul_add(v, own)]))
    });
    a.with(k, k, select(is_kept, -length, zero))
}
