//! A matrix that an algorithm works on in loops. A small one stays in registers, and its loops are written out. A larger one lies in
//! scratch memory, so its loops are traced once.

use foldwork::list::{self, Scratch};
use foldwork::{Float, Seq, Val, lit};

use crate::floats::{Vector, constant};

pub type Usize = Val<usize>;

/// Work of up to this many steps is written out.
const UNROLLED_STEPS: usize = 512;

#[derive(Clone)]
enum Cells<T> {
    Listed(Vector<T>),
    Stored(Scratch<Val<T>>),
}

#[derive(Clone)]
pub struct Table<T> {
    width: usize,
    cells: Cells<T>,
}

fn known(index: Usize) -> usize {
    index.as_lit().expect("the loops are written out")
}

impl<T: Float> Table<T> {
    /// With these `rows`, for an algorithm of about this many `steps`. Tables that one loop reads must be given the same.
    pub fn new(rows: &[Vector<T>], steps: usize) -> Self {
        let (width, cells) = (rows.first().map_or(0, Vec::len), rows.concat());
        if steps <= UNROLLED_STEPS {
            return Self { width, cells: Cells::Listed(cells) };
        }
        let zeros = Scratch::filled(cells.len(), constant::<T>(0.0));
        Self {
            width,
            cells: Cells::Stored(cells.into_iter().enumerate().fold(zeros, |all, (k, cell)| all.with(lit(k), cell))),
        }
    }

    pub fn at(&self, i: Usize, j: Usize) -> Val<T> {
        match &self.cells {
            Cells::Listed(cells) => cells[known(i) * self.width + known(j)],
            Cells::Stored(cells) => cells.at(i * lit(self.width) + j),
        }
    }

    pub fn with(mut self, i: Usize, j: Usize, value: Val<T>) -> Self {
        match &mut self.cells {
            Cells::Listed(cells) => cells[known(i) * self.width + known(j)] = value,
            Cells::Stored(cells) => *cells = cells.with(i * lit(self.width) + j, value),
        }
        self
    }

    /// With `f` of the cells at two `places`.
    pub fn with_pair(self, places: [[Usize; 2]; 2], f: impl Fn([Val<T>; 2]) -> [Val<T>; 2]) -> Self {
        let new = f(places.map(|[i, j]| self.at(i, j)));
        places.into_iter().zip(new).fold(self, |table, ([i, j], value)| table.with(i, j, value))
    }

    pub fn row(&self, i: usize) -> Vector<T> {
        (0..self.width).map(|j| self.at(lit(i), lit(j))).collect()
    }

    /// Applies `step` for each number from `start` up to `end`.
    pub fn each(self, [start, end]: [Usize; 2], step: impl Fn(Self, Usize) -> Self) -> Self {
        let Self { width, cells: Cells::Stored(cells) } = self else {
            return (known(start)..known(end)).fold(self, |table, k| step(table, lit(k)));
        };
        let step = |cells, k| step(Self { width, cells: Cells::Stored(cells) }, k).stored();
        Self { width, cells: Cells::Stored(list::fold(&Seq::<Usize>::range(start, end), &cells, step)) }
    }

    /// The sum of `term` for each number from `start` up to `end`.
    pub fn sum(&self, [start, end]: [Usize; 2], term: impl Fn(Usize) -> Val<T>) -> Val<T> {
        match self.cells {
            Cells::Listed(_) => {
                (known(start)..known(end)).map(lit).map(term).reduce(|a, b| a + b).unwrap_or_else(|| constant(0.0))
            }
            Cells::Stored(_) => {
                Seq::<Usize>::range(start, end).fold(constant::<T>(0.0), |sum: Val<T>, k| sum + term(k))
            }
        }
    }

    /// [`list::repeat_while`], which is never written out.
    pub fn repeat_while(self, limit: usize, goes_on: impl Fn(&Self) -> Val<bool>, step: impl Fn(Self) -> Self) -> Self {
        let (listed, stored) = (
            |cells| Self { cells: Cells::Listed(cells), ..self },
            |cells| Self { cells: Cells::Stored(cells), ..self },
        );
        match &self.cells {
            Cells::Listed(cells) => listed(list::repeat_while(
                cells,
                limit,
                |cells| goes_on(&listed(cells.clone())),
                |cells| step(listed(cells)).listed(),
            )),
            Cells::Stored(cells) => stored(list::repeat_while(
                cells,
                limit,
                |cells| goes_on(&stored(cells.clone())),
                |cells| step(stored(cells)).stored(),
            )),
        }
    }

    fn listed(self) -> Vector<T> {
        let Cells::Listed(cells) = self.cells else { unreachable!("a table stays where it is") };
        cells
    }

    fn stored(self) -> Scratch<Val<T>> {
        let Cells::Stored(cells) = self.cells else { unreachable!("a table stays where it is") };
        cells
    }
}
