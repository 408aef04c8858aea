//! Freed memory that other streams are still using. A free in stream order would make its stream
//! wait for theirs, so it is put off until their events are done. Allocations and waits poll those, and
//! so does the background thread while there is more than a small part of the pool's limit.

use std::collections::VecDeque;
use std::sync::RwLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use super::usage;
use crate::Result;
use crate::base::lock_order::LIST;
use crate::base::slot_table::SlotTable;
use crate::base::sync::{Mutex, lock};
use crate::context::slot::Slot;
use crate::queue::recorded::RecordedEvent;
use crate::queue::{Queue, background};

static PENDING: SlotTable<Pending> = SlotTable::new();

#[derive(Default)]
struct Pending {
    bytes: AtomicUsize,
    frees: Mutex<VecDeque<Free>, LIST>,
    is_watched: AtomicBool,
    /// Shared by those who are finishing frees that have left the list.
    finishing: RwLock<()>,
}

struct Free {
    events: Vec<RecordedEvent>,
    bytes: usize,
    finish: Box<dyn FnOnce(&Queue) + Send>,
}

pub(super) fn bytes(slot: &Slot) -> usize {
    PENDING.get(slot.index).map_or(0, |pending| pending.bytes.load(Relaxed))
}

/// Whether more may be put off. Past the pool's limit it is better for a producer to wait.
pub(super) fn has_room(queue: &Queue) -> bool {
    let has_room = || bytes(queue.slot) <= usage::of(queue.slot).limit.load(Relaxed);
    has_room() || poll(queue) && has_room()
}

/// Has `finish` run, with some internal stream of the slot, after the events. `bytes` is not zero.
pub(super) fn add(
    slot: &'static Slot,
    events: Vec<RecordedEvent>,
    bytes: usize,
    finish: impl FnOnce(&Queue) + Send + 'static,
) {
    let pending = PENDING.get_or_init(slot.index, Pending::default);
    pending.bytes.fetch_add(bytes, SeqCst);
    lock(&pending.frees).push_back(Free { events, bytes, finish: Box::new(finish) });
    watch(slot);
}

/// Has the background thread finish the frees, if there are many.
pub(super) fn watch(slot: &'static Slot) {
    let Some(pending) = PENDING.get(slot.index) else { return };
    let must_start = move || {
        pending.bytes.load(SeqCst) > usage::of(slot).limit.load(Relaxed) / 8
            && !pending.is_watched.swap(true, SeqCst)
    };
    if must_start() {
        background::keep_trying(move || {
            let polled = slot.in_background(|| pending.finish(Queue::service_of(slot), usize::MAX));
            pending.is_watched.store(false, SeqCst);
            polled.is_none() || !must_start()
        });
    }
}

/// Finishes frees whose events are done, for `queue` if that is internal. False if there are none.
#[inline]
pub(super) fn poll(queue: &Queue) -> bool {
    PENDING
        .get(queue.slot.index)
        .is_some_and(|pending| pending.bytes.load(Relaxed) > 0 && pending.finish(queue, 2))
}

impl Pending {
    /// Asks about the frees in turn, until `misses` of them were not over. Those go to the back, so
    /// that one busy stream does not hold up the others.
    #[inline(never)]
    fn finish(&self, queue: &Queue, mut misses: usize) -> bool {
        let queue = if queue.is_internal() { queue } else { Queue::service_of(queue.slot) };
        let _finishing = self.finishing.read();
        let (mut frees, mut over) = (lock(&self.frees), Vec::new());
        misses = misses.min(frees.len());
        while misses > 0
            && let Some(free) = frees.pop_front()
        {
            if free.events.iter().all(RecordedEvent::is_over) {
                over.push(free);
            } else {
                frees.push_back(free);
                misses -= 1;
            }
        }
        drop(frees);
        let has_any = !over.is_empty();
        for Free { bytes, finish, .. } in over {
            self.bytes.fetch_sub(bytes, Relaxed);
            finish(queue);
        }
        has_any
    }
}

/// Waits for all the events, and finishes the frees.
pub(super) fn drain(slot: &Slot) -> Result<()> {
    let Some(pending) = PENDING.get(slot.index) else { return Ok(()) };
    let events: Vec<_> =
        lock(&pending.frees).iter().flat_map(|free| &free.events).cloned().collect();
    // A lost device does no more work, and must not take this one with it.
    events.iter().try_for_each(|event| {
        event
            .synchronize()
            .or_else(|error| if event.slot().is_usable() { Err(error) } else { Ok(()) })
    })?;
    pending.finish(Queue::service_of(slot), usize::MAX);
    drop(pending.finishing.write());
    Ok(())
}
