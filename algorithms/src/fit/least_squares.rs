//! Levenberg and Marquardt's method with a trust region, after Moré, *The Levenberg-Marquardt algorithm: implementation and theory*
//! (1978).

use std::marker::PhantomData;

use foldwork::extend::{Subroutine, invalid_argument, trace_once};
use foldwork::{Components, Element, Float, IntoVal, Seq, Traced, Val, list, lit, select, val};

use super::triangle::{Triangle, length};
use super::{FitStatus, FitStatusVal};
use crate::compiled::compiled_once;
use crate::floats::{Vector, all_finite, bad_tolerance, constant, detached, epsilon};
use crate::roots::implicit;

/// The most dampings that are tried to bring a step within the trust region.
const DAMPINGS: u32 = 12;

/// Folds the residual of each item at a point, and its slopes, onto some lists.
type Pass<'a, T> = dyn Fn(&[Val<T>], Lists<T>, &dyn Fn(Lists<T>, Val<T>, Vector<T>) -> Lists<T>) -> Lists<T> + 'a;
type Lists<T> = Vec<Vector<T>>;

/// Where a [`LeastSquares`] fit ended.
///
/// ```
/// # use foldwork::{fit::{Fit, FitVal, LeastSquares}, prelude::*};
/// let dev = foldwork::device::best()?;
/// let readings = dev.array(&[1.0, 2.0, 6.0])?;
/// // The constant that fits best is the mean.
/// let from = |start: Val<f64>| -> FitVal<f64, f64> { LeastSquares::new().fit(start, &readings.seq(), |c: Val<f64>, y| c - y) };
/// let fit: Fit<f64, f64> = dev.full([], 0.0).map(from).get()?;
/// assert!(fit.status.is_ok() && (fit.x - 3.0).abs() < 1e-9 && (fit.sum_of_squares - 14.0).abs() < 1e-9);
/// assert!((fit.standard_errors - f64::sqrt(14.0 / 2.0 / 3.0)).abs() < 1e-9);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Element)]
#[non_exhaustive]
pub struct Fit<T, X> {
    /// The best parameters that it found.
    pub x: X,
    /// Their standard errors, for residuals that are independent and share a variance, which is estimated from them. They are NaN
    /// unless there are more items than parameters.
    pub standard_errors: X,
    /// The sum of the squares of the residuals.
    pub sum_of_squares: T,
    /// How it ended.
    pub status: FitStatus,
    /// How many steps it tried.
    pub iterations: u32,
}

/// Fits up to about 15 parameters inside a closure, so that many small fits are one `map`. Their units make no difference.
///
/// ```
/// # use foldwork::{fit::LeastSquares, prelude::*};
/// let dev = foldwork::device::best()?;
/// let curves = dev.indices([1000, 20]).map(|[k, t]| 3.0 * (-1e-3 * (k * t).cast::<f64>()).exp()).eval()?;
/// let fits = dev.range(1000).map(|k| {
///     let residual = |[a, b]: [Val<f64>; 2], t: Val<usize>| a * (-b * t.cast::<f64>()).exp() - curves.at([k, t]);
///     LeastSquares::new().tolerance(1e-10).max_iterations(100).fit([1.0, 0.1], &Seq::range(0, 20), residual)
/// });
/// let fit = fits.to_vec()?[500];
/// assert!(fit.status.is_ok() && (fit.x[1] - 0.5).abs() < 1e-8);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct LeastSquares<T> {
    tolerance: f64,
    float: PhantomData<T>,
    max_iterations: u32,
}

impl<T: Float> Default for LeastSquares<T> {
    fn default() -> Self {
        Self::new()
    }
}

/// The linear model of the residuals at a point.
#[derive(Clone)]
struct Model<T> {
    x: Vector<T>,
    squares: Val<T>,
    count: Val<T>,
    triangle: Triangle<T>,
}

impl<T: Float> Model<T> {
    fn at(pass: &Pass<T>, x: Vector<T>) -> Self {
        let zero = constant::<T>(0.0);
        let empty = Self { x: Vec::new(), squares: zero, count: zero, triangle: Triangle::empty(x.len()) };
        let all = pass(&x, empty.packed(), &|so_far, residual, slopes| {
            let Self { x, squares, count, triangle } = Self::unpacked(so_far);
            let (squares, count) = (residual.mul_add(residual, squares), count + constant::<T>(1.0));
            Self { x, squares, count, triangle: triangle.with([slopes, vec![residual]].concat()) }.packed()
        });
        Self { x, ..Self::unpacked(all) }
    }

    fn packed(self) -> Lists<T> {
        [vec![vec![self.squares, self.count], self.x], self.triangle.0].concat()
    }

    fn unpacked(mut lists: Lists<T>) -> Self {
        let triangle = Triangle(lists.split_off(2));
        Self { x: lists[1].clone(), squares: lists[0][0], count: lists[0][1], triangle }
    }

    fn is_finite(&self) -> Val<bool> {
        all_finite(&self.clone().packed().concat())
    }

    /// Whether the undamped step changes the residuals by no more than this `share` of their length.
    fn is_level(&self, share: Val<T>) -> Val<bool> {
        length(self.triangle.sides()).le(share * self.squares.sqrt())
    }

    /// Whether it changes no parameter by more than this `share`.
    fn is_near(&self, share: Val<T>) -> Val<bool> {
        let step = self.triangle.solution().into_iter().zip(&self.x);
        step.fold(lit(true), |all, (step, x)| all & step.abs().le(share * x.abs()))
    }

    /// Whether the residuals are all rounding, beside what the parameters contribute to them.
    fn is_exact(&self) -> Val<bool> {
        let parts = self.triangle.column_lengths().into_iter().zip(&self.x).map(|(column, &x)| column * x);
        self.squares.sqrt().le(constant::<T>(4.0 * epsilon::<T>()) * length(parts))
    }

    fn is_singular(&self) -> Val<bool> {
        let (least, columns) =
            (constant::<T>(8.0 * epsilon::<T>()) * self.count.sqrt(), self.triangle.column_lengths());
        self.triangle.0.iter().zip(columns).fold(lit(false), |any, (row, column)| any | row[0].le(least * column))
    }

    fn standard_errors(&self) -> Vector<T> {
        let n = self.x.len();
        let freedom = self.count - constant::<T>(n as f64);
        let deviation: Val<T> =
            select(freedom.gt(constant::<T>(0.0)), (self.squares / freedom).sqrt(), constant::<T>(f64::NAN));
        let unit = |j: usize| (0..n).map(|k| constant(f64::from(k == j))).collect();
        (0..n).map(|j| deviation * self.triangle.transposed_length(unit(j))).collect()
    }
}

/// The damping that has been tried and the next, how many have been, and the solution.
type Trial<T> = (([Val<T>; 2], Val<u32>), Vector<T>);

/// The solution of `triangle` that is damped until it is hardly longer than `radius`, and that damping.
fn step_within<T: Float>(triangle: &Triangle<T>, radius: Val<T>) -> (Val<T>, Vector<T>) {
    let tried = |(([_, damping], rounds), _): Trial<T>| {
        let damped = triangle.clone().damped(damping.sqrt());
        let step = damped.solution();
        let size = length(step.clone());
        // Newton's step on the reciprocal of the length, which is nearly linear in the damping.
        let slope = damped.transposed_length(step.iter().map(|&part| part / size).collect());
        (([damping, damping + (size / radius - constant::<T>(1.0)) / slope / slope], rounds + lit(1)), step)
    };
    let start = (([constant(epsilon::<T>().powi(2)); 2], lit(0)), vec![constant(f64::INFINITY); triangle.0.len()]);
    let goes_on = |((_, rounds), step): &Trial<T>| {
        rounds.lt(lit(DAMPINGS)) & length(step.clone()).gt(constant::<T>(1.1) * radius)
    };
    let (([damping, _], _), step) = list::repeat_while(&start, usize::MAX, goes_on, tried);
    (damping, step)
}

/// The status, the steps tried and the trust region's radius; the greatest length that each column has had; and the model.
type Search<T> = (((FitStatusVal, Val<u32>, Val<T>), Vector<T>), Lists<T>);

impl<T: Float> LeastSquares<T> {
    /// With at most 1,000 iterations. The tolerance is 1e-9 for `f64`, and 1e-4 for `f32`.
    pub fn new() -> Self {
        Self { tolerance: if size_of::<T>() == 4 { 1e-4 } else { 1e-9 }, max_iterations: 1000, float: PhantomData }
    }

    /// It has converged once an undamped step would change the residuals by no more than this share, or no parameter by more
    /// and gains nothing. If rounding stops it before that, the fourth root of the float type's epsilon will do.
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance, ..self }
    }

    /// The most steps to try. Each goes through the data once.
    pub fn max_iterations(self, limit: usize) -> Self {
        Self { max_iterations: limit.try_into().unwrap_or(u32::MAX), ..self }
    }

    /// Inside a closure, the parameters near `start` that minimise the sum of the squares of each item's `residual`.
    ///
    /// Their derivatives by the data follow the implicit function theorem.
    #[track_caller]
    pub fn fit<X: Components<T>, I: Traced, R: IntoVal<Val<T>>>(
        &self,
        start: impl IntoVal<X>,
        data: &Seq<I>,
        residual: impl Fn(X, I) -> R,
    ) -> FitVal<T, X::Host> {
        let residual = trace_once::<(X, I), Val<T>, R>(|(x, item)| residual(x, item));
        let pass: &Pass<T> = &|x, init, add| {
            list::fold(data, &init, |so_far, item| {
                let of = |x: Vector<T>| residual((X::from_components(&x), item));
                add(so_far, of(x.to_vec()), list::gradient(of, &x.to_vec()))
            })
        };
        self.fit_by(pass, start.into_val())
    }

    /// [`fit`](Self::fit), for `residuals` that share their work, as the states of one ODE solve do. Its code grows with their number.
    ///
    /// ```
    /// # use foldwork::{fit::LeastSquares, prelude::*};
    /// let dev = foldwork::device::best()?;
    /// let times = Times::new(&dev, &[1.0, 2.0, 3.0])?;
    /// let fit = dev.full([], [0.5, 0.25, 0.125]).map(|measured| {
    ///     LeastSquares::new().fit_all(1.0, |rate: Val<f64>| {
    ///         let decay = Solver::default().rtol(1e-10).atol(1e-10).trajectory(1.0, 0.0, 3.0, |_t, y: Val<f64>| -rate * y);
    ///         let (saved, _) = decay.fold_at(&times, val([f64::NAN; 3]), |saved: [Val<f64>; 3], k, y| saved.with(k, y));
    ///         (0..3).map(|k| saved[k] - measured[k]).collect()
    ///     })
    /// });
    /// assert!((fit.get()?.x - 2f64.ln()).abs() < 1e-8);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn fit_all<X: Components<T>>(
        &self,
        start: impl IntoVal<X>,
        residuals: impl Fn(X) -> Vec<Val<T>>,
    ) -> FitVal<T, X::Host> {
        let start = start.into_val();
        let residuals = Subroutine::new(&start.components(), |x| residuals(X::from_components(&x)));
        let pass: &Pass<T> = &|x, init, add| {
            let rows = residuals.call(&x.to_vec()).into_iter().zip(list::jacobian(|x| residuals.call(&x), x));
            rows.fold(init, |so_far, (residual, slopes)| add(so_far, residual, slopes))
        };
        self.fit_by(pass, start)
    }

    #[track_caller]
    fn fit_by<X: Components<T>>(&self, pass: &Pass<T>, start: X) -> FitVal<T, X::Host> {
        if let Some(mistake) = bad_tolerance(self.tolerance) {
            invalid_argument(mistake);
        }
        let (options, start) = (self, start.components());
        let (FitVal { sum_of_squares, status, iterations, .. }, found) =
            compiled_once!(|options: &LeastSquares<T>,
                            pass: &Pass<T>,
                            start: Vector<T>|
             -> (FitVal<T, ()>, [Vector<T>; 2]) { options.search(pass, start) });
        let [x, standard_errors] = found.map(|numbers| X::from_components(&numbers));
        FitVal { x, standard_errors, sum_of_squares, status, iterations }
    }

    fn search(&self, pass: &Pass<T>, start: Vector<T>) -> (FitVal<T, ()>, [Vector<T>; 2]) {
        let (zero, model) = (constant::<T>(0.0), Model::at(pass, start));
        let scales = model.triangle.column_lengths();
        let size = length(scales.iter().zip(&model.x).map(|(&scale, &x)| scale * x));
        let radius = select(size.gt(zero), size, model.squares.sqrt());
        let status = select(model.is_finite(), self.judged(&model, [lit(false); 2]), lit(FitStatus::NotFinite));
        // The status is `IterationLimit` for as long as the search goes on.
        let goes_on = |(((status, iterations, _), _), _): &Search<T>| {
            status.is(lit(FitStatus::IterationLimit)) & iterations.lt(self.max_iterations)
        };
        let start = (((status, lit(0), radius), scales), model.packed());
        let (((status, iterations, _), _), model) =
            list::repeat_while(&start, usize::MAX, goes_on, |search| self.step(pass, search));

        let slopes = |x: &[Val<T>]| {
            let add = |sums: Lists<T>, residual: Val<T>, slopes: Vector<T>| {
                vec![sums[0].iter().zip(slopes).map(|(&sum, slope)| residual.mul_add(slope, sum)).collect()]
            };
            pass(x, vec![vec![zero; x.len()]], &add).remove(0)
        };
        let model = Model::at(pass, implicit(&slopes, &Model::unpacked(model).x));
        let errors = model.standard_errors();
        (FitVal { x: (), standard_errors: (), sum_of_squares: model.squares, status, iterations }, [model.x, errors])
    }

    /// The status at `model`, from which a step `has_failed` or not. If it `is_stuck`, none can gain more than rounding.
    fn judged(&self, model: &Model<T>, [has_failed, is_stuck]: [Val<bool>; 2]) -> FitStatusVal {
        let loose = constant::<T>(epsilon::<T>().powf(0.25)).max(T::of(self.tolerance));
        let share = select(is_stuck, loose, val(T::of(self.tolerance)));
        let is_done = model.is_level(share) | has_failed & model.is_near(share) | model.is_exact();
        let short: FitStatusVal = select(is_stuck, lit(FitStatus::Stalled), lit(FitStatus::IterationLimit));
        let status = select(is_done, lit(FitStatus::Converged), short);
        select((is_done | is_stuck) & model.is_singular(), lit(FitStatus::Singular), status)
    }

    fn step(&self, pass: &Pass<T>, (((_, iterations, radius), scales), model): Search<T>) -> Search<T> {
        let (c, model) = (constant::<T>, Model::unpacked(model));
        let scales = Vec::from_iter(scales.iter().zip(model.triangle.column_lengths()).map(|(old, new)| old.max(new)));
        let units = Vec::from_iter(scales.iter().map(|&scale| select::<Val<T>>(scale.gt(c(0.0)), scale, c(1.0))));
        let triangle = model.triangle.clone().scaled(&units);
        let (damping, step) = step_within(&triangle, radius);
        let moved = model.x.iter().zip(&step).zip(&units).map(|((&x, &step), &unit)| detached(x - step / unit));
        let trial = Model::at(pass, moved.collect());

        let size = length(step.clone());
        let foretold = length(triangle.times(&step)).powi(2) + c(2.0) * damping * size * size;
        let share: Val<T> = select(trial.is_finite(), (model.squares - trial.squares) / foretold, c(0.0));
        let radius = select::<Val<T>>(share.gt(c(0.75)), radius.max(c(2.0) * size), radius);
        let radius = select(share.ge(c(0.25)), radius, c(0.5) * size);
        let is_better = share.gt(c(1e-4));
        let is_stuck = !is_better & !foretold.gt(c(epsilon::<T>()) * model.squares);
        let model = Model::unpacked(list::select(is_better, &trial.packed(), &model.packed()));
        (((self.judged(&model, [!is_better, is_stuck]), iterations + lit(1), radius), scales), model.packed())
    }
}
