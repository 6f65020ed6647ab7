//! Lazy, immutable arrays: a typed face on the graph of [`Node`]s.

mod boundary;
mod chunks;
mod collect;
mod content;
mod contract;
mod display;
mod evolve;
mod expr;
mod filter;
mod fold;
mod histogram;
mod index;
mod iterate;
mod law;
mod map;
mod mask;
mod matmul;
mod moments;
mod moving;
mod operand;
mod origin;
mod over;
mod pick;
mod prepared;
mod quantile;
mod rank;
mod raw;
mod read;
mod rearrange;
mod reduce;
mod reduce_axis;
mod remedies;
mod scan;
mod scatter;
mod search;
mod shape;
mod sort;
mod source;
mod update;
mod view;
mod window;

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

pub use boundary::{Boundaries, Boundary};
pub use collect::{Row, RowEnd, RowEndVal, Streams};
use content::Content;
pub(crate) use evolve::parts;
pub use evolve::{eval_with_progress, evolve, evolve_for_caller, evolve_recording, evolve_until};
pub(crate) use fold::{operator, starting_from};
pub use index::Index;
pub use iterate::{iterate, iterate_until};
pub(crate) use map::ElementMap;
pub use map::{zip, zip3, zip4, zip5, zip6};
pub use operand::Operand;
pub(crate) use origin::Origin;
pub use prepared::Prepared;
pub use raw::{adopted, columns, columns_for, columns_mut};
pub use read::{Arrays, eval, print_graph, store};
pub(crate) use read::{Root, check_room, eval_for, nodes_of, store_for};
pub use rearrange::stack;
pub use search::Sought;
pub use shape::{NoAxes, OneLessAxis, OneMoreAxis, Shape, Slice, Slices, every};
pub(crate) use shape::{element_count, same_shape, stride};
pub(crate) use window::{grid, nested, own};

use crate::Device;
use crate::runtime::Node;

/// An array of [`Element`](crate::Element)s `T` with `R` axes, in row-major order, on one [`Device`].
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
    content: Content,
    /// That of a filter is not known here.
    shape: [usize; R],
    marker: PhantomData<fn() -> T>,
}

impl<T, const R: usize> Array<T, R> {
    fn with(content: Content, shape: [usize; R]) -> Self {
        Self { content, shape, marker: PhantomData }
    }

    pub(crate) fn new(node: Arc<Node>, shape: [usize; R]) -> Self {
        Self::with(Content::Node(node), shape)
    }

    pub(crate) fn node(&self) -> &Arc<Node> {
        self.content.node()
    }

    /// Whether nothing else refers to the node.
    fn is_only_handle(&self) -> bool {
        self.content.is_only_handle()
    }

    /// The length of each axis.
    pub fn shape(&self) -> [usize; R] {
        if self.content.is_filtered() { [self.len(); R] } else { self.shape }
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.content.len()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The device that holds the array and runs its work.
    pub fn device(&self) -> &Device {
        self.content.device()
    }
}

impl<T, const R: usize> Clone for Array<T, R> {
    fn clone(&self) -> Self {
        Self::with(self.content.clone(), self.shape)
    }
}

impl<T, const R: usize> AsRef<Self> for Array<T, R> {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl<T, const R: usize> fmt::Debug for Array<T, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Array<{}> of shape {:?} on {}", std::any::type_name::<T>(), self.shape(), self.device())
    }
}
