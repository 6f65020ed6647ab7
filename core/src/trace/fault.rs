//! The faults that a closure can meet as it runs, and the errors that they become.

use crate::error::Caller;
use crate::{Error, ErrorKind};

/// A fault that a closure can meet at run time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fault {
    DivisionByZero,
    Index {
        len: usize,
    },
    Slice {
        len: usize,
    },
    IterationLimit {
        limit: usize,
    },
    Empty,
    /// A loop over arrays has come to its end, which is no error.
    Stop,
    /// An argument has no meaning, for this reason.
    Invalid(&'static str),
}

/// A fault, and the line to blame for it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Site {
    pub fault: Fault,
    pub caller: Caller,
}

impl Site {
    pub fn error(self) -> Error {
        explain(self.fault).at(self.caller)
    }
}

fn explain(fault: Fault) -> Error {
    let (kind, cause) = match fault {
        Fault::DivisionByZero => (
            ErrorKind::DivisionByZero,
            "integer division by zero; guard it with `cond`, since `select` computes both sides".to_owned(),
        ),
        Fault::Index { len } => (
            ErrorKind::IndexOutOfBounds,
            format!(
                "index out of bounds for a length of {len}; if a closure may meet such an index, guard it with `cond`, since `select` computes both sides"
            ),
        ),
        Fault::Slice { len } => {
            (ErrorKind::IndexOutOfBounds, format!("a range is reversed or out of bounds for a length of {len}"))
        }
        Fault::IterationLimit { limit } => (
            ErrorKind::IterationLimit,
            format!("a loop passed its iteration limit of {limit} steps; if it does end, raise its `limit`"),
        ),
        Fault::Invalid(cause) => (ErrorKind::InvalidArgument, cause.to_owned()),
        Fault::Stop => unreachable!("a loop deals with its own stop"),
        Fault::Empty => (ErrorKind::InvalidArgument, "a value was taken from an empty `Seq` or `Maybe`".to_owned()),
    };
    Error::new(kind, cause)
}
