//! The pieces of an arena that one temporary lies in.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::mapped;
use crate::Result;
use crate::base::sync::{Mutex, lock};
use crate::context::slot::Slot;
use crate::track::resource::Resource;

pub(super) struct Pieces {
    all: Vec<Arc<Resource>>,
    /// The slots that have fetched the temporary.
    peers: Mutex<BTreeSet<usize>>,
}

impl Pieces {
    pub(super) fn new(all: Vec<Arc<Resource>>) -> Self {
        Self { all, peers: Mutex::default() }
    }

    #[cfg(feature = "nccl")]
    pub(super) fn are_mapped(&self) -> bool {
        self.all.iter().any(|piece| mapped::range_of(piece).is_some())
    }

    pub(super) fn open_to(&self, peer: &Slot) -> Result<()> {
        let mut peers = lock(&self.peers);
        if !peers.contains(&peer.index) {
            self.all.iter().try_for_each(|piece| mapped::open_to(piece, peer))?;
            peers.insert(peer.index);
        }
        Ok(())
    }

    /// Makes them outlast the temporary's uses outside its graph, which their histories do not have.
    pub(super) fn outlast(&self, temporary: &Resource) {
        let slot = temporary.slot;
        if slot.is_usable() {
            let noted = slot.run_in_drop(|| {
                let events = temporary.last_events()?;
                self.all.iter().try_for_each(|piece| piece.note_reads(&events))
            });
            if !noted {
                std::mem::forget(self.all.clone());
            }
        }
    }
}
