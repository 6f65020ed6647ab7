//! A GPU in software, for tests. It interprets the kernel IR, so a machine without a GPU runs what only CUDA takes.
//!
//! It takes the freedoms that hardware has, in an order drawn from a seed: groups start in any order unless they wait for
//! each other, several run at once, warps drift apart between barriers, and new memory holds garbage. It reports what
//! hardware would let pass: an access that is out of bounds or misaligned, a barrier or a shuffle that some threads miss,
//! and a wait that never ends. It does not run the printed code, and `fast_math` stays exact.

mod code;
mod memory;
mod schedule;
mod thread;

use std::sync::Arc;

use code::Code;
use foldwork_core::internal::ir::Ty;
use foldwork_core::internal::{
    Backend, Buffer, Compiled, Description, Kernel, Launch, Leg, Memory, Program, Span, Steps, Teams, TileShape,
    Unfused,
};
use foldwork_core::{DeviceKind, Error, ErrorKind, Result};
use memory::Bytes;
use parking_lot::Mutex;

use crate::program::Arguments;
use crate::scratch::Batches;
use crate::skeleton::{self, Host, HostCode, Skeleton};
use crate::{Dialect, Target, printer};

/// The back end of an emulated device.
pub struct Emulator {
    description: Description,
    target: Target,
    chance: Arc<Mutex<fastrand::Rng>>,
    compiler: Option<Box<Compiler>>,
}

type Compiler = dyn Fn(&str) -> Result<()> + Send + Sync;

impl Emulator {
    pub fn new(target: Target, seed: u64) -> Self {
        let description = Description {
            name: "emulator".into(),
            hardware: format!("{:?} with {} threads in a group, seed {seed}", target.dialect, target.max_threads),
            kind: if target.dialect == Dialect::Cuda { DeviceKind::Cuda } else { DeviceKind::OpenCl },
            is_gpu: true,
            has_f64: true,
            memory: 1 << 32,
            largest_buffer: 1 << 32,
        };
        Self { description, target, chance: Arc::new(Mutex::new(fastrand::Rng::with_seed(seed))), compiler: None }
    }

    /// The same, but it also prints each kernel, and fails unless `compiler` accepts the source.
    pub fn compiling(self, compiler: impl Fn(&str) -> Result<()> + Send + Sync + 'static) -> Self {
        Self { compiler: Some(Box::new(compiler)), ..self }
    }
}

fn bytes_of(memory: &Memory) -> &Bytes {
    memory.downcast_ref().expect("a pipeline has buffers of one device")
}

fn contents(span: &Span) -> Vec<u8> {
    let mut bytes = vec![0; span.bytes];
    bytes_of(span.memory).read(span.offset, &mut bytes);
    bytes
}

impl Backend for Emulator {
    fn description(&self) -> &Description {
        &self.description
    }

    fn allocate(&self, bytes: usize) -> Result<Box<Memory>> {
        Ok(Box::new(Bytes::garbage(bytes, &mut self.chance.lock())))
    }

    fn upload(&self, to: &Memory, bytes: &[u8]) -> Result<()> {
        bytes_of(to).write(0, bytes);
        Ok(())
    }

    fn clear(&self, memory: &Memory, words: usize) -> Result<()> {
        self.upload(memory, &vec![0; 4 * words])
    }

    fn copy(&self, from: &Memory, to: &Memory, bytes: usize) -> Result<()> {
        self.upload(to, &contents(&Span { memory: from, offset: 0, bytes }))
    }

    fn download(&self, from: &Memory, offset: usize, bytes: &mut [u8]) -> Result<()> {
        bytes_of(from).read(offset, bytes);
        Ok(())
    }

    fn send(&self, to: &[Span], fill: &mut dyn FnMut(&mut [&mut [u8]])) -> Result<()> {
        let mut staged: Vec<Vec<u8>> = to.iter().map(|span| vec![0; span.bytes]).collect();
        fill(&mut staged.iter_mut().map(Vec::as_mut_slice).collect::<Vec<_>>());
        to.iter().zip(staged).for_each(|(span, bytes)| bytes_of(span.memory).write(span.offset, &bytes));
        Ok(())
    }

    fn receive(&self, from: &[Span], drain: &mut dyn FnMut(&[&[u8]])) -> Result<()> {
        let staged: Vec<Vec<u8>> = from.iter().map(contents).collect();
        drain(&staged.iter().map(Vec::as_slice).collect::<Vec<_>>());
        Ok(())
    }

    fn hands_over(&self, teams: Teams, types: &[Ty]) -> bool {
        skeleton::handover::is_possible(teams, types, &self.target)
    }

    fn group_memory(&self) -> Option<usize> {
        Some(self.target.shared_bytes)
    }

    fn relays(&self, legs: &[Leg], types: &[Ty]) -> bool {
        skeleton::relay::is_possible(legs, types, &self.target)
    }

    fn keeps_rows(&self, kernel: &Kernel) -> bool {
        skeleton::chain::is_possible(kernel, &self.target)
    }

    fn keeps_state(&self, kernel: &Kernel) -> bool {
        skeleton::resident::pays(kernel, &self.target)
    }

    fn tiles(&self, steps: &Steps, shape: [usize; 3], unfused: Unfused) -> Option<(TileShape, usize)> {
        skeleton::steps::choose(steps, shape, unfused, &self.target)
    }

    fn compiles_in_parallel(&self) -> bool {
        self.compiler.is_some()
    }

    fn compile(&self, kernel: &Kernel) -> Result<Compiled> {
        let Skeleton { entries, host_code } = Skeleton::of(kernel, &self.target)?;
        if let Some(compiler) = &self.compiler {
            compiler(&printer::print(&entries, kernel.guarded, &self.target).0)?;
        }
        let entries = entries.into_iter().map(|entry| Code::new(entry, kernel.guarded)).collect();
        let program = Emulated { entries, host_code, max_groups: self.target.max_groups, chance: self.chance.clone() };
        Ok(Compiled { program: Box::new(program), was_cached: false })
    }

    fn wait(&self) -> Result<()> {
        Ok(())
    }
}

struct Emulated {
    entries: Vec<Code>,
    host_code: HostCode,
    max_groups: u64,
    chance: Arc<Mutex<fastrand::Rng>>,
}

impl Program for Emulated {
    fn run(&self, launch: &Launch) -> Result<()> {
        (self.host_code)(&Running { program: self, launch })
    }
}

struct Running<'a> {
    program: &'a Emulated,
    launch: &'a Launch<'a>,
}

impl Host for Running<'_> {
    fn launch(&self) -> &Launch<'_> {
        self.launch
    }

    fn start(&self, position: usize, groups: u64, given: &[u64], tables: &[&[Buffer]]) -> Result<()> {
        let (Emulated { entries, max_groups, chance, .. }, launch) = (self.program, self.launch);
        let code = &entries[position];
        let batches = Batches::new(launch, &code.entry.interleaved, code.entry.threads, groups, *max_groups)?;
        let turns = groups % 2 == 1 && code.entry.can_turn();
        let arguments = Arguments { launch, given, tables, scratch: &batches.buffers, groups, turns };
        let mut chance = chance.lock().fork();
        for first_group in (0..groups).step_by(batches.groups as usize) {
            let grid = thread::Grid {
                code,
                buffer: &|global| bytes_of(arguments.buffer(global).memory()),
                word: &|word| arguments.word(word, first_group),
            };
            launch.device.count_launch();
            schedule::run(&grid, (groups - first_group).min(batches.groups) as u32, &mut chance)
                .map_err(|flaw| Error::new(ErrorKind::Driver, format!("in `{}`, {flaw}", code.entry.name)))?;
        }
        Ok(())
    }
}
