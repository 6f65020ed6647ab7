//! Numerical algorithms, composed from Foldwork's public primitives. Programs import the `foldwork` crate.

#![forbid(unsafe_code)]

// `#[derive(Element)]` expands to paths under `foldwork`.
extern crate foldwork_core as foldwork;

mod floats;
mod lu;
pub mod ode;
pub mod roots;
pub mod stencil;
