//! The allocators of a slot with pools: small blocks are kept for reuse, and others go straight
//! back to the driver.

use super::allocator::Allocator;
use super::bins::{self, Class};
use super::{pending, pool};
use crate::Result;
use crate::context::slot::Slot;
use crate::queue::Queue;
use crate::queue::owner::Owner;
use crate::queue::recorded::RecordedEvent;
use crate::track::graph::listing;
use crate::track::resource::Resource;

/// Blocks of a size class, for internal streams.
pub(super) struct Cached;

/// Blocks of the size that was asked for, or of its class.
pub(super) struct Uncached<const ROUNDS: bool>;

/// Up to this size a block is rounded to its class, so that one which grows a little fits the hole
/// that another has left. Otherwise a pool of such blocks is a fifth empty.
pub(super) const ROUNDED: usize = 64 << 20;

impl<const ROUNDS: bool> Uncached<ROUNDS> {
    #[inline]
    fn size(bytes: usize) -> usize {
        if ROUNDS { Class::of(bytes).bytes() } else { bytes }
    }
}

/// The simulator gives the program a block of just the size that it asked for.
#[inline]
fn hand_out(queue: &Queue, address: u64, bytes: usize) -> Result<u64> {
    queue.slot.driver.renew(address, bytes, queue.stream)
}

/// The simulator takes a block for freed from now on, so a listed kernel that may follow a pointer to it must come first.
#[inline]
fn make_idle(slot: &Slot, address: u64) {
    if slot.driver.checks_pointers() {
        listing::flush_before_free();
    }
    slot.driver.note_idle(address, true);
}

impl Cached {
    #[inline]
    pub(super) fn serves(queue: &Queue, bytes: usize) -> bool {
        bytes <= pool::SMALL
            && queue.is_internal()
            && Class::of(bytes).bytes() <= bins::budget(queue.slot)
    }

    #[inline(never)]
    fn miss(queue: &Queue, class: Class) -> Result<u64> {
        if pending::poll(queue)
            && let Some(address) = bins::take(queue, class)
        {
            return Ok(address);
        }
        bins::make_room(queue.slot, class.bytes());
        pool::allocate(queue, class.bytes())
    }
}

impl Allocator for Cached {
    #[inline]
    fn allocate(queue: &Queue, bytes: usize) -> Result<u64> {
        let class = Class::of(bytes);
        queue.slot.check()?;
        let address = bins::take(queue, class).map_or_else(|| Self::miss(queue, class), Ok)?;
        hand_out(queue, address, bytes)
    }

    #[inline]
    fn free(resource: &mut Resource) {
        let (class, address) = (Class::of(resource.bytes()), resource.extent.start);
        let slot = resource.slot;
        if slot.is_usable() {
            make_idle(slot, address);
            // SAFETY: no buffer is left to reach the block, and either stream comes after its uses.
            unsafe {
                if !resource.sole_user().is_some_and(|it| bins::try_put(slot, it, class, address)) {
                    after_uses(resource, move |queue| bins::put(queue, class, address));
                }
            }
        }
    }

    fn disown(resource: &Resource) {
        pool::disown(resource.slot, Class::of(resource.bytes()).bytes());
    }
}

impl<const ROUNDS: bool> Allocator for Uncached<ROUNDS> {
    #[inline]
    fn allocate(queue: &Queue, bytes: usize) -> Result<u64> {
        queue.slot.check()?;
        pending::poll(queue);
        bins::follow_peak(queue.slot);
        let address = pool::allocate(queue, Self::size(bytes))?;
        if Self::size(bytes) == bytes { Ok(address) } else { hand_out(queue, address, bytes) }
    }

    fn free(resource: &mut Resource) {
        let (address, bytes) = (resource.extent.start, Self::size(resource.bytes()));
        after_uses(resource, move |queue| {
            bins::enlist(queue);
            // SAFETY: as for a cached block.
            unsafe { pool::free_idle(queue, address, bytes) };
        });
    }

    fn disown(resource: &Resource) {
        pool::disown(resource.slot, Self::size(resource.bytes()));
    }
}

/// Makes a block idle, and gives `free` an internal stream that comes after all its uses, now or later.
/// On a lost device it never does.
#[inline]
pub(super) fn after_uses(resource: &mut Resource, free: impl FnOnce(&Queue) + Send + 'static) {
    if resource.slot.is_usable() {
        make_idle(resource.slot, resource.extent.start);
        match resource.sole_user().and_then(Owner::stream) {
            Some(queue) => free(&queue),
            None => after_other_streams(resource, free),
        }
    }
}

#[inline(never)]
fn after_other_streams(resource: &mut Resource, free: impl FnOnce(&Queue) + Send + 'static) {
    let (slot, bytes, owner) = (resource.slot, resource.bytes(), resource.owner());
    let service = Queue::service_of(slot);
    // No work of the user's runs on the service stream, so that can wait.
    if owner.as_ref().is_none_or(|owner| owner.id != service.id)
        && pending::has_room(owner.as_ref().unwrap_or(service))
    {
        let mut events = Vec::new();
        if !slot.run_in_drop(|| resource.last_events().map(|last| events = last)) {
            return;
        }
        // Other code may want a large block's memory at once.
        if bytes > pool::SMALL && events.iter().all(RecordedEvent::is_over) {
            return free(owner.as_ref().unwrap_or(service));
        }
        return pending::add(slot, events, bytes, free);
    }
    let mut joined = None;
    slot.run_in_drop(|| resource.join_uses().map(|queue| joined = Some(queue)));
    if let Some(queue) = joined {
        free(&queue);
    }
}
