//! Folds and scans. A whole array, a fold of consecutive rows or along any long axis, and on a GPU a scan of
//! consecutive rows, is a kernel's form. Other rows may start anywhere, and are composed from maps and writes.
//!
//! Each row has the fixed tree of an array of its own. Its full *tiles* of 32 items are totalled, and those totals are
//! a shorter row on the next *level*. The fold of a row's first `i` items is then the fold of `i / 32` totals, followed
//! by the aligned blocks of the remaining `i % 32` items.
//!
//! A level is named by its `shift`: each of its items stands for `2^shift` elements. Segments need no table to find
//! their totals. A full tile covers exactly one multiple of its length, and that multiple is its place.

use super::builder::{Builder, Callee, Operand, Usize};
use super::simple::{Cells, Kind};
use crate::graph::{Lines, product};
use crate::ir::{Binary, Ty};
use crate::scalar::{Item, assemble, flatten, partition_point, to_index, unravel, when};
use crate::trace::{self, Handle, branch, zeros};
use crate::{lit, select, val};

/// The logarithm of a tile's length. An operator is inlined for each item of a tile, so a large one has small tiles.
const TILE_BITS: u32 = 5;
const SMALL_TILE_BITS: u32 = 3;
const LARGE_OPERATOR: u64 = 40;
/// Wider elements would crowd the shared memory of a strided fold.
const MAX_STRIDED_BYTES: usize = 96;
/// The CPU folds a strip of about this many lines together, which pays if they have that many items.
const HOST_STRIP: usize = 256;
const MIN_HOST_STRIP: usize = 1 << 12;
/// A group scans whole rows, so long ones must be many to keep a GPU busy. Shorter rows are left to a thread each.
const ROW_LENGTH_PER_ROW: usize = 1 << 12;
const MIN_SCANNED_ROW: usize = 8;
const MAX_SCANNED_BYTES: usize = 32;

pub(super) fn fold(builder: &Builder, inputs: &[&Operand], lines: &Lines, op: Callee) -> Operand {
    let (items, rows) = (inputs[0], Placement::of(lines, inputs));
    match rows {
        Placement::Regular { outer, len, inner: 1 } if outer == 1 || items.len > 0 => {
            let kind = Kind::Fold { width: (outer > 1).then_some(len), stride: 1 };
            builder.push(kind, outer, &items.types, &[items], Some(op))
        }
        // A line that is shorter than a tile is one map, which fuses with whatever reads it.
        Placement::Regular { len, inner, .. }
            if (builder.target.has_groups() || len.saturating_mul(inner.min(HOST_STRIP)) >= MIN_HOST_STRIP)
                && len >> TILE_BITS > 0
                && items.len > 0
                && items.bytes() <= MAX_STRIDED_BYTES =>
        {
            builder.push(Kind::Fold { width: Some(len), stride: inner }, rows.count(), &items.types, &[items], Some(op))
        }
        _ => Tree::new(builder, rows, &op, &|_| builder.init_of(&op)).fold(items),
    }
}

pub(super) fn scan(builder: &Builder, inputs: &[&Operand], lines: &Lines, op: Callee, inclusive: bool) -> Operand {
    let (items, rows) = (inputs[0], Placement::of(lines, inputs));
    match rows {
        Placement::Regular { len, .. } if items.len == 0 || len == items.len => {
            builder.push(Kind::Scan { inclusive, width: None }, items.len, &items.types, &[items], Some(op))
        }
        Placement::Regular { outer, len, inner: 1 }
            if builder.target.has_groups()
                && len >= MIN_SCANNED_ROW
                && len / outer <= ROW_LENGTH_PER_ROW
                && items.bytes() <= MAX_SCANNED_BYTES =>
        {
            builder.push(Kind::Scan { inclusive, width: Some(len) }, items.len, &items.types, &[items], Some(op))
        }
        _ => Tree::new(builder, rows, &op, &|_| builder.init_of(&op)).scan(items, inclusive),
    }
}

/// Where the rows lie.
#[derive(Clone, Copy)]
pub(super) enum Placement<'a> {
    /// The lines along the middle axis of this shape.
    Regular { outer: usize, len: usize, inner: usize },
    /// The stretches between `offsets`, in an array of `total` elements. Bad offsets give garbage, but do no harm.
    Segments { offsets: &'a Operand, total: usize },
}

impl<'a> Placement<'a> {
    fn of(lines: &Lines, inputs: &[&'a Operand]) -> Self {
        match *lines {
            Lines::Along { ref shape, axis } => {
                Self::Regular { outer: product(&shape[..axis]), len: shape[axis], inner: product(&shape[axis + 1..]) }
            }
            Lines::Segments => Self::Segments { offsets: inputs[1], total: inputs[0].len },
        }
    }

    fn count(self) -> usize {
        match self {
            Self::Regular { outer, inner, .. } => outer.wrapping_mul(inner),
            Self::Segments { offsets, .. } => offsets.len.saturating_sub(1),
        }
    }

    /// No row is longer than this.
    fn longest(self) -> usize {
        match self {
            _ if self.count() == 0 => 0,
            Self::Regular { len, .. } | Self::Segments { total: len, .. } => len,
        }
    }

    /// The length of a level's array.
    fn places(self, shift: u32) -> usize {
        match self {
            _ if self.longest() >> shift == 0 => 0,
            Self::Regular { len, .. } => self.count() * (len >> shift),
            Self::Segments { total, .. } => total.div_ceil(1 << shift),
        }
    }

    fn span(self, row: Usize, shift: u32) -> Span {
        match self {
            Self::Regular { len, inner, .. } => {
                let ([outer, within], len) = (unravel(row, [0, inner]), val(len >> shift));
                Span { start: outer * len * inner + within, len, stride: val(inner), last_place: None }
            }
            Self::Segments { offsets, .. } => {
                let [start, end] = [row, row + lit(1)].map(|k| to_index(offsets.at(k)[0]));
                let last_place = Some(val(self.places(shift).saturating_sub(1)));
                Span {
                    start: (start + ((1 << shift) - 1)) >> shift,
                    len: (end - start) >> shift,
                    stride: lit(1),
                    last_place,
                }
            }
        }
    }

    /// The row and the position in it of a level's `place`. A place between rows gets a position past the row's end.
    fn locate(self, place: Usize, shift: u32) -> (Usize, Usize) {
        match self {
            Self::Regular { len, inner, .. } => {
                let [outer, position, within] = unravel(place, [0, len >> shift, inner]);
                (outer * inner + within, position)
            }
            Self::Segments { offsets, .. } => {
                let has_begun = |row: Usize| to_index(offsets.at(row)[0]).le(place << shift);
                let row = partition_point(lit(1), val(self.count()), has_begun) - lit(1);
                (row, place - self.span(row, shift).start)
            }
        }
    }
}

/// Where one row lies in one level.
#[derive(Clone, Copy)]
struct Span {
    start: Usize,
    len: Usize,
    stride: Usize,
    /// Bounds the places, where they depend on data.
    last_place: Option<Usize>,
}

impl Span {
    fn skip(self, count: Usize) -> Self {
        Self { start: self.start + count * self.stride, ..self }
    }

    fn place(self) -> Usize {
        self.last_place.map_or(self.start, |last| self.start.min(last))
    }
}

type Operator<'a> = &'a dyn Fn(&[Handle]) -> Item;

/// One of `ops` on each pair of columns.
pub(super) fn apply(ops: &[Binary], left: &[Handle], right: &[Handle]) -> Item {
    ops.iter().zip(left.iter().zip(right)).map(|(&op, (&a, &b))| a.binary(op, b)).collect()
}

/// The total of `count` items, which is a power of two.
fn block(op: Operator, items: &Operand, from: Span, count: usize) -> Item {
    if count == 1 {
        return items.at(from.place());
    }
    op(&[block(op, items, from, count / 2), block(op, items, from.skip(lit(count / 2)), count / 2)].concat())
}

pub(super) struct Tree<'a> {
    builder: &'a Builder,
    rows: Placement<'a>,
    op: &'a Callee,
    /// Gives a row's `init`.
    init: &'a dyn Fn(Usize) -> Item,
    bits: u32,
}

impl<'a> Tree<'a> {
    pub fn new(builder: &'a Builder, rows: Placement<'a>, op: &'a Callee, init: &'a dyn Fn(Usize) -> Item) -> Self {
        let most = if op.routine().cost.size > LARGE_OPERATOR { SMALL_TILE_BITS } else { TILE_BITS };
        let bits = if let Placement::Regular { len, .. } = rows { most.min(len.max(1).ilog2() + 1) } else { most };
        Self { builder, rows, op, init, bits }
    }

    /// A level whose item at each position of each row is `f` of those.
    fn level(&self, shift: u32, f: impl Fn(Operator, Usize, Usize) -> Item) -> Callee {
        self.builder.indexed(&[], |place, _| {
            let ((row, position), op) = (self.rows.locate(place, shift), self.builder.import(self.op));
            let between_rows = || zeros(&self.op.result_types());
            branch(position.lt(self.rows.span(row, shift).len).handle(), || f(&op, row, position), between_rows)
        })
    }

    /// What the operator leaves each column's bits alone with, if it is that simple and the rows are segments.
    fn identity(&self) -> Option<Vec<u64>> {
        let ops =
            self.op.routine().function.componentwise().filter(|_| matches!(self.rows, Placement::Segments { .. }))?;
        let identity = |(op, ty): (Binary, Ty)| {
            let float = |x: f64| if ty == Ty::F32 { (x as f32).to_bits().into() } else { x.to_bits() };
            match op {
                _ if !ty.is_float() => op.identity(ty),
                Binary::Add => Some(float(-0.0)),
                Binary::Mul => Some(float(1.0)),
                Binary::Min | Binary::Max => Some(float(f64::NAN)),
                _ => None,
            }
        };
        ops.into_iter().zip(self.op.result_types()).map(identity).collect()
    }

    /// The first level's totals, as a fold of regular rows. A GPU then has neighbouring threads read neighbouring items.
    fn totals_by_teams(&self, items: &Operand, places: usize, identity: &[u64]) -> Operand {
        let (builder, width) = (self.builder, 1 << self.bits);
        let starts = builder.map(places, &[], |place, _| {
            let (row, tile) = self.rows.locate(place, self.bits);
            let start = self.rows.span(row, 0).start + (tile << lit(self.bits));
            let is_full = tile.lt(self.rows.span(row, self.bits).len) & start.le(items.len - width);
            flatten::<Usize>(select(is_full, start, lit(usize::MAX)))
        });
        let item = builder.indexed(&[], |index, _| {
            let start = to_index(starts.at(index >> lit(self.bits))[0]);
            let exists = start.ne(lit(usize::MAX));
            branch(exists.handle(), || items.at(start + (index & lit(width - 1))), || zeros(&items.types))
        });
        let tiles = builder.apply(Kind::Map, places * width, &[], item.reading_once(&[items]));
        let ops = self.op.routine().function.componentwise().expect("it has an identity");
        let op = builder.trace(&items.types.repeat(2), &mut |args| apply(&ops, args, &args[ops.len()..]));
        let kind = Kind::Fold { width: (places > 1).then_some(width), stride: 1 };
        builder.push(kind, places, &items.types, &[&tiles], Some(op.starting_from(identity)))
    }

    /// The level above `items`, if any row has a full tile.
    fn totals(&self, items: &Operand, shift: u32) -> Option<Operand> {
        let places = Some(self.rows.places(shift + self.bits)).filter(|&places| places > 0)?;
        if let Some(identity) = self.identity().filter(|_| shift == 0 && self.builder.target.has_groups()) {
            return Some(self.totals_by_teams(items, places, &identity));
        }
        let callee = self.level(shift + self.bits, |op, row, tile| {
            block(op, items, self.rows.span(row, shift).skip(tile << lit(self.bits)), 1 << self.bits)
        });
        Some(self.builder.apply(
            Kind::Map,
            places,
            &[],
            if shift == 0 { callee.reading_once(&[items]) } else { callee },
        ))
    }

    /// The fold of the first `tiles` full tiles of `row`, which `upper` knows if there are any.
    fn head(&self, row: Usize, tiles: Usize, upper: Option<impl FnOnce() -> Item>) -> Item {
        match upper {
            Some(upper) => branch(tiles.gt(lit(0)).handle(), upper, || (self.init)(row)),
            None => (self.init)(row),
        }
    }

    /// Folds onto `head` what the full tiles leave of the first `count` items of `span`.
    fn tail(&self, op: Operator, items: &Operand, span: Span, count: Usize, head: Item) -> Item {
        (0..self.bits).rev().fold(head, |sum, bit| {
            let from = span.skip(count & lit(usize::MAX << (bit + 1)));
            let with_block = || op(&[sum.clone(), block(op, items, from, 1 << bit)].concat());
            branch((count & lit(1 << bit)).ne(lit(0)).handle(), with_block, || sum.clone())
        })
    }

    /// The fold of each row of `items`.
    pub fn fold(&self, items: &Operand) -> Operand {
        self.fold_level(items, 0)
    }

    fn fold_level(&self, items: &Operand, shift: u32) -> Operand {
        let upper = self.totals(items, shift).map(|totals| self.fold_level(&totals, shift + self.bits));
        let callee = self.builder.indexed(&[], |row, _| {
            let span = self.rows.span(row, shift);
            let head = self.head(row, span.len >> lit(self.bits), upper.as_ref().map(|upper| || upper.at(row)));
            self.tail(&self.builder.import(self.op), items, span, span.len, head)
        });
        let once: Vec<_> = upper.iter().chain((shift == 0).then_some(items)).collect();
        self.builder.apply(Kind::Map, self.rows.count(), &[], callee.reading_once(&once))
    }

    /// Reads the fold of the first `tiles` full tiles of `row`, in what [`Self::prefixes`] gave.
    fn prefix(&self, prefixes: &Operand, shift: u32, row: Usize, tiles: Usize) -> Item {
        prefixes.at(self.rows.span(row, shift + self.bits).skip(tiles - lit(1)).place())
    }

    /// The inclusive scan of the level above `items`. It is short, so each of its items is folded on its own.
    fn prefixes(&self, items: &Operand, shift: u32) -> Option<Operand> {
        let (totals, shift) = (self.totals(items, shift)?, shift + self.bits);
        let upper = self.prefixes(&totals, shift);
        let callee = self.level(shift, |op, row, position| {
            let (count, tiles) = (position + lit(1), (position + lit(1)) >> lit(self.bits));
            let head = self.head(row, tiles, upper.as_ref().map(|upper| || self.prefix(upper, shift, row, tiles)));
            self.tail(op, &totals, self.rows.span(row, shift), count, head)
        });
        Some(self.builder.apply(Kind::Map, totals.len, &[], callee))
    }

    /// The scan of each row of `items`, which the rows must cover. Each full tile and each tail takes a turn.
    pub fn scan(&self, items: &Operand, inclusive: bool) -> Operand {
        let (upper, full_tiles, size) = (self.prefixes(items, 0), self.rows.places(self.bits), 1 << self.bits);
        let turns = self.builder.turns(full_tiles + self.rows.count());
        let callee = self.builder.writer(&turns, |turn, _| {
            let full_tile = || {
                let (row, tile) = self.rows.locate(turn, self.bits);
                flatten::<[Usize; 3]>([
                    row,
                    tile,
                    select(tile.lt(self.rows.span(row, self.bits).len), lit(size), lit(0)),
                ])
            };
            let tail = || {
                let (row, len) = (turn - full_tiles, self.rows.span(turn - full_tiles, 0).len);
                flatten([row, len >> lit(self.bits), len & lit(size - 1)])
            };
            let [row, tile, count] = assemble(&branch(turn.lt(full_tiles).handle(), full_tile, tail));
            when(Usize::gt(count, lit(0)), || {
                let from = self.rows.span(row, 0).skip(tile << lit(self.bits));
                let head = self.head(row, tile, upper.as_ref().map(|upper| || self.prefix(upper, 0, row, tile)));
                let sweep = Sweep { op: &self.builder.import(self.op), items, from, count, inclusive };
                match &upper {
                    _ if !inclusive => sweep.put(0, &head),
                    Some(upper) => {
                        when(count.eq(lit(size)), || sweep.put(size, &self.prefix(upper, 0, row, tile + lit(1))))
                    }
                    None => {}
                }
                sweep.descend(&head, 0, size);
            });
        });
        self.builder.push(
            Kind::Write(Cells::Elements),
            items.len,
            &items.types,
            &[&turns],
            Some(callee.reading_once(&[items])),
        )
    }
}

/// The scan of the first `count` items of one tile.
struct Sweep<'a> {
    op: Operator<'a>,
    items: &'a Operand,
    from: Span,
    count: Usize,
    inclusive: bool,
}

impl Sweep<'_> {
    /// Writes the fold of the items before `position`.
    fn put(&self, position: usize, prefix: &Item) {
        trace::write(0, self.from.skip(lit(position - usize::from(self.inclusive))).place().handle(), prefix);
    }

    /// Given the prefix before `start`, writes those inside the `size` items from there. Returns their total if they
    /// all exist, as the first must.
    fn descend(&self, prefix: &Item, start: usize, size: usize) -> Item {
        if size == 1 {
            return self.items.at(self.from.skip(lit(start)).place());
        }
        let (left, middle) = (self.descend(prefix, start, size / 2), start + size / 2);
        let if_reached =
            |position: usize, f: &dyn Fn() -> Item| branch(self.count.ge(lit(position)).handle(), f, || left.clone());
        if_reached(middle + usize::from(!self.inclusive), &|| {
            let prefix = (self.op)(&[&prefix[..], &left].concat());
            self.put(middle, &prefix);
            if_reached(middle + 1, &|| {
                let right = self.descend(&prefix, middle, size / 2);
                if_reached(start + size, &|| (self.op)(&[&left[..], &right].concat()))
            })
        })
    }
}
