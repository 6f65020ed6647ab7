//! Buffers, and the pool to which they return when their last handle is gone.

use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::{Backend, Description, Memory, Stats};
use crate::{Error, ErrorKind, Result};

/// Idle buffers may take this fraction of the device's memory.
const IDLE_SHARE: usize = 4;

/// A shared handle on device memory.
#[derive(Clone)]
pub struct Buffer(Arc<Lease>);

struct Lease {
    /// Present until the lease is dropped.
    memory: Option<Box<Memory>>,
    bytes: usize,
    /// Memory that other code made has none, and is never written.
    pool: Option<Arc<Pool>>,
}

impl Buffer {
    /// A buffer of memory that other code made. It has at least one cell, and is dropped with the last handle.
    pub fn foreign(memory: Box<Memory>, bytes: usize) -> Self {
        Self(Arc::new(Lease { memory: Some(memory), bytes, pool: None }))
    }

    pub fn memory(&self) -> &Memory {
        self.0.memory.as_deref().expect("a lease holds its memory")
    }

    /// Whether this is the only handle, on memory that may be written.
    pub(crate) fn is_unique(&mut self) -> bool {
        Arc::get_mut(&mut self.0).is_some_and(|lease| lease.pool.is_some())
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// How many there are on its memory.
    pub(crate) fn handles(&self) -> usize {
        Arc::strong_count(&self.0)
    }

    /// The size asked for. The memory itself has room for at least one cell.
    pub fn bytes(&self) -> usize {
        self.0.bytes
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let (Some(memory), Some(pool)) = (self.memory.take(), &self.pool) {
            pool.give_back(memory, self.bytes);
        }
    }
}

pub(super) struct Pool {
    backend: Arc<dyn Backend>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    idle: Idle,
    stats: Stats,
}

#[derive(Default)]
struct Idle {
    by_capacity: FxHashMap<usize, Vec<Box<Memory>>>,
    bytes: usize,
}

impl Pool {
    pub fn new(backend: Arc<dyn Backend>) -> Self {
        Self { backend, state: Mutex::default() }
    }

    /// Sizes are rounded up by at most a sixteenth, so that similar arrays share buffers.
    fn capacity(&self, bytes: usize) -> usize {
        let step = 1 << bytes.max(1).ilog2().saturating_sub(4).max(9);
        bytes.max(1).next_multiple_of(step).min(self.backend.description().largest_buffer)
    }

    pub fn stats(&self) -> Stats {
        let state = self.state.lock();
        Stats { bytes_idle: state.idle.bytes as u64, ..state.stats }
    }

    /// Frees the idle buffers, and returns whether there were any.
    pub fn release(&self) -> bool {
        let idle = std::mem::take(&mut self.state.lock().idle);
        idle.bytes > 0
    }

    pub fn take(self: &Arc<Self>, bytes: usize) -> Result<Buffer> {
        let memory = self.find(bytes).map_err(|error| match error.kind() {
            ErrorKind::OutOfMemory => {
                let (name, in_use) = (&self.backend.description().name, self.stats().bytes_in_use);
                let cause =
                    format!("{name} is out of memory: {bytes} bytes are wanted and {in_use} are in use; {error}");
                Error::new(ErrorKind::OutOfMemory, cause)
            }
            _ => error,
        })?;
        let stats = &mut self.state.lock().stats;
        stats.bytes_allocated += bytes as u64;
        stats.bytes_in_use += bytes as u64;
        stats.peak_bytes_in_use = stats.peak_bytes_in_use.max(stats.bytes_in_use);
        Ok(Buffer(Arc::new(Lease { memory: Some(memory), bytes, pool: Some(self.clone()) })))
    }

    fn find(&self, bytes: usize) -> Result<Box<Memory>> {
        let &Description { memory: total, largest_buffer, .. } = self.backend.description();
        if bytes > total {
            return Err(Error::new(ErrorKind::OutOfMemory, format!("it has {total} in all")));
        }
        if bytes > largest_buffer {
            return Err(Error::new(ErrorKind::OutOfMemory, format!("its largest buffer is {largest_buffer} bytes")));
        }
        let capacity = self.capacity(bytes);
        let mut state = self.state.lock();
        if let Some(memory) = state.idle.by_capacity.get_mut(&capacity).and_then(Vec::pop) {
            state.idle.bytes -= capacity;
            return Ok(memory);
        }
        // A host that overcommits refuses nothing, and kills the process later.
        let is_full = (state.stats.bytes_in_use as usize + state.idle.bytes).saturating_add(capacity) > total;
        drop(state);
        if is_full {
            self.release();
        }
        self.backend.allocate(capacity).or_else(|_| {
            self.release();
            self.backend.allocate(capacity)
        })
    }

    fn give_back(&self, memory: Box<Memory>, bytes: usize) {
        let (capacity, limit) = (self.capacity(bytes), self.backend.description().memory / IDLE_SHARE);
        // Freeing may wait for the device, so it happens after the lock is released.
        let _evicted;
        let mut state = self.state.lock();
        state.stats.bytes_in_use -= bytes as u64;
        if capacity > limit {
            return;
        }
        if state.idle.bytes + capacity > limit {
            _evicted = std::mem::take(&mut state.idle);
        }
        state.idle.bytes += capacity;
        state.idle.by_capacity.entry(capacity).or_default().push(memory);
    }
}
