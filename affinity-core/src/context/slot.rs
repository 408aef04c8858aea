//! An open slot: its context, and whether that still works.

use std::ops::Deref;
use std::sync::atomic::AtomicBool;
use std::sync::{Mutex, OnceLock};

use super::captures::Captures;
use super::holds::{Hold, Holds};
use crate::base::process;
use crate::base::sync::lock;
use crate::driver::{Context, Driver, Properties, RawPool, code};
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
    lost: OnceLock<Error>,
    /// The first failure that had no caller to go to.
    deferred: Mutex<Option<Error>>,
    pub(crate) captures: Captures,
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
            identity,
            has_external_streams: AtomicBool::new(false),
            lost: OnceLock::new(),
            deferred: Mutex::default(),
            captures: Captures::default(),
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
            format!("device {} is lost until the process restarts: {cause}", self.index)
        };
        self.lost.get_or_init(|| cause.reworded(ErrorKind::DeviceLost, word)).duplicate()
    }

    /// Notes what a driver's error means for the device, and words it for the user.
    #[cold]
    pub(crate) fn diagnose(&self, error: Error) -> Error {
        match error.driver_code() {
            Some(code) if error.kind() == ErrorKind::Driver && code::is_sticky(code) => self.lose(error.reworded(
                ErrorKind::Driver,
                |why| match self.driver.host() {
                    // The simulator says which, and where.
                    Some(_) => format!("a kernel faulted: {why}"),
                    None => format!("a kernel faulted, perhaps one queued before this call ({why}); compute-sanitizer can find it"),
                },
            )),
            Some(code::OUT_OF_MEMORY) if error.kind() == ErrorKind::Driver => error
                .reworded(ErrorKind::OutOfMemory, |why| format!("device {} is out of memory ({why})", self.index)),
            _ => error,
        }
    }

    /// Keeps a failure in a `Drop` for the next `synchronize`.
    #[cold]
    pub(crate) fn defer(&self, error: Error) {
        if self.is_usable() {
            let kind = error.kind();
            let word =
                |why: &str| format!("an earlier clean-up on device {} failed: {why}", self.index);
            lock(&self.deferred).get_or_insert_with(|| error.reworded(kind, word));
        }
    }

    pub(crate) fn take_deferred(&self) -> Result<()> {
        lock(&self.deferred).take().map_or(Ok(()), Err)
    }
}
