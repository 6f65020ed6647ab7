//! Allocations on a CUDA device, and pinned ones on the host.

use std::any::Any;
use std::sync::Arc;

use foldwork_core::internal::Span;
use foldwork_core::{Error, ErrorKind, Result};
use foldwork_gpu::await_copy;

use crate::api::driver::{attribute, code};
use crate::api::{Handle, output};
use crate::context::{Context, new_stream};
use crate::driver::{check, cuda};

/// An allocation on a CUDA device.
pub struct Memory {
    pub(crate) pointer: u64,
    bytes: usize,
    context: Arc<Context>,
    /// What frees it, if other code allocated it.
    owner: Option<Box<dyn Any + Send + Sync>>,
}

impl Memory {
    pub(crate) fn new(context: &Arc<Context>, bytes: usize) -> Result<Self> {
        context.enter()?;
        // SAFETY: the context is current.
        let pointer = check("allocate", output(|pointer| unsafe { cuda().cuMemAlloc_v2(pointer, bytes) }))?;
        Ok(Self { pointer, bytes, context: context.clone(), owner: None })
    }

    /// Memory that stays allocated while `owner` lives. The driver is asked whether it is there.
    pub(crate) fn foreign(
        context: &Arc<Context>,
        pointer: u64,
        bytes: usize,
        owner: Box<dyn Any + Send + Sync>,
    ) -> Result<Self> {
        context.enter()?;
        // SAFETY: none of the attributes asked for has more than eight bytes.
        let query = |attribute| output(|value| unsafe { cuda().cuPointerGetAttribute(value, attribute, pointer) }).ok();
        let found = [attribute::POINTER_RANGE_START, attribute::POINTER_RANGE_SIZE, attribute::POINTER_DEVICE_ORDINAL];
        let flaw = match found.map(query) {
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

    pub(crate) fn range(&self, offset: usize, bytes: usize) -> u64 {
        assert!(offset + bytes <= self.bytes, "a copy leaves its buffer");
        self.pointer + offset as u64
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if self.context.wait().is_ok() && self.owner.is_none() {
            // SAFETY: the pointer is ours and the stream has finished with it. A failure leaves nothing to do.
            let _ = unsafe { cuda().cuMemFree_v2(self.pointer) };
        }
    }
}

/// Pinned memory on the host, with a stream of its own. No copy is under way between calls.
pub struct Stage {
    start: *mut u8,
    bytes: usize,
    stream: Handle,
    context: Arc<Context>,
}

// SAFETY: the memory is the stage's alone, and a stream may be used from any thread that has made its context current.
unsafe impl Send for Stage {}

impl Stage {
    pub(crate) fn new(context: &Arc<Context>, bytes: usize) -> Result<Self> {
        context.enter()?;
        let mut stage = Self { start: std::ptr::null_mut(), bytes, stream: new_stream()?, context: context.clone() };
        // SAFETY: the context is current, and the new memory has that many bytes.
        unsafe {
            stage.start = check("pin host memory", output(|start| cuda().cuMemHostAlloc(start, bytes, 0)))?;
            stage.start.write_bytes(0, bytes);
        }
        Ok(stage)
    }

    /// Copies between each span and the next stretch of the stage, and waits.
    pub(crate) fn copy(&mut self, spans: &[Span<Memory>], to_device: bool) -> Result<()> {
        self.context.enter()?;
        let started = self.start(self.stream, spans, to_device);
        // SAFETY: the stream is ours and alive.
        let is_under_way = || unsafe { cuda().cuStreamQuery(self.stream) } == Err(code::NOT_READY);
        // SAFETY: as above.
        let wait = || check("finish a copy", unsafe { cuda().cuStreamSynchronize(self.stream) });
        started.and(await_copy(spans, is_under_way, wait))
    }

    /// The bytes of `span`, once the kernels that have been launched are done.
    pub(crate) fn fetch(&mut self, span: Span<Memory>) -> Result<&[u8]> {
        let (bytes, stream) = (span.bytes, self.context.enter()?);
        self.start(stream, &[span], false).and(self.context.wait()).map(|()| &self.as_mut()[..bytes])
    }

    /// Starts copies on a `stream` of the current context, for which the caller must wait.
    fn start(&mut self, stream: Handle, spans: &[Span<Memory>], to_device: bool) -> Result<()> {
        let mut rest = self.as_mut();
        spans.iter().try_for_each(|span| {
            let host = rest.split_off_mut(..span.bytes).expect("the stage has room for all").as_mut_ptr();
            let device = span.memory.range(span.offset, span.bytes);
            // SAFETY: both ranges are checked, and both callers wait for the copy.
            unsafe {
                match to_device {
                    true => check("copy to the device", cuda().cuMemcpyHtoDAsync_v2(device, host, span.bytes, stream)),
                    false => {
                        check("copy from the device", cuda().cuMemcpyDtoHAsync_v2(host, device, span.bytes, stream))
                    }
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
            let _ = cuda().cuStreamDestroy_v2(self.stream);
            (!self.start.is_null()).then(|| cuda().cuMemFreeHost(self.start))
        });
    }
}
