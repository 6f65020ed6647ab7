//! Each call of a driver is made to fail in turn. Each failure is an error, nothing leaks, and the device goes on.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use foldwork::prelude::*;
use foldwork::{Error, ErrorKind, Result};
use foldwork_core::internal::{Description, Span};
use foldwork_gpu::{DiskCache, Driver, Gpu, Target};

use crate::support::assert_fails;

#[derive(Default)]
struct Plan {
    /// The name of the calls that fail, and how many of them succeed first.
    failing: Option<(&'static str, usize)>,
    has_failed: bool,
}

#[derive(Default)]
struct Control {
    plan: Mutex<Plan>,
    /// The bytes allocated, and the most that may be.
    bytes: AtomicUsize,
    room: AtomicUsize,
}

struct Failing<D>(Arc<D>, Arc<Control>);

struct Counted<M>(M, usize, Arc<Control>);

impl<M> Drop for Counted<M> {
    fn drop(&mut self) {
        self.2.bytes.fetch_sub(self.1, SeqCst);
    }
}

impl<D> Failing<D> {
    fn call(&self, name: &'static str) -> Result<&D> {
        let plan = &mut *self.1.plan.lock().unwrap();
        match plan.failing.as_mut().filter(|(failing, _)| *failing == name) {
            Some((_, 0)) => {
                plan.has_failed = true;
                return Err(Error::new(ErrorKind::Driver, format!("injected into {name}")));
            }
            Some((_, left)) => *left -= 1,
            None => {}
        }
        Ok(&self.0)
    }
}

fn inner<'a, M>(spans: &[Span<'a, Counted<M>>]) -> Vec<Span<'a, M>> {
    spans.iter().map(|span| Span { memory: &span.memory.0, offset: span.offset, bytes: span.bytes }).collect()
}

impl<D: Driver> Driver for Failing<D> {
    type Memory = Counted<D::Memory>;
    type Stage = D::Stage;
    type Module = D::Module;
    type Function = D::Function;

    fn description(&self) -> &Description {
        self.0.description()
    }

    fn target(&self) -> Target {
        self.0.target()
    }

    fn toolchain(&self) -> String {
        self.0.toolchain()
    }

    fn allocate(&self, bytes: usize) -> Result<Self::Memory> {
        if self.1.bytes.load(SeqCst) + bytes > self.1.room.load(SeqCst) {
            return Err(Error::new(ErrorKind::OutOfMemory, "another process has the rest"));
        }
        let memory = self.call("allocate")?.allocate(bytes)?;
        self.1.bytes.fetch_add(bytes, SeqCst);
        Ok(Counted(memory, bytes, self.1.clone()))
    }

    fn upload(&self, to: &Self::Memory, bytes: &[u8]) -> Result<()> {
        self.call("upload")?.upload(&to.0, bytes)
    }

    fn fill(&self, memory: &Self::Memory, words: std::ops::Range<usize>, value: u32) -> Result<()> {
        self.call("clear")?.fill(&memory.0, words, value)
    }

    fn download(&self, from: &Self::Memory, offset: usize, bytes: &mut [u8]) -> Result<()> {
        self.call("download")?.download(&from.0, offset, bytes)
    }

    fn stage(&self, bytes: usize) -> Result<D::Stage> {
        self.call("stage")?.stage(bytes)
    }

    fn send(&self, stage: &mut D::Stage, to: &[Span<Self::Memory>]) -> Result<()> {
        self.call("send")?.send(stage, &inner(to))
    }

    fn receive(&self, stage: &mut D::Stage, from: &[Span<Self::Memory>]) -> Result<()> {
        self.call("receive")?.receive(stage, &inner(from))
    }

    fn copy(&self, from: (&Self::Memory, usize), to: (&Self::Memory, usize), bytes: usize) -> Result<()> {
        self.call("copy")?.copy((&from.0.0, from.1), (&to.0.0, to.1), bytes)
    }

    fn compile(&self, source: &str, wants_image: bool) -> Result<(D::Module, Option<Vec<u8>>)> {
        self.call("compile")?.compile(source, wants_image)
    }

    unsafe fn load(&self, image: &[u8]) -> Result<D::Module> {
        // SAFETY: the contract is the same.
        unsafe { self.call("load")?.load(image) }
    }

    fn function(&self, module: &D::Module, name: &str) -> Result<(D::Function, u32)> {
        self.call("function")?.function(module, name)
    }

    unsafe fn launch(
        &self,
        f: &D::Function,
        groups: u64,
        threads: u32,
        buffers: &[&Self::Memory],
        words: &[u64],
    ) -> Result<()> {
        let buffers: Vec<_> = buffers.iter().map(|buffer| &buffer.0).collect();
        // SAFETY: the contract is the same.
        unsafe { self.call("launch")?.launch(f, groups, threads, &buffers, words) }
    }

    fn wait(&self) -> Result<()> {
        self.call("wait")?.wait()
    }
}

/// The first device of each driver, under a control, and with a disk cache if there is a folder.
fn controlled(folder: Option<&Path>) -> Vec<(Device, Arc<Control>)> {
    fn wrap<D: Driver>(gpu: Gpu<D>, folder: Option<&Path>) -> (Device, Arc<Control>) {
        let control = Arc::new(Control { room: usize::MAX.into(), ..Control::default() });
        let mut gpu = Gpu::new(Failing(gpu.driver, control.clone()));
        gpu.cache = folder.map(|folder| DiskCache { folder: folder.join("cache"), max_bytes: 1 << 24 });
        (Device::new(Arc::new(gpu)), control)
    }
    let cuda = (foldwork_cuda::count().unwrap_or(0) > 0).then(|| wrap(foldwork_cuda::open(0).unwrap(), folder));
    cuda.into_iter().chain(foldwork_opencl::find().first().map(|found| wrap(found.open(0).unwrap(), folder))).collect()
}

/// Work that makes every kind of call.
fn work(kept: &Array<u32>, lazy: &Array<u32>) -> Result<()> {
    let (dev, n) = (kept.device(), 40_000);
    let sums = dev.array(&vec![(1u32, 0u8); n])?.map(|(x, _)| x).scan(0, add);
    assert!(sums.map(|x| x + kept.at((x % 3).cast::<usize>())).to_vec()?[n - 1] == n as u32 + 6);
    assert_eq!(kept.clone().with_slice(..1, dev.array(&[9])?).eval()?.to_vec()?, [9, 6, 7]);
    assert_eq!(lazy.filter(|x| x.gt(10)).to_vec()?, [12, 14]);
    dev.chunked(&[1u32; 3]).chunk_len(2).to_vec().map(|ones| assert_eq!(ones, [1; 3]))
}

#[test]
fn a_failure_of_any_call_is_an_error_and_loses_nothing() {
    for (dev, control) in controlled(None) {
        let kept = dev.array(&[5, 6, 7]).unwrap();
        // Returns whether the call of this number was reached.
        let fail = |name, number: usize| {
            let (lazy, plan) = (&kept * 2, || control.plan.lock().unwrap());
            *plan() = Plan { failing: Some((name, number)), has_failed: false };
            let result = work(&kept, &lazy);
            plan().failing = None;
            match plan().has_failed {
                true => _ = assert_fails(result, ErrorKind::Driver, "injected"),
                false => result.unwrap(),
            }
            assert_eq!((kept.to_vec().unwrap(), lazy.to_vec().unwrap()), (vec![5, 6, 7], vec![10, 12, 14]));
            drop(lazy);
            dev.release_memory();
            assert_eq!((dev.stats().bytes_in_use, control.bytes.load(SeqCst)), (12, 512));
            plan().has_failed
        };
        assert!(fail("stage", 0) && fail("function", 0) && fail("compile", 0));
        // What has compiled is kept, so each round fails at the next kernel but one.
        while fail("compile", 1) {}
        for name in ["allocate", "clear", "copy", "download", "launch", "receive", "send", "upload", "wait"] {
            let calls = (0..).take_while(|&number| fail(name, number)).count();
            println!("{dev}: {calls} calls of {name}");
            assert!(calls > 0);
        }
    }
}

#[test]
fn the_pool_gives_way_when_the_driver_runs_out() {
    for (dev, control) in controlled(None) {
        control.room.store(1 << 20, SeqCst);
        drop(dev.full(600 << 10, 1u8).eval().unwrap());
        let held = dev.full(700 << 10, 1u8).eval().unwrap();
        assert_fails(dev.full(600 << 10, 1u8).eval(), ErrorKind::OutOfMemory, "another process has the rest");
        assert_eq!(held.to_vec().unwrap(), vec![1; 700 << 10]);
    }
}

#[test]
fn an_entry_of_the_disk_cache_that_fails_to_load_costs_a_compile() {
    let folder = tempfile::tempdir().unwrap();
    for (first, control) in controlled(Some(folder.path())) {
        let compiles = |failing| {
            *control.plan.lock().unwrap() = Plan { failing, has_failed: false };
            let dev = Device::new(first.backend().clone());
            assert_eq!(dev.range(3).to_vec().unwrap(), [0, 1, 2]);
            dev.stats().compiles
        };
        assert_eq!([None, None, Some(("load", 0))].map(compiles), [1, 0, 1]);
    }
}
