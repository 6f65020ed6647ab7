//! An OpenGL context without a window.

use std::error::Error;
use std::ffi::c_void;

use foldwork::interop::gl::{self, Target};
use foldwork::{Device, DeviceKind};
use glow::HasContext;
use khronos_egl as egl;

/// From `EGL_EXT_platform_device`.
const PLATFORM_DEVICE: egl::Enum = 0x313f;
type QueryDevices = unsafe extern "system" fn(i32, *mut *mut c_void, *mut i32) -> egl::Boolean;

/// It stays current on its thread, and lives as long as the process.
pub struct Headless {
    pub gl: glow::Context,
    egl: &'static egl::DynamicInstance<egl::EGL1_5>,
    handles: gl::Context,
}

fn address(egl: &egl::DynamicInstance<egl::EGL1_5>, name: &str) -> *const c_void {
    egl.get_proc_address(name).map_or(std::ptr::null(), |function| function as _)
}

impl Headless {
    /// An OpenGL 3.3 context on the first of EGL's devices that gives one.
    pub fn new() -> Result<Self, Box<dyn Error>> {
        // SAFETY: the library is EGL, the function has that type, and the list has room for as many devices as are
        // asked for.
        unsafe {
            let egl = egl::DynamicInstance::<egl::EGL1_5>::load_required()
                .map_err(|error| format!("cannot load libEGL: {error}"))?;
            let egl = &*Box::leak(Box::new(egl));
            let query = egl.get_proc_address("eglQueryDevicesEXT").ok_or("EGL cannot list its devices")?;
            let (mut devices, mut count) = ([std::ptr::null_mut(); 16], 0);
            std::mem::transmute::<extern "system" fn(), QueryDevices>(query)(16, devices.as_mut_ptr(), &mut count);
            let open = |&device: &*mut c_void| {
                let display = egl.get_platform_display(PLATFORM_DEVICE, device, &[egl::ATTRIB_NONE]).ok()?;
                egl.initialize(display).and_then(|_| egl.bind_api(egl::OPENGL_API)).ok()?;
                let wanted = [egl::SURFACE_TYPE, egl::PBUFFER_BIT, egl::RENDERABLE_TYPE, egl::OPENGL_BIT, egl::NONE];
                let config = egl.choose_first_config(display, &wanted).ok()??;
                let version = [egl::CONTEXT_MAJOR_VERSION, 3, egl::CONTEXT_MINOR_VERSION, 3, egl::NONE];
                let context = egl.create_context(display, config, None, &version).ok()?;
                egl.make_current(display, None, None, Some(context)).ok()?;
                Some(gl::Context::Egl { display: display.as_ptr(), context: context.as_ptr() })
            };
            let handles = devices[..count as usize].iter().find_map(open).ok_or("no device of EGL's has OpenGL 3.3")?;
            Ok(Self { gl: glow::Context::from_loader_function(|name| address(egl, name)), egl, handles })
        }
    }

    /// `dev` or, if it is OpenCL's and can share with this context, a device that does.
    pub fn sharing(&self, dev: &Device) -> Device {
        if dev.kind() != DeviceKind::OpenCl {
            return dev.clone();
        }
        // SAFETY: the context is never destroyed.
        unsafe { gl::sharing_opencl(dev, self.handles) }.inspect_err(|why| println!("{why}")).unwrap_or(dev.clone())
    }

    /// A new buffer of zeros, bound as the array buffer.
    pub fn target(&self, dev: &Device, bytes: usize) -> Result<Target, Box<dyn Error>> {
        // SAFETY: the context stays current, and the buffer is never deleted.
        unsafe {
            let buffer = self.gl.create_buffer()?;
            self.gl.bind_buffer(glow::ARRAY_BUFFER, Some(buffer));
            self.gl.buffer_data_u8_slice(glow::ARRAY_BUFFER, &vec![0; bytes], glow::DYNAMIC_DRAW);
            Ok(Target::new(dev, buffer.0.get(), |name| address(self.egl, name))?)
        }
    }
}
