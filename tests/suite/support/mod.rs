//! What the tests share: the devices, awkward data, and comparison by bits.

mod backends;
mod log;
mod ways;

use std::fmt::Debug;

pub use backends::{cramped, cut_short, devices, devices_of, faulty, imitation, watched};
use foldwork::testing::first_difference;
pub use foldwork::testing::{awkward_vec as awkward, fold as tree_fold, lengths, ordinary_vec as ordinary, prefixes};
use foldwork::{Device, Element, Error, ErrorKind, Result, Seq, Val, assume_associative};
pub use log::Log;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
pub use ways::each_way;

/// Runs `test` on each device.
pub fn each_device(test: impl Fn(&Device) -> Result<()>) {
    devices().iter().for_each(|dev| on(dev, &test));
}

/// The CPU, with counters and caches of its own.
pub fn own_cpu() -> Device {
    Device::new(foldwork::device::cpu().backend().clone())
}

/// A command that runs one test of this binary in a process of its own.
pub fn child(test: &str) -> std::process::Command {
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", test, "--nocapture"]).env_remove("FOLDWORK_DEVICE");
    command
}

/// Whether this process was started by the same test in another.
pub fn is_child() -> bool {
    std::env::var_os("FOLDWORK_TEST_CHILD").is_some()
}

/// All that a process printed.
pub fn printed(output: std::process::Output) -> String {
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

/// Runs `test` on one device. The name shows if it fails.
pub fn on(dev: &Device, test: impl FnOnce(&Device) -> Result<()>) {
    println!("on {dev}");
    test(dev).unwrap_or_else(|error| panic!("{dev} failed: {error:?}"));
}

/// Runs `test` on each device, for the same `cases` seeded values of `strategy`.
pub fn property<S: Strategy>(cases: u32, strategy: S, test: impl Fn(&Device, S::Value) -> Result<()>) {
    property_on(devices(), cases, strategy, test);
}

/// [`property`], and also on the [`cramped`] device.
pub fn property_with_low_limits<S: Strategy>(cases: u32, strategy: S, test: impl Fn(&Device, S::Value) -> Result<()>) {
    property_on(devices().into_iter().chain(cramped()).collect(), cases, strategy, test);
}

/// [`property`] on these devices.
pub fn property_on<S: Strategy>(
    devices: Vec<Device>,
    cases: u32,
    strategy: S,
    test: impl Fn(&Device, S::Value) -> Result<()>,
) {
    for (number, dev) in devices.iter().enumerate() {
        let config = Config {
            cases,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            max_shrink_time: 20_000,
            ..Config::default()
        };
        let outcome = TestRunner::new(config).run(&strategy, |value| Ok(test(dev, value)?));
        outcome.unwrap_or_else(|failure| panic!("on {dev}, device {number} of the list: {failure}"));
    }
}

/// Asserts that the two lists have the same bits. All NaNs count as one value.
#[track_caller]
pub fn assert_same<T: Element + Debug>(got: &[T], want: &[T]) {
    assert_same_for(got, want, |index| index);
}

/// [`assert_same`], showing `input` of the first position that differs.
#[track_caller]
pub fn assert_same_for<T: Element + Debug, I: Debug>(got: &[T], want: &[T], input: impl Fn(usize) -> I) {
    assert_eq!(got.len(), want.len(), "the lengths differ");
    if let Some(k) = first_difference(got, want) {
        panic!("they differ at {:?}:\n got {:?}\nwant {:?}", input(k), got[k], want[k]);
    }
}

/// Asserts that `result` is an error of this `kind` that says `words`, and returns it.
#[track_caller]
pub fn assert_fails<T: Debug>(result: Result<T>, kind: ErrorKind, words: &str) -> Error {
    let error = result.expect_err("it should fail");
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().contains(words), "`{words}` is missing from: {error}");
    error
}

/// [`assert_fails`], and that the error names the line of this call, which must therefore hold the mistake.
#[track_caller]
pub fn assert_fails_here<T: Debug>(result: Result<T>, kind: ErrorKind, words: &str) {
    let (error, here) = (assert_fails(result, kind, words), std::panic::Location::caller());
    assert_eq!(error.location().map(|at| (at.file(), at.line())), Some((here.file(), here.line())), "{error}");
}

/// An operator that remembers every bracket, so that any other grouping or order gives another hash.
pub fn hash(a: u64, b: u64) -> u64 {
    (a ^ (a >> 7)).wrapping_mul(31).wrapping_add(b.wrapping_mul(0x9e37_79b9))
}

/// [`hash`] inside a closure.
pub fn traced_hash(a: Val<u64>, b: Val<u64>) -> Val<u64> {
    assume_associative(|a: Val<u64>, b: Val<u64>| (a ^ (a >> 7)) * 31 + b * 0x9e37_79b9)(a, b)
}

/// One section of what `tools/solver_reference.py` prints.
pub fn solver_reference(section: &str) -> Vec<serde_json::Value> {
    let all: serde_json::Value = serde_json::from_str(include_str!("../../data/solver_reference.json")).unwrap();
    all[section].as_array().unwrap().clone()
}

/// Each index of `shape`, in row-major order.
pub fn indices<const R: usize>(shape: [usize; R]) -> impl Iterator<Item = [usize; R]> {
    let index = move |flat: usize| std::array::from_fn(|k| flat / shape[k + 1..].iter().product::<usize>() % shape[k]);
    (0..shape.iter().product()).map(index)
}

/// The row-major position of `index`.
pub fn flat<const R: usize>(index: [usize; R], shape: [usize; R]) -> usize {
    index.into_iter().zip(shape).fold(0, |outer, (i, len)| outer * len + i)
}

/// Far too costly to compute twice.
pub fn costly(x: Val<f32>) -> Val<f32> {
    Seq::<Val<u32>>::range(0, 50).fold(x, |x: Val<f32>, _| x.mul_add(0.5, 1.0).sqrt())
}

/// The most bytes that `work` has in use at once, beyond those in use before, on a device that has done little else.
pub fn peak_bytes<R>(dev: &Device, work: impl FnOnce() -> Result<R>) -> Result<u64> {
    let before = dev.stats().bytes_in_use;
    work().map(|_| dev.stats().peak_bytes_in_use - before)
}

/// How many passes `work` runs on `dev`.
pub fn passes<R>(dev: &Device, work: impl FnOnce() -> Result<R>) -> Result<u64> {
    let before = dev.stats().passes;
    work().map(|_| dev.stats().passes - before)
}

/// An emulated CUDA device. Its memory and abilities are the same on every machine.
pub fn emulated() -> Device {
    Device::new(std::sync::Arc::new(foldwork_gpu::Emulator::new(foldwork_cuda::TARGET, 0)))
}

/// An emulated CUDA device that also builds each kernel for sm_90, where there is NVRTC.
pub fn emulated_and_built(seed: u64) -> Device {
    let emulator = foldwork_gpu::Emulator::new(foldwork_cuda::TARGET, seed);
    Device::new(std::sync::Arc::new(match foldwork_cuda::Compiler::new(90) {
        Ok(compiler) => emulator.compiling(move |source| compiler.compile(source).map(drop)),
        Err(_) => emulator,
    }))
}

/// The CUDA C of all the kernels that `work` runs.
pub fn cuda_sources<R>(work: impl FnOnce(&Device) -> Result<R>) -> String {
    let (sender, sources) = std::sync::mpsc::channel();
    let keep = move |source: &str| sender.send(source.to_string()).map_err(foldwork::Error::invalid_argument);
    work(&Device::new(std::sync::Arc::new(foldwork_gpu::Emulator::new(foldwork_cuda::TARGET, 0).compiling(keep))))
        .unwrap();
    sources.try_iter().collect()
}

/// Runs `test` on the devices that compile quickly, for sweeps over many shapes: the CPU, any GPU, and an emulated one.
pub fn each_quick_device(test: impl Fn(&Device) -> Result<()>) {
    let gpus = devices().into_iter().filter(Device::is_gpu);
    [Device::new(std::sync::Arc::new(foldwork_cpu::Cpu::default())), emulated()]
        .into_iter()
        .chain(gpus)
        .for_each(|dev| on(&dev, &test));
}

/// The sum of `terms`, rounded once to a float with this `precision` and `least` exponent of a last place. It adds a bit at
/// a time, so that it shares little with Foldwork's way.
pub fn exact_sum(terms: &[f64], precision: usize, least: i32) -> f64 {
    const BITS: usize = 2200;
    if let [only] = terms {
        return only + 0.0;
    }
    if terms.iter().any(|term| !term.is_finite()) {
        return terms.iter().filter(|term| !term.is_finite()).sum();
    }
    let binary = |sign: f64| {
        let mut digits = vec![0i64; BITS];
        for term in terms.iter().map(|term| sign * term) {
            let (exponent, fraction) = ((term.to_bits() >> 52 & 0x7ff) as usize, term.to_bits() & ((1 << 52) - 1));
            let significand = fraction | u64::from(exponent > 0) << 52;
            (0..53)
                .filter(|bit| significand >> bit & 1 == 1)
                .for_each(|bit| digits[exponent.max(1) - 1 + bit] += term.signum() as i64);
        }
        (1..BITS).for_each(|bit| {
            (digits[bit - 1], digits[bit]) = (digits[bit - 1] & 1, digits[bit] + (digits[bit - 1] >> 1))
        });
        digits
    };
    let sign = if binary(1.0)[BITS - 1] < 0 { -1.0 } else { 1.0 };
    let digits = binary(sign);
    let Some(top) = digits.iter().rposition(|&digit| digit == 1) else { return 0.0 };
    let last = (top + 1).saturating_sub(precision).max((least + 1074) as usize);
    let kept = digits[last..=top].iter().rev().fold(0, |kept, digit| 2 * kept + digit);
    let rounds_up = last > 0 && digits[last - 1] == 1 && (kept % 2 == 1 || digits[..last - 1].contains(&1));
    (0..last).fold(sign * f64::from_bits((kept + i64::from(rounds_up)) as u64), |sum, _| sum * 2.0)
}
