//! Where arrays come from.

use std::panic::Location;
use std::sync::Arc;

use super::shape::unravel;
use super::{Array, Node, Shape, State, Stored};
use crate::element::types_of;
use crate::ir::Ty;
use crate::{Device, Element, Float, Result, Val, lit, select, val};

impl Device {
    /// Copies `items` to the device. The other sources store nothing.
    #[track_caller]
    pub fn array<T: Element>(&self, items: &[T]) -> Result<Array<T>> {
        let (caller, types) = (Location::caller(), types_of::<T>());
        let mut stored = Stored { columns: Default::default(), watches: Vec::new() };
        let supported = if types.contains(&Ty::F64) { self.require_f64() } else { Ok(()) };
        let mut upload = |bytes: &[u8]| self.upload(bytes).map(|column| stored.columns.push(column));
        supported.and_then(|()| T::split(items, &mut upload)).map_err(|error| error.at(caller))?;
        Ok(Array::new(Arc::new(Node::new(self, items.len(), types, caller, Ok(State::Stored(stored)))), [items.len()]))
    }

    /// An array that holds `value` everywhere.
    #[track_caller]
    pub fn full<T: Element, const R: usize>(&self, shape: impl Shape<R>, value: T) -> Array<T, R> {
        Array::generate(self, shape.axes(), |_| val(value))
    }

    /// The numbers from 0 up to, but not including, `n`.
    #[track_caller]
    pub fn range(&self, n: usize) -> Array<usize> {
        Array::generate(self, [n], |index| index)
    }

    /// An array whose every element is its own index.
    #[track_caller]
    pub fn indices<const R: usize>(&self, shape: impl Shape<R>) -> Array<[usize; R], R> {
        let shape = shape.axes();
        Array::generate(self, shape, |flat| unravel(flat, shape))
    }

    /// `n` evenly spaced numbers. The first is exactly `start` and, if there are two or more, the last is exactly
    /// `end`.
    #[track_caller]
    pub fn linspace<T: Float>(&self, start: T, end: T, n: usize) -> Array<T> {
        let last = n.max(2) - 1;
        let intervals = T::of(last as f64);
        let step = (end - start) / intervals;
        // The span may overflow where the points do not.
        let step = if step.is_finite() { step } else { end / intervals - start / intervals };
        Array::generate(self, [n], |index| {
            let point: Val<T> = select(index.eq(last), end, index.cast::<T>().mul_add(step, start));
            select(index.eq(lit(0)), start, point)
        })
    }
}
