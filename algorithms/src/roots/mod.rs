//! Newton's method, inside closures. Start at [`newton`].

pub(crate) mod bracket;
mod open;
mod root;

use foldwork::extend::{invalid_argument, trace_once};
use foldwork::{ComplexVal, Components, Float, IntoVal, Val, jvp};
use open::{Found, Jacobian};
pub(crate) use open::{implicit, iterate};
pub use root::{Root, RootStatus, RootStatusVal, RootVal};

use crate::compiled::compiled_once;
use crate::floats::{System, Vector, constant, epsilon, of_length, tolerance_mistake};

/// Inside a closure, a root of `f` near `x0`, by [`Newton::solve`] with the default options.
///
/// ```
/// # use foldwork::prelude::*;
/// let means = foldwork::device::best()?.linspace(0.0f64, 3.0, 100);
/// let anomalies = means.map(|m| newton(m, |e| e - 0.3 * e.sin() - m)).to_vec()?;
/// assert!(anomalies.iter().all(|root| root.status.is_ok()));
/// assert!((anomalies[99].x - 0.3 * anomalies[99].x.sin() - 3.0).abs() < 1e-14);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[track_caller]
pub fn newton<T: Float, X: Components<T>, R: IntoVal<X>>(x0: impl IntoVal<X>, f: impl Fn(X) -> R) -> RootVal<X::Host> {
    Newton::new().solve(x0, f)
}

/// The options of Newton's method, in the float type `T`.
///
/// An iteration ends when each component's step is at most `atol + rtol |x|`. A pole or a jump can also give short steps,
/// so the point counts as a root only if `|f|` there is small beside the values of `f` around it, whatever its units.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Newton<T> {
    rtol: T,
    atol: T,
    max_iterations: u32,
    is_damped: bool,
}

impl<T: Float> Default for Newton<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Float> Newton<T> {
    /// Undamped, with at most 100 iterations. `rtol` is 1e-10 for `f64` and 1e-5 for `f32`, and `atol` is 4ε.
    pub fn new() -> Self {
        let rtol = if size_of::<T>() == 4 { 1e-5 } else { 1e-10 };
        Self { rtol: T::of(rtol), atol: T::of(4.0 * epsilon::<T>()), max_iterations: 100, is_damped: false }
    }

    /// The relative tolerance for the last step.
    pub fn rtol(self, rtol: T) -> Self {
        Self { rtol, ..self }
    }

    /// The absolute tolerance for the last step. Lower it to find roots that are themselves about this small.
    pub fn atol(self, atol: T) -> Self {
        Self { atol, ..self }
    }

    /// The most iterations before [`RootStatus::IterationLimit`]. Limits beyond `u32::MAX` count as that.
    pub fn max_iterations(self, limit: usize) -> Self {
        Self { max_iterations: limit.try_into().unwrap_or(u32::MAX), ..self }
    }

    /// Halves each step until it lowers the greatest component of `|f|`, which also keeps it where `f` is defined.
    pub fn damped(self) -> Self {
        Self { is_damped: true, ..self }
    }

    /// Inside a closure, a root of `f` near `x0`, with an automatic derivative.
    ///
    /// The unknown is a number, a complex number, or any array, tuple or struct of `T`s. A system is solved by Gaussian
    /// elimination with pivoting in one thread, which suits up to about 200 unknowns. More than 512 are refused.
    #[track_caller]
    pub fn solve<X: Components<T>, R: IntoVal<X>>(&self, x0: impl IntoVal<X>, f: impl Fn(X) -> R) -> RootVal<X::Host> {
        self.iterate(x0.into_val(), &|x| f(x).into_val(), None)
    }

    /// [`solve`](Self::solve) for a [list](foldwork::list) of unknowns, whose length may come from data. The root comes apart from how it went.
    ///
    /// ```
    /// # use foldwork::prelude::*;
    /// let squares = vec![1.0, 4.0, 9.0];
    /// let (roots, ends) = foldwork::device::cpu().array(&[1.0, 4.0])?.map_lists(squares.len(), |factor| {
    ///     let residuals = |x: &[Val<f64>]| x.iter().zip(&squares).map(|(&x, &square)| x * x - factor * square).collect();
    ///     let (end, x) = Newton::new().solve_list(&vec![factor; squares.len()], residuals);
    ///     (x, end.status.is_ok())
    /// });
    /// assert!(ends.all().get()? && roots.to_vec()? == [1.0, 2.0, 3.0, 2.0, 4.0, 6.0]);
    /// # Ok::<(), foldwork::Error>(())
    /// ```
    #[track_caller]
    pub fn solve_list(&self, x0: &[Val<T>], f: impl Fn(&[Val<T>]) -> Vec<Val<T>>) -> (RootVal<()>, Vec<Val<T>>) {
        self.iterate_list(x0.to_vec(), &|x| of_length("the system", f(x), x.len()), None)
    }

    /// [`solve`](Self::solve) with the `derivative` supplied: a number, a complex number, or the rows of the Jacobian.
    #[track_caller]
    pub fn solve_with<X: Unknown<T>, R: IntoVal<X>, D: IntoVal<X::Derivative>>(
        &self,
        x0: impl IntoVal<X>,
        f: impl Fn(X) -> R,
        derivative: impl Fn(X) -> D,
    ) -> RootVal<X::Host> {
        self.iterate(
            x0.into_val(),
            &|x| f(x).into_val(),
            Some(&|x| X::rows(derivative(X::from_components(x)).into_val())),
        )
    }

    /// Inside a closure, a root of `f` between `a` and `b`, where it has different signs.
    ///
    /// It bisects whenever Newton's step leaves the bracket or gains too little. So it converges for any continuous `f`,
    /// and takes no notice of the limit on iterations.
    #[track_caller]
    pub fn bracketed<R: IntoVal<Val<T>>>(
        &self,
        a: impl IntoVal<Val<T>>,
        b: impl IntoVal<Val<T>>,
        f: impl Fn(Val<T>) -> R,
    ) -> RootVal<T> {
        let (a, b, f) = (a.into_val(), b.into_val(), trace_once::<Val<T>, Val<T>, R>(f));
        let (options, ends, f) = (self, [a, b], &*f);
        compiled_once!(|options: &Newton<T>, ends: [Val<T>; 2], f: &dyn Fn(Val<T>) -> Val<T>| -> RootVal<T> {
            bracket::root(options.checked(), ends, &|x| jvp::<Val<T>, _, _>(f, x, constant::<T>(1.0)))
        })
    }

    fn iterate<X: Components<T>>(&self, x0: X, f: &dyn Fn(X) -> X, jacobian: Option<&Jacobian<T>>) -> RootVal<X::Host> {
        let (end, x) = self.iterate_list(x0.components(), &|x| f(X::from_components(x)).components(), jacobian);
        RootVal { x: X::from_components(&x), status: end.status, iterations: end.iterations }
    }

    fn iterate_list(&self, x0: Vector<T>, f: &System<T>, jacobian: Option<&Jacobian<T>>) -> Found<T> {
        let options = self;
        compiled_once!(|options: &Newton<T>,
                        x0: Vector<T>,
                        f: &System<T>,
                        jacobian: Option<&Jacobian<T>>|
         -> Found<T> { iterate(options.checked(), x0, f, jacobian) })
    }

    fn checked(&self) -> &Self {
        tolerance_mistake(self.rtol, self.atol).into_iter().for_each(invalid_argument);
        self
    }

    /// The length of a step that counts as none.
    fn tolerance(&self, x: Val<T>) -> Val<T> {
        x.abs().mul_add(self.rtol, self.atol)
    }
}

/// An unknown whose derivative can be supplied: a number, a complex number, or an array of numbers.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a number, a complex number or an array of numbers")]
pub trait Unknown<T: Float>: Components<T> {
    /// The type of the derivative.
    type Derivative;

    #[doc(hidden)]
    fn rows(derivative: Self::Derivative) -> Vec<Vec<Val<T>>>;
}

impl<T: Float> Unknown<T> for Val<T> {
    type Derivative = Self;

    fn rows(derivative: Self) -> Vec<Vec<Val<T>>> {
        vec![vec![derivative]]
    }
}

impl<T: Float> Unknown<T> for ComplexVal<T> {
    type Derivative = Self;

    fn rows(Self { re, im }: Self) -> Vec<Vec<Val<T>>> {
        vec![vec![re, -im], vec![im, re]]
    }
}

impl<T: Float, const N: usize> Unknown<T> for [Val<T>; N] {
    type Derivative = [Self; N];

    fn rows(derivative: [Self; N]) -> Vec<Vec<Val<T>>> {
        derivative.map(Vec::from).into()
    }
}
