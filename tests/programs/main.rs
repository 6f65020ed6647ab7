//! Random programs: whole pipelines of random closures, held to plain sequential Rust bit for bit.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `FOLDWORK_TEST_PROGRAMS` | How many programs each test runs |
//! | `FOLDWORK_TEST_SEED` | Which ones |
//! | `FOLDWORK_TEST_THREADS` | How many threads run them |

mod choices;
mod closure;
mod few_lanes;
#[cfg(feature = "jit")]
mod jit;
mod laws;
mod operations;
mod program;
mod slopes;
mod step;
#[allow(dead_code, unused_imports, reason = "it also serves the main suite")]
#[path = "../suite/support/mod.rs"]
mod support;
mod table;

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use foldwork::{Device, DeviceKind};
use program::{Program, Verdict};
use proptest::prelude::{Strategy, TestCaseError};
use proptest::test_runner::{Config, RngSeed, TestRunner};
use rayon::ThreadPoolBuilder;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name)
        .map_or(default, |value| value.parse().unwrap_or_else(|_| panic!("{name} must be a whole number")))
}

/// Has each thread put its share of the programs to a check that `checker` makes for it. A failure is shrunk.
fn search<C: Fn(&Program) -> Result<(), String>>(name: &str, default: u64, checker: impl Fn() -> C + Sync) {
    search_among(|| choices::lists().prop_map(|lists| Program::new(&lists, false)), name, default, checker);
}

fn search_among<S: Strategy<Value = Program>, C: Fn(&Program) -> Result<(), String>>(
    programs: impl Fn() -> S + Sync,
    name: &str,
    default: u64,
    checker: impl Fn() -> C + Sync,
) {
    let (count, threads) = (setting("FOLDWORK_TEST_PROGRAMS", default), setting("FOLDWORK_TEST_THREADS", 1));
    let verdicts = Mutex::new(Vec::new());
    let share = |thread: u64| {
        let config = Config {
            cases: ((count + thread) / threads) as u32,
            rng_seed: RngSeed::Fixed(setting("FOLDWORK_TEST_SEED", 1) << 16 | thread),
            failure_persistence: None,
            max_shrink_time: setting("PROPTEST_MAX_SHRINK_TIME", 60_000) as u32,
            max_shrink_iters: 100_000,
            ..Config::default()
        };
        let check = checker();
        let outcome = TestRunner::new(config).run(&programs(), |program| {
            verdicts.lock().unwrap().push(program.verdict);
            check(&program).map_err(TestCaseError::fail)
        });
        outcome.unwrap_or_else(|failure| panic!("{failure}"));
    };
    std::thread::scope(|scope| (0..threads).for_each(|thread| drop(scope.spawn(move || share(thread)))));
    let verdicts = verdicts.into_inner().unwrap();
    let [values, faults, unknown] =
        [Verdict::Values, Verdict::Fault, Verdict::Unknown].map(|kind| verdicts.iter().filter(|&&v| v == kind).count());
    println!(
        "{name}: {values} programs gave the same bits, {faults} reported their faults, and {unknown} were left out"
    );
}

fn fused_and_unfused(dev: &Device) -> impl Fn(&Program) -> Result<(), String> {
    move |program| program.check(dev, true).and_then(|()| program.check(dev, false))
}

#[test]
fn on_the_cpu_with_any_threads_and_instructions() {
    search("cpu", 1500, || {
        let devices: Vec<Device> =
            foldwork_cpu::Cpu::variants().map(|cpu| Device::new(std::sync::Arc::new(cpu))).collect();
        let pools = [1, 2, 7].map(|threads| ThreadPoolBuilder::new().num_threads(threads).build().unwrap());
        move |program: &Program| {
            pools.iter().zip(devices.iter().cycle().skip(program.steps.len())).try_for_each(|(pool, dev)| {
                pool.install(|| fused_and_unfused(dev)(program))
                    .map_err(|flaw| format!("with {} threads, {flaw}", pool.current_num_threads()))
            })
        }
    });
}

#[test]
fn on_cuda() {
    // Without a GPU, this is the device that builds each kernel for one.
    let builds = |dev: &Device| dev.kind() == DeviceKind::Cuda || dev.to_string().contains("sm_90");
    support::devices()
        .into_iter()
        .filter(builds)
        .for_each(|dev| search(&dev.to_string(), 10, || fused_and_unfused(&dev)));
}

#[test]
fn on_opencl() {
    support::devices_of(DeviceKind::OpenCl).for_each(|dev| search(&dev.to_string(), 10, || fused_and_unfused(&dev)));
}

#[test]
fn on_emulated_cuda() {
    let dev =
        Device::new(Arc::new(foldwork_gpu::Emulator::new(foldwork_cuda::TARGET, setting("FOLDWORK_TEST_SEED", 1))));
    search(&dev.to_string(), 10, || fused_and_unfused(&dev));
}

#[test]
fn within_low_limits() {
    let is_too_wide = |flaw: &String| flaw.contains("too wide for this operation");
    for dev in support::cramped().into_iter().chain(support::cut_short()) {
        let check = |program: &Program| {
            program.check(&dev, true).or_else(|flaw| if is_too_wide(&flaw) { Ok(()) } else { Err(flaw) })
        };
        search(&format!("a cramped {}", dev.name()), 4, || check);
    }
}

#[test]
fn under_a_watchdog() {
    support::watched()
        .iter()
        .for_each(|dev| search(&format!("a watched {}", dev.name()), 6, || fused_and_unfused(dev)));
}

#[test]
fn loops_run_in_every_way() {
    let (cpu, emulated) = (Device::new(Arc::new(foldwork_cpu::Cpu::default())), support::emulated());
    let others = support::devices().into_iter().filter(|dev| dev.kind() != DeviceKind::Cpu).map(|dev| (dev, 6));
    for (dev, count) in [(cpu, 300), (emulated, 12)].into_iter().chain(others) {
        let programs = || choices::lists_with_a_loop().prop_map(|lists| Program::new(&lists, true));
        search_among(programs, &format!("loops on {dev}"), count, || {
            let ways = support::each_way(&dev);
            move |program: &Program| ways.iter().try_for_each(|dev| program.check(dev, true))
        });
    }
}

#[test]
fn derivatives_agree_between_modes_and_devices() {
    let others =
        support::devices().into_iter().filter(|dev| dev.kind() != DeviceKind::Cpu || dev.to_string().contains("sm_90"));
    let (cpu, held) = (&foldwork::device::cpu(), &AtomicUsize::new(0));
    for (dev, count) in [(None, 300)].into_iter().chain(others.map(|dev| (Some(dev), 2))) {
        let name = format!("derivatives on {}", dev.as_ref().unwrap_or(cpu));
        let programs = || choices::lists().prop_map(|lists| Program::of_floats(&lists));
        let check = |program: &Program| {
            program.check_slopes(cpu, dev.as_ref()).map(|is_held| _ = held.fetch_add(is_held.into(), Relaxed))
        };
        search_among(programs, &name, count, || check);
    }
    println!("{held:?} had slopes by which to compare the modes");
    assert!(held.load(Relaxed) > 0);
}
