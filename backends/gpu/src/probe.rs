//! Whether a device's tensor cores give the bits of `mul_add` in rising order. NVIDIA's do, but it does not promise that.

use foldwork_core::internal::ir::Ty;
use foldwork_core::{Result, Val, lit};

use crate::driver::{Driver, Gpu};
use crate::kernel::{Entry, Global, WARP, globals};
use crate::{printer, program};

const TILES: usize = 256;
/// The cells that a warp gives: 16 by 4, 4 by 8 and 16 by 8, each in row-major order.
const STARTS: [usize; 4] = [0, 64, 96, 224];
const SPECIAL: [f64; 11] = [0.0, -0.0, 0.0, -0.0, 1.0, -1.0, 5e-324, -5e-324, f64::MAX, f64::INFINITY, f64::NAN];

/// Tiles of ordinary numbers, of very different ones, of those whose sums are subnormal, and of special ones.
fn cell(position: usize) -> f64 {
    let mixed = (position as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let mixed = (mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let (unit, choice) = (mixed as i64 as f64 / i64::MAX as f64, (mixed >> 20) as u16);
    let power = |exponent: u64| f64::from_bits(exponent << 52);
    match position / STARTS[3] % 4 {
        0 => unit,
        1 => unit * power(963 + u64::from(choice % 120)),
        2 if position % STARTS[3] < STARTS[2] => unit * power(1023 - 525),
        2 => unit * power(1023 - 525) * power(1023 - 525),
        _ => SPECIAL[usize::from(choice) % if choice < 1 << 12 { SPECIAL.len() } else { SPECIAL.len() - 2 }],
    }
}

/// Each group adds the product of its first two tiles to its third.
fn entry() -> Entry {
    Entry::trace("probe_tiles", WARP, |group| {
        let (cells, lane) = (globals(Global::Output, &[Ty::F64]), group.thread_id().cast::<u64>());
        let (g, t) = (lane / lit(4), lane % lit(4));
        let place = |tile: usize, k: Val<u64>| group.id() * lit(STARTS[3] as u64) + lit(STARTS[tile] as u64) + k;
        let sums = [0, 1, 64, 65].map(|k| place(2, lane * lit(2) + lit(k)));
        let get = |place| group.load_row(&cells, place)[0];
        let (left, right) = ([0, 32].map(|k| get(place(0, lane + lit(k)))), get(place(1, t * lit(8) + g)));
        let next = group.multiply_tiles(left, right, sums.map(get));
        sums.into_iter().zip(next).for_each(|(place, sum)| group.store_row(&cells, place, &[sum]));
    })
}

/// Whether `after` has the right sums for the tiles `before`.
fn is_exact(before: &[f64], after: &[f64]) -> bool {
    before.chunks(STARTS[3]).zip(after.chunks(STARTS[3])).all(|(tiles, after)| {
        (0..STARTS[3] - STARTS[2]).all(|cell| {
            let step = |sum, k| f64::mul_add(tiles[cell / 8 * 4 + k], tiles[STARTS[1] + k * 8 + cell % 8], sum);
            let (wanted, found) = ((0..4).fold(tiles[STARTS[2] + cell], step), after[STARTS[2] + cell]);
            wanted.to_bits() == found.to_bits() || (wanted.is_nan() && found.is_nan())
        })
    })
}

/// The first call for a device runs the probe.
pub fn has_exact_tiles<D: Driver>(gpu: &Gpu<D>) -> Result<bool> {
    if let Some(&known) = gpu.has_exact_tiles.get() {
        return Ok(known);
    }
    let (driver, entry) = (&gpu.driver, entry());
    let (source, signatures) = printer::print(std::slice::from_ref(&entry), false, &gpu.target);
    let (functions, _) = program::functions(gpu, &source, &[entry.name])?;
    let before: Vec<f64> = (0..TILES * STARTS[3]).map(cell).collect();
    let (memory, mut after) = (driver.allocate(size_of_val(&before[..]))?, before.clone());
    driver.upload(&memory, bytemuck::cast_slice(&before))?;
    let words = vec![0; signatures[0].words.len()];
    // SAFETY: the entry takes one buffer and the words that number its groups, and each group stays within its tiles.
    unsafe { driver.launch(&functions[0].0, TILES as u64, WARP, &[&memory], &words) }?;
    driver.download(&memory, 0, bytemuck::cast_slice_mut(&mut after))?;
    let is_exact = is_exact(&before, &after);
    if !is_exact {
        tracing::warn!(target: "foldwork", "the tensor cores round otherwise than `mul_add`, so exact products do without them");
    }
    Ok(*gpu.has_exact_tiles.get_or_init(|| is_exact))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_roundings_fail_the_probe() {
        type Sum = fn(f64, [[f64; 2]; 4]) -> f64;
        let before: Vec<f64> = (0..TILES * STARTS[3]).map(cell).collect();
        let passes = |sum: Sum| {
            let mut after = before.clone();
            for tiles in after.chunks_mut(STARTS[3]) {
                for cell in 0..128 {
                    let pairs = [0, 1, 2, 3].map(|k| [tiles[cell / 8 * 4 + k], tiles[64 + k * 8 + cell % 8]]);
                    tiles[96 + cell] = sum(tiles[96 + cell], pairs);
                }
            }
            is_exact(&before, &after)
        };
        fn rising(sum: f64, pairs: [[f64; 2]; 4]) -> f64 {
            pairs.iter().fold(sum, |sum, [a, b]| a.mul_add(*b, sum))
        }
        let others: [Sum; 5] = [
            |sum, pairs| pairs.iter().rfold(sum, |sum, [a, b]| a.mul_add(*b, sum)),
            |sum, pairs| pairs.iter().fold(sum, |sum, [a, b]| a * b + sum),
            |sum, pairs| rising(-0.0, pairs) + sum,
            |sum, pairs| Some(rising(sum, pairs)).filter(|sum| !sum.is_subnormal()).unwrap_or(0.0),
            |sum, pairs| rising(sum, pairs) + 0.0,
        ];
        assert!(passes(rising));
        assert_eq!(others.map(passes), [false; 5]);
    }
}
