//! The approximate `c / a.sqrt()` of `fast_math`: the processor's estimate, and a step of Newton's method.

use crate::lanes::{InstructionSet, Operation};

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::{_mm256_rsqrt_ps, _mm512_rsqrt14_ps};

    use bytemuck::cast;

    use crate::lanes::{CHUNK, Chunk, Loop, Op, Place, VectorLoop, addresses, in_a_chunk};

    /// Few lanes go through the vector loop too, for its bits.
    pub struct FewOverRoot;

    impl Op for FewOverRoot {
        type A = f32;
        type B = f32;
        type C = f32;
        type Out = f32;

        fn lane(_: f32, _: f32, _: f32) -> f32 {
            unreachable!("it has no form for one lane")
        }

        #[inline(always)]
        unsafe fn few<const W: usize>(a: [f32; W], b: [f32; W], c: [f32; W], wide: VectorLoop) -> [f32; W] {
            // SAFETY: the contract is the same.
            unsafe { in_a_chunk([a, b, c], wide) }
        }
    }

    /// It needs the instruction set whose vectors have this many lanes.
    pub struct OverRoot<const LANES: usize>;

    impl<const LANES: usize> Loop for OverRoot<LANES> {
        #[inline(always)]
        unsafe fn run(slots: *const *mut u8, places: &[Place; 4], chunks: usize) {
            // SAFETY: the caller vouches for each slot.
            let [out, a, _, c] = unsafe { addresses(slots, places) };
            for chunk in 0..chunks {
                let at = |(start, stride): (*mut u8, usize)| start.wrapping_add(chunk * stride).cast::<Chunk<f32>>();
                // SAFETY: the caller vouches for each place, and for the instruction set.
                unsafe {
                    let (a, mut c) = (at(a).read(), at(c).read());
                    let estimates: Chunk<f32> = if LANES == 16 {
                        let [p, q] = cast(a);
                        cast([_mm512_rsqrt14_ps(p), _mm512_rsqrt14_ps(q)])
                    } else {
                        let [p, q, r, s] = cast(a);
                        cast([_mm256_rsqrt_ps(p), _mm256_rsqrt_ps(q), _mm256_rsqrt_ps(r), _mm256_rsqrt_ps(s)])
                    };
                    for k in 0..CHUNK {
                        let correction = (a[k] * estimates[k]).mul_add(-0.5 * estimates[k], 1.5);
                        // The estimate is exact for zero and infinity, where the correction is NaN.
                        c[k] *= estimates[k] * if correction > 0.5 { correction } else { 0.5 };
                    }
                    at(out).write(c);
                }
            }
        }
    }
}

impl InstructionSet {
    /// The operation whose first operand is `a` and whose third is `c`, if there is one.
    pub fn over_root(self) -> Option<&'static Operation> {
        match self.vector_bytes() {
            #[cfg(target_arch = "x86_64")]
            64 => Some(self.operation_by::<x86::OverRoot<16>, x86::FewOverRoot>()),
            #[cfg(target_arch = "x86_64")]
            32 => Some(self.operation_by::<x86::OverRoot<8>, x86::FewOverRoot>()),
            _ => None,
        }
    }
}
