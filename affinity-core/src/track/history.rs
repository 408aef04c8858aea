//! The uses of a multi-stream resource that later ones may have to wait for.

use std::ops::Range;
use std::sync::{Arc, Weak};

use super::graph::external_uses::ExternalUses;
use super::range_tree::RangeTree;
use crate::queue::owner::Owner;
use crate::queue::recorded::RecordedEvent;

/// How many uses in a row first make a resource single-stream again. It doubles each time, so one that
/// keeps changing streams stays multi-stream.
pub(super) const FIRST_STREAK: u32 = 16;
/// How many ranges one stream may have on record before they go into a tree.
const RANGES_PER_STREAM: usize = 8;
/// How long the record gets before finished entries are looked for.
const PRUNE_AT: usize = 32;

pub(super) struct History {
    /// The last internal stream of the resource's slot to use it, which takes its free if it is still there.
    pub(super) owner: Arc<Owner>,
    pub(super) entries: Vec<PastUse>,
    pub(super) external: ExternalUses,
    /// How many uses in a row the owner stream has made.
    pub(super) streak: u32,
    streak_needed: u32,
    /// How many more uses are added before finished entries are looked for.
    prune_in: usize,
    /// The last stream to write only a part.
    part_writer: u64,
    /// Streams work on parts of it side by side, so it stays multi-stream: a late event would make
    /// one wait for another's part.
    is_divided: bool,
    identity: Option<Arc<()>>,
}

/// One use, or all of one stream's reads or writes. Then the range spans them and the event is the last.
pub(super) struct PastUse {
    pub(super) range: Range<u64>,
    pub(super) write: bool,
    pub(super) event: RecordedEvent,
    parts: Option<Box<Parts>>,
}

struct Parts {
    tree: RangeTree<RecordedEvent>,
    prune_at: usize,
}

impl PastUse {
    pub(super) fn new(range: Range<u64>, write: bool, event: RecordedEvent) -> Self {
        Self { range, write, event, parts: None }
    }

    /// The event after its uses of this range, if it has any.
    pub(super) fn event_for(&self, range: &Range<u64>) -> Option<&RecordedEvent> {
        match &self.parts {
            _ if self.range.end <= range.start || range.end <= self.range.start => None,
            Some(parts) => parts.tree.latest(range),
            None => Some(&self.event),
        }
    }

    /// Takes in a single use of the same kind and stream.
    fn absorb(&mut self, other: Self) {
        let parts = self.parts.get_or_insert_with(|| {
            let mut tree = RangeTree::default();
            tree.insert(self.range.clone(), self.event.clone());
            Box::new(Parts { tree, prune_at: 8 * PRUNE_AT })
        });
        self.range = self.range.start.min(other.range.start)..self.range.end.max(other.range.end);
        // Two threads may note their uses in either order.
        if self.event.precedes(&other.event) {
            self.event = other.event;
        }
        parts.tree.insert(other.range, self.event.clone());
        if parts.tree.size() >= parts.prune_at {
            parts.tree.forget(is_finished);
            parts.prune_at = 8 * PRUNE_AT + 3 * parts.tree.size();
        }
    }
}

fn is_finished(event: &RecordedEvent) -> bool {
    event.is_done().unwrap_or_else(|error| {
        event.slot().health.defer(error);
        !event.slot().is_usable()
    })
}

impl History {
    #[inline]
    pub(super) fn new(owner: Arc<Owner>) -> Self {
        Self {
            owner,
            entries: Vec::new(),
            external: ExternalUses::default(),
            streak: 0,
            streak_needed: FIRST_STREAK,
            prune_in: 0,
            part_writer: 0,
            is_divided: false,
            identity: None,
        }
    }

    /// Something that stands for the resource, and ends with it.
    pub(super) fn identity(&mut self) -> Weak<()> {
        Arc::downgrade(self.identity.get_or_insert_default())
    }

    /// Forgets all but its owner, to serve another resource.
    #[inline]
    pub(super) fn clear(&mut self) {
        if !self.entries.is_empty() || self.identity.is_some() {
            (self.identity, self.is_divided) = (None, false);
            self.entries.clear();
        }
    }

    /// Moves the entries out.
    pub(super) fn take(&mut self) -> Self {
        let entries = std::mem::take(&mut self.entries);
        Self {
            owner: self.owner.clone(),
            entries,
            external: ExternalUses::default(),
            identity: None,
            ..*self
        }
    }

    /// Counts a use by the owner stream. True if it now has the resource to itself, and then the
    /// entries are gone.
    pub(super) fn extend_streak(&mut self) -> bool {
        self.streak += u32::from(!self.is_divided);
        if self.streak < self.streak_needed {
            return false;
        }
        self.streak = 0;
        let owner = self.owner.id;
        self.forget_finished(owner);
        let alone = self.entries.iter().all(|entry| entry.event.stream_id() == owner);
        if alone {
            self.entries.clear();
            self.streak_needed = self.streak_needed.saturating_mul(2);
        }
        alone
    }

    pub(super) fn add(&mut self, new: PastUse, extent: &Range<u64>) {
        let stream = new.event.stream_id();
        if new.range != *extent {
            let has_returned = self.streak_needed > FIRST_STREAK && stream != self.owner.id;
            self.is_divided |=
                has_returned || new.write && ![0, stream].contains(&self.part_writer);
            self.part_writer = if new.write { stream } else { self.part_writer };
        } else if new.write {
            (self.part_writer, self.is_divided) = (0, false);
        }

        // A write has waited for all that it covers, and a stream's later read covers its earlier one.
        self.entries.retain(|old| {
            let covered = new.range.start <= old.range.start && old.range.end <= new.range.end;
            !(covered && (new.write || (!old.write && old.event.precedes(&new.event))))
        });

        let write = new.write;
        let is_alike = |old: &PastUse| old.write == write && old.event.stream_id() == stream;
        if let Some(all) = self.entries.iter_mut().find(|old| old.parts.is_some() && is_alike(old))
        {
            all.absorb(new);
        } else if self.entries.iter().filter(|old| is_alike(old)).count() >= RANGES_PER_STREAM {
            let alike = self.entries.extract_if(.., |old| is_alike(old)).chain([new]);
            let all = alike.reduce(|mut all, next| {
                all.absorb(next);
                all
            });
            self.entries.extend(all);
        } else {
            self.entries.push(new);
        }

        self.prune_in = self.prune_in.saturating_sub(1);
        if self.entries.len() >= PRUNE_AT && self.prune_in == 0 {
            self.forget_finished(0);
            self.prune_in = self.entries.len();
        }
    }

    /// Drops the entries that have finished, without asking about those on stream `except`.
    fn forget_finished(&mut self, except: u64) {
        self.entries
            .retain(|entry| entry.event.stream_id() == except || !is_finished(&entry.event));
    }
}
