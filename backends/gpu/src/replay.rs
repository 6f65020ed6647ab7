//! Replays recorded commands: as one graph where the driver has those, and else one by one.

use std::cell::Cell;
use std::sync::Arc;

use foldwork_core::Result;
use foldwork_core::internal::{Buffer, Command, Replay};

use crate::driver::{Driver, native};
use crate::program::CompiledEntry;

/// A command in a driver's terms.
pub enum Action<'a, D: Driver> {
    Launch { function: &'a D::Function, groups: u64, threads: u32, buffers: Vec<&'a D::Memory>, words: &'a [u64] },
    Copy { from: &'a D::Memory, to: &'a D::Memory, bytes: usize },
    Clear { memory: &'a D::Memory, words: usize },
}

/// Starts the actions that a driver has linked.
pub type Linked = Box<dyn Fn() -> Result<()>>;

pub struct Recorded<D: Driver> {
    driver: Arc<D>,
    linked: Option<Linked>,
    /// They keep alive all that is linked.
    commands: Vec<Command>,
    /// The upper half of the last number that was set.
    high: Cell<Option<u32>>,
}

fn action<D: Driver>(command: &Command) -> Action<'_, D> {
    let memory = |buffer| native::<D>(Buffer::memory(buffer));
    match command {
        Command::Start { code, groups, buffers, words } => {
            let CompiledEntry { function, threads, .. } =
                code.downcast_ref::<CompiledEntry<D>>().expect("a recording has the entries of one device");
            let buffers = buffers.iter().map(memory).collect();
            Action::Launch { function, groups: *groups, threads: *threads, buffers, words }
        }
        Command::Copy { from, to, bytes } => Action::Copy { from: memory(from), to: memory(to), bytes: *bytes },
        Command::Clear { buffer, words } => Action::Clear { memory: memory(buffer), words: *words },
    }
}

impl<D: Driver> Recorded<D> {
    pub fn new(driver: &Arc<D>, commands: Vec<Command>) -> Result<Self> {
        // SAFETY: each launch was recorded where it would have been made, and the commands outlive what is linked.
        let linked = unsafe { driver.link(&mut commands.iter().map(action)) }?;
        Ok(Self { driver: driver.clone(), linked, commands, high: Cell::new(None) })
    }
}

impl<D: Driver> Replay for Recorded<D> {
    fn run(&self, number: Option<(&Buffer, u64)>) -> Result<()> {
        let driver = &self.driver;
        if let Some((buffer, number)) = number {
            let (memory, high) = (native::<D>(buffer.memory()), (number >> 32) as u32);
            driver.fill(memory, 0..1, number as u32)?;
            if self.high.replace(Some(high)) != Some(high) {
                driver.fill(memory, 1..2, high)?;
            }
        }
        if let Some(linked) = &self.linked {
            return linked();
        }
        self.commands.iter().try_for_each(|command| match action::<D>(command) {
            // SAFETY: as in `new`.
            Action::Launch { function, groups, threads, buffers, words } => unsafe {
                driver.launch(function, groups, threads, &buffers, words)
            },
            Action::Copy { from, to, bytes } => driver.copy((from, 0), (to, 0), bytes),
            Action::Clear { memory, words } => driver.fill(memory, 0..words, 0),
        })
    }
}
