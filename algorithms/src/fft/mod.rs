//! Discrete Fourier transforms of any length, along any run of axes. The other axes are a batch.
//!
//! The conventions are NumPy's: the forward transform has `exp(-2πi jk/n)`, and the inverse divides by `n`.
//!
//! ```
//! # use foldwork::{fft::{irfft, rfft}, prelude::*};
//! let rows = foldwork::device::best()?.array(&[1.0f32, 0.0, -1.0, 0.0, 1.0, 1.0, 1.0, 1.0])?.reshape([2, 4]);
//! let spectra = rfft(&rows, 1..);
//! assert_eq!(spectra.map(|z| z.norm()).to_vec()?, [0.0, 2.0, 0.0, 4.0, 0.0, 0.0]);
//! assert_eq!(irfft(&spectra, 1.., 4).to_vec()?, rows.to_vec()?);
//! # Ok::<(), foldwork::Error>(())
//! ```
//!
//! **Cost.** An axis takes a pass for each factor of up to 32 in its length, or up to 16 in `f64`. A GPU runs two of them
//! in one kernel, or all those of a row of up to about 4,096. The CPU runs all those of a row of up to 128 KiB in its cache. The
//! maps before the first pass and after the last fuse with them.
//! A length with a prime factor beyond 13 takes three transforms of two to four times that length. Tracing a transform can
//! take as long as a GPU needs to run it, so [`prepare`](Array::prepare) one that is repeated.

mod butterfly;
mod lines;
mod real;
mod roots;

use std::ops::{Bound, Range, RangeBounds};

use foldwork::{Array, Complex, Element, Float};

use crate::refused;

/// The lines of `x` along `axis`.
#[track_caller]
fn lines_of<A: Element, const R: usize>(x: &Array<A, R>, axis: usize) -> Array<A, 3> {
    let shape = x.shape();
    let count = |axes: &[usize]| axes.iter().fold(1usize, |count, &len| count.wrapping_mul(len));
    x.reshape([count(&shape[..axis]), shape[axis], count(&shape[axis + 1..])])
}

/// The inverse of [`lines_of`] an array of this `shape`, for `lines` that may have another length.
#[track_caller]
fn from_lines<A: Element, const R: usize>(lines: &Array<A, 3>, mut shape: [usize; R], axis: usize) -> Array<A, R> {
    shape[axis] = lines.shape()[1];
    lines.reshape(shape)
}

#[derive(Clone, Copy)]
enum Direction {
    Forward,
    Backward,
}

/// The work is built in plain loops and calls, here and below, since the caller's line does not reach into closures.
#[track_caller]
fn each_axis<T: Float, const R: usize>(
    x: &Array<Complex<T>, R>,
    axes: Range<usize>,
    direction: Direction,
) -> Array<Complex<T>, R> {
    let mut x = x.clone();
    for axis in axes.rev() {
        let lines = match direction {
            Direction::Forward => lines::forward(&lines_of(&x, axis)),
            Direction::Backward => lines::backward(&lines_of(&x, axis)),
        };
        x = from_lines(&lines, x.shape(), axis);
    }
    x
}

/// `axes` as a range, or what is wrong with it.
fn resolved<const R: usize>(axes: impl RangeBounds<usize>, shape: [usize; R]) -> Result<Range<usize>, String> {
    let start = match axes.start_bound() {
        Bound::Included(&first) => first,
        Bound::Excluded(before) => before.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match axes.end_bound() {
        Bound::Included(last) => last.saturating_add(1),
        Bound::Excluded(&end) => end,
        Bound::Unbounded => R,
    };
    match shape.get(start..end) {
        None | Some([]) => {
            Err(format!("a transform needs some of the axes of the shape {shape:?}, not {start}..{end}"))
        }
        Some(lens) if lens.iter().all(|len| (1..1 << 31).contains(len)) => Ok(start..end),
        Some(lens) => {
            Err(format!("the axes of a transform have the lengths {lens:?}, but each must be from 1 to 2^31 - 1"))
        }
    }
}

/// What is left of the division by `lens` after [`lines::backward`] along each, if anything.
fn remaining_factor<T: Float>(lens: &[usize]) -> Option<T> {
    let share: f64 = lens.iter().map(|&len| len as f64 / len.next_power_of_two() as f64).product();
    (share != 1.0).then(|| T::of(share.recip()))
}

/// The transform along `axes`: `..` for all of them, or `1..` for a batch along the first.
#[track_caller]
pub fn fft<T: Float, const R: usize>(x: &Array<Complex<T>, R>, axes: impl RangeBounds<usize>) -> Array<Complex<T>, R> {
    match resolved(axes, x.shape()) {
        Ok(axes) => each_axis(x, axes, Direction::Forward),
        Err(mistake) => refused(x, &mistake),
    }
}

/// The inverse of [`fft`].
#[track_caller]
pub fn ifft<T: Float, const R: usize>(x: &Array<Complex<T>, R>, axes: impl RangeBounds<usize>) -> Array<Complex<T>, R> {
    match resolved(axes, x.shape()) {
        Ok(axes) => {
            let inverse = each_axis(x, axes.clone(), Direction::Backward);
            let Some(factor) = remaining_factor::<T>(&x.shape()[axes]) else { return inverse };
            inverse.map(|z| z * foldwork::val(factor))
        }
        Err(mistake) => refused(x, &mistake),
    }
}

/// The transform of real numbers. The last of `axes`, of length `n`, keeps only the frequencies from 0 to `n / 2`, since
/// the others are their conjugates.
#[track_caller]
pub fn rfft<T: Float, const R: usize>(x: &Array<T, R>, axes: impl RangeBounds<usize>) -> Array<Complex<T>, R> {
    match resolved(axes, x.shape()) {
        Ok(Range { start, end }) => {
            let spectra = from_lines(&real::to_spectrum(&lines_of(x, end - 1)), x.shape(), end - 1);
            each_axis(&spectra, start..end - 1, Direction::Forward)
        }
        Err(mistake) => refused(x, &mistake),
    }
}

/// The inverse of [`rfft`], where the last of `axes` had the length `len`.
#[track_caller]
pub fn irfft<T: Float, const R: usize>(
    x: &Array<Complex<T>, R>,
    axes: impl RangeBounds<usize>,
    len: usize,
) -> Array<T, R> {
    let mut shape = x.shape();
    match resolved(axes, shape) {
        Ok(Range { start, end }) if len > 0 && shape[end - 1] == len / 2 + 1 => {
            shape[end - 1] = len;
            let spectra = lines_of(&each_axis(x, start..end - 1, Direction::Backward), end - 1);
            let inverse = from_lines(&real::from_spectrum(&spectra, len), shape, end - 1);
            let Some(factor) = remaining_factor::<T>(&shape[start..end]) else { return inverse };
            inverse.map(|x| x * factor)
        }
        Ok(axes) => refused(x, &format!("{} frequencies are not those of {len} real numbers", shape[axes.end - 1])),
        Err(mistake) => refused(x, &mistake),
    }
}
