//! The driver's stream-ordered pools. A slot has one for small blocks and one for large ones, since
//! the driver gives memory back in pieces of 32 MiB, and one small block would keep each of those.

use super::threshold;
use crate::Result;
use crate::context::slot::Slot;
use crate::queue::Queue;

/// The largest block of the first pool.
pub(crate) const SMALL: usize = 1 << 20;

fn index(bytes: usize) -> usize {
    usize::from(bytes > SMALL)
}

/// The slot has pools.
#[inline]
pub(super) fn allocate(queue: &Queue, bytes: usize) -> Result<u64> {
    let slot = queue.slot;
    let pool = slot.pools.expect("only a slot with pools uses them")[index(bytes)];
    // SAFETY: the slot keeps its pools alive and the queue its stream, and `with` binds.
    let address = slot.with(|| unsafe { slot.driver.allocate_async(pool, bytes, queue.stream) })?;
    threshold::count(slot, index(bytes), bytes, true);
    Ok(address)
}

/// Queues the free of a block from [`allocate`].
///
/// # Safety
/// Nothing else has the block, and `queue` comes after all its uses.
#[inline]
pub(super) unsafe fn free(queue: &Queue, address: u64, bytes: usize) {
    let slot = queue.slot;
    queue.flush_before_free();
    // SAFETY: the caller vouches for the block, and `run_in_drop` binds.
    slot.run_in_drop(|| unsafe { slot.driver.free_async(address, queue.stream) });
    disown(slot, bytes);
}

/// [`free`] for a block that has been put aside, as the simulator was told.
///
/// # Safety
/// As for [`free`].
pub(super) unsafe fn free_idle(queue: &Queue, address: u64, bytes: usize) {
    queue.slot.driver.note_idle(address, false);
    // SAFETY: the caller's duties are the same.
    unsafe { free(queue, address, bytes) };
}

#[inline]
pub(super) fn disown(slot: &Slot, bytes: usize) {
    threshold::count(slot, index(bytes), bytes, false);
}

/// The bytes that the pools hold and nothing uses.
pub(super) fn spare(slot: &Slot) -> Result<usize> {
    // SAFETY: the slot keeps its pools alive, and `with` binds its context.
    let spare = |&pool| unsafe { slot.driver.pool_spare(pool) };
    slot.with(|| slot.distinct_pools().iter().map(spare).sum())
}

pub(super) fn trim(slot: &Slot) -> Result<()> {
    // SAFETY: as above.
    let trim = |&pool| unsafe { slot.driver.trim_pool(pool) };
    slot.with(|| slot.distinct_pools().iter().try_for_each(trim))
}
