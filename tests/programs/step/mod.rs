//! One array operation of a program. Arrays are kept flat, and an operation that has axes first reshapes its operand.

mod generate;
mod looping;
mod on_device;
mod on_host;

use looping::Loop;
pub use on_device::{Arrays, Stored, handles};

use crate::closure::Closure;
use crate::table::{Kind, Row};

pub type Shape = [usize; 3];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Edge {
    Periodic,
    Clamp,
    Mirror,
    Valid,
    Ends([Row; 2]),
}

/// A field of type `usize` that is called `other` is the number of an earlier array.
#[derive(Clone, Debug)]
pub enum Operation {
    /// It ignores its operand, as the next two do.
    Data {
        len: usize,
        seed: u64,
        is_awkward: bool,
        from_vec: bool,
    },
    Full {
        len: usize,
        value: Row,
    },
    Range {
        len: usize,
        map: Closure,
    },
    Map(Closure),
    Enumerate(Closure),
    Zip {
        other: usize,
        map: Closure,
    },
    Fold {
        init: Row,
        op: Closure,
    },
    FoldAxis {
        shape: Shape,
        axis: usize,
        init: Row,
        op: Closure,
    },
    /// Each element with the fold of its line, once or twice over.
    Normalise {
        shape: Shape,
        axis: usize,
        rounds: usize,
        init: Row,
        op: Closure,
        map: Closure,
    },
    /// Over every axis but this.
    FoldOthers {
        shape: Shape,
        axis: usize,
        init: Row,
        op: Closure,
    },
    FoldSegments {
        offsets: Vec<usize>,
        init: Row,
        op: Closure,
    },
    FoldRuns {
        key: Closure,
        init: Row,
        op: Closure,
    },
    ScanAxis {
        shape: Shape,
        axis: usize,
        inclusive: bool,
        init: Row,
        op: Closure,
    },
    ScanByKey {
        key: Closure,
        inclusive: bool,
        init: Row,
        op: Closure,
    },
    /// The closure takes some `cells` of the window.
    SlidingMap {
        shape: Shape,
        window: Shape,
        edges: [Edge; 3],
        cells: Vec<usize>,
        map: Closure,
    },
    /// A loop of the host's over a large window, whose step also takes the cell's number.
    SlidingFold {
        shape: Shape,
        window: Shape,
        edges: [Edge; 3],
        init: Row,
        step: Closure,
    },
    /// Each axis has a start, an end and a step. If one is `moving`, only that is cut, from a start on the device.
    Slice {
        shape: Shape,
        ranges: [[usize; 3]; 3],
        moving: Option<usize>,
    },
    Permute {
        shape: Shape,
        order: Shape,
    },
    Reverse {
        shape: Shape,
        axis: usize,
    },
    Broadcast {
        shape: Shape,
        to: Shape,
    },
    Concatenate {
        other: usize,
        shapes: [Shape; 2],
        axis: usize,
    },
    Gather {
        len: usize,
        index: Closure,
    },
    /// Each pair along the axis is swapped and, with an operator, the first is replaced by what that makes of both.
    Pairs {
        shape: Shape,
        axis: usize,
        op: Option<Closure>,
    },
    /// Pairs in one pass after another, whose members lie each of `strides` apart. What fills no block is left out.
    Butterflies {
        strides: Vec<usize>,
        op: Closure,
    },
    /// Each row's running folds, by a loop of its own.
    WalkRows {
        width: usize,
        is_reversed: bool,
        init: Row,
        step: Closure,
    },
    /// Applies `next` for as long as a costly scramble of the position says.
    Iterate {
        next: Closure,
    },
    /// Some cells of the product of two matrices of `f64` with this shared axis, which hold the elements over and over.
    Product {
        /// The rows and the columns of the product, and the step between the cells that it gives.
        sides: [usize; 3],
        depth: usize,
    },
    Filter(Closure),
    Sort,
    SortByKey(Closure),
    SortAxis {
        shape: Shape,
        axis: usize,
        key: Closure,
    },
    TopK {
        shape: Shape,
        count: usize,
        key: Closure,
    },
    SelectNth {
        shape: Shape,
        axis: usize,
        ranks: Vec<usize>,
    },
    /// A stretch of the sorted array, which nothing else sees.
    SortedPart(std::ops::Range<usize>),
    /// By a comparison of `u64` keys.
    SortBy(Closure),
    /// Each of the other's elements goes to the bin that `index` makes of it and its position.
    Scatter {
        other: usize,
        index: Closure,
        op: Closure,
    },
    /// The same for floats, in an exact sum.
    ScatterAdd {
        other: usize,
        index: Closure,
    },
    Bincount {
        bins: usize,
        index: Closure,
    },
    /// The values are the first of the other's.
    WithSlice {
        other: usize,
        shape: Shape,
        ranges: [[usize; 3]; 3],
        moving: Option<usize>,
    },
    Evolve(Box<Loop>),
    WithIndices {
        other: usize,
        index: Closure,
    },
    /// The right operand is the other's elements, over and over. It may be stored as its transpose.
    Contract {
        other: usize,
        shape: Shape,
        columns: usize,
        is_transposed: bool,
        init: Row,
        step: Closure,
    },
    /// The items of each row, whose stream is the seeds for as long as `more` holds.
    Unfold {
        capacity: usize,
        more: Closure,
        next: Closure,
    },
}

/// What becomes of an array once it is made.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Handling {
    /// Its handle is dropped after its last use.
    Lazy,
    Held,
    Stored,
    /// It is folded and read, and so computed without being stored.
    Peeked,
}

#[derive(Clone, Debug)]
pub struct Step {
    pub operand: usize,
    pub operation: Operation,
    pub kind: Kind,
    pub handling: Handling,
}

impl Step {
    pub fn is_source(&self) -> bool {
        matches!(self.operation, Operation::Data { .. } | Operation::Full { .. } | Operation::Range { .. })
    }

    /// Whether any operator that it has is surely associative, as reverse mode needs it to be.
    pub fn is_associative(&self) -> bool {
        use Operation::*;
        match &self.operation {
            Evolve(body) => body.is_associative(),
            Fold { op, .. }
            | FoldAxis { op, .. }
            | FoldOthers { op, .. }
            | FoldSegments { op, .. }
            | FoldRuns { op, .. } => op.is_associative(),
            Normalise { op, .. } | ScanAxis { op, .. } | ScanByKey { op, .. } | Scatter { op, .. } => {
                op.is_associative()
            }
            _ => true,
        }
    }

    /// The arrays that it uses besides its operand.
    pub fn others(&self) -> Vec<usize> {
        use Operation::*;
        let (other, closures): (Option<&usize>, Vec<&Closure>) = match &self.operation {
            Evolve(body) => return body.captured(),
            Data { .. } | Full { .. } | Slice { .. } | Permute { .. } | Reverse { .. } | Broadcast { .. } | Sort => {
                (None, vec![])
            }
            Range { map: f, .. } | Map(f) | Enumerate(f) | SlidingMap { map: f, .. } => (None, vec![f]),
            Filter(f) | SortByKey(f) | SortBy(f) | Gather { index: f, .. } | Bincount { index: f, .. } => {
                (None, vec![f])
            }
            Fold { op, .. } | FoldAxis { op, .. } | FoldSegments { op, .. } | ScanAxis { op, .. } => (None, vec![op]),
            FoldRuns { key, op, .. } | ScanByKey { key, op, .. } => (None, vec![key, op]),
            Butterflies { op: f, .. } | WalkRows { step: f, .. } | Iterate { next: f } => (None, vec![f]),
            SelectNth { .. } | SortedPart(_) | Product { .. } => (None, vec![]),
            FoldOthers { op: f, .. } | SlidingFold { step: f, .. } | SortAxis { key: f, .. } | TopK { key: f, .. } => {
                (None, vec![f])
            }
            Normalise { op, map, .. } => (None, vec![op, map]),
            Pairs { op, .. } => (None, op.iter().collect()),
            Unfold { more, next, .. } => (None, vec![more, next]),
            Concatenate { other, .. } | WithSlice { other, .. } => (Some(other), vec![]),
            Zip { other, map: f }
            | WithIndices { other, index: f }
            | ScatterAdd { other, index: f }
            | Contract { other, step: f, .. } => (Some(other), vec![f]),
            Scatter { other, index, op } => (Some(other), vec![index, op]),
        };
        other.into_iter().chain(closures.into_iter().flat_map(|closure| &closure.reads)).copied().collect()
    }
}

/// The shifts and the factors of the scramble in an [`Operation::Iterate`]. It goes on until that gives a multiple of 5.
fn scramble() -> impl Iterator<Item = (u64, u64)> {
    (0..60).map(|k| (k % 7 + 1, 2 * k + 3))
}

/// The shape that `ranges` cut out.
fn sliced(ranges: [[usize; 3]; 3]) -> Shape {
    ranges.map(|[start, end, step]| (end - start).div_ceil(step))
}
