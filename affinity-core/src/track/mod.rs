//! Ordering between streams: who has used each resource, and what a new use must wait for.

pub(crate) mod capture;
pub(crate) mod escape;
mod external_uses;
mod footprint;
mod history;
mod last_replay;
pub(crate) mod lender;
#[cfg(all(test, loom, feature = "sim"))]
mod models;
mod range_tree;
pub(crate) mod recycle;
pub(crate) mod replay;
pub(crate) mod replay_lock;
pub(crate) mod resource;
pub(crate) mod stale;
pub(crate) mod submit;
pub(crate) mod usage;
