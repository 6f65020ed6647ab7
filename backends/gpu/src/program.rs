//! Compiles a kernel's entries, and launches them.

use std::sync::Arc;

use foldwork_core::Result;
use foldwork_core::internal::ir::Ty;
use foldwork_core::internal::{Buffer, Kernel, Launch, Program, show_kernel};

use crate::driver::{Driver, Target, native};
use crate::kernel::{Global, VECTOR_BYTES, Word};
use crate::signature::Signature;
use crate::{printer, skeleton};

pub struct Compiled<D: Driver> {
    driver: Arc<D>,
    max_groups: u64,
    /// The entry that reads the elements, and for a fold the one that combines totals.
    entries: Vec<CompiledEntry<D>>,
    /// The columns of a fold's items.
    item: Option<Vec<Ty>>,
}

struct CompiledEntry<D: Driver> {
    function: D::Function,
    signature: Signature,
    threads: u32,
    tile: u64,
}

/// What one stage of a pass binds, beyond the launch's own bindings.
#[derive(Default)]
struct Stage {
    count: u64,
    level: u64,
    items: Vec<Buffer>,
    totals: Vec<Buffer>,
    blocks: Vec<Buffer>,
}

impl<D: Driver> Compiled<D> {
    pub fn new(driver: Arc<D>, mut target: Target, kernel: &Kernel) -> Result<Self> {
        if let Ok(dir) = std::env::var("FW_DUMP") {
            // TUNE
            let cuda = Target {
                dialect: crate::Dialect::Cuda,
                max_threads: 1024,
                max_groups: i32::MAX as u64,
                shared_bytes: 48 << 10,
                max_args: 512,
                orders_zeros: true,
            }; // TUNE
            std::fs::write(
                format!("{dir}/k{}.cu", std::fs::read_dir(&dir).unwrap().count()),
                crate::source(kernel, &cuda)?,
            )
            .unwrap(); // TUNE
        } // TUNE
        loop {
            let entries = skeleton::entries(kernel, &target)?;
            let (source, signatures) = printer::print(&entries, &target);
            show_kernel(driver.description(), || source.clone());
            let functions = driver.compile(&source, &entries.iter().map(|entry| entry.name).collect::<Vec<_>>())?;
            // Only the compiler knows how many threads a kernel's registers leave room for.
            let too_few =
                entries.iter().zip(&functions).find(|(entry, (_, allowed))| entry.threads > (*allowed).max(1));
            if let Some((_, &(_, allowed))) = too_few {
                target.max_threads = allowed;
                continue;
            }
            let compiled = entries.iter().zip(functions).zip(signatures).map(|((entry, (function, _)), signature)| {
                CompiledEntry { function, signature, threads: entry.threads, tile: entry.tile.into() }
            });
            let item = kernel.fold.as_ref().map(|fold| fold.combine.result_types());
            return Ok(Self { driver, max_groups: target.max_groups, entries: compiled.collect(), item });
        }
    }

    fn run_stage(&self, entry: &CompiledEntry<D>, launch: &Launch, stage: &Stage) -> Result<()> {
        let CompiledEntry { function, signature, threads, tile } = entry;
        let buffer = |global: Global| match global {
            Global::Input(k) => &launch.inputs[k as usize],
            Global::Output(k) => &launch.outputs[k as usize],
            Global::Items(k) => &stage.items[k as usize],
            Global::Totals(k) => &stage.totals[k as usize],
            Global::Blocks(k) => &stage.blocks[k as usize],
            Global::Faults => launch.faults.expect("a guarded kernel has a fault cell").0,
        };
        let packed: Vec<_> =
            signature.packed().iter().map(|&(global, _)| (buffer(global), global.is_written())).collect();
        let arena = (!packed.is_empty()).then(|| Arena::pack(&*self.driver, launch, packed)).transpose()?;

        let (groups, max_groups) = (stage.count.div_ceil(*tile).max(1), self.max_groups);
        for first_group in (0..groups).step_by(max_groups as usize) {
            let word = |word: &Word| match *word {
                Word::Param(position) => launch.params[position as usize],
                Word::Literal(bits) => bits,
                Word::Len => launch.len as u64,
                Word::Count => stage.count,
                Word::Level => stage.level,
                Word::FirstGroup => first_group,
                Word::FirstCode => launch.faults.map_or(0, |(_, code)| code.into()),
            };
            let mut words: Vec<u64> = signature.words.iter().map(word).collect();
            let mut table = None;
            if signature.has_table {
                words.extend(arena.iter().flat_map(|arena| &arena.offsets).map(|&offset| offset as u64));
                table = Some(launch.device.upload(bytemuck::cast_slice(&std::mem::take(&mut words)))?);
            }
            let direct = signature.buffers[..signature.direct].iter().map(|&(global, _)| buffer(global));
            let buffers = direct.chain(&table).chain(arena.iter().map(|arena| &arena.buffer));
            let buffers: Vec<&D::Memory> = buffers.map(|buffer| native::<D>(buffer.memory())).collect();
            launch.device.count_launch();
            // SAFETY: the arguments follow the signature from which the function was printed. The planner vouches
            // for the lengths of the launch's buffers, and `run` sized the scratch for this stage.
            unsafe { self.driver.launch(function, max_groups.min(groups - first_group), *threads, &buffers, &words) }?;
        }
        arena.map_or(Ok(()), |arena| arena.unpack(&*self.driver))
    }
}

impl<D: Driver> Program for Compiled<D> {
    fn run(&self, launch: &Launch) -> Result<()> {
        let (mut entry, mut stage) = (&self.entries[0], Stage { count: launch.len as u64, ..Stage::default() });
        let Some(item) = &self.item else { return self.run_stage(entry, launch, &stage) };
        let scratch = |len: u64| -> Result<Vec<Buffer>> {
            item.iter().map(|ty| launch.device.allocate(ty.size().saturating_mul(len as usize))).collect()
        };
        stage.blocks = scratch(u64::BITS.into())?;
        loop {
            let full_tiles = stage.count / entry.tile;
            stage.totals = scratch(full_tiles)?;
            self.run_stage(entry, launch, &stage)?;
            if stage.count <= entry.tile {
                return Ok(());
            }
            stage.items = std::mem::take(&mut stage.totals);
            (stage.count, stage.level) = (full_tiles, stage.level + u64::from(entry.tile.ilog2()));
            entry = &self.entries[1];
        }
    }
}

/// One buffer that stands in for those that the device has no arguments left for.
struct Arena<'a> {
    buffer: Buffer,
    /// Each buffer, and whether the kernel writes it.
    members: Vec<(&'a Buffer, bool)>,
    offsets: Vec<usize>,
}

impl<'a> Arena<'a> {
    fn pack<D: Driver>(driver: &D, launch: &Launch, members: Vec<(&'a Buffer, bool)>) -> Result<Self> {
        let mut end = 0;
        let place = |(member, _): &(&Buffer, bool)| {
            let offset = end;
            end += member.bytes().max(1).next_multiple_of(VECTOR_BYTES);
            offset
        };
        let offsets = members.iter().map(place).collect();
        let arena = Self { buffer: launch.device.allocate(end)?, members, offsets };
        arena.each::<D>(|_, member, part, bytes| driver.copy(member, part, bytes))?;
        Ok(arena)
    }

    fn unpack<D: Driver>(&self, driver: &D) -> Result<()> {
        self.each::<D>(
            |is_written, member, part, bytes| if is_written { driver.copy(part, member, bytes) } else { Ok(()) },
        )
    }

    /// Calls `f` on each member that is not empty, with its own place, its place in the arena and its size.
    fn each<D: Driver>(
        &self,
        f: impl Fn(bool, (&D::Memory, usize), (&D::Memory, usize), usize) -> Result<()>,
    ) -> Result<()> {
        let mut members = self.members.iter().zip(&self.offsets).filter(|((member, _), _)| member.bytes() > 0);
        members.try_for_each(|(&(member, is_written), &offset)| {
            f(
                is_written,
                (native::<D>(member.memory()), 0),
                (native::<D>(self.buffer.memory()), offset),
                member.bytes(),
            )
        })
    }
}
