//! The long rows of a sparse matrix, each summed as a [`fold`](Array::fold) of its own would be.
//!
//! A fold cuts its items into blocks by the binary digits of their number, totals each as a perfect tree, and adds those in order.
//! Here one pass totals the full *tiles* of all the rows, and those totals are a row's items on the next *level*. What the tiles
//! leave on each level is no longer than a short row, and is summed in the same pass as those. So rows of fewer than 65,536
//! entries take two passes in all.

use foldwork::{Array, Device, Element, Float, Result, Seq, Val, add, cond, lit, select, zip};

use super::Csr;
use crate::floats::constant;

const TILE: usize = 256;
/// A row's own loop takes this many items at a time.
const BATCH: usize = 8;
/// The sizes that a block of whole batches can have.
const SIZES: usize = (TILE / BATCH).ilog2() as usize;
/// An index beyond every vector, where zero is read. Padding has it with a value of -0, and so changes no bit of any sum.
pub const NOWHERE: u32 = u32::MAX;

pub fn at<T: Float>(x: &Array<T>, column: Val<u32>) -> Val<T> {
    x.at_or(column.cast::<usize>(), constant::<T>(0.0))
}

/// `entries`, with the one of `values` that each number stands for.
pub fn looked_up<T: Float>(entries: &Array<(u32, usize)>, values: &Array<T>) -> Array<(u32, T)> {
    entries.map(|(column, number)| (column, values.at_or(number, constant::<T>(-0.0))))
}

/// Where some of a row's items start, and how many they are.
type Span = (usize, usize);

#[derive(Clone, Debug)]
pub struct LongRows<T> {
    /// For each row, its number among the long ones.
    numbers: Array<u32>,
    /// The entries that fill tiles, and the others.
    tiled: Array<(u32, T)>,
    loose: Array<(u32, T)>,
    /// For each later level that has tiles, where each starts.
    starts: Vec<Array<usize>>,
    /// For each level and long row, the items that its tiles leave.
    rests: Vec<Array<Span>>,
}

/// The spans of items with these `lengths`, one after another.
fn consecutive(lengths: impl Iterator<Item = usize>) -> Vec<Span> {
    lengths.scan(0, |end, len| Some((std::mem::replace(end, *end + len), len))).collect()
}

fn tree<T: Float>(items: &[Val<T>]) -> Val<T> {
    match items.split_at(items.len() / 2) {
        ([], only) => only[0],
        (left, right) => tree(left) + tree(right),
    }
}

/// Folds fewer than a tile of items onto `sum`.
fn folded<T: Float>(sum: Val<T>, count: Val<u32>, item: &dyn Fn(Val<u32>) -> Val<T>) -> Val<T> {
    let has = |number: Val<u32>, size: usize| (number & lit(size as u32)).ne(lit(0));
    let items = |first: Val<u32>, size: usize| Vec::from_iter((0..size as u32).map(|k| item(first + lit(k))));
    // As in counting, a batch joins the blocks before it for as long as there is one of its size.
    let push = |mut blocks: [Val<T>; SIZES], number: Val<u32>| {
        let mut total = tree(&items(number * lit(BATCH as u32), BATCH));
        for (bit, block) in blocks.iter_mut().enumerate() {
            let joined = *block + total;
            *block = select((number + lit(1)).trailing_zeros().eq(lit(bit as u32)), total, *block);
            total = joined;
        }
        blocks
    };
    let blocks: [Val<T>; SIZES] = Seq::range(lit(0), count / lit(BATCH as u32)).fold([sum; SIZES], push);
    let with_block = |sum, bit: usize| select::<Val<T>>(has(count, BATCH << bit), sum + blocks[bit], sum);
    let with_items = |sum, size: usize| -> Val<T> {
        cond(has(count, size), || sum + tree(&items(count & lit(!(2 * size as u32 - 1)), size)), || sum)
    };
    (0..BATCH.ilog2()).rev().map(|bit| 1 << bit).fold((0..SIZES).rev().fold(sum, with_block), with_items)
}

impl<T: Element> LongRows<T> {
    pub fn new(matrix: &Csr, rows: &[usize], dev: &Device, value: &dyn Fn(usize) -> T) -> Result<Self> {
        let mut numbers = vec![NOWHERE; matrix.shape()[0]];
        (0..).zip(rows).for_each(|(number, &row)| numbers[row] = number);
        let (lengths, mut tiled, mut loose) = (rows.iter().map(|&row| matrix.row(row).len()), Vec::new(), Vec::new());
        for (&row, len) in rows.iter().zip(lengths.clone()) {
            let mut entries = matrix.numbered_row(row).map(|(column, number)| (column, value(number)));
            tiled.extend(entries.by_ref().take(len - len % TILE));
            loose.extend(entries);
        }
        let (mut starts, mut rests) =
            (Vec::new(), vec![dev.array(&consecutive(lengths.clone().map(|len| len % TILE)))?]);
        let mut totals = consecutive(lengths.map(|len| len / TILE));
        loop {
            let rest = |&(start, len): &Span| (start + len - len % TILE, len % TILE);
            rests.push(dev.array(&Vec::from_iter(totals.iter().map(rest)))?);
            let tiles = Vec::from_iter(totals.iter().flat_map(|span| (span.0..rest(span).0).step_by(TILE)));
            if tiles.is_empty() {
                let (tiled, loose) = (dev.array(&tiled)?, dev.array(&loose)?);
                return Ok(Self { numbers: dev.array(&numbers)?, tiled, loose, starts, rests });
            }
            starts.push(dev.array(&tiles)?);
            totals = consecutive(totals.iter().map(|&(_, len)| len / TILE));
        }
    }
}

impl LongRows<usize> {
    pub fn looked_up<T: Float>(&self, values: &Array<T>) -> LongRows<T> {
        let Self { numbers, tiled, loose, starts, rests } = self.clone();
        LongRows { numbers, tiled: looked_up(&tiled, values), loose: looked_up(&loose, values), starts, rests }
    }
}

impl<T: Float> LongRows<T> {
    /// `sums`, with each long row's product with `x` added.
    pub fn added_to(&self, sums: Array<T>, x: &Array<T>) -> Array<T> {
        let total =
            |cells: Array<T>| -> Array<T> { cells.reshape([cells.len() / TILE, TILE]).fold_axis(1, T::of(-0.0), add) };
        let read = |totals: &Array<T>, tile: Val<usize>| totals.at_or(tile, constant::<T>(0.0));
        let product = |(column, value): (Val<u32>, Val<T>)| value * at(x, column);
        let mut levels = vec![total(self.tiled.map(product))];
        for starts in &self.starts {
            let item = |cell: Val<usize>| {
                read(&levels[levels.len() - 1], starts.at_or(cell / lit(TILE), lit(0)) + cell % lit(TILE))
            };
            levels.push(total(x.device().range(starts.len() * TILE).map(item)));
        }
        zip(sums, &self.numbers).map(|(sum, number)| -> Val<T> {
            let add_level = |sum, (level, rests): (usize, &Array<Span>)| {
                let (start, count) = rests.at_or(number.cast::<usize>(), lit((0, 0)));
                let item = |k: Val<u32>| match (level, start + k.cast::<usize>()) {
                    (0, place) => product(self.loose.at_or(place, lit((NOWHERE, T::of(0.0))))),
                    (_, place) => read(&levels[level - 1], place),
                };
                folded(sum, count.cast(), &item)
            };
            cond(number.ne(lit(NOWHERE)), || self.rests.iter().enumerate().rev().fold(sum, add_level), || sum)
        })
    }
}
