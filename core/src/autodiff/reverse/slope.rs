//! Slopes, and how they add up.
//!
//! A slope may be zero because its value is not used: it is on a side that is not taken, or nothing reads it. That gives zero even
//! against an infinite partial. A zero that arithmetic has made gives NaN there, as for `x.sqrt() * x.sqrt()` at 0. So a slope has a
//! flag that says whether its value is *taken*. Where it is stored, in a loop's state or in an array, the sign of its zero says that
//! instead: -0 is untaken. Sums keep that meaning by themselves.

use rustc_hash::FxHashMap;

use super::{Reverse, ty};
use crate::ir::{Binary, Compare, Expr, Id, Ty};
use crate::scalar::sloped_like;
use crate::trace::{self, Handle};
use crate::{Val, lit};

#[derive(Clone, Copy)]
pub(crate) struct Slope {
    pub value: Handle,
    pub is_taken: Val<bool>,
}

/// The stored slope of a value that is not used.
pub(crate) fn untaken(ty: Ty) -> Handle {
    trace::constant(ty, 1 << (ty.bits() - 1))
}

pub(crate) fn is_taken(stored: Handle) -> Val<bool> {
    let bits = |x: Handle| x.bitcast(stored.ty().unsigned());
    Val::from_handle(bits(stored).compare(Compare::Ne, bits(untaken(stored.ty()))))
}

impl Slope {
    pub fn taken(value: Handle) -> Self {
        Self { value, is_taken: lit(true) }
    }

    pub fn loaded(stored: Handle, tells_zeros_apart: bool) -> Self {
        Self { value: stored, is_taken: if tells_zeros_apart { is_taken(stored) } else { lit(true) } }
    }

    pub fn stored(self, tells_zeros_apart: bool) -> Handle {
        if !tells_zeros_apart {
            return self.value;
        }
        sloped_like(&[self.is_taken.handle().select_one(self.number(), untaken(self.value.ty()))], &[self.value])[0]
    }

    /// As users see it, whose zero is +0.
    pub fn number(self) -> Handle {
        self.value.binary(Binary::Add, trace::constant(self.value.ty(), 0))
    }

    /// The slope where `is_taken` holds, and none elsewhere.
    pub fn only_if(self, is_taken: Val<bool>) -> Self {
        let value = is_taken.handle().select_one(self.value, untaken(self.value.ty()));
        Self { value, is_taken: self.is_taken & is_taken }
    }
}

/// The slopes of the values that have been given some, and have not been reached yet.
#[derive(Clone, Default)]
pub(super) struct Slopes {
    /// That of a scratch array is one too, of stored slopes.
    of: FxHashMap<Id, Slope>,
    /// What is yet to be added to cells of those, and where. It waits, so that a later update can give its array in place.
    cells: FxHashMap<Id, Vec<[Handle; 2]>>,
    pub slots: Vec<Handle>,
    pub sums: FxHashMap<Id, Slope>,
}

pub(super) fn get(array: Handle, index: Handle) -> Handle {
    trace::emit([array, index], |[array, index]| Expr::Get { array, index })
}

pub(super) fn set(len: u32, array: Handle, index: Handle, value: Handle) -> Handle {
    trace::emit([array, index, value], |[array, index, value]| Expr::Set { len, array, index, value })
}

pub(super) fn fill(len: u32, value: Handle) -> Handle {
    trace::emit([value], |[value]| Expr::Fill { len, value })
}

/// Folds `step` over the numbers below `count`.
pub(crate) fn counting(
    count: Val<usize>,
    init: &[Handle],
    step: impl FnOnce(Val<usize>, &[Handle]) -> Vec<Handle>,
) -> Vec<Handle> {
    let mut last = trace::repeat(&[&[lit(0usize).handle()], init].concat(), |state| {
        let number = Val::<usize>::from_handle(state[0]);
        trace::proceed_while(number.lt(count).handle());
        [vec![(number + lit(1)).handle()], step(number, &state[1..])].concat()
    });
    last.split_off(1)
}

impl Reverse<'_> {
    pub(super) fn len_of(&self, id: Id) -> Option<u32> {
        self.scratch_arrays.get(&id).copied()
    }

    pub(super) fn stored(&self, slope: Slope) -> Handle {
        slope.stored(self.tells_zeros_apart && self.is_guarded.get())
    }

    pub(super) fn loaded(&self, stored: Handle) -> Slope {
        Slope::loaded(stored, self.tells_zeros_apart)
    }

    /// Adds `slope` to that of `id`, if that is active.
    pub(super) fn give(&self, slopes: &mut Slopes, id: Id, slope: Slope) {
        if !self.is_active(&id) {
            return;
        }
        let sum = match (slopes.of.get(&id), self.len_of(id)) {
            (None, _) => slope,
            (Some(old), None) => {
                Slope { value: old.value.binary(Binary::Add, slope.value), is_taken: old.is_taken | slope.is_taken }
            }
            (Some(old), Some(len)) => {
                let add = |k: Val<usize>, sum: &[Handle]| {
                    let cell = get(sum[0], k.handle()).binary(Binary::Add, get(slope.value, k.handle()));
                    vec![set(len, sum[0], k.handle(), cell)]
                };
                Slope::taken(counting(lit(len as usize), &[old.value], add)[0])
            }
        };
        slopes.of.insert(id, sum);
    }

    /// [`give`](Self::give), for the slope of a value `from` that is `id` over again. A number may fill a scratch array.
    pub(super) fn hand_back(&self, slopes: &mut Slopes, from: Id, id: Id, slope: Slope) {
        match (self.len_of(from), self.len_of(id)) {
            (Some(len), None) if self.is_active(&id) => {
                let add =
                    |k: Val<usize>, sum: &[Handle]| vec![sum[0].binary(Binary::Add, get(slope.value, k.handle()))];
                self.give(slopes, id, self.loaded(counting(lit(len as usize), &[untaken(ty(id))], add)[0]));
            }
            _ => self.give(slopes, id, slope),
        }
    }

    /// Adds `slope` to that of one cell of the scratch array `id`.
    pub(super) fn give_cell(&self, slopes: &mut Slopes, id: Id, index: Handle, slope: Slope) {
        match self.len_of(id) {
            Some(_) => slopes.cells.entry(id).or_default().push([index, self.stored(slope)]),
            None => self.give(slopes, id, slope),
        }
    }

    /// Removes the slope of `id`.
    pub(super) fn take(&self, slopes: &mut Slopes, id: Id) -> Option<Slope> {
        let slope = slopes.of.remove(&id);
        let Some((cells, len)) = slopes.cells.remove(&id).zip(self.len_of(id)) else { return slope };
        let add =
            |array, [index, term]: [Handle; 2]| set(len, array, index, get(array, index).binary(Binary::Add, term));
        Some(Slope::taken(cells.into_iter().fold(slope.map_or_else(|| self.none(id), |slope| slope.value), add)))
    }

    /// The stored slope of `id` where it is not used.
    pub(super) fn none(&self, id: Id) -> Handle {
        self.len_of(id).map_or(untaken(ty(id)), |len| fill(len, untaken(ty(id))))
    }

    /// Removes the slopes of `ids`, and lists them before the slots, to pass through a branch or a loop.
    pub(super) fn pack(&self, slopes: &mut Slopes, ids: &[Id]) -> Vec<Handle> {
        let stored = |&id: &Id| match self.take(slopes, id) {
            None => self.none(id),
            Some(slope) if self.len_of(id).is_some() => slope.value,
            Some(slope) => self.stored(slope),
        };
        let mut packed = Vec::from_iter(ids.iter().map(stored));
        packed.extend(&slopes.slots);
        packed
    }

    pub(super) fn unpack(&self, slopes: &mut Slopes, ids: &[Id], packed: &[Handle]) {
        let (stored, slots) = packed.split_at(ids.len());
        for (&id, &stored) in ids.iter().zip(stored) {
            slopes.of.insert(id, if self.len_of(id).is_some() { Slope::taken(stored) } else { self.loaded(stored) });
        }
        slopes.slots = slots.to_vec();
    }
}
