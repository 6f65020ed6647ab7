//! Transforms of real lines. One of even length is a complex one of half that length, with its samples in pairs.

use foldwork::{Array, ComplexVal, Float, Val, lit, select, zip3};

use super::lines::{Lines, backward, forward};
use super::roots::{product, quarter_turn, root};
use crate::floats::constant;

/// `f` of each position of these `lines`, of the number there, and of the one as far from the other end.
#[track_caller]
fn with_mirror_images<T: Float>(
    lines: &Lines<T>,
    len: usize,
    f: impl Fn(Val<usize>, [ComplexVal<T>; 2]) -> ComplexVal<T>,
) -> Lines<T> {
    let [outer, _, inner] = lines.shape();
    let (own, mirrored) = (lines.slice((.., ..len, ..)), lines.reverse(1).slice((.., ..len, ..)));
    zip3(lines.device().indices([outer, len, inner]), own, mirrored)
        .map(|([_, k, _], own, mirrored)| f(k, [own, mirrored]))
}

/// The frequencies from 0 to half the length, which must not be zero.
#[track_caller]
pub fn to_spectrum<T: Float>(x: &Array<T, 3>) -> Lines<T> {
    let (n, half) = (x.shape()[1], x.shape()[1] / 2);
    if n % 2 == 1 {
        return forward(&x.map(|re| ComplexVal::new(re, constant::<T>(0.0)))).slice((.., ..=half, ..));
    }
    let packed = forward(&x.chunks_axis(1).map(|[even, odd]| ComplexVal::new(even, odd)));
    with_mirror_images(&packed.concatenate(1, packed.slice((.., ..1, ..))), half + 1, |k, [own, mirrored]| {
        (own + mirrored.conj() + product(quarter_turn(own - mirrored.conj()), root(k, n))) * constant::<T>(0.5)
    })
}

/// The inverse for lines of length `n`, scaled as that of [`backward`].
#[track_caller]
pub fn from_spectrum<T: Float>(spectrum: &Lines<T>, n: usize) -> Array<T, 3> {
    // A frequency that is its own mirror image is real.
    let sound = |k: Val<usize>, z: ComplexVal<T>| {
        ComplexVal::new(z.re, select::<Val<T>>(k.eq(lit(0)) | (k + k).eq(n), constant::<T>(0.0), z.im))
    };
    if n % 2 == 1 {
        let own = with_mirror_images(spectrum, n / 2 + 1, |k, [own, _]| sound(k, own));
        return backward(&own.concatenate(1, own.slice((.., 1.., ..)).reverse(1).map(|z| z.conj()))).map(|z| z.re);
    }
    let packed = with_mirror_images(spectrum, n / 2, |k, [own, mirrored]| {
        let [own, mirrored] = [sound(k, own), sound(n / 2 - k, mirrored)].map(|z| z * constant::<T>(0.5));
        own + mirrored.conj() - product(quarter_turn(own - mirrored.conj()), root::<T>(k, n).conj())
    });
    backward(&packed).map(|z| [z.re, z.im]).flatten_axis(1)
}
