//! Foldwork's CPU back end.
//!
//! Rayon spreads blocks of elements over the threads. Each block runs a `tape` whose every operation is a vector
//! loop over up to 512 lanes, in the widest instruction set that the processor has. Blocks of few lanes run on
//! a `narrow` tape, or as machine code.

mod allocate;
mod chains;
mod compaction;
mod fast_root;
mod indexed;
#[cfg(feature = "jit")]
mod jit;
mod lanes;
mod loops;
mod lower;
mod machine;
mod memory;
mod narrow;
mod product;
mod scratch;
mod signs;
mod skeleton;
mod streaming;
mod tape;
mod tasks;

use foldwork_core::internal::ir::Ty;
use foldwork_core::internal::{
    Backend, Compiled, Description, HostBytes, Kernel, Leg, Memory, Span, Steps, TileShape, Unfused, show_kernel,
};
use foldwork_core::{DeviceKind, Result};
#[cfg(feature = "jit")]
pub use jit::Jit;
use lanes::InstructionSet;
use memory::HostMemory;
use sysinfo::{MemoryRefreshKind, RefreshKind, System};

/// The host's processor. It works on the current rayon pool, and each launch returns when its work is done.
pub struct Cpu {
    description: Description,
    instructions: InstructionSet,
}

impl Cpu {
    /// The back end in each instruction set that this processor has, widest first.
    pub fn variants() -> impl Iterator<Item = Self> {
        let system = System::new_with_specifics(RefreshKind::nothing().with_memory(MemoryRefreshKind::everything()));
        // The size is reported as zero where the platform does not tell it.
        let memory = system.ok().map(|system| system.total_memory() + system.total_swap()).filter(|&bytes| bytes > 0);
        InstructionSet::available().map(move |instructions| {
            let hardware = format!("{} threads, {instructions}", rayon::current_num_threads());
            #[cfg(feature = "jit")]
            let (hardware, instructions) = match jit::refusal(instructions) {
                None => (hardware + ", jit", instructions),
                Some(cause) => (format!("{hardware}, no jit: {cause}"), instructions.with_jit(Jit::Never)),
            };
            let memory = memory.map_or(isize::MAX as usize, |bytes| bytes as usize);
            Self {
                description: Description {
                    name: "cpu".into(),
                    hardware,
                    kind: DeviceKind::Cpu,
                    is_gpu: false,
                    has_f64: true,
                    memory,
                    largest_buffer: memory,
                },
                instructions,
            }
        })
    }

    /// The same back end, with another rule for when to make machine code.
    #[cfg(feature = "jit")]
    pub fn with_jit(self, jit: Jit) -> Self {
        Self { instructions: self.instructions.with_jit(jit), ..self }
    }
}

impl Default for Cpu {
    fn default() -> Self {
        Self::variants().next().expect("every processor has the baseline instructions")
    }
}

impl Backend for Cpu {
    fn description(&self) -> &Description {
        &self.description
    }

    fn allocate(&self, bytes: usize) -> Result<Box<Memory>> {
        Ok(Box::new(HostMemory::new(bytes)?))
    }

    fn upload(&self, to: &Memory, bytes: &[u8]) -> Result<()> {
        // SAFETY: nothing else is using a buffer that is being uploaded to.
        unsafe {
            HostMemory::of(to).column(1).cells(bytes.len()).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len())
        };
        Ok(())
    }

    fn clear(&self, memory: &Memory, words: usize) -> Result<()> {
        // SAFETY: nothing else is using a buffer that is being cleared.
        unsafe { HostMemory::of(memory).column(4) }.fill(words, 0);
        Ok(())
    }

    fn copy(&self, from: &Memory, to: &Memory, bytes: usize) -> Result<()> {
        // SAFETY: the launch that wrote the source has returned, and nothing else is using the target.
        unsafe { HostMemory::of(to).column(1).copy_from(HostMemory::of(from).column(1), bytes) };
        Ok(())
    }

    fn download(&self, from: &Memory, offset: usize, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: a buffer is downloaded only after the launch that wrote it has returned.
        unsafe {
            HostMemory::of(from)
                .column(1)
                .from(offset)
                .cells(bytes.len())
                .copy_to_nonoverlapping(bytes.as_mut_ptr(), bytes.len())
        };
        Ok(())
    }

    fn send(&self, to: &[Span], fill: &mut dyn FnMut(&mut [&mut [u8]])) -> Result<()> {
        // SAFETY: nothing else is using the spans.
        fill(&mut to.iter().map(|span| unsafe { &mut *HostMemory::span(span) }).collect::<Vec<_>>());
        Ok(())
    }

    fn receive(&self, from: &[Span], drain: &mut dyn FnMut(&[&[u8]])) -> Result<()> {
        // SAFETY: nothing is writing the spans.
        drain(&from.iter().map(|span| unsafe { &*HostMemory::span(span) }).collect::<Vec<_>>());
        Ok(())
    }

    fn adopter(&self) -> Option<fn(Box<dyn HostBytes>) -> Box<Memory>> {
        Some(|bytes| Box::new(HostMemory::Adopted(bytes)))
    }

    fn relays(&self, legs: &[Leg], types: &[Ty]) -> bool {
        skeleton::relay::suits(legs, types)
    }

    fn keeps_rows(&self, _: &Kernel) -> bool {
        true
    }

    fn tiles(&self, steps: &Steps, shape: [usize; 3], unfused: Unfused) -> Option<(TileShape, usize)> {
        skeleton::steps::choose(steps, shape, unfused)
    }

    fn compile(&self, kernel: &Kernel) -> Result<Compiled> {
        scratch::Scratch::admit(kernel.functions(), self.description.memory)?;
        show_kernel(&self.description, || kernel.functions().map(ToString::to_string).collect());
        Ok(Compiled { program: Box::new(skeleton::Lowered::new(kernel, self.instructions)), was_cached: false })
    }

    fn wait(&self) -> Result<()> {
        Ok(())
    }
}
