//! Small downloads, which go through pinned buffers that each slot gets as it is opened.
//!
//! That takes one wait, where the driver's pageable copy needs two. The buffers are not pinned on demand,
//! as pinning may wait for other streams.

use std::sync::atomic::{AtomicBool, Ordering};

use super::host_copy::HostCopy;
use crate::Result;
use crate::base::slot_table::SlotTable;
use crate::context::slot::Slot;
use crate::queue::Queue;

const BYTES: usize = 256 << 10;
const COUNT: usize = 8;
/// What a slot's buffers add up to.
pub(crate) const MEMORY: usize = COUNT * BYTES;

/// The exposed address of each buffer, and whether it is in use.
static BUFFERS: SlotTable<[(usize, AtomicBool); COUNT]> = SlotTable::new();

/// # Safety
/// `memory` has [`MEMORY`] pinned bytes, which last as long as the slot's context and have no other use.
pub(crate) unsafe fn open_slot(slot: &Slot, memory: *mut u8) {
    let buffer = |index| (memory.expose_provenance() + index * BYTES, AtomicBool::new(false));
    BUFFERS.get_or_init(slot.index, || std::array::from_fn(buffer));
}

/// `None` if the copy is no small download, or no buffer is free.
///
/// # Safety
/// As for [`copy`](super::copy).
pub(super) unsafe fn download(queue: &Queue, copy: HostCopy) -> Option<Result<()>> {
    let buffers =
        BUFFERS.get(queue.slot.index).filter(|_| !copy.to_device && copy.bytes() <= BYTES)?;
    let (address, is_used) =
        buffers.iter().find(|buffer| !buffer.1.swap(true, Ordering::Acquire))?;
    let (on_bus, (to, from, shape)) = copy.through(std::ptr::with_exposed_provenance_mut(*address));
    // SAFETY: the caller vouches for both sides, and the buffer is this call's until the wait or the drain is over.
    let outcome = unsafe {
        let wait = |()| queue.slot.driver.synchronize_stream(queue.stream);
        let arrived = on_bus.queue_on(queue).and_then(wait).inspect_err(|_| queue.drain());
        arrived.map(|()| shape.copy_on_host(to, from))
    };
    is_used.store(false, Ordering::Release);
    Some(outcome)
}
