//! A device's primary context and Foldwork's stream in it.

use std::ptr;

use foldwork_core::Result;
use foldwork_core::internal::Purpose;
use foldwork_gpu::OnDemand;

use crate::api::driver::{STREAM_NON_BLOCKING, code};
use crate::api::{Handle, output};
use crate::driver::{check, cuda};

pub struct Context {
    device: i32,
    held: OnDemand<Held>,
}

struct Held {
    device: i32,
    handle: Handle,
    stream: Handle,
}

// SAFETY: a context may be current on many threads, and a stream may be used from all of them.
unsafe impl Send for Held {}
// SAFETY: as above, and the driver does its own locking.
unsafe impl Sync for Held {}

/// A stream of the current context.
pub fn new_stream() -> Result<Handle> {
    // SAFETY: the pointer is to a local.
    check("create a stream", output(|stream| unsafe { cuda().cuStreamCreate(stream, STREAM_NON_BLOCKING) }))
}

impl Held {
    fn new(device: i32) -> Result<Self> {
        // SAFETY: `device` came from the driver, and `drop` releases the context.
        let retained = output(|context| unsafe { cuda().cuDevicePrimaryCtxRetain(context, device) });
        let mut held = Self { device, handle: check("open the device", retained)?, stream: ptr::null_mut() };
        held.enter()?;
        held.stream = new_stream()?;
        Ok(held)
    }

    fn enter(&self) -> Result<Handle> {
        // SAFETY: the context is retained.
        check("enter its context", unsafe { cuda().cuCtxSetCurrent(self.handle) }).map(|()| self.stream)
    }

    /// An error if the context is lost. It does not wait.
    fn health(&self) -> Result<()> {
        let stream = self.enter()?;
        // SAFETY: the stream is ours and alive.
        match unsafe { cuda().cuStreamQuery(stream) } {
            Err(code::NOT_READY) => Ok(()),
            status => check("finish its work", status),
        }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        // SAFETY: both were acquired in `new` and have no other user. A failure leaves nothing to do.
        unsafe {
            if !self.stream.is_null() {
                let _ = self.enter().map(|stream| cuda().cuStreamDestroy_v2(stream));
            }
            let _ = cuda().cuDevicePrimaryCtxRelease_v2(self.device);
        }
    }
}

impl Context {
    pub fn new(device: i32) -> Self {
        Self { device, held: OnDemand::new(move || Held::new(device)) }
    }

    pub fn readiness(&self, purpose: Purpose) -> Result<()> {
        // SAFETY: the pointer is to a local.
        let before = output(|context| unsafe { cuda().cuCtxGetCurrent(context) });
        let readiness = self.held.readiness(purpose, Held::health);
        if purpose == Purpose::List {
            // SAFETY: it was current. The context of a trial must not stay so, for it may be gone.
            let _ = before.map(|context| unsafe { cuda().cuCtxSetCurrent(context) });
        }
        readiness
    }

    /// Makes the context current on this thread, and returns the stream.
    pub fn enter(&self) -> Result<Handle> {
        self.held.get()?.enter()
    }

    pub fn handles(&self) -> Result<[Handle; 2]> {
        self.held.get().map(|held| [held.handle, held.stream])
    }

    /// The device's number.
    pub fn ordinal(&self) -> u64 {
        self.device as u64
    }

    pub fn wait(&self) -> Result<()> {
        let stream = self.enter()?;
        // SAFETY: the stream is ours and alive.
        check("finish its work", unsafe { cuda().cuStreamSynchronize(stream) })
    }
}
