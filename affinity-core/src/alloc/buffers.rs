//! Choosing an allocator, and making room when memory runs out.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::allocator::Allocator;
use super::cache::{self, Cached, Uncached};
use super::plain::Plain;
use super::{bins, handles, pending, pool, release, threshold, usage};
use crate::base::sanitizer;
use crate::base::size::amount;
use crate::context::bind::must_relax;
use crate::context::slot::Slot;
use crate::driver::code;
use crate::queue::Queue;
use crate::track::graph::listing;
use crate::track::resource::{Hooks, Release, Resource};
use crate::{Error, ErrorKind, Result};

/// Allocates `bytes`, which is not zero, for use on `queue` and after it. That is not being captured.
#[inline]
pub(super) fn allocate(queue: &Queue, bytes: usize) -> Result<Arc<Resource>> {
    let slot = queue.slot;
    let (address, release) = match attempt(queue, bytes, !sanitizer::is_attached()) {
        Err(error) if is_out_of_memory(&error) => {
            retry(slot, bytes, || attempt(queue, bytes, false))?
        }
        first => first?,
    };
    usage::add(slot, bytes);
    Resource::created_on(queue, address..address + bytes as u64, release)
}

#[inline]
fn attempt(queue: &Queue, bytes: usize, may_round: bool) -> Result<(u64, Release)> {
    Ok(match queue.slot.pools {
        Some(_) if may_round && Cached::serves(queue, bytes) => {
            (Cached::allocate(queue, bytes)?, Cached::RELEASE)
        }
        Some(_) if may_round && (pool::SMALL..=cache::ROUNDED).contains(&bytes) => {
            (Uncached::<true>::allocate(queue, bytes)?, Uncached::<true>::RELEASE)
        }
        Some(_) => (Uncached::<false>::allocate(queue, bytes)?, Uncached::<false>::RELEASE),
        None => (Plain::allocate(queue, bytes)?, Plain::RELEASE),
    })
}

fn is_out_of_memory(error: &Error) -> bool {
    error.driver_code() == Some(code::OUT_OF_MEMORY)
}

/// Runs something that takes memory for a buffer of `bytes`, and again if room has to be made.
pub(super) fn with_room<R>(
    slot: &Slot,
    bytes: usize,
    mut attempt: impl FnMut() -> Result<R>,
) -> Result<R> {
    match attempt() {
        Err(error) if is_out_of_memory(&error) => retry(slot, bytes, attempt),
        first => first,
    }
}

#[cold]
fn retry<R>(slot: &Slot, bytes: usize, mut attempt: impl FnMut() -> Result<R>) -> Result<R> {
    listing::release("running out of memory");
    let mut attempt_after = |give_back: fn(&'static Slot) -> Result<()>| {
        for other in threshold::slots().filter(|other| other.gpu == slot.gpu) {
            let _hold = other.hold::<false>();
            if other.is_usable() {
                give_back(other)?;
            }
        }
        attempt()
    };
    let outcome = match attempt_after(trim) {
        // Idle handles go last, as the next library call makes them again.
        Err(error) if is_out_of_memory(&error) => attempt_after(|slot| {
            handles::release_idle(slot);
            trim(slot)
        }),
        outcome => outcome,
    };
    outcome.or_else(|error| {
        if !is_out_of_memory(&error) {
            return Err(error);
        }
        // A failed attempt can leave what it did get in the pool.
        trim(slot)?;
        let ((free, total), ours) = (slot.with(|| slot.driver.memory_info())?, memory_use(slot)?);
        Err(error.reworded(ErrorKind::OutOfMemory, |_| {
            format!(
                "device {} is out of memory: {} were asked for, and {} of {} are free, with {} live in buffers, \
                 {} cached and {} in graphs; drop some buffers or graphs, or work in smaller pieces",
                slot.index,
                amount(bytes),
                amount(free),
                amount(total),
                amount(ours.live),
                amount(ours.cached),
                amount(ours.in_graphs),
            )
        }))
    })
}

/// Waits for the frees that are queued or put off, and gives the driver all that is kept for reuse.
pub(crate) fn trim(slot: &Slot) -> Result<()> {
    slot.check()?;
    pending::drain(slot)?;
    if slot.pools.is_none() {
        return Ok(());
    }
    bins::evict(slot, 0);
    // Waiting for the whole device would break a capture.
    let whole_device = if must_relax() {
        None
    } else {
        slot.captures.if_open(|| slot.with(|| slot.driver.synchronize_context()))
    };
    whole_device.unwrap_or_else(|| release::wait_for_frees(slot))?;
    pool::trim(slot)
}

/// Sets how much freed memory a slot keeps.
pub(crate) fn set_limit(slot: &'static Slot, bytes: usize) -> Result<()> {
    slot.check()?;
    usage::of(slot).limit.store(bytes, Relaxed);
    bins::evict(slot, bins::budget(slot));
    pending::watch(slot);
    slot.with(|| threshold::update(slot)).inspect(|()| release::soon(slot))
}

/// Call it after a wait for `queue`. True if it has queued frees there, which another wait lets the
/// driver release.
#[inline]
pub(crate) fn collect(queue: &Queue) -> bool {
    pending::poll(queue)
}

/// The freed memory that a slot keeps.
pub(crate) fn spare(slot: &Slot) -> Result<usize> {
    slot.check()?;
    Ok(pool::spare(slot)? + usage::of(slot).cached.load(Relaxed))
}

/// A device's memory, in bytes, as [`Device::memory_use`](crate::Device::memory_use) gives it. What
/// other libraries have allocated is not counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryUse {
    /// In buffers, libraries' workspaces included.
    pub live: usize,
    /// Freed, and kept for reuse or until other streams have finished with it.
    pub cached: usize,
    /// Allocated in captures, or dropped while a graph still uses it.
    pub in_graphs: usize,
    /// The most that `live` and `in_graphs` have added up to.
    pub peak: usize,
}

pub(crate) fn memory_use(slot: &Slot) -> Result<MemoryUse> {
    let (cached, usage) = (spare(slot)? + pending::bytes(slot), usage::of(slot));
    let (held, in_graphs) = (usage.held.load(Relaxed), usage.in_graphs.load(Relaxed));
    Ok(MemoryUse {
        live: held.saturating_sub(in_graphs),
        cached,
        in_graphs,
        peak: usage.peak.load(Relaxed),
    })
}

/// How to free memory that other code allocated, from a pool or not, and has given to us.
pub(crate) fn release_of_foreign(stream_ordered: bool) -> Release {
    fn free_in_stream_order(resource: &mut Resource) {
        let (address, is_large) = (resource.extent.start, resource.bytes() > cache::ROUNDED);
        cache::after_uses(resource, move |queue| {
            let slot = queue.slot;
            bins::enlist(queue);
            queue.flush_before_free();
            slot.driver.note_idle(address, false);
            // SAFETY: no buffer is left to reach the memory, the stream comes after its uses, and
            // `run_in_drop` binds.
            slot.run_in_drop(|| unsafe { slot.driver.free_async(address, queue.stream) });
            if is_large {
                release::soon(slot);
            }
        });
    }
    const POOLED: Hooks =
        Hooks { free: free_in_stream_order, disown: |_| {}, leave_to_graphs: |_| {} };
    const PLAIN: Hooks = Hooks { free: Plain::free, ..POOLED };
    Release::Allocator(if stream_ordered { &POOLED } else { &PLAIN })
}
