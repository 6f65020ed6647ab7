//! Chooses the tile, and the steps that it takes at once, by a model of a core.

use foldwork_core::internal::{Steps, TileShape, Unfused};

/// The columns of a tile should fit in this much of a core's cache, and a grid that fits in that much is cached anyway.
const TILE_BYTES: usize = 768 << 10;
const CACHED_BYTES: f64 = (1 << 20) as f64;
/// A core's nanoseconds: for a byte of an operation, for one of the cache and of memory, to gather a cell, to start a row or a
/// tape, for a launch, for one that sets up tiles, and to wake the other threads.
const OPERATION: f64 = 0.012;
const CACHE: f64 = 0.03;
const MEMORY: f64 = 0.12;
const GATHER: f64 = 1.5;
const START: f64 = 100.0;
const LAUNCH: f64 = 1500.0;
const TILED_LAUNCH: f64 = 5000.0;
const WAKE: f64 = 20_000.0;
const DEPTHS: [usize; 10] = [2, 3, 4, 6, 8, 16, 32, 64, 256, 1024];

/// The tile and the depth for a grid of this `shape`, if they beat steps that are `unfused`.
pub fn choose(steps: &Steps, shape: [usize; 3], unfused: Unfused) -> Option<(TileShape, usize)> {
    let (len, threads) = (shape.iter().product::<usize>() as f64, rayon::current_num_threads() as f64);
    let widest = steps.columns.iter().map(|(ty, _)| ty.size()).max().unwrap_or(1) as f64;
    let [inside, anywhere] = steps.work().map(|work| work as f64 * OPERATION);
    let all_bytes = steps.columns.iter().map(|(ty, _)| ty.size()).sum::<usize>();
    let gathered = steps.sweeps.iter().map(|sweep| sweep.cells.len() + 1).sum::<usize>() as f64;
    let (cell, framed) = (inside * widest + all_bytes as f64 * CACHE / 2.0, anywhere * 8.0 + gathered * GATHER);
    let byte = if len * unfused.bytes as f64 <= CACHED_BYTES * threads { CACHE } else { MEMORY };
    let frame = (0..3).map(|axis| 2.0 * f64::from(steps.margin[axis]) / shape[axis] as f64).sum::<f64>().min(1.0);
    let nanoseconds = |tile: TileShape, depth: usize| {
        let tiles = steps.cover(tile, shape, depth)?.iter().map(|cover| cover.count as f64).product::<f64>();
        let (cells, width) = (tile.lengths().iter().product::<usize>() as f64, tile.lengths()[2] as f64);
        let moving = cells * ((steps.bytes(steps.next.len()) + steps.bytes(steps.kept)) as f64 * byte + START / width);
        let own = cells * (cell + frame * framed) + 2.0 * START * steps.sweeps.len() as f64 + moving / depth as f64;
        Some(
            (tiles / threads).ceil() * own
                + if tiles > 1.0 { WAKE + TILED_LAUNCH } else { TILED_LAUNCH } / depth as f64,
        )
    };
    let passes = unfused.passes as f64;
    let plain = len * (inside * widest + unfused.bytes as f64 * byte + frame * framed);
    let (mut least, mut best) = (plain.min(plain / threads + WAKE * passes) + LAUNCH * passes, None);
    for depth in DEPTHS {
        // Each length cuts its axis into a power of two of tiles.
        let lengths = |axis: usize| {
            let (len, halo) = (shape[axis], steps.reach[axis].iter().sum::<u32>() as usize * depth);
            let length =
                move |power: u32| len.div_ceil(1 << power) + if power > 0 || steps.wraps[axis] { halo } else { 0 };
            (0..=len.ilog2()).map(length).filter(|&len| len <= TILE_BYTES).map(|len| len as u32)
        };
        let patches = lengths(0).flat_map(|z| lengths(1).flat_map(move |y| lengths(2).map(move |x| [z, y, x])));
        for patch in
            patches.filter(|patch| patch.iter().map(|&len| len as usize).product::<usize>() <= TILE_BYTES / all_bytes)
        {
            let tile = TileShape { threads: [1; 3], patch, run: 1, is_torus: false, stages: 0 };
            if let Some(time) = nanoseconds(tile, depth).filter(|&time| time < least) {
                (least, best) = (time, Some((tile, depth)));
            }
        }
    }
    best
}
