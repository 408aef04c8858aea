//! The memory of the buffers that are allocated in a capture.

pub(crate) mod arena;
pub(super) mod external;
pub(crate) mod mapped;
mod pieces;
pub(crate) mod temporaries;
mod unwritten;
