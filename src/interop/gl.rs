//! Writing arrays into OpenGL's buffers, to draw them.
//!
//! Where the driver shares with OpenGL, the elements never leave the GPU. Elsewhere they are copied through the host,
//! and [`Target::why_copied`] says why. It needs OpenGL 3.1 or OpenGL ES 3.0, and works with any binding.

use std::ffi::c_void;
use std::num::NonZeroU32;

use foldwork_core::internal::columns;
use foldwork_gpu::SharedBuffer;
use glow::HasContext;

use super::{cuda, opencl};
use crate::{Array, Device, DeviceKind, Error, ErrorKind, Result, Scalar};

/// A place to bind a buffer that has no part in drawing.
const BINDING: u32 = glow::COPY_WRITE_BUFFER;

/// The handles of an OpenGL context.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are as each window system names them")]
pub enum Context {
    Egl { display: *mut c_void, context: *mut c_void },
    Glx { display: *mut c_void, context: *mut c_void },
    Wgl { device_context: *mut c_void, context: *mut c_void },
}

/// A new device on the hardware of an OpenCL `device`, that shares with `context`. OpenCL must be told so when a device
/// is opened; CUDA need not be. It is an error if the driver cannot share.
///
/// # Safety
/// The handles must be those of a context that outlives the device.
#[track_caller]
pub unsafe fn sharing_opencl(device: &Device, context: Context) -> Result<Device> {
    // The names of the properties are from `cl_khr_gl_sharing`.
    let (context, display) = match context {
        Context::Egl { display, context } => (context, (0x2009, display)),
        Context::Glx { display, context } => (context, (0x200a, display)),
        Context::Wgl { device_context, context } => (context, (0x200b, device_context)),
    };
    // SAFETY: the contract is the same.
    unsafe { opencl::driver(device, "sharing through OpenCL")?.sharing(context, display) }
        .map(crate::device::configured)
}

/// An OpenGL buffer that the arrays of one device can be written to.
pub struct Target {
    shared: Result<Box<dyn SharedBuffer>>,
    gl: glow::Context,
    buffer: glow::Buffer,
    bytes: usize,
    device: Device,
}

/// Runs `work` with `buffer` bound, and then binds what was bound before.
///
/// # Safety
/// The context must be current.
unsafe fn bound<R>(gl: &glow::Context, buffer: glow::Buffer, work: impl FnOnce() -> R) -> R {
    // SAFETY: the contract is the same.
    unsafe {
        let before = gl.get_parameter_buffer(glow::COPY_WRITE_BUFFER_BINDING);
        gl.bind_buffer(BINDING, Some(buffer));
        let result = work();
        gl.bind_buffer(BINDING, before);
        result
    }
}

/// The size of the buffer that is bound. `glow` asks for 32 bits, which is all that OpenGL had before 3.2.
///
/// # Safety
/// The context must be current, and `loader` must be its own.
unsafe fn bound_size(gl: &glow::Context, mut loader: impl FnMut(&str) -> *const c_void) -> usize {
    type Query = Option<unsafe extern "system" fn(u32, u32, *mut i64)>;
    let version = gl.version();
    let is_wide = version.is_embedded || (version.major, version.minor) >= (3, 2);
    // SAFETY: the contract is the same, and that is the function's type.
    unsafe {
        let mut size = gl.get_buffer_parameter_i32(BINDING, glow::BUFFER_SIZE).into();
        let query = std::mem::transmute::<*const c_void, Query>(loader("glGetBufferParameteri64v"));
        query.filter(|_| is_wide).inspect(|query| query(BINDING, glow::BUFFER_SIZE, &mut size));
        size.max(0) as usize
    }
}

impl Target {
    /// The target for the buffer of this name, which must have its storage already. `loader` finds OpenGL's functions,
    /// as `eglGetProcAddress` does.
    ///
    /// # Safety
    /// The buffer's context must be current on this thread, now and whenever the target is used or dropped. Until then
    /// the buffer must keep its storage, and must not be mapped while it is written.
    #[track_caller]
    pub unsafe fn new(device: &Device, buffer: u32, mut loader: impl FnMut(&str) -> *const c_void) -> Result<Self> {
        // SAFETY: the caller vouches for the context and the buffer.
        unsafe {
            let gl = glow::Context::from_loader_function(&mut loader);
            let Some(buffer) = NonZeroU32::new(buffer).map(glow::NativeBuffer).filter(|&buffer| gl.is_buffer(buffer))
            else {
                return Err(Error::invalid_argument(format!(
                    "{buffer} is not the name of a buffer in the current OpenGL context"
                )));
            };
            let bytes = bound(&gl, buffer, || bound_size(&gl, loader));
            gl.finish();
            let shared = match device.kind() {
                DeviceKind::Cuda => cuda::driver(device, "sharing").and_then(|cuda| cuda.share(buffer.0.get())),
                DeviceKind::OpenCl => opencl::driver(device, "sharing").and_then(|opencl| opencl.share(buffer.0.get())),
                _ => Err(Error::new(ErrorKind::Unsupported, "its arrays are in host memory")),
            };
            let shared =
                shared.map_err(|why| Error::new(why.kind(), format!("{} does not share: {why}", device.name())));
            Ok(Self { shared, gl, buffer, bytes, device: device.clone() })
        }
    }

    /// Why arrays are copied through the host, or `None` if they stay on the GPU.
    pub fn why_copied(&self) -> Option<&Error> {
        self.shared.as_ref().err()
    }

    /// Computes `array`, and writes it in row-major order to the start of the buffer, after OpenGL's earlier commands
    /// and before its later ones. [`flatten`](Array::flatten) interleaves the components of vertices.
    #[track_caller]
    pub fn write<T: Scalar, const R: usize>(&self, array: &Array<T, R>) -> Result<()> {
        if *array.device() != self.device {
            let cause = format!("a target for {} is given an array on {}", self.device, array.device());
            return Err(Error::new(ErrorKind::MixedDevices, cause).at(std::panic::Location::caller()));
        }
        let (buffers, bytes) = (columns(array)?, array.len() * size_of::<T>());
        if bytes > self.bytes {
            return Err(Error::invalid_argument(format!(
                "an array of {bytes} bytes does not fit in a buffer of {}",
                self.bytes
            )));
        }
        let gl = &self.gl;
        // SAFETY: whoever made the target vouches for the context, and the size is checked.
        unsafe {
            match &self.shared {
                _ if bytes == 0 => Ok(()),
                Ok(shared) => {
                    // CUDA orders its work after OpenGL's itself.
                    if self.device.kind() != DeviceKind::Cuda {
                        gl.finish();
                    }
                    shared.write(buffers[0].memory(), bytes)
                }
                Err(_) => {
                    let items = array.to_vec()?;
                    // An error from before would be taken for this one's. A lost context has them without end.
                    (0..16).take_while(|_| gl.get_error() != glow::NO_ERROR).for_each(drop);
                    bound(gl, self.buffer, || gl.buffer_sub_data_u8_slice(BINDING, 0, bytemuck::cast_slice(&items)));
                    match gl.get_error() {
                        glow::NO_ERROR => Ok(()),
                        code => Err(Error::new(
                            ErrorKind::Driver,
                            format!("OpenGL could not write the buffer: error {code:#x}"),
                        )),
                    }
                }
            }
        }
    }
}

impl std::fmt::Debug for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Target of {} bytes for {}", self.bytes, self.device)
    }
}
