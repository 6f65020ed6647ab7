//! Each step as a user would write it.

use std::any::Any;
use std::rc::Rc;

use foldwork::__derive::Handle;
use foldwork::prelude::*;
use foldwork::{Result, Traced};

use super::{Edge, Operation, Step, scramble, sliced};
use crate::closure::{Closure, Reader};
use crate::table::{Kind, Row, element, row, with_element};

/// A flat array of this kind.
#[derive(Clone)]
pub struct Stored(pub Kind, Rc<dyn Any>);

impl Stored {
    pub fn new<T: Element>(kind: Kind, array: Array<T>) -> Self {
        Self(kind, Rc::new(array))
    }

    pub fn typed<T: Element>(&self) -> &Array<T> {
        self.1.downcast_ref().expect("it is of that kind")
    }

    /// The array, and no other handle on it if this was the last.
    fn into_typed<T: Element>(self) -> Array<T> {
        self.typed().clone()
    }

    pub fn rows(&self) -> Result<Vec<Row>> {
        with_element!(self.0, T => Ok(self.typed::<T>().to_vec()?.iter().map(row).collect()))
    }

    pub fn eval(&self) -> Result<()> {
        with_element!(self.0, T => self.typed::<T>().eval().map(drop))
    }

    pub fn store(&self) -> Result<()> {
        with_element!(self.0, T => self.typed::<T>().store().map(drop))
    }

    pub fn peek(&self) -> Result<()> {
        with_element!(self.0, T => self.typed::<T>().fold(element(Row::default()), max).get().map(drop))
    }
}

/// The arrays so far that are still wanted.
pub struct Arrays(pub Vec<Option<Stored>>);

pub fn handles(value: impl Traced) -> Vec<Handle> {
    let mut handles = Vec::new();
    value.each_handle(&mut |handle| handles.push(handle));
    handles
}

impl Arrays {
    fn get(&self, array: usize) -> &Stored {
        self.0[array].as_ref().expect("it is still wanted")
    }

    pub fn call<V: Traced>(&self, closure: &Closure, args: impl Traced) -> V {
        self.call_on(closure, &handles(args))
    }

    fn scatter_add<T: foldwork::Float>(&self, a: &Array<T>, other: usize, index: &Closure) -> Array<T> {
        let values = self.get(other).typed::<T>();
        a.scatter_add(values.enumerate().map(|pair| self.call::<Val<usize>>(index, pair)), values)
    }

    fn call_on<V: Traced>(&self, closure: &Closure, args: &[Handle]) -> V {
        let mut results = closure.trace(args, self).into_iter();
        V::from_handles(&mut || results.next().expect("a result for each column"))
    }
}

impl Reader for Arrays {
    fn read(&self, array: usize, column: usize, index: Val<usize>, has_default: bool) -> Handle {
        with_element!(self.get(array).0, T => {
            let array = self.get(array).typed::<T>();
            handles(if has_default { array.at_or(index, lit(element::<T>(Row::default()))) } else { array.at(index) })[column]
        })
    }

    fn seq(&self, array: usize, cast: fn(&[Handle]) -> Handle) -> Seq<Val<u64>> {
        with_element!(self.get(array).0, T => self.get(array).typed::<T>().seq().map(|x| Val::<u64>::from_handle(cast(&handles(x)[..1]))))
    }
}

fn flat<T: Element, const R: usize>(array: Array<T, R>) -> Array<T> {
    array.reshape(array.len())
}

fn boundary<T: Element>(edge: Edge) -> Boundary<'static, T, 3> {
    match edge {
        Edge::Periodic => Boundary::Periodic,
        Edge::Clamp => Boundary::Clamp,
        Edge::Mirror => Boundary::Mirror,
        Edge::Valid => Boundary::Valid,
        Edge::Ends([before, after]) => Boundary::Ends(element(before), element(after)),
    }
}

impl Step {
    /// `operand` is apart from the `arrays`, so that the step may be the last to hold it.
    pub fn on_device(&self, dev: &Device, operand: Option<Stored>, arrays: &Arrays) -> Result<Stored> {
        let array: Rc<dyn Any> = match (operand, &self.operation) {
            (None, _) => with_element!(self.kind, T => Rc::new(self.source::<T>(dev, arrays)?)),
            (Some(a), Operation::Map(map)) => with_element!(a.0, T => with_element!(self.kind, U => {
                Rc::new(a.typed::<T>().map(|x| arrays.call::<<U as Element>::Val>(map, x)))
            })),
            (Some(a), Operation::Zip { other, map }) => {
                with_element!(a.0, T => with_element!(arrays.get(*other).0, U => {
                    Rc::new(zip(a.typed::<T>(), arrays.get(*other).typed::<U>()).map(|pair| arrays.call::<<T as Element>::Val>(map, pair)))
                }))
            }
            (Some(a), Operation::Bincount { bins, index }) => with_element!(a.0, T => {
                Rc::new(a.typed::<T>().map(|x| arrays.call::<Val<usize>>(index, x)).bincount(*bins).map(Val::cast::<u64>))
            }),
            (Some(a), Operation::ScatterAdd { other, index }) => match a.0 {
                Kind(1) => Rc::new(arrays.scatter_add::<f32>(a.typed(), *other, index)),
                _ => Rc::new(arrays.scatter_add::<f64>(a.typed(), *other, index)),
            },
            (Some(a), &Operation::Product { sides: [m, n, step], depth }) => {
                let a = a.typed::<f64>();
                let matrix =
                    |shape: [usize; 2]| a.gather(dev.range(shape[0] * shape[1]).map(|k| k % a.len())).reshape(shape);
                Rc::new(flat(matrix([m, depth]).matmul(matrix([depth, n]))).slice(every(step, ..)))
            }
            (Some(a), _) => with_element!(a.0, T => Rc::new(self.of_one_kind::<T>(a.into_typed(), arrays)?)),
        };
        Ok(Stored(self.kind, array))
    }

    fn source<T: Element>(&self, dev: &Device, arrays: &Arrays) -> Result<Array<T>> {
        match self.operation {
            Operation::Data { len, seed, is_awkward, from_vec } => {
                let items: Vec<T> = self.kind.rows(seed, len, is_awkward).into_iter().map(element).collect();
                if from_vec { dev.array_from_vec(items) } else { dev.array(&items) }
            }
            Operation::Full { len, value } => Ok(dev.full(len, element(value))),
            Operation::Range { len, ref map } => Ok(dev.range(len).map::<T::Val, T::Val>(|k| arrays.call(map, k))),
            _ => unreachable!("the others have an operand"),
        }
    }

    fn of_one_kind<T: Element>(&self, a: Array<T>, arrays: &Arrays) -> Result<Array<T>> {
        let (dev, theirs) = (a.device().clone(), |other: &usize| arrays.get(*other).typed::<T>());
        let operator = |op| assume_associative(move |a: T::Val, b: T::Val| -> T::Val { arrays.call(op, (a, b)) });
        let keys = |key| a.map(|x| arrays.call::<Val<u64>>(key, x));
        let positions = |other, index| theirs(other).enumerate().map(|pair| arrays.call::<Val<usize>>(index, pair));
        let slices = |ranges: [[usize; 3]; 3]| ranges.map(|[start, end, step]| every(step, start..end));
        Ok(match &self.operation {
            Operation::Enumerate(map) => a.enumerate().map::<T::Val, T::Val>(|pair| arrays.call(map, pair)),
            Operation::Fold { init, op } => flat(a.fold(element(*init), operator(op))),
            Operation::FoldAxis { shape, axis, init, op } => {
                flat::<T, 2>(a.reshape(*shape).fold_axis(*axis, element(*init), operator(op)))
            }
            Operation::Normalise { shape, axis, rounds, init, op, map } => {
                let mut kept = *shape;
                kept[*axis] = 1;
                flat((0..*rounds).fold(a.reshape(*shape), |a, _| {
                    let totals: Array<T, 2> = a.fold_axis(*axis, element(*init), operator(op));
                    zip(a, totals.reshape(kept).broadcast(*shape)).map::<T::Val, T::Val>(|pair| arrays.call(map, pair))
                }))
            }
            Operation::FoldOthers { shape, axis, init, op } => {
                a.reshape(*shape).fold_axes([(axis + 1) % 3, (axis + 2) % 3], element(*init), operator(op))
            }
            Operation::FoldSegments { offsets, init, op } => {
                a.fold_segments(dev.array(offsets)?, element(*init), operator(op))
            }
            Operation::FoldRuns { key, init, op } => a.fold_runs(keys(key), element(*init), operator(op)).1,
            Operation::ScanAxis { shape, axis, inclusive, init, op } => flat(match inclusive {
                true => a.reshape(*shape).scan_axis(*axis, element(*init), operator(op)),
                false => a.reshape(*shape).exclusive_scan_axis(*axis, element(*init), operator(op)),
            }),
            Operation::ScanByKey { key, inclusive: true, init, op } => {
                a.scan_by_key(keys(key), element(*init), operator(op))
            }
            Operation::ScanByKey { key, init, op, .. } => {
                a.exclusive_scan_by_key(keys(key), element(*init), operator(op))
            }
            Operation::SlidingMap { shape, window, edges, cells, map } => {
                flat(a.reshape(*shape).sliding_map_slice::<T::Val, T::Val>(edges.map(boundary), *window, |_, all| {
                    arrays.call_on(map, &cells.iter().flat_map(|&cell| handles(all[cell])).collect::<Vec<_>>())
                }))
            }
            Operation::SlidingFold { shape, window, edges, init, step } => {
                flat(a.reshape(*shape).sliding_map_slice::<T::Val, T::Val>(edges.map(boundary), *window, |_, cells| {
                    (0u32..)
                        .zip(cells)
                        .fold(lit(element::<T>(*init)), |sum, (k, &cell)| arrays.call(step, (sum, cell, val(k))))
                }))
            }
            &Operation::Slice { shape, ranges, moving: Some(axis) } => {
                flat(a.reshape(shape).slice_at(axis, dev.full([], ranges[axis][0]), sliced(ranges)[axis]))
            }
            Operation::Evolve(body) => body.on_device(self.kind, a, arrays),
            Operation::Slice { shape, ranges, .. } => flat(a.reshape(*shape).slice(slices(*ranges))),
            Operation::Permute { shape, order } => flat(a.reshape(*shape).permute(*order)),
            Operation::Reverse { shape, axis } => flat(a.reshape(*shape).reverse(*axis)),
            Operation::Broadcast { shape, to } => flat(a.reshape(*shape).broadcast(*to)),
            Operation::Concatenate { other, shapes, axis } => {
                flat(a.reshape(shapes[0]).concatenate(*axis, theirs(other).reshape(shapes[1])))
            }
            Operation::Gather { len, index } => a.gather(dev.range(*len).map(|k| arrays.call::<Val<usize>>(index, k))),
            Operation::Pairs { shape, axis, op } => {
                let swap = |[x, y]: [T::Val; 2]| [op.as_ref().map_or(y, |op| arrays.call(op, (x, y))), x];
                flat(a.reshape(*shape).chunks_axis(*axis).map::<[T::Val; 2], _>(swap).flatten_axis(*axis))
            }
            Operation::Butterflies { strides, op } => {
                let len = a.len() - a.len() % (2 * strides[strides.len() - 1]);
                let swap = |[x, y]: [T::Val; 2]| [arrays.call(op, (x, y)), x];
                strides.iter().fold(a.slice(..len), |a, &stride| {
                    flat(a.reshape([len / stride, stride]).chunks_axis(0).map::<[T::Val; 2], _>(swap).flatten_axis(0))
                })
            }
            &Operation::WalkRows { width, is_reversed, init, ref step } => {
                let rows = a.reshape([a.len() / width, width]);
                let walk = |number: Val<usize>, row: &foldwork::extend::Row<T::Val>| {
                    let start = (row.start(), lit(element::<T>(init)));
                    Seq::<Val<usize>>::range(0, width).fold::<(_, T::Val), _>(start, |(end, sum), k: Val<usize>| {
                        let cell = rows.at([number, if is_reversed { width - 1 - k } else { k }]);
                        let sum: T::Val = arrays.call(step, (sum, cell));
                        (row.push(end, sum), sum)
                    })
                };
                flat(dev.range(rows.shape()[0]).collect_rows(width + 1, element::<T>(init), walk).0.items)
            }
            Operation::Iterate { next } => a.enumerate().map::<T::Val, T::Val>(|(position, x)| {
                let scrambled =
                    |seed| scramble().fold(seed, |x: Val<u64>, (shift, factor)| (x ^ (x >> lit(shift))) * lit(factor));
                let seeds =
                    unfold(position.cast::<u64>(), |seed: Val<u64>| maybe((seed % 5).ne(0), || ((), scrambled(seed))));
                seeds.fold(x, |x: T::Val, (): ()| -> T::Val { arrays.call(next, x) })
            }),
            Operation::Filter(keep) => a.filter(|x| arrays.call(keep, x)),
            Operation::Sort => a.sort(),
            Operation::SortByKey(key) => match key.result_types.len() {
                1 => a.sort_by_key::<Val<u64>, Val<u64>>(|x| arrays.call(key, x)),
                _ => a.sort_by_key::<[Val<u64>; 2], [Val<u64>; 2]>(|x| arrays.call(key, x)),
            },
            Operation::SortAxis { shape, axis, key } => flat(match key.result_types.len() {
                1 => a.reshape(*shape).sort_axis_by_key::<Val<u64>, Val<u64>>(*axis, |x| arrays.call(key, x)),
                _ => a.reshape(*shape).sort_axis_by_key::<[Val<u64>; 2], [Val<u64>; 2]>(*axis, |x| arrays.call(key, x)),
            }),
            Operation::TopK { shape, count, key } => flat(match key.result_types.len() {
                1 => a.reshape(*shape).top_k_by_key::<Val<u64>, Val<u64>>(*count, |x| arrays.call(key, x)),
                _ => a.reshape(*shape).top_k_by_key::<[Val<u64>; 2], [Val<u64>; 2]>(*count, |x| arrays.call(key, x)),
            }),
            Operation::SelectNth { shape, axis, ranks } => flat(a.reshape(*shape).select_nth(*axis, ranks)),
            Operation::SortedPart(part) => a.sort().slice(part.clone()),
            Operation::SortBy(key) => {
                a.sort_by(|x, y| arrays.call::<Val<u64>>(key, x).lt(arrays.call::<Val<u64>>(key, y)))
            }
            Operation::Scatter { other, index, op } => a.scatter(positions(other, index), theirs(other), operator(op)),
            Operation::WithSlice { other, shape, ranges, moving } => {
                let (values, base) =
                    (theirs(other).slice(..sliced(*ranges).iter().product::<usize>()), a.reshape(*shape));
                drop(a);
                let values = values.reshape(sliced(*ranges));
                flat(match *moving {
                    Some(axis) => base.with_slice_at(axis, dev.full([], ranges[axis][0]), values),
                    None => base.with_slice(slices(*ranges), values),
                })
            }
            Operation::WithIndices { other, index } => a.with_indices(positions(other, index), theirs(other)),
            Operation::Contract { other, shape, columns, is_transposed, init, step } => {
                let (right, source) = ([shape[0], shape[2], *columns], theirs(other));
                let right = source.gather(dev.range(right.iter().product()).map(|k| k % source.len())).reshape(right);
                let right = if *is_transposed { right.permute([0, 2, 1]).store()?.permute([0, 2, 1]) } else { right };
                flat(
                    a.reshape(*shape)
                        .contract::<T, T, T::Val>(right, element(*init), |sum, x, y| arrays.call(step, (sum, x, y))),
                )
            }
            Operation::Unfold { capacity, more, next } => {
                let step = |x: T::Val| {
                    maybe::<(T::Val, T::Val), _>(arrays.call::<Val<bool>>(more, x), || {
                        (x, arrays.call::<T::Val>(next, x))
                    })
                };
                flat(a.unfold(*capacity, step).items)
            }
            _ => unreachable!("the others are sources, or change the kind"),
        })
    }
}
