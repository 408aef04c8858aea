//! Recording events on streams, and making streams wait for them.

use std::sync::atomic::Ordering;

use super::Queue;
use super::event::OwnedEvent;
use super::recorded::RecordedEvent;
use crate::Result;

impl OwnedEvent {
    /// `queue` is on the event's slot.
    pub(crate) fn record(&self, queue: &Queue) -> Result<()> {
        queue.follow_other_threads()?;
        // SAFETY: both handles are kept alive by their owners, and `with` binds their context.
        self.slot.with(|| unsafe { self.slot.driver.record_event(self.raw(), queue.stream) })
    }

    /// Has `queue`, on any slot, wait for the event.
    pub(crate) fn wait_on(&self, queue: &Queue) -> Result<()> {
        // Asking its own context first keeps that one's fault or reset from being blamed on ours.
        if self.slot.index != queue.slot.index && self.is_done()? {
            return Ok(());
        }
        queue.flush("a wait for another stream");
        // SAFETY: both handles are live, and `with` binds the stream's context.
        queue.slot.with(|| unsafe { queue.slot.driver.wait_event(queue.stream, self.raw()) })?;
        queue.tell_other_threads()
    }
}

impl Queue {
    /// An event that is yet to be recorded here, with the next number.
    #[inline]
    fn next_event(&self) -> Result<RecordedEvent> {
        self.slot.check()?;
        // Whichever thread draws a later number then follows this one's work.
        self.tell_other_threads()?;
        RecordedEvent::new(self.slot, self.id, self.sequence.fetch_add(1, Ordering::AcqRel))
    }

    /// Records an event after the work that was queued or listed so far. The stream is not being captured.
    pub(crate) fn record(&self) -> Result<RecordedEvent> {
        let recorded = self.next_event()?;
        self.flush("another stream's use of a buffer, or a wait");
        recorded.event().record(self).map(|()| recorded)
    }

    /// [`Queue::record`] that does not cover listed work, and so goes into a history only as a promise.
    pub(crate) fn record_before_listed(&self) -> Result<RecordedEvent> {
        let recorded = self.next_event()?;
        recorded.event().record(self).map(|()| recorded)
    }

    /// Makes this stream wait for an event, unless it is known to come after it.
    pub(crate) fn wait(&self, recorded: &RecordedEvent) -> Result<()> {
        if recorded.is_known_to_precede(self.id) {
            return Ok(());
        }
        match recorded.event().wait_on(self) {
            // A lost device does no more work, and must not take this one with it.
            Err(_) if self.slot.is_usable() && !recorded.slot().is_usable() => Ok(()),
            outcome => outcome.map(|()| recorded.add_waiter(self.id)),
        }
    }
}
