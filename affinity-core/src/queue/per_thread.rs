//! CUDA's per-thread stream, whose one handle means a different stream on each thread.
//!
//! The layers above take it for one stream. That holds because our work on all those streams forms one
//! [`Chain`]. Its event is recorded at once, as no thread can reach another's stream, and threads end.
//! The legacy stream would order other libraries' work too, but using it breaks any thread's capture.

use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicU64, Ordering};

use super::Queue;
use super::chain::Chain;
use crate::Result;
use crate::base::slot_table::SlotTable;
use crate::context::holds::Hold;
use crate::context::slot::Slot;
use crate::driver::RawStream;

/// A number for this thread that is never 0, used again, or a stream's handle.
#[inline]
pub(crate) fn this_thread() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1 << 62);
    thread_local! {
        static NUMBER: Cell<u64> = const { Cell::new(0) };
    }
    if NUMBER.get() == 0 {
        NUMBER.set(NEXT.fetch_add(1, Ordering::Relaxed));
    }
    NUMBER.get()
}

/// The slots on whose per-thread streams this thread has queued work. It waits for that as it ends.
struct UsedSlots(RefCell<Vec<&'static Slot>>);

impl Drop for UsedSlots {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(wait_for_own_stream);
    }
}

#[cold]
fn wait_at_threads_end(slot: &'static Slot) {
    thread_local! {
        static USED: UsedSlots = const { UsedSlots(RefCell::new(Vec::new())) };
    }
    if !slot.driver.waits_at_threads_end() {
        return;
    }
    let noted = USED.try_with(|UsedSlots(used)| {
        if used.borrow().iter().all(|known| known.index != slot.index) {
            used.borrow_mut().push(slot);
        }
    });
    // The thread is ending already.
    if noted.is_err() {
        wait_for_own_stream(slot);
    }
}

fn wait_for_own_stream(slot: &'static Slot) {
    // The thread may have no token left, and the context must not be released under the call.
    let _hold: Hold = slot.hold();
    let (driver, stream) = (slot.driver, RawStream::PER_THREAD);
    // SAFETY: this thread's stream lives as long as the thread, and `run_in_drop` binds its context.
    slot.run_in_drop(|| unsafe {
        if driver.is_capturing(stream)? { Ok(()) } else { driver.synchronize_stream(stream) }
    });
}

impl Queue {
    #[inline]
    pub(crate) fn is_per_thread(&self) -> bool {
        self.stream == RawStream::PER_THREAD
    }

    #[inline]
    fn chain(&self) -> Option<&'static Chain> {
        static CHAINS: SlotTable<Chain> = SlotTable::new();
        self.is_per_thread().then(|| CHAINS.get_or_init(self.slot.index, Chain::default))
    }

    /// Call it before queueing: on the per-thread stream, that then comes after our work on other threads.
    #[inline]
    pub(crate) fn follow_other_threads(&self) -> Result<()> {
        self.chain().map_or(Ok(()), |chain| self.follow(chain))
    }

    #[inline(never)]
    fn follow(&self, chain: &Chain) -> Result<()> {
        match chain.event_for(this_thread()) {
            None => Ok(()),
            // A capture cannot wait for work outside it.
            Some(event) if self.is_externally_captured()? => event.synchronize(),
            Some(_) => chain.follow(self, this_thread()),
        }
    }

    /// Call it after queueing, so that other threads can follow. If it fails, the work is waited for.
    #[inline]
    pub(crate) fn tell_other_threads(&self) -> Result<()> {
        self.chain().map_or(Ok(()), |chain| self.extend(chain))
    }

    #[inline(never)]
    fn extend(&self, chain: &Chain) -> Result<()> {
        self.slot.with(|| self.extend_bound(chain)).inspect_err(|_| self.drain())
    }

    /// Whether [`Queue::follow_other_threads`] has nothing to do.
    #[inline]
    pub(crate) fn follows_other_threads(&self) -> bool {
        self.chain().is_none_or(|chain| chain.event_for(this_thread()).is_none())
    }

    /// [`Queue::tell_other_threads`] for a caller that has the context current. Neither of its driver calls
    /// can break another thread's capture.
    #[inline]
    pub(crate) fn tell_other_threads_bound(&self) -> Result<()> {
        let Some(chain) = self.chain() else { return Ok(()) };
        self.extend_bound(chain)
            .map_err(|error| self.slot.diagnose(error))
            .inspect_err(|_| self.drain())
    }

    #[inline]
    fn extend_bound(&self, chain: &Chain) -> Result<()> {
        // SAFETY: this thread's stream lives as long as the thread, and the caller has bound its context.
        let is_capturing = unsafe { self.slot.driver.is_capturing(self.stream) }?;
        if is_capturing {
            return Ok(());
        }
        let is_new = !chain.ends_on(this_thread());
        chain.extend(self, this_thread()).inspect(|()| {
            if is_new {
                wait_at_threads_end(self.slot);
            }
        })
    }
}
