//! Takes slopes back to the arrays that a closure reads. The way depends on the read.
//!
//! | A read | Its slopes |
//! |---|---|
//! | At an index that the host knows | Add up in each element, and are then folded |
//! | At any other, in no loop | Are scattered, one from each element |
//! | At the counter of a loop that only sums | Are summed by the same loop with its roles swapped, which has a thread for each round |
//! | Any other | Are counted, and then listed and scattered, a batch at a time |

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::backward::{Backward, Step};
use super::build::{Usize, indexed, number};
use super::closure::Reversal;
use super::terms::{Slopes, Term};
use crate::autodiff::reverse::{
    Outside, Pulled, Reverse, Sink, Slope, Sum, counting, definition, most_rounds, untaken,
};
use crate::graph::{Axis, Op, Parts, View};
use crate::ir::{Binary, Expr, Id, Region, Stmt, Ty, outer_values};
use crate::runtime::{Derivative, Node, Recipe};
use crate::scalar::{Item, to_index, unravel, when};
use crate::trace::{self, Closure, Handle};
use crate::{lit, val};

/// A fold takes this many columns.
const FOLDED_COLUMNS: usize = 8;
/// A swapped loop is cut into blocks of between these lengths, to give about this many threads.
const BLOCK: [usize; 2] = [32, 4096];
const THREADS: usize = 1 << 19;
/// A batch has room for between these numbers of slopes, or for a few from each element.
const BATCH: [usize; 2] = [1 << 10, 1 << 25];
const LEAST_EACH: usize = 4;
/// The rounds that a loop is taken to have where the host cannot tell.
const ROUNDS: usize = 32;
/// Room that is left over must be filled, so such a guess counts for only this many slopes in all, or this many from each element.
const GUESSED: [usize; 2] = [1 << 21, 16];

/// The position of an array among those that the closure has captured, and one of its columns.
type Column = (usize, usize);

/// The reads of a loop whose roles are swapped.
#[derive(Default)]
struct Swapped {
    reads: FxHashMap<Id, Column>,
    /// Which of its results have slopes. Those, and then the values that it uses, are results of the backward map from `first` on.
    seeded: Vec<bool>,
    first: usize,
    count: usize,
}

/// The reads of one type that are listed.
struct Listed {
    slot: usize,
    /// Where each column starts among the sums of all.
    starts: BTreeMap<Column, usize>,
    len: usize,
    /// About how many there are for each element.
    expected: usize,
}

/// The reads of a closure that move. Their slots are results of the backward map.
#[derive(Default)]
pub(super) struct Reads {
    sinks: FxHashMap<Id, Sink>,
    columns: FxHashMap<Id, Column>,
    slots: Vec<Ty>,
    /// The index and the slot of each that the host knows.
    fixed: BTreeMap<Column, Vec<(usize, usize)>>,
    once: BTreeMap<Column, Vec<usize>>,
    /// By the position of their loop.
    swapped: BTreeMap<usize, Swapped>,
    listed: BTreeMap<Ty, Listed>,
}

/// Where a read stands.
#[derive(Clone, Copy, Default)]
struct Context<'a> {
    /// How often it runs, if it is in a loop, and whether the host knows that.
    rounds: Option<(usize, bool)>,
    sum: Option<(usize, &'a Sum<'a>)>,
}

/// Whether `index`, in an array of `len` elements, is the counter of `sum`.
fn is_counter(index: Id, len: usize, sum: &Sum) -> bool {
    let is_bounded = |within: Id| match definition(within) {
        Some(Expr::Check { value, .. }) => definition(value),
        other => other,
    };
    let is_checked = matches!(definition(index), Some(Expr::Select(within, counter, _))
        if counter == sum.counter && matches!(is_bounded(within), Some(Expr::Compare(_, own, _)) if own == counter));
    sum.range.end <= len && (index == sum.counter || is_checked)
}

impl Reads {
    pub fn of(reversal: &Reversal, region: &Region) -> Self {
        let mut reads = Self::default();
        for (position, stmt) in region.stmts.iter().enumerate() {
            let sum = reversal.arrays.iter().any(|(_, columns)| !columns.is_empty()).then(|| Sum::of(stmt)).flatten();
            reads.visit(reversal, stmt, Context { rounds: None, sum: sum.as_ref().map(|sum| (position, sum)) });
        }
        reads
    }

    fn visit(&mut self, reversal: &Reversal, stmt: &Stmt, mut context: Context) {
        let regions: &[&Region] = match stmt {
            &Stmt::Let { id, expr: Expr::Read { ty, array, column, index }, .. } if reversal.moves(array, column) => {
                let column = (array as usize, column as usize);
                let sink = self.sink(reversal, (id, ty, index), column, context);
                self.columns.insert(id, column);
                self.sinks.insert(id, sink);
                &[]
            }
            Stmt::If { then, otherwise, .. } => &[then, otherwise],
            Stmt::Loop { init, body, .. } => {
                let (own, (outer, is_known)) = (most_rounds(init, body), context.rounds.unwrap_or((1, true)));
                context.rounds = Some((outer.saturating_mul(own.unwrap_or(ROUNDS)), is_known && own.is_some()));
                &[body]
            }
            Stmt::Custom { body, .. } => &[body],
            Stmt::Let { .. } | Stmt::While(_) | Stmt::Effect { .. } => &[],
        };
        regions.iter().flat_map(|region| &region.stmts).for_each(|stmt| self.visit(reversal, stmt, context));
    }

    fn sink(&mut self, reversal: &Reversal, (id, ty, index): (Id, Ty, Id), column: Column, context: Context) -> Sink {
        let (len, next) = (reversal.arrays[column.0].0.len, self.slots.len());
        let known = if len == 1 { Some(0) } else { Handle::in_scope(index).host_value().map(|index| index as usize) };
        match (known, context) {
            (Some(index), _) => {
                let fixed = self.fixed.entry(column).or_default();
                Sink::Total(fixed.iter().find(|&&(own, _)| own == index).map(|&(_, slot)| slot).unwrap_or_else(|| {
                    fixed.push((index, next));
                    self.slots.push(ty);
                    next
                }))
            }
            (_, Context { rounds: None, .. }) => {
                self.once.entry(column).or_default().push(next);
                self.slots.extend([Ty::U64, ty]);
                Sink::Once(next)
            }
            (_, Context { sum: Some((position, sum)), .. }) if is_counter(index, len, sum) => {
                self.swapped.entry(position).or_default().reads.insert(id, column);
                Sink::Elsewhere
            }
            (_, Context { rounds: Some((rounds, is_known)), .. }) => {
                let listed = self.listed.entry(ty).or_insert_with(|| {
                    self.slots.push(Ty::U64);
                    Listed { slot: next, starts: BTreeMap::new(), len: 0, expected: 0 }
                });
                let start = *listed.starts.entry(column).or_insert(listed.len);
                listed.len = listed.len.max(start + len);
                // A loop of unknown length often goes through a share of what it reads.
                let elements = reversal.step.node.len.max(1);
                let (share, sum) = (2 * len / elements, listed.expected.saturating_add(rounds));
                let guess = sum.min((GUESSED[0] / elements).max(GUESSED[1])).max(share).max(listed.expected);
                listed.expected = if is_known { sum } else { guess };
                Sink::List(listed.slot)
            }
        }
    }

    pub fn outside<'a>(&self) -> Outside<'a> {
        let start = |&ty: &Ty| if ty.is_float() { untaken(ty) } else { trace::constant(ty, 0) };
        Outside { sinks: self.sinks.clone(), slots: self.slots.iter().map(start).collect(), ..Outside::default() }
    }

    /// What the backward map must give for them.
    pub fn results(&mut self, region: &Region, reverse: &Reverse, pulled: &Pulled) -> Item {
        let mut results = pulled.slots.clone();
        for (&position, swapped) in &mut self.swapped {
            let sum = Sum::of(&region.stmts[position]).expect("it was found there");
            let seeds = Vec::from_iter(sum.results.iter().map(|result| pulled.sums.get(result)));
            (swapped.first, swapped.seeded) = (results.len(), seeds.iter().map(Option::is_some).collect());
            results.extend(seeds.into_iter().flatten().map(|seed| seed.stored(true)));
            results.extend(used_by(&sum).into_iter().filter(|&id| known(id).is_none()).map(|id| reverse.value(id)));
            swapped.count = results.len() - swapped.first;
        }
        results
    }

    /// Gives the arrays their slopes. `all` is the backward map, which has the results for them from its column `first` on.
    pub fn give(&self, backward: &mut Backward, reversal: &Reversal, all: &Arc<Node>, first: usize) {
        let Step { recipe, origin, .. } = reversal.step;
        let picked = |slots: &mut dyn Iterator<Item = usize>| {
            origin.picked(all, &Vec::from_iter(slots.map(|slot| first + slot)))
        };
        let mut give = |(array, column): Column, node: Arc<Node>, positions: Option<Arc<Node>>| {
            let (slopes, are_distinct) =
                (Slopes { node, columns: vec![column] }, matches!(recipe.derivative, Derivative::Injective));
            backward.give_term(&reversal.arrays[array].0, Term { slopes, positions, are_distinct });
        };
        for (&column, reads) in &self.fixed {
            let total = |reads: &[(usize, usize)]| {
                origin.summed(&picked(&mut reads.iter().map(|read| read.1)), [1, all.len, 1])
            };
            let totals = Vec::from_iter(reads.chunks(FOLDED_COLUMNS).map(total));
            let placed = |index: Usize, _: &[Handle]| {
                let totals = totals.iter().flat_map(|totals| totals.at(lit(0usize).handle()));
                let none = untaken(self.slots[reads[0].1]);
                vec![
                    reads
                        .iter()
                        .zip(totals)
                        .fold(none, |other, (&(own, _), total)| index.eq(own).handle().select_one(total, other)),
                ]
            };
            let len = reversal.arrays[column.0].0.len;
            give(column, if len == 1 { totals[0].clone() } else { origin.mapped(len, &[], placed) }, None);
        }
        // An element's reads are often of neighbours, so their slopes are scattered side by side.
        for (&column, slots) in &self.once {
            let (mut both, count) = (picked(&mut slots.iter().flat_map(|&slot| [slot, slot + 1])), slots.len());
            if count > 1 {
                let recipe = Recipe::new(Op::Flatten(Parts { count, stride: 1 }), &[&both]);
                both = origin.flat(all.len * count, &both.types[..2], recipe);
            }
            give(column, origin.picked(&both, &[1]), Some(origin.picked(&both, &[0])));
        }
        for (&position, swapped) in self.swapped.iter().filter(|(_, swapped)| swapped.seeded.contains(&true)) {
            let shared = picked(&mut (swapped.first..swapped.first + swapped.count));
            swapped.sums(reversal, position, &shared).into_iter().for_each(|(column, sums)| give(column, sums, None));
        }
        for (&ty, listed) in &self.listed {
            let sums = listed.sums(reversal, ty, &picked(&mut (listed.slot..=listed.slot)));
            for (&column, &start) in &listed.starts {
                give(column, origin.sliced(&sums, start, reversal.arrays[column.0].0.len), None);
            }
        }
    }
}

/// The values from outside that a round of `sum` depends on.
fn used_by(sum: &Sum) -> Vec<Id> {
    let counters = sum.init.iter().zip(&sum.are_sums).filter_map(|(&start, &is_sum)| (!is_sum).then_some(start));
    counters.chain(outer_values(&[sum.body])).collect()
}

/// The value of `id` anew, if the host knows it.
fn known(id: Id) -> Option<Handle> {
    let (value, ty) = (Handle::in_scope(id), Handle::in_scope(id).ty());
    value
        .literal()
        .map(|word| trace::constant(ty, word))
        .or_else(|| value.host_value().map(|word| trace::param(ty, word)))
}

impl Swapped {
    /// The slopes of each column that the loop at `position` reads. `shared` has what each element's loop starts from.
    fn sums(&self, reversal: &Reversal, position: usize, shared: &Arc<Node>) -> Vec<(Column, Arc<Node>)> {
        let (origin, count) = (reversal.step.origin, shared.len);
        let mut range = 0..0;
        Closure::trace_unlimited(&[], &mut |_| {
            range = Sum::of(&reversal.imported().region().stmts[position]).expect("it was found there").range;
            Vec::new()
        });
        let block = (count.saturating_mul(range.len()) / THREADS).clamp(BLOCK[0], BLOCK[1]);
        let (blocks, columns) =
            (count.div_ceil(block), Vec::from_iter(BTreeSet::from_iter(self.reads.values().copied())));
        let partial = origin.mapped(blocks * range.len(), &[], |index, _| {
            let f = reversal.imported();
            let (sum, reads) =
                (Sum::of(&f.region().stmts[position]).expect("it was found there"), Reads::of(reversal, f.region()));
            let sink = |(&id, column)| (id, Sink::Total(columns.binary_search(column).expect("it is listed")));
            let sinks = FxHashMap::from_iter(reads.swapped[&position].reads.iter().map(sink));
            let ([number, round], used) = (unravel(index, [blocks, range.len()]), used_by(&sum));
            let (first, known) = (number * block, Vec::from_iter(used.iter().copied().map(known)));
            let none = columns.iter().map(|&(array, column)| untaken(reversal.arrays[array].0.types[column]));
            let (none, is_steep) = (Item::from_iter(none), [reversal.is_steep[0], true]);
            let outside = |slots: &[Handle], is_hopeful: bool| Outside {
                sinks: sinks.clone(),
                slots: slots.to_vec(),
                is_steep,
                is_hopeful,
                ..Outside::default()
            };
            let term = |k: Usize, outside: Outside| {
                let mut given = shared.at((first + k).handle()).into_iter();
                let reverse = Reverse::new(sum.body, &[], &self.seeded, &outside);
                let seed = |&is_seeded: &bool| {
                    is_seeded.then(|| Slope::loaded(given.next().expect("it is shared"), reverse.tells_zeros_apart))
                };
                let seeds = self.seeded.iter().map(seed).collect();
                reverse.bind(
                    &used,
                    &Item::from_iter(known.iter().map(|known| known.or_else(|| given.next()).expect("it is shared"))),
                );
                let start = Item::from_iter(sum.init.iter().map(|&id| reverse.value(id)));
                reverse.pull(&sum.state(&start, round.handle()), seeds).slots
            };
            let run = |is_guarded: bool| {
                counting((count - first).min(block), &none, |k, slots| term(k, outside(slots, !is_guarded)))
            };
            let outside = outside(&none, false);
            let reverse = Reverse::new(sum.body, &[], &self.seeded, &outside);
            reverse.hopeful_slots(sum.body).map_or_else(|| run(true), |slots| reverse.hoping(&slots, run))
        });
        let sums = origin.summed(&partial, [1, blocks, range.len()]);
        let view = View::new(range.start, [Axis { len: range.len(), stride: 1 }]);
        let placed = |(k, column): (usize, Column)| {
            (column, origin.unviewed(&origin.picked(&sums, &[k]), &view, reversal.arrays[column.0].0.len))
        };
        columns.into_iter().enumerate().map(placed).collect()
    }
}

impl Listed {
    /// The slopes of the columns of type `ty`, one after another. Each element has made one of `counts` reads of them.
    ///
    /// The reads of all the elements are numbered in order. A batch is a stretch of those numbers, and only the elements that have
    /// a part in it run.
    fn sums(&self, reversal: &Reversal, ty: Ty, counts: &Arc<Node>) -> Arc<Node> {
        let (origin, len, none) = (reversal.step.origin, counts.len, reversal.step.origin.untaken(self.len, &[ty]));
        if len == 0 {
            return none;
        }
        let capacity = self.expected.min((BATCH[1] / len).max(LEAST_EACH)).max(BATCH[0].div_ceil(len));
        let (room, ends) = (capacity * len, origin.running_sums(counts));
        let total = origin.sliced(&ends, len - 1, 1);
        let inputs = [&reversal.inputs()[..], &[counts, &ends]].concat();
        let batch = |batch: &Arc<Node>, sums: &[Arc<Node>]| {
            let writer = indexed(&inputs, |index, given| {
                let f = reversal.imported();
                let (reads, first) = (Reads::of(reversal, f.region()), number(batch) * room);
                let (given, [count, end]) =
                    given.split_last_chunk().map(|(given, last)| (given, last.map(to_index))).expect("they come last");
                let list = |number: Handle, read: Id, index: Handle, slope: Handle| {
                    let (place, start) =
                        (to_index(number) + end - count - first, self.starts.get(&reads.columns[&read]));
                    let write = |&start: &usize| {
                        trace::write(0, place.handle(), &[index.binary(Binary::Add, val(start).handle()), slope])
                    };
                    start.into_iter().for_each(|start| when(place.lt(room), || write(start)));
                };
                when(end.gt(first) & (end - count).lt(first + room), || {
                    let outside = Outside { list: Some(&list), ..reads.outside() };
                    reversal.pull(&f, &[&[index.handle()], given].concat(), outside, |_, _| ());
                });
                // The last batch leaves some room.
                let (own, filled) = (index * capacity, number(&total) - first);
                let skipped = (filled.max(own) - own).min(capacity);
                counting(capacity - skipped, &[], |k, _| {
                    trace::write(0, (own + skipped + k).handle(), &[lit(0usize).handle(), untaken(ty)]);
                    Item::new()
                });
                Item::new()
            });
            let recipe = Recipe::new(Op::Collect { capacity, width: 2 }, &[&origin.zipped(&inputs)]).with(writer);
            let listed = origin.flat(len, &[Ty::U64, ty], recipe);
            let [positions, slopes] = [0..1, 1..2].map(|column| origin.columns(&[room], &[&listed], column));
            let is_done = origin.single(|| ((number(batch) + lit(1)) * room).ge(number(&total)).handle());
            (vec![origin.scattered_onto([&sums[0], &positions, &slopes], reversal.is_steep[0])], Some(is_done))
        };
        origin.evolve(1 << 32, &[none], batch).remove(0)
    }
}
