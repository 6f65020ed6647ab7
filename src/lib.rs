//! Typed parallel primitives over ordinary closures, fused and run on the CPU, CUDA or OpenCL, with the same bits on each.
//!
//! ```
//! use foldwork::prelude::*;
//!
//! let dev = foldwork::device::best()?;
//! let (a, b) = (dev.array(&[1f32, 2.0, 3.0])?, dev.array(&[4f32, 5.0, 6.0])?);
//! let dot = zip(&a, &b).map(|(x, y)| x * y).fold(0.0, add); // nothing has run yet
//! assert_eq!(dot.get()?, 32.0); // one kernel
//! # Ok::<(), foldwork::Error>(())
//! ```
//!
//! | For | See |
//! |---|---|
//! | Choosing a device, and making arrays on it | [`device`], [`Device`] |
//! | The parallel primitives | [`Array`]: [`map`](Array::map), [`zip`], [`fold`](Array::fold), [`scan`](Array::scan), [`sliding_map`](Array::sliding_map) |
//! | Numbers, branches and loops inside a closure | [`Val`], [`select`], [`cond`], [`Seq`], [`unfold`], [`hylo`] |
//! | Time loops | [`evolve`], [`evolve_until`], [`evolve_recording`] |
//! | Your own element types | [`Element`](trait@Element) |
//! | Derivatives, and fitting with them | [`value_and_grad`], [`gradient`], [`derivative`], [`fit`] |
//! | Solvers | [`ode`], [`roots`], [`sde`], [`sparse`] |
//! | More than fits on one device | [`Chunked`], [`Split`] |
//! | Other libraries, and kernels written by hand | [`interop`], [`custom`] |
//!
//! The manual is the folder `docs` of the source; start with its guide. Items that this reference hides are no part of
//! the interface, and may change in any release.

#![deny(unsafe_code)]
#![warn(missing_debug_implementations)]

#[allow(unsafe_code, reason = "a kernel written by hand cannot be checked")]
pub mod custom;
pub mod device;
#[allow(unsafe_code, reason = "it takes raw handles")]
pub mod interop;
#[cfg(feature = "mpi")]
pub mod mpi;
#[cfg(feature = "testing")]
pub mod testing;

pub use foldwork_algorithms::{
    fft, fit, interpolate, ising, linalg, monte_carlo, ode, particles, quadrature, random, roots, sde, sparse, special,
    stencil,
};
#[doc(hidden)]
pub use foldwork_core::__derive;
pub use foldwork_core::{
    Array, Bitwise, Boundary, Chunked, Complex, ComplexVal, Components, Device, DeviceKind, Element, Error, ErrorKind,
    Float, Group, Integer, IntoVal, LocalArray, Maybe, Number, Prepared, Profile, ProfileRow, Real, Result, Scalar,
    Seq, Signed, Slice, Split, Stats, Streams, Traced, Val, add, args, assume_associative, cond, derivative, ensure,
    eval, eval_with_progress, every, evolve, evolve_recording, evolve_until, extend, fast_math, gradient, hylo,
    iterate, iterate_until, jacobian, jvp, list, lit, max, maybe, min, mul, pullback, pushforward, select, stack,
    store, unfold, val, value_and_grad, value_and_grad_aux, zip, zip3, zip4, zip5, zip6,
};

/// What most programs need: `use foldwork::prelude::*;`
pub mod prelude {
    pub use crate::ode::{Crossing, Ensemble, Method, Solver, Status, Times};
    pub use crate::random::Rng;
    pub use crate::roots::{Newton, RootStatus, newton};
    pub use crate::{
        Array, Boundary, Complex, ComplexVal, Device, Element, LocalArray, Maybe, Real, Seq, Val, add,
        assume_associative, cond, derivative, eval, every, evolve, evolve_recording, evolve_until, fast_math, gradient,
        hylo, iterate, iterate_until, jacobian, jvp, lit, max, maybe, min, mul, select, stack, store, unfold, val,
        value_and_grad, zip, zip3, zip4, zip5, zip6,
    };
}

/// The manual's programs run as tests.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/guide.md")]
#[doc = include_str!("../docs/primitives.md")]
#[doc = include_str!("../docs/odes.md")]
#[doc = include_str!("../docs/derivatives.md")]
#[doc = include_str!("../docs/toolbox.md")]
#[cfg_attr(feature = "sprs", doc = include_str!("../docs/sparse.md"))]
#[doc = include_str!("../docs/devices.md")]
#[doc = include_str!("../docs/scaling.md")]
#[doc = include_str!("../docs/interop.md")]
#[doc = include_str!("../docs/performance.md")]
#[doc = include_str!("../docs/testing.md")]
#[doc = include_str!("../docs/architecture.md")]
mod manual {}
