//! Watching collectives in another library's graph, whose replays we do not see.
//!
//! The graph sets a word of pinned memory before each collective, and clears it afterwards. The poller
//! changes a word that it finds set, and so can tell one long collective from many short ones.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::time::{Duration, Instant};

use super::link::Backend;
use crate::alloc::host::HostBlock;
use crate::alloc::pinned::Pinned;
use crate::base::lock_order::LIST;
use crate::base::sync::{Mutex, lock};
use crate::context::slot::Slot;
use crate::queue::Queue;
use crate::track::graph::external::ExternalGraph;
use crate::{Error, ErrorKind, Result};

/// Launches share a word only if there are more, which matters only if they run at once.
const WORDS: usize = 1024;
const ENDED: u32 = 0;
const RUNNING: u32 = 1;
const SEEN: u32 = 2;

pub(super) struct Words(Pinned);

impl Words {
    pub(super) fn get(&self) -> &[AtomicU32; WORDS] {
        // SAFETY: the block has this size and is aligned to a page. The host reaches it only from here,
        // and a device writes whole words.
        unsafe { &*self.0.start().cast() }
    }
}

pub(super) struct Markers {
    backend: &'static dyn Backend,
    /// They are pinned at the join, as pinning could later wait for a collective.
    words: Mutex<Option<Arc<Words>>, LIST>,
    taken: AtomicUsize,
}

/// When the poller changed each word.
#[derive(Default)]
pub(super) struct Sightings(Vec<Instant>);

impl Markers {
    pub(super) fn new(slot: &'static Slot, backend: &'static dyn Backend) -> Result<Self> {
        let bytes = size_of::<[AtomicU32; WORDS]>();
        let pinned = Pinned::new(slot, HostBlock::zeroed(bytes, 1)?, bytes);
        let words = Words(pinned.map_err(|(error, _)| error)?);
        Ok(Self {
            backend,
            words: Mutex::ranked(Some(Arc::new(words))),
            taken: AtomicUsize::new(0),
        })
    }

    /// Captures the start of a launch, and gives its word.
    pub(super) fn begin(&self, queue: &Queue, graph: &ExternalGraph) -> Result<usize> {
        lock(&self.words).iter().for_each(|words| graph.hold(words));
        let word = self.taken.fetch_add(1, Relaxed) % WORDS;
        self.write(queue, word, RUNNING).map(|()| word)
    }

    pub(super) fn end(&self, queue: &Queue, word: usize) -> Result<()> {
        self.write(queue, word, ENDED)
    }

    fn write(&self, queue: &Queue, word: usize, value: u32) -> Result<()> {
        let Some(words) = lock(&self.words).clone().filter(|words| words.0.bytes > 0) else {
            let message = "a collective in another library's graph needs pinned memory for its timeout, \
                           and this system has none; capture with `gpu.capture`";
            return Err(Error::new(ErrorKind::Capture, message));
        };
        queue.slot.with(|| {
            let first = queue.slot.driver.device_address(words.0.start())?;
            let address = first + (word * size_of::<u32>()) as u64;
            // SAFETY: `with` binds, the word is one of these, and `begin` gave them to the graph.
            unsafe { self.backend.mark(queue, words, address, value) }
        })
    }

    /// How long the oldest launch that is running has been, at least.
    pub(super) fn look(&self, Sightings(since): &mut Sightings) -> Option<Duration> {
        let (words, now) = (lock(&self.words).clone()?, Instant::now());
        since.resize(self.taken.load(Relaxed).min(WORDS), now);
        let running_for = |(word, since): (&AtomicU32, &mut Instant)| {
            if word.load(Acquire) == RUNNING
                && word.compare_exchange(RUNNING, SEEN, Relaxed, Relaxed).is_ok()
            {
                *since = Instant::now();
            }
            (word.load(Acquire) == SEEN).then(|| now.saturating_duration_since(*since))
        };
        words.get().iter().zip(since).filter_map(running_for).max()
    }

    /// Lets go of the words, as the graphs that write them hold them too.
    pub(super) fn unpin(&self) {
        let words = lock(&self.words).take();
        drop(words);
    }
}
