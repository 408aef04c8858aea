//! Which stream last recorded the event of a cudarc buffer.
//!
//! cudarc has one event for all reads of a buffer, and recording it forgets the read before. So a stream must wait
//! for that event before it records it, unless the last record was its own. Only records on a stream other than the
//! buffer's are listed, so work that stays on that one finds nothing here.

use crate::base::sync::{Mutex, MutexGuard, lock};
use crate::driver::RawEvent;

const SHARD_BITS: u32 = 8;
/// We are not told when an event is destroyed, so a shard forgets its oldest beyond this many.
const SHARD_LEN: usize = 64;

/// What is known of some of the events. Its lock makes a wait and a record one step.
#[repr(align(64))]
struct Shard(Mutex<LastReaders>);

pub(super) struct LastReaders {
    /// An event's handle, and the id of the stream.
    listed: Vec<(usize, u64)>,
    has_forgotten: bool,
}

impl LastReaders {
    const fn new() -> Self {
        Self { listed: Vec::new(), has_forgotten: false }
    }

    #[inline]
    pub(super) fn lock(event: RawEvent) -> MutexGuard<'static, Self> {
        static SHARDS: [Shard; 1 << SHARD_BITS] =
            [const { Shard(Mutex::new(LastReaders::new())) }; 1 << SHARD_BITS];
        let mixed = (event.0 as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        lock(&SHARDS[(mixed >> (u64::BITS - SHARD_BITS)) as usize].0)
    }

    /// Whether the event may stand for a read on another stream than `reader`, which is `None` for the buffer's own.
    #[inline]
    pub(super) fn may_differ(&self, event: RawEvent, reader: Option<u64>) -> bool {
        match self.listed.iter().find(|(listed, _)| *listed == event.0) {
            Some(&(_, last)) => Some(last) != reader,
            None => reader.is_some() || self.has_forgotten,
        }
    }

    /// Notes that `reader` has waited for the event and recorded it.
    pub(super) fn note(&mut self, event: RawEvent, reader: Option<u64>) {
        self.listed.retain(|(listed, _)| *listed != event.0);
        self.listed.extend(reader.map(|reader| (event.0, reader)));
        if self.listed.len() > SHARD_LEN {
            self.listed.remove(0);
            self.has_forgotten = true;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn waits(readers: &mut LastReaders, event: usize, reader: Option<u64>) -> bool {
        let waits = readers.may_differ(RawEvent(event), reader);
        readers.note(RawEvent(event), reader);
        waits
    }

    #[test]
    fn only_a_change_of_stream_waits() {
        let mut readers = LastReaders::new();
        let streams = [None, None, Some(1), Some(1), Some(2), None, None];
        let waited = streams.map(|reader| waits(&mut readers, 8, reader));
        assert_eq!(waited, [false, false, true, false, true, true, false]);
    }

    #[test]
    fn a_forgotten_read_is_waited_for() {
        let mut readers = LastReaders::new();
        assert!((0..=SHARD_LEN).all(|event| waits(&mut readers, event, Some(1))));
        assert_eq!(readers.listed.len(), SHARD_LEN);
        assert!(waits(&mut readers, 0, None));
    }
}
