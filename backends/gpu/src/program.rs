//! Compiles a kernel's entries, and launches them.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use foldwork_core::internal::ir::Ty;
use foldwork_core::internal::{Buffer, Compiled, Form, Kernel, Launch, Program, show_kernel};
use foldwork_core::{Error, ErrorKind, Result};

use crate::arena::Arena;
use crate::driver::{Driver, Gpu, native};
use crate::kernel::{Effect, Global, Word};
use crate::scratch::Batches;
use crate::signature::Signature;
use crate::skeleton::{Host, HostCode, Skeleton};
use crate::watchdog::{Load, scattering_step};
use crate::{DiskCache, printer, probe};

/// A large GPU runs fewer threads all at once.
const THREADS_TO_TURN: u64 = 1 << 17;

/// Each with the most threads that a group of it may have.
type Functions<D> = Vec<(<D as Driver>::Function, u32)>;

/// The named functions of `source`, and whether they came from the disk cache.
pub fn functions<D: Driver>(gpu: &Gpu<D>, source: &str, names: &[&str]) -> Result<(Functions<D>, bool)> {
    let driver = &gpu.driver;
    let named = |module: D::Module| names.iter().map(|name| driver.function(&module, name)).collect::<Result<Vec<_>>>();
    let entry = gpu.cache.as_ref().map(|cache| (cache, DiskCache::key(&driver.toolchain(), source)));
    if let Some(image) = entry.and_then(|(cache, key)| cache.get(&key)) {
        // SAFETY: the cache gives only what this user put in under this key.
        match unsafe { driver.load(&image) }.and_then(named) {
            Ok(functions) => return Ok((functions, true)),
            Err(error) => tracing::warn!(target: "foldwork", %error, "the driver refuses an entry of the disk cache"),
        }
    }
    let entry = entry.filter(|(cache, _)| cache.is_writable());
    let (module, image) = driver.compile(source, entry.is_some())?;
    entry.into_iter().zip(image).for_each(|((cache, key), image)| cache.put(&key, &image));
    Ok((named(module)?, false))
}

pub fn compile<D: Driver>(gpu: &Gpu<D>, kernel: &Kernel) -> Result<Compiled> {
    let (driver, mut target, mut was_cached) = (gpu.driver.clone(), gpu.target, true);
    // The library's launches cannot be cut short for a watchdog.
    if let Form::Contract(contraction) = &kernel.form
        && contraction.sizes.library
        && target.watchdog.is_none()
        && driver.can_multiply()
    {
        let operands = [&kernel.feed, &contraction.right].map(|feed| feed.streams[0].0 as usize);
        let program = Box::new(LibraryProduct { driver, ty: kernel.inputs[0], operands });
        return Ok(Compiled { program, was_cached });
    }
    loop {
        let Skeleton { entries, host_code } = Skeleton::of(kernel, &target)?;
        if entries.iter().any(|entry| entry.effects.contains(&Effect::MultiplyTiles)) && !probe::has_exact_tiles(gpu)? {
            target.has_tensor_cores = false;
            continue;
        }
        let (source, signatures) = printer::print(&entries, kernel.guarded, &target);
        show_kernel(driver.description(), || source.clone());
        let (functions, is_cached) =
            functions(gpu, &source, &entries.iter().map(|entry| entry.name).collect::<Vec<_>>())?;
        was_cached &= is_cached;
        // Only the compiler knows how many threads a kernel's registers leave room for.
        let too_few = entries.iter().zip(&functions).find(|(entry, (_, allowed))| entry.threads > (*allowed).max(1));
        if let Some((entry, &(_, allowed))) = too_few {
            if allowed >= target.max_threads {
                let cause =
                    format!("a kernel needs {} threads in a group, but the device allows it {allowed}", entry.threads);
                return Err(Error::new(ErrorKind::Unsupported, cause));
            }
            target.max_threads = allowed;
            continue;
        }
        let entries = entries.iter().zip(functions).zip(signatures);
        let entries = entries.map(|((entry, (function, _)), signature)| CompiledEntry {
            function,
            signature,
            threads: entry.threads,
            can_turn: entry.can_turn(),
            interleaved: entry.interleaved.clone(),
        });
        let program = Box::new(Loaded {
            driver,
            max_groups: target.max_groups,
            load: Load::of(kernel, &target),
            went_forwards: gpu.went_forwards.clone(),
            entries: entries.map(Arc::new).collect(),
            host_code,
        });
        return Ok(Compiled { program, was_cached });
    }
}

struct Loaded<D: Driver> {
    driver: Arc<D>,
    max_groups: u64,
    /// If the device has a watchdog.
    load: Option<Load>,
    went_forwards: Arc<AtomicBool>,
    entries: Vec<Arc<CompiledEntry<D>>>,
    host_code: HostCode,
}

pub struct CompiledEntry<D: Driver> {
    pub function: D::Function,
    signature: Signature,
    pub threads: u32,
    can_turn: bool,
    interleaved: Vec<(Ty, u32)>,
}

impl<D: Driver> Program for Loaded<D> {
    fn run(&self, launch: &Launch) -> Result<()> {
        (self.host_code)(&Running { program: self, launch })
    }
}

/// What the buffers and the words of one start of an entry refer to.
pub struct Arguments<'a> {
    pub launch: &'a Launch<'a>,
    pub given: &'a [u64],
    pub tables: &'a [&'a [Buffer]],
    pub scratch: &'a [Buffer],
    pub groups: u64,
    /// Whether they go backwards.
    pub turns: bool,
}

impl<'a> Arguments<'a> {
    pub fn buffer(&self, global: Global) -> &'a Buffer {
        match global {
            Global::Input(k) => &self.launch.inputs[k as usize],
            Global::Output(k) => &self.launch.outputs[k as usize],
            Global::Temporary(table, k) => &self.tables[table as usize][k as usize],
            Global::Scratch(k) => &self.scratch[k as usize],
            Global::Faults => self.launch.faults.expect("a guarded kernel has a fault cell").0,
        }
    }

    pub fn word(&self, word: Word, first_group: u64) -> u64 {
        match word {
            Word::Param(position) => self.launch.params[position as usize],
            Word::Given(position) => self.given[position as usize],
            Word::Literal(bits) => bits,
            Word::FirstGroup => first_group.wrapping_sub(if self.turns { self.groups } else { 0 }),
            Word::Direction => u64::from(self.turns).wrapping_neg(),
            Word::Groups => self.groups,
            Word::GroupStep => scattering_step(self.groups),
            Word::FirstCode => self.launch.faults.map_or(0, |(_, code)| code.into()),
        }
    }
}

struct Running<'a, D: Driver> {
    program: &'a Loaded<D>,
    launch: &'a Launch<'a>,
}

impl<D: Driver> Host for Running<'_, D> {
    fn launch(&self) -> &Launch<'_> {
        self.launch
    }

    fn start(&self, position: usize, groups: u64, given: &[u64], tables: &[&[Buffer]]) -> Result<()> {
        let (Loaded { driver, max_groups, load, went_forwards, entries, .. }, launch) = (self.program, self.launch);
        let CompiledEntry { function, signature, threads, can_turn, interleaved } = &*entries[position];
        let mut pace = load.as_ref().and_then(|load| load.pace(launch, groups, *threads));
        if let Some(recording) = launch.recording.filter(|_| signature.has_table || pace.is_some()) {
            recording.spoil();
            return Ok(());
        }
        let batches = Batches::new(launch, interleaved, *threads, groups, *max_groups)?;
        // A large launch starts where the last one has ended, whose data are still in the cache.
        let is_large = groups.saturating_mul((*threads).into()) >= THREADS_TO_TURN;
        let turns = is_large && *can_turn && went_forwards.load(Relaxed);
        if is_large {
            went_forwards.store(!turns, Relaxed);
        }
        let arguments = Arguments { launch, given, tables, scratch: &batches.buffers, groups, turns };
        let buffer = |global: Global| arguments.buffer(global);
        let packed: Vec<_> = signature.packed().iter().map(|used| (buffer(used.global), used.is_written)).collect();
        let arena = (!packed.is_empty()).then(|| Arena::pack(&**driver, launch, packed)).transpose()?;

        let start_some = |first_group: u64, count: u64| {
            let mut words: Vec<u64> = signature.words.iter().map(|&word| arguments.word(word, first_group)).collect();
            let mut table = None;
            if signature.has_table {
                words.extend(arena.iter().flat_map(|arena| &arena.offsets).map(|&offset| offset as u64));
                table = Some(launch.device.upload(bytemuck::cast_slice(&std::mem::take(&mut words)))?);
            }
            let direct = signature.buffers[..signature.direct].iter().map(|used| buffer(used.global));
            if let Some(recording) = launch.recording {
                recording.start(entries[position].clone(), count, direct, words);
                return Ok(());
            }
            let buffers = direct.chain(&table).chain(arena.iter().map(|arena| &arena.buffer));
            let buffers: Vec<&D::Memory> = buffers.map(|buffer| native::<D>(buffer.memory())).collect();
            launch.device.count_launch();
            // SAFETY: the arguments follow the signature from which the function was printed. The planner vouches
            // for the lengths of the launch's buffers, and the host code for those of its tables.
            unsafe { driver.launch(function, count, *threads, &buffers, &words) }
        };
        let mut first = 0;
        while first < groups {
            let count = (groups - first).min(batches.groups).min(pace.as_ref().map_or(u64::MAX, |pace| pace.size));
            match pace.as_mut().filter(|_| first + count < groups) {
                Some(pace) => pace.time(count, || driver.wait(), || start_some(first, count))?,
                None => start_some(first, count)?,
            }
            first += count;
        }
        arena.map_or(Ok(()), |arena| arena.unpack(&**driver))
    }
}

/// A matrix product that the driver's library works out.
struct LibraryProduct<D> {
    driver: Arc<D>,
    ty: Ty,
    /// The positions of the left and the right input.
    operands: [usize; 2],
}

impl<D: Driver> Program for LibraryProduct<D> {
    fn run(&self, launch: &Launch) -> Result<()> {
        if let Some(recording) = launch.recording {
            recording.spoil();
            return Ok(());
        }
        let [left, right] = self.operands.map(|input| &launch.inputs[input]);
        launch.device.count_launch();
        self.driver.multiply(
            self.ty,
            launch.extent.product(),
            [left, right, &launch.outputs[0]].map(|buffer| native::<D>(buffer.memory())),
        )
    }
}
