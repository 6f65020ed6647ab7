//! Random numbers inside closures.

mod counts;
mod distributions;
mod gamma;
mod generators;
mod weighted;

use std::any::Any;

use foldwork::{IntoVal, Seq, Traced, Val, lit, maybe, unfold};
use generators::{Block, MERSENNE};
pub use generators::{lehmer, philox, threefry};
pub use weighted::WeightedIndex;

/// A way to make random bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Generator {
    /// [Philox4x32-10](philox), the quickest on a GPU.
    #[default]
    Philox,
    /// [Threefry4x32-20](threefry), which does not multiply.
    Threefry,
    /// The [Lehmer generator](lehmer), started at a place that Philox picks. A draw is very cheap, but all streams lie on
    /// one cycle of 2^31 - 2 states, so they begin to overlap at some 50,000 draws in all.
    Lehmer,
}

/// Inside a closure, a stream of random numbers. It is named by a seed, an index and a step, and gives the same numbers on
/// every device.
///
/// ```
/// # use foldwork::prelude::*;
/// let throws = foldwork::device::best()?.range(10_000).map(|i| {
///     let mut rng = Rng::new(7, i, 0);
///     rng.integer(1u32, 7) + rng.integer(1u32, 7)
/// });
/// assert!((throws.map(|sum| sum.cast::<f32>()).mean().get()? - 7.0).abs() < 0.1);
/// # Ok::<(), foldwork::Error>(())
/// ```
///
/// A draw takes the stream by `&mut`, and a stream cannot be cloned. The body of a loop is traced once, so a draw there
/// would repeat in every round, and does not compile. Use [`repeat`](Self::repeat), or a new stream whose step is the round.
///
/// ```compile_fail,E0596
/// # use foldwork::prelude::*;
/// foldwork::device::cpu().range(10).map(|i| {
///     let mut rng = Rng::new(7, i, 0);
///     Seq::<Val<u32>>::range(0, 100).map(|_| rng.normal::<f32>()).sum()
/// });
/// ```
#[derive(Debug)]
pub struct Rng {
    generator: Generator,
    key: [Val<u32>; 2],
    /// The name of the stream, with room for a block's number in the low half of its third word. The step comes last,
    /// where a loop over it leaves four of Philox's products unchanged. Lehmer has only its state, which comes first.
    counter: Block,
    blocks: u32,
    /// What is left of the latest block, last word first.
    words: Vec<Val<u32>>,
    /// The second of a pair of normal numbers.
    spare: Option<Box<dyn Any>>,
}

fn halves(number: Val<u64>) -> [Val<u32>; 2] {
    [number.cast(), (number >> lit(32u64)).cast()]
}

impl Generator {
    /// This generator's stream of that name. See [`Rng::new`].
    #[track_caller]
    pub fn stream(
        self,
        seed: impl IntoVal<Val<u64>>,
        index: impl IntoVal<Val<usize>>,
        step: impl IntoVal<Val<usize>>,
    ) -> Rng {
        let [key, [a, b], [c, d]] = [seed.into_val(), index.into_val().cast(), step.into_val().cast()].map(halves);
        self.resumed(key, self.started(key, [a, b, d << lit(16u32), c]))
    }

    /// The counter with which the stream of this `name` starts.
    fn started(self, key: [Val<u32>; 2], name: Block) -> Block {
        if self != Self::Lehmer {
            return name;
        }
        [philox(name, key)[0].widening_mul(lit(MERSENNE - 1)).1 + lit(1), lit(0), lit(0), lit(0)]
    }

    fn resumed(self, key: [Val<u32>; 2], counter: Block) -> Rng {
        Rng { generator: self, key, counter, blocks: 0, words: Vec::new(), spare: None }
    }
}

impl Rng {
    /// The Philox stream of this `seed`, for the element that has this `index`, at this `step` of a time loop. Streams
    /// whose names differ are independent. Of the step, only the low 48 bits count.
    ///
    /// The seed and the step are kernel parameters, so new ones compile nothing.
    #[track_caller]
    pub fn new(seed: impl IntoVal<Val<u64>>, index: impl IntoVal<Val<usize>>, step: impl IntoVal<Val<usize>>) -> Self {
        Generator::Philox.stream(seed, index, step)
    }

    /// 32 random bits.
    #[track_caller]
    pub fn word(&mut self) -> Val<u32> {
        if self.generator == Generator::Lehmer {
            return self.bits(16) << lit(16u32) | self.bits(16);
        }
        if self.words.is_empty() {
            assert!(self.blocks < 1 << 16, "a stream has 2^18 words outside loops; draw the rest with `repeat`");
            let ([a, b, c, d], [low, high]) = (self.counter, self.key);
            let counter = [a, b, c | lit(self.blocks), d];
            let block = match self.generator {
                Generator::Threefry => threefry(counter, [low, high, lit(0), lit(0)]),
                _ => philox(counter, self.key),
            };
            (self.words, self.blocks) = (block.into_iter().rev().collect(), self.blocks + 1);
        }
        self.words.pop().expect("a block has words")
    }

    /// A number of `count` random bits, which are at most 30.
    #[track_caller]
    fn bits(&mut self, count: u32) -> Val<u32> {
        if self.generator != Generator::Lehmer {
            return self.word() >> lit(32 - count);
        }
        self.counter[0] = lehmer(self.counter[0]);
        self.counter[0] >> lit(31 - count)
    }

    /// An endless stream of what `draw` gives, with fresh numbers each time. They are independent of this stream's other
    /// draws. Like any [`unfold`] it has an iteration limit, and each consumer runs it again from its start.
    ///
    /// ```
    /// # use foldwork::prelude::*;
    /// let in_disc = foldwork::device::best()?.range(1000).map(|i| {
    ///     let darts = Rng::new(7, i, 0).repeat(|rng| [rng.uniform::<f32>(), rng.uniform()]);
    ///     darts.find(|[x, y]| x.hypot(y).lt(1.0)).unwrap()
    /// });
    /// assert!(in_disc.to_vec()?.iter().all(|[x, y]| x.hypot(*y) <= 1.0));
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn repeat<V: Traced>(&mut self, draw: impl Fn(&mut Self) -> V) -> Seq<V> {
        // The rounds are streams of their own, under a name of 96 bits that is drawn from this one.
        let (generator, key) = (self.generator, [self.word(), self.word()]);
        let first = generator.started(key, [self.word(), lit(0), lit(0), lit(0)]);
        unfold(first, |[a, b, _, d]: Block| {
            maybe(lit(true), || {
                let mut rng = generator.resumed(key, [a, b, lit(0), d]);
                let (item, next) = (draw(&mut rng), d + lit(1));
                let is_lehmer = generator == Generator::Lehmer;
                (item, if is_lehmer { rng.counter } else { [a, b + next.eq(lit(0)).cast::<u32>(), lit(0), next] })
            })
        })
    }
}
