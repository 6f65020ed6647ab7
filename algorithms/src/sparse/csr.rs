//! Sparse matrices on the host.

use foldwork::{Error, Result};

/// A sparse matrix on the host, in compressed rows of `f64`. [`upload`](Self::upload) puts it on a device.
///
/// It is always well formed: the columns of each row are in order, without repeats, and every value is finite.
#[derive(Clone, Debug, PartialEq)]
pub struct Csr {
    width: usize,
    /// Where each row starts, and then the number of entries.
    offsets: Vec<usize>,
    columns: Vec<u32>,
    values: Vec<f64>,
}

impl Csr {
    /// The matrix of this shape that has each `(row, column, value)`, counting from 0. Values in one place are added.
    #[track_caller]
    pub fn from_triplets<V: Into<f64>>(
        shape: [usize; 2],
        triplets: impl IntoIterator<Item = (usize, usize, V)>,
    ) -> Result<Self> {
        match Self::assembled(shape, triplets) {
            Ok(matrix) => Ok(matrix),
            Err(cause) => Err(Error::invalid_argument(cause)),
        }
    }

    /// [`from_triplets`](Self::from_triplets), or the bare cause of its error.
    pub(super) fn assembled<V: Into<f64>>(
        shape: [usize; 2],
        triplets: impl IntoIterator<Item = (usize, usize, V)>,
    ) -> Result<Self, String> {
        let mut ends = Vec::new();
        if shape.iter().any(|&len| len >= u32::MAX as usize) || ends.try_reserve_exact(shape[0] + 1).is_err() {
            return Err(format!("a sparse matrix of shape {shape:?} is too large"));
        }
        ends.resize(shape[0] + 1, 0);
        let mut entries = Vec::new();
        for (row, column, value) in triplets {
            if row >= shape[0] || column >= shape[1] {
                return Err(format!("the entry at [{row}, {column}] lies outside a sparse matrix of shape {shape:?}"));
            }
            entries.push((row as u32, column as u32, value.into()));
        }
        entries.sort_by_key(|&(row, column, _)| (row, column));
        entries.dedup_by(|later, kept| ((later.0, later.1) == (kept.0, kept.1)).then(|| kept.2 += later.2).is_some());
        if let Some((row, column, value)) = entries.iter().find(|entry| !entry.2.is_finite()) {
            return Err(format!("the entry at [{row}, {column}] of a sparse matrix is {value}, but it must be finite"));
        }
        entries.iter().for_each(|entry| ends[entry.0 as usize + 1] += 1);
        (0..shape[0]).for_each(|row| ends[row + 1] += ends[row]);
        let (columns, values) = entries.into_iter().map(|(_, column, value)| (column, value)).unzip();
        Ok(Self { width: shape[1], offsets: ends, columns, values })
    }

    /// The matrix whose row `i` has the `columns` and `values` from `offsets[i]` up to `offsets[i + 1]`, in any order.
    #[track_caller]
    pub fn from_parts<V: Into<f64> + Copy>(
        shape: [usize; 2],
        offsets: &[usize],
        columns: &[usize],
        values: &[V],
    ) -> Result<Self> {
        let mistake = if offsets.len().checked_sub(1) != Some(shape[0]) {
            format!("its {} rows need one offset more than that, but there are {}", shape[0], offsets.len())
        } else if columns.len() != values.len() {
            format!("it has {} columns for {} values", columns.len(), values.len())
        } else if let Some(row) = (0..shape[0]).find(|&row| offsets[row] > offsets[row + 1]) {
            format!("its offsets fall from {} to {} at row {row}", offsets[row], offsets[row + 1])
        } else if [offsets[0], offsets[shape[0]]] != [0, values.len()] {
            format!("its offsets run from {} to {}, not from 0 to {}", offsets[0], offsets[shape[0]], values.len())
        } else {
            let row = |row: usize| (offsets[row]..offsets[row + 1]).map(move |k| (row, columns[k], values[k]));
            return Self::from_triplets(shape, (0..shape[0]).flat_map(row));
        };
        Err(Error::invalid_argument(format!("the sparse matrix is malformed: {mistake}")))
    }

    /// The matrix for whose every row `fill` lists some columns and values. Those in one column are added.
    pub(super) fn from_rows(
        [height, width]: [usize; 2],
        mut fill: impl FnMut(usize, &mut dyn FnMut(u32, f64)),
    ) -> Self {
        let mut matrix = Self { width, offsets: vec![0], columns: Vec::new(), values: Vec::new() };
        let mut sums: Vec<Option<f64>> = vec![None; width];
        for row in 0..height {
            fill(row, &mut |column, value| match &mut sums[column as usize] {
                Some(sum) => *sum += value,
                empty => {
                    *empty = Some(value);
                    matrix.columns.push(column);
                }
            });
            let columns = &mut matrix.columns[matrix.offsets[row]..];
            columns.sort_unstable();
            matrix.values.extend(columns.iter().filter_map(|&column| sums[column as usize].take()));
            matrix.offsets.push(matrix.columns.len());
        }
        matrix
    }

    /// The numbers of rows and columns.
    pub fn shape(&self) -> [usize; 2] {
        [self.offsets.len() - 1, self.width]
    }

    /// Each `(row, column, value)` that is stored, in row-major order.
    pub fn triplets(&self) -> impl Iterator<Item = (usize, usize, f64)> {
        (0..self.shape()[0]).flat_map(|row| self.row(row).map(move |(column, value)| (row, column as usize, value)))
    }

    pub(super) fn row(&self, row: usize) -> impl ExactSizeIterator<Item = (u32, f64)> + Clone {
        (self.offsets[row]..self.offsets[row + 1]).map(|k| (self.columns[k], self.values[k]))
    }

    /// The column of each entry of `row`, and its number among all the [`values`](Self::values).
    pub(super) fn numbered_row(&self, row: usize) -> impl ExactSizeIterator<Item = (u32, usize)> + Clone {
        (self.offsets[row]..self.offsets[row + 1]).map(|k| (self.columns[k], k))
    }

    pub(super) fn values(&self) -> &[f64] {
        &self.values
    }

    /// The value that is stored in this place, if one is.
    pub(super) fn stored(&self, row: usize, column: usize) -> Option<f64> {
        let start = self.offsets[row];
        let position = self.columns[start..self.offsets[row + 1]].binary_search(&(column as u32)).ok()?;
        Some(self.values[start + position])
    }

    pub(super) fn at(&self, row: usize, column: usize) -> f64 {
        self.stored(row, column).unwrap_or(0.0)
    }

    pub(super) fn reciprocals_of_diagonal(&self) -> impl Iterator<Item = f64> {
        (0..self.shape()[0]).map(|row| self.at(row, row).recip())
    }

    /// The reciprocals of the diagonal, for the preconditioner of this `name`.
    #[track_caller]
    pub(super) fn inverse_diagonal(&self, name: &str) -> Result<Vec<f64>> {
        let shape = self.shape();
        if shape[0] != shape[1] {
            return Err(Error::invalid_argument(format!("{name} needs a square matrix, not one of shape {shape:?}")));
        }
        let inverse: Vec<f64> = self.reciprocals_of_diagonal().collect();
        match inverse.iter().position(|inverse| !inverse.is_finite()) {
            Some(row) => {
                Err(Error::invalid_argument(format!("{name} divides by the diagonal, which is zero in row {row}")))
            }
            None => Ok(inverse),
        }
    }

    pub(super) fn transpose(&self) -> Self {
        let mut offsets = vec![0; self.width + 1];
        self.columns.iter().for_each(|&column| offsets[column as usize + 1] += 1);
        (0..self.width).for_each(|column| offsets[column + 1] += offsets[column]);
        let (mut next, mut columns, mut values) = (offsets.clone(), self.columns.clone(), self.values.clone());
        for (row, column, value) in self.triplets() {
            (columns[next[column]], values[next[column]]) = (row as u32, value);
            next[column] += 1;
        }
        Self { width: self.shape()[0], offsets, columns, values }
    }

    /// The matrix that has `combine(a_ij, a_ji)` wherever this square one stores either.
    pub(super) fn with_mirror(&self, combine: impl Fn(f64, f64) -> f64) -> Self {
        let mirror = self.transpose();
        Self::from_rows(self.shape(), |i, add| {
            self.row(i).for_each(|(j, value)| add(j, combine(value, mirror.at(i, j as usize))));
            let unmatched = mirror.row(i).filter(|&(j, _)| self.stored(i, j as usize).is_none());
            unmatched.for_each(|(j, value)| add(j, combine(0.0, value)));
        })
    }

    pub(super) fn times(&self, right: &Self) -> Self {
        Self::from_rows([self.shape()[0], right.width], |row, add| {
            for (k, factor) in self.row(row) {
                right.row(k as usize).for_each(|(column, value)| add(column, factor * value));
            }
        })
    }
}
