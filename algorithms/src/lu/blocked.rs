//! Elimination in loops over scratch memory, whose code does not grow with the matrix.
//!
//! It goes a *panel* at a time, which is a strip of each row from the diagonal down. The panel is factored, and then taken from the rest
//! of the band, so each cell there is loaded once for several columns (Golub and Van Loan, *Matrix Computations*, chapter 3). As in
//! band solvers, rows are not swapped in earlier panels.

use foldwork::extend::Subroutine;
use foldwork::list::{self, Scratch};
use foldwork::{Float, Val, lit, select};

use super::less;
use super::strips::{Cells, Layout, Strip, Usize, WIDTH, groups, range, within};
use crate::floats::{Vector, constant};

/// The rows that a round of a light loop takes.
const GROUP: usize = 4;

/// The multipliers below the diagonal, the reciprocals of the pivots on it, and the upper triangle above. With them comes the row that
/// each was swapped with.
type Factors<T> = (Cells<T>, Scratch<Val<u32>>);
/// A matrix, and its factors. Only the first has a derivative.
type System<T> = ((Cells<T>, Cells<T>), Scratch<Val<u32>>);
/// The greatest magnitude in a column so far, and its row.
type Pivot<T> = (Val<T>, Usize);

/// The solver of one matrix.
pub type Blocked<T> = Subroutine<Vector<T>, Vector<T>>;

pub fn solver<T: Float>(layout: Layout, cells: Cells<T>) -> Blocked<T> {
    let padding = layout.len..layout.padded_len();
    let cells = padding.fold(cells, |cells, i| layout.changed(&cells, [i, i], |_| constant(1.0)));
    let (factors, swaps) = held_factors(layout, &cells);
    let system = ((cells, factors), swaps);
    Subroutine::new(&vec![constant(0.0); layout.len], |b| solution(layout, &(system.clone(), b)))
}

/// The factors, with no derivative.
fn held_factors<T: Float>(layout: Layout, cells: &Cells<T>) -> Factors<T> {
    let factored = |cells| {
        let start = (cells, Scratch::filled(layout.padded_len(), lit(0u32)));
        list::fold(&range(lit(0), lit(layout.strips())), &start, |factors, panel| {
            Panel::new(layout, panel).eliminated(factors)
        })
    };
    let rule = move |cells: Cells<T>, _| {
        let none = (layout.zeros(layout.padded_len()), Scratch::filled(layout.padded_len(), lit(0u32)));
        (held_factors(layout, &cells), none)
    };
    list::custom_jvp(factored, rule, cells)
}

/// The `x` for which `A x = b`. Its tangent solves `A dx = db - dA x`, with the same factors.
fn solution<T: Float>(layout: Layout, problem: &(System<T>, Vector<T>)) -> Vector<T> {
    let solved = |(((_, factors), swaps), b): (System<T>, Vector<T>)| {
        let zeros = Scratch::filled(layout.padded_len(), constant::<T>(0.0));
        let b = b.into_iter().enumerate().fold(zeros, |all, (i, b)| all.with(lit(i), b));
        let (panels, last) = (range(lit(0), lit(layout.strips())), lit(layout.strips() - 1));
        let y = list::fold(&panels, &b, |b, panel| Panel::new(layout, panel).forwards(&factors, &swaps, b));
        let x = list::fold(&panels, &y, |y, panel| Panel::new(layout, last - panel).backwards(&factors, y));
        (0..layout.len).map(|i| x.at(lit(i))).collect()
    };
    let rule = move |problem: (System<T>, Vector<T>), (((change, _), _), by): (System<T>, Vector<T>)| {
        let x = solution(layout, &problem);
        let side = by.into_iter().zip(layout.times(&change, &x)).map(|(by, lost)| by - lost).collect();
        (x, solution(layout, &(problem.0, side)))
    };
    list::custom_jvp(solved, rule, problem)
}

/// `sum` less the products of `a` and `b`. The first are negated, so they should be those that several sums share.
fn less_all<T: Float>(sum: Val<T>, a: &[Val<T>], b: impl IntoIterator<Item = Val<T>>) -> Val<T> {
    a.iter().zip(b).fold(sum, |sum, (&a, b)| less(sum, a, b))
}

type Side<T> = Scratch<Val<T>>;

fn loaded<T: Float, const N: usize>(side: &Side<T>, rows: [Usize; N]) -> [Val<T>; N] {
    rows.map(|row| side.at(within(side, row)))
}

fn stored<T: Float, const N: usize>(side: Side<T>, rows: [Usize; N], values: [Val<T>; N]) -> Side<T> {
    rows.into_iter().zip(values).fold(side, |side, (row, value)| side.with(within(&side, row), value))
}

#[derive(Clone, Copy)]
struct Panel {
    layout: Layout,
    strip: Usize,
    /// The rows of its block on the diagonal.
    rows: [Usize; WIDTH],
    /// The band below that block, and the strips to its right. Swaps make the band wider there.
    below: [Usize; 2],
    right: [Usize; 2],
}

impl Panel {
    fn new(layout: Layout, strip: Usize) -> Self {
        let (first, next) = (strip * lit(WIDTH), strip + lit(1));
        let start = next * lit(WIDTH);
        let end = (start + lit(layout.below.next_multiple_of(GROUP))).min(lit(layout.padded_len()));
        let last = (next + lit((layout.below + layout.above).div_ceil(WIDTH))).min(lit(layout.strips()));
        Self { layout, strip, rows: std::array::from_fn(|c| first + lit(c)), below: [start, end], right: [next, last] }
    }

    fn block<T: Float>(self, cells: &Cells<T>, strip: Usize) -> [Strip<T>; WIDTH] {
        self.rows.map(|row| self.layout.at(cells, row, strip))
    }

    /// Replaces the panel's rows from its `first` on by `f` of them, and finds the pivot of column `first` among those.
    fn searched<T: Float>(
        self,
        cells: Cells<T>,
        first: usize,
        f: impl Fn(Strip<T>) -> Strip<T>,
    ) -> (Pivot<T>, Cells<T>) {
        let each = |best: Pivot<T>, _: &Cells<T>, row: Usize, old: Strip<T>| {
            let new = f(old);
            let size = new[first % WIDTH].abs();
            (select(size.gt(best.0), (size, row), best), new)
        };
        let (grouped, none) = (first.next_multiple_of(GROUP), (constant::<T>(0.0), self.rows[0] + lit(first)));
        let state = self.layout.through((none, cells), self.strip, self.rows[first..grouped].iter().copied(), each);
        self.layout.down::<T, _, GROUP>(state, self.strip, [self.rows[0] + lit(grouped), self.below[1]], each)
    }

    fn swapped<T: Float>(self, cells: &Cells<T>, rows: [Usize; 2]) -> Cells<T> {
        let swap = |cells: Cells<T>, strip: Usize| {
            let [a, b] = rows.map(|row| self.layout.at(&cells, row, strip));
            self.layout.with(&self.layout.with(&cells, rows[0], strip, b), rows[1], strip, a)
        };
        list::cond(rows[0].ne(rows[1]), || list::fold(&range(self.strip, self.right[1]), cells, swap), || cells.clone())
    }

    fn eliminated<T: Float>(self, (cells, mut swaps): Factors<T>) -> Factors<T> {
        let ((_, mut pivot), mut cells) = self.searched(cells, 0, |strip| strip);
        for (c, row) in self.rows.into_iter().enumerate() {
            swaps = swaps.with(within(&swaps, row), pivot.cast::<u32>());
            cells = self.swapped(&cells, [row, pivot]);
            let mut top = self.layout.at(&cells, row, self.strip);
            top[c] = top[c].recip();
            let reduced = |mut strip: Strip<T>| {
                strip[c] *= top[c];
                (c + 1..WIDTH).for_each(|j| strip[j] = less(strip[j], strip[c], top[j]));
                strip
            };
            ((_, pivot), cells) = self.searched(self.layout.with(&cells, row, self.strip, top), c + 1, reduced);
        }
        (list::fold(&range(self.right[0], self.right[1]), &cells, |cells, strip| self.taken_from(cells, strip)), swaps)
    }

    /// Does to a `strip` on the right what has been done to the panel.
    fn taken_from<T: Float>(self, cells: Cells<T>, strip: Usize) -> Cells<T> {
        let reduced = |old: Strip<T>, factors: &[Val<T>], upper: &[Strip<T>]| {
            std::array::from_fn(|j| less_all(old[j], factors, upper.iter().map(|above| above[j])))
        };
        let (lower, mut upper) = (self.block(&cells, self.strip), self.block(&cells, strip));
        (1..WIDTH).for_each(|c| upper[c] = reduced(upper[c], &lower[c][..c], &upper));
        let cells =
            self.rows.into_iter().zip(upper).fold(cells, |cells, (row, new)| self.layout.with(&cells, row, strip, new));
        let each = |(), cells: &Cells<T>, row, old| ((), reduced(old, &self.layout.at(cells, row, self.strip), &upper));
        // The upper block takes half of a GPU's registers.
        self.layout.down::<T, (), 2>(((), cells), strip, self.below, each).1
    }

    /// Does the same to a right-hand side.
    fn forwards<T: Float>(self, factors: &Cells<T>, swaps: &Scratch<Val<u32>>, mut b: Side<T>) -> Side<T> {
        for rows in self.rows.map(|row| [row, swaps.at(within(swaps, row)).cast()]) {
            let [own, other] = loaded(&b, rows);
            b = stored(b, rows, [other, own]);
        }
        let (lower, mut y) = (self.block(factors, self.strip), loaded(&b, self.rows));
        (1..WIDTH).for_each(|c| y[c] = less_all(y[c], &y[..c], lower[c]));
        list::fold(&groups::<GROUP>(self.below[0], self.below[1]), &stored(b, self.rows, y), |b, rows| {
            let old = loaded(&b, rows);
            stored(b, rows, std::array::from_fn(|k| less_all(old[k], &y, self.layout.at(factors, rows[k], self.strip))))
        })
    }

    /// Solves for the panel's own unknowns, once the later ones are known.
    fn backwards<T: Float>(self, factors: &Cells<T>, y: Side<T>) -> Side<T> {
        let without = |rest: Strip<T>, strip: Usize| -> Strip<T> {
            let known: Strip<T> = loaded(&y, std::array::from_fn(|c| strip * lit(WIDTH) + lit(c)));
            let upper = self.block(factors, strip);
            std::array::from_fn(|c| less_all(rest[c], &known, upper[c]))
        };
        let mut x = range(self.right[0], self.right[1]).fold(loaded(&y, self.rows), without);
        for (c, upper) in self.block(factors, self.strip).into_iter().enumerate().rev() {
            x[c] = less_all(x[c], &x[c + 1..], upper[c + 1..].iter().copied()) * upper[c];
        }
        stored(y, self.rows, x)
    }
}
