//! The list of our streams that run work, and whether they have any left.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::owner::Owner;
use super::recorded::RecordedEvent;
use crate::base::lock_order::LIST;
use crate::base::slot_table::SlotTable;
use crate::base::sync::{Mutex, lock};
use crate::context::slot::Slot;

static STREAMS: SlotTable<(&Slot, Mutex<Streams, LIST>)> = SlotTable::new();

#[derive(Default)]
struct Streams {
    live: BTreeMap<u64, Arc<Owner>>,
    /// Those that have been dropped, and may still have work to run.
    dropped: VecDeque<Arc<Owner>>,
}

fn of(slot: &'static Slot) -> &'static Mutex<Streams, LIST> {
    &STREAMS.get_or_init(slot.index, || (slot, Mutex::default())).1
}

pub(super) fn add(slot: &'static Slot, owner: &Arc<Owner>) {
    lock(of(slot)).live.insert(owner.id, owner.clone());
}

/// The stream's end has been set.
pub(super) fn remove(slot: &'static Slot, id: u64) {
    let mut streams = lock(of(slot));
    let owner = streams.live.remove(&id);
    streams.dropped.extend(owner);
    drop(streams);
    forget_finished(slot);
}

/// Forgets the oldest dropped streams, as far as their work is over.
pub(crate) fn forget_finished(slot: &'static Slot) {
    let dropped = &mut lock(of(slot)).dropped;
    while dropped.front().is_some_and(|owner| owner.end().is_none_or(RecordedEvent::is_over)) {
        dropped.pop_front();
    }
}

/// A slot's streams, with the dropped ones that may still have work to run.
pub(crate) fn all(slot: &Slot) -> Vec<Arc<Owner>> {
    let streams = STREAMS.get(slot.index).map(|(_, streams)| lock(streams));
    streams.iter().flat_map(|all| all.live.values().chain(&all.dropped)).cloned().collect()
}

/// Whether none of the slot's streams has work left, so that a call which waits for the device is quick.
pub(crate) fn is_idle(slot: &'static Slot) -> bool {
    let is_busy = |owner: &&Arc<Owner>| {
        let is_done = match owner.stream() {
            Some(queue) => queue.is_idle(),
            None => owner.end().map_or(Ok(true), RecordedEvent::is_done),
        };
        !is_done.map_err(|error| slot.health.defer(error)).unwrap_or(true)
    };
    // Each is asked, as the simulator runs the work of a stream that is asked about again and again.
    slot.in_background(|| all(slot).iter().filter(is_busy).count() == 0).unwrap_or(true)
}

/// [`is_idle`] for every slot.
pub(crate) fn are_all_idle() -> bool {
    STREAMS.values().filter(|(slot, _)| !is_idle(slot)).count() == 0
}
