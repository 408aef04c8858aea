//! A slot's context: its identity and health, binding it, and peer access.

pub(crate) mod bind;
pub(crate) mod entered;
pub(crate) mod gate;
pub(crate) mod holds;
pub(crate) mod peer_access;
pub(crate) mod slot;
