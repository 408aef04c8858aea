//! Ending the graphs that use a buffer when its owner drops it.
//!
//! The owner has mostly replaced it, as in `x = gpu.upload(..)?`, so a replay would compute with the
//! old one and nobody would notice. Such a graph is *stale*: it refuses to replay, and lets go of all
//! that it used.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock, Weak};

use super::capture::CapturedUse;
use super::replay::GraphUses;
use crate::base::lock_order::GRAPH;
use crate::base::process;
use crate::base::size::amount;
use crate::base::sync::{Mutex, lock};
use crate::queue::Queue;
use crate::track::resource::Resource;
use crate::{Error, ErrorKind, Result};

/// By the addresses of a resource and of a graph that holds it.
static GRAPHS: Mutex<BTreeMap<(usize, usize), Weak<Replayable>>> = Mutex::new(BTreeMap::new());

fn address<T>(value: &T) -> usize {
    std::ptr::from_ref(value).addr()
}

/// A graph's uses, until it is stale.
pub(crate) struct Replayable {
    uses: Mutex<Option<GraphUses>, GRAPH>,
    /// The size of the first of its buffers to be dropped.
    dropped: OnceLock<usize>,
}

impl Replayable {
    /// For a capture that has just ended, and began in `epoch`. A buffer that was both made and dropped
    /// since then is the graph's own.
    pub(crate) fn new(uses: Vec<CapturedUse>, epoch: u64) -> Arc<Self> {
        let this = Arc::new(Self { uses: Mutex::ranked(None), dropped: OnceLock::new() });
        let uses = GraphUses::new(uses);
        let mut graphs = lock(&GRAPHS);
        for resource in uses.resources() {
            if !resource.is_dropped.load(SeqCst) {
                graphs.insert((address(resource), address(&*this)), Arc::downgrade(&this));
            } else if resource.epoch < epoch {
                this.dropped.get_or_init(|| resource.bytes());
            }
        }
        drop(graphs);
        *lock(&this.uses) = Some(uses);
        this.let_go_if_stale();
        this
    }

    #[cfg(feature = "nccl")]
    pub(crate) fn check(&self) -> Result<()> {
        self.dropped.get().map_or(Ok(()), |&bytes| Err(stale(bytes)))
    }

    /// [`GraphUses::submit`], unless the graph is stale.
    #[inline]
    pub(crate) fn submit(&self, queue: &Queue, launch: impl FnOnce() -> Result<()>) -> Result<()> {
        queue.slot.check()?;
        let outcome = match (lock(&self.uses).as_mut(), self.dropped.get()) {
            (Some(uses), None) => uses.submit(queue, launch),
            (_, bytes) => Err(stale(bytes.copied().unwrap_or_default())),
        };
        self.let_go_if_stale();
        outcome
    }

    /// A replay that is being queued may be waiting for this thread, so it is left to do that itself.
    #[inline]
    fn let_go_if_stale(&self) {
        if self.dropped.get().is_some() {
            self.let_go(self.uses.try_lock().and_then(|mut uses| uses.take()));
        }
    }

    fn let_go(&self, uses: Option<GraphUses>) {
        // In a forked child, a thread that is gone may have held the lock.
        if let Some(uses) = uses.filter(|_| process::is_running()) {
            let mut graphs = lock(&GRAPHS);
            for resource in uses.resources() {
                graphs.remove(&(address(resource), address(self)));
            }
            drop(graphs);
        }
    }
}

impl Drop for Replayable {
    fn drop(&mut self) {
        let uses = self.uses.get_mut().take();
        self.let_go(uses);
    }
}

/// Makes the graphs that use a buffer stale, as its owner is dropping it.
#[cold]
pub(crate) fn owner_dropped(buffer: &Resource) {
    if !process::is_running() {
        return;
    }
    buffer.is_dropped.store(true, SeqCst);
    let users = (address(buffer), 0)..=(address(buffer), usize::MAX);
    let users: Vec<_> = lock(&GRAPHS).range(users).filter_map(|(_, one)| one.upgrade()).collect();
    for graph in users {
        graph.dropped.get_or_init(|| buffer.bytes());
        graph.let_go_if_stale();
    }
}

#[cold]
fn stale(bytes: usize) -> Error {
    let message = format!(
        "this graph uses a buffer of {} that has been dropped or replaced, so a replay would work on the old \
         one; change a buffer in place, as with `upload_into` or `copy`, or capture again. If only the graph \
         needs the buffer, hand it over with `graph.keep(buffer)`",
        amount(bytes)
    );
    Error::new(ErrorKind::Capture, message)
}
