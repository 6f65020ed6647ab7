//! The eigenvalues of a symmetric matrix, by Jacobi's cyclic rotations. Their derivatives are those of perturbation theory.

use foldwork::{Float, Val, list, lit, select};

use super::table::{Table, Usize};
use crate::floats::{Vector, constant, epsilon, tiny};

/// The rotations converge quadratically, in about ten.
const MAX_SWEEPS: usize = 100;

type Rows<T> = Vec<Vector<T>>;

/// The eigenvalues in rising order, and a vector for each.
pub fn eigen<T: Float>(rows: &Rows<T>) -> (Vector<T>, Rows<T>) {
    let rule = |rows: Rows<T>, change: Rows<T>| {
        let (values, vectors) = eigen(&rows);
        let n = values.len();
        let turned = products(&vectors, &products(&vectors, &change));
        let share = |i: usize, j: usize| if i == j { constant(0.0) } else { turned[i][j] / (values[i] - values[j]) };
        let shares = Vec::from_iter((0..n).map(|i| (0..n).map(|j| share(i, j)).collect()));
        let transposed = Vec::from_iter((0..n).map(|k| vectors.iter().map(|vector| vector[k]).collect()));
        let tangents = ((0..n).map(|i| turned[i][i]).collect(), products(&shares, &transposed));
        ((values, vectors), tangents)
    };
    list::custom_jvp(|rows: Rows<T>| diagonalised(&rows), rule, rows)
}

/// The product of each row of `a` with each of `b`.
fn products<T: Float>(a: &Rows<T>, b: &Rows<T>) -> Rows<T> {
    let (n, all) = (a.len(), [lit(0), lit(a.len())]);
    let [a, b, sums] = [a, b, &vec![vec![constant(0.0); n]; n]].map(|rows| Table::new(rows, n.pow(3)));
    let sums =
        sums.each(all, |sums, i| sums.each(all, |sums, j| sums.with(i, j, a.sum(all, |k| a.at(i, k) * b.at(j, k)))));
    (0..n).map(|i| sums.row(i)).collect()
}

fn diagonalised<T: Float>(rows: &Rows<T>) -> (Vector<T>, Rows<T>) {
    let (len, n) = (rows.len(), lit(rows.len()));
    // The identity below the matrix takes its rotations, and becomes the vectors.
    let identity = (0..len).map(|i| (0..len).map(|j| constant(f64::from(i == j))).collect());
    let table = Table::new(&Vec::from_iter(rows.iter().cloned().chain(identity)), 2 * len.pow(3));
    let each_pair = |a: Table<T>, step: &dyn Fn(Table<T>, [Usize; 2]) -> Table<T>| {
        a.each([lit(0), n], |a, p| a.each([p + lit(1), n], |a, q| step(a, [p, q])))
    };
    let goes_on = |a: &Table<T>| {
        a.sum([lit(0), n], |p| a.sum([p + lit(1), n], |q| matters(a, [p, q]).cast())).gt(constant::<T>(0.0))
    };
    let diagonal = table.repeat_while(MAX_SWEEPS, goes_on, |a| each_pair(a, &|a, pair| rotated(a, pair, n)));
    let sorted = each_pair(diagonal, &|a, [p, q]| {
        let is_less = a.at(q, q).lt(a.at(p, p));
        let ordered = |[x, y]: [Val<T>; 2]| select(is_less, [y, x], [x, y]);
        a.with_pair([[p, p], [q, q]], ordered).each([n, n + n], |a, i| a.with_pair([[i, p], [i, q]], ordered))
    });
    let vector = |k: usize| (len..2 * len).map(|i| sorted.at(lit(i), lit(k))).collect();
    ((0..len).map(|k| sorted.at(lit(k), lit(k))).collect(), (0..len).map(vector).collect())
}

/// Whether an entry off the diagonal still changes an eigenvalue.
fn matters<T: Float>(a: &Table<T>, [p, q]: [Usize; 2]) -> Val<bool> {
    let scale = a.at(p, p).abs().sqrt() * a.at(q, q).abs().sqrt();
    a.at(p, q).abs().gt((scale * constant::<T>(0.25 * epsilon::<T>())).max(constant::<T>(tiny::<T>())))
        & a.at(p, q).is_finite()
}

/// Clears the entries that join `p` and `q`.
fn rotated<T: Float>(a: Table<T>, [p, q]: [Usize; 2], n: Usize) -> Table<T> {
    let (c, first, second, joint) = (constant::<T>, a.at(p, p), a.at(q, q), a.at(p, q));
    let half_gap = second * c(0.5) - first * c(0.5);
    let tan: Val<T> =
        select(matters(&a, [p, q]), joint / (half_gap + half_gap.hypot(joint).copysign(half_gap)), c(0.0));
    let cos = tan.mul_add(tan, c(1.0)).sqrt().recip();
    // Written as corrections, rotations by small angles keep the vectors' lengths.
    let (sin, half_tan) = (tan * cos, tan * cos / (cos + c(1.0)));
    let turn =
        |[x, y]: [Val<T>; 2]| [(-sin).mul_add(half_tan.mul_add(x, y), x), sin.mul_add((-half_tan).mul_add(y, x), y)];
    a.each([lit(0), n + n], |a, i| a.with_pair([[i, p], [i, q]], turn))
        .each([lit(0), n], |a, j| {
            a.with_pair([[j, p], [p, j]], |[own, _]| [own; 2]).with_pair([[j, q], [q, j]], |[own, _]| [own; 2])
        })
        .with_pair([[p, p], [q, q]], |_| [(-tan).mul_add(joint, first), tan.mul_add(joint, second)])
        .with_pair([[p, q], [q, p]], |_| [c(0.0); 2])
}
