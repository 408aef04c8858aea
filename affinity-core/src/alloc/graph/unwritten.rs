//! Buffers that outlive the capture that made them. What the capture wrote is not in them until its graph
//! has been replayed, and never is if the capture has failed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::base::sync::{Mutex, lock};
use crate::queue::Queue;
use crate::track::graph::capture::{self, Participant};
use crate::{Error, ErrorKind, Result};

/// Whether a buffer still waits for a captured write.
#[derive(Clone, Default)]
pub(super) struct Unwritten(Arc<AtomicBool>);

/// Those that a graph uses, by address, and whether it ends their wait or needs that to be over.
#[derive(Default)]
struct InGraph(Mutex<BTreeMap<usize, (Unwritten, bool)>>);

impl Unwritten {
    pub(super) fn set(&self, is_unwritten: bool) {
        self.0.store(is_unwritten, Ordering::SeqCst);
    }

    fn get(&self) -> bool {
        self.0.load(Ordering::SeqCst)
    }

    pub(super) fn check(&self) -> Result<()> {
        if self.get() { Err(holds_nothing()) } else { Ok(()) }
    }

    /// Makes the replays of the capture on `queue` end the wait, or else be refused during it. Its first use decides.
    pub(super) fn tell_replays(&self, queue: &Queue, is_writer: bool) {
        if self.get() {
            let graph = capture::participant(queue, |_| true, InGraph::default);
            lock(&graph.0).entry(Arc::as_ptr(&self.0).addr()).or_insert((self.clone(), is_writer));
        }
    }
}

impl Participant for InGraph {
    fn check(&self, _: &Queue) -> Result<()> {
        lock(&self.0)
            .values()
            .filter(|(_, is_writer)| !is_writer)
            .try_for_each(|(buffer, _)| buffer.check())
    }

    fn replay(&self, _: &Queue, launch: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        launch()?;
        let buffers = std::mem::take(&mut *lock(&self.0));
        for (buffer, _) in buffers.into_values() {
            buffer.set(false);
        }
        Ok(())
    }
}

#[cold]
fn holds_nothing() -> Error {
    let message = "a buffer was made and written in a capture whose graph has not been replayed, so it holds \
                   nothing yet; replay that graph first, or make the buffer before the capture";
    Error::new(ErrorKind::Capture, message)
}
