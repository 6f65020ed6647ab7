//! Windows: a map that gathers each cell's neighbours, and works out what lies beyond the edges.

use super::builder::{Builder, Callee, Operand, Usize};
use super::simple::Kind;
use crate::graph::{Edge, Grid, Window, product};
use crate::ir::Ty;
use crate::scalar::{Item, unravel_into};
use crate::trace::{Handle, branch};
use crate::{Val, lit, select, val};

/// The position that stands for the one `offset` from `position`, on an axis of length `len`. It is in bounds.
fn resolve(edge: Edge, position: Usize, offset: i32, len: usize) -> Usize {
    let wrapped = |period: usize| {
        let moved = position + i128::from(offset).rem_euclid(period.max(1) as i128) as usize;
        select::<Usize>(moved.ge(period.max(1)), moved - period.max(1), moved)
    };
    let (last, distance) = (len.saturating_sub(1), lit(offset.unsigned_abs() as usize));
    match edge {
        _ if offset == 0 => position,
        Edge::Periodic => wrapped(len),
        Edge::Mirror => {
            let around = wrapped(2 * last);
            around.min(val(2 * last) - around)
        }
        _ if offset < 0 => position.max(distance) - distance,
        _ => (position + distance).min(last),
    }
}

/// One window, whose `closures` have been imported.
struct Around<'a, F> {
    window: &'a Window,
    closures: &'a [F],
    centre: &'a [Usize],
    lengths: Vec<Usize>,
    /// For each axis and offset, the position that stands for it.
    positions: Vec<Vec<Usize>>,
}

impl<'a, F: Fn(&[Handle]) -> Item> Around<'a, F> {
    fn new(window: &'a Window, closures: &'a [F], centre: &'a [Usize]) -> Self {
        let Window { grid, edges, .. } = window;
        let (shape, radius) = (&grid.input_shape()[3 - edges.len()..], &grid.radius[3 - edges.len()..]);
        let along = |axis: usize| {
            let reach = radius[axis] as i32;
            (-reach..=reach).map(|offset| resolve(edges[axis], centre[axis], offset, shape[axis])).collect()
        };
        let positions = (0..edges.len()).map(along).collect();
        Self { window, closures, centre, lengths: shape.iter().map(|&len| val(len)).collect(), positions }
    }

    fn inside(&self, axis: usize, offset: i32) -> Usize {
        let positions = &self.positions[axis];
        positions[(positions.len() / 2).wrapping_add_signed(offset as isize)]
    }

    /// All the cells, wherever the centre is. `fetch` gives the element that stands for the cell at an offset.
    fn cells(&self, fetch: impl Fn(&[i32]) -> Item) -> Item {
        let (Window { grid, edges, has_else }, rank) = (self.window, self.centre.len());
        let mut closures = self.closures[1 + usize::from(*has_else)..].iter();
        let beyond: Vec<_> = edges.iter().map(|edge| if edge.has_closure() { closures.next() } else { None }).collect();
        let cell = |offset: [i32; 3]| {
            let offset = &offset[3 - rank..];
            let unbounded = |axis: usize| self.centre[axis] + lit(offset[axis] as usize);
            let outside = |axis: usize| unbounded(axis).ge(self.lengths[axis]);
            let position = |k: usize| {
                if edges[k].has_closure() { unbounded(k) } else { self.inside(k, offset[k]) }.cast::<i64>().handle()
            };
            let mut value = fetch(offset);
            for axis in (0..rank).filter(|&axis| offset[axis] != 0) {
                let Some(beyond) = &beyond[axis] else { continue };
                value = if edges[axis] == Edge::Values {
                    let end = beyond(&[])[usize::from(offset[axis] > 0) * value.len()..][..value.len()].to_vec();
                    outside(axis).handle().select(end, &value)
                } else {
                    let later = (axis + 1..rank).filter(|&k| offset[k] != 0 && edges[k].has_closure());
                    let decides = later.fold(outside(axis), |decides, k| decides & !outside(k));
                    branch(decides.handle(), || beyond(&(0..rank).map(position).collect::<Item>()), || value)
                };
            }
            value
        };
        Grid::offsets(grid.radius).flat_map(cell).collect()
    }

    /// The element that stands for the cell at `offset`, from `axis` on, among the `given` ones at all the offsets.
    fn pick(&self, given: &[Handle], offset: &[i32], axis: usize) -> Item {
        let Some(&own) = offset.get(axis) else { return given.to_vec() };
        let count = self.positions[axis].len();
        let at = |offset_on_axis: i32| {
            let (len, line) = (given.len() / count, (count / 2).wrapping_add_signed(offset_on_axis as isize));
            self.pick(&given[line * len..][..len], offset, axis + 1)
        };
        let others = match self.window.edges[axis] {
            Edge::Clamp => own.min(0)..=own.max(0),
            Edge::Mirror => -own.abs()..=own.abs(),
            _ => own..=own,
        };
        others.filter(|&other| other != own).fold(at(own), |found, other| {
            self.inside(axis, own).eq(self.centre[axis] + lit(other as usize)).handle().select(at(other), &found)
        })
    }
}

/// The result of the window around `centre`, which has these `cells`.
fn result(
    window: &Window,
    closures: &[impl Fn(&[Handle]) -> Item],
    is_interior: Val<bool>,
    centre: &[Usize],
    cells: &[Handle],
) -> Item {
    let (grid, rank) = (window.grid, centre.len());
    let (shape, radius, width) = (&grid.shape[3 - rank..], &grid.radius[3 - rank..], cells.len() / grid.cells());
    let call = |closure: usize, cells: &[Handle]| {
        closures[closure](
            &centre.iter().map(|position| position.handle()).chain(cells.iter().copied()).collect::<Item>(),
        )
    };
    if !window.has_else {
        return call(0, cells);
    }
    let fits = (0..rank).filter(|&axis| window.edges[axis] == Edge::Valid).fold(lit(true), |fits, axis| {
        let reach = lit(radius[axis] as usize);
        fits & centre[axis].ge(reach) & (centre[axis] + reach).lt(shape[axis])
    });
    let fits: Val<bool> = select(is_interior, lit(true), fits);
    branch(fits.handle(), || call(0, cells), || call(1, &cells[grid.cells() / 2 * width..][..width]))
}

/// Inside a closure, the result of a window that is `given` its cells as if every axis wrapped around.
pub(super) fn on_torus(
    window: &Window,
    closures: &[impl Fn(&[Handle]) -> Item],
    is_interior: Val<bool>,
    centre: &[Usize],
    given: &[Handle],
) -> Item {
    let anywhere = || {
        let around = Around::new(window, closures, centre);
        around.cells(|offset| around.pick(given, offset, 0))
    };
    result(window, closures, is_interior, centre, &branch(is_interior.handle(), || given.to_vec(), anywhere))
}

pub(super) fn slide(builder: &Builder, input: &Operand, window: &Window, closures: &[Callee]) -> Operand {
    let (grid, rank) = (window.grid, window.edges.len());
    let (shape, trim) = (&grid.shape[3 - rank..], &grid.trim[3 - rank..]);
    let arg_types = [vec![Ty::U64, Ty::Bool], vec![Ty::U64; grid.cells()]].concat();
    let callee = builder.trace(&arg_types, &mut |args| {
        let (is_interior, places) = (args[1], &args[2..]);
        let closures = Vec::from_iter(closures.iter().map(|closure| builder.import(closure)));
        let mut centre = vec![Usize::from_handle(args[0]); rank];
        unravel_into(&mut centre, shape);
        centre.iter_mut().zip(trim).for_each(|(position, &trim)| *position += lit(trim as usize));
        let given = || places.iter().flat_map(|&place| input.at(Val::from_handle(place))).collect();
        let anywhere = || {
            let around = Around::new(window, &closures, &centre);
            let step = |offset: &[i32], flat: Usize, axis: usize| {
                flat * around.lengths[axis] + around.inside(axis, offset[axis])
            };
            around.cells(|offset| input.at((0..rank).fold(lit(0), |flat, axis| step(offset, flat, axis))))
        };
        result(window, &closures, Val::from_handle(is_interior), &centre, &branch(is_interior, given, anywhere))
    });
    builder.apply(Kind::Window(grid), product(shape), &[], callee)
}
