//! Poisson and binomial counts.
//!
//! Below a mean of 10, a count is that of the exponential waits that fit in a span (Devroye, 1986). From there on it comes from the
//! transformed rejection of Hörmann (1993), PTRS and BTRS. A candidate is kept as its distance from the mean, and its chance is in the
//! saddle-point form of Loader (2000), so nothing cancels at large means.

use std::f64::consts::TAU;

use foldwork::{Float, IntoVal, Seq, Val, cond, ensure, lit, select};

use super::Rng;
use crate::floats::constant;
use crate::special::{binet, exp_excess};

const LEAST_TO_REJECT: f64 = 10.0;

/// The logarithm of the Poisson chance of `count`, which is this `gap` above the `mean`.
fn ln_poisson<T: Float>(count: Val<T>, gap: Val<T>, mean: Val<T>) -> Val<T> {
    let positive = || {
        -(exp_excess(count, (-gap / count).ln_1p())
            + binet(count)
            + (count * constant::<T>(TAU)).ln() * constant::<T>(0.5))
    };
    cond(count.gt(constant::<T>(0.0)), positive, || -mean)
}

/// The curve that Hörmann's methods lay over a distribution.
#[derive(Clone, Copy)]
struct Hat<T> {
    mean: Val<T>,
    /// His `a` and `b`; how far the curve's centre lies above the mean; and his `v_r`, below which a candidate is surely kept.
    shape: [Val<T>; 4],
    /// The logarithm of its height over the chances.
    ln_height: Val<T>,
}

impl<T: Float> Hat<T> {
    /// The first count of up to `most` that is kept. `ln_chance` takes a count and its gap above the mean.
    fn sample(
        self,
        tries: &Seq<[Val<T>; 2]>,
        most: Val<u64>,
        ln_chance: impl Fn(Val<u64>, Val<T>) -> Val<T>,
    ) -> Val<u64> {
        let (c, [a, b, centre, surely]) = (constant::<T>, self.shape);
        let whole = self.mean.floor();
        let candidates = tries.map(|[u, v]| {
            let (u, v) = (u - c(0.5), c(1.0) - v);
            let room = c(0.5) - u.abs();
            let offset = ((c(2.0) * a / room + b) * u + (self.mean - whole + centre)).floor();
            let count = whole.cast::<u64>() + offset.cast::<i64>().cast::<u64>();
            let exists = offset.ge(-whole) & offset.lt(c(2f64.powi(62))) & count.le(most);
            let is_under = || {
                ((v / (a / (room * room) + b)).ln() + self.ln_height).le(ln_chance(count, offset - (self.mean - whole)))
            };
            let is_sure = room.ge(c(0.07)) & v.le(surely);
            (count, cond::<Val<bool>, _, _>(exists & !is_sure, is_under, || exists))
        });
        candidates.find(|(_, is_kept): (Val<u64>, Val<bool>)| is_kept).unwrap().0
    }
}

impl Rng {
    /// A Poisson count of this `mean`, which must be from 0 to 2^62, or the read fails.
    ///
    /// It takes up to 11 exponential numbers on average below a mean of 10, and at most 1.4 tries from there on. An `f32` has 2^24
    /// candidates, so use `f64` for a mean beyond 10^9.
    ///
    /// ```
    /// # use foldwork::prelude::*;
    /// let counts = foldwork::device::best()?.range(10_000).map(|i| Rng::new(7, i, 0).poisson::<f32>(1000.0));
    /// assert!((counts.cast::<f32>().variance().get()? - 1000.0).abs() < 50.0);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn poisson<T: Float>(&mut self, mean: impl IntoVal<Val<T>>) -> Val<u64> {
        let (c, given) = (constant::<T>, mean.into_val());
        let is_sound = given.ge(c(0.0)) & given.le(c(2f64.powi(62)));
        let mean: Val<T> = select(is_sound, given, c(0.0));
        let (waits, tries) = (self.repeat(Self::exponential::<T>), self.repeat(|rng| [rng.uniform(), rng.uniform()]));
        let few =
            || waits.scan(c(0.0), |sum: Val<T>, wait| sum + wait).take_while(|sum| sum.lt(mean)).count().cast::<u64>();
        let many = || {
            let b = c(0.931) + c(2.53) * mean.sqrt();
            let shape = [c(0.02483) * b - c(0.059), b, c(0.43), c(0.9277) - c(3.6224) / (b - c(2.0))];
            let hat = Hat { mean, shape, ln_height: (c(1.1239) + c(1.1328) / (b - c(3.4))).ln() };
            hat.sample(&tries, lit(u64::MAX), |count, gap| ln_poisson(count.cast(), gap, mean))
        };
        ensure(
            is_sound,
            cond(mean.lt(c(LEAST_TO_REJECT)), few, many),
            "the mean of a Poisson distribution must be from 0 to 2^62",
        )
    }

    /// The number of successes in so many `trials`, of which each has this `chance`. It costs about what [`poisson`](Self::poisson) does, and
    /// has the same limit in `f32`. A chance that is not from 0 to 1, or more than 2^62 trials, is an error at the read.
    ///
    /// ```
    /// # use foldwork::prelude::*;
    /// let heads = foldwork::device::best()?.range(10_000).map(|i| Rng::new(7, i, 0).binomial::<f32>(100, 0.25));
    /// assert!((heads.cast::<f32>().mean().get()? - 25.0).abs() < 0.2);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn binomial<T: Float>(&mut self, trials: impl IntoVal<Val<u64>>, chance: impl IntoVal<Val<T>>) -> Val<u64> {
        let (c, trials, chance) = (constant::<T>, trials.into_val(), chance.into_val());
        let is_sound = chance.ge(c(0.0)) & chance.le(c(1.0)) & trials.le(lit(1 << 62));
        // It counts the rarer outcome.
        let p: Val<T> = select(is_sound, chance.min(c(1.0) - chance), c(0.0));
        let (n, mean) = (trials.cast::<T>(), trials.cast::<T>() * p);
        let (waits, tries) = (self.repeat(Self::exponential::<T>), self.repeat(|rng| [rng.uniform(), rng.uniform()]));
        let few = || {
            let next = |sum: Val<T>, (k, wait): (Val<u64>, Val<T>)| sum + wait / (trials - k).cast::<T>();
            let (span, sums) = (-(-p).ln_1p(), Seq::range(lit(0), trials).zip(&waits).scan(c(0.0), next));
            sums.take_while(|sum| sum.lt(span)).count().cast::<u64>()
        };
        let many = || {
            // But for a factor, the chance is that of two Poisson counts: the successes and the failures.
            let ln_chance = |count: Val<u64>, gap: Val<T>| {
                ln_poisson(count.cast(), gap, mean) + ln_poisson((trials - count).cast(), -gap, n - mean)
            };
            let (deviation, offset) = ((mean * (c(1.0) - p)).sqrt(), (mean.fract() + p).floor());
            let at_mode = ln_chance(mean.cast::<u64>() + offset.cast::<u64>(), offset - mean.fract());
            let b = c(1.15) + c(2.53) * deviation;
            let shape = [c(0.0248) * b + c(0.01) * p - c(0.0873), b, c(0.5), c(0.92) - c(4.2) / b];
            Hat { mean, shape, ln_height: ((c(2.83) + c(5.1) / b) * deviation).ln() + at_mode }
                .sample(&tries, trials, ln_chance)
        };
        let rarer: Val<u64> = cond(mean.lt(c(LEAST_TO_REJECT)), few, many);
        let cause = "a binomial distribution needs a chance from 0 to 1, and at most 2^62 trials";
        ensure(is_sound, select(chance.gt(c(0.5)), trials - rarer, rarer), cause)
    }
}
