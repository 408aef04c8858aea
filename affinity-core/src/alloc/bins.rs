//! The streams' freed small blocks, by size class.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::{pool, usage};
use crate::base::sync::lock;
use crate::context::slot::Slot;
use crate::queue::owner::{Bin, Owner};
use crate::queue::{Queue, streams};

/// How far a slot's buffers and free blocks together may always exceed the buffers' peak.
const SLACK: usize = 8 << 20;

/// A size of block. There are 16 to each doubling, and none is finer than the alignment.
#[derive(Clone, Copy)]
pub(super) struct Class(usize);

impl Class {
    /// `bytes` is not zero.
    #[inline]
    pub(super) fn of(bytes: usize) -> Self {
        let doublings = ((bytes - 1) >> 12 | 1).ilog2() as usize;
        Self(16 * doublings + ((bytes - 1) >> (8 + doublings)))
    }

    #[inline]
    pub(super) fn bytes(self) -> usize {
        let doublings = (self.0 / 16).saturating_sub(1);
        (self.0 + 1 - 16 * doublings) << (8 + doublings)
    }
}

fn live_streams(slot: &Slot) -> Vec<Arc<Queue>> {
    let with_frees = streams::all(slot).into_iter().filter(|owner| owner.on_drop.get().is_some());
    with_frees.filter_map(|owner| owner.stream()).collect()
}

/// Notes an internal stream on which memory is freed.
#[inline]
pub(super) fn enlist(queue: &Queue) {
    queue.owner.on_drop.get_or_init(|| {
        |queue| {
            let mut bins = std::mem::take(&mut *lock(&queue.owner.bins));
            free_all(queue, take_from(&mut bins, |_| true));
        }
    });
}

/// The most that a slot's free blocks may add up to.
#[inline]
pub(super) fn budget(slot: &Slot) -> usize {
    usage::of(slot).limit.load(Relaxed) / 16 * 3
}

#[inline]
pub(super) fn take(queue: &Queue, class: Class) -> Option<u64> {
    let mut bins = lock(&queue.owner.bins);
    let bin = bins.get_mut(class.0)?;
    let address = bin.addresses.pop()?;
    bin.is_in_demand = true;
    usage::of(queue.slot).cached.fetch_sub(class.bytes(), Relaxed);
    Some(address)
}

/// Keeps an idle block, if the stream has a bin for it and the budget has room.
///
/// # Safety
/// Nothing else has the block, and `owner`'s stream comes after all its uses.
#[inline]
pub(super) unsafe fn try_put(slot: &Slot, owner: &Owner, class: Class, address: u64) -> bool {
    let mut bins = lock(&owner.bins);
    let Some(bin) = bins.get_mut(class.0) else { return false };
    let (cached, bytes) = (&usage::of(slot).cached, class.bytes());
    let has_room = cached.fetch_add(bytes, Relaxed) + bytes <= budget(slot);
    if has_room {
        bin.addresses.push(address);
    } else {
        cached.fetch_sub(bytes, Relaxed);
    }
    has_room
}

/// Keeps an idle block for an internal stream, or else frees it there.
///
/// # Safety
/// Nothing else has the block, and `queue` comes after all its uses.
pub(super) unsafe fn put(queue: &Queue, class: Class, address: u64) {
    enlist(queue);
    // Nothing is allocated on the service stream.
    if queue.id != Queue::service_of(queue.slot).id {
        let mut bins = lock(&queue.owner.bins);
        let len = bins.len().max(class.0 + 1);
        bins.resize_with(len, Bin::default);
    }
    // SAFETY: the caller's duties are the same.
    unsafe {
        if !try_put(queue.slot, &queue.owner, class, address) {
            pool::free_idle(queue, address, class.bytes());
        }
    }
}

/// Empties some bins, and gives each one's size and blocks.
fn take_from(bins: &mut [Bin], mut goes: impl FnMut(&mut Bin) -> bool) -> Vec<(usize, Vec<u64>)> {
    let chosen = bins.iter_mut().enumerate().filter_map(|(class, bin)| {
        goes(bin).then(|| (Class(class).bytes(), std::mem::take(&mut bin.addresses)))
    });
    chosen.filter(|(_, addresses)| !addresses.is_empty()).collect()
}

/// Frees what [`take_from`] gave for this stream's bins.
fn free_all(queue: &Queue, blocks: Vec<(usize, Vec<u64>)>) {
    for (bytes, addresses) in blocks {
        usage::of(queue.slot).cached.fetch_sub(bytes * addresses.len(), Relaxed);
        for address in addresses {
            // SAFETY: the block has left its bin, whose stream comes after its uses.
            unsafe { pool::free_idle(queue, address, bytes) };
        }
    }
}

/// Gives blocks back to the driver until `most` bytes are left, first the sizes that are not in demand.
pub(super) fn evict(slot: &Slot, most: usize) {
    let is_over = || usage::of(slot).cached.load(Relaxed) > most;
    let streams = if is_over() { live_streams(slot) } else { Vec::new() };
    for queue in streams.iter().chain(&streams).take_while(|_| is_over()) {
        evict_unwanted(queue);
    }
}

/// Before the driver is asked for a block, which may later be cached as `bytes`: sizes that are no longer
/// asked for must not pile up.
pub(super) fn make_room(slot: &Slot, bytes: usize) {
    let usage = usage::of(slot);
    let (peak, below_peak) = (usage.peak.load(Relaxed), usage.below_peak());
    let most = (below_peak + SLACK.max(peak / 32)).min(budget(slot).saturating_sub(bytes));
    if usage.cached.load(Relaxed) > most {
        evict(slot, most / 4 * 3);
    }
}

/// Before a large allocation. As the peak rises, sizes that are not in demand go, since each of their
/// blocks may keep a piece of the small pool from the driver.
#[inline]
pub(super) fn follow_peak(slot: &Slot) {
    make_room(slot, 0);
    let usage = usage::of(slot);
    let peak = usage.peak.load(Relaxed);
    if peak.saturating_sub(usage.peak_at_eviction.load(Relaxed)) > SLACK.max(peak / 32) {
        usage.peak_at_eviction.store(peak, Relaxed);
        for queue in live_streams(slot) {
            evict_unwanted(&queue);
        }
    }
}

/// It leaves the other bins out of demand for the next time.
fn evict_unwanted(queue: &Queue) {
    let unwanted =
        take_from(&mut lock(&queue.owner.bins), |bin| !std::mem::take(&mut bin.is_in_demand));
    free_all(queue, unwanted);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_size_has_the_smallest_class_that_holds_it() {
        for bytes in (1..=pool::SMALL).step_by(if cfg!(miri) { 65_537 } else { 1 }) {
            let class = Class::of(bytes);
            assert!(
                class.bytes() >= bytes && class.bytes() - bytes < 256.max(bytes / 16 + 1),
                "{bytes}"
            );
            assert!(class.0 == 0 || Class(class.0 - 1).bytes() < bytes, "{bytes}");
        }
    }
}
