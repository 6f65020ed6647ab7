//! Windows: a map that gathers each cell's neighbours, and works out what lies beyond the edges.

use super::builder::{Builder, Callee, Operand, Usize};
use super::simple::Kind;
use crate::graph::{Edge, Grid, Window, product};
use crate::ir::Ty;
use crate::scalar::{Item, unravel_into};
use crate::trace::{Handle, branch};
use crate::{Integer, Val, lit, select, val};

/// The position that stands for the one `offset` from `position`, on an axis of length `len`. It is in bounds.
fn resolve<I: Integer>(edge: Edge, position: Val<I>, offset: i32, len: usize) -> Val<I> {
    let wrapped = |period: usize| {
        let moved = position + val(i128::from(offset).rem_euclid(period.max(1) as i128) as usize).cast::<I>();
        let period = val(period.max(1)).cast::<I>();
        select::<Val<I>>(moved.ge(period), moved - period, moved)
    };
    let (last, distance) = (len.saturating_sub(1), lit(offset.unsigned_abs()).cast::<I>());
    match edge {
        _ if offset == 0 => position,
        Edge::Periodic => wrapped(len),
        Edge::Mirror => {
            let around = wrapped(2 * last);
            around.min(val(2 * last).cast::<I>() - around)
        }
        _ if offset < 0 => position.max(distance) - distance,
        _ => (position + distance).min(val(last).cast::<I>()),
    }
}

/// One window, whose `closures` have been imported. Twice the length of any axis fits in an `I`.
struct Around<'a, F, I> {
    window: &'a Window,
    closures: &'a [F],
    centre: &'a [Val<I>],
    lengths: Vec<Val<I>>,
    /// For each axis and offset, the position that stands for it.
    positions: Vec<Vec<Val<I>>>,
}

impl<'a, F: Fn(&[Handle]) -> Item, I: Integer> Around<'a, F, I> {
    fn new(window: &'a Window, closures: &'a [F], centre: &'a [Val<I>]) -> Self {
        let Window { grid, edges, .. } = window;
        let (shape, radius) = (&grid.input_shape()[3 - edges.len()..], &grid.radius[3 - edges.len()..]);
        let along = |axis: usize| {
            let reach = radius[axis] as i32;
            (-reach..=reach).map(|offset| resolve(edges[axis], centre[axis], offset, shape[axis])).collect()
        };
        let positions = (0..edges.len()).map(along).collect();
        Self { window, closures, centre, lengths: shape.iter().map(|&len| val(len).cast()).collect(), positions }
    }

    fn inside(&self, axis: usize, offset: i32) -> Val<I> {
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
            let outside = |axis: usize| (self.centre[axis] + lit(offset[axis]).cast::<I>()).ge(self.lengths[axis]);
            let position = |k: usize| {
                let unbounded = self.centre[k].cast::<i64>() + lit(i64::from(offset[k]));
                if edges[k].has_closure() { unbounded } else { self.inside(k, offset[k]).cast() }.handle()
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
            self.inside(axis, own).eq(self.centre[axis] + lit(other).cast::<I>()).handle().select(at(other), &found)
        })
    }
}

/// The result of the window around `centre`, which has these `cells`. If the closures `are_total`, both may be computed.
fn result<I: Integer>(
    window: &Window,
    closures: &[impl Fn(&[Handle]) -> Item],
    is_interior: Val<bool>,
    centre: &[Val<I>],
    cells: &[Handle],
    are_total: bool,
) -> Item {
    let (grid, rank) = (window.grid, centre.len());
    let (shape, radius, width) = (&grid.shape[3 - rank..], &grid.radius[3 - rank..], cells.len() / grid.cells());
    let call = |closure: usize, cells: &[Handle]| {
        closures[closure](
            &centre
                .iter()
                .map(|position| position.cast::<usize>().handle())
                .chain(cells.iter().copied())
                .collect::<Item>(),
        )
    };
    if !window.has_else {
        return call(0, cells);
    }
    let fits = (0..rank).filter(|&axis| window.edges[axis] == Edge::Valid).fold(lit(true), |fits, axis| {
        let room = val(shape[axis].saturating_sub(2 * radius[axis] as usize)).cast::<I>();
        fits & (centre[axis] - lit(radius[axis]).cast::<I>()).lt(room)
    });
    let fits: Val<bool> = select(is_interior, lit(true), fits);
    let (whole, at_edge) = (|| call(0, cells), || call(1, &cells[grid.cells() / 2 * width..][..width]));
    if are_total { fits.handle().select(whole(), &at_edge()) } else { branch(fits.handle(), whole, at_edge) }
}

/// Inside a closure, the result of a window that is `given` its cells as if every axis wrapped around.
pub(super) fn on_torus(
    window: &Window,
    closures: &[impl Fn(&[Handle]) -> Item],
    is_interior: Val<bool>,
    centre: &[Val<u32>],
    given: &[Handle],
    are_total: bool,
) -> Item {
    let anywhere = || {
        let around = Around::new(window, closures, centre);
        around.cells(|offset| around.pick(given, offset, 0))
    };
    result(window, closures, is_interior, centre, &branch(is_interior.handle(), || given.to_vec(), anywhere), are_total)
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
        result(window, &closures, Val::from_handle(is_interior), &centre, &branch(is_interior, given, anywhere), false)
    });
    builder.apply(Kind::Window(grid), product(shape), &[], callee)
}
