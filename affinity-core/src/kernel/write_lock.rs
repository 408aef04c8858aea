//! The right to write a block's variables, which a thread may hold while it runs a user's closure.

use std::sync::Condvar;
use std::time::{Duration, Instant};

use crate::base::sync::{Mutex, lock};
use crate::queue::per_thread::this_thread;

/// A lock that its holder can take again.
#[derive(Default)]
pub(super) struct WriteLock {
    holder: Mutex<Option<Holder>>,
    released: Condvar,
}

struct Holder {
    thread: u64,
    since: Instant,
}

/// `None` if the thread held the lock already.
pub(super) struct Writing<'a>(Option<&'a WriteLock>);

impl WriteLock {
    /// Gives up once one holder has had it for `patience`, as that may be waiting for this thread.
    pub(super) fn take(&self, patience: Duration) -> Option<Writing<'_>> {
        let (thread, mut holder) = (this_thread(), lock(&self.holder));
        while let Some(other) = &*holder {
            if other.thread == thread {
                return Some(Writing(None));
            }
            let left = patience.checked_sub(other.since.elapsed())?;
            holder = holder.wait_for(&self.released, left);
        }
        *holder = Some(Holder { thread, since: Instant::now() });
        Some(Writing(Some(self)))
    }
}

impl Drop for Writing<'_> {
    fn drop(&mut self) {
        if let Some(WriteLock { holder, released }) = self.0 {
            *lock(holder) = None;
            released.notify_one();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_holder_that_waits_for_a_writer_is_not_waited_for_for_good() {
        let (writers, patience) = (WriteLock::default(), Duration::from_millis(10));
        let is_free =
            || std::thread::scope(|scope| scope.spawn(|| writers.take(patience).is_some()).join());
        let outer = writers.take(patience).unwrap();
        drop(writers.take(patience).unwrap());
        assert!(!is_free().unwrap());
        drop(outer);
        assert!(is_free().unwrap());
    }
}
