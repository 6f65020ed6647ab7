//! A function as a flat list of vector instructions, and the machine that runs it on a block of lanes.

use bytemuck::{Pod, Zeroable};
use foldwork_core::internal::ir::Ty;

use crate::lanes::{CHUNK, Place, VectorLoop};
use crate::loops::with_width;

/// An instruction on registers named by `R`.
#[derive(Clone, Copy)]
pub enum Inst<R> {
    /// The first register is the destination.
    Vector(VectorLoop, [R; 4]),
    /// Sets every lane to a baked word.
    Const(R, Ty, u64),
    /// Sets every lane to a parameter.
    Param(R, Ty, u32),
    /// Reads `input` at each lane's index. An idle lane's index may lie outside, and gives zero.
    Gather {
        to: R,
        ty: Ty,
        input: u32,
        index: R,
    },
    Jump(usize),
    JumpIfNone {
        mask: R,
        target: usize,
    },
    FaultIfAny {
        mask: R,
        site: u32,
    },
}

impl<R> Inst<R> {
    pub fn map<S>(self, mut f: impl FnMut(R) -> S) -> Inst<S> {
        match self {
            Self::Vector(run, registers) => Inst::Vector(run, registers.map(f)),
            Self::Const(to, ty, word) => Inst::Const(f(to), ty, word),
            Self::Param(to, ty, position) => Inst::Param(f(to), ty, position),
            Self::Gather { to, ty, input, index } => Inst::Gather { to: f(to), ty, input, index: f(index) },
            Self::Jump(target) => Inst::Jump(target),
            Self::JumpIfNone { mask, target } => Inst::JumpIfNone { mask: f(mask), target },
            Self::FaultIfAny { mask, site } => Inst::FaultIfAny { mask: f(mask), site },
        }
    }
}

/// A lowered function. Only [`crate::allocate`] makes one, and it places every register within `bytes`, with room
/// for `lanes` lanes of the type that its instructions use.
pub struct Tape {
    /// What depends on constants and parameters alone, and so runs once for each machine.
    pub setup: Vec<Inst<Place>>,
    pub body: Vec<Inst<Place>>,
    /// `None` stands for an argument that is not used.
    pub args: Vec<Option<Place>>,
    pub results: Vec<Place>,
    /// Which lanes hold an element, if the body asks.
    pub mask: Option<Place>,
    /// The most lanes in a block: a power of two, and at least a chunk.
    pub lanes: usize,
    pub bytes: usize,
}

/// What a launch binds.
pub struct Bindings<'a> {
    pub params: &'a [u64],
    pub inputs: Vec<&'a [u8]>,
}

/// The site of a check that failed.
pub struct Fault(pub u32);

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct CacheLine([u8; 64]);

// SAFETY: it is 64 bytes without padding.
unsafe impl Zeroable for CacheLine {}
// SAFETY: any bytes will do.
unsafe impl Pod for CacheLine {}

/// One thread's registers for one tape.
pub struct Machine<'a> {
    tape: &'a Tape,
    bindings: &'a Bindings<'a>,
    file: Vec<CacheLine>,
}

impl<'a> Machine<'a> {
    pub fn new(tape: &'a Tape, bindings: &'a Bindings<'a>) -> Self {
        let mut machine = Self { tape, bindings, file: vec![CacheLine::zeroed(); tape.bytes.div_ceil(64)] };
        let faulted = machine.execute(&tape.setup, 1).is_err();
        debug_assert!(!faulted, "the setup has no checks");
        machine
    }

    pub fn lanes(&self) -> usize {
        self.tape.lanes
    }

    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(&self.file)
    }

    fn lanes_mut(&mut self, place: Place, count: usize) -> &mut [u8] {
        &mut bytemuck::cast_slice_mut(&mut self.file)[place.offset as usize..][..count * place.stride as usize / CHUNK]
    }

    /// The first `count` lanes of an argument, unless it is not used.
    pub fn arg(&mut self, position: usize, count: usize) -> Option<&mut [u8]> {
        self.tape.args[position].map(|place| self.lanes_mut(place, count))
    }

    /// The first `count` lanes of a result.
    pub fn result(&self, position: usize, count: usize) -> &[u8] {
        let place = self.tape.results[position];
        &self.bytes()[place.offset as usize..][..count * place.stride as usize / CHUNK]
    }

    /// Runs the tape on the first `count` lanes of its arguments.
    pub fn run(&mut self, count: usize) -> Result<(), Fault> {
        assert!(count <= self.tape.lanes);
        let chunks = count.div_ceil(CHUNK);
        if let Some(mask) = self.tape.mask {
            let (active, idle) = self.lanes_mut(mask, chunks * CHUNK).split_at_mut(count);
            active.fill(1);
            idle.fill(0);
        }
        self.execute(&self.tape.body, chunks)
    }

    fn execute(&mut self, code: &[Inst<Place>], chunks: usize) -> Result<(), Fault> {
        let chunks_of = |place: &Place| if place.stride == 0 { 1 } else { chunks };
        let mut next = 0;
        while let Some(inst) = code.get(next) {
            next += 1;
            match inst {
                // SAFETY: the loop came from an instruction set that was detected. The tape's places lie within the
                // file and fit the loop's types, and `chunks` is within the tape's lanes.
                Inst::Vector(run, places) => unsafe {
                    run(self.file.as_mut_ptr().cast(), places, chunks_of(&places[0]))
                },
                Inst::Const(to, ty, word) => self.splat(*to, *ty, *word),
                Inst::Param(to, ty, position) => self.splat(*to, *ty, self.bindings.params[*position as usize]),
                Inst::Gather { to, ty, input, index } => {
                    with_width!(ty, T => self.gather::<T>(*to, *input, *index, chunks_of(to)));
                }
                Inst::Jump(target) => next = *target,
                Inst::JumpIfNone { mask, target } if !self.any(*mask, chunks_of(mask)) => next = *target,
                Inst::FaultIfAny { mask, site } if self.any(*mask, chunks_of(mask)) => return Err(Fault(*site)),
                Inst::JumpIfNone { .. } | Inst::FaultIfAny { .. } => {}
            }
        }
        Ok(())
    }

    fn any(&self, mask: Place, chunks: usize) -> bool {
        let lanes = &self.bytes()[mask.offset as usize..][..chunks * CHUNK];
        lanes.as_chunks::<CHUNK>().0.iter().any(|chunk| *chunk != [0; CHUNK])
    }

    fn chunk<T: Pod>(&mut self, place: Place, chunk: usize) -> &mut [T] {
        let start = (place.offset as usize + chunk * place.stride as usize) / size_of::<T>();
        &mut bytemuck::cast_slice_mut(&mut self.file)[start..][..CHUNK]
    }

    fn splat(&mut self, to: Place, ty: Ty, word: u64) {
        with_width!(ty, T => self.chunk::<T>(to, 0).fill(bytemuck::pod_read_unaligned(&word.to_le_bytes()[..ty.size()])));
    }

    fn gather<T: Pod>(&mut self, to: Place, input: u32, index: Place, chunks: usize) {
        let column: &[T] = bytemuck::cast_slice(self.bindings.inputs[input as usize]);
        let read = |index: u64| column.get(index as usize).copied().unwrap_or(T::zeroed());
        if index.stride == 0 {
            let value = read(self.chunk(index, 0)[0]);
            return self.chunk(to, 0).fill(value);
        }
        for chunk in 0..chunks {
            let indices = &*self.chunk::<u64>(index, chunk);
            let values: [T; CHUNK] = std::array::from_fn(|lane| read(indices[lane]));
            self.chunk(to, chunk).copy_from_slice(&values);
        }
    }
}
