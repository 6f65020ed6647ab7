//! The right side of an operator on an array, and how it stretches to the left one's shape.

use super::{Array, zip};
use crate::{Element, Error, ErrorKind, Scalar, Val, val};

/// The other side of an operator on an `Array<T, R>`: a host number, or an array that stretches to its shape.
///
/// The right operand is repeated over leading axes that it lacks, and along its axes of length 1. The left one never stretches, so the
/// result has its shape, and a column beside a row is an error instead of a table. The right operand does not tell the compiler
/// the left one's rank, so name that rank where nothing else does.
///
/// ```
/// let x = foldwork::device::cpu().array(&[1.0, 3.0, 5.0, 15.0])?.reshape([2, 2]);
/// assert_eq!((&x - x.mean_axis(0)).to_vec()?, [-2.0, -6.0, 2.0, 6.0]);
/// assert_eq!((&x / x.sum_axis(1).reshape([2, 1])).to_vec()?, [0.25, 0.75, 0.25, 0.75]);
/// # Ok::<(), foldwork::Error>(())
/// ```
///
/// Generic code takes one as the operators do:
///
/// ```
/// # use foldwork::{args::Operand, prelude::*};
/// fn excess(x: &Array<i32>, limit: impl Operand<i32, 1>) -> Array<i32> {
///     (x - limit).maximum(0)
/// }
/// let dev = foldwork::device::cpu();
/// let x = dev.array(&[1, 5])?;
/// assert_eq!((excess(&x, 2).to_vec()?, excess(&x, dev.array(&[0, 9])?).to_vec()?), (vec![0, 3], vec![1, 0]));
/// # Ok::<(), foldwork::Error>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be combined with an `Array<{T}, {R}>`",
    note = "use a `{T}`, or an array of `{T}` with at most {R} axes; see `cast`",
    note = "only the right operand stretches: put the array with more axes on the left, or `broadcast` the left one"
)]
pub trait Operand<T: Scalar, const R: usize> {
    #[doc(hidden)]
    #[track_caller]
    fn stretched<U: Element>(self, like: &Array<U, R>) -> Array<T, R>;

    #[doc(hidden)]
    #[track_caller]
    fn combine<U: Scalar>(self, array: &Array<T, R>, op: fn(Val<T>, Val<T>) -> Val<U>) -> Array<U, R>
    where
        Self: Sized,
    {
        zip(array, self.stretched(array)).map_for_caller(|_, (x, y)| op(x, y))
    }
}

/// Why a `right` shape does not stretch to a `left` one, which has at least as many axes, if it does not.
fn misfit(left: &[usize], right: &[usize]) -> Option<Error> {
    let clashes = || left.iter().rev().zip(right.iter().rev()).filter(|&(left, &right)| *left != right && right != 1);
    clashes().next()?;
    let remedy = match clashes().all(|(&left, _)| left == 1) {
        true => "; only the right operand stretches, so put the larger array on the left, or `broadcast` the left one",
        false if right.len() < left.len() => {
            "; the last axes must match, so `reshape` the right one to have axes of length 1"
        }
        false => "",
    };
    let cause = format!("arrays of shapes {left:?} and {right:?} cannot be combined element by element{remedy}");
    Some(Error::new(ErrorKind::ShapeMismatch, cause))
}

impl<T: Scalar, const N: usize> Array<T, N> {
    #[track_caller]
    fn stretched_like<U: Element, const R: usize>(&self, like: &Array<U, R>) -> Array<T, R> {
        let (own, shape) = (self.shape(), like.shape());
        if own[..] == shape[..] {
            return self.reshape(shape);
        }
        match misfit(&shape, &own) {
            Some(error) => like.refused(shape, self.first_mistake(error)),
            None => self.broadcast(shape),
        }
    }
}

impl<T: Scalar, const R: usize> Operand<T, R> for T {
    fn stretched<U: Element>(self, like: &Array<U, R>) -> Array<T, R> {
        like.device().full(like.shape(), self)
    }

    fn combine<U: Scalar>(self, array: &Array<T, R>, op: fn(Val<T>, Val<T>) -> Val<U>) -> Array<U, R> {
        array.map_for_caller(|_, x| op(x, val(self)))
    }
}

/// Makes an array and a reference to it operands, given the generic parameters, the two ranks and any further method.
macro_rules! operands {
    (@one [$($generics:tt)*] $R:tt $Operand:ty { $($method:item)? }) => {
        impl<T: Scalar, $($generics)*> Operand<T, $R> for $Operand {
            fn stretched<U: Element>(self, like: &Array<U, $R>) -> Array<T, $R> {
                self.stretched_like(like)
            }

            $($method)?
        }
    };
    ($generics:tt $N:tt $R:tt $($method:item)?) => {
        operands!(@one $generics $R Array<T, $N> { $($method)? });
        operands!(@one $generics $R &Array<T, $N> { $($method)? });
    };
}

operands!([const R: usize] R R);

/// Makes each of the ranks an operand of those that follow it. An array without axes is read where it is used.
macro_rules! lower_ranks {
    () => {};
    (0 $($R:tt)*) => {
        $(operands!([] 0 $R fn combine<U: Scalar>(self, array: &Array<T, $R>, op: fn(Val<T>, Val<T>) -> Val<U>) -> Array<U, $R> {
            array.map_for_caller(|_, x| op(x, self.val()))
        });)*
        lower_ranks!($($R)*);
    };
    ($N:tt $($R:tt)*) => {
        $(operands!([] $N $R);)*
        lower_ranks!($($R)*);
    };
}

lower_ranks!(0 1 2 3 4 5 6 7 8);

/// Implements operators with an array, or a reference to one, on the left. Its elements have the trait `$Bound`.
macro_rules! array_operators {
    ($Bound:ident: $($Op:ident $method:ident),*) => {$(
        array_operators!(@one $Bound $Op $method);
        array_operators!(@one $Bound $Op $method &);
    )*};
    (@one $Bound:ident $Op:ident $method:ident $($by:tt)?) => {
        impl<T: $Bound, O: Operand<T, R>, const R: usize> $Op<O> for $($by)? Array<T, R> {
            type Output = Array<T, R>;

            #[track_caller]
            fn $method(self, other: O) -> Array<T, R> {
                other.combine(self.as_ref(), $Op::$method)
            }
        }
    };
}

pub(super) use array_operators;
