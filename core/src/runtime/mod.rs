//! Devices, the live nodes of arrays, and running plans on them.

#[allow(missing_docs, reason = "the back ends' interface is not for users")]
mod backend;
mod compile;
#[allow(missing_docs, reason = "the back ends' interface is not for users")]
mod device;
mod explain;
mod fault_cell;
mod faults;
mod list;
mod node;
#[allow(missing_docs, reason = "the back ends' interface is not for users")]
mod pool;
#[allow(missing_docs, reason = "the back ends' interface is not for users")]
mod profile;
mod recipe;
#[allow(missing_docs, reason = "the back ends' interface is not for users")]
mod recording;
mod run;
mod runner;
mod snapshot;
mod tape;
mod time_loop;
mod transfer;

pub use backend::{Backend, Compiled, Description, DeviceKind, Launch, Memory, Program, Purpose, Span, show_kernel};
pub use device::{Device, Stats};
pub(crate) use explain::{can_fault, explain, print_graph};
use fault_cell::FaultCell;
pub(crate) use node::{Made, Node, State, Stored};
pub use pool::Buffer;
pub use profile::{Activity, Profile, ProfileRow};
pub(crate) use recipe::{Derivative, Recipe};
pub use recording::{Command, Recording, Replay};
pub(crate) use run::{Faults, run, run_with};
pub(crate) use tape::Tape;
pub(crate) use time_loop::{Count, StandIns};
pub use transfer::{Columns, PIECE_BYTES};
