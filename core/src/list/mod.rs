//! Traced values whose number comes from the host's data, not from a type.
//!
//! A [`List`] is a `Vec` of traced values, such as `Vec<Val<f64>>`, perhaps with other values beside it. Its length is
//! known when the closure is traced and is the same for every element. A new length compiles a new kernel. Each function
//! here does for lists what its namesake does for [`Traced`] values.
//!
//! A `Vec` is indexed by host numbers, and its items stay in registers. A [`Scratch`] array is indexed by traced ones.
//!
//! ```
//! # use foldwork::prelude::*;
//! use foldwork::list;
//!
//! // A substance decays along a chain, whose length is data.
//! let rates = vec![0.5, 0.25, 0.0];
//! let last = foldwork::device::cpu().array(&[8.0])?.map(|dose| {
//!     let mut start = vec![val(0.0); rates.len()];
//!     start[0] = dose;
//!     let day = |amounts: Vec<Val<f64>>, _day| {
//!         let inflow = |k: usize| if k == 0 { val(0.0) } else { amounts[k - 1] * rates[k - 1] };
//!         (0..amounts.len()).map(|k| amounts[k] * (1.0 - rates[k]) + inflow(k)).collect()
//!     };
//!     list::fold(&Seq::<Val<u32>>::range(0, 2), &start, day)[rates.len() - 1]
//! });
//! assert_eq!(last.to_vec()?, [1.0]);
//! # Ok::<(), foldwork::Error>(())
//! ```
//!
//! # Panics
//! Two lists that stand in one place must have the same lengths: the sides of a choice, a loop's state before and after a
//! step, a point and its direction. Each function panics if they do not.

pub(crate) mod derivatives;
pub(crate) mod subroutine;

use std::panic::Location;

pub use derivatives::{custom_jvp, gradient, jacobian, jvp};

pub use crate::scalar::Scratch;
use crate::scalar::{assemble, counted_within, flatten, pushing_to, taking_from, types_of};
use crate::trace::{self, Body, Handle, Lambda};
use crate::{IntoVal, Scalar, Seq, Traced, Val, lit};

/// A [`Traced`] value, a `Vec` of lists, a [`Scratch`] array, or a pair of a list and one of the last two.
///
/// ```
/// # use foldwork::{list::{self, List}, prelude::*};
/// fn repeated<L: List>(times: Val<u32>, start: &L, step: impl Fn(L) -> L) -> L {
///     list::fold(&Seq::<Val<u32>>::range(0, times), start, |state, _| step(state))
/// }
/// let found = foldwork::device::cpu().full([], 5u32).map(|times| {
///     // A running total, beside two neighbouring Fibonacci numbers.
///     let (total, pair) = repeated(times, &(val(0), vec![val(1), val(1)]), |(total, x)| (total + x[0], vec![x[1], x[0] + x[1]]));
///     (total, pair[0])
/// });
/// assert_eq!(found.get()?, (1 + 1 + 2 + 3 + 5, 8));
/// # Ok::<(), foldwork::Error>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a list of traced values",
    note = "lists are traced values, `Vec`s of lists, `Scratch` arrays, and pairs of a list and one of the last two, in that order"
)]
pub trait List: Clone + 'static {
    #[doc(hidden)]
    fn append_to(&self, flat: &mut Flat);

    /// A list with the lengths that `lengths` gives in turn, and the values that `next` does.
    #[doc(hidden)]
    fn rebuilt(lengths: &mut dyn FnMut() -> usize, next: &mut dyn FnMut() -> Handle) -> Self;
}

impl<V: Traced> List for V {
    fn append_to(&self, flat: &mut Flat) {
        self.each_handle(&mut pushing_to(&mut flat.handles));
    }

    fn rebuilt(_: &mut dyn FnMut() -> usize, next: &mut dyn FnMut() -> Handle) -> Self {
        V::from_handles(next)
    }
}

impl<L: List> List for Vec<L> {
    fn append_to(&self, flat: &mut Flat) {
        flat.lengths.push(self.len());
        self.iter().for_each(|item| item.append_to(flat));
    }

    fn rebuilt(lengths: &mut dyn FnMut() -> usize, next: &mut dyn FnMut() -> Handle) -> Self {
        (0..lengths()).map(|_| L::rebuilt(lengths, next)).collect()
    }
}

impl<H: List, L: List> List for (H, Vec<L>) {
    fn append_to(&self, flat: &mut Flat) {
        self.0.append_to(flat);
        self.1.append_to(flat);
    }

    fn rebuilt(lengths: &mut dyn FnMut() -> usize, next: &mut dyn FnMut() -> Handle) -> Self {
        (H::rebuilt(lengths, next), Vec::rebuilt(lengths, next))
    }
}

impl<V: Traced> List for Scratch<V> {
    fn append_to(&self, flat: &mut Flat) {
        flat.lengths.push(self.len());
        flat.handles.extend(self.columns());
        flat.has_scratch = true;
    }

    fn rebuilt(lengths: &mut dyn FnMut() -> usize, next: &mut dyn FnMut() -> Handle) -> Self {
        Self::of_columns(lengths(), next)
    }
}

impl<H: List, V: Traced> List for (H, Scratch<V>) {
    fn append_to(&self, flat: &mut Flat) {
        self.0.append_to(flat);
        self.1.append_to(flat);
    }

    fn rebuilt(lengths: &mut dyn FnMut() -> usize, next: &mut dyn FnMut() -> Handle) -> Self {
        (H::rebuilt(lengths, next), Scratch::rebuilt(lengths, next))
    }
}

/// A list without its type.
#[doc(hidden)]
#[derive(Debug)]
pub struct Flat {
    handles: Vec<Handle>,
    /// The length of each `Vec` and `Scratch`, in the order in which they start.
    lengths: Vec<usize>,
    has_scratch: bool,
}

impl Flat {
    fn of(list: &impl List) -> Self {
        let mut flat = Self { handles: Vec::with_capacity(16), lengths: Vec::new(), has_scratch: false };
        list.append_to(&mut flat);
        flat
    }
}

fn rebuilt<L: List>(lengths: &[usize], handles: &[Handle]) -> L {
    let mut lengths = lengths.iter();
    L::rebuilt(&mut || *lengths.next().expect("a length for each `Vec`"), &mut taking_from(handles))
}

#[track_caller]
fn check_lengths(what: &str, a: &[usize], b: &[usize]) {
    assert!(a == b, "{what} must be lists of the same length, but have the lengths {a:?} and {b:?}");
}

/// [`select`](crate::select) for lists.
///
/// ```
/// # use foldwork::list;
/// let (sorted, _) = foldwork::device::cpu().array(&[(1, 2), (4, 3)])?.map_lists(2, |(a, b)| {
///     (list::select(a.le(b), &vec![a, b], &vec![b, a]), ())
/// });
/// assert_eq!(sorted.to_vec()?, [1, 2, 3, 4]);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[track_caller]
pub fn select<L: List>(condition: impl IntoVal<Val<bool>>, a: &L, b: &L) -> L {
    let (condition, a, b) = (condition.into_val().handle(), Flat::of(a), Flat::of(b));
    check_lengths("the sides of a `select`", &a.lengths, &b.lengths);
    rebuilt(&a.lengths, &condition.select(a.handles, &b.handles))
}

/// [`cond`](crate::cond) for lists.
///
/// ```
/// # use foldwork::{list, prelude::*};
/// let (shares, _) = foldwork::device::cpu().array(&[3, 0])?.map_lists(2, |d| {
///     (list::cond(d.ne(0), || vec![7 / d, 7 % d], || vec![val(-1); 2]), ())
/// });
/// assert_eq!(shares.to_vec()?, [2, 1, -1, -1]);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[track_caller]
pub fn cond<L: List>(condition: impl IntoVal<Val<bool>>, then: impl Fn() -> L, otherwise: impl Fn() -> L) -> L {
    #[track_caller]
    fn flat(condition: Handle, sides: [&dyn Fn() -> Flat; 2]) -> (Vec<usize>, Vec<Handle>) {
        let [mut lengths, mut others] = [Vec::new(), Vec::new()];
        let side = |k: usize, lengths: &mut Vec<usize>| {
            let flat = sides[k]();
            *lengths = flat.lengths;
            flat.handles
        };
        let handles = trace::choose(condition, &mut |_| side(0, &mut lengths), &mut |_| side(1, &mut others));
        check_lengths("the sides of a `cond`", &lengths, &others);
        (lengths, handles)
    }
    let (lengths, handles) = flat(condition.into_val().handle(), [&|| Flat::of(&then()), &|| Flat::of(&otherwise())]);
    rebuilt(&lengths, &handles)
}

/// [`Seq::fold`] onto a list.
///
/// ```
/// # use foldwork::{list, prelude::*};
/// // The sums of the first three powers of the numbers from 1 to 4.
/// let (sums, _) = foldwork::device::cpu().array(&[4])?.map_lists(3, |n| {
///     let add_powers = |sums: Vec<Val<i32>>, k: Val<i32>| vec![sums[0] + k, sums[1] + k * k, sums[2] + k * k * k];
///     (list::fold(&Seq::range(1, n + 1), &vec![val(0); 3], add_powers), ())
/// });
/// assert_eq!(sums.to_vec()?, [10, 30, 100]);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[track_caller]
pub fn fold<V: Traced, L: List>(items: &Seq<V>, init: &L, op: impl Fn(L, V) -> L) -> L {
    items.stream.check_scope();
    let Flat { handles, lengths, .. } = Flat::of(init);
    let (width, mut found) = (handles.len(), Vec::new());
    let op = Lambda::new(&[&trace::types(&handles)[..], &types_of::<V::Host>()].concat(), &mut |args| {
        let next = Flat::of(&op(rebuilt(&lengths, args), assemble(&args[width..])));
        found = next.lengths;
        next.handles
    });
    check_lengths("the states of a `fold`", &lengths, &found);
    rebuilt(&lengths, &items.stream.fold(op, &handles))
}

impl<V: Traced> Seq<V> {
    /// [`fold`](Self::fold) for a list whose length is known only while tracing.
    ///
    /// # Panics
    /// If `op` changes that length.
    #[track_caller]
    pub fn fold_list<T: Scalar>(&self, init: &[Val<T>], op: impl Fn(Vec<Val<T>>, V) -> Vec<Val<T>>) -> Vec<Val<T>> {
        fold(self, &init.to_vec(), op)
    }
}

/// Applies `step` for as long as the state `goes_on`, and gives the first state that does not. The read fails if that
/// takes more than `limit` steps. With `usize::MAX` nothing is counted, and a loop that never ends hangs the device.
///
/// ```
/// # use foldwork::prelude::*;
/// let halved = foldwork::device::cpu().array(&[40.0])?.map(|x| {
///     let halve = |xs: Vec<Val<f64>>| xs.into_iter().map(|x| x * 0.5).collect();
///     foldwork::list::repeat_while(&vec![x, 2.0 * x], 100, |xs| xs[0].gt(5.0), halve)[1]
/// });
/// assert_eq!(halved.to_vec()?, [10.0]);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[track_caller]
pub fn repeat_while<L: List>(init: &L, limit: usize, goes_on: impl Fn(&L) -> Val<bool>, step: impl Fn(L) -> L) -> L {
    let Flat { handles, lengths, .. } = Flat::of(init);
    let mut found = Vec::new();
    let mut stepped = |state: &[Handle]| {
        let next = Flat::of(&step(rebuilt(&lengths, state)));
        found = next.lengths;
        // The mistake is reported below, where a panic names the caller's line.
        if found == lengths { next.handles } else { state.to_vec() }
    };
    let last = run_while(&handles, limit, &|state| goes_on(&rebuilt(&lengths, state)), &mut stepped);
    check_lengths("the states of a `repeat_while`", &lengths, &found);
    rebuilt(&lengths, &last)
}

#[track_caller]
fn run_while(init: &[Handle], limit: usize, goes_on: &dyn Fn(&[Handle]) -> Val<bool>, step: &mut Body) -> Vec<Handle> {
    let caller = Location::caller();
    let mut last = trace::repeat(&[init, &flatten(lit(0usize))].concat(), |state| {
        let (state, count) = state.split_at(init.len());
        trace::proceed_while(goes_on(state).handle());
        let count = counted_within(assemble(count), limit, caller);
        [step(state), flatten(count)].concat()
    });
    last.pop();
    last
}
