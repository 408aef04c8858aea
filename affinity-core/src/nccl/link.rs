//! A rank's connection to its peers, on either back end.

use std::ffi::c_void;
use std::sync::Arc;

use super::call::Call;
use super::library::{self, Library};
use super::matcher::Matcher;
use super::{UniqueId, simulated};
use crate::Result;
use crate::context::slot::Slot;
use crate::queue::Queue;

pub(super) enum Link {
    Nccl(library::Handle),
    Simulated(simulated::Handle),
}

/// Starts what `calls` does on links as one, with `slot` current unless a call binds another. One
/// call that `is_alone` needs no group.
///
/// This and `calls` say whether the work is known to be queued. If not, it is once each link
/// [is ready](Link::is_ready).
pub(super) fn together(
    slot: &Slot,
    is_alone: bool,
    calls: impl FnOnce() -> Result<bool>,
) -> Result<bool> {
    if is_alone || slot.driver.host().is_some() {
        return calls();
    }
    // Ending a group binds each rank's device, and then the primary context of the one that was current.
    slot.with(|| Library::get()?.group(calls))
}

impl Link {
    /// Starts to join the other ranks. That is over when the link [is ready](Self::is_ready).
    pub(super) fn join(
        slot: &Slot,
        id: &UniqueId,
        matcher: &Arc<Matcher>,
        rank: usize,
    ) -> Result<(Self, Stopper)> {
        slot.with(|| {
            Ok(if let Some(host) = slot.driver.host() {
                let handle = simulated::Handle::join(host, matcher.clone(), rank)?;
                (Self::Simulated(handle), Stopper::Simulated(matcher.clone(), rank))
            } else {
                let (handle, stopper) = Library::get()?.join(id, rank, matcher.world_size)?;
                (Self::Nccl(handle), Stopper::Nccl(stopper))
            })
        })
    }

    /// Whether the host's part of the last call is over.
    pub(super) fn is_ready(&self) -> Result<bool> {
        match self {
            Self::Nccl(handle) => handle.is_ready(),
            Self::Simulated(handle) => Ok(handle.is_ready()),
        }
    }

    /// The `ncclComm_t`, or the simulator's stand-in.
    pub(super) fn raw(&self) -> *mut c_void {
        match self {
            Self::Nccl(handle) => handle.raw(),
            Self::Simulated(handle) => std::ptr::without_provenance_mut(handle.object),
        }
    }

    /// Starts the calls that are not empty, in [`together`].
    ///
    /// # Safety
    /// `queue` is of the link's slot. The calls' memory is valid, and ordered against its other
    /// uses, until the stream has run them or the link is aborted.
    pub(super) unsafe fn queue(&mut self, queue: &Queue, calls: &[Call]) -> Result<bool> {
        let mut calls = calls.iter().filter(|call| !call.is_empty()).peekable();
        if calls.peek().is_none() {
            return Ok(true);
        }
        queue.slot.with(|| match self {
            Self::Nccl(handle) => calls.try_fold(true, |all, call| {
                // SAFETY: the caller vouches for the stream and the memory, and `with` binds.
                Ok(unsafe { handle.queue(call, queue.stream) }? && all)
            }),
            Self::Simulated(handle) => {
                handle.queue(calls.copied().collect(), queue.stream).map(|()| false)
            }
        })
    }

    /// Frees the link, which may block. Unless it was stopped, what peers have yet to get is sent first.
    pub(super) fn release(self, slot: &Slot, stopped: Option<Stopped>) -> Result<()> {
        let is_abort = stopped.is_some();
        let release = || match (self, stopped) {
            (Self::Nccl(_), Some(Stopped(Some(abort)))) => abort.free(),
            (Self::Nccl(handle), _) => handle.destroy(),
            (Self::Simulated(handle), _) => handle.release(is_abort),
        };
        // A device that was given up may still be running the calls, with threads waiting for them.
        if is_abort && !slot.is_usable() { slot.despite_loss(release) } else { slot.with(release) }
    }
}

/// Ends a link's calls, queued or blocked, from another thread.
pub(super) enum Stopper {
    Nccl(library::Stopper),
    Simulated(Arc<Matcher>, usize),
}

/// A link that has been stopped. It is freed on the same thread.
pub(super) struct Stopped(Option<library::Abort>);

impl Stopper {
    /// Whether no call may be under way during [`stop`](Self::stop). None blocks then.
    pub(super) fn must_be_alone(&self) -> bool {
        matches!(self, Self::Nccl(stopper) if stopper.is_non_blocking())
    }

    /// It makes no driver call.
    ///
    /// # Safety
    /// The link has not been stopped or freed.
    pub(super) unsafe fn stop(&self) -> Stopped {
        match self {
            // SAFETY: the caller's duty is the same.
            Self::Nccl(stopper) => Stopped(Some(unsafe { stopper.stop() })),
            Self::Simulated(matcher, rank) => {
                matcher.exchange.abort(*rank);
                Stopped(None)
            }
        }
    }
}

#[cfg(all(test, feature = "sim"))]
mod tests {
    use super::*;
    use crate::{Device, Error, configure, sim};

    #[test]
    fn a_link_is_aborted_on_a_device_that_was_given_up() {
        configure("sim:3").unwrap();
        let (slot, id) = (Device::<2>::open().unwrap().queue().slot, UniqueId::new().unwrap());
        let matcher = Matcher::enrol(&id, 1, 0, slot).unwrap();
        let (link, stopper) = Link::join(slot, &id, &matcher, 0).unwrap();
        slot.health.lose(Error::invalid("given up"));
        // SAFETY: the link is new.
        let abort = unsafe { stopper.stop() };
        let (released, calls) = sim::record_calls(|| link.release(slot, Some(abort)));
        assert!(released.is_ok() && calls.contains(&"ncclCommAbort"), "{calls:?}");
    }
}
