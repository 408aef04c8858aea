//! The operations of a capture.
//!
//! Our own launches, copies and memsets are only listed. Other code queues its work on a stream that the driver captures, and
//! each *span* of nodes that appears there is one operation. The spans stay a chain, as such code may have state of its own.

use super::graph::Built;
use super::kernel::Reach;
use super::list::{Kind, List, Span, Touch};
use super::template::Template;
use crate::Result;
use crate::context::slot::Slot;
use crate::driver::{DeviceCopy, RawNode, RawStream};

/// Each method needs the context to be current.
pub(crate) struct Recording {
    slot: &'static Slot,
    stream: RawStream,
    list: List,
    /// The last nodes of the last span, and those that depended on them as it ended.
    tails: Vec<RawNode>,
    side_branches: Vec<RawNode>,
    /// How many calls of other code are under way.
    depth: usize,
    /// The only such call, while nothing else has been recorded since it began.
    call: Option<Call>,
}

/// A call of other code.
pub(crate) struct Call {
    pub(crate) name: &'static str,
    pub(crate) reach: Reach,
    pub(crate) touches: Vec<Touch>,
}

impl Recording {
    /// # Safety
    /// The stream is the slot's, and is being captured whenever a method other than [`Recording::build`] is called.
    pub(crate) unsafe fn new(slot: &'static Slot, stream: RawStream) -> Self {
        Self {
            slot,
            stream,
            list: List::default(),
            tails: Vec::new(),
            side_branches: Vec::new(),
            depth: 0,
            call: None,
        }
    }

    /// Lists the nodes that have appeared since the last span, if any.
    fn end_span(&mut self, call: Option<Call>) -> Result<()> {
        let (driver, stream) = (self.slot.driver, self.stream);
        // SAFETY: `new` was promised a stream that is being captured, and the nodes are that capture's.
        let (tails, dependents) =
            unsafe { (driver.capture_tails(stream)?, |of| driver.capture_dependents(stream, of)) };
        if tails == self.tails {
            return Ok(());
        }
        let mut heads = dependents(&self.tails)?;
        heads.retain(|node| !self.side_branches.contains(node));
        self.side_branches = dependents(&tails)?;
        self.tails.clone_from(&tails);
        let unknown = Call { name: "other code", reach: Reach::Anything, touches: Vec::new() };
        let Call { name, reach, touches } = call.unwrap_or(unknown);
        for touch in touches {
            self.list.touch(touch);
        }
        self.list.push(name, Kind::Span(Box::new(Span { heads, tails }), reach.max(Reach::Serial)));
        Ok(())
    }

    /// The list, for an operation that comes after all that the stream has been given.
    pub(crate) fn list(&mut self) -> Result<&mut List> {
        self.call = None;
        self.end_span(None).map(|()| &mut self.list)
    }

    /// Call it before other code queues work, and [`Recording::end_call`] afterwards, unless this fails.
    pub(crate) fn begin_call(&mut self, describe: impl FnOnce(&mut List) -> Call) -> Result<()> {
        let call = describe(self.list()?);
        self.call = Some(call).filter(|_| self.depth == 0);
        (self.depth, self.list.runs_alone) = (self.depth + 1, true);
        Ok(())
    }

    pub(crate) fn end_call(&mut self) -> Result<()> {
        (self.depth, self.list.runs_alone) = (self.depth - 1, self.depth > 1);
        let call = self.call.take();
        self.end_span(call)
    }

    /// The graph of a capture that has ended, after a last [`Recording::list`]. Each copy goes to a temporary, before the operation at its position.
    pub(crate) fn build(
        mut self,
        template: Template,
        copies: &[(usize, DeviceCopy)],
    ) -> Result<Built> {
        self.list.insert_copies("restoring a buffer", copies);
        Built::new(template, &mut self.list, None)
    }
}
