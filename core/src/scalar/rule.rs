//! Functions with a derivative rule of their own.

use std::panic::Location;
use std::rc::Rc;

use crate::ir::{Binary, Ty};
use crate::scalar::{assemble, flatten};
use crate::trace::{self, Body, Handle, Rule, RuleFn};
use crate::{Float, IntoVal, Traced, Val, lit};

/// Inside a closure, `f(x)`, with `rule` for its derivative: `rule(x, dx)` gives the value and its tangent, as
/// [`jvp`](crate::jvp) would.
///
/// Where a derivative is taken, `rule` runs instead of `f`, so it may give another value too. Elsewhere it is not even
/// traced. A higher derivative differentiates `rule`, which may therefore call the function again.
///
/// Pass every [`Val`] as part of `x`. A derivative by one that `f` captures is an error at the read, and `rule` runs
/// after the closure around it has returned.
///
/// ```
/// # use foldwork::{extend::custom_jvp, prelude::*};
/// /// Rounds, but lets the slope pass straight through.
/// fn quantise(x: Val<f64>) -> Val<f64> {
///     custom_jvp(|x: Val<f64>| x.round(), |x, dx| (quantise(x), dx), x)
/// }
/// let both = foldwork::device::cpu().full([], 2.7).map(|x| jvp(|x| quantise(x) * x, x, 1.0));
/// assert_eq!(both.get()?, (3.0 * 2.7, 5.7));
/// # Ok::<(), foldwork::Error>(())
/// ```
#[track_caller]
pub fn custom_jvp<X: Traced, Y: Traced>(
    f: impl Fn(X) -> Y,
    rule: impl Fn(X, X) -> (Y, Y) + 'static,
    x: impl IntoVal<X>,
) -> Y {
    let rule = move |x: &[Handle], dx: &[Handle]| {
        let (y, dy) = rule(assemble(x), assemble(dx));
        (flatten(y), flatten(dy))
    };
    assemble(&with_rule(&flatten(x.into_val()), &mut |x| flatten(f(assemble(x))), Rc::new(rule)))
}

#[track_caller]
pub(crate) fn with_rule(args: &[Handle], body: &mut Body, apply: Rc<RuleFn>) -> Vec<Handle> {
    // What literals alone give stays a literal.
    if args.iter().all(|arg| arg.literal().is_some()) {
        return body(args);
    }
    let rule = Rule { apply, caller: Location::caller() };
    let number = trace::within([], |trace| {
        trace.rules.push(rule);
        trace.rules.len() as u32 - 1
    });
    trace::custom(number, args, body)
}

/// Inside a closure, `value` with the derivatives of `model`, which is computed only where they are taken.
///
/// ```
/// # use foldwork::{extend::with_slope_of, prelude::*};
/// let rounded_square = |x: Val<f64>| with_slope_of((x * x).round(), x * x);
/// assert_eq!(foldwork::device::cpu().full([], 1.5).map(|x| jvp(rounded_square, x, 1.0)).get()?, (2.0, 3.0));
/// # Ok::<(), foldwork::Error>(())
/// ```
#[track_caller]
pub fn with_slope_of<V: Traced>(value: V, model: V) -> V {
    assemble(&sloped_like(&flatten(value), &flatten(model)))
}

#[track_caller]
pub(crate) fn sloped_like(value: &[Handle], model: &[Handle]) -> Vec<Handle> {
    let width = value.len();
    let rule = move |both: &[Handle], slopes: &[Handle]| {
        (sloped_like(&both[..width], &both[width..]), slopes[width..].to_vec())
    };
    with_rule(&[value, model].concat(), &mut |both| both[..width].to_vec(), Rc::new(rule))
}

/// Inside the rule of a [`custom_jvp`], the size of the direction in which the derivative is being taken: the greatest
/// `|dx| / max(|x|, 1)` over the components of its point. Elsewhere it is zero.
///
/// A rule that controls the error of a tangent scales its tolerance by this, so that it need not know the units.
#[doc(hidden)]
#[track_caller]
pub fn direction_size<T: Float>() -> Val<T> {
    Val::from_handle(greatest_size(T::TY))
}

#[track_caller]
fn greatest_size(ty: Ty) -> Handle {
    fn size<S: Float>(seed: [Handle; 2]) -> Handle {
        let [x, dx] = seed.map(Val::<S>::from_handle);
        (dx.abs() / x.abs().max(lit(S::of(1.0)))).handle()
    }
    let seeds = trace::within([], |trace| trace.seeds.clone());
    let sizes = seeds.iter().flat_map(|seeds| seeds.iter());
    let sizes = sizes.map(|&seed| if seed[0].ty() == Ty::F32 { size::<f32>(seed) } else { size::<f64>(seed) });
    sizes.fold(trace::constant(ty, 0), |greatest, size| greatest.binary(Binary::Max, size.cast(ty)))
}
