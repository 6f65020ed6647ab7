//! Buffers in host memory, which several threads fill at once.

use std::cell::UnsafeCell;

use foldwork_core::internal::Memory;
use foldwork_core::{Error, ErrorKind, Result};

/// Initialised bytes, aligned to 16.
pub struct HostMemory(Box<[UnsafeCell<u128>]>);

// SAFETY: the bytes are reached only through unsafe methods whose callers rule out races.
unsafe impl Sync for HostMemory {}

impl HostMemory {
    pub fn new(bytes: usize) -> Result<Self> {
        bytemuck::try_zeroed_slice_box(bytes.div_ceil(16))
            .map(Self)
            .map_err(|()| Error::new(ErrorKind::OutOfMemory, "the allocator refused"))
    }

    pub fn of(memory: &Memory) -> &Self {
        memory.downcast_ref().expect("a CPU pipeline has only CPU buffers")
    }

    fn start(&self) -> *mut u8 {
        UnsafeCell::raw_get(self.0.as_ptr()).cast()
    }

    /// # Safety
    /// Nothing may write to the buffer while the slice lives.
    pub unsafe fn bytes(&self) -> &[u8] {
        // SAFETY: the range is the whole allocation, and the caller rules out writers.
        unsafe { std::slice::from_raw_parts(self.start(), size_of_val(&*self.0)) }
    }

    /// # Safety
    /// Nothing else may use those bytes of the buffer meanwhile.
    pub unsafe fn write(&self, offset: usize, bytes: &[u8]) {
        assert!(offset + bytes.len() <= size_of_val(&*self.0));
        // SAFETY: the range was just checked, and the caller has it to itself.
        unsafe { self.start().add(offset).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) }
    }
}
