//! What the planner asks of a back end: one fused pass, as plain data.

use super::{ALIGNMENT, Blocks, Chain, Resident, Steps, Strides};
use crate::graph::{Parts, Product, Summation};
use crate::ir::{Binary, Function, Ty};

/// One fused pass over an index range. It holds no lengths, host numbers or source lines, so it keys the cache.
///
/// In its functions, `Param` names a position in `params`, `Read` names one in `inputs` with column 0, and the sites
/// of `Check` count from 0.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Kernel {
    pub params: Vec<Ty>,
    /// The columns that are read.
    pub inputs: Vec<Ty>,
    /// Gives the `stores` columns that are stored at each index, followed by the *item* that the form takes.
    pub feed: Feed,
    /// It is zero unless the form is a map or a fold, which compute each element exactly once.
    pub stores: usize,
    pub form: Form,
    /// Whether the launch has a fault cell. If the cell is set, the data may be garbage and no loop may run.
    pub guarded: bool,
}

/// A function of an element's place. Its arguments are the `indices`, and then the `streams`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Feed {
    pub indices: Vec<Index>,
    /// Inputs that are read at one of the indices, whatever the data.
    pub streams: Vec<(u32, Index)>,
    pub strides: Strides,
    pub function: Function,
}

/// An index that a skeleton works out for each element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Index {
    /// The flat index.
    Own,
    /// The position that the view of this number has among the feed's [`Strides`].
    Strided(u32),
    /// In an [`Interior`], the flat index of the cell at this offset from the window's centre.
    Neighbour([i32; 3]),
}

/// What a pass does with its items. Each `finish` is an epilogue: it maps an output's index and value to the last output columns.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    /// There is no item. With an interior, the launch's extent is the grid.
    Map(Option<Interior>),
    /// Folds each row in the one grouping.
    Fold { operator: Operator, finish: Function, rows: Option<Rows> },
    /// Folds and maps of the same rows, one after another. The kernel's own feed is empty.
    Chain(Chain),
    /// For each index, the fold of the items before it or, if `inclusive`, up to it. Only a GPU is given rows.
    Scan { operator: Operator, finish: Function, inclusive: bool, rows: Option<Rows> },
    /// An item is a flag and a value. The outputs are the flagged values, in order, and then their `u64` count.
    Filter,
    /// There is no item, and the feed's `Write`s go to outputs of these types.
    Write(Vec<Ty>),
    /// There is no item. `elements` gives all those of the outputs from parameters alone, and no back end sees it.
    List { elements: Function, types: Vec<Ty> },
    /// An item is this many parts, which go to as many consecutive cells of the outputs.
    Spread(usize),
    /// An item is a part for each member of its team in a second pass. `then` takes the index of such a member and a
    /// part from each in the first pass, and its `Write`s go to outputs of these types. The launch's length is that of the
    /// second pass.
    Handover { teams: Teams, then: Function, types: Vec<Ty> },
    /// Handovers in a row. An item is the parts that the first leg is given. Each of `then` takes an index and the parts that
    /// its leg gives that element, and gives those of the next leg. The last is as in a handover.
    Relay { legs: Vec<Leg>, then: Vec<Function>, types: Vec<Ty> },
    /// An item is a `u32` or `u64` bin and a value, whose columns are combined into that bin of the outputs, in any
    /// order. They are 32-bit integers, or 64-bit ones that add. An item beyond the bins is left
    /// out. A bin starts as its operation's identity.
    Tally(Vec<Binary>),
    /// Orders the items by their `u8` digit of 6 to 8 `bits`, and keeps the order of those whose digits are equal.
    Distribute { bits: u32, digit: Function, finish: Function },
    /// Gives the least items of each row, in order. An item is one or two unsigned words, and a row is no longer than
    /// [`sortable_row`](super::sortable_row) allows.
    SortRows { finish: Function },
    /// An item is the first state of a loop over a window. The launch's extent is the grid.
    Slide(Box<Slide>),
    /// The kernel's feed gives `[batch, m, k]` items, and the right one `[batch, k, n]`.
    Contract(Box<Contraction>),
    /// Several steps of a loop over a grid.
    Steps(Box<Steps>),
    /// All the steps of a small loop.
    Resident(Box<Resident>),
    /// A loop, whose step has plans of its own. The kernel is empty, and no back end sees it.
    Loop,
}

/// The lengths that a form needs for a launch, beside the number of indices.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Extent {
    None,
    /// The three axes of a map with an interior, of a slide, or of steps.
    Grid([usize; 3]),
    /// What a fold folds, or a scan of rows scans. The elements of a row lie `stride` apart, and that many rows are interleaved.
    Rows {
        count: usize,
        width: usize,
        stride: usize,
    },
    /// The length of the rows that are sorted, and how many items each gives.
    Sorted {
        width: usize,
        count: usize,
    },
    /// The bins of a tally, or the values that a filter has room for.
    Room(usize),
    /// The distance between the members of a team, in the first pass of a handover and in the second.
    Strides([usize; 2]),
    Product {
        batch: usize,
        m: usize,
        k: usize,
        n: usize,
        blocks: Blocks,
    },
}

/// Each gives the lengths of one variant, in order, for the skeleton whose form has that.
impl Extent {
    pub fn grid(self) -> [usize; 3] {
        if let Self::Grid(axes) = self { axes } else { unreachable!("only a window has a grid") }
    }

    pub fn rows(self) -> [usize; 3] {
        if let Self::Rows { count, width, stride } = self {
            [count, width, stride]
        } else {
            unreachable!("only a fold or a scan has rows")
        }
    }

    pub fn sorted(self) -> [usize; 2] {
        if let Self::Sorted { width, count } = self { [width, count] } else { unreachable!("it sorts no rows") }
    }

    pub fn room(self) -> usize {
        if let Self::Room(len) = self { len } else { unreachable!("only a tally or a filter has room") }
    }

    pub fn strides(self) -> [usize; 2] {
        if let Self::Strides(strides) = self { strides } else { unreachable!("only a handover has teams") }
    }

    pub fn product(self) -> ([usize; 4], Blocks) {
        if let Self::Product { batch, m, k, n, blocks } = self {
            ([batch, m, k, n], blocks)
        } else {
            unreachable!("it is no contraction")
        }
    }
}

/// How the elements of two passes form teams. Where members lie `stride` apart, each `size` rows of that length hold
/// `stride` teams, one in each column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Teams {
    /// The members of a team in either pass.
    pub sizes: [usize; 2],
    /// Whether the stride is 1.
    pub are_adjacent: [bool; 2],
}

/// How one pass spreads out the parts of its elements, and how the next takes them in chunks. The chunks cut across whole
/// elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Leg {
    pub given: Parts,
    pub taken: Parts,
}

impl Leg {
    /// The length of the blocks of cells that no part leaves in any of `legs`, if one of them has that length.
    pub fn block(legs: &[Self]) -> Option<usize> {
        let spans = || legs.iter().map(|leg| leg.taken.count.saturating_mul(leg.taken.stride));
        spans().max().filter(|block| spans().all(|span| block.is_multiple_of(span)))
    }
}

/// A quicker feed for the cells of a grid whose windows cross no edge.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Interior {
    pub feed: Feed,
    /// How many cells at each end of each axis are not interior.
    pub margin: [u32; 3],
    /// How many cells at each end of each axis the windows' grid has, and the pass's has not.
    pub trim: [u32; 3],
    /// Whether every row of both grids starts aligned.
    pub aligned: bool,
}

/// The operator of a fold or a scan, or the step of a contraction.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Operator {
    /// The parameters that hold `init`.
    pub init: Vec<u32>,
    pub function: Function,
}

/// What a fold or a scan knows of its rows, if it has more than one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Rows {
    /// The length, rounded up to a power of two. Beyond [`Rows::LONG`] all are alike.
    pub span: u32,
    pub is_strided: bool,
    /// Whether the stride is aligned, if there is one, and else the length.
    pub aligned: bool,
}

impl Rows {
    pub const LONG: u32 = 1 << 14;

    pub(crate) fn of(width: usize, stride: usize) -> Self {
        let (span, is_strided) = (width.clamp(2, Self::LONG as usize).next_power_of_two() as u32, stride > 1);
        Self { span, is_strided, aligned: if is_strided { stride } else { width }.is_multiple_of(ALIGNMENT) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Contraction {
    pub right: Feed,
    /// Maps an accumulator, a left item and a right item to the next accumulator.
    pub step: Operator,
    pub finish: Function,
    pub sizes: Sizes,
}

impl Contraction {
    /// Whether the CPU keeps each right matrix of a plain product of this shape in its cache, whole.
    pub fn is_small(shape: [usize; 3]) -> bool {
        crate::lower::is_small_product(shape)
    }
}

/// A loop over the cells of each window in row-major order, but for the first and the last.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Slide {
    pub radius: [u32; 3],
    /// They have the [padded shape](super::padded_shape) of the grid, so a window's corner has the index of its result.
    pub cells: Feed,
    /// One for each cell of a window, whose rows start aligned.
    pub weights: Feed,
    /// Maps the state, a cell and its weights to the next state. It can do no harm.
    pub step: Function,
    pub finish: Function,
}

/// What a contraction knows of its shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sizes {
    /// Whether the rows of each operand are aligned.
    pub aligned: [bool; 2],
    /// `m`, `k` and `n`, rounded up to powers of two. Beyond [`Sizes::LONG`] all are alike.
    pub spans: [u32; 3],
    pub results: Results,
    pub has_blocks: bool,
    /// Whether this is a plain product of two stored matrices, which a library may work out in any order.
    pub library: bool,
}

/// How many results a contraction has, and so how many a thread may take while a GPU stays busy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Results {
    Few,
    Some,
    Many,
}

impl Sizes {
    pub const LONG: u32 = 64;

    pub(crate) fn of(Product { batch, m, k, n, summation }: Product, blocks: Option<Blocks>) -> Self {
        let span = |len: usize| len.min(Self::LONG as usize).next_power_of_two() as u32;
        let results = match batch * m * n * blocks.map_or(1, |blocks| blocks.count) {
            ..0x2_0000 => Results::Few,
            0x20_0000.. if m.min(n) > Self::LONG as usize => Results::Many,
            _ => Results::Some,
        };
        Self {
            aligned: [k, n].map(|len| len.is_multiple_of(ALIGNMENT)),
            // Few results take little time whatever the tile, unless the shared axis is long. So they share a kernel.
            spans: if results == Results::Few && batch == 1 && m.min(n) >= 16 {
                [Self::LONG; 3]
            } else {
                [m, k, n].map(span)
            },
            results,
            has_blocks: blocks.is_some(),
            library: summation == Summation::Free,
        }
    }
}

impl Form {
    /// What users are told that the kernel is.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Map(None) => "map",
            Self::Map(Some(_)) | Self::Slide(_) => "window",
            Self::Fold { .. } => "fold",
            Self::Chain(_) => "rows",
            Self::Scan { .. } => "scan",
            Self::Filter => "filter",
            Self::List { .. } => "list",
            Self::Write(_) | Self::Spread(_) => "write",
            Self::Handover { .. } | Self::Relay { .. } => "handover",
            Self::Tally(_) => "tally",
            Self::Distribute { .. } | Self::SortRows { .. } => "sort",
            Self::Contract(_) => "contract",
            Self::Steps(_) | Self::Resident(_) => "steps",
            Self::Loop => "loop",
        }
    }
}

impl Kernel {
    /// The types of an item.
    pub fn item(&self) -> Vec<Ty> {
        self.feed.function.result_types().split_off(self.stores)
    }

    /// The types of the outputs: the stored columns, then the form's.
    pub fn outputs(&self) -> Vec<Ty> {
        let own = match &self.form {
            Form::Map(_) | Form::Loop => Vec::new(),
            Form::Fold { finish, .. }
            | Form::Scan { finish, .. }
            | Form::Distribute { finish, .. }
            | Form::SortRows { finish } => finish.result_types(),
            Form::Slide(slide) => slide.finish.result_types(),
            Form::Chain(chain) => chain.outputs.clone(),
            Form::Resident(resident) => resident.outputs(),
            Form::Steps(steps) => self.item()[..steps.kept].to_vec(),
            Form::Contract(contraction) => contraction.finish.result_types(),
            Form::Filter => [&self.item()[1..], &[Ty::U64]].concat(),
            Form::Write(types)
            | Form::List { types, .. }
            | Form::Handover { types, .. }
            | Form::Relay { types, .. } => types.clone(),
            Form::Spread(count) => self.item()[..self.item().len() / count].to_vec(),
            Form::Tally(_) => self.item().split_off(1),
        };
        [&self.feed.function.result_types()[..self.stores], &own].concat()
    }

    pub fn functions(&self) -> impl Iterator<Item = &Function> {
        let own = match &self.form {
            Form::Map(interior) => interior.iter().map(|interior| &interior.feed.function).collect(),
            Form::Fold { operator, finish, .. } | Form::Scan { operator, finish, .. } => {
                vec![&operator.function, finish]
            }
            Form::Distribute { digit, finish, .. } => vec![digit, finish],
            Form::Contract(c) => vec![&c.right.function, &c.step.function, &c.finish],
            Form::Handover { then: only, .. } | Form::SortRows { finish: only } | Form::List { elements: only, .. } => {
                vec![only]
            }
            Form::Resident(resident) => resident.phases.iter().flat_map(|phase| phase.functions()).collect(),
            Form::Steps(steps) => steps.sweeps.iter().flat_map(|sweep| [&sweep.inside, &sweep.anywhere]).collect(),
            Form::Relay { then, .. } => then.iter().collect(),
            Form::Slide(s) => vec![&s.cells.function, &s.weights.function, &s.step, &s.finish],
            Form::Chain(chain) => chain.stages.iter().flat_map(|stage| stage.functions()).collect(),
            Form::Filter | Form::Write(_) | Form::Spread(_) | Form::Tally(_) | Form::Loop => Vec::new(),
        };
        [&self.feed.function].into_iter().chain(own)
    }
}

impl Feed {
    /// The feed of the first `count` results alone.
    pub fn truncated(&self, count: usize) -> Self {
        let mut function = self.function.clone();
        function.body.results.truncate(count);
        Self { function: function.simplified(), ..self.clone() }
    }
}
