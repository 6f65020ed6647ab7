//! Chooses the tile, and the steps that it takes at once, by a model of a large GPU.

use foldwork_core::internal::ir::Ty;
use foldwork_core::internal::{ALIGNMENT, Steps, TileShape, Unfused};

use super::RESIDENT_THREADS;
use super::march::Stage;
use super::patch::{Exchange, indices};
use crate::kernel::{VECTOR_BYTES, VECTOR_LANES, WARP};
use crate::{Dialect, Target};

const MULTIPROCESSORS: f64 = 128.0;
/// In a nanosecond: the cycles, the instructions of warps on a multiprocessor, and the bytes from memory.
const CYCLES: f64 = 1.7;
const INSTRUCTIONS: f64 = 4.0 * CYCLES;
const BYTES: f64 = 3500.0;
/// The nanoseconds of a launch, and of one in a replay.
const LAUNCH: f64 = 4000.0;
const REPLAYED_LAUNCH: f64 = 1500.0;
/// What a byte costs that another tile has just read.
const REREAD: f64 = 0.5;

/// What a thread may hold: cells, registers for their values, and code.
const MAX_CELLS: u32 = 32;
const MAX_REGISTERS: usize = 88;
const MAX_SIZE: u64 = 4096;
const MIN_THREADS: u32 = 64;
/// NVIDIA's OpenCL allows no kernel more than this, whatever its device reports.
const OPENCL_THREADS: u32 = 256;
const MAX_STAGES: usize = 4;
const MAX_SEGMENTS: usize = 32;
/// How much of the loading and the computing overlaps, where groups share a multiprocessor or march.
const OVERLAP: f64 = 0.5;
const DEPTHS: [usize; 16] = [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128, 256, 1024, 4096];

/// Each shape of powers of two that has at most `most` cells, and only one along the axes that `grid` lacks.
fn shapes(most: u32, grid: [usize; 3]) -> impl Iterator<Item = [u32; 3]> {
    let powers = indices(grid.map(|len| if len > 1 { most.ilog2() + 1 } else { 1 }));
    powers.filter(move |powers| powers.iter().sum::<u32>() <= most.ilog2()).map(|powers| powers.map(|power| 1 << power))
}

/// What a thread with some patch does in a step, if it has neighbours all round.
#[derive(Clone, Copy)]
struct Load {
    cells: f64,
    moves: f64,
    exchanges: f64,
    accesses: f64,
    shared_bytes: usize,
}

impl Load {
    /// Each of so many `stages` keeps `earlier` columns, which follow the fields.
    fn of(steps: &Steps, patch: [u32; 3], stages: usize, earlier: usize) -> Option<Self> {
        let cells = patch.iter().product::<u32>() as usize;
        let size: u64 =
            steps.sweeps.iter().map(|sweep| sweep.inside.cost().size + sweep.anywhere.cost().size / 2).sum();
        let tile = TileShape { threads: [RESIDENT_THREADS; 3], patch, ..steps.tile };
        let exchanges = Exchange::all(steps, tile);
        let words = |&(ty, is_uniform): &(Ty, bool)| ty.size().div_ceil(4) * if is_uniform { 1 } else { cells };
        let (fields, made) = steps.columns.split_at(steps.next.len());
        let (earlier, made) = made.split_at(earlier);
        let fetched = exchanges.iter().map(|exchange| exchange.fetched.len()).max().unwrap_or(0);
        let [fields, earlier, made] = [fields, earlier, made].map(|columns| columns.iter().map(words).sum::<usize>());
        let registers = fields * (1 + stages.min(1)) + earlier * stages + (made + fetched) / 2;
        (registers <= MAX_REGISTERS && size * (cells * stages.max(1)) as u64 <= MAX_SIZE).then(|| Self {
            moves: earlier as f64,
            cells: cells as f64,
            exchanges: exchanges.iter().filter(|exchange| !exchange.shown.is_empty()).count() as f64,
            accesses: exchanges.iter().map(|exchange| exchange.shown.len() + exchange.fetched.len()).sum::<usize>()
                as f64,
            shared_bytes: Exchange::room(&exchanges).iter().map(|(ty, &len)| ty.size() * len as usize).sum(),
        })
    }
}

/// The tile and the depth for a grid of this `shape`, if they beat steps that are `unfused`.
pub fn choose(steps: &Steps, shape: [usize; 3], unfused: Unfused, target: &Target) -> Option<(TileShape, usize)> {
    let len = shape.iter().product::<usize>() as f64;
    let widest = steps.columns.iter().filter(|(_, is_uniform)| !is_uniform).map(|(ty, _)| ty.size()).max().unwrap_or(1);
    let [inside, anywhere] = steps.work().map(|work| work as f64 * widest.div_ceil(4) as f64);
    let [read, written] = [steps.next.len(), steps.kept].map(|count| steps.bytes(count) as f64);
    let lanes = if shape[2].is_multiple_of(ALIGNMENT) { VECTOR_LANES.min((VECTOR_BYTES / widest) as u32) } else { 1 };
    let nanoseconds = |load: &Load, tile: TileShape, depth: usize| {
        let counts = steps.cover(tile, shape, depth)?.map(|cover| cover.count as f64);
        let (groups, threads) = (counts.iter().product::<f64>(), tile.threads.iter().product::<u32>());
        let inner = |axis: usize| if steps.margin[axis] > 0 { (1.0 - 2.0 / counts[axis]).max(0.0) } else { 1.0 };
        // The cells of a patch share most of the work on their positions.
        let work = inside + (1.0 - (0..3).map(inner).product::<f64>()) * (anywhere - inside) / load.cells.cbrt() / 2.0;
        let instructions = load.cells * work + load.moves + 2.0 * load.accesses + 10.0 * load.exchanges + 4.0;
        let warps = (groups / MULTIPROCESSORS).ceil() * f64::from(threads.div_ceil(WARP));
        let planes = f64::from(if tile.stages > 0 { tile.patch[0] } else { 1 });
        let waiting = 2.0 * instructions + 80.0 * load.exchanges;
        let computing = planes * (warps * instructions / INSTRUCTIONS).max(waiting / CYCLES);
        // A warp's access takes a turn for each line of the cache that it touches.
        let row_bytes = f64::from(tile.threads[2].min(WARP) * tile.patch[2]) * widest as f64;
        let lines = (row_bytes / 128.0).max(1.0) * f64::from(WARP.div_ceil(tile.threads[2]));
        let accesses = planes * load.cells / f64::from(tile.run) * (read + written) / widest as f64;
        let cells = groups * f64::from(threads) * load.cells * planes;
        let moving = (len * (read + written) + REREAD * (cells - len) * read) / BYTES;
        let starting = warps * (150.0 + accesses * (8.0 + 4.0 * lines)) / INSTRUCTIONS;
        let loading = (moving + starting) / depth as f64;
        let overlaps = tile.stages > 0 || (threads < RESIDENT_THREADS && groups > 2.0 * MULTIPROCESSORS);
        let hidden = if overlaps { OVERLAP * computing.min(loading) } else { 0.0 };
        Some(computing + loading - hidden + LAUNCH / depth as f64)
    };

    let mut best = None;
    let mut least = unfused.passes as f64 * REPLAYED_LAUNCH
        + len * (unfused.bytes as f64 / BYTES + inside / f64::from(WARP) / MULTIPROCESSORS / INSTRUCTIONS);
    let most = target.max_threads.min(if target.dialect == Dialect::Cuda { RESIDENT_THREADS } else { OPENCL_THREADS });
    // Each tile that a group can hold of a grid of this shape.
    let tiles = |steps: &Steps, grid: [usize; 3], stages: usize, earlier: usize| {
        let loads = shapes(MAX_CELLS, grid).filter_map(|patch| Some((patch, Load::of(steps, patch, stages, earlier)?)));
        let tiles = loads.flat_map(|(patch, load)| {
            let run = lanes.min(patch[2]);
            shapes(most, grid)
                .map(move |threads| (load, TileShape { threads, patch, run, is_torus: true, stages: stages as u32 }))
        });
        Vec::from_iter(tiles.filter(|(load, tile)| {
            let count = tile.threads.iter().product::<u32>();
            load.shared_bytes * count.max(VECTOR_BYTES as u32) as usize <= target.shared_bytes
                && (count >= MIN_THREADS.min(most) || len < f64::from(MIN_THREADS))
        }))
    };
    let mut consider = |load: &Load, tile: TileShape, depth: usize| {
        let time = nanoseconds(load, tile, depth)?;
        if time < least {
            (least, best) = (time, Some((tile, depth)));
        }
        Some(())
    };
    for (load, tile) in tiles(steps, shape, 0, 0) {
        DEPTHS.into_iter().try_for_each(|depth| consider(&load, tile, depth));
    }
    if shape[0] > 1 && steps.stop.is_none() {
        let stage = Stage::of(steps);
        for stages in 1..=MAX_STAGES {
            let halo = steps.reach[0].iter().sum::<u32>() as usize * stages;
            for (load, mut tile) in tiles(&stage.flat, [1, shape[1], shape[2]], stages, stage.earlier.len()) {
                for segments in 1..=MAX_SEGMENTS.min(shape[0]) {
                    tile.patch[0] = (shape[0].div_ceil(segments) + halo) as u32;
                    consider(&load, tile, stages);
                }
            }
        }
    }
    best
}
