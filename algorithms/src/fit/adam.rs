//! Adam, after Kingma and Ba, *Adam: a method for stochastic optimization* (2015).

use foldwork::{Array, Error, Float, Result, Val, eval, evolve_until, lit, select, val, value_and_grad, zip, zip3};

use super::options::{Descent, Options};
use super::parameters::{Bounds, Joined, split};
use super::{FitStatus, FitStatusVal, Minimum, Parameters};
use crate::compiled::compiled_once;
use crate::floats::constant;

/// How much of the mean slope and of the mean square an iteration keeps, and what is added to the root of the latter.
const DECAYS: [f64; 2] = [0.9, 0.999];
const EPSILON: f64 = 1e-8;

type Loss<'a, T> = dyn Fn(&Array<usize, 0>, &Array<T>) -> Array<T, 0> + 'a;

/// Descends a loss that may be noisy, by steps of about its rate in each number. All its iterations are one
/// [`evolve`](foldwork::evolve), so the loss is traced once, and can neither filter nor read on the host.
///
/// ```
/// # use foldwork::{fit::Adam, prelude::*};
/// let dev = foldwork::device::best()?;
/// let goal = dev.array(&[1.0, -2.0])?;
/// let found = Adam::new(0.1).minimise(|_iteration, x: &Array<f64>| (x - &goal).powi(2).sum(), &dev.full(2, 0.0))?;
/// assert!(found.loss < 1e-12);
///
/// let positive = Adam::new(0.1).tolerance(1e-6).max_iterations(5000).bounds(&dev.full(2, 0.0), &dev.full(2, f64::INFINITY));
/// let found = positive.minimise(|_iteration, x: &Array<f64>| (x - &goal).powi(2).sum(), &dev.full(2, 5.0))?;
/// assert!(found.status.is_ok() && (found.x - dev.array(&[1.0, 0.0])?).norm().get()? < 1e-6);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Adam<T> {
    rate: f64,
    options: Options<T>,
}

impl<T: Float> Adam<T> {
    /// With this learning rate, 1,000 iterations and a tolerance of zero.
    pub fn new(rate: f64) -> Self {
        Self { rate, options: Options::new(0.0) }
    }

    /// It stops once no slope is greater than this, but for those that press against a bound.
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { options: Options { tolerance, ..self.options }, ..self }
    }

    /// The most points at which to try the loss. It tries the start in any case.
    pub fn max_iterations(self, max_iterations: usize) -> Self {
        Self { options: Options { max_iterations, ..self.options }, ..self }
    }

    /// The least and the greatest that each number may be, in the shapes of the start. They may be infinite.
    pub fn bounds<X: Parameters<T>>(self, lower: &X, upper: &X) -> Self {
        Self { options: Options { bounds: Some([lower, upper].map(Joined::new)), ..self.options }, ..self }
    }

    /// Descends `loss` from `start`. It is also given the iteration's number, by which to pick a batch.
    #[track_caller]
    pub fn minimise<X: Parameters<T>>(
        &self,
        loss: impl Fn(&Array<usize, 0>, &X) -> Array<T, 0>,
        start: &X,
    ) -> Result<Minimum<T, X>> {
        if !(self.rate > 0.0 && self.rate.is_finite()) {
            return Err(Error::invalid_argument(format!("the rate is {}, but it must be positive", self.rate)));
        }
        let (adam, loss) = (self, &|number: &Array<usize, 0>, x: &Array<T>| loss(number, &split(start, x)));
        self.options.minimise(start, |bounds, x| {
            compiled_once!(|adam: &Adam<T>, loss: &Loss<T>, bounds: Bounds<T>, x: Array<T>| -> Descent<T> {
                adam.descend(loss, &bounds, x)
            })
        })
    }

    fn descend(&self, loss: &Loss<T>, bounds: &Bounds<T>, start: Array<T>) -> Descent<T> {
        let dev = start.device().clone();
        let (means, standing) = (dev.full(start.len(), [T::of(0.0); 2]), (T::of(f64::NAN), FitStatus::IterationLimit));
        let start = (start.clone(), means, start, dev.full([], standing));
        let ((_, _, x, standing), iterations) =
            evolve_until(self.options.max_iterations.max(1), start, |number, (x, means, before, standing)| {
                let (value, slopes) = value_and_grad(|x: &Array<T>| loss(number, x), &x);
                let standing =
                    zip3(value, bounds.steepest(&x, &slopes), standing).map(|(value, steepest, (old, _))| {
                        let is_level = steepest.le(T::of(self.options.tolerance));
                        let status: FitStatusVal =
                            select(is_level, lit(FitStatus::Converged), lit(FitStatus::IterationLimit));
                        let is_finite = value.is_finite() & (steepest * steepest).is_finite();
                        select::<(Val<T>, FitStatusVal)>(is_finite, (value, status), (old, lit(FitStatus::NotFinite)))
                    });
                let has_failed = || standing.val().1.is(lit(FitStatus::NotFinite));
                let sound = zip(&x, before).map(|(x, before)| select::<Val<T>>(has_failed(), before, x));
                let (next, means) = self.step(number, &x, &slopes, &means);
                let is_done = standing.map(|(_, status)| !status.is(lit(FitStatus::IterationLimit)));
                ((bounds.projected(next), means, sound, standing), is_done)
            });
        let (x, summary) = eval((x, zip(standing, iterations)))?;
        let ((loss, status), iterations) = summary.get()?;
        Ok(Minimum { x, loss, status, iterations })
    }

    /// The next point, and the running means of each slope and of its square.
    fn step(
        &self,
        number: &Array<usize, 0>,
        x: &Array<T>,
        slopes: &Array<T>,
        means: &Array<[T; 2]>,
    ) -> (Array<T>, Array<[T; 2]>) {
        let blend = |k: usize, mean: Val<T>, new: Val<T>| (new - mean).mul_add(constant::<T>(1.0 - DECAYS[k]), mean);
        let means =
            zip(means, slopes).map(|([mean, square], slope)| [blend(0, mean, slope), blend(1, square, slope * slope)]);
        // The means start at zero, and have only this share of their weight yet.
        let shares = number
            .map(|number| DECAYS.map(|decay| -(constant::<T>(decay.ln()) * (number + lit(1)).cast::<T>()).exp_m1()));
        let next = zip(x, &means).map(|(x, [mean, square])| {
            let ([first, second], rate) = (shares.val(), val(T::of(self.rate)));
            x - rate * (mean / first) / ((square / second).sqrt() + constant::<T>(EPSILON))
        });
        (next, means)
    }
}
