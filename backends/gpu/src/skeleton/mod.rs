//! Skeletons: how the threads of a GPU share out a kernel's work.
//!
//! Each is some entries, and the host code that launches them. Every number in an entry is a [`lit`]; what changes
//! between launches arrives as a word.

mod blocking;
pub mod chain;
mod contract;
mod distribute;
mod filter;
mod fold;
mod fold_short;
pub mod handover;
mod look_back;
mod map;
mod pieces;
mod refill;
pub mod relay;
pub mod resident;
mod scan;
mod scan_rows;
mod shared_loop;
mod slide;
mod sort_rows;
mod source;
mod spread;
pub mod steps;
mod sweep;
mod tally;
mod tiling;
mod transpose;
mod tree;
mod views;
mod window;

use foldwork_core::internal::ir::{Binary, Expr, Function, Ty, keep};
use foldwork_core::internal::trace::{self, Handle};
use foldwork_core::internal::{Buffer, Extent, Form, Kernel, Launch, Operator};
use foldwork_core::{Error, ErrorKind, Integer, Result, Val, lit};

use crate::Target;
use crate::kernel::{Column, Entry, Global, globals};
use crate::watchdog::is_sampled;

/// The columns of one element.
type Item = Vec<Handle>;

/// One launch of a kernel, as a skeleton's host code sees it.
pub trait Host {
    fn launch(&self) -> &Launch<'_>;

    /// Starts `groups` groups of the entry at `position`, with its words and tables.
    fn start(&self, position: usize, groups: u64, words: &[u64], tables: &[&[Buffer]]) -> Result<()>;

    /// A table of `len` rows with arbitrary contents.
    fn table(&self, types: &[Ty], len: u64) -> Result<Vec<Buffer>> {
        types.iter().map(|ty| self.launch().allocate(ty.size().saturating_mul(len as usize))).collect()
    }

    fn len(&self) -> u64 {
        self.launch().len as u64
    }

    /// The steps that a kernel of a loop takes, which are at least one.
    fn depth(&self) -> u64 {
        self.launch().params[self.launch().params.len() - 1]
    }

    fn extent(&self) -> Extent {
        self.launch().extent
    }
}

/// Launches a skeleton's entries. It must give each the words and the tables that it uses, and stay within them.
pub type HostCode = Box<dyn Fn(&dyn Host) -> Result<()> + Send + Sync>;

pub struct Skeleton {
    pub entries: Vec<Entry>,
    pub host_code: HostCode,
}

impl Skeleton {
    fn new(entries: Vec<Entry>, host_code: impl Fn(&dyn Host) -> Result<()> + Send + Sync + 'static) -> Self {
        Self { entries, host_code: Box::new(host_code) }
    }

    /// The skeleton that runs `kernel` on a device like `target`.
    pub fn of(kernel: &Kernel, target: &Target) -> Result<Self> {
        let mut skeleton = match &kernel.form {
            Form::Map(None) => shared_loop::skeleton(kernel, target)
                .or_else(|| refill::skeleton(kernel, target))
                .or_else(|| transpose::skeleton(kernel, target))
                .unwrap_or_else(|| map::skeleton(kernel, target)),
            Form::Write(_) => refill::skeleton(kernel, target).unwrap_or_else(|| map::skeleton(kernel, target)),
            &Form::Spread(count) => spread::skeleton(kernel, count, target),
            Form::Handover { teams, then, .. } => handover::skeleton(kernel, *teams, then, target)?,
            Form::Relay { legs, then, .. } => relay::skeleton(kernel, legs, then, target)?,
            Form::Map(Some(interior)) => window::skeleton(kernel, interior, target),
            Form::Fold { operator, finish, rows } => fold::skeleton(kernel, operator, finish, *rows, target),
            Form::Chain(chain) => chain::skeleton(kernel, chain, target),
            Form::Scan { operator, finish, inclusive, rows } => match *rows {
                Some(rows) => scan_rows::skeleton(kernel, operator, finish, *inclusive, rows, target),
                None => scan::skeleton(kernel, operator, finish, *inclusive, target),
            },
            Form::List { .. } | Form::Loop => unreachable!("the host runs lists and loops"),
            Form::Filter => filter::skeleton(kernel, target),
            Form::Tally(ops) => tally::skeleton(kernel, ops, target),
            Form::Distribute { bits, digit, finish } => distribute::skeleton(kernel, 1 << bits, digit, finish, target),
            Form::SortRows { finish } => sort_rows::skeleton(kernel, finish, target),
            Form::Resident(resident) => resident::skeleton(kernel, resident, target),
            Form::Steps(steps) => steps::skeleton(kernel, steps, target),
            Form::Slide(slide) => slide::skeleton(kernel, slide, target),
            Form::Contract(contraction) => contract::skeleton(kernel, contraction, target),
        };
        let counted = |entry: Entry| Entry { function: entry.function.with_counted_loops(), ..entry };
        skeleton.entries =
            skeleton.entries.into_iter().map(|entry| counted(entry).with_scratch_placed(target)).collect();
        if is_sampled(kernel, target) {
            skeleton.entries.iter_mut().for_each(Entry::scatter_groups);
        }
        if skeleton.entries.iter().all(|entry| entry.shared_bytes() <= target.shared_bytes) {
            return Ok(skeleton);
        }
        let (width, bytes) = (kernel.item().len(), target.shared_bytes);
        let cause = format!(
            "an element of {width} numbers is too wide for this operation in the device's {bytes} bytes of shared memory; \
             work on its parts separately"
        );
        Err(Error::new(ErrorKind::Unsupported, cause))
    }
}

/// The outputs of the kernel's form.
fn results(kernel: &Kernel) -> Vec<Column> {
    globals(Global::Output, &kernel.outputs()).split_off(kernel.stores)
}

fn bytes_of(types: &[Ty]) -> usize {
    types.iter().map(|ty| ty.size()).sum()
}

fn call(function: &Function, args: &[Handle]) -> Item {
    trace::inline(function, args, &mut keep)
}

/// Applies a kernel's `finish`.
fn finished(finish: &Function, index: Val<u64>, value: &[Handle]) -> Item {
    call(finish, &[&[index.handle()], value].concat())
}

/// An operator without parameters for `init` starts from zero.
fn init(operator: &Operator) -> Item {
    let column = |(k, ty)| operator.init.get(k).map_or(Expr::Const(ty, 0), |&position| Expr::Param(ty, position));
    operator.function.result_types().into_iter().enumerate().map(|typed| trace::emit([], |[]| column(typed))).collect()
}

fn choose(condition: Val<bool>, a: &[Handle], b: &[Handle]) -> Item {
    a.iter().zip(b).map(|(&a, &b)| trace::emit([condition.handle(), a, b], |[c, a, b]| Expr::Select(c, a, b))).collect()
}

/// `items` side by side, split again into `count` items.
fn parts(items: &[Handle], count: u32) -> impl Iterator<Item = &[Handle]> {
    let width = items.len() / count as usize;
    (0..count as usize).map(move |k| &items[k * width..][..width])
}

/// Cuts `all` into columns as long as those of `like`.
fn split(all: &[Handle], like: &[Item]) -> Vec<Item> {
    let mut all = all.iter().copied();
    like.iter().map(|column| all.by_ref().take(column.len()).collect()).collect()
}

/// The quotient and the remainder. `divisor` must not be zero.
fn div_rem<I: Integer>(dividend: Val<I>, divisor: Val<I>) -> (Val<I>, Val<I>) {
    let quotient =
        Val::from_handle(trace::emit([dividend.handle(), divisor.handle()], |[a, b]| Expr::Binary(Binary::Div, a, b)));
    (quotient, dividend - quotient * divisor)
}

/// A literal for arithmetic on indices.
fn wide(number: u32) -> Val<u64> {
    lit(u64::from(number))
}

/// Folds `body` over `start`, `start + step`, ... while they are below `end`.
fn fold_over<I: Integer>(
    start: Val<I>,
    end: Val<I>,
    step: Val<I>,
    init: Item,
    body: impl FnOnce(Val<I>, Item) -> Item,
) -> Item {
    let mut last = trace::repeat(&[vec![start.handle()], init].concat(), |mut state| {
        let position = Val::<I>::from_handle(state.remove(0));
        trace::proceed_while(position.lt(end).handle());
        [vec![(position + step).handle()], body(position, state)].concat()
    });
    last.split_off(1)
}

/// Folds `body` over the numbers up to and with `last`, for as long as `goes_on` holds of the state. That must be so at first, for
/// all to see: where a loop with barriers might be skipped, PoCL 3.1 can lose the values of some threads.
fn fold_through(
    last: Val<u64>,
    init: Item,
    goes_on: impl FnOnce(&[Handle]) -> Val<bool>,
    body: impl FnOnce(Val<u64>, Item) -> Item,
) -> (Val<u64>, Item) {
    let mut state = trace::repeat(&[vec![lit(0u32).handle()], init].concat(), |mut state| {
        let number = Val::<u32>::from_handle(state.remove(0));
        trace::proceed_while((number.le(last.cast::<u32>()) & goes_on(&state)).handle());
        [vec![(number + lit(1)).handle()], body(number.cast(), state)].concat()
    });
    (Val::<u32>::from_handle(state.remove(0)).cast(), state)
}

/// Runs `body` on `start`, `start + step`, ... while they are below `end`.
fn for_each<I: Integer>(start: Val<I>, end: Val<I>, step: Val<I>, body: impl FnOnce(Val<I>)) {
    fold_over(start, end, step, Item::new(), |position, none| {
        body(position);
        none
    });
}

/// Shares the numbers below `count` among `threads` threads, of which this is `thread`.
fn share(thread: Val<u32>, threads: u32, count: u32, body: impl FnOnce(Val<u32>)) {
    if count <= threads {
        trace::when(if count == threads { lit(true) } else { thread.lt(lit(count)) }, || body(thread));
    } else {
        for_each(thread, lit(count), lit(threads), body);
    }
}
