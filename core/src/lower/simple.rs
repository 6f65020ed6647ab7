//! The simple graph, whose every node fuses into a kernel or is the form of one.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use super::Wiring;
use crate::graph::{Grid, NodeIds, Parts, Product, Usage, View};
use crate::scalar::Types;
use crate::trace::{Fault, Routine};

/// Producers come first.
pub(crate) struct Simple {
    pub nodes: Vec<Node>,
    /// For each node of the user's graph, the one that has its elements.
    pub results: Vec<usize>,
}

pub(crate) struct Node {
    pub len: usize,
    pub types: Types,
    pub kind: Kind,
    /// The nodes that are read element by element.
    pub inputs: NodeIds,
    /// Those that are read elsewhere: by the closure, in the order in which it has captured them, or by a view.
    pub reads: SmallVec<[Read; 2]>,
    pub closure: Option<Closure>,
    /// The node of the user's graph that it is part of.
    pub origin: usize,
    pub usage: Usage,
}

/// Up to `Window` these are *maps*, which are computed wherever they are wanted. The others are the forms of kernels, and
/// are described there.
#[derive(Clone, PartialEq)]
pub(crate) enum Kind {
    Stored,
    /// The closure maps the flat index and the inputs' columns to an element.
    Map,
    /// A map that only moves elements about, and so promises to store nothing. It has parts if it only takes those.
    Move(Option<Parts>),
    /// These columns of all the inputs.
    Columns(Range<usize>),
    /// What it reads at the positions of a merged view. If it reads nothing, those positions.
    View(View),
    /// The closure takes the flat index, a flag, and an index for each cell of the window. The flag is a literal in
    /// every kernel. If it is set, the window crosses no edge, and the indices are those of its cells.
    Window(Grid),
    /// With a width, each line of that many elements is folded. They lie `stride` apart.
    Fold {
        width: Option<usize>,
        stride: usize,
    },
    /// With a width, each row of that many elements is scanned.
    Scan {
        inclusive: bool,
        width: Option<usize>,
    },
    Filter,
    /// The closure takes what a map's does, and writes.
    Write(Cells),
    /// The closure gives all the elements in order, from the host's numbers alone.
    List,
    /// The closure is the operator, without `init`.
    Tally,
    /// The closure gives an element's digit, which has this many bits.
    Distribute(u32),
    /// The least `count` of each row of `width` elements, in order. Those are one or two unsigned words.
    SortRows {
        width: usize,
        count: usize,
    },
    /// The inputs are the first states, the padded cells and the weights, and the closure is the step.
    Slide(Grid),
    /// With blocks, each of those has a batch of results to itself.
    Contract(Product, Option<Blocks>),
    /// A loop of the user's, which has plans of its own. Its inputs are stored.
    Loop,
    /// Several steps of a loop over a grid. The input is the fields, and the columns have these lengths.
    Steps {
        wiring: Arc<Wiring>,
        shape: [usize; 3],
        lens: Vec<usize>,
    },
}

/// Consecutive stretches of a contraction's shared axis. The last may be cut short by its end.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Blocks {
    pub start: usize,
    pub len: usize,
    pub count: usize,
}

/// The cells that a write fills.
#[derive(Clone, PartialEq)]
pub(crate) enum Cells {
    /// All, an element at a time.
    Elements,
    /// All: the parts of each element of the input, in order.
    Parts(Parts),
    /// Some elements. The others are those of a second input.
    Changes,
    /// All, of columns that are not those of one element and have these lengths.
    Uneven(Vec<usize>),
}

#[derive(Clone, Copy)]
pub(crate) struct Read {
    pub source: usize,
    /// At how many indices, for each element.
    pub count: u64,
    /// Whether the source's elements are read about once each, so that computing them in place wastes nothing.
    pub is_once: bool,
}

#[derive(Clone)]
pub(crate) struct Closure {
    pub routine: Arc<Routine>,
    pub params: Vec<Word>,
    pub sites: Vec<Blame>,
}

/// A position among the parameters or the sites of one closure of a node in the user's graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Binding {
    pub node: u32,
    pub closure: u32,
    pub position: u32,
}

/// Where a parameter comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Word {
    /// It follows from the graph, as a length does.
    Fixed(u64),
    /// The offset of a view, to which this node of the user's graph adds its shift.
    Shifted(u64, u32),
    Bound(Binding),
    Turn(Turn),
}

/// A number that a loop gives to each run of its step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Turn {
    /// How far the step's number is ahead of the clock. It wraps.
    Ahead,
    /// How many steps the run takes.
    Depth,
    /// Whether a stop is a fault.
    IsArmed,
}

/// Where a site comes from.
#[derive(Clone, Copy)]
pub(crate) enum Blame {
    /// It is a fault of the operation itself, at the line of this node in the user's graph.
    Operation(Fault, usize),
    Bound(Binding),
}

impl Node {
    pub fn is_map(&self) -> bool {
        matches!(self.kind, Kind::Map | Kind::Move(_) | Kind::Columns(_) | Kind::View(_) | Kind::Window(_))
    }

    pub fn is_fold(&self) -> bool {
        matches!(self.kind, Kind::Fold { .. })
    }

    pub fn is_stored(&self) -> bool {
        matches!(self.kind, Kind::Stored)
    }

    pub fn is_uneven(&self) -> bool {
        matches!(self.kind, Kind::Filter | Kind::Write(Cells::Uneven(_)) | Kind::Loop | Kind::Steps { .. })
    }

    /// Whether it depends on no other node.
    pub fn is_source(&self) -> bool {
        self.inputs.is_empty() && self.reads.is_empty()
    }

    pub fn grid(&self) -> Option<Grid> {
        if let Kind::Window(grid) = self.kind { Some(grid) } else { None }
    }

    /// The node whose columns a write starts from.
    pub fn base(&self) -> Option<usize> {
        matches!(self.kind, Kind::Write(Cells::Changes)).then(|| self.inputs[1])
    }

    /// The reads that take place. A closure may capture an array and drop what it reads there.
    pub fn live_reads(&self) -> impl Iterator<Item = Read> {
        self.reads.iter().copied().filter(|read| read.count > 0)
    }

    /// The nodes that it needs, with repeats.
    pub fn sources(&self) -> impl Iterator<Item = usize> {
        self.inputs.iter().copied().chain(self.live_reads().map(|read| read.source))
    }

    pub fn cost(&self) -> crate::ir::Cost {
        self.closure.as_ref().map(|closure| closure.routine.cost).unwrap_or_default()
    }

    pub fn element_bytes(&self) -> usize {
        self.types.iter().map(|ty| ty.size()).sum()
    }
}
