//! An array without its types. `Array`'s generic methods leave their work to this, so that it is compiled once.

use std::panic::Location;
use std::sync::Arc;

use super::filter::Filtered;
use super::origin::{Body, map_recipe, map_recipe_for_caller};
use super::shape::{element_count, same_shape};
use crate::graph::Op;
use crate::runtime::{Node, Recipe};
use crate::scalar::{EachType, Item, listed};
use crate::trace::Handle;
use crate::{Device, Error, ErrorKind, Result};

#[derive(Clone)]
pub(super) enum Content {
    Node(Arc<Node>),
    /// It has one axis, whose length is known only once the filter has run.
    Filtered(Arc<Filtered>),
}

impl Content {
    /// A lazy array that blames the caller, or the error of `check`.
    #[track_caller]
    pub fn lazy(device: &Device, shape: &[usize], element: EachType, recipe: Recipe, check: Result<()>) -> Self {
        let (shape, check) = match element_count(shape) {
            Ok(_) => (shape, check),
            Err(error) => (&[0][..], Err(error)),
        };
        Self::Node(Arc::new(Node::lazy(device, shape, listed(element), Location::caller(), recipe, check)))
    }

    /// Each element as a function of its index.
    #[track_caller]
    pub fn generate(device: &Device, shape: &[usize], element: EachType, f: &mut Body) -> Self {
        Self::lazy(device, shape, element, map_recipe(&[], f), Ok(()))
    }

    /// The columns of all `parts` side by side. Their `shapes` follow one another.
    #[track_caller]
    pub fn zip(parts: &[&Self], shapes: &[usize], element: EachType) -> Self {
        let (first, shape) = (parts[0], &shapes[..shapes.len() / parts.len()]);
        let check = shapes.chunks(shape.len().max(1)).try_for_each(|other| same_shape(shape, other));
        let nodes: smallvec::SmallVec<[_; 6]> = parts.iter().map(|part| part.node()).collect();
        let recipe = Recipe::new(Op::Columns(0..nodes.iter().map(|node| node.types.len()).sum()), &nodes);
        Self::lazy(first.device(), shape, element, recipe, check)
    }

    /// This runs a pending filter.
    pub fn node(&self) -> &Arc<Node> {
        match self {
            Self::Node(node) => node,
            Self::Filtered(filtered) => filtered.node(),
        }
    }

    pub fn is_filtered(&self) -> bool {
        matches!(self, Self::Filtered(_))
    }

    pub fn is_only_handle(&self) -> bool {
        let is_shared = matches!(self, Self::Filtered(filtered) if Arc::strong_count(filtered) > 1);
        !is_shared && Arc::strong_count(self.node()) == 1
    }

    pub fn len(&self) -> usize {
        self.node().len
    }

    pub fn device(&self) -> &Device {
        match self {
            Self::Node(node) => &node.device,
            Self::Filtered(filtered) => &filtered.device,
        }
    }

    /// `f` of each element's columns. A filter that is pending stays so; of any other, `shape` becomes the length.
    #[track_caller]
    pub fn map(&self, shape: &mut [usize], element: EachType, f: &dyn Fn(&[Handle]) -> Item) -> Self {
        if let Self::Filtered(filtered) = self {
            if let Some(mapped) = filtered.mapped(&listed(element), f) {
                return Self::Filtered(mapped);
            }
            shape.fill(self.len());
        }
        let recipe = map_recipe(&[self.node()], &mut |_, columns| f(columns));
        Self::lazy(self.device(), shape, element, recipe, Ok(()))
    }

    /// `f` of each element's index and columns. Its faults blame the caller.
    #[track_caller]
    pub fn map_for_caller(&self, shape: &[usize], element: EachType, f: &mut Body) -> Self {
        Self::lazy(self.device(), shape, element, map_recipe_for_caller(&[self.node()], f), Ok(()))
    }

    /// The same elements, which have the shape `own`, in another `shape`.
    #[track_caller]
    pub fn reshaped(&self, own: &[usize], shape: &[usize], element: EachType) -> Self {
        if element_count(shape).is_ok_and(|len| len == self.len()) {
            return Self::Node(self.node().clone());
        }
        let cause = format!("an array of shape {own:?} cannot take the shape {shape:?}");
        self.refused(shape, element, Error::new(ErrorKind::ShapeMismatch, cause))
    }

    /// An array whose reads fail with this one's mistake, or else with `error`.
    #[track_caller]
    pub fn refused(&self, shape: &[usize], element: EachType, error: Error) -> Self {
        let (shape, state) = (element_count(shape).map_or(&[0][..], |_| shape), Err(self.first_mistake(error)));
        Self::Node(Arc::new(Node::new(self.device(), shape, listed(element), Location::caller(), state)))
    }

    pub fn mistake(&self) -> Result<()> {
        self.node().state.as_ref().map(drop).map_err(Error::clone)
    }

    pub fn first_mistake(&self, error: Error) -> Error {
        self.mistake().err().unwrap_or(error)
    }
}
