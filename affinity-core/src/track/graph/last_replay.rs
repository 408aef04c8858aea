//! What a graph shares with the replay locks that it keeps between replays.

use std::sync::Arc;

use crate::Result;
use crate::queue::Queue;
use crate::queue::owner::Owner;
use crate::queue::recorded::RecordedEvent;

#[derive(Default)]
pub(crate) struct LastReplay {
    /// Whether it is being queued right now.
    pub(in crate::track) is_under_way: bool,
    /// The graph's resources whose locks were taken from it, by index.
    pub(in crate::track) taken: Vec<usize>,
    /// Those of them that were taken while it was under way, and that it must note and unlock.
    pub(in crate::track) owed: Vec<usize>,
    end: End,
    /// Whether the graph has changed streams, so that a late event would be needed each time.
    moves: bool,
}

#[derive(Default)]
enum End {
    #[default]
    Over,
    /// Somewhere on an internal stream.
    Stream(Arc<Owner>),
    Event(RecordedEvent),
}

impl LastReplay {
    /// The id of its stream, unless it is known to be over.
    pub(in crate::track) fn stream_id(&self) -> Option<u64> {
        match &self.end {
            End::Over => None,
            End::Stream(owner) => Some(owner.id),
            End::Event(event) => Some(event.stream_id()),
        }
    }

    /// An event after it. If none can be recorded, it is waited for.
    pub(crate) fn event(&mut self) -> Result<Option<&RecordedEvent>> {
        if let End::Stream(owner) = &self.end {
            match owner.stream() {
                Some(queue) => self.record_on(&queue)?,
                None => self.end = owner.end().cloned().map_or(End::Over, End::Event),
            }
        }
        Ok(if let End::Event(event) = &self.end { Some(event) } else { None })
    }

    fn record_on(&mut self, queue: &Queue) -> Result<()> {
        self.end = End::Over;
        self.end = End::Event(queue.record().inspect_err(|_| queue.drain())?);
        Ok(())
    }

    /// Makes the next replay's stream wait for it.
    #[inline]
    pub(crate) fn precede(&mut self, queue: &Queue) -> Result<()> {
        if self.stream_id().is_none_or(|id| id == queue.id) {
            return Ok(());
        }
        self.moves = true;
        self.event()?.map_or(Ok(()), |event| queue.wait(event))
    }

    /// Notes a replay that has just been queued, after this one.
    #[inline]
    pub(crate) fn set(&mut self, queue: &Queue) -> Result<()> {
        match &self.end {
            _ if self.moves || !queue.is_internal() => return self.record_on(queue),
            End::Stream(same) if same.id == queue.id => {}
            _ => self.end = End::Stream(queue.owner.clone()),
        }
        Ok(())
    }
}
