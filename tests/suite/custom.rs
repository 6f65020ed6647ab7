//! Kernels written by hand, and raw handles.

use std::sync::Arc;

use foldwork::ErrorKind::*;
use foldwork::custom::{Kernel, Source};
use foldwork::interop::{cuda, opencl};
use foldwork::prelude::*;
use foldwork::{DeviceKind, Result, device};

use crate::support::{assert_fails, assert_fails_here, devices_of, on};

const CUDA_C: &str = r#"
extern "C" __global__ void mix_in(const float* x, const unsigned char* k, float* out, float scale, unsigned long long width) {
    unsigned long long i = (blockIdx.y * blockDim.y + threadIdx.y) * width + blockIdx.x * blockDim.x + threadIdx.x;
    out[i] += scale * x[i] + k[i];
}"#;

const OPENCL_C: &str = "
kernel void mix_in(global const float* x, global const uchar* k, global float* out, float scale, ulong width) {
    ulong i = get_global_id(1) * width + get_global_id(0);
    out[i] += scale * x[i] + k[i];
}";

/// Runs `test` on each device that takes kernels, with the way to give it a source and the text of `mix_in`.
fn each_language(test: impl Fn(&Device, &dyn Fn(&str) -> Source, &str) -> Result<()>) {
    devices_of(DeviceKind::Cuda).for_each(|dev| on(&dev, |dev| test(dev, &|text| Source::CudaC(text), CUDA_C)));
    devices_of(DeviceKind::OpenCl).for_each(|dev| on(&dev, |dev| test(dev, &|text| Source::OpenClC(text), OPENCL_C)));
}

#[test]
fn a_kernel_takes_its_turn_and_changes_only_its_output() {
    each_language(|dev, source, text| {
        let mix = Kernel::new(dev, source(text), "mix_in")?;
        let pairs = dev.indices([4, 6]).map(|[y, x]| (x.cast::<f32>(), y.cast::<u8>()));
        let mut out = dev.full([4, 6], 100f32).eval()?;
        let (before, lazy) = (out.clone(), &out + 1.0);
        let in_place = |out: &mut Array<f32, 2>| {
            let bytes = dev.stats().bytes_allocated;
            // SAFETY: the types are the kernel's, and there is a thread for each cell.
            unsafe { mix.call().input(&pairs).output(out).number(0.5f32).number(6u64).launch([2, 2], [3, 2]) }?;
            Ok::<_, foldwork::Error>(dev.stats().bytes_allocated == bytes)
        };
        assert_eq!([in_place(&mut out)?, in_place(&mut out)?], [false, true]);
        assert_eq!((&out - 100.0).to_vec()?, (0..24).map(|i| (i % 6 + i / 6 * 2) as f32).collect::<Vec<_>>());
        assert_eq!((before.to_vec()?, lazy.to_vec()?), (vec![100.0; 24], vec![101.0; 24]));
        Ok(())
    });
}

#[test]
fn a_wrong_kernel_or_call_is_an_error_and_the_device_still_works() {
    each_language(|dev, source, text| {
        let broken = text.replace("scale *", "oops *");
        assert_fails_here(Kernel::new(dev, source(&broken), "mix_in"), InvalidArgument, "oops");
        assert_fails_here(Kernel::new(dev, source(text), "other"), InvalidArgument, "`other`");
        assert_fails_here(Kernel::new(dev, source("\0"), "mix_in"), InvalidArgument, "zero byte");
        assert_fails_here(Kernel::new(&device::cpu(), source(text), "mix_in"), Unsupported, "cpu");

        let (mix, pair, mut out) =
            (Kernel::new(dev, source(text), "mix_in")?, dev.array(&[(1f32, 1u8)])?, dev.array(&[7f32])?);
        let (elsewhere, failed) = (device::cpu().array(&[1f32])?, pair.map(|(x, k)| (x, k / 0)));
        // SAFETY: none of these starts a thread.
        unsafe {
            assert_fails_here(mix.call().input(&pair).launch(1, 1), InvalidArgument, "5 parameters, but is given 2");
            assert_fails_here(mix.call().input(&elsewhere).launch(1, 1), MixedDevices, "cpu");
            assert_fails(mix.call().input(&failed).launch(1, 1), DivisionByZero, "zero");
            let mut launch = |scale: Option<f64>, groups: usize, threads: usize| {
                let call = mix.call().input(&pair).output(&mut out);
                if let Some(wide) = scale { call.number(wide) } else { call.number(1f32) }
                    .number(1u64)
                    .launch(groups, threads)
            };
            assert_fails(launch(Some(1.0), 1, 1), InvalidArgument, "4 bytes as parameter 3");
            assert_fails(launch(None, 1, 0), InvalidArgument, "threads in a group");
            assert_fails(launch(None, 1, 1 << 32), InvalidArgument, "threads in a group");
            assert_fails(launch(None, 1 << 32, 1), InvalidArgument, "groups");
            launch(None, 0, 1)?;
            if dev.kind() == DeviceKind::OpenCl {
                let call = mix.call().input(&pair).number(0u64).number(1f32).number(1u64);
                assert_fails_here(call.launch(1, 1), InvalidArgument, "a pointer as parameter 2");
            }
        }
        assert_eq!((out * 2.0).to_vec()?, [14.0]);
        Ok(())
    });
}

const PTX: &str = include_str!("../../examples/common/add_one.ptx");

#[test]
fn ptx_takes_a_slice_as_a_pointer_and_a_length() {
    assert_fails_here(Kernel::new(&device::cpu(), Source::Ptx(PTX), "add_one"), Unsupported, "PTX needs a CUDA device");
    devices_of(DeviceKind::Cuda).for_each(|dev| {
        on(&dev, |dev| {
            let (add_one, mut y) = (Kernel::new(dev, Source::Ptx(PTX), "add_one")?, dev.full(4, 0f32));
            // SAFETY: the kernel writes one element for each of the slice's three.
            unsafe { add_one.call().slice(&dev.linspace(1f32, 3.0, 3)).output(&mut y).launch(1, 32) }?;
            assert_eq!(y.to_vec()?, [2.0, 3.0, 4.0, 0.0]);
            let broken = PTX.replace("add.f32", "oops");
            assert_fails_here(Kernel::new(dev, Source::Ptx(&broken), "add_one"), InvalidArgument, "oops");
            Ok(())
        })
    });
}

/// Long enough that work which is not ordered after it would overtake it.
pub fn slow_ramp(dev: &Device, n: usize) -> Array<u32> {
    let rounds = if dev.is_gpu() { 200_000 } else { 20 };
    let count =
        |i: Val<usize>| Seq::<Val<u32>>::range(0, rounds).fold(i.cast::<f32>(), |x: Val<f32>, _| x.mul_add(1.0, 0.0));
    dev.range(n).map(|i| count(i).cast::<u32>())
}

#[test]
fn two_cuda_streams_share_memory_in_order() {
    assert_fails_here(cuda::stream(&device::cpu()), Unsupported, "needs a CUDA device");
    for dev in devices_of(DeviceKind::Cuda).filter(|dev| dev.name() == "cuda:0") {
        // Another device on the same GPU has the same context and a stream of its own.
        let (other, n) = (Device::new(Arc::new(foldwork_cuda::open(0).unwrap())), 100_003);
        assert_eq!(cuda::context(&dev).unwrap(), cuda::context(&other).unwrap());
        let (stream, owner) = (cuda::stream(&other).unwrap(), Arc::new(()));
        // The second round compiles nothing, so only the ordering holds it back.
        for round in 1..3 {
            // SAFETY: the stream is of the context, and the lent array is only read by work that is put on it.
            let sum = unsafe {
                cuda::lend(&(slow_ramp(&dev, n) * round), stream, |pointer| {
                    let adopt = |pointer, len| cuda::adopt::<u32>(&other, pointer, len, stream, owner.clone());
                    assert_fails(adopt(pointer + 4, 1), InvalidArgument, "aligned");
                    assert_fails(adopt(pointer, 1 << 40), InvalidArgument, "are needed");
                    assert_fails(adopt(4096, 1), InvalidArgument, "not known");
                    let lent = adopt(pointer, n).unwrap();
                    (zip(slow_ramp(&other, n), &lent).map(|(x, y)| x + y).sum().store().unwrap(), lent)
                })
            };
            // This reuses the buffer, which is safe only after the other stream has read it.
            drop(dev.full(n, 0u32).store().unwrap());
            let (sum, lent) = sum.unwrap();
            assert_eq!(
                (sum.get().unwrap(), Arc::strong_count(&owner)),
                ((1 + round as u64) * (n * (n - 1) / 2) as u64, 2)
            );
            drop(lent);
            assert_eq!(Arc::strong_count(&owner), 1);
        }
    }
}

#[test]
fn an_opencl_buffer_is_checked_and_never_written() {
    assert_fails_here(opencl::queue(&device::cpu()), Unsupported, "needs an OpenCL device");
    devices_of(DeviceKind::OpenCl).for_each(|dev| {
        // SAFETY: the handles are sound, and the lent array is only read.
        on(&dev, |dev| unsafe {
            let (a, queue) = (dev.array(&[1u32, 2, 3])?, opencl::queue(dev)?);
            let (other, stranger) = (opencl::device(queue)?, device::named(dev.name())?);
            assert_eq!(opencl::context(&other)?, opencl::context(dev)?);
            opencl::lend(&a, queue, |buffer| {
                assert_fails_here(opencl::adopt::<u32>(&other, buffer, 1 << 40, queue), InvalidArgument, "are needed");
                assert_fails_here(opencl::adopt::<u32>(&stranger, buffer, 3, queue), InvalidArgument, "context");
                assert!(opencl::adopt::<u32>(&other, buffer, 0, queue)?.is_empty());
                let changed = opencl::adopt::<u32>(&other, buffer, 3, queue)?.with_slice(..1, other.full(1, 9));
                changed.to_vec().map(|found| assert_eq!(found, [9, 2, 3]))
            })??;
            assert_eq!(a.to_vec()?, [1, 2, 3]);
            Ok(())
        })
    });
}
