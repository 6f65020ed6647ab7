//! Choices, optional values and other directions to the tracer.

use std::panic::Location;
use std::rc::Rc;

use crate::scalar::{assemble, flatten, lambda, types_of};
use crate::trace::{self, Fault, Handle, Site};
use crate::{Error, ErrorKind, IntoVal, Traced, Val, lit};

/// `a` where `condition` holds and `b` elsewhere. Both are computed, so a fault in either is an error.
///
/// ```
/// # use foldwork::prelude::*;
/// let a = foldwork::device::cpu().array(&[-1f32, 2.0])?;
/// assert_eq!(a.map(|x| select(x.gt(0.0) & x.lt(5.0), x, 0.0)).to_vec()?, [0.0, 2.0]);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[track_caller]
pub fn select<V: Traced>(condition: impl IntoVal<Val<bool>>, a: impl IntoVal<V>, b: impl IntoVal<V>) -> V {
    V::selected_by(condition.into_val().handle(), a.into_val(), b.into_val())
}

/// `then()` where `condition` holds and `otherwise()` elsewhere. Only one runs, so this can guard a division, an
/// index or costly work.
///
/// ```
/// # use foldwork::prelude::*;
/// let divisors = foldwork::device::cpu().array(&[3, 0])?;
/// assert_eq!(divisors.map(|d| cond(d.ne(0), || 6 / d, || -1)).to_vec()?, [2, -1]);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[track_caller]
pub fn cond<V: Traced, A: IntoVal<V>, B: IntoVal<V>>(
    condition: impl IntoVal<Val<bool>>,
    then: impl Fn() -> A,
    otherwise: impl Fn() -> B,
) -> V {
    let condition = condition.into_val().handle();
    assemble(&trace::choose(condition, &mut |_| flatten(then().into_val()), &mut |_| flatten(otherwise().into_val())))
}

/// A traced value that may be absent, as `Option` is on the host.
#[derive(Clone, Copy, Debug)]
pub struct Maybe<V> {
    pub(crate) present: Val<bool>,
    /// Zeros where the value is absent.
    pub(crate) value: V,
}

/// `value()` where `condition` holds, and nothing elsewhere. `value` runs only where it is wanted.
#[track_caller]
pub fn maybe<V: Traced, R: IntoVal<V>>(condition: impl IntoVal<Val<bool>>, value: impl Fn() -> R) -> Maybe<V> {
    let present = condition.into_val();
    Maybe { present, value: cond(present, value, || Maybe::<V>::none().value) }
}

impl<V: Traced> Maybe<V> {
    pub(crate) fn none() -> Self {
        Self { present: lit(false), value: assemble(&trace::zeros(&types_of::<V::Host>())) }
    }

    /// Whether there is a value.
    pub fn is_some(self) -> Val<bool> {
        self.present
    }

    /// Whether there is none.
    #[track_caller]
    pub fn is_none(self) -> Val<bool> {
        !self.present
    }

    /// `f` of the value. It runs only where there is one.
    #[track_caller]
    pub fn map<W: Traced, R: IntoVal<W>>(self, f: impl Fn(V) -> R) -> Maybe<W> {
        maybe(self.present, || f(self.value))
    }

    /// The value, or `default` where there is none.
    #[track_caller]
    pub fn unwrap_or(self, default: impl IntoVal<V>) -> V {
        select(self.present, self.value, default)
    }

    /// The value. Where there is none, the read fails with an error that names this line.
    #[track_caller]
    pub fn unwrap(self) -> V {
        checked(self.present, self.value, Site { fault: Fault::Empty, caller: Location::caller() })
    }
}

#[track_caller]
fn checked<V: Traced>(ok: Val<bool>, value: V, site: Site) -> V {
    #[track_caller]
    fn columns(ok: Handle, mut columns: Vec<Handle>, site: Site) -> Vec<Handle> {
        for column in &mut columns {
            *column = trace::check_at(ok, *column, site);
        }
        columns
    }
    assemble(&columns(ok.handle(), flatten(value), site))
}

/// `value`. Where it is needed and `ok` does not hold, the read fails with [`ErrorKind::InvalidArgument`], `cause` and
/// this line.
#[track_caller]
pub fn ensure<V: Traced>(ok: Val<bool>, value: V, cause: &'static str) -> V {
    ensure_for(Location::caller(), ok, value, cause)
}

/// [`ensure`] on behalf of the line `caller`. An algorithm needs it inside its own closures, which `#[track_caller]` does
/// not reach.
#[doc(hidden)]
#[track_caller]
pub fn ensure_for<V: Traced>(caller: &'static Location<'static>, ok: Val<bool>, value: V, cause: &'static str) -> V {
    checked(ok, value, Site { fault: Fault::Invalid(cause), caller })
}

/// Lets the operations traced inside `body` be contracted and use the hardware's approximations.
///
/// This is the one exception to the same bits everywhere. It marks operations and opens no scope, so values pass in
/// and out freely. The approximate `f32` sine and cosine of a GPU are good for small angles only, and any
/// approximate reciprocal square root may take a subnormal number for zero.
///
/// It may also stand around whole array operations. A [`matmul`](crate::Array::matmul) there may go to cuBLAS.
///
/// It holds for the calling thread. So call it inside your own rayon jobs, not around them: a thread that waits for
/// those may run anybody's.
pub fn fast_math<R>(body: impl FnOnce() -> R) -> R {
    trace::with_fast(true, body)
}

/// Traces `f` now, once, and returns a function that repeats what it did.
///
/// An algorithm that calls its user's closure many times uses this, so that the closure's host code runs once and
/// the calls share their parameters.
#[track_caller]
pub fn trace_once<A: Traced, V: Traced, R: IntoVal<V>>(f: impl Fn(A) -> R) -> Rc<dyn Fn(A) -> V> {
    let lambda = lambda(f);
    Rc::new(move |args| assemble(&lambda.call(&flatten(args))))
}

/// Makes every read of the array being built fail with [`ErrorKind::InvalidArgument`], `cause` and the line that
/// builds it. An algorithm that runs inside closures reports bad options this way.
#[track_caller]
pub fn invalid_argument(cause: impl std::fmt::Display) {
    trace::refuse(Error::new(ErrorKind::InvalidArgument, cause));
}

/// Runs one of two arms for its effects.
pub fn either(cond: Val<bool>, then: impl FnOnce(), otherwise: impl FnOnce()) {
    fn arm(body: impl FnOnce()) -> impl FnOnce() -> Vec<Handle> {
        || {
            body();
            Vec::new()
        }
    }
    trace::branch(cond.handle(), arm(then), arm(otherwise));
}

/// Runs `then` for its effects, if `cond` holds.
pub fn when(cond: Val<bool>, then: impl FnOnce()) {
    either(cond, then, || ());
}
