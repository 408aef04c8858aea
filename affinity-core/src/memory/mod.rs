//! Device memory, pinned host memory, and copies between them.

mod allocate;
pub(crate) mod buffer;
mod connect;
mod download_async;
mod fill;
mod local;
mod pageable;
pub(crate) mod peer;
mod peer_copy;
pub(crate) mod pinned;
pub(crate) mod pitched;
pub(crate) mod region;
pub(crate) mod slice;
mod test_copy;
pub(crate) mod transfer;
pub(crate) mod vec;
pub(crate) mod view;
