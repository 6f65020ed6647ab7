//! Numerical algorithms, composed from Foldwork's public primitives. Programs import the `foldwork` crate.

#![forbid(unsafe_code)]
#![warn(missing_debug_implementations)]

// `#[derive(Element)]` expands to paths under `foldwork`.
extern crate foldwork_core as foldwork;

mod compiled;
pub mod fft;
pub mod fit;
mod floats;
pub mod interpolate;
pub mod ising;
pub mod linalg;
mod lu;
pub mod monte_carlo;
pub mod ode;
pub mod particles;
pub mod quadrature;
pub mod random;
pub mod roots;
pub mod sde;
pub mod sparse;
pub mod special;
pub mod stencil;
mod units;

use std::panic::Location;
use std::path::Path;

use foldwork::extend::invalid_argument;
use foldwork::{Array, Element, Error};

/// An array whose reads fail with this `mistake`.
#[track_caller]
fn refused<A: Element, B: Element + Default, const R: usize>(x: &Array<A, R>, mistake: &str) -> Array<B, R> {
    x.map::<B::Val, _>(|_| {
        invalid_argument(mistake);
        B::default()
    })
}

/// `error`, blaming `caller` unless it names a line of the user's already, such as one in their closure.
///
/// `#[track_caller]` does not reach into the closures of an iteration, so their errors name a line of this crate.
fn blamed(error: Error, caller: &'static Location<'static>) -> Error {
    let folder = Path::new(file!()).parent().expect("a source file is in a folder");
    let is_ours = error.location().is_none_or(|at| Path::new(at.file()).starts_with(folder));
    if is_ours { error.blaming(caller) } else { error }
}
