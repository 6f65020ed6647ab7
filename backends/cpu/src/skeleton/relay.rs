//! The skeleton for passes that hand their parts on within short blocks of cells, as those of a short Fourier transform do. A
//! task takes a tile of whole blocks through all of them, so the parts stay in the cache.

use foldwork_core::internal::ir::{Function, Ty};
use foldwork_core::internal::{Extent, Leg, Parts, Teams};

use super::{Pass, Skeleton, Stop};
use crate::lanes::{CHUNK, InstructionSet};
use crate::machine::Arg;
use crate::memory::{Column, Table, with_width};
use crate::tape::Tape;
use crate::tasks::{for_each, stretches, task_len};

/// A tile has about this many cells, unless a block has more. The cells of a block take at most that many bytes.
const TILE: usize = 1 << 12;
const MAX_BYTES: usize = 128 << 10;

/// Whether `legs`, whose parts have columns of these `types` in all, stay within blocks that fit in the cache.
pub fn suits(legs: &[Leg], types: &[Ty]) -> bool {
    let bytes = types.iter().map(|ty| ty.size()).sum::<usize>() / legs.len();
    Leg::block(legs).is_some_and(|block| block > 0 && block.saturating_mul(bytes.max(1)) <= MAX_BYTES)
}

pub enum Route {
    /// One leg, whose strides come with each launch.
    Handover(Teams),
    Legs(Vec<Leg>),
}

pub struct Relay {
    route: Route,
    /// For each leg, the types of a part, and the pass that takes the parts.
    stages: Vec<(Vec<Ty>, Tape)>,
}

impl Relay {
    pub fn new(route: Route, then: &[Function], set: InstructionSet) -> Self {
        let stage = |(k, function): (usize, &Function)| {
            let count = match &route {
                Route::Handover(teams) => teams.sizes[0],
                Route::Legs(legs) => legs[k].taken.count,
            };
            let args = function.arg_types();
            (args[1..][..(args.len() - 1) / count].to_vec(), Tape::new(function, &[], set))
        };
        Self { stages: then.iter().enumerate().map(stage).collect(), route }
    }

    fn legs(&self, extent: Extent) -> Vec<Leg> {
        match self.route {
            Route::Legs(ref legs) => legs.clone(),
            Route::Handover(Teams { sizes: [taken, given], .. }) => {
                let [first, second] = extent.strides();
                vec![Leg {
                    given: Parts { count: given, stride: second },
                    taken: Parts { count: taken, stride: first * given },
                }]
            }
        }
    }
}

/// The parts of a tile's elements: a row for each part, in a column for each type.
struct Rows {
    table: Table,
    count: usize,
    pitch: usize,
}

impl Rows {
    fn new(types: &[Ty], parts: Parts, tile: usize) -> Self {
        // An odd number of chunks keeps the rows from falling in the same sets of the cache.
        let pitch = ((tile / parts.count).div_ceil(CHUNK) | 1) * CHUNK;
        Self { table: Table::local(types, parts.count * pitch), count: parts.count, pitch }
    }

    fn columns(&self) -> impl Iterator<Item = Column> {
        (0..self.count).flat_map(move |part| self.table.iter().map(move |column| column.from(part * self.pitch)))
    }
}

/// Moves this many `cells` from the elements that give them to those that take them.
fn hand_over(Leg { given, taken }: Leg, from: &Rows, to: &Rows, cells: usize) {
    let run = given.count * given.stride;
    for (&source, &target) in from.table.iter().zip(to.table.iter()) {
        let mut first = 0;
        with_width!(source.size, T => for row in 0..cells / (taken.count * taken.stride) {
            for part in 0..taken.count {
                for column in (0..taken.stride).step_by(run) {
                    let target = target.from(part * to.pitch + row * taken.stride + column);
                    match given.stride {
                        1 => target.copy_stepping::<T>(source, first, from.pitch as isize, run),
                        len => (0..given.count).for_each(|k| target.from(k * len).copy_short::<T>(source.from(k * from.pitch + first), len)),
                    }
                    first += given.stride;
                }
            }
        });
    }
}

impl Skeleton for Relay {
    fn run(&self, pass: &Pass) -> Result<(), Stop> {
        let legs = self.legs(pass.extent);
        let (block, last) = (Leg::block(&legs).expect("the legs suit"), legs[legs.len() - 1].taken.count);
        let (cells, tile) = (pass.len * last, (TILE / block).max(1) * block);
        let state = || {
            let rows = |(leg, (types, _)): (&Leg, &(Vec<Ty>, _))| {
                [leg.given, leg.taken].map(|parts| Rows::new(types, parts, tile.min(cells)))
            };
            let machines = Vec::from_iter(self.stages.iter().map(|(_, tape)| pass.machine(tape)));
            (pass.feed.start(pass), machines, Vec::from_iter(legs.iter().zip(&self.stages).map(rows)))
        };
        let step = task_len(cells, pass.work / last as u64).next_multiple_of(tile);
        Ok(for_each(cells, step, state, |(feeder, machines, rows), range| {
            stretches(range, tile).try_for_each(|tile| {
                feeder.run(tile.start / rows[0][0].count, tile.len() / rows[0][0].count, rows[0][0].columns())?;
                legs.iter().zip(machines.iter_mut()).enumerate().try_for_each(|(k, (&leg, machine))| {
                    let [given, taken] = &rows[k];
                    hand_over(leg, given, taken, tile.len());
                    let args =
                        [Arg::Counting(tile.start / taken.count)].into_iter().chain(taken.columns().map(Arg::Lanes));
                    machine.run(
                        tile.len() / taken.count,
                        args,
                        rows.get(k + 1).into_iter().flat_map(|[next, _]| next.columns()),
                    )
                })
            })
        })?)
    }
}
