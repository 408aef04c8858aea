//! A driver event.

use crate::Result;
use crate::context::holds::Hold;
use crate::context::slot::Slot;
use crate::driver::RawEvent;

/// An event that is destroyed with its owner.
pub(crate) struct OwnedEvent {
    pub(crate) slot: &'static Slot,
    raw: RawEvent,
    hold: Hold,
}

impl OwnedEvent {
    pub(crate) fn new(slot: &'static Slot, timing: bool) -> Result<Self> {
        slot.with(|| slot.driver.create_event(timing)).map(|raw| Self {
            slot,
            raw,
            hold: slot.hold(),
        })
    }

    /// For an event that only the slot's own tokens use, and that may therefore go with its context.
    pub(super) fn without_hold(mut self) -> Self {
        self.hold = Hold::default();
        self
    }

    pub(crate) fn raw(&self) -> RawEvent {
        self.raw
    }

    pub(crate) fn is_done(&self) -> Result<bool> {
        // SAFETY: the event is live, and `with` binds its context.
        self.slot.with(|| unsafe { self.slot.driver.query_event(self.raw) })
    }

    pub(crate) fn synchronize(&self) -> Result<()> {
        // SAFETY: the event is live, and `with` binds its context.
        self.slot.with(|| unsafe { self.slot.driver.synchronize_event(self.raw) })
    }
}

impl Drop for OwnedEvent {
    fn drop(&mut self) {
        // SAFETY: nothing else has the event. The driver lets waits on it finish.
        self.slot.run_in_drop(|| unsafe { self.slot.driver.destroy_event(self.raw) });
    }
}
