//! The rules of maps. The backward map runs the user's closure again.

use std::sync::Arc;

use super::backward::{Backward, Step};
use super::reads::Reads;
use super::terms::Slopes;
use crate::Result;
use crate::autodiff::reverse::{Outside, Pulled, Reverse, Slope, steered};
use crate::runtime::Node;
use crate::scalar::Item;
use crate::trace::{Closure, Handle, Lambda};

/// A closure of an index and some inputs, with all that its way back needs.
pub(super) struct Reversal<'a> {
    pub step: Step<'a>,
    pub closure: Closure,
    /// For each argument, whether its slope is wanted.
    pub moving: Vec<bool>,
    /// For each array that the closure has captured, the columns whose slopes are.
    pub arrays: Vec<(Arc<Node>, Vec<usize>)>,
    /// The slopes of its results.
    pub results: Option<&'a Slopes>,
    /// Those of what it writes, each with the number of its first column.
    pub written: Vec<(usize, Slopes)>,
    pub is_steep: [bool; 2],
}

impl<'a> Reversal<'a> {
    pub fn new(
        backward: &Backward,
        step: Step<'a>,
        closure: Closure,
        moving: Vec<bool>,
        results: Option<&'a Slopes>,
    ) -> Self {
        let mut arrays = Vec::<(Arc<Node>, Vec<usize>)>::new();
        // A trace captures each only once.
        for array in closure.captures.arrays.iter().cloned().map(Node::of_captured) {
            if !arrays.iter().any(|(known, _)| Arc::ptr_eq(known, &array)) {
                let columns = if array.len == 0 { Vec::new() } else { backward.moving(&array).to_vec() };
                arrays.push((array, columns));
            }
        }
        Self { step, closure, moving, arrays, results, written: Vec::new(), is_steep: backward.steepness_around(step) }
    }

    pub fn moves(&self, array: u32, column: u32) -> bool {
        self.arrays.get(array as usize).is_some_and(|(_, columns)| columns.contains(&(column as usize)))
    }

    /// The closure in the running trace, which must not have captured any array yet.
    pub fn imported(&self) -> Lambda {
        let call = self.closure.import();
        let f = Lambda::new(&self.closure.routine.function.arg_types(), &mut |args| call(args));
        steered(f, &self.moving, &|array, column| self.moves(array, column))
    }

    /// What the backward map goes over: the inputs, and then the slopes of the results.
    pub fn inputs(&self) -> Vec<&Arc<Node>> {
        self.step.recipe.inputs().iter().chain(self.results.map(|slopes| &slopes.node)).collect()
    }

    /// Reverses `f` on its arguments, which are followed by the slopes of its results. `then` sees what has come of it.
    pub fn pull<R>(
        &self,
        f: &Lambda,
        both: &[Handle],
        outside: Outside,
        then: impl FnOnce(&Reverse, Pulled) -> R,
    ) -> R {
        let (region, (args, seeds)) = (f.region(), both.split_at(self.moving.len()));
        let seeds = Vec::from_iter((0..region.results.len()).map(|column| self.results?.of(seeds, column)));
        let columns =
            self.written.iter().flat_map(|(first, slopes)| slopes.columns.iter().map(move |column| first + column));
        let (columns, written) = (Vec::from_iter(columns), |column: u32, index: Handle| {
            let of = |(first, slopes): &(usize, Slopes)| {
                let position = slopes.columns.binary_search(&(column as usize).checked_sub(*first)?).ok()?;
                Some(slopes.node.at(index)[position])
            };
            self.written.iter().find_map(of).expect("the column has slopes")
        });
        let outside = Outside { written: Some((&columns, &written)), is_steep: self.is_steep, ..outside };
        let reverse = Reverse::new(region, &self.moving, &Vec::from_iter(seeds.iter().map(Option::is_some)), &outside);
        let loaded = |seed: Option<Handle>| seed.map(|seed| Slope::loaded(seed, reverse.tells_zeros_apart));
        then(&reverse, reverse.pull(args, seeds.into_iter().map(loaded).collect()))
    }
}

impl Backward {
    fn reversal<'a>(&self, step: Step<'a>, results: Option<&'a Slopes>) -> Reversal<'a> {
        let (closure, columns) = (step.recipe.closure(0), self.moving_among(step.recipe.inputs()));
        let mut moving = vec![false; closure.routine.function.body.args.len()];
        columns.into_iter().for_each(|column| moving[1 + column] = true);
        Reversal::new(self, step, closure, moving, results)
    }

    pub(super) fn map(&mut self, step: Step, slopes: &Slopes) {
        self.reverse(&self.reversal(step, Some(slopes)));
    }

    /// A write is reversed by a read.
    pub(super) fn collect(&mut self, step @ Step { node, .. }: Step, capacity: usize, width: usize) -> Result<()> {
        let parts = [(0..width, node.len * capacity), (width..node.types.len(), node.len)];
        let written =
            parts.into_iter().filter_map(|(columns, len)| Some((columns.start, self.total_of(node, columns, len)?)));
        let written = written.collect();
        self.reverse(&Reversal { written, ..self.reversal(step, None) });
        Ok(())
    }

    fn reverse(&mut self, reversal: &Reversal) {
        let Step { node, recipe, origin } = reversal.step;
        let (mut columns, mut reads) = (Vec::new(), None);
        let all = origin.mapped(node.len, &reversal.inputs(), |index, given| {
            let f = reversal.imported();
            let reads = reads.insert(Reads::of(reversal, f.region()));
            reversal.pull(&f, &[&[index.handle()], given].concat(), reads.outside(), |reverse, pulled| {
                let found = pulled.args[1..].iter().enumerate().filter_map(|(column, slope)| Some((column, (*slope)?)));
                let mut results: Item;
                (columns, results) =
                    found.map(|(column, slope)| (column, slope.stored(reverse.tells_zeros_apart))).unzip();
                results.extend(reads.results(f.region(), reverse, &pulled));
                results
            })
        });
        let own = origin.picked(&all, &Vec::from_iter(0..columns.len()));
        reads.expect("the closure has been traced").give(self, reversal, &all, columns.len());
        self.share(origin, recipe.inputs(), &Slopes { node: own, columns });
    }
}
