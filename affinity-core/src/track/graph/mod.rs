//! Tracking for graphs, which use resources without borrowing them: ours, and other libraries'.

pub(crate) mod capture;
pub(crate) mod escape;
pub(crate) mod external;
pub(super) mod external_uses;
pub(super) mod footprint;
pub(crate) mod last_replay;
pub(crate) mod listing;
pub(crate) mod replay;
pub(crate) mod replay_lock;
pub(crate) mod stale;
