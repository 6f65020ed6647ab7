//! Shares work out among rayon's threads.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::lanes::{CHUNK, MAX_LANES};
use crate::machine::Fault;
use crate::streaming::Fence;

/// The least work, in additions, that is worth a task, and that for which it is worth waking other threads.
const TASK_WORK: u64 = 1 << 17;
const SHARED_WORK: u64 = 1 << 19;
/// How long a thread that has run out of tasks waits for the others, before it sleeps.
const PATIENCE: Duration = Duration::from_micros(100);
/// Enough tasks that uneven ones even out.
const TASKS_PER_THREAD: usize = 32;
const EVEN_TASKS_PER_THREAD: usize = 8;

pub fn is_worth_sharing(work: u64) -> bool {
    work >= SHARED_WORK
}

/// How many of `len` items, which take `work` each, make a task. It is a power of two.
pub fn task_len(len: usize, work: u64) -> usize {
    if !is_worth_sharing((len as u64).saturating_mul(work)) {
        return len.max(CHUNK).next_power_of_two();
    }
    let (threads, worthwhile) = (rayon::current_num_threads(), (TASK_WORK / work.max(1)) as usize);
    let full_blocks = MAX_LANES.min(len / threads / 2);
    worthwhile.max(full_blocks).max(len / (threads * TASKS_PER_THREAD)).max(CHUNK).next_power_of_two()
}

/// The same for items that all take the same time. Longer tasks have longer streams, which are fetched further ahead.
pub fn even_task_len(len: usize, work: u64) -> usize {
    task_len(len, work).max((len / (rayon::current_num_threads() * EVEN_TASKS_PER_THREAD)).next_power_of_two())
}

/// The same for items with loops. It is less than a chunk if there are not that many for each thread.
pub fn few_task_len(len: usize, work: u64) -> usize {
    let share = len.div_ceil(rayon::current_num_threads()).max((TASK_WORK / work.max(1)) as usize).max(1);
    if share < CHUNK { share } else { task_len(len, work) }
}

/// Runs `task` on each stretch of `step` numbers below `len`. The calling thread takes part, and each that does has one `state`.
pub fn for_each<S>(
    len: usize,
    step: usize,
    state: impl Fn() -> S + Sync,
    task: impl Fn(&mut S, Range<usize>) -> Result<(), Fault> + Sync,
) -> Result<(), Fault> {
    let next = AtomicUsize::new(0);
    let work = || {
        let (mut own, _fence) = (None, Fence);
        let starts = std::iter::repeat_with(|| next.fetch_add(step, Relaxed)).take_while(|&start| start < len);
        let outcome =
            { starts }.try_for_each(|start| task(own.get_or_insert_with(&state), start..len.min(start + step)));
        outcome.inspect_err(|_| next.store(len, Relaxed))
    };
    let helpers = len.div_ceil(step).min(rayon::current_num_threads()).saturating_sub(1);
    if helpers == 0 {
        return work();
    }
    let (busy, fault) = (AtomicUsize::new(helpers), OnceLock::new());
    let help = |_: &rayon::Scope| {
        _ = work().map_err(|own| fault.set(own));
        busy.fetch_sub(1, Relaxed);
    };
    rayon::in_place_scope(|scope| {
        (0..helpers).for_each(|_| scope.spawn(help));
        let (outcome, start) = (work(), Instant::now());
        // A thread of the pool does other work as it waits.
        while busy.load(Relaxed) > 0 && start.elapsed() < PATIENCE && rayon::current_thread_index().is_none() {
            std::hint::spin_loop();
        }
        outcome
    })?;
    fault.into_inner().map_or(Ok(()), Err)
}

/// `range` in stretches of at most `step`.
pub fn stretches(range: Range<usize>, step: usize) -> impl Iterator<Item = Range<usize>> {
    range.clone().step_by(step).map(move |start| start..range.end.min(start + step))
}
