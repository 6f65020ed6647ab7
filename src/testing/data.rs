//! Data of any element type: from a seed, and as strategies for `proptest`.

use std::fmt::Debug;

use foldwork_core::__derive::Ty;
use proptest::prelude::{Strategy, any, prop_oneof};

use crate::Element;

/// `len` elements, whose every scalar `word` makes of its type and random bits.
fn generate<T: Element>(seed: u64, len: usize, word: impl Fn(Ty, u64) -> u64) -> Vec<T> {
    let (types, mut state) = (super::types::<T>(), seed.wrapping_mul(0xd134_2543_de82_ef95));
    let mut types = types.iter().cycle();
    let mut next = || {
        state = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (0..3).fold(state, |x, _| (x ^ x >> 31).wrapping_mul(0xd134_2543_de82_ef95));
        let (ty, bits) = (*types.next().unwrap(), mixed ^ mixed >> 32);
        if ty == Ty::Bool { bits & 1 } else { word(ty, bits) & u64::MAX >> (64 - ty.bits()) }
    };
    (0..len).map(|_| T::from_words(&mut next)).collect()
}

fn float(ty: Ty, x: f64) -> u64 {
    if ty == Ty::F32 { (x as f32).to_bits().into() } else { x.to_bits() }
}

fn ordinary_word(ty: Ty, bits: u64) -> u64 {
    if ty.is_float() { float(ty, (bits as i64) as f64 / 2f64.powi(63)) } else { bits }
}

/// `len` elements whose floats are between -1 and 1, and whose integers are any.
pub fn ordinary_vec<T: Element>(seed: u64, len: usize) -> Vec<T> {
    generate(seed, len, ordinary_word)
}

/// `len` elements that mix arbitrary bits, small numbers, and the values at which arithmetic has edges: both zeros,
/// subnormals, powers of two and their neighbours, the greatest numbers, infinities and NaNs.
pub fn awkward_vec<T: Element>(seed: u64, len: usize) -> Vec<T> {
    generate(seed, len, |ty, bits| {
        let (pick, sign) = (bits >> 8, (bits >> 4 & 1) << (ty.bits() - 1));
        let (power, nudge) = (pick % 65, (pick >> 8) % 3);
        match bits % 8 {
            0 | 1 => bits.rotate_left(29),
            2 => ordinary_word(ty, bits),
            3 | 4 if ty.is_float() => float(ty, (pick % 13) as f64 / 2.0) | sign,
            5 if ty.is_float() => (float(ty, 2f64.powi(power as i32)) + nudge - 1) | sign,
            // Zero and the least subnormals; the greatest number, infinity and a NaN.
            6 if ty.is_float() => nudge | sign,
            7 if ty.is_float() => (float(ty, f64::INFINITY) + nudge - 1) | sign,
            3 | 4 => (pick % 9).wrapping_sub(4),
            5 => (1u64 << (power % u64::from(ty.bits()))) + nudge - 1,
            _ => (sign + nudge).wrapping_sub(1),
        }
    })
}

/// The strategy for one element of [`ordinary_vec`].
pub fn ordinary<T: Element + Debug>() -> impl Strategy<Value = T> + Clone {
    any::<u64>().no_shrink().prop_map(|seed| ordinary_vec(seed, 1)[0])
}

/// The strategy for one element of [`awkward_vec`].
pub fn awkward<T: Element + Debug>() -> impl Strategy<Value = T> + Clone {
    any::<u64>().no_shrink().prop_map(|seed| awkward_vec(seed, 1)[0])
}

/// Lengths up to about `2^max_power`: short ones, any, and those around a power of two, where tiles and blocks end.
pub fn lengths(max_power: u32) -> impl Strategy<Value = usize> + Clone {
    let max_power = max_power.min(usize::BITS - 2);
    let around_a_power = (0..=max_power, 0..3usize).prop_map(|(power, offset)| (1 << power) + offset - 1);
    prop_oneof![0..70usize, 0..1usize << max_power, around_a_power]
}

/// Lists of `elements` with one of the [`lengths`]. A failure shrinks to the elements that matter.
pub fn vecs<S: Strategy + Clone>(elements: S, max_power: u32) -> impl Strategy<Value = Vec<S::Value>> {
    // Every flag starts set, and shrinking clears them.
    let flagged = (proptest::bool::weighted(1.0), elements);
    let lists =
        lengths(max_power).no_shrink().prop_flat_map(move |len| proptest::collection::vec(flagged.clone(), len));
    lists.prop_map(|list| list.into_iter().filter_map(|(is_kept, element)| is_kept.then_some(element)).collect())
}
