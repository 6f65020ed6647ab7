//! The CPU's machine code.

use std::sync::Arc;

use foldwork::prelude::*;
use foldwork_cpu::{Cpu, Jit};

use crate::few_lanes::check_each_operation;
use crate::support::{Log, child, is_child, printed};
use crate::{fused_and_unfused, search};

fn device(cpu: Cpu, jit: Jit) -> Device {
    Device::new(Arc::new(cpu.with_jit(jit)))
}

#[test]
fn each_operation() {
    Cpu::variants().for_each(|cpu| check_each_operation(&device(cpu, Jit::Always), 1, 500));
}

#[test]
fn random_programs() {
    let dev = device(Cpu::default(), Jit::Always);
    search("jit", 400, || fused_and_unfused(&dev));
}

/// The end of one orbit of the logistic map, by way of the approximate root that `fast_math` allows.
fn orbit(dev: &Device, rounds: u32) -> f32 {
    let next = |x: Val<f32>, _| 3.9 * (x * x / (x * x).sqrt()) * (1.0 - x);
    fast_math(|| dev.full(1, 0.3f32).map(|x| Seq::<Val<u32>>::range(0, rounds).fold(x, next))).get_at(0).unwrap()
}

/// Runs a `test` that changes its whole process in one of its own.
fn in_a_child(test: &str) {
    let report = printed(child(test).env("FOLDWORK_TEST_CHILD", "1").output().unwrap());
    assert!(report.contains("1 passed"), "{report}");
}

#[test]
fn only_a_long_run_is_compiled() {
    if !is_child() {
        return in_a_child("jit::only_a_long_run_is_compiled");
    }
    let log = Log::default();
    tracing::subscriber::set_global_default(log.clone()).unwrap();
    let compiles = || log.lines().iter().filter(|line| line.contains("machine code")).count();
    let [dev, tape] = [Jit::WhenItPays, Jit::Never].map(|jit| device(Cpu::default(), jit));
    assert_eq!((orbit(&dev, 10), compiles()), (orbit(&tape, 10), 0));
    assert_eq!((orbit(&dev, 3_000_000), compiles()), (orbit(&tape, 3_000_000), 1));
    assert!(dev.to_string().ends_with(", jit)") && orbit(&tape, 3_000_000).is_finite(), "{dev}");
}

#[cfg(target_os = "linux")]
#[test]
fn without_executable_memory_the_tape_runs() {
    if !is_child() {
        return in_a_child("jit::without_executable_memory_the_tape_runs");
    }
    let want = orbit(&device(Cpu::default(), Jit::Always), 3_000_000);
    // SAFETY: it only forbids this process to make memory executable from now on.
    let status = unsafe {
        libc::prctl(libc::PR_SET_MDWE, libc::c_ulong::from(libc::PR_MDWE_REFUSE_EXEC_GAIN), 0usize, 0usize, 0usize)
    };
    if status != 0 {
        return println!("skipped: Linux before 6.3 cannot forbid executable memory");
    }
    let dev = foldwork::device::cpu();
    assert!(dev.to_string().contains("no jit"), "{dev}");
    assert_eq!(orbit(&dev, 3_000_000), want);
}
