//! Adaptive quadrature, inside closures. Start at [`integrate`].

mod ends;
mod integral;
mod interval;
mod kronrod;
mod pieces;
mod search;
mod shanks;
mod slopes;
mod tangents;

use foldwork::extend::{invalid_argument, trace_once, with_slope_of};
use foldwork::{Float, IntoVal, Val};
pub use integral::{Integral, IntegralStatus, IntegralStatusVal, IntegralVal};
use pieces::Range;

use crate::compiled::compiled_once;
use crate::floats::{constant, tolerance_mistake};

/// So many keep the count of evaluations within a `u32`.
const MOST_INTERVALS: usize = 1 << 24;

type Integrand<'a, T> = dyn Fn(Val<T>) -> Val<T> + 'a;

/// Inside a closure, the integral of `f` from `a` to `b`, by [`Quadrature::integrate`] with the default options.
///
/// ```
/// # use foldwork::{prelude::*, quadrature::integrate};
/// let gamma = |s: Val<f64>| integrate(0.0, f64::INFINITY, |x: Val<f64>| x.powf(s - 1.0) * (-x).exp());
/// let found = foldwork::device::best()?.array(&[0.5, 5.0, -1.0])?.map(gamma).to_vec()?;
/// assert!((found[0].value - std::f64::consts::PI.sqrt()).abs() <= found[0].error);
/// assert!(found[1].status.is_ok() && (found[1].value - 24.0).abs() < 1e-9);
/// assert!(!found[2].status.is_ok());
/// # Ok::<(), foldwork::Error>(())
/// ```
#[track_caller]
pub fn integrate<T: Float, R: IntoVal<Val<T>>>(
    a: impl IntoVal<Val<T>>,
    b: impl IntoVal<Val<T>>,
    f: impl Fn(Val<T>) -> R,
) -> IntegralVal<T> {
    Quadrature::new().integrate(a, b, f)
}

/// The options of adaptive quadrature, in the float type `T`.
///
/// The interval with the greatest error is halved until the errors add up to at most `max(atol, rtol |value|)`. Each
/// interval takes the rule of Gauss and Kronrod with 21 points. Towards a limit or a break point the sums are
/// extrapolated, so the integrand may be infinite there.
///
/// **No sampling can see a peak that falls between its points**, and the status is then good. At first they are up to
/// 7% of the range apart. The remedy is a [break point](Self::integrate_with_breaks) at the peak. Nor can it always
/// tell a singularity that is very near an end from one that is at it.
///
/// The value has derivatives by the limits, the break points and whatever the integrand captures. Their errors are
/// controlled too, and they are NaN where that fails. A jump that moves must be a break point, or its motion adds
/// nothing.
///
/// ```
/// # use foldwork::quadrature::Quadrature;
/// let fine = Quadrature::<f64>::new().rtol(1e-12).atol(0.0).max_intervals(50);
/// let angle = foldwork::device::best()?.full([], 1.0).map(|end| fine.integrate(0.0, end, |x| 1.0 / (1.0 + x * x))).get()?;
/// assert!(angle.status.is_ok() && (angle.value - std::f64::consts::FRAC_PI_4).abs() < 1e-12);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Quadrature<T> {
    rtol: T,
    atol: Option<T>,
    max_intervals: usize,
}

impl<T: Float> Default for Quadrature<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Float> Quadrature<T> {
    /// With at most 100 intervals. `rtol` is 1e-8 for `f64` and 1e-4 for `f32`, and `atol` follows the integrand's
    /// size.
    pub fn new() -> Self {
        Self { rtol: T::of(if size_of::<T>() == 4 { 1e-4 } else { 1e-8 }), atol: None, max_intervals: 100 }
    }

    /// The relative tolerance.
    pub fn rtol(self, rtol: T) -> Self {
        Self { rtol, ..self }
    }

    /// The absolute tolerance. By default it is the integral of `|f|` times 1e-12 (2e-5 for `f32`), or times `rtol` if
    /// that is less. So the units of `f` make no difference, and an integral may cancel to zero.
    pub fn atol(self, atol: T) -> Self {
        Self { atol: Some(atol), ..self }
    }

    /// The most intervals before [`IntegralStatus::IntervalLimit`]. Each element has room for them all, and each new
    /// limit compiles a new kernel. It must be at least 2, and more than the number of break points.
    pub fn max_intervals(self, limit: usize) -> Self {
        Self { max_intervals: limit, ..self }
    }

    /// Inside a closure, the integral of `f` from `a` to `b`, which may be infinite, reversed or equal.
    ///
    /// `f` is not evaluated at a limit, but for the derivatives of an integral between equal ones. The whole line has a
    /// break point at 0, unless it is given others.
    #[track_caller]
    pub fn integrate<R: IntoVal<Val<T>>>(
        &self,
        a: impl IntoVal<Val<T>>,
        b: impl IntoVal<Val<T>>,
        f: impl Fn(Val<T>) -> R,
    ) -> IntegralVal<T> {
        self.integrate_with_breaks(a, b, &[], f)
    }

    /// [`integrate`](Self::integrate) with break points, where `f` may jump, peak or be infinite, and is not evaluated.
    ///
    /// They may be in any order, repeated, or outside the range.
    ///
    /// ```
    /// # use foldwork::quadrature::Quadrature;
    /// let found = foldwork::device::best()?.full([], 1.0).map(|pole| {
    ///     Quadrature::<f64>::new().integrate_with_breaks(0.0, 5.0, &[pole], |x| 1.0 / (x - pole).abs().sqrt())
    /// });
    /// let found = found.get()?;
    /// assert!(found.status.is_ok() && (found.value - 6.0).abs() < 1e-7);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn integrate_with_breaks<R: IntoVal<Val<T>>>(
        &self,
        a: impl IntoVal<Val<T>>,
        b: impl IntoVal<Val<T>>,
        breaks: &[Val<T>],
        f: impl Fn(Val<T>) -> R,
    ) -> IntegralVal<T> {
        let (a, b, f) = (a.into_val(), b.into_val(), trace_once::<Val<T>, Val<T>, R>(f));
        let (options, limits, f) = (self, [a, b], &*f);
        compiled_once!(|options: &Quadrature<T>,
                        limits: [Val<T>; 2],
                        breaks: &[Val<T>],
                        f: &Integrand<T>|
         -> IntegralVal<T> {
            options.mistake(breaks.len()).into_iter().for_each(invalid_argument);
            let range = Range::new(limits, breaks);
            let (integral, partition) = search::adapt(options, &range, f);
            let model = slopes::model(&range, &partition, integral.status.is_ok(), f);
            IntegralVal { value: with_slope_of(integral.value, model), ..integral }
        })
    }

    /// What is wrong with these options for so many `breaks`, if anything.
    fn mistake(&self, breaks: usize) -> Option<String> {
        let (limit, least) = (self.max_intervals, (breaks + 1).max(2));
        let bad_limit = (!(least..=MOST_INTERVALS).contains(&limit)).then(|| {
            format!("max_intervals is {limit}, but with {breaks} break points it must be from {least} to 2^24")
        });
        tolerance_mistake(self.rtol, self.atol.unwrap_or(T::of(0.0))).or(bad_limit)
    }

    /// The error that is allowed for a `value`, where the integral of `|f|` is `magnitude`. Its tangent is the error
    /// that is allowed for the value's tangent.
    fn tolerance(&self, value: Val<T>, magnitude: Val<T>) -> Val<T> {
        let negligible = constant::<T>(if size_of::<T>() == 4 { 2e-5 } else { 1e-12 });
        let atol = self.atol.map_or_else(|| magnitude * negligible.min(self.rtol), IntoVal::into_val);
        // A tangent may cancel, as at an optimum, or be nothing but the rounding of the value's terms.
        let of_tangent = magnitude.mul_add(self.rtol, tangents::along_direction(magnitude.mul_add(negligible, atol)));
        with_slope_of(atol.max(value.abs() * self.rtol), of_tangent)
    }
}
