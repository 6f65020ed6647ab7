//! The raw material of a program: a list of numbers for each step.
//!
//! Any lists make a valid program, and a missing or smaller number makes a simpler one. So proptest can shrink them
//! blindly.

use proptest::collection::vec;
use proptest::prelude::{Strategy, any};

pub fn lists() -> impl Strategy<Value = Vec<Vec<u16>>> {
    vec(vec(any::<u16>(), 0..160), 2..9)
}

/// A source or two, and then enough for the steps of a loop.
pub fn lists_with_a_loop() -> impl Strategy<Value = Vec<Vec<u16>>> {
    (vec(vec(any::<u16>(), 0..60), 1..3), vec(any::<u16>(), 0..500))
        .prop_map(|(first, last)| [first, vec![last]].concat())
}

pub struct Choices<'a>(pub &'a [u16]);

impl Choices<'_> {
    /// A number below `count`.
    pub fn below(&mut self, count: usize) -> usize {
        (usize::from(self.0.split_off_first().copied().unwrap_or(0)) * count) >> u16::BITS
    }

    /// True one time in `n`.
    pub fn one_in(&mut self, n: usize) -> bool {
        self.below(n) == n - 1
    }

    pub fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())].clone()
    }

    /// A length: mostly short, else around a power of two, and now and then long enough for many tiles and tasks.
    pub fn length(&mut self) -> usize {
        match self.below(40) {
            0..12 => 1 + self.below(12),
            12 => 0,
            13..20 => 1 + self.below(300),
            20..28 => (1 + self.below(40)) * (1 + self.below(40)),
            28..31 => 16 * (1 + self.below(3)) * (16 + self.below(20)),
            31..38 => (1 << self.below(14)) + self.below(3) - 1,
            38 => (1 << (14 + self.below(3))) + self.below(3) - 1,
            _ => (100 + self.below(200)) * (100 + self.below(200)),
        }
    }

    pub fn divisor(&mut self, len: usize) -> usize {
        let small = (1..=len.isqrt()).filter(|&k| len.is_multiple_of(k));
        let mut all: Vec<usize> = small.flat_map(|k| [k, len / k]).collect();
        all.sort_unstable();
        if len == 0 { 1 + self.below(3) } else { self.pick(&all) }
    }

    /// A shape with this many elements.
    pub fn shape(&mut self, len: usize) -> [usize; 3] {
        let planes = if self.one_in(3) { self.divisor(len) } else { 1 };
        let rows = if self.one_in(4) { 1 } else { self.divisor(len / planes) };
        let mut shape = [planes, rows, len / planes / rows];
        shape.swap(2, if len == 0 { self.below(3) } else { 2 });
        shape
    }
}
