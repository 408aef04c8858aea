//! Which thread lists a stream's work, and queueing that work before anything else that the stream is given.

use std::sync::atomic::Ordering;

use super::deferred::{Deferred, Listed};
use super::per_thread::this_thread;
use super::recorded::RecordedEvent;
use super::{Kind, Queue};
use crate::Result;
use crate::nodes::list::List;

impl Queue {
    /// Whether some work for this stream goes into a list: it is a capture's, or a thread is inside `graphed`.
    #[inline]
    pub(crate) fn is_listing(&self) -> bool {
        self.lister.load(Ordering::SeqCst) != 0
    }

    #[inline]
    pub(crate) fn is_listing_here(&self) -> bool {
        let lister = self.lister.load(Ordering::Relaxed);
        lister != 0 && lister == this_thread()
    }

    #[inline]
    fn deferred(&self) -> Option<&Deferred> {
        if self.is_listing() { self.deferred.get().map(|deferred| &**deferred) } else { None }
    }

    /// Lets this thread list work, until [`Queue::end_listing`]. It gives `listed` back if the stream has a lister.
    pub(crate) fn begin_listing(&self, listed: Box<Listed>) -> Result<(), Box<Listed>> {
        let is_external = matches!(self.kind, Kind::External(_));
        let deferred =
            self.deferred.get_or_init(|| Deferred::new(self.slot, self.stream, is_external));
        match self.lister.compare_exchange(0, this_thread(), Ordering::SeqCst, Ordering::SeqCst) {
            Ok(_) => deferred.begin(listed),
            Err(_) => return Err(listed),
        }
        Ok(())
    }

    /// Queues the rest. The error says why some of the listed work was not queued.
    pub(crate) fn end_listing(&self) -> (Option<Box<Listed>>, Result<()>) {
        struct Resign<'a>(&'a Queue);
        impl Drop for Resign<'_> {
            fn drop(&mut self) {
                self.0.lister.store(0, Ordering::SeqCst);
            }
        }
        let _resign = Resign(self);
        self.deferred().map_or((None, Ok(())), Deferred::end)
    }

    /// # Safety
    /// This thread lists the stream's work. The seam's contract holds for each operation that `add` lists, from now until
    /// that is queued.
    #[inline]
    pub(crate) unsafe fn add_to_list<R>(&self, add: impl FnOnce(&mut Listed) -> R) -> Result<R> {
        // SAFETY: the caller's duties are the same.
        unsafe { self.deferred.get().expect("`begin_listing` has set it").add(add) }
    }

    /// Queues the work that is listed. `why` is what needs the stream. Only the lister learns of a failure, at its next call.
    #[inline]
    pub(crate) fn flush(&self, why: &'static str) {
        if let Some(deferred) = self.deferred() {
            deferred.flush(why, |_| true);
        }
    }

    /// [`Queue::flush`] before work that may depend on what was listed.
    #[inline]
    pub(crate) fn try_flush(&self, why: &'static str) -> Result<()> {
        self.flush(why);
        self.deferred().filter(|_| self.is_listing_here()).map_or(Ok(()), Deferred::check)
    }

    /// [`Queue::flush`] before memory is given back, if a listed kernel may reach it without a borrow.
    #[inline]
    pub(crate) fn flush_before_free(&self) {
        if let Some(deferred) = self.deferred() {
            deferred.flush("a free after a kernel that may use any memory", List::reaches_anything);
        }
    }

    /// [`Queue::record`] that leaves listed work where it is. The event is recorded when that is queued, or when it is needed.
    #[inline]
    pub(crate) fn record_lazily(&self) -> Result<RecordedEvent> {
        let Some(deferred) = self.deferred.get().filter(|_| self.is_listing_here()) else {
            return self.record();
        };
        let make = || {
            // It stands for the earlier work too, which is all that it covers if the list is never queued.
            self.record_before_listed().map(|event| event.promised_by(deferred))
        };
        deferred.promise(make)?.map_or_else(|| self.record(), Ok)
    }
}
