//! What goes into one launch of a generated test, and what comes of it.

/// A buffer's or a variable's memory, as the launch finds it. Buffers come in the order of the arguments.
#[allow(dead_code, reason = "only the simulator asks")]
pub(crate) struct Contents<'a> {
    pub(crate) name: &'a str,
    /// A variable has none, and is found by its name.
    pub(crate) address: Option<u64>,
    pub(crate) bytes: &'a [u8],
    pub(crate) element: usize,
    pub(crate) write: bool,
}

#[allow(dead_code, reason = "only the simulator runs kernels")]
pub(crate) enum Outcome {
    Ended,
    /// It was refused or too large, or it stopped itself, for this reason. That shows nothing either way.
    Skipped(String),
    Fault(String),
}
