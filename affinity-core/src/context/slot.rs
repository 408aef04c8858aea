//! An open slot: its context, and whether that still works.

use std::ops::Deref;
use std::sync::atomic::AtomicBool;

use super::gate::{Gate, UNMATCHED};
use super::holds::{Hold, Holds};
use crate::driver::{Context, Driver, Properties, RawPool, code};
use crate::health::Health;
use crate::{Error, ErrorKind, Result};

/// What never changes once a slot is open.
pub(crate) struct Identity {
    pub(crate) driver: &'static dyn Driver,
    pub(crate) index: usize,
    pub(crate) gpu: usize,
    pub(crate) context: Context,
    /// A reset keeps the context's handle, but changes this.
    pub(crate) context_id: u64,
    /// Whether someone else made the context, so that its settings are not ours to change.
    pub(crate) adopted: bool,
    pub(crate) properties: Properties,
    pub(crate) total_memory: usize,
    pub(crate) priority_levels: u32,
    /// For small blocks, and for large ones. They are one pool if the process has few addresses.
    pub(crate) pools: Option<[RawPool; 2]>,
}

/// An open slot. It lives as long as the process.
pub(crate) struct Slot {
    identity: Identity,
    /// Whether an external stream was ever used here. Other code may be capturing on it.
    pub(crate) has_external_streams: AtomicBool,
    pub(crate) health: Health,
    /// The gate that its graph captures close.
    pub(crate) captures: Gate,
    pub(crate) holds: Holds,
}

impl Deref for Slot {
    type Target = Identity;

    #[inline]
    fn deref(&self) -> &Identity {
        &self.identity
    }
}

impl Slot {
    pub(crate) fn new(identity: Identity) -> Self {
        Self {
            health: Health::new(identity.index),
            identity,
            has_external_streams: AtomicBool::new(false),
            captures: Gate::new(Some(&UNMATCHED)),
            holds: Holds::default(),
        }
    }

    /// Keeps the context from being released. If it has been already, the slot is no longer usable.
    #[inline]
    pub(crate) fn hold<const IS_TOKEN: bool>(&'static self) -> Hold<IS_TOKEN> {
        if self.adopted { self.holds.take() } else { Hold::default() }
    }

    /// [`Slot::hold`] for a token that may be used at any later time.
    #[inline]
    pub(crate) fn keep_for_good(&self) {
        if self.adopted {
            self.holds.keep_for_good();
        }
    }

    /// Its pools, each once.
    pub(crate) fn distinct_pools(&self) -> &[RawPool] {
        match &self.pools {
            Some(pools) if pools[0] == pools[1] => &pools[..1],
            Some(pools) => pools,
            None => &[],
        }
    }

    #[inline]
    pub(crate) fn is_usable(&self) -> bool {
        self.health.is_usable()
    }

    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        self.health.check()
    }

    /// Notes what a driver's error means for the device, and words it for the user.
    #[cold]
    pub(crate) fn diagnose(&self, error: Error) -> Error {
        match error.driver_code().filter(|_| error.kind() == ErrorKind::Driver) {
            Some(code) if code::is_sticky(code) => self
                .health
                .lose(error.reworded(ErrorKind::Driver, |why| self.driver.word_fault(why))),
            Some(code::OUT_OF_MEMORY) => {
                let word = |why: &str| format!("device {} is out of memory ({why})", self.index);
                error.reworded(ErrorKind::OutOfMemory, word)
            }
            _ => error,
        }
    }
}
