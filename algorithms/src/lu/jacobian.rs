//! The Jacobian of a system, in a way that suits its size.

use foldwork::extend::sparse_jacobian;
use foldwork::list::{self, Scratch};
use foldwork::{Float, Val, lit};

use super::Matrix;
use super::strips::{Cells, Layout, Strip, Usize, WIDTH, cut, range, within};
use crate::floats::{System, Vector, constant, finite_or_zero};

/// Up to the first number of unknowns, a copy of the system for each is little code. Up to the second, it is quicker than a loop.
const FEW: [usize; 2] = [8, 16];

type Entry<'a, T> = &'a dyn Fn(Val<T>) -> Val<T>;
type Column<T> = Vec<(usize, Val<T>)>;

impl<T: Float> Matrix<T> {
    /// `entry` of each entry of the Jacobian of `f` at `x`. It must leave a zero as it is.
    pub fn jacobian(f: &System<T>, x: &[Val<T>], entry: Entry<T>) -> Self {
        let n = x.len();
        match (n > FEW[0]).then(|| sparse_jacobian(|x| f(&x), x)).flatten() {
            Some(columns) if columns.len() == n => Self::of_rows(rows(&columns, n, n), entry),
            Some(columns) => Self::Strips(Layout::full(n), with_hubs(&columns, n, entry)),
            None if n <= FEW[1] => Self::of_rows(list::jacobian(|x| f(&x), x), entry),
            None => Self::Strips(Layout::full(n), by_columns(f, x, entry)),
        }
    }
}

/// The first `count` rows of the first `len` of `columns`.
fn rows<T: Float>(columns: &[Column<T>], count: usize, len: usize) -> Vec<Vector<T>> {
    let mut rows = vec![vec![constant(0.0); len]; count];
    for (j, column) in columns[..len].iter().enumerate() {
        column.iter().filter(|&&(i, _)| i < count).for_each(|&(i, entry)| rows[i][j] = entry);
    }
    rows
}

/// The first `n` rows and columns, plus the product of each further column and row.
fn with_hubs<T: Float>(columns: &[Column<T>], n: usize, entry: Entry<T>) -> Cells<T> {
    let (layout, hubs) = (Layout::full(n), columns.len() - n);
    let mut own = rows(columns, n + hubs, n);
    // One number that is not finite would spoil a whole row or column.
    let mut right = layout.zeros(hubs);
    for (hub, row) in own.split_off(n).into_iter().enumerate() {
        for (strip, cells) in cut(&row).enumerate() {
            right = layout.with(&right, lit(hub), lit(strip), cells.map(finite_or_zero));
        }
    }
    let mut left = Scratch::filled(layout.padded_len() * hubs, constant::<T>(0.0));
    for (hub, column) in columns[n..].iter().enumerate() {
        left = column.iter().fold(left, |left, &(i, factor)| left.with(lit(i * hubs + hub), finite_or_zero(factor)));
    }
    layout.mapped(&Layout::of_rows(&own).1, |row, strip, cells| {
        let add = |sums: Strip<T>, hub: Usize| -> Strip<T> {
            let (factor, terms) = (left.at(within(&left, row * lit(hubs) + hub)), layout.at(&right, hub, strip));
            std::array::from_fn(|c| factor.mul_add(terms[c], sums[c]))
        };
        // A GPU overlaps the loads of a few that are written out.
        let few = hubs.min(4);
        range(lit(few), lit(hubs)).fold((0..few).map(lit).fold(cells, add), add).map(entry)
    })
}

/// A loop with a product for each column.
fn by_columns<T: Float>(f: &System<T>, x: &[Val<T>], entry: Entry<T>) -> Cells<T> {
    let layout = Layout::full(x.len());
    let (zeros, strips) = (layout.zeros(layout.padded_len()), range(lit(0), lit(layout.strips())));
    let transposed = list::fold(&range(lit(0), lit(x.len())), &zeros, |all, j| {
        let unit = (0..x.len()).map(|k| j.eq(lit(k)).cast()).collect();
        let (_, column) = list::jvp(|x: Vector<T>| f(&x), &x.to_vec(), &unit);
        cut(&column).enumerate().fold(all, |all, (strip, cells)| layout.with(&all, j, lit(strip), cells))
    });
    list::fold(&strips, &zeros, |all, down| {
        list::fold(&strips, &all, |all, across| {
            let block: [Strip<T>; WIDTH] =
                std::array::from_fn(|c| layout.at(&transposed, across * lit(WIDTH) + lit(c), down));
            (0..WIDTH).fold(all, |all, r| {
                layout.with(&all, down * lit(WIDTH) + lit(r), across, block.map(|column| entry(column[r])))
            })
        })
    })
}
