//! Whether the copies of each replicated value are the same.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Weak};

use super::trace::Contents;
use crate::base::lock_order::ANYWHERE;
use crate::base::sync::{Mutex, lock};
use crate::nccl::UniqueId;
use crate::{Error, Result};

/// A call, how often it had been made, and how often its graph had been replayed.
type Key = (&'static str, u64, u64);

#[derive(Default)]
pub(super) struct Replicas(Mutex<State, ANYWHERE>);

#[derive(Default)]
struct State {
    /// The values that some ranks have yet to report.
    open: HashMap<Key, First>,
    /// The first difference that no call has returned.
    difference: Option<String>,
}

struct First {
    rank: usize,
    hash: u64,
    reports: usize,
}

impl Replicas {
    pub(super) fn of(id: Option<&UniqueId>) -> Arc<Self> {
        static JOINED: Mutex<Vec<(UniqueId, Weak<Replicas>)>, ANYWHERE> = Mutex::ranked(Vec::new());
        let Some(&id) = id else { return Arc::default() };
        let mut joined = lock(&JOINED);
        joined.retain(|(_, replicas)| replicas.strong_count() > 0);
        let known = joined
            .iter()
            .filter(|(other, _)| *other == id)
            .find_map(|(_, replicas)| replicas.upgrade());
        known.unwrap_or_else(|| {
            let new = Arc::default();
            joined.push((id, Arc::downgrade(&new)));
            new
        })
    }

    pub(super) fn report(
        &self,
        key: Key,
        (rank, world_size): (usize, usize),
        buffers: &[Contents],
    ) {
        let mut hasher = DefaultHasher::new();
        buffers.hash(&mut hasher);
        let (hash, State { open, difference }) = (hasher.finish(), &mut *lock(&self.0));
        let mut entry = match open.entry(key) {
            Entry::Occupied(entry) => entry,
            Entry::Vacant(entry) => entry.insert_entry(First { rank, hash, reports: 0 }),
        };
        let first = entry.get_mut();
        if first.hash != hash && difference.is_none() {
            *difference = Some(format!(
                "a replicated value differs between ranks {} and {} after {}. Give all ranks the same host data and seeds, \
                 or make the value on one rank and `broadcast` it",
                rank.min(first.rank),
                rank.max(first.rank),
                key.0
            ));
        }
        first.reports += 1;
        if first.reports == world_size {
            entry.remove();
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        lock(&self.0).difference.take().map_or(Ok(()), |message| Err(Error::invalid(message)))
    }
}
