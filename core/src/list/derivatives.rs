//! Derivatives by lists.

use std::rc::Rc;

use super::{Flat, List, check_lengths, rebuilt};
use crate::autodiff::{differentiate, reverse, sparse};
use crate::scalar::{flatten, with_rule};
use crate::trace::{self, Handle, Lambda};
use crate::{Float, Val, lit};

impl Flat {
    /// Refuses the point of a derivative if it has a scratch array. A rule measures the direction by its numbers.
    #[track_caller]
    fn check_point(&self) {
        if self.has_scratch {
            let cause = "a `Scratch` cannot be the argument of a derivative; pass the numbers that fill it";
            trace::refuse(crate::Error::invalid_argument(cause));
        }
    }
}

/// [`jvp`](crate::jvp) for lists: `f(x)`, and its derivative in `direction`. `f` may use and return scratch arrays, but `x` may hold none.
///
/// ```
/// # use foldwork::{list, prelude::*};
/// let found = foldwork::device::cpu().full([], [3.0, 4.0]).map(|at| {
///     list::jvp(|x: Vec<Val<f64>>| x[0] * x[0] * x[1], &at.to_vec(), &vec![val(1.0), val(0.5)])
/// });
/// assert_eq!(found.get()?, (36.0, 28.5));
/// # Ok::<(), foldwork::Error>(())
/// ```
#[track_caller]
pub fn jvp<X: List, Y: List>(f: impl Fn(X) -> Y, x: &X, direction: &X) -> (Y, Y) {
    let (x, direction, mut lengths) = (Flat::of(x), Flat::of(direction), Vec::new());
    x.check_point();
    check_lengths("a point and its direction", &x.lengths, &direction.lengths);
    let f = Lambda::new(&trace::types(&x.handles), &mut |args| {
        let y = Flat::of(&f(rebuilt(&x.lengths, args)));
        lengths = y.lengths;
        y.handles
    });
    let (values, tangents) = differentiate(f.region(), &x.handles, &direction.handles);
    (rebuilt(&lengths, &values), rebuilt(&lengths, &tangents))
}

/// [`custom_jvp`](crate::extend::custom_jvp) for lists, which may hold scratch arrays.
///
/// ```
/// # use foldwork::{list, prelude::*};
/// /// Rounds each number, but lets the slopes pass straight through.
/// fn quantise(x: Vec<Val<f64>>) -> Vec<Val<f64>> {
///     list::custom_jvp(|x: Vec<Val<f64>>| x.iter().map(|x| x.round()).collect(), |x, dx| (quantise(x), dx), &x)
/// }
/// let both = foldwork::device::cpu().full([], 2.7).map(|x| jvp(|x| quantise(vec![x, 2.0 * x])[1], x, 1.0));
/// assert_eq!(both.get()?, (5.0, 2.0));
/// # Ok::<(), foldwork::Error>(())
/// ```
#[track_caller]
pub fn custom_jvp<X: List, Y: List>(f: impl Fn(X) -> Y, rule: impl Fn(X, X) -> (Y, Y) + 'static, x: &X) -> Y {
    let Flat { handles, lengths, .. } = Flat::of(x);
    let (own, mut found) = (lengths.clone(), Vec::new());
    let rule = move |x: &[Handle], dx: &[Handle]| {
        let (y, dy) = rule(rebuilt(&own, x), rebuilt(&own, dx));
        (Flat::of(&y).handles, Flat::of(&dy).handles)
    };
    let mut body = |x: &[Handle]| {
        let y = Flat::of(&f(rebuilt(&lengths, x)));
        found = y.lengths;
        y.handles
    };
    let results = with_rule(&handles, &mut body, Rc::new(rule));
    rebuilt(&found, &results)
}

/// [`gradient`](crate::gradient) for lists. `f` may use scratch arrays, but `x` may hold none.
///
/// ```
/// # use foldwork::{list, prelude::*};
/// let volume = |sides: Vec<Val<f64>>| sides.into_iter().fold(val(1.0), |product, side| product * side);
/// let (faces, _) = foldwork::device::cpu().full(1, [2.0, 3.0, 5.0]).map_lists(3, |sides| (list::gradient(volume, &sides.to_vec()), ()));
/// assert_eq!(faces.to_vec()?, [15.0, 10.0, 6.0]);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[track_caller]
pub fn gradient<X: List, T: Float>(f: impl Fn(X) -> Val<T>, x: &X) -> X {
    let x = Flat::of(x);
    x.check_point();
    let f = Lambda::new(&trace::types(&x.handles), &mut |args| flatten(f(rebuilt(&x.lengths, args))));
    rebuilt(&x.lengths, &reverse::gradient(f, &x.handles))
}

/// [`jacobian`](crate::jacobian) for lists: row `i` and column `j` is the derivative of result `i` by `x[j]`. It traces `f` for each column.
///
/// ```
/// # use foldwork::list;
/// let (entries, _) = foldwork::device::cpu().full(1, [3.0, 4.0]).map_lists(4, |at| {
///     (list::jacobian(|x| vec![x[0] * x[1], x[1]], &at).concat(), ())
/// });
/// assert_eq!(entries.to_vec()?, [4.0, 3.0, 0.0, 1.0]);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[track_caller]
pub fn jacobian<T: Float>(f: impl Fn(Vec<Val<T>>) -> Vec<Val<T>>, x: &[Val<T>]) -> Vec<Vec<Val<T>>> {
    let (x, f) = (Flat::of(&x.to_vec()), on_handles(x, &f));
    let unit = |j: usize| Vec::from_iter((0..x.handles.len()).map(|k| lit(T::of(f64::from(k == j))).handle()));
    let columns = Vec::from_iter((0..x.handles.len()).map(|j| differentiate(f.region(), &x.handles, &unit(j)).1));
    (0..f.region().results.len()).map(|i| columns.iter().map(|column| Val::from_handle(column[i])).collect()).collect()
}

/// Inside a closure, the Jacobian of a long function for a solver's iteration. Its code grows with `f`, and not with `f` times `x`.
///
/// Each column lists the rows that may not be zero, with their entries. A value through which much of `x` reaches many results would
/// fill the matrix. It gets a column after those of `x` and a row after those of the results, and their product is to be added.
/// A partial derivative that is not finite counts as zero if a choice or a function that levels off comes after it.
///
/// It gives `None` where the code would still grow too much, as for a loop that takes all of `x`.
#[doc(hidden)]
#[track_caller]
#[allow(clippy::type_complexity, reason = "an alias would be one more public name")]
pub fn sparse_jacobian<T: Float>(
    f: impl Fn(Vec<Val<T>>) -> Vec<Val<T>>,
    x: &[Val<T>],
) -> Option<Vec<Vec<(usize, Val<T>)>>> {
    sparse::columns(on_handles(x, &f).region(), &Flat::of(&x.to_vec()).handles)
}

#[track_caller]
fn on_handles<T: Float>(like: &[Val<T>], f: &dyn Fn(Vec<Val<T>>) -> Vec<Val<T>>) -> Lambda {
    Lambda::new(&vec![T::TY; like.len()], &mut |args| Flat::of(&f(rebuilt(&[like.len()], args))).handles)
}
