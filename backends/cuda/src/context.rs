//! A device's primary context and Foldwork's stream in it.

use cudarc::driver::{DriverError, result as cuda, sys};
use foldwork_core::{Error, ErrorKind, Result};

/// Names the `action` that failed.
pub fn check<T>(action: &str, result: Result<T, DriverError>) -> Result<T> {
    result.map_err(|DriverError(code)| {
        let kind =
            if code == sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY { ErrorKind::OutOfMemory } else { ErrorKind::Driver };
        Error::new(kind, format!("CUDA could not {action}: {code:?}"))
    })
}

pub struct Context {
    device: sys::CUdevice,
    handle: sys::CUcontext,
    stream: sys::CUstream,
}

// SAFETY: a context may be current on many threads, and a stream may be used from all of them.
unsafe impl Send for Context {}
// SAFETY: as above, and the driver does its own locking.
unsafe impl Sync for Context {}

impl Context {
    pub fn new(device: sys::CUdevice) -> Result<Self> {
        // SAFETY: `device` came from the driver, and `drop` releases the context.
        let handle = check("open the device", unsafe { cuda::primary_ctx::retain(device) })?;
        let mut context = Self { device, handle, stream: std::ptr::null_mut() };
        context.enter()?;
        context.stream = check("create a stream", cuda::stream::create(cuda::stream::StreamKind::NonBlocking))?;
        Ok(context)
    }

    /// Makes the context current on this thread, and returns the stream.
    pub fn enter(&self) -> Result<sys::CUstream> {
        // SAFETY: the context is retained.
        check("enter its context", unsafe { cuda::ctx::set_current(self.handle) }).map(|()| self.stream)
    }

    pub fn handles(&self) -> [*mut std::ffi::c_void; 2] {
        [self.handle.cast(), self.stream.cast()]
    }

    /// The device's number.
    pub fn ordinal(&self) -> u64 {
        self.device as u64
    }

    pub fn wait(&self) -> Result<()> {
        let stream = self.enter()?;
        // SAFETY: the stream is ours and alive.
        check("finish its work", unsafe { cuda::stream::synchronize(stream) })
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: both were acquired in `new` and have no other user. A failure leaves nothing to do.
        unsafe {
            if !self.stream.is_null() {
                let _ = self.enter().map(|stream| cuda::stream::destroy(stream));
            }
            let _ = cuda::primary_ctx::release(self.device);
        }
    }
}

/// `error`, followed by the text that the driver has left in `log`.
pub(crate) fn with_log(error: &Error, log: &[u8]) -> Error {
    let log = std::ffi::CStr::from_bytes_until_nul(log).unwrap_or_default().to_string_lossy();
    Error::new(error.kind(), format!("{error}\n{log}").trim_end())
}
