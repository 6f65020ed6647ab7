//! The devices under test.
//!
//! The last release's tests are built with this file too, so its public functions must go on serving them.

use std::io::Write;
use std::sync::{Arc, LazyLock};

use foldwork::{Device, Result};
use foldwork_core::internal::{Backend, Compiled, Description, HostBytes, Kernel, Memory, Span};
use foldwork_cpu::Cpu;
use foldwork_cuda::Compiler;

/// The CPU under another description. With a compiler, it also builds each kernel as CUDA.
struct Imitation {
    cpu: Cpu,
    description: Description,
    compiler: Option<Compiler>,
    /// The bits that it turns over in the first byte of each large read.
    flips: u8,
}

impl Backend for Imitation {
    fn description(&self) -> &Description {
        &self.description
    }

    fn allocate(&self, bytes: usize) -> Result<Box<Memory>> {
        self.cpu.allocate(bytes)
    }

    fn upload(&self, to: &Memory, bytes: &[u8]) -> Result<()> {
        self.cpu.upload(to, bytes)
    }

    fn clear(&self, memory: &Memory, words: usize) -> Result<()> {
        self.cpu.clear(memory, words)
    }

    fn copy(&self, from: &Memory, to: &Memory, bytes: usize) -> Result<()> {
        self.cpu.copy(from, to, bytes)
    }

    fn download(&self, from: &Memory, offset: usize, bytes: &mut [u8]) -> Result<()> {
        self.cpu.download(from, offset, bytes)?;
        bytes[0] ^= if bytes.len() > 999 { self.flips } else { 0 };
        Ok(())
    }

    fn send(&self, to: &[Span], fill: &mut dyn FnMut(&mut [&mut [u8]])) -> Result<()> {
        self.cpu.send(to, fill)
    }

    fn receive(&self, from: &[Span], drain: &mut dyn FnMut(&[&[u8]])) -> Result<()> {
        self.cpu.receive(from, drain)
    }

    fn adopter(&self) -> Option<fn(Box<dyn HostBytes>) -> Box<Memory>> {
        self.cpu.adopter()
    }

    fn compile(&self, kernel: &Kernel) -> Result<Compiled> {
        if let Some(compiler) = &self.compiler {
            let source = foldwork_gpu::source(kernel, &foldwork_cuda::TARGET)?;
            if compiler.compile_units(&source)?.is_empty() {
                compiler.compile(&source)?;
            }
        }
        self.cpu.compile(kernel)
    }

    fn wait(&self) -> Result<()> {
        self.cpu.wait()
    }
}

/// The CPU, claiming to be what `alter` makes of its description.
pub fn imitation(alter: impl FnOnce(&mut Description)) -> Device {
    let cpu = Cpu::default();
    let mut description = cpu.description().clone();
    alter(&mut description);
    Device::new(Arc::new(Imitation { cpu, description, compiler: None, flips: 0 }))
}

/// The CPU under the name of some `hardware`, with a wrong bit in what is read from it.
#[allow(dead_code, reason = "the last release's tests have no use for it")]
pub fn faulty(hardware: &str) -> Device {
    let cpu = Cpu::default();
    let description = Description { hardware: hardware.into(), ..cpu.description().clone() };
    Device::new(Arc::new(Imitation { cpu, description, compiler: None, flips: 1 }))
}

/// The first OpenCL device, if there is one, with the limits of a very small one.
pub fn cramped() -> Option<Device> {
    let mut gpu = foldwork_opencl::find().first()?.open(0).unwrap();
    gpu.target = foldwork_gpu::Target {
        max_threads: 8,
        max_groups: 50,
        shared_bytes: 9000,
        max_args: 6,
        longest_function: 240,
        ..gpu.target
    };
    Some(Device::new(Arc::new(gpu)))
}

/// The first CUDA device, if there is one, which cuts all but the shortest kernels into units and links them.
pub fn cut_short() -> Option<Device> {
    let mut gpu = (0..foldwork_cuda::count().unwrap_or(0)).flat_map(foldwork_cuda::open).next()?;
    gpu.target.longest_function = 240;
    Some(Device::new(Arc::new(gpu)))
}

/// The first CUDA device and the first OpenCL one, with a watchdog so strict that every launch is the smallest that it may be.
#[allow(dead_code, reason = "the last release's tests have no use for it")]
pub fn watched() -> Vec<Device> {
    fn strict<D: foldwork_gpu::Driver>(mut gpu: foldwork_gpu::Gpu<D>) -> Device {
        (gpu.target.watchdog, gpu.target.units) = (Some(std::time::Duration::from_nanos(8)), 3);
        Device::new(Arc::new(gpu))
    }
    let cuda = (0..foldwork_cuda::count().unwrap_or(0)).flat_map(foldwork_cuda::open).next().map(strict);
    cuda.into_iter().chain(foldwork_opencl::find().first().map(|found| strict(found.open(0).unwrap()))).collect()
}

static BACKENDS: LazyLock<Vec<Arc<dyn Backend>>> = LazyLock::new(|| {
    // These have no disk cache, so what a test compiles never depends on earlier runs.
    let cuda = (0..foldwork_cuda::count().unwrap_or(0)).flat_map(foldwork_cuda::open).map(|gpu| Arc::new(gpu) as _);
    let opencl = (0..).zip(foldwork_opencl::find()).flat_map(|(k, found)| found.open(k)).map(|gpu| Arc::new(gpu) as _);
    let found: Vec<Device> = cuda.chain(opencl).map(Device::new).collect();
    let has = |kind: &str| found.iter().any(|dev| dev.name().starts_with(kind));
    let mut backends: Vec<Arc<dyn Backend>> = Cpu::variants().map(|cpu| Arc::new(cpu) as _).collect();
    // Beside a GPU, OpenCL on the CPU would only make the run long.
    let has_opencl_gpu = found.iter().any(|dev| dev.name().starts_with("opencl") && dev.is_gpu());
    backends.extend(found.iter().filter(|dev| dev.is_gpu() || !has_opencl_gpu).map(|dev| dev.backend().clone()));
    let compiler = Compiler::new(90).ok();
    let kinds = [("opencl", has("opencl")), ("cuda", has("cuda")), ("nvrtc", compiler.is_some())];
    if compiler.is_some() && !has("cuda") {
        let cpu = Cpu::default();
        let description =
            Description { hardware: "each kernel also built for sm_90".into(), ..cpu.description().clone() };
        backends[0] = Arc::new(Imitation { cpu, description, compiler, flips: 0 });
    }

    let absent: Vec<&str> = kinds.iter().filter(|(_, present)| !present).map(|&(kind, _)| kind).collect();
    let covered: Vec<String> = backends.iter().map(|backend| Device::new(backend.clone()).to_string()).collect();
    // The test harness would swallow `eprintln`.
    let report = format!("\ndevices covered: {}; absent and skipped: {absent:?}\n", covered.join(", "));
    std::io::stderr().write_all(report.as_bytes()).unwrap();
    for kind in std::env::var("FOLDWORK_TEST_REQUIRE")
        .unwrap_or_default()
        .split_terminator(',')
        .filter(|&kind| !["oclgrind", "mock", "cantera"].contains(&kind))
    {
        assert!(kinds.contains(&(kind, true)), "FOLDWORK_TEST_REQUIRE asks for {kind}, which is absent");
    }
    backends
});

/// Those of [`devices`] that have this kind of driver.
pub fn devices_of(kind: foldwork::DeviceKind) -> impl Iterator<Item = Device> {
    devices().into_iter().filter(move |dev| dev.kind() == kind)
}

/// The CPU in each instruction set that it has, and each CUDA and OpenCL device, with counters and caches of their
/// own. Where there is NVRTC but no CUDA device, the first also builds each kernel for sm_90.
///
/// `FOLDWORK_TEST_REQUIRE` lists kinds whose absence is a failure: `opencl`, `cuda`, `nvrtc`.
pub fn devices() -> Vec<Device> {
    BACKENDS.iter().cloned().map(Device::new).collect()
}
