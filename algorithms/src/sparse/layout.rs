//! The product of a sparse matrix and a vector.
//!
//! A large matrix keeps the first few entries of its rows in *slabs*, one array for each position, which stream through as any
//! array does. What a row has beyond those is summed by a loop. Where the rows of a *slice* are about equally long, their entries
//! take turns in memory, so that neighbouring threads read neighbouring ones (sliced ELLPACK). A row so long that its loop would
//! hold up all the others is [folded](super::long_rows) instead.

use foldwork::{Array, Device, Element, Float, Result, Seq, Val, lit, zip};

use super::Csr;
use super::long_rows::{LongRows, NOWHERE, at, looked_up};
use crate::floats::constant;

/// Smaller matrices have no slabs, so they all share their kernels.
const MIN_SLAB_ROWS: usize = 1 << 14;
const MAX_SLABS: usize = 32;
const MAX_SHORT_ROW: usize = u8::MAX as usize;
const SLICE_ROWS: usize = 32;
/// A loop fetches this many entries before it needs the first.
const FETCHED: u32 = 8;

type Entries<T> = Array<(u32, T)>;

/// Where the rest of a row's entries start, how many there are, and how far apart.
type Span = (usize, u8, u8);

/// Where a matrix keeps its entries.
#[derive(Clone, Debug)]
pub struct Layout<T> {
    slabs: Vec<Entries<T>>,
    rests: Option<(Array<Span>, Entries<T>)>,
    long_rows: Option<LongRows<T>>,
}

impl<T: Element> Layout<T> {
    /// Each entry has the `value` of its number, and the gaps have `padding`.
    pub fn new(matrix: &Csr, dev: &Device, value: &dyn Fn(usize) -> T, padding: T) -> Result<Self> {
        let rows = 0..matrix.shape()[0];
        let entries = |row: usize| matrix.numbered_row(row).map(|(column, number)| (column, value(number)));
        let is_long = |row: usize| matrix.row(row).len() > MAX_SHORT_ROW;
        let short = |row: usize| entries(row).take(if is_long(row) { 0 } else { MAX_SHORT_ROW });
        let is_worth_a_slab = |&position: &usize| {
            rows.len() >= MIN_SLAB_ROWS
                && 2 * rows.clone().filter(|&row| short(row).len() > position).count() > rows.len()
        };
        let slab = |position: usize| {
            let entry = |row| short(row).nth(position).unwrap_or((NOWHERE, padding));
            dev.array(&rows.clone().map(entry).collect::<Vec<_>>())
        };
        let slabs = (0..MAX_SLABS).take_while(is_worth_a_slab).map(slab).collect::<Result<Vec<_>>>()?;

        let (mut spans, mut rest) = (Vec::new(), Vec::new());
        for first in rows.clone().step_by(SLICE_ROWS) {
            let slice = first..rows.end.min(first + SLICE_ROWS);
            let rests: Vec<Vec<_>> = slice.map(|row| short(row).skip(slabs.len()).collect()).collect();
            let lengths = || rests.iter().map(Vec::len);
            let cells = lengths().max().unwrap_or(0) * rests.len();
            if cells <= 2 * lengths().sum::<usize>() {
                spans.extend(lengths().zip(rest.len()..).map(|(len, start)| (start, len as u8, rests.len() as u8)));
                let entry = |cell: usize| rests[cell % rests.len()].get(cell / rests.len()).copied();
                rest.extend((0..cells).map(|cell| entry(cell).unwrap_or((NOWHERE, padding))));
            } else {
                for own in &rests {
                    spans.push((rest.len(), own.len() as u8, 1));
                    rest.extend(own);
                }
            }
        }
        let rests = if rest.is_empty() { None } else { Some((dev.array(&spans)?, dev.array(&rest)?)) };
        let long = Vec::from_iter(rows.filter(|&row| is_long(row)));
        let long_rows = if long.is_empty() { None } else { Some(LongRows::new(matrix, &long, dev, value)?) };
        Ok(Self { slabs, rests, long_rows })
    }
}

impl Layout<usize> {
    /// The layout with the one of `values` that each number stands for.
    pub fn looked_up<T: Float>(&self, values: &Array<T>) -> Layout<T> {
        Layout {
            slabs: self.slabs.iter().map(|slab| looked_up(slab, values)).collect(),
            rests: self.rests.as_ref().map(|(spans, entries)| (spans.clone(), looked_up(entries, values))),
            long_rows: self.long_rows.as_ref().map(|rows| rows.looked_up(values)),
        }
    }
}

impl<T: Float> Layout<T> {
    pub fn product(&self, rows: usize, x: &Array<T>) -> Array<T> {
        let step = |sum: Val<T>, (column, value): (Val<u32>, Val<T>)| value.mul_add(at(x, column), sum);
        let mut sums = x.device().range(rows).map(|_| constant::<T>(0.0));
        for slab in &self.slabs {
            sums = zip(sums, slab).map(|(sum, entry)| step(sum, entry));
        }
        if let Some((spans, entries)) = &self.rests {
            sums = zip(sums, spans).map(|(sum, (start, count, stride))| {
                let (count, stride) = (count.cast::<u32>(), stride.cast::<u32>());
                let place = |k: Val<u32>| start + (k * stride).cast::<usize>();
                let entry = |place: Val<usize>| entries.at_or(place, lit((NOWHERE, T::of(-0.0))));
                let (batches, size) = (count / lit(FETCHED), lit(FETCHED));
                let batch =
                    |sum, number: Val<u32>| (0..FETCHED).map(|k| entry(place(number * size + lit(k)))).fold(sum, step);
                let sum = Seq::range(lit(0), batches).fold(sum, batch);
                Seq::range(batches * size, count).fold(sum, |sum, k| step(sum, entry(place(k))))
            });
        }
        self.long_rows.iter().fold(sums, |sums, long_rows| long_rows.added_to(sums, x))
    }
}
