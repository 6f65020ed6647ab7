//! The rules of folds, scans and scatters with an operator.
//!
//! As for derivatives, each is a loop from left to right. Once the slope of every running total is known, the way back through
//! the operator is a map. A fold finds those slopes by a scan from each side, and a scan by a backward scan of affine maps. Sums,
//! `min` and `max` have short cuts. See Bruun and others, *Reverse-mode AD of reduce-by-index and scan in Futhark* (2023).

use std::collections::BTreeMap;
use std::sync::Arc;

use super::backward::{Backward, Step};
use super::build::{addition, all_untaken, at, floats, init_of, nothing, operator};
use super::rows::Rows;
use super::terms::Slopes;
use crate::autodiff::reverse::{Outside, Reverse, Slope, untaken};
use crate::graph::{Lines, Op, Order};
use crate::ir::{Binary, Compare, Expr, Stmt, Ty, Unary};
use crate::runtime::{Node, Recipe};
use crate::scalar::{Item, partition_point, sloped_like, to_index};
use crate::trace::{self, Closure, Handle, Lambda};
use crate::{Result, lit, val};

/// The one operation by which `op` makes `column` of the same column of its operands, if it does so.
pub(super) fn plain_operation(op: &Closure, column: usize) -> Option<Binary> {
    let body = &op.routine.function.body;
    let sides = [body.args[column], body.args[body.results.len() + column]];
    body.stmts.iter().filter(|_| !op.routine.has_rules).find_map(|stmt| match *stmt {
        Stmt::Let { id, expr: Expr::Binary(op, a, b), .. } if id == body.results[column] => {
            ([a, b] == sides || [b, a] == sides).then_some(op)
        }
        _ => None,
    })
}

fn is_extreme(op: &Closure, column: usize) -> bool {
    matches!(plain_operation(op, column), Some(Binary::Min | Binary::Max))
}

/// Whether `op` has a kink, where its slopes may depend on the grouping.
fn has_kinks(op: &Closure) -> bool {
    let (function, mut found) = (&op.routine.function, op.routine.has_rules);
    function.body.each_expr(|id, expr| {
        found |= function.ty(id).is_float()
            && matches!(expr, Expr::Binary(Binary::Min | Binary::Max, ..) | Expr::Unary(Unary::Abs, _));
    });
    found
}

/// Inside a closure, `later` if not `has_earlier`, and else what `combined` gives.
fn unless_alone(op: &Closure, has_other: Handle, combined: impl FnOnce() -> Item, alone: &[Handle]) -> Item {
    match op.routine.cost.is_total() {
        true => has_other.select(combined(), alone),
        false => trace::branch(has_other, combined, || alone.to_vec()),
    }
}

/// `op` on elements of these `types` that come after a flag, with an `init` that stands for none. It may have its sides `swapped`.
fn without_init(op: &Closure, types: &[Ty], swapped: bool) -> Closure {
    operator(&[&[Ty::Bool], types].concat(), &vec![0; 1 + types.len()], |a, b| {
        let sides = if swapped { [&b[1..], &a[1..]] } else { [&a[1..], &b[1..]] };
        [vec![lit(true).handle()], unless_alone(op, a[0], || op.import()(&sides.concat()), &b[1..])].concat()
    })
}

/// If the operator of `step` takes the least or the greatest of some floats, the same work by one that counts their ties. So the
/// slope is shared equally whatever the grouping.
pub(super) fn sharing_ties(Step { node, recipe, origin }: Step) -> Option<Arc<Node>> {
    let (op, width) = (recipe.closure(0), node.types.len());
    let extremes = Vec::from_iter(floats(&node.types).into_iter().filter(|&column| is_extreme(&op, column)));
    let ones = vec![1; extremes.first().map(|_| extremes.len())?];
    let types = [&node.types[..], &vec![Ty::U64; ones.len()]].concat();
    let is_scatter = matches!(recipe.op, Op::Scatter(_));
    let init = if is_scatter { Vec::new() } else { [init_of(&op), &ones].concat() };
    let counting = operator(&types, &init, |a, b| {
        let mut both = op.import()(&[&a[..width], &b[..width]].concat());
        for (&column, k) in extremes.iter().zip(width..) {
            let (best, zero) = (both[column], lit(0usize).handle());
            let [left, right] = [a, b].map(|side| side[column].compare(Compare::Eq, best).select_one(side[k], zero));
            let (ties, ty) = (left.binary(Binary::Add, right), best.ty());
            let share = right.cast(ty).binary(Binary::Div, ties.cast(ty));
            let mean = b[column].binary(Binary::Sub, a[column]).mul_add(share, a[column]);
            both[column] = sloped_like(&[best], &[a[column].compare(Compare::Eq, b[column]).select_one(mean, best)])[0];
            both.push(ties);
        }
        both
    });
    let counted = |(k, input): (usize, &Arc<Node>)| match k {
        1 => input.clone(),
        _ => origin.zipped(&[input, &origin.filled(input.len, &types[width..], |_| 1)]),
    };
    let inputs = Vec::from_iter(recipe.inputs().iter().enumerate().map(counted));
    let all = origin.flat(node.len, &types, Recipe::new(recipe.op.clone(), &Vec::from_iter(&inputs)).with(counting));
    Some(origin.columns(&[node.len], &[&all], 0..width))
}

/// A scatter, as a fold of each bin's old element and its values, which a sort brings together.
fn as_segments(Step { node, recipe, origin }: Step) -> Arc<Node> {
    let [base, positions, values] = recipe.inputs() else { unreachable!("a scatter has three inputs") };
    let bins = origin.range(base.len);
    let keys = origin.joined(&bins, &origin.gathered(&bins, positions));
    let keyed = origin.zipped(&[&keys, &origin.joined(base, values)]);
    let key = Closure::trace_unlimited(&keyed.types, &mut |all| vec![all[0]]);
    let sorted = origin.flat(keyed.len, &keyed.types, Recipe::new(Op::Sort(Order::Key), &[&keyed]).with(key));
    let offsets = origin.mapped(base.len + 1, &[], |bin, _| {
        vec![partition_point(lit(0), val(sorted.len), |k| to_index(sorted.at(k.handle())[0]).lt(bin)).handle()]
    });
    let items = origin.mapped(sorted.len, &[&sorted], |_, all| [&[lit(true).handle()], &all[1..]].concat());
    let fold = Recipe::new(Op::Fold(Lines::Segments), &[&items, &offsets]).with(without_init(
        &recipe.closure(0),
        &node.types,
        false,
    ));
    origin.columns(&[node.len], &[&origin.flat(node.len, &items.types, fold)], 1..items.types.len())
}

/// An entry of a matrix or a vector, by its row and any column.
type Entry = (usize, Option<usize>);

/// The entries of an affine map between slopes that may not be zero, nor in a product of such maps.
struct Affine(BTreeMap<Entry, usize>);

impl Affine {
    /// `matrix` has an entry for each row and column, and `rows` are all that there are.
    fn closed(rows: &[usize], matrix: impl Iterator<Item = (usize, usize)>) -> Self {
        let mut entries = std::collections::BTreeSet::from_iter(matrix);
        for &middle in rows {
            let paths = rows.iter().flat_map(|&to| rows.iter().map(move |&from| (to, from)));
            let paths = Vec::from_iter(
                paths.filter(|&(to, from)| entries.contains(&(to, middle)) && entries.contains(&(middle, from))),
            );
            entries.extend(paths);
        }
        let all = rows.iter().map(|&row| (row, None)).chain(entries.into_iter().map(|(to, from)| (to, Some(from))));
        Self(all.zip(0..).collect())
    }

    /// The entries in the order of an element's columns.
    fn entries(&self) -> Vec<Entry> {
        let mut entries = Vec::from_iter(self.0.keys().copied());
        entries.sort_by_key(|entry| self.0[entry]);
        entries
    }

    /// The map that applies `first`, and then `second`.
    fn composed(&self, first: &[Handle], second: &[Handle]) -> Item {
        let entry = |(to, from): Entry| {
            let own = second[self.0[&(to, from)]];
            let factors = self.0.range((to, Some(0))..(to + 1, None)).filter_map(|(&(_, middle), &factor)| {
                Some(first[*self.0.get(&(middle?, from))?].cast(own.ty()).binary(Binary::MulUnlessZero, second[factor]))
            });
            factors
                .chain(from.is_none().then_some(own))
                .reduce(|a, b| a.binary(Binary::Add, b))
                .unwrap_or(untaken(own.ty()))
        };
        self.entries().into_iter().map(entry).collect()
    }
}

/// A fold or a scan, on its way back.
struct Totals<'a> {
    step: Step<'a>,
    rows: Rows<'a>,
    /// These are held.
    op: Closure,
    items: Arc<Node>,
    /// The total before each item.
    before: Arc<Node>,
}

impl<'a> Totals<'a> {
    fn of(step @ Step { node, recipe, origin }: Step<'a>, rows: Rows<'a>) -> Self {
        let (op, items) = (origin.held_in(recipe.closure(0)), origin.held(&recipe.inputs()[0]));
        let known = match recipe.op {
            Op::Scan { lines: Lines::Along { .. }, inclusive: false } => Some(node.clone()),
            Op::Scan { .. } => rows.shifted(node, init_of(&op)),
            _ => None,
        };
        let before = origin.held(&known.unwrap_or_else(|| rows.scan(&items, op.clone(), false)));
        Self { step, rows, op, items, before }
    }

    /// The total after each item, as a function of that item and of what the operator captures.
    fn after(&self) -> Arc<Node> {
        let Step { recipe, origin, .. } = self.step;
        origin.mapped(self.items.len, &[&self.before, &recipe.inputs()[0]], |_, both| recipe.closure(0).import()(both))
    }

    /// The fold of each item's row, as a function of the total [`after`](Self::after) it.
    fn by_both_sides(&self) -> Arc<Node> {
        let (origin, types, len) = (self.step.origin, &self.items.types, self.items.len);
        let flagged = origin.zipped(&[&origin.filled(len, &[Ty::Bool], |_| 1), &self.items]);
        let rest = origin.held(&self.rows.scan_backwards(&flagged, without_init(&self.op, types, true), false));
        origin.mapped(len, &[&rest, &self.after()], |_, all| {
            let (rest, after) = all[1..].split_at(types.len());
            unless_alone(&self.op, all[0], || self.op.import()(&[after, rest].concat()), after)
        })
    }

    /// The slopes of the totals [`after`](Self::after) the items. `given` are those that the totals after them have from
    /// elsewhere if it is `inclusive`, and else those before them.
    fn by_affine_maps(&self, given: &Slopes, inclusive: bool, is_steep: [bool; 2]) -> Slopes {
        let (origin, types, len) = (self.step.origin, &self.items.types, self.items.len);
        let (mut columns, mut affine) = (given.columns.clone(), None);
        let maps = origin.mapped(len, &[&self.before, &self.items, &given.node], |_, all| {
            let ((sides, own), call) = (all.split_at(2 * types.len()), self.op.import());
            let (op, outside) =
                (Lambda::new(&types.repeat(2), &mut |args| call(args)), Outside { is_steep, ..Outside::default() });
            let moving = Vec::from_iter(types.iter().map(|ty| ty.is_float()));
            let (mut matrix, mut done) = (BTreeMap::new(), 0);
            while let Some(&from) = columns.get(done) {
                let seeded = Vec::from_iter((0..types.len()).map(|column| column == from));
                let one = Slope::taken(lit(1u8).handle().cast(types[from]));
                let seeds = seeded.iter().map(|is_seeded| is_seeded.then_some(one)).collect();
                let found = Reverse::new(op.region(), &moving, &seeded, &outside).pull(sides, seeds).args;
                for (to, slope) in found.into_iter().enumerate().filter_map(|(to, slope)| Some((to, slope?))) {
                    matrix.insert((to, from), slope.value);
                    columns.extend((!columns.contains(&to)).then_some(to));
                }
                done += 1;
            }
            columns.sort_unstable();
            let affine = affine.insert(Affine::closed(&columns, matrix.keys().copied()));
            let map = |of: &dyn Fn(Entry) -> Option<Handle>| {
                Item::from_iter(affine.entries().into_iter().map(|entry| of(entry).unwrap_or(untaken(types[entry.0]))))
            };
            let vector = map(&|(to, from)| given.of(own, to).filter(|_| from.is_none()));
            let mut result = map(&|(to, from)| matrix.get(&(to, from?)).copied());
            let offset = if inclusive { affine.composed(&vector, &result) } else { vector };
            result[..columns.len()].copy_from_slice(&offset[..columns.len()]);
            result
        });
        let affine = affine.expect("the closure has been traced");
        let op = operator(&maps.types, &Vec::from_iter(maps.types.iter().copied().map(nothing)), |a, b| {
            affine.composed(a, b)
        });
        let later = origin.picked(&self.rows.scan_backwards(&maps, op, false), &Vec::from_iter(0..columns.len()));
        let later = Slopes { node: later, columns: columns.clone() };
        if inclusive { origin.added(len, types, columns, &[given, &later]) } else { later }
    }
}

impl Backward {
    /// A fold, or a scatter with an operator.
    pub(super) fn fold(&mut self, step @ Step { recipe, origin, .. }: Step, slopes: &Slopes) -> Result<()> {
        let (op, inputs) = (recipe.closure(0), recipe.inputs());
        let (rows, base, items) = match &recipe.op {
            Op::Fold(lines) => (Rows::of_lines(origin, lines, inputs), None, &inputs[0]),
            _ => (Rows::of_bins(origin, &inputs[1], inputs[0].len), Some(&inputs[0]), &inputs[2]),
        };
        let is_sum = |column: usize| plain_operation(&op, column) == Some(Binary::Add);
        if let Some(sums) = origin.kept(slopes, |column| is_sum(column).then_some(column)) {
            self.give(items, sums.holding(rows.spread(&sums.node)));
            base.into_iter().for_each(|base| self.give(base, sums.clone()));
        }
        for (position, &column) in slopes.columns.iter().enumerate().filter(|&(_, &column)| is_extreme(&op, column)) {
            self.extreme(step, &rows, [base, Some(items)], column, &origin.picked(&slopes.node, &[position]));
        }
        let others = origin.kept(slopes, |column| (!is_sum(column) && !is_extreme(&op, column)).then_some(column));
        let Some(others) = others else { return Ok(()) };
        if base.is_some() {
            return self.through(step, &as_segments(step), others);
        }
        let (spread, totals) = (others.holding(rows.spread(&others.node)), Totals::of(step, rows));
        if !has_kinks(&op) {
            return self.through(step, &totals.by_both_sides(), spread);
        }
        let at_ends = origin.mapped(items.len, &[&totals.rows.are_last(), &spread.node], |_, both| {
            both[0].select(both[1..].to_vec(), &all_untaken(&spread.node.types))
        });
        self.through(
            step,
            &totals.after(),
            totals.by_affine_maps(&spread.holding(at_ends), true, self.steepness(step.node)),
        )
    }

    /// Shares the `slopes` of a `column` that is the least or the greatest among those that tie for it: a base or `init`, and items.
    fn extreme(
        &mut self,
        Step { node, recipe, origin }: Step,
        rows: &Rows,
        [base, items]: [Option<&Arc<Node>>; 2],
        column: usize,
        slopes: &Arc<Node>,
    ) {
        let (ty, best, items) = (node.types[column], origin.picked(node, &[column]), items.expect("there are items"));
        let ties = |array: &Arc<Node>, best: &Arc<Node>| {
            origin.mapped(array.len, &[best, array], |_, both| vec![both[0].compare(Compare::Eq, both[1 + column])])
        };
        let first = base.cloned().unwrap_or_else(|| {
            let op = recipe.closure(0);
            origin.mapped(node.len, &[], |_, _| {
                node.types.iter().zip(init_of(&op)).map(|(&ty, &word)| trace::param(ty, word)).collect()
            })
        });
        let (first_ties, item_ties) = (ties(&first, &best), ties(items, &rows.spread(&best)));
        let shares = origin.mapped(node.len, &[slopes, &rows.count(&item_ties), &first_ties], |_, all| {
            vec![all[0].binary(Binary::Div, (to_index(all[1]) + to_index(all[2])).max(lit(1)).handle().cast(ty))]
        });
        for (array, ties, shares) in [(&first, &first_ties, &shares), (items, &item_ties, &rows.spread(&shares))] {
            let own =
                origin.mapped(array.len, &[ties, shares], |_, both| vec![both[0].select_one(both[1], untaken(ty))]);
            self.give(array, Slopes { node: own, columns: vec![column] });
        }
    }

    pub(super) fn scan(
        &mut self,
        step @ Step { node, recipe, origin }: Step,
        slopes: Slopes,
        lines: &Lines,
        inclusive: bool,
    ) -> Result<()> {
        if let Some(counted) = sharing_ties(step) {
            return self.through(step, &counted, slopes);
        }
        let (op, rows) = (recipe.closure(0), Rows::of_lines(origin, lines, recipe.inputs()));
        let is_sum = |column: usize| plain_operation(&op, column) == Some(Binary::Add);
        if let Some(sums) = origin.kept(&slopes, |column| is_sum(column).then_some(column)) {
            let later = rows.scan_backwards(&sums.node, addition(&at(&node.types, &sums.columns)), inclusive);
            self.give(&recipe.inputs()[0], sums.holding(later));
        }
        let Some(others) = origin.kept(&slopes, |column| (!is_sum(column)).then_some(column)) else { return Ok(()) };
        let totals = Totals::of(step, rows);
        self.through(step, &totals.after(), totals.by_affine_maps(&others, inclusive, self.steepness(node)))
    }
}
