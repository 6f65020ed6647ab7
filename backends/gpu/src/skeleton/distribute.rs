//! One pass of a radix sort.
//!
//! A first entry counts the digits of each *span* of items, and a scan of those counts gives each digit of each span
//! its first place. In the last entry a group takes a *share* of a span, and orders it a tile at a time in shared
//! memory, so that its items leave in runs. No group waits for another.
//!
//! A share is usually one tile. Groups that run together then write next to each other, and the cache joins their runs.

use foldwork_core::internal::Kernel;
use foldwork_core::internal::ir::{Binary, Function, Ty};
use foldwork_core::internal::trace::when;
use foldwork_core::{Val, lit, select};

use super::source::{Source, Tile};
use super::tiling::{THREADS, Tiling, threads};
use super::{Item, Skeleton, bytes_of, call, div_rem, finished, fold_over, for_each, results, share, wide};
use crate::Target;
use crate::kernel::{Column, Entry, VECTOR_BYTES, VECTOR_LANES, Workgroup, temporary};

/// The threads that rank their items together. They are half a warp, so that one word holds a count and a bit for each.
const TEAM: u32 = 16;
/// The digits' totals are scanned in parts of this length.
const PART: u32 = 16;
/// The bytes of items that each thread holds, and the most items.
const THREAD_BYTES: usize = 144;
const MAX_ITEMS: usize = 24;
/// What is left of a share after its full tiles goes in tiles with this many items to a thread.
const LAST_ITEMS: u32 = 2;
const UNROLLED_WORK: u64 = 1024;
/// A share has about this much, to keep its table small.
const SHARE_BYTES: u32 = 24 << 10;
/// Spans are few, to keep their table small, yet enough to even out.
const SPANS: u64 = 4096;
/// The last share of a span starts before this, so that the counts before it fit in 16 bits.
const SPAN_ITEMS: u64 = 1 << 16;

/// The positions of the tables: for each digit, a number for each span, and one for all.
const COUNTS: u32 = 0;
const TOTALS: u32 = 1;

fn table(position: u32) -> Column {
    temporary(position, &[Ty::U64])[0]
}

/// For each share and digit, the count in the shares before it in its span.
fn within_span() -> Column {
    temporary(2, &[Ty::U16])[0]
}

struct Pass<'a> {
    kernel: &'a Kernel,
    source: Source<'a>,
    digits: u32,
    digit: &'a Function,
    finish: &'a Function,
    threads: u32,
    /// The items that a thread takes of each tile.
    items: u32,
    /// The items in a share.
    share: u32,
}

/// A group's shared arrays, and a thread's place in it.
struct Room {
    thread: Val<u32>,
    lane: Val<u32>,
    /// Where the thread's team has its part of `counts`.
    part: Val<u32>,
    /// For each team and digit, how many items it has seen in the upper half, and which lanes have it now in the lower.
    /// Later, where in the tile the first of those items goes.
    counts: Column,
    /// For each digit, the place of the share's next item.
    next: Column,
    /// For each digit, the distance from a position in the ordered tile to its place.
    shifts: Column,
    /// The tile's count of each digit, and of each part of the digits.
    sums: [Column; 2],
    ordered: Vec<Column>,
}

/// A tile of a share.
#[derive(Clone, Copy)]
struct Stretch {
    start: Val<u64>,
    /// The items that each thread takes.
    items: u32,
    /// How many items exist, unless all do.
    filled: Option<Val<u32>>,
}

impl Stretch {
    fn has(self, position: Val<u32>) -> Val<bool> {
        self.filled.map_or(lit(true), |filled| position.lt(filled))
    }
}

impl Pass<'_> {
    fn digit(&self, item: &Item) -> Val<u32> {
        Val::<u8>::from_handle(call(self.digit, item)[0]).cast()
    }

    fn team(&self) -> u32 {
        TEAM.min(self.threads)
    }

    /// Each group counts the digits of a span, and notes the counts so far before each share.
    fn count_entry(&self, target: &Target) -> Entry {
        let mut tiling = Tiling::new(&self.source, self.digit.cost().work, 2 * THREAD_BYTES as u64, target);
        // A tile that is not full goes an item at a time, so they divide a share as evenly as they can.
        let rounds = (self.share / (tiling.threads * tiling.run)).max(1);
        tiling.rounds = (1..=tiling.rounds).rfind(|&own| rounds.is_multiple_of(own)).unwrap_or(1);
        Entry::trace("count_digits", tiling.threads, |group| {
            let ([len, span, spans], counts) = (group.words(), group.shared(&[Ty::U32], self.digits)[0]);
            let each_digit = |body: &dyn Fn(Val<u32>)| share(group.thread_id(), tiling.threads, self.digits, body);
            let count = |item: Item| _ = group.atomic(counts, Binary::Add, self.digit(&item), lit(1u32).handle());
            let count_tile = |tile: Tile| self.source.each(group, &tile, count);
            each_digit(&|digit| group.set(counts, digit, lit(0u32)));
            for_each(group.id() * span, (group.id() * span + span).min(len), wide(self.share), |start| {
                let (row, end) = (start / wide(self.share) * wide(self.digits), (start + wide(self.share)).min(len));
                each_digit(&|digit| {
                    group.set(within_span(), row + digit.cast::<u64>(), group.get::<u32>(counts, digit).cast::<u16>());
                });
                group.barrier();
                for_each(start, end, wide(tiling.tile()), |start| count_tile(Tile::between(group, tiling, start, end)));
                group.barrier();
            });
            each_digit(&|digit| {
                let count = group.get::<u32>(counts, digit).cast::<u64>();
                group.set(table(COUNTS), digit.cast::<u64>() * spans + group.id(), count);
            });
        })
    }

    /// Each group replaces a row of counts by the sums before them, and writes the row's total.
    fn scan_entry(&self) -> Entry {
        Entry::trace("scan_counts", self.threads, |group| {
            let ([len, each], thread, sums) =
                (group.words(), group.thread_id(), group.shared(&[Ty::U64], self.threads)[0]);
            let [start, end] = [0, 1].map(|k| group.id() * len + (each * (thread + lit(k)).cast::<u64>()).min(len));
            let sum_over = |column, [start, end]: [Val<u64>; 2], first: Val<u64>, writes: bool| {
                let last = fold_over(start, end, lit(1), vec![first.handle()], |cell, sum| {
                    let (sum, count) = (Val::<u64>::from_handle(sum[0]), group.get::<u64>(column, cell));
                    when(lit(writes), || group.set(column, cell, sum));
                    vec![(sum + count).handle()]
                });
                Val::<u64>::from_handle(last[0])
            };
            group.set(sums, thread, sum_over(table(COUNTS), [start, end], lit(0), false));
            group.barrier();
            let after =
                sum_over(table(COUNTS), [start, end], sum_over(sums, [lit(0), thread.cast()], lit(0), false), true);
            when(thread.eq(lit(self.threads - 1)), || group.set(table(TOTALS), group.id(), after));
        })
    }

    /// The thread's items of the tile, and their digits. A team has consecutive items, and takes them a row of lanes at
    /// a time. Those that do not exist get the last digit, which keeps them last.
    fn fetch(&self, group: &Workgroup, room: &Room, stretch: Stretch) -> Vec<(Item, Val<u32>)> {
        let first = (room.thread - room.lane) * lit(stretch.items) + room.lane;
        let load = |k: u32| {
            let position = first + lit(k * self.team());
            let at = match stretch.filled {
                None => stretch.start + first.cast::<u64>() + wide(k * self.team()),
                Some(filled) => stretch.start + position.min(filled - lit(1)).cast::<u64>(),
            };
            (at, self.source.load(group, at, 1), position)
        };
        let compute = |(at, rows, position): (Val<u64>, Vec<Item>, Val<u32>)| {
            let item = self.source.apply(group, at, rows).remove(0);
            let digit = select(stretch.has(position), self.digit(&item), lit(self.digits - 1));
            (item, digit)
        };
        (0..stretch.items).map(load).collect::<Vec<_>>().into_iter().map(compute).collect()
    }

    /// The item's cell of `counts` in the upper half, and how many of the team's earlier items have it in the lower.
    fn rank(&self, group: &Workgroup, room: &Room, digit: Val<u32>) -> Val<u32> {
        let (cell, mark) = (room.part + digit, lit(1u32) << room.lane);
        group.atomic(room.counts, Binary::Or, cell, mark.handle());
        group.warp_barrier();
        let word = group.get::<u32>(room.counts, cell);
        let rank = (word >> lit(TEAM)) + (word & (mark - lit(1))).count_ones();
        group.warp_barrier();
        let is_last = (word & (lit(1 << TEAM) - mark)).eq(mark);
        when(is_last, || group.set(room.counts, cell, (rank + lit(1)) << lit(TEAM)));
        group.warp_barrier();
        (cell << lit(TEAM)) + rank
    }

    /// Turns the teams' counts into positions in the tile, and moves the share's places on.
    fn place_digits(&self, group: &Workgroup, room: &Room) {
        let [totals, parts] = room.sums;
        let cells = |digit: Val<u32>| (0..self.threads / self.team()).map(move |team| digit + lit(team * self.digits));
        let sum_before = |column: Column, start: Val<u32>, count: Val<u32>, most: u32| {
            let terms = (0..).zip(group.load(&[column], start, most));
            terms.fold(lit(0u32), |sum, (k, term)| {
                sum + select::<Val<u32>>(lit(k).lt(count), Val::<u32>::from_handle(term[0]), lit(0))
            })
        };
        share(room.thread, self.threads, self.digits, |digit| {
            group.set(
                totals,
                digit,
                cells(digit).fold(lit(0u32), |sum, cell| sum + group.get::<u32>(room.counts, cell)) >> lit(TEAM),
            );
        });
        group.barrier();
        share(room.thread, self.threads, self.digits / PART, |part| {
            group.set(parts, part, sum_before(totals, part * lit(PART), lit(PART), PART))
        });
        group.barrier();
        share(room.thread, self.threads, self.digits, |digit| {
            let (part, within) = div_rem(digit, lit(PART));
            let first =
                sum_before(parts, lit(0), part, self.digits / PART) + sum_before(totals, digit - within, within, PART);
            let end = cells(digit).fold(first, |position, cell| {
                let count = group.get::<u32>(room.counts, cell) >> lit(TEAM);
                group.set(room.counts, cell, position);
                position + count
            });
            let shift = group.get::<u64>(room.next, digit) - first.cast::<u64>();
            group.set(room.shifts, digit, shift);
            group.set(room.next, digit, shift + end.cast::<u64>());
        });
    }

    fn clear_counts(&self, group: &Workgroup, room: &Room) {
        let zeros = vec![vec![lit(0u32).handle()]; VECTOR_LANES as usize];
        for round in 0..self.digits / self.team() / VECTOR_LANES {
            group.store(&[room.counts], (room.thread + lit(round * self.threads)) * lit(VECTOR_LANES), &zeros);
        }
    }

    /// Orders one tile by digit and writes it out.
    fn distribute(&self, group: &Workgroup, room: &Room, stretch: Stretch) {
        let items = self.fetch(group, room, stretch);
        group.barrier();
        let ranks: Vec<_> = items.iter().map(|&(_, digit)| self.rank(group, room, digit)).collect();
        group.barrier();
        self.place_digits(group, room);
        group.barrier();
        for ((item, _), rank) in items.iter().zip(ranks) {
            group.store_row(
                &room.ordered,
                group.get::<u32>(room.counts, rank >> lit(TEAM)) + rank % lit(1 << TEAM),
                item,
            );
        }
        group.barrier();
        self.clear_counts(group, room);
        for position in (0..stretch.items).map(|k| room.thread + lit(k * self.threads)) {
            when(stretch.has(position), || self.write(group, room, position, &group.load_row(&room.ordered, position)));
        }
    }

    fn entry(&self) -> Entry {
        let (size, cells) = (self.threads * self.items, self.threads / self.team() * self.digits);
        let entry = Entry::trace("distribute", self.threads, |group| {
            let ([len, span, spans], thread) = (group.words(), group.thread_id());
            let (start, shared) = (group.id() * wide(self.share), |ty, len| group.shared(&[ty], len)[0]);
            let end = (start + wide(self.share)).min(len);
            let room = Room {
                thread,
                lane: thread % lit(self.team()),
                part: thread / lit(self.team()) * lit(self.digits),
                counts: shared(Ty::U32, cells),
                next: shared(Ty::U64, self.digits),
                shifts: shared(Ty::U64, self.digits),
                sums: [self.digits, self.digits / PART].map(|len| shared(Ty::U32, len)),
                ordered: group.shared(&self.source.item, size),
            };
            self.clear_counts(group, &room);
            share(thread, self.threads, self.digits, |digit| {
                let before = group.get::<u64>(table(COUNTS), digit.cast::<u64>() * spans + div_rem(start, span).0);
                let within = group.get::<u16>(within_span(), group.id() * wide(self.digits) + digit.cast::<u64>());
                group.set(room.next, digit, group.get::<u64>(table(TOTALS), digit) + before + within.cast::<u64>());
            });
            let (rest, items) = (end - (end - start) % wide(size), self.items.min(LAST_ITEMS));
            for_each(start, rest, wide(size), |start| {
                self.distribute(group, &room, Stretch { start, items: self.items, filled: None });
            });
            for_each(rest, end, wide(self.threads * items), |start| {
                let filled = Some((end - start).min(wide(self.threads * items)).cast());
                self.distribute(group, &room, Stretch { start, items, filled });
            });
        });
        Entry { resident: Some(2), ..entry }
    }

    fn write(&self, group: &Workgroup, room: &Room, position: Val<u32>, item: &Item) {
        let place = group.get::<u64>(room.shifts, self.digit(item)) + position.cast::<u64>();
        // After a fault, the digits may differ from those that were counted.
        let is_safe = if self.kernel.guarded { place.lt(group.words::<1>()[0]) } else { lit(true) };
        when(is_safe, || group.store_row(&results(self.kernel), place, &finished(self.finish, place, item)));
    }
}

pub fn skeleton(kernel: &Kernel, digits: u32, digit: &Function, finish: &Function, target: &Target) -> Skeleton {
    let (source, threads) = (Source::of(kernel), threads(THREADS, target));
    let arrays = threads.div_ceil(TEAM) + 6;
    let spare = target.shared_bytes.saturating_sub((arrays * digits) as usize * 4 + VECTOR_BYTES * source.item.len());
    let work = kernel.functions().fold(1, |work: u64, function| work.saturating_add(function.cost().work));
    let items = THREAD_BYTES.min(spare / threads as usize) / bytes_of(&source.item).max(1);
    let items = items.min((UNROLLED_WORK / work) as usize).clamp(1, MAX_ITEMS) as u32;
    // A share starts where a vector can be loaded.
    let tile = (threads * items).next_multiple_of(VECTOR_LANES);
    let share = (SHARE_BYTES / bytes_of(&source.item).max(1) as u32).max(1).next_multiple_of(tile);
    let pass = Pass { kernel, source, digits, digit, finish, threads, items, share };
    Skeleton::new(vec![pass.count_entry(target), pass.scan_entry(), pass.entry()], move |host| {
        let (len, share) = (host.len(), u64::from(share));
        let (span, shares) =
            (len.div_ceil(SPANS).clamp(2 * share, SPAN_ITEMS).next_multiple_of(share), len.div_ceil(share));
        let (spans, digits) = (len.div_ceil(span), u64::from(digits));
        let [counts, totals, all] = [digits * spans, digits, 1].map(|len| host.table(&[Ty::U64], len));
        let (counts, totals, each) = (counts?, totals?, |len: u64| [len, len.div_ceil(threads.into())]);
        let within = host.table(&[Ty::U16], digits * shares)?;
        host.start(0, spans, &[len, span, spans], &[&counts, &[], &within])?;
        host.start(1, digits, &each(spans), &[&counts, &totals])?;
        host.start(1, 1, &each(digits), &[&totals, &all?])?;
        host.start(2, shares, &[len, span, spans], &[&counts, &totals, &within])
    })
}
