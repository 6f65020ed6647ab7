//! Derivatives of traced closures.
//!
//! The closure is traced once. [`activity`] finds the values that depend on the direction, and [`forward`] repeats the
//! closure with a tangent beside each of those, by the table of [`partials`] or by a rule of its own. Every other
//! tangent is known to be zero, and no code is made for it. [`reverse`] uses the same table and the same rules.

mod activity;
mod change;
mod forward;
mod partials;
pub(crate) mod reverse;
pub(crate) mod sparse;

pub(crate) use forward::{Memory, differentiate, differentiate_with};
pub(crate) use partials::steep_operand;

use crate::scalar::{assemble, flatten, lambda};
use crate::{Float, IntoVal, Traced, Val, lit};

/// Inside a closure, `f(x)` and its derivative in the given `direction`: the Jacobian-vector product.
///
/// It follows branches and loops, and may be nested. At a branch it is the derivative of the arm that is taken. Integers,
/// comparisons, rounding and [`to_bits`](Val::to_bits) have none, so their part of the result is zero. The manual's
/// page on derivatives has the conventions at kinks and poles.
///
/// A component of `direction` that is a [`lit`] zero costs nothing, and a component of the result that no other reaches
/// is a `lit` zero.
///
/// ```
/// # use foldwork::prelude::*;
/// let points = foldwork::device::cpu().array(&[(3.0, 4.0)])?;
/// let rates = points.map(|point| jvp(|(x, y): (Val<f64>, Val<f64>)| x * x * y, point, (1.0, 0.5)));
/// assert_eq!(rates.to_vec()?, [(36.0, 28.5)]);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[track_caller]
pub fn jvp<X: Traced, Y: Traced, R: IntoVal<Y>>(
    f: impl Fn(X) -> R,
    x: impl IntoVal<X>,
    direction: impl IntoVal<X>,
) -> (Y, Y) {
    let (x, direction) = (flatten(x.into_val()), flatten(direction.into_val()));
    let (values, tangents) = differentiate(lambda(f).region(), &x, &direction);
    (assemble(&values), assemble(&tangents))
}

/// Inside a closure, the derivative at `x` of a function of one number. See [`jvp`].
///
/// ```
/// # use foldwork::prelude::*;
/// let slopes = foldwork::device::cpu().array(&[1.0, 2.0])?.map(|x| derivative(|x| x * x * x, x));
/// assert_eq!(slopes.to_vec()?, [3.0, 12.0]);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[track_caller]
pub fn derivative<T: Float, Y: Traced, R: IntoVal<Y>>(f: impl Fn(Val<T>) -> R, x: impl IntoVal<Val<T>>) -> Y {
    jvp(f, x, lit(T::of(1.0))).1
}

/// Inside a closure, the derivative of the number `f(x)` by each number of `x`, which may be any element. Its integers get zero.
///
/// It is reverse mode, so it costs a few times what `f` does, however many numbers `x` has. It follows what [`jvp`] does.
/// A loop that does more than sum keeps some of its states in scratch memory, and runs again from those.
///
/// ```
/// # use foldwork::prelude::*;
/// let points = foldwork::device::cpu().array(&[[3.0, 4.0]])?;
/// let slopes = points.map(|p| gradient(|[x, y]: [Val<f64>; 2]| x * x * y, p));
/// assert_eq!(slopes.to_vec()?, [[24.0, 9.0]]);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[track_caller]
pub fn gradient<X: Traced, T: Float>(f: impl Fn(X) -> Val<T>, x: impl IntoVal<X>) -> X {
    let x = flatten(x.into_val());
    assemble(&reverse::gradient(lambda::<X, Val<T>, _>(f), &x))
}

/// Inside a closure, the derivatives of `f` at `x`: row `i` and column `j` is that of result `i` by `x[j]`. See [`jvp`].
///
/// ```
/// # use foldwork::prelude::*;
/// let points = foldwork::device::cpu().array(&[[3.0, 4.0]])?;
/// assert_eq!(points.map(|at| jacobian(|[x, y]| [x * y, y], at)).to_vec()?, [[[4.0, 3.0], [0.0, 1.0]]]);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[track_caller]
pub fn jacobian<T: Float, const N: usize, const M: usize>(
    f: impl Fn([Val<T>; N]) -> [Val<T>; M],
    x: impl IntoVal<[Val<T>; N]>,
) -> [[Val<T>; N]; M] {
    let (x, f) = (x.into_val(), crate::scalar::trace_once::<_, [Val<T>; M], _>(f));
    let unit = |j: usize| lit::<[T; N]>(std::array::from_fn(|k| T::of(f64::from(k == j))));
    let columns: [[Val<T>; M]; N] = std::array::from_fn(|j| jvp::<[Val<T>; N], _, _>(&*f, x, unit(j)).1);
    std::array::from_fn(|i| columns.map(|column| column[i]))
}
