//! Launches that are noted instead of run, so that a back end can replay them.
//!
//! A replay always uses the same buffers, so the recording keeps them from the pool, and lends them out itself.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::sync::Arc;

use super::{Buffer, Device};
use crate::Result;

/// One thing that a device does, on buffers that `B` names.
pub enum Command<B = Buffer> {
    /// Starts something of the back end's own.
    Start {
        code: Arc<dyn Any + Send + Sync>,
        groups: u64,
        buffers: Vec<B>,
        words: Vec<u64>,
    },
    Copy {
        from: B,
        to: B,
        bytes: usize,
    },
    /// Zeroes the first `words` `u32`s.
    Clear {
        buffer: B,
        words: usize,
    },
}

/// Some commands, ready to run any number of times.
pub trait Replay {
    /// Starts them, after it has put any number that is given into its buffer.
    fn run(&self, number: Option<(&Buffer, u64)>) -> Result<()>;
}

pub struct Recording {
    device: Device,
    /// Each buffer that a command uses, and whether it is the recording's own to lend.
    known: RefCell<Vec<(Buffer, bool)>>,
    commands: RefCell<Vec<Command<usize>>>,
    passes: Cell<u64>,
    is_spoilt: Cell<bool>,
}

impl Recording {
    /// Nothing else may use the buffers that it gets to `own`. They have the first positions.
    pub(super) fn new(device: &Device, own: Vec<Buffer>) -> Self {
        let known = RefCell::new(own.into_iter().map(|buffer| (buffer, true)).collect());
        let (commands, passes, is_spoilt) = Default::default();
        Self { device: device.clone(), known, commands, passes, is_spoilt }
    }

    /// The first `count` of the buffers that it was given.
    pub(super) fn first(&self, count: usize) -> Vec<Buffer> {
        self.known.borrow()[..count].iter().map(|(buffer, _)| buffer.clone()).collect()
    }

    pub(super) fn position(&self, buffer: &Buffer) -> usize {
        let mut known = self.known.borrow_mut();
        known.iter().position(|(known, _)| known.is(buffer)).unwrap_or_else(|| {
            known.push((buffer.clone(), false));
            known.len() - 1
        })
    }

    pub(super) fn allocate(&self, bytes: usize) -> Result<Buffer> {
        let mut known = self.known.borrow_mut();
        let is_idle = |(buffer, is_own): &&(Buffer, bool)| *is_own && buffer.handles() == 1 && buffer.bytes() == bytes;
        if let Some((buffer, _)) = known.iter().find(is_idle) {
            return Ok(buffer.clone());
        }
        let buffer = self.device.allocate(bytes)?;
        known.push((buffer.clone(), true));
        Ok(buffer)
    }

    /// Whether `buffer` is the only handle that has been lent on it.
    pub(super) fn lends_once(&self, buffer: &Buffer) -> bool {
        buffer.handles() == 2 && self.known.borrow().iter().any(|(known, is_own)| *is_own && known.is(buffer))
    }

    pub(super) fn copy(&self, from: &Buffer, to: &Buffer) {
        let (bytes, [from, to]) = (from.bytes().min(to.bytes()), [from, to].map(|buffer| self.position(buffer)));
        self.commands.borrow_mut().extend((bytes > 0).then_some(Command::Copy { from, to, bytes }));
    }

    pub(super) fn duplicate(&self, original: &Buffer) -> Result<Buffer> {
        self.allocate(original.bytes()).inspect(|copy| self.copy(original, copy))
    }

    pub(super) fn clear(&self, buffer: &Buffer, words: usize) {
        let buffer = self.position(buffer);
        self.commands.borrow_mut().push(Command::Clear { buffer, words });
    }

    pub fn start<'a>(
        &self,
        code: Arc<dyn Any + Send + Sync>,
        groups: u64,
        buffers: impl Iterator<Item = &'a Buffer>,
        words: Vec<u64>,
    ) {
        let buffers = buffers.map(|buffer| self.position(buffer)).collect();
        self.commands.borrow_mut().push(Command::Start { code, groups, buffers, words });
    }

    /// Says that some work cannot be recorded. That work is left out, and the recording is never run.
    pub fn spoil(&self) {
        self.is_spoilt.set(true);
    }

    pub(super) fn is_spoilt(&self) -> bool {
        self.is_spoilt.get()
    }

    pub(super) fn count_pass(&self) {
        self.passes.set(self.passes.get() + 1);
    }

    pub(super) fn passes(&self) -> u64 {
        self.passes.get()
    }

    /// The number of commands.
    pub(super) fn len(&self) -> usize {
        self.commands.borrow().len()
    }

    pub(super) fn commands(&self) -> Vec<Command> {
        let known = self.known.borrow();
        let at = |position: usize| known[position].0.clone();
        let with_buffers = |command: Command<usize>| match command {
            Command::Start { code, groups, buffers, words } => {
                Command::Start { code, groups, buffers: buffers.into_iter().map(at).collect(), words }
            }
            Command::Copy { from, to, bytes } => Command::Copy { from: at(from), to: at(to), bytes },
            Command::Clear { buffer, words } => Command::Clear { buffer: at(buffer), words },
        };
        self.commands.take().into_iter().map(with_buffers).collect()
    }
}
