//! Work on other devices whose results were fetched before it had finished.
//!
//! If that device then faults, the copy runs all the same and brings garbage, which anything queued
//! later may have read. So from then on every wait for this device's results fails.

use std::sync::atomic::{AtomicBool, Ordering};

use super::recorded::RecordedEvent;
use crate::base::lock_order::LIST;
use crate::base::process;
use crate::base::slot_table::SlotTable;
use crate::base::sync::{Mutex, lock};
use crate::context::slot::Slot;
use crate::{ErrorKind, Result};

/// How many events may pile up, on a device that nobody waits for, before finished ones are dropped.
const SWEEP_EVERY: usize = 64;

static PEER_WRITES: SlotTable<PeerWrites> = SlotTable::new();

#[derive(Default)]
struct PeerWrites {
    /// Whether there are any.
    in_doubt: AtomicBool,
    /// The latest event of each stream.
    unconfirmed: Mutex<Vec<RecordedEvent>, LIST>,
}

/// Notes a copy to `target` of what the work before `writes` made on `source`.
pub(crate) fn note(target: &Slot, source: &Slot, mut writes: Vec<RecordedEvent>) -> Result<()> {
    source.check()?;
    confirm(source).and_then(|()| source.health.check_fetches())?;
    if let Some(theirs) = PEER_WRITES.get(source.index) {
        writes.extend(lock(&theirs.unconfirmed).iter().cloned());
    }
    let ours = PEER_WRITES.get_or_init(target.index, PeerWrites::default);
    let mut unconfirmed = lock(&ours.unconfirmed);
    let before = unconfirmed.len();
    for event in writes {
        unconfirmed.retain(|old| !old.precedes(&event));
        if !unconfirmed.iter().any(|old| event.precedes(old)) {
            unconfirmed.push(event);
        }
    }
    ours.in_doubt.store(true, Ordering::SeqCst);
    let piled_up = unconfirmed.len() / SWEEP_EVERY > before / SWEEP_EVERY;
    drop(unconfirmed);
    if piled_up { confirm(target) } else { Ok(()) }
}

/// For a slot whose work has all ended well.
pub(crate) fn forget(source: &Slot) {
    for writes in PEER_WRITES.values() {
        lock(&writes.unconfirmed).retain(|event| event.slot().index != source.index);
    }
}

impl Slot {
    /// Whether what the device computed can be trusted. Call it after each wait for results.
    #[inline]
    pub(crate) fn check_results(&self) -> Result<()> {
        confirm(self).and_then(|()| self.health.check_results())
    }
}

/// Forgets the work that has finished, and tells the slot's health of any that never will.
#[inline]
fn confirm(slot: &Slot) -> Result<()> {
    let writes =
        PEER_WRITES.get(slot.index).filter(|writes| writes.in_doubt.load(Ordering::SeqCst));
    writes.map_or(Ok(()), |writes| writes.confirm(slot))
}

impl PeerWrites {
    fn confirm(&self, slot: &Slot) -> Result<()> {
        process::check()?;
        let (mut unconfirmed, mut outcome) = (lock(&self.unconfirmed), Ok(()));
        unconfirmed.retain(|event| match event.is_done() {
            Ok(done) => !done,
            Err(error) if error.kind() == ErrorKind::DeviceLost => {
                slot.health.fetched_garbage(error);
                false
            }
            Err(error) => {
                outcome = Err(error);
                true
            }
        });
        self.in_doubt.store(!unconfirmed.is_empty(), Ordering::SeqCst);
        outcome
    }
}
