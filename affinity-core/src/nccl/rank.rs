//! A rank without its device's number, and the checks on a rank's settings.

use std::sync::Arc;
use std::time::Duration;

use super::matcher::Matcher;
use super::watchdog::Watchdog;
use super::{UniqueId, closer, poller};
use crate::base::threads::spawn;
use crate::context::slot::Slot;
use crate::queue::{Kind, Queue};
use crate::{Error, Result};

pub(super) struct Rank {
    pub(super) watchdog: Arc<Watchdog>,
    /// Its own stream, whose tail may wait on other processes, so nothing but collectives goes there.
    pub(super) queue: Arc<Queue>,
}

/// A rank that has the right to make calls, until this drops.
pub(super) struct Calling<'a>(pub(super) &'a Rank);

impl Rank {
    /// A rank that has all but its link.
    pub(super) fn new(
        slot: &'static Slot,
        id: &UniqueId,
        (rank, world_size): (usize, usize),
        timeout: Duration,
    ) -> Result<Self> {
        if world_size > 1 {
            // NCCL cannot register mapped memory, which it would try in a captured call.
            crate::alloc::stop_mapping(slot);
        }
        let queue = Queue::create(slot, 0, Kind::Collective)?;
        let matcher = Matcher::enrol(id, world_size, rank, slot)?;
        let watchdog = Watchdog::new(slot, rank, matcher, timeout)?;
        let start = |name: &str, job: fn(&Arc<Watchdog>)| {
            let shared = watchdog.clone();
            spawn(name, move || job(&shared))
        };
        start("nccl closer", closer::run)?;
        let rank = Self { watchdog: watchdog.clone(), queue };
        start("nccl poller", poller::run).map(|()| rank)
    }

    /// Fails if the device or the rank has, or if another call is being made.
    pub(super) fn start_calling(&self) -> Result<Calling<'_>> {
        self.watchdog.start_calling().map(|()| Calling(self))
    }
}

impl Drop for Calling<'_> {
    fn drop(&mut self) {
        self.0.watchdog.stop_calling();
    }
}

impl Drop for Rank {
    fn drop(&mut self) {
        closer::let_go(&self.watchdog);
    }
}

pub(crate) fn check_rank(rank: usize, world_size: usize) -> Result<()> {
    if rank < world_size {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "there is no rank {rank} in a world of {world_size}; choose one from 0 to {}",
        world_size - 1
    )))
}

pub(super) fn check_timeout(timeout: Duration) -> Result<()> {
    if timeout.is_zero() {
        let message = "no peer can answer within a timeout of zero; \
                       give a longer one, or `Duration::MAX` for none";
        return Err(Error::invalid(message));
    }
    Ok(())
}
