//! Pinned host memory, through which large copies pass a piece at a time.

use std::time::{Duration, Instant};

use foldwork_core::Result;
use foldwork_core::internal::{PIECE_BYTES, Span};
use parking_lot::{Condvar, Mutex};

use crate::driver::{Driver, native};

/// More threads than this would wait for the bus anyway, and pinned memory is dear.
const MAX_STAGES: usize = 32;

/// A piece that takes longer than this is behind others, so the bus stays busy while its thread sleeps.
const SPIN: Duration = Duration::from_micros(200);
const NAP: Duration = Duration::from_micros(100);

/// Returns once a staged copy is no longer `is_under_way`. The drivers' own waits spin throughout, and take the cores
/// from the threads that are filling stages.
pub fn sit_out(is_under_way: impl Fn() -> bool) {
    let start = Instant::now();
    while is_under_way() {
        if start.elapsed() > SPIN {
            std::thread::sleep(NAP);
        }
    }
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
