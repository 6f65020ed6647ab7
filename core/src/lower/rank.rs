//! The elements at some ranks of each row: sorts along an axis, the greatest few, medians.
//!
//! An element's key and its position in the row are packed into a *code* of one or two words. No two codes of a row are
//! equal, so any way to order them is stable, and the element is fetched by its position at the end. A short row of codes is
//! sorted on the chip. The least `k` of a long one lie in the `k` blocks whose own least are the least.

use std::ops::Range;

use super::builder::{Builder, Callee, Operand, Usize};
use super::simple::Kind;
use super::{moves, radix_select, radix_sort};
use crate::graph::{Ranks, View};
use crate::ir::{Binary, Compare, Ty};
use crate::scalar::{Item, ordinal, to_index, unravel};
use crate::trace::{self, Handle};
use crate::{Val, lit, select};

/// Blocks pay where a row has this many elements for each that is wanted, and is not very short.
const MIN_SHARE: usize = 64;
const MIN_BLOCKED: usize = 256;
/// A rank that is further than this from either end is quicker to select by its digits.
const MAX_DEPTH: usize = 512;
/// The longest row of codes that is sorted at once, by a group of threads and by one of the host's.
const GROUP_ROW: usize = 1 << 12;
const HOST_ROW: usize = 1 << 14;

/// The longest row of codes with these `types` that a group with this much shared `memory` sorts.
pub fn sortable_row(types: &[Ty], memory: usize) -> usize {
    let bytes: usize = types.iter().map(|ty| ty.size()).sum();
    1 << (memory / 4 * 3 / bytes).clamp(2, GROUP_ROW).ilog2()
}

/// The rows of an array, and an order among the elements of each.
#[derive(Clone, Copy)]
struct Ranking<'a> {
    builder: &'a Builder,
    items: &'a Operand,
    key: &'a Callee,
    width: usize,
    /// Whether greater keys come first, and whether later positions do.
    is_falling: [bool; 2],
}

/// A whole array in the order of its `key`, at the positions that are `wanted`.
pub(super) fn sort(builder: &Builder, items: &Operand, key: &Callee, wanted: Range<usize>) -> Operand {
    let len = items.len;
    let rising = Ranking { builder, items, key, width: len, is_falling: [false; 2] };
    let is_few = |count: usize| len >= MIN_BLOCKED && count <= len / MIN_SHARE && rising.code_types().is_some();
    let is_deep = wanted.end.min(len - wanted.start) > MAX_DEPTH.min(len / MIN_SHARE);
    let (part, first, is_reversed) = if len >= MIN_BLOCKED && is_deep && radix_select::suits(items, key, wanted.len()) {
        (rising.at(&Vec::from_iter(wanted.clone())), wanted.start, false)
    } else if is_few(wanted.end) {
        (rising.first(wanted.end), 0, false)
    } else if is_few(len - wanted.start) {
        (Ranking { is_falling: [true; 2], ..rising }.first(len - wanted.start), len - 1, true)
    } else {
        return radix_sort::sort(builder, items, key, u64::BITS);
    };
    let place = |rank: Usize| Usize::min(if is_reversed { first - rank } else { rank - first }, part.len - 1);
    builder.apply(Kind::Move(None), len, &[], builder.indexed(&[], |rank, _| part.at(place(rank))))
}

pub(super) fn of_rows(builder: &Builder, items: &Operand, key: &Callee, width: usize, ranks: &Ranks) -> Operand {
    let rising = Ranking { builder, items, key, width, is_falling: [false; 2] };
    match ranks {
        _ if items.len == 0 || ranks.count(width) == 0 => moves::view(builder, items, &View::of(&[0])),
        Ranks::All => rising.first(width),
        &Ranks::Greatest(count) => Ranking { is_falling: [true, false], ..rising }.first(count),
        Ranks::At(ranks) => rising.at(ranks),
    }
}

/// The words of a code that no other follows.
fn last_words(types: &[Ty]) -> Vec<u64> {
    types.iter().map(|ty| u64::MAX >> (u64::BITS - ty.bits())).collect()
}

/// `code` if it `exists`, and else the last code.
fn or_last(exists: Val<bool>, code: Item) -> Item {
    let types = trace::types(&code);
    let last = types.iter().zip(last_words(&types)).map(|(&ty, word)| trace::constant(ty, word));
    exists.handle().select(code, &last.collect::<Item>())
}

/// The low `bits` of `number`, or their complement.
fn field(number: Usize, bits: u32, is_falling: bool) -> Usize {
    (if is_falling { !number } else { number }) & lit(usize::MAX >> (usize::BITS - bits))
}

impl Ranking<'_> {
    fn rows(&self) -> usize {
        self.items.len / self.width
    }

    fn position_bits(&self) -> u32 {
        self.width.max(2).next_power_of_two().ilog2()
    }

    /// The row and the position of `index`, in rows of this `width`.
    fn split(&self, index: Usize, width: usize) -> [Usize; 2] {
        if self.rows() == 1 { [lit(0), index] } else { unravel(index, [0, width]) }
    }

    /// For each word of a code, the bits of its fields. Those are the parts of the key, and then the position.
    fn words(&self) -> Vec<Vec<u32>> {
        let mut words = vec![Vec::new()];
        for bits in self.key.result_types().iter().map(|ty| ty.bits()).chain([self.position_bits()]) {
            match words.last_mut().filter(|word| word.iter().sum::<u32>() + bits <= u64::BITS) {
                Some(word) => word.push(bits),
                None => words.push(vec![bits]),
            }
        }
        // The position has all that is left of its word, so that a new length seldom makes a new kernel.
        let last = words.last_mut().expect("there is a word");
        let used: u32 = last.iter().sum();
        *last.last_mut().expect("it has the position") += used.next_multiple_of(u32::BITS) - used;
        words
    }

    /// The types of a code's words, unless the key is too wide for one.
    fn code_types(&self) -> Option<Vec<Ty>> {
        let ty = |fields: &Vec<u32>| if fields.iter().sum::<u32>() <= u32::BITS { Ty::U32 } else { Ty::U64 };
        Some(self.words().iter().map(ty).collect::<Vec<_>>()).filter(|types| types.len() <= 2)
    }

    fn code(&self, item: &[Handle], position: Usize, types: &[Ty]) -> Item {
        let key = self.builder.import(self.key)(item).into_iter().map(|part| (ordinal(part), self.is_falling[0]));
        let mut fields = key.chain([(position, self.is_falling[1])]);
        let word = |(bits, &ty): (&Vec<u32>, &Ty)| {
            let own = bits
                .iter()
                .zip(fields.by_ref())
                .map(|(&bits, (number, is_falling))| (field(number, bits, is_falling), bits));
            let joined = own.reduce(|(word, _), (next, bits)| (word << lit(bits) | next, bits));
            joined.expect("a word has a field").0.handle().cast(ty)
        };
        self.words().iter().zip(types).map(word).collect()
    }

    /// It is within the row, even if a fault has left garbage.
    fn position(&self, code: &[Handle]) -> Usize {
        let bits = *self.words().concat().last().expect("a code has a position");
        field(to_index(code[code.len() - 1]), bits, self.is_falling[1]).min(self.width - 1)
    }

    /// Rows of `width` codes, which are those of the elements at `position` of a row and a place in it.
    fn codes_at(&self, width: usize, types: &[Ty], position: impl Fn([Usize; 2]) -> Usize) -> Operand {
        let callee = self.builder.indexed(&[], |index, _| {
            let place @ [row, _] = self.split(index, width);
            let position = position(place);
            let item = self.items.at(row * self.width + position.min(self.width - 1));
            or_last(position.lt(self.width), self.code(&item, position, types))
        });
        self.builder.apply(Kind::Map, self.rows() * width, &[], callee.reading_once(&[self.items]))
    }

    /// The codes of each row, which is filled up to `width`.
    fn codes(&self, width: usize, types: &[Ty]) -> Operand {
        if width > self.width {
            return self.codes_at(width, types, |[_, position]| position);
        }
        self.builder
            .map(self.items.len, &[self.items], |index, item| self.code(item, self.split(index, width)[1], types))
    }

    fn longest_sorted(&self, types: &[Ty]) -> usize {
        self.builder.target.group_memory.map_or(HOST_ROW, |memory| sortable_row(types, memory))
    }

    /// The first `count` of each row.
    fn first(&self, count: usize) -> Operand {
        let has_blocks = self.width >= MIN_BLOCKED && count <= self.width / MIN_SHARE;
        if !has_blocks && let Some(word) = self.own_word() {
            return self.first_numbers(count, word);
        }
        let codes = match self.code_types() {
            Some(types) if has_blocks => self.least_by_blocks(count, &types),
            Some(types) if self.width <= self.longest_sorted(&types) => {
                self.least(&self.codes(self.width, &types), count)
            }
            _ => return self.by_radix(count),
        };
        let callee = self.builder.indexed(&[&codes], |index, code| {
            self.items.at(self.split(index, count)[0] * self.width + self.position(code))
        });
        self.builder.apply(Kind::Map, codes.len, &[&codes], callee.reading_once(&[self.items]))
    }

    /// If the elements are numbers that are their own keys, and a row of those is short, the type of a word that holds one.
    fn own_word(&self) -> Option<Ty> {
        let word = if self.items.bytes() <= size_of::<u32>() { Ty::U32 } else { Ty::U64 };
        (radix_select::suits(self.items, self.key, 1) && self.width <= self.longest_sorted(&[word])).then_some(word)
    }

    /// [`first`](Self::first) of such numbers. Equal ones cannot be told apart, so a code needs no position.
    fn first_numbers(&self, count: usize, word: Ty) -> Operand {
        let (builder, ty) = (self.builder, self.items.types[0]);
        let turned = |number: Usize| field(number, ty.bits(), self.is_falling[0]);
        let codes =
            builder.map(self.items.len, &[self.items], |_, item| vec![turned(ordinal(item[0])).handle().cast(word)]);
        let least = self.least(&codes, count);
        builder.map(least.len, &[&least], |_, code| vec![radix_select::from_ordinal(turned(to_index(code[0])), ty)])
    }

    /// The elements of each row at these `ranks`.
    fn at(&self, ranks: &[usize]) -> Operand {
        let is_short = self.own_word().is_some()
            || self.code_types().is_some_and(|types| self.width <= self.longest_sorted(&types));
        if !is_short && radix_select::suits(self.items, self.key, ranks.len()) {
            return radix_select::select_ranks(self.builder, self.items, self.width, ranks);
        }
        let count = ranks.iter().max().map_or(0, |last| last + 1);
        let (sorted, ranks) = (self.first(count), self.builder.table(ranks));
        let callee = self.builder.indexed(&[], |index, _| {
            let [row, number] = self.split(index, ranks.len);
            sorted.at(row * count + to_index(ranks.at(number)[0]))
        });
        self.builder.apply(Kind::Map, self.rows() * ranks.len, &[], callee)
    }

    fn least_by_blocks(&self, count: usize, types: &[Ty]) -> Operand {
        let (builder, block) = (self.builder, (self.width / count).isqrt().next_power_of_two());
        let blocks = self.width.div_ceil(block);
        let lesser = builder.trace(&types.repeat(2), &mut |args| match *args {
            [a, b] => vec![a.binary(Binary::Min, b)],
            _ => {
                let [is_less, is_tied, is_less_after] = [(Compare::Lt, 0), (Compare::Eq, 0), (Compare::Lt, 1)]
                    .map(|(test, word)| Val::<bool>::from_handle(args[word].compare(test, args[word + 2])));
                select::<Val<bool>>(is_tied, is_less_after, is_less).handle().select(args[..2].to_vec(), &args[2..])
            }
        });
        let (kind, codes) = (Kind::Fold { width: Some(block), stride: 1 }, self.codes(blocks * block, types));
        let minima =
            builder.push(kind, self.rows() * blocks, types, &[&codes], Some(lesser.starting_from(&last_words(types))));
        let best = self.least(&minima, count);
        let position = |[row, place]: [Usize; 2]| {
            (self.position(&best.at(row * count + (place >> block.ilog2()))) & !(block - 1)) + (place & (block - 1))
        };
        self.least(&self.codes_at(count * block, types, position), count)
    }

    /// The least `count` of each row of `codes`, in order. A long row is sorted in pieces, whose winners meet again.
    fn least(&self, codes: &Operand, count: usize) -> Operand {
        let (builder, types, width) = (self.builder, &codes.types[..], codes.len / self.rows());
        let sorted = |codes: &Operand, width: usize| {
            builder.push(Kind::SortRows { width, count }, codes.len / width * count, types, &[codes], None)
        };
        let piece = self.longest_sorted(types);
        if width <= piece {
            return sorted(codes, width);
        }
        if count > piece / 4 {
            let key = &builder.trace(types, &mut |code| code.to_vec());
            return Ranking { items: codes, key, width, is_falling: [false; 2], ..*self }.by_radix(count);
        }
        let filled = width.next_multiple_of(piece);
        let callee = builder.indexed(&[], |index, _| {
            let [row, place] = self.split(index, filled);
            or_last(place.lt(width), codes.at(row * width + place.min(width - 1)))
        });
        let pieces = builder.apply(Kind::Move(None), self.rows() * filled, &[], callee.reading_once(&[codes]));
        self.least(&sorted(&pieces, piece), count)
    }

    /// [`first`](Self::first), by a radix sort of all the rows together. Equal keys keep their order.
    fn by_radix(&self, count: usize) -> Operand {
        let Self { builder, items, width, .. } = *self;
        let tag = [Ty::U8, Ty::U16, Ty::U32, Ty::U64].into_iter().find(|ty| self.rows() as u128 <= 1 << ty.bits());
        let tag = tag.filter(|_| self.rows() > 1);
        let tagged = builder.map(items.len, &[items], |index, item| {
            item.iter().copied().chain(tag.map(|ty| self.split(index, width)[0].handle().cast(ty))).collect()
        });
        let key = builder.trace(&tagged.types, &mut |tagged| {
            let (item, tag) = tagged.split_at(items.types.len());
            let turned = |part: Handle| {
                let ty = if part.ty() == Ty::Bool { Ty::U8 } else { part.ty().unsigned() };
                if self.is_falling[0] { (!ordinal(part)).handle().cast(ty) } else { part }
            };
            tag.iter().copied().chain(builder.import(self.key)(item).into_iter().map(turned)).collect()
        });
        let sorted = radix_sort::sort(builder, &tagged, &key, u64::BITS);
        let mut view = View::of(&[self.rows(), width]);
        view.slice(1, 0, count, 1);
        moves::view(builder, &builder.columns(items.len, &[&sorted], 0..items.types.len()), &view)
    }
}
