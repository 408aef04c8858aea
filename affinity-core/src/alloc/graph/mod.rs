//! The memory of the buffers that are allocated in a capture, or in `graphed`.

pub(crate) mod arena;
pub(super) mod external;
pub(crate) mod listed;
pub(crate) mod mapped;
mod pieces;
mod ring;
pub(crate) mod temporaries;
mod unwritten;
