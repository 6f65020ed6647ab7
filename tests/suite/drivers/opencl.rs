//! OpenCL drivers that differ from PoCL and NVIDIA's: Mesa's rusticl, and a mock that gives PoCL the quirks of others.

use std::ffi::{CStr, c_int};
use std::path::Path;

use foldwork::ErrorKind::{DeviceUnavailable, Driver, OutOfMemory};
use foldwork::custom::{Kernel, Source};
use foldwork::device::{self, Filter};
use foldwork::prelude::*;
use foldwork::{DeviceKind, Result};

use super::{build, function_of, skip};
use crate::support::{assert_fails, child, is_child, on, printed};

const POCL: &str = "/etc/OpenCL/vendors/pocl.icd";
const RUSTICL: &str = "/etc/OpenCL/vendors/rusticl.icd";

/// Runs `test` in a child that sees only `driver`, through the mock, and returns what it printed. Without a device of that
/// driver or a C compiler, the test is skipped.
fn mocked(test: &str, driver: &str, variables: &[(&str, &str)]) -> Option<String> {
    let needs = format!("a device from {driver}");
    if !Path::new(driver).exists() {
        return skip(&needs);
    }
    let folder = tempfile::tempdir().unwrap();
    let library = folder.path().join("mock.so");
    std::fs::copy(driver, folder.path().join("only.icd")).unwrap();
    build(include_str!("opencl.c"), &library, &["-ldl", "-l:libOpenCL.so.1"])?;

    let mut command = child(&format!("drivers::opencl::{test}"));
    command.env("OPENCL_DYLIB_PATH", library).env("OCL_ICD_VENDORS", folder.path()).env_remove("OCL_ICD_FILENAMES");
    command.envs([("FOLDWORK_TEST_CHILD", "1"), ("CUDA_VISIBLE_DEVICES", ""), ("RUSTICL_ENABLE", "llvmpipe")]);
    let report = printed(command.envs(variables.iter().copied()).output().unwrap());
    if report.contains("there is no device `opencl`: none of that kind was found") {
        return skip(&needs);
    }
    assert!(report.contains("1 passed"), "with {variables:?}:\n{report}");
    Some(report)
}

/// In a child, a function of the mock's.
///
/// # Safety
/// `F` must be its type.
unsafe fn control<F>(name: &CStr) -> F {
    // SAFETY: the contract is the same.
    unsafe { function_of(&std::env::var("OPENCL_DYLIB_PATH").unwrap(), name) }
}

/// Work that gives every kind of command. It asserts each result that it is given.
fn work(dev: &Device) -> Result<()> {
    let small = dev.array(&[5u32, 6, 7])?;
    assert_eq!(small.clone().with_slice(..1, dev.array(&[9])?).eval()?.to_vec()?, [9, 6, 7]);
    // The read at an index has a fault cell to clear, and two columns take staged copies.
    let pairs = dev.array(&[(0usize, 1u32), (2, 2)])?.map(|(index, x)| (small.at(index), x)).store()?;
    assert_eq!(pairs.to_vec()?, [(5, 1), (7, 2)]);
    let source = "kernel void twice(global uint *x) { x[get_global_id(0)] *= 2; }";
    let mut doubled = small;
    // SAFETY: there is a thread for each element.
    unsafe { Kernel::new(dev, Source::OpenClC(source), "twice")?.call().output(&mut doubled).launch(3, 1) }?;
    doubled.to_vec().map(|doubled| assert_eq!(doubled, [10, 12, 14]))
}

#[test]
fn a_command_that_fails_after_it_was_accepted_is_an_error_from_then_on() {
    if !is_child() {
        for command in ["NDRangeKernel", "FillBuffer", "CopyBuffer", "WriteBuffer", "ReadBuffer"] {
            let test = "a_command_that_fails_after_it_was_accepted_is_an_error_from_then_on";
            mocked(test, POCL, &[("MOCK_FAIL", &format!("clEnqueue{command}"))]);
        }
        return;
    }
    // SAFETY: these are the types in `opencl.c`.
    let arm: extern "C" fn(c_int) = unsafe { control(c"mock_arm") };
    // SAFETY: as above.
    let is_armed: extern "C" fn() -> c_int = unsafe { control(c"mock_is_armed") };
    let first = device::named("opencl").unwrap();
    for nth in 1.. {
        // SAFETY: it is a queue. Each device that is made of it starts without a failure.
        let dev =
            unsafe { foldwork::interop::opencl::device(foldwork::interop::opencl::queue(&first).unwrap()) }.unwrap();
        let earlier = dev.array(&[1u8]).unwrap();
        arm(nth);
        let outcome = work(&dev);
        if is_armed() != 0 {
            assert!(nth > 1, "the work has no such command");
            return outcome.unwrap();
        }
        let failure = assert_fails(outcome, Driver, "CL_OUT_OF_RESOURCES");
        assert!(failure.to_string().contains("restart"), "{failure}");
        assert_fails(earlier.to_vec(), Driver, "CL_OUT_OF_RESOURCES");
        assert_fails(earlier.eval(), Driver, "CL_OUT_OF_RESOURCES");
        assert_fails(work(&dev), Driver, "CL_OUT_OF_RESOURCES");
    }
}

#[test]
fn a_loop_that_never_waits_holds_few_events_and_loses_no_failure() {
    if !is_child() {
        let test = "a_loop_that_never_waits_holds_few_events_and_loses_no_failure";
        mocked(test, POCL, &[("MOCK_FAIL", "clEnqueueNDRangeKernel")]);
        return;
    }
    // SAFETY: these are the types in `opencl.c`.
    let arm: extern "C" fn(c_int) = unsafe { control(c"mock_arm") };
    // SAFETY: as above.
    let events: extern "C" fn() -> c_int = unsafe { control(c"mock_events") };
    let dev = device::named("opencl").unwrap();
    let count = || {
        let mut counter = dev.array(&[0u32])?;
        for _ in 0..3000 {
            counter = counter.map(|x| x + 1).store()?;
            assert!(events() <= 1024);
        }
        counter.to_vec()
    };
    assert_eq!(count().unwrap(), [3000]);
    assert_eq!(events(), 0);
    arm(10);
    assert_fails(count(), Driver, "CL_OUT_OF_RESOURCES");
}

#[test]
fn a_large_read_on_rusticl_waits_for_its_kernel() {
    if !is_child() {
        // Its own name would be refused. The loop below is short enough for it.
        mocked("a_large_read_on_rusticl_waits_for_its_kernel", RUSTICL, &[("MOCK_NAME", "Rusticl")]);
        return;
    }
    on(&device::named("opencl").unwrap(), |dev| {
        let slowly = |dev: &Device, seed: u32| {
            let scramble = |x: Val<u32>, _| (x ^ (x >> 3)) * 5 + 1;
            dev.full(40_000, seed).map(|x| Seq::<Val<u32>>::range(0, 500).fold(x, scramble)).to_vec()
        };
        for seed in 0..20 {
            assert!(slowly(dev, seed)? == slowly(&device::cpu(), seed)?, "read {seed} is stale");
        }
        Ok(())
    });
}

#[test]
fn llvmpipe_is_refused_since_it_cuts_loops_short() {
    if !is_child() {
        let test = "llvmpipe_is_refused_since_it_cuts_loops_short";
        mocked(test, RUSTICL, &[]);
        mocked(test, POCL, &[("MOCK_NAME", "zink (llvmpipe)"), ("MOCK_GPU", "1")]);
        return;
    }
    let turns = |dev: Device| dev.full([], 100_000u32).map(|end| Seq::range(0, end).fold(0u32, |_, k| k + 1)).get();
    assert_fails(device::named("opencl").and_then(turns), DeviceUnavailable, "stops a kernel's loops");
    assert_eq!(device::all(), [device::cpu()]);
    assert_eq!(device::best().unwrap(), device::cpu());
}

#[test]
fn a_gpu_that_falls_short_is_chosen_only_when_it_is_asked_for() {
    if !is_child() {
        let test = "a_gpu_that_falls_short_is_chosen_only_when_it_is_asked_for";
        for (lack, words) in [("f64", "no f64"), ("subnormals", "flushed"), ("division", "approximate"), ("", "")] {
            let Some(report) = mocked(test, POCL, &[("MOCK_GPU", "1"), ("MOCK_LACKS", lack)]) else { return };
            let lines: Vec<&str> = report.lines().filter(|line| line.contains("foldwork: opencl:0")).collect();
            assert_eq!(lines.len(), usize::from(!lack.is_empty()), "{report}");
            assert!(lines.iter().all(|line| line.contains(words) && line.contains("FOLDWORK_DEVICE")), "{report}");
        }
        return;
    }
    let gpu = device::named("opencl").unwrap();
    let is_sound = std::env::var("MOCK_LACKS").unwrap().is_empty();
    let best = if is_sound { gpu.clone() } else { device::cpu() };
    assert_eq!(device::best().unwrap(), best);
    assert_eq!(Filter::new().best().unwrap(), best);
    assert_eq!(Filter::new().gpu().best().unwrap(), gpu);
    assert_eq!(Filter::new().kind(DeviceKind::OpenCl).best().unwrap(), gpu);
    assert_eq!(device::all(), [device::cpu(), gpu.clone()]);
    assert_eq!(gpu.range(2).to_vec().unwrap(), [0, 1]);
}

#[test]
fn an_nvidia_card_under_another_driver_gets_no_ptx() {
    if !is_child() {
        mocked("an_nvidia_card_under_another_driver_gets_no_ptx", POCL, &[("MOCK_CARD", "1"), ("MOCK_GPU", "1")]);
        return;
    }
    on(&device::named("opencl").unwrap(), |dev| {
        let quotients = dev.array(&[4f32, 0.0])?.map(|x| (8.0 / x).cast::<i32>());
        // This is where a GPU's approximations are compiled without one.
        let rough = dev.array(&[1f32])?.map(|x| fast_math(|| (x.exp().ln() / x.cos() + x.sin()) / (3.0 + x).sqrt()));
        assert!((rough.to_vec()?[0] - (1.0 / 1f32.cos() + 1f32.sin()) / 2.0).abs() < 1e-3);
        quotients.to_vec().map(|found| assert_eq!(found, [2, i32::MAX]))
    });
}

#[test]
fn the_pool_gives_way_where_a_driver_allocates_at_the_first_use() {
    if !is_child() {
        mocked("the_pool_gives_way_where_a_driver_allocates_at_the_first_use", POCL, &[("MOCK_ROOM", "10000000")]);
        return;
    }
    let dev = device::named("opencl").unwrap();
    let last = |len: usize| dev.range(len).map(|i| i + 1).eval()?.get_at(len - 1);
    assert_eq!(last(700_000).unwrap(), 700_000);
    assert!(dev.stats().bytes_idle > 5_000_000);
    assert_eq!(last(900_000).unwrap(), 900_000);
    assert_fails(last(2_000_000), OutOfMemory, "CL_MEM_OBJECT_ALLOCATION_FAILURE");
    assert_eq!(last(9).unwrap(), 9);
}

#[test]
fn a_lost_device_that_refuses_every_release_is_dropped_without_a_panic() {
    if !is_child() {
        let variables = [("MOCK_FAIL", "clEnqueueNDRangeKernel"), ("MOCK_GPU", "1"), ("MOCK_STUCK", "1")];
        mocked("a_lost_device_that_refuses_every_release_is_dropped_without_a_panic", POCL, &variables);
        return;
    }
    // SAFETY: that is its type in `opencl.c`.
    let arm: extern "C" fn(c_int) = unsafe { control(c"mock_arm") };
    let first = device::named("opencl").unwrap();
    assert_eq!(device::best().unwrap(), first);
    // SAFETY: it is a queue.
    let own = unsafe { foldwork::interop::opencl::device(foldwork::interop::opencl::queue(&first).unwrap()) }.unwrap();
    for dev in [own, first] {
        work(&dev).unwrap();
        arm(1);
        assert_fails(work(&dev), Driver, "watchdog");
        dev.release_memory();
    }
    assert_fails(device::named("opencl"), DeviceUnavailable, "restart");
    assert_eq!((device::best().unwrap(), device::all()), (device::cpu(), vec![device::cpu()]));
}
