//! What Foldwork's CUDA and OpenCL back ends share.
//!
//! A `skeleton` wraps a kernel's functions in threads, loads, stores and barriers, by tracing Rust that builds
//! `kernel` IR. One `printer` writes that as CUDA C or OpenCL C, and a [`Driver`] does the rest.

#![allow(missing_docs, reason = "this crate is not for users")]

mod arena;
mod disk_cache;
mod driver;
#[cfg(feature = "emulator")]
mod emulator;
mod foreign;
mod kernel;
mod on_demand;
mod printer;
mod probe;
mod program;
mod replay;
mod scratch;
mod signature;
mod skeleton;
mod staging;
mod watchdog;

pub use disk_cache::DiskCache;
pub use driver::{DEVICE_IS_LOST, Dialect, Driver, FIRST_TO_WAIT, Gpu, LONGEST_FUNCTION, Target, native};
#[cfg(feature = "emulator")]
pub use emulator::Emulator;
use foldwork_core::Result;
use foldwork_core::internal::Kernel;
pub use foreign::{Argument, Custom, Launcher, Parameter, SharedBuffer, refusal};
pub use kernel::VECTOR_BYTES;
pub use on_demand::OnDemand;
pub use printer::{has_long_calls, units};
pub use replay::{Action, Linked};
pub use staging::await_copy;
pub use watchdog::{USUAL_WATCHDOG, WATCHDOG_REMEDY};

/// The C source of `kernel` for a device like `target`.
pub fn source(kernel: &Kernel, target: &Target) -> Result<String> {
    Ok(printer::print(&skeleton::Skeleton::of(kernel, target)?.entries, kernel.guarded, target).0)
}
