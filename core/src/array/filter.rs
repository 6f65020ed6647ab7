//! `filter`, and arrays whose length is not known until they are computed.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::{Array, Content, Origin};
use crate::error::Caller;
use crate::graph::Op;
use crate::ir::Ty;
use crate::runtime::{self, Faults, Node, Recipe, State};
use crate::scalar::{Item, assemble, flatten, to_index};
use crate::trace::{self, Handle};
use crate::{Device, Element, Result, Val, add};

/// The result is moved to a buffer of its own size if it fills less than this fraction of the one that it was given.
const SPARSE_SHARE: usize = 4;

/// The elements that a predicate keeps. They are computed when anything but a map first asks for them.
pub(super) struct Filtered {
    pub device: Device,
    caller: Caller,
    /// Each element after a flag that says whether it is kept. It goes once there is a result.
    candidates: Mutex<Option<Arc<Node>>>,
    result: OnceLock<Arc<Node>>,
}

impl Filtered {
    fn new(candidates: Arc<Node>) -> Arc<Self> {
        let (device, caller) = (candidates.device.clone(), candidates.caller);
        Arc::new(Self { device, caller, candidates: Mutex::new(Some(candidates)), result: OnceLock::new() })
    }

    /// No lock is held during the work, since a thread that waits for rayon may come here again.
    pub fn node(&self) -> &Arc<Node> {
        let candidates = self.candidates.lock().clone();
        if let Some(candidates) = candidates {
            let (len, state) = match self.compact(&candidates) {
                Ok((len, state)) => (len, Ok(state)),
                Err(error) => (0, Err(error)),
            };
            self.result.get_or_init(|| {
                let node = Node::new(&self.device, &[len], candidates.types[1..].into(), self.caller, state);
                Arc::new(node.made_by(Recipe::new(Op::Filter, &[&candidates])))
            });
            *self.candidates.lock() = None;
        }
        self.result.get().expect("the candidates go only when there is a result")
    }

    /// The node of the kept elements, with `room` for that many, and their count.
    fn packed(&self, candidates: &Arc<Node>, room: usize) -> Arc<Node> {
        let recipe = Recipe::new(Op::Filter, &[candidates]);
        let origin = Origin { device: &self.device, caller: self.caller };
        origin.node(&[room], &[&candidates.types[1..], &[Ty::U64]].concat(), recipe)
    }

    /// The work that is still to run, if there is any, with room for all the candidates.
    pub fn pending(&self) -> Option<Arc<Node>> {
        let candidates = self.candidates.lock().clone()?;
        Some(self.packed(&candidates, candidates.len))
    }

    fn compact(&self, candidates: &Arc<Node>) -> Result<(usize, State)> {
        let (origin, device, len) =
            (Origin { device: &self.device, caller: self.caller }, &self.device, candidates.len);
        let count = || {
            let ones = origin.map(candidates, &mut |_, columns| flatten(to_index(columns[0])));
            Array::<usize>::new(ones, [len]).fold(0, add).blaming(self.caller).get_for(0, self.caller)
        };
        let room = if candidates.is_affordable() { len } else { count()? };
        let node = self.packed(candidates, room);
        let mut stored = runtime::run(&[&node], Faults::Check)?.remove(0);

        let (cell, mut count) = (stored.columns.pop().expect("the count is last"), [0; 8]);
        device.download(&cell, 0, if len == 0 { &mut [] } else { &mut count })?;
        let count = usize::from_le_bytes(count);
        for (column, ty) in stored.columns.iter_mut().zip(&node.types).filter(|_| count < room / SPARSE_SHARE) {
            *column = device.duplicate(column, count * ty.size())?;
        }
        Ok((count, State::Stored(stored)))
    }

    /// The filter with `f` applied to what it keeps, unless it has run already.
    #[track_caller]
    pub fn mapped(&self, types: &[Ty], f: &dyn Fn(&[Handle]) -> Item) -> Option<Arc<Self>> {
        let candidates = self.candidates.lock().clone()?;
        let origin = Origin { device: &self.device, caller: std::panic::Location::caller() };
        Some(Self::new(origin.map(&candidates, &mut |_, columns| {
            [vec![columns[0]], trace::branch(columns[0], || f(&columns[1..]), || trace::zeros(types))].concat()
        })))
    }
}

impl<T: Element, const R: usize> Array<T, R> {
    /// The elements that satisfy `predicate`, in row-major order.
    ///
    /// The length depends on the data. So the work runs, and is waited for, as soon as anything but a
    /// [`map`](Self::map) uses the result; even [`len`](Self::len) does. If it fails, the length is 0 and each read
    /// gives the error.
    ///
    /// **Law.** It keeps what `Iterator::filter` would, and a map after it never sees the other elements.
    ///
    /// **Cost.** One pass that includes the maps before and after it. CUDA computes the predicate once, and the other
    /// back ends twice. The result takes at most four times the memory that it needs, once it is finished.
    ///
    /// ```
    /// # use foldwork::prelude::*;
    /// let a = foldwork::device::cpu().array(&[4, 0, 6])?;
    /// assert_eq!(a.filter(|x| x.ne(0)).map(|x| 12 / x).to_vec()?, [3, 2]);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn filter(&self, predicate: impl Fn(T::Val) -> Val<bool>) -> Array<T> {
        let flagged = self.origin().map(self.node(), &mut |_, columns| {
            let element: T::Val = assemble(columns);
            flatten((predicate(element), element))
        });
        Array::with(Content::Filtered(Filtered::new(flagged)), [0])
    }

    /// The elements that satisfy `predicate` and those that do not, each as a [`filter`](Self::filter).
    ///
    /// ```
    /// let (even, odd) = foldwork::device::cpu().range(5).partition(|k| (k % 2).eq(0));
    /// assert_eq!((even.to_vec()?, odd.to_vec()?), (vec![0, 2, 4], vec![1, 3]));
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn partition(&self, predicate: impl Fn(T::Val) -> Val<bool>) -> (Array<T>, Array<T>) {
        let flagged = self.map(|x| (predicate(x), x));
        let on_side = |side: bool| move |(flag, _): (Val<bool>, T::Val)| flag.eq(side);
        let (yes, no) = (flagged.filter(on_side(true)), flagged.filter(on_side(false)));
        (yes.map(|(_, x): (Val<bool>, T::Val)| x), no.map(|(_, x): (Val<bool>, T::Val)| x))
    }
}
