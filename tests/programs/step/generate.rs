//! Makes a step that suits the arrays so far.

use foldwork::__derive::Ty;

use super::{Edge, Handling, Loop, Operation, Shape, Step, sliced};
use crate::choices::Choices;
use crate::closure::{Closure, Generator};
use crate::table::{Kind, Table};

/// No array is made much longer than this.
const MAX_LEN: usize = 100_000;

struct Maker<'a, 'b> {
    choices: &'a mut Choices<'b>,
    arrays: &'a [Table],
    is_risky: bool,
    /// Those of the operand.
    len: usize,
    own: Kind,
    /// That of the result.
    kind: Kind,
}

impl<'b> Maker<'_, 'b> {
    fn generator(&mut self, calls: usize) -> Generator<'_, 'b> {
        Generator::new(self.choices, self.arrays, calls, self.is_risky)
    }

    /// A closure from the `args` to a new kind of element, which is the step's.
    fn map(&mut self, calls: usize, args: &[Kind]) -> Closure {
        self.kind = Kind((self.own.0 + self.choices.below(2 * Kind::COUNT).saturating_sub(Kind::COUNT)) % Kind::COUNT);
        self.closure(calls, args, self.kind)
    }

    fn closure(&mut self, calls: usize, args: &[Kind], result: Kind) -> Closure {
        let args: Vec<Ty> = args.iter().flat_map(|kind| kind.types()).collect();
        self.generator(calls).closure(&args, &result.types(), None)
    }

    fn index(&mut self, calls: usize, args: &[Kind], bound: usize) -> Closure {
        let args: Vec<Ty> = args.iter().flat_map(|kind| kind.types()).collect();
        self.generator(calls).closure(&args, &[Ty::U64], Some(bound))
    }

    fn operator(&mut self, calls: usize) -> Closure {
        let types = self.own.types();
        self.generator(2 * calls).operator(&types)
    }

    fn other(&mut self, suits: impl Fn(&Table) -> bool) -> Option<usize> {
        let suitable: Vec<usize> = (0..self.arrays.len()).filter(|&k| suits(&self.arrays[k])).collect();
        (!suitable.is_empty()).then(|| self.choices.pick(&suitable))
    }

    fn ranges(&mut self, shape: Shape) -> [[usize; 3]; 3] {
        shape.map(|len| match self.choices.below(3) {
            0 => [0, len, 1],
            1 => [self.choices.below(len / 2 + 1), len, 1 + self.choices.below(3)],
            _ => [self.choices.below(len / 3 + 1), len - self.choices.below(len / 3 + 1), 1],
        })
    }

    /// Ranges, and now and then an axis that is the only one to be cut.
    fn cut(&mut self, shape: Shape) -> ([[usize; 3]; 3], Option<usize>) {
        let (ranges, moving) = (self.ranges(shape), self.choices.one_in(4).then(|| self.choices.below(3)));
        let only = |axis| [0, 1, 2].map(|k| if k == axis { [ranges[k][0], ranges[k][1], 1] } else { [0, shape[k], 1] });
        (moving.map_or(ranges, only), moving)
    }

    fn source(&mut self) -> Operation {
        // Arrays of one length can be zipped.
        let len = if self.arrays.is_empty() || self.choices.one_in(2) { self.choices.length() } else { self.len };
        self.kind = Kind(self.choices.below(Kind::COUNT));
        match self.choices.below(8) {
            7 => Operation::Full { len, value: self.kind.any_row(self.choices) },
            5 | 6 => Operation::Range { len, map: self.closure(len, &[Kind::U64], self.kind) },
            _ => {
                let (seed, is_awkward) = (self.choices.below(1 << 16) as u64, self.choices.one_in(3));
                Operation::Data { len, seed, is_awkward, from_vec: self.choices.one_in(3) }
            }
        }
    }

    fn edges(&mut self, shape: Shape, window: Shape) -> [Edge; 3] {
        [0, 1, 2].map(|axis| match self.choices.below(5) {
            1 => Edge::Clamp,
            2 => Edge::Mirror,
            3 if window[axis] <= shape[axis] => Edge::Valid,
            4 => Edge::Ends([0, 1].map(|_| self.own.any_row(self.choices))),
            _ => Edge::Periodic,
        })
    }

    fn key(&mut self) -> Closure {
        let key = self.choices.pick(&[Kind(3), Kind(1), Kind::BOOL, Kind(6)]);
        self.closure(4 * self.len, &[self.own], key)
    }

    fn sliding_map(&mut self, shape: Shape, calls: usize) -> Operation {
        let reach = |axis: usize| {
            if shape[axis] == 1 {
                1
            } else if self.len > 5000 || shape[0] > 1 {
                2
            } else {
                3
            }
        };
        let window: Shape = [0, 1, 2].map(reach).map(|reach| 1 + 2 * self.choices.below(reach));
        let edges = self.edges(shape, window);
        let cells: Vec<usize> =
            (0..1 + self.choices.below(3)).map(|_| self.choices.below(window.iter().product())).collect();
        let map = self.closure(calls, &vec![self.own; cells.len()], self.own);
        Operation::SlidingMap { shape, window, edges, cells, map }
    }

    /// The operation of this `number`, if the arrays allow it.
    fn operation(&mut self, number: usize) -> Option<Operation> {
        let (len, own) = (self.len, self.own);
        let (shape, axis, flag) = (self.choices.shape(len), 2 - self.choices.below(3), self.choices.one_in(2));
        let init = own.any_row(self.choices);
        Some(match number {
            0..5 => Operation::Map(self.map(len, &[own])),
            5..8 => self.source(),
            8 => Operation::Enumerate(self.closure(len, &[Kind::U64, own], own)),
            9..13 => {
                let other = self.other(|other| other.rows.len() == len)?;
                Operation::Zip { other, map: self.closure(len, &[own, self.arrays[other].kind], own) }
            }
            13 | 14 => Operation::Fold { init, op: self.operator(len) },
            15 | 16 => Operation::FoldAxis { shape, axis, init, op: self.operator(len) },
            17 => {
                let mut offsets: Vec<usize> =
                    (0..1 + self.choices.below(9)).map(|_| self.choices.below(len + 1)).collect();
                offsets.sort_unstable();
                Operation::FoldSegments { offsets, init, op: self.operator(len) }
            }
            18 => Operation::FoldRuns { key: self.index(len, &[own], 3), init, op: self.operator(len) },
            19 | 20 => {
                Operation::ScanAxis { shape: [1, 1, len], axis: 2, inclusive: flag, init, op: self.operator(len) }
            }
            21 => Operation::ScanAxis { shape, axis, inclusive: flag, init, op: self.operator(len) },
            22 => {
                Operation::ScanByKey { key: self.index(len, &[own], 2), inclusive: flag, init, op: self.operator(len) }
            }
            23..26 => self.sliding_map(shape, len),
            26 | 27 => {
                let (ranges, moving) = self.cut(shape);
                Operation::Slice { shape, ranges, moving }
            }
            28 => Operation::Permute {
                shape,
                order: self.choices.pick(&[[0, 2, 1], [1, 0, 2], [2, 1, 0], [1, 2, 0], [2, 0, 1]]),
            },
            29 => Operation::Reverse { shape, axis },
            30 => {
                let to = shape.map(|axis| if axis == 1 { self.choices.pick(&[1, 2, 3, 4, 17, 64]) } else { axis });
                (to.iter().product::<usize>() <= MAX_LEN).then_some(Operation::Broadcast { shape, to })?
            }
            31 => {
                let across: usize = (0..3).filter(|&k| k != axis).map(|k| shape[k]).product();
                let fits = |len: usize| len.is_multiple_of(across) && len <= MAX_LEN;
                let (other, mut second) = (self.other(|other| other.kind == own && fits(other.rows.len()))?, shape);
                second[axis] = self.arrays[other].rows.len() / across.max(1);
                Operation::Concatenate { other, shapes: [shape, second], axis }
            }
            32 if len > 0 => {
                let count = if flag { len } else { self.choices.length() };
                Operation::Gather { len: count, index: self.index(count, &[Kind::U64], len) }
            }
            33 if shape[axis].is_multiple_of(2) => {
                Operation::Pairs { shape, axis, op: flag.then(|| self.operator(len)) }
            }
            34 | 35 => Operation::Filter(self.closure(len, &[own], Kind::BOOL)),
            36 => Operation::Sort,
            37 => Operation::SortByKey(self.key()),
            38 if len < 5000 => Operation::SortBy(self.index(30 * len, &[own], 50)),
            39 | 40 if len > 0 => {
                let other = self.other(|other| other.kind == own)?;
                let (count, bins) = (self.arrays[other].rows.len(), if flag { len } else { len.min(3) });
                Operation::Scatter {
                    other,
                    index: self.index(count, &[Kind::U64, own], bins),
                    op: self.operator(count),
                }
            }
            41 => {
                let bins = self.choices.length().max(1);
                self.kind = Kind::U64;
                Operation::Bincount { bins, index: self.index(len, &[own], bins) }
            }
            42 => {
                let (ranges, moving) = self.cut(shape);
                let other =
                    self.other(|other| other.kind == own && other.rows.len() >= sliced(ranges).iter().product())?;
                Operation::WithSlice { other, shape, ranges, moving }
            }
            43 if len > 0 => {
                let other = self.other(|other| other.kind == own)?;
                Operation::WithIndices {
                    other,
                    index: self.index(self.arrays[other].rows.len(), &[Kind::U64, own], len),
                }
            }
            44 | 45 => {
                let other = self.other(|other| other.kind == own && !other.rows.is_empty())?;
                let columns = self.choices.pick(&[1, 3, 16, 17, 20, 33, 70]);
                let step = (len * columns <= MAX_LEN).then(|| self.closure(len * columns, &[own; 3], own))?;
                Operation::Contract { other, shape, columns, is_transposed: flag, init, step }
            }
            46 if len <= MAX_LEN / 8 => {
                let (more, next) = (self.closure(8 * len, &[own], Kind::BOOL), self.closure(8 * len, &[own], own));
                Operation::Unfold { capacity: self.choices.below(9), more, next }
            }
            47..50 => {
                let (axis, op) = (if self.choices.one_in(4) { axis } else { 2 }, self.operator(2 * len));
                Operation::Normalise {
                    shape,
                    axis,
                    rounds: 1 + usize::from(flag),
                    init,
                    op,
                    map: self.closure(2 * len, &[own; 2], own),
                }
            }
            50 => Operation::FoldOthers { shape, axis, init, op: self.operator(len) },
            51 if len < 1000 => {
                let window = self.choices.pick(&[[1, 1, 65], [1, 9, 9], [3, 5, 5], [1, 23, 3]]);
                let edges = self.edges(shape, window);
                let step = Generator::new(self.choices, &[], 100 * len, false)
                    .arithmetic(&[own, own, Kind(0)].map(Kind::types).concat(), &own.types());
                Operation::SlidingFold { shape, window, edges, init, step }
            }
            52 => Operation::SortAxis { shape, axis, key: self.key() },
            53 => {
                let most = if flag { shape[2] } else { shape[2].div_ceil(70) };
                Operation::TopK { shape, count: self.choices.below(most) + usize::from(most > 0), key: self.key() }
            }
            54 if len > 0 => {
                let ranks = (0..1 + self.choices.below(3)).map(|_| self.choices.below(shape[axis])).collect();
                Operation::SelectNth { shape, axis, ranks }
            }
            55 if len > 0 => {
                let count = 1 + self.choices.below(len.min(4));
                let start = self.choices.pick(&[0, (len - count) / 2, len - count]);
                Operation::SortedPart(start..start + count)
            }
            56 | 57 if len > 0 && matches!(own.types()[..], [ty] if ty.is_float()) => {
                let other = self.other(|other| other.kind == own)?;
                let bins = if flag { len } else { len.min(3) };
                Operation::ScatterAdd {
                    other,
                    index: self.index(self.arrays[other].rows.len(), &[Kind::U64, own], bins),
                }
            }
            58 => {
                let factors: Vec<usize> =
                    (0..2 + self.choices.below(3)).map(|_| self.choices.pick(&[2, 2, 4, 6])).collect();
                let first = self.choices.pick(&[1, 1, 3]);
                let strides = (0..=factors.len()).map(|k| first * factors[..k].iter().product::<usize>()).collect();
                Operation::Butterflies { strides, op: self.closure(3 * len, &[own; 2], own) }
            }
            59 if len > 0 => Operation::WalkRows {
                width: shape[2],
                is_reversed: flag,
                init,
                step: self.closure(len, &[own; 2], own),
            },
            60 if len < 3000 => Operation::Iterate { next: self.closure(5 * len, &[own], own) },
            61 if len > 0 && own.types() == [Ty::F64] => match flag {
                // It is large enough for tensor cores.
                true => Operation::Product { sides: [370, 356, 97], depth: 16 + self.choices.below(30) },
                false => {
                    let sides = [1 + self.choices.below(600), 1 + self.choices.below(20), 3];
                    Operation::Product { sides, depth: 1 + self.choices.below(20) }
                }
            },
            62 => Operation::Evolve(Box::new(Loop::generate(self.choices, self.arrays, own, len, self.is_risky)?)),
            _ => return None,
        })
    }
}

impl Step {
    /// A loop on the last of the `arrays`, if it is not too long.
    pub fn looping(choices: &mut Choices, arrays: &[Table], is_risky: bool) -> Option<Self> {
        let (operand, Table { kind, rows }) = (arrays.len().checked_sub(1)?, arrays.last()?);
        let operation = Operation::Evolve(Box::new(Loop::generate(choices, arrays, *kind, rows.len(), is_risky)?));
        Some(Self { operand, operation, kind: *kind, handling: Handling::Lazy })
    }

    /// A map or a window of one of the `arrays` from `first` on, which keeps its kind and its `shape`. Its closure has no loops,
    /// and reads only arrays before those.
    pub(super) fn local(choices: &mut Choices, arrays: &[Table], first: usize, shape: Shape, is_risky: bool) -> Self {
        let operand = arrays.len() - 1 - choices.below(2 * (arrays.len() - first)).saturating_sub(arrays.len() - first);
        let own = arrays[operand].kind;
        let mut maker = Maker { choices, arrays: &arrays[..first], is_risky, len: MAX_LEN, own, kind: own };
        let operation = match maker.choices.below(6) {
            0 => Operation::Enumerate(maker.closure(MAX_LEN, &[Kind::U64, own], own)),
            1 | 2 => {
                let alike =
                    Vec::from_iter((0..arrays.len()).filter(|&k| arrays[k].rows.len() == arrays[operand].rows.len()));
                let other = maker.choices.pick(&alike);
                Operation::Zip { other, map: maker.closure(MAX_LEN, &[own, arrays[other].kind], own) }
            }
            _ => {
                maker.len = shape.iter().product();
                let mut window = maker.sliding_map(shape, MAX_LEN);
                let Operation::SlidingMap { edges, .. } = &mut window else { unreachable!("it is a window") };
                *edges = edges.map(|edge| if edge == Edge::Valid { Edge::Clamp } else { edge });
                window
            }
        };
        Self { operand, operation, kind: own, handling: Handling::Lazy }
    }

    pub fn generate(choices: &mut Choices, arrays: &[Table], is_risky: bool) -> Self {
        // It is mostly the last array, which makes chains. Any other makes a diamond.
        let back = choices.below(2 * arrays.len()).saturating_sub(arrays.len());
        let operand = arrays.len().saturating_sub(1 + back);
        let (len, own) = arrays.get(operand).map_or((0, Kind(0)), |operand| (operand.rows.len(), operand.kind));
        let (number, handling) = (choices.below(63), choices.below(10));
        let handling =
            [Handling::Held, Handling::Stored, Handling::Peeked].get(9 - handling).copied().unwrap_or(Handling::Lazy);
        let mut maker = Maker { choices, arrays, is_risky, len, own, kind: own };
        let operation = match arrays {
            [] => maker.source(),
            _ => maker.operation(number).unwrap_or_else(|| Operation::Map(maker.map(len, &[own]))),
        };
        Self { operand, operation, kind: maker.kind, handling }
    }
}
