//! Working with what other code made: streams, memory, kernels and buffers of OpenGL.

use std::any::Any;
use std::ffi::{CString, c_void};
use std::sync::Arc;

use foldwork_core::internal as core;
use foldwork_core::{Error, ErrorKind, Result};
use foldwork_gpu::{Argument, Custom, Launcher, Parameter, SharedBuffer, native, refusal};

use crate::api::driver::{EVENT_DISABLE_TIMING, attribute, code};
use crate::api::{Handle, output};
use crate::context::Context;
use crate::driver::{check, cuda};
use crate::module::{Function, Module};
use crate::{Cuda, Memory};

/// The first driver that tells a kernel's parameters.
const TELLS_PARAMETERS: i32 = 12_040;

impl Cuda {
    /// The primary context and Foldwork's stream in it.
    pub fn handles(&self) -> Result<[*mut c_void; 2]> {
        self.context.handles()
    }

    /// Makes all later work on the stream `then` wait for the work that is now on `first`. The host does not wait.
    ///
    /// # Safety
    /// Both must be streams of this device's primary context.
    pub unsafe fn order(&self, first: *mut c_void, then: *mut c_void) -> Result<()> {
        self.context.enter()?;
        // SAFETY: the caller vouches for the streams. The driver keeps an event that is still waited for.
        unsafe {
            let event = check("create an event", output(|event| cuda().cuEventCreate(event, EVENT_DISABLE_TIMING)))?;
            let ordered = cuda().cuEventRecord(event, first).and_then(|()| cuda().cuStreamWaitEvent(then, event, 0));
            check("order two streams", ordered.and(cuda().cuEventDestroy_v2(event)))
        }
    }

    /// Memory that other code allocated. `owner` is dropped when Foldwork's work on it has finished.
    pub fn adopt(&self, pointer: u64, bytes: usize, owner: Box<dyn Any + Send + Sync>) -> Result<Memory> {
        Memory::foreign(&self.context, pointer, bytes, owner)
    }

    /// The kernel `name` of some CUDA C or, if `is_ptx`, of some PTX.
    pub fn custom(&self, source: &str, is_ptx: bool, name: &str) -> Result<Custom> {
        if self.driver_version < TELLS_PARAMETERS {
            let cause = "checking the arguments of a custom kernel needs the driver of CUDA 12.4 or later";
            return Err(Error::new(ErrorKind::Unsupported, cause));
        }
        let text =
            CString::new(source).map_err(|_| Error::new(ErrorKind::InvalidArgument, "the source has a zero byte"))?;
        let image = if is_ptx { text.into_bytes_with_nul() } else { self.compiler.compile(source).map_err(refusal)? };
        // SAFETY: the image is NVRTC's whole output, or text that ends in a zero byte.
        let function =
            unsafe { Module::load(&self.context, &image) }.map_err(refusal)?.function(name).map_err(|error| {
                Error::new(
                    ErrorKind::InvalidArgument,
                    format!("{error}; is `{name}` an entry, declared in CUDA C as `extern \"C\" __global__`?"),
                )
            })?;
        let parameter = |position| {
            let (mut offset, mut size) = (0, 0);
            // SAFETY: the pointers are to locals. The driver refuses a position beyond the last.
            unsafe { cuda().cuFuncGetParamInfo(function.handle, position, &mut offset, &mut size) }.ok()?;
            Some(Parameter::Bytes(size))
        };
        let parameters = (0..).map_while(parameter).collect();
        // SAFETY: the function is loaded.
        let query =
            |count| unsafe { cuda().cuFuncGetAttribute(count, attribute::FUNCTION_MAX_THREADS, function.handle) };
        let max_threads = check("query a kernel", output(query))?;
        Ok(Custom { parameters, max_threads: max_threads as usize, launcher: Box::new(function) })
    }

    /// The OpenGL buffer of this name, if the driver can share it.
    ///
    /// # Safety
    /// The buffer's OpenGL context must be current, and outlive the result.
    pub unsafe fn share(&self, buffer: u32) -> Result<Box<dyn SharedBuffer>> {
        self.context.enter()?;
        // SAFETY: the caller vouches for the context.
        let registered = output(|resource| unsafe { cuda().cuGraphicsGLRegisterBuffer(resource, buffer, 0) });
        let resource = check("share a buffer with OpenGL", registered)?;
        Ok(Box::new(Registered { resource, context: self.context.clone() }))
    }
}

impl Launcher for Function {
    unsafe fn launch(&self, groups: [u32; 3], threads: [u32; 3], arguments: &[Argument]) -> Result<()> {
        let address = |argument: &Argument| match *argument {
            Argument::Buffer(memory) => (&raw const native::<Cuda>(memory).pointer).cast(),
            Argument::Number(bytes) => bytes.as_ptr(),
        };
        // SAFETY: the contract is the same.
        unsafe { Function::launch(self, groups, threads, arguments.iter().map(address)) }
    }
}

struct Registered {
    resource: Handle,
    context: Arc<Context>,
}

impl SharedBuffer for Registered {
    unsafe fn write(&self, from: &core::Memory, bytes: usize) -> Result<()> {
        let (stream, from) = (self.context.enter()?, native::<Cuda>(from).range(0, bytes));
        let (mut resource, mut to, mut size) = (self.resource, 0, 0);
        // SAFETY: the resource is registered, and both ranges are checked. Unmapping orders OpenGL after the stream.
        unsafe {
            check("map a buffer of OpenGL", cuda().cuGraphicsMapResources(1, &mut resource, stream))?;
            let copied = cuda().cuGraphicsResourceGetMappedPointer_v2(&mut to, &mut size, resource).and_then(|()| {
                if size < bytes {
                    Err(code::INVALID_VALUE)
                } else {
                    cuda().cuMemcpyDtoDAsync_v2(to, from, bytes, stream)
                }
            });
            check("write a buffer of OpenGL", copied.and(cuda().cuGraphicsUnmapResources(1, &mut resource, stream)))
        }
    }
}

impl Drop for Registered {
    fn drop(&mut self) {
        // SAFETY: the resource is ours, and the stream has finished with it. A failure leaves nothing to do.
        let _ = self.context.wait().map(|()| unsafe { cuda().cuGraphicsUnregisterResource(self.resource) });
    }
}
