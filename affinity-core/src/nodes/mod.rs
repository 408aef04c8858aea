//! Lists of operations, and the graphs that are made from them. `capture` and `graphed` both end here.

pub(crate) mod cache;
#[cfg(feature = "_library")]
pub(crate) mod children;
mod conflicts;
mod dot;
mod ends;
pub(crate) mod graph;
pub(crate) mod kernel;
pub(crate) mod list;
pub(crate) mod recording;
mod schedule;
pub(crate) mod template;
