//! A pipeline between two kernels that `cust` launches on a stream of its own. Nothing is copied, and the host never
//! waits.

mod common;

use cust::launch;
use cust::prelude::{Context, DeviceBuffer, Module, Stream, StreamFlags};
use foldwork::interop::cust::{adopt, lend};
use foldwork::prelude::*;

fn main() -> std::process::ExitCode {
    common::main(|dev, options| {
        let n: usize = if options.quick { 1000 } else { 1 << 23 };
        let ordinal = dev.name().strip_prefix("cuda:").ok_or("this example needs a CUDA device")?.parse()?;
        cust::init(cust::CudaFlags::empty())?;
        let _context = Context::new(cust::device::Device::get_device(ordinal)?)?;
        let (module, stream) =
            (Module::from_ptx(include_str!("common/add_one.ptx"), &[])?, Stream::new(StreamFlags::NON_BLOCKING, None)?);
        let groups = n.div_ceil(256) as u32;

        let zeros = DeviceBuffer::from_slice(&vec![0f32; n])?;
        let (ones, out) = (DeviceBuffer::from_slice(&vec![0f32; n])?, DeviceBuffer::from_slice(&vec![0f32; n])?);
        cust::context::CurrentContext::synchronize()?;
        // SAFETY: each buffer has `n` floats, the stream is of the primary context, and the lent array is only read.
        unsafe {
            launch!(module.add_one<<<groups, 256, 0, stream>>>(zeros.as_device_ptr(), n, ones.as_device_ptr()))?;
            let counts = adopt(dev, ones, &stream)?.exclusive_scan(0.0, add);
            lend(
                &counts,
                &stream,
                |counts| launch!(module.add_one<<<groups, 256, 0, stream>>>(counts.as_device_ptr(), counts.len(), out.as_device_ptr())),
            )??;
        }
        stream.synchronize()?;
        assert!(out.as_host_vec()?.into_iter().eq((1..=n).map(|k| k as f32)));
        println!("cust made ones, Foldwork scanned them, and cust counted on to {n}");
        Ok(())
    })
}
