//! Medians and quantiles, from the elements at a few ranks.

use super::Array;
use super::shape::{OneMoreAxis, around, check_axis, without_axis};
use crate::scalar::unravel;
use crate::{Error, ErrorKind, Float, Number, Real, Result, Val, lit, select};

/// The point at this `share` of the way from `low` to `high`. It is exact at both ends, and cannot overflow.
fn between<F: Float>(low: Val<F>, high: Val<F>, share: Val<F>) -> Val<F> {
    let (gap, rest) = (high - low, lit(F::of(1.0)) - share);
    let near: Val<F> = select(share.lt(rest), low + gap * share, high - gap * rest);
    let found: Val<F> = select(gap.is_finite(), near, low * rest + high * share);
    select(share.eq(Val::zero()), low, found)
}

/// For each level, the two ranks around it among `width` elements, and its share of the way between them.
fn brackets(levels: &[f64], width: usize) -> Result<Vec<([usize; 2], f64)>> {
    if let Some(level) = levels.iter().find(|level| !(0.0..=1.0).contains(*level)) {
        return Err(Error::new(
            ErrorKind::InvalidArgument,
            format!("the level of a quantile must be from 0 to 1, and one is {level}"),
        ));
    } else if width == 0 {
        return Err(Error::new(ErrorKind::InvalidArgument, "an empty line has no median, nor any other quantile"));
    }
    let bracket = |level: &f64| {
        let position = level * (width - 1) as f64;
        ([position.floor(), position.ceil()].map(|rank| (rank as usize).min(width - 1)), position.fract())
    };
    Ok(levels.iter().map(bracket).collect())
}

impl<T: Number, const R: usize> Array<T, R> {
    /// The quantiles of each line along `axis`, at `levels` from 0 to 1. As in NumPy, the result's first axis is that of the levels,
    /// and the array's other axes follow. A quantile is linear between the two nearest ranks, and NaN if its line has a NaN.
    /// An empty line is an error at the read.
    ///
    /// **Cost.** That of [`select_nth`](Self::select_nth), with up to two ranks for a level, and a pass that looks for NaN.
    ///
    /// ```
    /// let x = foldwork::device::cpu().array(&[4i32, 10, 1, 30, 2, 20])?.reshape([3, 2]);
    /// assert_eq!(x.quantiles_axis(0, &[0.0, 0.75]).to_vec()?, [1.0, 10.0, 3.0, 25.0]);
    /// assert_eq!(x.median_axis(1).to_vec()?, [7.0, 15.5, 11.0]);
    /// assert_eq!(x.median().get()?, 7.0);
    /// assert_eq!(x.quantiles(&[0.25, 1.0]).to_vec()?, [2.5, 30.0]);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn quantiles_axis(&self, axis: usize, levels: &[f64]) -> Array<T::Mean, R> {
        let own = self.shape();
        let shape = std::array::from_fn(|k| if k == 0 { levels.len() } else { own[k - usize::from(k <= axis)] });
        let brackets = match check_axis(axis, &own).and_then(|()| brackets(levels, own[axis])) {
            Ok(brackets) => brackets,
            Err(error) => return self.refused(shape, error),
        };
        let mut ranks = Vec::from_iter(brackets.iter().flat_map(|&(ranks, _)| ranks));
        ranks.sort_unstable();
        ranks.dedup();
        let place = |rank: usize| ranks.partition_point(|&other| other < rank);
        let table = Vec::from_iter(brackets.iter().map(|&(ranks, share)| (ranks.map(place), T::Mean::of(share))));
        let table = match self.device().array(&table) {
            Ok(table) => table,
            Err(error) => return self.refused(shape, error),
        };

        let [outer, _, inner] = around(&own, axis);
        let lines = self.reshape([outer, own[axis], inner]);
        let picked = lines.select_nth(1, &ranks);
        let has_nan = if T::TY.is_float() { Some(lines.ne(&lines).any_axis(1)) } else { None };
        Array::generate(self.device(), shape, |flat| {
            let [level, row, column] = unravel(flat, [0, outer, inner]);
            let (places, share) = table.read(level);
            let [low, high] = places.map(|place| picked.read((row * ranks.len() + place) * inner + column).cast());
            let is_nan = has_nan.as_ref().map_or(lit(false), |has_nan| has_nan.read(row * inner + column));
            select(is_nan, lit(T::Mean::of(f64::NAN)), between::<T::Mean>(low, high, share))
        })
    }

    /// The [quantiles](Self::quantiles_axis) of all the elements.
    #[track_caller]
    pub fn quantiles(&self, levels: &[f64]) -> Array<T::Mean> {
        self.reshape(self.len()).quantiles_axis(0, levels)
    }

    /// The [quantile](Self::quantiles_axis) at one half of each line along `axis`. The result lacks that axis.
    #[track_caller]
    pub fn median_axis<const N: usize>(&self, axis: usize) -> Array<T::Mean, N>
    where
        [usize; R]: OneMoreAxis<N>,
    {
        self.quantiles_axis(axis, &[0.5]).reshape(without_axis(&self.shape(), axis))
    }

    /// The [quantile](Self::quantiles_axis) at one half of all the elements.
    #[track_caller]
    pub fn median(&self) -> Array<T::Mean, 0> {
        self.quantiles(&[0.5]).reshape([])
    }
}
