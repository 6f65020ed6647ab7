//! Reads: where pipelines run.

use std::sync::Arc;

use super::node::same_device;
use super::{Array, Node};
use crate::plan::{self, Faults};
use crate::{Device, Element, Result};

impl<T: Element, const R: usize> Array<T, R> {
    /// Computes the array and copies it to the host, in row-major order.
    ///
    /// The array keeps its result, so a later read or pipeline does not compute it again.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let stored = plan::run(&[self.node()], Faults::Check)?;
        let mut columns = stored[0].columns.iter();
        let mut download =
            |bytes: &mut [u8]| self.device().download(columns.next().expect("a buffer for each column"), bytes);
        T::join(self.len(), &mut download).map_err(|error| error.at(self.node().caller))
    }

    /// Computes the array, waits until it is finished, and returns it, stored on its device.
    /// [`eval`](crate::eval) does several arrays in one plan.
    pub fn eval(&self) -> Result<Self> {
        eval(self)
    }

    /// Starts computing the array, and returns without waiting for a GPU. A fault that the work meets, such as an
    /// index out of bounds, is reported by the first read that depends on it.
    pub fn store(&self) -> Result<Self> {
        store(self)
    }
}

impl<T: Element> Array<T, 0> {
    /// Computes the array's one element and copies it to the host.
    pub fn get(&self) -> Result<T> {
        Ok(self.to_vec()?[0])
    }
}

/// Runs `arrays` in one plan, and returns them and their device, if there are any.
fn start<A: Arrays>(arrays: A, faults: Faults) -> Result<(A::Owned, Option<Device>)> {
    let mut roots = Vec::new();
    let owned = arrays.roots(&mut roots);
    let nodes: Vec<_> = roots.iter().map(|root| &root.0).collect();
    let Some(first) = nodes.first() else { return Ok((owned, None)) };
    nodes
        .iter()
        .try_for_each(|node| same_device(&first.device, &node.device).map_err(|error| error.at(node.caller)))?;
    plan::run(&nodes, faults).map(|_| (owned, Some(first.device.clone())))
}

/// [`Array::store`] for several arrays in one plan.
pub(super) fn store<A: Arrays>(arrays: A) -> Result<A::Owned> {
    start(arrays, Faults::Defer).map(|(owned, _)| owned)
}

pub(super) fn device_of(arrays: &impl Arrays) -> Option<Device> {
    let mut roots = Vec::new();
    arrays.roots(&mut roots);
    roots.first().map(|root| root.0.device.clone())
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
pub fn eval<A: Arrays>(arrays: A) -> Result<A::Owned> {
    let (owned, device) = start(arrays, Faults::Check)?;
    device.map_or(Ok(()), |device| device.wait()).map(|()| owned)
}

/// A node, as [`Arrays`] hands it over. Users cannot name this type, which seals that trait.
pub struct Root(Arc<Node>);

/// What [`eval`] takes: an array, or references, tuples, slices and `Vec`s of them.
pub trait Arrays {
    /// The same arrays, owned.
    type Owned;

    #[doc(hidden)]
    fn roots(&self, roots: &mut Vec<Root>) -> Self::Owned;
}

impl<T: Element, const R: usize> Arrays for Array<T, R> {
    type Owned = Self;

    fn roots(&self, roots: &mut Vec<Root>) -> Self {
        roots.push(Root(self.node().clone()));
        self.clone()
    }
}

impl<A: Arrays + ?Sized> Arrays for &A {
    type Owned = A::Owned;

    fn roots(&self, roots: &mut Vec<Root>) -> A::Owned {
        A::roots(self, roots)
    }
}

impl<A: Arrays> Arrays for [A] {
    type Owned = Vec<A::Owned>;

    fn roots(&self, roots: &mut Vec<Root>) -> Self::Owned {
        self.iter().map(|arrays| arrays.roots(roots)).collect()
    }
}

impl<A: Arrays> Arrays for Vec<A> {
    type Owned = Vec<A::Owned>;

    fn roots(&self, roots: &mut Vec<Root>) -> Self::Owned {
        self[..].roots(roots)
    }
}

macro_rules! tuples {
    ($(($($A:ident $k:tt),*))*) => {$(
        impl<$($A: Arrays),*> Arrays for ($($A,)*) {
            type Owned = ($($A::Owned,)*);

            fn roots(&self, roots: &mut Vec<Root>) -> Self::Owned {
                ($(self.$k.roots(roots),)*)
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
