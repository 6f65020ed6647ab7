//! Particles that act on each other: all pairs, neighbours within a radius, and a fluid made of those.

mod cells;
mod nbody;
mod sph;

pub use cells::CellList;
use foldwork::{Element, Float, Val};
pub use nbody::{gravity, leapfrog, leapfrog_step, pair_sums, source_sums};
pub use sph::Fluid;

/// A point mass in `D` dimensions.
#[derive(Clone, Copy, Debug, PartialEq, Element)]
pub struct Body<T, const D: usize> {
    /// Where it is.
    pub position: [T; D],
    /// How it moves.
    pub velocity: [T; D],
    /// Its mass.
    pub mass: T,
}

type Vector<T, const D: usize> = [Val<T>; D];

fn difference<T: Float, const D: usize>(a: Vector<T, D>, b: Vector<T, D>) -> Vector<T, D> {
    std::array::from_fn(|k| a[k] - b[k])
}

/// `start + a·b`
fn dot_onto<T: Float, const D: usize>(start: Val<T>, a: Vector<T, D>, b: Vector<T, D>) -> Val<T> {
    (0..D).fold(start, |sum, k| a[k].mul_add(b[k], sum))
}

/// `start + factor rate`
fn advanced<T: Float, const D: usize>(start: Vector<T, D>, factor: Val<T>, rate: Vector<T, D>) -> Vector<T, D> {
    std::array::from_fn(|k| rate[k].mul_add(factor, start[k]))
}
