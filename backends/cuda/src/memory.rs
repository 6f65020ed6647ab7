//! Allocations on a CUDA device, and pinned ones on the host.

use std::any::Any;
use std::sync::Arc;

use cudarc::driver::{result as cuda, sys};
use foldwork_core::internal::Span;
use foldwork_core::{Error, ErrorKind, Result};
use foldwork_gpu::await_copy;

use crate::context::{Context, check};

/// An allocation on a CUDA device.
pub struct Memory {
    pub(crate) pointer: sys::CUdeviceptr,
    bytes: usize,
    context: Arc<Context>,
    /// What frees it, if other code allocated it.
    owner: Option<Box<dyn Any + Send + Sync>>,
}

impl Memory {
    pub(crate) fn new(context: &Arc<Context>, bytes: usize) -> Result<Self> {
        context.enter()?;
        // SAFETY: the context is current.
        let pointer = check("allocate", unsafe { cuda::malloc_sync(bytes) })?;
        Ok(Self { pointer, bytes, context: context.clone(), owner: None })
    }

    /// Memory that stays allocated while `owner` lives. The driver is asked whether it is there.
    pub(crate) fn foreign(
        context: &Arc<Context>,
        pointer: u64,
        bytes: usize,
        owner: Box<dyn Any + Send + Sync>,
    ) -> Result<Self> {
        use sys::CUpointer_attribute as Attribute;
        context.enter()?;
        let attribute = |attribute| {
            let mut value = 0u64;
            // SAFETY: none of the attributes asked for has more than eight bytes.
            unsafe { sys::cuPointerGetAttribute((&raw mut value).cast(), attribute, pointer) }
                .result()
                .ok()
                .map(|()| value)
        };
        let found = [
            Attribute::CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
            Attribute::CU_POINTER_ATTRIBUTE_RANGE_SIZE,
            Attribute::CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
        ];
        let flaw = match found.map(attribute) {
            _ if !pointer.is_multiple_of(foldwork_gpu::VECTOR_BYTES as u64) => "is not aligned to 16 bytes".into(),
            [Some(_), Some(_), Some(device)] if device != context.ordinal() => format!("is on cuda:{device}"),
            [Some(start), Some(size), Some(_)] if bytes as u64 > start + size - pointer => {
                format!("has {} bytes, and {bytes} are needed", start + size - pointer)
            }
            [Some(_), Some(_), Some(_)] => {
                return Ok(Self { pointer, bytes, context: context.clone(), owner: Some(owner) });
            }
            _ => "is not known to CUDA".into(),
        };
        let cause = format!("the memory at {pointer:#x} cannot become an array: it {flaw}");
        Err(Error::new(ErrorKind::InvalidArgument, cause))
    }

    /// The address of the first byte.
    pub fn pointer(&self) -> u64 {
        self.pointer
    }

    pub(crate) fn range(&self, offset: usize, bytes: usize) -> sys::CUdeviceptr {
        assert!(offset + bytes <= self.bytes, "a copy leaves its buffer");
        self.pointer + offset as u64
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if self.context.wait().is_ok() && self.owner.is_none() {
            // SAFETY: the pointer is ours and the stream has finished with it. A failure leaves nothing to do.
            let _ = unsafe { cuda::free_sync(self.pointer) };
        }
    }
}

/// Pinned memory on the host, with a stream of its own. No copy is under way between calls.
pub struct Stage {
    start: *mut u8,
    bytes: usize,
    stream: sys::CUstream,
    context: Arc<Context>,
}

// SAFETY: the memory is the stage's alone, and a stream may be used from any thread that has made its context current.
unsafe impl Send for Stage {}

impl Stage {
    pub(crate) fn new(context: &Arc<Context>, bytes: usize) -> Result<Self> {
        context.enter()?;
        let stream = check("create a stream", cuda::stream::create(cuda::stream::StreamKind::NonBlocking))?;
        let mut stage = Self { start: std::ptr::null_mut(), bytes, stream, context: context.clone() };
        // SAFETY: the context is current, and the new memory has that many bytes.
        unsafe {
            stage.start = check("pin host memory", cuda::malloc_host(bytes, 0))?.cast();
            stage.start.write_bytes(0, bytes);
        }
        Ok(stage)
    }

    /// Copies between each span and the next stretch of the stage, and waits.
    pub(crate) fn copy(&mut self, spans: &[Span<Memory>], to_device: bool) -> Result<()> {
        self.context.enter()?;
        let started = self.start(self.stream, spans, to_device);
        // SAFETY: the stream is ours and alive.
        let is_under_way = || unsafe { sys::cuStreamQuery(self.stream) } == sys::CUresult::CUDA_ERROR_NOT_READY;
        // SAFETY: as above.
        let wait = || check("finish a copy", unsafe { cuda::stream::synchronize(self.stream) });
        started.and(await_copy(spans, is_under_way, wait))
    }

    /// The bytes of `span`, once the kernels that have been launched are done.
    pub(crate) fn fetch(&mut self, span: Span<Memory>) -> Result<&[u8]> {
        let (bytes, stream) = (span.bytes, self.context.enter()?);
        self.start(stream, &[span], false).and(self.context.wait()).map(|()| &self.as_mut()[..bytes])
    }

    /// Starts copies on a `stream` of the current context, for which the caller must wait.
    fn start(&mut self, stream: sys::CUstream, spans: &[Span<Memory>], to_device: bool) -> Result<()> {
        let mut rest = self.as_mut();
        spans.iter().try_for_each(|span| {
            let host = rest.split_off_mut(..span.bytes).expect("the stage has room for all");
            let device = span.memory.range(span.offset, span.bytes);
            // SAFETY: both ranges are checked, and both callers wait for the copy.
            unsafe {
                match to_device {
                    true => check("copy to the device", cuda::memcpy_htod_async(device, host, stream)),
                    false => check("copy from the device", cuda::memcpy_dtoh_async(host, device, stream)),
                }
            }
        })
    }
}

impl AsMut<[u8]> for Stage {
    fn as_mut(&mut self) -> &mut [u8] {
        // SAFETY: the bytes are initialised and ours, and no copy is under way.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.bytes) }
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        // SAFETY: both were acquired in `new`, and no copy is under way. A failure leaves nothing to do.
        let _ = self.context.enter().map(|_| unsafe {
            let _ = cuda::stream::destroy(self.stream);
            (!self.start.is_null()).then(|| cuda::free_host(self.start.cast()))
        });
    }
}
