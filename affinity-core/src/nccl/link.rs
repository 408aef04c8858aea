//! What a rank asks of NCCL, or of its stand-in.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::sync::Arc;

use super::UniqueId;
use super::call::Call;
use super::markers::Words;
use super::matcher::Matcher;
use crate::Result;
use crate::context::slot::Slot;
use crate::driver::RawStream;
use crate::queue::Queue;

pub(super) type Joined = (Box<dyn Link>, Box<dyn Stopper>);

pub(super) trait Backend: Sync {
    fn new_id(&self) -> Result<UniqueId>;

    /// Refuses an id by which a rank could never meet its peers.
    fn check_id(&self, id: &UniqueId) -> Result<()>;

    /// Fails if the program could not use what [`Link::raw`] gives.
    fn check_lending(&self) -> Result<()>;

    /// Starts what `calls` does on links as one, with `slot` current unless a call binds another.
    ///
    /// This and `calls`, which must not panic, say whether the work is known to be queued. If not, it is once
    /// each link [is ready](Link::is_ready).
    fn together(&self, slot: &Slot, calls: &mut dyn FnMut() -> Result<bool>) -> Result<bool>;

    /// Starts to join the other ranks on the current device, in [`together`](Self::together).
    fn join(&self, id: &UniqueId, matcher: &Arc<Matcher>, rank: usize) -> Result<Joined>;

    /// Captures a write to one of the `words`.
    ///
    /// # Safety
    /// The queue's device is current, and has that word at `address`. The graph holds the words.
    unsafe fn mark(&self, queue: &Queue, words: Arc<Words>, address: u64, value: u32)
    -> Result<()>;
}

/// A rank's connection to its peers. It leaks unless it is [released](release).
pub(super) trait Link: Send {
    /// Whether the host's part of the last call is over. It is an error if any call has gone wrong.
    fn is_ready(&self) -> Result<bool>;

    /// The `ncclComm_t`.
    fn raw(&self) -> *mut c_void;

    /// Starts the calls that are not empty, of which there is at least one, and says whether they are known
    /// to be queued. Several calls need [`Backend::together`].
    ///
    /// # Safety
    /// The link's device is current and owns the stream. The calls' memory is valid, and ordered against
    /// its other uses, until the stream has run them or the link is stopped.
    unsafe fn queue(&mut self, calls: &[Call], stream: RawStream) -> Result<bool>;

    /// The part of [`release`] that runs with the link's device current.
    fn free(self: Box<Self>, stopped: Option<Stopped>) -> Result<()>;
}

/// Ends a link's calls, queued or blocked, from another thread.
pub(super) trait Stopper: Send + Sync {
    /// Whether no call may be under way during [`stop`](Self::stop). None blocks then.
    fn must_be_alone(&self) -> bool;

    /// It makes no driver call.
    ///
    /// # Safety
    /// The link has not been stopped or freed.
    unsafe fn stop(&self) -> Stopped;
}

/// Says that this thread has stopped a link, and so must be the thread that frees it.
#[derive(Default)]
pub(super) struct Stopped(PhantomData<*const ()>);

/// Frees a link, which may block, even for good. Unless it was stopped, what peers have yet to get is sent first.
pub(super) fn release(link: Box<dyn Link>, slot: &Slot, stopped: Option<Stopped>) -> Result<()> {
    // A device that was given up may still be running the calls, with threads waiting for them.
    let is_lost = stopped.is_some() && !slot.is_usable();
    let free = || link.free(stopped);
    if is_lost { slot.despite_loss(free) } else { slot.with(free) }
}
