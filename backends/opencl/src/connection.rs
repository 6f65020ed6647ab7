//! A device's context and queues, and what is made in that context.

use std::ffi::{CString, c_void};
use std::ptr;
use std::sync::Arc;

use cl3::error_codes::ClError;
use cl3::{command_queue as commands, context, kernel, memory, program};
use foldwork_core::{Error, ErrorKind, Result};
use opencl3::device::Device;

use crate::check;
use crate::owned::Owned;
use crate::queue::Queue;

pub(crate) struct Connection {
    pub device: Device,
    pub queue: Arc<Queue>,
    /// Staged copies to the device and from it. Two queues must never write one buffer at once.
    pub copies: [Arc<Owned>; 2],
    pub context: Owned,
}

/// Where a connection gets its context from.
pub(crate) enum Origin {
    /// It makes one with these properties, which are empty or end in zero.
    New(Vec<isize>),
    /// It works on this queue of other code's.
    Queue(Owned),
}

pub(crate) fn c_string(text: &str) -> Result<CString> {
    CString::new(text).map_err(|_| Error::new(ErrorKind::InvalidArgument, "a kernel's name has a zero byte"))
}

/// The handle that is a `queue`'s property.
pub(crate) fn property(queue: &Owned, name: u32) -> Result<*mut c_void> {
    check("query a queue", commands::get_command_queue_info(queue.get(), name)).map(|found| found.to_ptr() as _)
}

impl Connection {
    pub fn new(device: Device, origin: &Origin, has_watchdog: bool) -> Result<Self> {
        const OPEN: &str = "open the device";
        // SAFETY: each object goes with its own functions, and the queues are of the context's device.
        unsafe {
            let context = match origin {
                Origin::New(properties) => {
                    let properties = properties.first().map_or(ptr::null(), |_| properties.as_ptr());
                    let made = context::create_context(&[device.id()], properties, None, ptr::null_mut());
                    Owned::new(OPEN, made, context::release_context)?
                }
                Origin::Queue(queue) => {
                    let handle = property(queue, commands::CL_QUEUE_CONTEXT)?;
                    Owned::retained(OPEN, handle, [context::retain_context, context::release_context])?
                }
            };
            let new_queue = || {
                let made = commands::create_command_queue(context.get(), device.id(), 0);
                Owned::new("create a queue", made, commands::release_command_queue)
            };
            let queue = match origin {
                Origin::New(_) => new_queue()?,
                Origin::Queue(queue) => retained_queue(queue.get())?,
            };
            let copies = [Arc::new(new_queue()?), Arc::new(new_queue()?)];
            Ok(Self { device, queue: Arc::new(Queue::new(queue, has_watchdog)), copies, context })
        }
    }

    pub fn buffer(&self, action: &str, flags: u64, bytes: usize) -> Result<Owned> {
        // SAFETY: no host pointer is given.
        unsafe {
            let made =
                memory::create_buffer(self.context.get(), memory::CL_MEM_READ_WRITE | flags, bytes, ptr::null_mut());
            Owned::new(action, made, memory::release_mem_object)
        }
    }

    pub fn build(&self, source: &str, options: &str) -> Result<Owned> {
        self.finish("compile a kernel", program::create_program_with_source(self.context.get(), &[source]), options)
    }

    /// # Safety
    /// The driver must have made `image` for such a device.
    pub unsafe fn load(&self, image: &[u8], options: &str) -> Result<Owned> {
        // SAFETY: the contract is the same.
        let made = unsafe { program::create_program_with_binary(self.context.get(), &[self.device.id()], &[image]) };
        self.finish("load a kernel", made, options)
    }

    /// Builds the program that has been `made`.
    fn finish(&self, action: &str, made: Result<*mut c_void, i32>, options: &str) -> Result<Owned> {
        // SAFETY: it is a program.
        let (own, device) = (unsafe { Owned::new(action, made, program::release_program) }?, self.device.id());
        let Err(code) = program::build_program(own.get(), &[device], &c_string(options)?, None, ptr::null_mut()) else {
            return Ok(own);
        };
        let log = program::get_program_build_info(own.get(), device, program::CL_PROGRAM_BUILD_LOG);
        let cause =
            format!("OpenCL could not {action}: {}\n{}", ClError(code), log.map(String::from).unwrap_or_default());
        Err(Error::new(ErrorKind::Driver, cause.trim_end()))
    }

    /// The kernel of this name, and the most threads that a group of it may have.
    pub fn kernel(&self, program: &Owned, name: &str) -> Result<(Owned, usize)> {
        let made = kernel::create_kernel(program.get(), &c_string(name)?);
        // SAFETY: it is a kernel.
        let own = unsafe { Owned::new(&format!("find the kernel `{name}`"), made, kernel::release_kernel) }?;
        let threads =
            kernel::get_kernel_work_group_info(own.get(), self.device.id(), kernel::CL_KERNEL_WORK_GROUP_SIZE);
        Ok((own, check("query a kernel", threads)?.into()))
    }
}

/// # Safety
/// `handle` must be a queue.
pub(crate) unsafe fn retained_queue(handle: *mut c_void) -> Result<Owned> {
    // SAFETY: the contract is the same.
    unsafe {
        Owned::retained("query a queue", handle, [commands::retain_command_queue, commands::release_command_queue])
    }
}
