//! What is known of memory that other code has lent to us.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::context::slot::Slot;
use crate::queue::Queue;
use crate::queue::per_thread::this_thread;
use crate::{Error, Result};

pub(crate) struct Lender {
    pub(super) listener: Option<Listener>,
    /// If the owner stream is the per-thread one, the thread whose stream that is. Otherwise 0.
    thread: u64,
    /// The id of the stream on which a `with_raw` closure writes it with no borrow, or 0.
    raw_writer: AtomicU64,
}

impl Lender {
    #[inline]
    pub(crate) fn new(owner: &Queue, listener: Option<Listener>) -> Self {
        let thread = if owner.is_per_thread() { this_thread() } else { 0 };
        Self { listener, thread, raw_writer: AtomicU64::new(0) }
    }

    /// Gives the one before.
    #[inline]
    pub(crate) fn replace_raw_writer(&self, stream_id: u64) -> u64 {
        self.raw_writer.swap(stream_id, Ordering::SeqCst)
    }

    /// Whether this thread can reach the owner stream.
    #[inline]
    pub(super) fn is_reachable(&self) -> bool {
        self.thread == 0 || self.thread == this_thread()
    }

    /// Refuses a use on `queue` that could not be ordered.
    pub(super) fn check_use(&self, queue: &Queue) -> Result<()> {
        if !self.is_reachable() {
            return Err(Error::invalid(
                "this buffer was borrowed on another thread's per-thread stream, which this thread cannot reach; \
                 borrow it again here, and in a task do not keep the borrow across an `.await`",
            ));
        }
        if ![0, queue.id].contains(&self.raw_writer.load(Ordering::SeqCst)) {
            return Err(Error::invalid(
                "a `with_raw` closure of another stream is writing this buffer; use it after that closure",
            ));
        }
        Ok(())
    }
}

/// Tells other code of a use of its memory, once that is queued and the owner stream comes after it.
#[derive(Clone, Copy)]
pub(crate) struct Listener {
    call: fn(&Slot, [usize; 2]) -> Result<()>,
    /// What a closure would hold, had a borrow the time to allocate one.
    words: [usize; 2],
}

impl Listener {
    #[inline]
    pub(crate) fn new(call: fn(&Slot, [usize; 2]) -> Result<()>, words: [usize; 2]) -> Self {
        Self { call, words }
    }

    #[inline]
    pub(crate) fn tell(&self, slot: &Slot) -> Result<()> {
        (self.call)(slot, self.words)
    }
}
