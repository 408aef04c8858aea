//! The external graphs that use a resource. We do not see their launches, so each may be under way
//! on its stream at any time.

use std::ops::Range;
use std::sync::{Arc, Weak};

use super::external::Replays;
use crate::queue::Queue;
use crate::{Error, ErrorKind, Result};

/// The reads, then the writes, so that a read costs the same however many graphs read too.
#[derive(Default)]
pub(in crate::track) struct ExternalUses([Vec<ExternalUse>; 2]);

/// All of one graph's reads or writes, whose range spans them.
struct ExternalUse {
    replays: Weak<Replays>,
    range: Range<u64>,
}

impl ExternalUses {
    pub(in crate::track) fn add(
        &mut self,
        replays: &Arc<Replays>,
        range: &Range<u64>,
        write: bool,
    ) {
        let uses = &mut self.0[usize::from(write)];
        let known = uses.iter_mut().rev().find(|one| one.replays.as_ptr() == Arc::as_ptr(replays));
        if let Some(one) = known {
            one.range = one.range.start.min(range.start)..one.range.end.max(range.end);
        } else {
            uses.retain(|one| one.replays.strong_count() > 0);
            uses.push(ExternalUse { replays: Arc::downgrade(replays), range: range.clone() });
        }
    }

    #[inline]
    pub(in crate::track) fn is_any_alive(&self) -> bool {
        self.0.iter().flatten().any(|one| one.replays.strong_count() > 0)
    }

    /// Calls `order` once with each stream whose replays conflict with a use on `queue`.
    #[inline]
    pub(in crate::track) fn each_conflict(
        &self,
        queue: &Queue,
        range: &Range<u64>,
        write: bool,
        order: impl Fn(&Queue) -> Result<()>,
    ) -> Result<()> {
        let overlaps =
            |one: &&ExternalUse| one.range.start < range.end && range.start < one.range.end;
        let conflicts = self.0[usize::from(!write)..].iter().flatten().filter(overlaps);
        let graphs = conflicts.filter_map(|one| one.replays.upgrade());
        let mut done = Vec::new();
        for stream in graphs.flat_map(|replays| replays.streams()) {
            let is_same = stream.stream == queue.stream && stream.slot.index == queue.slot.index;
            if !is_same && !done.contains(&stream.stream) {
                if stream.is_externally_captured()? {
                    return Err(being_captured());
                }
                done.push(stream.stream);
                order(&stream)?;
            }
        }
        Ok(())
    }
}

#[cold]
fn being_captured() -> Error {
    let message = "another library's graph uses this buffer, and its stream is being captured, so this use \
                   cannot be ordered with it; make the call before the capture, or after it";
    Error::new(ErrorKind::Capture, message)
}
