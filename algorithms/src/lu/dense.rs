//! Elimination in a loop, whose code grows only as the square of the size.
//!
//! A list in a closure has no varying index. So each round works on the first row and column, and then rotates the matrix
//! to put them last. After all the rounds, the factors are in their places.

use foldwork::{Float, Seq, Val, lit, select};

use super::{back_substitute, less};
use crate::floats::constant;

pub struct Dense<T> {
    /// The multipliers below the diagonal, the reciprocals of the pivots on it, and the upper triangle above.
    columns: Vec<Vec<Val<T>>>,
    /// The number that each row had at first.
    origins: Vec<Val<T>>,
}

fn rounds(count: usize) -> Seq<Val<usize>> {
    Seq::range(lit(0), lit(count))
}

impl<T: Float> Dense<T> {
    pub fn new(rows: &[Vec<Val<T>>]) -> Self {
        let (n, zero) = (rows.len(), constant::<T>(0.0));
        // Each row carries its number in one more column.
        let numbered = rows.iter().zip(0..).flat_map(|(row, i)| row.iter().copied().chain([constant(f64::from(i))]));
        let cells = rounds(n).fold_list(&numbered.collect::<Vec<_>>(), |cells, round| {
            let mut rows: Vec<Vec<Val<T>>> = cells.chunks(n + 1).map(<[_]>::to_vec).collect();
            let (mut top, is_open) = (rows.remove(0), |k: usize| round.lt(lit(n - k)));
            for (i, row) in (1..).zip(&mut rows) {
                let wanted = is_open(i) & row[0].abs().gt(top[0].abs());
                top.iter_mut().zip(row).for_each(|(a, b)| (*a, *b) = select(wanted, (*b, *a), (*a, *b)));
            }
            top[0] = top[0].recip();
            let pivot_row: Vec<Val<T>> = (1..n).map(|j| select(is_open(j), top[j], zero)).collect();
            for (i, row) in (1..).zip(&mut rows) {
                let factor: Val<T> = select(is_open(i), row[0] * top[0], zero);
                row[0] = select(is_open(i), factor, row[0]);
                row[1..].iter_mut().zip(&pivot_row).for_each(|(cell, &above)| *cell = less(*cell, factor, above));
            }
            rows.push(top);
            rows.iter_mut().for_each(|row| row[..n].rotate_left(1));
            rows.concat()
        });
        let column = |j: usize| cells.chunks(n + 1).map(|row| row[j]).collect();
        Self { columns: (0..n).map(column).collect(), origins: column(n) }
    }

    pub fn solve(&self, b: &[Val<T>]) -> Vec<Val<T>> {
        let mut b = rounds(b.len()).fold_list(&self.origins, |mut list, _| {
            list[0] = (1..)
                .zip(&b[1..])
                .fold(b[0], |found, (i, &b)| select(list[0].eq(constant::<T>(f64::from(i))), b, found));
            list.rotate_left(1);
            list
        });
        for (k, column) in self.columns.iter().enumerate() {
            (k + 1..b.len()).for_each(|i| b[i] = less(b[i], column[i], b[k]));
        }
        back_substitute(&self.columns, b)
    }
}
