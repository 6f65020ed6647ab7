//! Solvers for ordinary differential equations.
//!
//! A solve is a loop in a closure, so an ensemble is a [`map`](foldwork::Array::map), and it fuses with whatever
//! follows. Start at [`Solver`], or at [`Ensemble`] to do without combinators.

mod controller;
mod dense;
mod ensemble;
mod events;
mod field;
mod first_step;
mod integrator;
mod interval;
mod large;
mod list;
mod mass;
mod method;
mod norm;
mod pieces;
mod problem;
mod record;
mod restart;
mod solution;
mod solver;
mod step;
mod stepping;
mod tangents;
mod time_loop;
mod times;
mod trajectory;

pub use ensemble::{Batch, Ensemble, ListEnsemble, Run, Summary, grid};
pub use events::Crossing;
use field::Field;
pub use large::ArrayTrajectory;
pub use list::{ListSolution, ListStep, ListTrajectory};
pub use method::{Method, Tableau};
pub use record::{ListRecord, Record, record_events, record_steps, save_at, save_lists_at};
pub use solution::{Solution, SolutionVal, Status, StatusVal};
pub use solver::Solver;
pub use step::{Step, StepVal};
pub use times::Times;
pub use trajectory::Trajectory;
