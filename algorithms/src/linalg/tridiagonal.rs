//! Elimination with partial pivoting for three diagonals. A swap adds a fourth.

use foldwork::{Float, Val, select};

use super::MatrixStatusVal;
use super::status::regularity;
use crate::floats::{Vector, constant};
use crate::lu::less;

/// The solution for `b`. The first and the last of `diagonals` are one shorter than it.
pub fn solution<T: Float>(diagonals: [&[Val<T>]; 3], b: Vector<T>) -> (Vector<T>, MatrixStatusVal) {
    let place = |side: usize, k: usize| [[k + 1, k], [k, k], [k, k + 1]][side];
    let entries =
        (0..3).flat_map(|side| diagonals[side].iter().enumerate().map(move |(k, &entry)| (place(side, k), entry)));
    let status = regularity(b.len(), &Vec::from_iter(entries), &|b| solved(diagonals, &b));
    (solved(diagonals, &b), status)
}

fn solved<T: Float>([below, diagonal, above]: [&[Val<T>]; 3], b: &[Val<T>]) -> Vector<T> {
    let (n, zero) = (b.len(), constant::<T>(0.0));
    let after = |k: usize| above.get(k).copied().unwrap_or(zero);
    // Each row has three entries from the diagonal on, and its side.
    let mut rows = Vec::from_iter(b.first().map(|&side| [diagonal[0], after(0), zero, side]));
    for k in 1..n {
        let (own, next) = (rows[k - 1], [below[k - 1], diagonal[k], after(k), b[k]]);
        let [top, rest]: [[Val<T>; 4]; 2] = select(next[0].abs().gt(own[0].abs()), [next, own], [own, next]);
        let reduced = |c: usize| less(rest[c], rest[0] / top[0], top[c]);
        rows[k - 1] = top;
        rows.push([reduced(1), reduced(2), zero, reduced(3)]);
    }
    let mut x = vec![zero; n + 2];
    for (k, [pivot, first, second, side]) in rows.into_iter().enumerate().rev() {
        x[k] = less(less(side, second, x[k + 2]), first, x[k + 1]) / pivot;
    }
    x[..n].to_vec()
}
