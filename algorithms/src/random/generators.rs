//! The generators themselves, as pure functions.
//!
//! Philox and Threefry are those of Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3" (2011).

use foldwork::{IntoVal, Val, lit};

pub(super) type Block = [Val<u32>; 4];

/// The Lehmer generator's modulus.
pub(super) const MERSENNE: u32 = (1 << 31) - 1;

/// The block of Philox4x32-10 that has this `counter` and `key`.
#[track_caller]
pub fn philox(counter: impl IntoVal<[Val<u32>; 4]>, key: impl IntoVal<[Val<u32>; 2]>) -> [Val<u32>; 4] {
    let key = key.into_val();
    (0..10u32).fold(counter.into_val(), |[a, b, c, d], round| {
        let (low_a, high_a) = a.widening_mul(lit(0xd251_1f53));
        let (low_c, high_c) = c.widening_mul(lit(0xcd9e_8d57));
        let bumps = [0x9e37_79b9, 0xbb67_ae85].map(|bump| lit(round.wrapping_mul(bump)));
        [high_c ^ (b ^ (key[0] + bumps[0])), low_c, high_a ^ (d ^ (key[1] + bumps[1])), low_a]
    })
}

/// The block of Threefry4x32-20 that has this `counter` and `key`.
#[track_caller]
pub fn threefry(counter: impl IntoVal<[Val<u32>; 4]>, key: impl IntoVal<[Val<u32>; 4]>) -> [Val<u32>; 4] {
    const ROTATIONS: [[u32; 2]; 8] = [[10, 26], [11, 21], [13, 27], [23, 5], [6, 20], [17, 11], [25, 10], [18, 20]];
    let [k0, k1, k2, k3] = key.into_val();
    let keys = [k0, k1, k2, k3, k0 ^ k1 ^ k2 ^ k3 ^ lit(0x1bd1_1bda)];
    let inject = |x: Block, number: usize| -> Block {
        std::array::from_fn(|k| x[k] + (keys[(number + k) % 5] + lit(if k == 3 { number as u32 } else { 0 })))
    };
    (0..20).fold(inject(counter.into_val(), 0), |[a, b, c, d], round| {
        let ([first, second], a, c) = (lit(ROTATIONS[round % 8]), a + b, c + d);
        let mixed = [a, d.rotate_left(second) ^ c, c, b.rotate_left(first) ^ a];
        if round % 4 == 3 { inject(mixed, round / 4 + 1) } else { mixed }
    })
}

/// The state that follows in the Lehmer generator: 48271 times `state`, modulo 2^31 - 1. A state is from 1 to 2^31 - 2.
#[track_caller]
pub fn lehmer(state: impl IntoVal<Val<u32>>) -> Val<u32> {
    // 2^31 is 1 to this modulus, so the product's bits from there up are added to those below.
    let (low, high) = state.into_val().widening_mul(lit(2 * 48271));
    let sum = high + (low >> lit(1u32));
    sum.min(sum - lit(MERSENNE))
}
