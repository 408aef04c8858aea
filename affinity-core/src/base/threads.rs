//! Starts the library's own threads. docs/process.md lists them by name.

use std::{io, thread};

use crate::{Error, ErrorKind, Result};

/// Starts a thread that nobody joins.
pub(crate) fn spawn(name: &str, job: impl FnOnce() + Send + 'static) -> Result<()> {
    let thread = thread::Builder::new().name(name.to_owned()).spawn(job);
    thread.map(drop).map_err(|why| not_started(name, &why))
}

pub(crate) fn not_started(name: &str, why: &io::Error) -> Error {
    let message =
        format!("the thread `{name}` could not be started: {why}; raise the limit on threads");
    Error::new(ErrorKind::OutOfMemory, message)
}
