//! Work that was cut short, and so left garbage behind on a device that is otherwise well.
//!
//! Whatever was queued after such work has read the garbage, so no list of buffers could be
//! trusted. Instead every wait that hands results to the host fails, on that device and on those
//! that have fetched from it, until the user has been told of the failure and let go of its source.
#![cfg_attr(not(feature = "nccl"), allow(dead_code, reason = "only collectives are cut short"))]

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock};

use super::slot::Slot;
use crate::base::process;
use crate::base::slot_table::SlotTable;
use crate::base::sync::lock;
use crate::{Error, Result};

static RAISED: Mutex<Vec<Arc<AsyncError>>> = Mutex::new(Vec::new());
static ANY_RAISED: AtomicBool = AtomicBool::new(false);
/// For each slot, a bit for each slot whose results may have been copied there.
static FETCHED_FROM: SlotTable<AtomicU64> = SlotTable::new();

/// The failure of one source of work, once it has one.
pub(crate) struct AsyncError {
    slot: &'static Slot,
    error: OnceLock<Error>,
    reported: AtomicBool,
    abandoned: AtomicBool,
}

impl AsyncError {
    pub(crate) fn new(slot: &'static Slot) -> Arc<Self> {
        let (reported, abandoned) = Default::default();
        Arc::new(Self { slot, error: OnceLock::new(), reported, abandoned })
    }

    /// Keeps the first failure. Call it before the work is cut short, so that no wait ends unaware.
    /// Without `garbage`, only [`AsyncError::check`] tells of it.
    pub(crate) fn raise(self: &Arc<Self>, error: Error, garbage: bool) {
        let mut raised = lock(&RAISED);
        if self.error.set(error).is_ok() && garbage {
            raised.push(self.clone());
            ANY_RAISED.store(true, SeqCst);
        }
    }

    pub(crate) fn is_raised(&self) -> bool {
        self.error.get().is_some()
    }

    /// The failure, for a caller that hands it to the user.
    pub(crate) fn check(&self) -> Result<()> {
        let Some(error) = self.error.get() else { return Ok(()) };
        self.reported.store(true, SeqCst);
        Err(error.duplicate())
    }

    pub(crate) fn was_reported(&self) -> bool {
        self.reported.load(SeqCst)
    }

    /// Says that another error has told the user of this one, even if it is yet to be raised.
    pub(crate) fn take_as_reported(&self) {
        self.reported.store(true, SeqCst);
    }

    /// Says that the user has let go of the source.
    pub(crate) fn abandon(&self) {
        self.abandoned.store(true, SeqCst);
    }
}

/// Slots that share a bit only see each other's errors needlessly.
fn bit(slot: &Slot) -> u64 {
    1 << (slot.index % 64)
}

fn origins(slot: &Slot) -> u64 {
    FETCHED_FROM.get(slot.index).map_or(0, |bits| bits.load(SeqCst)) | bit(slot)
}

/// Notes that `target`'s memory may hold what `source` computed.
pub(crate) fn note_fetch(target: &Slot, source: &Slot) {
    FETCHED_FROM.get_or_init(target.index, AtomicU64::default).fetch_or(origins(source), SeqCst);
}

/// Fails if work was cut short on this slot, or on one that it has fetched from.
#[inline]
pub(crate) fn check(slot: &Slot) -> Result<()> {
    if ANY_RAISED.load(SeqCst) { report(slot) } else { Ok(()) }
}

#[cold]
fn report(slot: &Slot) -> Result<()> {
    process::check()?;
    let mut raised = lock(&RAISED);
    raised.retain(|error| !(error.reported.load(SeqCst) && error.abandoned.load(SeqCst)));
    ANY_RAISED.store(!raised.is_empty(), SeqCst);
    let ours = raised.iter().filter(|error| origins(slot) & bit(error.slot) != 0);
    // One error answers for all of them.
    let errors: Vec<Error> = ours.filter_map(|error| error.check().err()).collect();
    errors.into_iter().next().map_or(Ok(()), Err)
}
