//! A stream that submits late. Inside `graphed`, its work is listed, and is queued when anything else needs the stream.

use std::sync::Arc;

use super::recorded::RecordedEvent;
use crate::base::lock_order::LISTED;
use crate::base::sync::{Mutex, lock};
use crate::context::slot::Slot;
use crate::driver::RawStream;
use crate::nodes::cache::Graphs;
use crate::nodes::list::List;
use crate::{Error, ErrorKind, Result};

/// What a cache lends to a stream for one call.
#[derive(Default)]
pub(crate) struct Listed {
    pub(crate) list: List,
    pub(crate) graphs: Graphs,
}

pub(super) struct Deferred {
    slot: &'static Slot,
    /// It is live while anything is listed.
    stream: RawStream,
    is_external: bool,
    state: Mutex<State, LISTED>,
}

#[derive(Default)]
struct State {
    listed: Option<Box<Listed>>,
    /// An event to record after what is listed.
    promise: Option<RecordedEvent>,
    /// Why some listed work was not queued. Its later work must then not be queued either.
    failure: Option<Error>,
}

impl Deferred {
    pub(super) fn new(slot: &'static Slot, stream: RawStream, is_external: bool) -> Arc<Self> {
        Arc::new(Self { slot, stream, is_external, state: Mutex::default() })
    }

    pub(super) fn begin(&self, listed: Box<Listed>) {
        lock(&self.state).listed = Some(listed);
    }

    /// Queues the rest, and gives back what [`Deferred::begin`] took.
    pub(super) fn end(&self) -> (Option<Box<Listed>>, Result<()>) {
        let mut state = lock(&self.state);
        self.queue(&mut state, "the end of the closure");
        (state.listed.take(), state.failure.take().map_or(Ok(()), Err))
    }

    pub(super) fn check(&self) -> Result<()> {
        lock(&self.state).check()
    }

    /// # Safety
    /// The seam's contract holds for each operation that `add` lists, from now until that is queued.
    #[inline]
    pub(super) unsafe fn add<R>(&self, add: impl FnOnce(&mut Listed) -> R) -> Result<R> {
        let mut state = lock(&self.state);
        state.check()?;
        Ok(add(state
            .listed
            .as_mut()
            .expect("only the thread that began it adds, and that ends it")))
    }

    /// An event that will be recorded after all that is listed, unless nothing is.
    pub(super) fn promise(
        &self,
        make: impl FnOnce() -> Result<RecordedEvent>,
    ) -> Result<Option<RecordedEvent>> {
        let mut state = lock(&self.state);
        if state.promise.is_none() && state.list().is_some_and(|list| list.len() > 0) {
            state.promise = Some(make()?);
        }
        Ok(state.promise.clone())
    }

    /// Queues what is listed, if it `is_due`. `why` is what needs the stream.
    pub(super) fn flush(&self, why: &'static str, is_due: impl FnOnce(&List) -> bool) {
        let mut state = lock(&self.state);
        if state.list().is_some_and(is_due) {
            self.queue(&mut state, why);
        }
    }

    fn queue(&self, state: &mut State, why: &'static str) {
        let Self { slot, stream, .. } = *self;
        let Some(Listed { list, graphs }) =
            state.listed.as_deref_mut().filter(|it| it.list.len() > 0)
        else {
            return;
        };
        // SAFETY: the stream is live, `with` binds its context, and those who listed the operations vouch for them.
        let queued = slot.with(|| unsafe {
            if self.is_external && slot.driver.is_capturing(stream)? {
                let message = "this stream's owner began a capture inside `graphed`, so the work before that could not \
                               be queued; begin the capture before `graphed`, or after it";
                return Err(Error::new(ErrorKind::Capture, message));
            }
            graphs.launch((slot, stream), list, why)
        });
        list.clear();
        let is_captured = queued.as_ref().is_err_and(|error| error.kind() == ErrorKind::Capture);
        // SAFETY: the stream is live, and is the one that the event was made for.
        let kept = state
            .promise
            .take()
            .map(|promise| unsafe { promise.keep((!is_captured).then_some(stream)) });
        state.failure = queued.and(kept.unwrap_or(Ok(()))).err();
    }
}

impl State {
    fn list(&self) -> Option<&List> {
        self.listed.as_ref().map(|listed| &listed.list)
    }

    #[inline]
    fn check(&self) -> Result<()> {
        self.failure.as_ref().map_or(Ok(()), |failure| Err(failure.duplicate()))
    }
}
