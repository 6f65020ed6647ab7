//! The Ising model on a periodic square lattice, by checkerboard Metropolis sweeps.
//!
//! Each colour of the checkerboard is a grid of its own, with 32 spins of a row in a word. All the neighbours of a spin
//! have the other colour, so a whole colour is updated at once, and logic on words decides 32 flips together.

use foldwork::{Array, Boundary, Error, Result, Seq, Val, eval, evolve_for_caller, lit, select, store, val, zip};

use crate::random::Rng;

type Word = Val<u32>;

/// Spins of ±1 with the energy `-Σ sᵢsⱼ` over neighbouring pairs. The critical `beta` is `ln(1 + √2) / 2`, about 0.4407.
///
/// ```
/// # use foldwork::ising::Ising;
/// let mut lattice = Ising::new(&foldwork::device::best()?.full([64, 64], 1), 7)?;
/// lattice.sweep(0.6, 100)?;
/// assert!((lattice.magnetisation()? - 0.974).abs() < 0.03);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Ising {
    /// In row `y`, bit `k` of colour `c` is set if the spin in column `2k + (y + c) % 2` is up. Spare bits are clear.
    colours: [Array<u32, 2>; 2],
    shape: [usize; 2],
    seed: u64,
    hits: usize,
    /// The hits so far on either colour, which number the random streams.
    step: usize,
}

impl Ising {
    /// A lattice that starts as `spins`, each 1 or -1. Both sides must be even, or the colours would meet at the seam.
    #[track_caller]
    pub fn new(spins: &Array<i8, 2>, seed: u64) -> Result<Self> {
        let (spins, shape) = (spins.eval()?, spins.shape());
        if shape.iter().any(|&side| side == 0 || side % 2 == 1) {
            let cause = format!("a periodic checkerboard needs even, positive sides, but the lattice is {shape:?}");
            return Err(Error::invalid_argument(cause));
        }
        let up = spins.map(|spin| spin.eq(lit(1)));
        let is_sound = spins.map(|spin| spin.abs().eq(lit(1))).all();
        let words = spins.device().indices([shape[0], shape[1].div_ceil(64)]);
        let packed = |colour: usize, [y, word]: [Val<usize>; 2]| {
            let first = word * lit(64) + ((y + colour) & lit(1));
            let bit = |k: Val<usize>| up.at_or([y, first + k + k], lit(false)).cast::<u32>() << k;
            Seq::range(lit(0), lit(32)).fold(lit(0), |bits: Word, k| bits | bit(k))
        };
        if !is_sound.get()? {
            return Err(Error::invalid_argument("each spin must be 1 or -1"));
        }
        let colours = eval([words.map(|at| packed(0, at)), words.map(|at| packed(1, at))])?;
        Ok(Self { colours, shape, seed, hits: 1, step: 0 })
    }

    /// How many flips each spin tries in its colour's turn, while its neighbours stand still. It is 1 at first.
    #[must_use]
    pub fn hits(self, hits: usize) -> Self {
        Self { hits, ..self }
    }

    /// The last bit in use of each word, given whether it ends its row.
    fn top_bit(&self, is_last: Val<bool>) -> Word {
        select(is_last, ((self.shape[1] / 2 - 1) % 32) as u32, lit(31))
    }

    /// For each word of the colour that `others` is not, the mask of its spins and their four neighbours. `others` also
    /// holds that colour's number.
    #[track_caller]
    fn neighbours(&self, others: &Array<(u32, usize), 2>) -> Array<(u32, [u32; 4]), 2> {
        others.sliding_map_indexed(
            Boundary::Periodic,
            |[y, x], [[_, north, _], [west, (centre, colour), east], [_, south, _]]| {
                let top = self.top_bit(x.eq(others.shape()[1] - 1));
                let after = centre >> lit(1u32) | (east.0 & lit(1)) << top;
                let before = centre << lit(1u32) | west.0 >> self.top_bit(x.eq(lit(0)));
                let beside: Word = select(((y + colour) & lit(1)).eq(lit(1)), after, before);
                (lit(u32::MAX) >> (lit(31) - top), [north.0, south.0, centre, beside])
            },
        )
    }

    /// One Metropolis hit on each spin of the word that has this `index`.
    fn hit(&self, spins: Word, neighbours: [Word; 4], index: Val<usize>, step: Val<usize>, beta: f64) -> Word {
        // A flip costs 8 if no neighbour disagrees, 4 if one does, and nothing if two do.
        let [costly, cheap] = [8.0, 4.0].map(|cost| (foldwork::Real::exp(-beta * cost) * 2f64.powi(32)) as u32);
        let thresholds = [val(costly), val(cheap), lit(1 << 31)];
        let [pays_8, pays_4, heads] =
            Seq::<Word>::range(lit(0), lit(8)).fold(lit([0; 3]), |lucky: [Word; 3], block| {
                let mut rng = Rng::new(self.seed, index * lit(8) + block.cast::<usize>(), step);
                (0..4).fold(lucky.map(|bits| bits << lit(4u32)), |lucky, bit| {
                    let word = rng.word();
                    [0, 1, 2].map(|k| select::<Word>(word.lt(thresholds[k]), lucky[k] | lit(1 << bit), lucky[k]))
                })
            });
        let [a, b, c, d] = neighbours.map(|neighbour| neighbour ^ spins);
        let (one, two) = (a | b | c | d, (a & b) | (c & d) | ((a | b) & (c | d)));
        let three = (a & b & (c | d)) | (c & d & (a | b));
        spins ^ (three | (two & heads) | (!two & ((one & pays_4) | pays_8)))
    }

    /// Runs this many `sweeps` at the inverse temperature `beta`. It does not wait for a GPU.
    ///
    /// A flip that leaves the energy as it is has an even chance. If it were certain, a second hit would undo it, and stripes
    /// would never melt. Near a `beta` of 0 almost every flip succeeds, so the lattice forgets its start only slowly.
    #[track_caller]
    pub fn sweep(&mut self, beta: f64, sweeps: usize) -> Result<()> {
        if beta.is_nan() || beta <= 0.0 || self.hits == 0 {
            let cause = format!("a sweep needs a positive beta and at least one hit, not {beta} and {}", self.hits);
            return Err(Error::invalid_argument(cause));
        }
        let turn = |spins: &Array<u32, 2>, others: &Array<u32, 2>, colour: usize, sweep: &Array<usize, 0>| {
            let neighbours = self.neighbours(&others.map(|others| (others, val(colour))));
            zip(spins, neighbours).enumerate().map(|(index, (spins, (mask, neighbours)))| {
                let first = (sweep.val() * lit(2) + colour) * self.hits + self.step;
                let hit = |spins, hit| self.hit(spins, neighbours, index, first + hit, beta);
                Seq::<Val<usize>>::range(lit(0), self.hits).fold(spins, hit) & mask
            })
        };
        let colours = evolve_for_caller(sweeps, self.colours.clone(), |sweep, [black, white]| {
            let black = turn(&black, &white, 0, sweep);
            let white = turn(&white, &black, 1, sweep);
            [black, white]
        });
        self.colours = store(colours)?;
        self.step += 2 * self.hits * sweeps;
        Ok(())
    }

    /// The spins, each 1 or -1.
    #[track_caller]
    pub fn spins(&self) -> Array<i8, 2> {
        self.colours[0].device().indices(self.shape).map(|[y, x]| {
            let [black, white] = self.colours.each_ref().map(|words| words.at_or([y, x >> lit(6usize)], lit(0)));
            let word: Word = select(((x + y) & lit(1)).eq(lit(0)), black, white);
            select::<Val<i8>>((word >> (x >> lit(1usize)) & lit(1)).eq(lit(1)), lit(1), lit(-1))
        })
    }

    /// `count` over the number of spins.
    #[track_caller]
    fn per_spin(&self, count: Array<u32, 2>) -> Result<f64> {
        Ok(count.sum().get()? as f64 / (self.shape[0] * self.shape[1]) as f64)
    }

    /// The mean spin, from -1 to 1.
    #[track_caller]
    pub fn magnetisation(&self) -> Result<f64> {
        let up = zip(&self.colours[0], &self.colours[1]).map(|(black, white)| black.count_ones() + white.count_ones());
        Ok(2.0 * self.per_spin(up)? - 1.0)
    }

    /// The energy for each spin, from -2 to 2.
    #[track_caller]
    pub fn energy(&self) -> Result<f64> {
        let [black, white] = &self.colours;
        // Each pair has one black spin.
        let disagreeing =
            zip(black, self.neighbours(&white.map(|words| (words, lit(0usize))))).map(|(spins, (mask, neighbours))| {
                neighbours
                    .into_iter()
                    .fold(lit(0), |count: Word, neighbour| count + ((neighbour ^ spins) & mask).count_ones())
            });
        Ok(2.0 * self.per_spin(disagreeing)? - 2.0)
    }
}
