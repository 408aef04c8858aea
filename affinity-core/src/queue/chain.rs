//! Putting the work that we queue on several streams into one order.

use std::sync::atomic::{AtomicU64, Ordering};

use once_cell::sync::OnceCell;

use super::Queue;
use super::event::OwnedEvent;
use crate::Result;
use crate::base::lock_order::LIST;
use crate::base::sync::{Mutex, lock};

/// One event, which is recorded again after each operation. Each stream has a number that is not 0.
#[derive(Default)]
pub(crate) struct Chain {
    /// The stream that recorded it last, or 0.
    last: AtomicU64,
    event: OnceCell<OwnedEvent>,
    recording: Mutex<(), LIST>,
}

impl Chain {
    /// The event after all the operations so far, unless `stream` is known to come after them.
    #[inline]
    pub(crate) fn event_for(&self, stream: u64) -> Option<&OwnedEvent> {
        self.event.get().filter(|_| ![0, stream].contains(&self.last.load(Ordering::Acquire)))
    }

    #[inline]
    pub(crate) fn ends_on(&self, stream: u64) -> bool {
        self.last.load(Ordering::Acquire) == stream
    }

    /// Makes the work that `queue` is given next come after all the operations so far.
    #[inline]
    pub(crate) fn follow(&self, queue: &Queue, stream: u64) -> Result<()> {
        let slot = queue.slot;
        self.event_for(stream).map_or(Ok(()), |event| {
            // SAFETY: both handles are live and the slot's, and `with` binds its context.
            slot.with(|| unsafe { slot.driver.wait_event(queue.stream, event.raw()) })
        })
    }

    /// Adds the work that `queue` has been given so far. The context is current.
    #[inline]
    pub(crate) fn extend(&self, queue: &Queue, stream: u64) -> Result<()> {
        let _recording = lock(&self.recording);
        let event = self
            .event
            .get_or_try_init(|| OwnedEvent::new(queue.slot, false).map(OwnedEvent::without_hold))?;
        // Another thread may have added to it since this operation began.
        self.follow(queue, stream)?;
        // SAFETY: both handles are live and the slot's, and the caller has bound its context.
        unsafe { queue.slot.driver.record_event(event.raw(), queue.stream) }?;
        self.last.store(stream, Ordering::Release);
        Ok(())
    }
}
