//! What buffers know of the stream that owns them. It outlives that stream, which holds half a
//! megabyte of device memory, and so must not stay for each result that was computed on it.

use std::sync::{Arc, OnceLock, Weak};

use super::Queue;
use super::recorded::RecordedEvent;
use crate::Result;
use crate::base::sync::Mutex;

pub(crate) struct Owner {
    /// The stream's.
    pub(crate) id: u64,
    pub(super) queue: Weak<Queue>,
    /// Set as the stream is destroyed: an event after its work, or `None` if that is over or not ours.
    pub(super) end: OnceLock<Option<RecordedEvent>>,
    /// The stream's freed blocks by size class, which its later work may use without a wait. It is
    /// empty before the first free and once the stream is gone. The allocator decides what goes in and out.
    pub(crate) bins: Mutex<Vec<Bin>>,
    /// Set at the stream's first free. It runs before the stream is destroyed.
    pub(crate) on_drop: OnceLock<fn(&Queue)>,
}

#[derive(Default)]
pub(crate) struct Bin {
    pub(crate) addresses: Vec<u64>,
    /// Whether a block has been taken since the last eviction.
    pub(crate) is_in_demand: bool,
}

impl Owner {
    pub(super) fn new(id: u64, queue: Weak<Queue>) -> Self {
        Self { id, queue, end: OnceLock::new(), bins: Mutex::default(), on_drop: OnceLock::new() }
    }

    /// The stream, unless it has been dropped.
    #[inline]
    pub(crate) fn stream(&self) -> Option<Arc<Queue>> {
        self.queue.upgrade()
    }

    /// For a stream that has been dropped, an event after its work, unless that is known to be over.
    pub(crate) fn end(&self) -> Option<&RecordedEvent> {
        self.end.wait().as_ref()
    }

    /// An event after all that the stream has been given, unless that is known to be over.
    pub(crate) fn record(&self) -> Result<Option<RecordedEvent>> {
        match self.stream() {
            Some(queue) => queue.record().map(Some),
            None => Ok(self.end().cloned()),
        }
    }
}
