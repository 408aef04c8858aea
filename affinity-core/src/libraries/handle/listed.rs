//! A library's call inside `graphed`. It is captured once, and the list holds that graph as a child.

use std::hash::Hash;
use std::sync::Arc;

use super::Handle;
use super::tracked::Tracked;
use crate::Result;
use crate::nodes::children::{Child, Key};
use crate::nodes::template::Template;
use crate::queue::{Kind, Queue};
use crate::track::graph::escape::Call;
use crate::track::graph::listing;
use crate::track::submit::UseList;
use crate::track::usage::Use;

type Operation<'a, H> = &'a mut dyn FnMut(&mut H, &[Use<'_>]) -> Result<()>;

impl<H: Handle> Tracked<H> {
    /// [`Tracked::submit`] for a call that queues the same work whenever its name, its `arguments` and the ranges of its uses
    /// are the same, and that changes nothing on the host.
    #[inline]
    pub(crate) fn submit_repeatable<const K: usize>(
        &mut self,
        queue: &Queue,
        (name, arguments): (&'static str, impl Hash),
        uses: [Use<'_>; K],
        mut operation: impl FnMut(&mut H, &[Use<'_>]) -> Result<()>,
    ) -> Result<()> {
        if queue.is_listing_here() {
            let ranges = uses
                .each_ref()
                .map(crate::track::usage::Use::access)
                .map(|access| (access.address, access.bytes));
            if self.list(
                queue,
                name,
                &Key::of(&(self.id, name, arguments, ranges)),
                &uses,
                &mut operation,
            )? {
                return Ok(());
            }
        }
        self.submit(queue, name, uses, operation)
    }

    /// Lists a call, or gives false if it has to be queued.
    #[inline(never)]
    fn list(
        &mut self,
        queue: &Queue,
        name: &'static str,
        key: &Key,
        uses: &[Use<'_>],
        operation: Operation<'_, H>,
    ) -> Result<bool> {
        let own = self.resource.clone();
        let all: UseList<'_> = uses.iter().map(Use::again).chain([Use::all_of(&own)]).collect();
        if !queue.can_defer(&all)? {
            return Ok(false);
        }
        let mut child = listing::with_kept(queue, |kept| kept.children.look_up(key));
        if let Child::Seen = child {
            // The direct call that follows a failure reports any error that is not the capture's.
            child = self
                .capture(queue, uses, operation)
                .map_or(Child::Uncapturable, |it| Child::Captured(Arc::new(it)));
            listing::with_kept(queue, |kept| kept.children.set(key, child.clone()));
            listing::note_new_child(queue)?;
        }
        let Child::Captured(template) = child else { return Ok(false) };
        // SAFETY: the key says that the graph uses these ranges and this handle, and only this cache has the graph.
        unsafe { queue.list(Call::Function(name), &all, |list| list.child(name, template)) }
    }

    #[cold]
    fn capture(
        &mut self,
        queue: &Queue,
        uses: &[Use<'_>],
        operation: Operation<'_, H>,
    ) -> Result<Template> {
        let (slot, stream) = (queue.slot, listing::with_kept(queue, |kept| kept.capture.take()));
        let stream =
            stream.map_or_else(|| Queue::create(slot, 0, Kind::Capture(Box::new(()))), Ok)?;
        // SAFETY: the stream is the cache's own, and has been taken from it.
        let captured = unsafe {
            Template::capture(slot, stream.stream, || {
                self.ask(&stream, |handle| operation(handle, uses))
            })
        };
        listing::with_kept(queue, |kept| kept.capture = Some(stream));
        // The pool would take it for a graph's handle while it is on that stream.
        self.ask(queue, |_| Ok(()))?;
        captured.map(|(template, ())| template)
    }
}
