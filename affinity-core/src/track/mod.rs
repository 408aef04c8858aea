//! Ordering between streams: who has used each resource, and what a new use must wait for.

pub(crate) mod graph;
mod history;
pub(crate) mod lender;
#[cfg(all(test, loom, feature = "sim"))]
mod models;
mod range_tree;
pub(crate) mod recycle;
pub(crate) mod resource;
pub(crate) mod submit;
pub(crate) mod usage;
pub(crate) mod variables;
