//! The arrays that an optimiser moves, as one vector within a box.

use foldwork::{Array, Error, Float, Result, Val, lit, select, zip, zip4};

use crate::floats::constant;

/// An array of `T`, or a tuple or a list of such arrays, of any ranks.
///
/// ```
/// # use foldwork::{fit::{Lbfgs, Parameters}, prelude::*};
/// fn best<X: Parameters<f64>>(loss: impl Fn(&X) -> Array<f64, 0>, start: X) -> foldwork::Result<X> {
///     Ok(Lbfgs::new().minimise(loss, &start)?.x)
/// }
/// let dev = foldwork::device::best()?;
/// let start = (dev.full([2, 2], 0.0), dev.full([], 0.0));
/// let (weights, bias) = best(|(w, b)| (w - 1.0).powi(2).sum() + (b + 2.0).powi(2), start)?;
/// assert!((weights - 1.0).norm().get()? < 1e-7 && (bias.get()? + 2.0).abs() < 1e-7);
/// # Ok::<(), foldwork::Error>(())
/// ```
#[diagnostic::on_unimplemented(message = "`{Self}` is not an `Array` of `{T}`, or a tuple or a list of them")]
pub trait Parameters<T: Float>: Sized {
    #[doc(hidden)]
    fn each_array(&self, visit: &mut dyn FnMut(Array<T>, &[usize]));

    /// Arrays of the same shapes, whose elements `next` gives for each length in turn.
    #[doc(hidden)]
    fn refilled(&self, next: &mut dyn FnMut(usize) -> Array<T>) -> Self;
}

impl<T: Float, const R: usize> Parameters<T> for Array<T, R> {
    fn each_array(&self, visit: &mut dyn FnMut(Array<T>, &[usize])) {
        visit(self.reshape(self.len()), &self.shape());
    }

    fn refilled(&self, next: &mut dyn FnMut(usize) -> Array<T>) -> Self {
        next(self.len()).reshape(self.shape())
    }
}

impl<T: Float, X: Parameters<T>> Parameters<T> for Vec<X> {
    fn each_array(&self, visit: &mut dyn FnMut(Array<T>, &[usize])) {
        self.iter().for_each(|part| part.each_array(visit));
    }

    fn refilled(&self, next: &mut dyn FnMut(usize) -> Array<T>) -> Self {
        self.iter().map(|part| part.refilled(next)).collect()
    }
}

impl<T: Float, X: Parameters<T>, const N: usize> Parameters<T> for [X; N] {
    fn each_array(&self, visit: &mut dyn FnMut(Array<T>, &[usize])) {
        self.iter().for_each(|part| part.each_array(visit));
    }

    fn refilled(&self, next: &mut dyn FnMut(usize) -> Array<T>) -> Self {
        self.each_ref().map(|part| part.refilled(next))
    }
}

macro_rules! tuples {
    ($(($($X:ident $k:tt),*))*) => {$(
        impl<T: Float, $($X: Parameters<T>),*> Parameters<T> for ($($X,)*) {
            fn each_array(&self, visit: &mut dyn FnMut(Array<T>, &[usize])) {
                $(self.$k.each_array(visit);)*
            }

            fn refilled(&self, next: &mut dyn FnMut(usize) -> Array<T>) -> Self {
                ($(self.$k.refilled(next),)*)
            }
        }
    )*};
}

tuples!((A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4) (A 0, B 1, C 2, D 3, E 4, F 5));

/// Some arrays one after another, if there are any, and their shapes.
#[derive(Clone, Debug)]
pub(super) struct Joined<T>(Option<Array<T>>, Vec<Vec<usize>>);

impl<T: Float> Joined<T> {
    pub fn new(arrays: &impl Parameters<T>) -> Self {
        let (mut all, mut shapes) = (None::<Array<T>>, Vec::new());
        arrays.each_array(&mut |array, shape| {
            all = Some(all.take().map_or(array.clone(), |all| all.concatenate(0, array)));
            shapes.push(shape.to_vec());
        });
        Self(all, shapes)
    }
}

/// The vector `x` cut into arrays `like` these.
pub(super) fn split<T: Float, X: Parameters<T>>(like: &X, x: &Array<T>) -> X {
    let mut end = 0;
    like.refilled(&mut |len| {
        end += len;
        x.slice(end - len..end)
    })
}

/// The least and the greatest that each number may be.
pub(super) struct Bounds<T>(Option<[Array<T>; 2]>);

impl<T: Float> Bounds<T> {
    /// Checks `bounds`, and gives the nearest point to `start` that is within them.
    #[track_caller]
    pub fn checked(start: Joined<T>, bounds: &Option<[Joined<T>; 2]>) -> Result<(Self, Array<T>)> {
        let Joined(Some(start), shapes) = start else {
            return Err(Error::invalid_argument("there are no arrays to fit"));
        };
        let Some([Joined(Some(lower), below), Joined(Some(upper), above)]) = bounds else {
            return match bounds {
                None => Ok((Self(None), start.eval()?)),
                Some(_) => Err(Error::invalid_argument("the bounds have no arrays")),
            };
        };
        if let Some(own) = [below, above].into_iter().find(|&own| *own != shapes) {
            return Err(Error::invalid_argument(format!(
                "the start has the shapes {shapes:?}, but a bound has {own:?}"
            )));
        }
        if !zip(lower, upper).map(|(lower, upper)| lower.le(upper)).all().get()? {
            return Err(Error::invalid_argument("a lower bound is above its upper bound, or one of them is NaN"));
        }
        let bounds = Self(Some(foldwork::eval([lower, upper])?));
        let start = bounds.projected(start).eval()?;
        Ok((bounds, start))
    }

    /// The nearest point within them. NaN stays.
    pub fn projected(&self, x: Array<T>) -> Array<T> {
        let Some([lower, upper]) = &self.0 else { return x };
        zip(x, zip(lower, upper)).map(|(x, (lower, upper))| x.maximum(lower).minimum(upper))
    }

    /// `vector`, with zero wherever `x` is at a bound that its `slopes` press it against.
    pub fn where_free(&self, x: &Array<T>, slopes: &Array<T>, vector: &Array<T>) -> Array<T> {
        let Some([lower, upper]) = &self.0 else { return vector.clone() };
        zip4(x, slopes, vector, zip(lower, upper)).map(|(x, slope, own, (lower, upper))| {
            let zero = constant::<T>(0.0);
            select::<Val<T>>(x.le(lower) & slope.gt(zero) | x.ge(upper) & slope.lt(zero), zero, own)
        })
    }

    /// The greatest of the `slopes` at `x` that no bound holds back. It is NaN if one of them is.
    pub fn steepest(&self, x: &Array<T>, slopes: &Array<T>) -> Array<T, 0> {
        let sizes = self.where_free(x, slopes, slopes).abs();
        let is_sound = sizes.map(|size| size.eq(size)).all();
        let greatest = sizes.fold(T::of(0.0), foldwork::max);
        zip(is_sound, greatest).map(|(is_sound, size)| select::<Val<T>>(is_sound, size, lit(T::of(f64::NAN))))
    }
}
