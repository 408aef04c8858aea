//! The one error type.

use std::fmt::{self, Display};

/// Why PTX could not be loaded, or what a kernel did wrong.
#[derive(Clone, Debug)]
pub struct Error {
    message: Box<str>,
    check: Option<Check>,
}

/// One of the [`Checks`](crate::Checks).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Check {
    /// Two accesses race.
    Races,
    /// Threads disagree about a barrier.
    Barriers,
    /// A value from unwritten memory has been used.
    Unwritten,
    /// A block has not ended.
    InstructionLimit,
}

/// A result with this crate's error.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// The check that found it, if that is one that can be changed.
    pub fn check(&self) -> Option<Check> {
        self.check
    }

    pub(crate) fn found_by(self, check: Option<Check>) -> Self {
        Self { check, ..self }
    }

    #[cold]
    pub(crate) fn new(message: impl Display) -> Self {
        Self { message: message.to_string().into(), check: None }
    }

    #[cold]
    pub(crate) fn malformed(line: u32, why: impl Display) -> Self {
        Self::new(format_args!("line {line} of the PTX is malformed: {why}"))
    }

    /// For PTX that may well be valid.
    #[cold]
    pub(crate) fn unsupported(line: u32, what: impl Display) -> Self {
        Self::new(format_args!("line {line} of the PTX has {what}, which the interpreter lacks"))
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
