//! The one error type.

use std::fmt;
use std::panic::Location;
use std::sync::Arc;

/// A line of the caller's source. `#[track_caller]` does not reach into closures or other threads, so work that is done
/// there takes one as an argument, in functions whose names end in `_for`.
pub(crate) type Caller = &'static Location<'static>;

/// Does `work` for the line `caller`, which is blamed for any failure that names no line of its own. The pool and the
/// drivers know of no lines, so each way from a public function to them passes through this or [`Error::at`].
pub(crate) fn blame<R>(caller: Caller, work: impl FnOnce() -> Result<R>) -> Result<R> {
    work().map_err(|error| error.at(caller))
}

/// `Result` with Foldwork's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

macro_rules! kinds {
    ($($(#[$doc:meta])* $Kind:ident,)*) => {
        /// What kind of thing went wrong.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum ErrorKind {
            $($(#[$doc])* $Kind,)*
        }

        /// Every kind, at the position of its discriminant.
        pub const ERROR_KINDS: &[ErrorKind] = &[$(ErrorKind::$Kind),*];
    };
}

kinds! {
    /// Shapes that must agree do not.
    ShapeMismatch,
    /// One pipeline uses arrays from different devices.
    MixedDevices,
    /// A closure read outside an array.
    IndexOutOfBounds,
    /// A closure divided an integer by zero.
    DivisionByZero,
    /// An [`unfold`](crate::unfold) or a [`repeat_while`](crate::list::repeat_while) ran past its iteration limit.
    IterationLimit,
    /// The operator of a parallel fold is not associative.
    NotAssociative,
    /// An argument or option has no meaning.
    InvalidArgument,
    /// The device cannot run this program, for instance because it lacks `f64`.
    Unsupported,
    /// The device or the host has too little memory.
    OutOfMemory,
    /// The device asked for does not exist or cannot be used.
    DeviceUnavailable,
    /// The device's driver or compiler failed.
    Driver,
    /// Another rank of an MPI job has finished or panicked.
    RankLost,
    /// The callback of [`eval_with_progress`](crate::eval_with_progress) has ended a loop.
    Cancelled,
}

/// A failure, with its cause and, where there is one, the line that asked for the failing work.
#[derive(Clone)]
pub struct Error {
    kind: ErrorKind,
    message: Arc<str>,
    location: Option<Caller>,
    /// The step of the outermost loop in which it has come about.
    step: Option<usize>,
}

impl Error {
    #[doc(hidden)]
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, message: message.to_string().into(), location: None, step: None }
    }

    /// An [`ErrorKind::InvalidArgument`] that names the caller's line, for algorithms that check their arguments.
    #[track_caller]
    pub fn invalid_argument(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::InvalidArgument, cause).at(Location::caller())
    }

    /// Blames `caller`, unless a more precise line is known already.
    #[doc(hidden)]
    pub fn at(mut self, caller: Caller) -> Self {
        self.location.get_or_insert(caller);
        self
    }

    /// Blames `caller` instead of any line of the library's own.
    #[doc(hidden)]
    pub fn blaming(self, caller: &'static Location<'static>) -> Self {
        Self { location: Some(caller), ..self }
    }

    /// The error, which has come from one of `count` steps of a loop. If there are several, an inner loop has taken them.
    pub(crate) fn in_steps(mut self, first: usize, count: usize) -> Self {
        let inner = self.step.take();
        if self.kind == ErrorKind::Cancelled {
            return self;
        } else if let (Some(inner), 1) = (inner, count) {
            self.message = format!("{}, in step {inner} of an inner loop", self.message).into();
        }
        Self { step: Some(first + inner.filter(|_| count > 1).unwrap_or(count - 1)), ..self }
    }

    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The line that asked for the failing work.
    pub fn location(&self) -> Option<&'static Location<'static>> {
        self.location
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.step.map_or(Ok(()), |step| write!(f, ", in step {step} of the loop"))?;
        self.location.map_or(Ok(()), |location| write!(f, " (at {location})"))
    }
}

/// Readable, because `main` and `unwrap` print errors this way.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind)
    }
}

impl std::error::Error for Error {}
