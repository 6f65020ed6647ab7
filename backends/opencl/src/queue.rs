//! The queue of a device's kernels, and the record of how its commands ended.
//!
//! OpenCL reports the failure of a command that it has accepted only in that command's event: `clFinish` and later reads
//! may succeed. So each command's event is kept until the next wait or read. Waits rest on these events too, because
//! `clFinish` in the rusticl of Mesa 22 passes over commands that were flushed earlier.

use std::collections::VecDeque;
use std::ptr;
use std::sync::{Arc, OnceLock};

use cl3::OpenClRuntime;
use cl3::error_codes::{self as codes, ClError};
use cl3::types::{cl_command_queue, cl_event};
use cl3::{command_queue as commands, event as events};
use foldwork_core::{Error, ErrorKind, Result};
use foldwork_gpu::{DEVICE_IS_LOST, WATCHDOG_REMEDY};
use parking_lot::Mutex;

use crate::check;
use crate::owned::Owned;

/// At this many unchecked commands, the host waits for the older half. The rest keep the device busy meanwhile.
const MAX_PENDING: usize = 1024;

/// A command that the driver has accepted.
pub(crate) struct Command {
    /// What it does, as in "could not launch a kernel".
    action: &'static str,
    event: Owned,
}

impl Command {
    /// Takes over the event that an enqueueing function of `cl3` returned.
    pub(crate) fn new(action: &'static str, enqueued: Result<cl_event, i32>) -> Result<Self> {
        // SAFETY: it is an event.
        unsafe { Owned::new(action, enqueued, events::release_event) }.map(|event| Self { action, event })
    }

    /// The same command, whose failure is told as that of `action`.
    pub(crate) fn doing(mut self, action: &'static str) -> Self {
        self.action = action;
        self
    }

    pub(crate) fn event(&self) -> cl_event {
        self.event.get()
    }

    /// `CL_COMPLETE`, a positive state before that, or a negative error code. Unlike `cl3`'s query, it allocates nothing.
    fn status(&self) -> i32 {
        let mut status = 0i32;
        let query = |library: &OpenClRuntime| {
            let what = events::CL_EVENT_COMMAND_EXECUTION_STATUS;
            library.clGetEventInfo(self.event(), what, size_of::<i32>(), (&raw mut status).cast(), ptr::null_mut())
        };
        match cl3::load_library().as_ref().ok().and_then(query).unwrap_or(codes::DLOPEN_FUNCTION_NOT_AVAILABLE) {
            codes::CL_SUCCESS => status,
            refusal => refusal,
        }
    }

    pub(crate) fn is_under_way(&self) -> bool {
        self.status() > events::CL_COMPLETE
    }

    /// Waits for it, and gives its error code if it failed.
    pub(crate) fn end(&self) -> Result<(), i32> {
        // Most have ended by the time they are checked, and then one query is all that they cost.
        match self.status() {
            events::CL_COMPLETE => Ok(()),
            code @ ..0 => Err(code),
            _ => {
                let waited = events::wait_for_events(&[self.event()]);
                match self.status() {
                    code @ ..0 => Err(code),
                    _ => waited,
                }
            }
        }
    }
}

/// The commands that have not been checked, oldest first. Each stays here until its failure is on record, so a thread
/// cannot miss one that another thread is waiting for.
#[derive(Default)]
struct Pending {
    commands: VecDeque<Arc<Command>>,
    /// How many have left, which is the number of the first.
    checked: usize,
}

pub(crate) struct Queue {
    raw: Owned,
    has_watchdog: bool,
    pending: Mutex<Pending>,
    /// The first failure of any of the device's commands. It stays, since no one can tell which buffers it spoiled.
    failure: OnceLock<Error>,
}

impl Queue {
    pub(crate) fn new(raw: Owned, has_watchdog: bool) -> Self {
        Self { raw, has_watchdog, pending: Mutex::default(), failure: OnceLock::new() }
    }

    pub(crate) fn handle(&self) -> cl_command_queue {
        self.raw.get()
    }

    /// An error if a command is known to have failed.
    pub(crate) fn health(&self) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    fn record(&self, action: &str, code: i32) {
        self.failure.get_or_init(|| {
            // No code tells a watchdog's reset from another failure.
            let guess = if self.has_watchdog {
                format!(". A kernel may have run for too long. {WATCHDOG_REMEDY}")
            } else {
                String::new()
            };
            Error::new(
                ErrorKind::Driver,
                format!("OpenCL could not {action}: {}. {DEVICE_IS_LOST}{guess}", ClError(code)),
            )
        });
    }

    /// Waits for a command on any of the device's queues, and reports the device's first failure.
    pub(crate) fn settle(&self, command: &Command) -> Result<()> {
        if let Err(code) = command.end() {
            self.record(command.action, code);
        }
        self.health()
    }

    /// The number that the next pending command will have.
    fn next_number(&self) -> usize {
        let pending = self.pending.lock();
        pending.checked + pending.commands.len()
    }

    /// Settles the pending commands whose numbers are below `end`, also after one has failed. Other threads may go on
    /// launching meanwhile.
    fn settle_before(&self, end: usize) -> Result<()> {
        let mut pending = self.pending.lock();
        while pending.checked < end {
            let number = pending.checked;
            let oldest = pending.commands[0].clone();
            drop(pending);
            let _ = self.settle(&oldest);
            pending = self.pending.lock();
            if pending.checked == number {
                pending.commands.pop_front();
                pending.checked += 1;
            }
        }
        self.health()
    }

    /// Has `command`, which is on this queue, checked by the next wait or read.
    pub(crate) fn track(&self, command: Command) -> Result<()> {
        let mut pending = self.pending.lock();
        pending.commands.push_back(Arc::new(command));
        if pending.commands.len() < MAX_PENDING {
            return Ok(());
        }
        let middle = pending.checked + MAX_PENDING / 2;
        drop(pending);
        self.flush().and_then(|()| self.settle_before(middle))
    }

    /// Tracks the command that `enqueue` puts on the queue that it is given.
    pub(crate) fn submit(
        &self,
        action: &'static str,
        enqueue: impl FnOnce(cl_command_queue) -> Result<cl_event, i32>,
    ) -> Result<()> {
        self.health()?;
        self.track(Command::new(action, enqueue(self.handle()))?)
    }

    /// Checks the blocking command that `enqueue` puts on the queue that it is given, and all before it.
    pub(crate) fn complete(
        &self,
        action: &'static str,
        enqueue: impl FnOnce(cl_command_queue) -> Result<cl_event, i32>,
    ) -> Result<()> {
        self.health()?;
        let end = self.next_number();
        let command = Command::new(action, enqueue(self.handle()));
        // If an earlier command failed, that is the cause of a refusal too.
        self.settle_before(end)?;
        self.settle(&command?)
    }

    /// Makes sure that the commands start without a wait.
    pub(crate) fn flush(&self) -> Result<()> {
        check("start its work", commands::flush(self.handle()))
    }

    /// Waits for all earlier commands, and checks them.
    pub(crate) fn wait(&self) -> Result<()> {
        let end = self.next_number();
        // This also covers what other code has put on the queue.
        let finished = commands::finish(self.handle());
        let _ = self.settle_before(end);
        if let Err(code) = finished {
            self.record("finish its work", code);
        }
        self.health()
    }
}
