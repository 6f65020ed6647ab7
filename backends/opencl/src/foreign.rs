//! Working with what other code made: queues, buffers, kernels and buffers of OpenGL.

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use cl3::{command_queue as commands, context, kernel, memory};
use foldwork_core::internal as core;
use foldwork_core::{Error, ErrorKind, Result};
use foldwork_gpu::{Argument, Custom, Launcher, Parameter, SharedBuffer, native, refusal};
use parking_lot::Mutex;

use crate::memory::Maker;
use crate::owned::Owned;
use crate::queue::{Command, Queue};
use crate::{Memory, OpenCl, check, set_argument};

impl OpenCl {
    /// The context and Foldwork's queue in it.
    pub fn handles(&self) -> Result<[*mut c_void; 2]> {
        self.connection.get().map(|connection| [connection.context.get(), connection.queue.handle()])
    }

    /// Makes all later work on the queue `then` wait for the work that is now on `first`. The host does not wait.
    ///
    /// # Safety
    /// Both must be queues.
    pub unsafe fn order(&self, first: *mut c_void, then: *mut c_void) -> Result<()> {
        const ACTION: &str = "order two queues, which must be of one context";
        // SAFETY: the caller vouches for the queues. The driver keeps an event that is still waited for.
        let last = unsafe {
            let marker = Command::new(ACTION, commands::enqueue_marker_with_wait_list(first, 0, ptr::null()))?;
            if first == then {
                marker
            } else {
                check(ACTION, commands::flush(first))?;
                Command::new(ACTION, commands::enqueue_barrier_with_wait_list(then, 1, &marker.event()))?
            }
        };
        // Foldwork has no event of the other code's work, so this one stands for it in the next wait.
        let queue = self.queue()?;
        if then == queue.handle() { queue.track(last.doing("run the work of other code")) } else { queue.health() }
    }

    /// A buffer that other code made, of which `bytes` are used.
    ///
    /// # Safety
    /// `handle` must be a `cl_mem`.
    pub unsafe fn adopt(&self, handle: *mut c_void, bytes: usize) -> Result<Memory> {
        const QUERY: &str = "query a buffer";
        // SAFETY: the caller vouches for the handle.
        let buffer =
            unsafe { Owned::retained(QUERY, handle, [memory::retain_mem_object, memory::release_mem_object]) }?;
        let (connection, query) =
            (self.connection.get()?, |name| check(QUERY, memory::get_mem_object_info(handle, name)));
        let (size, flags) = (query(memory::CL_MEM_SIZE)?.to_size(), query(memory::CL_MEM_FLAGS)?.to_ulong());
        let host_access = memory::CL_MEM_HOST_NO_ACCESS | memory::CL_MEM_HOST_WRITE_ONLY;
        let flaw = if query(memory::CL_MEM_CONTEXT)?.to_ptr() != connection.context.get() as isize {
            "it is of another context".into()
        } else if size < bytes {
            format!("it has {size} bytes, and {bytes} are needed")
        } else if flags & (memory::CL_MEM_WRITE_ONLY | host_access) != 0 {
            "its flags forbid reading it".into()
        } else if !query(memory::CL_MEM_HOST_PTR)?.to_ptr().cast_unsigned().is_multiple_of(foldwork_gpu::VECTOR_BYTES) {
            "it uses host memory that is not aligned to 16 bytes".into()
        } else {
            return Ok(Memory { buffer, maker: Maker::Other(connection.queue.clone()) });
        };
        Err(Error::new(ErrorKind::InvalidArgument, format!("the OpenCL buffer cannot become an array: {flaw}")))
    }

    /// The kernel `name` of some OpenCL C.
    pub fn custom(&self, source: &str, name: &str) -> Result<Custom> {
        const QUERY: &str = "query a kernel";
        if source.contains('\0') || name.contains('\0') {
            return Err(Error::new(ErrorKind::InvalidArgument, "the source or the name has a zero byte"));
        }
        let (connection, options) = (self.connection.get()?, format!("{} -cl-kernel-arg-info", self.build_options));
        let built = connection.build(source, &options).and_then(|program| connection.kernel(&program, name));
        let (own, max_threads) = built.map_err(refusal)?;
        let query = |position, name| check(QUERY, kernel::get_kernel_arg_info(own.get(), position, name));
        let parameter = |position| match query(position, kernel::CL_KERNEL_ARG_ADDRESS_QUALIFIER)?.to_uint() {
            kernel::CL_KERNEL_ARG_ADDRESS_LOCAL => Err(Error::new(
                ErrorKind::InvalidArgument,
                "a `local` parameter cannot be given; declare it in the kernel",
            )),
            kernel::CL_KERNEL_ARG_ADDRESS_PRIVATE => {
                Ok(Parameter::Number(size_of_type(&String::from(query(position, kernel::CL_KERNEL_ARG_TYPE_NAME)?))))
            }
            _ => Ok(Parameter::Pointer),
        };
        let count = check(QUERY, kernel::get_kernel_info(own.get(), kernel::CL_KERNEL_NUM_ARGS))?.to_uint();
        let parameters = (0..count).map(parameter).collect::<Result<_>>()?;
        let launcher = Box::new(CustomKernel { kernel: Mutex::new(own), queue: connection.queue.clone() });
        Ok(Custom { parameters, max_threads, launcher })
    }

    /// The OpenGL buffer of this name, if the context shares with OpenGL's.
    ///
    /// # Safety
    /// The buffer's OpenGL context must be current, and outlive the result.
    pub unsafe fn share(&self, buffer: u32) -> Result<Box<dyn SharedBuffer>> {
        // A driver that knows nothing of OpenGL may lack even the function.
        let context = self.connection.get()?.context.get();
        let properties = context::get_context_info(context, context::CL_CONTEXT_PROPERTIES);
        let properties = properties.map(Vec::<isize>::from).unwrap_or_default();
        if !properties.iter().step_by(2).any(|&name| name == crate::discover::GL_CONTEXT) {
            return Err(Error::new(ErrorKind::Unsupported, "its context was not made to share with OpenGL"));
        }
        // SAFETY: the caller vouches for the context, and the driver checks the name.
        let buffer = unsafe {
            let made = cl3::gl::create_from_gl_buffer(context, memory::CL_MEM_READ_WRITE, buffer);
            Owned::new("share a buffer with OpenGL", made, memory::release_mem_object)?
        };
        Ok(Box::new(Shared { buffer, queue: self.queue()?.clone() }))
    }
}

/// The size of one of OpenCL C's scalars. The driver checks those of other types.
fn size_of_type(name: &str) -> Option<usize> {
    match name.trim_start_matches("unsigned ").trim_start_matches('u') {
        "char" => Some(1),
        "short" => Some(2),
        "int" | "float" => Some(4),
        "long" | "double" => Some(8),
        _ => None,
    }
}

struct CustomKernel {
    kernel: Mutex<Owned>,
    queue: Arc<Queue>,
}

impl Launcher for CustomKernel {
    unsafe fn launch(&self, groups: [u32; 3], threads: [u32; 3], arguments: &[Argument]) -> Result<()> {
        let (kernel, local) = (self.kernel.lock(), threads.map(|count| count as usize));
        let global: [usize; 3] = std::array::from_fn(|axis| groups[axis] as usize * local[axis]);
        // SAFETY: the caller vouches for the arguments, which the driver copies before it returns.
        unsafe {
            for (k, argument) in (0..).zip(arguments) {
                let passed = match *argument {
                    Argument::Buffer(memory) => set_argument(&kernel, k, &native::<OpenCl>(memory).handle()),
                    Argument::Number(bytes) => set_argument(&kernel, k, bytes),
                };
                check(&format!("pass argument {k}"), passed)?;
            }
            self.queue.submit("run a kernel", |queue| {
                let none = ptr::null();
                commands::enqueue_nd_range_kernel(
                    queue,
                    kernel.get(),
                    3,
                    none,
                    global.as_ptr(),
                    local.as_ptr(),
                    0,
                    ptr::null(),
                )
            })?;
        }
        self.queue.flush()
    }
}

struct Shared {
    buffer: Owned,
    queue: Arc<Queue>,
}

impl SharedBuffer for Shared {
    unsafe fn write(&self, from: &core::Memory, bytes: usize) -> Result<()> {
        let from = native::<OpenCl>(from).handle();
        let to = self.buffer.get();
        // SAFETY: the caller vouches for OpenGL's side, and the driver checks the ranges.
        unsafe {
            self.queue.submit("acquire a buffer of OpenGL", |queue| {
                cl3::gl::enqueue_acquire_gl_objects(queue, 1, &to, 0, ptr::null())
            })?;
            let copied = self.queue.submit("write a buffer of OpenGL", |queue| {
                commands::enqueue_copy_buffer(queue, from, to, 0, 0, bytes, 0, ptr::null())
            });
            // OpenGL gets its buffer back even from a device that takes no more work.
            let release = cl3::gl::enqueue_release_gl_objects(self.queue.handle(), 1, &to, 0, ptr::null());
            let released =
                Command::new("release a buffer of OpenGL", release).and_then(|release| self.queue.track(release));
            copied.and(released).and(self.queue.wait())
        }
    }
}
