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
const SHARED_WORK: u64 = 1 << 20;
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
    let (threads, worthwhile) = (rayon::current_num_threads(), (TASK_WORK / work.max(1)) as usize);
    if !is_worth_sharing((len as u64).saturating_mul(work)) {
        return len.max(worthwhile).max(CHUNK).next_power_of_two();
    }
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
    try_each(len, step, state, task)
}

/// The same for tasks that fail in other ways.
pub fn try_each<S, E: Send + Sync>(
    len: usize,
    step: usize,
    state: impl Fn() -> S + Sync,
    task: impl Fn(&mut S, Range<usize>) -> Result<(), E> + Sync,
) -> Result<(), E> {
    let (next, failure) = (AtomicUsize::new(0), OnceLock::new());
    on_threads(len.div_ceil(step).min(rayon::current_num_threads()), &|| {
        let (mut own, _fence) = (None, Fence);
        let mut starts = std::iter::repeat_with(|| next.fetch_add(step, Relaxed)).take_while(|&start| start < len);
        if let Err(error) =
            starts.try_for_each(|start| task(own.get_or_insert_with(&state), start..len.min(start + step)))
        {
            next.store(len, Relaxed);
            _ = failure.set(error);
        }
    });
    failure.into_inner().map_or(Ok(()), Err)
}

/// Runs `work` on this thread, and on others up to this `count`.
fn on_threads(count: usize, work: &(dyn Fn() + Sync)) {
    if count <= 1 {
        return work();
    }
    let busy = AtomicUsize::new(count - 1);
    let help = |_: &rayon::Scope| {
        work();
        busy.fetch_sub(1, Relaxed);
    };
    rayon::in_place_scope(|scope| {
        (1..count).for_each(|_| scope.spawn(help));
        work();
        // A thread of the pool does other work as it waits.
        let start = Instant::now();
        while busy.load(Relaxed) > 0 && start.elapsed() < PATIENCE && rayon::current_thread_index().is_none() {
            std::hint::spin_loop();
        }
    });
}

/// `range` in stretches of at most `step`.
pub fn stretches(range: Range<usize>, step: usize) -> impl Iterator<Item = Range<usize>> {
    range.clone().step_by(step).map(move |start| start..range.end.min(start + step))
}
