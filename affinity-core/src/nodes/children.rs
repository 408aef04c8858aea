//! Libraries' calls, each captured once, so that a list can hold it.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::template::Template;

const MOST_CALLS: usize = 8192;

/// All that decides what a call queues. It is kept whole, as two calls with one hash must not be mixed up.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Key(SmallVec<[u64; 64]>);

impl Key {
    pub(crate) fn of(value: &impl Hash) -> Self {
        let mut key = Self::default();
        value.hash(&mut key);
        key
    }
}

impl Hasher for Key {
    fn write(&mut self, bytes: &[u8]) {
        for part in bytes.chunks(8) {
            let mut word = [0; 8];
            word[..part.len()].copy_from_slice(part);
            self.0.push(u64::from_ne_bytes(word));
        }
    }

    fn finish(&self) -> u64 {
        unreachable!("a key keeps all that it is given")
    }
}

#[derive(Clone)]
pub(crate) enum Child {
    /// The call has not been made before. It may load kernels and tune, which a capture does not allow.
    Unseen,
    Seen,
    Captured(Arc<Template>),
    Uncapturable,
}

#[derive(Default)]
pub(crate) struct Children(FxHashMap<Key, Child>);

impl Children {
    /// What is known of a call, which counts as seen from now on.
    pub(crate) fn look_up(&mut self, key: &Key) -> Child {
        self.0.get(key).cloned().unwrap_or_else(|| {
            // Those that no graph holds go first.
            if self.0.len() >= MOST_CALLS {
                self.0.retain(
                    |_, child| matches!(child, Child::Captured(it) if Arc::strong_count(it) > 1),
                );
                if 2 * self.0.len() > MOST_CALLS {
                    self.0.clear();
                }
            }
            self.set(key, Child::Seen);
            Child::Unseen
        })
    }

    pub(crate) fn set(&mut self, key: &Key, child: Child) {
        self.0.insert(key.clone(), child);
    }
}
