//! Pinned host memory, through which large copies pass a piece at a time.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use foldwork_core::Result;
use foldwork_core::internal::{PIECE_BYTES, Span};
use parking_lot::{Condvar, Mutex};

use crate::driver::{Driver, native};

/// More threads than this would wait for the bus anyway, and pinned memory is dear.
const MAX_STAGES: usize = 32;

/// With this many bytes ahead of a piece, the bus stays busy while the piece's thread takes a nap.
const BACKLOG: usize = 2 * PIECE_BYTES;
const NAP: Duration = Duration::from_micros(100);

/// Calls `wait` for a staged copy to or from `spans`. If it is behind others, the thread first sleeps while it
/// `is_under_way`, since a driver's wait spins and takes a core from those that are filling stages.
pub fn await_copy<M>(
    spans: &[Span<M>],
    is_under_way: impl Fn() -> bool,
    wait: impl FnOnce() -> Result<()>,
) -> Result<()> {
    static AWAITED: AtomicUsize = AtomicUsize::new(0);
    let bytes = spans.iter().map(|span| span.bytes).sum();
    let is_behind = AWAITED.fetch_add(bytes, Relaxed) >= BACKLOG;
    while is_behind && is_under_way() {
        std::thread::sleep(NAP);
    }
    let outcome = wait();
    AWAITED.fetch_sub(bytes, Relaxed);
    outcome
}

pub struct Staging<D: Driver> {
    /// The idle stages, and the number of those in use.
    state: Mutex<(Vec<D::Stage>, usize)>,
    returned: Condvar,
}

/// The right to use a stage. Without one, it is still to be made, or has failed.
struct Turn<'a, D: Driver> {
    staging: &'a Staging<D>,
    stage: Option<D::Stage>,
}

impl<D: Driver> Drop for Turn<'_, D> {
    fn drop(&mut self) {
        let (idle, in_use) = &mut *self.staging.state.lock();
        idle.extend(self.stage.take());
        *in_use -= 1;
        self.staging.returned.notify_one();
    }
}

fn natives<'a, D: Driver>(spans: &[Span<'a>]) -> Vec<Span<'a, D::Memory>> {
    spans.iter().map(|&Span { memory, offset, bytes }| Span { memory: native::<D>(memory), offset, bytes }).collect()
}

/// A stretch of `stage` for each of `spans`, one after another.
fn stretches<'a>(mut stage: &'a mut [u8], spans: &[Span]) -> impl Iterator<Item = &'a mut [u8]> {
    spans.iter().map(move |span| stage.split_off_mut(..span.bytes).expect("the stage has room for all"))
}

impl<D: Driver> Staging<D> {
    pub fn new() -> Self {
        Self { state: Mutex::new((Vec::new(), 0)), returned: Condvar::new() }
    }

    fn with_stage(&self, driver: &D, spans: &[Span], copy: impl FnOnce(&mut D::Stage) -> Result<()>) -> Result<()> {
        let mut state = self.state.lock();
        self.returned.wait_while(&mut state, |(_, in_use)| *in_use == MAX_STAGES);
        state.1 += 1;
        let mut turn = Turn { staging: self, stage: state.0.pop() };
        drop(state);

        let bytes = spans.iter().map(|span| span.bytes).sum();
        let fitting = turn.stage.take().and_then(|mut stage| (stage.as_mut().len() >= bytes).then_some(stage));
        let mut stage = fitting.map_or_else(|| driver.stage(bytes.max(PIECE_BYTES)), Ok)?;
        copy(&mut stage).map(|()| turn.stage = Some(stage))
    }

    pub fn send(&self, driver: &D, to: &[Span], fill: &mut dyn FnMut(&mut [&mut [u8]])) -> Result<()> {
        self.with_stage(driver, to, |stage| {
            fill(&mut stretches(stage.as_mut(), to).collect::<Vec<_>>());
            driver.send(stage, &natives::<D>(to))
        })
    }

    pub fn receive(&self, driver: &D, from: &[Span], drain: &mut dyn FnMut(&[&[u8]])) -> Result<()> {
        self.with_stage(driver, from, |stage| {
            driver.receive(stage, &natives::<D>(from))?;
            drain(&stretches(stage.as_mut(), from).map(|stretch| &*stretch).collect::<Vec<_>>());
            Ok(())
        })
    }
}
