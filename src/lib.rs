#![doc = include_str!("../README.md")]
#![deny(unsafe_code)]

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
    fft, interpolate, ising, monte_carlo, ode, particles, random, roots, sde, sparse, stencil,
};
#[doc(hidden)]
pub use foldwork_core::__derive;
pub use foldwork_core::{
    Array, Arrays, Bitwise, Boundaries, Boundary, Chunked, Complex, ComplexVal, Components, Device, DeviceKind,
    Element, Error, ErrorKind, Float, Group, Index, Integer, IntoVal, LocalArray, Maybe, Number, OneLessAxis,
    OneMoreAxis, Operand, Prepared, Profile, ProfileRow, Real, Result, Row, RowEnd, RowEndVal, Scalar, Seq, Shape,
    ShiftCount, Signed, Slice, Slices, Split, Stats, Streams, Traced, Val, add, assume_associative, cond, derivative,
    ensure, eval, every, fast_math, hylo, invalid_argument, iterate, iterate_until, jacobian, jvp, lit, max, maybe,
    min, mul, select, trace_once, unfold, val, zip, zip3, zip4, zip5, zip6,
};

/// What most programs need: `use foldwork::prelude::*;`
pub mod prelude {
    pub use crate::ode::{Crossing, Ensemble, Method, Solver, Status, Times};
    pub use crate::random::Rng;
    pub use crate::roots::{Newton, RootStatus, newton};
    pub use crate::{
        Array, Boundary, Complex, ComplexVal, Device, Element, LocalArray, Maybe, Real, Seq, Val, add,
        assume_associative, cond, derivative, eval, every, fast_math, hylo, iterate, iterate_until, jacobian, jvp, lit,
        max, maybe, min, mul, select, unfold, val, zip, zip3, zip4, zip5, zip6,
    };
}

/// The manual's programs run as tests.
#[cfg(doctest)]
#[doc = include_str!("../docs/guide.md")]
#[doc = include_str!("../docs/primitives.md")]
#[doc = include_str!("../docs/odes.md")]
#[doc = include_str!("../docs/derivatives.md")]
#[doc = include_str!("../docs/toolbox.md")]
#[doc = include_str!("../docs/sparse.md")]
#[doc = include_str!("../docs/devices.md")]
#[doc = include_str!("../docs/scaling.md")]
mod manual {}
