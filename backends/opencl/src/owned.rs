//! Counted references to the driver's objects. Those of `opencl3` panic if a release fails, as it may on a device that is lost.

use std::ffi::c_void;

use foldwork_core::Result;

use crate::check;

type Count = unsafe fn(*mut c_void) -> Result<(), i32>;

pub struct Owned {
    handle: *mut c_void,
    release: Count,
}

// SAFETY: the driver's objects may be used from any thread. Only a kernel's arguments need a lock, and have one.
unsafe impl Send for Owned {}
// SAFETY: as above.
unsafe impl Sync for Owned {}

impl Owned {
    /// Takes over the reference that an `action` has made.
    ///
    /// # Safety
    /// `release` must be the function for its kind of object.
    pub(crate) unsafe fn new(action: &str, made: Result<*mut c_void, i32>, release: Count) -> Result<Self> {
        check(action, made).map(|handle| Self { handle, release })
    }

    /// Another reference to what other code has made.
    ///
    /// # Safety
    /// `handle` must be of the kind that the two functions are for.
    pub(crate) unsafe fn retained(action: &str, handle: *mut c_void, [retain, release]: [Count; 2]) -> Result<Self> {
        // SAFETY: the contract is the same.
        unsafe { Self::new(action, retain(handle).map(|()| handle), release) }
    }

    pub(crate) fn get(&self) -> *mut c_void {
        self.handle
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: the reference is ours. A failure leaves nothing to do.
        let _ = unsafe { (self.release)(self.handle) };
    }
}
