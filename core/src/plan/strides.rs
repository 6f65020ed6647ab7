//! How a kernel finds the elements of its views from its flat index.
//!
//! Along a row, a view's position moves by its *step*. At the end of each row, plane and so on it *jumps*. So it is
//!
//! ```text
//! offset + flat * step + the sum over the outer axes of (flat / period) * jump
//! ```
//!
//! A skeleton works that out once for a run of elements, and steps from there. Each quotient is a multiplication and a
//! shift (Granlund and Montgomery, 1994), in 32 bits where the extents allow, and views with equal periods share it.

use smallvec::SmallVec;

use super::ALIGNMENT;
use crate::Val;
use crate::graph::View;
use crate::ir::{Binary, Expr, Ty};
use crate::lower::Word;
use crate::trace::{self, Handle};

/// The views of one feed, without their numbers. Those are consecutive `u64` parameters: for each period its length, its
/// multiplier and its shift; then for each view its offset, its step and its jumps.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Strides {
    pub views: Vec<Strided>,
    pub crossing: Option<Crossing>,
    pub(super) first_param: u32,
    is_narrow: bool,
}

/// One view.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Strided {
    pub step: Step,
    /// Whether an aligned run of elements always lies in one row.
    pub has_aligned_rows: bool,
    /// Whether such a run is an aligned run of the source, too.
    pub is_aligned: bool,
    /// Whether its source's neighbours lie along the axis of the feed's [`Crossing`].
    pub crosses: bool,
    /// Whether all the elements of a line that is folded across the rows have one position.
    pub stays: bool,
    /// The number of each period, innermost first.
    periods: SmallVec<[u32; 3]>,
    first_word: u32,
}

/// An outer axis along which a view, such as a transpose, takes the neighbours in its source. It is worth reading in tiles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Crossing {
    /// The number of that view, and the level of the [period](HostView::period) that one step along the axis takes.
    pub view: usize,
    pub level: usize,
    /// The extent of a tile along the axis, and within that period. Both are powers of two.
    pub tile: [u32; 2],
}

/// With fewer elements in a step or in all the steps, a plain gather finds its neighbours in the cache.
const MIN_CROSSING: [usize; 2] = [16, 512];
const TILE_SIDE: usize = 64;

/// The level of the axis along which `view` crosses, if it has one, and that axis's length and period.
pub(super) fn crossing_of(view: &View) -> Option<(usize, [usize; 2])> {
    let (last, outer) = view.axes.split_last()?;
    let is_near = |stride: isize| (1..last.stride.unsigned_abs().min(3)).contains(&stride.unsigned_abs());
    let axis = outer.iter().rposition(|axis| is_near(axis.stride))?;
    let (len, period) = (outer[axis].len, view.axes[axis + 1..].iter().map(|axis| axis.len).product::<usize>());
    (period >= MIN_CROSSING[0] && len * period >= MIN_CROSSING[1]).then_some((outer.len() - 1 - axis, [len, period]))
}

impl Crossing {
    fn new(view: usize, level: usize, [len, period]: [usize; 2]) -> Self {
        let side = |len: usize, other: usize| len.next_power_of_two().min(TILE_SIDE * TILE_SIDE / other);
        let width = side(period, side(len, TILE_SIDE));
        Self { view, level, tile: [side(len, width), width].map(|side| side as u32) }
    }
}

/// How a position changes along a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    Stay,
    Forward,
    Backward,
    Other,
}

const PERIOD_WORDS: u32 = 3;

/// A view's step, and the period and the jump of each outer axis, innermost first. All wrap.
fn terms(view: &View) -> (usize, SmallVec<[[usize; 2]; 3]>) {
    let mut period = 1;
    let term = |[outer, inner]: &[crate::graph::Axis; 2]| {
        period *= inner.len;
        [period, (outer.stride as usize).wrapping_sub(inner.len.wrapping_mul(inner.stride as usize))]
    };
    (view.axes.last().map_or(0, |axis| axis.stride as usize), view.axes.array_windows().rev().map(term).collect())
}

impl Strides {
    /// The strides of [merged](View::merged) views, and their parameters.
    pub(super) fn of(views: &[View]) -> (Self, Vec<Word>) {
        let (mut periods, mut words, mut strided) = (Vec::new(), Vec::new(), Vec::new());
        let crossing = views.iter().enumerate().find_map(|(number, view)| Some((number, crossing_of(view)?)));
        for view in views {
            let (step, terms) = terms(view);
            let number = |&[period, _]: &[usize; 2]| {
                periods.extend((!periods.contains(&period)).then_some(period));
                periods.iter().position(|&known| known == period).expect("it is listed") as u32
            };
            let kind = match step as isize {
                0 => Step::Stay,
                1 => Step::Forward,
                -1 => Step::Backward,
                _ => Step::Other,
            };
            let has_aligned_rows = terms.first().is_none_or(|[period, _]| period.is_multiple_of(ALIGNMENT));
            let start = view.offset + usize::from(kind == Step::Backward);
            let mut moves = terms.iter().map(|&[_, jump]| jump).chain([start]);
            strided.push(Strided {
                step: kind,
                has_aligned_rows,
                is_aligned: matches!(kind, Step::Forward | Step::Backward)
                    && has_aligned_rows
                    && moves.all(|cells| cells.is_multiple_of(ALIGNMENT)),
                crosses: crossing_of(view).zip(crossing).is_some_and(|((_, own), (_, (_, first)))| own == first),
                stays: false,
                periods: terms.iter().map(number).collect(),
                first_word: words.len() as u32,
            });
            let offset = view.offset as u64;
            words.push(view.shifted_by.map_or(Word::Fixed(offset), |node| Word::Shifted(offset, node)));
            words.extend(
                [step].into_iter().chain(terms.iter().map(|&[_, jump]| jump)).map(|word| Word::Fixed(word as u64)),
            );
        }
        let fits = |view: &View| view.len() < 1 << 31 && view.bounds().is_none_or(|[_, greatest]| greatest < 1 << 32);
        let is_narrow = !periods.is_empty() && views.iter().all(fits);
        strided.iter_mut().for_each(|view| view.first_word += PERIOD_WORDS * periods.len() as u32);
        // A period is at least 2, and a flat index leaves its top bit clear. So the multiplier fits in a word.
        let divisor = |period: usize| {
            let log = period.next_power_of_two().ilog2();
            let multiplier = (1u128 << (if is_narrow { 31 } else { 63 } + log)) / period as u128 + 1;
            [period as u64, multiplier as u64, u64::from(log - 1)].map(Word::Fixed)
        };
        let words = periods.into_iter().flat_map(divisor).chain(words).collect();
        let crossing = crossing.map(|(view, (level, extent))| Crossing::new(view, level, extent));
        (Self { views: strided, crossing, first_param: 0, is_narrow }, words)
    }

    /// Notes which of the `views` stay, along lines of `width` elements that lie `stride` apart.
    pub(super) fn note_lines(&mut self, views: &[View], width: usize, stride: usize) {
        for (strided, view) in self.views.iter_mut().zip(views) {
            let mut period = 1;
            strided.stays = view.axes.iter().rev().any(|axis| {
                let inner = period;
                period *= axis.len;
                axis.stride == 0 && stride.is_multiple_of(inner) && period.is_multiple_of(stride * width)
            });
        }
    }

    /// The number of parameters.
    pub(super) fn params(&self) -> u32 {
        self.views.last().map_or(0, |view| view.first_word + 2 + view.periods.len() as u32)
    }

    fn ty(&self) -> Ty {
        if self.is_narrow { Ty::U32 } else { Ty::U64 }
    }

    fn param(&self, position: u32) -> Handle {
        trace::emit([], |[]| Expr::Param(Ty::U64, self.first_param + position)).cast(self.ty())
    }

    fn quotient(&self, flat: Handle, period: u32) -> Handle {
        let [multiplier, shift] = [1, 2].map(|k| self.param(PERIOD_WORDS * period + k));
        flat.binary(Binary::MulHigh, multiplier).binary(Binary::Shr, shift)
    }

    /// In the running trace, the position that the view of this `number` has for the index `flat`.
    pub fn position(&self, number: usize, flat: Val<u64>) -> Val<u64> {
        let (view, flat) = (&self.views[number], flat.handle().cast(self.ty()));
        let offset = self.param(view.first_word);
        let along = match view.step {
            Step::Stay => offset,
            Step::Forward => offset.binary(Binary::Add, flat),
            Step::Backward => offset.binary(Binary::Sub, flat),
            Step::Other => offset.binary(Binary::Add, flat.binary(Binary::Mul, self.param(view.first_word + 1))),
        };
        let jumped = (view.first_word + 2..).zip(&view.periods).fold(along, |position, (jump, &period)| {
            position.binary(Binary::Add, self.quotient(flat, period).binary(Binary::Mul, self.param(jump)))
        });
        Val::from_handle(jumped.cast(Ty::U64))
    }

    /// In the running trace, whether the `count` elements from `flat` on lie in one row of that view.
    pub fn is_in_one_row(&self, number: usize, flat: Val<u64>, count: u32) -> Val<bool> {
        let Some(&period) = self.views[number].periods.first() else { return crate::lit(true) };
        let (flat, width) = (flat.handle().cast(self.ty()), self.param(PERIOD_WORDS * period));
        let column = flat.binary(Binary::Sub, self.quotient(flat, period).binary(Binary::Mul, width));
        let end = column.binary(Binary::Add, trace::constant(self.ty(), count.into()));
        Val::from_handle(end.compare(crate::ir::Compare::Le, width))
    }

    /// Whether that view gives each element the number of its row, where rows have this `width`.
    pub(super) fn numbers_rows(&self, number: usize, params: &[Word], width: usize) -> bool {
        let view = &self.views[number];
        let is =
            |position: u32, word: usize| params[(self.first_param + position) as usize] == Word::Fixed(word as u64);
        matches!(view.periods[..], [period] if is(PERIOD_WORDS * period, width))
            && (view.first_word..).zip([0, 0, 1]).all(|(position, word)| is(position, word))
    }

    /// That view with its numbers, which are among a launch's `params`.
    pub fn on_host(&self, number: usize, params: &[u64]) -> HostView {
        let (view, word) =
            (&self.views[number], |position: u32| params[(self.first_param + position) as usize] as usize);
        let term = |(jump, &period): (u32, &u32)| [word(PERIOD_WORDS * period), word(jump)];
        HostView {
            offset: word(view.first_word),
            step: word(view.first_word + 1),
            terms: (view.first_word + 2..).zip(&view.periods).map(term).collect(),
        }
    }
}

/// A view, for a back end that runs on the host.
pub struct HostView {
    offset: usize,
    /// It wraps, where the view goes backwards.
    pub step: usize,
    terms: SmallVec<[[usize; 2]; 3]>,
}

impl HostView {
    #[inline]
    pub fn position(&self, flat: usize) -> usize {
        let along = self.offset.wrapping_add(flat.wrapping_mul(self.step));
        self.terms
            .iter()
            .fold(along, |position, &[period, jump]| position.wrapping_add((flat / period).wrapping_mul(jump)))
    }

    /// The elements in a row, or in a plane for the `level` 1.
    #[inline]
    pub fn period(&self, level: usize) -> usize {
        self.terms.get(level).map_or(usize::MAX, |&[period, _]| period)
    }

    /// Calls `f` on each piece of a row among the `count` elements from `start` on, with how many elements precede it,
    /// its first position and its length.
    #[inline]
    pub fn each_row(&self, start: usize, count: usize, mut f: impl FnMut(usize, usize, usize)) {
        let (width, jump) = (self.period(0), self.terms.first().map_or(0, |&[_, jump]| jump));
        let mut done = 0;
        while done < count {
            let flat = start + done;
            let end = count.min(done.saturating_add(self.period(1) - flat % self.period(1)));
            let (mut position, mut rest) = (self.position(flat), width - flat % width);
            while done < end {
                let len = rest.min(end - done);
                f(done, position, len);
                position = position.wrapping_add(len.wrapping_mul(self.step)).wrapping_add(jump);
                (done, rest) = (done + len, width);
            }
        }
    }
}
