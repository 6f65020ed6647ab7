//! Elimination with every loop unrolled. Entries that are known to be zero cost nothing, so a banded matrix takes work in
//! proportion to its band.

use foldwork::{Float, Val, list, lit, select};

use super::less;
use crate::floats::is_known_zero;

pub struct Sparse<T> {
    /// The columns of the upper triangle, with the reciprocals of the pivots on its diagonal.
    upper: Vec<Vec<Val<T>>>,
    /// What was done to the rows, in order.
    moves: Vec<Move<T>>,
    has_swaps: Val<bool>,
}

#[derive(Clone, Copy)]
enum Move<T> {
    Swap { rows: [usize; 2], wanted: Val<bool> },
    Subtract { row: usize, pivot_row: usize, factor: Val<T> },
}

impl<T: Float> Move<T> {
    fn wanted_swap(self) -> Option<Val<bool>> {
        if let Self::Swap { wanted, .. } = self { Some(wanted) } else { None }
    }

    fn apply(self, column: &mut [Val<T>]) {
        match self {
            Self::Swap { rows: [i, j], wanted } => {
                [column[i], column[j]] = select(wanted, [column[j], column[i]], [column[i], column[j]]);
            }
            Self::Subtract { row, pivot_row, factor } => column[row] = less(column[row], factor, column[pivot_row]),
        }
    }
}

/// Whether the factors of the matrix with these `rows` take at most about this many `operations`.
pub fn is_within<T: Float>(rows: &[Vec<Val<T>>], operations: usize) -> bool {
    let mut filled: Vec<Vec<bool>> =
        rows.iter().map(|row| row.iter().map(|&entry| !is_known_zero(entry)).collect()).collect();
    let mut size = 0;
    (0..rows.len()).all(|k| {
        let involved: Vec<usize> = (k..rows.len()).filter(|&i| i == k || filled[i][k]).collect();
        let union: Vec<bool> = (0..rows.len()).map(|j| j > k && involved.iter().any(|&i| filled[i][j])).collect();
        size += 3 * (involved.len() - 1) * union.iter().filter(|&&is_filled| is_filled).count();
        involved.into_iter().for_each(|i| filled[i] = union.clone());
        size <= operations
    })
}

impl<T: Float> Sparse<T> {
    pub fn new(rows: &[Vec<Val<T>>]) -> Self {
        let n = rows.len();
        let mut columns: Vec<Vec<Val<T>>> = (0..n).map(|j| rows.iter().map(|row| row[j]).collect()).collect();
        let mut moves = Vec::new();
        let mut make = |step: Move<T>, columns: &mut [Vec<Val<T>>]| {
            columns.iter_mut().for_each(|column| step.apply(column));
            moves.push(step);
        };
        for k in 0..n {
            let below = |column: &[Val<T>]| (k + 1..n).filter(|&i| !is_known_zero(column[i])).collect::<Vec<_>>();
            for i in below(&columns[k]) {
                let (pivot, rival) = (columns[k][k], columns[k][i]);
                let wanted = if is_known_zero(pivot) { lit(true) } else { rival.abs().gt(pivot.abs()) };
                make(Move::Swap { rows: [k, i], wanted }, &mut columns[k..]);
            }
            columns[k][k] = columns[k][k].recip();
            for row in below(&columns[k]) {
                let factor = columns[k][row] * columns[k][k];
                make(Move::Subtract { row, pivot_row: k, factor }, &mut columns[k + 1..]);
            }
        }
        let has_swaps = moves.iter().filter_map(|step| step.wanted_swap()).fold(lit(false), |any, wanted| any | wanted);
        Self { upper: columns, moves, has_swaps }
    }

    pub fn solve(&self, b: Vec<Val<T>>) -> Vec<Val<T>> {
        let moved = |with_swaps: bool| {
            let (mut b, moves) = (b.clone(), self.moves.iter());
            moves.filter(|step| with_swaps || step.wanted_swap().is_none()).for_each(|step| step.apply(&mut b));
            b
        };
        // The selects cost more than the arithmetic, and many matrices need no swap.
        let mut b = list::cond(self.has_swaps, || moved(true), || moved(false));
        for (k, column) in self.upper.iter().enumerate().rev() {
            b[k] *= column[k];
            (0..k).for_each(|i| b[i] = less(b[i], column[i], b[k]));
        }
        b
    }
}
