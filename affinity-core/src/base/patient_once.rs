//! A cell for users' initialisers, which may depend on the very threads that wait for them.

use std::sync::{Condvar, OnceLock};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use super::sync::{Mutex, lock};

/// A failed initialiser leaves it empty. A waiter that runs out of patience makes a value too, and
/// the first one is kept.
pub(crate) struct PatientOnce<T> {
    value: OnceLock<T>,
    makers: Mutex<Vec<ThreadId>>,
    maker_left: Condvar,
}

/// It doubles with each further maker, so a slow initialiser is not run by every thread.
const PATIENCE: Duration = Duration::from_secs(5);

impl<T> PatientOnce<T> {
    pub(crate) fn new() -> Self {
        Self { value: OnceLock::new(), makers: Mutex::default(), maker_left: Condvar::new() }
    }

    #[inline]
    pub(crate) fn get(&self) -> Option<&T> {
        self.value.get()
    }

    #[inline]
    pub(crate) fn get_or_try_init<E>(&self, make: impl FnOnce() -> Result<T, E>) -> Result<&T, E> {
        self.value.get().map_or_else(|| self.initialise(make), Ok)
    }

    #[cold]
    fn initialise<E>(&self, make: impl FnOnce() -> Result<T, E>) -> Result<&T, E> {
        let (me, start) = (thread::current().id(), Instant::now());
        let mut makers = lock(&self.makers);
        while self.value.get().is_none() && !makers.is_empty() && !makers.contains(&me) {
            let patience = PATIENCE * (1 << (makers.len() - 1).min(4));
            let Some(left) = patience.checked_sub(start.elapsed()) else { break };
            makers = makers.wait_for(&self.maker_left, left);
        }
        if let Some(value) = self.value.get() {
            return Ok(value);
        }
        makers.push(me);
        drop(makers);
        let _maker = Maker(self, me);
        let mut value = Some(make()?);
        // A loser is dropped after the cell has settled, as its drop may do anything.
        Ok(self.value.get_or_init(|| value.take().expect("this runs at most once")))
    }
}

struct Maker<'a, T>(&'a PatientOnce<T>, ThreadId);

impl<T> Drop for Maker<'_, T> {
    fn drop(&mut self) {
        let mut makers = lock(&self.0.makers);
        if let Some(place) = makers.iter().position(|&maker| maker == self.1) {
            makers.swap_remove(place);
        }
        self.0.maker_left.notify_all();
    }
}
