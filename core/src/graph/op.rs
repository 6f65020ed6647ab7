//! The operations on arrays. Each states its inputs and its closures, in order.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use super::{Axes, Loop, View};

/// The last parameters of an *operator* or a *step*, one for each column, are its `init`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Op {
    /// Data that is on the device.
    Stored,
    /// The closure maps the flat index and the columns of any inputs to an element. Without inputs it is a *source*.
    Map,
    /// These columns, of all the inputs side by side: `zip` and `unzip`.
    Columns(Range<usize>),
    /// The input, which is stored for as long as its readers need it. No kernel fuses across it.
    Pin,
    /// The elements of the input at the view's positions.
    View(View),
    /// Two inputs, of which the first has the length `split` along `axis`.
    Concatenate { axis: usize, split: usize },
    /// The first input, with the second at the view's positions.
    Update(View),
    /// Each element has some of the input's as its parts.
    Chunks(Parts),
    /// The inverse of `Chunks`.
    Flatten(Parts),
    /// The first closure maps the index of a cell and the cells of its window to an element. The others are those that
    /// the [`Window`] lists.
    Window(Window),
    /// An input, and an operator that folds each line in the one grouping.
    Fold(Lines),
    /// As for `Fold`, for the elements before each place or, if `inclusive`, up to it.
    Scan { lines: Lines, inclusive: bool },
    /// The elements of the first input at the positions in the second, which are checked.
    Gather,
    /// The first input, with the elements of the third at the positions in the second, which are checked.
    Scatter(Collision),
    /// How often each position occurs in the input.
    Count(Strays),
    /// The input's first column is a flag. The result has the other columns of the flagged elements, with room to spare,
    /// and last a column that holds only their number.
    Filter,
    /// A stable sort of the input, by its closure.
    Sort(Order),
    /// Of each row of `width` elements, those that a stable sort by the closure's key puts at these ranks.
    Rank { width: usize, ranks: Ranks },
    /// Two inputs, and a step that maps a sum and an element of each to the next sum.
    Contract(Product),
    /// The closure takes what a map's does, and writes every cell of the result. The first `width` columns have
    /// `capacity` cells for each element, and the others one.
    Collect { capacity: usize, width: usize },
    /// The inputs are the arrays of a state, and then those that the step only reads. The result has the columns of the last
    /// state, and if the loop may stop, last a column that holds only the number of its steps.
    Loop(Arc<Loop>),
    /// In a loop's step, its number. The input is the clock.
    StepNumber,
    /// In a loop's step, its input, which says whether the loop ends there.
    Stop,
}

/// Where the parts of `[T; N]` elements lie in an array of `T`: those of a row of `stride` elements make `count` rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the back ends' interface is not for users")]
pub struct Parts {
    pub count: usize,
    pub stride: usize,
}

/// The stretches of an array that are each folded or scanned as an array of their own.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Lines {
    /// Those along `axis`, where the input has this shape.
    Along { shape: Axes, axis: usize },
    /// Those between the offsets in a second input. Bad offsets give garbage, but do no harm.
    Segments,
}

/// What a scatter does with several values for one position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Collision {
    /// An operator without `init` folds them onto the old element, in their order.
    Fold,
    /// Floats are added to the old element exactly, and the sum is rounded once.
    ExactSum,
    /// Their sum is added to it. No order can change that either, but it is only as accurate as a sum of floats.
    AnchoredSum,
    KeepLast,
    /// There are none, and the positions are in bounds.
    Never,
}

/// What a count does with a position beyond the result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Strays {
    Fault,
    LeaveOut,
}

/// What the closure of a sort gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Order {
    /// An element's key.
    Key,
    /// Whether the first of two elements must come before the second.
    IsLess,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Ranks {
    All,
    /// This many, from the greatest down. Equal ones keep their order.
    Greatest(usize),
    At(Box<[usize]>),
}

impl Ranks {
    /// How many there are, in a row of this `width`.
    pub fn count(&self, width: usize) -> usize {
        match self {
            Self::All => width,
            &Self::Greatest(count) => count,
            Self::At(ranks) => ranks.len(),
        }
    }
}

/// `batch` products of an `m` by `k` matrix and a `k` by `n` one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Product {
    pub batch: usize,
    pub m: usize,
    pub k: usize,
    pub n: usize,
    pub summation: Summation,
}

/// The order of a contraction's steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Summation {
    InOrder,
    /// The step adds a product of numbers, and a long axis is summed in blocks.
    Blocked,
    /// The same, or any order that a library likes.
    Free,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Window {
    pub grid: Grid,
    /// One for each axis. The closures of those that have one come last, in this order.
    pub edges: SmallVec<[Edge; 3]>,
    /// Whether a second closure maps the index and the value of a cell to its element, where `Valid` would give it none.
    pub has_else: bool,
}

/// What a window sees beyond the ends of an axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Edge {
    Periodic,
    Clamp,
    Mirror,
    Valid,
    /// A closure without arguments gives the element before the start, and that after the end.
    Values,
    /// A closure maps the missing cell's index, as `i64`s, to its element.
    Function,
}

/// Axes of length 1 stand before an array's own, to make three.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Grid {
    /// The shape of the result.
    pub shape: [usize; 3],
    pub radius: [u32; 3],
    /// The radius where the result is smaller than what is read, and zero elsewhere.
    pub trim: [u32; 3],
}

impl Lines {
    /// One line of `len` elements.
    pub fn whole(len: usize) -> Self {
        Self::Along { shape: smallvec::smallvec![len], axis: 0 }
    }
}

impl Edge {
    /// Whether the cells outside come from a closure, and are not elements of the array.
    pub fn has_closure(self) -> bool {
        matches!(self, Self::Values | Self::Function)
    }
}

impl Grid {
    /// The offsets of the cells of a window of this `radius`, in row-major order.
    pub fn offsets(radius: [u32; 3]) -> impl Iterator<Item = [i32; 3]> {
        let span = move |axis: usize| -(radius[axis] as i32)..=radius[axis] as i32;
        span(0).flat_map(move |z| span(1).flat_map(move |y| span(2).map(move |x| [z, y, x])))
    }

    /// The number of cells in a window.
    pub fn cells(self) -> usize {
        self.radius.iter().map(|&radius| 2 * radius as usize + 1).product()
    }

    /// The shape of what is read.
    pub fn input_shape(self) -> [usize; 3] {
        std::array::from_fn(|axis| self.shape[axis] + 2 * self.trim[axis] as usize)
    }
}

impl Op {
    /// Whether the columns are not those of one element, and have lengths of their own. Such a node is only taken apart.
    pub fn is_uneven(&self) -> bool {
        matches!(self, Self::Filter | Self::Collect { .. } | Self::Loop(_))
    }
}
