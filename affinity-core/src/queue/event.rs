//! A driver event.

use super::Queue;
use crate::Result;
use crate::context::holds::Hold;
use crate::context::slot::Slot;
use crate::driver::RawEvent;

/// An event that is destroyed with its owner.
pub(crate) struct OwnedEvent {
    pub(crate) slot: &'static Slot,
    raw: RawEvent,
    _hold: Hold,
}

impl OwnedEvent {
    pub(crate) fn new(slot: &'static Slot, timing: bool) -> Result<Self> {
        slot.with(|| slot.driver.create_event(timing)).map(|raw| Self {
            slot,
            raw,
            _hold: slot.hold(),
        })
    }

    pub(crate) fn raw(&self) -> RawEvent {
        self.raw
    }

    /// `queue` is on the event's slot.
    pub(crate) fn record(&self, queue: &Queue) -> Result<()> {
        queue.follow_other_threads()?;
        // SAFETY: both handles are kept alive by their owners, and `with` binds their context.
        self.slot.with(|| unsafe { self.slot.driver.record_event(self.raw, queue.stream) })
    }

    pub(crate) fn is_done(&self) -> Result<bool> {
        // SAFETY: the event is live, and `with` binds its context.
        self.slot.with(|| unsafe { self.slot.driver.query_event(self.raw) })
    }

    pub(crate) fn synchronize(&self) -> Result<()> {
        // SAFETY: the event is live, and `with` binds its context.
        self.slot.with(|| unsafe { self.slot.driver.synchronize_event(self.raw) })
    }

    /// Has `queue`, on any slot, wait for the event.
    pub(crate) fn wait_on(&self, queue: &Queue) -> Result<()> {
        // Asking its own context first keeps that one's fault or reset from being blamed on ours.
        if self.slot.index != queue.slot.index && self.is_done()? {
            return Ok(());
        }
        // SAFETY: both handles are live, and `with` binds the stream's context.
        queue.slot.with(|| unsafe { queue.slot.driver.wait_event(queue.stream, self.raw) })?;
        queue.tell_other_threads()
    }
}

impl Drop for OwnedEvent {
    fn drop(&mut self) {
        // SAFETY: nothing else has the event. The driver lets waits on it finish.
        self.slot.run_in_drop(|| unsafe { self.slot.driver.destroy_event(self.raw) });
    }
}
