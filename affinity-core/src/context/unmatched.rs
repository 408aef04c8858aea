//! Keeps the calls that synchronize a device apart from *unmatched* collectives: those that one rank of
//! this process has queued and another has not. Such a call may wait for the collective, while it holds
//! up the thread that has yet to queue the other side.

use std::sync::{Condvar, Mutex};

use crate::base::sync::lock;

static STATE: Mutex<State> =
    Mutex::new(State { unmatched: 0, device_syncs: 0, postponed: Vec::new() });
static SYNC_ENDED: Condvar = Condvar::new();

#[cfg(feature = "nccl")]
const LIMIT: std::time::Duration = std::time::Duration::from_secs(2);

struct State {
    unmatched: usize,
    device_syncs: usize,
    postponed: Vec<Box<dyn FnOnce() + Send>>,
}

/// Holds new collectives off.
struct DeviceSync;

impl Drop for DeviceSync {
    fn drop(&mut self) {
        lock(&STATE).device_syncs -= 1;
        SYNC_ENDED.notify_all();
    }
}

/// Runs a call that synchronizes a device, unless a collective is unmatched.
pub(crate) fn unless_any<R>(call: impl FnOnce() -> R) -> Option<R> {
    let mut state = lock(&STATE);
    if state.unmatched > 0 {
        return None;
    }
    state.device_syncs += 1;
    drop(state);
    let _sync = DeviceSync;
    Some(call())
}

/// Runs a clean-up that synchronizes a device: now, or when all collectives are matched.
pub(crate) fn after(clean_up: impl FnOnce() + Send + 'static) {
    let mut state = lock(&STATE);
    if state.unmatched > 0 {
        return state.postponed.push(Box::new(clean_up));
    }
    state.device_syncs += 1;
    drop(state);
    let _sync = DeviceSync;
    clean_up();
}

/// Stands for an unmatched collective. The last one's drop runs the clean-ups that were put off.
#[cfg(feature = "nccl")]
pub(crate) struct Unmatched(());

#[cfg(feature = "nccl")]
impl Unmatched {
    /// Waits for the calls that are under way. That is limited, as one may wait for another process
    /// that waits for this collective.
    pub(crate) fn new() -> Self {
        let is_held_off = |state: &mut State| state.device_syncs > 0 && state.unmatched == 0;
        let waited = SYNC_ENDED.wait_timeout_while(lock(&STATE), LIMIT, is_held_off);
        waited.unwrap_or_else(std::sync::PoisonError::into_inner).0.unmatched += 1;
        Self(())
    }
}

#[cfg(feature = "nccl")]
impl Drop for Unmatched {
    fn drop(&mut self) {
        // In a forked child, a thread that is gone may have held the lock.
        if !crate::base::process::is_running() {
            return;
        }
        let mut state = lock(&STATE);
        state.unmatched -= 1;
        if state.unmatched == 0 {
            let postponed = std::mem::take(&mut state.postponed);
            drop(state);
            postponed.into_iter().for_each(after);
        }
    }
}
