//! A linear least-squares problem, reduced by Givens rotations as its equations come. That stores none of them, and does not square
//! their condition.

use foldwork::{Float, Val, select};

use crate::floats::{Vector, constant, is_known_zero};

/// The rows of an upper triangular matrix from the diagonal on, each followed by its right-hand side.
#[derive(Clone)]
pub struct Triangle<T>(pub Vec<Vector<T>>);

pub fn length<T: Float>(vector: impl IntoIterator<Item = Val<T>>) -> Val<T> {
    vector
        .into_iter()
        .fold(constant::<T>(0.0), |length, x| if is_known_zero(length) { x.abs() } else { length.hypot(x) })
}

impl<T: Float> Triangle<T> {
    /// With no equations yet.
    pub fn empty(unknowns: usize) -> Self {
        Self((0..unknowns).map(|row| vec![constant(0.0); unknowns + 1 - row]).collect())
    }

    /// With one more `equation`: its factors, and then its right-hand side.
    pub fn with(mut self, mut equation: Vector<T>) -> Self {
        for row in &mut self.0 {
            let first = equation.remove(0);
            if is_known_zero(first) {
                continue;
            }
            let (diagonal, zero) = (row[0].hypot(first), constant::<T>(0.0));
            let turned = [row[0] / diagonal, first / diagonal];
            let [cos, sin]: [Val<T>; 2] = select(diagonal.eq(zero), [constant::<T>(1.0), zero], turned);
            row[0] = diagonal;
            for (own, other) in row[1..].iter_mut().zip(&mut equation) {
                (*own, *other) = (cos.mul_add(*own, sin * *other), cos.mul_add(*other, -sin * *own));
            }
        }
        self
    }

    /// With an equation for each unknown, that `weight` times it is zero.
    pub fn damped(self, weight: Val<T>) -> Self {
        let n = self.0.len();
        (0..n).fold(self, |all, j| all.with((0..=n).map(|k| if k == j { weight } else { constant(0.0) }).collect()))
    }

    /// For unknowns that are multiplied by `scales`.
    pub fn scaled(mut self, scales: &[Val<T>]) -> Self {
        for (i, row) in self.0.iter_mut().enumerate() {
            row.iter_mut().zip(&scales[i..]).for_each(|(entry, &scale)| *entry /= scale);
        }
        self
    }

    pub fn sides(&self) -> Vector<T> {
        self.0.iter().map(|row| row[row.len() - 1]).collect()
    }

    pub fn column_lengths(&self) -> Vector<T> {
        (0..self.0.len()).map(|j| length((0..=j).map(|i| self.0[i][j - i]))).collect()
    }

    pub fn times(&self, x: &[Val<T>]) -> Vector<T> {
        let entry = |(i, row): (usize, &Vector<T>)| row.iter().zip(&x[i..]).map(|(&a, &x)| a * x).sum::<Val<T>>();
        self.0.iter().enumerate().map(entry).collect()
    }

    pub fn solution(&self) -> Vector<T> {
        let mut x = self.sides();
        for (i, row) in self.0.iter().enumerate().rev() {
            x[i] = (i + 1..x.len()).fold(x[i], |rest, j| (-row[j - i]).mul_add(x[j], rest)) / row[0];
        }
        x
    }

    /// The length of the `x` that the transposed matrix takes to `sides`.
    pub fn transposed_length(&self, mut x: Vector<T>) -> Val<T> {
        for j in 0..x.len() {
            x[j] = (0..j).fold(x[j], |rest, i| (-self.0[i][j - i]).mul_add(x[i], rest)) / self.0[j][0];
        }
        length(x)
    }
}
