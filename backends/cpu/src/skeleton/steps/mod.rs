//! The skeleton for several steps of a loop in one pass.
//!
//! A task copies a tile to columns of its own, which stay in the cache. A sweep runs over them from end to end, with each
//! neighbour at a fixed distance. The cells within the grid's margins, which are the tile's *frame*, are then done again.

mod choose;

pub use choose::choose;
use foldwork_core::internal::{Cover, PLACE, Steps, Sweep};

use super::feed::Feeder;
use super::{Pass, Skeleton, Stop};
use crate::lanes::{CHUNK, InstructionSet};
use crate::machine::{Arg, Fault, Machine};
use crate::memory::{Column, Table, copy_rows, from_row, with_width};
use crate::tape::Tape;
use crate::tasks::for_each;

pub struct Tiles {
    steps: Steps,
    /// For each sweep, the tape for the inside and that for the frame.
    tapes: Vec<[Tape; 2]>,
    lengths: [usize; 3],
    /// The cells before a column and after it that a sweep may read.
    padding: usize,
}

impl Tiles {
    pub fn new(steps: &Steps, set: InstructionSet) -> Self {
        let tapes = steps.sweeps.iter().map(|sweep| {
            let cells = (PLACE.len()..).zip(&sweep.cells);
            let uniform = Vec::from_iter(cells.filter(|(_, cell)| steps.columns[cell.0 as usize].1).map(|(k, _)| k));
            [Tape::new(&sweep.inside, &uniform, set), Tape::new(&sweep.anywhere, &[], set)]
        });
        let mut tiles =
            Self { steps: steps.clone(), tapes: tapes.collect(), lengths: steps.tile.lengths(), padding: 0 };
        let offsets = steps.sweeps.iter().flat_map(|sweep| &sweep.cells).map(|&(_, offset)| tiles.distance(offset));
        tiles.padding = offsets.map(isize::unsigned_abs).max().unwrap_or(0).next_multiple_of(CHUNK);
        tiles
    }

    fn len(&self) -> usize {
        self.lengths.iter().product()
    }

    fn distance(&self, offset: [i32; 3]) -> isize {
        (0..3).fold(0, |flat, axis| flat * self.lengths[axis] as isize + offset[axis] as isize)
    }
}

/// One thread's room for a tile.
struct Worker<'a> {
    tiles: &'a Tiles,
    pass: &'a Pass<'a>,
    feeder: Feeder<'a>,
    machines: Vec<[Machine<'a>; 2]>,
    table: Table,
    /// Where in the table each column is now.
    homes: Vec<usize>,
    /// What the tapes take before the cells, for the tile and for its frame.
    places: [Table; 2],
    frame: Vec<usize>,
    /// For each sweep, its cells and then its results in the frame.
    framed: Vec<Table>,
}

impl<'a> Worker<'a> {
    fn new(tiles: &'a Tiles, pass: &'a Pass<'a>) -> Self {
        let (steps, len) = (&tiles.steps, tiles.len());
        let types = Vec::from_iter(steps.columns.iter().map(|&(ty, _)| ty));
        let is_placed = tiles.tapes.iter().any(|[inside, _]| inside.args[..PLACE.len()].iter().any(Option::is_some));
        Self {
            tiles,
            pass,
            feeder: pass.feed.start(pass),
            machines: tiles.tapes.iter().map(|tapes| tapes.each_ref().map(|tape| pass.machine(tape))).collect(),
            table: Table::local(&types, len.next_multiple_of(CHUNK) + 2 * tiles.padding),
            homes: Vec::new(),
            places: [if is_placed { len } else { 0 }, 0].map(|len| Table::local(&PLACE, len)),
            frame: Vec::new(),
            framed: Vec::new(),
        }
    }

    fn column(&self, column: usize) -> Column {
        self.table[self.homes[column]].from(self.tiles.padding)
    }

    /// Copies in the tile whose cells have these positions along each axis, and says whether it owns them.
    fn load(&mut self, along: &[Vec<(usize, bool)>; 3]) -> Result<(), Fault> {
        let (Tiles { steps, lengths, .. }, shape) = (self.tiles, self.pass.extent.grid());
        self.homes = (0..steps.next.len()).collect();
        let fields = Vec::from_iter((0..steps.next.len()).map(|field| self.column(field)));
        let is_near =
            |axis: usize, position: usize| position.min(shape[axis] - 1 - position) < steps.margin[axis] as usize;
        let near_ends = Vec::from_iter((0..lengths[2]).filter(|&k| is_near(2, along[2][k].0)));
        let row = |line: usize| (along[0][line / lengths[1]], along[1][line % lengths[1]]);
        self.frame.clear();
        for line in 0..lengths[0] * lengths[1] {
            let (((z, _), (y, _)), first, mut done) = (row(line), line * lengths[2], 0);
            while let Some(&(x, _)) = along[2].get(done) {
                let count = (lengths[2] - done).min(shape[2] - x);
                self.feeder.run((z * shape[1] + y) * shape[2] + x, count, from_row(&fields, first + done))?;
                done += count;
            }
            match is_near(0, z) || is_near(1, y) {
                true => self.frame.extend(first..first + lengths[2]),
                false => self.frame.extend(near_ends.iter().map(|k| first + k)),
            }
        }

        let put = |places: &Table, to: usize, [(z, a), (y, b), (x, c)]: [(usize, bool); 3]| {
            places[0].set(to, u8::from(a && b && c));
            let words = [(z * shape[1] + y) * shape[2] + x, z, y, x];
            places[1..].iter().zip(words).for_each(|(column, word)| column.set(to, word));
        };
        if !self.places[1][0].has(self.frame.len()) || self.framed.is_empty() {
            self.places[1] = Table::local(&PLACE, self.frame.len());
            let types =
                |sweep: &Sweep| [&sweep.anywhere.arg_types()[PLACE.len()..], &sweep.anywhere.result_types()].concat();
            self.framed = steps.sweeps.iter().map(|sweep| Table::local(&types(sweep), self.frame.len())).collect();
        }
        for (to, &cell) in self.frame.iter().enumerate() {
            let (plane, line) = row(cell / lengths[2]);
            put(&self.places[1], to, [plane, line, along[2][cell % lengths[2]]]);
        }
        if self.places[0][0].has(self.tiles.len()) {
            for (line, (plane, own)) in (0..lengths[0] * lengths[1]).map(row).enumerate() {
                (line * lengths[2]..).zip(&along[2]).for_each(|(to, &x)| put(&self.places[0], to, [plane, own, x]));
            }
            self.frame.iter().for_each(|&cell| self.places[0][0].set(cell, 0u8));
        }
        Ok(())
    }

    fn sweep(&mut self, number: usize) -> Result<(), Fault> {
        let (tiles, first) = (self.tiles, self.homes.len());
        let (columns, sweep) = (&tiles.steps.columns, &tiles.steps.sweeps[number]);
        for &(ty, _) in &columns[first..first + sweep.inside.body.results.len()] {
            let is_free = |home: &usize| columns[*home].0 == ty && !self.homes.contains(home);
            self.homes.push((0..columns.len()).find(is_free).expect("the table has room for every column"));
        }
        let Self { machines, table, homes, places, frame, framed, .. } = self;
        let column = |column: usize, distance| table[homes[column]].from(tiles.padding.wrapping_add_signed(distance));
        let cells = sweep.cells.iter().map(|&(k, offset)| column(k as usize, tiles.distance(offset)));
        let made = (first..homes.len()).map(|k| column(k, 0));
        let [inside, anywhere] = &mut machines[number];
        let args = sweep.cells.iter().zip(cells.clone()).map(|(&(k, _), cells)| match columns[k as usize] {
            (_, true) => Arg::Same(column(k as usize, 0).word(0)),
            _ => Arg::Lanes(cells),
        });
        // Whole chunks are written in place, and the table has room for them.
        let len = if places[0][0].has(tiles.len()) { tiles.len() } else { tiles.len().next_multiple_of(CHUNK) };
        inside.run(len, places[0].iter().copied().map(Arg::Lanes).chain(args), made.clone())?;
        if frame.is_empty() {
            return Ok(());
        }
        let (gathered, results) = framed[number].split_at(sweep.cells.len());
        for (to, from) in gathered.iter().zip(cells) {
            with_width!(to.size, T => frame.iter().enumerate().for_each(|(k, &cell)| to.set(k, from.padded::<T>(cell))));
        }
        anywhere.run(
            frame.len(),
            places[1].iter().chain(gathered).copied().map(Arg::Lanes),
            results.iter().copied(),
        )?;
        for (to, from) in made.zip(results) {
            with_width!(to.size, T => frame.iter().zip(from.iter::<T>(frame.len())).for_each(|(&cell, x)| to.set(cell, x)));
        }
        Ok(())
    }

    /// Takes the tile of this `number` through `depth` steps.
    fn run(&mut self, covers: [Cover; 3], number: usize, depth: usize) -> Result<(), Fault> {
        let (Tiles { steps, lengths, .. }, shape) = (self.tiles, self.pass.extent.grid());
        let tile = [
            number / covers[2].count / covers[1].count,
            number / covers[2].count % covers[1].count,
            number % covers[2].count,
        ];
        let start = [0, 1, 2].map(|axis| tile[axis] * covers[axis].owned);
        let owned = [0, 1, 2].map(|axis| covers[axis].owned.min(shape[axis] - start[axis]));
        self.load(&[0, 1, 2].map(|axis| {
            let (lead, len) = (covers[axis].lead, shape[axis]);
            let positions = (0..len).cycle().skip((start[axis] + len - lead % len) % len);
            positions.zip((0..lengths[axis]).map(|k| k.wrapping_sub(lead) < owned[axis])).collect()
        }))?;
        for _ in 0..depth {
            if steps.stop.is_some_and(|stop| self.column(stop).word(0) != 0) {
                break;
            }
            (0..steps.sweeps.len()).try_for_each(|sweep| self.sweep(sweep))?;
            let count = self.homes.len();
            steps.next.iter().for_each(|&column| self.homes.push(self.homes[column as usize]));
            self.homes.drain(..count);
        }
        for (field, &output) in self.pass.results().iter().enumerate() {
            let from = self.column(field);
            if steps.columns[field].1 {
                copy_rows([output], [from], usize::from(number == 0));
                continue;
            }
            for (z, y) in (0..owned[0]).flat_map(|z| (0..owned[1]).map(move |y| (z, y))) {
                let own = ((z + covers[0].lead) * lengths[1] + y + covers[1].lead) * lengths[2] + covers[2].lead;
                output
                    .from(((start[0] + z) * shape[1] + start[1] + y) * shape[2] + start[2])
                    .copy_from(from.from(own), owned[2]);
            }
        }
        Ok(())
    }
}

impl Skeleton for Tiles {
    fn run(&self, pass: &Pass) -> Result<(), Stop> {
        let depth = pass.bindings.params[pass.bindings.params.len() - 1] as usize;
        let covers = self.steps.cover(self.steps.tile, pass.extent.grid(), depth);
        let covers = covers.expect("a tile suits the depth that it was chosen for");
        let count = covers.iter().map(|cover| cover.count).product();
        Ok(for_each(count, 1, || Worker::new(self, pass), |worker, tiles| worker.run(covers, tiles.start, depth))?)
    }
}
