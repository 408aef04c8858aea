//! Reading PTX: what a module declares, and what a kernel does besides using its parameters.

pub(crate) mod effects;
pub(crate) mod listing;
pub(crate) mod outline;
mod text;
