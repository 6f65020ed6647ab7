//! Adaptive solvers for ordinary differential equations, inside closures.
//!
//! A solve is a loop in a closure, so an ensemble is a [`map`](foldwork::Array::map), and it fuses with whatever
//! follows. Start at [`Solver`].

mod controller;
mod driver;
mod first_step;
mod norm;
mod solution;
mod solver;
mod stepper;
mod tableau;

use foldwork::{Float, Val, lit};
pub use solution::{Solution, SolutionVal, Status, StatusVal};
pub use solver::Solver;
pub use tableau::Method;

/// The right-hand side `f(t, y)`, on the components of the state.
type Field<'a, T> = dyn Fn(Val<T>, &[Val<T>]) -> Vec<Val<T>> + 'a;

/// A baked constant of the state's type.
fn constant<T: Float>(number: f64) -> Val<T> {
    lit(T::of(number))
}
