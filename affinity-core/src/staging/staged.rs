//! Blocking copies of pageable memory, part by part through pinned chunks.
//!
//! The caller makes all the driver calls, and in between copies memory beside the pool's threads.

use std::collections::VecDeque;
use std::time::Instant;

use super::chunks::{self, Chunk};
use super::gain::Tally;
use super::host_copy::HostCopy;
use super::policy::Plan;
use super::threads::{self, SharedCopy};
use crate::Result;
use crate::queue::Queue;
use crate::queue::recorded::RecordedEvent;

/// Does a copy, and is finished with the host's side when it returns. An upload may still be on the
/// bus. `unstaged` does the same for a part, when no chunk can be had.
///
/// # Safety
/// Both sides are valid during the call, and the device's is bound and ordered on `queue`.
pub(super) unsafe fn copy(
    queue: &Queue,
    copy: HostCopy,
    unstaged: impl Fn(HostCopy) -> Result<()>,
) -> Result<()> {
    let plan = Plan::new(copy, 1);
    let mut parts = plan.parts();
    let mut staged = Staged {
        queue,
        plan,
        to_device: copy.to_device,
        on_host: VecDeque::new(),
        on_bus: VecDeque::new(),
        spare: Vec::new(),
        has_waited: false,
        tally: Tally::start(copy.bytes()),
    };
    threads::prepare(plan.helpers);
    chunks::reclaim();
    loop {
        staged.advance(parts.len() > 0)?;
        while parts.len() > 0
            && let Some(chunk) = staged.next_chunk()?
            && let Some(part) = parts.next()
        {
            staged.start(part, chunk)?;
        }
        let is_off_the_host =
            staged.on_host.is_empty() && (copy.to_device || staged.on_bus.is_empty());
        if parts.len() == 0 && is_off_the_host {
            if plan.helpers > 0 {
                staged.tally.note();
            }
            return Ok(());
        }
        if !staged.work_or_wait()? {
            parts.next().map_or(Ok(()), &unstaged)?;
        }
    }
}

/// The chunks of one copy. It lives only within [`copy`], whose caller vouches for all its parts.
struct Staged<'a> {
    queue: &'a Queue,
    plan: Plan,
    to_device: bool,
    /// The threads' copy comes first, so that it ends before its chunk drops.
    on_host: VecDeque<(SharedCopy, HostCopy, Chunk)>,
    on_bus: VecDeque<(RecordedEvent, HostCopy, Chunk)>,
    spare: Vec<Chunk>,
    /// Whether the stream is known to have finished the work that came before.
    has_waited: bool,
    tally: Tally,
}

impl Staged<'_> {
    fn next_chunk(&mut self) -> Result<Option<Chunk>> {
        if let Some(chunk) = self.spare.pop() {
            return Ok(Some(chunk));
        }
        // Scarce chunks must not sit behind the stream's backlog while other copies could use them.
        let may_take = self.on_host.len() + self.on_bus.len() < self.plan.chunks
            && (self.has_waited || !chunks::is_scarce());
        if may_take { Chunk::take(self.queue.slot) } else { Ok(None) }
    }

    fn start(&mut self, part: HostCopy, chunk: Chunk) -> Result<()> {
        if self.to_device {
            self.copy_on_host(part, chunk);
            Ok(())
        } else {
            self.copy_on_bus(part, chunk)
        }
    }

    fn copy_on_host(&mut self, part: HostCopy, chunk: Chunk) {
        // SAFETY: the part fits the chunk, which is off the bus and is kept with the result. No two
        // parts share a byte of host memory.
        let copy = unsafe { SharedCopy::start(self.plan.memcpy(part, &chunk)) };
        self.on_host.push_back((copy, part, chunk));
    }

    fn copy_on_bus(&mut self, part: HostCopy, chunk: Chunk) -> Result<()> {
        let queue = self.queue;
        // SAFETY: the part fits the chunk, which no thread uses and is kept until the event or the drain.
        let queued = unsafe { part.through(chunk.start()).0.queue_on(queue) };
        let event = queued.and_then(|()| queue.record()).inspect_err(|_| queue.drain())?;
        self.on_bus.push_back((event, part, chunk));
        Ok(())
    }

    /// Moves on each chunk whose step has ended.
    fn advance(&mut self, needs_chunks: bool) -> Result<()> {
        while let Some(index) = self.on_host.iter().position(|(copy, ..)| copy.is_done())
            && let Some((_, part, chunk)) = self.on_host.remove(index)
        {
            if self.to_device {
                self.copy_on_bus(part, chunk)?;
            } else {
                self.spare.push(chunk);
            }
        }
        while (needs_chunks || !self.to_device)
            && self.on_bus.front().map_or(Ok(false), |(event, ..)| event.is_done())?
            && let Some((_, part, chunk)) = self.on_bus.pop_front()
        {
            self.has_waited = true;
            if self.to_device {
                self.spare.push(chunk);
            } else {
                self.copy_on_host(part, chunk);
            }
        }
        Ok(())
    }

    /// Copies a piece, or else waits for what is due next. False if there is nothing to wait for.
    fn work_or_wait(&mut self) -> Result<bool> {
        let on_bus = self.on_bus.front().filter(|_| !self.to_device || self.on_host.is_empty());
        if let Some(bytes) = self.on_host.iter().find_map(|(copy, ..)| copy.copy_piece()) {
            self.tally.own += bytes;
        } else if let Some((event, ..)) = on_bus {
            event.synchronize()?;
        } else if let Some((copy, ..)) = self.on_host.front() {
            let start = Instant::now();
            copy.finish();
            self.tally.waited += start.elapsed();
        } else if self.has_waited {
            return Ok(false);
        } else {
            self.queue.record()?.synchronize()?;
            self.has_waited = true;
            chunks::reclaim();
        }
        Ok(true)
    }
}

impl Drop for Staged<'_> {
    fn drop(&mut self) {
        for (event, _, chunk) in self.on_bus.drain(..) {
            chunk.give_back_after(event);
        }
    }
}
