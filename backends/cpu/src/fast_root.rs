//! The approximate `c / a.sqrt()` of `fast_math`: the processor's estimate, and a step of Newton's method.

use crate::lanes::{InstructionSet, VectorLoop};

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::{_mm256_rsqrt_ps, _mm512_rsqrt14_ps};

    use bytemuck::cast;

    use crate::lanes::{CHUNK, Chunk, Loop, Place};

    /// It needs the instruction set whose vectors have this many lanes.
    pub struct OverRoot<const LANES: usize>;

    impl<const LANES: usize> Loop for OverRoot<LANES> {
        #[inline(always)]
        unsafe fn run(slots: *const *mut u8, &[out, a, _, c]: &[Place; 4], chunks: usize) {
            // SAFETY: the caller vouches for each slot.
            let [out, a, c] = [out, a, c].map(|at| (unsafe { *slots.add(at.slot as usize) }, at.stride as usize));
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
    /// The loop whose first operand is `a` and whose third is `c`, if there is one.
    pub fn over_root(self) -> Option<VectorLoop> {
        match self.vector_bytes() {
            #[cfg(target_arch = "x86_64")]
            64 => Some(self.vector_loop::<x86::OverRoot<16>>()),
            #[cfg(target_arch = "x86_64")]
            32 => Some(self.vector_loop::<x86::OverRoot<8>>()),
            _ => None,
        }
    }
}
