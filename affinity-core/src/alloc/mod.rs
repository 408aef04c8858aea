//! Device memory from a slot's allocators, and host memory for copies.

mod allocator;
mod bins;
pub(crate) mod buffers;
mod cache;
pub(crate) mod graph;
pub(crate) mod handles;
pub(crate) mod host;
mod pending;
pub(crate) mod pinned;
mod plain;
mod pool;
mod release;
pub(crate) mod threshold;
pub(crate) mod usage;

use std::sync::Arc;

use crate::Result;
use crate::queue::Queue;
use crate::track::graph::capture;
use crate::track::resource::{Release, Resource};
pub(crate) use buffers::release_of_foreign;
pub(crate) use graph::arena::ALIGNMENT;
#[cfg(feature = "nccl")]
pub(crate) use graph::mapped::{is_mapped, stop_mapping};
use graph::temporaries::Temporaries;
pub(crate) use pool::SMALL;

/// Allocates `bytes` for use on `queue` and after it.
#[inline]
pub(crate) fn allocate(queue: &Queue, bytes: usize) -> Result<Arc<Resource>> {
    let slot = queue.slot;
    if bytes == 0 {
        return slot.check().map(|()| Resource::new(Queue::root_of(slot), 0..0, Release::Nothing));
    }
    if queue.is_capture() {
        return capture::temporaries::<Temporaries>(queue).allocate(queue, bytes);
    }
    match queue.external_graph()? {
        None if queue.is_listing_here() => graph::listed::allocate(queue, bytes),
        None => buffers::allocate(queue, bytes),
        Some(external) => graph::external::allocate(&external, bytes),
    }
}

/// Allocates what a library handle keeps, which outlives the capture that may first need it.
#[cfg(feature = "_library")]
pub(crate) fn allocate_workspace(queue: &Queue, bytes: usize) -> Result<Arc<Resource>> {
    allocate(if queue.is_capture() { Queue::root_of(queue.slot) } else { queue }, bytes)
}
