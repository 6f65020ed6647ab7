//! The slopes of a not-a-knot spline, which solve a tridiagonal system. That depends on the knots alone, so it is eliminated once.

use foldwork::{Array, Float, Result, Val, lit, zip};

use crate::units::unit_of;

/// The equation of one knot's slope, once the slope before it has been eliminated.
#[derive(Clone, Copy, Debug)]
struct Row {
    /// What it has taken of the equation before.
    factor: f64,
    own: f64,
    next: f64,
    /// Its right-hand side has these multiples of the slopes of two [chords](Spline::chords).
    weights: [f64; 2],
}

#[derive(Debug)]
pub struct Spline {
    /// The lengths of the intervals. The fit divides by their squares, so they are in a unit of their own size.
    widths: Vec<f64>,
    rows: Vec<Row>,
}

impl Spline {
    pub fn new(lengths: &[f64]) -> Self {
        let [shortest, longest] = [f64::min, f64::max].map(|pick| lengths.iter().copied().fold(lengths[0], pick));
        let unit = unit_of(shortest.sqrt() * longest.sqrt());
        let (n, widths) = (lengths.len(), Vec::from_iter(lengths.iter().map(|length| length / unit)));
        // At either end, two intervals share one cubic. The first of these lengths is the outer one.
        let at_end = |a: f64, b: f64| [(3.0 * a + 2.0 * b) / (a + b) * b, a / (a + b) * a];
        let row = |k: usize| {
            let [a, b] = Self::chords(k, n).map(|chord| widths[chord]);
            let ([factor, own, next], weights) = match k {
                // A line, or a parabola.
                _ if n <= 2 => {
                    let share = [-a, a, a + 2.0 * b][k] / (a + b);
                    ([0.0, 1.0, 0.0], if n == 1 { [1.0, 0.0] } else { [1.0 - share, share] })
                }
                0 => ([0.0, b, a + b], at_end(a, b)),
                _ if k == n => ([a + b, a, 0.0], [at_end(b, a)[1], at_end(b, a)[0]]),
                _ => ([b, 2.0 * (a + b), a], [3.0 * b, 3.0 * a]),
            };
            Row { factor, own, next, weights }
        };
        let mut rows = Vec::from_iter((0..=n).map(row));
        for k in 1..=n {
            rows[k].factor /= rows[k - 1].own;
            rows[k].own -= rows[k].factor * rows[k - 1].next;
        }
        Self { widths, rows }
    }

    /// The two of `n` intervals that are nearest to the knot `k`.
    fn chords(k: usize, n: usize) -> [usize; 2] {
        let second = k.max(1).min(n - 1);
        [second.saturating_sub(1), second]
    }

    /// For each interval, the slopes at its ends by the fraction of it, if the intervals have these `rises`.
    pub fn slopes(&self, rises: &[f64]) -> Vec<[f64; 2]> {
        let (n, mut last, mut slopes) = (rises.len(), 0.0, Vec::new());
        for (k, Row { factor, weights, .. }) in self.rows.iter().enumerate() {
            let [a, b] = Self::chords(k, n).map(|chord| rises[chord] / self.widths[chord]);
            last = weights[0] * a + weights[1] * b - factor * last;
            slopes.push(last);
        }
        for (slope, Row { own, next, .. }) in slopes.iter_mut().zip(&self.rows).rev() {
            last = (*slope - next * last) / own;
            *slope = last;
        }
        (0..n).map(|k| [k, k + 1].map(|knot| slopes[knot] * self.widths[k])).collect()
    }

    /// The same, by a scan of affine maps in each direction.
    #[track_caller]
    pub fn slopes_on_device<T: Float>(&self, rises: &Array<T>) -> Result<Array<[T; 2]>> {
        let (dev, n) = (rises.device(), rises.len());
        let numbers =
            |row: &Row| [-row.factor, row.weights[0], row.weights[1], -row.next / row.own, row.own].map(T::of);
        let rows = dev.array_from_vec(self.rows.iter().map(numbers).collect())?;
        let widths = dev.array_from_vec(self.widths.iter().copied().map(T::of).collect())?;
        let recurrence = |maps: Array<[T; 2]>| {
            let composed = |[a, b]: [Val<T>; 2], [c, d]: [Val<T>; 2]| [a * c, b.mul_add(c, d)];
            maps.scan([1.0, 0.0].map(T::of), composed).map(|[_, value]| value)
        };
        let chords = rises / &widths;
        let sides = recurrence(rows.enumerate().map(|(k, [factor, a, b, ..])| {
            let second = k.max(lit(1)).min(n - 1);
            [factor, a * chords.at(second.max(lit(1)) - lit(1)) + b * chords.at(second)]
        }));
        let slopes =
            recurrence(zip(rows, sides).map(|([.., next, own], side)| [next, side / own]).reverse(0)).reverse(0);
        Ok(zip(widths, zip(slopes.slice(..n), slopes.slice(1..))).map(|(width, (from, to))| [from * width, to * width]))
    }
}
