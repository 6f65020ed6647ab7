//! Choices by weights: among a few that a closure has worked out, or among many in a table.

use foldwork::{Array, Device, Error, Float, Result, Val, ensure, lit, select};

use super::Rng;
use crate::floats::{constant, to_f64};

const BAD_WEIGHTS: &str = "weights must be finite and not negative, and one must be positive";

impl Rng {
    /// The position of one of `weights`, with a chance in proportion to it. They must be finite and not negative, and one must be
    /// positive, or the read fails. It looks at each, so make a [`WeightedIndex`] of many that all elements share.
    ///
    /// ```
    /// # use foldwork::prelude::*;
    /// let picks = foldwork::device::best()?.range(1000).map(|i| Rng::new(7, i, 0).choice(&val([1f32, 0.0, 3.0])));
    /// assert_eq!(picks.eq(1).count().get()?, 0);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn choice<T: Float>(&mut self, weights: &[Val<T>]) -> Val<usize> {
        let zero = constant::<T>(0.0);
        let greatest = weights.iter().copied().fold(zero, Val::max);
        let is_sound = weights.iter().fold(greatest.gt(zero), |all, weight| all & weight.ge(zero) & weight.is_finite());
        // Their sum may overflow, but not that of their shares of the greatest.
        let shares = Vec::from_iter(weights.iter().map(|&weight| weight / greatest));
        let point = self.uniform::<T>() * shares.iter().fold(zero, |sum, &share| sum + share);
        let (mut chosen, mut before) = (lit(0), zero);
        for (position, share) in shares.into_iter().enumerate() {
            chosen = select(before.le(point) & share.gt(zero), lit(position), chosen);
            before += share;
        }
        ensure(is_sound, chosen, BAD_WEIGHTS)
    }
}

/// A table from which a closure draws positions by their weights, in a time that does not depend on their number. It is the alias
/// table of Walker (1977), built as by Vose (1991).
///
/// ```
/// # use foldwork::{prelude::*, random::WeightedIndex};
/// let dev = foldwork::device::best()?;
/// let die = WeightedIndex::new(&dev, &[1.0, 1.0, 1.0, 1.0, 1.0, 5.0])?;
/// let sixes = dev.range(10_000).map(|i| die.sample(&mut Rng::new(7, i, 0))).eq(5).count();
/// assert!(sixes.get()?.abs_diff(5000) < 200);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct WeightedIndex {
    /// For each position, its chance in 2^64 of being kept when it is drawn, and the position that stands in for it otherwise.
    slots: Array<(u64, usize)>,
}

impl WeightedIndex {
    /// The `weights` must be finite and not negative, and one must be positive.
    #[track_caller]
    pub fn new<T: Float>(dev: &Device, weights: &[T]) -> Result<Self> {
        let weights = Vec::from_iter(weights.iter().copied().map(to_f64));
        if let Some(position) = weights.iter().position(|weight| !(weight.is_finite() && *weight >= 0.0)) {
            return Err(Error::invalid_argument(format!(
                "weight {position} is {}, but {BAD_WEIGHTS}",
                weights[position]
            )));
        }
        let heaviest = (0..weights.len()).max_by(|&a, &b| weights[a].total_cmp(&weights[b]));
        let heaviest = heaviest.filter(|&k| weights[k] > 0.0).ok_or(Error::invalid_argument(BAD_WEIGHTS))?;
        let mean = weights.iter().map(|weight| weight / weights[heaviest]).sum::<f64>() / weights.len() as f64;
        let mut shares = Vec::from_iter(weights.iter().map(|weight| weight / weights[heaviest] / mean));
        let (mut light, mut heavy): (Vec<usize>, Vec<usize>) = (0..weights.len()).partition(|&k| shares[k] < 1.0);
        let mut slots = Vec::from_iter((0..weights.len()).map(|own| (0, own)));
        while let Some(own) = light.pop() {
            // Rounding may leave a light one without a partner.
            let other = heavy.last().copied().unwrap_or(heaviest);
            slots[own] = ((shares[own] * 2f64.powi(64)) as u64, other);
            if !heavy.is_empty() {
                shares[other] += shares[own] - 1.0;
                light.extend(heavy.pop_if(|_| shares[other] < 1.0));
            }
        }
        Ok(Self { slots: dev.array(&slots)? })
    }

    /// Inside a closure, a position.
    #[track_caller]
    pub fn sample(&self, rng: &mut Rng) -> Val<usize> {
        let own = rng.integer(lit(0usize), self.slots.len());
        let (chance, other) = self.slots.at(own);
        select(rng.long_word().lt(chance), own, other)
    }
}
