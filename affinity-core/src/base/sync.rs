//! Locks that outlive a panic, and whose order debug builds check.
//!
//! Poison is ignored, as no lock here guards a change that a panic can interrupt.

use std::ops::{Deref, DerefMut};
use std::sync::{Condvar, PoisonError, TryLockError};
use std::time::Duration;

use super::lock_order::{Held, LAST};

/// `LEVEL` is its place in the [lock order](super::lock_order).
#[derive(Default)]
pub(crate) struct Mutex<T, const LEVEL: u8 = LAST>(std::sync::Mutex<T>);

pub(crate) struct MutexGuard<'a, T>(std::sync::MutexGuard<'a, T>, Held);

#[inline]
#[cfg_attr(debug_assertions, track_caller)]
pub(crate) fn lock<T, const LEVEL: u8>(mutex: &Mutex<T, LEVEL>) -> MutexGuard<'_, T> {
    let held = Held::before_waiting(LEVEL);
    MutexGuard(mutex.0.lock().unwrap_or_else(PoisonError::into_inner), held)
}

impl<T> Mutex<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self::ranked(value)
    }
}

impl<T, const LEVEL: u8> Mutex<T, LEVEL> {
    pub(crate) const fn ranked(value: T) -> Self {
        Self(std::sync::Mutex::new(value))
    }

    /// It never waits, so it may come anywhere in the order.
    #[inline]
    pub(crate) fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        match self.0.try_lock() {
            Ok(guard) => Some(guard),
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
        .map(|guard| MutexGuard(guard, Held::new(LEVEL)))
    }

    #[inline]
    pub(crate) fn get_mut(&mut self) -> &mut T {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T> MutexGuard<'_, T> {
    /// Unlocks until the next signal, for `limit` at most.
    pub(crate) fn wait_for(self, signal: &Condvar, limit: Duration) -> Self {
        Self(signal.wait_timeout(self.0, limit).unwrap_or_else(PoisonError::into_inner).0, self.1)
    }

    /// Unlocks while `must_wait`, for `limit` at most.
    pub(crate) fn wait_while(
        self,
        signal: &Condvar,
        limit: Duration,
        must_wait: impl FnMut(&mut T) -> bool,
    ) -> Self {
        let waited = signal.wait_timeout_while(self.0, limit, must_wait);
        Self(waited.unwrap_or_else(PoisonError::into_inner).0, self.1)
    }
}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}
