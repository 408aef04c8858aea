//! Having the driver release freed memory, which it does only when someone waits for the device.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::Result;
use crate::base::slot_table::SlotTable;
use crate::base::sync::{Mutex, lock};
use crate::context::slot::Slot;
use crate::queue::owner::Owner;
use crate::queue::recorded::RecordedEvent;
use crate::queue::{background, streams};

/// A program that keeps freeing memory will use it again. So the release waits for a pause this long,
const PAUSE: Duration = Duration::from_millis(50);
/// or until the first free is this old.
const PATIENCE: Duration = Duration::from_secs(1);

/// When the first and the latest free were queued, of those that no release is under way for.
static FREES: SlotTable<Mutex<Option<(Instant, Instant)>>> = SlotTable::new();

/// Events after all the frees that are queued.
fn after_frees(slot: &Slot) -> Result<Vec<RecordedEvent>> {
    let with_frees = streams::all(slot).into_iter().filter(|owner| owner.on_drop.get().is_some());
    let after = |owner: Arc<Owner>| match owner.stream() {
        Some(queue) => Some(queue.record_before_listed()),
        None => owner.end().cloned().map(Ok),
    };
    with_frees.filter_map(after).collect()
}

/// Waits for every stream of ours that may have a free to run.
pub(super) fn wait_for_frees(slot: &Slot) -> Result<()> {
    after_frees(slot)?.iter().try_for_each(RecordedEvent::wait_in_driver)
}

/// Call it when much has been freed. The background thread then waits for that, if it is not used again.
#[cold]
pub(super) fn soon(slot: &'static Slot) {
    let (frees, now) = (FREES.get_or_init(slot.index, Mutex::default), Instant::now());
    if let Some((_, latest)) = &mut *lock(frees) {
        return *latest = now;
    }
    *lock(frees) = Some((now, now));
    let mut events: Option<Vec<RecordedEvent>> = None;
    let mut attempt = move || {
        if events.is_none() {
            let is_due = |&mut (first, latest): &mut (Instant, Instant)| {
                latest.elapsed() > PAUSE || first.elapsed() > PATIENCE
            };
            let mut frees = lock(frees);
            if frees.take_if(is_due).is_none() {
                return frees.is_none();
            }
            drop(frees);
            events = after_frees(slot).map_err(|error| slot.health.defer(error)).ok();
        }
        let events = events.get_or_insert_default();
        for event in events.extract_if(.., |event| event.is_over()) {
            event.wait_in_driver().unwrap_or_else(|error| slot.health.defer(error));
        }
        events.is_empty()
    };
    background::keep_trying(move || slot.in_background(&mut attempt).unwrap_or(true));
}
