//! Piecewise polynomials of one variable.

use std::sync::Arc;

use foldwork::{Array, Device, Error, Float, IntoVal, Real, Result, Seq, Val, lit, select, zip};

use super::held;
use super::spline::Spline;
use crate::floats::{constant, to_f64};

/// A function of one variable through given points, which need not be evenly spaced. Beyond its ends it keeps their values.
///
/// ```
/// # use foldwork::interpolate::Table;
/// let dev = foldwork::device::best()?;
/// let (xs, ys) = ([0.0, 1.0, 2.0, 4.0], [0.0, 1.0, 8.0, 64.0]);
/// let (lines, spline) = (Table::linear(&dev, &xs, &ys)?, Table::cubic(&dev, &xs, &ys)?);
/// let (straight, curved) = dev.full([], 3.0).map(|x| (lines.at(x), spline.at(x))).get()?;
/// assert!(straight == 36.0 && (curved - 27.0f64).abs() < 1e-12);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Table<T> {
    ends: [T; 2],
    knots: Array<T>,
    /// For each knot, the reciprocal of its interval's length, and a polynomial in the fraction of that interval, lowest
    /// power first. The last knot has one too, so that every knot gives exactly its value.
    pieces: Array<(T, [T; 4])>,
    /// A table of straight lines has none.
    spline: Option<Arc<Spline>>,
}

/// The polynomial of a piece that has this `rise`, and these slopes at its ends, but for its first term. The last knot's piece goes on
/// from the end of the interval before it.
fn powers<R: Real>(rise: R, [from, to]: [R; 2]) -> [[R; 3]; 2] {
    let (square, cube) = (R::of(3.0) * rise - R::of(2.0) * from - to, from + to - R::of(2.0) * rise);
    [[from, square, cube], [to, square + R::of(3.0) * cube, cube]]
}

impl<T: Float> Table<T> {
    /// Straight lines between the points. `xs` must rise, and there must be two or more.
    #[track_caller]
    pub fn linear(dev: &Device, xs: &[T], ys: &[T]) -> Result<Self> {
        Self::new(dev, xs, ys, 1)
    }

    /// The cubic spline with not-a-knot ends, whose error falls as the fourth power of the spacing.
    #[track_caller]
    pub fn cubic(dev: &Device, xs: &[T], ys: &[T]) -> Result<Self> {
        Self::new(dev, xs, ys, 3)
    }

    #[track_caller]
    fn new(dev: &Device, xs: &[T], ys: &[T], degree: usize) -> Result<Self> {
        let n = xs.len().saturating_sub(1);
        let mistake = if xs.len() != ys.len() || n == 0 {
            Some(format!("it needs two or more xs and as many ys, not {} and {}", xs.len(), ys.len()))
        } else if let Some(k) = (0..=n).find(|&k| !(xs[k].is_finite() && ys[k].is_finite())) {
            Some(format!("point {k} is ({:?}, {:?}), which is not finite", xs[k], ys[k]))
        } else {
            let falls = (0..n).find(|&k| xs[k] >= xs[k + 1]);
            falls.map(|k| format!("its xs must rise, but go from {:?} to {:?} at point {k}", xs[k], xs[k + 1]))
        };
        if let Some(mistake) = mistake {
            return Err(Error::invalid_argument(format!("the table is malformed: {mistake}")));
        }
        let [lengths, rises] = [xs, ys].map(|all| Vec::from_iter((0..n).map(|k| to_f64(all[k + 1]) - to_f64(all[k]))));
        let spline = (degree == 3).then(|| Arc::new(Spline::new(&lengths)));
        let slopes = spline.as_ref().map(|spline| spline.slopes(&rises));
        let piece = |k: usize| {
            let (length, rise) = (lengths[k.min(n - 1)], rises[k.min(n - 1)]);
            let cubic = |slopes: &Vec<[f64; 2]>| powers(rise, slopes[k.min(n - 1)])[usize::from(k == n)];
            let [first, square, cube] = slopes.as_ref().map_or([rise, 0.0, 0.0], cubic).map(T::of);
            (T::of(length.recip()), [ys[k], first, square, cube])
        };
        let pieces: Vec<(T, [T; 4])> = (0..=n).map(piece).collect();
        let is_sound =
            |(scale, powers): &(T, [T; 4])| *scale > T::of(0.0) && powers.iter().chain([scale]).all(|x| x.is_finite());
        if let Some(k) = pieces.iter().position(|piece| !is_sound(piece)) {
            return Err(Error::invalid_argument(format!("the table's steps overflow the float type at point {k}")));
        }
        Ok(Self { ends: [xs[0], xs[n]], knots: dev.array(xs)?, pieces: dev.array(&pieces)?, spline })
    }

    /// The table through other `ys` at the same xs. They stay on the device, so it is lazy and has derivatives by them.
    ///
    /// ```
    /// # use foldwork::{interpolate::Table, prelude::*};
    /// let dev = foldwork::device::best()?;
    /// let grid = Table::linear(&dev, &[0.0, 1.0, 3.0], &[0.0; 3])?;
    /// let at_two = |ys: &Array<f64>| {
    ///     let table = grid.with_values(ys).unwrap();
    ///     dev.full([], 2.0).map(|x| table.at(x))
    /// };
    /// assert_eq!(value_and_grad(at_two, &dev.full(3, 7.0)).1.to_vec()?, [0.0, 0.5, 0.5]);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn with_values(&self, ys: &Array<T>) -> Result<Self> {
        let n = self.knots.len() - 1;
        if ys.len() != n + 1 {
            return Err(Error::invalid_argument(format!("the table has {} xs, but there are {} ys", n + 1, ys.len())));
        }
        let rises = ys.slice(1..) - ys.slice(..n);
        let slopes = self.spline.as_ref().map(|spline| spline.slopes_on_device(&rises)).transpose()?;
        let pieces = zip(&self.pieces, ys).enumerate().map(|(k, ((scale, _), y))| {
            let (interval, zero) = (k.min(n - 1), constant::<T>(0.0));
            let [first, square, cube] = slopes.as_ref().map_or([rises.at(interval), zero, zero], |slopes| {
                let [own, onward] = powers(rises.at(interval), slopes.at(interval));
                select(k.eq(n), onward, own)
            });
            (scale, [y, first, square, cube])
        });
        Ok(Self { pieces, ..self.clone() })
    }

    /// Inside a closure, the value at `x`. It takes a binary search.
    #[track_caller]
    pub fn at(&self, x: impl IntoVal<Val<T>>) -> Val<T> {
        let x = held(x.into_val(), self.ends);
        let rounds = self.knots.len().next_power_of_two().ilog2();
        let knot = |k: Val<usize>| self.knots.at_or(k, constant::<T>(f64::INFINITY));
        let k = Seq::<Val<u32>>::range(lit(0), rounds).fold(lit(0), |k: Val<usize>, round| {
            let further = k + (lit(1usize) << ((rounds - 1) - round));
            select::<Val<usize>>(knot(further).le(x), further, k)
        });
        let (scale, powers) = self.pieces.at_or(k, lit((T::of(0.0), [T::of(0.0); 4])));
        let fraction = if (self.ends[1] - self.ends[0]).is_finite() {
            (x - knot(k)) * scale
        } else {
            // The distance from a knot may overflow, but half of it cannot.
            let half = constant::<T>(0.5);
            (x * half - knot(k) * half) * scale * constant::<T>(2.0)
        };
        let degree = if self.spline.is_some() { 3 } else { 1 };
        (0..degree).rev().fold(powers[degree], |sum, power| sum.mul_add(fraction, powers[power]))
    }
}
