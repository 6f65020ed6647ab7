//! One pass of a radix sort: each task counts its digits, and then deals its items out to their places.

use bytemuck::Pod;
use foldwork_core::internal::ir::{Function, Ty};

use super::feed::Feeder;
use super::{BATCH, Pass, Skeleton, Stop};
use crate::lanes::{CACHE_LINE, InstructionSet};
use crate::machine::{Arg, Fault, Machine};
use crate::memory::{Column, Table, from_row, with_width};
use crate::tape::Tape;
use crate::tasks::{for_each, stretches, task_len};

const DIGITS: usize = 256;

pub struct Distribute {
    digit: Tape,
    finish: Tape,
    results: Vec<Ty>,
}

impl Distribute {
    pub fn new(digit: &Function, finish: &Function, set: InstructionSet) -> Self {
        Self { digit: Tape::new(digit, &[], set), finish: Tape::new(finish, &[], set), results: finish.result_types() }
    }
}

struct Reader<'a> {
    feeder: Feeder<'a>,
    digit: Machine<'a>,
    items: Table,
    digits: Table,
}

impl Reader<'_> {
    /// Fills `items`, and returns their digits.
    fn read(&mut self, start: usize, count: usize) -> Result<impl Iterator<Item = usize> + use<>, Fault> {
        self.feeder.run(start, count, from_row(&self.items, 0))?;
        self.digit.run(count, from_row(&self.items, 0).map(Arg::Lanes), from_row(&self.digits, 0))?;
        Ok(self.digits[0].iter::<u8>(count).map(usize::from))
    }
}

fn deal<T: Pod>(to: Column, places: Column, values: Column, count: usize) {
    places.iter(count).zip(values.iter::<T>(count)).for_each(|(place, value)| {
        // There are too many streams for the processor to follow.
        to.prefetch_lines::<T>(place + 2 * CACHE_LINE / size_of::<T>(), 1);
        to.set(place, value);
    });
}

impl Skeleton for Distribute {
    fn run(&self, pass: &Pass) -> Result<(), Stop> {
        let step = task_len(pass.len, pass.work);
        let tasks = pass.len.div_ceil(step);
        let reader = || {
            let [items, digits] = [&pass.feed.item[..], &[Ty::U8]].map(|types| Table::local(types, BATCH));
            Reader { feeder: pass.feed.start(pass), digit: pass.machine(&self.digit), items, digits }
        };
        let table = Table::local(&[Ty::U64], DIGITS * tasks);
        let cell = |start: usize, digit: usize| digit * tasks + start / step;
        for_each(pass.len, step, reader, |reader, range| {
            let mut counts = [0usize; DIGITS];
            for batch in stretches(range.clone(), BATCH) {
                reader.read(batch.start, batch.len())?.for_each(|digit| counts[digit] += 1);
            }
            counts.into_iter().enumerate().for_each(|(digit, count)| table[0].set(cell(range.start, digit), count));
            Ok(())
        })?;
        table[0].accumulate(DIGITS * tasks);

        let state = || {
            (
                reader(),
                pass.machine(&self.finish),
                [&[Ty::U64], &self.results[..]].map(|types| Table::local(types, BATCH)),
            )
        };
        Ok(for_each(pass.len, step, state, |(reader, finish, [places, results]), range| {
            let mut next: [usize; DIGITS] =
                std::array::from_fn(|digit| table[0].get(cell(range.start, digit)).expect("in bounds"));
            stretches(range, BATCH).try_for_each(|batch| {
                let (count, places) = (batch.len(), places[0]);
                for (row, digit) in reader.read(batch.start, count)?.enumerate() {
                    places.set(row, next[digit]);
                    next[digit] += 1;
                }
                finish.run(
                    count,
                    [places].into_iter().chain(from_row(&reader.items, 0)).map(Arg::Lanes),
                    from_row(results, 0),
                )?;
                for (&to, &values) in pass.results().iter().zip(results.iter()) {
                    with_width!(to.size, T => deal::<T>(to, places, values, count));
                }
                Ok(())
            })
        })?)
    }
}
