//! How the threads of a contraction divide its results and its shared axis.

use foldwork_core::internal::ir::{Expr, Function, Stmt, Ty};
use foldwork_core::internal::{Contraction, Kernel, Results, Sizes};

use super::bytes_of;
use super::source::Source;
use super::tiling::{THREADS, threads};
use crate::kernel::{VECTOR_BYTES, VECTOR_LANES};
use crate::{Dialect, Target};

/// The bytes of sums that a thread keeps in registers, and of the next slab.
const SUM_BYTES: usize = 512;
const FETCHED_BYTES: usize = 160;
/// A slab is unrolled to at most this much work, which also bounds the compile time.
const UNROLLED_WORK: u64 = 2048;
/// A step of no more work than this needs few registers of its own.
const LIGHT_STEP: u64 = 4;
const DEPTH: u32 = 16;
/// The side of a full team.
const SIDE: u32 = 16;
/// The steps that the tensor cores take at once.
pub const TILE_DEPTH: u32 = 4;
/// Smaller teams share a group.
const MIN_GROUP: u32 = 128;

/// All are powers of two. Of each pair, the first is for the rows and the left operand.
#[derive(Clone, Copy)]
pub struct Blocking {
    /// The teams of a group, each with a tile of its own.
    pub teams: u32,
    /// A team is a rectangle of threads with these sides.
    pub sides: [u32; 2],
    /// The rows and columns of a thread's results.
    pub square: [u32; 2],
    pub depth: u32,
    /// Whether an operand's neighbours in memory lie along the shared axis.
    pub lies_along: [bool; 2],
    /// How many neighbours are loaded at once.
    pub runs: [u32; 2],
    /// Whether warps take their steps together, on the tensor cores.
    pub has_tiles: bool,
}

/// Whether `step` adds the product of two `f64` to a third, with one rounding.
fn is_f64_product(step: &Function) -> bool {
    let (&[sum, a, b], &[Stmt::Let { id, expr, .. }]) = (&step.body.args[..], &step.body.stmts[..]) else {
        return false;
    };
    step.ty(id) == Ty::F64
        && step.body.results == [id]
        && [Expr::MulAdd(a, b, sum), Expr::MulAdd(b, a, sum)].contains(&expr)
}

impl Blocking {
    /// The blocking that suits the shape, if the elements and the step are small.
    fn ideal(sizes: Sizes, are_transposed: [bool; 2], target: &Target) -> Self {
        let ([m, k, n], is_large) = (sizes.spans, sizes.results == Results::Many);
        let (full, depth) = match sizes.results {
            // A lone group has only its own work to do while it waits for a slab.
            Results::Few => (2, Sizes::LONG),
            Results::Some => (4, if m.min(n) < SIDE { 2 * DEPTH } else { DEPTH }),
            Results::Many => (8, DEPTH),
        };
        // A thin product is bound by its loads, so it has as many threads as it can use.
        let most = |own: u32, other: u32| match own {
            _ if own.max(other) <= SIDE => 2,
            _ if own > other => (other / 4).clamp(1, full),
            _ => full,
        };
        let square = if is_large { [full; 2] } else { [most(m, n).min(m), most(n, m).min(n)] };
        let mut sides =
            if is_large { [SIDE; 2] } else { [m.min(SIDE * full) / square[0], n.min(SIDE * full) / square[1]] };
        while sides[0] * sides[1] > threads(THREADS, target) {
            sides[usize::from(sides[1] > sides[0])] /= 2;
        }
        // The next slab waits in registers. Without vectors it takes more, and OpenCL cannot be told how few to use.
        let has_vectors = [0, 1].map(|axis| sizes.aligned[axis] && !are_transposed[axis]);
        let is_tight = is_large && (has_vectors != [true; 2] || target.dialect != Dialect::Cuda);
        Self {
            teams: (threads(MIN_GROUP, target) / (sides[0] * sides[1])).max(1),
            sides,
            square,
            depth: (if is_tight { depth / 2 } else { depth }).min(k.max(VECTOR_LANES)),
            lies_along: [!are_transposed[0], are_transposed[1]],
            runs: has_vectors.map(|has_vectors| if has_vectors { VECTOR_LANES } else { 1 }),
            has_tiles: false,
        }
    }

    pub fn new(kernel: &Kernel, contraction: &Contraction, operands: [&Source; 2], target: &Target) -> Self {
        let are_transposed = [&kernel.feed, &contraction.right].map(|feed| feed.strides.crossing.is_some());
        let (mut blocking, step) = (Self::ideal(contraction.sizes, are_transposed, target), &contraction.step.function);
        blocking.has_tiles = target.has_tensor_cores && is_f64_product(step);
        let work = step.cost().work.max(step.cost().size).max(1);
        let finish_work = contraction.finish.cost().size.max(1);
        loop {
            let Self { teams, square, depth, .. } = blocking;
            let each = |bytes: &dyn Fn(usize, &Source) -> usize| bytes(0, operands[0]) + bytes(1, operands[1]);
            let shared = each(&|axis, Source { item, .. }| {
                bytes_of(item) * (teams * blocking.room(axis)) as usize + VECTOR_BYTES * item.len()
            });
            let fetched = each(&|axis, Source { streams, item, .. }| {
                let bytes = bytes_of(item).max(streams.iter().map(|(column, _)| column.ty.size()).sum());
                bytes * (depth * blocking.tile(axis) / blocking.team()) as usize
            });
            let cells = u64::from(square[0] * square[1]);
            let is_crowded =
                cells as usize * bytes_of(&step.result_types()) > SUM_BYTES || cells * finish_work > UNROLLED_WORK;
            let is_large =
                (cells * u64::from(depth)).saturating_mul(work) > UNROLLED_WORK || shared > target.shared_bytes;
            match (is_crowded, is_large) {
                (false, _) if (is_large || fetched > FETCHED_BYTES) && depth > 4 => blocking.depth /= 2,
                (true, _) | (_, true) if cells > 1 => blocking.square[usize::from(square[1] >= square[0])] /= 2,
                _ if shared > target.shared_bytes && teams > 1 => blocking.teams /= 2,
                (_, true) if depth > 1 => blocking.depth /= 2,
                _ => break,
            }
        }
        let Self { sides, square, depth, .. } = blocking;
        let has_tiles =
            blocking.has_tiles && sides == [SIDE; 2] && square[0] >= 2 && square[1] >= 4 && depth >= TILE_DEPTH;
        // The tensor cores leave no time for a warp's loads and stores to take two rounds.
        let longest = if has_tiles { VECTOR_LANES / 2 } else { VECTOR_LANES };
        let runs = [0, 1].map(|axis| blocking.runs[axis].min(blocking.line(axis)).min(longest));
        Self { runs, has_tiles, ..blocking }
    }

    /// The threads of a team.
    pub fn team(self) -> u32 {
        self.sides[0] * self.sides[1]
    }

    /// The rows or the columns of a tile.
    pub fn tile(self, axis: usize) -> u32 {
        self.sides[axis] * self.square[axis]
    }

    /// How many of a slab's items lie together in memory.
    pub fn line(self, axis: usize) -> u32 {
        if self.lies_along[axis] { self.depth } else { self.tile(axis) }
    }

    /// The distance between the layers of a slab. One that is written or read across them is padded.
    pub fn pitch(self, axis: usize) -> u32 {
        let padding = if self.lies_along[axis] { self.square[axis].min(VECTOR_LANES) } else { 0 };
        self.tile(axis) + if self.has_tiles { VECTOR_LANES } else { padding }
    }

    /// The cells of a team's two slabs. Those of the next team start in other banks.
    pub fn room(self, axis: usize) -> u32 {
        let cells = 2 * self.depth * self.pitch(axis);
        if self.teams == 1 {
            cells
        } else {
            cells.next_multiple_of(VECTOR_LANES) + self.tile(axis).clamp(VECTOR_LANES, SIDE)
        }
    }

    /// How many groups a multiprocessor should have registers for.
    pub fn resident(self, step: &Function) -> u32 {
        let threads = match (self.square[0] * self.square[1]) as usize * bytes_of(&step.result_types()) {
            bytes if bytes > SUM_BYTES / 2 => THREADS,
            bytes if bytes > SUM_BYTES / 8 || step.cost().work > LIGHT_STEP || self.depth > DEPTH => 2 * THREADS,
            bytes if bytes > SUM_BYTES / 32 => 3 * THREADS,
            _ => 4 * THREADS,
        };
        (threads / (self.teams * self.team())).min(8)
    }
}
