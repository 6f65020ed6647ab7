//! Reads: where pipelines run.

use std::panic::Location;
use std::sync::Arc;

use super::{Array, Content, NoAxes, Shape};
use crate::error::{Caller, blame};
use crate::runtime::{self, Faults, Node};
use crate::{Device, Element, Error, ErrorKind, Result};

impl<T: Element, const R: usize> Array<T, R> {
    /// Computes the array and copies it to the host, in row-major order.
    ///
    /// The array keeps its result, so a later read or pipeline does not compute it again.
    #[track_caller]
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let caller = Location::caller();
        blame(caller, || {
            let columns = self.node().columns()?;
            let mut items = self.device().blank(self.len())?;
            self.device().read(&columns, 0, &mut items, caller).map(|()| items)
        })
    }

    /// [`to_vec`](Self::to_vec) into `items`, which must have the array's length. Memory that is used again is several
    /// times quicker to fill than a new `Vec`.
    #[track_caller]
    pub fn read_into(&self, items: &mut [T]) -> Result<()> {
        self.mistake()?;
        check_room(self.len(), items.len())?;
        self.read_range(0, items)
    }

    /// Computes the whole array, and copies only the elements from the row-major position `start` on that fill `items`.
    /// To compute only some, read a [`slice`](Self::slice).
    ///
    /// ```
    /// let (a, mut two) = (foldwork::device::best()?.array(&[1, 2, 3, 4])?, [0; 2]);
    /// a.read_range(1, &mut two)?;
    /// assert_eq!(two, [2, 3]);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn read_range(&self, start: usize, items: &mut [T]) -> Result<()> {
        self.read_for(start, items, Location::caller())
    }

    /// Computes the whole array, and copies only the element at `index` to the host. Inside a closure, use
    /// [`at`](Self::at).
    ///
    /// ```
    /// assert_eq!(foldwork::device::best()?.range(6).reshape([2, 3]).get_at([1, 0])?, 3);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn get_at(&self, index: impl Shape<R>) -> Result<T> {
        let (index, shape) = (index.axes(), self.shape());
        self.mistake()?;
        if index.iter().zip(shape).any(|(&position, len)| position >= len) {
            let cause = format!("the index {index:?} is out of bounds for the shape {shape:?}");
            return Err(Error::new(ErrorKind::IndexOutOfBounds, cause).at(Location::caller()));
        }
        let flat = index.into_iter().zip(shape).fold(0, |outer, (position, len)| outer * len + position);
        self.get_for(flat, Location::caller())
    }

    pub(crate) fn read_for(&self, start: usize, items: &mut [T], caller: Caller) -> Result<()> {
        if start.checked_add(items.len()).is_none_or(|end| end > self.len()) {
            let (count, len) = (items.len(), self.len());
            let cause = format!("{count} elements from position {start} on are out of bounds for a length of {len}");
            return Err(self.first_mistake(Error::new(ErrorKind::IndexOutOfBounds, cause).at(caller)));
        }
        blame(caller, || self.device().read(&self.node().columns()?, start, items, caller))
    }

    /// The array on `device`. One on another device is computed, and copied through the host. One that is there already
    /// stays as it is, and a source that stores nothing is made again.
    #[track_caller]
    pub fn to_device(&self, device: &Device) -> Result<Self> {
        let caller = Location::caller();
        Ok(Self::new(blame(caller, || self.node().moved_to(device, caller))?, self.shape()))
    }

    /// Describes the kernels that reading the array would run now: the operations fused into each, with their
    /// lines, and the sizes of the columns that it reads and writes. Nothing is compiled or run, beyond the filters whose lengths the pipeline has
    /// needed.
    ///
    /// ```
    /// let a = foldwork::device::cpu().array(&[1f32; 1000])?;
    /// let plan = a.map(|x| x * x).sum().explain()?;
    /// assert!(plan.starts_with("1 kernel on cpu: 4000 bytes read, 4 written"));
    /// println!("{plan}");
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    pub fn explain(&self) -> Result<String> {
        match &self.content {
            Content::Filtered(filtered) if let Some(pending) = filtered.pending() => runtime::explain(&pending),
            _ => runtime::explain(self.node()),
        }
    }

    /// Computes the array, waits until it is finished, and returns it, stored on its device.
    /// [`eval`](crate::eval) does several arrays in one plan.
    #[track_caller]
    pub fn eval(&self) -> Result<Self> {
        eval(self)
    }

    /// Starts computing the array, and returns without waiting for a GPU. A fault that the work meets, such as an
    /// index out of bounds, is reported by the first read that depends on it.
    ///
    /// In the step of an [`evolve`](crate::evolve), this and [`eval`](Self::eval) only ask that each step store the array.
    #[track_caller]
    pub fn store(&self) -> Result<Self> {
        store(self)
    }

    /// Computes the one element of an array without axes, such as a fold's result, and copies it to the host.
    #[track_caller]
    pub fn get(&self) -> Result<T>
    where
        [usize; R]: NoAxes,
    {
        self.get_for(0, Location::caller())
    }

    pub(crate) fn get_for(&self, position: usize, caller: Caller) -> Result<T> {
        let mut item = [T::zeroed_element()];
        self.read_for(position, &mut item, caller).map(|()| item[0])
    }
}

/// The graph that reading `array` would plan now, as text.
pub fn print_graph<T, const R: usize>(array: &Array<T, R>) -> Result<String> {
    runtime::print_graph(array.node())
}

#[track_caller]
pub(crate) fn check_room(len: usize, room: usize) -> Result<()> {
    if len == room {
        return Ok(());
    }
    let cause = format!("{len} elements cannot be read into a slice of length {room}");
    Err(Error::new(ErrorKind::ShapeMismatch, cause).at(Location::caller()))
}

/// Runs `arrays` in one plan, and returns them and their device, if there are any.
fn compute<A: Arrays>(arrays: A, faults: Faults, caller: Caller) -> Result<A::Owned> {
    let mut roots = Vec::new();
    let owned = arrays.roots(&mut roots);
    run(&roots, faults, caller)?;
    Ok(owned)
}

/// Starts the work on `roots`, and waits for it if `faults` are to be checked.
fn run(roots: &[Root], faults: Faults, caller: Caller) -> Result<()> {
    let nodes: Vec<_> = roots.iter().map(|root| &root.0).filter(|node| !node.pin()).collect();
    let Some(first) = nodes.first() else { return Ok(()) };
    let waits = matches!(faults, Faults::Check);
    blame(caller, || {
        nodes.iter().try_for_each(|node| first.device.require_same(&node.device))?;
        runtime::run(&nodes, faults)?;
        if waits { first.device.wait() } else { Ok(()) }
    })
}

/// [`Array::store`] for several arrays in one plan: [`eval`] without the wait. It suits the steps of a time loop.
///
/// A fault spoils only the arrays that depend on it. So where some could meet a fault that others could not, this does
/// wait for them.
///
/// ```
/// # use foldwork::prelude::*;
/// let dev = foldwork::device::best()?;
/// let (mut x, mut v) = (dev.full(3, 0.0), dev.full(3, 1.0));
/// for _ in 0..2 {
///     (x, v) = store((&x + &v, 0.5 * &v))?;
/// }
/// assert_eq!(x.to_vec()?, [1.5; 3]);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[track_caller]
pub fn store<A: Arrays>(arrays: A) -> Result<A::Owned> {
    store_for(arrays, Location::caller())
}

pub(crate) fn store_for<A: Arrays>(arrays: A, caller: Caller) -> Result<A::Owned> {
    compute(arrays, Faults::Defer, caller)
}

pub(crate) fn nodes_of(arrays: &impl Arrays) -> Vec<Arc<Node>> {
    let mut roots = Vec::new();
    arrays.roots(&mut roots);
    roots.into_iter().map(|root| root.0).collect()
}

/// Computes several arrays in one plan, waits until they are finished, and returns them, stored on their device.
/// Those of one length share a pass, so their inputs are read once.
///
/// ```
/// # use foldwork::prelude::*;
/// let a = foldwork::device::cpu().array(&[3.0, 1.0, 2.0])?;
/// let (low, high, mean) = eval((a.min(), a.max(), a.mean()))?;
/// assert_eq!((low.get()?, high.get()?, mean.get()?), (1.0, 3.0, 2.0));
/// # Ok::<(), foldwork::Error>(())
/// ```
#[track_caller]
pub fn eval<A: Arrays>(arrays: A) -> Result<A::Owned> {
    eval_for(arrays, Location::caller())
}

pub(crate) fn eval_for<A: Arrays>(arrays: A, caller: Caller) -> Result<A::Owned> {
    compute(arrays, Faults::Check, caller)
}

/// A node, as [`Arrays`] hands it over. Users cannot name this type, which seals that trait.
pub struct Root(pub(crate) Arc<Node>);

type Replace<'a> = dyn FnMut(Root, &[usize]) -> Root + 'a;

/// What [`eval`] takes: an array, or references, tuples, fixed arrays, slices and `Vec`s of them.
#[diagnostic::on_unimplemented(message = "`{Self}` is not an `Array`, or a tuple or a list of them")]
pub trait Arrays {
    /// The same arrays, owned.
    type Owned;

    #[doc(hidden)]
    fn roots(&self, roots: &mut Vec<Root>) -> Self::Owned;

    /// Arrays of the same shapes, whose nodes are `f` of these ones' nodes and shapes.
    #[doc(hidden)]
    fn replaced(&self, f: &mut Replace) -> Self::Owned;
}

impl<T: Element, const R: usize> Arrays for Array<T, R> {
    type Owned = Self;

    fn roots(&self, roots: &mut Vec<Root>) -> Self {
        roots.push(Root(self.node().clone()));
        self.clone()
    }

    fn replaced(&self, f: &mut Replace) -> Self {
        Self::new(f(Root(self.node().clone()), &self.shape()).0, self.shape())
    }
}

impl<A: Arrays + ?Sized> Arrays for &A {
    type Owned = A::Owned;

    fn roots(&self, roots: &mut Vec<Root>) -> A::Owned {
        A::roots(self, roots)
    }

    fn replaced(&self, f: &mut Replace) -> A::Owned {
        A::replaced(self, f)
    }
}

impl<A: Arrays> Arrays for [A] {
    type Owned = Vec<A::Owned>;

    fn roots(&self, roots: &mut Vec<Root>) -> Self::Owned {
        self.iter().map(|arrays| arrays.roots(roots)).collect()
    }

    fn replaced(&self, f: &mut Replace) -> Self::Owned {
        self.iter().map(|arrays| arrays.replaced(f)).collect()
    }
}

impl<A: Arrays, const N: usize> Arrays for [A; N] {
    type Owned = [A::Owned; N];

    fn roots(&self, roots: &mut Vec<Root>) -> Self::Owned {
        self.each_ref().map(|arrays| arrays.roots(roots))
    }

    fn replaced(&self, f: &mut Replace) -> Self::Owned {
        self.each_ref().map(|arrays| arrays.replaced(f))
    }
}

impl<A: Arrays> Arrays for Vec<A> {
    type Owned = Vec<A::Owned>;

    fn roots(&self, roots: &mut Vec<Root>) -> Self::Owned {
        self[..].roots(roots)
    }

    fn replaced(&self, f: &mut Replace) -> Self::Owned {
        self[..].replaced(f)
    }
}

macro_rules! tuples {
    ($(($($A:ident $k:tt),*))*) => {$(
        impl<$($A: Arrays),*> Arrays for ($($A,)*) {
            type Owned = ($($A::Owned,)*);

            fn roots(&self, roots: &mut Vec<Root>) -> Self::Owned {
                ($(self.$k.roots(roots),)*)
            }

            fn replaced(&self, f: &mut Replace) -> Self::Owned {
                ($(self.$k.replaced(f),)*)
            }
        }
    )*};
}

tuples! {
    (A 0)
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7)
}
