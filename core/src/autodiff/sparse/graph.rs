//! The linearised graph of a function: an edge for each partial derivative. An entry of the Jacobian is the sum, over the paths from
//! an input to an output, of the products of their weights.
//!
//! Eliminating a vertex joins each edge into it to each edge out of it. Markowitz's rule takes first the one that adds the fewest edges
//! (Griewank and Reese, *On the calculation of Jacobian matrices by the Markowitz rule*, 1991).

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};
use std::ops::Range;

use super::weights::{Weight, Weights};

#[derive(Default)]
struct Vertex {
    from: BTreeSet<usize>,
    to: BTreeMap<usize, Weight>,
}

/// Its vertices are numbered from the inputs to the outputs.
#[derive(Default)]
pub struct Graph {
    vertices: Vec<Vertex>,
    pub weights: Weights,
}

impl Graph {
    pub fn vertex(&mut self) -> usize {
        self.vertices.push(Vertex::default());
        self.vertices.len() - 1
    }

    pub fn edges_from(&self, vertex: usize) -> &BTreeMap<usize, Weight> {
        &self.vertices[vertex].to
    }

    /// Adds the product of `factors` to the weight of an edge, which may be new.
    pub fn join(&mut self, from: usize, to: usize, factors: [Weight; 2]) {
        let weight = self.weights.product_onto(factors, self.vertices[from].to.get(&to).copied());
        self.vertices[from].to.insert(to, weight);
        self.vertices[to].from.insert(from);
    }

    /// Replaces an edge by those that go on from its end.
    fn bypass(&mut self, from: usize, through: usize) {
        let first = self.vertices[from].to.remove(&through).expect("there is such an edge");
        self.vertices[through].from.remove(&from);
        for (to, second) in self.vertices[through].to.clone() {
            self.join(from, to, [first, second]);
        }
    }

    /// About how many edges its elimination would add, and how many products that takes.
    fn price(&self, vertex: usize) -> [usize; 2] {
        let [before, after] = [self.vertices[vertex].from.len(), self.vertices[vertex].to.len()];
        [before.saturating_sub(1) * after.saturating_sub(1), before * after]
    }

    /// Takes a vertex out, and returns its neighbours.
    fn eliminate(&mut self, vertex: usize) -> Vec<usize> {
        let before = Vec::from_iter(self.vertices[vertex].from.iter().copied());
        before.iter().for_each(|&from| self.bypass(from, vertex));
        let after = std::mem::take(&mut self.vertices[vertex].to);
        after.keys().for_each(|&to| _ = self.vertices[to].from.remove(&vertex));
        before.into_iter().chain(after.into_keys()).collect()
    }

    /// Eliminates each of the `inner` vertices that comes to add at most `most_edges`, and all edges among the others, which it
    /// returns. It gives up once the weights take more operations than its `budget`.
    pub fn reduce(&mut self, inner: Range<usize>, most_edges: usize, budget: usize) -> Option<Vec<usize>> {
        let mut queue = BinaryHeap::from_iter(inner.clone().map(|vertex| Reverse((self.price(vertex), vertex))));
        while let Some(Reverse((price, vertex))) = queue.pop().filter(|&Reverse((price, _))| price[0] <= most_edges) {
            // A vertex is queued again whenever its edges change.
            if price == self.price(vertex) {
                let neighbours = self.eliminate(vertex).into_iter().filter(|other| inner.contains(other));
                queue.extend(neighbours.map(|other| Reverse((self.price(other), other))));
            }
            (self.weights.len() <= budget).then_some(())?;
        }
        for vertex in inner.clone().rev() {
            let before = Vec::from_iter(self.vertices[vertex].from.range(inner.clone()).copied());
            before.into_iter().for_each(|from| self.bypass(from, vertex));
            (self.weights.len() <= budget).then_some(())?;
        }
        Some(inner.filter(|&vertex| self.price(vertex)[1] > 0).collect())
    }
}
