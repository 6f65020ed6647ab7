//! Code that is loaded on a CUDA device.

use std::ffi::{CString, c_void};
use std::sync::Arc;

use foldwork_core::{Error, ErrorKind, Result};

use crate::api::driver::{EARLY_START, LaunchConfig, jit};
use crate::api::{Handle, output};
use crate::context::Context;
use crate::driver::{check, cuda, with_log};

/// A cubin or PTX that has been loaded.
pub struct Module {
    handle: Handle,
    context: Arc<Context>,
}

// SAFETY: the driver's handles may be used from any thread that has made the context current.
unsafe impl Send for Module {}
// SAFETY: as above, and the driver does its own locking.
unsafe impl Sync for Module {}

impl Module {
    /// # Safety
    /// `image` must be a whole cubin, or text that ends in a zero byte.
    pub(crate) unsafe fn load(context: &Arc<Context>, image: &[u8]) -> Result<Arc<Self>> {
        context.enter()?;
        let (mut handle, mut log) = (std::ptr::null_mut(), [0u8; 4096]);
        let mut options = [jit::ERROR_LOG_BUFFER, jit::ERROR_LOG_BUFFER_SIZE, jit::OPTIMIZATION_LEVEL];
        let is_delicate = !image.starts_with(b"\x7fELF") && foldwork_gpu::has_long_calls(image);
        let (number, count) = (std::ptr::without_provenance_mut::<c_void>, 2 + u32::from(is_delicate));
        let mut values = [log.as_mut_ptr().cast(), number(log.len() - 1), number(1)];
        // SAFETY: the caller vouches for the image, and each option has its value.
        let loaded = unsafe {
            cuda().cuModuleLoadDataEx(&mut handle, image.as_ptr(), count, options.as_mut_ptr(), values.as_mut_ptr())
        };
        check("load a kernel", loaded).map_err(|error| with_log(&error, &log))?;
        Ok(Arc::new(Self { handle, context: context.clone() }))
    }

    pub(crate) fn function(self: &Arc<Self>, name: &str) -> Result<Function> {
        let name = CString::new(name)
            .map_err(|_| Error::new(ErrorKind::InvalidArgument, "a kernel's name has a zero byte"))?;
        self.context.enter()?;
        // SAFETY: the module is loaded.
        let found = output(|function| unsafe { cuda().cuModuleGetFunction(function, self.handle, name.as_ptr()) });
        Ok(Function { handle: check("find a kernel", found)?, starts_early: false, module: self.clone() })
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: the module is ours and the stream has finished with it. A failure leaves nothing to do.
        let _ = self.context.wait().map(|()| unsafe { cuda().cuModuleUnload(self.handle) });
    }
}

/// A kernel that is loaded on a CUDA device.
pub struct Function {
    pub(crate) handle: Handle,
    /// Whether it has an [`EARLY_START`], which saves a microsecond or two. Its code must then wait for the last kernel itself.
    pub(crate) starts_early: bool,
    module: Arc<Module>,
}

// SAFETY: as for `Module`.
unsafe impl Send for Function {}
// SAFETY: as for `Module`.
unsafe impl Sync for Function {}

impl Function {
    /// # Safety
    /// Each of `args` must point at a value for the matching parameter, and the kernel must be sound for them.
    pub(crate) unsafe fn launch(
        &self,
        groups: [u32; 3],
        threads: [u32; 3],
        args: impl Iterator<Item = *const u8>,
    ) -> Result<()> {
        let stream = self.module.context.enter()?;
        let mut args: Vec<*mut c_void> = args.map(|arg| arg.cast_mut().cast()).collect();
        let (args, extra, ([gx, gy, gz], [tx, ty, tz])) = (args.as_mut_ptr(), std::ptr::null_mut(), (groups, threads));
        let early = LaunchConfig { groups, threads, shared_bytes: 0, stream, attributes: &EARLY_START, count: 1 };
        // SAFETY: the caller vouches for the arguments, which the driver copies before it returns.
        check("launch a kernel", unsafe {
            match self.starts_early {
                true => cuda().cuLaunchKernelEx(&early, self.handle, args, extra),
                false => cuda().cuLaunchKernel(self.handle, gx, gy, gz, tx, ty, tz, 0, stream, args, extra),
            }
        })
    }
}
