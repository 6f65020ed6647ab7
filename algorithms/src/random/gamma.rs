//! Gamma and beta numbers, by the rejection method of Marsaglia and Tsang (2000).

use foldwork::{Float, IntoVal, Val, cond, ensure, select};

use super::Rng;
use crate::floats::constant;

/// `ln(1 + y) - y + y²/2 - y³/3`. Near 0 its terms would cancel.
fn log_remainder<T: Float>(y: Val<T>) -> Val<T> {
    let c = constant::<T>;
    let series = || -y.powi(4) * (4..16).rev().fold(c(0.0), |sum, k| c(1.0 / f64::from(k)) - y * sum);
    cond(y.abs().lt(c(0.1)), series, || y.ln_1p() - y * (c(1.0) - y * (c(0.5) - y * c(1.0 / 3.0))))
}

impl Rng {
    /// A gamma number of this `shape` is the first result times `exp(-second / shape)`. A bad shape gives some number.
    #[track_caller]
    fn gamma_parts<T: Float>(&mut self, shape: Val<T>) -> [Val<T>; 2] {
        let c = constant::<T>;
        let is_small = shape.lt(c(1.0));
        let raised: Val<T> = select(is_small, shape + c(1.0), shape);
        let mode = select::<Val<T>>(is_shape(shape), raised, c(1.0)) - c(1.0 / 3.0);
        let spread = c(1.0 / 3.0) / mode.sqrt();
        let tries = self.repeat(|rng| [rng.normal::<T>() * spread, rng.exponential()]);
        let [y, _] = tries.find(|[y, depth]| y.gt(c(-1.0)) & depth.ge(-(mode * log_remainder(y)) * c(3.0))).unwrap();
        [mode * (y + c(1.0)).powi(3), select(is_small, self.exponential::<T>(), c(0.0))]
    }

    /// A gamma number of this `shape` and a scale of 1, so its mean is the shape. Multiply it by any other scale. A shape that is not
    /// positive and finite is an error at the read.
    ///
    /// It takes at most 1.05 tries on average, for any shape.
    ///
    /// ```
    /// # use foldwork::prelude::*;
    /// let draws = foldwork::device::best()?.range(10_000).map(|i| Rng::new(7, i, 0).gamma::<f32>(3.0));
    /// assert!((draws.mean().get()? - 3.0).abs() < 0.1);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn gamma<T: Float>(&mut self, shape: impl IntoVal<Val<T>>) -> Val<T> {
        let shape = shape.into_val();
        let [number, depth] = self.gamma_parts(shape);
        ensure(
            is_shape(shape),
            number * (-depth / shape).exp(),
            "the shape of a gamma distribution must be positive and finite",
        )
    }

    /// A beta number, from 0 to 1, whose mean is `a / (a + b)`. Each shape must be positive and finite, or the read fails. It costs two
    /// [`gamma`](Self::gamma) numbers.
    ///
    /// ```
    /// # use foldwork::prelude::*;
    /// let shares = foldwork::device::best()?.range(10_000).map(|i| Rng::new(7, i, 0).beta::<f32>(2.0, 6.0));
    /// assert!((shares.mean().get()? - 0.25).abs() < 0.01);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn beta<T: Float>(&mut self, a: impl IntoVal<Val<T>>, b: impl IntoVal<Val<T>>) -> Val<T> {
        let (a, b) = (a.into_val(), b.into_val());
        let ([x, x_depth], [y, y_depth]) = (self.gamma_parts(a), self.gamma_parts(b));
        // With small shapes both numbers may underflow, but not the logarithm of their ratio.
        let least = a.min(b);
        let log_odds = (x / y).ln() + (y_depth * (least / b) - x_depth * (least / a)) / least;
        ensure(
            is_shape(a) & is_shape(b),
            log_odds.logistic(),
            "the shapes of a beta distribution must be positive and finite",
        )
    }
}

fn is_shape<T: Float>(shape: Val<T>) -> Val<bool> {
    shape.gt(constant::<T>(0.0)) & shape.is_finite()
}
