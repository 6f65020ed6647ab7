//! Foldwork's core: tracing, the scalar IR, the array graph and the fusion planner.
//!
//! Programs import the `foldwork` crate, which adds the devices and the algorithms.

#![forbid(unsafe_code)]

#[cfg(not(all(target_pointer_width = "64", target_endian = "little")))]
compile_error!("Foldwork needs a little-endian 64-bit host, so that the host and the devices lay out numbers alike");

// `#[derive(Element)]` expands to paths under `foldwork`.
extern crate self as foldwork;

mod array;
mod autodiff;
mod cache;
mod error;
#[allow(missing_docs, reason = "the back ends' interface is not for users")]
mod exact;
mod gradient;
mod graph;
#[allow(missing_docs, reason = "the back ends' interface is not for users")]
mod ir;
pub mod list;
mod lower;
#[allow(missing_docs, reason = "the back ends' interface is not for users")]
mod math;
mod plan;
mod runtime;
mod scalar;
mod scale;
mod trace;

pub use array::{
    Array, Boundary, Prepared, Slice, Streams, eval, eval_with_progress, every, evolve, evolve_for_caller,
    evolve_recording, evolve_until, iterate, iterate_until, stack, store, zip, zip3, zip4, zip5, zip6,
};
pub use autodiff::{derivative, gradient, jacobian, jvp};
pub use error::{Error, ErrorKind, Result};
pub use foldwork_derive::Element;
pub use gradient::{pullback, pushforward, value_and_grad, value_and_grad_aux};
pub use num_complex::Complex;
pub use runtime::{Device, DeviceKind, Profile, ProfileRow, Stats};
pub use scalar::{
    Bitwise, ComplexVal, Components, Element, Float, Integer, IntoVal, LocalArray, Maybe, Number, Real, Scalar, Seq,
    Signed, Traced, Val, add, assume_associative, cond, ensure, fast_math, hylo, lit, max, maybe, min, mul, select,
    unfold, val,
};
pub use scale::{Chunked, Group, Split};

/// What arguments may be. Only generic code needs to name these traits, and they are not for implementing.
pub mod args {
    pub use crate::array::{
        Arrays, Boundaries, Index, NoAxes, OneLessAxis, OneMoreAxis, Operand, Shape, Slices, Sought,
    };
    pub use crate::scalar::ShiftCount;
}

/// Tools for writing algorithms that take their users' closures and options, as Foldwork's solvers do.
pub mod extend {
    pub use crate::array::{Row, RowEnd, RowEndVal};
    pub use crate::gradient::{custom_pullback, custom_root};
    #[doc(hidden)]
    pub use crate::list::derivatives::sparse_jacobian;
    pub use crate::list::subroutine::Subroutine;
    pub use crate::scalar::{custom_jvp, invalid_argument, trace_once, with_slope_of};
    #[doc(hidden)]
    pub use crate::scalar::{direction_size, ensure_for};
}

/// What `#[derive(Element)]` expands to.
#[doc(hidden)]
pub mod __derive {
    pub use crate::ir::Ty;
    pub use crate::trace::Handle;
}

/// What the back ends build on. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::array::{adopted, columns, columns_for, columns_mut, print_graph};
    pub use crate::error::ERROR_KINDS;
    pub use crate::plan::{
        ALIGNMENT, Blocks, Chain, Contraction, Cover, Crossing, DEPTH_ON_CHIP, Extent, Feed, Form, HostView, Index,
        Interior, Kernel, Leg, Operator, PLACE, Parts, Phase, Resident, Results, RowLength, Rows, Sizes, Slide, Stage,
        Step, Steps, Strided, Strides, Sweep, Teams, TileShape, Unfused, padded_shape, sortable_row,
    };
    pub use crate::runtime::{
        Activity, Backend, Buffer, Columns, Command, Compiled, Description, Launch, Memory, PIECE_BYTES, Program,
        Purpose, Recording, Replay, Span, show_kernel,
    };
    pub use crate::scalar::HostBytes;
    pub use crate::scale::{Block, Prefix};

    pub mod ir {
        pub use crate::ir::*;
    }

    pub mod trace {
        pub use crate::scalar::{either, when};
        pub use crate::trace::{
            Handle, branch, constant, effect, emit, function, function_of_numbers, inline, proceed_while, repeat, zeros,
        };
    }
}
