//! Keeps the calls that synchronize a whole device away from the times when that would do harm.
//!
//! Each slot has a gate that its graph captures close, as such a call would break them. The process has
//! one for *unmatched* collectives, which one rank here has queued and another has not. Such a call may
//! wait for the collective, while it holds up the thread that has yet to queue the other side.
//!
//! While such a call waits, new captures do too, or overlapping ones would hold it off for good. Both
//! waits are limited, as a running capture may be waiting for either.

use std::cell::Cell;
use std::sync::Condvar;
use std::time::Duration;

use crate::base::process;
use crate::base::sync::{Mutex, MutexGuard, lock};

/// How long to wait for other threads' captures.
pub(crate) const PATIENCE: Duration = Duration::from_secs(2);

pub(crate) static UNMATCHED: Gate = Gate::new(None);

thread_local! {
    /// How many captures this thread has open, on any slot.
    static CAPTURES_HERE: Cell<usize> = const { Cell::new(0) };
}

pub(crate) struct Gate {
    /// A gate that must be open too.
    outer: Option<&'static Gate>,
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    closers: usize,
    device_syncs: usize,
    /// How many calls wait for the gate to open, and the clean-ups that do.
    waiting: usize,
    postponed: Vec<Box<dyn FnOnce() + Send>>,
    is_cleaning_up: bool,
    /// A new capture has waited in vain, so others need not try until all have ended.
    is_stuck: bool,
}

impl Gate {
    pub(super) const fn new(outer: Option<&'static Self>) -> Self {
        let state = State {
            closers: 0,
            device_syncs: 0,
            waiting: 0,
            postponed: Vec::new(),
            is_cleaning_up: false,
            is_stuck: false,
        };
        Self { outer, state: Mutex::new(state), changed: Condvar::new() }
    }

    fn synchronizing<R>(&self, mut state: MutexGuard<'_, State>, call: impl FnOnce() -> R) -> R {
        state.device_syncs += 1;
        drop(state);
        let _sync = DeviceSync(self);
        call()
    }

    #[cfg(feature = "nccl")]
    pub(crate) fn is_closed(&self) -> bool {
        lock(&self.state).closers > 0
    }

    fn if_open_itself<R>(&self, call: impl FnOnce() -> R) -> Option<R> {
        let state = lock(&self.state);
        (state.closers == 0).then(|| self.synchronizing(state, call))
    }

    /// Runs a call that synchronizes a device, unless this gate or the outer one is closed.
    pub(crate) fn if_open<R>(&self, call: impl FnOnce() -> R) -> Option<R> {
        match self.outer {
            Some(outer) => outer.if_open_itself(|| self.if_open_itself(call))?,
            None => self.if_open_itself(call),
        }
    }

    /// Runs such a call once this gate is open, if that is within `limit`.
    #[cfg(any(feature = "nccl", feature = "cufft", feature = "curand"))]
    pub(crate) fn wait_to_run<R>(&self, limit: Duration, call: impl FnOnce() -> R) -> Option<R> {
        let mut state = lock(&self.state);
        state.waiting += 1;
        state = state
            .wait_while(&self.changed, limit, |state| state.closers > 0 || state.is_cleaning_up);
        state.waiting -= 1;
        self.changed.notify_all();
        (state.closers == 0).then(|| self.synchronizing(state, call))
    }

    /// Runs a clean-up that synchronizes a device: now, or when this gate and the outer one are open.
    pub(crate) fn when_open(&'static self, clean_up: impl FnOnce() + Send + 'static) {
        match self.outer {
            _ if !process::is_running() => clean_up(),
            Some(outer) => outer.when_open_itself(move || self.when_open_itself(clean_up)),
            None => self.when_open_itself(clean_up),
        }
    }

    fn when_open_itself(&self, clean_up: impl FnOnce() + Send + 'static) {
        let mut state = lock(&self.state);
        if state.closers > 0 {
            return state.postponed.push(Box::new(clean_up));
        }
        self.synchronizing(state, clean_up);
    }

    /// Closes the gate, after the calls that are under way if those end within `limit`.
    pub(crate) fn close(&'static self, limit: Duration) -> Closed {
        let is_held_off = |state: &mut State| state.device_syncs > 0 && state.closers == 0;
        lock(&self.state).wait_while(&self.changed, limit, is_held_off).closers += 1;
        Closed(self)
    }

    /// Closes the gate for a capture, which first lets the calls through that wait for it.
    pub(crate) fn close_for_capture(&'static self) -> impl Drop {
        struct Capture {
            _closed: Closed,
        }
        impl Drop for Capture {
            fn drop(&mut self) {
                CAPTURES_HERE.set(CAPTURES_HERE.get() - 1);
            }
        }
        if CAPTURES_HERE.get() == 0 {
            let stands_back = |state: &mut State| {
                !state.is_stuck && (state.waiting > 0 || !state.postponed.is_empty())
            };
            let mut state = lock(&self.state).wait_while(&self.changed, PATIENCE, stands_back);
            state.is_stuck |= stands_back(&mut state);
        }
        CAPTURES_HERE.set(CAPTURES_HERE.get() + 1);
        Capture { _closed: self.close(Duration::MAX) }
    }
}

struct DeviceSync<'a>(&'a Gate);

impl Drop for DeviceSync<'_> {
    fn drop(&mut self) {
        lock(&self.0.state).device_syncs -= 1;
        self.0.changed.notify_all();
    }
}

/// Keeps a gate closed. The last one's drop runs the clean-ups that were put off.
pub(crate) struct Closed(&'static Gate);

impl Drop for Closed {
    fn drop(&mut self) {
        // In a forked child, a thread that is gone may have held the lock.
        if !process::is_running() {
            return;
        }
        let mut state = lock(&self.0.state);
        state.closers -= 1;
        if state.closers > 0 || state.waiting == 0 && state.postponed.is_empty() {
            state.is_stuck &= state.closers > 0;
            return;
        }
        let postponed = std::mem::take(&mut state.postponed);
        (state.is_cleaning_up, state.is_stuck) = (true, false);
        self.0.synchronizing(state, || {
            for clean_up in postponed {
                self.0.when_open(clean_up);
            }
            lock(&self.0.state).is_cleaning_up = false;
        });
    }
}
