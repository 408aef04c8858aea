//! Pooled events that stand for one moment on one stream.

use std::collections::BTreeSet;
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use super::deferred::Deferred;
use super::event::OwnedEvent;
use crate::Result;
use crate::base::slot_table::SlotTable;
use crate::base::sync::{Mutex, MutexGuard, lock};
use crate::context::slot::Slot;
use crate::driver::RawStream;

/// How many unused events a slot keeps. A rank's watchdog gives back one for each collective, 10 ms' worth at a time.
const MAX_SPARE: usize = 4096;
/// How many waiting streams an event remembers without a lock, and how many more with one. Forgetting
/// one only repeats a wait.
const WAITERS: usize = 8;
const MORE_WAITERS: usize = 256;

struct Record {
    event: OwnedEvent,
    stream_id: u64,
    /// Drawn after the work was queued and before the event was recorded. So all the work
    /// of a lower number is ahead of this event, whichever threads queued it.
    sequence: u64,
    done: AtomicBool,
    /// While it is only promised, the work that it comes after is listed there, and it has not been recorded after that.
    is_promised: AtomicBool,
    promised_by: Option<Arc<Deferred>>,
    waiters: [AtomicU64; WAITERS],
    more_waiters: Mutex<BTreeSet<u64>>,
}

/// A slot's unused events, so that a warm change of stream neither allocates nor creates one.
#[inline]
fn spare(slot: &Slot) -> MutexGuard<'static, Vec<Arc<Record>>> {
    static SPARE: SlotTable<Mutex<Vec<Arc<Record>>>> = SlotTable::new();
    lock(SPARE.get_or_init(slot.index, Mutex::default))
}

/// Destroys a slot's unused events.
pub(crate) fn drop_spare(slot: &Slot) {
    let events = std::mem::take(&mut *spare(slot));
    drop(events);
}

/// An event after all that one stream had been given. It is not recorded again while it is held, and
/// it outlives the stream.
#[derive(Clone)]
pub(crate) struct RecordedEvent(ManuallyDrop<Arc<Record>>);

impl RecordedEvent {
    /// One that the caller records at once, on the stream with this id.
    #[inline]
    pub(super) fn new(slot: &'static Slot, stream_id: u64, sequence: u64) -> Result<Self> {
        let spare = spare(slot).pop();
        let fresh = |event| {
            let (done, is_promised, promised_by, waiters, more_waiters) = Default::default();
            Arc::new(Record {
                event,
                stream_id,
                sequence,
                done,
                is_promised,
                promised_by,
                waiters,
                more_waiters,
            })
        };
        let mut record = spare.map_or_else(|| OwnedEvent::new(slot, false).map(fresh), Ok)?;
        let own = Arc::get_mut(&mut record).expect("a spare event has no other holder");
        (own.stream_id, own.sequence) = (stream_id, sequence);
        (own.done, own.waiters, own.more_waiters) = Default::default();
        Ok(Self(ManuallyDrop::new(record)))
    }

    /// Makes a new one wait for [`RecordedEvent::keep`].
    pub(super) fn promised_by(mut self, deferred: &Arc<Deferred>) -> Self {
        let own = Arc::get_mut(&mut self.0).expect("a new event has no other holder");
        (own.is_promised, own.promised_by) = (true.into(), Some(deferred.clone()));
        self
    }

    /// Records a promised one again, or with no stream leaves it as it is. If it cannot be recorded, the stream is waited for.
    ///
    /// # Safety
    /// The stream is live, and is the one that it was made for.
    pub(super) unsafe fn keep(self, stream: Option<RawStream>) -> Result<()> {
        let (slot, event) = (self.slot(), self.0.event.raw());
        let recorded = stream.map(|stream| {
            // SAFETY: both handles are live, and `with` and `run_in_drop` bind their context.
            unsafe {
                slot.with(|| slot.driver.record_event(event, stream)).inspect_err(|error| {
                    if !slot.run_in_drop(|| slot.driver.synchronize_stream(stream))
                        && slot.is_usable()
                    {
                        slot.health.lose(error.duplicate());
                    }
                })
            }
        });
        self.0.done.store(matches!(recorded, Some(Err(_))), Ordering::Release);
        self.0.is_promised.store(false, Ordering::Release);
        recorded.unwrap_or(Ok(()))
    }

    #[inline]
    fn is_promised(&self) -> bool {
        self.0.is_promised.load(Ordering::Acquire)
    }

    /// The driver's event. A promised one is recorded first.
    #[inline]
    pub(super) fn event(&self) -> &OwnedEvent {
        if let Some(deferred) = self.0.promised_by.as_ref().filter(|_| self.is_promised()) {
            deferred.flush("another stream's use of a buffer, or a wait", |_| self.is_promised());
        }
        &self.0.event
    }

    #[expect(clippy::cast_possible_truncation, reason = "only the low bits matter")]
    fn waiter(&self, stream_id: u64) -> &AtomicU64 {
        &self.0.waiters[stream_id as usize % WAITERS]
    }

    /// Whether a stream's next work is known to come after it.
    #[inline]
    pub(super) fn is_known_to_precede(&self, stream_id: u64) -> bool {
        let first = self.waiter(stream_id).load(Ordering::Acquire);
        [self.0.stream_id, first].contains(&stream_id)
            || self.is_known_done()
            || first != 0 && lock(&self.0.more_waiters).contains(&stream_id)
    }

    #[inline]
    pub(super) fn add_waiter(&self, stream_id: u64) {
        let waiter = self.waiter(stream_id);
        if waiter.compare_exchange(0, stream_id, Ordering::Release, Ordering::Relaxed).is_err() {
            let mut more = lock(&self.0.more_waiters);
            if more.insert(stream_id) && more.len() > MORE_WAITERS {
                more.pop_first();
            }
        }
    }

    pub(crate) fn slot(&self) -> &'static Slot {
        self.0.event.slot
    }

    /// The id of the stream that it is on.
    pub(crate) fn stream_id(&self) -> u64 {
        self.0.stream_id
    }

    /// Whether `later` is on the same stream, and covers all the work that this one was made for.
    pub(crate) fn precedes(&self, later: &Self) -> bool {
        self.0.stream_id == later.0.stream_id && self.0.sequence <= later.0.sequence
    }

    pub(crate) fn is_known_done(&self) -> bool {
        self.0.done.load(Ordering::Acquire)
    }

    pub(crate) fn is_done(&self) -> Result<bool> {
        let done = self.is_known_done() || !self.is_promised() && self.0.event.is_done()?;
        self.0.done.fetch_or(done, Ordering::Release);
        Ok(done)
    }

    /// Whether the work before it touches no more memory, for a caller that nothing is waiting for. So
    /// the simulator does not take it as a reason to run that work.
    pub(crate) fn is_over(&self) -> bool {
        let slot = self.slot();
        !slot.is_usable()
            || slot.driver.may_be_over(self.0.event.raw())
                && self.is_done().unwrap_or_else(|error| {
                    slot.health.defer(error);
                    !slot.is_usable()
                })
    }

    /// Waits even for an event that is known to be done, so that the driver's pools release memory.
    pub(crate) fn wait_in_driver(&self) -> Result<()> {
        self.event().synchronize()
    }

    /// Blocks until the event is done. Even after an `Err`, the work before it touches no memory:
    /// a failed wait is tried again, and fails for good only on a device that does no more work.
    pub(crate) fn synchronize(&self) -> Result<()> {
        if !self.0.done.load(Ordering::Acquire) {
            self.event().synchronize().inspect_err(|_| {
                if let Err(again) = self.0.event.synchronize()
                    && self.slot().is_usable()
                {
                    self.slot().health.lose(again);
                }
            })?;
            self.0.done.store(true, Ordering::Release);
        }
        Ok(())
    }
}

impl Drop for RecordedEvent {
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let mut record = unsafe { ManuallyDrop::take(&mut self.0) };
        let slot = record.event.slot;
        if let Some(own) = Arc::get_mut(&mut record).filter(|_| slot.is_usable()) {
            own.promised_by = None;
            let mut spare = spare(slot);
            if spare.len() < MAX_SPARE {
                spare.push(record);
            }
        }
    }
}
