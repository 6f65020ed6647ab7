//! Lazy, immutable arrays: a typed face on the graph of [`Node`]s.

mod expr;
mod fold;
mod index;
mod law;
mod map;
mod node;
mod read;
mod reduce;
mod source;

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

pub use expr::Operand;
pub use index::Index;
pub use map::{zip, zip3, zip4, zip5, zip6};
pub(crate) use node::{Kind, Node, Recipe, State, Stored};
pub use read::{Arrays, eval};
pub use source::Shape;

use crate::{Device, Element};

/// An array of `T` with `R` axes, in row-major order, on one [`Device`].
///
/// Arrays are immutable, cheap to clone, and may be shared between threads. They are lazy: operations only describe
/// work, which runs fused at [`get`](Array::get), [`to_vec`](Self::to_vec) or [`eval`](Self::eval). A mistake in a
/// pipeline, such as a wrong shape, is reported there too, with the line that made it.
///
/// ```
/// # use foldwork::prelude::*;
/// let dev = foldwork::device::best()?;
/// let (a, b) = (dev.array(&[1.0, 2.0, 3.0])?, dev.array(&[4.0, 5.0, 6.0])?);
/// assert_eq!(zip(&a, &b).map(|(x, y)| x * y).fold(0.0, add).get()?, 32.0);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[must_use = "an array is lazy: nothing runs until it is read"]
pub struct Array<T, const R: usize = 1> {
    node: Arc<Node>,
    shape: [usize; R],
    marker: PhantomData<fn() -> T>,
}

impl<T: Element, const R: usize> Array<T, R> {
    fn new(node: Node, shape: [usize; R]) -> Self {
        Self { node: Arc::new(node), shape, marker: PhantomData }
    }

    /// The length of each axis.
    pub fn shape(&self) -> [usize; R] {
        self.shape
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.node.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The device that holds the array and runs its work.
    pub fn device(&self) -> &Device {
        &self.node.device
    }
}

impl<T, const R: usize> Clone for Array<T, R> {
    fn clone(&self) -> Self {
        Self { node: self.node.clone(), ..*self }
    }
}

impl<T, const R: usize> AsRef<Self> for Array<T, R> {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl<T, const R: usize> fmt::Debug for Array<T, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Array<{}> of shape {:?} on {}", std::any::type_name::<T>(), self.shape, self.node.device)
    }
}
