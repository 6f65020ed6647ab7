//! What is added to the slopes of an array, and how it is summed.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::build::{all_untaken, at, floats, nothing, operator};
use crate::Val;
use crate::array::Origin;
use crate::autodiff::reverse::{Slope, is_taken, untaken};
use crate::graph::{Collision, Op};
use crate::ir::{Binary, Compare, Ty};
use crate::lower::{MAX_ANCHORED, exact_sum_sorts};
use crate::runtime::{Node, Recipe};
use crate::scalar::Item;
use crate::trace::{self, Handle};

/// The slopes of some `columns` of an array, which are in rising order.
#[derive(Clone)]
pub(super) struct Slopes {
    pub node: Arc<Node>,
    pub columns: Vec<usize>,
}

#[derive(Clone)]
pub(super) struct Term {
    pub slopes: Slopes,
    /// Without them, it has a slope for each element.
    pub positions: Option<Arc<Node>>,
    /// Whether those are in bounds, and all differ.
    pub are_distinct: bool,
}

impl Slopes {
    /// The same columns, in another `node`.
    pub fn holding(&self, node: Arc<Node>) -> Self {
        Self { node, columns: self.columns.clone() }
    }

    /// Inside a closure, the slope of `column` in an element of this, if it has one.
    pub fn of(&self, element: &[Handle], column: usize) -> Option<Handle> {
        self.columns.binary_search(&column).ok().map(|position| element[position])
    }
}

impl Origin<'_> {
    /// Those of `slopes` whose columns get a new number from `renumbered`, if any do.
    pub(super) fn kept(self, slopes: &Slopes, renumbered: impl Fn(usize) -> Option<usize>) -> Option<Slopes> {
        let kept =
            slopes.columns.iter().enumerate().filter_map(|(position, &column)| Some((position, renumbered(column)?)));
        let (positions, columns): (Vec<usize>, Vec<usize>) = kept.unzip();
        (!columns.is_empty()).then(|| Slopes { node: self.picked(&slopes.node, &positions), columns })
    }

    /// The user's `vector` as slopes. Where it is zero, nothing is wanted of the result.
    pub(super) fn given(self, vector: &Arc<Node>) -> Slopes {
        let columns = floats(&vector.types);
        let stored = |value: Handle| {
            let is_taken = Val::from_handle(value.compare(Compare::Ne, trace::constant(value.ty(), 0)));
            Slope { value, is_taken }.stored(true)
        };
        Slopes {
            node: self.mapped(vector.len, &[vector], |_, all| at(all, &columns).into_iter().map(stored).collect()),
            columns,
        }
    }

    /// `slopes` as the user gets them: in an array `like` this, with +0 wherever there is none.
    pub(super) fn shown(self, like: &Node, slopes: Option<&Slopes>) -> Arc<Node> {
        self.mapped(like.len, &Vec::from_iter(slopes.map(|slopes| &slopes.node)), |_, element| {
            let slope = |column: usize| slopes?.of(element, column).map(|slope| Slope::taken(slope).number());
            (0..like.types.len())
                .map(|column| slope(column).unwrap_or(trace::constant(like.types[column], 0)))
                .collect()
        })
    }

    /// The sum of `parts` in these `columns` of an array of `len` elements with these `types`.
    pub(super) fn added(self, len: usize, types: &[Ty], columns: Vec<usize>, parts: &[&Slopes]) -> Slopes {
        if let &[only] = parts
            && only.columns == columns
        {
            return only.clone();
        }
        let node = self.mapped(len, &Vec::from_iter(parts.iter().map(|part| &part.node)), |_, mut rest| {
            let elements =
                parts.iter().map(|part| (part, rest.split_off(..part.columns.len()).expect("they are counted")));
            let elements = Vec::from_iter(elements);
            let sum = |&column: &usize| {
                let terms = elements.iter().filter_map(|(part, element)| part.of(element, column));
                terms.reduce(|a, b| a.binary(Binary::Add, b)).unwrap_or(untaken(types[column]))
            };
            columns.iter().map(sum).collect()
        });
        Slopes { node, columns }
    }

    /// The sum of `terms`, for an array of `len` elements with these `types`.
    pub(super) fn total(self, len: usize, types: &[Ty], terms: &[Term], tells_zeros_apart: bool) -> Option<Slopes> {
        let columns = BTreeSet::from_iter(terms.iter().flat_map(|term| term.slopes.columns.iter().copied()));
        let dense = Vec::from_iter(terms.iter().filter(|term| term.positions.is_none()).map(|term| &term.slopes));
        let sum = (!terms.is_empty()).then(|| self.added(len, types, Vec::from_iter(columns), &dense))?;
        let add = |sum: Slopes, term: &Term| match &term.positions {
            None => sum,
            Some(positions) if term.are_distinct => {
                let old = sum.holding(self.gathered(&sum.node, positions));
                let new = self.added(positions.len, types, sum.columns.clone(), &[&old, &term.slopes]);
                sum.holding(self.scattered(Collision::Never, [&sum.node, positions, &new.node]))
            }
            Some(positions) => {
                let column = |(position, column): (usize, &usize)| {
                    let base = self.picked(&sum.node, &[position]);
                    let Ok(own) = term.slopes.columns.binary_search(column) else { return base };
                    self.scattered_onto([&base, positions, &self.picked(&term.slopes.node, &[own])], tells_zeros_apart)
                };
                let columns = Vec::from_iter(sum.columns.iter().enumerate().map(column));
                sum.holding(self.zipped(&Vec::from_iter(&columns)))
            }
        };
        Some(terms.iter().fold(sum, add))
    }

    /// One column of slopes, with values added at positions. No order can change the sums.
    pub(super) fn scattered_onto(
        self,
        inputs @ [base, positions, values]: [&Arc<Node>; 3],
        tells_zeros_apart: bool,
    ) -> Arc<Node> {
        if exact_sum_sorts(base.types[0], base.len, values.len) && values.len < MAX_ANCHORED {
            return self.scattered(Collision::AnchoredSum, inputs);
        }
        let sums = self.scattered(Collision::ExactSum, inputs);
        if !tells_zeros_apart {
            return sums;
        }
        // An exact sum forgets the sign of its zero.
        let flags =
            |slopes: &Arc<Node>| self.mapped(slopes.len, &[slopes], |_, slope| vec![is_taken(slope[0]).handle()]);
        let or = operator(&[Ty::Bool], &[], |a, b| vec![a[0].binary(Binary::Or, b[0])]);
        let recipe = Recipe::new(Op::Scatter(Collision::Fold), &[&flags(base), positions, &flags(values)]).with(or);
        self.mapped(base.len, &[&sums, &self.flat(base.len, &[Ty::Bool], recipe)], |_, both| {
            vec![Slope { value: both[0], is_taken: Val::from_handle(both[1]) }.stored(true)]
        })
    }

    /// Slopes of these `types` for `len` elements that nothing uses.
    pub(super) fn untaken(self, len: usize, types: &[Ty]) -> Arc<Node> {
        self.filled(len, types, nothing)
    }
}

/// Inside a closure, the element of `slopes` at `index` if that `exists`, and else none.
pub(super) fn read_if(slopes: &Arc<Node>, exists: Val<bool>, index: Val<usize>) -> Item {
    if slopes.len == 0 {
        return all_untaken(&slopes.types);
    }
    let index = exists.handle().select_one(index.handle(), trace::constant(Ty::U64, 0));
    exists.handle().select(slopes.at(index), &all_untaken(&slopes.types))
}
