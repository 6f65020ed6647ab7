//! Where a skeleton's items come from, and how a team of threads fetches a tile of them.

use foldwork_core::internal::ir::{Cost, Function, Ty};
use foldwork_core::internal::trace::{self, branch};
use foldwork_core::internal::{Feed, Index, Kernel};
use foldwork_core::{Val, lit, select};

use super::tiling::Tiling;
use super::views::Viewed;
use super::{Item, call, choose, for_each, wide};
use crate::kernel::{Column, Global, Space, Workgroup, globals};

/// Loads the streams, applies the feed and stores its first results.
pub struct Source<'a> {
    pub streams: Vec<(Column, Index)>,
    /// Without a feed, the streams are the item.
    feed: Option<&'a Feed>,
    pub stores: Vec<Column>,
    pub item: Vec<Ty>,
}

/// The arguments of `feed` for the element `at`, whose streams are `row`.
pub fn arguments(feed: &Feed, at: Val<u64>, row: Item) -> Item {
    let position = |&index: &Index| match index {
        Index::Own => at.handle(),
        Index::Strided(view) => feed.strides.position(view as usize, at).handle(),
        Index::Neighbour(_) => unreachable!("only the window skeleton has neighbours"),
    };
    feed.indices.iter().map(position).chain(row).collect()
}

impl<'a> Source<'a> {
    pub fn of(kernel: &'a Kernel) -> Self {
        Self::with_feed(kernel, &kernel.feed)
    }

    pub fn with_feed(kernel: &Kernel, feed: &'a Feed) -> Self {
        let column =
            |input: u32| Column { space: Space::Global(Global::Input(input)), ty: kernel.inputs[input as usize] };
        let mut stored = feed.function.result_types();
        let item = stored.split_off(kernel.stores);
        let streams = feed.streams.iter().map(|&(input, at)| (column(input), at)).collect();
        Self { streams, feed: Some(feed), stores: globals(Global::Output, &stored), item }
    }

    pub fn table(columns: Vec<Column>) -> Self {
        let item = columns.iter().map(|column| column.ty).collect();
        Self {
            streams: columns.into_iter().map(|column| (column, Index::Own)).collect(),
            feed: None,
            stores: Vec::new(),
            item,
        }
    }

    /// The source of only some streams, which is good for nothing but loading them.
    pub fn only(&self, is_wanted: impl Fn(Index) -> bool) -> Self {
        let streams = self.streams.iter().copied().filter(|&(_, index)| is_wanted(index)).collect();
        Self { streams, feed: self.feed, stores: Vec::new(), item: Vec::new() }
    }

    pub fn cost(&self) -> Cost {
        self.feed.map(|feed| &feed.function).map_or(Cost::default(), Function::cost)
    }

    /// The streams of `count` elements from `at` on.
    pub fn load(&self, group: &Workgroup, at: Val<u64>, count: u32) -> Vec<Item> {
        self.load_runs(group, &[at], count)
    }

    /// The same from each of `starts` on. In a fold across the rows, those must be of one line.
    pub fn load_runs(&self, group: &Workgroup, starts: &[Val<u64>], count: u32) -> Vec<Item> {
        let mut rows = vec![Item::new(); starts.len() * count as usize];
        for &(column, index) in &self.streams {
            let cells: Item = match (index, self.feed) {
                (Index::Strided(number), Some(Feed { strides, .. })) => {
                    let viewed = Viewed { group, column, strides, number: number as usize, count };
                    match strides.views[number as usize].stays {
                        true => viewed.load(&starts[..1]).repeat(starts.len()),
                        false => viewed.load(starts),
                    }
                }
                _ => starts.iter().flat_map(|&at| group.load(&[column], at, count).concat()).collect(),
            };
            rows.iter_mut().zip(cells).for_each(|(row, cell)| row.push(cell));
        }
        rows
    }

    /// The arguments of the feed for the element `at`, whose streams are `row`.
    pub fn arguments(&self, at: Val<u64>, row: Item) -> Item {
        match self.feed {
            Some(feed) => arguments(feed, at, row),
            None => row,
        }
    }

    /// The items of the elements from `at` on, whose streams are `rows`.
    pub fn apply(&self, group: &Workgroup, at: Val<u64>, rows: Vec<Item>) -> Vec<Item> {
        let Some(feed) = self.feed else { return rows };
        let element = |(offset, row): (u32, Item)| call(&feed.function, &self.arguments(at + wide(offset), row));
        let results: Vec<Item> = (0..).zip(rows).map(element).collect();
        group.store(&self.stores, at, &results);
        results.into_iter().map(|mut result| result.split_off(self.stores.len())).collect()
    }

    pub fn one(&self, group: &Workgroup, at: Val<u64>) -> Item {
        self.apply(group, at, self.load(group, at, 1)).remove(0)
    }

    /// Calls `f` with each item of `tile`, in any order. A full tile uses wide, unguarded accesses; the last goes an
    /// element at a time.
    pub fn each(&self, group: &Workgroup, tile: &Tile, f: impl Fn(Item)) {
        let (tiling, one) = (tile.tiling, |position| f(self.one(group, tile.at(position))));
        if tiling.tile() == tiling.threads {
            return trace::when(tile.thread.lt(tile.filled), || one(tile.thread));
        }
        let full = || self.fetch_full(group, tile).flatten().for_each(&f);
        trace::either(tile.is_full(), full, || for_each(tile.thread, tile.filled, lit(tiling.threads), one));
    }

    /// The items of each of this thread's runs in a `tile` that is full. Every load is issued before any is used.
    pub fn fetch_full(&self, group: &Workgroup, tile: &Tile) -> impl Iterator<Item = Vec<Item>> {
        let (starts, run) = (Vec::from_iter(tile.runs().map(|start| tile.at(start))), tile.tiling.run);
        let mut rows = self.load_runs(group, &starts, run).into_iter();
        starts.into_iter().map(move |at| self.apply(group, at, rows.by_ref().take(run as usize).collect()))
    }

    /// The items of each of this thread's runs in `tile`. Those that do not exist are zeros.
    pub fn fetch(&self, group: &Workgroup, tile: &Tile) -> Vec<Vec<Item>> {
        let width = self.item.len();
        let split = |run: Item| (0..tile.tiling.run as usize).map(|k| run[k * width..][..width].to_vec()).collect();
        self.fetch_as(group, tile, |items| items.concat()).into_iter().map(split).collect()
    }

    /// What `digest` makes of each of those runs.
    ///
    /// Every load is issued before any is used. One for a run that is not complete goes to the tile's start instead,
    /// and the one run that is cut short is fetched apart.
    pub fn fetch_as(&self, group: &Workgroup, tile: &Tile, digest: impl Fn(Vec<Item>) -> Item) -> Vec<Item> {
        let run = tile.tiling.run;
        let is_complete = |start: Val<u32>| (start + lit(run)).le(tile.filled);
        let load = |start| match self.streams.iter().any(|&(_, index)| index != Index::Own) {
            false => self.load(group, tile.at(select(is_complete(start), start, lit(0))), run),
            // A view has no padding after its end, so there such a run loads nothing.
            true => {
                let types: Vec<Ty> = self.streams.iter().map(|(column, _)| column.ty).collect();
                let nothing = || trace::zeros(&types.repeat(run as usize));
                let cells =
                    branch(is_complete(start).handle(), || self.load(group, tile.at(start), run).concat(), nothing);
                cells.chunks(types.len()).map(<[_]>::to_vec).collect()
            }
        };
        let loaded: Vec<_> = tile.runs().map(load).collect();

        let (zero, cut) = (trace::zeros(&self.item), tile.filled & lit(!(run - 1)));
        let is_mine = (cut / lit(run) % lit(tile.tiling.threads)).eq(tile.thread);
        let cut_item = |offset: u32| {
            let exists = is_mine & (cut + lit(offset)).lt(tile.filled);
            branch(exists.handle(), || self.one(group, tile.at(cut + lit(offset))), || zero.clone())
        };
        let cut_run = digest((0..run - 1).map(cut_item).chain([zero.clone()]).collect());
        let zeros = digest(vec![zero; run as usize]);

        let is_harmless = self.cost().is_total() && self.stores.is_empty();
        let items = |(start, rows): (Val<u32>, Vec<Item>)| {
            let (complete, rest) =
                (|| digest(self.apply(group, tile.at(start), rows)), || choose(start.eq(cut), &cut_run, &zeros));
            if is_harmless {
                choose(is_complete(start), &complete(), &rest())
            } else {
                branch(is_complete(start).handle(), complete, rest)
            }
        };
        tile.runs().zip(loaded).map(items).collect()
    }
}

/// One team's part of a row, as one of its threads sees it.
#[derive(Clone, Copy)]
pub struct Tile {
    pub tiling: Tiling,
    /// The position in the team.
    pub thread: Val<u32>,
    /// It is where an element is, or else index 0.
    pub start: Val<u64>,
    /// How many of its items exist.
    pub filled: Val<u32>,
}

impl Tile {
    /// The tile of a whole group, from `start` up to no further than `end`.
    pub fn between(group: &Workgroup, tiling: Tiling, start: Val<u64>, end: Val<u64>) -> Self {
        let filled = (end - start).min(wide(tiling.tile())).cast();
        Self { tiling, thread: group.thread_id(), start, filled }
    }

    /// The tile that the group's number names, of `count` items.
    pub fn of(group: &Workgroup, tiling: Tiling, count: Val<u64>) -> Self {
        Self::between(group, tiling, group.id() * wide(tiling.tile()), count)
    }

    /// The thread's own element, where each has one. A thread beyond the end repeats the last, so that it can come to
    /// barriers with the others.
    pub fn own_or_last(&self) -> Val<u64> {
        self.at(self.thread.min(self.filled - lit(1)))
    }

    pub fn is_full(&self) -> Val<bool> {
        self.filled.eq(lit(self.tiling.tile()))
    }

    pub fn at(&self, position: Val<u32>) -> Val<u64> {
        self.start + position.cast::<u64>()
    }

    /// Where in the tile each of this thread's runs starts. In each round the team covers one stretch.
    pub fn runs(&self) -> impl Iterator<Item = Val<u32>> {
        let Tiling { threads, run, rounds } = self.tiling;
        (0..rounds).map(move |round| self.thread * lit(run) + lit(round * threads * run))
    }
}
