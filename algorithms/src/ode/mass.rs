//! The constant matrix of `M y' = f(t, y)`.
//!
//! If it is singular, some sums of the equations are *constraints*, and as many directions of the state are *free*: the matrix does not see
//! them. A system has index 1 if the constraints decide the free directions (Hairer and Wanner, *Solving Ordinary Differential Equations II*,
//! chapter VI). The host finds both by Gauss-Jordan elimination.

use foldwork::{Float, Val, list, lit, val};

use super::{Field, Solver};
use crate::floats::{Vector, constant, epsilon, tiny};
use crate::lu::Matrix;
use crate::roots::{Newton, iterate};

/// For each row, the columns whose entries are not zero, with those.
struct Sparse<T>(Vec<Vec<(usize, Val<T>)>>);

impl<T: Float> Sparse<T> {
    fn new<'a>(rows: impl IntoIterator<Item = &'a [f64]>) -> Self {
        let entry = |(j, &entry): (usize, &f64)| (j, if entry == 1.0 { constant(1.0) } else { val(T::of(entry)) });
        Self(
            rows.into_iter()
                .map(|row| row.iter().enumerate().filter(|(_, entry)| **entry != 0.0).map(entry).collect())
                .collect(),
        )
    }

    fn times(&self, x: &[Val<T>]) -> Vector<T> {
        let term = |&(j, entry): &(usize, Val<T>)| if entry.as_lit().is_some() { x[j] } else { entry * x[j] };
        self.0.iter().map(|row| row.iter().map(term).reduce(|a, b| a + b).unwrap_or_else(|| constant(0.0))).collect()
    }
}

pub(super) struct Mass<T> {
    matrix: Sparse<T>,
    /// From a right-hand side to a slope that the matrix takes to it, with zeros in the `free` components.
    inverse: Sparse<T>,
    /// From a right-hand side to the constraints.
    constraints: Sparse<T>,
    /// From changes of the `free` components to those of the whole state that the matrix does not see.
    directions: Sparse<T>,
    free: Vec<usize>,
}

/// Reduces the first `n` columns of `rows`, and gives the column of each pivot. A difference within the `noise` of its terms is zero.
fn eliminate(rows: &mut [Vec<f64>], n: usize, noise: f64) -> Vec<usize> {
    let mut pivots = Vec::new();
    for column in 0..n {
        let own = pivots.len();
        let weight = |row: &[f64]| row[column].abs() / row[..n].iter().fold(0.0, |most, entry| entry.abs().max(most));
        let rivals = (own..n).filter(|&i| rows[i][column] != 0.0);
        let Some(best) = rivals.max_by(|&a, &b| weight(&rows[a]).total_cmp(&weight(&rows[b]))) else { continue };
        rows.swap(own, best);
        let top = Vec::from_iter(rows[own].iter().map(|entry| entry / rows[own][column]));
        for row in rows.iter_mut().filter(|row| row[column] != 0.0) {
            let factor = row[column];
            for (entry, above) in row.iter_mut().zip(&top) {
                *entry = Some(*entry - factor * above).filter(|rest| rest.abs() > noise * entry.abs()).unwrap_or(0.0);
            }
        }
        rows[own] = top;
        pivots.push(column);
    }
    pivots
}

impl<T: Float> Mass<T> {
    /// For a state of `n` components, or else what is wrong with the `rows`.
    pub fn new(rows: &[Vec<f64>], n: usize) -> Result<Self, String> {
        if let Some(len) = rows.iter().map(Vec::len).chain([rows.len()]).find(|&len| len != n) {
            return Err(format!("the mass matrix of {n} components must have {n} rows of {n} entries, not {len}"));
        } else if let Some(entry) = rows.iter().flatten().find(|entry| !entry.is_finite()) {
            return Err(format!("the mass matrix has the entry {entry}, but it must be finite"));
        }
        let beside_identity =
            |(i, row): (usize, &Vec<f64>)| row.iter().copied().chain((0..n).map(|j| f64::from(i == j))).collect();
        let mut reduced: Vec<Vec<f64>> = rows.iter().enumerate().map(beside_identity).collect();
        let pivots = eliminate(&mut reduced, n, 64.0 * epsilon::<T>());
        let (free, zeros) = (Vec::from_iter((0..n).filter(|c| !pivots.contains(c))), vec![0.0; n]);
        let row_of = |c: usize| pivots.binary_search(&c).ok().map(|row| &reduced[row]);
        let direction =
            |c: usize| Vec::from_iter(free.iter().map(|&j| row_of(c).map_or(f64::from(c == j), |row| -row[j])));
        Ok(Self {
            matrix: Sparse::new(rows.iter().map(Vec::as_slice)),
            inverse: Sparse::new((0..n).map(|c| row_of(c).map_or(&zeros[..], |row| &row[n..]))),
            constraints: Sparse::new(reduced[pivots.len()..].iter().map(|row| &row[n..])),
            directions: Sparse::new(Vec::from_iter((0..n).map(direction)).iter().map(Vec::as_slice)),
            free,
        })
    }

    /// Those that are not zero, with their places.
    pub fn entries(&self) -> impl Iterator<Item = ([usize; 2], Val<T>)> {
        self.matrix.0.iter().enumerate().flat_map(|(i, row)| row.iter().map(move |&(j, entry)| ([i, j], entry)))
    }

    pub fn times(&self, slope: &[Val<T>]) -> Vector<T> {
        self.matrix.times(slope)
    }

    pub fn undone(&self, values: &[Val<T>]) -> Vector<T> {
        self.inverse.times(values)
    }

    pub fn is_differential(&self, c: usize) -> bool {
        self.directions.0[c].is_empty()
    }

    fn free_part(&self, y: &[Val<T>]) -> Vector<T> {
        self.free.iter().map(|&c| y[c]).collect()
    }

    /// `y`, moved along the free directions until its free components are `own`.
    fn moved(&self, y: &[Val<T>], own: &[Val<T>]) -> Vector<T> {
        let by = self.directions.times(&Vec::from_iter(own.iter().zip(self.free_part(y)).map(|(&new, old)| new - old)));
        let component = |c: usize| match self.free.binary_search(&c) {
            Ok(k) => own[k],
            Err(_) if self.is_differential(c) => y[c],
            Err(_) => y[c] + by[c],
        };
        (0..y.len()).map(component).collect()
    }

    /// Whether the constraints decide the free directions near `y`, and the state that then meets them.
    pub fn consistent(&self, f: &Field<T>, solver: &Solver<T>, t: Val<T>, y: &[Val<T>]) -> (Val<bool>, Vector<T>) {
        if self.free.is_empty() {
            return (lit(true), y.to_vec());
        }
        let atol = if solver.atol > T::of(0.0) { solver.atol } else { T::of(tiny::<T>()) };
        let unmet = |own: &[Val<T>]| self.unmet(f, t, y, own);
        let (end, own) = iterate(&Newton::new().rtol(solver.rtol).atol(atol).damped(), self.free_part(y), &unmet, None);
        // With a singular Jacobian it takes no step, even if it starts at a root.
        (end.status.is_ok() & end.iterations.gt(lit(0)), self.moved(y, &own))
    }

    /// The slope of a consistent state. Along the free directions it keeps the constraints as they are.
    pub fn slope(&self, f: &Field<T>, t: Val<T>, y: &[Val<T>]) -> Vector<T> {
        let known = self.undone(&f.at(t, y));
        let (_, drift) =
            list::jvp(|(t, y)| self.constraints.times(&f.at(t, &y)), &(t, y.to_vec()), &(constant(1.0), known.clone()));
        let unmet = |own: &[Val<T>]| self.unmet(f, t, y, own);
        let own = Matrix::jacobian(&unmet, &self.free_part(y), &|entry| -entry).factored().solve(drift);
        self.moved(&known, &own)
    }

    /// What the constraints lack, once the free part of `y` is `own`.
    fn unmet(&self, f: &Field<T>, t: Val<T>, y: &[Val<T>], own: &[Val<T>]) -> Vector<T> {
        self.constraints.times(&f.inlined(t, &self.moved(y, own)))
    }
}
