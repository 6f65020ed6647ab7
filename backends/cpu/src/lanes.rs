//! Turns an operation on one lane into a vector loop, once for each instruction set.
//!
//! A register is a row of chunks of [`CHUNK`] lanes. One whose lanes are all equal has a single chunk and a stride
//! of zero, so constants cost neither cache nor opcodes of their own.

use std::fmt;

use bytemuck::{NoUninit, Pod};

use crate::memory::Column;
use crate::narrow::EIGHT;
use crate::narrow::step::{self, Step};

pub const CACHE_LINE: usize = 64;
pub const CHUNK: usize = 32;
/// The most lanes in a register.
pub const MAX_LANES: usize = 512;

pub type Chunk<T> = [T; CHUNK];

/// Where a register lies.
#[derive(Clone, Copy, Debug, Default)]
pub struct Place {
    /// A position in the table of addresses.
    pub slot: u32,
    /// The distance between chunks, in bytes.
    pub stride: u32,
}

/// Runs an operation on a number of chunks, given the table of addresses. The first place is the destination, which
/// may also be a source.
///
/// # Safety
/// The processor must have the loop's instruction set. Each place must hold that many chunks of its operand's type,
/// aligned, and nothing else may be using the destination.
pub type VectorLoop = unsafe fn(*const *mut u8, &[Place; 4], usize);

/// An operation's vector loop, and its steps for the narrow tapes.
pub struct Operation {
    pub wide: VectorLoop,
    pub one: step::Run,
    pub eight: step::Run,
}

/// An operation on up to three operands. An unused one has the type `()`.
///
/// Idle lanes hold arbitrary bits, so it must be defined on all of them.
pub trait Op {
    type A: Pod;
    type B: Pod;
    type C: Pod;
    type Out: NoUninit + Default;

    fn lane(a: Self::A, b: Self::B, c: Self::C) -> Self::Out;

    #[inline(always)]
    fn chunk(a: &Chunk<Self::A>, b: &Chunk<Self::B>, c: &Chunk<Self::C>) -> Chunk<Self::Out> {
        let mut out = [Self::Out::default(); CHUNK];
        for i in 0..CHUNK {
            out[i] = Self::lane(a[i], b[i], c[i]);
        }
        out
    }

    /// # Safety
    /// `wide` must be this operation's loop, in an instruction set that the processor has.
    #[inline(always)]
    unsafe fn few<const W: usize>(
        a: [Self::A; W],
        b: [Self::B; W],
        c: [Self::C; W],
        _wide: VectorLoop,
    ) -> [Self::Out; W] {
        let mut out = [Self::Out::default(); W];
        for i in 0..W {
            out[i] = Self::lane(a[i], b[i], c[i]);
        }
        out
    }
}

/// Runs a vector loop on copies of a few lanes, which fill a chunk.
///
/// # Safety
/// `wide` must be a loop on `T`s, in an instruction set that the processor has.
#[inline(never)]
pub unsafe fn in_a_chunk<T: Pod, const W: usize>(operands: [[T; W]; 3], wide: VectorLoop) -> [T; W] {
    let mut chunks = operands.map(|lanes| std::array::from_fn::<T, CHUNK, _>(|k| lanes[k % W]));
    let slots = chunks.each_mut().map(|chunk| chunk.as_mut_ptr().cast());
    // SAFETY: each slot is a chunk, and the caller vouches for the loop.
    unsafe { wide(slots.as_ptr(), &[0, 0, 1, 2].map(|slot| Place { slot, stride: 0 }), 1) };
    std::array::from_fn(|k| chunks[0][k])
}

/// Code that is compiled once for each instruction set.
pub trait Loop {
    /// # Safety
    /// See [`VectorLoop`].
    unsafe fn run(slots: *const *mut u8, places: &[Place; 4], chunks: usize);
}

/// The address and the stride of each place. It uses no adapter, since one that is not inlined would cost as much as a short loop.
///
/// # Safety
/// Each place must be in `slots`.
#[inline(always)]
pub unsafe fn addresses(slots: *const *mut u8, [out, a, b, c]: &[Place; 4]) -> [(*mut u8, usize); 4] {
    // SAFETY: the contract is the same.
    let of = |place: &Place| (unsafe { *slots.add(place.slot as usize) }, place.stride as usize);
    [of(out), of(a), of(b), of(c)]
}

impl<O: Op> Loop for O {
    #[inline(always)]
    unsafe fn run(slots: *const *mut u8, places: &[Place; 4], chunks: usize) {
        // SAFETY: the caller vouches for each slot.
        let [out, a, b, c] = unsafe { addresses(slots, places) };
        for chunk in 0..chunks {
            // SAFETY: the caller vouches for each place. The sources are plain data, and are no longer borrowed when
            // the destination is written.
            unsafe {
                let at = |(start, stride): (*mut u8, usize)| start.add(chunk * stride);
                let result = O::chunk(&*at(a).cast(), &*at(b).cast(), &*at(c).cast());
                at(out).cast::<Chunk<O::Out>>().write(result);
            }
        }
    }
}

/// An instruction set that this processor has.
#[derive(Clone, Copy, Debug)]
pub struct InstructionSet {
    level: Level,
    #[cfg(feature = "jit")]
    pub jit: crate::Jit,
}

/// Declares the module of the code for one instruction set.
macro_rules! compiled_for {
    ($module:ident $($feature:tt)*) => {
        mod $module {
            use super::*;

            $(#[target_feature(enable = $feature)])*
            #[inline(never)]
            pub unsafe fn wide<L: Loop>(slots: *const *mut u8, places: &[Place; 4], chunks: usize) {
                // SAFETY: the contract is the same.
                unsafe { L::run(slots, places, chunks) }
            }

            $(#[target_feature(enable = $feature)])*
            unsafe fn narrow<L: Loop, O: Op, const W: usize>(at: *const Step, file: *mut u8, columns: *const Column) -> *const Step {
                // SAFETY: the contract is the same.
                unsafe {
                    work::<L, O, W>(at, file);
                    ((*at.add(1)).run)(at.add(1), file, columns)
                }
            }

            /// It is apart so that, without optimisation, its large frame is gone before the next step is called.
            $(#[target_feature(enable = $feature)])*
            #[inline]
            unsafe fn work<L: Loop, O: Op, const W: usize>(at: *const Step, file: *mut u8) {
                // SAFETY: the contract is the same.
                unsafe { step::apply::<O, W>(at, file, wide::<L>) }
            }

            pub fn wide_only<L: Loop>() -> &'static Operation {
                &const { Operation { wide: wide::<L>, one: no_step, eight: no_step } }
            }

            pub fn operation<L: Loop, O: Op>() -> &'static Operation {
                &const { Operation { wide: wide::<L>, one: narrow::<L, O, 1>, eight: narrow::<L, O, EIGHT> } }
            }
        }
    };
}

compiled_for!(baseline);

fn no_step(_: *const Step, _: *mut u8, _: *const Column) -> *const Step {
    unreachable!("a narrow tape has no such operation")
}

macro_rules! instruction_sets {
    ($($Level:ident $module:ident $name:literal $bytes:literal [$($feature:tt)*])*) => {
        $(#[cfg(target_arch = "x86_64")] compiled_for!($module $($feature)*);)*

        #[derive(Clone, Copy, Debug)]
        enum Level {
            $(#[cfg(target_arch = "x86_64")] $Level,)*
            Baseline,
        }

        impl InstructionSet {
            /// Widest first.
            pub fn available() -> impl Iterator<Item = Self> {
                let levels = [
                    $(#[cfg(target_arch = "x86_64")] (Level::$Level, $(is_x86_feature_detected!($feature))&&*),)*
                    (Level::Baseline, true),
                ];
                levels.into_iter().filter(|&(_, present)| present).map(|(level, _)| Self {
                    level,
                    #[cfg(feature = "jit")]
                    jit: crate::Jit::WhenItPays,
                })
            }

            /// The bytes of a vector, which tell the x86-64 instruction sets apart.
            pub fn vector_bytes(self) -> usize {
                match self.level {
                    $(#[cfg(target_arch = "x86_64")] Level::$Level => $bytes,)*
                    Level::Baseline => 16,
                }
            }

            pub fn vector_loop<L: Loop>(self) -> VectorLoop {
                match self.level {
                    $(#[cfg(target_arch = "x86_64")] Level::$Level => $module::wide::<L>,)*
                    Level::Baseline => baseline::wide::<L>,
                }
            }

            /// The operation `O`, whose vector loop is `L`.
            pub fn operation_by<L: Loop, O: Op>(self) -> &'static Operation {
                match self.level {
                    $(#[cfg(target_arch = "x86_64")] Level::$Level => $module::operation::<L, O>(),)*
                    Level::Baseline => baseline::operation::<L, O>(),
                }
            }

            /// The operation of a loop that narrow tapes do without.
            pub fn wide_only<L: Loop>(self) -> &'static Operation {
                match self.level {
                    $(#[cfg(target_arch = "x86_64")] Level::$Level => $module::wide_only::<L>(),)*
                    Level::Baseline => baseline::wide_only::<L>(),
                }
            }

            pub fn operation<O: Op>(self) -> &'static Operation {
                self.operation_by::<O, O>()
            }

            /// Whether one instruction multiplies and adds.
            #[cfg(feature = "jit")]
            pub fn has_fma(self) -> bool {
                cfg!(target_arch = "aarch64") || !matches!(self.level, Level::Baseline)
            }
        }

        impl fmt::Display for InstructionSet {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self.level {
                    $(#[cfg(target_arch = "x86_64")] Level::$Level => $name,)*
                    Level::Baseline if cfg!(target_arch = "aarch64") => "NEON",
                    Level::Baseline => std::env::consts::ARCH,
                })
            }
        }
    };
}

instruction_sets! {
    Avx512 avx512 "AVX-512" 64 ["avx512f" "avx512bw" "avx512cd" "avx512dq" "avx512vl" "bmi2"]
    Avx2 avx2 "AVX2" 32 ["avx2" "fma" "bmi2"]
}
