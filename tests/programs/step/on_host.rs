//! What each step means, as plain sequential Rust.

use std::cmp::Ordering;

use foldwork::__derive::Ty;
use foldwork_core::internal::ir::Primitive;
use foldwork_core::with_type;

use super::{Edge, Operation, Shape, Step, scramble, sliced};
use crate::closure::{Closure, Host};
use crate::support::{exact_sum, flat, indices, prefixes, tree_fold};
use crate::table::{Row, canonical};

/// The order of a sort: -0 before +0, and every NaN last.
fn order(types: &[Ty], a: &Row, b: &Row) -> Ordering {
    let column = |k: usize| match (types[k], canonical(types[k], a[k]), canonical(types[k], b[k])) {
        (ty, a, b) if ty.is_float() && a.max(b) == u64::MAX => a.cmp(&b),
        (Ty::F32, a, b) => f32::from_word(a).total_cmp(&f32::from_word(b)),
        (Ty::F64, a, b) => f64::from_word(a).total_cmp(&f64::from_word(b)),
        (ty, a, b) => with_type!(ty, T => T::from_word(a).partial_cmp(&T::from_word(b)).unwrap()),
    };
    (0..types.len()).map(column).find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
}

fn with(mut index: Shape, axis: usize, position: usize) -> Shape {
    index[axis] = position;
    index
}

/// The cell of `rows` at `index`, which may lie outside. Of several edges that give a value, the last decides.
fn beyond(rows: &[Row], shape: Shape, edges: [Edge; 3], index: [i64; 3]) -> Row {
    let (mut inside, mut given) = ([0; 3], None);
    for (axis, (position, len)) in index.into_iter().zip(shape.map(|len| len as i64)).enumerate() {
        inside[axis] = match edges[axis] {
            _ if (0..len).contains(&position) => position,
            Edge::Periodic => position.rem_euclid(len),
            Edge::Clamp | Edge::Valid => position.clamp(0, len - 1),
            Edge::Mirror => (0..len).chain((1..len - 1).rev()).cycle().nth(position.unsigned_abs() as usize).unwrap(),
            Edge::Ends(ends) => {
                given = Some(ends[usize::from(position > 0)]);
                0
            }
        } as usize;
    }
    given.unwrap_or(rows[flat(inside, shape)])
}

/// What `f` makes of each window, whose cells it asks for by number.
fn slide(
    rows: &[Row],
    shape: Shape,
    window: Shape,
    edges: [Edge; 3],
    f: impl Fn(&dyn Fn(usize) -> Row) -> Row,
) -> Vec<Row> {
    let offsets: Vec<Shape> = indices(window).collect();
    let trim = [0, 1, 2].map(|axis| if edges[axis] == Edge::Valid { window[axis] / 2 } else { 0 });
    let result = |index: Shape| {
        let at = |cell: usize| [0, 1, 2].map(|k| (index[k] + trim[k] + offsets[cell][k]) as i64 - window[k] as i64 / 2);
        f(&|cell| beyond(rows, shape, edges, at(cell)))
    };
    indices([0, 1, 2].map(|axis| shape[axis] - 2 * trim[axis])).map(result).collect()
}

impl Step {
    /// The step's result. The arrays must have the lengths for which it was made.
    pub fn on_host<'a>(&'a self, host: &'a Host) -> Vec<Row> {
        let own = if self.is_source() { self.kind } else { host.arrays[self.operand].kind };
        let (rows, types) = (host.arrays.get(self.operand).map_or(&[][..], |operand| &operand.rows), own.types());
        let (width, theirs) = (types.len(), |other: &usize| &host.arrays[*other].rows);
        let unary = |closure| {
            let f = host.function(closure);
            move |row: &Row| f(&row[..width])
        };
        let binary = |closure: &'a Closure| {
            let (f, second) = (host.function(closure), closure.args.len() - width);
            move |a: Row, b: Row| f(&[&a[..width], &b[..second]].concat())
        };
        let placed = |closure| {
            let f = host.function(closure);
            move |(k, row): (usize, &Row)| f(&[&[k as u64], &row[..width]].concat())
        };
        // A position out of bounds is a fault.
        let checked = |position: Row, len: usize| match position[0] as usize {
            position if position < len => Some(position),
            _ => (host.fault(Ty::U64) == 1).then_some(0),
        };
        let line = |shape: Shape, axis: usize, index: Shape| -> Vec<Row> {
            (0..shape[axis]).map(|k| rows[flat(with(index, axis, k), shape)]).collect()
        };
        let view = |from: Shape, to: Shape, source: &dyn Fn(Shape) -> Shape| {
            indices(to).map(|index| rows[flat(source(index), from)]).collect()
        };
        let runs = |key| -> Vec<Vec<Row>> {
            let keyed: Vec<(Row, Row)> = rows.iter().map(unary(key)).zip(rows.iter().copied()).collect();
            keyed.chunk_by(|a, b| a.0 == b.0).map(|run| run.iter().map(|item| item.1).collect()).collect()
        };
        let scan = |items: &[Row], init: Row, inclusive: bool, op: &dyn Fn(Row, Row) -> Row| {
            prefixes(items, init, op)[usize::from(inclusive)..][..items.len()].to_vec()
        };
        let sorted = |keys: Vec<Row>, types: &[Ty]| -> Vec<Row> {
            let mut keyed: Vec<(Row, Row)> = keys.into_iter().zip(rows.iter().copied()).collect();
            keyed.sort_by(|a, b| order(types, &a.0, &b.0));
            keyed.into_iter().map(|item| item.1).collect()
        };
        // The elements at `ranks` of each line, in the `order` of their `keys`.
        let ranked =
            |shape: Shape, axis: usize, ranks: &[usize], keys: &[Row], order: &dyn Fn(&Row, &Row) -> Ordering| {
                let own = with(shape, axis, ranks.len());
                let mut all = vec![Row::default(); own.iter().product()];
                for index in indices(with(shape, axis, 1)) {
                    let mut places: Vec<usize> = (0..shape[axis]).map(|k| flat(with(index, axis, k), shape)).collect();
                    places.sort_by(|&a, &b| order(&keys[a], &keys[b]));
                    ranks
                        .iter()
                        .enumerate()
                        .for_each(|(k, &rank)| all[flat(with(index, axis, k), own)] = rows[places[rank]]);
                }
                all
            };
        let keys = |key| rows.iter().map(unary(key)).collect::<Vec<_>>();

        match &self.operation {
            &Operation::Data { len, seed, is_awkward, .. } => own.rows(seed, len, is_awkward),
            &Operation::Full { len, value } => vec![value; len],
            Operation::Range { len, map } => {
                let f = host.function(map);
                (0..*len as u64).map(|k| f(&[k])).collect()
            }
            Operation::Map(map) => rows.iter().map(unary(map)).collect(),
            Operation::Enumerate(map) => rows.iter().enumerate().map(placed(map)).collect(),
            Operation::Zip { other, map } => {
                let f = binary(map);
                rows.iter().zip(theirs(other)).map(|(&a, &b)| f(a, b)).collect()
            }
            Operation::Fold { init, op } => vec![tree_fold(rows, *init, binary(op))],
            Operation::FoldAxis { shape, axis, init, op } => {
                let op = binary(op);
                indices(with(*shape, *axis, 1))
                    .map(|index| tree_fold(&line(*shape, *axis, index), *init, &op))
                    .collect()
            }
            Operation::Normalise { shape, axis, rounds, init, op, map } => {
                let (op, map, mut all) = (binary(op), binary(map), rows.to_vec());
                for index in (0..*rounds).flat_map(|_| indices(with(*shape, *axis, 1))) {
                    let places: Vec<usize> = (0..shape[*axis]).map(|k| flat(with(index, *axis, k), *shape)).collect();
                    let total = tree_fold(&places.iter().map(|&place| all[place]).collect::<Vec<_>>(), *init, &op);
                    places.into_iter().for_each(|place| all[place] = map(all[place], total));
                }
                all
            }
            Operation::FoldOthers { shape, axis, init, op } => {
                let (op, mut members) = (binary(op), vec![Vec::new(); shape[*axis]]);
                indices(*shape).zip(rows).for_each(|(index, &row)| members[index[*axis]].push(row));
                members.iter().map(|members| tree_fold(members, *init, &op)).collect()
            }
            Operation::FoldSegments { offsets, init, op } => {
                let op = binary(op);
                offsets.windows(2).map(|ends| tree_fold(&rows[ends[0]..ends[1]], *init, &op)).collect()
            }
            Operation::FoldRuns { key, init, op } => {
                let op = binary(op);
                runs(key).iter().map(|run| tree_fold(run, *init, &op)).collect()
            }
            Operation::ScanAxis { shape, axis, inclusive, init, op } => {
                let (op, mut all) = (binary(op), rows.to_vec());
                for index in indices(with(*shape, *axis, 1)) {
                    let sums = scan(&line(*shape, *axis, index), *init, *inclusive, &op);
                    sums.into_iter().enumerate().for_each(|(k, sum)| all[flat(with(index, *axis, k), *shape)] = sum);
                }
                all
            }
            Operation::ScanByKey { key, inclusive, init, op } => {
                let op = binary(op);
                runs(key).iter().flat_map(|run| scan(run, *init, *inclusive, &op)).collect()
            }
            Operation::SlidingMap { shape, window, edges, cells, map } => {
                let f = host.function(map);
                slide(rows, *shape, *window, *edges, |cell| {
                    f(&cells.iter().flat_map(|&k| cell(k).into_iter().take(width)).collect::<Vec<_>>())
                })
            }
            Operation::SlidingFold { shape, window, edges, init, step } => {
                let (f, cells) = (host.function(step), 0..window.iter().product());
                slide(rows, *shape, *window, *edges, |cell| {
                    cells.clone().fold(*init, |sum, k| f(&[&sum[..width], &cell(k)[..width], &[k as u64]].concat()))
                })
            }
            &Operation::Slice { shape, ranges, .. } => {
                view(shape, sliced(ranges), &|index| [0, 1, 2].map(|k| ranges[k][0] + index[k] * ranges[k][2]))
            }
            &Operation::Permute { shape, order } => view(shape, order.map(|axis| shape[axis]), &|index| {
                (0..3).fold(index, |source, k| with(source, order[k], index[k]))
            }),
            &Operation::Reverse { shape, axis } => {
                view(shape, shape, &|index| with(index, axis, shape[axis] - 1 - index[axis]))
            }
            &Operation::Broadcast { shape, to } => view(shape, to, &|index| [0, 1, 2].map(|k| index[k] % shape[k])),
            &Operation::Concatenate { other, shapes: [first, second], axis } => {
                let cell = |index: Shape| match index[axis].checked_sub(first[axis]) {
                    None => rows[flat(index, first)],
                    Some(position) => theirs(&other)[flat(with(index, axis, position), second)],
                };
                indices(with(first, axis, first[axis] + second[axis])).map(cell).collect()
            }
            Operation::Gather { len, index } => {
                let f = host.function(index);
                (0..*len as u64).map(|k| checked(f(&[k]), rows.len()).map_or(Row::default(), |k| rows[k])).collect()
            }
            Operation::Pairs { shape, axis, op } => {
                let op = op.as_ref().map(binary);
                let cell = |index: Shape| {
                    let [own, partner] = [0, 1].map(|flip| rows[flat(with(index, *axis, index[*axis] ^ flip), *shape)]);
                    op.as_ref().filter(|_| index[*axis].is_multiple_of(2)).map_or(partner, |op| op(own, partner))
                };
                indices(*shape).map(cell).collect()
            }
            Operation::Butterflies { strides, op } => {
                let (op, len) = (binary(op), rows.len() - rows.len() % (2 * strides[strides.len() - 1]));
                let mut all = rows[..len].to_vec();
                for &stride in strides {
                    for k in (0..len).filter(|k| (k / stride).is_multiple_of(2)) {
                        (all[k], all[k + stride]) = (op(all[k], all[k + stride]), all[k]);
                    }
                }
                all
            }
            &Operation::WalkRows { width, is_reversed, init, ref step } => {
                let (step, mut all) = (binary(step), Vec::new());
                for row in rows.chunks(width) {
                    let mut sum = init;
                    for k in 0..width {
                        sum = step(sum, row[if is_reversed { width - 1 - k } else { k }]);
                        all.push(sum);
                    }
                    all.push(init);
                }
                all
            }
            Operation::Iterate { next } => {
                let scrambled = |&seed: &u64| {
                    Some(scramble().fold(seed, |x, (shift, factor)| (x ^ (x >> shift)).wrapping_mul(factor)))
                };
                let seeds =
                    |position| std::iter::successors(Some(position), scrambled).take_while(|seed| seed % 5 != 0);
                let next = unary(next);
                (0..).zip(rows).map(|(position, &x)| seeds(position).fold(x, |x, _| next(&x))).collect()
            }
            &Operation::Product { sides: [m, n, step], depth } => {
                let at = |k: usize| f64::from_word(rows[k % rows.len()][0]);
                let cell = |k: usize| {
                    (0..depth).fold(0.0, |sum, along| at(k / n * depth + along).mul_add(at(along * n + k % n), sum))
                };
                (0..m * n).step_by(step).map(|k| [cell(k).to_word(), 0, 0]).collect()
            }
            Operation::Filter(keep) => {
                let keep = unary(keep);
                rows.iter().filter(|row| keep(row)[0] != 0).copied().collect()
            }
            Operation::Sort => sorted(rows.to_vec(), &types),
            Operation::SortByKey(key) | Operation::SortBy(key) => {
                sorted(rows.iter().map(unary(key)).collect(), &key.result_types)
            }
            Operation::SortAxis { shape, axis, key } => {
                ranked(*shape, *axis, &Vec::from_iter(0..shape[*axis]), &keys(key), &|a, b| {
                    order(&key.result_types, a, b)
                })
            }
            Operation::TopK { shape, count, key } => {
                ranked(*shape, 2, &Vec::from_iter(0..*count), &keys(key), &|a, b| order(&key.result_types, b, a))
            }
            Operation::SelectNth { shape, axis, ranks } => {
                ranked(*shape, *axis, ranks, rows, &|a, b| order(&types, a, b))
            }
            Operation::SortedPart(part) => Vec::from(&sorted(rows.to_vec(), &types)[part.clone()]),
            Operation::Scatter { other, index, op } => {
                let (mut bins, op) = (vec![Vec::new(); rows.len()], binary(op));
                for (position, &value) in theirs(other).iter().enumerate().map(placed(index)).zip(theirs(other)) {
                    checked(position, rows.len()).into_iter().for_each(|bin| bins[bin].push(value));
                }
                bins.iter().zip(rows).map(|(bin, &init)| tree_fold(bin, init, &op)).collect()
            }
            Operation::ScatterAdd { other, index } => {
                let is_single = types[0] == Ty::F32;
                let wide = |row: &Row| if is_single { f32::from_word(row[0]).into() } else { f64::from_word(row[0]) };
                let mut bins: Vec<Vec<f64>> = rows.iter().map(|row| vec![wide(row)]).collect();
                for (position, value) in theirs(other).iter().enumerate().map(placed(index)).zip(theirs(other)) {
                    checked(position, rows.len()).into_iter().for_each(|bin| bins[bin].push(wide(value)));
                }
                let sum = |terms: &Vec<f64>| {
                    if is_single {
                        (exact_sum(terms, 24, -149) as f32).to_word()
                    } else {
                        exact_sum(terms, 53, -1074).to_word()
                    }
                };
                bins.iter().map(|terms| [sum(terms), 0, 0]).collect()
            }
            Operation::Bincount { bins, index } => {
                let mut counts = vec![Row::default(); *bins];
                rows.iter()
                    .map(unary(index))
                    .filter_map(|position| checked(position, *bins))
                    .for_each(|bin| counts[bin][0] += 1);
                counts
            }
            Operation::Evolve(body) => body.on_host(self.operand, host),
            &Operation::WithSlice { other, shape, ranges, .. } => {
                let mut all = rows.to_vec();
                for (index, &value) in indices(sliced(ranges)).zip(theirs(&other)) {
                    all[flat([0, 1, 2].map(|k| ranges[k][0] + index[k] * ranges[k][2]), shape)] = value;
                }
                all
            }
            Operation::WithIndices { other, index } => {
                let mut all = rows.to_vec();
                for (position, &value) in theirs(other).iter().enumerate().map(placed(index)).zip(theirs(other)) {
                    checked(position, rows.len()).into_iter().for_each(|k| all[k] = value);
                }
                all
            }
            &Operation::Contract { other, shape: [batch, m, k], columns, init, ref step, .. } => {
                let (f, right) = (host.function(step), theirs(&other));
                let cell = |[matrix, i, j]: Shape| {
                    (0..k).fold(init, |sum, along| {
                        let (a, b) = (
                            rows[flat([matrix, i, along], [batch, m, k])],
                            flat([matrix, along, j], [batch, k, columns]),
                        );
                        f(&[&sum[..width], &a[..width], &right[b % right.len()][..width]].concat())
                    })
                };
                indices([batch, m, columns]).map(cell).collect()
            }
            Operation::Unfold { capacity, more, next } => {
                let (more, next) = (unary(more), unary(next));
                let row = |&seed: &Row| {
                    // One more item is asked for than fits, to tell whether the row overflows.
                    let mut seed = seed;
                    let step = |_| (more(&seed)[0] != 0).then_some(seed).inspect(|item| seed = next(item));
                    let mut items: Vec<Row> = (0..=*capacity).map_while(step).collect();
                    items.resize(*capacity, Row::default());
                    items
                };
                rows.iter().flat_map(row).collect()
            }
        }
    }
}
