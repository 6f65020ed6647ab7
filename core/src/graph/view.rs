//! Views: where each element lies in another array, as an offset and a stride for each axis.
//!
//! Slices, transposes, broadcasts and reversals are all of this form, as in NumPy, and two views in a row are mostly one.

use smallvec::SmallVec;

use super::{Axes, product};

/// Rows whose length is a multiple of this are *aligned*, and a GPU may load them a vector at a time.
pub const ALIGNMENT: usize = 4;

/// The element at an index lies at `offset` plus the sum of each position times its stride, in row-major order.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct View {
    pub offset: usize,
    /// The node of the graph that binds a number which is added to `offset`. Such a view is of stored data or of an
    /// update's result, so it is never the outer of two.
    pub shifted_by: Option<u32>,
    pub axes: SmallVec<[Axis; 3]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Axis {
    pub len: usize,
    /// It may have wrapped if it is never taken: where this axis has one position, or any has none.
    pub stride: isize,
}

/// Every warm call clones its views, and `SmallVec`'s own `clone` is slow.
impl Clone for View {
    fn clone(&self) -> Self {
        Self { axes: SmallVec::from_slice(&self.axes), ..*self }
    }
}

impl View {
    pub fn new(offset: usize, axes: impl IntoIterator<Item = Axis>) -> Self {
        let mut view = Self { offset, shifted_by: None, axes: SmallVec::new() };
        axes.into_iter().for_each(|axis| view.axes.push(axis));
        view
    }

    /// All of an array of this `shape`.
    pub fn of(shape: &[usize]) -> Self {
        let axis = |k: usize| Axis { len: shape[k], stride: product(&shape[k + 1..]) as isize };
        Self::new(0, (0..shape.len()).map(axis))
    }

    pub fn shape(&self) -> Axes {
        self.axes.iter().map(|axis| axis.len).collect()
    }

    pub fn len(&self) -> usize {
        self.axes.iter().fold(1, |count, axis| count.wrapping_mul(axis.len))
    }

    /// Keeps `count` positions of an axis, `step` apart, from `first` on.
    pub fn slice(&mut self, axis: usize, first: usize, count: usize, step: isize) {
        let axis = &mut self.axes[axis];
        self.offset = self.offset.wrapping_add(first.wrapping_mul(axis.stride as usize));
        *axis = Axis { len: count, stride: axis.stride.wrapping_mul(step) };
    }

    /// The same positions in the fewest axes. One with no element reads the first place, which every buffer has.
    pub fn merged(&self) -> Self {
        if self.axes.iter().any(|axis| axis.len == 0) {
            return Self::new(0, [Axis { len: 0, stride: 0 }]);
        }
        let mut axes = SmallVec::<[Axis; 3]>::new();
        for &Axis { len, stride } in self.axes.iter().filter(|axis| axis.len > 1) {
            match axes.last_mut() {
                Some(outer) if stride.checked_mul(len as isize) == Some(outer.stride) => {
                    *outer = Axis { len: outer.len * len, stride };
                }
                _ => axes.push(Axis { len, stride }),
            }
        }
        Self { axes, ..*self }
    }

    /// The least position and the greatest, if there are any.
    pub fn bounds(&self) -> Option<[i128; 2]> {
        let reach = |axis: &Axis| (axis.len as i128 - 1) * axis.stride as i128;
        let side = |pick: fn(i128, i128) -> i128| self.axes.iter().map(|axis| pick(reach(axis), 0)).sum::<i128>();
        (self.len() > 0).then(|| [side(i128::min), side(i128::max)].map(|side| self.offset as i128 + side))
    }

    /// Takes out of the offset as much as leaves its alignment, and returns that for `node` to bind. So a loop that takes
    /// another row of `len` elements in each step needs no new plan. Positions must go on fitting in 32 bits.
    pub fn unbind_offset(&mut self, node: usize, len: usize) -> usize {
        let can_move = |[least, greatest]: &[i128; 2]| (greatest - least) as usize + ALIGNMENT < len && len <= 1 << 32;
        let Some([least, _]) = self.bounds().filter(can_move) else { return 0 };
        let shift = least as usize / ALIGNMENT * ALIGNMENT;
        (self.offset, self.shifted_by) = (self.offset - shift, Some(node as u32));
        shift
    }

    /// Whether some element is shown more than once.
    pub fn repeats(&self) -> bool {
        self.axes.iter().any(|axis| axis.len > 1 && axis.stride == 0)
    }

    /// Whether this [merged](Self::merged) view shows all of `len` elements as they are.
    pub fn is_whole(&self, len: usize) -> bool {
        (self.offset, self.shifted_by) == (0, None)
            && self.len() == len
            && matches!(self.axes[..], [] | [Axis { stride: 1, .. }])
    }

    /// This view of `inner`, as one view of what that shows, if it has that form. All three are [merged](Self::merged).
    ///
    /// A position in `inner` is a number with a digit for each of its axes. If no step along this view's axes ever
    /// carries from one digit to the next, each digit is linear in the index, and so is the whole.
    pub fn through(&self, inner: &Self) -> Option<Self> {
        if self.len() == 0 {
            return Some(self.clone());
        }
        let mut offset = inner.offset;
        let outer = self.split_at_rows_of(inner);
        let mut axes: SmallVec<[Axis; 3]> = outer.iter().map(|axis| Axis { len: axis.len, stride: 0 }).collect();
        let mut unit = 1;
        for &Axis { len: radix, stride } in inner.axes.iter().rev() {
            let digit = |position: usize| (position / unit % radix) as isize;
            let steps = outer
                .iter()
                .map(|axis| Axis { stride: digit(axis.stride.unsigned_abs()) * axis.stride.signum(), ..*axis });
            let digits = Self::new(digit(self.offset) as usize, steps);
            digits.bounds().filter(|&[least, greatest]| least >= 0 && greatest < radix as i128)?;
            offset = offset.wrapping_add_signed(digits.offset as isize * stride);
            axes.iter_mut().zip(&digits.axes).for_each(|(axis, step)| axis.stride += step.stride * stride);
            unit *= radix;
        }
        Some(Self { offset, shifted_by: inner.shifted_by, axes }.merged())
    }

    /// The axes, with each that runs through whole rows of `inner` cut into one for the rows and one within them.
    fn split_at_rows_of(&self, inner: &Self) -> SmallVec<[Axis; 4]> {
        let mut axes = SmallVec::new();
        for &(mut axis) in self.axes.iter().rev() {
            let mut row = 1;
            for inner in inner.axes.iter().rev() {
                row *= inner.len;
                let step = axis.stride.unsigned_abs();
                let Some(len) = row.checked_div(step).filter(|&len| len > 1 && len * step == row) else { continue };
                if len < axis.len && axis.len.is_multiple_of(len) {
                    axes.push(Axis { len, ..axis });
                    axis = Axis { len: axis.len / len, stride: axis.stride * len as isize };
                }
            }
            axes.push(axis);
        }
        axes.reverse();
        axes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn positions(view: &View) -> Vec<usize> {
        view.axes.iter().fold(vec![view.offset], |starts, axis| {
            let line = |start: usize| (0..axis.len).map(move |k| start.wrapping_add_signed(k as isize * axis.stride));
            starts.into_iter().flat_map(line).collect()
        })
    }

    /// Each shape of up to three axes for `len` elements, as it is and under a slice, a reversal, a turn or a repeat.
    fn views_of(len: usize) -> Vec<View> {
        let factors = |len: usize| (1..=len).filter(move |factor| len.is_multiple_of(*factor));
        let shapes = factors(len).flat_map(|a| factors(len / a).map(move |b| [a, b, len / a / b]));
        let mut views = Vec::new();
        for (shape, axis) in shapes.flat_map(|shape| (0..3).map(move |axis| (shape, axis))) {
            let changed = |change: &dyn Fn(&mut View)| {
                let mut view = View::of(&shape);
                change(&mut view);
                view
            };
            let len = shape[axis];
            views.extend([
                changed(&|view| view.slice(axis, 1, len - 1, 1)),
                changed(&|view| view.slice(axis, 0, len.div_ceil(2), 2)),
                changed(&|view| view.slice(axis, len - 1, len, -1)),
                changed(&|view| view.axes.rotate_left(axis)),
                changed(&|view| view.axes.insert(axis, Axis { len: 2, stride: 0 })),
            ]);
        }
        views
    }

    #[test]
    fn two_views_as_one_show_the_same_elements() {
        let (mut composed, mut stacked) = (0, 0);
        for inner in views_of(12).into_iter().filter(|inner| inner.len() > 0) {
            let shown = positions(&inner);
            assert_eq!(positions(&inner.merged()), shown);
            for outer in views_of(inner.len()) {
                let Some(both) = outer.merged().through(&inner.merged()) else {
                    stacked += 1;
                    continue;
                };
                let expected: Vec<usize> = positions(&outer).into_iter().map(|position| shown[position]).collect();
                assert_eq!(positions(&both), expected, "{outer:?} of {inner:?}");
                composed += 1;
            }
        }
        assert!(composed > stacked && stacked > 0, "{composed} and {stacked}");
    }
}
