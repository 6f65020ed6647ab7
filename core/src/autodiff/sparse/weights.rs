//! The weights of a [graph](super::graph)'s edges, as expressions that are traced only once they are wanted. Signs and ones cost nothing.

use std::ops::Neg;

use crate::{Float, Val, lit};

#[derive(Clone, Copy)]
pub struct Weight {
    /// `None` is one.
    node: Option<usize>,
    is_negative: bool,
}

impl Weight {
    pub const ONE: Self = Self { node: None, is_negative: false };
}

impl Neg for Weight {
    type Output = Self;

    fn neg(self) -> Self {
        Self { is_negative: !self.is_negative, ..self }
    }
}

#[derive(Clone, Copy)]
enum Node {
    /// The partial derivative that has this number.
    Partial(usize),
    /// A product, and what it is added to.
    Product([Weight; 2], Option<Weight>),
}

#[derive(Default)]
pub struct Weights(Vec<Node>);

impl Weights {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    fn push(&mut self, node: Node, is_negative: bool) -> Weight {
        self.0.push(node);
        Weight { node: Some(self.0.len() - 1), is_negative }
    }

    pub fn partial(&mut self, number: usize) -> Weight {
        self.push(Node::Partial(number), false)
    }

    /// The product of two factors, plus any `sum`.
    pub fn product_onto(&mut self, [a, b]: [Weight; 2], sum: Option<Weight>) -> Weight {
        let (is_negative, [a, b]) = (a.is_negative != b.is_negative, if a.node.is_some() { [a, b] } else { [b, a] });
        let unsigned = |weight: Weight| Weight { is_negative: false, ..weight };
        match sum {
            None if b.node.is_none() => Weight { is_negative, ..a },
            None => self.push(Node::Product([a, b].map(unsigned), None), is_negative),
            Some(sum) => {
                let factors = [Weight { is_negative: is_negative != sum.is_negative, ..a }, unsigned(b)];
                self.push(Node::Product(factors, Some(unsigned(sum))), sum.is_negative)
            }
        }
    }

    /// A function that traces a weight, and each part of it only once.
    pub fn tracer<T: Float>(&self, partial: impl Fn(usize) -> Val<T>) -> impl FnMut(Weight) -> Val<T> {
        let mut traced = vec![None::<Val<T>>; self.len()];
        let unsigned = |traced: &[Option<Val<T>>], of: Weight| {
            of.node.map_or_else(|| lit(T::of(1.0)), |node| traced[node].expect("its parts come first"))
        };
        let signed =
            move |traced: &[_], of: Weight| if of.is_negative { -unsigned(traced, of) } else { unsigned(traced, of) };
        move |weight| {
            // A sum may be too long for recursion.
            let mut waiting = Vec::from_iter(weight.node);
            while let Some(&node) = waiting.last() {
                if let Node::Product(factors, sum) = self.0[node]
                    && let Some(part) =
                        sum.iter().chain(&factors).flat_map(|part| part.node).find(|&part| traced[part].is_none())
                {
                    waiting.push(part);
                    continue;
                }
                let value = traced[node].unwrap_or_else(|| match self.0[node] {
                    Node::Partial(number) => partial(number),
                    Node::Product([a, b], None) => unsigned(&traced, a) * unsigned(&traced, b),
                    Node::Product([a, b], Some(sum)) => match (b.node, a.is_negative) {
                        (None, false) => unsigned(&traced, sum) + unsigned(&traced, a),
                        (None, true) => unsigned(&traced, sum) - unsigned(&traced, a),
                        _ => signed(&traced, a).mul_add(unsigned(&traced, b), unsigned(&traced, sum)),
                    },
                });
                traced[node] = Some(value);
                waiting.pop();
            }
            signed(&traced, weight)
        }
    }
}
