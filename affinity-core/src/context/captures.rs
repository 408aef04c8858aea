//! Keeps a slot's graph captures apart from the calls that would break one, because they synchronize
//! the whole device.
//!
//! While such a call waits, new captures do too, or overlapping ones would hold it off for good. Both
//! waits are limited, as a running capture may be waiting for either.

use std::cell::Cell;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::unmatched;
use crate::base::process;
use crate::base::sync::lock;

/// How long to wait for other threads' captures.
pub(crate) const PATIENCE: Duration = Duration::from_secs(2);

thread_local! {
    /// How many captures this thread has open, on any slot.
    static OPEN_HERE: Cell<usize> = const { Cell::new(0) };
}

#[derive(Default)]
pub(crate) struct Captures {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    running: usize,
    device_syncs: usize,
    /// How many calls wait for the captures to end, and the clean-ups that do.
    waiting: usize,
    postponed: Vec<Box<dyn FnOnce() + Send>>,
    is_cleaning_up: bool,
    /// A new capture has waited in vain, so others need not try until all have ended.
    is_stuck: bool,
}

impl Captures {
    fn wait_while<'a>(
        &self,
        state: MutexGuard<'a, State>,
        limit: Duration,
        blocked: fn(&mut State) -> bool,
    ) -> MutexGuard<'a, State> {
        self.changed
            .wait_timeout_while(state, limit, blocked)
            .unwrap_or_else(PoisonError::into_inner)
            .0
    }

    fn synchronizing<R>(&self, mut state: MutexGuard<'_, State>, call: impl FnOnce() -> R) -> R {
        state.device_syncs += 1;
        drop(state);
        let _sync = DeviceSync(self);
        call()
    }

    #[cfg(feature = "nccl")]
    pub(crate) fn is_running(&self) -> bool {
        lock(&self.state).running > 0
    }

    /// Runs a call that would break a capture, unless one is running or a collective is [`unmatched`].
    pub(crate) fn unless_running<R>(&self, call: impl FnOnce() -> R) -> Option<R> {
        unmatched::unless_any(|| {
            let state = lock(&self.state);
            (state.running == 0).then(|| self.synchronizing(state, call))
        })?
    }

    /// Runs a call that would break a capture, once the running ones have ended, if that is within `limit`.
    #[allow(dead_code, reason = "only some features have such calls")]
    pub(crate) fn between<R>(&self, limit: Duration, call: impl FnOnce() -> R) -> Option<R> {
        let mut state = lock(&self.state);
        state.waiting += 1;
        let mut state =
            self.wait_while(state, limit, |state| state.running > 0 || state.is_cleaning_up);
        state.waiting -= 1;
        self.changed.notify_all();
        (state.running == 0).then(|| self.synchronizing(state, call))
    }

    /// Runs a clean-up that would break a capture: now, or when the last one has ended and no collective is
    /// [`unmatched`].
    pub(crate) fn after(&'static self, clean_up: impl FnOnce() + Send + 'static) {
        if !process::is_running() {
            return clean_up();
        }
        unmatched::after(|| {
            let mut state = lock(&self.state);
            if state.running > 0 {
                return state.postponed.push(Box::new(clean_up));
            }
            self.synchronizing(state, clean_up);
        });
    }

    /// Holds such calls off until the guard drops.
    pub(crate) fn start(&'static self) -> CaptureGuard {
        let mut state = lock(&self.state);
        if OPEN_HERE.get() == 0 {
            let stands_back = |state: &mut State| {
                !state.is_stuck && (state.waiting > 0 || !state.postponed.is_empty())
            };
            state = self.wait_while(state, PATIENCE, stands_back);
            state.is_stuck |= stands_back(&mut state);
        }
        let state = self.changed.wait_while(state, |state| state.device_syncs > 0);
        state.unwrap_or_else(PoisonError::into_inner).running += 1;
        OPEN_HERE.set(OPEN_HERE.get() + 1);
        CaptureGuard(self)
    }
}

struct DeviceSync<'a>(&'a Captures);

impl Drop for DeviceSync<'_> {
    fn drop(&mut self) {
        lock(&self.0.state).device_syncs -= 1;
        self.0.changed.notify_all();
    }
}

pub(crate) struct CaptureGuard(&'static Captures);

impl Drop for CaptureGuard {
    fn drop(&mut self) {
        OPEN_HERE.set(OPEN_HERE.get() - 1);
        let mut state = lock(&self.0.state);
        state.running -= 1;
        if state.running > 0 {
            return;
        }
        let postponed = std::mem::take(&mut state.postponed);
        (state.is_cleaning_up, state.is_stuck) = (true, false);
        self.0.synchronizing(state, || {
            for clean_up in postponed {
                self.0.after(clean_up);
            }
            lock(&self.0.state).is_cleaning_up = false;
        });
    }
}
