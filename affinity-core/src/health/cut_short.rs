//! Work that was cut short, and so left garbage behind on a device that is otherwise well.
//!
//! Whatever was queued after such work has read the garbage, so no list of buffers could be
//! trusted. Instead every wait that hands results to the host fails, on that device and on those
//! that have fetched from it, until the user has been told of the failure and let go of its source.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use super::{FAULTS, Fault, Reach, list};
use crate::base::sync::lock;
use crate::{Error, Result};

/// The failure of one source of work, once it has one.
pub(crate) struct AsyncError(Arc<Fault>);

impl AsyncError {
    pub(crate) fn new(slot: usize) -> Self {
        Self(Fault::new(slot, Reach::Fetchers))
    }

    /// Keeps the first failure. Call it before the work is cut short, so that no wait ends unaware.
    /// Without `garbage`, only [`AsyncError::check`] tells of it.
    pub(crate) fn raise(&self, error: Error, garbage: bool) {
        let mut faults = lock(&FAULTS);
        if self.0.error.set(error).is_ok() && garbage {
            list(&mut faults, self.0.clone());
        }
    }

    pub(crate) fn is_raised(&self) -> bool {
        self.0.error.get().is_some()
    }

    /// The failure, for a caller that hands it to the user.
    pub(crate) fn check(&self) -> Result<()> {
        self.0.report()
    }

    pub(crate) fn was_reported(&self) -> bool {
        self.0.is_reported.load(SeqCst)
    }

    /// Says that another error has told the user of this one, even if it is yet to be raised.
    pub(crate) fn take_as_reported(&self) {
        self.0.is_reported.store(true, SeqCst);
    }

    /// Says that the user has let go of the source.
    pub(crate) fn abandon(&self) {
        self.0.is_let_go.store(true, SeqCst);
    }
}
