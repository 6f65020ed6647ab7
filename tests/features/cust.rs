//! Buffers of `cust`.

use cust::prelude::{Context, CopyDestination, DeviceBuffer, Stream, StreamFlags};
use foldwork::DeviceKind;
use foldwork::ErrorKind::Unsupported;
use foldwork::interop::cust::{adopt, lend, lend_mut};

use crate::support::{assert_fails_here, devices_of, on};

#[test]
fn buffers_pass_both_ways() {
    for dev in devices_of(DeviceKind::Cuda).filter(|dev| dev.name() == "cuda:0") {
        cust::init(cust::CudaFlags::empty()).unwrap();
        let _context = Context::new(cust::device::Device::get_device(0).unwrap()).unwrap();
        let stream = Stream::new(StreamFlags::NON_BLOCKING, None).unwrap();
        let buffer = |items: &[u32]| {
            let buffer = DeviceBuffer::from_slice(items).unwrap();
            cust::context::CurrentContext::synchronize().map(|()| buffer).unwrap()
        };
        // SAFETY: the stream is of the primary context, and all work on lent memory is put on it or waited for.
        on(&dev, |dev| unsafe {
            let bytes = dev.stats().bytes_allocated;
            let mut a = adopt(dev, buffer(&[1, 2, 3, 4, 5]), &stream)?;
            assert_eq!((dev.stats().bytes_allocated, a.sum().get()?), (bytes, 15));
            let (before, mut found) = (a.clone(), [0; 5]);
            lend_mut(&mut a, &stream, |slice| slice.index(1..3).set_32_async(9, &stream))?.unwrap();
            lend(&(a * 2), &stream, |slice| stream.synchronize().and_then(|()| slice.copy_to(&mut found[..])))?
                .unwrap();
            assert_eq!((found, before.to_vec()?), ([2, 18, 18, 8, 10], vec![1, 2, 3, 4, 5]));
            assert!(adopt(dev, buffer(&[]), &stream)?.is_empty());
            assert_fails_here(adopt(&foldwork::device::cpu(), buffer(&[1]), &stream), Unsupported, "CUDA device");
            Ok(())
        });
    }
}
