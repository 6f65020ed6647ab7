//! Neighbour search. The items are sorted by the cell of a grid that holds them, and a scan tells where each cell starts.

use std::ops::Range;

use foldwork::{Array, Element, Error, Float, IntoVal, Result, Seq, Val, add, eval, lit, select, val};

use super::{Vector, difference, dot_onto};
use crate::floats::{box_mistake, constant, epsilon, to_f64};
use crate::units::{is_normal, unit_of};

/// Cells grow beyond the radius where there would be more of them than this for each item.
const CELLS_PER_ITEM: usize = 16;

/// Items in `D` dimensions, arranged so that a closure can visit those near a point.
///
/// Building it takes a sort and a scan. A search looks at the `3^D` cells around its point, so at a steady density the
/// work is linear in the number of items.
///
/// ```
/// # use foldwork::particles::CellList;
/// let points = foldwork::device::best()?.array(&[[0.1f32, 0.1], [0.9, 0.9], [0.2, 0.1]])?;
/// let cells = CellList::new(&points, |point| point, [0.0..1.0, 0.0..1.0], 0.15)?;
/// assert_eq!(points.map(|point| cells.near(point).count()).to_vec()?, [2, 1, 2]);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct CellList<E, T, const D: usize> {
    grid: Grid<T, D>,
    radius: T,
    items: Array<E>,
    positions: Array<[T; D]>,
    order: Array<usize>,
    /// Where the items of each cell start, and then their number.
    starts: Array<u32>,
}

#[derive(Clone, Debug)]
struct Grid<T, const D: usize> {
    origin: [T; D],
    cells_per_unit: [T; D],
    shape: [usize; D],
}

impl<T: Float, const D: usize> Grid<T, D> {
    fn new(bounds: &[Range<T>; D], radius: T, items: usize) -> Self {
        let widths = bounds.each_ref().map(|axis| to_f64(axis.end - axis.start));
        // The margin keeps rounding from putting two neighbours two cells apart.
        let least = |width: f64| to_f64(radius) + 8.0 * epsilon::<T>() * (to_f64(radius) + width);
        let mut shape = widths.map(|width| ((width / least(width)) as usize).max(1));
        let most = (CELLS_PER_ITEM * items).clamp(1, u32::MAX as usize - 1);
        while shape.iter().fold(1usize, |cells, &len| cells.saturating_mul(len)) > most {
            let longest = shape.iter_mut().max().expect("there is an axis");
            *longest -= (*longest / 8).max(1);
        }
        let cells_per_unit = std::array::from_fn(|k| T::of(shape[k] as f64 / widths[k]));
        Self { origin: bounds.each_ref().map(|axis| axis.start), cells_per_unit, shape }
    }

    /// The cell that holds `point`, or else the nearest.
    fn cell(&self, point: Vector<T, D>) -> [Val<u32>; D] {
        let along = |k: usize| ((point[k] - self.origin[k]) * self.cells_per_unit[k]).cast::<u32>();
        std::array::from_fn(|k| along(k).min(self.shape[k] as u32 - 1))
    }

    fn number(&self, cell: [Val<u32>; D]) -> Val<u32> {
        (0..D).fold(lit(0), |number: Val<u32>, k| number * self.shape[k] as u32 + cell[k])
    }
}

impl<E: Element, T: Float, const D: usize> CellList<E, T, D> {
    /// Arranges `items`, each at its `position`, for searches within `radius`. It waits for the device, unless it is in
    /// the step of an [`evolve`](foldwork::evolve).
    ///
    /// The grid covers `bounds`. Items outside them are found too, but share the cells at the edge. Nothing wraps around.
    #[track_caller]
    pub fn new(
        items: &Array<E>,
        position: impl Fn(E::Val) -> [Val<T>; D],
        bounds: [Range<T>; D],
        radius: T,
    ) -> Result<Self> {
        let is_sound = radius > T::of(0.0) && is_normal(radius);
        let bad_radius =
            || format!("the radius of a search is {radius:?}, but must be finite, positive and not subnormal");
        if let Some(mistake) = box_mistake(&bounds).or_else(|| (!is_sound).then(bad_radius)) {
            return Err(Error::invalid_argument(mistake));
        }
        if u32::try_from(items.len()).is_err() {
            return Err(Error::invalid_argument(format!("{} items are too many for a cell list", items.len())));
        }
        let grid = Grid::new(&bounds, radius, items.len());
        let cells = items.map(|item| grid.number(grid.cell(position(item))));
        let counts = cells.map(|cell| cell.cast::<usize>()).bincount(grid.shape.iter().product::<usize>() + 1);
        let order = cells.argsort();
        let sorted = items.gather(&order);
        let (positions, items, order, starts) =
            eval((sorted.map(&position), &sorted, order, counts.map(Val::cast::<u32>).exclusive_scan(0, add)))?;
        Ok(Self { grid, radius, items, positions, order, starts })
    }

    /// The items in the order of their cells. Searches from these are the quickest, since neighbours search together.
    pub fn items(&self) -> &Array<E> {
        &self.items
    }

    /// For each of [`items`](Self::items), its index in the array that was given.
    pub fn order(&self) -> &Array<usize> {
        &self.order
    }

    /// Where the items start and end in one of the `3^(D-1)` rows of up to three cells around `centre`.
    fn stretch(&self, centre: [Val<u32>; D], row: u32) -> [Val<u32>; 2] {
        let (mut cell, mut exists) = (centre, lit(true));
        for (k, coordinate) in cell.iter_mut().enumerate().take(D - 1) {
            *coordinate += lit((row / 3u32.pow((D - 2 - k) as u32) % 3).wrapping_sub(1));
            exists &= coordinate.lt(self.grid.shape[k] as u32);
        }
        let (middle, last) = (self.grid.number(cell), centre[D - 1]);
        let before = middle - last.gt(lit(0)).cast::<u32>();
        let after = middle + lit(1) + last.lt(self.grid.shape[D - 1] as u32 - 1).cast::<u32>();
        select(exists, [before, after].map(|cell| self.starts.at_or(cell.cast::<usize>(), lit(0))), lit([0; 2]))
    }

    /// Whether `offset` is no longer than the radius.
    fn is_within_reach(&self, mut offset: Vector<T, D>) -> Val<bool> {
        let mut radius = self.radius;
        let square = radius * radius;
        // Squares near an end of the float's range lose their digits, so there the unit is the radius's own.
        if !is_normal(square * square) {
            let scale = T::of(unit_of(to_f64(radius)).recip());
            offset = offset.map(|component| component * scale);
            radius *= scale;
        }
        dot_onto(constant::<T>(0.0), offset, offset).le(val(radius * radius))
    }

    /// Inside a closure, the items whose distance from `point` is at most the radius, with their indices in
    /// [`items`](Self::items) and in that order. An item is near itself.
    #[track_caller]
    pub fn near(&self, point: impl IntoVal<[Val<T>; D]>) -> Seq<(Val<usize>, E::Val)> {
        let point = point.into_val();
        // The rows' items are numbered in one run, so that all the threads of a warp stay in one loop.
        let (centre, mut count, mut rows) = (self.grid.cell(point), lit(0u32), Vec::new());
        for [start, end] in (0..3u32.pow(D as u32 - 1)).map(|row| self.stretch(centre, row)) {
            rows.push((count, start - count));
            count += end - start;
        }
        let index = |number: Val<u32>| {
            let later = |shift, &(first, own): &(Val<u32>, Val<u32>)| select(number.ge(first), own, shift);
            (number + rows[1..].iter().fold(rows[0].1, later)).cast::<usize>()
        };
        let is_near = |index: Val<usize>| self.is_within_reach(difference(self.positions.at(index), point));
        Seq::range(lit(0), count).map(index).filter(is_near).map(|index| (index, self.items.at(index)))
    }
}
