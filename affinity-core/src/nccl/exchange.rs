//! Where simulated ranks leave data for each other.

use std::collections::{BTreeMap, BTreeSet};

use super::call::{Participants, Round, Rounds, Side};
use crate::base::lock_order::ANYWHERE;
use crate::base::sync::{Mutex, lock};

/// The data on its way between the ranks of one communicator.
#[derive(Default)]
pub(super) struct Exchange(pub(super) Mutex<Board, ANYWHERE>);

#[derive(Default)]
pub(super) struct Board {
    /// The calls that have been queued, a graph's at each replay.
    pub(super) queued: Rounds,
    pub(super) rounds: BTreeMap<Round, Posts>,
    /// The sides that have made or captured a call.
    pub(super) connected: BTreeMap<Participants, BTreeSet<Side>>,
    pub(super) aborted: BTreeSet<usize>,
}

impl Exchange {
    /// Lets a rank's calls end without its peers.
    pub(super) fn abort(&self, rank: usize) {
        lock(&self.0).aborted.insert(rank);
    }
}

#[derive(Default)]
pub(super) struct Posts {
    pub(super) data: BTreeMap<usize, Vec<u8>>,
    pub(super) arrived: usize,
    pub(super) departed: usize,
}
