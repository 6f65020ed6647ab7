//! Remembers how arrays were made while a derivative is being taken, since a node lets go of its recipe once it is stored.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{Derivative, Node, Recipe};
use crate::ir::Ty;

/// The recipes of the nodes that have floats and depend on some *variables*. It is `None` once it is closed.
type Recipes = Mutex<Option<Vec<Arc<Recipe>>>>;

/// Dropping it closes it.
pub(crate) struct Tape(Arc<Recipes>);

/// A node's place on a tape. A variable has none.
pub(super) struct Entry {
    tape: Arc<Recipes>,
    position: Option<usize>,
}

impl Entry {
    fn is_open(&self) -> bool {
        self.tape.lock().is_some()
    }

    /// Puts `recipe`, whose result has these `types`, on each open tape that has one of its operands.
    pub fn all_for(recipe: &Arc<Recipe>, types: &[Ty]) -> Vec<Self> {
        let mut entries = Vec::<Self>::new();
        for Self { tape, .. } in recipe.operands.iter().flat_map(|operand| &operand.entries) {
            let passes_on = types.iter().any(|ty| ty.is_float()) && !matches!(recipe.derivative, Derivative::Stopped);
            if passes_on
                && !entries.iter().any(|entry| Arc::ptr_eq(&entry.tape, tape))
                && let Some(recipes) = &mut *tape.lock()
            {
                entries.push(Self { tape: tape.clone(), position: Some(recipes.len()) });
                recipes.push(recipe.clone());
            }
        }
        entries
    }
}

impl Tape {
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new(Some(Vec::new()))))
    }

    /// `node`, which nothing uses yet, as a variable.
    pub fn variable(&self, mut node: Node) -> Arc<Node> {
        let has_floats = node.types.iter().any(|ty| ty.is_float());
        node.entries.extend(has_floats.then(|| Entry { tape: self.0.clone(), position: None }));
        Arc::new(node)
    }

    /// How `node` was made, if that was from the variables.
    pub fn recipe_of(&self, node: &Node) -> Option<Arc<Recipe>> {
        let position = node.entries.iter().find(|entry| Arc::ptr_eq(&entry.tape, &self.0))?.position?;
        self.0.lock().as_ref().map(|recipes| recipes[position].clone())
    }
}

impl Drop for Tape {
    fn drop(&mut self) {
        let recipes = self.0.lock().take();
        // Consumers go first, so that no chain is taken apart by recursion.
        recipes.into_iter().flatten().rev().for_each(drop);
    }
}

impl Node {
    /// A node that was computed at once, with the `recipe` that a derivative is to go by.
    pub fn made_by(mut self, recipe: Recipe) -> Self {
        self.entries = Entry::all_for(&Arc::new(recipe), &self.types);
        self
    }

    /// Whether a derivative is being taken through it.
    pub fn is_differentiated(&self) -> bool {
        self.entries.iter().any(Entry::is_open)
    }

    /// Whether one is being taken by it.
    pub fn is_variable(&self) -> bool {
        self.entries.iter().any(|entry| entry.position.is_none() && entry.is_open())
    }
}
