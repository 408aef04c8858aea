//! Queueing one operation: bind, wait for conflicting uses, queue, then note the uses.

use std::sync::Arc;

use smallvec::SmallVec;

use super::graph::escape::{self, Call};
use super::graph::external::ExternalGraph;
use super::graph::{capture, listing};
use super::lender::Lender;
use super::resource::{Release, Resource};
use super::usage::{LockHolder, Use};
use crate::context::bind::must_relax;
use crate::nodes::list::List;
use crate::nodes::recording::Recording;
use crate::queue::recorded::RecordedEvent;
use crate::queue::{Kind, Queue};
use crate::{Error, ErrorKind, Result};

/// A list of uses that can grow while the work is being queued.
pub(crate) type UseList<'a> = SmallVec<[Use<'a>; 8]>;

/// The uses of work that is being queued on a stream. They have been ordered after the earlier ones,
/// and are noted for later ones by [`Submission::end`], or on a panic or an early return by the drop.
pub(crate) struct Submission<'a, U: AsRef<[Use<'a>]> = UseList<'a>> {
    queue: &'a Queue,
    uses: U,
    is_open: bool,
}

impl<'a, U: AsRef<[Use<'a>]>> Submission<'a, U> {
    /// Makes `queue` wait for whatever conflicts with these uses.
    #[inline]
    pub(crate) fn begin(queue: &'a Queue, call: Call, uses: U) -> Result<Self> {
        if escape::is_watching() {
            escape::note(queue, call, uses.as_ref().iter());
        }
        uses.as_ref().iter().try_for_each(|one| queue.order(one))?;
        // Last, as ordering leaves out the waits that another thread has just made.
        queue.follow_other_threads()?;
        queue.begin_work(call, uses.as_ref())?;
        Ok(Self { queue, uses, is_open: true })
    }

    /// Notes the uses whatever the work's `outcome`, as a failure may have queued a part of it.
    #[inline]
    pub(crate) fn end<R>(&mut self, outcome: Result<R>) -> Result<R> {
        self.is_open = false;
        let noted = if self.queue.is_capture() {
            capture::record(self.queue, Recording::end_call)
        } else {
            self.queue.note(self.uses.as_ref())
        };
        outcome.and_then(|value| noted.map(|()| value))
    }

    #[cold]
    fn end_in_drop(&mut self) {
        if let Err(error) = self.end(Ok(())) {
            self.queue.slot.health.defer(error);
        }
    }
}

impl<'a> Submission<'a> {
    /// One with no uses yet.
    #[inline]
    pub(crate) fn new(queue: &'a Queue) -> Result<Self> {
        queue.follow_other_threads()?;
        queue.begin_work(Call::Function("with_raw"), &[])?;
        Ok(Self { queue, uses: UseList::new(), is_open: true })
    }

    /// Orders one more use, of work that is queued by hand.
    #[inline]
    pub(crate) fn add(&mut self, usage: Use<'a>) -> Result<()> {
        if escape::is_watching() {
            escape::note(self.queue, Call::Function("with_raw"), std::iter::once(&usage));
        }
        self.queue.order(&usage)?;
        self.uses.push(usage);
        self.queue.follow_other_threads()
    }
}

impl<'a, U: AsRef<[Use<'a>]>> Drop for Submission<'a, U> {
    #[inline]
    fn drop(&mut self) {
        if self.is_open {
            self.end_in_drop();
        }
    }
}

/// Takes the resource's replay lock for a use, if that is needed.
#[inline]
fn lock_out_replays(one: &Use<'_>, resource: &Resource) -> Result<()> {
    if resource.replay_lock.is_needed() && one.lock_holder.get() == LockHolder::Nobody {
        if let Release::Temporary(place) = &resource.release {
            place.check_other_use(one.write)?;
        }
        let place = resource.replay_lock.lock(resource, &one.range, one.write)?;
        one.lock_holder.set(LockHolder::Use(place));
    }
    Ok(())
}

impl Queue {
    /// Runs `operation`, which queues work on this stream that makes these uses, with the context
    /// current and the work ordered against all other uses. It must queue nothing else.
    #[inline]
    pub(crate) fn submit<R>(
        &self,
        call: Call,
        uses: &[Use<'_>],
        operation: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        self.slot.with(|| Submission::begin(self, call, uses)?.end(operation()))
    }

    /// [`Queue::submit`] where nanoseconds count: `uses` are not even listed if all their
    /// `resources` are single-stream here. A kernel saves the relaxed mode too, as a launch
    /// cannot break a capture on another stream.
    #[inline]
    pub(crate) fn submit_fast<'a, U: AsRef<[Use<'a>]>, R>(
        &self,
        call: Call,
        resources: impl Iterator<Item = &'a Resource> + Clone,
        uses: impl FnOnce() -> U,
        operation: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        let (slot, found) = (self.slot, self.slot.current_id());
        if found != Ok(slot.context_id)
            || escape::is_watching()
            || self.is_listing()
            || (self.is_per_thread() && !self.is_ready_on_this_thread(resources.clone()))
            || (!matches!(call, Call::Kernel(_) | Call::Launcher(..)) && must_relax())
            || !resources.clone().all(|resource| self.needs_no_ordering(resource))
        {
            return slot.bind_slowly(found, || {
                Submission::begin(self, call, uses().as_ref())?.end(operation())
            });
        }
        let result = operation().map_err(|error| slot.diagnose(error));
        // Another stream may have turned to a buffer meanwhile.
        let noted = if resources.clone().all(|resource| resource.is_single_stream_on(self)) {
            self.tell_other_threads_bound().and_then(|()| self.tell_listeners(resources))
        } else {
            slot.bind_slowly(found, || self.note(uses().as_ref()))
        };
        result.and_then(|value| noted.map(|()| value))
    }

    /// Puts the work that the stream is given next after all that is listed.
    #[inline]
    fn begin_work(&self, call: Call, uses: &[Use<'_>]) -> Result<()> {
        if !self.is_listing() {
            Ok(())
        } else if self.is_capture() {
            capture::begin_call(self, call, uses)
        } else {
            self.try_flush(call.name())
        }
    }

    /// Whether work with these uses can go into a list of `graphed`.
    #[inline]
    pub(crate) fn can_defer(&self, uses: &[Use<'_>]) -> Result<bool> {
        // The owner of borrowed memory may use it, or free it, as soon as the borrow ends.
        let is_borrowed = |resource: &Resource| matches!(resource.release, Release::External(_));
        let resources = || uses.iter().filter_map(Use::resource);
        if !self.is_listing_here() || listing::Paused::is_any() || resources().any(is_borrowed) {
            return Ok(false);
        }
        // The stream's owner may launch a graph of its own there at any time.
        let is_in_graph =
            |resource: &Resource| resource.was_captured() && resource.is_in_external_graph();
        Ok(!matches!(self.kind, Kind::External(_))
            || !resources().any(is_in_graph) && !self.is_externally_captured()?)
    }

    /// [`Queue::submit`] for work that `add` puts into a list, in a capture or in `graphed`. If this gives false, nothing
    /// has been done, and the work must be submitted.
    ///
    /// # Safety
    /// The seam's contract holds for what `add` lists, while the uses are ordered and their buffers alive. It lists
    /// at least one operation.
    #[inline]
    pub(crate) unsafe fn list(
        &self,
        call: Call,
        uses: &[Use<'_>],
        add: impl FnOnce(&mut List),
    ) -> Result<bool> {
        if !self.is_capture() && !self.can_defer(uses)? {
            return Ok(false);
        }
        self.slot.check()?;
        if escape::is_watching() {
            escape::note(self, call, uses.iter());
        }
        uses.iter().try_for_each(|one| self.order(one))?;
        if self.is_capture() {
            capture::list(self, uses, add)?;
        } else {
            // SAFETY: `can_defer` has found this thread to be the lister, and the caller vouches for the rest.
            unsafe { listing::add(self, uses, add) }?;
            if !uses
                .iter()
                .filter_map(Use::resource)
                .all(|resource| resource.is_single_stream_on(self))
            {
                self.note_slowly(uses)?;
            }
        }
        Ok(true)
    }

    /// Whether the per-thread stream has no other thread's work to wait for, or borrow to refuse.
    #[inline]
    fn is_ready_on_this_thread<'a>(
        &self,
        mut resources: impl Iterator<Item = &'a Resource>,
    ) -> bool {
        let is_here = |resource: &Resource| matches!(&resource.release, Release::External(lender) if lender.is_reachable());
        self.follows_other_threads() && resources.all(is_here)
    }

    #[inline]
    fn needs_no_ordering(&self, resource: &Resource) -> bool {
        resource.is_single_stream_on(self) && !resource.replay_lock.is_needed()
    }

    #[inline]
    fn order(&self, one: &Use<'_>) -> Result<()> {
        match one.resource {
            Some(resource) if self.is_per_thread() || !self.needs_no_ordering(resource) => {
                self.order_slowly(one, resource)
            }
            _ => Ok(()),
        }
    }

    #[inline(never)]
    fn order_slowly(&self, one: &Use<'_>, resource: &Arc<Resource>) -> Result<()> {
        if self.is_capture() {
            return capture::add(self, resource, one.range.clone(), one.write);
        }
        if let Release::External(lender) = &resource.release {
            lender.check_use(self)?;
        }
        if !resource.is_single_stream_on(self)
            && let Some(graph) = self.external_graph()?
        {
            return self.add_to_graph(&graph, one, resource);
        }
        lock_out_replays(one, resource)?;
        if resource.is_single_stream_on(self) {
            return Ok(());
        }
        resource.order(self, &one.range, one.write)
    }

    /// Orders a use that this stream's owner is capturing.
    #[cold]
    fn add_to_graph(
        &self,
        graph: &ExternalGraph,
        one: &Use<'_>,
        resource: &Arc<Resource>,
    ) -> Result<()> {
        let is_graphs_own = match &resource.release {
            Release::External(_) => {
                let message = "this stream's owner is capturing a graph, which could not be ordered with a buffer \
                               that was borrowed on another stream; borrow it through this token, in the capture";
                return Err(Error::new(ErrorKind::Capture, message));
            }
            Release::Temporary(place) => place.capture(&graph.outside, resource, one.write)?,
            _ => false,
        };
        if !is_graphs_own {
            resource.replay_lock.require();
            lock_out_replays(one, resource)?;
            graph.hold(resource);
        }
        // The rest of it may be where the graph writes a dropped buffer.
        let range = if is_graphs_own && one.write { &resource.extent } else { &one.range };
        resource.note_external(&graph.replays, range, one.write)?;
        one.is_captured.set(true);
        graph.begin_work(self)
    }

    /// If a use cannot be noted, it is waited for.
    #[inline]
    fn note(&self, uses: &[Use<'_>]) -> Result<()> {
        let is_single_stream =
            |one: &Use<'_>| one.resource.is_none_or(|resource| resource.is_single_stream_on(self));
        if uses.iter().all(is_single_stream) {
            self.tell_other_threads()?;
        } else {
            self.note_slowly(uses)?;
        }
        self.tell_listeners(uses.iter().filter_map(Use::resource))
    }

    #[inline]
    fn tell_listeners<'a>(&self, resources: impl Iterator<Item = &'a Resource>) -> Result<()> {
        for resource in resources {
            if let Release::External(Lender { listener: Some(listener), .. }) = &resource.release {
                listener.tell(resource.slot).inspect_err(|_| self.drain())?;
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn note_slowly(&self, uses: &[Use<'_>]) -> Result<()> {
        if uses.iter().any(|one| one.is_captured.get()) {
            return self.external_graph()?.map_or(Ok(()), |graph| graph.end_work(self));
        }
        let note = |event: RecordedEvent| {
            let tracked = uses.iter().filter_map(|one| Some((one, one.resource?)));
            tracked.filter(|(_, resource)| !resource.is_single_stream_on(self)).try_for_each(
                |(one, resource)| resource.note(self, &one.range, one.write, event.clone()),
            )
        };
        self.record_lazily().and_then(note).inspect_err(|_| self.drain())
    }
}
