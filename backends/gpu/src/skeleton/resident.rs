//! The skeleton for a loop whose whole state stays on the chip.
//!
//! One group takes all the steps. Its threads take turns along each column, and hold their cells in registers. A column that
//! other threads read has a *mirror* in shared memory.

use std::collections::BTreeSet;
use std::time::Duration;

use foldwork_core::internal::ir::{Binary, Expr, Function, Ty, keep};
use foldwork_core::internal::trace::{self, Handle, branch, when};
use foldwork_core::internal::{DEPTH_ON_CHIP, Form, Index, Kernel, Operator, Phase, Resident};
use foldwork_core::{Val, lit};

use super::source::arguments;
use super::{Item, Skeleton, div_rem, fold_through, init, results, split};
use crate::kernel::{Column, Entry, Global, WARP, Workgroup, globals};
use crate::watchdog::is_sampled;
use crate::{Dialect, Target};

const MAX_THREADS: u32 = 1024;
/// The registers of a multiprocessor that may hold the state, and the code that a thread may have.
const STATE_REGISTERS: u32 = 1 << 14;
const MAX_SIZE: u64 = 8000;
/// The nanoseconds of an instruction in a warp alone and among many, of a barrier, and of a launch in a graph and without one.
const LATENCY: f64 = 2.0;
const INSTRUCTION: f64 = 0.15;
const BARRIER: f64 = 50.0;
const LAUNCH: [f64; 2] = [1500.0, 4000.0];
/// A small card takes up to this many times as long, in `f64`.
const SLOWNESS: u32 = 32;

fn threads(resident: &Resident, target: &Target) -> u32 {
    let lens = resident.columns.iter().map(|&(_, len)| len).chain(resident.phases.iter().map(|phase| phase.len));
    let longest = lens.max().unwrap_or(1);
    let most = target.max_threads.min(MAX_THREADS);
    longest.div_ceil(longest.div_ceil(most)).next_multiple_of(WARP).min(most)
}

/// The column that the functions of `kernel` call `input`, if it is on the chip.
fn on_chip(kernel: &Kernel, resident: &Resident, input: u32) -> Option<usize> {
    let (input, state) = (input as usize, resident.next.len());
    if input < state { Some(input) } else { input.checked_sub(kernel.inputs.len()).map(|made| state + made) }
}

/// The columns that have mirrors.
fn mirrored(kernel: &Kernel, resident: &Resident) -> BTreeSet<usize> {
    let mut read = Vec::new();
    for phase in &resident.phases {
        read.extend(phase.feed.streams.iter().filter(|&&(_, at)| at != Index::Own).map(|&(input, _)| input));
        for function in phase.functions() {
            function
                .body
                .each_expr(|_, expr| read.extend(if let Expr::Read { array, .. } = expr { Some(array) } else { None }));
        }
    }
    read.into_iter()
        .filter_map(|input| on_chip(kernel, resident, input))
        .chain(resident.stop.map(|stop| stop as usize))
        .collect()
}

/// Whether `kernel` fits on the chip, and is quicker there than a launch for each phase.
pub fn pays(kernel: &Kernel, target: &Target) -> bool {
    let Form::Resident(resident) = &kernel.form else { return false };
    let (threads, mut size, mut nanoseconds) = (threads(resident, target), 0, 2.0 * BARRIER);
    for phase in &resident.phases {
        let (cost, rounds) = (phase.feed.function.cost(), phase.len.div_ceil(threads));
        let (mut work, mut own_size) = (cost.work as f64 + 4.0, cost.size);
        if let Some((operator, finish, [width, _])) = &phase.fold {
            let (levels, cost) = (width.ilog2(), operator.function.cost());
            own_size += u64::from(2 * levels + 1) * (cost.size + 8) + finish.cost().size;
            work += f64::from(levels) * (cost.work as f64 + 4.0) + finish.cost().work as f64;
            nanoseconds += f64::from(levels) * BARRIER;
        }
        size += own_size * u64::from(rounds);
        nanoseconds += BARRIER + work * (f64::from(phase.len.div_ceil(WARP)) * INSTRUCTION).max(LATENCY);
    }
    let state = resident.columns[..resident.next.len()].iter();
    let registers: u32 = state.map(|&(ty, len)| len.next_multiple_of(threads) * ty.size().div_ceil(4) as u32).sum();
    let launch = LAUNCH[usize::from(target.dialect != Dialect::Cuda)];
    let longest = Duration::from_nanos(nanoseconds as u64).saturating_mul(DEPTH_ON_CHIP as u32 * SLOWNESS);
    size <= MAX_SIZE
        && target.watchdog.is_none_or(|limit| longest < limit / 4 && !is_sampled(kernel, target))
        && registers <= STATE_REGISTERS
        && nanoseconds < launch * resident.phases.len() as f64
        && skeleton(kernel, resident, target).entries[0].shared_bytes() <= target.shared_bytes
}

struct Chip<'a> {
    group: &'a Workgroup,
    kernel: &'a Kernel,
    resident: &'a Resident,
    threads: u32,
    /// For each column, the number of its mirror if it has one.
    mirrors: &'a [Option<u32>],
    shared: Vec<Column>,
}

impl Chip<'_> {
    /// What `f` makes of each of this thread's positions below `len`, and its round. Beyond that there are zeros of these `types`.
    fn each(&self, len: u32, types: &[Ty], f: impl Fn(usize, Val<u32>) -> Item) -> Vec<Item> {
        let cell = |(round, first): (usize, u32)| {
            let position = self.group.thread_id() + lit(first);
            let exists = if first + self.threads <= len { lit(true) } else { position.lt(lit(len)) };
            branch(exists.handle(), || f(round, position), || trace::zeros(types))
        };
        let rows = Vec::from_iter((0..len).step_by(self.threads as usize).enumerate().map(cell));
        (0..types.len()).map(|column| rows.iter().map(|row| row[column]).collect()).collect()
    }

    /// Stores this thread's `cells` of some columns that have the length `len`.
    fn store(&self, to: &[Column], len: u32, cells: &[Item]) {
        self.each(len, &[], |round, position| {
            self.group.store_row(to, position, &Vec::from_iter(cells.iter().map(|column| column[round])));
            Item::new()
        });
    }

    /// Updates the mirrors of the columns from `first` on, for all to see.
    fn show(&self, first: usize, columns: &[Item]) {
        let mirrors = Vec::from_iter((first..columns.len()).filter_map(|column| Some((column, self.mirrors[column]?))));
        for &(column, mirror) in &mirrors {
            self.store(&[self.shared[mirror as usize]], self.resident.columns[column].1, &columns[column..=column]);
        }
        when(lit(!mirrors.is_empty()), || self.group.barrier());
    }

    fn mirror(&self, input: u32) -> Option<u32> {
        on_chip(self.kernel, self.resident, input).and_then(|column| self.mirrors[column])
    }

    /// Applies a function of the kernel's in the step of this `number`.
    fn call(&self, function: &Function, number: Val<u64>, args: &[Handle]) -> Item {
        trace::inline(function, args, &mut |builder, expr, fast| match expr {
            Expr::Param(_, position) if self.resident.counters.contains(&position) => {
                let first = builder.emit(expr);
                builder.emit(Expr::Binary(Binary::Add, first, number.handle().id()))
            }
            Expr::Read { ty, array, index, .. } if let Some(buffer) = self.mirror(array) => {
                let index = builder.emit(Expr::Cast(Ty::U32, index));
                builder.emit(Expr::Load { ty, buffer, index })
            }
            _ => keep(builder, expr, fast),
        })
    }

    /// The columns that the feed of `phase` makes, and then those of its items.
    fn map(&self, Phase { len, feed, .. }: &Phase, number: Val<u64>, columns: &[Item]) -> Vec<Item> {
        let inputs = globals(Global::Input, &self.kernel.inputs);
        self.each(*len, &feed.function.result_types(), |round, position| {
            let at = position.cast::<u64>();
            let stream = |&(input, index): &(u32, Index)| {
                let from =
                    || self.mirror(input).map_or_else(|| inputs[input as usize], |mirror| self.shared[mirror as usize]);
                match (index, on_chip(self.kernel, self.resident, input)) {
                    (Index::Strided(view), _) => {
                        self.group.load_row(&[from()], feed.strides.position(view as usize, at))[0]
                    }
                    (_, Some(column)) => columns[column][round],
                    (_, None) => self.group.load_row(&[from()], at)[0],
                }
            };
            self.call(&feed.function, number, &arguments(feed, at, feed.streams.iter().map(stream).collect()))
        })
    }

    /// Folds the rows of `len` `items`, in the one grouping. The total of each aligned block takes the place of its first item.
    fn fold(
        &self,
        (operator, finish, [width, stride]): &(Operator, Function, [u32; 2]),
        len: u32,
        number: Val<u64>,
        items: &[Item],
    ) -> Vec<Item> {
        let (group, room, rows) = (self.group, self.group.shared(&operator.function.result_types(), len), len / width);
        let place = |row: Val<u32>, position: Val<u32>| {
            let (outer, within) = div_rem(row, lit(*stride));
            (outer * lit(*width) + position) * lit(*stride) + within
        };
        let combine = |left: Item, right: Item| self.call(&operator.function, number, &[left, right].concat());
        self.store(&room, len, items);
        group.barrier();
        for half in (0..width.ilog2()).map(|level| 1 << level) {
            self.each(rows * (width / half / 2), &[], |_, pair| {
                let (block, row) = div_rem(pair, lit(rows));
                let [left, right] = [0, half].map(|offset| place(row, block * lit(2 * half) + lit(offset)));
                group.store_row(&room, left, &combine(group.load_row(&room, left), group.load_row(&room, right)));
                Item::new()
            });
            group.barrier();
        }
        self.each(rows, &finish.result_types(), |_, row| {
            let starts =
                (0..=width.ilog2()).rev().filter(|bit| width >> bit & 1 == 1).map(|bit| width >> bit >> 1 << bit << 1);
            let total =
                starts.fold(init(operator), |sum, start| combine(sum, group.load_row(&room, place(row, lit(start)))));
            self.call(finish, number, &[vec![row.cast::<u64>().handle()], total].concat())
        })
    }

    /// The state after the step of this `number`, and whether the loop ends there.
    fn step(&self, number: Val<u64>, mut columns: Vec<Item>) -> (Vec<Item>, Val<bool>) {
        self.show(0, &columns);
        for phase in &self.resident.phases {
            let (first, mut made) = (columns.len(), self.map(phase, number, &columns));
            let items = made.split_off(phase.stores);
            columns.extend(made);
            // A fold's `finish` reads nothing that its own pass makes.
            columns.extend(phase.fold.iter().flat_map(|fold| self.fold(fold, phase.len, number, &items)));
            self.show(first, &columns);
        }
        let is_done = self.resident.stop.and_then(|stop| self.mirrors[stop as usize]);
        let is_done = is_done.map_or(lit(false), |mirror| self.group.get(self.shared[mirror as usize], lit(0u32)));
        self.group.barrier();
        (self.resident.next.iter().map(|&column| columns[column as usize].clone()).collect(), is_done)
    }
}

pub fn skeleton(kernel: &Kernel, resident: &Resident, target: &Target) -> Skeleton {
    let (threads, mirrored) = (threads(resident, target), Vec::from_iter(mirrored(kernel, resident)));
    let mirrors =
        Vec::from_iter((0..resident.columns.len()).map(|column| Some(mirrored.binary_search(&column).ok()? as u32)));
    let (inputs, outputs, state) =
        (globals(Global::Input, &kernel.inputs), results(kernel), &resident.columns[..resident.next.len()]);
    let scratch = std::cell::RefCell::new(Vec::new());
    let entry = Entry::trace("stay_on_chip", threads, |group| {
        let declare = |&column: &usize| group.shared(&[resident.columns[column].0], resident.columns[column].1)[0];
        let chip = Chip {
            group,
            kernel,
            resident,
            threads,
            mirrors: &mirrors,
            shared: mirrored.iter().map(declare).collect(),
        };
        scratch.replace(chip.shared.clone());
        let load =
            |(&(ty, len), &input): (&(Ty, u32), &Column)| chip.each(len, &[ty], |_, at| group.load_row(&[input], at));
        let (first, [last]) = (Vec::from_iter(state.iter().zip(&inputs).flat_map(load)), group.words());
        let goes_on = |all: &[Handle]| !Val::<bool>::from_handle(all[0]);
        let (count, all) =
            fold_through(last, [vec![lit(false).handle()], first.concat()].concat(), goes_on, |number, all| {
                let (next, is_done) = chip.step(number, split(&all[1..], &first));
                [vec![is_done.handle()], next.concat()].concat()
            });
        let (columns, ending) = (split(&all[1..], &first), [all[0], count.handle()]);
        (0..state.len()).for_each(|k| chip.store(&outputs[k..=k], state[k].1, &columns[k..=k]));
        when(group.thread_id().eq(lit(0)), || group.store_row(&outputs[state.len()..], lit(0u32), &ending));
    });
    Skeleton::new(vec![Entry { scratch: scratch.take(), ..entry }], |host| host.start(0, 1, &[host.depth() - 1], &[]))
}
