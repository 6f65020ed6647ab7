//! Stages that turn one stream into another.

use super::{Seq, Step, lambda};
use crate::element::{assemble, flatten};
use crate::trace::{self, Handle, Lambda};
use crate::{IntoVal, Maybe, Traced, Val, lit};

impl Step {
    /// What `predicate` says of the item, or `skipped` if there is none.
    fn test(&self, predicate: &Lambda, skipped: bool) -> Val<bool> {
        assemble(&self.if_kept(|| predicate.call(&self.item), || flatten(lit(skipped))))
    }

    /// `count`, plus one if there is an item.
    fn counted(&self, count: Val<usize>) -> Val<usize> {
        count + self.kept.map_or(lit(1), Val::cast)
    }
}

fn zeros<V: Traced>() -> Vec<Handle> {
    flatten(Maybe::<V>::none().value)
}

impl<V: Traced> Seq<V> {
    /// Applies `f` to each item.
    #[track_caller]
    pub fn map<W: Traced, R: IntoVal<W>>(&self, f: impl Fn(V) -> R) -> Seq<W> {
        let f = lambda(f);
        self.then((), move |(), pull| {
            let step = pull();
            (Step { item: step.if_kept(|| f.call(&step.item), zeros::<W>), ..step }, ())
        })
    }

    /// The items that satisfy `predicate`. Later stages never see the others.
    #[track_caller]
    pub fn filter(&self, predicate: impl Fn(V) -> Val<bool>) -> Self {
        let predicate = lambda(predicate);
        let filtered = self.then((), move |(), pull| {
            let step = pull();
            (Step { kept: Some(step.test(&predicate, false)), ..step }, ())
        });
        Self { skips: true, ..filtered }
    }

    /// The first `n` items, or all if there are fewer.
    #[track_caller]
    pub fn take(&self, n: impl IntoVal<Val<usize>>) -> Self {
        let n = n.into_val();
        self.then(lit(0), move |taken: Val<usize>, pull| {
            trace::proceed_while(taken.lt(n).handle());
            let step = pull();
            let taken = step.counted(taken);
            (step, taken)
        })
    }

    /// The items before the first that fails `predicate`.
    #[track_caller]
    pub fn take_while(&self, predicate: impl Fn(V) -> Val<bool>) -> Self {
        let predicate = lambda(predicate);
        self.then((), move |(), pull| {
            let step = pull();
            trace::proceed_while(step.test(&predicate, true).handle());
            (step, ())
        })
    }

    /// All but the first `n` items.
    #[track_caller]
    pub fn skip(&self, n: impl IntoVal<Val<usize>>) -> Self {
        let n = n.into_val();
        self.enumerate().filter(|(i, _)| i.ge(n)).map(|(_, item)| item)
    }

    /// Each item with its position.
    #[track_caller]
    pub fn enumerate(&self) -> Seq<(Val<usize>, V)> {
        self.then(lit(0), |position: Val<usize>, pull| {
            let mut step = pull();
            step.item.insert(0, position.handle());
            let next = step.counted(position);
            (step, next)
        })
    }

    /// The running [`fold`](Self::fold): for each item, the accumulator after it.
    #[track_caller]
    pub fn scan<A: Traced, R: IntoVal<A>>(&self, init: impl IntoVal<A>, op: impl Fn(A, V) -> R) -> Seq<A> {
        let op = lambda::<(A, V), A, R>(|(sum, item)| op(sum, item));
        self.then(init.into_val(), move |sum: A, pull| {
            let step = pull();
            let item = step.if_kept(|| op.call(&[flatten(sum), step.item.clone()].concat()), || flatten(sum));
            let sum = assemble(&item);
            (Step { item, ..step }, sum)
        })
    }

    /// Pairs of items, until either stream ends.
    #[track_caller]
    pub fn zip<W: Traced>(&self, other: impl AsRef<Seq<W>>) -> Seq<(V, W)> {
        let (left, right) = (self.without_skips(), other.as_ref().without_skips());
        Seq::new(left.stages + right.stages, [&left.init[..], &right.init].concat(), false, move |state, limit| {
            let (first, second) = state.split_at(left.init.len());
            let (a, b) = ((left.pull)(first, limit), (right.pull)(second, limit));
            Step { kept: None, item: [a.item, b.item].concat(), next: [a.next, b.next].concat() }
        })
    }

    /// Lets each [`unfold`](crate::unfold) that feeds this stream yield up to `limit` items before it fails.
    /// `usize::MAX` removes the check, and with it the only way out of an endless loop.
    #[track_caller]
    pub fn limit(&self, limit: usize) -> Self {
        self.check_scope();
        let pull = self.pull.clone();
        Self::new(self.stages + 1, self.init.clone(), self.skips, move |state, _| pull(state, limit))
    }

    /// The same stream, with an inner loop that seeks the next item.
    #[track_caller]
    fn without_skips(&self) -> Self {
        self.check_scope();
        if !self.skips {
            return self.clone();
        }
        let pull = self.pull.clone();
        Self::new(self.stages + 1, self.init.clone(), false, move |state, limit| {
            let width = state.len();
            let mut next = trace::repeat(&[state, &flatten(lit(false)), &zeros::<V>()].concat(), |search| {
                trace::proceed_while((!Val::<bool>::from_handle(search[width])).handle());
                let step = pull(&search[..width], limit);
                [step.next, flatten(step.kept.unwrap_or(lit(true))), step.item].concat()
            });
            let mut item = next.split_off(width);
            trace::proceed_while(item.remove(0));
            Step { kept: None, item, next }
        })
    }
}

impl<V> AsRef<Self> for Seq<V> {
    fn as_ref(&self) -> &Self {
        self
    }
}
