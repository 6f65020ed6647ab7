//! A square matrix in scratch memory. Each row is cut into *strips* of a few cells, which share one index.

use foldwork::list::{self, Scratch};
use foldwork::{Float, Seq, Traced, Val, lit};

use crate::floats::{Vector, constant, is_known_zero};

pub const WIDTH: usize = 8;

pub type Usize = Val<usize>;
pub type Strip<T> = [Val<T>; WIDTH];
pub type Cells<T> = Scratch<Strip<T>>;

pub fn range(start: Usize, end: Usize) -> Seq<Usize> {
    Seq::range(start, end)
}

/// An index that is known to be within `array`. This saves its check.
pub fn within<V: Traced>(array: &Scratch<V>, index: Usize) -> Usize {
    index.min(lit(array.len() - 1))
}

/// `values` in strips, the last of which ends in zeros.
pub fn cut<T: Float>(values: &[Val<T>]) -> impl Iterator<Item = Strip<T>> {
    values.chunks(WIDTH).map(|cells| std::array::from_fn(|c| cells.get(c).copied().unwrap_or_else(|| constant(0.0))))
}

#[derive(Clone, Copy)]
pub struct Layout {
    /// The number of rows. They are filled up to whole strips, with those of the identity.
    pub len: usize,
    /// How far the band reaches from the diagonal.
    pub below: usize,
    pub above: usize,
}

impl Layout {
    pub fn full(len: usize) -> Self {
        Self { len, below: len, above: len }
    }

    /// Those of a row.
    pub fn strips(self) -> usize {
        self.len.div_ceil(WIDTH)
    }

    pub fn padded_len(self) -> usize {
        self.strips() * WIDTH
    }

    pub fn zeros<T: Float>(self, rows: usize) -> Cells<T> {
        Scratch::filled(rows * self.strips(), [constant::<T>(0.0); WIDTH])
    }

    pub fn at<T: Float>(self, cells: &Cells<T>, row: Usize, strip: Usize) -> Strip<T> {
        cells.at(within(cells, row * lit(self.strips()) + strip))
    }

    pub fn with<T: Float>(self, cells: &Cells<T>, row: Usize, strip: Usize, new: Strip<T>) -> Cells<T> {
        cells.with(within(cells, row * lit(self.strips()) + strip), new)
    }

    /// `cells` with `f` of one of them. The rest of its strip is not touched.
    pub fn changed<T: Float>(self, cells: &Cells<T>, [i, j]: [usize; 2], f: impl Fn(Val<T>) -> Val<T>) -> Cells<T> {
        let mut strip = self.at(cells, lit(i), lit(j / WIDTH));
        strip[j % WIDTH] = f(strip[j % WIDTH]);
        self.with(cells, lit(i), lit(j / WIDTH), strip)
    }

    /// The matrix with these `rows`, and its band.
    pub fn of_rows<T: Float>(rows: &[Vector<T>]) -> (Self, Cells<T>) {
        let mut layout = Self { len: rows.len(), below: 0, above: 0 };
        let mut cells = layout.zeros(layout.padded_len());
        for (i, row) in rows.iter().enumerate() {
            for (j, &entry) in row.iter().enumerate().filter(|&(_, &entry)| !is_known_zero(entry)) {
                layout.below = layout.below.max(i.saturating_sub(j));
                layout.above = layout.above.max(j.saturating_sub(i));
                cells = layout.changed(&cells, [i, j], |_| entry);
            }
        }
        (layout, cells)
    }

    /// `cells` with `f` of the row, the number and the cells of each strip.
    pub fn mapped<T: Float>(self, cells: &Cells<T>, f: impl Fn(Usize, Usize, Strip<T>) -> Strip<T>) -> Cells<T> {
        list::fold(&range(lit(0), lit(self.strips())), cells, |cells, strip| {
            self.down::<T, (), 4>(((), cells), strip, [lit(0), lit(self.padded_len())], |(), _, row, old| {
                ((), f(row, strip, old))
            })
            .1
        })
    }

    /// Replaces one `strip` of each of these `rows` in turn, and carries something along. All are loaded before any is stored, since a
    /// GPU would otherwise wait for each.
    pub fn through<T: Float, A: Traced>(
        self,
        (mut carried, cells): (A, Cells<T>),
        strip: Usize,
        rows: impl Iterator<Item = Usize>,
        f: impl Fn(A, &Cells<T>, Usize, Strip<T>) -> (A, Strip<T>),
    ) -> (A, Cells<T>) {
        let mut updates = Vec::new();
        for row in rows {
            let new;
            (carried, new) = f(carried, &cells, row, self.at(&cells, row, strip));
            updates.push((row, new));
        }
        (carried, updates.into_iter().fold(cells, |cells, (row, new)| self.with(&cells, row, strip, new)))
    }

    /// Goes [`through`](Self::through) the rows from `start` up to `end` in a loop. Both are multiples of the `GROUP` that a round takes.
    pub fn down<T: Float, A: Traced, const GROUP: usize>(
        self,
        state: (A, Cells<T>),
        strip: Usize,
        [start, end]: [Usize; 2],
        f: impl Fn(A, &Cells<T>, Usize, Strip<T>) -> (A, Strip<T>),
    ) -> (A, Cells<T>) {
        list::fold(&groups::<GROUP>(start, end), &state, |state, rows| self.through(state, strip, rows.into_iter(), &f))
    }

    /// The product with the vector `x`.
    pub fn times<T: Float>(self, cells: &Cells<T>, x: &[Val<T>]) -> Vector<T> {
        let x = cut(x).zip(0..).fold(self.zeros(1), |all, (strip, k): (_, usize)| all.with(lit(k), strip));
        let row = |sums: Scratch<Val<T>>, row: Usize| {
            let add = |sum: Val<T>, strip: Usize| {
                let pairs = self.at(cells, row, strip).into_iter().zip(x.at(within(&x, strip)));
                pairs.fold(sum, |sum, (a, x)| a.mul_add(x, sum))
            };
            sums.with(within(&sums, row), range(lit(0), lit(self.strips())).fold(constant::<T>(0.0), add))
        };
        let sums = list::fold(&range(lit(0), lit(self.len)), &Scratch::filled(self.len, constant::<T>(0.0)), row);
        (0..self.len).map(|i| sums.at(lit(i))).collect()
    }
}

/// The numbers from `start` up to `end`, which are multiples of a power of two, that many at a time.
pub fn groups<const GROUP: usize>(start: Usize, end: Usize) -> Seq<[Usize; GROUP]> {
    let shift = lit(GROUP.ilog2());
    range(start >> shift, end >> shift)
        .map::<[Usize; GROUP], _>(|group| std::array::from_fn(|k| (group << shift) + lit(k)))
}
