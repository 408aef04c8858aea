//! What has gone wrong on a slot, and whom that still concerns.

#[cfg(feature = "nccl")]
pub(crate) mod cut_short;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

use crate::base::lock_order::ANYWHERE;
use crate::base::process;
use crate::base::sync::{Mutex, lock};
use crate::{Error, ErrorKind, Result};

/// The faults of all slots that are yet to be told, or are told again and again.
static FAULTS: Mutex<Vec<Arc<Fault>>, ANYWHERE> = Mutex::ranked(Vec::new());
/// The [`bit`] of each slot that has one.
static FAULTY: AtomicU64 = AtomicU64::new(0);

/// A failure that had no caller to go to. It ends once it has been reported and its source let go.
struct Fault {
    slot: usize,
    reach: Reach,
    error: OnceLock<Error>,
    is_reported: AtomicBool,
    is_let_go: AtomicBool,
}

/// Which calls a fault fails.
#[derive(Clone, Copy, PartialEq)]
enum Reach {
    /// The slot's `synchronize`.
    Synchronize,
    /// Every wait for the slot's results, as it holds garbage.
    Results,
    /// Those, and the waits of the slots that have fetched from it.
    #[cfg(feature = "nccl")]
    Fetchers,
}

/// Slots that share a bit only see each other's garbage needlessly.
fn bit(slot: usize) -> u64 {
    1 << (slot % 64)
}

impl Fault {
    fn new(slot: usize, reach: Reach) -> Arc<Self> {
        let (is_reported, is_let_go) =
            (AtomicBool::new(false), AtomicBool::new(reach == Reach::Synchronize));
        Arc::new(Self { slot, reach, error: OnceLock::new(), is_reported, is_let_go })
    }

    fn report(&self) -> Result<()> {
        let Some(error) = self.error.get() else { return Ok(()) };
        self.is_reported.store(true, SeqCst);
        Err(error.duplicate())
    }

    fn is_over(&self) -> bool {
        self.is_reported.load(SeqCst) && self.is_let_go.load(SeqCst)
    }
}

fn list(faults: &mut Vec<Arc<Fault>>, fault: Arc<Fault>) {
    FAULTY.fetch_or(bit(fault.slot), SeqCst);
    faults.push(fault);
}

pub(crate) struct Health {
    slot: usize,
    lost: OnceLock<Error>,
    /// The [`bit`] of this slot, and of each whose results may have been copied here.
    origins: AtomicU64,
}

impl Health {
    pub(crate) fn new(slot: usize) -> Self {
        Self { slot, lost: OnceLock::new(), origins: AtomicU64::new(bit(slot)) }
    }

    #[inline]
    pub(crate) fn is_usable(&self) -> bool {
        process::is_running() && self.lost.get().is_none()
    }

    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        process::check()?;
        self.lost.get().map_or(Ok(()), |lost| Err(lost.duplicate()))
    }

    /// Gives the device up for good, and says so.
    #[cold]
    pub(crate) fn lose(&self, cause: Error) -> Error {
        let word = |cause: &str| {
            format!("device {} is lost until the process restarts: {cause}", self.slot)
        };
        self.lost.get_or_init(|| cause.reworded(ErrorKind::DeviceLost, word)).duplicate()
    }

    /// Keeps a failure in a `Drop` for the next `synchronize`.
    #[cold]
    pub(crate) fn defer(&self, error: Error) {
        if self.is_usable() {
            let word =
                |why: &str| format!("an earlier clean-up on device {} failed: {why}", self.slot);
            let kind = error.kind();
            self.keep_first(Reach::Synchronize, error.reworded(kind, word));
        }
    }

    /// Notes that a device faulted before it had finished something that this one fetched.
    #[cold]
    pub(crate) fn fetched_garbage(&self, cause: Error) {
        let word =
            |why: &str| format!("device {} may hold garbage that it fetched: {why}", self.slot);
        self.keep_first(Reach::Results, cause.reworded(ErrorKind::DeviceLost, word));
    }

    fn keep_first(&self, reach: Reach, error: Error) {
        let mut faults = lock(&FAULTS);
        if !faults.iter().any(|old| (old.slot, old.reach) == (self.slot, reach) && !old.is_over()) {
            let fault = Fault::new(self.slot, reach);
            fault.error.get_or_init(|| error);
            list(&mut faults, fault);
        }
    }

    /// Notes that this slot's memory may hold what `source` computed.
    pub(crate) fn note_fetch(&self, source: &Self) {
        self.origins.fetch_or(source.origins.load(SeqCst), SeqCst);
    }

    /// Fails if the slot holds garbage that it fetched from a device that faulted.
    pub(crate) fn check_fetches(&self) -> Result<()> {
        self.report(|fault| (fault.slot, fault.reach) == (self.slot, Reach::Results))
    }

    /// Fails if what the slot computed may be garbage.
    #[inline]
    pub(crate) fn check_results(&self) -> Result<()> {
        self.report(|fault| match fault.reach {
            Reach::Synchronize => false,
            Reach::Results => fault.slot == self.slot,
            #[cfg(feature = "nccl")]
            Reach::Fetchers => self.origins.load(SeqCst) & bit(fault.slot) != 0,
        })
    }

    #[inline]
    pub(crate) fn take_deferred(&self) -> Result<()> {
        self.report(|fault| (fault.slot, fault.reach) == (self.slot, Reach::Synchronize))
    }

    /// One error answers for all the faults that `concerns` picks.
    #[inline]
    fn report(&self, concerns: impl Fn(&Fault) -> bool) -> Result<()> {
        #[cold]
        fn report(concerns: &dyn Fn(&Fault) -> bool) -> Result<()> {
            process::check()?;
            let mut faults = lock(&FAULTS);
            faults.retain(|fault| !fault.is_over());
            FAULTY.store(faults.iter().fold(0, |bits, fault| bits | bit(fault.slot)), SeqCst);
            let reports = faults.iter().filter(|fault| concerns(fault)).map(|fault| fault.report());
            reports.collect::<Vec<_>>().into_iter().collect()
        }
        if FAULTY.load(SeqCst) & self.origins.load(SeqCst) == 0 {
            Ok(())
        } else {
            report(&concerns)
        }
    }
}
